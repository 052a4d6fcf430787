//! One host: its state, and the order in which a step does things.

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::AtomicUsize},
};

use gpushare_api::{Dropped, Failure};
use gpushare_crdt::{Epoch, HostId, LabId, SecretKey, ledger::Rejection, records::Contact};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::{
    Boot, Commit, Effect, Execution, Input, Message, Now, Services, Step, Tuning,
    books::Books,
    calls::Calls,
    checkup::Checkup,
    feed::Feed,
    foreign::Foreign,
    health::CardHealth,
    inventory::Hardware,
    jobs::Jobs,
    ledgers::Ledgers,
    notices::Notices,
    peers::Peers,
    protocol::{
        Forwarding, Gossip, Granter, Inflow, Joining, Keeper, KeyChange, Reclaim, Recovery, Wants,
        key_at_boot,
    },
    sharing::Sharing,
    view::View,
};

#[derive(Clone, Debug)]
pub(crate) enum Phase {
    Joining(Box<Joining>),
    /// The disk takes no writes.
    Stalled {
        cause: String,
    },
    /// Asking peers whether they have more of this host's ledger than its disk has.
    Recovering(Recovery),
    Serving {
        since: u64,
    },
    Stopped,
}

/// The protocol of one host. Each module in `protocol` and `calls` adds the methods for its part.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) me: HostId,
    pub(crate) key: SecretKey,
    pub(crate) lab: LabId,
    pub(crate) lab_key: Option<SecretKey>,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) machine_boot: u64,
    pub(crate) tuning: Tuning,
    pub(crate) execution: Execution,
    pub(crate) services: Services,
    pub(crate) rng: ChaCha20Rng,

    pub(crate) phase: Phase,
    /// The epoch begun when this node started to serve.
    pub(crate) boot: Epoch,
    /// Hosts trusted to help this one start, whatever its database says.
    pub(crate) contacts: Vec<Contact>,
    pub(crate) ledger_is_lost: bool,

    pub(crate) ledgers: Ledgers,
    pub(crate) view: View,
    pub(crate) peers: Peers,
    pub(crate) hardware: Hardware,
    pub(crate) gossip: Gossip,
    pub(crate) wants: Wants,
    pub(crate) inflow: Inflow,
    pub(crate) reclaim: Reclaim,
    pub(crate) key_change: KeyChange,
    pub(crate) keeper: Keeper,
    pub(crate) granter: Granter,
    pub(crate) jobs: Jobs,
    pub(crate) sharing: Sharing,
    pub(crate) notices: Notices,
    pub(crate) feed: Feed,
    pub(crate) books: Books,
    pub(crate) checkup: Checkup,
    pub(crate) foreign: Foreign,
    pub(crate) card_health: CardHealth,
    pub(crate) forwarding: Forwarding,
    pub(crate) calls: Calls,
    pub(crate) dropped: Dropped,
    pub(crate) planner_steps: Arc<AtomicUsize>,

    // The step in progress.
    pub(crate) now: Now,
    pub(crate) effects: Vec<Effect>,
    /// What this host, as a keeper and as a granter, says to itself.
    pub(crate) own_messages: Vec<Message>,
    pub(crate) replan: bool,
    pub(crate) contacts_changed: bool,
    pub(crate) wake_at: u64,
}

impl Node {
    /// Reads the ledgers back. The driver then takes a first step, with or without inputs.
    pub fn boot(mut boot: Boot, now: Now) -> Self {
        let mut rng = ChaCha20Rng::from_seed(boot.seed);
        let recovery_check = rng.random();
        let mut ledgers = Ledgers::new(boot.lab, rng.random());
        // The lab ledger comes first, since it says by which key to judge the admissions in the others.
        boot.changes.retain(|change| !ledgers.read_back_lab(change));
        let followed_key = key_at_boot(&boot, &ledgers.lab);
        let mut node = Self {
            me: boot.key.public(),
            key: boot.key,
            lab: boot.lab,
            lab_key: boot.lab_keys.into_iter().find(|key| key.public() == followed_key),
            name: boot.name,
            version: boot.version,
            addresses: boot.addresses,
            machine_boot: boot.machine_boot,
            tuning: boot.tuning,
            execution: boot.execution,
            jobs: Jobs::with_commands(boot.commands),
            sharing: Sharing::default(),
            services: boot.services,
            notices: Notices::default(),
            feed: Feed::default(),
            books: Books::new(boot.books),
            checkup: Checkup::default(),
            foreign: Foreign::default(),
            card_health: CardHealth::default(),
            own_messages: Vec::new(),
            phase: match (boot.disk_fault, boot.invite) {
                (_, Some(invite)) => Phase::Joining(Box::new(Joining::new(invite, now))),
                (Some(cause), None) => Phase::Stalled { cause },
                (None, None) => Phase::Recovering(Recovery::new(recovery_check, now)),
            },
            boot: Epoch::default(),
            contacts: boot.contacts,
            ledger_is_lost: boot.own_ledger_damaged,
            ledgers,
            view: View::new(boot.lab, followed_key),
            key_change: KeyChange::default(),
            peers: Peers::new(),
            hardware: Hardware::default(),
            gossip: Gossip::default(),
            wants: Wants::default(),
            inflow: Inflow::default(),
            reclaim: Reclaim::default(),
            keeper: Keeper::default(),
            granter: Granter::default(),
            forwarding: Forwarding::default(),
            calls: Calls::new(rng.random()),
            dropped: Dropped::default(),
            planner_steps: Arc::default(),
            now,
            effects: Vec::new(),
            replan: false,
            contacts_changed: true,
            wake_at: u64::MAX,
            rng,
        };
        for change in boot.changes {
            if let Err(rejection) = change.stored().and_then(|change| node.absorb(&change)) {
                node.count_dropped(rejection);
            }
        }
        node.view.replace_lab(node.ledgers.lab.records());
        // A database that was restored from a backup may be from before the key was changed.
        if let Some(key) = boot.followed_key.filter(|&key| key != followed_key && !node.is_former_key(key)) {
            node.await_key(key);
        }
        node.ledger_is_lost |= boot.has_served && node.position(node.me).seq == 0;
        node.take_news();
        // All of that came from the disk.
        node.ledgers.commit = Commit::default();
        node
    }

    /// Takes inputs that arrived together, does what is due, and says what must happen as a result.
    pub fn step(&mut self, now: Now, inputs: impl IntoIterator<Item = Input>) -> Step {
        self.now = now;
        self.wake_at = u64::MAX;
        // Grants end before anything else looks at them, however long the process was paused.
        self.end_expired_grants();
        self.take_news();
        for input in inputs {
            self.handle(input);
            self.take_news();
        }
        self.do_what_is_due();

        self.ledgers.seal(self.me);
        // Changes go out first, so that whoever is told something can already see it in the ledger.
        let said = std::mem::take(&mut self.effects);
        if std::mem::take(&mut self.contacts_changed) {
            self.announce_contacts();
        }
        self.push_fresh_changes();
        self.effects.extend(said);
        let effects = std::mem::take(&mut self.effects);
        Step { commit: std::mem::take(&mut self.ledgers.commit), effects, wake_at: self.wake_at }
    }

    fn handle(&mut self, input: Input) {
        match input {
            _ if matches!(self.phase, Phase::Stopped) => {}
            Input::Frame { from, bytes } => match Message::decode(&bytes) {
                Ok(message) => self.receive(from, message),
                Err(rejection) if self.trusts(from) => self.count_dropped(rejection),
                Err(_) => self.dropped.strangers += 1,
            },
            Input::LinkUp(host) => self.on_link_up(host),
            Input::LinkDown(host) => self.on_link_down(host),
            Input::Addresses(mut addresses) => {
                addresses.truncate(gpushare_crdt::limits::ADDRESSES_PER_HOST);
                self.addresses = addresses;
                self.take_stock();
            }
            Input::Reading { asked, reading } => self.on_reading(asked, reading),
            Input::Call { id, origin, envelope } => self.on_client_call(id, origin, *envelope),
            Input::ArchiveRows { query, rows } => self.on_archive_rows(query, rows),
            Input::ProcessesGone(id) => self.on_processes_gone(id),
            Input::Job(news) => self.on_job_news(news),
            Input::Commands { query, found } => self.on_commands(query, &found),
            Input::Groups { user, groups } => self.on_groups(user, groups),
            Input::Delivered { errand, result } => self.on_delivered(errand, result),
            Input::Books(news) => self.on_books_news(news),
            Input::Checkup(news) => self.on_checkup_news(news),
            Input::Foreign(news) => self.on_foreign_news(news),
            Input::Settings { services, execution } => {
                (self.services, self.execution) = (services, execution);
                self.take_stock();
            }
            Input::DiskWorks => self.on_disk_works(),
            Input::Stopping => self.close_books(),
            Input::LabKey(key) => self.on_lab_key(key),
            Input::LabKeySaved { query, result } => self.on_lab_key_saved(query, result),
        }
    }

    fn do_what_is_due(&mut self) {
        self.poll_start();
        self.poll_wants();
        self.poll_gossip();
        self.poll_foreign();
        self.poll_checkup();
        // Answering a call can free GPUs or queue a request, and a grant can answer a call.
        loop {
            self.take_news();
            self.poll_health();
            self.poll_granter();
            self.take_news();
            self.poll_rush();
            self.poll_endings();
            self.take_news();
            self.poll_keeper();
            if self.own_messages.is_empty() {
                self.take_news();
                self.poll_feed();
                self.poll_calls();
            }
            for message in std::mem::take(&mut self.own_messages) {
                self.exchange(self.me, message);
                self.replan = true;
            }
            self.take_news();
            if !self.replan && !self.feed.has_untold_change() {
                break;
            }
        }
        self.poll_errands();
        self.poll_books();
        self.rotate_if_due();
    }

    /// Acts on whatever has changed in the view, until nothing more does.
    pub(crate) fn take_news(&mut self) {
        loop {
            let news = std::mem::take(&mut self.view.news);
            if news.members {
                self.on_members_changed();
            }
            self.feed_news(&news);
            news.errands.iter().for_each(|&(author, id)| self.on_errand(author, id));
            self.contacts_changed |= news.members || news.contacts;
            let has_grown = news.cards && self.view.lab_gpus() != self.view.rules().lab_gpus;
            if news.members || news.policy || news.rules || has_grown {
                self.settle_rules();
            }
            if news.policy {
                self.take_stock();
                self.reconsider_own_work();
            }
            self.replan |=
                news.members || news.policy || news.rules || news.cards || !news.requests.is_empty();
            if !(news.members || news.policy) && news.requests.is_empty() {
                return;
            }
            for key in news.requests {
                self.archive_if_ended(key);
                self.note_vacated_cards(key);
                if self.is_serving() {
                    self.reconsider_grants(key);
                    self.reconsider_request(key);
                } else {
                    self.remember_grant(key);
                }
            }
        }
    }

    pub fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Serving { .. })
    }

    pub(crate) fn send(&mut self, to: HostId, message: Message) {
        match to == self.me {
            true => self.own_messages.push(message),
            false => self.effects.push(Effect::Send { to, message }),
        }
    }

    pub(crate) fn notice(&mut self, text: String) {
        self.effects.push(Effect::Notice(text));
    }

    pub(crate) fn stop(&mut self, failure: Failure) {
        self.phase = Phase::Stopped;
        self.effects.push(Effect::Exit(failure));
    }

    /// Whether `at` has come. If not, the node is woken then.
    pub(crate) fn is_due(&mut self, at: u64) -> bool {
        if at > self.now.uptime {
            self.wake_by(at);
        }
        at <= self.now.uptime
    }

    pub(crate) fn wake_by(&mut self, at: u64) {
        self.wake_at = self.wake_at.min(at);
    }

    /// The uptime `millis` from now, by which the node is woken.
    pub(crate) fn after(&mut self, millis: u64) -> u64 {
        let at = self.now.uptime.saturating_add(millis);
        self.wake_by(at);
        at
    }

    pub(crate) fn count_dropped(&mut self, rejection: Rejection) {
        *match rejection {
            Rejection::Forged => &mut self.dropped.forged,
            Rejection::Replayed => &mut self.dropped.replayed,
            Rejection::Malformed => &mut self.dropped.malformed,
            Rejection::Oversized => &mut self.dropped.oversized,
            Rejection::Early => &mut self.dropped.early,
            Rejection::Forked => &mut self.dropped.forked,
            Rejection::Newer => &mut self.dropped.unreadable,
        } += 1;
    }
}

//! Keeping this host's own books in step with its grants and readings, storing them, and passing them on.
//!
//! Nothing here wakes the node. Its intervals are in heartbeats, which do.

use gpushare_crdt::{
    Blob, OfferId,
    planted::Fault,
    records::{Card, Grant, Outcome, is_user_name},
};

use super::{
    Activity, Bookkeeper, BooksMessage, BooksWrite, CardUse, HeldCard, Holding, Opening, Page,
    cards::model_of,
    limits,
    orders::Order,
    page::day_of,
    recall::{Recall, RecallOrder, Recalled},
};
use crate::{CardSample, node::Node, occupancy::Condition};

/// Between drafts while no grant changes: what a crash makes unknown.
const BUSY_DRAFT_HEARTBEATS: u64 = 30;
const IDLE_DRAFT_HEARTBEATS: u64 = 150;
/// The least between sendings of the open page, however many jobs come and go, and the most.
const NEWS_HEARTBEATS: u64 = 5;
const SENDING_HEARTBEATS: u64 = 450;
/// Closed pages that wait to be sent. Peers fetch any others.
const UNSENT_PAGES: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct OwnBooks {
    keeper: Bookkeeper,
    polled_at: u64,
    drafted_at: u64,
    /// When it last considered sending its open page, and when it last did.
    considered_at: u64,
    sent_at: u64,
    /// A grant has changed since then, or a page has closed.
    has_news: bool,
    unsent: Vec<Blob>,
    was_read: bool,
    /// The history is being read.
    pub is_recalling: bool,
}

impl Node {
    pub(super) fn keep_books(&mut self) {
        let (now, is_opening) = (self.now, self.books.own.is_none());
        let mut own = self.books.own.take().unwrap_or_else(|| self.open_books());
        let polled_at = std::mem::replace(&mut own.polled_at, now.uptime);
        let has_paused = !self.is_recent(polled_at);
        if has_paused {
            // The process was stopped, or the machine asleep, and the last reading says nothing of that time.
            own.keeper.pass_until(polled_at);
            own.keeper.see(self.view.cards(self.me).is_empty().then(Vec::new));
        }
        let grants_changed = !self.are_holdings_current(&own.keeper);
        let has_jumped = own.keeper.has_clock_jumped(now);
        if is_opening || grants_changed {
            own.keeper.advance(now);
            self.enter_grants(&mut own.keeper);
        }
        let is_read = self.own_sample().is_some();
        let is_newly_so = std::mem::replace(&mut own.was_read, is_read) != is_read;
        if std::mem::take(&mut self.books.has_new_sample)
            || is_opening
            || grants_changed
            || has_paused
            || is_newly_so
        {
            let cards = self.card_uses();
            if !own.keeper.has_seen(cards.as_deref()) {
                own.keeper.advance(now);
                own.keeper.see(cards);
            }
        }
        own.has_news |= is_opening || grants_changed;

        let draft_after = if own.keeper.is_idle() { IDLE_DRAFT_HEARTBEATS } else { BUSY_DRAFT_HEARTBEATS };
        // What a host receives stays level as the lab grows.
        let beat = NEWS_HEARTBEATS.max(self.view.roster().len().div_ceil(2) as u64);
        // Sending goes by the clock, so that the steps that start and end a job do no more than they must.
        let may_send = !grants_changed && self.have_passed(beat, own.considered_at);
        if may_send {
            own.considered_at = now.uptime;
        }
        if may_send && (own.has_news || self.have_passed(SENDING_HEARTBEATS, own.sent_at)) {
            let open = self.store_open_page(&mut own);
            let pages: Vec<Blob> = own.unsent.drain(..).chain([open]).collect();
            for host in self.linked_hosts() {
                pages.iter().for_each(|page| self.send_books(host, BooksMessage::Page(page.clone())));
            }
            (own.sent_at, own.has_news) = (now.uptime, false);
        } else if is_opening || grants_changed || has_jumped || self.have_passed(draft_after, own.drafted_at)
        {
            self.store_draft(&mut own);
        }
        if is_opening {
            self.go_on_recalling(&mut own);
        }
        self.books.own = Some(own);
    }

    fn go_on_recalling(&mut self, own: &mut OwnBooks) {
        if let Some(recall) = own.keeper.recall.clone() {
            let (host, cards) = (self.view.roster().name(self.me), self.view.cards(self.me).to_vec());
            self.read_shelf(Order::Recall(RecallOrder { recall, author: self.me, host, cards }));
            own.is_recalling = true;
        }
    }

    pub(super) fn store_recalled(&mut self, piece: Result<Recalled, String>) {
        self.is_serving().then(|| self.keep_books());
        let Some(mut own) = self.books.own.take() else { return };
        own.is_recalling = false;
        match piece {
            // An answer to the node before this one, which a failed commit has replaced.
            Ok(piece) if own.keeper.recall.as_ref().is_none_or(|recall| recall.reached != piece.after) => {
                own.is_recalling = own.keeper.recall.is_some();
            }
            Ok(Recalled { pages, reached, .. }) => {
                pages.iter().for_each(|page| drop(self.store_own_page(page)));
                own.keeper.recall = own
                    .keeper
                    .recall
                    .take()
                    .zip(reached)
                    .map(|(recall, reached)| Recall { reached, ..recall });
                self.store_draft(&mut own);
                self.go_on_recalling(&mut own);
                for host in self.linked_hosts().into_iter().filter(|_| reached.is_none()) {
                    self.send_books(host, BooksMessage::More);
                }
            }
            Err(cause) => self.notice(format!(
                "the history cannot be read ({cause}); reports lack what it has until the next start"
            )),
        }
        self.books.own = Some(own);
    }

    pub(super) fn have_passed(&self, heartbeats: u64, since: u64) -> bool {
        self.now.uptime.saturating_sub(since) >= self.tuning.heartbeat_ms.saturating_mul(heartbeats)
    }

    /// So that a restart leaves no longer a gap than it took.
    pub(crate) fn close_books(&mut self) {
        self.ledgers.commit.sync |= self.hand_over_books().is_some();
    }

    /// Brings the stored pages up to now, and says what time that is in the books.
    pub(super) fn hand_over_books(&mut self) -> Option<gpushare_crdt::Timestamp> {
        self.is_serving().then(|| self.keep_books())?;
        let mut own = self.books.own.take()?;
        self.store_open_page(&mut own);
        Some(self.books.own.insert(own).keeper.until())
    }

    fn open_books(&mut self) -> OwnBooks {
        let start = std::mem::take(&mut self.books.start);
        let opening = Opening {
            author: self.me,
            host: self.view.roster().name(self.me),
            random: self.boot.random,
            is_first: self.boot.counter == 1 && !self.reclaim.gave_up,
            machine_boot: self.machine_boot,
            now: self.now,
        };
        // One that ended sooner did so under a disk that is gone, and is on that disk's pages.
        let has_lasted = |offer| {
            self.view.grant(self.me, offer).is_some_and(|grant| {
                grant
                    .ending
                    .as_ref()
                    .is_none_or(|end| end.at == self.now.wall || end.outcome == Outcome::Expired)
            })
        };
        let may_have_run = |grant: &&Grant| !grant.claim.is_command() || grant.run.boot == self.machine_boot;
        let live = self.started_grants().filter(may_have_run).map(|grant| (grant.offer, self.holding(grant)));
        let draft = start.draft.as_deref().filter(|_| !Fault::ForgetBooksAtRestart.is_planted());
        let mut keeper = Bookkeeper::resume(opening, draft, has_lasted, live.collect());
        if let Some(member) = self.view.roster().member(self.me).filter(|_| start.follows_older_version) {
            keeper.follow_older_version(member.joined);
        }
        let [polled_at, drafted_at, considered_at, sent_at] = [self.now.uptime; 4];
        let (has_news, unsent, was_read, is_recalling) = Default::default();
        OwnBooks {
            keeper,
            polled_at,
            drafted_at,
            considered_at,
            sent_at,
            has_news,
            unsent,
            was_read,
            is_recalling,
        }
    }

    /// A changed grant and the draft that has it are one commit, so they agree after any crash.
    fn store_draft(&mut self, own: &mut OwnBooks) {
        own.keeper.advance(self.now);
        for page in own.keeper.take_closed_pages() {
            let stored = self.store_own_page(&page);
            own.unsent.extend((own.unsent.len() < UNSENT_PAGES).then_some(stored));
            own.has_news = true;
            let before = day_of(self.now.wall).saturating_sub(limits::DAYS_KEPT);
            self.write_books(BooksWrite::Prune { before, keep: limits::DAYS_KEPT });
        }
        self.write_books(BooksWrite::Draft(own.keeper.draft()));
        own.drafted_at = self.now.uptime;
    }

    fn store_open_page(&mut self, own: &mut OwnBooks) -> Blob {
        self.store_draft(own);
        self.store_own_page(&own.keeper.open_page())
    }

    fn store_own_page(&mut self, page: &Page) -> Blob {
        let (label, bytes) = page.sign(&self.key);
        self.write_books(BooksWrite::Page(label, bytes.clone()));
        bytes
    }

    fn started_grants(&self) -> impl Iterator<Item = &Grant> {
        self.view.live_grants(self.me).filter(|grant| !grant.run.pending)
    }

    fn ends_by_time(&self, grant: &Grant) -> Option<u64> {
        let term = grant.term.filter(|_| !grant.claim.is_command())?;
        Some(self.now.uptime + self.millis_left(&term))
    }

    fn are_holdings_current(&self, keeper: &Bookkeeper) -> bool {
        let entered =
            keeper.holdings().iter().map(|(&offer, held)| (offer, &held.user, held.cards.len(), held.ends));
        let granted = self.started_grants();
        entered.eq(granted
            .map(|grant| (grant.offer, &grant.claim.user, grant.cards.len(), self.ends_by_time(grant))))
    }

    fn enter_grants(&self, keeper: &mut Bookkeeper) {
        let is_over = |offer: &OfferId| self.started_grants().all(|grant| grant.offer != *offer);
        let over: Vec<OfferId> = keeper.holdings().keys().copied().filter(is_over).collect();
        over.into_iter().for_each(|offer| keeper.release(offer));
        for grant in self.started_grants() {
            let mut holding = self.holding(grant);
            // One that a peer gave back was counted when it started.
            holding.waited_ms.take_if(|_| grant.starts != self.now.wall);
            keeper.hold(grant.offer, holding);
        }
    }

    fn holding(&self, grant: &Grant) -> Holding {
        let card = |uuid: &str| HeldCard::among(self.view.cards(self.me), uuid, grant.portion.share_mib);
        let request = self.view.request(grant.request);
        let parts = request.and_then(|request| request.binding()).map(|binding| &binding.parts);
        let stands_for_it = grant.portion.inside.is_none()
            && parts.and_then(|parts| parts.first()).is_none_or(|first| first.host == self.me);
        let is_again =
            request.is_some_and(|request| request.keeping.requeues > 0 || request.keeping.preemptions > 0);
        // A booking waits from the time that it was booked for.
        let ready =
            request.and_then(|request| request.booked_for()).unwrap_or_default().max(grant.claim.submitted);
        let waited_ms = grant.starts.millis_since(self.local_time(grant.request.keeper, ready));
        Holding {
            id: grant.request.id,
            user: grant.claim.user.clone(),
            cards: grant.cards.iter().map(|held| card(&held.uuid)).collect(),
            inside: grant.portion.inside.map(|outer| outer.id),
            ends: self.ends_by_time(grant),
            starts: grant.starts,
            waited_ms: (stands_for_it && !is_again).then_some(waited_ms),
            traced_gpus: if stands_for_it {
                (grant.cards.len() * parts.map_or(1, Vec::len)) as u32
            } else {
                0
            },
            length_ms: 0,
        }
    }

    fn card_uses(&self) -> Option<Vec<CardUse>> {
        let cards = self.view.cards(self.me);
        let Some(sample) = self.own_sample().filter(|sample| sample.problem.is_none()) else {
            return cards.is_empty().then(Vec::new);
        };
        Some(cards.iter().filter_map(|card| Some(self.card_use(card, sample.card(&card.uuid)?))).collect())
    }

    fn card_use(&self, card: &Card, sample: &CardSample) -> CardUse {
        let (activity, users) = match &sample.condition {
            Condition::Idle | Condition::Cooling { .. } => (Activity::Empty, &[][..]),
            Condition::InUse { users, .. } if self.idleness(&card.uuid).is_some() => {
                (Activity::Quiet, &users[..])
            }
            Condition::InUse { users, .. } => (Activity::Working, &users[..]),
            _ => (Activity::Unknown, &[][..]),
        };
        CardUse {
            uuid: card.uuid.clone(),
            model: model_of(card),
            activity,
            users: users
                .iter()
                .filter(|user| is_user_name(user))
                .take(limits::USERS_PER_CARD)
                .cloned()
                .collect(),
            is_unreserved: self.unreserved_users(sample).is_some(),
            watts: sample.load.power_w.filter(|watts| watts.is_finite() && *watts > 0.0),
        }
    }
}

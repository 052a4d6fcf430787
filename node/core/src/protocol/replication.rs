//! Copying ledgers. An author pushes each change to every peer; whoever finds itself behind pulls from
//! any host that claims to have more.

use std::collections::BTreeMap;

use gpushare_crdt::{
    Blob, HostId, Position, PublicKey,
    ledger::{Header, LedgerId, Rejection, SignedChange},
};

use crate::{
    Message, limits,
    node::{Node, Phase},
};

/// Pulls under way to one host, which bounds what it has to queue for us.
const PULLS_PER_SOURCE: usize = 8;
/// A source that sends nothing after this many pulls is given up, until someone claims the position again.
const PULL_TRIES: u32 = 4;

#[derive(Clone, Copy, Debug)]
struct Want {
    position: Position,
    source: HostId,
    since: u64,
    tries: u32,
    /// When the pull under way is given up.
    retry_at: Option<u64>,
}

/// The ledgers that this host knows itself to be behind on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wants {
    ledgers: BTreeMap<HostId, Want>,
    lab_pulled_at: Option<u64>,
}

impl Wants {
    pub fn includes(&self, ledger: HostId) -> bool {
        self.ledgers.contains_key(&ledger)
    }

    pub fn is_empty(&self) -> bool {
        self.ledgers.is_empty()
    }
}

impl Node {
    fn can_store(&self) -> bool {
        matches!(self.phase, Phase::Recovering(_) | Phase::Serving { .. })
    }

    pub(crate) fn push_fresh_changes(&mut self) {
        let fresh = std::mem::take(&mut self.ledgers.fresh);
        if fresh.is_empty() {
            return;
        }
        let batch = first_batch(&fresh);
        let position = self.position(self.me);
        for host in self.others() {
            // A peer that is not heard catches up from the first heartbeat that it gets.
            if self.hears(host) {
                self.send(host, Message::Changes(batch.to_vec()));
                if batch.len() < fresh.len() {
                    self.send(host, Message::Have(vec![(self.me, position)]));
                }
            }
        }
    }

    /// Notes that `source` claims to have a ledger up to `position`.
    pub(crate) fn want(&mut self, ledger: HostId, position: Position, source: HostId) {
        let is_behind =
            if ledger == self.me { self.is_foreign(position) } else { position > self.position(ledger) };
        let has_room = self.wants.ledgers.len() < 2 * gpushare_crdt::limits::HOSTS;
        if !is_behind || !has_room || !self.can_store() || self.view.roster().removal(ledger).is_some() {
            return;
        }
        let new = Want { position, source, since: self.now.uptime, tries: 0, retry_at: None };
        let want = self.wants.ledgers.entry(ledger).or_insert(new);
        if source == want.source {
            want.position = want.position.max(position);
        } else if source == ledger || (position > want.position && want.source != ledger) {
            // The author's own word goes before a relay's, which may be a lie.
            *want = new;
        }
    }

    pub(crate) fn poll_wants(&mut self) {
        if self.wants.is_empty() {
            return;
        }
        let mut under_way: BTreeMap<HostId, usize> = BTreeMap::new();
        for want in
            self.wants.ledgers.values().filter(|want| want.retry_at.is_some_and(|at| at > self.now.uptime))
        {
            *under_way.entry(want.source).or_default() += 1;
        }
        for (ledger, mut want) in std::mem::take(&mut self.wants.ledgers) {
            let copy =
                if ledger == self.me { Some(&self.reclaim.copy) } else { self.ledgers.replicas.get(&ledger) };
            let (held, after) = copy.map(|copy| (copy.position(), copy.received())).unwrap_or_default();
            let is_free_to_ask = want.retry_at.is_none_or(|at| self.is_due(at));
            if held >= want.position || (is_free_to_ask && want.tries >= PULL_TRIES) {
                if ledger == self.me {
                    self.finish_reclaim();
                }
                continue;
            }
            let pulls = under_way.entry(want.source).or_default();
            if ledger != self.me && !self.view.roster().contains(ledger) {
                // Its admission may be in a ledger that is still on its way.
                if self.is_due(want.since + limits::RECOVERY) {
                    continue;
                }
            } else if is_free_to_ask && *pulls < PULLS_PER_SOURCE {
                *pulls += 1;
                // A half-fetched epoch that this source does not have would otherwise hide what it has.
                let after = if after.epoch == want.position.epoch { after } else { held };
                self.send(want.source, Message::Pull { ledger, after });
                want.retry_at = Some(self.after((2 * limits::RESEND) << want.tries));
                want.tries += 1;
            }
            self.wants.ledgers.insert(ledger, want);
        }
    }

    /// Acts on how far a peer has its own ledger, this host's and the lab's.
    pub(super) fn on_positions(&mut self, from: HostId, theirs: Position, mine: Position, lab: u64) {
        self.want(from, theirs, from);
        self.want(self.me, mine, from);
        if lab == self.ledgers.lab.digest() {
            self.key_change.agrees(from);
        }
        let is_pulling = self.wants.lab_pulled_at.is_some_and(|at| self.now.uptime < at + limits::RESEND);
        if lab != self.ledgers.lab.digest() && !is_pulling {
            self.pull_lab(from);
        }
    }

    pub(super) fn pull_lab(&mut self, from: HostId) {
        if self.can_store() {
            self.wants.lab_pulled_at = Some(self.now.uptime);
            let key = Some(self.view.lab_key()).filter(|&key| key != self.lab.0);
            self.send(from, Message::PullLab { heads: self.ledgers.lab.heads(), key });
        }
    }

    pub(super) fn on_check(&mut self, from: HostId, check: u64) {
        self.remind_of_scheduler(from);
        let (mine, yours) = (self.position(self.me), self.position_for_author(from));
        self.send(from, Message::Checked { check, mine, yours, lab: self.ledgers.lab.digest() });
    }

    fn positions(&self) -> Vec<(HostId, Position)> {
        self.view
            .roster()
            .hosts()
            .map(|host| (host, self.position(host)))
            .filter(|(_, at)| at.seq > 0)
            .collect()
    }

    /// The same on two hosts that have every ledger equally far.
    pub fn ledger_digest(&self) -> u64 {
        gpushare_crdt::encoding::digest(&(self.ledgers.lab.digest(), self.positions()))
    }

    /// Repair for ledgers whose authors are away: find out whether a peer has more of any.
    pub(super) fn compare_with(&mut self, host: HostId) {
        self.send(host, Message::Compare(self.ledger_digest()));
    }

    pub(super) fn on_compare(&mut self, from: HostId, digest: u64) {
        if digest != self.ledger_digest() {
            self.send(from, Message::Have(self.positions()));
        }
    }

    pub(super) fn on_have(&mut self, from: HostId, positions: Vec<(HostId, Position)>) {
        let mut further_here = Vec::new();
        for (ledger, position) in positions.into_iter().take(gpushare_crdt::limits::HOSTS) {
            self.want(ledger, position, from);
            if ledger != from && self.position(ledger) > position {
                further_here.push((ledger, self.position(ledger)));
            }
        }
        if !further_here.is_empty() {
            self.send(from, Message::Have(further_here));
        }
    }

    pub(super) fn on_pull(&mut self, from: HostId, ledger: HostId, after: Position) {
        let batch = first_batch(match self.copy_for_author(from) {
            Some(copy) if ledger == from => copy.after(after),
            _ => self.changes_after(ledger, after),
        });
        if !batch.is_empty() {
            self.send(from, Message::Changes(batch.to_vec()));
        }
    }

    pub(super) fn on_pull_lab(&mut self, from: HostId, heads: &[Blob], key: PublicKey) {
        if key != self.view.lab_key() {
            return self.tell_of_lab_key(from);
        }
        let missing = self.ledgers.lab.missing_from(heads);
        let mut rest = missing.as_slice();
        while let batch @ [_, ..] = first_batch(rest) {
            self.send(from, Message::Changes(batch.to_vec()));
            rest = &rest[batch.len()..];
        }
    }

    pub(super) fn on_changes(&mut self, from: HostId, changes: Vec<SignedChange>) {
        if changes.len() > limits::BATCH_CHANGES {
            return self.count_dropped(Rejection::Oversized);
        }
        if !self.can_store() {
            return;
        }
        let lab_before = self.ledgers.lab.digest();
        // Judged once for each message, or a trickle of changes would have whole batches pulled again and again.
        let mut too_fast = BTreeMap::new();
        for change in changes {
            if let Ok(Header { ledger: LedgerId::Host(author), position, .. }) = change.header()
                && *too_fast
                    .entry(author)
                    .or_insert_with(|| self.inflow.is_overdrawn(author, self.now.uptime))
            {
                self.dropped.throttled += 1;
                self.want(author, position, from);
            } else if let Err(rejection) = self.take_change(from, change) {
                self.count_dropped(rejection);
            }
        }
        if self.ledgers.lab.digest() != lab_before {
            self.view.replace_lab(self.ledgers.lab.records());
        }
        self.change_key_if_ready();
    }

    fn take_change(&mut self, from: HostId, change: SignedChange) -> Result<(), Rejection> {
        let header = change.header()?;
        let LedgerId::Host(author) = header.ledger else {
            return match change.clone().verify_under(self.lab, self.view.lab_key()) {
                Ok(change) => self.absorb(&change),
                Err(rejection) => self.take_next_keys_change(change).unwrap_or(Err(rejection)),
            };
        };
        if author != self.me && !self.view.roster().contains(author) {
            self.dropped.strangers += 1;
            return Ok(());
        }
        let fits = match self.ledgers.replicas.get(&author) {
            _ if author == self.me && !self.wants.includes(author) => Err(Rejection::Replayed),
            _ if author == self.me => self.reclaim.copy.expects(header.position),
            Some(replica) => replica.expects(header.position),
            None => gpushare_crdt::ledger::Replica::default().expects(header.position),
        };
        if fits == Err(Rejection::Early) {
            self.want(author, header.position, from);
        }
        fits?;
        let change = change.verify(self.lab)?;
        self.inflow.charge(author, change.signed().0.len(), self.now.uptime);
        if author == self.me { self.reclaim_change(&change) } else { self.absorb(&change) }?;
        if let Some(want) = self.wants.ledgers.get_mut(&author).filter(|want| want.source == from) {
            (want.tries, want.retry_at) = (0, None);
        }
        Ok(())
    }
}

/// As many changes from the front as one message may carry.
fn first_batch(changes: &[SignedChange]) -> &[SignedChange] {
    let mut bytes = 0;
    let fitting = changes.iter().take(limits::BATCH_CHANGES).take_while(|change| {
        let fits = bytes < limits::BATCH_BYTES;
        bytes += change.0.len();
        fits
    });
    &changes[..fitting.count()]
}

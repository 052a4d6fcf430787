//! The life of this host's grants. Only the host that a GPU sits in grants it, and only it ends the grant.

use gpushare_crdt::{
    OfferId, RequestId, RequestKey,
    planted::Fault,
    records::{CardRef, Ending, Grant, Length, Outcome, Record, Stage, Term},
};

use crate::{Effect, node::Node, occupancy::Condition, planner::names_card};

/// A grant's end is rewritten once the wall clock has moved this far against the monotonic one.
const CLOCK_SLIP: u64 = 5000;

impl Node {
    /// The last word on whether these cards can go to this request. The plan is only advice.
    pub(super) fn may_grant(&self, key: RequestKey, cards: &[CardRef]) -> bool {
        let (Some(request), Some(sample)) = (self.view.request(key), self.own_sample()) else { return false };
        cards.iter().all(|CardRef { uuid, .. }| {
            let is_usable = sample.card(uuid).is_some_and(|card| {
                let is_own_work = card.condition.sole_user() == Some(&request.claim.user)
                    && names_card(&request.needs, self.me, uuid);
                card.condition == Condition::Idle || is_own_work
            });
            is_usable && !self.is_granted(uuid)
        })
    }

    pub(crate) fn is_granted(&self, uuid: &str) -> bool {
        self.view.grant_on(self.me, uuid).is_some()
    }

    pub(super) fn grant(&mut self, offer: OfferId, key: RequestKey, cards: Vec<CardRef>) {
        let Some(request) = self.view.request(key) else { return };
        let millis = match request.length {
            Length::Seconds(seconds) => Some(seconds * 1000),
            Length::Until(until) => {
                let millis = self.local_time(key.keeper, until).millis_since(self.now.wall);
                Some(millis.clamp(1000, gpushare_crdt::limits::SECONDS * 1000))
            }
            // Only a command on this host can end a grant that has no term.
            Length::Open if request.claim.tether.is_some() && key.keeper == self.me => None,
            Length::Open => Some(self.view.policy().default_seconds() * 1000),
        };
        let mut claim = request.claim.clone();
        claim.tether = claim.tether.filter(|_| key.keeper == self.me);
        let term = millis.map(|millis| self.term(millis.div_ceil(1000), millis));
        let starts = self.now.wall;
        self.write(Record::Grant(Grant {
            request: key,
            offer,
            bound_at: self.position(key.keeper),
            claim,
            cards,
            starts,
            term,
            stopped_by: None,
            ending: None,
        }));
    }

    fn term(&self, seconds: u64, millis_left: u64) -> Term {
        Term {
            seconds,
            ends: self.now.wall.plus_millis(millis_left as i64),
            boot: self.machine_boot,
            ends_uptime_ms: self.now.uptime + millis_left,
        }
    }

    /// By the monotonic clock within a boot, so that a jump of the wall clock ends nothing.
    pub(crate) fn millis_left(&self, term: &Term) -> u64 {
        if term.boot == self.machine_boot && !Fault::ExpireByWallClock.is_planted() {
            term.ends_uptime_ms.saturating_sub(self.now.uptime)
        } else {
            term.ends.millis_since(self.now.wall).min(term.seconds.saturating_mul(1000))
        }
    }

    /// Adds time to a grant of this host's. An overrun's extension counts from now.
    pub(crate) fn extend_grant(&mut self, grant: Grant, term: Term, seconds: u64) {
        let term = self.term(term.seconds + seconds, self.millis_left(&term) + seconds * 1000);
        self.write(Record::Grant(Grant { term: Some(term), ..grant }));
    }

    /// Keeps each grant's two ends in step, after a reboot or a jump of the wall clock.
    pub(super) fn follow_clock(&mut self) {
        let slipped: Vec<Grant> = (self.view.live_grants(self.me))
            .filter_map(|grant| {
                let (old, left) = grant.term.map(|term| (term, self.millis_left(&term)))?;
                let new = self.term(old.seconds, left);
                let has_slipped =
                    new.boot != old.boot || new.ends.millis().abs_diff(old.ends.millis()) > CLOCK_SLIP;
                (left > 0 && has_slipped).then(|| Grant { term: Some(new), ..grant.clone() })
            })
            .collect();
        slipped.into_iter().for_each(|grant| self.write(Record::Grant(grant)));
    }

    /// Time left on the grants that time can end. A command's grant lasts as long as its processes.
    fn expiries(&self) -> impl Iterator<Item = (&Grant, u64)> {
        let timed = self.view.live_grants(self.me).filter(|grant| grant.claim.tether.is_none());
        timed.filter_map(|grant| Some((grant, self.millis_left(grant.term.as_ref()?))))
    }

    pub(crate) fn end_expired_grants(&mut self) {
        if self.is_serving() {
            let expired: Vec<Grant> =
                self.expiries().filter(|(_, left)| *left == 0).map(|(grant, _)| grant.clone()).collect();
            expired.into_iter().for_each(|grant| self.end_grant(grant, Outcome::Expired, None, None));
        }
    }

    pub(super) fn wake_for_grants(&mut self) {
        if let Some(left) = self.expiries().map(|(_, left)| left).min() {
            self.after(left);
        }
    }

    pub(crate) fn end_grant(
        &mut self,
        grant: Grant,
        outcome: Outcome,
        exit_code: Option<i32>,
        by: Option<String>,
    ) {
        self.recheck_cards(grant.cards.iter().map(|card| card.uuid.clone()));
        let at = match grant.term {
            // The daemon may have been off when the time ran out.
            Some(term) if outcome == Outcome::Expired => term.ends.min(self.now.wall),
            _ => self.now.wall,
        };
        self.write(Record::Grant(Grant { ending: Some(Ending { at, outcome, exit_code, by }), ..grant }));
    }

    /// Ends a live grant of this host's for someone who may. A command is told to stop, and ends it by doing so.
    pub(crate) fn cancel_grant(&mut self, grant: Grant, by: String, release: bool) {
        match grant.claim.tether {
            Some(_) if grant.stopped_by.is_some() || release => {}
            Some(process) => {
                self.effects.push(Effect::StopProcesses { id: grant.request.id, process });
                self.write(Record::Grant(Grant { stopped_by: Some(by), ..grant }));
            }
            None => self.end_grant(
                grant,
                if release { Outcome::Released } else { Outcome::Cancelled },
                None,
                Some(by),
            ),
        }
    }

    /// Brings this host's grants for a request into line with what the other ledgers say of it.
    pub(crate) fn reconsider_grants(&mut self, key: RequestKey) {
        let own = self.view.grants_for(key).filter(|(host, grant)| *host == self.me && grant.is_live());
        for grant in own.map(|(_, grant)| grant.clone()).collect::<Vec<_>>() {
            let Some(entry) = self.view.entry(key) else { continue };
            let counts =
                entry.grant.is_some_and(|(host, counted)| (host, counted.offer) == (self.me, grant.offer));
            if let Some(cancel) = self.view.cancel_of(&entry) {
                self.cancel_grant(grant, cancel.by.user.clone(), cancel.release);
            } else if !counts
                && self.has_seen_binding(&grant)
                && entry.request.is_some_and(|request| request.stage != Stage::Waiting)
            {
                // The keeper has moved on, which it does only if one of the two disks was rolled back.
                self.end_grant(grant, Outcome::Lost, None, None);
            }
        }
    }

    /// False while this host's copy of the keeper's ledger is behind the grant, as after a restore.
    pub(super) fn has_seen_binding(&self, grant: &Grant) -> bool {
        let keeper = grant.request.keeper;
        keeper == self.me
            || self.position(keeper) >= grant.bound_at
            || self.view.roster().removal(keeper).is_some()
    }

    /// Ends a command's request, because its processes have gone.
    pub(crate) fn end_command(&mut self, id: RequestId, exit_code: Option<i32>, otherwise: Outcome) {
        let Some(entry) = self.view.entry(self.own_key(id)).filter(|entry| entry.is_open()) else { return };
        let Some((_, grant)) = entry.grant else { return self.end_request(id, Outcome::Cancelled, None) };
        let outcome = match exit_code {
            _ if grant.stopped_by.is_some() => Outcome::Cancelled,
            Some(0) => Outcome::Completed,
            Some(_) => Outcome::Failed,
            None => otherwise,
        };
        self.end_grant(grant.clone(), outcome, exit_code, grant.stopped_by.clone());
    }

    pub(crate) fn on_processes_gone(&mut self, id: RequestId) {
        // A host that does not serve yet watches them again when it does.
        if self.is_serving() && self.own_request(id).is_some_and(|request| request.claim.tether.is_some()) {
            self.end_command(id, None, Outcome::Lost);
        }
    }

    /// Looks again at all of this host's requests and grants.
    pub(crate) fn reconsider_own_work(&mut self) {
        let requests = self.own_open_requests().map(|request| self.own_key(request.id));
        let keys: Vec<RequestKey> =
            requests.chain(self.view.live_grants(self.me).map(|grant| grant.request)).collect();
        self.view.news.requests.extend(keys);
    }

    /// Picks up what was under way when the ledger was last written.
    pub(super) fn resume_own_work(&mut self) {
        self.end_expired_grants();
        self.follow_clock();
        let tethers: Vec<_> = self
            .own_open_requests()
            .filter_map(|request| Some((request.id, request.claim.tether?)))
            .collect();
        for (id, process) in tethers {
            self.effects.push(Effect::WatchProcesses { id, process });
            let grant = self.view.entry(self.own_key(id)).and_then(|entry| entry.grant);
            if grant.is_some_and(|(_, grant)| grant.stopped_by.is_some()) {
                self.effects.push(Effect::StopProcesses { id, process });
            }
        }
        self.reconsider_own_work();
    }
}

//! The life of this host's grants. Only the host that a GPU sits in grants it, and only it ends the grant.

use gpushare_crdt::{
    OfferId, RequestId, RequestKey,
    planted::Fault,
    records::{
        CardRef, Cause, Ending, Grant, Length, Outcome, Portion, Record, Request, Run, Stage, Term, Watch,
    },
};

use crate::{Effect, Exit, node::Node, view::Entry};

/// A grant's end is rewritten once the wall clock has moved this far against the monotonic one.
const CLOCK_SLIP: u64 = 5000;

impl Node {
    pub(super) fn grant(&mut self, offer: OfferId, key: RequestKey, cards: Vec<CardRef>, port: Option<u16>) {
        let Some(request) = self.view.request(key).cloned() else { return };
        let mut claim = request.claim.clone();
        match self.would_supervise(key, &request) {
            true => claim.tether = None,
            false => (claim.job, claim.tether) = (None, claim.tether.filter(|_| key.keeper == self.me)),
        }
        let share_mib =
            self.outer_grant(&request).map_or(request.needs.portion, |outer| outer.portion).share_mib;
        let grant = Grant {
            request: key,
            offer,
            bound_at: self.position(key.keeper),
            claim,
            cards: cards.iter().map(|card| self.renumbered(self.me, card)).collect(),
            starts: self.now.wall,
            term: None,
            stopping: None,
            ending: None,
            watch: Default::default(),
            portion: Portion { share_mib, ..request.needs.portion },
            run: Run {
                attempt: request.attempt,
                is_part: request.needs.width() > 1,
                pending: true,
                boot: self.machine_boot,
                port,
                ..Run::default()
            },
        };
        match request.needs.width() > 1 && !Fault::StartPartAlone.is_planted() {
            true => self.write(Record::Grant(grant)),
            false => self.start_grant(grant, &request),
        }
    }

    /// Its time runs from now, and so does its job.
    pub(super) fn start_grant(&mut self, grant: Grant, request: &Request) {
        let key = grant.request;
        let millis = match request.length {
            Length::Seconds(seconds) => Some(seconds * 1000),
            Length::Until(until) => {
                let millis = self.local_time(key.keeper, until).millis_since(self.now.wall);
                Some(millis.clamp(1000, gpushare_crdt::limits::SECONDS * 1000))
            }
            // Only a command on this host can end a grant that has no term.
            Length::Open if grant.claim.is_command() => None,
            Length::Open => Some(self.view.policy().default_seconds() * 1000),
        };
        let term = millis.map(|millis| self.term(millis.div_ceil(1000), millis));
        let grant = Grant { starts: self.now.wall, term, run: Run { pending: false, ..grant.run }, ..grant };
        self.write(Record::Grant(grant.clone()));
        if grant.claim.job.is_some() {
            self.granter.rush.note_job(self.now.uptime);
        }
        self.follow_job(&grant);
        self.tell_of_turn(&grant, request);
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
        let watch =
            Watch { is_reminded: false, is_told_of_overrun: false, waiters: Vec::new(), ..grant.watch };
        self.write(Record::Grant(Grant { term: Some(term), watch, ..grant }));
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
        let timed = self.view.live_grants(self.me).filter(|grant| !grant.claim.is_command());
        timed.filter_map(|grant| Some((grant, self.millis_left(grant.term.as_ref()?))))
    }

    pub(crate) fn end_expired_grants(&mut self) {
        if self.is_serving() {
            let expired: Vec<Grant> =
                self.expiries().filter(|(_, left)| *left == 0).map(|(grant, _)| grant.clone()).collect();
            expired
                .into_iter()
                .for_each(|grant| self.end_grant(grant, Ending::new(self.now.wall, Outcome::Expired)));
        }
    }

    pub(super) fn wake_for_grants(&mut self) {
        if let Some(left) = self.expiries().map(|(_, left)| left).min() {
            self.after(left);
        }
    }

    pub(crate) fn end_grant(&mut self, mut grant: Grant, mut ending: Ending) {
        self.charge_for(&mut grant);
        self.recheck_cards(grant.cards.iter().map(|card| card.uuid.clone()));
        ending.at = match grant.term {
            // The daemon may have been off when the time ran out.
            Some(term) if ending.outcome == Outcome::Expired => term.ends.min(self.now.wall),
            _ => self.now.wall,
        };
        ending.usage = ending.usage.plus(self.close_meter(&grant));
        self.forget_job(&grant);
        let run = Run { usage: Default::default(), ..grant.run };
        self.write(Record::Grant(Grant { ending: Some(ending), run, watch: Watch::default(), ..grant }));
    }

    /// Ends a live grant of this host's for someone who may.
    pub(crate) fn cancel_grant(&mut self, grant: Grant, by: String, release: bool) {
        let outcome = if release && !grant.run.pending { Outcome::Released } else { Outcome::Cancelled };
        let ending = Ending { by: Some(by), ..Ending::new(self.now.wall, outcome) };
        if outcome == Outcome::Released && grant.claim.adopted {
            self.end_grant(grant, ending);
        } else if !(outcome == Outcome::Released && grant.claim.is_command()) {
            self.stop_grant(grant, ending);
        }
    }

    /// A command is told to stop, and ends its grant by doing so. Anything else ends at once.
    pub(crate) fn stop_grant(&mut self, grant: Grant, ending: Ending) {
        if !grant.claim.is_command() || grant.run.pending {
            self.end_grant(grant, ending);
        } else if grant.stopping.is_none() {
            let grant = Grant { stopping: Some(ending), ..grant };
            self.stop_command(&grant);
            self.write(Record::Grant(grant));
        }
    }

    /// Brings this host's grants for a request into line with what the other ledgers say of it.
    pub(crate) fn reconsider_grants(&mut self, key: RequestKey) {
        let own = self.view.grants_for(key).filter(|(host, grant)| *host == self.me && grant.is_live());
        for grant in own.map(|(_, grant)| grant.clone()).collect::<Vec<_>>() {
            let Some(entry) = self.view.entry(key) else {
                // Its keeper gave up and forgot the request while this host was out of reach.
                if grant.run.pending && self.has_seen_binding(&grant) {
                    self.end_grant(grant, Ending::new(self.now.wall, Outcome::Refused));
                }
                continue;
            };
            // With no request to go by, any member could show a grant that makes it the one who decides.
            let entry = if entry.request.is_some() { entry } else { Entry::of_grant(self.me, &grant) };
            if let Some(cancel) = self.view.cancel_of(&entry) {
                let (by, release) = (cancel.by.user.clone(), cancel.release);
                self.cancel_grant(grant, by, release);
            } else if let Some(request) = entry.request.filter(|_| self.has_seen_binding(&grant)).cloned() {
                self.follow_keeper(grant, &request);
            }
        }
    }

    fn follow_keeper(&mut self, grant: Grant, request: &Request) {
        let ending = |outcome| Ending::new(self.now.wall, outcome);
        let is_bound = request.is_bound_to(self.me, grant.offer);
        let has_several_hosts = request.needs.width() > 1;
        if self.view.is_outdone(grant.request, request) {
            self.stop_duplicate(grant);
        } else if let Some(binding) = request.binding().filter(|_| is_bound && has_several_hosts) {
            self.follow_other_parts(grant, request, binding);
        } else if is_bound || (request.stage == Stage::Waiting && !has_several_hosts) {
            // A keeper that waits again takes this grant back when it sees it.
        } else if grant.run.pending {
            self.end_grant(grant, ending(Outcome::Refused));
        } else if grant.claim.may_requeue() {
            self.stop_duplicate(grant);
        } else if has_several_hosts {
            self.stop_grant(grant, ending(Outcome::Lost));
        } else if grant.claim.job.is_none() {
            // The keeper has moved on, which it does only if one of the two disks was rolled back.
            self.end_grant(grant, ending(Outcome::Lost));
        }
    }

    /// False while this host's copy of the keeper's ledger is behind the grant, as after a restore.
    pub(super) fn has_seen_binding(&self, grant: &Grant) -> bool {
        let keeper = grant.request.keeper;
        keeper == self.me
            || self.position(keeper) >= grant.bound_at
            || self.view.roster().removal(keeper).is_some()
    }

    /// Ends a command's grant, because its processes have gone.
    pub(crate) fn end_command(&mut self, grant: Grant, exit: Exit, otherwise: Outcome) {
        // A stop that found the job over changes nothing. One with a client is also stopped through that.
        let came_too_late = |stop: &Ending| {
            exit.was_unprompted && grant.claim.tether.is_none() && stop.cause != Some(Cause::Duplicate)
        };
        let ending = grant.stopping.clone().filter(|stop| !came_too_late(stop)).unwrap_or_else(|| {
            let has_rebooted = exit.status.is_none() && grant.run.boot != self.machine_boot;
            let reboot = has_rebooted.then(|| Cause::Reboot { host: self.view.roster().name(self.me) });
            let outcome = exit
                .status
                .map_or(otherwise, |status| if status == 0 { Outcome::Completed } else { Outcome::Failed });
            Ending { cause: reboot.or(exit.cause), ..Ending::new(self.now.wall, outcome) }
        });
        self.end_grant(grant, Ending { exit_code: exit.status, usage: exit.usage, ..ending });
    }

    /// The client of a `run` or `shell` has finished, or has gone.
    pub(crate) fn end_tether(&mut self, id: RequestId, exit: Exit, otherwise: Outcome) {
        let key = self.own_key(id);
        let Some(entry) = self.view.entry(key).filter(|entry| entry.is_open()) else { return };
        match entry.grant {
            Some((_, grant)) if grant.claim.tether.is_some() => {
                self.end_command(grant.clone(), exit, otherwise)
            }
            // A job that a daemon started goes on without its client, as a local command would.
            Some(_) => {}
            None if entry.in_doubt_with().is_none() => self.end_request(id, Outcome::Cancelled, None),
            None => self.cancel_for_owner(key),
        }
    }

    pub(crate) fn on_processes_gone(&mut self, id: RequestId) {
        // A host that does not serve yet watches them again when it does.
        if let Some(request) =
            self.own_request(id).filter(|request| self.is_serving() && request.claim.tether.is_some())
        {
            // Only its parent learns how an adopted process ended.
            self.end_tether(
                id,
                Exit::default(),
                if request.claim.adopted { Outcome::Released } else { Outcome::Lost },
            );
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
        self.effects.extend(tethers.into_iter().map(|(id, process)| Effect::WatchProcesses { id, process }));
        for grant in
            self.view.live_grants(self.me).filter(|grant| !grant.run.pending).cloned().collect::<Vec<_>>()
        {
            self.follow_job(&grant);
            if grant.stopping.is_some() {
                self.stop_command(&grant);
            }
        }
        self.reconsider_own_work();
    }
}

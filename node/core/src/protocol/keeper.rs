//! The life of the requests that this host keeps, as the other ledgers tell of them.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_crdt::{
    RequestId, RequestKey,
    records::{
        Binding, Cause, Ending, Grant, Held, Length, Outcome, Part, Record, Request, Stage, Start, Usage,
    },
};

use crate::{
    node::Node,
    view::{Entry, deciding, is_success},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Keeper {
    /// Offers for requests that need several, each with when it last came.
    pub(super) gathered: BTreeMap<RequestId, Vec<(Part, u64)>>,
    /// Bound requests that lack a grant: since when, and when to ask next.
    pub(super) doubts: BTreeMap<RequestId, (u64, u64)>,
    /// The ranks whose grant has been seen. If it vanishes, its host lost it, and it is not bound again.
    granted: BTreeMap<RequestId, BTreeSet<usize>>,
    /// Requests whose grant has ended, and when that is written here at the latest. Every reader sees the end in
    /// the grant, so the record waits to share a later change's signature and sync.
    unrecorded: BTreeMap<RequestId, u64>,
    pub(crate) rush: super::rush::Rush<(RequestId, Part)>,
}

impl Keeper {
    pub(super) fn forget(&mut self, id: RequestId) {
        self.gathered.remove(&id);
        self.doubts.remove(&id);
        self.granted.remove(&id);
        self.unrecorded.remove(&id);
    }
}

impl Node {
    pub(crate) fn own_key(&self, id: RequestId) -> RequestKey {
        RequestKey { id, keeper: self.me }
    }

    pub(crate) fn own_request(&self, id: RequestId) -> Option<&Request> {
        self.view.request(self.own_key(id))
    }

    pub(crate) fn own_open_requests(&self) -> impl Iterator<Item = &Request> {
        let own = self.view.host(self.me).into_iter().flat_map(|own| own.requests.values());
        own.filter(|request| !request.has_ended())
    }

    pub(crate) fn set_stage(&mut self, id: RequestId, stage: Stage) {
        if let Some(request) = self.own_request(id) {
            self.write_stage(request.clone(), stage);
            self.keeper.doubts.remove(&id);
        }
    }

    pub(crate) fn write_stage(&mut self, request: Request, stage: Stage) {
        let request = Request { stage, ..request };
        self.tell_of_outcome(&request);
        self.write(Record::Request(request));
    }

    /// Ends a request that has no grant.
    pub(crate) fn end_request(&mut self, id: RequestId, outcome: Outcome, by: Option<String>) {
        self.set_stage(
            id,
            Stage::Ended { ending: Ending { by, ..Ending::new(self.now.wall, outcome) }, held: Vec::new() },
        );
    }

    pub(crate) fn end_request_for(&mut self, id: RequestId, outcome: Outcome, cause: Cause) {
        self.set_stage(
            id,
            Stage::Ended { ending: Ending::new(self.now.wall, outcome).because(cause), held: Vec::new() },
        );
    }

    /// Brings a request that this host keeps into line with what the other ledgers say of it.
    pub(crate) fn reconsider_request(&mut self, key: RequestKey) {
        self.wake_dependents(key);
        if key.keeper != self.me {
            return;
        }
        let Some(request) = self.view.request(key).filter(|request| !request.has_ended()).cloned() else {
            self.keeper.forget(key.id);
            return self.on_job_over(key);
        };
        // Each task that starts makes room in line for another.
        self.view.news.requests.extend(request.claim.task().map(|task| RequestKey { id: task.array, ..key }));
        if !self.view.roster().speaks_for(self.me, &request.claim.user) {
            return self.end_request(key.id, Outcome::Lost, None);
        }
        if self.yield_to_other_copy(key, &request) {
            return;
        }
        match request.binding().cloned() {
            Some(binding) if binding.parts.len() > 1 && binding.start.is_none() => {
                self.await_parts(key, request, binding)
            }
            Some(binding) => self.follow_parts(key, request, &binding.parts),
            None if request.keeping.array.is_some() => self.settle_array(key, request),
            None => self.reconsider_wait(key, request),
        }
    }

    fn reconsider_wait(&mut self, key: RequestKey, request: Request) {
        let (id, entry) = (key.id, self.view.entry(key).unwrap_or(Entry::of(key, &request)));
        // An attempt that was given up may turn out to have lived, or to have finished.
        let is_sound = |grant: &Grant| {
            grant.claim.user == request.claim.user
                && grant.stopping.is_none()
                && grant.ending.as_ref().is_none_or(|ending| ending.exit_code.is_some())
        };
        let survivor = self.view.grants_for(key).find(|&(host, grant)| {
            request.keeping.requeues > 0 && request.needs.width() == 1 && self.is_up(host) && is_sound(grant)
        });
        // Otherwise a grant here means that the binding was lost with this host's disk.
        if let Some((host, grant)) = entry.grant.or(survivor) {
            let parts = vec![Part { host, offer: grant.offer, cards: grant.cards.clone() }];
            self.set_stage(id, Stage::Bound(Binding { parts, start: None }));
        } else if let Some(cancel) = self.view.cancel_of(&entry) {
            self.end_request(id, Outcome::Cancelled, Some(cancel.by.user.clone()));
        } else if let Some(order) = self.view.disabled().get(&request.claim.user) {
            self.end_request(id, Outcome::Cancelled, Some(order.by.clone()));
        } else if request.now_or_never && !self.calls.is_waiting_for(key) {
            self.end_request(id, Outcome::Refused, None);
        } else if request.claim.job.is_some() {
            self.reconsider_waiting_job(key, &request);
        }
    }

    /// Several hosts are bound. They start if all grant.
    fn await_parts(&mut self, key: RequestKey, request: Request, mut binding: Binding) {
        let grants: Vec<Option<&Grant>> =
            binding.parts.iter().map(|part| self.view.grant_of(key, &request, part)).collect();
        let is_cancelled = self.view.cancel_of(&Entry::of(key, &request)).is_some();
        if is_cancelled || grants.iter().flatten().any(|grant| !grant.is_live()) {
            self.unbind(request);
        } else if let Some(grants) = grants.into_iter().collect::<Option<Vec<_>>>() {
            binding.start = Some(Start { port: grants[0].run.port });
            self.set_stage(key.id, Stage::Bound(binding));
        } else {
            self.keeper.doubts.entry(key.id).or_insert((self.now.uptime, self.now.uptime));
        }
    }

    /// It is bound to one host, or has started on several.
    fn follow_parts(&mut self, key: RequestKey, request: Request, parts: &[Part]) {
        self.remember_grant(key);
        let lost = |cause| Ending::new(self.now.wall, Outcome::Lost).because(cause);
        let (mut endings, mut silent, mut is_any_gone, mut is_any_unseen) =
            (Vec::new(), Vec::new(), false, false);
        for (rank, part) in parts.iter().enumerate() {
            let host = self.view.roster().name(part.host);
            let has_vanished =
                self.keeper.granted.get(&key.id).is_some_and(|granted| granted.contains(&rank))
                    || (part.host == self.me && request.claim.job.is_none());
            match self.view.grant_of(key, &request, part) {
                Some(Grant { ending: Some(ending), .. }) => endings.push(ending.clone()),
                None if !self.view.roster().contains(part.host) => {
                    is_any_gone = true;
                    endings.push(lost(Cause::HostRemoved { host }));
                }
                None if has_vanished => {
                    is_any_gone = true;
                    endings.push(Ending::new(self.now.wall, Outcome::Lost));
                }
                grant => {
                    is_any_unseen |= grant.is_none();
                    silent.extend(self.is_lost(part.host).then(|| lost(Cause::HostSilent { host })));
                }
            }
        }
        // Silence alone ends nothing: it may be this host that is cut off.
        let may_give_up = !endings.iter().all(is_success)
            || silent.first().is_some_and(|ending| self.view.will_requeue(key, &request, ending));
        endings.extend(silent.into_iter().filter(|_| may_give_up));
        if self.puts_off_ending(key, &request, parts) {
            self.keeper.doubts.remove(&key.id);
        } else if endings.len() == parts.len() || is_any_gone {
            self.conclude_parts(key, request, parts, &endings);
        } else if is_any_unseen && parts.len() == 1 {
            self.keeper.doubts.entry(key.id).or_insert((self.now.uptime, self.now.uptime));
        } else {
            self.keeper.doubts.remove(&key.id);
        }
    }

    /// Arrays and jobs that may run again go on from the record, so theirs never waits.
    fn puts_off_ending(&mut self, key: RequestKey, request: &Request, parts: &[Part]) -> bool {
        let has_ended = |part| self.view.grant_of(key, request, part).is_some_and(|grant| !grant.is_live());
        let latest = self.now.uptime + self.tuning.ending_delay_ms;
        matches!(parts, [only] if only.host != self.me && has_ended(only))
            && request.claim.task().is_none()
            && !request.claim.has_attempts()
            && *self.keeper.unrecorded.entry(key.id).or_insert(latest) > self.now.uptime
    }

    pub(crate) fn poll_endings(&mut self) {
        let first = self.keeper.unrecorded.values().min().copied();
        if first.is_some_and(|at| self.ledgers.has_staged() || self.is_due(at)) {
            self.record_endings();
        }
    }

    pub(crate) fn record_endings(&mut self) {
        for id in std::mem::take(&mut self.keeper.unrecorded).into_keys() {
            self.keeper.unrecorded.insert(id, 0);
            self.reconsider_request(self.own_key(id));
            self.keeper.unrecorded.remove(&id);
        }
    }

    fn conclude_parts(&mut self, key: RequestKey, mut request: Request, parts: &[Part], endings: &[Ending]) {
        let Some(mut ending) = endings.iter().min_by_key(|ending| deciding(ending)).cloned() else { return };
        self.keeper.forget(key.id);
        if self.view.will_requeue(key, &request, &ending) {
            request.stage = Stage::Waiting;
            request.attempt = request.attempt.saturating_add(1);
            request.keeping.appointment = None;
            match ending.outcome {
                Outcome::Preempted => {
                    request.keeping.preemptions = request.keeping.preemptions.saturating_add(1)
                }
                _ => request.keeping.requeues += 1,
            }
            return self.write(Record::Request(request));
        }
        ending.at = endings.iter().map(|ending| ending.at).fold(ending.at, Ord::max);
        ending.usage = endings.iter().map(|ending| ending.usage).fold(Usage::default(), Usage::plus);
        if ending.outcome == Outcome::Refused {
            // A part lapsed before the word to start reached it.
            ending.outcome = Outcome::Lost;
        }
        let grants: Vec<(&Part, &Grant)> =
            parts.iter().filter_map(|part| Some((part, self.view.grant_of(key, &request, part)?))).collect();
        let held = |(part, grant): &(&Part, &Grant)| Held {
            host_name: self.view.roster().name(part.host),
            cards: part.cards.clone(),
            starts: grant.starts,
        };
        let stage = Stage::Ended { held: grants.iter().map(held).collect(), ending };
        if let [(_, grant)] = grants[..]
            && parts.len() == 1
        {
            request.claim.note.clone_from(&grant.claim.note);
            if self.view.roster().speaks_for(self.me, &grant.claim.user) {
                (request.claim.user, request.claim.given_by) =
                    (grant.claim.user.clone(), grant.claim.given_by.clone());
            }
            request.claim.job = request.claim.job.filter(|_| grant.claim.job.is_some());
            request.length = grant.term.map_or(Length::Open, |term| Length::Seconds(term.seconds));
        }

        self.write_stage(request, stage);
    }

    /// Notes the grants that have been seen, since catching up may show that a host has lost one.
    pub(crate) fn remember_grant(&mut self, key: RequestKey) {
        let Some(request) = self.view.request(key).filter(|_| key.keeper == self.me) else { return };
        let parts = request.binding().into_iter().flat_map(|binding| binding.parts.iter().enumerate());
        for (rank, _) in parts.filter(|(_, part)| self.view.grant_of(key, request, part).is_some()) {
            self.keeper.granted.entry(key.id).or_default().insert(rank);
        }
    }

    /// Ends requests whose `--until` has passed while they waited.
    pub(super) fn end_overdue_requests(&mut self) {
        let is_overdue = |request: &&Request| {
            request.stage == Stage::Waiting
                && request.keeping.array.is_none()
                && matches!(request.length, Length::Until(until) if until <= self.now.wall)
        };
        let overdue: Vec<RequestId> =
            self.own_open_requests().filter(is_overdue).map(|request| request.id).collect();
        overdue.into_iter().for_each(|id| self.end_request(id, Outcome::Expired, None));
    }
}

//! One request, pieced together from its keeper's ledger, its hosts', and any that record a cancel.

use std::cmp::Reverse;

use gpushare_crdt::{
    HostId, RequestKey,
    planted::Fault,
    records::{Actor, Cancel, Cause, Claim, Ending, Grant, Outcome, Part, Request, Stage},
};

use super::View;
use crate::limits;

/// At least one of `request` and `grant` is there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub key: RequestKey,
    /// Missing if its keeper was removed, or this host's copy of the keeper's ledger is behind.
    pub request: Option<&'a Request>,
    /// Of several parts: one that is live, or else the one that decides the outcome. None before they start.
    pub grant: Option<(HostId, &'a Grant)>,
    /// The copy in the grant of a request on one host, since notes on an active reservation go there.
    pub claim: &'a Claim,
    ending: Option<&'a Ending>,
}

impl<'a> Entry<'a> {
    /// As its keeper alone has it.
    pub fn of(key: RequestKey, request: &'a Request) -> Self {
        let ending = match &request.stage {
            Stage::Ended { ending, .. } => Some(ending),
            _ => None,
        };
        Self { key, request: Some(request), grant: None, claim: &request.claim, ending }
    }

    /// As one of its hosts alone has it.
    pub fn of_grant(host: HostId, grant: &'a Grant) -> Self {
        let (key, claim, ending) = (grant.request, &grant.claim, grant.ending.as_ref());
        Self { key, request: None, grant: Some((host, grant)), claim, ending }
    }

    pub fn ending(&self) -> Option<&'a Ending> {
        self.ending
    }

    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    pub fn has_several_hosts(&self) -> bool {
        self.request.is_some_and(|request| request.needs.width() > 1)
    }

    pub fn is_array(&self) -> bool {
        self.request.is_some_and(|request| request.keeping.array.is_some())
    }

    /// The host that can change it now.
    pub fn authority(&self) -> HostId {
        self.grant.filter(|_| !self.has_several_hosts()).map_or(self.key.keeper, |(host, _)| host)
    }

    /// The first host whose offer the keeper took, while it has not started.
    pub fn in_doubt_with(&self) -> Option<HostId> {
        Some(self.request?.binding().filter(|_| self.grant.is_none())?.parts.first()?.host)
    }

    pub fn is_running_command(&self) -> bool {
        self.claim.is_command() && self.grant.is_some_and(|(_, grant)| grant.is_live())
    }
}

pub(crate) fn is_success(ending: &Ending) -> bool {
    matches!(ending.outcome, Outcome::Completed | Outcome::Expired | Outcome::Released | Outcome::HandedOver)
        && ending.cause.is_none()
}

pub(crate) fn is_duplicate(ending: &Ending) -> bool {
    ending.cause == Some(Cause::Duplicate)
}

/// Of several parts' endings, the one that speaks for all is the least by this: a failure that is its own.
pub(crate) fn deciding(ending: &Ending) -> (bool, bool) {
    (is_success(ending), matches!(ending.cause, Some(Cause::PartFailed { .. })))
}

impl View {
    pub fn entry(&self, key: RequestKey) -> Option<Entry<'_>> {
        let Some(request) = self.request(key) else {
            // How one attempt or one part ended is not how the request did, which its keeper says if it can.
            let speaks_for_all = |grant: &Grant| {
                grant.is_live()
                    || !(grant.run.is_part || grant.claim.has_attempts())
                    || self.roster.removal(key.keeper).is_some()
            };
            let started =
                self.grants_for(key).filter(|(_, grant)| !grant.run.pending && speaks_for_all(grant));
            let (host, grant) = started
                .min_by_key(|(_, grant)| (Reverse(grant.run.attempt), grant.ending.as_ref().map(deciding)))?;
            return Some(Entry::of_grant(host, grant));
        };
        if !self.roster.speaks_for(key.keeper, &request.claim.user) {
            return None;
        }
        let mut entry = Entry::of(key, request);
        let mut is_whole = true;
        entry.grant = match &request.stage {
            // A host speaks for its own GPUs, but not for a request that is another's or could not go there.
            Stage::Waiting if request.needs.width() == 1 => self.grants_for(key).find(|(host, grant)| {
                (grant.claim.first_user(), grant.run.attempt) == (request.claim.first_user(), request.attempt)
                    && request.needs.allows_host(*host)
                    && request.keeping.array.is_none()
            }),
            Stage::Bound(binding) if binding.parts.len() == 1 || binding.start.is_some() => {
                let grants = binding.parts.iter().filter_map(|part| {
                    let grant = self.grant_of(key, request, part);
                    is_whole &= grant.is_some();
                    Some((part.host, grant?))
                });
                grants.min_by_key(|(_, grant)| grant.ending.as_ref().map(deciding))
            }
            Stage::Waiting | Stage::Bound(_) | Stage::Ended { .. } => None,
        };
        if let Some((_, grant)) = entry.grant {
            entry.ending = grant.ending.as_ref().filter(|_| is_whole);
            if entry.ending.is_some_and(|ending| self.will_requeue(key, request, ending)) {
                return Some(Entry::of(key, request));
            }
            if !entry.has_several_hosts() {
                entry.claim = &grant.claim;
            }
        }
        Some(entry)
    }

    pub fn grant_of(&self, key: RequestKey, request: &Request, part: &Part) -> Option<&Grant> {
        self.grant(part.host, part.offer)
            .filter(|grant| grant.request == key && grant.claim.first_user() == request.claim.first_user())
    }

    /// The grants of a request that has started, in order of rank.
    pub fn parts<'a>(&'a self, entry: &Entry<'a>) -> Vec<(HostId, &'a Grant)> {
        match entry.request.zip(entry.request.and_then(Request::binding)).filter(|_| entry.grant.is_some()) {
            Some((request, binding)) => {
                let grant = |part: &Part| Some((part.host, self.grant_of(entry.key, request, part)?));
                binding.parts.iter().filter_map(grant).collect()
            }
            None => entry.grant.into_iter().collect(),
        }
    }

    /// Whether its keeper puts it back in line after an attempt that ended like this.
    pub fn will_requeue(&self, key: RequestKey, request: &Request, ending: &Ending) -> bool {
        let is_allowed = request.claim.may_requeue()
            || (Fault::RequeueUnasked.is_planted() && request.claim.job.is_some());
        // After a duplicate too: the keeper then ends it only if the other copy really counts.
        let was_lost = is_allowed
            && (matches!(ending.outcome, Outcome::Lost | Outcome::Refused) || is_duplicate(ending))
            && request.keeping.requeues < limits::REQUEUES;
        let made_way =
            ending.outcome == Outcome::Preempted && request.claim.preemptible && request.claim.has_attempts();
        (was_lost || made_way) && self.cancel_of(&Entry::of(key, request)).is_none()
    }

    /// Every grant that names the request, whether or not it counts.
    pub fn grants_for(&self, key: RequestKey) -> impl Iterator<Item = (HostId, &Grant)> {
        let mentioned = self.mentions.get(&key).into_iter().flat_map(|mentions| &mentions.grants);
        mentioned.filter_map(|&(host, offer)| Some((host, self.grant(host, offer)?)))
    }

    /// Whether this person, on the word of `via`, may change the request.
    pub fn may_change(&self, entry: &Entry, actor: &Actor, via: HostId) -> bool {
        let binding = entry.request.and_then(Request::binding).filter(|_| entry.has_several_hosts());
        let has_a_part = || binding.is_some_and(|binding| binding.parts.iter().any(|part| part.host == via));
        (actor.user == entry.claim.user && self.roster.speaks_for(via, &actor.user))
            || (actor.host_admin && (via == entry.authority() || has_a_part()))
            || self.is_lab_admin(actor, via)
            || (Fault::LetAnyoneCancelAWait.is_planted() && entry.grant.is_none())
    }

    /// A cancel, by someone who had the right, of this request or its array, under its keeper or its deputy.
    pub fn cancel_of(&self, entry: &Entry) -> Option<&Cancel> {
        let own = |key| self.cancel_under(key, entry);
        let with_copies = |key: RequestKey| match entry.claim.may_requeue() {
            true => self.keys_with_id(key.id).find_map(own),
            false => own(key),
        };
        with_copies(entry.key)
            .or_else(|| with_copies(RequestKey { id: entry.claim.task()?.array, ..entry.key }))
    }

    fn cancel_under(&self, key: RequestKey, entry: &Entry) -> Option<&Cancel> {
        self.mentions.get(&key)?.cancels.iter().find_map(|&author| {
            let cancel = self.host(author)?.cancels.get(&key)?;
            // Root on the keeper could cancel it while it waited, and a grant must not outrun that.
            let is_keepers_admin = cancel.by.host_admin && author == entry.key.keeper;

            let applies = !(cancel.release && entry.is_running_command() && !entry.claim.adopted);
            (applies && (is_keepers_admin || self.may_change(entry, &cancel.by, author))).then_some(cancel)
        })
    }

    /// The copy with which a deputy took the request over, unless it has withdrawn that.
    pub fn successor(&self, key: RequestKey) -> Option<Entry<'_>> {
        let user = &self.request(key).filter(|request| request.claim.may_requeue())?.claim.user;
        let mut copies =
            self.keys_with_id(key.id).filter(|copy| *copy != key).filter_map(|copy| self.entry(copy));
        copies.find(|copy| {
            copy.request.is_some_and(|request| {
                request.keeping.taken_from == Some(key.keeper) && request.claim.user == *user
            }) && self.runs(copy.key.keeper).serves(user)
                && !copy.ending().is_some_and(is_duplicate)
        })
    }

    /// Whether another copy of the same job counts instead of this one. That never holds of both.
    pub fn is_outdone(&self, key: RequestKey, request: &Request) -> bool {
        match request.keeping.taken_from {
            Some(keeper) => self.outcome_under(RequestKey { keeper, ..key }).is_some(),
            // A copy that has only ever waited yields instead.
            None => self.successor(key).is_some_and(|copy| {
                copy.is_array()
                    || copy.grant.is_some()
                    || !copy.is_open()
                    || copy.request.is_some_and(|copy| copy.keeping.requeues > 0)
            }),
        }
    }

    /// The entry, if it has ended for itself and not as a duplicate.
    pub fn outcome_under(&self, key: RequestKey) -> Option<Entry<'_>> {
        self.entry(key).filter(|entry| entry.ending().is_some_and(|ending| !is_duplicate(ending)))
    }

    /// The copy of a request that users should see.
    pub fn current(&self, key: RequestKey) -> Option<Entry<'_>> {
        let entry = self.entry(key)?;
        if entry
            .request
            .is_some_and(|request| !request.claim.may_requeue() && request.keeping.taken_from.is_none())
        {
            return Some(entry);
        }
        let original = entry
            .request
            .and_then(|request| request.keeping.taken_from)
            .map(|keeper| RequestKey { keeper, ..key });
        let original = original.and_then(|original| self.entry(original)).unwrap_or(entry);
        Some(self.outcome_under(original.key).or_else(|| self.successor(original.key)).unwrap_or(original))
    }
}

//! This host's part of a request that has several: it waits for the word to start, and falls with the others.

use gpushare_crdt::{
    HostId,
    records::{Binding, Cause, Claim, Ending, Grant, Length, Outcome, Record, Request},
};

use crate::{limits, node::Node, view::is_success};

impl Node {
    /// `request` is bound to this grant.
    pub(super) fn follow_other_parts(&mut self, mut grant: Grant, request: &Request, binding: &Binding) {
        if binding.start.is_none() {
            return;
        }
        if let Some(ending) = self.failure_among_parts(&grant, request, binding) {
            return self.stop_grant(grant, ending);
        }
        if grant.run.pending {
            return self.start_grant(grant, request);
        }
        // Notes, extensions, keeps and gifts go through the keeper, so that every part gets them.
        let asked = match request.length {
            Length::Seconds(seconds) => seconds,
            Length::Until(_) | Length::Open => 0,
        };
        // What it was checked and started as stays as it is.
        let (note, kept) = (request.claim.note.clone(), request.claim.kept);
        let holder = if grant.claim.is_command() { &grant.claim } else { &request.claim };
        let as_given = Claim {
            user: holder.user.clone(),
            given_by: holder.given_by.clone(),
            note,
            kept,
            ..grant.claim.clone()
        };
        if let Some(term) = grant.term.filter(|term| term.seconds < asked) {
            self.extend_grant(grant, term, asked - term.seconds);
        } else if grant.claim != as_given {
            if grant.claim.user != as_given.user {
                self.charge_for(&mut grant);
            }
            self.write(Record::Grant(Grant { claim: as_given, ..grant }));
        }
    }

    fn failure_among_parts(&self, own: &Grant, request: &Request, binding: &Binding) -> Option<Ending> {
        binding.parts.iter().filter(|part| part.host != self.me).find_map(|part| {
            let (host, at) = (self.view.roster().name(part.host), self.now.wall);
            match self.view.grant_of(own.request, request, part).and_then(|grant| grant.ending.as_ref()) {
                Some(ending) if is_success(ending) => None,
                Some(Ending { outcome: outcome @ (Outcome::Cancelled | Outcome::Preempted), by, .. }) => {
                    Some(
                        Ending { by: by.clone(), ..Ending::new(at, *outcome) }
                            .because(Cause::PartFailed { host }),
                    )
                }
                Some(Ending { outcome: Outcome::Failed, .. }) => {
                    Some(Ending::new(at, Outcome::Failed).because(Cause::PartFailed { host }))
                }
                Some(_) => Some(Ending::new(at, Outcome::Lost).because(Cause::PartFailed { host })),
                // The rest of a reservation is still of use to its holder.
                None => (own.claim.job.is_some() && self.is_lost(part.host))
                    .then(|| Ending::new(at, Outcome::Lost).because(Cause::HostSilent { host })),
            }
        })
    }

    /// Before a removed host's ledger is void: a job that loses its keeper and a part has nobody left to end it.
    pub(super) fn stop_parts_orphaned_by(&mut self, removed: HostId) {
        let has_lost_a_part = |grant: &&Grant| {
            let binding = self.view.request(grant.request).and_then(Request::binding);
            binding.is_some_and(|binding| {
                binding.parts.iter().any(|part| !self.view.roster().contains(part.host))
            })
        };
        let jobs = self.view.live_grants(self.me).filter(|grant| grant.claim.job.is_some());
        let orphans = jobs.filter(|grant| grant.request.keeper == removed).filter(has_lost_a_part);
        for grant in orphans.cloned().collect::<Vec<_>>() {
            let cause = Cause::HostRemoved { host: self.view.roster().name(removed) };
            self.stop_grant(grant, Ending::new(self.now.wall, Outcome::Lost).because(cause));
        }
    }

    /// Gives back parts whose keeper has not said whether to start.
    pub(super) fn lapse_pending_grants(&mut self) {
        let pending: Vec<Grant> =
            self.view.live_grants(self.me).filter(|grant| grant.run.pending).cloned().collect();
        let mut before = std::mem::take(&mut self.granter.pending);
        for grant in pending {
            let lapses_at = before.remove(&grant.offer).unwrap_or(self.now.uptime + limits::PENDING_GRANT);
            if self.is_due(lapses_at) {
                self.end_grant(grant, Ending::new(self.now.wall, Outcome::Refused));
            } else {
                self.granter.pending.insert(grant.offer, lapses_at);
            }
        }
    }
}

//! The jobs that run on this host: whose word is good for one, and what its supervisor is told.

use gpushare_api::{Command, NODES_VARIABLE, gpu_variables, policy};
use gpushare_crdt::{
    OfferId, RequestKey,
    encoding::digest,
    records::{CardRef, Cause, Ending, Grant, Letter, Obstacle, Outcome, Request, Topic},
};

use crate::{Attempt, Effect, Exit, Go, JobOrder, Launch, calls::SENDER, node::Node, notices::Reach};

pub(super) fn attempt_of(grant: &Grant) -> Option<Attempt> {
    grant.claim.job.as_ref().map(|_| Attempt {
        id: grant.request.id,
        owner: grant.claim.user.clone(),
        offer: grant.offer,
    })
}

impl Node {
    /// Whether this host's daemon would start the command. A client starts its own, unless it must be fenced.
    pub(crate) fn would_supervise(&self, key: RequestKey, request: &Request) -> bool {
        let is_typed_here = key.keeper == self.me && request.claim.tether.is_some();
        request.claim.job.is_some() && (!is_typed_here || self.execution.fences)
    }

    /// What to check and later start, if the keeper's word is good for that here.
    pub(crate) fn launch(
        &self,
        key: RequestKey,
        request: &Request,
        offer: OfferId,
        cards: &[CardRef],
        command: Option<Box<Command>>,
    ) -> Result<Launch, Obstacle> {
        let (owner, roster) = (request.claim.user.clone(), self.view.roster());
        let is_trusted = [key.keeper, self.me].iter().all(|&host| self.view.runs(host).serves(&owner));
        let mut command = *command.filter(|_| is_trusted).ok_or(Obstacle::NotTrusted)?;
        // The ledger's count is the one that has been checked against the limit.
        command.tasks_per_node = request.claim.job.as_ref().and_then(|job| job.tasks_per_node);
        let typed_here = key.keeper == self.me && self.was_typed_here(key.id);
        let installed = self.view.profile(self.me).into_iter().flat_map(|profile| profile.installed());
        let others = installed.filter(|card| cards.iter().all(|own| own.uuid != card.uuid));
        Ok(Launch {
            attempt: Attempt { id: key.id, owner, offer },
            command,
            name: request.claim.name.clone(),
            task: request.claim.task(),
            host: roster.name(self.me),
            keeper: roster.name(key.keeper),
            requeues: request.keeping.requeues.saturating_add(request.keeping.preemptions).min(u32::MAX - 1)
                + u32::from(request.keeping.taken_from.is_some()),
            is_typed_here: typed_here,
            may_be_system_account: typed_here || self.execution.allows_system_accounts,
            fenced_off: self
                .execution
                .fences
                .then(|| others.map(|card| card.minor_number.unwrap_or(card.index)).collect()),
        })
    }

    /// Has a started grant's job run, unless it has before, and asks to hear of its end.
    pub(crate) fn follow_job(&mut self, grant: &Grant) {
        self.open_meter(grant);
        if let Some(attempt) = attempt_of(grant) {
            // What a machine remembers of having started a job does not outlast its power.
            let may_start = grant.run.boot == self.machine_boot && grant.stopping.is_none();
            let go = may_start.then(|| Box::new(self.go(grant)));
            self.effects.push(Effect::Job(JobOrder::Follow { attempt, go }));
        }
    }

    fn go(&self, grant: &Grant) -> Go {
        let name = self.view.roster().name(self.me);
        let cards: Vec<(u32, &str)> =
            grant.cards.iter().map(|card| (card.index, card.uuid.as_str())).collect();
        let mut variables = gpu_variables(grant.request.id, &name, &cards, grant.term.map(|term| term.ends));
        if grant.portion.share_mib > 0 {
            variables.push(("GPUSHARE_SHARE_MIB", grant.portion.share_mib.to_string()));
        }
        let binding = self.view.request(grant.request).and_then(Request::binding);
        let hosts =
            binding.map_or(vec![self.me], |binding| binding.parts.iter().map(|part| part.host).collect());
        let node_rank = hosts.iter().position(|&host| host == self.me).unwrap_or(0) as u32;
        if let Some(tasks) = grant.claim.job.as_ref().and_then(|job| job.tasks_per_node) {
            let address = |&host| {
                let listens_on = self.contact(host).and_then(|contact| contact.addresses.first().copied());
                listens_on.map_or_else(|| self.view.roster().name(host), |address| address.ip().to_string())
            };
            let addresses: Vec<String> = hosts.iter().map(address).collect();
            let port = binding.and_then(|binding| binding.start?.port).or(grant.run.port);
            variables.extend([
                ("MASTER_ADDR", addresses[0].clone()),
                ("MASTER_PORT", port.unwrap_or_default().to_string()),
                ("NODE_RANK", node_rank.to_string()),
                ("NNODES", hosts.len().to_string()),
                ("LOCAL_WORLD_SIZE", tasks.to_string()),
                ("WORLD_SIZE", (hosts.len() as u32 * tasks).to_string()),
                (NODES_VARIABLE, addresses.join(",")),
            ]);
        }
        Go { variables: variables.into_iter().map(|(name, value)| (name.into(), value)).collect(), node_rank }
    }

    /// From the signal that asks it to stop until it is killed.
    pub(crate) fn grace_seconds(&self, grant: &Grant) -> u64 {
        let is_preempted = grant.stopping.as_ref().is_some_and(|ending| ending.outcome == Outcome::Preempted);
        self.view.policy().number(if is_preempted { policy::PREEMPT_GRACE } else { policy::JOBS_GRACE })
    }

    pub(crate) fn stop_command(&mut self, grant: &Grant) {
        let grace_ms = self.grace_seconds(grant) * 1000;
        if let Some(process) =
            grant.claim.tether.filter(|process| grant.claim.adopted && process.boot == self.machine_boot)
        {
            self.effects.push(Effect::Terminate {
                user: grant.claim.user.clone(),
                pids: vec![process.pid],
                grace_ms,
            });
        }
        self.effects
            .extend(attempt_of(grant).map(|attempt| Effect::Job(JobOrder::Stop { attempt, grace_ms })));
        self.effects.extend(
            grant.claim.tether.map(|process| Effect::StopProcesses { id: grant.request.id, process }),
        );
    }

    /// Stops an attempt that another has replaced, and tells its owner.
    pub(crate) fn stop_duplicate(&mut self, grant: Grant) {
        if grant.stopping.is_none() && !grant.run.pending {
            let text = format!(
                "{} was started again while the lab was split or {host} was silent, and its attempt on {host} turned out to be \
alive too. That one has been stopped. Check any files that both may have written.",
                grant.request.id,
                host = self.view.roster().name(self.me)
            );
            let (id, from, to) = (digest(&grant.offer), SENDER.into(), vec![grant.claim.user.clone()]);
            let about = Some(grant.request.id.to_string());
            self.post(Letter { id, from, to, about, text, ..Letter::default() }, Reach::Chosen(Topic::Other));
        }
        self.stop_grant(grant, Ending::new(self.now.wall, Outcome::Cancelled).because(Cause::Duplicate));
    }

    pub(crate) fn forget_job(&mut self, grant: &Grant) {
        self.effects.extend(attempt_of(grant).map(|attempt| Effect::Job(JobOrder::Forget(attempt))));
    }

    pub(crate) fn on_job_ended(&mut self, offer: OfferId, exit: Exit) {
        if let Some(grant) = self.view.grant(self.me, offer).filter(|grant| grant.is_live()) {
            self.end_command(grant.clone(), exit, Outcome::Lost);
        }
    }
}

//! While job follows job within milliseconds, a keeper's bindings wait for its next request, and a host's endings
//! for its next grant. Each pair then shares one signature and one sync.

use gpushare_crdt::{OfferId, RequestId, records::Part};

use crate::{Exit, limits, node::Node};

#[derive(Clone, Debug)]
pub(crate) struct Rush<T> {
    jobs: u32,
    /// When it is over, unless another job comes.
    until: u64,
    held: Vec<T>,
}

impl<T> Default for Rush<T> {
    fn default() -> Self {
        Self { jobs: 0, until: 0, held: Vec::new() }
    }
}

impl<T> Rush<T> {
    pub fn note_job(&mut self, uptime: u64) {
        self.jobs = if uptime < self.until { limits::RUSH_JOBS.min(self.jobs + 1) } else { 1 };
        self.until = uptime + limits::RUSH_PAUSE;
    }

    fn can_hold(&self, uptime: u64) -> bool {
        self.jobs == limits::RUSH_JOBS && uptime < self.until && self.held.len() < limits::RUSH_HELD
    }

    fn due_at(&self) -> Option<u64> {
        (!self.held.is_empty()).then_some(self.until)
    }
}

impl Node {
    pub(super) fn on_offer_in_turn(&mut self, id: RequestId, part: Part) {
        match part.host != self.me && self.keeper.rush.can_hold(self.now.uptime) {
            true => self.keeper.rush.held.push((id, part)),
            false => self.on_offer(id, part),
        }
    }

    /// Nothing is held that a terminal, an array or a job in line is waiting for.
    pub(crate) fn on_job_ended_in_turn(&mut self, offer: OfferId, exit: Exit) {
        let job = self.view.grant(self.me, offer).and_then(|grant| grant.claim.job.as_ref());
        let is_awaited = job.is_none_or(|job| job.attached || job.task.is_some());
        match !is_awaited && self.granter.rush.can_hold(self.now.uptime) && self.has_spare_card() {
            true => self.granter.rush.held.push((offer, exit)),
            false => self.on_job_ended(offer, exit),
        }
    }

    pub(crate) fn poll_rush(&mut self) {
        let is_over = |node: &mut Self, due_at: Option<u64>| {
            due_at.is_some_and(|at| node.is_serving() && (node.ledgers.has_staged() || node.is_due(at)))
        };
        if is_over(self, self.granter.rush.due_at()) {
            for (offer, exit) in std::mem::take(&mut self.granter.rush.held) {
                self.on_job_ended(offer, exit);
                self.take_news();
            }
        }
        if is_over(self, self.keeper.rush.due_at()) {
            for (id, part) in std::mem::take(&mut self.keeper.rush.held) {
                self.on_offer(id, part);
                self.take_news();
            }
        }
    }
}

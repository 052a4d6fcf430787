//! While a script submits job after job, each binding waits a moment for the next request. The two then share one
//! signature and one sync, and the script never waits behind a binding's.

use gpushare_crdt::{RequestId, records::Part};

use crate::node::Node;

/// This many jobs, none further from the last than that, make a rush. An offer waits no longer.
const JOBS: u32 = 4;
const PAUSE: u64 = 10;
const OFFERS_HELD: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Rush {
    jobs: u32,
    /// When it is over, unless another job comes.
    until: u64,
    offers: Vec<(RequestId, Part)>,
}

impl Rush {
    pub fn note_job(&mut self, uptime: u64) {
        self.jobs = if uptime < self.until { JOBS.min(self.jobs + 1) } else { 1 };
        self.until = uptime + PAUSE;
    }
}

impl Node {
    pub(super) fn on_offer_in_turn(&mut self, id: RequestId, part: Part) {
        let rush = &mut self.keeper.rush;
        if rush.jobs == JOBS
            && self.now.uptime < rush.until
            && rush.offers.len() < OFFERS_HELD
            && part.host != self.me
        {
            rush.offers.push((id, part));
        } else {
            self.on_offer(id, part);
        }
    }

    pub(crate) fn poll_rush(&mut self) {
        if !self.keeper.rush.offers.is_empty()
            && (self.ledgers.has_staged() || self.is_due(self.keeper.rush.until))
        {
            for (id, part) in std::mem::take(&mut self.keeper.rush.offers) {
                self.on_offer(id, part);
                self.take_news();
            }
        }
    }
}

//! How fast each peer's ledger may grow here, so that one member's flood of valid changes leaves time for the rest.

use std::collections::BTreeMap;

use gpushare_crdt::HostId;

use crate::limits::{INFLOW_BURST_BYTES, INFLOW_BYTES_PER_SECOND, INFLOW_LEAST_CHANGE};

/// For each author, how much the steady rate must have allowed since boot for all its changes to be paid for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inflow(BTreeMap<HostId, u64>);

impl Inflow {
    /// Only for a change whose signature holds, so that nobody uses up another's allowance.
    pub fn charge(&mut self, author: HostId, bytes: usize, uptime: u64) {
        let due = self.0.entry(author).or_default();
        *due = allowed_by(uptime).max(*due).saturating_add(INFLOW_LEAST_CHANGE.max(bytes as u64));
    }

    pub fn is_overdrawn(&self, author: HostId, uptime: u64) -> bool {
        self.0.get(&author).is_some_and(|due| due.saturating_sub(allowed_by(uptime)) > INFLOW_BURST_BYTES)
    }
}

fn allowed_by(uptime: u64) -> u64 {
    uptime.saturating_mul(INFLOW_BYTES_PER_SECOND / 1000)
}

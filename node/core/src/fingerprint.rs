//! A node's whole state as text, by which the model checker knows a state that it has met before.

use gpushare_crdt::{Position, encoding};

use crate::node::Node;

impl Node {
    /// The same for two nodes with one [`Boot`](crate::Boot) configuration only if they act alike from now on.
    ///
    /// Clocks, deadlines and serials are in it exactly. A ledger is in it as a digest of its signed changes,
    /// which fix its Automerge document. Only counts, which decide nothing, are not.
    pub fn fingerprint(&self) -> String {
        // Without `..`, so that a new field cannot be forgotten here.
        #[rustfmt::skip]
        let Self {
            me, lab_key, addresses, machine_boot, rng, phase, boot, contacts, ledger_is_lost, ledgers, view,
            checkup, foreign, card_health, key_change,
            // They decide nothing.
            books: _,
            // A model's few changes never reach its limit.
            inflow: _,
            peers, hardware, gossip, wants, reclaim, keeper, granter, forwarding, calls, now, replan,
            contacts_changed, wake_at, jobs, sharing, notices, feed,
            // Fixed at boot.
            key: _, lab: _, name: _, version: _, tuning: _, execution: _, services: _,
            // Empty between steps.
            effects: _, own_messages: _,
            dropped: _, planner_steps: _,
        } = self;
        let log = |&host| {
            (host, self.received(host), encoding::digest(&self.changes_after(host, Position::default())))
        };
        let logs: Vec<_> = ledgers.replicas.keys().chain([me]).map(log).collect();
        let host =
            (lab_key.is_some(), addresses, machine_boot, rng.get_seed(), rng.get_word_pos(), now, wake_at);
        let start = (phase, boot, contacts, ledger_is_lost, replan, contacts_changed);
        let parts = (view, peers, hardware, gossip, wants, reclaim, keeper, granter, jobs, forwarding, calls);
        format!(
            "{:?}",
            (
                host,
                start,
                (ledgers.lab.digest(), ledgers.written_at),
                logs,
                parts,
                sharing,
                notices,
                feed,
                (checkup, foreign, card_health, key_change)
            )
        )
    }
}

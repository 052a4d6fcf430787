//! Writes that the core lets wait, so that a stream of peers' changes costs one transaction and not one each.

use gpushare_core::{Commit, Step, limits};

#[derive(Default)]
pub struct HeldWrites {
    commit: Commit,
    /// The uptime by which they are stored.
    due_at: Option<u64>,
}

impl HeldWrites {
    /// Takes the step's writes, and gives all that must be stored before its effects.
    pub fn add(&mut self, step: &mut Step, uptime: u64) -> Commit {
        let may_hold = step.may_hold_writes();
        self.commit.writes.append(&mut step.commit.writes);
        self.commit.sync = step.commit.sync;
        let due_at = self.due_at.unwrap_or(uptime + limits::HELD_WRITES);
        if !may_hold || due_at <= uptime || !(1..limits::WRITES_HELD).contains(&self.commit.writes.len()) {
            return self.take();
        }
        self.due_at = Some(due_at);
        step.wake_at = step.wake_at.min(due_at);
        Commit::default()
    }

    pub fn take(&mut self) -> Commit {
        std::mem::take(self).commit
    }
}

#[cfg(test)]
mod tests {
    use gpushare_core::{ArchiveFilter, Effect, Write};
    use gpushare_crdt::ledger::LedgerId;

    use super::*;

    #[test]
    fn copies_wait_for_their_time_a_sync_or_a_read() {
        let mut held = HeldWrites::default();
        let mut stored = |uptime, sync, effects| {
            let commit = Commit { writes: vec![Write::Clear(LedgerId::Lab)], sync };
            let mut step = Step { commit, effects, wake_at: u64::MAX };
            let commit = held.add(&mut step, uptime);
            (commit.writes.len(), commit.sync, step.wake_at)
        };
        assert_eq!(stored(0, false, vec![]), (0, false, 250));
        assert_eq!(stored(249, false, vec![]), (0, false, 250));
        assert_eq!(stored(250, false, vec![]), (3, false, u64::MAX));
        assert_eq!(stored(300, false, vec![]), (0, false, 550));
        assert_eq!(stored(301, true, vec![]), (2, true, u64::MAX));
        assert_eq!(stored(302, false, vec![]), (0, false, 552));
        let read = Effect::ReadArchive { query: 0, filter: ArchiveFilter::default() };
        assert_eq!(stored(303, false, vec![read]), (2, false, u64::MAX));
    }
}

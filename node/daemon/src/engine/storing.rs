//! Stands between steps and their effects: no effect comes out before all that was written up to it is stored.
//!
//! Syncs run on a thread of their own, so the steps that are taken meanwhile share the next one.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
};

use gpushare_core::{CallId, Commit, Effect, Step, limits};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::store::Store;

/// No step is taken while a sync has lasted this many milliseconds, so that a disk that hangs piles nothing up.
const SYNC_PATIENCE: u64 = 100;

/// Effects that may now be carried out.
#[derive(Default)]
pub struct Released {
    pub effects: Vec<Effect>,
    /// The latest call that their steps took in.
    pub last_call: Option<CallId>,
}

pub struct Storing {
    store: Arc<Mutex<Store>>,
    commits: mpsc::Sender<Commit>,
    results: UnboundedReceiver<rusqlite::Result<()>>,
    /// What the sync under way holds back, and the uptime at which that began.
    syncing: Option<(Released, u64)>,
    next: (Commit, Released),
    /// The uptime by which `next` is stored.
    due_at: Option<u64>,
}

impl Storing {
    pub fn start(store: Store) -> io::Result<Self> {
        let (store, (commits, asked), (done, results)) =
            (Arc::new(Mutex::new(store)), mpsc::channel(), unbounded_channel());
        // The database closes with the engine, so that a daemon that was stopped leaves it in one file.
        let own = Arc::downgrade(&store);
        let serve = move || {
            asked.iter().try_for_each(|commit| {
                let result = own.upgrade().map(|store| lock(&store).commit(&commit))?;
                done.send(result).ok()
            })
        };
        thread::Builder::new().name("syncs".into()).spawn(serve)?;
        Ok(Self { store, commits, results, syncing: None, next: Default::default(), due_at: None })
    }

    /// Released effects find it free, since no sync starts until [`Self::go_on`].
    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    /// Gives the step's effects straight back if its writes can wait, and nothing waits before them.
    pub fn add(&mut self, mut step: Step, last_call: CallId, uptime: u64) -> Released {
        let may_pass = step.may_hold_writes() && self.syncing.is_none() && self.next.1.last_call.is_none();
        let (commit, waiting) = &mut self.next;
        commit.writes.append(&mut step.commit.writes);
        commit.sync |= step.commit.sync;
        if may_pass && commit.writes.len() < limits::COPIES_HELD {
            self.due_at = self.due_at.or((!commit.writes.is_empty()).then_some(uptime + limits::HOLD_COPIES));
            return Released { effects: step.effects, last_call: Some(last_call) };
        }
        waiting.effects.append(&mut step.effects);
        (waiting.last_call, self.due_at) = (Some(last_call), Some(0));
        Released::default()
    }

    /// Stores what is due, or starts its sync.
    pub fn go_on(&mut self, uptime: u64) -> rusqlite::Result<Released> {
        if self.due_at().is_none_or(|at| at > uptime) {
            return Ok(Released::default());
        }
        let (commit, waiting) = self.take_next();
        if !commit.sync {
            return self.store().commit(&commit).map(|()| waiting);
        }
        self.commits.send(commit).ok();
        self.syncing = Some((waiting, uptime));
        Ok(Released::default())
    }

    /// When [`Self::go_on`] next has something to do, if not after a sync.
    pub fn due_at(&self) -> Option<u64> {
        self.due_at.filter(|_| self.syncing.is_none())
    }

    pub fn is_syncing(&self) -> bool {
        self.syncing.is_some()
    }

    pub fn is_slow(&self, uptime: u64) -> bool {
        self.syncing.as_ref().is_some_and(|(_, since)| since + SYNC_PATIENCE < uptime)
    }

    /// The end of the sync under way. It can be given up and awaited again.
    pub async fn synced(&mut self) -> rusqlite::Result<Released> {
        let result = self.results.recv().await.unwrap_or(Err(rusqlite::Error::UnwindingPanic));
        let (released, _) = self.syncing.take().unwrap_or_default();
        result.map(|()| released)
    }

    /// All that has not begun to be stored. It is lost if it is dropped, along with its effects.
    pub fn take_next(&mut self) -> (Commit, Released) {
        self.due_at = None;
        std::mem::take(&mut self.next)
    }
}

fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use gpushare_core::Write;
    use gpushare_crdt::ledger::{LedgerId, SignedChange};

    use super::*;

    struct Rig(Storing, #[expect(dead_code, reason = "it holds the database")] tempfile::TempDir);

    impl Rig {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            Self(Storing::start(Store::open(&folder.path().join("state.db")).unwrap().0).unwrap(), folder)
        }

        /// A step with one change and this effect. Gives how many effects come out.
        fn step(&mut self, uptime: u64, sync: bool, effect: Effect) -> usize {
            let writes = vec![Write::Append(LedgerId::Lab, SignedChange(vec![0; 8].into()))];
            let step = Step { commit: Commit { writes, sync }, effects: vec![effect], wake_at: 0 };
            self.0.add(step, CallId(uptime), uptime).effects.len()
                + self.0.go_on(uptime).unwrap().effects.len()
        }

        fn stored(&self) -> usize {
            self.0.store().load().unwrap().changes.len()
        }
    }

    const APART: Effect = Effect::ReadGpus { serial: 0 };

    #[test]
    fn copies_wait_for_their_time_or_for_an_effect_that_needs_them() {
        let mut rig = Rig::new();
        assert_eq!([rig.step(0, false, APART), rig.step(249, false, APART), rig.stored()], [1, 1, 0]);
        assert_eq!(rig.0.due_at(), Some(250));
        assert_eq!([rig.step(250, false, APART), rig.stored()], [1, 3]);
        assert_eq!(
            [rig.step(251, false, APART), rig.step(252, false, Effect::Serving), rig.stored()],
            [1, 1, 5]
        );
    }

    #[tokio::test]
    async fn no_effect_passes_a_sync_and_the_steps_behind_one_share_the_next() {
        let mut rig = Rig::new();
        assert_eq!(
            [
                rig.step(1, true, APART),
                rig.step(2, false, APART),
                rig.step(3, true, APART),
                rig.step(4, true, APART)
            ],
            [0; 4]
        );
        assert!(!rig.0.is_slow(101) && rig.0.is_slow(102));
        let first = rig.0.synced().await.unwrap();
        assert_eq!((first.effects.len(), first.last_call, rig.stored()), (1, Some(CallId(1)), 1));
        assert!(rig.0.go_on(5).unwrap().effects.is_empty());
        let second = rig.0.synced().await.unwrap();
        assert_eq!((second.effects.len(), second.last_call, rig.stored()), (3, Some(CallId(4)), 4));
        assert_eq!((rig.0.is_syncing(), rig.0.due_at()), (false, None));
    }
}

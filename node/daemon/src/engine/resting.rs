//! Tidies up after work, so that a daemon at rest is small, and quick to start again.

use gpushare_runner::memory;

use super::storing::Storing;

/// In milliseconds.
const PAUSE: u64 = 5000;

#[derive(Default)]
pub struct Resting {
    worked_at: u64,
    due_at: Option<u64>,
}

impl Resting {
    /// After each step. Heartbeats are no work, and come often enough that this needs no timer.
    pub fn note_step(&mut self, has_worked: bool, uptime: u64, storing: &Storing) {
        if has_worked {
            self.worked_at = uptime;
            self.due_at.get_or_insert(uptime + PAUSE);
        }
        if self.due_at.take_if(|at| *at <= uptime).is_some() {
            let is_at_rest = self.worked_at + PAUSE <= uptime;
            if is_at_rest && !storing.is_syncing() {
                // A disk that fails is found by the next commit.
                storing.store().rewind_log().ok();
            }
            memory::give_back();
            match is_at_rest {
                true => memory::let_go_of_code(),
                false => self.due_at = Some(self.worked_at + PAUSE),
            }
        }
    }
}

//! Gives memory back after work, so that a daemon at rest stays small.

use gpushare_runner::memory;

/// In milliseconds.
const PAUSE: u64 = 5000;

#[derive(Default)]
pub struct Resting {
    worked_at: u64,
    due_at: Option<u64>,
}

impl Resting {
    /// After each step. Heartbeats are no work, and come often enough that this needs no timer.
    pub fn note_step(&mut self, has_worked: bool, uptime: u64) {
        if has_worked {
            self.worked_at = uptime;
            self.due_at.get_or_insert(uptime + PAUSE);
        }
        if self.due_at.take_if(|at| *at <= uptime).is_some() {
            memory::give_back();
            match self.worked_at + PAUSE <= uptime {
                true => memory::let_go_of_code(),
                false => self.due_at = Some(self.worked_at + PAUSE),
            }
        }
    }
}

//! How a command ends. This is the one place that prints a failure.

use std::process::ExitCode;

use gpushare_api::{Failure, FailureKind};

use crate::output::{self, Line, style};

pub type Done = Result<(), Stop>;

pub enum Stop {
    /// With this line and this exit status.
    Failed(Failure, u8),
    /// With this exit status; all that needed saying has been said.
    Quietly(u8),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        let status = failure.kind.exit_status();
        Self::Failed(failure, status)
    }
}

/// The status that a shell gives a command that this signal ended.
pub fn status_of_signal(signal: i32) -> u8 {
    128 | signal as u8
}

pub fn report(failure: &Failure) {
    output::tell(Line::styled("gpushare: ", style::BAD.bold()).and(failure.to_string()));
}

pub fn conclude(done: Done, json: bool) -> ExitCode {
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Quietly(status)) => status.into(),
        Err(Stop::Failed(failure, status)) => {
            report(&failure);
            if json && failure.kind == FailureKind::Unavailable {
                let _ = output::print_json(&serde_json::json!({ "error": failure }));
            }
            status.into()
        }
    }
}

//! A throwaway lab of real daemons with simulated GPUs, and a tour of it.

mod gpus;
pub mod janitor;
mod lab;
pub mod playground;
pub mod story;

use std::fmt::Display;

use gpushare_api::FailureKind;
pub use lab::Lab;

use crate::exit::Stop;

fn broke(what: impl Display) -> Stop {
    let next_step = "check that TMPDIR is a local folder with room and that 127.0.0.1 is up, and try again";
    FailureKind::Failed.because(format!("the demo cannot go on: {what}"), next_step).into()
}

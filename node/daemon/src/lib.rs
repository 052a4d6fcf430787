//! Carries out the core's effects: network, disk, GPUs and processes. It decides nothing.

pub mod accounts;
pub mod clients;
pub mod network;
pub mod processes;
pub mod sensors;

use std::{net::SocketAddr, path::PathBuf};

use gpushare_api::{Failure, FailureKind};

/// What `gpushare daemon` was told.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub home: Option<PathBuf>,
    pub name: Option<String>,
    pub listen: Option<SocketAddr>,
    pub gpus_from: Option<PathBuf>,
    pub join: Option<String>,
}

/// Runs a daemon until it is told to stop.
pub fn run(_options: Options) -> Result<(), Failure> {
    Err(FailureKind::Failed.because("this build has no daemon", "build a later commit"))
}

//! Carries out the core's effects: network, disk, GPUs and processes. It decides nothing.

pub mod accounts;
pub mod books;
pub mod checkup;
pub mod clients;
mod clock;
mod config;
mod delivery;
mod engine;
pub mod folder;
pub mod foreign;
mod jobs;
mod lab_keys;
pub mod network;
pub mod processes;
pub mod sensors;
mod shares;
mod start;
pub mod store;
pub mod toml_text;
mod unattended;
mod web;

use std::path::PathBuf;

use gpushare_api::{Failure, FailureKind, home::Home};
pub use gpushare_core::NO_COPY_LEFT;
use gpushare_crdt::token::Invite;
use gpushare_runner::procfs;
pub use gpushare_web::DEFAULT_ADDRESS as DEFAULT_WEB_ADDRESS;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub use crate::{
    config::{Flags, SharedGpus},
    start::{Outlook, check},
};

/// What `gpushare daemon` was told.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub home: Option<PathBuf>,
    pub name: Option<String>,
    pub join: Option<Invite>,
    pub flags: Flags,
    /// It was started by `up` or a service manager.
    pub is_unattended: bool,
}

/// Runs a daemon until it is told to stop.
pub fn run(options: Options) -> Result<(), Failure> {
    let (home, is_unattended) = (options.home.clone().map_or_else(Home::usual, Home), options.is_unattended);
    if is_unattended {
        unattended::detach();
    }
    start_logging();
    allow_more_descriptors();
    // One thread is enough for a lab, and keeps the daemon small beside a training run.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| {
        FailureKind::Failed.because(format!("the daemon cannot start ({error})"), "check `ulimit -a`")
    })?;
    if is_unattended {
        runtime.spawn(unattended::keep_log_short(home.0.join(folder::launch::LOG)));
    }
    let result = runtime.block_on(async { start::start(home.clone(), options).await?.run().await });
    // A thread that is stuck in the name service must not keep the daemon from ending.
    runtime.shutdown_background();
    if is_unattended && let Err(failure) = &result {
        home.note_failure(failure);
    }
    result
}

fn start_logging() {
    let level =
        std::env::var("GPUSHARE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    // libp2p reports routine things, such as each mDNS answer, in terms that only help with debugging.
    let libraries = if level > Level::INFO { level.into() } else { LevelFilter::OFF };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_target(false)
        .with_max_level(level)
        .finish()
        .with(Targets::new().with_default(libraries).with_target("gpushare", level))
        .try_init()
        .ok();
}

/// The usual soft limit of 1024 is less than the connections that clients and peers may have together.
fn allow_more_descriptors() {
    const WANTED: u64 = 16_384;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, soft.max(WANTED).min(hard), hard).ok();
    }
}

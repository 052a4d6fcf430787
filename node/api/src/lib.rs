//! What clients ask a daemon, and what they are told.
//!
//! The command line, and any other client, sends an [`Envelope`] and gets a [`Reply`]. The types that
//! answers carry are also the JSON that commands print, so their fields are only ever added to.

pub mod admin;
pub mod books;
#[cfg(feature = "client")]
pub mod calendar;
mod call;
pub mod checkup;
#[cfg(feature = "client")]
pub mod client;
mod events;
mod failure;
pub mod foreign;
#[cfg(feature = "client")]
pub mod home;
mod job;
#[cfg(feature = "client")]
pub mod jobs;
mod lab;
mod me;
#[cfg(feature = "client")]
pub mod p2p;
#[cfg(feature = "client")]
pub mod packed;
#[cfg(feature = "client")]
pub mod parse;
#[cfg(feature = "client")]
pub mod people;
pub mod policy;
mod reason;
#[cfg(feature = "client")]
pub mod remote;
mod reservation;
mod sharing;
mod status;
pub mod telemetry;
pub mod words;

pub use call::*;
pub use events::*;
pub use failure::*;
pub use foreign::Scheduler;
pub use job::*;
pub use lab::*;
pub use me::*;
pub use reason::*;
pub use reservation::*;
pub use sharing::*;
pub use status::*;

/// The version of the exchange between a client and a daemon.
pub const API_VERSION: u16 = 1;

//! One host's decisions, as a state machine: `(now, inputs) -> commit, effects`.
//!
//! There is no I/O, clock or source of randomness here. The daemon and the simulator both drive [`Node`],
//! so what the simulator shows holds for the product.

pub mod books;
mod calls;
pub mod checkup;
mod feed;
#[cfg(feature = "fingerprint")]
mod fingerprint;
pub mod foreign;
mod health;
mod inventory;
mod io;
mod job_io;
mod jobs;
mod ledgers;
pub mod limits;
mod message;
mod node;
mod notice_io;
mod notices;
pub mod occupancy;
mod peers;
pub mod planner;
mod planning;
pub mod policy;
mod protocol;
mod sharing;
mod view;

pub use io::*;
pub use job_io::*;
pub use message::*;
pub use node::Node;
pub use notice_io::*;
pub use protocol::{NO_COPY_LEFT, NO_LONGER_A_MEMBER};

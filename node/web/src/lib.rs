//! The web page, the HTTP API and the metrics: a client of the daemon that runs in its process, on its own thread.
//!
//! It holds no state and decides nothing. Each route asks the daemon through [`Lab`], as whoever sent the request.

mod api;
mod counting;
mod guard;
mod lab;
pub mod ldap;
mod limits;
mod metrics;
mod page;
mod refusal;
mod server;
mod settings;
mod tls;

pub use lab::{Lab, Who};
pub use refusal::Refusal;
pub use server::{Server, Serving};
pub use settings::{DEFAULT_ADDRESS, Settings};
pub use tls::{provider as tls_provider, read_pem};

//! Serves clients, on the local socket and on streams from laptops.
//!
//! A client sends one line of JSON, an [`Envelope`], and gets one back, a [`Reply`], as often as it likes.

mod conversation;
mod local;
mod names;
mod turns;

use gpushare_api::{Envelope, Reply};
use gpushare_crdt::PublicKey;
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::FuturesAsyncReadCompatExt;

pub use local::serve_local;
pub(crate) use turns::Turns;

/// Who is calling, by the word of the kernel or of the noise handshake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// There is no `pid` for a process outside the daemon's PID namespace.
    Local { user: String, uid: u32, pid: Option<u32> },
    /// Whoever has the secret of a pass: a laptop, or a client of the web server.
    Guest(PublicKey),
    /// A client of the web server that has not signed in.
    Visitor,
    /// One whose password the directory has just accepted for this user.
    Directory(String),
}

/// Whose share a call counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Who {
    Account(u32),
    Pass(PublicKey),
    /// All that have not signed in to the web server.
    Public,
}

impl Origin {
    fn who(&self) -> Who {
        match self {
            Self::Local { uid, .. } => Who::Account(*uid),
            Self::Guest(key) => Who::Pass(*key),
            Self::Visitor | Self::Directory(_) => Who::Public,
        }
    }
}

#[derive(Debug)]
pub struct Incoming {
    pub origin: Origin,
    pub envelope: Envelope,
    /// Dropping it hangs up without an answer.
    pub reply: oneshot::Sender<Reply>,
}

/// Serves one laptop's stream until either end hangs up.
pub async fn serve_guest(key: PublicKey, stream: libp2p::Stream, calls: mpsc::Sender<Incoming>) {
    conversation::serve(stream.compat(), Origin::Guest(key), calls).await;
}

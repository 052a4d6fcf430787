//! What clients of the web server may take.

use std::time::Duration;

/// Open at once, apart from WebSockets. More are closed unanswered.
pub const CONNECTIONS: Quota = Quota { in_all: 1024, each: 128 };
/// Open pages. `each` is for one address, as above. Loopback may be a proxy, so only the total binds it.
pub const SOCKETS: Quota = Quota { in_all: 512, each: 128 };
/// Logs, events, waits and uploads. `each` is for one token, or for all visitors together.
pub const STREAMS: Quota = Quota { in_all: 256, each: 32 };
/// Sign-ins that the directory is being asked about.
pub const SIGN_INS: Quota = Quota { in_all: 16, each: 4 };

/// Failed sign-ins within [`FAILURE_WINDOW`], for one name and from one address.
pub const FAILURES_PER_USER: u32 = 5;
pub const FAILURES_PER_ADDRESS: u32 = 30;
pub const FAILURE_WINDOW: Duration = Duration::from_secs(60);
pub const FAILURES_REMEMBERED: usize = 4096;

/// Calls that cost the daemon work in proportion to the lab's size, at once. More wait their turn.
pub const COSTLY_CALLS: usize = 2;
pub const ARCHIVE_CALLS: usize = 2;
/// Calls about one record, which may have to wait for the archive.
pub const LOOKUPS: usize = 4;
pub const HISTORY_ROWS: u32 = 10_000;

pub const HEAD_BYTES: usize = 32 * 1024;
pub const BODY_BYTES: usize = 64 * 1024;
/// A job's has room for the largest command, escaped.
pub const JOB_BODY_BYTES: usize = 2 * gpushare_api::COMMAND_BYTES;
/// Pings and such from a WebSocket's client, between two updates. Each ping earns a pong, which it might not read.
pub const SOCKET_MESSAGES: u32 = 32;
/// For the TLS handshake, a request's head, and a WebSocket's first message. An idle connection ends after it too.
pub const HEAD_TIME: Duration = Duration::from_secs(10);
/// For a whole body, or each piece of an upload.
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// A client that takes no bytes for this long, or has vanished, is dropped.
pub const STALL_TIME: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct Quota {
    pub in_all: usize,
    pub each: usize,
}

//! The network's sizes, counts and times, and what happens at each.

use std::time::Duration;

use gpushare_api::p2p::Patience;

/// One frame. A larger one is not sent, and a peer that announces one is disconnected.
pub use gpushare_core::limits::FRAME_BYTES;
/// What is read from one peer ahead of the engine, so that no peer has more than its turn in a step. A larger frame
/// comes alone, and a small one counts as the second.
pub const READ_AHEAD_BYTES: usize = 256 * 1024;
pub const LEAST_FRAME_BYTES: usize = 8 * 1024;
/// What may wait to be sent to one peer. A peer that falls further behind is disconnected.
pub const QUEUE_BYTES: usize = 32 * 1024 * 1024;

/// A stranger's frames past these three are dropped.
pub const STRANGER_FRAME_BYTES: usize = 32 * 1024;
pub const STRANGER_BURST: u32 = 16;
pub const STRANGER_FRAME_INTERVAL: Duration = Duration::from_millis(250);
/// How long the first frame that would be dropped waits, in case its sender is about to be named a member.
pub const STRANGER_GRACE: Duration = Duration::from_secs(1);
/// How long a stranger stays connected.
pub const STRANGER_TIME: Duration = Duration::from_secs(10);
/// Strangers' connections in all. The oldest makes room, so that idle ones cannot keep a newcomer out.
pub const STRANGER_CONNECTIONS: usize = 128;

/// How long a laptop stays connected once its pass is void: enough for the answer to its own `revoke`.
pub const FAREWELL: Duration = Duration::from_millis(500);

/// Connections past any of these are closed.
pub const PENDING_CONNECTIONS: u32 = 256;
pub const CONNECTIONS_PER_KEY: usize = 256;
pub const GUEST_CONNECTIONS: usize = 1024;

/// A link with nothing to send says so. Longer than the core's heartbeat, which makes it needless.
pub const KEEP_ALIVE: Duration = Duration::from_millis(2500);
/// After this long with nothing arriving, a link's peer is dialled afresh. TCP retransmits ever more seldom,
/// so the link itself could stay quiet for seconds after the network is back.
pub const STALL: Duration = Duration::from_secs(3);
/// A link on which nothing arrives for this long is closed.
pub const SILENCE: Duration = Duration::from_secs(8);

/// A dial gives up soon after TCP's second SYN, since the next may be seconds away and a new dial is not.
pub const DIAL: Patience = Patience { connect: Duration::from_millis(1500), total: Duration::from_secs(6) };
/// The pause between rounds of dials doubles from the first to the second.
pub const FIRST_REDIAL: Duration = Duration::from_millis(100);
pub const LONGEST_REDIAL: Duration = Duration::from_secs(1);

/// Every answer restarts every host's timer, so a network sees about one query in this time.
pub const MDNS_QUERY: Duration = Duration::from_secs(5);
pub const MDNS_RECORD_LIFE: Duration = Duration::from_secs(30);

const _: () = assert!(gpushare_crdt::limits::CHANGE_BYTES < FRAME_BYTES && FRAME_BYTES < QUEUE_BYTES);
const _: () = assert!(KEEP_ALIVE.as_millis() < STALL.as_millis() && STALL.as_millis() < SILENCE.as_millis());
const _: () = assert!(3 * KEEP_ALIVE.as_millis() < SILENCE.as_millis());

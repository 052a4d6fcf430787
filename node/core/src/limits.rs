//! Limits on what peers and clients may ask of a host, and how long it waits for them.
//!
//! What a ledger may hold is in `gpushare_crdt::limits`. Times are in milliseconds unless named otherwise.

use gpushare_api::LONGEST_CALL_SECONDS;

/// One message from a peer. A larger one is dropped and counted.
pub const FRAME_BYTES: usize = 2 * 1024 * 1024;
/// Changes in one message. The receiver asks for the rest.
pub const BATCH_BYTES: usize = 512 * 1024;
pub const BATCH_CHANGES: usize = 1024;
/// How fast one ledger may grow here, after a first burst. What comes faster is dropped, and fetched later.
pub const INFLOW_BYTES_PER_SECOND: u64 = 4 * 1024 * 1024;
pub const INFLOW_BURST_BYTES: u64 = 64 * 1024 * 1024;
/// A smaller change counts as this much, for its signature.
pub const INFLOW_LEAST_CHANGE: u64 = 2048;
/// One telemetry sample. Past it, the smallest processes are left out.
pub const SAMPLE_BYTES: usize = 64 * 1024;
/// Silent hosts that one host asks a relay about at a time.
pub const RELAYED_SAMPLES: usize = 16;
/// Admissions that a host shows to prove its way back to the lab key.
pub const ADMISSION_CHAIN: usize = 16;

/// Requests that one host keeps, and that it keeps for one user. More are refused.
pub const OPEN_REQUESTS: usize = 20_000;
pub const OPEN_REQUESTS_PER_USER: usize = 5_000;
/// Bytes of commands and environments that one host keeps for open jobs, and keeps for one user.
pub const COMMANDS_BYTES: usize = 256 * 1024 * 1024;
pub const COMMANDS_BYTES_PER_USER: usize = 64 * 1024 * 1024;
/// Commands of ended jobs that a host keeps for `show` and `retry`. The oldest go first.
pub const RETIRED_COMMANDS: u32 = 10_000;
/// An array's tasks that wait in line at once. The rest are only numbers in its record.
pub const WAITING_TASKS: usize = 16;
/// Hosts that one job remembers as ruled out.
pub const RULED_OUT: usize = 200;
/// Times that a job is put back in line after its host was lost. Then it ends as lost.
pub const REQUEUES: u32 = 20;
/// Calls that wait for an answer at once, half of which may be one peer's. More are refused.
pub const PENDING_CALLS: usize = 8192;
/// One user's calls that are on their way to other hosts. More wait their turn.
pub const FORWARDED_PER_USER: usize = 32;
/// Rows that `history` returns.
pub const HISTORY_ROWS: u32 = 100_000;
/// Messages that one user may send through one host in a minute. More are refused.
pub const LETTERS_PER_MINUTE: usize = 60;
/// Messages that one host keeps, and keeps from one sender. The oldest go first.
pub const LETTERS: usize = 2000;
pub const LETTERS_PER_SENDER: usize = 300;
/// Notices on one topic that a host keeps for one user.
pub const NOTICES_PER_TOPIC: usize = 50;
pub const LETTER_KEPT_SECONDS: u64 = 30 * 86_400;
/// Messages that an inbox shows.
pub const INBOX: usize = 2000;
/// Letters that one host sends on to one user in an hour, beyond the inbox. More go only there.
pub const SENT_ON_PER_HOUR: usize = 60;
/// Errands in one host's ledger. Past that, letters go only to the inbox.
pub const ERRANDS: usize = 20_000;
pub const DELIVERIES_AT_ONCE: usize = 16;
/// How long a notice is tried by mail or webhook, and how old one may be on a terminal.
pub const DELIVERY: u64 = 86_400_000;
pub const TERMINAL_DELIVERY: u64 = 600_000;
pub const LONGEST_DELIVERY_BACK_OFF: u64 = 1_800_000;
/// Events that are kept for readers, and for how long. One that falls further behind is told of a gap.
pub const EVENTS_KEPT: usize = 20_000;
pub const EVENT_KEPT: u64 = 600_000;
pub const EVENTS_PER_ANSWER: usize = 500;
/// Users at terminals, and commands' CPU and RAM figures, in one sample.
pub const SAMPLED_TERMINALS: usize = 64;
pub const SAMPLED_COMMANDS: usize = 256;
/// How long a link to the web page is good for, and the session that it opens.
pub const LINK_SECONDS: u64 = 600;
pub const SESSION_SECONDS: u64 = 30 * 86_400;
/// Passes of one kind in force for one user. More laptop passes or tokens are refused; of the rest, the oldest ends.
pub const PASSES_PER_USER: usize = 32;
/// How long an invite or a pass may be valid.
pub const VALID_SECONDS: u64 = 366 * 86_400;
/// The hosts' names in one invite, with a byte between them.
pub const INVITED_NAMES_BYTES: usize = 2400;
/// Users that a host can be limited to, and their names together, which must fit in an invite.
pub const TRUSTED_USERS: usize = 64;
pub const TRUSTED_USERS_BYTES: usize = 2048;

/// Waiting requests that get a held start in one round. Those further back only take what is free.
pub const HELD_STARTS: usize = 32;
/// Bookings that one user may have ahead.
pub const BOOKINGS_PER_USER: usize = 100;
/// Users whose past use, or whose system groups, one host records.
pub const USERS_RECORDED: usize = 10_000;
/// Boosts, drains and access rules that are in force through one host.
pub const RULINGS: usize = 10_000;

/// How long a driver may hold back copies of peers' changes, to store many at once, and how many.
pub const HOLD_COPIES: u64 = 250;
pub const COPIES_HELD: usize = 1024;
/// This many jobs, none further from the last than the pause, make a rush. It holds so many bindings or endings.
pub const RUSH_JOBS: u32 = 4;
pub const RUSH_PAUSE: u64 = 10;
pub const RUSH_HELD: usize = 64;
/// Between repeats of a message that wants an answer.
pub const RESEND: u64 = 250;
/// How long an offer sets GPUs aside. It is longer after offers that went unanswered.
pub const OFFER: u64 = 2000;
/// After this many, an offer that waits for a request's other hosts may give way to the next in line.
pub const OFFER_RENEWALS: u32 = 4;
/// How long a host may take to check a job's account, folder and program, and how long it is then left out.
pub const JOB_CHECK: u64 = 20_000;
pub const UNCHECKED: u64 = 60_000;
/// How long a keeper waits for all of a request's hosts to grant, and how long each waits for its word.
pub const GATHER_GRANTS: u64 = JOB_CHECK + 5000;
pub const PENDING_GRANT: u64 = 60_000;
pub const LONGEST_KEEPER_BACK_OFF: u64 = 16_000;
/// How long a host leaves a request to the host that the plan prefers, before it offers too.
pub const SPARE_OFFER_DELAY: u64 = 200;
/// How long a starting host waits for peers to say how far they have its ledger.
pub const RECOVERY: u64 = 1500;
/// The same, while a peer that claims to be ahead is still sending its copy.
pub const LONGEST_RECOVERY: u64 = 10_000;
pub const JOIN: u64 = 15_000;
/// How long a call waits for other hosts to do their part, before it answers with how things stand.
pub const SETTLE: u64 = 2000;
/// How long `--now` goes on while room that would do is being contested.
pub const NOW_OR_NEVER: u64 = 8000;
pub const AWAIT: u64 = 5000;
pub const FORWARD: u64 = 10_000;

const _: () = assert!(BATCH_BYTES + gpushare_crdt::limits::CHANGE_BYTES < FRAME_BYTES);
const _: () = assert!(RELAYED_SAMPLES * SAMPLE_BYTES < FRAME_BYTES);
const _: () = assert!(NOW_OR_NEVER < FORWARD && FORWARD < LONGEST_CALL_SECONDS * 1000);

//! The boundary between the core and whatever drives it.

use std::net::SocketAddr;

use gpushare_api::{Envelope, Failure, Reply, Reservation, telemetry::Reading};
use gpushare_crdt::{
    Blob, HostId, LabId, PublicKey, RequestId, RequestKey, SecretKey, Timestamp,
    ledger::{LedgerId, SignedChange},
    records::{Actor, Contact, Process},
    token::Invite,
};

use crate::{Execution, JobNews, JobOrder, Message, Parcel, Undelivered};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// May be wrong, and may jump.
    pub wall: Timestamp,
    /// Milliseconds since the machine booted. Lengths and time-outs run on this.
    pub uptime: u64,
}

/// All that a host starts from.
#[derive(Clone, Debug)]
pub struct Boot {
    pub key: SecretKey,
    pub lab: LabId,
    /// The name to found or join the lab under.
    pub name: String,
    /// The secret lab keys in its folder. At most one is in force.
    pub lab_keys: Vec<SecretKey>,
    /// From the last [`Effect::FollowsLabKey`].
    pub followed_key: Option<PublicKey>,
    /// Set until a member has admitted this host.
    pub invite: Option<Invite>,
    /// Members known from outside the database: from the invite, or from the last [`Effect::Contacts`].
    pub contacts: Vec<Contact>,
    /// Every change that was appended and not cleared, in the order written.
    pub changes: Vec<SignedChange>,
    /// Every command that was kept and not retired.
    pub commands: Vec<(RequestKey, Blob)>,
    pub books: crate::books::BooksStart,
    pub execution: Execution,
    pub services: Services,
    /// The host has served before. If its ledger is missing, it grants nothing until it has it back.
    pub has_served: bool,
    /// Part of its own ledger could not be read.
    pub own_ledger_damaged: bool,
    /// Why the last commit failed. The host only answers questions until [`Input::DiskWorks`].
    pub disk_fault: Option<String>,
    pub addresses: Vec<SocketAddr>,
    /// Changes when the machine reboots, and `uptime` starts again.
    pub machine_boot: u64,
    /// Must be secret and new at each start: invites and passes are made from it.
    pub seed: [u8; 32],
    pub version: String,
    pub tuning: Tuning,
}

/// What this host's own configuration has it do for the lab.
#[derive(Clone, Debug, Default)]
pub struct Services {
    /// The URL of its web page.
    pub web: Option<String>,
    /// It has an SMTP server.
    pub sends_mail: bool,
    /// The only cards that it shares, by index or UUID.
    pub shared_cards: Option<Vec<String>>,
    /// Why its configuration file is not in force.
    pub problem: Option<String>,
}

/// Figures that the simulator varies. The daemon uses the defaults.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub heartbeat_ms: u64,
    /// A host, or a host's own GPU reading, is unknown after this long without news.
    pub silence_ms: u64,
    /// Changes after which a ledger starts a new epoch.
    pub epoch_changes: u32,
    /// Ended requests that a new epoch carries over, for the history of hosts that were off.
    pub ended_kept: usize,
    /// How long a keeper may put off recording an ending that the grant already shows.
    pub ending_delay_ms: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            heartbeat_ms: 2000,
            silence_ms: 7500,
            epoch_changes: 1000,
            ended_kept: 64,
            ending_delay_ms: 100,
        }
    }
}

/// Names a call until it is answered. The driver never reuses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

#[derive(Clone, Debug)]
pub enum Origin {
    /// A process on this host, as the kernel names it.
    Local { actor: Actor, process: Option<Process> },
    /// A laptop or a client of the web server, known by the key of its pass.
    Guest(PublicKey),
    /// A client of the web server that has not signed in.
    Visitor,
    /// One whose password the directory has just accepted for this user.
    Directory(String),
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Bytes from a peer, which the transport has authenticated but which may be a stranger.
    Frame {
        from: HostId,
        bytes: Vec<u8>,
    },
    LinkUp(HostId),
    /// The link broke, or could not be made.
    LinkDown(HostId),
    Addresses(Vec<SocketAddr>),
    /// `asked` is the serial of the last [`Effect::ReadGpus`] before the reading began.
    Reading {
        asked: u64,
        reading: Box<Reading>,
    },
    Call {
        id: CallId,
        origin: Origin,
        envelope: Box<Envelope>,
    },
    ArchiveRows {
        query: u64,
        rows: Result<Vec<Reservation>, String>,
    },
    ProcessesGone(RequestId),
    Job(JobNews),
    /// The stored commands with the id that was asked for, retired or not.
    Commands {
        query: u64,
        found: Vec<Blob>,
    },
    /// The names of all of a user's groups; `None` if the name service failed.
    Groups {
        user: String,
        groups: Option<Vec<String>>,
    },
    Delivered {
        errand: u64,
        result: Result<(), Undelivered>,
    },
    Books(crate::books::BooksNews),
    Checkup(crate::checkup::CheckupNews),
    Foreign(crate::foreign::ForeignNews),
    /// This host's configuration has changed.
    Settings {
        services: Services,
        execution: Execution,
    },
    DiskWorks,
    /// The daemon ends after this step. Nothing that was promised depends on its saying so.
    Stopping,
    /// The lab key was copied to this host while it ran.
    LabKey(SecretKey),
    LabKeySaved {
        query: u64,
        result: Result<(), Failure>,
    },
}

/// What one step asks of the driver.
///
/// The driver stores `commit` as one transaction, and only then carries out `effects`, in order. If the
/// commit fails it drops the effects and the node, and boots a new node with [`Boot::disk_fault`] set. The two
/// methods say where it may save time.
#[derive(Debug, Default)]
pub struct Step {
    pub commit: Commit,
    pub effects: Vec<Effect>,
    /// The uptime by which the node wants another step, with or without inputs.
    pub wake_at: u64,
}

impl Step {
    /// The effects that the driver may carry out before this commit, or any earlier one, is stored. They promise
    /// nothing: an offer lives in memory, and an accept starts only a check until the ledger shows its binding.
    pub fn take_early_effects(&mut self) -> Vec<Effect> {
        let is_early = |effect: &mut Effect| match effect {
            Effect::Send { message, .. } => matches!(message, Message::Offer { .. } | Message::Accept { .. }),
            effect => matches!(effect, Effect::ReadGpus { .. } | Effect::Job(JobOrder::Check(_))),
        };
        self.effects.extract_if(.., is_early).collect()
    }
    /// Whether the driver may carry out the effects first, and store these writes and any that it holds back
    /// within [`HOLD_COPIES`](crate::limits::HOLD_COPIES). Only what peers can supply again waits like that, and
    /// never past an answer to a client or a read of the database.
    pub fn may_hold_writes(&self) -> bool {
        let is_copy =
            |write: &Write| matches!(write, Write::Append(..) | Write::Clear(_) | Write::Archive(_));
        let is_apart = |effect: &Effect| match effect {
            Effect::Send { message, .. } => !matches!(message, Message::Answer { .. }),
            effect => matches!(effect, Effect::ReadGpus { .. } | Effect::Job(_)),
        };
        !self.commit.sync && self.commit.writes.iter().all(is_copy) && self.effects.iter().all(is_apart)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub writes: Vec<Write>,
    /// It must survive a power loss, and so must all before it. Copies of others' ledgers need not.
    pub sync: bool,
}

#[derive(Clone, Debug)]
pub enum Write {
    Append(LedgerId, SignedChange),
    /// Forgets all of a ledger's changes.
    Clear(LedgerId),
    /// Adds an ended reservation to the history, or replaces it there.
    Archive(Box<Reservation>),
    /// Stores a job's command and environment, where no peer or other user can read them.
    KeepCommand(RequestKey, Blob),
    /// The job ended then. Its command stays for `show` and `retry`, until it is pruned.
    RetireCommand(RequestKey, Timestamp),
    /// Drops the commands retired before then, and all but the newest `keep` of the rest.
    PruneCommands {
        before: Timestamp,
        keep: u32,
    },
    /// Stores a webhook's URL, where no peer or other user can read it.
    KeepSecret(u64, String),
    Books(crate::books::BooksWrite),
    /// Drops all secrets but these.
    PruneSecrets(Vec<u64>),
    /// Drops what ended before then, except for the newest `keep` rows.
    PruneArchive {
        before: Timestamp,
        keep: u32,
    },
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// It may be lost, repeated or late.
    Send {
        to: HostId,
        message: Message,
    },
    Reply {
        id: CallId,
        reply: Box<Reply>,
    },
    /// Ends the call without an answer.
    HangUp(CallId),
    /// The members to keep links to and to remember outside the database, and the passes in force.
    Contacts {
        members: Vec<Contact>,
        guests: Vec<PublicKey>,
    },
    ReadGpus {
        serial: u64,
    },
    /// Whether to keep the driver closed, so that it can be replaced.
    LetGoOfGpus(bool),
    Books(crate::books::BooksOrder),
    Checkup(crate::checkup::CheckupOrder),
    Foreign(crate::foreign::ForeignOrder),
    ReadArchive {
        query: u64,
        filter: ArchiveFilter,
    },
    /// Answered by [`Input::ProcessesGone`], once the process and all that it left behind have ended.
    WatchProcesses {
        id: RequestId,
        process: Process,
    },
    /// Stops what the process leaves behind. While it lives, it stops its own command.
    StopProcesses {
        id: RequestId,
        process: Process,
    },
    /// Asks those of these processes that are the user's to stop, and kills them after the grace.
    Terminate {
        user: String,
        pids: Vec<u32>,
        grace_ms: u64,
    },
    Deliver(Box<Parcel>),
    /// Answered by [`Input::Groups`].
    LookUpGroups(String),
    Job(JobOrder),
    /// Answered by [`Input::Commands`].
    ReadCommands {
        query: u64,
        id: RequestId,
    },
    /// Answered by [`Input::DiskWorks`] if a synced write succeeds.
    ProbeDisk,
    /// Stores a secret lab key durably, without losing the one in force. Answered by [`Input::LabKeySaved`].
    SaveLabKey {
        query: u64,
        key: SecretKey,
        in_force: Option<SecretKey>,
    },
    /// To be remembered outside the database.
    FollowsLabKey(PublicKey),
    /// A member let this host in. It must not use the invite at its next start.
    Admitted,
    Serving,
    /// The host cannot go on.
    Exit(Failure),
    /// A line for the log.
    Notice(String),
}

/// Rows of the archive, newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchiveFilter {
    pub user: Option<String>,
    /// Only rows with this name, or whose id starts with it in any letter case.
    pub called: Option<String>,
    /// Arrays' tasks too.
    pub tasks: bool,
    pub limit: u32,
}

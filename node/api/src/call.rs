//! Questions and their answers. Every call is answered within [`LONGEST_CALL_SECONDS`].

use gpushare_crdt::{
    Timestamp,
    records::{CardRule, Length, Purpose, Setting, Terms, Usage},
};
use serde::{Deserialize, Serialize};

use crate::{
    API_VERSION, AboutJob, Failure, Identity, Invitation, JobAnswer, Mail, PassInfo, Progress, Question,
    Reservation, Sent, Status, Submission, policy::PolicyEntry,
};

pub const LONGEST_CALL_SECONDS: u64 = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub version: u16,
    /// Have this member answer instead: its name, or an address that it listens on.
    pub peer: Option<String>,
    /// Act as this user. Only for root and the daemon's own account, who can vouch for any name anyway.
    pub as_user: Option<String>,
    pub call: Call,
}

impl From<Call> for Envelope {
    fn from(call: Call) -> Self {
        Self { version: API_VERSION, peer: None, as_user: None, call }
    }
}

/// An `id` is whatever the user typed: an id, a unique prefix of one, a name, or `last`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// Answered by [`Answer::Identity`].
    Identify,
    /// Answered by [`Answer::Status`].
    Status,
    /// All that has not ended: what is active, then what waits, in line. Answered by [`Answer::Reservations`].
    Queue {
        user: Option<String>,
    },
    /// What has ended, newest first. Answered by [`Answer::Reservations`].
    History {
        user: Option<String>,
        limit: u32,
        /// With a row for each task of an array, too.
        #[serde(default)]
        tasks: bool,
    },

    // These are answered by `Answer::Reservation`.
    Reserve(Reserve),
    Show {
        id: String,
    },
    /// Answers once the reservation is no longer at `seen`, or after a few seconds as it is.
    Await {
        id: String,
        seen: Progress,
    },
    /// Ends a reservation or a wait. Refused for a running command.
    Release {
        id: String,
    },
    /// Ends anything. A running command goes to [`Progress::Stopping`] until its processes have gone.
    Cancel {
        id: String,
    },
    Extend {
        id: String,
        seconds: u64,
    },
    /// Empty text removes the note.
    Note {
        id: String,
        text: String,
    },
    /// Protects a reservation's idle GPUs for this long, or else for `idle.keep_for`.
    Keep {
        id: String,
        seconds: Option<u64>,
    },
    /// Makes a reservation, or a place in line, another user's.
    Give {
        id: String,
        user: String,
    },
    /// From a tethered client: its command's processes have all gone. No code if it never started.
    Finish {
        id: String,
        exit_code: Option<i32>,
        /// Its CPU time and RAM.
        #[serde(default)]
        usage: Usage,
    },
    /// Submits a job again, or only an array's tasks that failed. A job on hold goes back in line.
    Retry {
        id: String,
        failed: bool,
    },

    /// Answered by [`Answer::Explanation`], like `When`, which changes nothing.
    Why {
        id: String,
    },
    When(Reserve),
    /// From an admin, to whoever holds or uses these cards while they are idle or unreserved. Answered by [`Answer::Sent`].
    Nudge {
        cards: HostCards,
        text: Option<String>,
    },
    /// With no terms, these end what is in force. Answered by [`Answer::Done`].
    Boost {
        user: String,
        terms: Option<Terms>,
    },
    Rule {
        cards: Vec<HostCards>,
        rule: CardRule,
        terms: Option<Terms>,
    },

    /// Which of these users and `@groups` the lab has heard of. Answered by [`Answer::Names`].
    Known {
        names: Vec<String>,
    },

    /// Answered by [`Answer::Job`].
    Job(AboutJob),

    /// Answered by [`Answer::Sent`].
    Send {
        to: Recipient,
        text: String,
    },
    /// The newest messages, oldest first, which are then marked as read. Answered by [`Answer::Inbox`].
    Inbox {
        limit: u32,
        /// Leaves them unread.
        #[serde(default)]
        peek: bool,
    },
    /// The caller's addresses and channels. Answered by [`Answer::Me`], like `SetMe`.
    Me,
    SetMe(crate::MeChange),

    /// Answers once the lab's state is no longer at version `seen`, or else after `within_ms`, which is at most
    /// a few seconds. Figures such as utilization are not part of that state. Answered by [`Answer::Version`].
    Watch {
        seen: Option<u64>,
        within_ms: u64,
    },
    /// What has happened since `after`, as soon as anything has, or nothing after a few seconds. Without a cursor:
    /// how things stand. Running commands are sampled every `sample_s`, or never if that is 0.
    /// Answered by [`Answer::Events`].
    Events {
        after: Option<crate::Cursor>,
        sample_s: u64,
    },
    /// Answered by [`Answer::Health`].
    Health,

    /// Each is answered by the `Answer` of its name.
    Books(crate::books::BooksCall),
    Checkup(crate::checkup::CheckupCall),
    /// Answered by [`Answer::Done`].
    Foreign(crate::foreign::ForeignCall),

    /// Answered by [`Answer::Invitation`].
    Invite {
        name: Option<String>,
        valid_seconds: u64,
        /// The only users whom the new host may speak for.
        #[serde(default)]
        users: Option<Vec<String>>,
    },
    Admin(crate::admin::AdminCall),
    /// Limits hosts to speaking for these users, or with `None` lifts that. Answered by [`Answer::Done`].
    Trust {
        hosts: Vec<String>,
        users: Option<Vec<String>>,
    },
    /// Unless `lost`, refused while any work needs those hosts. Answered by [`Answer::Done`].
    Remove {
        hosts: Vec<String>,
        lost: bool,
    },
    /// Answered by [`Answer::Policy`], like `SetPolicy`.
    Policy,
    SetPolicy {
        key: String,
        value: Setting,
    },

    /// All of them, or none.
    SetPolicies(Vec<(String, Setting)>),
    /// Issues a pass for the caller. Answered by [`Answer::Pass`].
    Login {
        valid_seconds: u64,
        /// The pass may also run commands and read their output.
        #[serde(default)]
        runs_jobs: bool,
        /// A laptop or a standby gets a `Pass` as a line, a token a `Bearer`, and a link a URL that ends in
        /// `#link=` and a `Bearer`.
        #[serde(default)]
        purpose: Purpose,
        /// A token's label, or the host whose page a link is to open.
        #[serde(default)]
        name: Option<String>,
    },
    /// Made with a link, which it uses up. Answered by [`Answer::Pass`], with a session as a `Bearer`.
    Redeem,
    /// Made for someone whose password a directory has just accepted, with what it says of them. Answered like `Redeem`.
    SignIn {
        groups: Vec<String>,
        addresses: Vec<String>,
    },
    /// The caller's passes; everyone's, for an admin. Answered by [`Answer::Passes`].
    Passes,
    /// Takes a prefix of a pass's id. Answered by [`Answer::Done`].
    Revoke {
        pass: String,
    },
}

impl Call {
    /// The process that makes it, or one that it adopts, stands for a command.
    pub fn is_tethered(&self) -> bool {
        matches!(self, Self::Reserve(Reserve { tethered: true, .. }) | Self::Finish { .. })
    }

    pub fn may_need_lab_key(&self) -> bool {
        matches!(
            self,
            Self::Invite { .. }
                | Self::Remove { .. }
                | Self::SetPolicy { .. }
                | Self::SetPolicies(_)
                | Self::Trust { .. }
                | Self::Admin(_)
        )
    }
    /// Whether its caller needs to know if it was carried out. Reading an inbox again does no harm.
    pub fn changes_something(&self) -> bool {
        match self {
            Self::Identify
            | Self::Status
            | Self::Queue { .. }
            | Self::History { .. }
            | Self::Show { .. }
            | Self::Await { .. }
            | Self::Why { .. }
            | Self::When(_)
            | Self::Known { .. }
            | Self::Inbox { .. }
            | Self::Me
            | Self::Watch { .. }
            | Self::Events { .. }
            | Self::Health
            | Self::Policy
            | Self::Passes => false,
            Self::Reserve(reserve) => !reserve.dry_run,
            Self::Admin(call) => call.changes_something(),
            Self::Books(call) => call.changes_something(),
            Self::Checkup(call) => call.changes_something(),
            Self::Job(about) => matches!(about.question, Question::PutSnapshot { .. }),
            _ => true,
        }
    }

    /// Whether someone who has not signed in may make it.
    pub fn is_public(&self) -> bool {
        match self {
            Self::Status
            | Self::Queue { .. }
            | Self::History { .. }
            | Self::Show { .. }
            | Self::Why { .. }
            | Self::Watch { .. }
            | Self::Events { .. }
            | Self::Health => true,
            Self::Books(call) => call.is_public(),
            Self::Checkup(call) => call.is_public(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    pub ask: Ask,
    /// Makes it a job, which the daemon of the host that grants it starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<Submission>>,
    /// Left out: the lab's default for a reservation, and no limit for a command.
    pub length: Option<Length>,
    pub name: Option<String>,
    pub note: Option<String>,
    /// Fail rather than queue.
    pub now: bool,
    pub dry_run: bool,
    /// For `run` and `shell`: GPUs on this host, held for as long as the calling process, or any that it
    /// leaves behind with `GPUSHARE_ID` in its environment, is alive. With `job` it may go to other hosts too.
    pub tethered: bool,
    /// With `tethered`: this process of the caller's, which is already on the cards named, stands in for the calling one.
    #[serde(default)]
    pub adopt: Option<u32>,
    /// Makes it a booking.
    #[serde(default)]
    pub at: Option<Timestamp>,
    #[serde(default)]
    pub preemptible: bool,
    /// For an admin: whose it is to be.
    #[serde(default)]
    pub user: Option<String>,
}

/// Which GPUs will do, in the user's terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ask {
    /// Left out: one, or as many as were named.
    pub gpus: Option<u32>,
    pub hosts: Vec<HostCards>,
    pub model: Option<String>,
    pub min_memory_mib: Option<u64>,
    /// This many hosts with `gpus` each, all or none.
    pub nodes: Option<u32>,
    /// Those hosts may have different GPU models.
    #[serde(default)]
    pub mixed: bool,
    pub share_mib: Option<u64>,
    pub cpus: Option<u32>,
    pub mem_mib: Option<u64>,
    /// The ID of a reservation of the caller's, whose GPUs to use.
    pub inside: Option<String>,
}

/// A host, or some of its cards: `gpu03` or `gpu03:0,1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct HostCards {
    pub host: String,
    /// Indices; empty for all of them.
    pub cards: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    /// A user. If the lab knows none of that name: whoever uses that host, or holds the reservation with that id.
    Name(String),
    /// Whoever holds these cards, or has a process on them.
    Cards(Vec<HostCards>),
    Everyone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Identity(Identity),
    Status(Box<Status>),
    Reservation(Box<Reservation>),
    Reservations(Vec<Reservation>),
    Job(Box<JobAnswer>),
    Explanation(Box<crate::Explanation>),
    Sent(Sent),
    Names(Vec<String>),
    Inbox(Vec<Mail>),
    Invitation(Invitation),
    Policy(Vec<PolicyEntry>),
    /// The line to paste on the laptop, and what it is.
    Pass {
        pass: String,
        info: PassInfo,
    },
    Passes(Vec<PassInfo>),
    Me(Box<crate::Me>),
    Version(u64),
    Events(crate::Events),
    Health(crate::Health),
    Admin(Box<crate::admin::AdminAnswer>),
    Books(Box<crate::books::BooksAnswer>),
    Checkup(Box<crate::checkup::CheckupAnswer>),
    Done,
}

pub type Reply = Result<Answer, Failure>;

//! Why something waits. Clients match on the kind, or show it in the words given here.

use std::fmt;

use gpushare_crdt::RequestId;
use serde::{Deserialize, Serialize};

use crate::words::{count, list, size};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    /// There is room, and the hosts are agreeing on it.
    Starting { host: String },
    /// The keeper took this host's offer and has had no answer. It may not take another until it has one.
    InDoubt { host: String },
    /// The host that keeps the request is away. The request keeps its place.
    KeeperSilent { host: String },
    /// No host has enough suitable GPUs free. The counts are of suitable GPUs in the lab.
    NoFreeGpus { need: u32, most_free: u32, held: u32, busy: u32, unusable: u32, silent_hosts: Vec<String> },
    /// A process that nobody reserved for is on a card that would do.
    Busy { host: String, index: u32, user: Option<String>, need_mib: Option<u64>, free_mib: Option<u64> },
    /// Enough GPUs are free, but taking them would delay an earlier request.
    Behind { id: RequestId, user: String, host: String },
    /// Every host that would do is silent.
    HostsSilent { hosts: Vec<String> },
    /// No host has such GPUs any more.
    NoSuchGpus,
    /// The cancel is recorded, and this host has not confirmed it.
    Cancelling { host: String },
    /// The command has been told to stop. Its GPUs are held until it has.
    Stopping { by: String },
    /// The command's time is up. It is not stopped, and its GPUs are held until it ends.
    Overrun,
    /// A reason that a newer version has.
    #[serde(other)]
    Other,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Starting { host } => write!(f, "about to start on {host}"),
            Self::InDoubt { host } => write!(f, "{host} offered GPUs and has not confirmed them yet"),
            Self::KeeperSilent { host } => write!(f, "{host}, which keeps this request, is silent"),
            Self::NoFreeGpus { need, most_free, held, busy, unusable, silent_hosts } => {
                match most_free {
                    0 => write!(f, "no suitable GPU is free")?,
                    _ => write!(
                        f,
                        "needs {} on one host, and the most free is {most_free}",
                        count(*need, "GPU")
                    )?,
                }
                let counts =
                    [(held, "held"), (busy, "busy without a reservation"), (unusable, "out of service")];
                let mut parts: Vec<String> =
                    counts.iter().filter(|(n, _)| **n > 0).map(|(n, what)| format!("{n} {what}")).collect();
                if !silent_hosts.is_empty() {
                    parts.push(format!("{} silent", list(silent_hosts)));
                }
                if parts.is_empty() { Ok(()) } else { write!(f, " ({})", parts.join(", ")) }
            }
            Self::Busy { host, index, user, need_mib, free_mib } => {
                write!(f, "{host}:{index} is in use without a reservation")?;
                if let Some(user) = user {
                    write!(f, ", by {user}")?;
                }
                match (need_mib, free_mib) {
                    (Some(need), Some(free)) => write!(f, " ({} needed, {} free)", size(*need), size(*free)),
                    (None, Some(free)) => write!(f, " (all of it needed, {} free)", size(*free)),
                    (_, None) => Ok(()),
                }
            }
            Self::Behind { id, user, host } => {
                write!(f, "the free GPUs on {host} go to {user}'s {id}, ahead in line")
            }
            Self::HostsSilent { hosts } => {
                write!(f, "{} {} silent", list(hosts), if hosts.len() == 1 { "is" } else { "are" })
            }
            Self::NoSuchGpus => write!(f, "no host has such GPUs any more"),
            Self::Cancelling { host } => write!(f, "cancelling; {host} has not confirmed yet"),
            Self::Stopping { by } => write!(f, "cancelled by {by}; waiting for its processes to end"),
            Self::Overrun => write!(f, "its time is up, and its command still runs"),
            Self::Other => write!(f, "a reason that this version of gpushare does not know"),
        }
    }
}

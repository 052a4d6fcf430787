//! What one host is to look at, and what it sees. Nothing here is a judgement.

use std::net::SocketAddr;

use gpushare_api::{checkup::Folder, telemetry::GpuReport};
use gpushare_crdt::{HostId, records::Contact};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Inspection {
    /// Every member, this host included. No other address is connected to.
    pub members: Vec<Contact>,
    pub users: Vec<String>,
    pub visit: Option<Visit>,
}

/// A look at folders, with the rights that a job of this user's would have.
#[derive(Clone, Debug)]
pub struct Visit {
    pub user: String,
    pub folders: Vec<Folder>,
    pub is_typed_here: bool,
    pub may_be_system_account: bool,
}

/// A part that is `None` did not answer in time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub machine: Option<MachineFacts>,
    /// For each user, their uid if they have an account.
    pub uids: Option<Vec<Option<u32>>>,
    /// For each folder, or empty if they were not looked at.
    pub folders: Vec<Sight>,
    pub connections: Option<Connections>,
    pub driver: DriverState,
    pub config_problem: Option<String>,
    /// No daemon runs, and the folder is another account's.
    pub is_config_unread: bool,
    /// The daemon runs without the lab key, whatever its folder holds.
    pub lacks_lab_key: bool,
    /// What `status` says only on that host, each with its next step.
    pub alarms: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineFacts {
    /// The daemon's.
    pub folder: String,
    /// It is the one that root's commands use without `--home`.
    pub is_system_folder: bool,
    /// The process that has the folder locked, which is the daemon.
    pub locked_by: Option<u32>,
    pub is_on_network_disk: bool,
    pub free_mib: Option<u64>,
    /// Why a small file could not be written there.
    pub write_error: Option<String>,
    /// Those that exist.
    pub files: Vec<FileFacts>,
    /// NVIDIA's, as the PCI bus lists them with or without a driver.
    pub cards_on_bus: u32,
    /// The versions of the driver in the kernel, and of the library that a new program would load.
    pub kernel_module: Option<String>,
    pub library: Option<String>,
    /// The daemon's file has been replaced or deleted since it started.
    pub is_replaced: bool,
}

impl MachineFacts {
    pub fn has(&self, role: Role) -> bool {
        self.files.iter().any(|file| file.role == role)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileFacts {
    pub role: Role,
    pub path: String,
    pub mode: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Folder,
    Socket,
    Config,
    LabKey,
    /// The host's key, or the database with jobs' environments.
    Secret,
    Device,
    /// A database, or its log, that the daemon found damaged and kept.
    SetAside,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriverState {
    /// Not yet, or not while the host is drained.
    #[default]
    Unread,
    Working,
    Missing(String),
    Failing(String),
}

impl DriverState {
    pub fn of(report: &GpuReport) -> Self {
        if let GpuReport::NoDriver(why) = report {
            Self::Missing(why.clone())
        } else if let GpuReport::Failed(why) = report {
            Self::Failing(why.clone())
        } else if matches!(report, GpuReport::Cards { .. }) {
            Self::Working
        } else {
            Self::Unread
        }
    }
}

/// What a job would find at a folder's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    Same,
    Another,
    Missing,
    Denied,
    /// It gives an error, as a stale mount does.
    Broken,
    Hung,
    SystemAccount,
    /// The account is missing, or the name service did not say.
    #[serde(other)]
    NoAccount,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    /// Members that it tried, itself included.
    pub tried: u32,
    /// Those of them whose first address did not work.
    pub misses: Vec<Miss>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Miss {
    pub host: HostId,
    pub address: SocketAddr,
    pub barrier: Barrier,
    pub has_other_way: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Barrier {
    Refused,
    NoRoute,
    /// The connection is accepted, and no handshake follows.
    Mute,
    AnotherHost,
    #[serde(other)]
    NoAnswer,
}

//! Where a daemon keeps its state, and where clients look for it.

use std::{
    env, fs, io,
    os::{
        fd::AsRawFd,
        linux::net::SocketAddrExt,
        unix::{
            fs::PermissionsExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::{
        socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket},
        stat::Mode,
        statfs::{FsType, statfs},
    },
    unistd::{gethostname, getuid},
};

use crate::Failure;

const SYSTEM_HOME: &str = "/var/lib/gpushare";
const SOCKET: &str = "socket";
const SHARED_SOCKET: &str = "gpushare";
const LAST_FAILURE: &str = "last-failure.json";

/// One daemon's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(pub PathBuf);

impl Home {
    pub fn system() -> Self {
        Self(SYSTEM_HOME.into())
    }

    /// The folder for a daemon that this account starts without naming one. It is always on a local disk.
    pub fn usual() -> Self {
        if getuid().is_root() {
            return Self::system();
        }
        let state = user_folder("XDG_STATE_HOME", ".local/state").filter(|state| !is_on_network_disk(state));
        match (state, gethostname()) {
            (Some(state), Ok(host)) => Self(state.join("gpushare").join(host)),
            _ => Self(format!("/var/tmp/gpushare-{}", getuid()).into()),
        }
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        self.with_socket_path(|path| UnixStream::connect(path))
    }

    /// Connecting blocks once a frozen listener's backlog is full. With no patience, the stream never blocks.
    pub fn connect_within(&self, patience: Duration) -> io::Result<UnixStream> {
        self.with_socket_path(|path| connect_to(&UnixAddr::new(path)?, patience))
    }

    pub fn bind(&self) -> io::Result<UnixListener> {
        self.with_socket_path(|path| UnixListener::bind(path))
    }

    /// Why a daemon that nobody watched has ended, for `up` and for whoever then looks for it.
    pub fn last_failure(&self) -> Option<Failure> {
        serde_json::from_slice(&fs::read(self.0.join(LAST_FAILURE)).ok()?).ok()
    }

    /// The log has it too, so nothing is lost if this fails.
    pub fn note_failure(&self, failure: &Failure) {
        let file = self.0.join(LAST_FAILURE);
        fs::remove_file(&file).ok();
        // Never through a link: the failure may be that the folder is another's.
        if let Ok(made) = fs::File::create_new(&file) {
            serde_json::to_writer(&made, failure).ok();
            made.set_permissions(PermissionsExt::from_mode(0o644)).ok();
        }
    }

    pub fn forget_last_failure(&self) {
        fs::remove_file(self.0.join(LAST_FAILURE)).ok();
    }

    /// A socket's path may have about 100 bytes, so a deeper folder is reached through a descriptor.
    fn with_socket_path<T>(&self, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        if self.socket().as_os_str().len() < 100 {
            return action(&self.socket());
        }
        let folder = open(&self.0, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        action(format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).as_ref())
    }
}

/// Where a daemon without root also listens when it was given no folder, so that other users can find it.
pub fn shared_socket() -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(SHARED_SOCKET)
}

pub(crate) fn connect_shared(patience: Duration) -> io::Result<UnixStream> {
    connect_to(&UnixAddr::new_abstract(SHARED_SOCKET.as_bytes())?, patience)
}

fn connect_to(address: &UnixAddr, patience: Duration) -> io::Result<UnixStream> {
    let stream =
        UnixStream::from(socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?);
    // Linux applies the time limit for writing to connecting too.
    if patience.is_zero() { stream.set_nonblocking(true) } else { stream.set_write_timeout(Some(patience)) }?;
    loop {
        match connect(stream.as_raw_fd(), address) {
            Err(Errno::EINTR) => {}
            connected => return Ok(connected.map(|()| stream)?),
        }
    }
}

/// An XDG folder: the variable's value, or `fallback` under the home folder.
pub fn user_folder(variable: &str, fallback: &str) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    absolute(variable).or_else(|| Some(absolute("HOME")?.join(fallback)))
}

/// Whether the path, or the nearest folder above it that exists, is on a file system that hosts share.
pub fn is_on_network_disk(path: &Path) -> bool {
    // NFS, SMB, SMB2, CIFS, AFS (two kinds), Ceph, Lustre, GPFS, BeeGFS.
    const SHARED: [u32; 10] = [
        0x6969,
        0x517b,
        0xfe53_4d42,
        0xff53_4d42,
        0x5346_414f,
        0x6b41_4653,
        0x00c3_6400,
        0x0bd0_0bd0,
        0x4750_4653,
        0x1983_0326,
    ];
    let found = path.ancestors().find_map(|folder| statfs(folder).ok());
    found.is_some_and(|disk| SHARED.iter().any(|&magic| disk.filesystem_type() == FsType(magic as _)))
}

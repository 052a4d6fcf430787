//! One host: its folder, its port and its daemon.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::{Child, ExitStatus},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::net::TcpSocket;

use crate::{Cli, Lab, binary, eventually, eventually_some, gpus_xml, network::Namespace};

/// A host whose daemon has not been started yet.
#[must_use]
pub struct Setup {
    name: String,
    folder: PathBuf,
    /// Bound and never listening, so that nothing else takes the port while the daemon is down.
    ports: Vec<TcpSocket>,
    gpus_from: Option<PathBuf>,
    environment: Vec<(OsString, OsString)>,
    launcher: Vec<OsString>,
    flags: String,
    /// Starts the binary in the host's own network namespace, if it has one.
    entrance: Vec<OsString>,
    lab: Lab,
}

impl Setup {
    pub(crate) fn new(lab: Lab, name: &str) -> Self {
        let (folder, ports) = (lab.new_folder(name), vec![hold_a_port()]);
        Self {
            name: name.into(),
            folder,
            ports,
            gpus_from: None,
            environment: Vec::new(),
            launcher: Vec::new(),
            // So that a test goes the same way for root as for anyone else.
            flags: "--allow-system-jobs".into(),
            entrance: Vec::new(),
            lab,
        }
    }

    /// This many idle cards. Without this or [`Self::gpus_from`], the daemon uses NVML.
    pub fn gpus(self, count: u32) -> Self {
        let file = self.folder.join("gpus.xml");
        fs::write(&file, gpus_xml(count)).unwrap();
        self.gpus_from(file)
    }

    pub fn gpus_from(self, file: impl Into<PathBuf>) -> Self {
        Self { gpus_from: Some(file.into()), ..self }
    }

    /// Its `config.toml`.
    pub fn config(self, text: &str) -> Self {
        fs::create_dir_all(self.home()).unwrap();
        let file = self.home().join("config.toml");
        fs::write(&file, text).unwrap();
        fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        self
    }

    /// For the daemon only.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// For the daemon only. See [`Cli::launcher`].
    pub fn launcher(self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { launcher: words.into_iter().map(Into::into).collect(), ..self }
    }

    /// The daemon's flags, in place of `--allow-system-jobs`.
    pub fn flags(self, flags: &str) -> Self {
        Self { flags: flags.into(), ..self }
    }

    /// Gives the daemon and its jobs mounts of their own, which this shell script sets up. It needs root.
    pub fn mounting(self, script: &str) -> Self {
        let words =
            ["unshare", "--mount", "sh", "-ec", &format!("{script}\nexec \"$0\" \"$@\"")].map(OsString::from);
        self.launcher(words.into_iter().chain([binary().into()]))
    }

    /// Puts the daemon and its commands in a namespace, where the daemon listens as it does by default.
    pub(crate) fn inside(self, namespace: &Namespace) -> Self {
        let entrance = namespace.entrance(binary());
        Self { ports: Vec::new(), launcher: entrance.clone(), entrance, ..self }
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    pub fn address(&self) -> SocketAddr {
        self.ports.last().expect("this host is not on loopback").local_addr().unwrap()
    }

    /// The command that starts its daemon, for a test that expects it to be refused.
    pub fn daemon(&self) -> Cli {
        let words = format!("daemon --name {} {}", self.name, self.flags);
        let mut cli = self.lab.cli(&words).env("GPUSHARE_HOME", self.home()).launcher(&self.launcher);
        if self.entrance.is_empty() {
            cli = cli.arg("--listen").arg(self.address().to_string());
        }
        if let Some(file) = &self.gpus_from {
            cli = cli.arg("--gpus-from").arg(file);
        }
        self.environment.iter().fold(cli, |cli, (name, value)| cli.env(name, value))
    }

    /// Founds the lab or joins it, and waits until the daemon serves.
    #[track_caller]
    pub fn start(self) -> Daemon {
        let invite = self.lab.invite_for(&self.home());
        self.start_with(invite.as_deref())
    }

    #[track_caller]
    pub fn start_with(self, invite: Option<&str>) -> Daemon {
        let cli = invite.into_iter().fold(self.daemon(), |cli, invite| cli.arg("--join").arg(invite));
        let mut daemon = Daemon { process: None, setup: self };
        daemon.launch(cli);
        daemon
    }
}

/// Bound and never listening, so that only a server that is told of the port takes it.
pub fn hold_a_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket
}

/// A host whose daemon has been started. Dropping it kills the daemon.
pub struct Daemon {
    process: Option<Child>,
    setup: Setup,
}

impl Daemon {
    pub fn name(&self) -> &str {
        &self.setup.name
    }

    pub fn lab(&self) -> &Lab {
        &self.setup.lab
    }

    pub fn home(&self) -> PathBuf {
        self.setup.home()
    }

    pub fn address(&self) -> SocketAddr {
        self.setup.address()
    }

    pub fn gpus_file(&self) -> &Path {
        self.setup.gpus_from.as_ref().expect("this host uses NVML")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.as_ref().expect("the daemon is not running").id() as i32)
    }

    /// All that the daemon has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.setup.folder.join("log")).unwrap()).into()
    }

    /// A command on this host. `words` are split at spaces.
    pub fn cli(&self, words: &str) -> Cli {
        self.lab().cli(words).env("GPUSHARE_HOME", self.home()).launcher(&self.setup.entrance)
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.cli("status").json()
    }

    /// A host's entry in this one's status, or null.
    #[track_caller]
    pub fn view_of(&self, host: &str) -> Value {
        entry(&self.status(), host).cloned().unwrap_or_default()
    }

    /// Every card that this host sees in the lab.
    #[track_caller]
    pub fn gpus(&self) -> Vec<Value> {
        let status = self.status();
        status["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|host| host["gpus"].as_array().unwrap())
            .cloned()
            .collect()
    }

    /// Waits until it hears exactly this many hosts directly, itself included.
    #[track_caller]
    pub fn wait_for_hosts(&self, count: usize) {
        eventually(&format!("{} sees {count} hosts up", self.name()), || {
            let heard = |host: &&Value| host["state"] == "up" && host["relayed"] == false;
            self.status()["hosts"].as_array().unwrap().iter().filter(heard).count() == count
        });
    }

    /// Waits until it sees exactly this many cards in `state` in the lab.
    #[track_caller]
    pub fn wait_for_gpus(&self, state: &str, count: usize) {
        eventually(&format!("{} sees {count} GPUs {state}", self.name()), || {
            self.gpus().iter().filter(|gpu| gpu["state"] == state).count() == count
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Asks it to stop, and waits until it has.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        let process = self.process.as_mut().unwrap();
        let status = eventually_some("the daemon stops", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    /// Kills it if it is running, starts it again and waits until it serves.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.launch(self.setup.daemon());
    }

    /// Starts it again, and does not wait.
    pub fn begin_again(&mut self) {
        self.kill();
        self.spawn(self.setup.daemon());
    }

    /// Gives it another port, from its next start.
    pub fn move_address(&mut self) {
        self.setup.ports.push(hold_a_port());
    }

    fn spawn(&mut self, cli: Cli) {
        let log = File::options().create(true).append(true).open(self.setup.folder.join("log")).unwrap();
        self.process = Some(cli.command().stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    #[track_caller]
    fn launch(&mut self, cli: Cli) {
        self.spawn(cli);
        eventually(&format!("{} serves", self.name()), || {
            let ended = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(ended, None, "the daemon of {} has ended", self.name());
            let asked = self.cli("status --json").run();
            asked.status.success()
                && entry(&asked.json(), self.name()).is_some_and(|host| host["state"] != "silent")
        });
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

fn entry<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    status["hosts"].as_array()?.iter().find(|host| host["name"] == name)
}

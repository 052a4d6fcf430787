//! Running `gpushare`, in an environment that holds nothing of the developer's.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Lab, binary, eventually_some, lab::MARK};

/// A command that has not been started yet.
#[must_use]
#[derive(Clone)]
pub struct Cli {
    lab: Lab,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    uid: Option<u32>,
    launcher: Vec<OsString>,
}

impl Cli {
    pub(crate) fn new(lab: Lab, words: &str) -> Self {
        let arguments = words.split_whitespace().map(Into::into).collect();
        Self { lab, arguments, environment: Vec::new(), uid: None, launcher: Vec::new() }
    }

    /// Adds one argument, which may hold spaces.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Acts as this user, with `--as`.
    pub fn user(mut self, name: &str) -> Self {
        self.arguments.splice(..0, ["--as".into(), name.into()]);
        self
    }

    /// Really runs as another account. See [`crate::is_root`].
    pub fn uid(self, uid: u32) -> Self {
        Self { uid: Some(uid), ..self }
    }

    /// Starts these words in place of the binary, if there are any: a copy of it, or a wrapper and the binary.
    pub fn launcher(self, words: &[OsString]) -> Self {
        Self { launcher: words.into(), ..self }
    }

    /// For a test that sets up input and output itself. What it starts is still ended with the lab.
    pub fn command(&self) -> Command {
        let usual = || self.uid.map_or_else(binary, |_| self.lab.public_binary().into());
        let mut command = Command::new(self.launcher.first().map_or_else(usual, Into::into));
        command
            .args(self.launcher.iter().skip(1))
            .args(&self.arguments)
            .current_dir(self.lab.folder())
            .env_clear()
            .envs([("PATH", "/usr/local/bin:/usr/bin:/bin"), ("TZ", "UTC"), ("RUST_BACKTRACE", "1")])
            .envs([("HOME", self.lab.folder()), (MARK, self.lab.folder())])
            .envs(self.environment.iter().cloned())
            .stdin(Stdio::null());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }

    pub fn spawn(self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(self.lab.folder()).unwrap());
        let appending = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let child = self.command().stdout(appending(&stdout)).stderr(appending(&stderr)).spawn().unwrap();
        let words: Vec<_> = self.arguments.iter().map(|word| word.to_string_lossy()).collect();
        Running { line: format!("`gpushare {}`", words.join(" ")), child, stdout, stderr, _lab: self.lab }
    }

    #[track_caller]
    pub fn run(self) -> Finished {
        self.spawn().wait()
    }

    /// Runs it, demands success, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.run().ok()
    }

    /// Runs it, demands this exit status, and returns its standard error.
    #[track_caller]
    pub fn fails(self, status: i32) -> String {
        self.run().fails(status)
    }

    /// Runs it with `--json`, demands success, and returns the value.
    #[track_caller]
    pub fn json(mut self) -> Value {
        let end = self.arguments.iter().position(|word| word == "--").unwrap_or(self.arguments.len());
        self.arguments.insert(end, "--json".into());
        self.run().json()
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    _lab: Lab,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended: {}", self.line, self.stderr());
        kill(self.pid(), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = eventually_some(&format!("{} ends", self.line), || self.child.try_wait().unwrap());
        Finished { line: self.line.clone(), status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {} printed\n{}{}", self.line, self.stdout(), self.stderr());
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> String {
        self.demand(0);
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, status: i32) -> String {
        self.demand(status);
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> Value {
        self.demand(0);
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{} did not print one JSON value ({error}):\n{}", self.line, self.stdout),
        }
    }

    #[track_caller]
    fn demand(&self, status: i32) {
        assert_eq!(self.status.code(), Some(status), "{} printed\n{}{}", self.line, self.stdout, self.stderr);
    }
}

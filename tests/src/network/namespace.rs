//! A network namespace with no name and no mount. It lasts as long as the processes in it, and those end with
//! the test, even one that is killed.

use std::{
    ffi::OsString,
    io::{Read, Write},
    process::{Child, Command, Stdio},
};

use nix::unistd::geteuid;

/// `ip` and `nft` are not on an ordinary account's path.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) struct Namespace {
    /// A `cat`, which ends when its input does.
    holder: Child,
}

impl Namespace {
    /// Without root it comes with a user namespace, in which this account is root.
    pub fn new() -> Result<Self, String> {
        let mut unshare = Command::new("unshare");
        if !geteuid().is_root() {
            unshare.args(["--user", "--map-root-user"]);
        }
        Self::hold(unshare)
    }

    /// Another, which this one may give interfaces to.
    pub fn sibling(&self) -> Result<Self, String> {
        let mut unshare = Command::new("nsenter");
        unshare.args(self.nsenter_flags()).arg("unshare");
        Self::hold(unshare)
    }

    fn hold(mut unshare: Command) -> Result<Self, String> {
        let mut holder = start(unshare.args(["--net", "cat"]))?;
        // Until `cat` echoes, the process may still be in this machine's namespace, and must not be entered.
        let sent = holder.stdin.as_mut().unwrap().write_all(b"\n");
        match sent.and_then(|()| holder.stdout.as_mut().unwrap().read_exact(&mut [0])) {
            Ok(()) => Ok(Self { holder }),
            Err(error) => finish(holder).and(Err(error.to_string())),
        }
    }

    /// What `ip` knows it by.
    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    fn nsenter_flags(&self) -> Vec<String> {
        let user = if geteuid().is_root() { "" } else { "--user --preserve-credentials" };
        format!("--target {} --net {user}", self.pid()).split_whitespace().map(Into::into).collect()
    }

    /// The words that run `program` in here, to be killed when the thread that started it ends.
    pub fn entrance(&self, program: impl Into<OsString>) -> Vec<OsString> {
        let mut words = vec![OsString::from("nsenter")];
        words.extend(self.nsenter_flags().into_iter().map(Into::into));
        words.extend(["setpriv".into(), "--pdeathsig=KILL".into(), program.into()]);
        words
    }

    /// Runs `ip` commands, one on each line.
    pub fn ip(&self, lines: &str) -> Result<String, String> {
        self.run("ip", &["-batch", "-"], lines)
    }

    /// Runs `nft` commands as one transaction.
    pub fn nft(&self, lines: &str) -> Result<String, String> {
        self.run("nft", &["-f", "-"], lines)
    }

    fn run(&self, program: &str, arguments: &[&str], lines: &str) -> Result<String, String> {
        let words = self.entrance(program);
        let mut child = start(Command::new(&words[0]).args(&words[1..]).args(arguments))?;
        let _failure_shows_in_its_status = writeln!(child.stdin.as_mut().unwrap(), "{lines}");
        finish(child)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}

fn start(command: &mut Command) -> Result<Child, String> {
    command.env("PATH", PATH).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().map_err(|error| format!("{}: {error}", command.get_program().display()))
}

/// What it printed, or its first complaint.
fn finish(child: Child) -> Result<String, String> {
    let output = child.wait_with_output().map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("it failed").into()),
    }
}

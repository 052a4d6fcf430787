//! What keeps the daemon running: a systemd service where one will last, and otherwise nothing.

use std::{
    env, fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_api::{Failure, FailureKind};
use gpushare_daemon::{accounts::user_name, folder::launch::Manner};
use nix::unistd::geteuid;

use super::{
    POLL,
    place::Place,
    process::{THIS_BINARY, have_same_contents},
    unit::{Unit, output_of},
};

const PUBLIC_BINARY: &str = "/usr/local/bin/gpushare";
/// For a user's service manager to start, once the user lingers.
const MANAGER_TIME: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Manager<'a> {
    /// The unit and its text. Without them the daemon is a detached process.
    pub service: Option<(&'a Unit, String)>,
    /// What the person should know of the choice.
    pub notes: Vec<String>,
    /// Making it took a change to this machine.
    pub has_changed: bool,
}

impl<'a> Manager<'a> {
    pub fn choose(place: &Place, unit: Option<&'a Unit>, asked: Option<Manner>) -> Result<Self, Failure> {
        let mut manager = Self::default();
        let insists = asked == Some(Manner::Service);
        let unit = match unit {
            None if insists => {
                return Err(FailureKind::Failed
                    .because("systemd does not run here, so there can be no service", "use `--detached`"));
            }
            None => return Ok(manager.detached("systemd does not run here")),
            Some(_) if asked == Some(Manner::Detached) => {
                return Ok(manager.detached("`gpushare up --service` would change that"));
            }
            Some(_) if place.is_named && !insists => {
                return Ok(manager.detached("with --home, that takes `gpushare up --service`"));
            }
            Some(unit) => unit,
        };
        if unit.is_users {
            match manager.linger() {
                Ok(()) => {}
                Err(how) if insists => manager
                    .notes
                    .push(format!("The service and its jobs will be killed at your last logout: {how}.")),
                Err(how) => {
                    let why = format!("a service would be killed at your last logout, with its jobs; {how}");
                    return Ok(manager.detached(&format!("{why}, and then run `gpushare up` again")));
                }
            }
            match manager.reach(unit) {
                Ok(()) => {}
                Err(failure) if insists => return Err(failure),
                Err(failure) => return Ok(manager.detached(&failure.cause)),
            }
        }
        let binary = manager.binary_for(unit)?;
        Ok(Self { service: Some((unit, unit.text(place, &binary)?)), ..manager })
    }

    fn detached(mut self, why: &str) -> Self {
        self.notes.push(format!("Nothing starts it again after a crash or a reboot: {why}."));
        self
    }

    /// Has the user's services run from boot and outlast their logins, or says how to get that.
    fn linger(&mut self) -> Result<(), String> {
        let user = user_name(geteuid().as_raw());
        let loginctl = |words: &[&str]| output_of(Command::new("loginctl").args(words).arg(&user));
        if loginctl(&["show-user", "--property=Linger"]).is_ok_and(|said| said.trim() == "Linger=yes") {
            return Ok(());
        }
        loginctl(&["enable-linger"]).map_err(|_| format!("ask root for `loginctl enable-linger {user}`"))?;
        self.has_changed = true;
        self.notes.push(format!(
            "Lingering is now on for {user}, so that the service starts at boot and outlasts your logins."
        ));
        Ok(())
    }

    fn reach(&self, unit: &Unit) -> Result<(), Failure> {
        let began = Instant::now();
        loop {
            match unit.state() {
                Err(_) if self.has_changed && began.elapsed() < MANAGER_TIME => sleep(10 * POLL),
                state => return state.map(drop),
            }
        }
    }

    /// Root's service must not run a file that a user can replace, and every user needs the command.
    fn binary_for(&mut self, unit: &Unit) -> Result<PathBuf, Failure> {
        let refuse = |error: io::Error| {
            FailureKind::Failed.because(
                format!("this binary cannot be put in {PUBLIC_BINARY} ({error})"),
                "put it where only root can write and every user can read, and run it from there",
            )
        };
        let (own, public) = (env::current_exe().map_err(refuse)?, Path::new(PUBLIC_BINARY));
        let is_fit =
            |path: &Path| fs::metadata(path).is_ok_and(|found| found.uid() == 0 && found.mode() & 0o023 == 1);
        if unit.is_users || own == public || own.ancestors().all(is_fit) {
            return Ok(own);
        }
        if !have_same_contents(Path::new(THIS_BINARY), public) {
            let draft = public.with_extension("new");
            fs::copy(THIS_BINARY, &draft)
                .and_then(|_| fs::set_permissions(&draft, PermissionsExt::from_mode(0o755)))
                .and_then(|()| fs::rename(&draft, public))
                .map_err(refuse)?;
            self.has_changed = true;
            self.notes
                .push(format!("The binary was copied to {PUBLIC_BINARY}, for the service and all users."));
        }
        Ok(public.into())
    }
}

use gpushare_api::{Call, FailureKind, Identity, Kind, Reservation, State, packed::Packed, words};
use gpushare_runner::files::JobFiles;
use serde::Serialize;

use super::up::{place::Place, process::Daemon, unit::Unit};
use crate::{exit::Done, output::Line, session::Session, views::lists};

/// Stop this host's daemon, and keep it from starting at boot
#[derive(clap::Args)]
#[command(after_help = "\
Jobs go on running and reservations stand, and `gpushare up` takes them up again. The
host stays a member, and shows as silent. For maintenance, `gpushare drain` it first.

Example:
  sudo gpushare down")]
pub struct Args {}

#[derive(Default, Serialize)]
struct Report {
    changed: bool,
    /// Jobs whose supervisors are alive, which is known even if the daemon did not answer.
    jobs_running: u32,
    /// What holds this host's GPUs. Null if the daemon did not say, like the next.
    active: Option<Vec<Reservation>>,
    /// Requests that it keeps, which cannot start until it is back.
    waiting: Option<u32>,
}

pub fn run(Args {}: Args, session: &mut Session) -> Done {
    let place = Place::of(session)?;
    if place.is_served_by_root() {
        let next_step = "stop it with `sudo gpushare down`";
        return Err(FailureKind::Forbidden.because("this host's daemon is root's", next_step).into());
    }
    let _turn = place.home.0.is_dir().then(|| place.take_turn()).transpose()?;
    let mut report = Daemon::find(&place.home).and_then(|_| work_of(&place)).unwrap_or_default();
    let unit = Unit::of(&place);
    let was_running = place.stop_daemon(unit.as_ref())?;
    let was_installed = unit.as_ref().map(Unit::remove).transpose()?.unwrap_or(false);
    place.folder().forget_last_run();
    report.changed = was_running || was_installed;
    report.jobs_running = JobFiles { home: place.home.0.clone() }.running().len() as u32;

    let headline = match (was_running, was_installed) {
        (true, true) => "The daemon has stopped, and will not start at boot.".into(),
        (true, false) => "The daemon has stopped.".into(),
        (false, true) => "The daemon was not running, and now will not start at boot.".into(),
        (false, false) => format!("No daemon is running in {}.", place.home.0.display()),
    };
    session.show(&report, |report| [vec![Line::from(headline)], report.lines()].concat())
}

fn work_of(place: &Place) -> Option<Report> {
    let mut client = place.client();
    let Identity { host, .. } = client.ask(Call::Identify).ok()?;
    let queue: Vec<Reservation> = client.ask(Call::Queue { user: None }).ok()?;
    let (active, waiting): (Vec<_>, Vec<_>) = queue.into_iter().partition(|work| work.state == State::Active);
    let is_here =
        |work: &Reservation| work.kind != Kind::Array && work.gpus.iter().any(|gpu| gpu.host == host);
    Some(Report {
        active: Some(active.into_iter().filter(is_here).collect()),
        waiting: Some(waiting.iter().filter(|work| work.keeper == host).count() as u32),
        ..Report::default()
    })
}

impl Report {
    fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<Line> = Vec::new();
        match self.active.as_deref() {
            Some([]) => lines.push("Nothing runs or is held on its GPUs.".into()),
            Some(active) => {
                lines.push("These go on, and `gpushare up` takes them up again:".into());
                lines.extend(lists::queue(Packed::of(active.to_vec())));
            }
            None if self.jobs_running > 0 => {
                let jobs = words::count(self.jobs_running, "job");
                lines.push(format!("Still running here: {jobs}, for `gpushare up` to take up again.").into());
            }
            None => {}
        }
        if let Some(waiting @ 1..) = self.waiting {
            let requests = words::count(waiting, "waiting request");
            lines.push(format!("This host keeps {requests}, which cannot start until it is back.").into());
        }
        lines
    }
}

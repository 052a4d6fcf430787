//! Simulated supervisors. They outlive their daemon, and not the power.

use gpushare_api::FailureKind;
use gpushare_core::{CommandLoad, Exit, Go, Input, JobNews, JobOrder, Launch};
use gpushare_crdt::{
    OfferId,
    records::{Cause, Obstacle},
};

use super::{Event, Observation, World};

const CHECK_MS: u64 = 3;
/// Each host finds another port free, so that parts which do not agree on one are noticed.
const FIRST_PORT: u16 = 29_500;

#[derive(Clone, Debug)]
pub struct Supervisor {
    launch: Box<Launch>,
    life: Life,
}

#[derive(Clone, Debug, PartialEq)]
enum Life {
    Checked,
    Running {
        pid: u32,
        is_stopping: bool,
    },
    /// With `is_synced`, since no daemon heard it, its word survives a power loss.
    Ended {
        exit: Exit,
        is_synced: bool,
    },
}

impl Supervisor {
    /// At worst, nothing on the disk shows that the job had started.
    pub(super) fn lose_power(&mut self) {
        if !matches!(self.life, Life::Ended { is_synced: true, .. }) {
            self.life = Life::Checked;
        }
    }
}

impl World {
    pub(super) fn order_job(&mut self, host: usize, order: JobOrder) {
        let machine = &mut self.hosts[host];
        let Some(daemon) = &mut machine.daemon else { return };
        match order {
            JobOrder::Check(launch) => {
                let (offer, program) = (launch.attempt.offer, launch.command.words[0].to_string());
                let result = match machine.missing_programs.contains(&program) {
                    true => Err(Obstacle::NoProgram),
                    false => Ok(launch.command.tasks_per_node.map(|_| FIRST_PORT + host as u16)),
                };
                if result.is_ok() {
                    machine.supervisors.insert(offer, Supervisor { launch, life: Life::Checked });
                }
                let (daemon, input) = (daemon.serial, Input::Job(JobNews::Checked { offer, result }));
                self.schedule(self.now + CHECK_MS, Event::Input { host, daemon, input });
            }
            JobOrder::Follow { attempt, go } => {
                daemon.followed.insert(attempt.offer);
                let life = machine.supervisors.get(&attempt.offer).map(|known| known.life.clone());
                let exit = match (life, go) {
                    (Some(Life::Running { .. }), _) => return,
                    (Some(Life::Checked), Some(go)) => return self.start_job(host, attempt.offer, go),
                    (Some(Life::Ended { exit, .. }), _) => exit,
                    _ => Exit { cause: Some(Cause::NotStarted), ..Exit::default() },
                };
                self.give(host, Input::Job(JobNews::Ended { offer: attempt.offer, exit }));
            }
            JobOrder::Stop { attempt, .. } => {
                if let Some(Supervisor { life: Life::Running { pid, is_stopping }, .. }) =
                    machine.supervisors.get_mut(&attempt.offer)
                {
                    *is_stopping = true;
                    self.observations.push_back(Observation::StopJob { pid: *pid });
                }
            }
            JobOrder::Forget(attempt) => machine
                .supervisors
                .retain(|&offer, known| offer != attempt.offer || matches!(known.life, Life::Running { .. })),
            JobOrder::Ask { query, .. } => {
                let reply =
                    Err(FailureKind::NotFound.because("a simulated job has no files", "ask a real one"));
                self.give(host, Input::Job(JobNews::Answer { query, reply }));
            }
            JobOrder::Measure(commands) => {
                let loads =
                    commands.into_iter().map(|(id, _)| CommandLoad { id, cpu_percent: 100, ram_mib: 1024 });
                self.give(host, Input::Job(JobNews::Measured(loads.collect())));
            }
            JobOrder::CopySnapshot { .. } | JobOrder::Tidy { .. } => {}
        }
    }

    fn start_job(&mut self, host: usize, offer: OfferId, go: Box<Go>) {
        let pid = self.start_process(host);
        if let Some(supervisor) = self.hosts[host].supervisors.get_mut(&offer) {
            supervisor.life = Life::Running { pid, is_stopping: false };
            self.observations.push_back(Observation::JobStarted {
                host,
                pid,
                launch: supervisor.launch.clone(),
                go,
            });
        }
    }

    /// The job's processes end with this status, if they still run.
    pub fn end_job(&mut self, host: usize, pid: u32, status: i32) {
        self.end_process(host, pid);
        let machine = &mut self.hosts[host];
        let is_it = |life: &Life| matches!(*life, Life::Running { pid: running, .. } if running == pid);
        let running = machine.supervisors.iter_mut().find(|(_, known)| is_it(&known.life));
        let Some((&offer, supervisor)) = running else { return };
        let is_heard = machine.daemon.as_mut().is_some_and(|daemon| daemon.followed.remove(&offer));
        let was_unprompted = matches!(supervisor.life, Life::Running { is_stopping: false, .. });
        let exit = Exit { status: Some(status), was_unprompted, ..Exit::default() };
        supervisor.life = Life::Ended { exit: exit.clone(), is_synced: !is_heard };
        if is_heard {
            self.give(host, Input::Job(JobNews::Ended { offer, exit }));
        }
    }
}

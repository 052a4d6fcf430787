//! Acts a script out: first its work and its faults, then a calm in which the lab must recover.

mod aftermath;
mod books;
mod fates;
mod faults;
mod health;
mod jobs;
mod notices;
mod people;
mod rogue;
mod seeds;
mod story;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use gpushare_api::{Call, admin::AdminCall, policy};
use gpushare_core::{CallId, Tuning};
use gpushare_crdt::records::Setting;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
pub use seeds::play_seeds;
pub use story::{Mark, Story};

use crate::{
    checks::{Judge, Lease, Promise, Run, Verdict, Violation},
    script::{Action, Host, Script},
    world::{Observation, Traffic, World, root},
};

/// In scale with a script's other times.
const COOLDOWN_SECONDS: u64 = 2;
const ALARM_SECONDS: u64 = 10;

/// How a run went.
#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    pub story: Story,
    pub leases: Vec<Lease>,
    /// Every process that a job became.
    pub runs: Vec<Run>,
    pub traffic: Traffic,
    /// When the faults stopped, and when the run did.
    pub calm_at: u64,
    pub ended_at: u64,
    /// Hosts for which some promises could not be checked.
    pub excused_hosts: usize,
}

/// Something to be done at a set time.
#[derive(Clone, Debug)]
enum Chore {
    Act(Action),
    Mend(faults::Mend),
    EndCommand(String),
    EndJob {
        pid: u32,
        status: i32,
    },
    ReadEvents,
    /// Once the grants of the same moment have been seen.
    JudgeRefusal {
        name: String,
        asked_at: u64,
        failure: Box<gpushare_api::Failure>,
        gpus: Vec<usize>,
    },
}

struct Stage<'a> {
    script: &'a Script,
    progress: &'a mut dyn FnMut(u64),
    world: World,
    judge: Judge,
    story: Story,
    rng: ChaCha8Rng,
    /// By time, then in the order added.
    agenda: BTreeMap<(u64, u64), Chore>,
    chores_added: u64,
    questions: BTreeMap<CallId, people::Question>,
    /// The pid of each command that has been typed and has not ended.
    commands: BTreeMap<String, u32>,
    /// The pid of the work that a holder runs by hand, by reservation and host.
    work: BTreeMap<(String, usize), u32>,
    faults: faults::Faults,
    fates: fates::Fates,
    rogue: rogue::Rogue,
    following: notices::Following,
}

pub fn play(script: &Script) -> Report {
    play_with_progress(script, &mut |_| {})
}

/// `progress` is given the simulation's time, again and again.
pub fn play_with_progress(script: &Script, progress: &mut dyn FnMut(u64)) -> Report {
    let usual = Tuning::default();
    let tuning = Tuning {
        epoch_changes: script.epoch_changes.unwrap_or(usual.epoch_changes),
        ended_kept: script.ended_kept.unwrap_or(usual.ended_kept),
        ..usual
    };
    let mut world = World::new(script.seed, &script.gpus, tuning);
    world.form_lab(script.gpus.len() - script.late_hosts);
    let times = [
        (policy::UNRESERVED_COOLDOWN, Some(COOLDOWN_SECONDS)),
        (policy::JOBS_LOST_AFTER, script.lost_after_seconds),
        (policy::ALARM_SILENCE, script.notices.then_some(ALARM_SECONDS)),
        (policy::IDLE_AFTER, script.idle_seconds),
        (policy::IDLE_GRACE, script.idle_seconds),
    ];
    let settings =
        times.into_iter().filter_map(|(key, seconds)| Some((key.into(), Setting::Seconds(seconds?))));
    world.call(0, root(), None, Call::SetPolicies(settings.collect()));
    if script.notices {
        notices::set_up_users(&mut world);
    }
    world.run_for(100);
    (world.is_tapped, world.is_watched) = (true, true);
    let mut stage = Stage {
        script,
        progress,
        story: Story::new(world.now),
        world,
        judge: Judge::new(script.gpus.len(), script.idle_seconds),
        rng: ChaCha8Rng::seed_from_u64(!script.seed),
        agenda: BTreeMap::new(),
        chores_added: 0,
        questions: BTreeMap::new(),
        commands: BTreeMap::new(),
        work: BTreeMap::new(),
        faults: faults::Faults::default(),
        fates: fates::Fates::default(),
        rogue: rogue::Rogue::default(),
        following: notices::Following::default(),
    };
    if script.notices {
        stage.read_events();
    }
    if let Some(Host(rogue)) = script.rogue {
        stage.retire(rogue);
    }
    for event in &script.events {
        stage.after(event.at, Chore::Act(event.action.clone()));
    }
    let last_event = stage.agenda.keys().next_back().map_or(stage.world.now, |(at, _)| *at);
    let calm_at = last_event + 1000;
    let verdict =
        catch_unwind(AssertUnwindSafe(|| stage.run_until(calm_at).and_then(|()| stage.demand_progress())))
            .unwrap_or_else(|_| Err(Promise::NoPanic.broken("the panic's own message is above".into())));
    Report {
        verdict,
        calm_at,
        ended_at: stage.world.now,
        traffic: stage.world.traffic,
        excused_hosts: stage.judge.mishaps.iter().filter(|mishaps| mishaps.is_excused).count(),
        story: stage.story,
        leases: stage.judge.leases,
        runs: stage.judge.runs,
    }
}

impl Stage<'_> {
    fn after(&mut self, seconds: f64, chore: Chore) {
        self.chores_added += 1;
        self.agenda
            .insert((self.world.now.saturating_add((seconds * 1000.0) as u64), self.chores_added), chore);
    }

    fn tell(&mut self, text: String) {
        self.story.tell(self.world.now, text);
    }

    fn run_until(&mut self, until: u64) -> Verdict {
        loop {
            (self.progress)(self.world.now);
            let next_chore = self.agenda.keys().next().map(|(at, _)| *at).filter(|&at| at <= until);
            if let Some(observation) = self.world.observe(next_chore.unwrap_or(until)) {
                self.observed(observation)?;
            } else if let Some((_, chore)) = next_chore.and_then(|_| self.agenda.pop_first()) {
                match chore {
                    Chore::Act(action) => self.act(action),
                    Chore::Mend(mend) => self.mend(mend),
                    Chore::EndCommand(name) => self.end_command(&name),
                    Chore::EndJob { pid, status } => self.end_job(pid, status),
                    Chore::ReadEvents => self.read_events(),
                    Chore::JudgeRefusal { name, asked_at, failure, gpus } => {
                        self.judge.refused_in_calm(&name, asked_at, &failure, &gpus)?
                    }
                }
            } else {
                return Ok(());
            }
        }
    }

    fn observed(&mut self, observation: Observation) -> Verdict {
        self.judge.calm_since = self.calm_since();
        match observation {
            Observation::Reply { id, reply } => self.on_reply(id, reply)?,
            Observation::Holdings { host, since, gpus } => {
                let gpus = self.by_place(host, gpus);
                for at in
                    self.judge.holdings(self.world.now, host, since, &gpus, &self.world.hosts[host].gpus)?
                {
                    self.on_lease(self.judge.leases[at].clone());
                }
                self.judge.cards_shown(self.world.now, host, &gpus, &self.world.hosts[host])?;
            }
            Observation::Serving(host) => {
                self.tell(format!("{} serves", Host(host)));
                self.judge.mishaps[host].served_at.push(self.world.now);
                self.check_may_serve(host)?;
                self.ask_after_requests_kept_by(host);
            }
            Observation::Ended { host, power_lost } => self.on_ended(host, power_lost),
            Observation::Exited { host, failure } => {
                self.tell(format!("{} exits: {}", Host(host), failure.cause));
                self.on_exited(host, &failure)?;
            }
            Observation::StopProcess { pid, .. } => self.on_stop(pid)?,
            Observation::Terminated { host, pid } => {
                return Err(Promise::NothingKilled.broken(format!("{} signals process {pid}", Host(host))));
            }
            Observation::JobStarted { host, pid, launch, go } => {
                self.on_job_started(host, pid, &launch, &go)?
            }
            Observation::StopJob { pid } => self.on_job_stop(pid)?,
            Observation::Delivered { host, daemon, parcel } => {
                self.following.judge.delivered(host, daemon, &parcel)?
            }
            Observation::Sent { from, to, message, bytes } => {
                if self.script.notices {
                    self.following.judge.sent(from, &message)?;
                }
                self.judge.sent(from, to, &message, bytes)?;
                self.judge.sent_about_jobs(from, &message)?;
                self.story.fold_in(self.world.now, from, bytes);
                if let Some(to) = to {
                    self.note_copy_sent(to, &message);
                    self.spring_ambush(from, to, &message);
                    self.rogue.overhear(message);
                }
            }
            Observation::Notice { host, text } => {
                self.tell(format!("{} logs: {text}", Host(host)));
                if text.starts_with(gpushare_core::NO_COPY_LEFT) {
                    self.tell(format!("root tells {} to go on", Host(host)));
                    self.world.call(host, root(), None, Call::Admin(AdminCall::GoOn));
                } else if text.starts_with(gpushare_core::NO_LONGER_A_MEMBER) {
                    self.on_left_out(host)?;
                }
            }
            Observation::Spinning(host) => {
                return Err(Promise::Bounded.broken(format!("{} steps without end", Host(host))));
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "broke the promise that {}: {}", self.promise.words(), self.detail)
    }
}

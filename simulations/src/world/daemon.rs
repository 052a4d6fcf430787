//! A simulated daemon's life: starting, stepping its node, carrying out effects, pausing and crashing.

use gpushare_api::{Answer, Call, Reply};
use gpushare_core::{Boot, CallId, Effect, Input, Node, Services, Write};
use gpushare_crdt::ledger::LedgerId;
use rand::RngExt;

use super::{Event, Observation, World, host::Daemon, root};

/// The first this many have an SMTP server.
const MAIL_HOSTS: usize = 2;
/// More steps than this for each host in one millisecond is a node that never rests.
const STEPS_AT_ONE_TIME: usize = 2000;

impl World {
    pub fn start(&mut self, host: usize) {
        if self.hosts[host].daemon.is_some() {
            return;
        }
        self.boot(host, None);
        for other in (0..self.hosts.len()).filter(|&other| other != host) {
            match self.hosts[other].daemon {
                Some(_) => self.redial(host, other, 0),
                None => self.give(host, Input::LinkDown(self.hosts[other].id)),
            }
        }
    }

    pub(super) fn boot(&mut self, host: usize, disk_fault: Option<String>) {
        let (serial, seed) = (self.serial(), self.rng.random());
        let machine = &mut self.hosts[host];
        let database = machine.disk.read();
        let boot = Boot {
            key: machine.key.clone(),
            lab: self.lab,
            name: machine.name.clone(),
            lab_keys: self.key_files[host].secrets.clone(),
            followed_key: self.key_files[host].followed,
            invite: machine.invite.clone().filter(|_| !machine.disk.is_admitted),
            contacts: match &machine.invite {
                Some(invite) if !machine.disk.is_admitted => invite.contacts.clone(),
                _ => machine.disk.contacts.clone(),
            },
            changes: database.changes(),
            commands: database.open_commands(),
            execution: Default::default(),
            services: Services { sends_mail: host < MAIL_HOSTS, ..Services::default() },
            books: machine.disk.read().books_start(),
            has_served: machine.disk.has_served,
            own_ledger_damaged: false,
            disk_fault,
            addresses: vec![([10, 1, (host >> 8) as u8, host as u8], 7370).into()],
            machine_boot: machine.clock.boots,
            seed,
            version: env!("CARGO_PKG_VERSION").into(),
            tuning: self.tuning,
        };
        let node = Node::boot(boot, machine.clock.now(self.now));
        let (inputs, callers, watched, followed) = Default::default();
        machine.daemon = Some(Daemon {
            node,
            serial,
            inputs,
            step_at: None,
            paused_until: 0,
            callers,
            watched,
            followed,
            asked: 0,
        });
        machine.unseen_write_at.get_or_insert(self.now);
        self.schedule(self.now, Event::Read { host, daemon: serial });
    }

    /// `kill -9`, or with `power_lost` the whole machine.
    pub fn crash(&mut self, host: usize, power_lost: bool) {
        let was_running = self.drop_daemon(host);
        let machine = &mut self.hosts[host];
        machine.crash_armed = None;
        if was_running {
            machine.down_since = self.now;
        }
        if power_lost {
            let kept = self.rng.random_range(0..=machine.disk.unsynced_commits());
            machine.disk.lose_all_after(kept);
            machine.clock.reboot(self.now);
            machine.supervisors.values_mut().for_each(|supervisor| supervisor.lose_power());
            machine.processes.clone().into_iter().for_each(|pid| self.end_process(host, pid));
        } else if was_running {
            machine.disk.lose_held(self.now);
            // The kernel closes its connections.
            for other in 0..self.hosts.len() {
                if let Some(daemon) =
                    self.hosts[other].daemon.as_ref().filter(|_| self.network.carries(host, other))
                {
                    let input = Input::LinkDown(self.hosts[host].id);
                    self.schedule(self.now + 1, Event::Input { host: other, daemon: daemon.serial, input });
                }
            }
        }
        self.observations.push_back(Observation::Ended { host, power_lost });
    }

    /// SIGTERM.
    pub fn stop(&mut self, host: usize) {
        self.give(host, Input::Stopping);
        self.step(host);
        self.hosts[host].disk.note_held(None);
        self.crash(host, false);
    }

    fn drop_daemon(&mut self, host: usize) -> bool {
        let Some(daemon) = self.hosts[host].daemon.take() else { return false };
        daemon.callers.into_iter().for_each(|id| self.answer(id, None));
        true
    }

    /// SIGSTOP for a while. What arrives meanwhile waits for it.
    pub fn pause(&mut self, host: usize, millis: u64) {
        if let Some(daemon) = &mut self.hosts[host].daemon {
            daemon.paused_until = daemon.paused_until.max(self.now + millis);
        }
    }

    pub(super) fn give(&mut self, host: usize, input: Input) {
        if let Some(daemon) = &mut self.hosts[host].daemon {
            daemon.inputs.push(input);
            self.step_by(host, self.now);
        }
    }

    pub fn read_gpus(&mut self, host: usize) {
        let machine = &mut self.hosts[host];
        if let Some(asked) = machine
            .daemon
            .as_ref()
            .filter(|daemon| daemon.paused_until <= self.now)
            .map(|daemon| daemon.asked)
        {
            let reading = Box::new(machine.read(self.now, self.reading_interval_ms.is_some()));
            self.give(host, Input::Reading { asked, reading });
        }
    }

    fn step_by(&mut self, host: usize, at: u64) {
        let Some(daemon) = &mut self.hosts[host].daemon else { return };
        let at = at.max(daemon.paused_until).max(self.now);
        if at < u64::MAX && daemon.step_at.is_none_or(|planned| at < planned) {
            daemon.step_at = Some(at);
            let daemon = daemon.serial;
            self.schedule(at, Event::Step { host, daemon });
        }
    }

    pub(super) fn step(&mut self, host: usize) {
        let host_count = self.hosts.len();
        let machine = &mut self.hosts[host];
        let Some(daemon) = machine.daemon.as_mut().filter(|daemon| daemon.step_at == Some(self.now)) else {
            return;
        };
        daemon.step_at = None;
        if daemon.paused_until > self.now {
            return self.step_by(host, self.now);
        }
        self.steps_at_this_time += 1;
        if self.steps_at_this_time > STEPS_AT_ONE_TIME * host_count {
            self.observations.push_back(Observation::Spinning(host));
            return self.crash(host, false);
        }
        let mut step = daemon.node.step(machine.clock.now(self.now), std::mem::take(&mut daemon.inputs));
        let wake_at = machine.clock.time_of(step.wake_at);

        let (early, may_hold) = (step.take_early_effects(), step.may_hold_writes());
        early.into_iter().for_each(|effect| self.carry_out(host, effect));
        let machine = &mut self.hosts[host];

        // A crash falls before the commit, or after it and any number of the effects.
        // Most steps only send heartbeats, so one that writes is far likelier to be chosen.
        let odds = if step.commit.writes.is_empty() { 40 } else { 2 };
        let crash = machine.crash_armed.filter(|_| self.rng.random_ratio(1, odds));
        if let Some(power_lost) = crash {
            match self.rng.random_range(0..step.effects.len() + 2).checked_sub(1) {
                Some(carried_out) => step.effects.truncate(carried_out),
                None => return self.crash(host, power_lost),
            }
        }
        let is_own = |write: &Write| matches!(write, Write::Append(LedgerId::Host(author), _) if *author == machine.id);
        if step.commit.writes.iter().any(is_own) {
            machine.unseen_write_at.get_or_insert(self.now);
        }
        machine.disk.note_held(may_hold.then_some(self.now));
        if let Err(cause) = machine.disk.commit(step.commit) {
            self.drop_daemon(host);
            return self.boot(host, Some(cause));
        }
        step.effects.into_iter().for_each(|effect| self.carry_out(host, effect));
        if let Some(power_lost) = crash {
            return self.crash(host, power_lost);
        }
        self.step_by(host, wake_at);
        self.look_at(host);
    }

    /// Asks a host that has written to its ledger who holds its GPUs now.
    fn look_at(&mut self, host: usize) {
        let machine = &mut self.hosts[host];
        if self.is_watched
            && machine.is_serving()
            && let Some(since) = machine.unseen_write_at.take()
        {
            let id = self.call(host, root(), None, Call::Status);
            self.looks.insert(id, (host, since));
        }
    }

    fn answer(&mut self, id: CallId, reply: Option<Box<Reply>>) {
        let Some((host, since)) = self.looks.remove(&id) else {
            return self.observations.push_back(Observation::Reply { id, reply });
        };
        let machine = &mut self.hosts[host];
        let own = match reply.map(|reply| *reply) {
            Some(Ok(Answer::Status(status))) => {
                status.hosts.into_iter().find(|listed| listed.id == machine.id)
            }
            _ => None,
        };
        match own {
            Some(own) => self.observations.push_back(Observation::Holdings { host, since, gpus: own.gpus }),
            None => {
                machine.unseen_write_at =
                    Some(machine.unseen_write_at.map_or(since, |later| later.min(since)))
            }
        }
    }

    fn carry_out(&mut self, host: usize, effect: Effect) {
        let machine = &mut self.hosts[host];
        let Some(daemon) = &mut machine.daemon else { return };
        match effect {
            Effect::Send { to, message } => {
                let (from, to, bytes) = (machine.id, self.numbers.get(&to).copied(), message.encode());
                self.traffic.messages += 1;
                self.traffic.bytes += bytes.len() as u64;
                if self.is_tapped {
                    self.observations.push_back(Observation::Sent {
                        from: host,
                        to,
                        message: Box::new(message),
                        bytes: bytes.len(),
                    });
                }
                if let Some(to) = to {
                    self.transmit(from, to, bytes);
                }
            }
            Effect::Reply { id, reply } => {
                daemon.callers.remove(&id);
                self.answer(id, Some(reply));
            }
            Effect::HangUp(id) => {
                daemon.callers.remove(&id);
                self.answer(id, None);
            }
            Effect::Contacts { members, .. } if !machine.disk.is_sink => machine.disk.contacts = members,
            Effect::Contacts { .. } => {}
            Effect::ReadGpus { serial } => {
                daemon.asked = daemon.asked.max(serial);
                self.read_gpus(host);
            }
            Effect::LetGoOfGpus(is_let_go) => {
                machine.let_go_of_gpus(is_let_go);
                self.read_gpus(host);
            }
            Effect::Books(order) => self.order_books(host, order),
            Effect::Checkup(order) => self.order_checkup(host, order),
            Effect::Foreign(order) => self.order_foreign(host, order),
            Effect::ReadArchive { query, filter } => {
                let rows = Ok(machine.disk.read().read_archive(&filter));
                self.give(host, Input::ArchiveRows { query, rows });
            }
            Effect::WatchProcesses { id, process } if machine.processes.contains(&process.pid) => {
                daemon.watched.insert(process.pid, id);
            }
            Effect::WatchProcesses { id, .. } => self.give(host, Input::ProcessesGone(id)),
            Effect::StopProcesses { id, process } => {
                self.observations.push_back(Observation::StopProcess { host, id, pid: process.pid });
            }
            Effect::Terminate { pids, .. } => {
                self.observations.extend(pids.into_iter().map(|pid| Observation::Terminated { host, pid }));
            }
            Effect::Deliver(parcel) => self.deliver(host, parcel),
            Effect::LookUpGroups(user) => self.give(host, Input::Groups { user, groups: Some(Vec::new()) }),
            Effect::Job(order) => self.order_job(host, order),
            Effect::ReadCommands { query, id } => {
                let found = machine.disk.read().commands_with_id(id);
                self.give(host, Input::Commands { query, found });
            }
            Effect::ProbeDisk if machine.disk.is_full => {}
            Effect::ProbeDisk => self.give(host, Input::DiskWorks),
            Effect::SaveLabKey { query, key, in_force } => {
                self.key_files[host].secrets = [key].into_iter().chain(in_force).collect();
                self.give(host, Input::LabKeySaved { query, result: Ok(()) });
            }
            Effect::FollowsLabKey(key) => self.key_files[host].followed = Some(key),
            Effect::Admitted => machine.disk.is_admitted = true,
            Effect::Serving => {
                machine.disk.has_served = true;
                self.observations.push_back(Observation::Serving(host));
            }
            Effect::Exit(failure) => {
                self.observations.push_back(Observation::Exited { host, failure });
                self.crash(host, false);
            }
            Effect::Notice(text) => self.observations.push_back(Observation::Notice { host, text }),
        }
    }
}

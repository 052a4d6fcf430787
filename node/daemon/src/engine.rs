//! The loop around the core: gather what has arrived, step, and carry out the effects once the commit is stored.

mod host;
mod readings;
mod resting;
mod storing;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use gpushare_api::{Call, Failure, FailureKind, Reply};
use gpushare_core::{CallId, Destination, Effect, Input, Node, Origin};
use gpushare_crdt::{
    HostId, RequestId,
    records::{Actor, Process},
};
use nix::unistd::geteuid;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
};

pub use self::host::Host;
use self::{
    readings::Readings,
    resting::Resting,
    storing::{Released, Storing},
};
use crate::{
    accounts,
    books::Books,
    checkup::Checkup,
    clients::{self, Incoming, Turns},
    clock,
    config::{Settings, reload::Reloads},
    delivery,
    folder::DATABASE,
    foreign::Foreign,
    jobs::Jobs,
    lab_keys,
    network::{Event, Network},
    processes,
    store::{Loaded, Store, archive, is_damage},
};

/// Inputs taken from each source for one step. They share one signature and one sync.
pub const INPUTS_PER_STEP: usize = 128;

pub struct Engine {
    host: Host,
    node: Node,
    /// The uptime of its next step, if nothing arrives.
    wake_at: u64,
    storing: Storing,
    resting: Resting,
    network: Network,
    network_events: mpsc::Receiver<Event>,
    calls: mpsc::Sender<Incoming>,
    incoming: mpsc::Receiver<Incoming>,
    turns: Turns,
    sensors: Readings,
    reloads: Reloads,
    /// Readings, and the results of effects that take time. Each source has few under way.
    results: mpsc::UnboundedSender<Input>,
    result_events: mpsc::UnboundedReceiver<Input>,

    /// Each with whether its call changes something.
    callers: BTreeMap<CallId, (oneshot::Sender<Reply>, bool)>,
    last_call: CallId,
    /// Calls up to this one may have had a write stored.
    last_stored_call: CallId,
    links: BTreeSet<HostId>,
    watched: BTreeMap<RequestId, Process>,
    jobs: Jobs,
    books: Books,
    checkup: Checkup,
    foreign: Foreign,
}

impl Engine {
    pub fn new(
        host: Host,
        (store, loaded): (Store, Loaded),
        (network, network_events): (Network, mpsc::Receiver<Event>),
        (calls, incoming): (mpsc::Sender<Incoming>, mpsc::Receiver<Incoming>),
        reloads: Reloads,
    ) -> Result<Self, Failure> {
        let storing = Storing::start(store).map_err(|error| {
            FailureKind::Failed
                .because(format!("the daemon cannot start a thread ({error})"), "check `ulimit -a`")
        })?;
        let (results, result_events) = mpsc::unbounded_channel();
        let sensors = Readings::start(host.settings.source.clone(), results.clone());
        Ok(Self {
            node: host.boot(loaded, None),
            jobs: Jobs::new(host.job_files.clone(), results.clone(), calls.clone()),
            books: Books::new(&host.folder.path(""), results.clone()),
            checkup: Checkup::new(&host.folder.path(""), results.clone()),
            foreign: Foreign::new(results.clone()),
            host,
            wake_at: 0,
            storing,
            resting: Resting::default(),
            network,
            network_events,
            calls,
            incoming,
            turns: Turns::default(),
            sensors,
            reloads,
            results,
            result_events,
            callers: BTreeMap::new(),
            last_call: CallId(0),
            last_stored_call: CallId(0),
            links: BTreeSet::new(),
            watched: BTreeMap::new(),
        })
    }

    pub async fn run(mut self) -> Result<(), Failure> {
        let no_signals = |error| {
            FailureKind::Failed.because(format!("signals cannot be caught ({error})"), "check `ulimit -n`")
        };
        let mut terminate = signal(SignalKind::terminate()).map_err(no_signals)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(no_signals)?;
        let mut hang_up = signal(SignalKind::hangup()).map_err(no_signals)?;
        self.foreign.watch(self.host.settings.watch);
        loop {
            let (mut inputs, uptime) = (Vec::new(), clock::now().uptime);
            let due_at = self.storing.due_at().map_or(self.wake_at, |at| at.min(self.wake_at));
            // Capped, because this timer stands still while the machine is suspended and the core's does not.
            let pause = Duration::from_millis(due_at.saturating_sub(uptime).min(10_000));
            if self.storing.is_slow(uptime) {
                self.finish_sync().await?;
                self.go_on_storing()?;
                continue;
            }
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                _ = hang_up.recv() => self.reloads.ask(),
                stored = self.storing.synced(), if self.storing.is_syncing() => self.release(stored)?,
                Some(settings) = self.reloads.next() => self.take_settings(settings, &mut inputs),
                Some(event) = self.network_events.recv() => self.take_event(event, &mut inputs),
                Some(call) = self.incoming.recv() => self.turns.add(call),
                () = std::future::ready(()), if !self.turns.is_empty() => {}
                Some(result) = self.result_events.recv() => self.take_result(result, &mut inputs),
                () = tokio::time::sleep(pause) => {}
            }
            // Not straight after a sync, whose effects must not wait for another step.
            if !inputs.is_empty() || !self.turns.is_empty() || self.wake_at <= clock::now().uptime {
                self.take_what_else_is_there(&mut inputs);
                self.step(inputs).await?;
            }
            self.go_on_storing()?;
            // The tasks that send what the step produced run on this thread.
            tokio::task::yield_now().await;
        }
        tracing::info!("stopping");
        self.step(vec![Input::Stopping]).await?;
        self.finish_sync().await?;
        let (commit, waiting) = self.storing.take_next();
        let stored = self.storing.store().commit(&commit);
        self.release(stored.map(|()| waiting))
    }

    fn take_what_else_is_there(&mut self, inputs: &mut Vec<Input>) {
        for _ in 0..INPUTS_PER_STEP {
            let before = inputs.len();
            if let Ok(event) = self.network_events.try_recv() {
                self.take_event(event, inputs);
            }
            if let Ok(result) = self.result_events.try_recv() {
                self.take_result(result, inputs);
            }
            if inputs.len() == before {
                break;
            }
        }
        while let Ok(call) = self.incoming.try_recv() {
            self.turns.add(call);
        }
        self.turns.next_round().into_iter().for_each(|call| self.take_call(call, inputs));
    }

    fn take_settings(&mut self, settings: Settings, inputs: &mut Vec<Input>) {
        self.sensors.take_from(&settings.source);
        if settings.watch != self.host.settings.watch {
            self.foreign.watch(settings.watch);
        }
        inputs.push(Input::Settings {
            services: settings.services.clone(),
            execution: settings.execution.clone(),
        });
        self.host.take_settings(settings);
    }

    fn take_event(&mut self, event: Event, inputs: &mut Vec<Input>) {
        match event {
            Event::Frame { from, bytes, .. } => inputs.push(Input::Frame { from, bytes }),
            Event::Up(host) => {
                self.links.insert(host);
                inputs.push(Input::LinkUp(host));
            }
            Event::Down(host) => {
                self.links.remove(&host);
                inputs.push(Input::LinkDown(host));
            }
            Event::Addresses(addresses) => {
                self.host.addresses.clone_from(&addresses);
                inputs.push(Input::Addresses(addresses));
            }
            Event::Guest { key, stream } => {
                drop(tokio::spawn(clients::serve_guest(key, stream, self.calls.clone())))
            }
        }
    }

    fn take_result(&mut self, result: Input, inputs: &mut Vec<Input>) {
        match &result {
            Input::ProcessesGone(id) => drop(self.watched.remove(id)),
            Input::Job(news) => self.jobs.note(news),
            _ => {}
        }
        inputs.push(result);
    }

    fn take_call(&mut self, Incoming { origin, envelope, reply }: Incoming, inputs: &mut Vec<Input>) {
        let origin = match origin {
            clients::Origin::Guest(key) => Origin::Guest(key),
            clients::Origin::Visitor => Origin::Visitor,
            clients::Origin::Directory(user) => Origin::Directory(user),
            clients::Origin::Local { user, uid, pid } => {
                let adopted = if let Call::Reserve(reserve) = &envelope.call { reserve.adopt } else { None };
                let process = adopted
                    .or(pid)
                    .filter(|_| envelope.call.is_tethered())
                    .and_then(|pid| processes::identify(pid, uid));
                Origin::Local {
                    actor: Actor { user, host_admin: uid == 0 || uid == geteuid().as_raw() },
                    process,
                }
            }
        };
        if envelope.call.may_need_lab_key() {
            // The key may have been copied here since the daemon started.
            inputs.extend(lab_keys::secrets(&self.host.folder).into_iter().map(Input::LabKey));
        }
        self.last_call.0 += 1;
        self.callers.insert(self.last_call, (reply, envelope.call.changes_something()));
        inputs.push(Input::Call { id: self.last_call, origin, envelope: Box::new(envelope) });
    }

    async fn step(&mut self, inputs: Vec<Input>) -> Result<(), Failure> {
        let now = clock::now();
        let Ok(mut step) = catch_unwind(AssertUnwindSafe(|| self.node.step(now, inputs))) else {
            let failure = FailureKind::Failed
                .because("the daemon met a bug and started afresh", "try again, and report its log");
            self.finish_sync().await?;
            return self.start_afresh(None, &failure);
        };
        self.wake_at = step.wake_at;
        let has_worked = !step.commit.writes.is_empty() || self.last_call != self.last_stored_call;
        self.resting.note_step(has_worked, now.uptime, &self.storing);
        step.take_early_effects().into_iter().try_for_each(|effect| self.carry_out(effect))?;
        let released = self.storing.add(step, self.last_call, now.uptime);
        self.release(Ok(released))
    }

    fn go_on_storing(&mut self) -> Result<(), Failure> {
        let stored = self.storing.go_on(clock::now().uptime);
        self.release(stored)
    }

    async fn finish_sync(&mut self) -> Result<(), Failure> {
        if !self.storing.is_syncing() {
            return Ok(());
        }
        let stored = self.storing.synced().await;
        self.release(stored)
    }

    fn release(&mut self, stored: rusqlite::Result<Released>) -> Result<(), Failure> {
        match stored {
            Ok(Released { effects, last_call }) => {
                self.last_stored_call = last_call.unwrap_or(self.last_stored_call);
                effects.into_iter().try_for_each(|effect| self.carry_out(effect))
            }
            Err(error) if is_damage(&error) => {
                let cause = format!("this host's database is damaged ({error})");
                let failure = FailureKind::Unreachable
                    .because(cause, "try again when it has taken its ledger back from a peer");
                let set_aside = self.storing.store().set_aside(&error);
                set_aside?;
                self.start_afresh(None, &failure)
            }
            Err(error) => {
                let cause = format!("this host cannot write to its disk ({error})");
                let failure =
                    FailureKind::Unreachable.because(cause, "free some space there; it resumes by itself");
                self.start_afresh(Some(error.to_string()), &failure)
            }
        }
    }

    /// The node's memory is ahead of the disk, so it is replaced by one that knows only what was stored.
    fn start_afresh(&mut self, disk_fault: Option<String>, failure: &Failure) -> Result<(), Failure> {
        tracing::error!("{failure}");
        self.storing.take_next();
        for (id, (caller, changes_something)) in std::mem::take(&mut self.callers) {
            let failure = match (id <= self.last_stored_call, changes_something) {
                (true, true) => FailureKind::InDoubt.because(
                    format!("{}, so this may or may not have been done", failure.cause),
                    format!("look at `gpushare queue` before you repeat it, and {}", failure.next_step),
                ),
                (true, false) => Failure { kind: FailureKind::InDoubt, ..failure.clone() },
                (false, _) => failure.clone(),
            };
            caller.send(Err(failure)).ok();
        }
        let loaded = self.storing.store().load_or_set_aside()?;
        self.node = self.host.boot(loaded, disk_fault);
        self.links.iter().for_each(|&host| drop(self.results.send(Input::LinkUp(host))));
        self.jobs.drop_checks();
        self.foreign.announce();
        self.sensors.ask(0);
        self.wake_at = 0;
        Ok(())
    }

    fn carry_out(&mut self, effect: Effect) -> Result<(), Failure> {
        let results = || self.results.clone();
        match effect {
            Effect::Send { to, message } => self.network.send(to, message.encode().into()),
            Effect::Reply { id, reply } => {
                if let Some((caller, _)) = self.callers.remove(&id) {
                    caller.send(*reply).ok();
                }
            }
            Effect::HangUp(id) => drop(self.callers.remove(&id)),
            Effect::Contacts { members, guests } => {
                self.network.set_peers(members.clone(), guests);
                self.host.update_membership(|membership| membership.contacts = members);
            }
            Effect::ReadGpus { serial } => self.sensors.ask(serial),
            Effect::LetGoOfGpus(is_let_go) => self.sensors.let_go(is_let_go),
            Effect::Books(order) => self.books.carry_out(order),
            Effect::Checkup(order) => self.checkup.carry_out(order),
            Effect::Foreign(order) => self.foreign.carry_out(order),
            Effect::ReadArchive { query, filter } => {
                let (database, results) = (self.host.folder.path(DATABASE), results());
                tokio::task::spawn_blocking(move || {
                    let rows = archive::read(&database, &filter).map_err(|error| error.to_string());
                    results.send(Input::ArchiveRows { query, rows }).ok();
                });
            }
            Effect::WatchProcesses { id, process } => {
                let results = results();
                if self.watched.insert(id, process).is_none() {
                    tokio::spawn(async move {
                        processes::gone(id, process).await;
                        results.send(Input::ProcessesGone(id)).ok();
                    });
                }
            }
            Effect::StopProcesses { id, process } => drop(tokio::spawn(processes::stop_orphans(id, process))),
            Effect::Terminate { user, pids, grace_ms } => {
                drop(tokio::spawn(processes::terminate(user, pids, Duration::from_millis(grace_ms))))
            }
            Effect::Deliver(parcel) => {
                let secret = match parcel.to {
                    Destination::Webhook(id, _) => self.storing.store().secret(id).ok(),
                    Destination::Terminals | Destination::Mail(_) => None,
                };
                let (errand, results) = (parcel.errand, results());
                let attempt = delivery::deliver(
                    self.host.membership.name.clone(),
                    self.host.settings.smtp.clone(),
                    *parcel,
                    secret,
                );
                tokio::spawn(
                    async move { results.send(Input::Delivered { errand, result: attempt.await }).ok() },
                );
            }
            Effect::LookUpGroups(user) => {
                let results = results();
                tokio::task::spawn_blocking(move || {
                    results.send(Input::Groups { groups: accounts::groups_of(&user), user }).ok()
                });
            }
            Effect::Job(order) => self.jobs.carry_out(order, &self.watched),
            Effect::ReadCommands { query, id } => {
                let found = self
                    .storing
                    .store()
                    .commands_with_id(id)
                    .inspect_err(|error| tracing::warn!("a command cannot be read: {error}"));
                self.results.send(Input::Commands { query, found: found.unwrap_or_default() }).ok();
            }
            Effect::ProbeDisk => {
                if self.storing.store().probe().is_ok() {
                    self.results.send(Input::DiskWorks).ok();
                }
            }
            Effect::SaveLabKey { query, key, in_force } => {
                let result = lab_keys::save(&self.host.folder, &key, in_force.as_ref());
                self.results.send(Input::LabKeySaved { query, result }).ok();
            }
            Effect::FollowsLabKey(key) => {
                lab_keys::follow(&self.host.folder, key, self.host.membership.lab.0)
            }
            Effect::Admitted => {
                self.host.invite = None;
                self.host.folder.save_membership(&self.host.membership)?;
            }
            Effect::Serving => {
                self.host.note_serving();
                tracing::info!(
                    "serving as {} on {}",
                    self.host.membership.name,
                    self.network.local_address()
                );
            }
            Effect::Exit(failure) => return Err(failure),
            Effect::Notice(text) => tracing::info!("{text}"),
        }
        Ok(())
    }
}

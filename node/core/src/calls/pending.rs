//! Calls that have not been answered yet.

use std::collections::{BTreeMap, VecDeque};

use gpushare_api::{Answer, Call, Cursor, Failure, FailureKind, Progress, Reply, Reservation};
use gpushare_crdt::{
    Blob, HostId, Position, PublicKey, RequestKey, SecretKey,
    records::{Task, TaskSet},
};

use super::{Caller, Handled, Next, ReplyTo, keys::KeyUse, reserve::Barrier};
use crate::{
    Effect, limits,
    node::{Node, Phase},
    planning::Outlook,
    protocol::Outgoing,
};

/// How long a call waits for a host that is starting, and then for its links to come up both ways.
const STARTING: u64 = limits::RECOVERY + 500;
const LINKING: u64 = 250;

#[derive(Clone, Debug)]
pub(crate) enum Wait {
    /// For another part of the node to finish the call. It fails like this if none does.
    Elsewhere(Failure),
    /// For a secret lab key to be on the disk.
    KeySaved(SecretKey, KeyUse),
    /// For the ledger of the key that root has accepted.
    KeyFollowed(PublicKey),
    /// For this host to have started.
    Start {
        peer: Option<String>,
        call: Call,
    },
    /// For the exchange to settle whether the request is granted, after which the call is made again.
    Settled {
        key: RequestKey,
        call: Call,
    },
    /// For the name service to say which groups a user is in, after which the call is made again.
    Groups {
        user: String,
        call: Call,
    },
    /// For a request to be granted, if that is about to happen.
    Queued(RequestKey),
    /// For a `--now` request to be granted, or for it to be clear that it will not be.
    Granted(RequestKey, Option<Barrier>),
    /// For a cancel to be confirmed.
    Cancelled(RequestKey),
    Progress(RequestKey, Progress),
    /// For the lab's version to be another.
    Change(u64),
    Events {
        after: Cursor,
        sample_s: u64,
    },
    History,
    /// For the archive's word on an id that no ledger has any more.
    Archived {
        id: String,
        task: Option<u32>,
        call: Call,
    },
    ArchivedTask {
        otherwise: Box<Reservation>,
        call: Call,
    },
    /// For a task to be given its request, after which it is shown.
    Issued {
        key: RequestKey,
        id: String,
    },
    /// For a stored command: to submit these tasks of it again, or to describe it.
    Retry(Option<TaskSet>),
    Describe {
        owner: String,
        task: Option<Task>,
    },
    /// For the driver's answer about a job.
    Job,
    Forwarded(Outgoing),
}

#[derive(Clone, Debug)]
struct Pending {
    reply_to: ReplyTo,
    caller: Caller,
    wait: Wait,
    deadline: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Calls {
    pending: BTreeMap<u64, Pending>,
    /// The serial of the latest call. It starts anywhere, so that no late answer fits a call after a restart.
    pub(super) serial: u64,
    /// Who sent messages in the last minute, and when.
    pub(super) letters_sent: VecDeque<(u64, String)>,
}

impl Calls {
    pub fn new(random: u64) -> Self {
        Self { pending: BTreeMap::new(), serial: random >> 16, letters_sent: VecDeque::new() }
    }

    /// One peer may have half of the room.
    fn limit_reached_by(&self, caller: ReplyTo) -> Option<usize> {
        let peer = |reply_to| if let ReplyTo::Peer { host, .. } = reply_to { Some(host) } else { None };
        let own = self.pending.values().filter(|pending| peer(pending.reply_to) == peer(caller));
        match self.pending.len() {
            limits::PENDING_CALLS.. => Some(limits::PENDING_CALLS),
            all if all >= limits::PENDING_CALLS / 2 && peer(caller).is_some() => {
                Some(own.count()).filter(|&own| own >= limits::PENDING_CALLS / 2)
            }
            _ => None,
        }
    }

    pub fn is_waiting_for(&self, key: RequestKey) -> bool {
        self.pending.values().any(|pending| matches!(pending.wait, Wait::Granted(waited, _) if waited == key))
    }

    pub fn outgoing(&self, serial: u64) -> Option<&Outgoing> {
        match &self.pending.get(&serial)?.wait {
            Wait::Forwarded(outgoing) => Some(outgoing),
            _ => None,
        }
    }
}

impl Node {
    pub(crate) fn start_call(&mut self, reply_to: ReplyTo, caller: Caller, peer: Option<String>, call: Call) {
        if let Some(limit) = self.calls.limit_reached_by(reply_to) {
            let cause = format!("{limit} calls are already waiting for this host");
            return self.reply(reply_to, Err(FailureKind::Limit.because(cause, "try again in a moment")));
        }
        self.calls.serial += 1;
        let handled = match self.is_starting() {
            true => Ok(self.once_started(peer, call)),
            false => self.dispatch(&caller, peer, call),
        };
        self.conclude(reply_to, caller, handled);
    }

    pub(crate) fn once_started(&self, peer: Option<String>, call: Call) -> Next {
        Next::Wait(Wait::Start { peer, call }, STARTING)
    }

    fn is_starting(&self) -> bool {
        match self.phase {
            Phase::Joining(_) | Phase::Recovering(_) => true,
            Phase::Serving { since } => {
                self.now.uptime < since + LINKING
                    && self.peers.keys().any(|&host| self.hears(host) && !self.is_linked(host))
            }
            Phase::Stalled { .. } | Phase::Stopped => false,
        }
    }

    /// Answers the call with the latest serial, or has it wait.
    fn conclude(&mut self, reply_to: ReplyTo, caller: Caller, handled: Handled) {
        match handled {
            Ok(Next::Answer(answer)) => self.reply(reply_to, Ok(answer)),
            Err(failure) => self.reply(reply_to, Err(failure)),
            Ok(Next::Wait(wait, millis)) => {
                let deadline = self.after(millis);
                self.calls.pending.insert(self.calls.serial, Pending { reply_to, caller, wait, deadline });
            }
        }
    }

    pub(super) fn reply(&mut self, to: ReplyTo, reply: Reply) {
        match to {
            ReplyTo::Client(id) => self.effects.push(Effect::Reply { id, reply: Box::new(reply) }),
            ReplyTo::Peer { host, boot, serial, remember } => {
                self.answer_peer(host, boot, serial, remember, reply)
            }
        }
    }

    /// Of the call that is being dispatched.
    pub(crate) fn call_serial(&self) -> u64 {
        self.calls.serial
    }

    /// Has the call that is being dispatched wait for [`Self::finish_call`].
    pub(crate) fn answer_later(&self, within_ms: u64, otherwise: Failure) -> Handled {
        Ok(Next::Wait(Wait::Elsewhere(otherwise), within_ms))
    }

    pub(crate) fn finish_call(&mut self, serial: u64, reply: Reply) {
        if let Some(pending) = self.calls.pending.remove(&serial) {
            self.reply(pending.reply_to, reply);
        }
    }

    /// Goes on with a call under a new serial, so that it may wait for something else.
    fn resume(&mut self, serial: u64, go_on: impl FnOnce(&mut Self, &Caller, Wait) -> Handled) {
        if let Some(Pending { reply_to, caller, wait, .. }) = self.calls.pending.remove(&serial) {
            self.calls.serial += 1;
            let handled = go_on(self, &caller, wait);
            self.conclude(reply_to, caller, handled);
        }
    }

    pub(crate) fn on_commands(&mut self, serial: u64, found: &[Blob]) {
        self.resume(serial, |node, caller, wait| match wait {
            Wait::Describe { owner, task } => {
                let answer = super::job_questions::describe(node.pick_command(found, &owner)?, task);
                Ok(Next::Answer(Answer::Job(Box::new(answer))))
            }
            Wait::Retry(tasks) if node.is_serving() => {
                node.submit_again(caller, node.pick_command(found, &caller.actor.user)?, tasks)
            }
            _ => Err(node.not_serving()),
        });
    }

    pub(crate) fn on_lab_key_saved(&mut self, serial: u64, result: Result<(), Failure>) {
        self.resume(serial, |node, _, wait| match wait {
            Wait::KeySaved(key, key_use) if node.is_serving() => {
                result.map(|()| node.use_saved_key(key, key_use))
            }
            _ => Err(node.not_serving()),
        });
    }

    pub(crate) fn on_archive_rows(&mut self, serial: u64, rows: Result<Vec<Reservation>, String>) {
        let rows = rows.map_err(|cause| {
            FailureKind::Failed
                .because(format!("the history cannot be read ({cause})"), "ask another host with `--peer`")
        });
        self.resume(serial, |node, caller, wait| node.resume_from_archive(caller, wait, rows?));
    }

    pub(crate) fn on_checked_for_call(&mut self, from: HostId, serial: u64, position: Position) {
        if let Some(Pending { wait: Wait::Granted(_, Some(barrier)), .. }) =
            self.calls.pending.get_mut(&serial)
        {
            barrier.heard(from, position);
        }
    }

    pub(crate) fn poll_calls(&mut self) {
        let mut outlook = None;
        let mut next = 0;
        let mut forwarded = BTreeMap::<String, usize>::new();
        // A call that is made again gets a later serial, so this loop comes to it as well.
        while let Some((&serial, pending)) = self.calls.pending.range(next..).next() {
            next = serial + 1;
            let (mut wait, deadline) = (pending.wait.clone(), pending.deadline);
            let timed_out = self.is_due(deadline);
            match wait {
                Wait::Start { peer, call } if timed_out || !self.is_starting() => {
                    self.call_again(serial, peer, call)
                }
                Wait::Start { .. } => {
                    if let Phase::Serving { since } = self.phase {
                        self.wake_by(since + LINKING);
                    }
                    continue;
                }
                Wait::Forwarded(outgoing) if !timed_out && outgoing.awaits_turn(&mut forwarded) => continue,
                Wait::Groups { user, call } if timed_out || !self.is_looking_up(&user) => {
                    self.call_again(serial, None, call)
                }
                Wait::Issued { key, id } if timed_out || self.view.current(key).is_some() => {
                    self.call_again(serial, None, Call::Show { id })
                }
                Wait::Settled { key, call }
                    if self.view.entry(key).is_none_or(|entry| entry.in_doubt_with().is_none()) =>
                {
                    self.call_again(serial, None, call);
                }
                _ => {
                    match self.poll_wait(serial, &mut wait, timed_out, &mut outlook) {
                        Some(reply) => self.finish_call(serial, reply),
                        None => {
                            self.calls.pending.entry(serial).and_modify(|pending| pending.wait = wait);
                        }
                    }
                    continue;
                }
            }
            // The call may have queued a request, which is planned before anyone is told how it stands.
            self.take_news();
            self.poll_granter();
            self.take_news();
            outlook = None;
        }
    }

    fn call_again(&mut self, serial: u64, peer: Option<String>, call: Call) {
        self.resume(serial, |node, caller, _| node.dispatch(caller, peer, call));
    }

    /// The reply, if it is time for one.
    fn poll_wait(
        &mut self,
        serial: u64,
        wait: &mut Wait,
        timed_out: bool,
        outlook: &mut Option<Outlook>,
    ) -> Option<Reply> {
        let progress = |node: &Self, key| node.view.current(key).map(|entry| node.progress(&entry));
        match wait {
            Wait::Queued(key) => self.poll_queued(*key, timed_out, outlook),
            Wait::Granted(key, barrier) => self.poll_now_or_never(serial, *key, barrier, timed_out, outlook),
            Wait::Cancelled(key) => {
                let is_confirmed =
                    !matches!(progress(self, *key), Some(Progress::Waiting | Progress::Active));
                (timed_out || is_confirmed).then(|| self.shown(*key, outlook))
            }
            Wait::Progress(key, seen) => {
                (timed_out || progress(self, *key) != Some(*seen)).then(|| self.shown(*key, outlook))
            }
            Wait::Change(seen) => {
                (timed_out || self.version() != *seen).then(|| Ok(Answer::Version(self.version())))
            }
            Wait::Events { after, sample_s } => {
                let caller = self.calls.pending.get(&serial)?.caller.clone();
                let events = self.read_events(&caller, Some(*after), *sample_s);
                *after = events.cursor;
                (timed_out || !events.events.is_empty()).then_some(Ok(Answer::Events(events)))
            }
            Wait::Settled { key, .. } => timed_out.then(|| {
                let cause = format!("{} is being granted, and its host has not confirmed that", key.id);
                Err(FailureKind::Unreachable.because(cause, "try again when it is active"))
            }),
            Wait::History
            | Wait::Archived { .. }
            | Wait::ArchivedTask { .. }
            | Wait::Retry(_)
            | Wait::Describe { .. }
            | Wait::Start { .. } => timed_out
                .then(|| Err(FailureKind::Failed.because("the history was not read in time", "try again"))),
            Wait::Issued { .. } | Wait::Groups { .. } => None,
            Wait::KeySaved(..) => timed_out.then(|| {
                Err(FailureKind::Failed
                    .because("the key was not saved in time, and the lab is as it was", "try again"))
            }),
            Wait::KeyFollowed(key) => self.poll_accepted_key(*key, timed_out),
            Wait::Elsewhere(otherwise) => timed_out.then(|| Err(otherwise.clone())),
            Wait::Job => timed_out.then(|| {
                let cause = format!(
                    "{} could not reach that job's files or processes in time",
                    self.view.roster().name(self.me)
                );
                Err(FailureKind::Unreachable.because(cause, "try again; a network disk there may be hanging"))
            }),
            Wait::Forwarded(outgoing) => {
                let is_forwarded = |pending: &Pending| matches!(pending.wait, Wait::Forwarded(_));
                let oldest = self
                    .calls
                    .pending
                    .iter()
                    .find(|(_, pending)| is_forwarded(pending))
                    .map_or(serial, |(oldest, _)| *oldest);
                self.poll_outgoing(outgoing, serial, oldest, timed_out).err().map(Err)
            }
        }
    }
}

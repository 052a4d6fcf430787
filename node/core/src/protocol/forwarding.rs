//! Calls that another host must answer. They are repeated until answered, and carried out at most once.

use std::collections::BTreeMap;

use gpushare_api::{Call, Failure, FailureKind, Reply};
use gpushare_crdt::{Epoch, HostId};

use crate::{
    ForwardedCall, Message,
    calls::{Caller, ReplyTo},
    limits,
    node::Node,
};

/// `--peer`, then a request's keeper, then the host that granted it meanwhile.
const HOPS: u8 = 3;

/// A call that this host has sent on.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    to: HostId,
    call: Box<ForwardedCall>,
    resend_at: u64,
}

impl Outgoing {
    /// A user's calls go a few at a time, or they would hold up all that follows them on the link. `before` counts
    /// each user's earlier ones. Those that only wait for news, or for a job's files, cost the other core nothing.
    pub fn awaits_turn(&self, before: &mut BTreeMap<String, usize>) -> bool {
        let ForwardedCall { call, actor, .. } = &*self.call;
        if matches!(call, Call::Await { .. } | Call::Watch { .. } | Call::Events { .. } | Call::Job(_)) {
            return false;
        }
        let count = before.entry(actor.user.clone()).or_default();
        *count += 1;
        *count > limits::FORWARDED_PER_USER
    }
}

/// The calls that one peer has made since it started.
#[derive(Clone, Debug, Default)]
struct Served {
    boot: Epoch,
    oldest: u64,
    /// `None` while the call is being carried out.
    answers: BTreeMap<u64, Option<Box<Reply>>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Forwarding {
    served: BTreeMap<HostId, Served>,
}

impl Node {
    pub(crate) fn outgoing(&self, to: HostId, caller: &Caller, call: Call) -> Result<Outgoing, Failure> {
        let name = self.view.roster().name(to);
        if !self.is_linked(to) || !self.is_serving() {
            let cause = format!("{name} cannot be reached from {}", self.view.roster().name(self.me));
            return Err(
                FailureKind::Unreachable.because(cause, "try again when `gpushare hosts` shows it as up")
            );
        }
        if caller.hops >= HOPS {
            return Err(
                FailureKind::Unreachable.because("the hosts do not yet agree on who has it", "try again")
            );
        }
        let actor = caller.vouched_for_by(self.me);
        let (caller_boot, callee_boot) = (self.boot, self.peers[&to].boot);
        let call = ForwardedCall {
            caller_boot,
            callee_boot,
            callee_uptime: 0,
            serial: 0,
            oldest: 0,
            hops: caller.hops + 1,
            actor,
            may_execute: caller.may_execute,
            call,
        };
        Ok(Outgoing { to, call: Box::new(call), resend_at: 0 })
    }

    /// Sends the call when that is due. An error means that no answer will come.
    pub(crate) fn poll_outgoing(
        &mut self,
        outgoing: &mut Outgoing,
        serial: u64,
        oldest: u64,
        timed_out: bool,
    ) -> Result<(), Failure> {
        if timed_out || !self.hears(outgoing.to) {
            return Err(no_answer(&self.view.roster().name(outgoing.to), &outgoing.call.call));
        }
        if self.is_due(outgoing.resend_at) {
            outgoing.resend_at = self.after(2 * limits::RESEND);
            let callee_uptime = self.peers[&outgoing.to].uptime;
            let call = ForwardedCall { serial, oldest, callee_uptime, ..(*outgoing.call).clone() };
            self.send(outgoing.to, Message::Call(Box::new(call)));
        }
        Ok(())
    }

    pub(super) fn on_answer(&mut self, from: HostId, caller_boot: Epoch, serial: u64, reply: Reply) {
        if caller_boot == self.boot && self.calls.outgoing(serial).is_some_and(|outgoing| outgoing.to == from)
        {
            self.finish_call(serial, reply);
        }
    }

    pub(super) fn on_forwarded_call(&mut self, from: HostId, call: ForwardedCall) {
        let ForwardedCall { caller_boot, serial, .. } = call;
        if self.peers.get(&from).is_none_or(|peer| peer.boot != caller_boot) {
            return;
        }
        if call.callee_boot != self.boot {
            let reply = Box::new(Err(no_answer(&self.view.roster().name(self.me), &call.call)));
            return self.send(from, Message::Answer { caller_boot, serial, reply });
        }
        if !self.is_recent(call.callee_uptime) {
            return;
        }
        let served = self.forwarding.served.entry(from).or_default();
        if served.boot != caller_boot {
            *served = Served { boot: caller_boot, ..Served::default() };
        }
        served.oldest = served.oldest.max(call.oldest);
        served.answers = served.answers.split_off(&served.oldest);
        match served.answers.get(&serial) {
            Some(Some(reply)) => {
                let reply = reply.clone();
                self.send(from, Message::Answer { caller_boot, serial, reply });
            }
            Some(None) => {}
            None if serial < served.oldest || served.answers.len() >= limits::PENDING_CALLS => {}
            None => {
                served.answers.insert(serial, None);
                let caller = Caller {
                    may_execute: call.may_execute && self.view.runs(from).serves(&call.actor.user),
                    actor: call.actor,
                    via: from,
                    process: None,
                    is_local: false,
                    proof: None,
                    hops: call.hops,
                };
                let reply_to = ReplyTo::Peer {
                    host: from,
                    boot: caller_boot,
                    serial,
                    remember: call.call.changes_something(),
                };
                self.start_call(reply_to, caller, None, call.call);
            }
        }
    }

    /// `remember` keeps the answer for a repeat. A question is simply answered again.
    pub(crate) fn answer_peer(
        &mut self,
        host: HostId,
        caller_boot: Epoch,
        serial: u64,
        remember: bool,
        reply: Reply,
    ) {
        let reply = if gpushare_crdt::encoding::encode(&reply).len() < limits::FRAME_BYTES - 256 {
            Box::new(reply)
        } else {
            let cause = "the answer is too large to pass between hosts";
            Box::new(Err(FailureKind::Limit.because(cause, "ask for less, or run the command on that host")))
        };
        let served = self.forwarding.served.get_mut(&host).filter(|served| served.boot == caller_boot);
        if let Some(served) = served
            && served.answers.remove(&serial).is_some()
            && remember
        {
            served.answers.insert(serial, Some(reply.clone()));
        }
        self.send(host, Message::Answer { caller_boot, serial, reply });
    }
}

fn no_answer(host: &str, call: &Call) -> Failure {
    if !call.changes_something() {
        FailureKind::Unreachable.because(format!("{host} did not answer"), "try again, or ask another host")
    } else {
        let cause = format!("{host} did not answer, so this may or may not have been done");
        FailureKind::InDoubt.because(cause, "look at `gpushare queue` before you try again")
    }
}

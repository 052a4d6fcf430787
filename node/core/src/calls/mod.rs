//! Answering clients. A call is answered at once, or waits, for a bounded time, for the lab to do its part.

mod admin;
mod asking;
mod booking;
mod change;
mod deliveries;
mod explain;
mod hindrances;
mod holding;
mod hosts;
mod inside;
mod invites;
mod job_questions;
mod keys;
mod leavers;
mod lookup;
mod mail;
mod me;
mod names;
mod passes;
mod pending;
mod present;
mod removal;
mod reserve;
mod retry;
mod rulings;
mod sessions;
mod status;
mod submit;
mod takeover;

use gpushare_api::{Answer, Call, Envelope, Failure, FailureKind, Identity, Reservation, admin::AdminCall};
use gpushare_crdt::{
    Epoch, HostId, PublicKey,
    records::{Actor, Process, Purpose, Topic, is_user_name},
};
pub(crate) use mail::mail_of;
pub(crate) use pending::Calls;
use pending::Wait;

use crate::{
    CallId, Effect, Origin,
    node::{Node, Phase},
    notices::Reach,
    protocol::STILL_STARTING,
};

/// The name that the daemon's own messages come from.
pub(crate) const SENDER: &str = "gpushare";

/// The name of whoever has not signed in. Nobody can sign in under it.
pub(crate) const VISITOR: &str = "(visitor)";

/// What entitles a caller to a session, and to nothing else.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Proof {
    Link(PublicKey),
    Password,
}

/// Who is asking.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub actor: Actor,
    /// The host that vouches for the actor.
    pub via: HostId,
    pub process: Option<Process>,
    /// It came from a process on this host.
    pub is_local: bool,
    /// Every host and pass that it came through may run commands as the actor.
    pub may_execute: bool,
    pub hops: u8,
    pub proof: Option<Proof>,
}

impl Caller {
    /// The actor as `host` may pass it on: a host vouches for a name, but not that someone is root elsewhere.
    pub fn vouched_for_by(&self, host: HostId) -> Actor {
        Actor { host_admin: self.actor.host_admin && self.via == host, ..self.actor.clone() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ReplyTo {
    Client(CallId),
    Peer { host: HostId, boot: Epoch, serial: u64, remember: bool },
}

/// What comes of a call that is not refused.
pub(crate) enum Next {
    Answer(Answer),
    /// Wait for up to this many milliseconds.
    Wait(Wait, u64),
}

impl Next {
    pub fn shown(reservation: Reservation) -> Self {
        Self::Answer(Answer::Reservation(Box::new(reservation)))
    }
}

pub(crate) type Handled = Result<Next, Failure>;

impl Node {
    pub(crate) fn on_client_call(&mut self, id: CallId, origin: Origin, envelope: Envelope) {
        let Some(caller) = self.caller_from(origin) else { return self.effects.push(Effect::HangUp(id)) };
        match admit(caller, &envelope) {
            Ok(caller) => self.start_call(ReplyTo::Client(id), caller, envelope.peer, envelope.call),
            Err(failure) => self.reply(ReplyTo::Client(id), Err(failure)),
        }
    }

    /// `None` for a pass that is not in force.
    fn caller_from(&self, origin: Origin) -> Option<Caller> {
        let named = |user: &str| Caller {
            actor: Actor { user: user.into(), host_admin: false },
            via: self.me,
            process: None,
            is_local: false,
            may_execute: false,
            hops: 0,
            proof: None,
        };
        Some(match origin {
            Origin::Local { actor, process } => {
                Caller { actor, process, is_local: true, may_execute: true, ..named("") }
            }
            Origin::Visitor => named(VISITOR),
            Origin::Directory(user) => Caller { proof: Some(Proof::Password), ..named(&user) },
            Origin::Guest(key) => {
                let (issuer, pass) = self.pass_in_force(key)?;
                let is_limited = |host| self.view.roster().trusted_for(host).is_some();
                Caller {
                    // A pass is worth no more than its issuer's word.
                    via: if is_limited(issuer) && !is_limited(self.me) { issuer } else { self.me },
                    // A pass can run commands only if its issuer may.
                    may_execute: pass.runs_jobs && self.view.runs(issuer).serves(&pass.user),
                    proof: (pass.purpose == Purpose::Link).then_some(Proof::Link(key)),
                    ..named(&pass.user)
                }
            }
        })
    }

    fn dispatch(&mut self, caller: &Caller, peer: Option<String>, call: Call) -> Handled {
        if !is_user_name(&caller.actor.user) {
            return invalid(
                "that is not a user name",
                "give one of at most 256 bytes, without control characters",
            );
        }
        self.check_speaks_for(caller, &call)?;
        if let Some(peer) =
            peer.map(|peer| self.find_peer(&peer)).transpose()?.filter(|&peer| peer != self.me)
        {
            self.check_may_pass_on(caller, peer, &call)?;
            return self.forward(peer, caller, call);
        }
        let needs_ledgers = call.changes_something() || !self.view.roster().contains(self.me);
        if !self.is_serving() && needs_ledgers && !matches!(call, Call::Admin(AdminCall::GoOn)) {
            return Err(self.not_serving());
        }
        if self.is_serving() && !matches!(call, Call::Await { .. } | Call::Job(_)) {
            // Whoever has been told of an end finds all that follows from it, such as its notice.
            self.record_endings();
            self.take_news();
        }
        let concerned = match &call {
            Call::Reserve(reserve) | Call::When(reserve) => {
                Some(reserve.user.as_ref().unwrap_or(&caller.actor.user))
            }
            Call::Give { user, .. } => Some(user),
            Call::Status if self.may_be_let_in_by_group(&caller.actor.user) => Some(&caller.actor.user),
            _ => None,
        };
        self.check_not_disabled(caller, &call)?;
        if let Some(user) = concerned.filter(|user| is_user_name(user) && self.look_up_groups(user)).cloned()
        {
            return Ok(Next::Wait(Wait::Groups { user, call }, crate::limits::SETTLE));
        }
        if matches!(call, Call::Rule { .. })
            && let Some(handled) = self.rule_on_foreign(caller, &call)
        {
            return handled;
        }
        let answer = |answer| Ok(Next::Answer(answer));
        match call {
            Call::Books(call) => self.on_books_call(caller, call),
            Call::Checkup(call) => self.on_checkup_call(caller, call),
            Call::Foreign(call) => self.on_foreign_call(caller, call),
            Call::Identify => answer(Answer::Identity(Identity {
                host: self.view.roster().name(self.me),
                user: caller.actor.user.clone(),
                admin: self.view.is_lab_admin(&caller.actor, caller.via),
            })),
            Call::Status => answer(Answer::Status(Box::new(self.status(&caller.actor.user)))),
            Call::Queue { user } => answer(Answer::Reservations(self.queue(user.as_deref()))),
            Call::History { user, limit, tasks } => Ok(self.history(user, limit, tasks)),
            Call::Job(about) => self.ask_about_job(caller, about),
            Call::Reserve(reserve) => self.reserve(caller, reserve),
            Call::Show { ref id }
            | Call::Await { ref id, .. }
            | Call::Release { ref id }
            | Call::Cancel { ref id }
            | Call::Extend { ref id, .. }
            | Call::Note { ref id, .. }
            | Call::Retry { ref id, .. }
            | Call::Keep { ref id, .. }
            | Call::Give { ref id, .. }
            | Call::Why { ref id }
            | Call::Finish { ref id, .. } => self.call_about(caller, &id.clone(), call),
            Call::Send { to, text } => self
                .send_letter(caller, to, text, Reach::Chosen(Topic::Message))
                .map(|sent| Next::Answer(Answer::Sent(sent))),
            Call::Inbox { limit, peek } => {
                answer(Answer::Inbox(self.read_inbox(&caller.actor.user, limit, peek)))
            }
            Call::Me => answer(Answer::Me(Box::new(self.describe_user(&caller.actor.user)))),
            Call::SetMe(change) => {
                self.set_me(caller, change).map(|me| Next::Answer(Answer::Me(Box::new(me))))
            }
            Call::Watch { seen, within_ms } => match self.watch() {
                version if seen == Some(version) => {
                    Ok(Next::Wait(Wait::Change(version), within_ms.min(crate::limits::AWAIT)))
                }
                version => answer(Answer::Version(version)),
            },
            Call::Events { after, sample_s } => match self.read_events(caller, after, sample_s) {
                read if read.events.is_empty() => {
                    Ok(Next::Wait(Wait::Events { after: read.cursor, sample_s }, crate::limits::AWAIT))
                }
                read => answer(Answer::Events(read)),
            },
            Call::Health => answer(Answer::Health(self.health())),
            Call::Invite { name, valid_seconds, users } => {
                self.invite(caller, name.into_iter().collect(), None, valid_seconds, users).map(Next::Answer)
            }
            Call::Admin(call) => self.administer(caller, call),
            Call::Trust { hosts, users } => self.set_trust(caller, &hosts, users).map(Next::Answer),
            Call::Remove { hosts, lost } => self.remove_hosts(caller, &hosts, lost).map(Next::Answer),
            Call::Policy => answer(Answer::Policy(self.view.policy().entries())),
            Call::SetPolicy { key, value } => self.set_policy(caller, vec![(key, value)]).map(Next::Answer),
            Call::SetPolicies(changes) => self.set_policy(caller, changes).map(Next::Answer),
            Call::When(reserve) => self.foresee(caller, reserve).map(Next::Answer),
            Call::Known { mut names } => {
                names.truncate(2 * gpushare_crdt::limits::NAMES);
                names.retain(|name| *name == caller.actor.user || self.knows_name(name));
                answer(Answer::Names(names))
            }
            Call::Nudge { cards, text } => self.nudge(caller, cards, text),
            Call::Boost { user, terms } => self.boost(caller, user, terms).map(Next::Answer),
            Call::Rule { cards, rule, terms } => {
                self.rule_on_cards(caller, &cards, rule, terms).map(Next::Answer)
            }
            Call::Login { valid_seconds, runs_jobs, purpose, name } => {
                self.log_in(caller, purpose, name, valid_seconds, runs_jobs).map(Next::Answer)
            }
            Call::Redeem => self.redeem_link(caller).map(Next::Answer),
            Call::SignIn { groups, addresses } => self.sign_in(caller, groups, addresses).map(Next::Answer),
            Call::Passes => answer(Answer::Passes(self.list_passes(caller))),
            Call::Revoke { pass } => self.revoke_pass(caller, &pass).map(Next::Answer),
        }
    }

    /// On a host that the lab has limited to some users, others may only look, and its root may end what is on it.
    fn check_speaks_for(&self, caller: &Caller, call: &Call) -> Result<(), Failure> {
        let is_harmless = match call {
            Call::Admin(call) if !call.changes_something() => true,
            Call::Inbox { .. } | Call::Me | Call::Passes | Call::Job(_) => false,
            Call::Cancel { .. }
            | Call::Release { .. }
            | Call::Trust { .. }
            | Call::Admin(AdminCall::Key(_) | AdminCall::GoOn)
            | Call::Rule { .. }
            | Call::Nudge { .. } => caller.actor.host_admin,
            _ => !call.changes_something(),
        };
        let (roster, user) = (self.view.roster(), &caller.actor.user);
        if is_harmless || roster.speaks_for(caller.via, user) {
            return Ok(());
        }
        let (host, users) = (
            roster.name(caller.via),
            gpushare_api::words::list(roster.trusted_for(caller.via).unwrap_or_default()),
        );
        Err(FailureKind::Forbidden.because(
            format!("the lab lets {host} speak only for {users}, and not for {user}"),
            "use another host",
        ))
    }

    /// For `--peer`. What the peer would refuse must not reach it first, and it takes this host's word.
    fn check_may_pass_on(&self, caller: &Caller, peer: HostId, call: &Call) -> Result<(), Failure> {
        let owner = match call {
            Call::Reserve(reserve) | Call::When(reserve) => reserve.job.as_ref().map(|_| &caller.actor.user),
            Call::Job(about) => Some(&about.owner),
            _ => None,
        };
        if let Some(owner) = owner.filter(|owner| !self.view.runs(peer).serves(owner)) {
            let cause =
                format!("the daemon on {} may not run or read {owner}'s jobs", self.view.roster().name(peer));
            return Err(FailureKind::Forbidden.because(cause, "use a host whose daemon is root's or yours"));
        }
        if caller.via != self.me && self.view.policy().is_admin(&caller.actor.user) {
            let cause = "an admin's pass from a limited host is not passed on";
            return Err(
                FailureKind::Forbidden.because(cause, "leave out `--peer`, or give that host's address")
            );
        }
        Ok(())
    }

    pub(crate) fn forward(&self, to: HostId, caller: &Caller, call: Call) -> Handled {
        Ok(Next::Wait(Wait::Forwarded(self.outgoing(to, caller, call)?), crate::limits::FORWARD))
    }

    /// Why this host changes nothing at the moment.
    pub(crate) fn not_serving(&self) -> Failure {
        let (cause, next_step) = match &self.phase {
            Phase::Stalled { cause } => (
                format!("this host cannot write to its disk ({cause})"),
                "free some space there; it resumes by itself, and running work goes on",
            ),
            Phase::Recovering(recovery) => return self.why_recovering(recovery),
            _ => (STILL_STARTING.0.into(), STILL_STARTING.1),
        };
        FailureKind::Unreachable.because(cause, next_step)
    }
}

/// The caller as the call has them act, if they may make it at all.
fn admit(mut caller: Caller, envelope: &Envelope) -> Result<Caller, Failure> {
    let refuse = |cause: &str, next_step: &str| Err(FailureKind::Forbidden.because(cause, next_step));
    if caller.actor.user == VISITOR && !envelope.call.is_public() {
        return refuse(
            "that needs you to be signed in",
            "run `gpushare web` for a link, or `gpushare token` for a token",
        );
    }
    if caller.proof.is_some() && !matches!(envelope.call, Call::Redeem | Call::SignIn { .. }) {
        return refuse(
            "a link is good only for signing in",
            "open it in a browser; `gpushare token` makes a token",
        );
    }
    match &envelope.as_user {
        Some(user) if caller.actor.host_admin => {
            caller.actor = Actor { user: user.clone(), host_admin: false }
        }
        Some(user) if *user != caller.actor.user => {
            return refuse(
                "only root and the daemon's own account can act as another user",
                "leave out `--as`",
            );
        }
        _ => {}
    }
    Ok(caller)
}

pub(crate) fn invalid<T>(cause: impl Into<String>, next_step: impl Into<String>) -> Result<T, Failure> {
    Err(FailureKind::Invalid.because(cause, next_step))
}

/// Refuses text that is longer than its limit.
pub(crate) fn check_length(what: &str, text: &str, limit: usize) -> Result<(), Failure> {
    match text.len() {
        length if length <= limit => Ok(()),
        length => invalid(format!("{what} has {length} bytes, and the limit is {limit}"), "shorten it"),
    }
}

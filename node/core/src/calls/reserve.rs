//! Taking a request in, and deciding when to answer its caller.

use std::collections::BTreeMap;

use gpushare_api::{Answer, Call, Failure, FailureKind, Reason, Reply, Reservation, Reserve};
use gpushare_crdt::{
    HostId, Position, RequestKey,
    records::{Actor, Cancel, HostChoice, Outcome, Record, Request, Topic},
};

use super::{Caller, Handled, Next, Wait};
use crate::{
    Effect, Message,
    jobs::Kept,
    limits,
    node::Node,
    notices::Reach,
    planner::{Depth, Waiting},
    planning::Outlook,
    view::Entry,
};

/// How long hosts get to say how far their ledgers go, before `--now` is refused without them.
const BARRIER: u64 = 1000;

/// Makes sure that a refusal rests on what the hosts say now, and not on a copy that is a moment old.
#[derive(Clone, Debug)]
pub(crate) struct Barrier {
    hosts: BTreeMap<HostId, Option<Position>>,
    ask_at: u64,
    give_up_at: u64,
}

impl Barrier {
    pub fn heard(&mut self, host: HostId, position: Position) {
        self.hosts.entry(host).and_modify(|known| *known = Some(position));
    }
}

impl Node {
    pub(super) fn reserve(&mut self, caller: &Caller, mut reserve: Reserve) -> Handled {
        self.keep_local_if_need_be(caller, &mut reserve);
        if let Some(id) =
            reserve.job.as_deref().map(|job| self.archived_dependency(caller, job)).transpose()?.flatten()
        {
            return Ok(self.search_archive(caller, &id, Call::Reserve(reserve)));
        }
        let mut request = self.understand(caller, &reserve)?;
        let key = self.own_key(request.id);
        self.book_if_asked(key, &mut request, reserve.at)?;
        if reserve.dry_run {
            return Ok(Next::shown(self.rehearse(key, &request)));
        }
        // A request for one host is kept there, so that it needs no other host to be up. So is a booking, so that
        // one host decides on all that are made for its cards.
        let user = &request.claim.user.clone();
        let target = match (&request.keeping.appointment, &request.needs.hosts[..]) {
            (Some(booking), _) => {
                booking.parts.iter().map(|(host, _)| *host).min_by_key(|&host| host != self.me)
            }
            (None, [HostChoice { host, .. }]) => Some(*host),
            (None, _) => None,
        };
        let must_stay = |job: &gpushare_api::Submission| {
            job.keep_here || job.command.snapshot.is_some() || !job.after.is_empty()
        };
        if let Some(host) = target
            && host != self.me
            && self.is_linked(host)
            && self.view.roster().speaks_for(host, user)
            && !reserve.tethered
            && !reserve.job.as_deref().is_some_and(must_stay)
        {
            // That host may read a name or `last` differently.
            reserve.ask.inside = request.needs.portion.inside.map(|outer| outer.id.to_string());
            return self.forward(host, caller, Call::Reserve(reserve));
        }
        self.check_room_for_request(user)?;
        self.give_firm_start(key, &mut request);
        if *user != caller.actor.user {
            let text = format!(
                "{} has reserved GPUs for you. `gpushare show {}` says which, and when.",
                caller.actor.user, key.id
            );
            self.tell(user, key.id.as_str(), (key.id, "reserved"), text, Reach::Everywhere(Topic::Other));
        }
        let (is_now, is_batch) = (reserve.now, reserve.job.is_some() && !reserve.tethered);
        if reserve.job.is_some() {
            self.keep_command(key, &Kept { user: user.clone(), reserve, typed_here: caller.is_local })?;
        }
        if let Some(process) = request.claim.tether {
            self.effects.push(Effect::WatchProcesses { id: request.id, process });
        }
        if is_batch && !is_now {
            self.keeper.rush.note_job(self.now.uptime);
        }
        self.write(Record::Request(request));
        self.deputize(key.id);
        Ok(match is_now {
            true => Next::Wait(Wait::Granted(key, None), limits::NOW_OR_NEVER),
            // Nobody needs to see a job start in order to submit the next.
            false if is_batch => Next::Wait(Wait::Queued(key), 0),
            false => Next::Wait(Wait::Queued(key), limits::SETTLE),
        })
    }

    fn check_room_for_request(&self, user: &str) -> Result<(), Failure> {
        let (all, own) = self
            .own_open_requests()
            .fold((0, 0), |(all, own), request| (all + 1, own + usize::from(request.claim.user == user)));
        let cause = if own >= limits::OPEN_REQUESTS_PER_USER {
            format!("you already have {own} requests on this host, which is the limit")
        } else if all >= limits::OPEN_REQUESTS {
            format!("this host already keeps {all} requests, which is the limit")
        } else {
            return Ok(());
        };
        Err(FailureKind::Limit.because(cause, "cancel some, or wait until some have ended"))
    }

    /// The line with the request in it, if it waits for nothing but GPUs.
    pub(super) fn line_for<'a>(&'a self, key: RequestKey, request: &'a Request) -> Vec<Waiting<'a>> {
        let is_in_line = request.needs.portion.inside.is_none() && request.keeping.after.is_empty();
        if is_in_line { self.line_with(key, request) } else { self.line() }
    }

    /// How the request would stand if it joined the line now.
    fn rehearse(&self, key: RequestKey, request: &Request) -> Reservation {
        let outlook = self.outlook_from(self.plan(self.line_for(key, request), Depth::StartOf(key)));
        let entry = Entry::of(key, request);
        Reservation { id: None, ..self.present(&entry, Some(&outlook)) }
    }

    /// A plain `reserve` is answered once it is granted, or once it is clear that it has to wait.
    pub(super) fn poll_queued(
        &self,
        key: RequestKey,
        timed_out: bool,
        outlook: &mut Option<Outlook>,
    ) -> Option<Reply> {
        let reply = self.shown(key, outlook);
        let is_imminent = matches!(&reply, Ok(Answer::Reservation(shown))
            if matches!(shown.reason, Some(Reason::Starting { .. } | Reason::InDoubt { .. } | Reason::Preempting { .. })));
        (timed_out || !is_imminent).then_some(reply)
    }

    /// `--now` is refused only when no host that can be reached has room, and none is about to.
    pub(super) fn poll_now_or_never(
        &mut self,
        serial: u64,
        key: RequestKey,
        barrier: &mut Option<Barrier>,
        timed_out: bool,
        outlook: &mut Option<Outlook>,
    ) -> Option<Reply> {
        let Some(entry) = self.view.entry(key).filter(|entry| entry.is_open() && entry.grant.is_none())
        else {
            return Some(self.shown(key, outlook));
        };
        if let Some(host) = entry.in_doubt_with() {
            *barrier = None;
            return timed_out.then(|| {
                self.cancel_for_owner(key);
                Err(unavailable(Reason::InDoubt { host: self.view.roster().name(host) }))
            });
        }
        let needs = entry.request?.needs.clone();
        if let Some(outer) = needs.portion.inside {
            return timed_out.then(|| {
                self.end_request(key.id, Outcome::Refused, None);
                Err(unavailable(Reason::Inside { id: outer.id }))
            });
        }
        let (_, decision) = outlook.get_or_insert_with(|| self.outlook()).get(&key)?;
        if decision.is_contested && !timed_out {
            *barrier = None;
            return None;
        }
        let reason = decision.reason.clone()?;
        let barrier = barrier.get_or_insert_with(|| {
            let hosts = self.others().into_iter().filter(|&host| self.hears(host) && needs.allows_host(host));
            Barrier {
                hosts: hosts.map(|host| (host, None)).collect(),
                ask_at: 0,
                give_up_at: self.now.uptime + BARRIER,
            }
        });
        (timed_out || self.has_passed(barrier, serial)).then(|| {
            self.end_request(key.id, Outcome::Refused, None);
            Err(unavailable(reason))
        })
    }

    /// Takes back a request whose caller has given up, in case a host has granted it unheard.
    pub(crate) fn cancel_for_owner(&mut self, key: RequestKey) {
        if let Some(request) = self.view.request(key) {
            let by = Actor { user: request.claim.user.clone(), host_admin: false };
            self.write(Record::Cancel(Cancel { request: key, by, release: false }));
        }
    }

    fn has_passed(&mut self, barrier: &mut Barrier, serial: u64) -> bool {
        let is_current = |(&host, position): (&HostId, &Option<Position>)| {
            !self.hears(host)
                || (self.is_linked(host) && position.is_some_and(|position| self.position(host) >= position))
        };
        if barrier.hosts.iter().all(is_current) || self.is_due(barrier.give_up_at) {
            return true;
        }
        if self.is_due(barrier.ask_at) {
            barrier.ask_at = self.after(limits::RESEND);
            for (&host, _) in barrier.hosts.iter().filter(|(_, position)| position.is_none()) {
                self.send(host, Message::Check(serial));
            }
        }
        false
    }
}

fn unavailable(reason: Reason) -> Failure {
    let cause = match &reason {
        Reason::Starting { host } | Reason::InDoubt { host } => {
            format!("not available now: {host} did not answer in time")
        }
        _ => format!("not available now: {reason}"),
    };
    Failure {
        reason: Some(Box::new(reason)),
        ..FailureKind::Unavailable.because(cause, "leave out `--now` to wait in line")
    }
}

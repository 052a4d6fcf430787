//! Taking a request in, and deciding when to answer its caller.

use std::collections::BTreeMap;

use gpushare_api::{Answer, Ask, Call, Failure, FailureKind, Reason, Reply, Reservation, Reserve, words};
use gpushare_crdt::{
    HostId, Position, RequestId, RequestKey, encoding, limits as record_limits,
    records::{Cancel, Claim, HostChoice, Length, Needs, Outcome, Process, Record, Request, Stage},
};
use rand::RngExt;

use super::{Caller, Handled, Next, Wait, check_length, quoted};
use crate::{
    Effect, Message, limits,
    node::Node,
    planner::{Depth, plan, suits},
    planning::Outlook,
    view::Entry,
};

/// How long hosts get to say how far their ledgers go, before `--now` is refused without them.
const BARRIER: u64 = 1000;

/// Makes sure that a refusal rests on what the hosts say now, and not on a copy that is a moment old.
#[derive(Clone, Debug)]
pub(super) struct Barrier {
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
    pub(super) fn reserve(&mut self, caller: &Caller, reserve: Reserve) -> Handled {
        let request = self.understand(caller, &reserve)?;
        let key = self.own_key(request.id);
        if reserve.dry_run {
            return Ok(Next::Answer(Answer::Reservation(Box::new(self.rehearse(key, &request)))));
        }
        // A request for one host is kept there, so that it needs no other host to be up.
        if let [HostChoice { host, .. }] = request.needs.hosts[..]
            && host != self.me
            && self.is_linked(host)
        {
            return self.forward(host, caller, Call::Reserve(reserve));
        }
        self.check_room_for_request(&caller.actor.user)?;
        if let Some(process) = request.claim.tether {
            self.effects.push(Effect::WatchProcesses { id: request.id, process });
        }
        self.write(Record::Request(request));
        Ok(match reserve.now {
            true => Next::Wait(Wait::Granted(key, None), limits::NOW_OR_NEVER),
            false => Next::Wait(Wait::Queued(key), limits::SETTLE),
        })
    }

    /// The request that a call makes, if it is one that some host could ever grant.
    fn understand(&mut self, caller: &Caller, reserve: &Reserve) -> Result<Request, Failure> {
        let tether = reserve.tethered.then(|| tether_of(caller)).transpose()?;
        let needs = self.needs(&reserve.ask, reserve.tethered)?;
        let length = match reserve.length {
            None | Some(Length::Open) if reserve.tethered => Length::Open,
            None | Some(Length::Open) => Length::Seconds(self.view.policy().default_seconds()),
            Some(Length::Seconds(seconds)) => {
                self.check_time_left(seconds).map(|()| Length::Seconds(seconds))?
            }
            Some(Length::Until(until)) if until <= self.now.wall => {
                return Err(FailureKind::Invalid.because("that time has already passed", "give a later one"));
            }
            Some(Length::Until(until)) => self
                .check_time_left(until.millis_since(self.now.wall).div_ceil(1000))
                .map(|()| Length::Until(until))?,
        };
        let name = reserve.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        check_length("the name", name.unwrap_or_default(), record_limits::LABEL_BYTES)?;
        if name.is_some_and(|name| name.eq_ignore_ascii_case("last")) {
            return Err(FailureKind::Invalid
                .because("`last` always means your latest request", "choose another name"));
        }
        let claim = Claim {
            user: caller.actor.user.clone(),
            name: name.map(String::from),
            note: note_from(reserve.note.as_deref().unwrap_or_default())?,
            submitted: self.now.wall,
            ticket: self.view.next_ticket(),
            tether,
        };
        let request = Request {
            id: self.new_id(),
            claim,
            needs,
            length,
            now_or_never: reserve.now,
            stage: Stage::Waiting,
        };
        // The other half is for the cards that it will be bound to.
        if encoding::encode(&request).len() > record_limits::RECORD_BYTES / 2 {
            return Err(FailureKind::Invalid
                .because("the list of hosts and cards is too long", "name fewer, or use `--model`"));
        }
        Ok(request)
    }

    fn new_id(&mut self) -> RequestId {
        loop {
            let id = RequestId::from_random(self.rng.random());
            if self.view.keys_with_id(id).next().is_none() {
                return id;
            }
        }
    }

    /// The one check on length, for a new reservation and for an extension.
    pub(super) fn check_time_left(&self, seconds: u64) -> Result<(), Failure> {
        let max = self.view.policy().max_seconds();
        if seconds == 0 {
            Err(FailureKind::Invalid
                .because("a length of zero reserves nothing", "give one such as `--for 2h`"))
        } else if seconds > max {
            let (asked, max) = (words::duration(seconds), words::duration(max));
            Err(FailureKind::Invalid.because(
                format!("that would be {asked}, and this lab allows {max} at a time (reserve.max)"),
                "ask for less and extend it later",
            ))
        } else {
            Ok(())
        }
    }

    fn needs(&self, ask: &Ask, only_here: bool) -> Result<Needs, Failure> {
        let model = ask.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        check_length("the model", model.unwrap_or_default(), record_limits::LABEL_BYTES)?;
        let mut hosts = self.find_cards(&ask.hosts)?;
        if only_here && hosts.is_empty() {
            hosts.push(HostChoice { host: self.me, cards: Vec::new() });
        } else if only_here {
            hosts.retain(|choice| choice.host == self.me);
            if hosts.is_empty() {
                return Err(commands_run_here());
            }
        }
        let count = match (ask.gpus, &hosts[..]) {
            (Some(0), _) => {
                return Err(FailureKind::Invalid.because("that asks for no GPUs", "give `-g 1` or more"));
            }
            (Some(count), _) => count,
            (None, [only]) => only.cards.len().max(1) as u32,
            (None, several) if several.iter().all(|choice| choice.cards.is_empty()) => 1,
            (None, _) => {
                return Err(FailureKind::Invalid.because(
                    "those cards are on several hosts, and a reservation is on one",
                    "reserve on each host separately, or add `-g N` to take any N of them on one host",
                ));
            }
        };
        let needs =
            Needs { count, hosts, model: model.map(String::from), min_memory_mib: ask.min_memory_mib };
        self.check_possible(&needs).map(|()| needs)
    }

    /// Refuses what no host could grant even if it were up and empty, naming the first need that rules all out.
    fn check_possible(&self, needs: &Needs) -> Result<(), Failure> {
        let cards = |host| self.view.profile(host).map_or(&[][..], |profile| &profile.cards);
        let hosts: Vec<HostId> = self.view.roster().hosts().filter(|&host| needs.allows_host(host)).collect();
        let most = |needs: &Needs| {
            hosts
                .iter()
                .map(|&host| cards(host).iter().filter(|card| suits(needs, host, card)).count() as u32)
                .max()
                .unwrap_or(0)
        };
        if most(needs) >= needs.count {
            return Ok(());
        }
        let place = match hosts[..] {
            [only] if !needs.hosts.is_empty() => format!("on {}", self.view.roster().name(only)),
            _ if needs.hosts.is_empty() => "in this lab".into(),
            _ => "on those hosts".into(),
        };
        let all = || hosts.iter().flat_map(|&host| cards(host));
        let look = "`gpushare status` shows what there is";
        let (cause, next_step) = if most(needs) > 0 {
            let (most, asked) = (most(needs), words::count(needs.count, "GPU"));
            (
                format!("{asked} on one host is more than there is {place}: the most is {most}"),
                format!("ask for `-g {most}` or fewer"),
            )
        } else if most(&Needs { model: None, min_memory_mib: None, ..needs.clone() }) == 0 {
            match all().any(|card| card.mig) {
                true => {
                    (format!("that GPU {place} is split by MIG, and is not handed out whole"), look.into())
                }
                false => (format!("there are no GPUs {place}"), look.into()),
            }
        } else if let (Some(model), 0) =
            (&needs.model, most(&Needs { min_memory_mib: None, ..needs.clone() }))
        {
            let mut models: Vec<&str> =
                all().filter(|card| !card.mig).filter_map(|card| card.name.as_deref()).collect();
            models.sort_unstable();
            models.dedup();
            (
                format!("no whole GPU {place} is a {}", quoted(model)),
                format!("choose from {}", words::list(&models)),
            )
        } else {
            (
                format!(
                    "no such GPU {place} has {} of memory",
                    words::size(needs.min_memory_mib.unwrap_or(0))
                ),
                look.into(),
            )
        };
        Err(FailureKind::Invalid.because(cause, next_step))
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

    /// How the request would stand if it joined the line now.
    fn rehearse(&self, key: RequestKey, request: &Request) -> Reservation {
        let mut lab = self.lab_for_planner();
        lab.line.push(self.waiting(key, request));
        let place = self.outlook().len() as u32 + 1;
        let decision = plan(&lab, self.now.wall, Depth::Everything).decisions.pop();
        let outlook: Outlook = decision.into_iter().map(|decision| (key, (place, decision))).collect();
        let entry = Entry { key, request: Some(request), grant: None, claim: &request.claim };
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
            if matches!(shown.reason, Some(Reason::Starting { .. } | Reason::InDoubt { .. })));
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
            let by = gpushare_crdt::records::Actor { user: entry.claim.user.clone(), host_admin: false };
            return timed_out.then(|| {
                self.write(Record::Cancel(Cancel { request: key, by, release: false }));
                Err(unavailable(Reason::InDoubt { host: self.view.roster().name(host) }))
            });
        }
        let needs = entry.request?.needs.clone();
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

fn tether_of(caller: &Caller) -> Result<Process, Failure> {
    if !caller.is_local {
        return Err(commands_run_here());
    }
    caller.process.ok_or_else(|| {
        FailureKind::Failed.because(
            "the daemon cannot see this process, so it could not tell when the command ends",
            "run it in the daemon's PID namespace, or use `gpushare reserve` and `gpushare env`",
        )
    })
}

fn commands_run_here() -> Failure {
    FailureKind::Invalid
        .because("a command runs only on the host where it is typed", "log in to that host and run it there")
}

/// `None` for empty text.
pub(super) fn note_from(text: &str) -> Result<Option<String>, Failure> {
    check_length("the note", text, record_limits::NOTE_BYTES)?;
    Ok((!text.trim().is_empty()).then(|| text.to_owned()))
}

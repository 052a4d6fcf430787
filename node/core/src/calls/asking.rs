//! From what a user asks for to a request, or to the reason why no host could ever grant it.

use gpushare_api::{Ask, Failure, FailureKind, Reserve, words};
use gpushare_crdt::{
    HostId, RequestId, encoding, limits as record_limits,
    records::{Claim, HostChoice, Length, Needs, Process, Request, Stage},
};
use rand::RngExt;

use super::{Caller, check_length, quoted};
use crate::{node::Node, planner::suits};

impl Node {
    /// The request that a call makes, if it is one that some host could ever grant.
    pub(super) fn understand(&mut self, caller: &Caller, reserve: &Reserve) -> Result<Request, Failure> {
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
        let cards = |host| self.view.cards(host);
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
            _ if needs.hosts.iter().any(|choice| !choice.cards.is_empty()) => "among the cards named".into(),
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
                    (format!("every GPU {place} is split by MIG, and so not handed out whole"), look.into())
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
                    "no suitable GPU {place} has {} of memory",
                    words::size(needs.min_memory_mib.unwrap_or(0))
                ),
                look.into(),
            )
        };
        Err(FailureKind::Invalid.because(cause, next_step))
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

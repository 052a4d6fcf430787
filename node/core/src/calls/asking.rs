//! From what a user asks for to a request, or to the reason why no host could ever grant it.

use gpushare_api::{
    Ask, Failure, FailureKind, Reserve, policy,
    words::{self, quote},
};
use gpushare_crdt::{
    HostId, RequestId, encoding, limits as record_limits,
    records::{Claim, HostChoice, Length, Needs, Portion, Process, Request},
};
use rand::RngExt;

use super::{Caller, check_length, invalid, names::check_one_user};
use crate::{node::Node, planner::suits};

impl Node {
    /// The request that a call makes, if it is one that some host could ever grant.
    pub(super) fn understand(&mut self, caller: &Caller, reserve: &Reserve) -> Result<Request, Failure> {
        if let Some(pid) = reserve.adopt.filter(|_| caller.process.is_none()) {
            return invalid(
                format!("{pid} is no process of yours on this host"),
                "`gpushare status --long` lists the processes on each GPU",
            );
        }
        let tether = reserve.tethered.then(|| tether_of(caller)).transpose()?;
        let is_command = reserve.tethered || reserve.job.is_some();
        let needs = self.needs(caller, &reserve.ask, reserve.tethered && reserve.job.is_none())?;
        let user = self.owner_to_be(caller, reserve)?;
        if reserve.preemptible
            && (!(is_command || reserve.dry_run)
                || needs.portion.share_mib > 0
                || needs.portion.inside.is_some()
                || reserve.at.is_some())
        {
            return invalid(
                "`--preemptible` is for a command on whole cards that nobody else needs",
                "leave out `--share`, `--in` and `--at`",
            );
        }
        if needs.portion.inside.is_some() && !is_command {
            return invalid("`--in` is for commands", "use it with `run`, `submit` or `shell`");
        }
        let length = match reserve.length {
            None | Some(Length::Open) if is_command => Length::Open,
            None | Some(Length::Open) => Length::Seconds(self.view.policy().default_seconds()),
            Some(Length::Seconds(seconds)) => {
                self.check_time_left(seconds).map(|()| Length::Seconds(seconds))?
            }
            // A booking that starts late keeps its length.
            Some(Length::Until(until)) if let Some(at) = reserve.at => {
                if until <= at {
                    return invalid("it would end before it starts", "give a later `--until`");
                }
                let seconds = until.millis_since(at).div_ceil(1000);
                self.check_time_left(seconds).map(|()| Length::Seconds(seconds))?
            }
            Some(Length::Until(until)) if until <= self.now.wall => {
                return invalid("that time has already passed", "give a later one");
            }
            Some(Length::Until(until)) => self
                .check_time_left(until.millis_since(self.now.wall).div_ceil(1000))
                .map(|()| Length::Until(until))?,
        };
        let name = reserve.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        check_length("the name", name.unwrap_or_default(), record_limits::LABEL_BYTES)?;
        if name.is_some_and(|name| name.eq_ignore_ascii_case("last")) {
            return invalid("`last` always means your latest request", "choose another name");
        }
        let claim = Claim {
            user,
            preemptible: reserve.preemptible,
            adopted: reserve.adopt.is_some() && tether.is_some(),
            given_by: None,
            kept: None,
            name: name.map(String::from),
            note: note_from(reserve.note.as_deref().unwrap_or_default())?,
            submitted: self.now.wall,
            ticket: self.view.next_ticket(),
            tether,
            job: None,
        };
        let mut request =
            Request { now_or_never: reserve.now, ..Request::new(self.new_id(), claim, needs, length) };
        self.check_access(&request)?;
        // The rest is for the cards that it will be bound to, or for an array's progress.
        let is_plain = request.needs.width() == 1 && reserve.job.is_none();
        let size = encoding::encode(&request).len();
        if let Some(job) = &reserve.job {
            self.understand_job(caller, &mut request, job)?;
        }
        if size > record_limits::RECORD_BYTES / if is_plain { 2 } else { 8 } {
            return invalid("the list of hosts and cards is too long", "name fewer, or use `--model`");
        }
        Ok(request)
    }

    /// An admin can reserve for someone else, but run nothing as them.
    fn owner_to_be(&self, caller: &Caller, reserve: &Reserve) -> Result<String, Failure> {
        let Some(user) = reserve.user.as_deref().map(str::trim).filter(|user| *user != caller.actor.user)
        else {
            return Ok(caller.actor.user.clone());
        };
        if !self.view.is_lab_admin(&caller.actor, caller.via) || reserve.tethered || reserve.job.is_some() {
            return Err(FailureKind::Forbidden.because(
                "only an admin can reserve for someone else",
                "reserve it yourself, and then `gpushare give` it",
            ));
        }
        self.check_can_hold(user).map(|()| user.into())
    }

    pub(super) fn check_can_hold(&self, user: &str) -> Result<(), Failure> {
        check_one_user(user)?;
        if !self.view.roster().speaks_for(self.me, user) {
            let cause = format!("the lab does not let {} speak for {user}", self.view.roster().name(self.me));
            Err(FailureKind::Forbidden.because(cause, "use another host"))
        } else {
            Ok(())
        }
    }

    pub(super) fn new_id(&mut self) -> RequestId {
        loop {
            let id = RequestId::from_random(self.rng.random());
            if self.view.keys_with_id(id).next().is_none() {
                return id;
            }
        }
    }

    /// The one check on length, for a new reservation and for an extension.
    pub(super) fn check_time_left(&self, seconds: u64) -> Result<(), Failure> {
        let max = self.view.policy().number(policy::RESERVE_MAX);
        if seconds == 0 {
            invalid("a length of zero reserves nothing", "give one such as `--for 2h`")
        } else if seconds > max {
            let (asked, max) = (words::duration(seconds), words::duration(max));
            invalid(
                format!("that would be {asked}, and this lab allows {max} at a time (reserve.max)"),
                "ask for less and extend it later",
            )
        } else {
            Ok(())
        }
    }

    fn needs(&self, caller: &Caller, ask: &Ask, only_here: bool) -> Result<Needs, Failure> {
        let model = ask.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        check_length("the model", model.unwrap_or_default(), record_limits::LABEL_BYTES)?;
        let mut hosts = self.find_cards(&ask.hosts)?;
        if ask.inside.is_none() {
            hosts.iter().try_for_each(|choice| self.check_not_managed(choice.host))?;
        }
        let mut ask = ask.clone();
        let inside = ask
            .inside
            .clone()
            .map(|id| self.narrow_to_reservation(caller, &id, &mut ask, &mut hosts, only_here))
            .transpose()?;
        let nodes = ask.nodes.filter(|&nodes| nodes != 1);
        if nodes.is_some_and(|nodes| !(1..=record_limits::NODES as u32).contains(&nodes)) {
            return invalid(
                format!("a request takes 1 to {} hosts", record_limits::NODES),
                "give `--nodes` such a number",
            );
        }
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
                return invalid("that asks for no GPUs", "give `-g 1` or more");
            }
            (Some(count), _) => count,
            (None, [only]) => only.cards.len().max(1) as u32,
            (None, several) if several.iter().all(|choice| choice.cards.is_empty()) => 1,
            (None, [first, rest @ ..])
                if nodes.is_some() && rest.iter().all(|choice| choice.cards.len() == first.cards.len()) =>
            {
                first.cards.len() as u32
            }
            (None, _) => {
                return invalid(
                    "those cards are on several hosts, and a reservation is on one",
                    "add `--nodes N` to take them all, or `-g N` to take any N of them on one host",
                );
            }
        };
        let portion = Portion {
            share_mib: ask.share_mib.unwrap_or(0),
            cpus: ask.cpus.unwrap_or(0),
            ram_mib: ask.mem_mib.unwrap_or(0),
            inside,
        };
        if ask.share_mib == Some(0) {
            return invalid("a share of no memory holds nothing", "give one such as `--share 8G`");
        }
        let (model, mixed) = (model.map(String::from), ask.mixed || inside.is_some());
        let needs = Needs { count, hosts, model, min_memory_mib: ask.min_memory_mib, nodes, mixed, portion };
        self.check_possible(&needs)?;
        self.check_hosts(&needs).map(|()| needs)
    }

    /// Refuses what no host has the CPUs or RAM for, and more hosts than there are.
    fn check_hosts(&self, needs: &Needs) -> Result<(), Failure> {
        let suitable =
            |host: HostId| self.view.cards(host).iter().filter(move |card| suits(needs, host, card));
        let mut hosts: Vec<_> =
            (self.view.roster().hosts().filter(|&host| suitable(host).count() >= needs.count as usize))
                .filter_map(|host| Some((host, &self.view.profile(host)?.machine)))
                .collect();
        let most_cpus = hosts.iter().filter_map(|(_, machine)| machine.cpu_count).max().unwrap_or(0);
        hosts.retain(|(_, machine)| machine.cpu_count.unwrap_or(0) >= needs.portion.cpus);
        let most_ram = hosts.iter().filter_map(|(_, machine)| machine.ram_total_mib).max().unwrap_or(0);
        hosts.retain(|(_, machine)| machine.ram_total_mib.unwrap_or(0) >= needs.portion.ram_mib);
        let model_of = |host| suitable(host).next().map(|card| &card.name);
        let alike = |host| hosts.iter().filter(|(other, _)| model_of(*other) == model_of(host)).count();
        let (cause, next_step) = if most_cpus < needs.portion.cpus {
            (
                format!("no suitable host has {} CPUs: the most is {most_cpus}", needs.portion.cpus),
                "ask for fewer",
            )
        } else if most_ram < needs.portion.ram_mib {
            (
                format!(
                    "no suitable host has {} of RAM: the most is {}",
                    words::size(needs.portion.ram_mib),
                    words::size(most_ram)
                ),
                "ask for less",
            )
        } else if hosts.len() < needs.width() {
            let has = words::count(needs.count, "such GPU");
            (
                format!("{} hosts are asked for, and only {} could give {has}", needs.width(), hosts.len()),
                "ask for fewer with `--nodes`",
            )
        } else if needs.width() > 1
            && !needs.mixed
            && hosts.iter().all(|(host, _)| alike(*host) < needs.width())
        {
            (
                format!("no {} suitable hosts have the same GPU model", needs.width()),
                "add `--mixed` to allow different ones",
            )
        } else {
            return Ok(());
        };
        invalid(cause, next_step)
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
        } else if most(&Needs {
            model: None,
            min_memory_mib: None,
            portion: Portion::default(),
            ..needs.clone()
        }) == 0
        {
            match all().any(|card| card.mig) {
                true => {
                    (format!("every GPU {place} is split by MIG, and so not handed out whole"), look.into())
                }
                false => (format!("there are no GPUs {place}"), look.into()),
            }
        } else if let (Some(model), 0) = (
            &needs.model,
            most(&Needs { min_memory_mib: None, portion: Portion::default(), ..needs.clone() }),
        ) {
            let mut models: Vec<&str> =
                all().filter(|card| !card.mig).filter_map(|card| card.name.as_deref()).collect();
            models.sort_unstable();
            models.dedup();
            (
                format!("no whole GPU {place} is a {}", quote(model)),
                format!("choose from {}", words::list(&models)),
            )
        } else {
            (
                format!(
                    "no suitable GPU {place} has {} of memory",
                    words::size(needs.min_memory_mib.unwrap_or(0).max(needs.portion.share_mib))
                ),
                look.into(),
            )
        };
        invalid(cause, next_step)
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

pub(super) fn commands_run_here() -> Failure {
    FailureKind::Invalid.because(
        "this host's daemon cannot send your commands to other hosts",
        "log in to the host that you want and run it there",
    )
}

/// `None` for empty text.
pub(super) fn note_from(text: &str) -> Result<Option<String>, Failure> {
    check_length("the note", text, record_limits::NOTE_BYTES)?;
    Ok((!text.trim().is_empty()).then(|| text.to_owned()))
}

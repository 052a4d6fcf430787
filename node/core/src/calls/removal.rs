//! Taking hosts out of the lab, and what becomes of the work that needs them.

use std::collections::BTreeMap;

use gpushare_api::{Answer, Failure, FailureKind, admin::RemovalPlan, words};
use gpushare_crdt::{
    HostId, RequestKey, Signed,
    records::{LabRecord, Record, Removal, Request, Stage, Topic},
};

use super::{Caller, invalid};
use crate::{node::Node, notices::Reach, view::Entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// It is on one of the hosts, or waits and could start elsewhere if they stay a while.
    Awaited,
    Ended,
    /// It has no command, so another host can keep it.
    Moved,
    /// Its keeper stays, and puts it back in line. A removal leaves a deputy no request to take over.
    Requeued,
}

impl Node {
    pub(super) fn plan_removal(
        &self,
        caller: &Caller,
        names: &[String],
        lost: bool,
    ) -> Result<RemovalPlan, Failure> {
        let hosts = self.hosts_to_remove(caller, names)?;
        let name = |&host: &HostId| self.view.roster().name(host);
        let mut plan = RemovalPlan {
            hosts: hosts.iter().map(name).collect(),
            silent: hosts.iter().filter(|&&host| !self.is_up(host)).map(name).collect(),
            ..RemovalPlan::default()
        };
        for (entry, fate) in self.fates(&hosts, lost) {
            match fate {
                Fate::Awaited => plan.awaited.push(self.present(&entry, None)),
                Fate::Ended => plan.ended.push(self.present(&entry, None)),
                Fate::Moved | Fate::Requeued => plan.moved.push(self.present(&entry, None)),
            }
        }
        Ok(plan)
    }

    pub(super) fn remove_hosts(
        &mut self,
        caller: &Caller,
        names: &[String],
        lost: bool,
    ) -> Result<Answer, Failure> {
        let lab_key = self.lab_key_for(caller, "removing a host")?;
        let plan = self.plan_removal(caller, names, lost)?;
        if !plan.awaited.is_empty() {
            return Err(FailureKind::Unavailable.because(
                format!("{} cannot go yet, for {}", words::list(&plan.hosts), plan.awaited_in_words()),
                "wait for them or cancel them, or add `--lost` to end them as lost",
            ));
        }
        let hosts = self.hosts_to_remove(caller, names)?;
        self.provide_for_work(caller, &hosts, lost);
        self.take_over_orders_of(&hosts);
        self.take_over_choices_from(&hosts);

        // A removed host's word no longer counts, so the lab key takes over vouching for everyone it knows.
        let roster = self.view.roster();
        let staying = roster.members().filter(|member| !hosts.contains(&member.contact.host));
        let unnamed = staying.filter(|member| !roster.is_named_by_lab_key(member.contact.host));
        let removal = |&host: &HostId| {
            let invite = roster.member(host).and_then(|member| member.invite);
            let removal = Removal { host, invite, at: self.now.wall, name: Some(roster.name(host)) };
            LabRecord::Removal(Signed::new(&removal, &lab_key, self.lab))
        };
        let records = unnamed.cloned().map(LabRecord::Member).chain(hosts.iter().map(removal)).collect();
        self.write_lab(records);
        Ok(Answer::Done)
    }

    fn hosts_to_remove(&self, caller: &Caller, names: &[String]) -> Result<Vec<HostId>, Failure> {
        self.lab_key_for(caller, "removing a host")?;
        let named: Vec<HostId> = names.iter().map(|name| self.find_host(name)).collect::<Result<_, _>>()?;
        if named.contains(&self.me) {
            return invalid(
                format!("{} cannot remove itself", self.view.roster().name(self.me)),
                "take the lab key to another member with `gpushare key backup` and `key restore`, and run it there",
            );
        }
        Ok(self.view.roster().hosts().filter(|host| named.contains(host)).collect())
    }

    fn fates<'a>(&'a self, hosts: &'a [HostId], lost: bool) -> impl Iterator<Item = (Entry<'a>, Fate)> {
        let open = self
            .view
            .keys()
            .filter_map(|key| self.view.current(key).filter(|entry| entry.key == key && entry.is_open()));
        open.filter_map(move |entry| Some((entry, self.fate(&entry, hosts, lost)?)))
    }

    /// `None` for work that does not need those hosts.
    fn fate(&self, entry: &Entry, hosts: &[HostId], lost: bool) -> Option<Fate> {
        let is_kept_there = hosts.contains(&entry.key.keeper);
        let bound_to =
            entry.request.and_then(Request::binding).into_iter().flat_map(|binding| &binding.parts);
        let is_on_them = bound_to
            .map(|part| part.host)
            .chain(entry.grant.map(|(host, _)| host))
            .any(|host| hosts.contains(&host));
        let allowed = entry.request.map_or(&[][..], |request| &request.needs.hosts);
        let can_go_nowhere_else = entry.request.is_some_and(|request| {
            let left = allowed.iter().filter(|choice| !hosts.contains(&choice.host)).count();
            left < allowed.len() && left < request.needs.width()
        });
        // A command that its client is to start on the keeper, and no daemon.
        let is_tied_to_keeper = entry.claim.tether.is_some() && entry.claim.job.is_none();
        let is_waiting =
            entry.request.is_some_and(|request| request.stage == Stage::Waiting) && entry.grant.is_none();
        let needs_keeper = is_kept_there && (entry.grant.is_none() || entry.has_several_hosts());
        Some(match () {
            () if is_waiting && entry.claim.task().is_some() => return None,
            () if is_waiting && (can_go_nowhere_else || (is_kept_there && is_tied_to_keeper)) => Fate::Ended,
            () if !is_on_them && !needs_keeper => return None,
            () if is_waiting && !entry.claim.is_command() && !lost => Fate::Moved,
            () if !lost => Fate::Awaited,
            () if entry.claim.may_requeue() && !is_kept_there && !can_go_nowhere_else => Fate::Requeued,
            () if !is_on_them && entry.grant.is_some() => return None,
            () => Fate::Ended,
        })
    }

    /// Ends or takes over what needs the hosts, and sends each owner one message.
    fn provide_for_work(&mut self, caller: &Caller, hosts: &[HostId], lost: bool) {
        let work: Vec<(RequestKey, String, Fate)> = self
            .fates(hosts, lost)
            .map(|(entry, fate)| (entry.key, entry.claim.user.clone(), fate))
            .collect();
        let mut by_owner: BTreeMap<String, BTreeMap<Fate, Vec<String>>> = BTreeMap::new();
        for (key, owner, fate) in work {
            let mut label = key.id.to_string();
            match self.view.request(key).cloned() {
                Some(request) if fate == Fate::Moved => {
                    let id = self.new_id();
                    label += &format!(" (now {id})");
                    self.write(Record::Request(Request { id, now_or_never: false, ..request }));
                }
                // Kept by a host that stays, it would wait for ever.
                Some(request)
                    if fate == Fate::Ended
                        && request.stage == Stage::Waiting
                        && !hosts.contains(&key.keeper) =>
                {
                    let by = caller.vouched_for_by(self.me);
                    let by = gpushare_crdt::records::Actor { host_admin: true, ..by };
                    self.write(Record::Cancel(gpushare_crdt::records::Cancel {
                        request: key,
                        by,
                        release: false,
                    }));
                }
                _ => {}
            }
            by_owner.entry(owner).or_default().entry(fate).or_default().push(label);
        }
        let names = words::list(&hosts.iter().map(|&host| self.view.roster().name(host)).collect::<Vec<_>>());
        for (owner, fates) in by_owner {
            let mut text = format!(
                "{} has removed {names} from the lab{}.",
                caller.actor.user,
                if lost { " as lost" } else { "" }
            );
            for (fate, ids) in fates {
                let what = match fate {
                    Fate::Awaited | Fate::Ended => "Ended by that, so ask again if you still need them",
                    Fate::Moved => "Still in their place, under new IDs",
                    Fate::Requeued => "To be run again elsewhere",
                };
                text += &format!(" {what}: {}.", words::list(&ids));
            }
            self.tell(&owner, &names, (hosts, "removed"), text, Reach::Everywhere(Topic::Failed));
        }
    }
}

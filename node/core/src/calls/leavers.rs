//! Shutting a user out. Each keeper ends the waiting work that it has of theirs; what runs is left alone.

use gpushare_api::{
    Call, Failure, FailureKind, Reservation,
    admin::{AdminAnswer, DisabledUser, Leaver},
    words::quote,
};
use gpushare_crdt::records::{Disabling, LabRecord, Record};

use super::{Caller, invalid, names::check_one_user, passes::revocation_by_owner};
use crate::{node::Node, view::Entry};

impl Node {
    pub(super) fn disable(&mut self, caller: &Caller, user: String) -> Result<Leaver, Failure> {
        self.lab_key_for(caller, "disabling a user")?;
        check_one_user(&user)?;
        if user == "root" || user == caller.actor.user {
            return invalid(
                format!("{user} runs this lab, and cannot be disabled"),
                "name the user who has left",
            );
        }
        let is_theirs = |entry: &Entry| entry.is_open() && entry.claim.user == user;
        let open = self
            .view
            .keys()
            .filter_map(|key| self.view.current(key).filter(|entry| entry.key == key))
            .filter(is_theirs);
        let (running, mut waiting): (Vec<Entry>, Vec<Entry>) = open.partition(|entry| entry.grant.is_some());
        waiting.retain(|entry| entry.claim.task().is_none());
        let roster = self.view.roster();
        let is_silent_keeper =
            |host: &_| !self.is_up(*host) && waiting.iter().any(|entry| entry.key.keeper == *host);
        let shown = |entries: &[Entry]| {
            entries.iter().map(|entry| self.present(entry, None)).collect::<Vec<Reservation>>()
        };
        let leaver = Leaver {
            ended: shown(&waiting),
            silent_keepers: roster.hosts().filter(is_silent_keeper).map(|host| roster.name(host)).collect(),
            revoked: self.passes_in_force().filter(|(_, pass)| pass.user == user).count() as u32,
            running: shown(&running),
            unreserved: self.unreserved_cards_of(&user),
            user: user.clone(),
        };
        self.revoke_all_of(&user);
        if !self.view.disabled().contains_key(&user) {
            let order = Some(Disabling { by: caller.actor.user.clone(), at: self.now.wall });
            self.write_lab(vec![LabRecord::Disabled { user, order }]);
        }
        Ok(leaver)
    }

    pub(super) fn enable(&mut self, caller: &Caller, user: String) -> Result<(), Failure> {
        self.lab_key_for(caller, "enabling a user")?;
        if !self.view.disabled().contains_key(&user) {
            return Err(FailureKind::NotFound
                .because(format!("{} is not disabled", quote(&user)), "`gpushare user` lists who is"));
        }
        // A host that was cut off may have issued more.
        self.revoke_all_of(&user);
        self.write_lab(vec![LabRecord::Disabled { user, order: None }]);
        Ok(())
    }

    fn revoke_all_of(&mut self, user: &str) {
        let issued =
            self.view.hosts().flat_map(|(host, ledger)| ledger.passes.values().map(move |pass| (host, pass)));
        let theirs = issued.filter(|&(host, pass)| pass.user == user && !self.is_revoked(host, pass));
        let revocations: Vec<Record> = theirs.map(|(_, pass)| revocation_by_owner(pass)).collect();
        revocations.into_iter().for_each(|revocation| self.write(revocation));
    }

    fn unreserved_cards_of(&self, user: &str) -> Vec<String> {
        let mut cards = Vec::new();
        for host in self.view.roster().hosts().map(|host| self.host_status(host, user)) {
            let is_theirs = |gpu: &&gpushare_api::GpuStatus| {
                gpu.processes.iter().any(|process| process.user.as_deref() == Some(user))
                    && gpu.holders.iter().all(|holder| holder.user != user)
            };
            cards.extend(
                host.gpus.iter().filter(is_theirs).map(|gpu| format!("{}:{}", host.name, gpu.card.index)),
            );
        }
        cards
    }

    pub(super) fn disabled_users(&self) -> AdminAnswer {
        let shown = |(user, order): (&String, &Disabling)| DisabledUser {
            user: user.clone(),
            by: order.by.clone(),
            since: order.at,
        };
        AdminAnswer::Disabled(self.view.disabled().iter().map(shown).collect())
    }

    /// A disabled user may look, and end what is their own. Nobody may get them anything.
    pub(super) fn check_not_disabled(&self, caller: &Caller, call: &Call) -> Result<(), Failure> {
        let is_ending = matches!(call, Call::Release { .. } | Call::Cancel { .. } | Call::Finish { .. });
        let is_harmless = caller.actor.host_admin || is_ending || !call.changes_something();
        let receiver = match call {
            Call::Reserve(reserve) => reserve.user.as_deref().or(Some(&caller.actor.user)),
            Call::Give { user, .. } => Some(user.trim()),
            _ => None,
        };
        let mut users = receiver.into_iter().chain((!is_harmless).then_some(caller.actor.user.as_str()));
        match users.find_map(|user| self.view.disabled().get_key_value(user)) {
            Some((user, order)) => Err(FailureKind::Forbidden.because(
                format!("{} has disabled {user} in this lab", order.by),
                format!("whoever has the lab key can undo that with `gpushare user enable {user}`"),
            )),
            None => Ok(()),
        }
    }
}

//! A member's side of membership: admitting newcomers, turning strangers away, and acting on removals.

use gpushare_api::FailureKind;
use gpushare_crdt::{
    HostId, Signed,
    records::{Admission, Application, Contact, Purpose, Record, Removal, is_same_host},
};

use crate::{Effect, JoinRefusal, Message, limits, node::Node};

/// How the warning begins on a host that has gone with its admitter.
pub const NO_LONGER_A_MEMBER: &str = "the lab does not count this host as a member";

impl Node {
    pub(super) fn on_join(&mut self, from: HostId, application: Application) {
        if !self.is_serving() {
            return;
        }
        if let Err(refusal) = self.check_application(from, &application) {
            self.dropped.strangers += 1;
            return self.send(from, Message::JoinRefused(refusal));
        }
        if !self.view.roster().contains(from) {
            let admission = Admission { application, by: self.me, at: self.now.wall };
            self.write(Record::Admission(Signed::new(&admission, &self.key, self.lab)));
        }
        self.send(from, Message::Welcome);
    }

    fn check_application(&self, from: HostId, application: &Application) -> Result<(), JoinRefusal> {
        let roster = self.view.roster();
        let (certificate, newcomer) = application
            .verify(self.lab, self.view.lab_key())
            .filter(|(_, newcomer)| newcomer.host == from)
            .ok_or(JoinRefusal::NotOurs)?;
        let users = roster.users_of(certificate.invite);
        let has_its_name = |host: &&HostId| {
            !certificate.names.is_empty() && is_same_host(&roster.name(**host), &newcomer.name)
        };
        let names = |hosts: &[HostId]| {
            gpushare_api::words::list(&hosts.iter().map(|&host| roster.name(host)).collect::<Vec<_>>())
        };
        if roster.contains(from) {
            // It is asking again, because the welcome was lost.
            Ok(())
        } else if roster.removal(from).is_some() {
            Err(JoinRefusal::Removed)
        } else if let Some(&host) = users.iter().find(has_its_name) {
            Err(JoinRefusal::Used { by: Some(names(&[host])) })
        } else if users.len() >= certificate.seats() as usize {
            Err(JoinRefusal::Used { by: Some(names(&users)) })
        } else if certificate.expires <= self.now.wall {
            Err(JoinRefusal::Expired { at: certificate.expires })
        } else if !certificate.allows_name(&newcomer.name) {
            Err(JoinRefusal::ForAnotherName {
                name: gpushare_api::words::choice(&certificate.all_names().collect::<Vec<_>>()),
            })
        } else if roster.named(&newcomer.name).is_some() {
            Err(JoinRefusal::NameTaken)
        } else if roster.len() >= gpushare_crdt::limits::HOSTS {
            Err(JoinRefusal::LabFull)
        } else {
            Ok(())
        }
    }

    /// Shows a member how this host got in. It may have been off since before then, and the admitter may be now.
    pub(super) fn introduce_self(&mut self, to: HostId) {
        let mut chain: Vec<_> = self.own_admissions().map(|(admission, _)| admission.clone()).collect();
        chain.reverse();
        if !chain.is_empty() {
            self.send(to, Message::Introduce(chain));
        }
    }

    /// This host's admission, its admitter's, and so on.
    fn own_admissions(&self) -> impl Iterator<Item = (&Signed<Admission>, HostId)> {
        std::iter::successors(self.admission_of(self.me), |&(_, by)| self.admission_of(by))
            .take(limits::ADMISSION_CHAIN)
    }

    /// A member's admission, and who made it.
    fn admission_of(&self, host: HostId) -> Option<(&Signed<Admission>, HostId)> {
        let holders = [host].into_iter().chain(self.view.hosts().map(|(holder, _)| holder));
        let mut admissions = holders.filter_map(|holder| self.view.host(holder)?.admissions.get(&host));
        let by = self.view.roster().member(host)?.admitted_by?;
        admissions.find(|(_, member)| member.admitted_by == Some(by)).map(|(admission, _)| (admission, by))
    }

    /// Copies this host's admission into its own ledger, so that the admitter cannot lose it or take it back.
    pub(super) fn keep_own_admission(&mut self) {
        let has_it = self.view.host(self.me).is_some_and(|own| own.admissions.contains_key(&self.me));
        if let Some((admission, _)) = self.admission_of(self.me).filter(|_| !has_it) {
            self.write(Record::Admission(admission.clone()));
        }
    }

    pub(super) fn on_stranger(&mut self, from: HostId, message: Message) {
        match (message, self.view.roster().removal(from)) {
            (Message::Introduce(_) | Message::Heartbeat(_) | Message::Check(_), Some(removal)) => {
                let removal = removal.clone();
                // It may have been off since before the key that removed it.
                if self.view.lab_key() != self.lab.0 {
                    self.tell_of_lab_key(from);
                }
                self.send(from, Message::Removed(removal));
            }
            (Message::Introduce(mut chain), None) if self.is_serving() => {
                chain.truncate(limits::ADMISSION_CHAIN);
                let removal = chain.iter().find_map(|admission| self.removal_of_admitter(admission)).cloned();
                chain.into_iter().for_each(|admission| self.adopt_admission(admission));
                if let Some(removal) = removal.filter(|_| !self.trusts(from)) {
                    self.send(from, Message::Removed(removal));
                }
            }
            _ => {}
        }
        self.dropped.strangers += u64::from(!self.trusts(from));
    }

    fn removal_of_admitter(&self, admission: &Signed<Admission>) -> Option<&Signed<Removal>> {
        let removal = self.view.roster().removal(admission.unverified()?.by)?;
        admission.member(self.lab, self.view.lab_key()).map(|_| removal)
    }

    /// Keeps an admission that a member signed, so that it counts without that member's ledger.
    fn adopt_admission(&mut self, admission: Signed<Admission>) {
        let roster = self.view.roster();
        let is_new = admission
            .applicant()
            .is_some_and(|host| !roster.contains(host) && roster.removal(host).is_none());
        let is_by_member = admission.unverified().is_some_and(|admission| roster.contains(admission.by));
        let fits = admission.encoded_len() < gpushare_crdt::limits::RECORD_BYTES / 2;
        if is_new && is_by_member && fits && admission.member(self.lab, self.view.lab_key()).is_some() {
            self.write(Record::Admission(admission));
            self.take_news();
        }
    }

    pub(super) fn on_removed(&mut self, removal: &Signed<Removal>) {
        let keys = [self.view.lab_key()].into_iter().chain(self.key_change.next_key());
        let Some(Removal { host, .. }) = keys.filter_map(|key| removal.verify(key, self.lab)).next() else {
            return;
        };
        if host == self.me {
            self.stop_as_removed();
        } else if self.own_admissions().any(|(_, by)| by == host)
            && self.gossip.removed_admitter.replace(host).is_none()
            && let Some(alarm) = self.membership_alarm()
        {
            self.notice(alarm);
        }
    }

    /// Only a warning, since a removal does not prove that the lab key left this host out.
    pub(crate) fn membership_alarm(&self) -> Option<String> {
        let admitter = self.view.roster().known_name(self.gossip.removed_admitter?)?;
        Some(format!(
            "{NO_LONGER_A_MEMBER}: it joined through {admitter}, which was removed before that was known; \
             delete the daemon's folder and join with a new invite"
        ))
    }

    pub(super) fn stop_as_removed(&mut self) {
        self.stop(FailureKind::Forbidden.because(
            "this host was removed from its lab",
            "to join again, delete the daemon's folder and use a new invite",
        ));
    }

    pub(crate) fn on_members_changed(&mut self) {
        let before: std::collections::BTreeSet<HostId> = self.view.roster().hosts().collect();
        self.view.count_members();
        let roster = self.view.roster();
        if roster.removal(self.me).is_some() || (self.is_serving() && !roster.contains(self.me)) {
            return self.stop_as_removed();
        }
        let gone: Vec<HostId> = self
            .view
            .hosts()
            .map(|(host, _)| host)
            .filter(|&host| host != self.me && !roster.contains(host))
            .collect();
        let new: Vec<HostId> =
            roster.hosts().filter(|host| *host != self.me && !before.contains(host)).collect();
        self.peers.retain(|&host, _| roster.contains(host) || roster.removal(host).is_none());
        for host in gone {
            if self.is_serving() {
                self.stop_parts_orphaned_by(host);
            }
            self.archive_work_of_removed(host);
            self.void_ledger(host);
        }
        for host in new {
            self.extend_recovery();
            self.greet(host);
        }
        self.reconsider_own_work();
    }

    pub(crate) fn contact(&self, host: HostId) -> Option<Contact> {
        let roster = self.view.roster();
        let joined_with = &roster.member(host)?.contact.addresses;
        let addresses = self.view.profile(host).map_or(joined_with, |profile| &profile.addresses).clone();
        Some(Contact { host, name: roster.name(host), addresses })
    }

    pub(crate) fn announce_contacts(&mut self) {
        let mut members: Vec<Contact> =
            self.others().into_iter().filter_map(|host| self.contact(host)).collect();
        let unlisted =
            |contact: &&Contact| !self.view.roster().contains(contact.host) && self.trusts(contact.host);
        members.extend(self.contacts.iter().filter(unlisted).cloned());
        let passes = self.passes_in_force().map(|(_, pass)| pass);
        let guests = passes
            .filter(|pass| matches!(pass.purpose, Purpose::Laptop | Purpose::Standby))
            .map(|pass| pass.key)
            .collect();
        self.effects.push(Effect::Contacts { members, guests });
    }
}

//! Who the members are: those that the lab key names, and those that a member admitted.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::words::natural_order;
use gpushare_crdt::{
    HostId, PublicKey, Signed,
    records::{LabRecord, Member, Removal, hosts_called, is_host_name},
};

use super::HostView;

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster {
    named_by_lab_key: BTreeMap<HostId, Member>,
    removals: BTreeMap<HostId, (Signed<Removal>, Removal)>,
    key_holders: BTreeSet<HostId>,
    trust: BTreeMap<HostId, Option<Vec<String>>>,
    members: BTreeMap<HostId, Member>,
    /// This host, which has lost the ledgers that show it to be a member, and was told to go on.
    assumed: Option<Member>,
    /// Members whose name was taken across a partition, with the name that they go by instead.
    renamed: BTreeMap<HostId, String>,
    /// In the order that people expect: `gpu2` before `gpu10`.
    by_name: Vec<HostId>,
}

impl Roster {
    pub fn contains(&self, host: HostId) -> bool {
        self.members.contains_key(&host)
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.by_name.iter().copied()
    }

    pub fn member(&self, host: HostId) -> Option<&Member> {
        self.members.get(&host)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn known_name(&self, host: HostId) -> Option<&str> {
        Some(self.renamed.get(&host).unwrap_or(&self.members.get(&host)?.contact.name))
    }

    pub fn name(&self, host: HostId) -> String {
        let last_name = || self.removals.get(&host)?.1.name.as_deref().filter(|name| is_host_name(name));
        self.known_name(host)
            .or_else(last_name)
            .map_or_else(|| format!("removed-{}", host.short()), String::from)
    }

    /// The member with this name, or else those of whose names it is the short or the full form.
    pub fn hosts_called(&self, name: &str) -> Vec<HostId> {
        hosts_called(name, self.hosts().filter_map(|host| Some((self.known_name(host)?, host))))
    }

    /// The first of [`Self::hosts_called`].
    pub fn named(&self, name: &str) -> Option<HostId> {
        self.hosts_called(name).first().copied()
    }

    pub fn is_named_by_lab_key(&self, host: HostId) -> bool {
        self.named_by_lab_key.contains_key(&host)
    }

    pub fn holds_lab_key(&self, host: HostId) -> bool {
        self.key_holders.contains(&host) && self.contains(host)
    }

    /// The only users whom the lab key lets a host speak for.
    pub fn trusted_for(&self, host: HostId) -> Option<&[String]> {
        self.trust.get(&host).or_else(|| Some(&self.members.get(&host)?.users))?.as_deref()
    }

    pub fn speaks_for(&self, host: HostId, user: &str) -> bool {
        self.trusted_for(host).is_none_or(|users| users.iter().any(|trusted| trusted == user))
    }

    pub fn removal(&self, host: HostId) -> Option<&Signed<Removal>> {
        self.removals.get(&host).map(|(signed, _)| signed)
    }

    /// The hosts that joined with this invite, which may since have been removed.
    pub fn users_of(&self, invite: PublicKey) -> Vec<HostId> {
        let members = self.members().map(|member| (member.invite, member.contact.host));
        let removed = self.removals.values().map(|(_, removal)| (removal.invite, removal.host));
        members.chain(removed).filter(|(used, _)| *used == Some(invite)).map(|(_, host)| host).collect()
    }

    /// What went wrong while hosts could not reach each other, for an admin to put right.
    pub fn conflicts(&self) -> Vec<String> {
        let mut conflicts = Vec::new();
        let mut invites: BTreeMap<PublicKey, Vec<String>> = BTreeMap::new();
        for host in self.hosts() {
            let member = &self.members[&host];
            if let Some(users) = member.invite.map(|invite| invites.entry(invite).or_default()) {
                users.push(self.name(host));
                if users.len() > member.seats.unwrap_or(1) as usize {
                    let seats =
                        member.seats.map(|seats| format!(", which was for {seats}")).unwrap_or_default();
                    conflicts.push(format!(
                        "{} joined with the same invite{seats}; `gpushare remove` one if it is not yours",
                        gpushare_api::words::list(users)
                    ));
                }
            }
            if let Some(name) = self.renamed.get(&host) {
                let taken = &member.contact.name;
                conflicts.push(format!(
                    "two hosts joined as {taken}, and the later goes by {name}; remove it and invite it under another name"
                ));
            }
        }
        conflicts
    }

    pub(super) fn assume(&mut self, member: Member) {
        self.assumed = Some(member);
    }

    pub(super) fn forget_lab(&mut self) {
        self.named_by_lab_key.clear();
        self.removals.clear();
        self.key_holders.clear();
        self.trust.clear();
    }

    pub(super) fn replace_lab(&mut self, records: Vec<LabRecord>) {
        for record in records {
            match record {
                LabRecord::Member(member) => drop(self.named_by_lab_key.insert(member.contact.host, member)),
                LabRecord::Removal(signed) => {
                    self.removals
                        .extend(signed.unverified().map(|removal| (removal.host, (signed, removal))));
                }
                LabRecord::KeyHolder(host) => drop(self.key_holders.insert(host)),
                LabRecord::Trust { host, users } => drop(self.trust.insert(host, users)),
                LabRecord::Setting { .. }
                | LabRecord::Charter(_)
                | LabRecord::Backup(_)
                | LabRecord::Disabled { .. } => {}
            }
        }
    }

    /// An admission counts only if a member made it, and a member or the newcomer itself holds it.
    pub(super) fn count(&mut self, ledgers: &BTreeMap<HostId, HostView>) {
        let mut members = self.named_by_lab_key.clone();
        members.retain(|host, _| !self.removals.contains_key(host));
        let mut candidates: Vec<(HostId, &Member)> = ledgers
            .iter()
            .flat_map(|(holder, ledger)| ledger.admissions.values().map(|(_, member)| (*holder, member)))
            .filter(|(_, member)| !self.removals.contains_key(&member.contact.host))
            .collect();
        // Oldest first, so that one pass usually does, and every host settles on the same admission.
        candidates.sort_by_key(|(holder, member)| (member.joined, *holder));
        loop {
            let before = members.len();
            for (holder, member) in &candidates {
                let is_vouched_for = (members.contains_key(holder) || *holder == member.contact.host)
                    && member.admitted_by.is_some_and(|by| members.contains_key(&by));
                if is_vouched_for && members.len() < gpushare_crdt::limits::HOSTS {
                    members.entry(member.contact.host).or_insert_with(|| (*member).clone());
                }
            }
            if members.len() == before {
                break;
            }
        }
        if let Some(own) = &self.assumed {
            members.entry(own.contact.host).or_insert_with(|| own.clone());
        }
        self.members = members;
        self.settle_names();
    }

    fn settle_names(&mut self) {
        let mut by_age: Vec<&Member> = self.members.values().collect();
        by_age.sort_by_key(|member| (member.joined, member.contact.host));
        let mut taken = BTreeSet::new();
        let clashing =
            by_age.into_iter().filter(|member| !taken.insert(member.contact.name.to_ascii_lowercase()));
        self.renamed = clashing
            .map(|Member { contact, .. }| {
                (contact.host, format!("{}-{}", contact.name, contact.host.short()))
            })
            .collect();
        let mut by_name: Vec<HostId> = self.members.keys().copied().collect();
        by_name.sort_by_cached_key(|&host| natural_order(&self.name(host)));
        self.by_name = by_name;
    }
}

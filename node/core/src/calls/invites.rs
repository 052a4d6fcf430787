//! Invites, for one host or for many.

use gpushare_api::{
    Answer, Failure, FailureKind, Invitation,
    words::{self, quote},
};
use gpushare_crdt::{
    HostId, SecretKey, Signed, Timestamp,
    limits::HOSTS,
    records::{Certificate, Contact, HOST_NAME_RULE, is_host_name, is_same_host},
    token::{Invite, Token},
};
use rand::RngExt;

use super::{Caller, admin::check_users, invalid};
use crate::{limits, node::Node};

/// Members named in an invite, and addresses given for each. More would only make the line longer.
const INVITE_CONTACTS: usize = 3;
const ADDRESSES_PER_CONTACT: usize = 3;

impl Node {
    pub(super) fn invite(
        &mut self,
        caller: &Caller,
        names: Vec<String>,
        uses: Option<u32>,
        valid_seconds: u64,
        users: Option<Vec<String>>,
    ) -> Result<Answer, Failure> {
        check_users(users.as_deref())?;
        let lab_key = self.lab_key_for(caller, "inviting a host")?;
        let expires = self.expiry(valid_seconds)?;
        self.check_invited(&names, uses)?;
        let name = names.first().filter(|_| names.len() == 1).cloned();
        let secret = SecretKey::from_seed(self.rng.random());
        let several = if name.is_some() { Vec::new() } else { names.clone() };
        let certificate =
            Certificate { invite: secret.public(), name: name.clone(), expires, users, names: several, uses };
        let invite = Invite {
            lab: self.lab,
            lab_key: Some(lab_key.public()).filter(|&key| key != self.lab.0),
            secret,
            certificate: Signed::new(&certificate, &lab_key, self.lab),
            contacts: self.best_contacts(INVITE_CONTACTS),
        };
        Ok(Answer::Invitation(Invitation {
            invite: invite.to_line(),
            name,
            expires,
            names,
            uses: certificate.seats(),
        }))
    }

    fn check_invited(&self, names: &[String], uses: Option<u32>) -> Result<(), Failure> {
        if uses.is_some_and(|uses| !names.is_empty() || !(1..=HOSTS).contains(&(uses as usize))) {
            return invalid(
                format!("an invite names its hosts, or is for 1 to {HOSTS} of any names"),
                "give one or the other",
            );
        }
        if names.iter().map(|name| name.len() + 1).sum::<usize>() > limits::INVITED_NAMES_BYTES {
            let cause =
                format!("the names in one invite may have {} bytes in all", limits::INVITED_NAMES_BYTES);
            return invalid(cause, "make several invites, or use `--uses`");
        }
        for (place, name) in names.iter().enumerate() {
            if !is_host_name(name) {
                return invalid(
                    format!("{} cannot be a host's name", quote(name)),
                    format!("use {HOST_NAME_RULE}"),
                );
            }
            if let Some(other) = names[..place].iter().find(|other| is_same_host(other, name)) {
                return invalid(format!("{other} and {name} are one host"), "name it once");
            }
            if let Some(host) = self.view.roster().named(name) {
                let name = self.view.roster().name(host);
                let next_step = format!("choose another, or `gpushare remove {name}` first");
                return Err(FailureKind::Failed
                    .because(format!("the name {name} is already taken in this lab"), next_step));
            }
        }
        Ok(())
    }

    pub(super) fn expiry(&self, valid_seconds: u64) -> Result<Timestamp, Failure> {
        if !(1..=limits::VALID_SECONDS).contains(&valid_seconds) {
            let cause = format!("it can be valid for 1s to {}", words::duration(limits::VALID_SECONDS));
            return invalid(cause, "give such a duration");
        }
        Ok(self.now.wall.plus_seconds(valid_seconds))
    }

    /// This host, then others that are up, then the rest.
    pub(super) fn best_contacts(&self, count: usize) -> Vec<Contact> {
        let mut hosts: Vec<HostId> = self.view.roster().hosts().collect();
        hosts.sort_by_key(|&host| (host != self.me, !self.is_up(host)));
        let mut contacts: Vec<Contact> =
            hosts.into_iter().filter_map(|host| self.contact(host)).take(count).collect();
        contacts.iter_mut().for_each(|contact| contact.addresses.truncate(ADDRESSES_PER_CONTACT));
        contacts
    }
}

//! Who may use the lab key, and the settings that it signs.

use gpushare_api::{
    Answer, Failure, FailureKind,
    admin::{AdminAnswer, AdminCall},
    policy, words,
};
use gpushare_crdt::{
    HostId, SecretKey,
    records::{LabRecord, Setting},
};

use super::{Caller, Handled, Next, invalid};
use crate::{limits, node::Node};

pub(super) fn answered(answer: AdminAnswer) -> Next {
    Next::Answer(Answer::Admin(Box::new(answer)))
}

impl Node {
    pub(super) fn administer(&mut self, caller: &Caller, call: AdminCall) -> Handled {
        match call {
            AdminCall::Invite { names, uses, valid_seconds, users } => {
                self.invite(caller, names, uses, valid_seconds, users).map(Next::Answer)
            }
            AdminCall::PlanRemoval { hosts, lost } => {
                self.plan_removal(caller, &hosts, lost).map(AdminAnswer::Removal).map(answered)
            }
            AdminCall::Disable { user } => self.disable(caller, user).map(AdminAnswer::Leaver).map(answered),
            AdminCall::Enable { user } => self.enable(caller, user).map(|()| answered(self.disabled_users())),
            AdminCall::Disabled => Ok(answered(self.disabled_users())),
            AdminCall::GoOn => self.go_on(caller),
            AdminCall::Key(call) => self.on_key_call(caller, call),
        }
    }

    /// The lab key, for a caller who may use it and a ledger that has room.
    pub(super) fn lab_key_for(&self, caller: &Caller, act: &str) -> Result<SecretKey, Failure> {
        let lab_key = self.secret_for(caller, act)?;
        if self.ledgers.lab.is_full() {
            return Err(FailureKind::Limit
                .because("the lab ledger is full", "`gpushare key replace` begins a new one"));
        }
        Ok(lab_key)
    }

    pub(super) fn secret_for(&self, caller: &Caller, act: &str) -> Result<SecretKey, Failure> {
        let roster = self.view.roster();
        let Some(lab_key) = &self.lab_key else {
            let holders = self.others().into_iter().filter(|&host| roster.holds_lab_key(host));
            let next_step = match &holders.map(|host| roster.name(host)).collect::<Vec<_>>()[..] {
                [] => super::keys::WITHOUT_KEY.into(),
                holders => format!(
                    "run it on {}, or put the key here with `gpushare key restore FILE`",
                    words::choice(holders)
                ),
            };
            return Err(FailureKind::Forbidden
                .because(format!("{act} needs the lab key, which this host does not have"), next_step));
        };
        if !caller.actor.host_admin || !(caller.via == self.me || roster.holds_lab_key(caller.via)) {
            let here = roster.name(self.me);
            let cause = format!(
                "{act} needs the lab key, which only root and the daemon's own account on {here} may use"
            );
            return Err(
                FailureKind::Forbidden.because(cause, format!("log in to {here} and run it with sudo"))
            );
        }
        Ok(lab_key.clone())
    }

    pub(super) fn set_trust(
        &mut self,
        caller: &Caller,
        names: &[String],
        users: Option<Vec<String>>,
    ) -> Result<Answer, Failure> {
        self.lab_key_for(caller, "limiting a host")?;
        check_users(users.as_deref())?;
        let hosts: Vec<HostId> = names.iter().map(|name| self.find_host(name)).collect::<Result<_, _>>()?;
        if let Some(&host) =
            hosts.iter().find(|&&host| users.is_some() && self.view.roster().holds_lab_key(host))
        {
            let cause =
                format!("{} has the lab key, so it could lift any limit", self.view.roster().name(host));
            return invalid(cause, "limit only hosts that never had the key");
        }
        self.write_lab(
            hosts.into_iter().map(|host| LabRecord::Trust { host, users: users.clone() }).collect(),
        );
        Ok(Answer::Done)
    }

    pub(super) fn set_policy(
        &mut self,
        caller: &Caller,
        changes: Vec<(String, Setting)>,
    ) -> Result<Answer, Failure> {
        self.lab_key_for(caller, "changing the policy")?;
        let mut after = self.view.policy().clone();
        for (key, value) in &changes {
            after.set(key, value.clone())?;
            let place =
                policy::split_key(key).filter(|(family, ..)| *family == "access" && *value != Setting::Unset);
            if let Some((name, card)) = place.and_then(|(_, place, _)| policy::split_place(place)) {
                let host = self.find_host(name);
                host.and_then(|host| card.map(|card| self.find_card(host, card)).transpose())
                    .map_err(|failure| failure.about(key))?;
            }
        }
        if after.entries().len().max(changes.len()) > policy::SETTINGS {
            return Err(FailureKind::Limit.because(
                format!("a lab has at most {} settings", policy::SETTINGS),
                "use groups in place of single users",
            ));
        }
        if !changes.is_empty() {
            self.write_lab(
                changes.into_iter().map(|(key, value)| LabRecord::Setting { key, value }).collect(),
            );
        }
        Ok(Answer::Policy(self.view.policy().entries()))
    }
}

pub(super) fn check_users(users: Option<&[String]>) -> Result<(), Failure> {
    let fits = |users: &[String]| {
        (1..=limits::TRUSTED_USERS).contains(&users.len())
            && users.iter().all(|user| gpushare_crdt::records::is_user_name(user))
            && users.iter().map(String::len).sum::<usize>() <= limits::TRUSTED_USERS_BYTES
    };
    users.is_none_or(fits).then_some(()).ok_or_else(|| {
        FailureKind::Invalid.because(
            format!("a host can be limited to 1 to {} users, with short names", limits::TRUSTED_USERS),
            "give names with commas between them",
        )
    })
}

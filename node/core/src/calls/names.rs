//! Which users and groups the lab has heard of, so that a client can catch a misspelt name.

use gpushare_api::{Failure, policy, words::quote};
use gpushare_crdt::records::is_user_name;

use super::invalid;
use crate::node::Node;

impl Node {
    /// A name in an access rule or a boost does not count, since that may be the mistake.
    pub(super) fn knows_name(&self, name: &str) -> bool {
        let (settings, roster) = (self.view.policy(), self.view.roster());
        let mut ledgers = self.view.hosts().map(|(_, ledger)| ledger);
        if let Some(group) = name.strip_prefix('@').map(str::to_lowercase) {
            return settings.family("groups").any(|(known, ..)| known.to_lowercase() == group)
                || ledgers.any(|ledger| ledger.groups.values().any(|found| found.groups.contains(&group)));
        }
        let is_among = |users: &[String]| users.iter().any(|user| user == name);
        self.knows_user(name)
            || ledgers.any(|ledger| ledger.spent.contains_key(name))
            || is_among(settings.names(policy::ADMINS))
            || settings.family("users").any(|(known, ..)| known == name)
            || !self.view.rules().groups_of(name).is_empty()
            || roster.hosts().filter_map(|host| roster.trusted_for(host)).any(is_among)
    }
}

pub(super) fn check_one_user(name: &str) -> Result<(), Failure> {
    let problem = match name {
        _ if !is_user_name(name) => "is not a user name",
        _ if name.starts_with('@') => "is a group, and this is for one user",
        _ => return Ok(()),
    };
    invalid(format!("{} {problem}", quote(name)), "give the name that they log in with")
}

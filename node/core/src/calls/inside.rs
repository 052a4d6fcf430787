//! `--in`: a request for cards that its owner already holds.

use gpushare_api::{Ask, Failure, FailureKind, words::quote};
use gpushare_crdt::{RequestKey, records::HostChoice};

use super::{Caller, invalid};
use crate::node::Node;

impl Node {
    /// Only the reservation's cards will do, and all of them unless fewer are asked for.
    pub(super) fn narrow_to_reservation(
        &self,
        caller: &Caller,
        id: &str,
        ask: &mut Ask,
        hosts: &mut Vec<HostChoice>,
        only_here: bool,
    ) -> Result<RequestKey, Failure> {
        let found = self.find_request(&caller.actor.user, id.trim())?.and_then(|key| self.view.entry(key));
        let Some(entry) = found.filter(|entry| entry.is_open() && entry.grant.is_some()) else {
            return invalid(
                format!("{} holds no GPUs now", quote(id)),
                "`gpushare queue` shows what is active",
            );
        };
        if entry.claim.user != caller.actor.user {
            return Err(FailureKind::Forbidden
                .because(format!("{} is {}'s", entry.key.id, entry.claim.user), "use one of your own"));
        }
        if ask.share_mib.or(ask.mem_mib).is_some() || ask.cpus.is_some() {
            return invalid(
                "a job inside a reservation has what that has",
                "leave out `--share`, `--cpus` and `--mem`",
            );
        }
        let parts = self.view.parts(&entry);
        let held =
            parts.iter().filter(|(host, _)| !only_here || *host == self.me).filter_map(|(host, grant)| {
                let named = hosts.iter().find(|choice| choice.host == *host);
                let is_wanted = |uuid: &String| {
                    hosts.is_empty()
                        || named.is_some_and(|named| named.cards.is_empty() || named.cards.contains(uuid))
                };
                let cards: Vec<String> =
                    grant.cards.iter().map(|card| card.uuid.clone()).filter(is_wanted).collect();
                (!cards.is_empty()).then_some(HostChoice { host: *host, cards })
            });
        *hosts = held.collect();
        let Some(most) = hosts.iter().map(|choice| choice.cards.len() as u32).max() else {
            return match only_here {
                true => Err(super::asking::commands_run_here()),
                false => {
                    invalid(format!("{} holds none of the cards named", entry.key.id), "leave out `--host`")
                }
            };
        };
        if *ask.gpus.get_or_insert(most) > most {
            return invalid(
                format!("{} holds only {most} on a host", entry.key.id),
                format!("ask for `-g {most}` or fewer"),
            );
        }
        Ok(parts.iter().find_map(|(_, grant)| grant.portion.inside).unwrap_or(entry.key))
    }
}

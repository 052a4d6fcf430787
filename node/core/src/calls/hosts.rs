//! From the names that people type to members and their cards.

use std::net::{IpAddr, SocketAddr};

use gpushare_api::{
    Failure, FailureKind, HostCards,
    words::{self, quote},
};
use gpushare_crdt::{HostId, records::HostChoice};

use super::invalid;
use crate::node::Node;

impl Node {
    /// A member by its name, or by the short or the full form of it where only one fits.
    pub(crate) fn find_host(&self, name: &str) -> Result<HostId, Failure> {
        let roster = self.view.roster();
        let names = |hosts: &[HostId]| hosts.iter().map(|&host| roster.name(host)).collect::<Vec<_>>();
        match roster.hosts_called(name)[..] {
            [host] => Ok(host),
            [] if let Some(refusal) = self.foreign_refusal(name) => Err(refusal),
            [] => invalid(
                format!(
                    "there is no host {} in this lab, which has {}",
                    quote(name),
                    words::list(&names(&roster.hosts().collect::<Vec<_>>()))
                ),
                "`gpushare hosts` lists them",
            ),
            ref several => invalid(
                format!("{} could be {}", quote(name), words::choice(&names(several))),
                "give the full name",
            ),
        }
    }

    /// A member by its name or by an address that it listens on.
    pub(super) fn find_peer(&self, peer: &str) -> Result<HostId, Failure> {
        let (address, ip) = (peer.parse::<SocketAddr>().ok(), peer.parse::<IpAddr>().ok());
        let listens_there = |known: &SocketAddr| Some(*known) == address || Some(known.ip()) == ip;
        let contacts = self.view.roster().hosts().filter_map(|host| self.contact(host));
        match contacts.filter(|contact| contact.addresses.iter().any(listens_there)).collect::<Vec<_>>()[..] {
            [ref contact] => Ok(contact.host),
            [] if address.is_none() && ip.is_none() => {
                self.find_host(peer.split_once(':').map_or(peer, |(name, _port)| name))
            }
            [] => invalid(format!("no member listens on {peer}"), "`gpushare hosts` lists their addresses"),
            _ => invalid(format!("several members listen on {peer}"), "give the host's name"),
        }
    }

    /// Hosts and card indices as members and UUIDs, each host once.
    pub(super) fn find_cards(&self, list: &[HostCards]) -> Result<Vec<HostChoice>, Failure> {
        if list.len() > gpushare_crdt::limits::HOSTS_PER_REQUEST {
            let cause = format!("the list has more than {} hosts", gpushare_crdt::limits::HOSTS_PER_REQUEST);
            return invalid(cause, "shorten it, or leave it out to mean any host");
        }
        let mut choices: Vec<HostChoice> = Vec::new();
        for item in list {
            let host = self.find_host(&item.host)?;
            let mut cards: Vec<String> =
                item.cards.iter().map(|&index| self.find_card(host, index)).collect::<Result<_, _>>()?;
            if let Some(at) = choices.iter().position(|choice| choice.host == host) {
                let earlier = choices.remove(at).cards;
                // All of a host's cards include any few of them.
                cards = if earlier.is_empty() || cards.is_empty() {
                    Vec::new()
                } else {
                    [earlier, cards].concat()
                };
            }
            cards.sort();
            cards.dedup();
            choices.push(HostChoice { host, cards });
        }
        Ok(choices)
    }

    pub(super) fn find_card(&self, host: HostId, index: u32) -> Result<String, Failure> {
        let cards = self.view.cards(host);
        cards.iter().find(|card| card.index == index).map(|card| card.uuid.clone()).ok_or_else(|| {
            let (name, count) = (self.view.roster().name(host), words::count(cards.len() as u64, "GPU"));
            if self.view.profile(host).is_some_and(|own| own.unshared.iter().any(|card| card.index == index))
            {
                let cause = format!("{name} does not share its card {index}");
                return FailureKind::Invalid.because(cause, "`gpushare status` shows those that it does");
            }
            FailureKind::Invalid.because(
                format!("{name} has {count}, and no card {index}"),
                "`gpushare status` shows their numbers",
            )
        })
    }
}

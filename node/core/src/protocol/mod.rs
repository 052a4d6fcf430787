//! What a host does with its peers, a file for each conversation.

mod forwarding;
mod gathering;
mod gossip;
mod granter;
mod grants;
mod inflow;
mod joining;
mod keeper;
mod membership;
mod parts;
mod promising;
mod reclaim;
mod recovery;
mod renewal;
mod replication;
mod rotation;
mod rush;
mod succession;

pub(crate) use forwarding::{Forwarding, Outgoing};
pub(crate) use gossip::Gossip;
use gpushare_crdt::{HostId, records::Part};
pub(crate) use granter::Granter;
pub(crate) use inflow::Inflow;
pub(crate) use joining::Joining;
pub(crate) use keeper::Keeper;
pub use membership::NO_LONGER_A_MEMBER;
pub(crate) use reclaim::{LEDGER_LOST, Reclaim};
pub use recovery::NO_COPY_LEFT;
pub(crate) use recovery::{Recovery, STILL_STARTING};
pub(crate) use replication::Wants;
pub(crate) use succession::{KeyChange, key_at_boot};

use crate::{
    Message,
    node::{Node, Phase},
};

impl Node {
    /// Whether messages from this host are read at all.
    pub(crate) fn trusts(&self, host: HostId) -> bool {
        let roster = self.view.roster();
        let is_contact =
            || self.contacts.iter().any(|contact| contact.host == host) && roster.removal(host).is_none();
        host != self.me && (roster.contains(host) || is_contact())
    }

    pub(crate) fn receive(&mut self, from: HostId, message: Message) {
        match message {
            Message::Welcome => self.on_welcome(from),
            Message::JoinRefused(refusal) => self.on_join_refused(from, refusal),
            _ if matches!(self.phase, Phase::Joining(_)) => {}
            Message::Join(application) => self.on_join(from, *application),
            Message::Removed(removal) => self.on_removed(&removal),
            message if !self.trusts(from) => self.on_stranger(from, message),
            Message::Introduce(_) => {}

            Message::Heartbeat(heartbeat) => self.on_heartbeat(from, *heartbeat),
            Message::WantSamples(hosts) => self.on_want_samples(from, &hosts),
            Message::Samples(samples) => self.on_samples(from, samples),
            Message::Foreign(message) => self.on_foreign_message(from, message),

            Message::Compare(digest) => self.on_compare(from, digest),
            Message::Have(positions) => self.on_have(from, positions),
            Message::Pull { ledger, after } => self.on_pull(from, ledger, after),
            Message::PullLab { heads, key } => self.on_pull_lab(from, &heads, key.unwrap_or(self.lab.0)),
            Message::OtherLabKey { key, successions } => self.on_other_lab_key(from, key, &successions),
            Message::Changes(changes) => self.on_changes(from, changes),
            Message::Check(check) => self.on_check(from, check),
            Message::Checked { check, mine, yours, lab } => {
                self.on_positions(from, mine, yours, lab);
                self.on_checked_while_starting(from, check, yours);
                self.on_checked_for_call(from, check, mine);
            }

            // A host that is not sure of its ledger neither grants nor refuses.
            _ if !self.is_serving() => {}
            Message::Deputize { request, kept } => self.on_deputize(from, request, kept),
            Message::Deputized(request) => self.on_deputized(from, request),
            Message::Books(message) => self.on_books_message(from, message),
            Message::Checkup(message) => self.on_checkup_message(from, message),
            Message::Call(call) => self.on_forwarded_call(from, *call),
            Message::Answer { caller_boot, serial, reply } => {
                self.on_answer(from, caller_boot, serial, *reply)
            }
            message => self.exchange(from, message),
        }
    }

    /// The exchange between a keeper and a host with GPUs, which may be one and the same.
    pub(crate) fn exchange(&mut self, from: HostId, message: Message) {
        match message {
            Message::Offer { request, offer, cards } => {
                self.on_offer_in_turn(request, Part { host: from, offer, cards })
            }
            Message::Noted(offer) => self.on_noted(from, offer),
            Message::Accept { request, offer, command } => self.on_accept(from, request, offer, command),
            Message::Decline(offer) => self.on_decline(from, offer),
            Message::Refuse { request, offer, cause } => self.on_refuse(from, request, offer, cause),
            _ => {}
        }
    }

    pub(crate) fn on_link_up(&mut self, host: HostId) {
        match &mut self.phase {
            Phase::Joining(joining) => joining.on_link(host, true),
            Phase::Recovering(recovery) => recovery.on_link(host, true),
            _ => {}
        }
        if self.view.roster().contains(host) {
            self.introduce_self(host);
            self.greet(host);
        }
    }

    pub(crate) fn on_link_down(&mut self, host: HostId) {
        match &mut self.phase {
            Phase::Joining(joining) => joining.on_link(host, false),
            Phase::Recovering(recovery) => recovery.on_link(host, false),
            _ => {}
        }
        self.replan |= self.peers.get_mut(&host).and_then(|peer| peer.heard_at.take()).is_some();
    }
}

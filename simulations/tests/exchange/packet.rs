//! The messages that the search keeps in flight.

use gpushare_core::{Input, Message};
use gpushare_crdt::{HostId, OfferId, Position};

#[derive(Clone, Debug, Hash)]
pub struct Packet {
    pub from: HostId,
    pub to: HostId,
    pub gist: Gist,
    frame: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gist {
    Offer(OfferId),
    Accept(OfferId),
    Decline(OfferId),
    Refuse(OfferId),
    /// The sender's ledger, from the start of an epoch up to here.
    Ledger(Position),
}

impl Packet {
    /// `None` for a message that is not part of the exchange.
    pub fn of_exchange(from: HostId, to: HostId, message: &Message) -> Option<Self> {
        let gist = match *message {
            Message::Offer { offer, .. } => Gist::Offer(offer),
            Message::Accept { offer, .. } => Gist::Accept(offer),
            Message::Decline(offer) => Gist::Decline(offer),
            Message::Refuse { offer, .. } => Gist::Refuse(offer),
            _ => return None,
        };
        Some(Self::new(from, to, gist, message))
    }

    pub fn new(from: HostId, to: HostId, gist: Gist, message: &Message) -> Self {
        Self { from, to, gist, frame: message.encode() }
    }

    pub fn input(&self) -> Input {
        Input::Frame { from: self.from, bytes: self.frame.clone() }
    }
}

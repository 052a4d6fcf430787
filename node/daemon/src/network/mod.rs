//! Moves opaque frames between hosts, over one libp2p stream for each pair. It knows nothing of their meaning.

mod connections;
mod greeting;
pub mod limits;
mod link;
mod listening;
mod outbox;
mod peer;
mod switchboard;

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
};

use gpushare_api::Failure;
use gpushare_crdt::{Blob, HostId, PublicKey, SecretKey, records::Contact};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, watch},
    task::JoinHandle,
};

use outbox::Outboxes;
use switchboard::Switchboard;

#[derive(Debug)]
pub enum Event {
    /// Frames can be sent to this member or stranger. It comes again, with no `Down` between, when a new
    /// link replaces one that stalled or that only the peer knew to be dead; earlier frames may be lost.
    Up(HostId),
    /// The link was lost, or a member could not be dialled. Once for each outage and set of addresses.
    Down(HostId),
    Frame {
        from: HostId,
        bytes: Vec<u8>,
        /// Until it is dropped, the frame counts against what may be read ahead from that peer.
        room: OwnedSemaphorePermit,
    },
    /// Where others can dial this host, best first. It is the first event, and comes again on any change.
    Addresses(Vec<SocketAddr>),
    /// A laptop with a pass has calls to make.
    Guest { key: PublicKey, stream: libp2p::Stream },
}

/// Who is not a stranger.
#[derive(Default, PartialEq)]
struct Roster {
    members: HashMap<HostId, Vec<SocketAddr>>,
    guests: HashSet<PublicKey>,
}

/// Dropping it closes the port and every connection.
pub struct Network {
    local_address: SocketAddr,
    outboxes: Outboxes,
    roster: watch::Sender<Roster>,
    switchboard: JoinHandle<()>,
}

impl Network {
    /// Listens, and runs as tasks on the current runtime. While `events` is full, nothing is read from peers.
    pub async fn start(
        key: &SecretKey,
        listen: SocketAddr,
        events: mpsc::Sender<Event>,
    ) -> Result<Self, Failure> {
        let (swarm, local_address) = listening::start(key, listen)?;
        let (roster, outboxes) = (watch::Sender::default(), Outboxes::default());
        let switchboard = Switchboard::new(
            key.public(),
            swarm,
            local_address,
            roster.subscribe(),
            outboxes.clone(),
            events,
        );
        Ok(Self { local_address, outboxes, roster, switchboard: tokio::spawn(switchboard.run()) })
    }

    /// The address listened on, with the real port.
    pub fn local_address(&self) -> SocketAddr {
        self.local_address
    }

    /// Queues a frame without waiting. It is dropped if there is no link, or if it is empty.
    pub fn send(&self, to: HostId, frame: Blob) {
        if frame.len() > limits::FRAME_BYTES {
            return tracing::error!("a frame of {} bytes for {to:?} is too large to send", frame.len());
        }
        self.outboxes.push(to, frame);
    }

    /// Names the hosts to keep links with, among which this one may be, and the keys that may make calls.
    pub fn set_peers(&self, members: Vec<Contact>, guests: Vec<PublicKey>) {
        let new = Roster {
            members: members.into_iter().map(|member| (member.host, member.addresses)).collect(),
            guests: guests.into_iter().collect(),
        };
        if *self.roster.borrow() != new {
            self.roster.send_replace(new);
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.switchboard.abort();
    }
}

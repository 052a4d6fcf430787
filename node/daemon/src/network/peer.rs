//! What is known of one other host: its link, or when and where to dial it next.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use libp2p::swarm::ConnectionId;
use tokio::time::Instant;

use super::{greeting::Term, limits};

pub struct Peer {
    pub link: Option<ConnectionId>,
    /// The link's term, or the one to propose next.
    term: Term,
    /// While the link is stalled, the term to propose for one that replaces it.
    renewal: Option<Term>,
    /// Where its last connection came from or went to.
    pub seen_at: Option<IpAddr>,
    pub next_dial: Option<Instant>,
    /// The dials that have neither failed nor become the link yet.
    pub round: HashSet<ConnectionId>,
    /// `None` for a stranger, which is never dialled.
    advertised: Option<Vec<SocketAddr>>,
    pause: Duration,
    linked_at: Instant,
    reported_down: bool,
}

impl Default for Peer {
    fn default() -> Self {
        Self {
            link: None,
            term: random(),
            renewal: None,
            seen_at: None,
            next_dial: None,
            round: HashSet::new(),
            advertised: None,
            pause: limits::FIRST_REDIAL,
            linked_at: Instant::now(),
            reported_down: false,
        }
    }
}

impl Peer {
    pub fn is_member(&self) -> bool {
        self.advertised.is_some()
    }

    /// Takes its addresses from the roster, or `None` if it is not on it.
    pub fn advertise(&mut self, addresses: Option<&Vec<SocketAddr>>) {
        if self.advertised.as_ref() == addresses {
            return;
        }
        // A member that has moved is dialled even if it has a link, since that may be stale.
        let dial = addresses.is_some() && (self.is_member() || self.link.is_none());
        self.next_dial = dial.then(Instant::now);
        self.advertised = addresses.cloned();
        self.pause = limits::FIRST_REDIAL;
        self.reported_down = false;
    }

    /// What it advertises, and the same ports where it was last seen.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let advertised = self.advertised.iter().flatten().copied();
        advertised
            .clone()
            .chain(advertised.filter_map(|address| Some((self.seen_at?, address.port()).into())))
    }

    pub fn proposal(&self) -> Term {
        self.renewal.unwrap_or(self.term)
    }

    /// Whether a stream that it opens in this term adds nothing to the link.
    pub fn is_duplicate(&self, term: Term) -> bool {
        self.link.is_some() && self.term == term && self.renewal.is_none()
    }

    /// A stalled link is kept, and is replaced only if a new connection gets through while it is still stalled.
    pub fn stalled(&mut self, connection: ConnectionId, is_stalled: bool) {
        if self.link == Some(connection) {
            self.renewal = is_stalled.then(random);
            self.next_dial = (is_stalled && self.is_member()).then(Instant::now);
            self.pause = limits::FIRST_REDIAL;
        }
    }

    pub fn linked(&mut self, connection: ConnectionId, term: Term) {
        self.link = Some(connection);
        self.term = term;
        self.renewal = None;
        self.round.remove(&connection);
        self.next_dial = None;
        self.linked_at = Instant::now();
        self.reported_down = false;
    }

    /// Notes that a dial or a connection has ended. Returns whether to report the peer as down.
    pub fn ended(&mut self, connection: ConnectionId, as_duplicate: bool) -> bool {
        let was_link = self.link.take_if(|link| *link == connection).is_some();
        self.renewal.take_if(|_| was_link);
        // A link that ends at once counts as a failed dial, or two hosts could redial each other flat out.
        if was_link && self.linked_at.elapsed() > limits::LONGEST_REDIAL {
            self.pause = limits::FIRST_REDIAL;
        }
        let ended_round = self.round.remove(&connection) && self.round.is_empty();
        if !was_link && !ended_round {
            return false;
        }
        if as_duplicate {
            // The chosen stream is about to arrive.
            self.plan_dial();
            return false;
        }
        self.failed()
    }

    /// Notes that there is no way to it just now. Returns whether to report the peer as down.
    pub fn failed(&mut self) -> bool {
        self.plan_dial();
        if self.link.is_some() {
            return false;
        }
        self.term = random();
        !std::mem::replace(&mut self.reported_down, true)
    }

    fn plan_dial(&mut self) {
        let needs_link = self.link.is_none() || self.renewal.is_some();
        if self.is_member() && needs_link && self.next_dial.is_none() {
            let jitter = 0.5 + (random() % 512) as f64 / 1024.0;
            self.next_dial = Some(Instant::now() + self.pause.mul_f64(jitter));
            self.pause = limits::LONGEST_REDIAL.min(self.pause * 2);
        }
    }
}

/// Unlike any other, but no secret. Unlike a call to the kernel, it cannot fail.
fn random() -> u64 {
    RandomState::new().hash_one(())
}

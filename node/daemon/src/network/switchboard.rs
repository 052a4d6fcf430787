//! The task that owns the swarm: it dials, admits and closes connections, and turns streams into links.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    net::SocketAddr,
};

use futures::StreamExt;
use gpushare_api::p2p::{self, CLIENT_PROTOCOL, Opened};
use gpushare_crdt::{HostId, limits::ADDRESSES_PER_HOST};
use libp2p::{
    PeerId, Stream, Swarm,
    core::Endpoint,
    swarm::{
        ConnectionId, NetworkBehaviour, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    Event, Roster,
    connections::{Connections, Standing},
    greeting::{self, Greeted, Term},
    link::{Link, Stalls},
    listening::{self, Behaviour, BehaviourEvent},
    outbox::Outboxes,
    peer::Peer,
};

pub struct Switchboard {
    me: HostId,
    swarm: Swarm<Behaviour>,
    bound: SocketAddr,
    own_addresses: Vec<SocketAddr>,
    roster: watch::Receiver<Roster>,
    outboxes: Outboxes,
    events: mpsc::Sender<Event>,
    /// Every member, and every stranger that has opened a peer stream and is still connected.
    peers: HashMap<HostId, Peer>,
    connections: Connections,
    /// Greetings, and links, which only ever end in an error.
    tasks: JoinSet<(ConnectionId, io::Result<Greeted>)>,
    stall_reports: mpsc::UnboundedSender<(ConnectionId, bool)>,
    stalls: mpsc::UnboundedReceiver<(ConnectionId, bool)>,
}

impl Switchboard {
    pub fn new(
        me: HostId,
        swarm: Swarm<Behaviour>,
        bound: SocketAddr,
        roster: watch::Receiver<Roster>,
        outboxes: Outboxes,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let (own_addresses, peers, connections, tasks) = Default::default();
        let (stall_reports, stalls) = mpsc::unbounded_channel();
        Self {
            me,
            swarm,
            bound,
            own_addresses,
            roster,
            outboxes,
            events,
            peers,
            connections,
            tasks,
            stall_reports,
            stalls,
        }
    }

    pub async fn run(mut self) {
        self.report_addresses().await;
        loop {
            let dials = self.peers.values().filter_map(|peer| peer.next_dial);
            let due = dials.chain(self.connections.strangers().map(|(until, _)| until)).min();
            tokio::select! {
                biased;
                Ok(()) = self.roster.changed() => self.follow_roster(),
                Some((id, is_stalled)) = self.stalls.recv() => self.on_stall(id, is_stalled),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.do_what_is_due().await,
                Some(joined) = self.tasks.join_next() => {
                    // A task is aborted only when its connection has been dealt with.
                    if let Ok((id, outcome)) = joined {
                        self.on_task_end(id, outcome).await;
                    }
                }
                event = self.swarm.select_next_some() => self.on_swarm_event(event).await,
            }
        }
    }

    fn follow_roster(&mut self) {
        let roster = self.roster.borrow_and_update();
        self.connections.review(&roster);
        for &member in roster.members.keys().filter(|&&member| member != self.me) {
            self.peers.entry(member).or_default();
        }
        self.peers.retain(|&host, peer| {
            peer.advertise(roster.members.get(&host));
            peer.is_member() || self.connections.any_with(host)
        });
    }

    fn on_stall(&mut self, id: ConnectionId, is_stalled: bool) {
        if let Some(peer) =
            self.connections.get_mut(id).and_then(|connection| self.peers.get_mut(&connection.key))
        {
            peer.stalled(id, is_stalled);
        }
    }

    async fn do_what_is_due(&mut self) {
        let now = Instant::now();
        let overstayed: Vec<_> = self.connections.strangers().filter(|&(until, _)| until <= now).collect();
        for (_, id) in overstayed {
            self.close(id, false).await;
        }
        let due = self.peers.iter().filter(|(_, peer)| peer.next_dial.is_some_and(|at| at <= now));
        for host in due.map(|(&host, _)| host).collect::<Vec<_>>() {
            self.dial(host).await;
        }
    }

    async fn dial(&mut self, host: HostId) {
        let Some(peer) = self.peers.get_mut(&host) else { return };
        peer.next_dial = None;
        if let Some(peer_id) = p2p::peer_id(host) {
            let addresses: BTreeSet<_> =
                peer.addresses().chain(discovered(&mut self.swarm, peer_id)).collect();
            // A dial for each, because libp2p gives up on all of a dial's addresses if the wrong host answers
            // at one. Hosts that run containers often advertise the same address.
            for address in addresses.into_iter().filter(|address| !self.own_addresses.contains(address)) {
                let dial = DialOpts::peer_id(peer_id)
                    .condition(PeerCondition::Always)
                    .addresses(vec![p2p::multiaddr(address)])
                    .allocate_new_port()
                    .build();
                let id = dial.connection_id();
                if self.swarm.dial(dial).is_ok() {
                    peer.round.insert(id);
                }
            }
        }
        if peer.round.is_empty() && peer.failed() {
            report(&self.events, Event::Down(host)).await;
        }
    }

    async fn on_swarm_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id: id, endpoint, .. } => {
                let Some(key) = p2p::public_key(peer_id) else {
                    return self.close(id, false).await;
                };
                let ip = p2p::socket_address(endpoint.get_remote_address()).map(|address| address.ip());
                let one_too_many = self.connections.add(id, key, ip, &self.roster.borrow());
                if let Some(id) = one_too_many {
                    self.close(id, false).await;
                }
            }
            // A task still has what arrived before the end to read, and then ends by itself.
            SwarmEvent::ConnectionClosed { connection_id: id, .. } if !self.connections.has_task(id) => {
                self.close(id, false).await;
            }
            SwarmEvent::OutgoingConnectionError { connection_id: id, peer_id, error } => {
                if let Some(host) = peer_id.and_then(p2p::public_key) {
                    tracing::debug!("cannot dial {host:?}: {error}");
                    self.note_end(host, id, false).await;
                }
            }
            SwarmEvent::Behaviour(BehaviourEvent::Streams(opened)) => self.on_stream(opened).await,
            SwarmEvent::NewListenAddr { .. } | SwarmEvent::ExpiredListenAddr { .. } => {
                self.report_addresses().await;
            }
            // The listener pauses and goes on, as it must when descriptors have run out.
            SwarmEvent::ListenerError { error, .. } => tracing::debug!("cannot accept a connection: {error}"),
            _ => {}
        }
    }

    async fn on_stream(&mut self, Opened { connection: id, protocol, stream }: Opened) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let Some(stream) = stream else { return self.close(id, false).await };
        let (key, is_guest) = (connection.key, connection.standing == Standing::Guest);
        if protocol == CLIENT_PROTOCOL {
            if is_guest {
                report(&self.events, Event::Guest { key, stream }).await;
            }
        } else if !is_guest && connection.task.is_none() {
            let peer = self.peers.entry(key).or_default();
            peer.seen_at = connection.ip;
            let term = peer.proposal();
            if self.me < key {
                self.spawn(id, greeting::hear_proposal(stream));
            } else {
                self.spawn(id, greeting::propose(stream, term));
            }
        }
    }

    async fn on_task_end(&mut self, id: ConnectionId, outcome: io::Result<Greeted>) {
        let Some(host) = self.connections.get_mut(id).map(|connection| connection.key) else { return };
        let peer = self.peers.entry(host).or_default();
        match outcome {
            Ok(Greeted::Proposed(stream, term)) if peer.is_duplicate(term) => {
                self.spawn(id, greeting::decline(stream));
            }
            Ok(Greeted::Proposed(stream, term) | Greeted::Chosen(stream, term)) => {
                self.link(host, id, stream, term).await;
            }
            Ok(Greeted::Duplicate) => self.close(id, true).await,
            Err(error) => {
                tracing::debug!("a connection with {host:?} has ended: {error}");
                self.close(id, false).await;
            }
        }
    }

    async fn link(&mut self, host: HostId, id: ConnectionId, mut stream: Stream, term: Term) {
        let peer = self.peers.entry(host).or_default();
        let stale = peer.link;
        peer.linked(id, term);
        if let Some(stale) = stale {
            self.close(stale, true).await;
        }
        let outbox = self.outboxes.open(host);
        let stalls = Stalls { connection: id, reports: self.stall_reports.clone() };
        let link =
            Link { peer: host, outbox, roster: self.roster.clone(), events: self.events.clone(), stalls };
        report(&self.events, Event::Up(host)).await;
        let we_choose = self.me < host;
        self.spawn(id, async move {
            if we_choose {
                greeting::choose(&mut stream).await?;
            }
            Err(link.run(stream).await)
        });
    }

    fn spawn(&mut self, id: ConnectionId, task: impl Future<Output = io::Result<Greeted>> + Send + 'static) {
        if let Some(connection) = self.connections.get_mut(id) {
            connection.task = Some(self.tasks.spawn(async move { (id, task.await) }));
        }
    }

    async fn close(&mut self, id: ConnectionId, as_duplicate: bool) {
        self.swarm.close_connection(id);
        if let Some(host) = self.connections.remove(id) {
            self.note_end(host, id, as_duplicate).await;
        }
    }

    async fn note_end(&mut self, host: HostId, id: ConnectionId, as_duplicate: bool) {
        let Some(peer) = self.peers.get_mut(&host) else { return };
        let down = peer.ended(id, as_duplicate);
        if !peer.is_member() && !self.connections.any_with(host) {
            self.peers.remove(&host);
        }
        if down {
            self.outboxes.close(host);
            report(&self.events, Event::Down(host)).await;
        }
    }

    async fn report_addresses(&mut self) {
        match listening::dialable(self.bound) {
            Ok(addresses) if addresses == self.own_addresses => {}
            Ok(addresses) => {
                self.own_addresses.clone_from(&addresses);
                report(&self.events, Event::Addresses(addresses)).await;
            }
            Err(error) => {
                tracing::warn!("cannot list this host's addresses: {error}; give one with --listen")
            }
        }
    }
}

/// Where mDNS has lately heard of a peer. The handshake shows whether it is really there.
fn discovered(swarm: &mut Swarm<Behaviour>, peer: PeerId) -> Vec<SocketAddr> {
    let unused = ConnectionId::new_unchecked(0);
    let found = swarm.behaviour_mut().mdns.handle_pending_outbound_connection(
        unused,
        Some(peer),
        &[],
        Endpoint::Dialer,
    );
    found.iter().flatten().rev().filter_map(p2p::socket_address).take(ADDRESSES_PER_HOST).collect()
}

async fn report(events: &mpsc::Sender<Event>, event: Event) {
    let _nobody_listens_while_stopping = events.send(event).await;
}

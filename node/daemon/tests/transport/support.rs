use std::{net::SocketAddr, time::Duration};

use gpushare_crdt::{HostId, SecretKey, records::Contact};
use gpushare_daemon::network::{Event, Network};
use tokio::sync::mpsc;

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(90), future).await.expect("waited in vain")
}

pub fn key(number: u8) -> SecretKey {
    SecretKey::from_seed([number; 32])
}

pub fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub fn contact(number: u8, addresses: &[SocketAddr]) -> Contact {
    Contact { host: key(number).public(), name: format!("gpu{number}"), addresses: addresses.into() }
}

/// An address at which connections are refused for as long as the socket is kept.
pub fn dead_end() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(any_port()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// An event that can be compared.
#[derive(Debug, PartialEq)]
pub enum Seen {
    Up(HostId),
    Down(HostId),
    Frame(Vec<u8>),
}

pub struct Host {
    pub id: HostId,
    pub contact: Contact,
    pub network: Network,
    pub events: mpsc::Receiver<Event>,
}

impl Host {
    pub async fn start(number: u8) -> Self {
        let (sender, mut events) = mpsc::channel(64);
        let network = Network::start(&key(number), any_port(), sender).await.unwrap();
        let Some(Event::Addresses(addresses)) = events.recv().await else { panic!("addresses come first") };
        assert_eq!(addresses, [network.local_address()]);
        Self { id: key(number).public(), contact: contact(number, &addresses), network, events }
    }

    pub fn knows(&self, members: &[&Contact]) {
        self.network.set_peers(members.iter().copied().cloned().collect(), vec![]);
    }

    pub fn send(&self, to: HostId, frame: &[u8]) {
        self.network.send(to, frame.into());
    }

    pub async fn next(&mut self) -> Seen {
        match soon(self.events.recv()).await.unwrap() {
            Event::Up(host) => Seen::Up(host),
            Event::Down(host) => Seen::Down(host),
            Event::Frame { bytes, .. } => Seen::Frame(bytes),
            other => panic!("unexpected {other:?}"),
        }
    }
}

/// Two members that have dialled each other at once.
pub async fn linked_pair(first: u8, second: u8) -> (Host, Host) {
    let (mut a, mut b) = (Host::start(first).await, Host::start(second).await);
    a.knows(&[&a.contact, &b.contact]);
    b.knows(&[&a.contact, &b.contact]);
    assert_eq!(a.next().await, Seen::Up(b.id));
    assert_eq!(b.next().await, Seen::Up(a.id));
    (a, b)
}

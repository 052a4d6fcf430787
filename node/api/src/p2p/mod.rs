//! The libp2p parts that daemons and laptops share: identities, the transport, and negotiated streams.

mod streams;
mod transport;

use std::net::SocketAddr;

use gpushare_crdt::{PublicKey, SecretKey};
use libp2p::{
    Multiaddr, PeerId, StreamProtocol,
    identity::{self, Keypair, ed25519},
    multiaddr::Protocol,
};

pub use streams::{Opened, Streams};
pub use transport::{Patience, swarm};

pub const DEFAULT_PORT: u16 = 7370;

/// Frames between hosts.
pub const PEER_PROTOCOL: StreamProtocol = StreamProtocol::new("/gpushare/peer/1");
/// Calls from a laptop with a pass: the same lines of JSON as on a daemon's local socket.
pub const CLIENT_PROTOCOL: StreamProtocol = StreamProtocol::new("/gpushare/client/1");

fn keypair(key: &SecretKey) -> Keypair {
    Keypair::ed25519_from_bytes(key.seed()).expect("any 32 bytes are a seed")
}

/// `None` for bytes that are not a point on the curve, so that nobody can hold the key.
pub fn peer_id(key: PublicKey) -> Option<PeerId> {
    Some(identity::PublicKey::from(ed25519::PublicKey::try_from_bytes(&key.0).ok()?).to_peer_id())
}

/// `None` for a peer whose key is not ed25519.
pub fn public_key(peer: PeerId) -> Option<PublicKey> {
    let key = identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(PublicKey(key.try_into_ed25519().ok()?.to_bytes()))
}

pub fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Tcp(address.port()))
}

pub fn socket_address(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_id_and_its_peer_id_name_each_other() {
        let key = SecretKey::from_seed([7; 32]);
        let peer = keypair(&key).public().to_peer_id();
        assert_eq!(peer_id(key.public()), Some(peer));
        assert_eq!(public_key(peer), Some(key.public()));
    }
}

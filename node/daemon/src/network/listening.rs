//! The port, and the addresses at which others can dial it.

use std::{
    fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
};

use gpushare_api::{
    Failure, FailureKind,
    p2p::{self, CLIENT_PROTOCOL, PEER_PROTOCOL, Streams},
};
use gpushare_crdt::{SecretKey, limits::ADDRESSES_PER_HOST};
use libp2p::{
    PeerId, StreamProtocol, Swarm, TransportError,
    connection_limits::{self, ConnectionLimits},
    mdns,
    swarm::{NetworkBehaviour, behaviour::toggle::Toggle},
};
use nix::{
    ifaddrs::getifaddrs,
    sys::socket::{setsockopt, sockopt::ReusePort},
};

use super::limits;

static SERVED: [StreamProtocol; 2] = [PEER_PROTOCOL, CLIENT_PROTOCOL];

/// Interfaces that lead to containers and virtual machines on this host, not to other hosts.
const INWARD_INTERFACES: [&str; 8] = ["docker", "br-", "virbr", "lxcbr", "lxdbr", "cni", "podman", "vmnet"];

#[derive(NetworkBehaviour)]
pub struct Behaviour {
    limits: connection_limits::Behaviour,
    pub mdns: Toggle<mdns::tokio::Behaviour>,
    streams: Streams,
}

pub fn start(key: &SecretKey, listen: SocketAddr) -> Result<(Swarm<Behaviour>, SocketAddr), Failure> {
    let pending = ConnectionLimits::default().with_max_pending_incoming(Some(limits::PENDING_CONNECTIONS));
    let mut swarm = p2p::swarm(key, limits::DIAL, |me| Behaviour {
        limits: connection_limits::Behaviour::new(pending),
        mdns: if listen.ip().is_loopback() { None } else { start_mdns(me) }.into(),
        streams: Streams::new(PEER_PROTOCOL, &SERVED),
    });
    let bound = bind(&mut swarm, listen).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => FailureKind::Failed.because(
            format!("port {} is in use on {}", listen.port(), listen.ip()),
            "stop what listens there, which may be another gpushare daemon, or choose a port with --listen",
        ),
        io::ErrorKind::AddrNotAvailable => FailureKind::Failed.because(
            format!("{} is not an address of this host", listen.ip()),
            format!("give one that is, or --listen 0.0.0.0:{}", listen.port()),
        ),
        _ => FailureKind::Failed
            .because(format!("cannot listen on {listen}: {error}"), "choose another address with --listen"),
    })?;
    Ok((swarm, bound))
}

fn start_mdns(me: PeerId) -> Option<mdns::tokio::Behaviour> {
    let config = mdns::Config {
        ttl: limits::MDNS_RECORD_LIFE,
        query_interval: limits::MDNS_QUERY,
        enable_ipv6: false,
    };
    mdns::tokio::Behaviour::new(config, me)
        .inspect_err(|error| tracing::warn!("going on without mDNS: {error}"))
        .ok()
}

fn bind(swarm: &mut Swarm<Behaviour>, listen: SocketAddr) -> io::Result<SocketAddr> {
    let mut listen_on = |address| match swarm.listen_on(p2p::multiaddr(address)) {
        Ok(_) => Ok(()),
        Err(TransportError::Other(error)) => Err(error),
        Err(TransportError::MultiaddrNotSupported(_)) => Err(io::ErrorKind::Unsupported.into()),
    };
    // libp2p would share a port with another daemon. A plain listener does not, so one claims the port and
    // holds it until libp2p has it too, on kernels that allow that.
    let claim = TcpListener::bind(listen)?;
    let bound = claim.local_addr()?;
    if setsockopt(&claim, ReusePort, &true).is_err() || listen_on(bound).is_err() {
        drop(claim);
        listen_on(bound)?;
    }
    if bound.is_ipv6() && bound.ip().is_unspecified() {
        listen_on((Ipv4Addr::UNSPECIFIED, bound.port()).into())?;
    }
    Ok(bound)
}

/// Where others can dial a listener that is bound to `bound`, best first.
pub fn dialable(bound: SocketAddr) -> io::Result<Vec<SocketAddr>> {
    if !bound.ip().is_unspecified() {
        return Ok(vec![bound]);
    }
    let interfaces = getifaddrs()?.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
        let v6 = address.as_sockaddr_in6().filter(|_| bound.is_ipv6()).map(|v6| v6.ip().into());
        Some((interface.interface_name, v4.or(v6)?))
    });
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    Ok(best_first(interfaces.collect(), &routes).into_iter().map(|ip| (ip, bound.port()).into()).collect())
}

fn best_first(mut interfaces: Vec<(String, IpAddr)>, routes: &str) -> Vec<IpAddr> {
    // An IPv6 link-local address means nothing without the name of the dialler's own interface.
    interfaces
        .retain(|(_, ip)| !ip.is_loopback() && !matches!(ip, IpAddr::V6(v6) if v6.is_unicast_link_local()));
    let has_default_route =
        |name: &str| routes.lines().any(|route| route.split_whitespace().take(2).eq([name, "00000000"]));
    interfaces.sort_by_cached_key(|(name, ip)| {
        let link_local = matches!(ip, IpAddr::V4(v4) if v4.is_link_local());
        let inward = INWARD_INTERFACES.iter().any(|prefix| name.starts_with(prefix));
        (link_local, !has_default_route(name), inward, *ip)
    });
    let mut best: Vec<_> = interfaces.into_iter().map(|(_, ip)| ip).collect();
    best.dedup();
    best.truncate(ADDRESSES_PER_HOST);
    if best.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { best }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranked(interfaces: &[(&str, &str)]) -> Vec<String> {
        let interfaces =
            interfaces.iter().map(|(name, ip)| (name.to_string(), ip.parse().unwrap())).collect();
        let routes = "Iface\tDestination\tGateway\nib0\t0000000A\t00000000\neno1\t00000000\t010200C0\n";
        best_first(interfaces, routes).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_default_route_comes_first_and_container_bridges_late() {
        let interfaces = [
            ("lo", "127.0.0.1"),
            ("usb0", "169.254.3.1"),
            ("docker0", "172.17.0.1"),
            ("ib0", "198.51.100.7"),
            ("eno1", "fe80::1"),
            ("eno1", "203.0.113.7"),
        ];
        assert_eq!(ranked(&interfaces), ["203.0.113.7", "198.51.100.7", "172.17.0.1", "169.254.3.1"]);
    }

    #[test]
    fn loopback_is_the_last_resort() {
        assert_eq!(ranked(&[("lo", "127.0.0.1"), ("eno1", "fe80::1")]), ["127.0.0.1"]);
    }
}

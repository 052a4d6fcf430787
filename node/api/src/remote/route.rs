//! Finds the host that a laptop is to talk to, and makes sure that it belongs to the pass's lab.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use futures::{StreamExt, stream::FuturesUnordered};
use gpushare_crdt::{HostId, limits, records::Contact, token::Pass};

use super::session::Session;
use crate::{Answer, Call, Failure, FailureKind, p2p::DEFAULT_PORT};

const ANOTHER_PASS: &str = "run `gpushare login` on a host of the lab for another";

pub struct Route {
    pub session: Session,
    /// The member that the host at the other end is to pass calls on to.
    pub forward_to: Option<String>,
}

pub async fn find(pass: &Pass, peer: Option<&str>) -> Result<Route, Failure> {
    let direct = |session| Route { session, forward_to: None };
    let Some(peer) = peer.map(str::trim) else {
        return first_to_answer(pass, &pass.contacts).await.map(direct);
    };
    if let Some(addresses) = addresses_of(peer).await? {
        return at_address(pass, peer, addresses).await.map(direct);
    }
    let (named, others): (Vec<_>, Vec<_>) =
        pass.contacts.iter().cloned().partition(|contact| contact.name.eq_ignore_ascii_case(peer));
    let forwarded = |session| Route { session, forward_to: Some(peer.into()) };
    if named.is_empty() {
        return first_to_answer(pass, &others).await.map(forwarded);
    }
    match first_to_answer(pass, &named).await {
        // It may have moved since the pass was issued, and the others know where to.
        Err(failure) if failure.kind == FailureKind::Unreachable => {
            first_to_answer(pass, &others).await.map(forwarded).or(Err(failure))
        }
        result => result.map(direct),
    }
}

/// `None` if `peer` is a name rather than an address.
async fn addresses_of(peer: &str) -> Result<Option<Vec<SocketAddr>>, Failure> {
    if let Ok(ip) = peer.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Ok(Some(vec![(ip, DEFAULT_PORT).into()]));
    }
    if !peer.contains(':') {
        return Ok(None);
    }
    match tokio::net::lookup_host(peer).await {
        Ok(addresses) => Ok(Some(addresses.take(limits::ADDRESSES_PER_HOST).collect())),
        Err(error) => Err(FailureKind::Invalid.because(
            format!("cannot find the address `{peer}`: {error}"),
            format!("give a host's name, or an address such as 10.0.0.5:{DEFAULT_PORT}"),
        )),
    }
}

async fn first_to_answer(pass: &Pass, contacts: &[Contact]) -> Result<Session, Failure> {
    let mut attempts: FuturesUnordered<_> = contacts
        .iter()
        .flat_map(|contact| contact.addresses.iter().map(|&address| (contact.host, address)))
        .map(|(host, address)| async move {
            let session =
                Session::open(&pass.secret, address).await.filter(|session| session.host == host)?;
            Some(present_pass(session).await)
        })
        .collect();
    // One refusal is not final: that host may not have heard of a new pass yet.
    let mut refusal = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Some(Ok(session)) => return Ok(session),
            Some(Err(failure)) => refusal = Some(failure),
            None => {}
        }
    }
    Err(refusal.unwrap_or_else(|| {
        let names: Vec<_> = contacts.iter().map(|contact| contact.name.as_str()).collect();
        FailureKind::Unreachable.because(
            format!("cannot reach the lab: no answer from {}", names.join(", ")),
            format!("check your network or VPN; if the hosts have moved, {ANOTHER_PASS} pass"),
        )
    }))
}

async fn at_address(pass: &Pass, typed: &str, addresses: Vec<SocketAddr>) -> Result<Session, Failure> {
    let attempts: FuturesUnordered<_> =
        addresses.into_iter().map(|address| Session::open(&pass.secret, address)).collect();
    let Some(session) = attempts.filter_map(std::future::ready).next().await else {
        return Err(FailureKind::Unreachable.because(
            format!("no gpushare daemon answers at {typed}"),
            "check the address and your network, or leave out --peer",
        ));
    };
    if !is_member(pass, session.host).await? {
        return Err(FailureKind::Forbidden.because(
            format!("the daemon at {typed} is not a member of this pass's lab"),
            "check the address, or leave out --peer",
        ));
    }
    present_pass(session).await
}

async fn is_member(pass: &Pass, host: HostId) -> Result<bool, Failure> {
    if pass.contacts.iter().any(|contact| contact.host == host) {
        return Ok(true);
    }
    let mut contact = first_to_answer(pass, &pass.contacts).await?;
    let answer = contact.call(&Call::Status.into()).await.map_err(|error| not_served(&contact, &error))??;
    Ok(matches!(answer, Answer::Status(status) if status.hosts.iter().any(|member| member.id == host)))
}

/// Makes a harmless call, so that a hang-up on a later one is not taken for a refused pass.
async fn present_pass(mut session: Session) -> Result<Session, Failure> {
    session.call(&Call::Identify.into()).await.map_err(|error| not_served(&session, &error))??;
    Ok(session)
}

fn not_served(session: &Session, error: &io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::TimedOut => FailureKind::Unreachable
            .because(format!("the daemon at {} does not answer", session.address), "try again in a moment"),
        io::ErrorKind::InvalidData => super::unreadable(session),
        _ => FailureKind::Forbidden
            .because("this pass is unknown to the lab, revoked or expired", ANOTHER_PASS),
    }
}

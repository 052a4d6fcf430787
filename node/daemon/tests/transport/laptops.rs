//! The laptop's client against hosts that answer with their own name.

use futures::{AsyncReadExt, StreamExt};
use gpushare_api::{
    Answer, Call, Failure, FailureKind, Identity,
    p2p::{self, CLIENT_PROTOCOL, Streams},
    remote::Remote,
};
use gpushare_crdt::{Timestamp, records::Contact, token::Pass};
use gpushare_daemon::{
    clients::{Incoming, Origin, serve_guest},
    network::{Event, Network, limits},
};
use libp2p::swarm::SwarmEvent;
use tokio::{sync::mpsc, task::spawn_blocking};

use crate::support::*;

const LAPTOP: u8 = 99;

/// Its every answer is an identity: its own name, and as the user the `peer` that it was asked to forward to.
async fn serving(number: u8) -> (Network, Contact) {
    let Host { contact, network, mut events, .. } = Host::start(number).await;
    network.set_peers(vec![], vec![key(LAPTOP).public()]);
    let (sender, mut calls) = mpsc::channel::<Incoming>(8);
    tokio::spawn(async move {
        while let Some(Event::Guest { key, stream }) = events.recv().await {
            tokio::spawn(serve_guest(key, stream, sender.clone()));
        }
    });
    tokio::spawn(async move {
        while let Some(Incoming { origin, envelope, reply }) = calls.recv().await {
            assert_eq!(origin, Origin::Guest(key(LAPTOP).public()));
            let (host, user) = (format!("gpu{number}"), envelope.peer.unwrap_or_default());
            let _ = reply.send(Ok(Answer::Identity(Identity { host, user, admin: false })));
        }
    });
    (network, contact)
}

/// Who answers a laptop's second call, and for whom.
async fn ask(contacts: &[&Contact], peer: Option<&str>) -> Result<String, Failure> {
    let contacts = contacts.iter().copied().cloned().collect();
    let pass =
        Pass { secret: key(LAPTOP), user: "alice".into(), expires: Timestamp::from_millis(0), contacts };
    let peer = peer.map(String::from);
    let asking = spawn_blocking(move || {
        let mut remote = Remote::connect(&pass, peer.as_deref())?;
        remote.call(&Call::Identify.into())?;
        let Answer::Identity(who) = remote.call(&Call::Identify.into())? else { panic!("not an identity") };
        Ok(format!("{}>{}", who.host, who.user))
    });
    soon(asking).await.unwrap()
}

#[tokio::test]
async fn a_laptop_reaches_the_host_that_it_names_or_any() {
    let ((_one, one), (_two, two)) = (serving(1).await, serving(2).await);
    let (_socket, nowhere) = dead_end();
    let off = contact(3, &[nowhere]);
    assert_eq!(ask(&[&off, &two], None).await.unwrap(), "gpu2>");
    assert_eq!(ask(&[&one, &two], Some("GPU2")).await.unwrap(), "gpu2>");
    assert_eq!(ask(&[&one, &two], Some(&one.addresses[0].to_string())).await.unwrap(), "gpu1>");
    assert_eq!(ask(&[&one], Some("gpu7")).await.unwrap(), "gpu1>gpu7");
    assert_eq!(ask(&[&one, &off], Some("gpu3")).await.unwrap(), "gpu1>gpu3");
    assert_eq!(ask(&[&off], None).await.unwrap_err().cause, "cannot reach the lab: no answer from gpu3");
}

#[tokio::test]
async fn a_laptop_does_not_talk_to_a_key_outside_its_lab() {
    let ((_one, one), (_other, other)) = (serving(1).await, serving(2).await);
    let impostor = contact(1, &other.addresses);
    assert_eq!(ask(&[&impostor], None).await.unwrap_err().kind, FailureKind::Unreachable);
    let failure = ask(&[&one], Some(&other.addresses[0].to_string())).await.unwrap_err();
    assert!(failure.cause.ends_with("is not a member of this pass's lab"), "{failure}");
}

#[tokio::test]
async fn a_pass_that_no_host_knows_is_named_as_the_cause() {
    let ((network, one), (_two, two)) = (serving(1).await, serving(2).await);
    network.set_peers(vec![], vec![]);
    let failure = ask(&[&one], None).await.unwrap_err();
    assert_eq!(failure.cause, "this pass is unknown to the lab, revoked or expired");
    assert_eq!(ask(&[&one, &two], None).await.unwrap(), "gpu2>");
}

#[tokio::test]
async fn a_laptop_is_disconnected_when_its_pass_goes() {
    let mut host = Host::start(1).await;
    host.network.set_peers(vec![], vec![key(LAPTOP).public()]);
    let mut laptop = p2p::swarm(&key(LAPTOP), limits::DIAL, |_| Streams::new(CLIENT_PROTOCOL, &[]));
    laptop.dial(p2p::multiaddr(host.network.local_address())).unwrap();
    let mut stream = loop {
        if let SwarmEvent::Behaviour(opened) = soon(laptop.select_next_some()).await {
            break opened.stream.unwrap();
        }
    };
    let held_open = soon(host.events.recv()).await;
    assert!(matches!(held_open, Some(Event::Guest { .. })));
    host.network.set_peers(vec![], vec![]);
    assert!(!matches!(soon(stream.read(&mut [0])).await, Ok(1)));
}

#[tokio::test]
async fn a_pass_opens_no_link_for_ledgers() {
    let (host, mut laptop) = (Host::start(1).await, Host::start(LAPTOP).await);
    host.network.set_peers(vec![], vec![key(LAPTOP).public()]);
    laptop.network.set_peers(vec![host.contact.clone()], vec![]);
    loop {
        match soon(laptop.events.recv()).await.unwrap() {
            Event::Down(_) => break,
            Event::Addresses(_) => {}
            other => panic!("{other:?}"),
        }
    }
}

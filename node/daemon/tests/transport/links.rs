//! Links between members.

use std::net::SocketAddr;

use gpushare_crdt::Blob;
use gpushare_daemon::network::{Network, limits};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};

use crate::support::*;

/// Forwards connections. Each signal turns those that are open into black holes.
async fn relay(to: SocketAddr) -> (SocketAddr, watch::Sender<()>) {
    let listener = TcpListener::bind(any_port()).await.unwrap();
    let (address, cut) = (listener.local_addr().unwrap(), watch::Sender::new(()));
    let signal = cut.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut cut = signal.subscribe();
            tokio::spawn(async move {
                let Ok(mut far) = TcpStream::connect(to).await else { return };
                tokio::select! {
                    _ = copy_bidirectional(&mut near, &mut far) => {}
                    _ = cut.changed() => std::future::pending().await,
                }
            });
        }
    });
    (address, cut)
}

#[tokio::test]
async fn crossed_dials_make_one_link_and_lose_no_frame() {
    for round in 0..10 {
        let (mut a, mut b) = linked_pair(round, round + 100).await;
        for number in 0..50u8 {
            a.send(b.id, &[number]);
            b.send(a.id, &[number]);
            assert_eq!(a.next().await, Seen::Frame(vec![number]));
            assert_eq!(b.next().await, Seen::Frame(vec![number]));
        }
    }
}

#[tokio::test]
async fn frames_of_every_size_arrive_in_order() {
    let (a, mut b) = linked_pair(1, 2).await;
    let sizes = (1..2000).chain([limits::FRAME_BYTES, 70_000, 1]);
    a.send(b.id, &vec![0; limits::FRAME_BYTES + 1]);
    for size in sizes.clone() {
        a.send(b.id, &vec![size as u8; size]);
    }
    for size in sizes {
        assert!(b.next().await == Seen::Frame(vec![size as u8; size]), "the frame of {size} bytes");
    }
}

#[tokio::test]
async fn a_member_with_no_way_to_it_is_down_until_it_has_one() {
    let (mut a, b) = (Host::start(1).await, Host::start(2).await);
    let (_socket, nowhere) = dead_end();
    for addresses in [&[][..], &[nowhere]] {
        a.knows(&[&contact(2, addresses)]);
        assert_eq!(a.next().await, Seen::Down(b.id));
    }
    let other = Host::start(3).await;
    a.knows(&[&contact(2, &[nowhere, other.network.local_address(), b.network.local_address()])]);
    assert_eq!(a.next().await, Seen::Up(b.id));
}

#[tokio::test]
async fn a_member_is_also_tried_where_it_last_came_from() {
    let (mut a, mut b) = (Host::start(1).await, Host::start(2).await);
    let outdated = SocketAddr::from(([127, 0, 0, 2], b.network.local_address().port()));
    let refuses = tokio::net::TcpSocket::new_v4().unwrap();
    refuses.bind(outdated).unwrap();
    a.knows(&[&contact(2, &[outdated])]);
    assert_eq!(a.next().await, Seen::Down(b.id));
    // A second endpoint with the same key shows the address, then leaves.
    let visitor = Host::start(2).await;
    visitor.knows(&[&a.contact]);
    assert_eq!(a.next().await, Seen::Up(b.id));
    drop(visitor);
    assert_eq!(b.next().await, Seen::Up(a.id));
}

#[tokio::test]
async fn a_restarted_peer_replaces_its_stale_link_whichever_side_chooses() {
    for (stays, restarts) in [(1, 2), (2, 1)] {
        let (mut a, b) = (Host::start(stays).await, Host::start(restarts).await);
        let (through, cut) = relay(a.network.local_address()).await;
        b.knows(&[&contact(stays, &[through])]);
        assert_eq!(a.next().await, Seen::Up(b.id));
        cut.send_replace(());
        drop(b);

        let mut b = Host::start(restarts).await;
        b.knows(&[&a.contact]);
        assert_eq!(b.next().await, Seen::Up(a.id));
        b.send(a.id, b"again");
        assert_eq!(a.next().await, Seen::Up(b.id));
        assert_eq!(a.next().await, Seen::Frame(b"again".into()));
    }
}

#[tokio::test]
async fn a_stalled_link_is_replaced_before_it_is_given_up_whichever_side_chooses() {
    for (dials, answers) in [(1, 2), (2, 1)] {
        let (mut a, mut b) = (Host::start(dials).await, Host::start(answers).await);
        let (through, cut) = relay(b.network.local_address()).await;
        b.knows(&[&contact(dials, &[])]);
        a.knows(&[&contact(answers, &[through])]);
        assert_eq!(a.next().await, Seen::Up(b.id));
        // A chooser is up before its peer is.
        a.send(b.id, b"first");
        while b.next().await != Seen::Frame(b"first".into()) {}
        cut.send_replace(());
        assert_eq!(a.next().await, Seen::Up(b.id));
        a.send(b.id, b"again");
        while b.next().await != Seen::Frame(b"again".into()) {}
    }
}

#[tokio::test]
async fn a_silent_link_is_redialled_and_an_idle_one_is_kept() {
    let (idle, mut other) = linked_pair(3, 4).await;
    let (mut a, b) = (Host::start(1).await, Host::start(2).await);
    let (through, cut) = relay(b.network.local_address()).await;
    b.knows(&[&contact(1, &[])]);
    a.knows(&[&contact(2, &[through])]);
    assert_eq!(a.next().await, Seen::Up(b.id));
    cut.send_replace(());
    a.knows(&[&contact(2, &[])]);
    assert_eq!(a.next().await, Seen::Down(b.id));
    a.knows(&[&contact(2, &[through])]);
    assert_eq!(a.next().await, Seen::Up(b.id));

    idle.send(other.id, b"still here");
    assert_eq!(other.next().await, Seen::Frame(b"still here".into()));
}

#[tokio::test]
async fn a_peer_that_overflows_its_queue_is_disconnected() {
    let (mut a, b) = linked_pair(1, 2).await;
    let frame = Blob::from(vec![0; limits::FRAME_BYTES]);
    for _ in 0..=limits::QUEUE_BYTES / limits::FRAME_BYTES {
        a.network.send(b.id, frame.clone());
    }
    assert_eq!(a.next().await, Seen::Down(b.id));
    assert_eq!(a.next().await, Seen::Up(b.id));
}

#[tokio::test]
async fn a_port_in_use_is_refused() {
    let first = Host::start(1).await;
    let address = first.network.local_address();
    let failure = Network::start(&key(2), address, mpsc::channel(1).0).await.err().unwrap();
    assert_eq!(failure.cause, format!("port {} is in use on 127.0.0.1", address.port()));
}

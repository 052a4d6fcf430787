//! What a host that is not a member can do.

use gpushare_daemon::network::limits;

use crate::support::*;

async fn host_and_stranger() -> (Host, Host) {
    let (mut host, mut stranger) = (Host::start(1).await, Host::start(2).await);
    stranger.knows(&[&host.contact]);
    assert_eq!(host.next().await, Seen::Up(stranger.id));
    assert_eq!(stranger.next().await, Seen::Up(host.id));
    (host, stranger)
}

#[tokio::test]
async fn a_stranger_gets_a_few_small_frames_through_and_is_then_disconnected() {
    let (mut host, mut stranger) = host_and_stranger().await;
    host.send(stranger.id, b"an answer");
    assert_eq!(stranger.next().await, Seen::Frame(b"an answer".into()));

    stranger.send(host.id, &[9; limits::STRANGER_FRAME_BYTES + 1]);
    for _ in 0..1000 {
        stranger.send(host.id, b"small");
    }
    let mut heard = 0;
    while let Seen::Frame(frame) = host.next().await {
        assert_eq!(frame, b"small");
        heard += 1;
    }
    let steady = limits::STRANGER_TIME.div_duration_f32(limits::STRANGER_FRAME_INTERVAL) as u32;
    assert!((limits::STRANGER_BURST..=limits::STRANGER_BURST + steady).contains(&heard), "{heard}");
    assert_eq!(stranger.next().await, Seen::Down(host.id));
}

#[tokio::test]
async fn a_newcomer_loses_no_frame_that_came_just_before_it_was_named() {
    let (mut host, newcomer) = host_and_stranger().await;
    let large = vec![7; 4 * limits::STRANGER_FRAME_BYTES];
    newcomer.send(host.id, b"let me in");
    newcomer.send(host.id, &large);
    assert_eq!(host.next().await, Seen::Frame(b"let me in".into()));
    host.knows(&[&newcomer.contact]);
    assert!(host.next().await == Seen::Frame(large));
}

#[tokio::test]
async fn a_host_dropped_from_the_members_is_a_stranger_again() {
    let (mut a, b) = linked_pair(1, 2).await;
    a.knows(&[]);
    b.send(a.id, &[9; limits::STRANGER_FRAME_BYTES + 1]);
    b.send(a.id, b"small");
    assert_eq!(a.next().await, Seen::Frame(b"small".into()));
    assert_eq!(a.next().await, Seen::Down(b.id));
}

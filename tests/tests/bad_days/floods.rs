//! One user who floods the socket.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use gpushare_api::{Call, Envelope, Reserve, home::Home};
use gpushare_runner::files::to_line;
use gpushare_tests::megabytes;

use crate::*;

const OTHER_USER: u32 = 61_001;

fn send(host: &Daemon, call: Call) -> BufReader<UnixStream> {
    let mut stream = Home(host.home()).connect().unwrap();
    stream.write_all(&to_line(&Envelope::from(call)).unwrap()).unwrap();
    BufReader::new(stream)
}

fn answer(stream: &mut BufReader<UnixStream>) -> String {
    stream.lines().next().unwrap().unwrap()
}

#[test]
fn others_are_served_through_a_flood_of_calls_here_and_to_a_peer() {
    let Some([host, _peer]) = is_root().then(|| Lab::new().hosts(2)) else { return };
    let (answered, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let flood = |peer: Option<&str>| {
        let call = to_line(&Envelope { peer: peer.map(Into::into), ..Call::Status.into() }).unwrap();
        let mut streams: Vec<_> =
            (0..400).map(|_| BufReader::new(Home(host.home()).connect().unwrap())).collect();
        while !is_over.load(Relaxed) {
            streams.iter_mut().for_each(|stream| stream.get_mut().write_all(&call).unwrap());
            answered.fetch_add(streams.iter_mut().map(answer).count(), Relaxed);
        }
    };
    let served = thread::scope(|scope| {
        [None, Some("gpu02")].into_iter().for_each(|peer| drop(scope.spawn(move || flood(peer))));
        eventually("the flood is on", || answered.load(Relaxed) > 800);
        let words =
            ["status", "reserve --now --host gpu01", "reserve --now --host gpu02", "queue --peer gpu02"];
        let served = words.map(|words| host.cli(words).uid(OTHER_USER).run());
        is_over.store(true, Relaxed);
        served
    });
    served.into_iter().for_each(|command| drop(command.ok()));
    assert_eq!(holders(&host), [OTHER_USER; 2].map(|uid| uid.to_string()));
}

#[test]
fn answers_that_one_user_never_reads_take_bounded_memory_and_none_of_anothers() {
    let Some([host]) = is_root().then(|| Lab::new().hosts(1)) else { return };
    let long = Call::Reserve(Reserve { note: Some("n".repeat(1000)), ..Reserve::default() });
    for _ in 0..10 {
        let mut asked: Vec<_> = (0..50).map(|_| send(&host, long.clone())).collect();
        assert!(asked.iter_mut().all(|stream| answer(stream).starts_with(r#"{"Ok""#)));
    }
    let mut unread = Vec::new();
    let refusal = loop {
        let mut stream = send(&host, Call::Queue { user: None });
        if stream.fill_buf().unwrap().starts_with(br#"{"Err""#) {
            break answer(&mut stream);
        }
        unread.push(stream);
        assert!(megabytes(host.pid(), "status", "RssAnon") < 300.0, "after {} answers", unread.len());
    };
    assert_says(&refusal, &["128 MiB of answers yet to read"]);
    assert_eq!(host.cli("queue").uid(OTHER_USER).json().as_array().unwrap().len(), 500);
    drop(unread);
    eventually("the flooder is served again", || host.cli("queue").run().status.success());
}

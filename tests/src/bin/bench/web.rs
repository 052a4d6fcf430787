//! Opens 100 signed-in pages' WebSockets on one of three daemons with 8 GPUs each, and reads that daemon's CPU time.

use std::{
    net::TcpStream,
    sync::mpsc::{Sender, channel},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use gpushare_tests::{Daemon, Lab};
use serde_json::json;
use tungstenite::Message;

use crate::{
    crowd,
    figures::{Goals, Spread, size},
};

const PAGES: usize = 100;
const SPAN: Duration = Duration::from_secs(20);
/// In the busy lab, between two changes.
const PAUSE: Duration = Duration::from_millis(500);
/// Marks a change's number, so that a page need not parse what it is sent.
const MARK: &str = "change-";

const GOAL_PERCENT: f64 = 5.0;
const SHOWN_GOAL_MS: f64 = 100.0;

pub fn measure(goals: &mut Goals) {
    let lab = Lab::new();
    let server = lab.host("gpu01").gpus(8).flags("--web 127.0.0.1:0").start();
    let [other, _third] = ["gpu02", "gpu03"].map(|name| lab.host(name).gpus(8).start());
    server.wait_for_gpus("free", 24);
    for user in 0..30 {
        other.cli("reserve --for 8h --host gpu[01,03] --note training").user(&format!("user{user}")).ok();
    }
    let closed = percent_of_a_core(&server, "no page", || sleep(PAUSE));

    let (shown, sightings) = channel();
    let url = server.view_of("gpu01")["web"].as_str().unwrap().to_owned();
    for page in 0..PAGES {
        let token = server.cli("token").user(&format!("user{page}")).json()["token"].take();
        open_page(&url, token.as_str().unwrap(), shown.clone());
    }
    let quiet = percent_of_a_core(&server, "a quiet lab", || sleep(PAUSE));

    let mut delays = Vec::new();
    let busy = percent_of_a_core(&server, "a busy lab", || {
        let (change, start) = (delays.len(), Instant::now());
        other.cli("reserve --now --host gpu02 --note").arg(format!("{MARK}{change}")).ok();
        let seen =
            std::iter::repeat_with(|| sightings.recv_timeout(SPAN).expect("a page has missed a change"));
        assert_eq!(seen.filter(|&seen| seen == change).take(PAGES).count(), PAGES);
        delays.push(start.elapsed());
        sleep(PAUSE.saturating_sub(start.elapsed()));
        other.cli("release last").ok();
        sleep((PAUSE * 2).saturating_sub(start.elapsed()));
    });
    for (what, percent) in
        [("no page open", closed), ("100 pages", quiet), ("100 pages, and two changes a second", busy)]
    {
        goals.under(&format!("CPU with {what}"), format!("{percent:.1}%"), percent, GOAL_PERCENT, "%");
    }
    goals.faster_than("From `reserve` until all 100 show it", Spread::of(delays), SHOWN_GOAL_MS);
    goals.note("Resident with 100 pages", size(crowd::resident(&server)));
}

/// It says once of each change that it has seen it.
fn open_page(url: &str, token: &str, shown: Sender<usize>) {
    let address = url.trim_start_matches("http://");
    let (mut socket, _) =
        tungstenite::client(format!("ws://{address}/api/v1/live"), TcpStream::connect(address).unwrap())
            .unwrap();
    socket.send(Message::text(json!({"token": token}).to_string())).unwrap();
    assert!(socket.read().unwrap().to_text().unwrap().contains("unread"), "the page is not signed in");
    thread::spawn(move || {
        let mut last = None;
        while let Ok(Message::Text(text)) = socket.read() {
            let change = text.split_once(MARK).and_then(|(_, rest)| rest.split('"').next()?.parse().ok());
            if let Some(change) = change.filter(|_| change > last) {
                last = Some(change);
                shown.send(change).ok();
            }
        }
    });
}

/// Of the whole daemon, with all its threads, while `step` is repeated.
fn percent_of_a_core(daemon: &Daemon, what: &str, mut step: impl FnMut()) -> f64 {
    eprintln!("measuring {what}");
    let seconds = || crowd::cpu_time(daemon.pid()).as_secs_f64();
    let (start, before) = (Instant::now(), seconds());
    while start.elapsed() < SPAN {
        step();
    }
    100.0 * (seconds() - before) / start.elapsed().as_secs_f64()
}

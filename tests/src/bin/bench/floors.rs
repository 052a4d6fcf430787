//! What this machine takes for the three things that no scheduler like this one can do without.

use std::{env, process::Command, time::Instant};

use gpushare_core::{Commit, Write};
use gpushare_crdt::{
    SecretKey,
    ledger::{LedgerId, SignedChange},
    records::Contact,
};
use gpushare_daemon::{
    network::{Event, Network},
    store::Store,
};
use tokio::sync::mpsc;

use crate::{
    figures::{Goals, Spread, timed},
    race::{RUNS, whole},
};

pub struct Floors([Spread; 3]);

impl Floors {
    pub fn measure() -> Self {
        let nothing = env::current_exe().unwrap().with_file_name("nothing");
        Self([Spread::over(RUNS, || whole(Command::new(&nothing))), synced_commit(), round_trip()])
    }

    pub fn of(&self, counts: [f64; 3]) -> f64 {
        self.0.iter().zip(counts).map(|(one, count)| one.median * count).sum()
    }

    pub fn note(&self, goals: &mut Goals) {
        let names = ["A Rust program that does nothing", "A synced SQLite commit", "A libp2p round trip"];
        names.iter().zip(self.0).for_each(|(what, spread)| goals.note(what, spread));
    }
}

fn synced_commit() -> Spread {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(&folder.path().join("state.db")).unwrap();
    let change = Write::Append(LedgerId::Lab, SignedChange(vec![0; 600].into()));
    let commit = Commit { writes: vec![change], sync: true };
    Spread::over(RUNS, || timed(|| store.commit(&commit).unwrap()))
}

/// Between two threads, each with a runtime of its own, as two daemons have.
fn round_trip() -> Spread {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let start = async |seed| {
        let (key, (sender, events)) = (SecretKey::from_seed([seed; 32]), mpsc::channel(8));
        let network = Network::start(&key, ([127, 0, 0, 1], 0).into(), sender).await.unwrap();
        let contact =
            Contact { host: key.public(), name: seed.to_string(), addresses: vec![network.local_address()] };
        (network, events, contact)
    };
    let (here, there) = (runtime(), runtime());
    let ((asker, mut answers, asker_is), (echo, mut questions, echo_is)) =
        (here.block_on(start(1)), there.block_on(start(2)));
    asker.set_peers(vec![echo_is.clone()], Vec::new());
    echo.set_peers(vec![asker_is], Vec::new());
    std::thread::spawn(move || {
        there.block_on(async {
            while let Some(event) = questions.recv().await {
                match event {
                    Event::Frame { bytes, .. } if bytes == [1] => break,
                    Event::Frame { from, bytes, .. } => echo.send(from, bytes.into()),
                    _ => {}
                }
            }
        })
    });
    here.block_on(async {
        while !matches!(answers.recv().await, Some(Event::Up(_))) {}
        // Both may have dialled, and frames are lost until they have settled on one link.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let began = Instant::now();
            asker.send(echo_is.host, vec![0; 600].into());
            while !matches!(answers.recv().await, Some(Event::Frame { .. })) {}
            times.push(began.elapsed());
        }
        asker.send(echo_is.host, vec![1].into());
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        Spread::of(times)
    })
}

//! How soon a daemon is of use: after a restart, and as a newcomer to a large lab.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_api::{Call, GpuState, Reservation, Status};
use gpushare_tests::{Daemon, Lab, eventually};

use crate::{
    crowd::{self, client, id, one_gpu_on},
    figures::{Goals, Spread},
};

const POLL: Duration = Duration::from_millis(1);
const LEDGERS: usize = 200;
/// In each ledger: reservations that have ended, and that are held.
const ENDED: usize = 20;
const HELD: usize = 4;

/// From the start of its process, after `kill -9`, until it shows a free card of its own and one of each peer's.
pub fn until_serving(host: &mut Daemon) -> Duration {
    host.kill();
    sleep(Duration::from_millis(300));
    let began = Instant::now();
    host.begin_again();
    let is_serving = |status: Status| {
        status.hosts.iter().all(|host| host.gpus.iter().any(|gpu| gpu.state == GpuState::Free))
    };
    while !client(host, None).ask(Call::Status).is_ok_and(is_serving) {
        assert!(began.elapsed() < Duration::from_secs(60), "it does not serve: {}", host.log());
        sleep(POLL);
    }
    began.elapsed()
}

fn use_for_a_while(host: &Daemon) {
    let (mut client, own) = (client(host, None), Call::Reserve(one_gpu_on(&[host.name()])));
    for number in 0..ENDED + HELD {
        let id = id(&mut client, own.clone());
        if number < ENDED {
            client.call(Call::Release { id }).unwrap();
        }
    }
}

pub fn restart(goals: &mut Goals) {
    let mut hosts = crowd::start(10);
    hosts.iter().for_each(use_for_a_while);
    let times = Spread::of((0..50).map(|turn| until_serving(&mut hosts[turn % 10])));
    goals.under("A restart until serving, in a lab of 10", times, times.median, 300.0, " ms");
}

/// Three members are up, and relay the ledgers of the rest.
pub fn catch_up(goals: &mut Goals) {
    let (lab, mut hosts) = (Lab::new(), Vec::<Daemon>::new());
    let held = |host: &Daemon| {
        client(host, None).ask::<Vec<Reservation>>(Call::Queue { user: None }).map_or(0, |queue| queue.len())
    };
    for number in 1..=LEDGERS {
        let mut host = lab.host(&format!("gpu{number:03}")).gpus(8).start();
        use_for_a_while(&host);
        eventually("the founder has its ledger", || held(hosts.first().unwrap_or(&host)) == HELD * number);
        if number > 3 {
            host.kill();
        }
        hosts.push(host);
        if number % 20 == 0 {
            eprintln!("  {number} of {LEDGERS} ledgers");
        }
    }
    let times = Spread::of((0..5).map(|turn| {
        let (setup, began) = (lab.host(&format!("new{turn}")).gpus(8), Instant::now());
        let newcomer = setup.start();
        while held(&newcomer) < HELD * LEDGERS {
            sleep(10 * POLL);
        }
        let took = began.elapsed();
        hosts.push(newcomer);
        hosts.last_mut().unwrap().kill();
        took
    }));
    goals.under("A new host catching up with 200 ledgers", times, times.median, 3000.0, " ms");
}

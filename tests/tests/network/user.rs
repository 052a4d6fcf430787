//! A user who reserves and releases by chance, with the real commands, and notes all that happens.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_tests::{Cli, Daemon, Finished, eventually};
use nix::sys::signal::{Signal, kill};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use crate::history::{Action, Answer, Call, Record, Time};

const OPEN_REQUESTS: usize = 3;
/// After this, `--wait` gets Ctrl-C.
const PATIENCE: Duration = Duration::from_secs(1);

/// What the users and the schedule share.
pub struct Stage {
    /// For each host, a command with no arguments yet.
    terminals: BTreeMap<String, Cli>,
    began: Instant,
    transcript: File,
    pub calls: Mutex<Vec<Call>>,
    /// Only its own users call a frozen host, or soon all would be waiting for it.
    pub frozen: Mutex<Option<String>>,
    pub is_over: AtomicBool,
}

impl Stage {
    pub fn new(hosts: &[Daemon], transcript: File) -> Self {
        let terminals = hosts.iter().map(|host| (host.name().into(), host.cli("--json"))).collect();
        let (calls, frozen, is_over) = Default::default();
        Self { terminals, began: Instant::now(), transcript, calls, frozen, is_over }
    }

    pub fn now(&self) -> Time {
        self.began.elapsed()
    }

    fn command(&self, user: &str, via: &str, words: &str) -> Cli {
        words.split_whitespace().fold(self.terminals[via].clone().user(user), Cli::arg)
    }

    fn note(&self, via: &str, start: Time, action: Action, answer: Answer) -> Answer {
        let call = Call { via: via.into(), start, end: self.now(), action, answer: answer.clone() };
        (&self.transcript).write_all(format!("{call:?}\n").as_bytes()).unwrap();
        self.calls.lock().unwrap().push(call);
        answer
    }

    pub fn call(&self, user: &str, via: &str, action: Action, words: &str) -> Answer {
        let start = self.now();
        self.note(via, start, action, answer_of(self.command(user, via, words).run()))
    }
}

fn answer_of(finished: Finished) -> Answer {
    match finished.status.code() {
        Some(0) => Answer::Done(Record::all_in(&finished.json())),
        Some(1) => Answer::InDoubt(finished.stderr),
        Some(3) => Answer::Refused,
        _ => Answer::Broken(format!("{}: {}", finished.status, finished.stderr)),
    }
}

pub struct User<'a> {
    stage: &'a Stage,
    name: String,
    /// The host that it reserves through. It lists and releases through any.
    home: String,
    rng: ChaCha8Rng,
    serial: u32,
    /// The names of its acknowledged requests that it has not tried to release, oldest first.
    wanted: Vec<String>,
    /// Those that the lab has promised to end.
    promised: BTreeSet<String>,
    refused: BTreeSet<String>,
}

impl<'a> User<'a> {
    pub fn new(stage: &'a Stage, name: &str, home: &str, seed: u64) -> Self {
        let (rng, (wanted, promised, refused)) = (ChaCha8Rng::seed_from_u64(seed), Default::default());
        Self { stage, name: name.into(), home: home.into(), rng, serial: 0, wanted, promised, refused }
    }

    pub fn work(mut self, longest_pause_ms: u64) {
        while !self.stage.is_over.load(Ordering::Relaxed) {
            match self.rng.random_range(0..10) {
                0..3 => self.look_and_tidy(),
                3..7 if self.wanted.len() < OPEN_REQUESTS => self.reserve(),
                _ if self.wanted.is_empty() => self.reserve(),
                _ => {
                    let (oldest, via) = (self.wanted.remove(0), self.some_host());
                    self.release(&via, &oldest);
                }
            }
            sleep(Duration::from_millis(self.rng.random_range(0..longest_pause_ms)));
        }
    }

    fn some_host(&mut self) -> String {
        let frozen = self.stage.frozen.lock().unwrap().clone();
        let hosts: Vec<_> =
            self.stage.terminals.keys().filter(|&host| Some(host) != frozen.as_ref()).collect();
        if self.rng.random_bool(0.5) { &self.home } else { *hosts.choose(&mut self.rng).unwrap() }.clone()
    }

    fn reserve(&mut self) {
        self.serial += 1;
        let name = format!("{}-{}", self.name, self.serial);
        let place = match self.rng.random_range(0..5) {
            0 => format!("--host {}", self.some_host()),
            1 => format!("--host {},{}", self.some_host(), self.some_host()),
            _ => String::new(),
        };
        let words = format!("reserve --for 4h --name {name} -g {} {place}", self.rng.random_range(1..=2));
        let action = Action::Reserve(name.clone());
        let answer = match self.rng.random_range(0..3) {
            0 => self.stage.call(&self.name, &self.home, action, &format!("{words} --now")),
            1 => self.stage.call(&self.name, &self.home, action, &words),
            _ => return self.wait_for(name, &format!("{words} --wait")),
        };
        match answer {
            Answer::Done(_) => self.wanted.push(name),
            Answer::Refused => drop(self.refused.insert(name)),
            Answer::InDoubt(_) | Answer::Broken(_) => {}
        }
    }

    fn wait_for(&mut self, name: String, words: &str) {
        let (stage, action) = (self.stage, Action::Reserve(name.clone()));
        let start = stage.now();
        let mut command = stage.command(&self.name, &self.home, words).spawn();
        eventually("the wait is over", || !command.is_running() || stage.now() > start + PATIENCE);
        if !command.is_running() {
            if let Answer::Done(_) = stage.note(&self.home, start, action, answer_of(command.wait())) {
                self.wanted.push(name);
            }
            return;
        }
        let interrupted = stage.now();
        kill(command.pid(), Signal::SIGINT).unwrap();
        let finished = command.wait();
        let doubt = Answer::InDoubt(finished.stderr.clone());
        let is_cancelled = finished.stderr.contains("is cancelled");
        let was_stopped = matches!(finished.status.code(), None | Some(130));
        stage.note(&self.home, start, action, if was_stopped { doubt.clone() } else { answer_of(finished) });
        let answer = if is_cancelled { Answer::Done(Vec::new()) } else { doubt };
        if let Answer::Done(_) = stage.note(&self.home, interrupted, Action::Release(name.clone()), answer) {
            self.promised.insert(name);
        }
    }

    fn release(&mut self, via: &str, name: &str) {
        let answer =
            self.stage.call(&self.name, via, Action::Release(name.into()), &format!("release {name}"));
        if let Answer::Done(_) = answer {
            self.promised.insert(name.into());
        }
    }

    /// Lists its requests, and releases what calls in doubt have left behind.
    fn look_and_tidy(&mut self) {
        let (via, words) = (self.some_host(), format!("queue --user {}", self.name));
        let Answer::Done(records) =
            self.stage.call(&self.name, &via, Action::List(self.name.clone()), &words)
        else {
            return;
        };
        for record in records {
            // An acknowledged release is repeated only where the cards are, or one made across a cut could
            // leave that side with nothing to grant.
            let is_up_to_the_lab = self.refused.contains(&record.name)
                || (self.promised.contains(&record.name) && record.granter() != Some(&via));
            if !self.wanted.contains(&record.name) && !is_up_to_the_lab {
                self.release(&via, &record.name);
            }
        }
    }
}

//! User names for readings, which must go on while the name service does not answer.

use std::{
    collections::HashMap,
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use crate::accounts;

/// How long a reading waits for a name that it has not seen before.
const WAIT: Duration = Duration::from_millis(250);
/// After this a name is looked up again, while the old one stays in use.
const FRESH: Duration = Duration::from_secs(60);
/// Accounts remembered. Past it the cache starts anew.
const ACCOUNTS: usize = 4096;

pub struct Names {
    known: HashMap<u32, Entry>,
    questions: Sender<u32>,
    answers: Receiver<(u32, String)>,
    unanswered: usize,
}

struct Entry {
    name: String,
    /// `None` while a look-up is under way.
    answered: Option<Instant>,
}

impl Names {
    pub fn new() -> Self {
        Self::with(accounts::user_name)
    }

    fn with(look_up: impl Fn(u32) -> String + Send + 'static) -> Self {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        // Without the thread, users are shown by number.
        let serve = move || asked.iter().try_for_each(|uid| answer.send((uid, look_up(uid))));
        thread::Builder::new().name("user-names".into()).spawn(serve).ok();
        Self { known: HashMap::new(), questions, answers, unanswered: 0 }
    }

    /// The account's name, or its number until the name is known.
    pub fn of(&mut self, uid: u32) -> String {
        while self.receive(Duration::ZERO) {}
        match self.known.get(&uid) {
            None if self.unanswered >= ACCOUNTS => {}
            None => {
                if self.known.len() >= ACCOUNTS {
                    self.known.clear();
                }
                // Behind a look-up that is stuck, waiting is no use.
                let idle = self.unanswered == 0;
                self.ask(uid);
                if idle {
                    self.receive(WAIT);
                }
            }
            Some(entry) if entry.answered.is_some_and(|at| at.elapsed() > FRESH) => self.ask(uid),
            Some(_) => {}
        }
        self.known.get(&uid).map_or_else(|| uid.to_string(), |entry| entry.name.clone())
    }

    fn ask(&mut self, uid: u32) {
        self.known.entry(uid).or_insert_with(|| Entry { name: uid.to_string(), answered: None }).answered =
            None;
        self.unanswered += 1;
        self.questions.send(uid).ok();
    }

    fn receive(&mut self, wait: Duration) -> bool {
        let Ok((uid, name)) = self.answers.recv_timeout(wait) else { return false };
        self.unanswered -= 1;
        self.known.insert(uid, Entry { name, answered: Some(Instant::now()) });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_name_service_gives_numbers_and_later_names() {
        let (service, replies) = mpsc::channel::<&str>();
        let mut names = Names::with(move |_| replies.recv().unwrap_or_default().into());
        assert_eq!([names.of(1000), names.of(1001), names.of(1000)], ["1000", "1001", "1000"]);
        assert_eq!(names.unanswered, 2);

        for name in ["a.very.long.directory.name", "bob"] {
            service.send(name).unwrap();
            assert!(names.receive(Duration::from_secs(120)));
        }
        assert_eq!([names.of(1000), names.of(1001)], ["a.very.long.directory.name", "bob"]);
        assert_eq!(names.unanswered, 0);
    }
}

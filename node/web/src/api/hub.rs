//! One task watches the lab and serialises it for all open pages. It ends with the last of them.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::extract::ws::Utf8Bytes;
use gpushare_api::{Call, Failure, Status};
use nix::time::ClockId;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::output::{Record, records};
use crate::{Lab, Who, counting::Places, limits};

const FIGURES: Duration = Duration::from_secs(2);
/// Without a change, the queue's estimates still move.
const ESTIMATES: Duration = Duration::from_secs(20);
/// Each round is paid for by resting this many times its CPU time, so a stream of changes costs a fixed part
/// of a core. With some credit, a few changes in a row still go out at once.
const REST: u32 = 33;
const CREDIT: Duration = Duration::from_secs(2);
const SHORTEST_REST: Duration = Duration::from_millis(20);

/// What the server sends, at once and whenever it changes. `status` also comes every 2 s.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// As a visitor sees it.
    Status(Box<Status>),
    Queue(Vec<Record>),
    /// The user's unread messages, up to 100.
    Unread(usize),
    /// The token is no good, or there is none and the host needs one. It goes on as for a visitor.
    SignedOut(bool),
}

impl Update {
    pub fn text(&self) -> Utf8Bytes {
        serde_json::to_string(self).expect("answers are plain data").into()
    }
}

/// A socket that is slow to send skips to the latest of these, so nothing queues up for it.
#[derive(Clone, Default)]
pub struct Latest {
    pub version: Option<u64>,
    /// The status and the queue, each with the round that made it.
    pub texts: [(u64, Utf8Bytes); 2],
}

pub struct Hub {
    lab: Lab,
    pub places: Places<IpAddr>,
    /// There while a task watches.
    watched: Arc<Mutex<Option<watch::Sender<Latest>>>>,
}

impl Hub {
    pub fn new(lab: Lab) -> Self {
        Self {
            lab: lab.admitting_visitors(true),
            places: Places::new(limits::SOCKETS),
            watched: Arc::default(),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Latest> {
        let mut watched = self.watched.lock().unwrap_or_else(PoisonError::into_inner);
        let sender = watched.get_or_insert_with(|| {
            let (lab, slot, sender) = (self.lab.clone(), self.watched.clone(), watch::Sender::default());
            let own = sender.clone();
            tokio::spawn(async move {
                let mut watcher = Watcher::new(lab);
                let is_unwatched = || {
                    let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
                    slot.take_if(|sender| sender.is_closed()).is_some()
                };
                while !is_unwatched() {
                    if watcher.round(&own).await.is_err() {
                        sleep(FIGURES).await;
                    }
                }
            });
            sender
        });
        sender.subscribe()
    }
}

struct Watcher {
    lab: Lab,
    latest: Latest,
    rounds: u64,
    figures_due: Instant,
    queue_due: Instant,
    /// When the rounds so far will have been paid for by resting.
    paid_at: Instant,
}

impl Watcher {
    fn new(lab: Lab) -> Self {
        let now = Instant::now();
        Self { lab, latest: Latest::default(), rounds: 0, figures_due: now, queue_due: now, paid_at: now }
    }

    async fn round(&mut self, sockets: &watch::Sender<Latest>) -> Result<(), Failure> {
        let within_ms = self.figures_due.saturating_duration_since(Instant::now()).as_millis() as u64 + 1;
        let version =
            Some(self.lab.ask(&Who::Visitor, Call::Watch { seen: self.latest.version, within_ms }).await?);
        let (began, used) = (Instant::now(), cpu_time());
        self.rounds += 1;
        if version != self.latest.version || began >= self.queue_due {
            let queue = self.lab.ask(&Who::Visitor, Call::Queue { user: None }).await?;
            self.keep(1, Update::Queue(records(queue)), false);
            self.queue_due = began + ESTIMATES;
        }
        let status = self.lab.ask(&Who::Visitor, Call::Status).await?;
        if self.keep(0, Update::Status(Box::new(status)), began >= self.figures_due) {
            self.figures_due = began + FIGURES;
        }
        self.latest.version = version;
        sockets.send_replace(self.latest.clone());
        // The sockets share this thread, so their sending is part of the time measured.
        tokio::task::yield_now().await;
        let now = Instant::now();
        self.paid_at =
            (self.paid_at.max(began) + cpu_time().saturating_sub(used) * REST).min(now + CREDIT + FIGURES);
        sleep(self.paid_at.duration_since(now).saturating_sub(CREDIT).max(SHORTEST_REST)).await;
        Ok(())
    }

    /// Whether it is to be sent.
    fn keep(&mut self, at: usize, update: Update, even_if_same: bool) -> bool {
        let text = update.text();
        let is_news = even_if_same || text != self.latest.texts[at].1;
        if is_news {
            self.latest.texts[at] = (self.rounds, text);
        }
        is_news
    }
}

/// The whole daemon's. Time on the clock would make pages slow on a host that training keeps busy.
fn cpu_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

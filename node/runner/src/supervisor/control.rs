//! A supervisor's socket, on which whichever daemon runs at the time gives its orders.

use std::{
    cell::RefCell,
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{Receiver, Sender, channel},
    },
    thread,
    time::{Duration, Instant},
};

use gpushare_api::JobAnswer;
use gpushare_core::Exit;
use nix::poll::{PollFd, PollFlags, ppoll};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM},
    iterator::{backend::SignalDelivery, exfiltrator::SignalOnly},
};

use super::relay::Relay;
use crate::files::{Order, read_line, write_line};

pub(super) enum Event {
    Stop(Duration),
    /// From an attached job's client, for the job.
    Pass(i32),
    /// A signal to the supervisor itself.
    Caught(i32),
}

/// A job that nobody is attached to and nobody stops needs no second thread.
pub(super) struct Control {
    pub relay: Option<Arc<Relay>>,
    signals: RefCell<SignalDelivery<UnixStream, SignalOnly>>,
    events: Receiver<Event>,
    /// `None` if a thread listens, since an attached job is asked for its output also after it has ended.
    socket: Option<UnixListener>,
    desk: Arc<Desk>,
}

/// What the threads that answer orders share.
struct Desk {
    events: Sender<Event>,
    /// A byte written here ends a wait, as a signal does.
    waker: UnixStream,
    relay: Option<Arc<Relay>>,
    waiting: Mutex<Vec<UnixStream>>,
}

impl Control {
    pub fn serve(socket: UnixListener, is_attached: bool) -> io::Result<Self> {
        let ((sender, events), (woken, waker), relay) =
            (channel(), UnixStream::pair()?, is_attached.then(Relay::new));
        let wanted = [SIGCHLD, SIGHUP, SIGINT, SIGTERM];
        let signals = SignalDelivery::with_pipe(woken, waker.try_clone()?, SignalOnly, wanted)?.into();
        let desk = Arc::new(Desk { events: sender, waker, relay: relay.clone(), waiting: Mutex::default() });
        let socket = if is_attached {
            let desk = desk.clone();
            thread::Builder::new()
                .spawn(move || socket.incoming().flatten().for_each(|stream| desk.take(stream)))?;
            None
        } else {
            socket.set_nonblocking(true)?;
            Some(socket)
        };
        Ok(Self { relay, signals, events, socket, desk })
    }

    /// `None` at the deadline.
    pub fn next(&self, deadline: Instant) -> Option<Event> {
        let mut signals = self.signals.borrow_mut();
        loop {
            if let Some(event) =
                signals.pending().next().map(Event::Caught).or_else(|| self.events.try_recv().ok())
            {
                return Some(event);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let sources =
                [signals.get_read().as_fd()].into_iter().chain(self.socket.as_ref().map(AsFd::as_fd));
            let mut sources: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
            // However this wait ends, the next round finds out why.
            ppoll(&mut sources, Some(left.into()), None).ok();
            if let Some(socket) = self.socket.as_ref().filter(|_| sources[1].any() == Some(true)) {
                socket.accept().map(|(stream, _)| self.desk.take(stream)).ok();
            }
            if left.is_zero() {
                return None;
            }
        }
    }

    pub fn arrived(&self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| self.next(Instant::now()))
    }

    /// Whether any daemon was waiting. One that asks later finds the exit in the journal.
    pub fn announce(&self, exit: &Exit) -> bool {
        let waiting = std::mem::take(&mut *self.desk.waiting.lock().unwrap_or_else(PoisonError::into_inner));
        waiting.iter().filter(|daemon| write_line(*daemon, exit).is_ok()).count() > 0
    }

    pub fn linger(&self) {
        self.relay.iter().for_each(|relay| relay.drain());
    }
}

impl Desk {
    fn take(self: &Arc<Self>, stream: UnixStream) {
        let desk = self.clone();
        thread::Builder::new().spawn(move || desk.answer(stream)).ok();
    }

    fn pass_on(&self, event: Event) {
        self.events.send(event).ok();
        (&self.waker).write_all(&[0]).ok();
    }

    fn answer(&self, stream: UnixStream) -> io::Result<()> {
        match (read_line(&stream)?, &self.relay) {
            (Order::Wait, _) => self.waiting.lock().unwrap_or_else(PoisonError::into_inner).push(stream),
            (Order::Stop { grace_ms }, _) => {
                self.pass_on(Event::Stop(Duration::from_millis(grace_ms)));
                write_line(&stream, &())?;
            }
            (Order::Listen(seen), Some(relay)) => {
                let heard = relay.listen(seen);
                write_line(&stream, &heard)?;
                if matches!(heard, JobAnswer::Heard { is_over: true, .. }) {
                    relay.note_over();
                }
            }
            (Order::Tell(telling), Some(relay)) => {
                let (taken, signal) = relay.tell(telling);
                signal.into_iter().for_each(|signal| self.pass_on(Event::Pass(signal)));
                write_line(&stream, &JobAnswer::Taken(taken))?;
            }
            (Order::Listen(_) | Order::Tell(_), None) => {}
        }
        Ok(())
    }
}

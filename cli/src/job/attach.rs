//! A `run` or `shell` that a daemon started: passes its input, output, signals and terminal size back and forth.

use std::{
    io::{self, IsTerminal, Read, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, channel},
    },
    thread,
};

use gpushare_api::{
    Attachment, Failure, FailureKind, JobAnswer, PIECE_BYTES, Progress, Question, Reason, Reservation,
    Telling, TerminalSize,
    client::{Client, is_passing},
};
use nix::{
    sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr},
    unistd::{getpgrp, tcgetpgrp},
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGWINCH};

use crate::{
    claim::Claim,
    events::{Event, Link, Notifier, RETRY, short_of_resources},
    exit::{OWN_FAILURE, Stop, status_of_signal},
    output::remark,
    views::reservation as view,
};

/// A terminal of its own, if this process has one for both input and output.
pub fn attachment(may_have_terminal: bool) -> Attachment {
    let is_interactive = may_have_terminal && io::stdout().is_terminal() && is_in_foreground();
    Attachment {
        terminal: is_interactive.then(terminal_size),
        errors_on_terminal: io::stderr().is_terminal(),
    }
}

fn is_in_foreground() -> bool {
    tcgetpgrp(io::stdin()) == Ok(getpgrp())
}

fn terminal_size() -> TerminalSize {
    let size = terminal_size::terminal_size_of(io::stdout());
    size.map_or(TerminalSize { rows: 24, columns: 80 }, |(columns, rows)| TerminalSize {
        rows: rows.0,
        columns: columns.0,
    })
}

/// While it lives, every key goes to the job's terminal as it is.
struct Raw(Termios);

impl Raw {
    fn begin(attachment: Attachment) -> Option<Self> {
        let before = attachment.terminal.and_then(|_| tcgetattr(io::stdin()).ok())?;
        let mut raw = before.clone();
        cfmakeraw(&mut raw);
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0).ok();
    }
}

/// One thread's way to the job's supervisor on one host.
struct Line {
    client: Client,
    job: Reservation,
    host: String,
    has_ended: Arc<AtomicBool>,
}

impl Line {
    /// Asks until there is an answer, or the job has ended and there will be none.
    fn ask(&mut self, question: &Question, mut on_loss: impl FnMut(Failure)) -> Option<JobAnswer> {
        loop {
            let had_ended = self.has_ended.load(Ordering::Relaxed);
            match super::ask(&mut self.client, &self.job, &self.host, question.clone()) {
                Ok(answer) => return Some(answer),
                // Its supervisor may be about to start, or may have gone.
                Err(failure) if failure.kind == FailureKind::NotFound && had_ended => return None,
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(failure) if is_passing(&failure) => on_loss(failure),
                Err(failure) => {
                    remark(failure.to_string());
                    return None;
                }
            }
            thread::sleep(RETRY);
        }
    }

    fn tell(&mut self, telling: Telling) -> Option<u64> {
        match self.ask(&Question::Tell(telling), drop)? {
            JobAnswer::Taken(count) => Some(count),
            _ => None,
        }
    }

    fn pass_output(mut self, mut notifier: Notifier) {
        let (mut seen, mut is_lost) = ([0; 2], false);
        loop {
            let on_loss = |failure| {
                is_lost = true;
                notifier.send(Event::Link(Link::Lost(failure)));
            };
            let Some(JobAnswer::Heard { streams, is_over: false }) =
                self.ask(&Question::Listen { seen }, on_loss)
            else {
                break;
            };
            if std::mem::take(&mut is_lost) {
                notifier.send(Event::Link(Link::Back));
            }
            for (stream, (offset, bytes)) in streams.into_iter().enumerate() {
                if offset > seen[stream] {
                    remark(format!(
                        "{} bytes were missed meanwhile; `gpushare logs` may have them",
                        offset - seen[stream]
                    ));
                }
                seen[stream] = offset + bytes.len() as u64;
                let write = |to: &mut dyn Write| to.write_all(&bytes).and_then(|()| to.flush());
                if if stream == 0 { write(&mut io::stdout().lock()) } else { write(&mut io::stderr().lock()) }
                    .is_err()
                {
                    self.tell(Telling::Unwanted(stream));
                }
            }
        }
        notifier.send(Event::Link(Link::Drained));
    }

    fn pass_input(mut self) -> Option<u64> {
        let (mut buffer, mut start) = (vec![0; PIECE_BYTES], 0);
        // Reading a terminal from the background would suspend this process.
        let may_read = !io::stdin().is_terminal() || is_in_foreground();
        while let Some(Ok(count @ 1..)) = may_read.then(|| io::stdin().read(&mut buffer)) {
            while self.tell(Telling::Input { offset: start, bytes: buffer[..count].into() })?
                < start + count as u64
            {}
            start += count as u64;
        }
        self.tell(Telling::EndOfInput)
    }

    fn pass_on(mut self, tellings: Receiver<Telling>) {
        for telling in tellings {
            self.tell(telling);
        }
    }
}

/// Gives the job's exit status, once it has ended and all its output has been passed on.
pub fn run(claim: &mut Claim, attachment: Attachment) -> Result<u8, Stop> {
    let has_ended = Arc::new(AtomicBool::new(claim.latest.progress() == Progress::Ended));
    let mut raw = Raw::begin(attachment);
    claim.events.also_catch(SIGWINCH)?;
    let mut tellers = Vec::new();
    for (rank, host) in claim.latest.hosts().into_iter().enumerate() {
        let line = || Line {
            client: claim.another_client(),
            job: claim.latest.clone(),
            host: host.into(),
            has_ended: has_ended.clone(),
        };
        let ((teller, tellings), notifier) = (channel(), claim.events.notifier()?);
        let (output, input, orders) = (line(), (rank == 0).then(line), line());
        // The other hosts' first ranks read nothing.
        let first = if rank == 0 {
            attachment.terminal.map(|_| Telling::Resize(terminal_size()))
        } else {
            Some(Telling::EndOfInput)
        };
        first.map(|first| teller.send(first));
        tellers.push(teller);
        thread::Builder::new().spawn(move || output.pass_output(notifier)).map_err(short_of_resources)?;
        thread::Builder::new().spawn(move || orders.pass_on(tellings)).map_err(short_of_resources)?;
        input
            .map(|input| thread::Builder::new().spawn(move || input.pass_input()))
            .transpose()
            .map_err(short_of_resources)?;
    }
    let (id, mut undrained, mut serial) = (claim.id.clone(), tellers.len(), 0);
    let (mut is_lost, mut last_said) = (false, None);
    // A job that was lost with its host has nothing more to say.
    while claim.latest.progress() != Progress::Ended
        || (undrained > 0 && !(is_lost && claim.latest.exit_code.is_none()))
    {
        let telling = match claim.events.next(None) {
            Some(Event::Signal(origin)) if origin.signal == SIGWINCH => Telling::Resize(terminal_size()),
            Some(Event::Signal(origin))
                if (is_lost || has_ended.load(Ordering::Relaxed))
                    && [SIGINT, SIGTERM, SIGHUP].contains(&origin.signal) =>
            {
                drop(raw);
                remark(format!("leaving {id} as it is; `gpushare cancel {id}` stops it"));
                return Err(Stop::Quietly(status_of_signal(origin.signal)));
            }
            Some(Event::Signal(origin)) => {
                serial += 1;
                Telling::Signal { serial, signal: origin.signal }
            }
            Some(Event::News(news)) => {
                claim.latest = news.unwrap_or_else(|_| claim.latest.clone());
                has_ended.store(claim.latest.progress() == Progress::Ended, Ordering::Relaxed);
                let reason = claim.latest.reason.clone().filter(|reason| matches!(reason, Reason::Overrun));
                if let Some(reason) = reason.clone().filter(|_| last_said != reason) {
                    raw = None;
                    remark(format!("{id}: {reason}; `gpushare extend {id} --for 1h` adds more"));
                    raw = raw.or(Raw::begin(attachment).filter(|_| !is_lost));
                }
                last_said = reason;
                continue;
            }
            Some(Event::Link(link)) => {
                match link {
                    // Ctrl-C must work while nothing reaches the job.
                    Link::Lost(failure) if !std::mem::replace(&mut is_lost, true) => {
                        raw = None;
                        remark(format!("{}; {id} goes on, and is waited for", failure.cause));
                    }
                    Link::Lost(_) => {}
                    Link::Back => (is_lost, raw) = (false, raw.or_else(|| Raw::begin(attachment))),
                    Link::Drained => undrained -= 1,
                }
                continue;
            }
            None => continue,
        };
        tellers.iter().for_each(|teller| drop(teller.send(telling.clone())));
    }
    drop(raw);
    if view::needs_explaining(&claim.latest) {
        remark(format!("{id} has ended: {}", view::outcome_with_cause(&claim.latest)));
    }
    Ok(claim.latest.exit_code.map_or(OWN_FAILURE, |code| code as u8))
}

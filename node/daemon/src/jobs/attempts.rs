//! One attempt at a job, from the daemon's side: starting its supervisor, finding it again, and stopping it.

use std::{fs, io, sync::Arc, time::Duration};

use gpushare_api::JobAnswer;
use gpushare_core::{Attempt, Exit, Go, JobNews, Launch};
use gpushare_crdt::{
    RequestId,
    records::{Cause, Obstacle},
};
use gpushare_runner::{
    cgroup,
    files::{
        History, JobFiles, LINE_BYTES, Order, RunFolder, append_private, make_folder, to_line, write_line,
    },
    folder::boot_id,
    program::NOT_EXECUTABLE,
};
use nix::sys::signal::{Signal, kill};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    News,
    nursery::{Hold, Nursery},
};
use crate::processes;

/// Between looks at a supervisor that is starting or ending.
pub(super) const POLL: Duration = Duration::from_millis(20);
/// What a supervisor gets beyond the grace, before the daemon kills it and all that is left. Its owner can
/// suspend it.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(15);
const ANSWER_TIME: Duration = Duration::from_secs(6);

struct Channel(BufReader<UnixStream>);

impl Channel {
    fn new(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(BufReader::with_capacity(1024, UnixStream::from_std(stream)?)))
    }

    async fn hear<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(LINE_BYTES).read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }

    async fn ask<T: DeserializeOwned>(&mut self, question: &impl Serialize) -> io::Result<T> {
        self.0.write_all(&to_line(question)?).await?;
        self.hear().await
    }
}

async fn order<T: DeserializeOwned>(run: &RunFolder, order: &Order) -> io::Result<T> {
    Channel::new(run.socket().connect_within(Duration::ZERO)?)?.ask(order).await
}

/// Starts a supervisor, and waits for its check.
async fn check(nursery: &Nursery, run: &RunFolder) -> Result<(Channel, Option<u16>, Arc<Hold>), Obstacle> {
    let start = async || {
        let (line, hold) = nursery.supervisor_for(run)?;
        let mut channel = Channel::new(line)?;
        match channel.hear().await {
            Ok(Err(Obstacle::Unchecked)) | Err(_) => {
                Err(io::Error::other(channel.hear().await.unwrap_or("its supervisor ended early".to_owned())))
            }
            Ok(verdict) => {
                Ok::<Result<_, Obstacle>, _>(verdict.map(|port: Option<u16>| (channel, port, hold)))
            }
        }
    };
    start().await.unwrap_or_else(|error| Err(unchecked(run, &error)))
}

fn unchecked(run: &RunFolder, error: &io::Error) -> Obstacle {
    tracing::warn!("the job in {} cannot be checked: {error}", run.0.display());
    Obstacle::Unchecked
}

pub(super) async fn check_and_run(
    files: JobFiles,
    nursery: Nursery,
    launch: Launch,
    mut word: oneshot::Receiver<Box<Go>>,
    news: News,
) {
    let (attempt, run) = (launch.attempt.clone(), files.run(&launch.attempt));
    let stored =
        make_folder(&run.0, 0o711).and_then(|()| write_line(append_private(&run.launch())?, &launch));
    drop(launch);
    let checked = match stored {
        Ok(()) => tokio::select! {
            checked = check(&nursery, &run) => checked,
            // No word comes before the check, so the core has given it up.
            _ = &mut word => return nursery.abandon(),
        },
        Err(error) => Err(unchecked(&run, &error)),
    };
    news.send(JobNews::Checked {
        offer: attempt.offer,
        result: checked.as_ref().map(|(_, port, _)| *port).map_err(|obstacle| *obstacle),
    });
    let (Ok((mut channel, _, _hold)), Ok(go)) = (checked, word.await) else { return };
    let exit = match channel.ask(&go).await {
        Ok(exit) => exit,
        Err(_) => follow(&files, &nursery, &attempt, Some(go)).await,
    };
    news.send(JobNews::Ended { offer: attempt.offer, exit });
}

/// How an attempt ends whose supervisor this daemon has no line to. With `go` it is started if it never was.
pub(super) async fn follow(
    files: &JobFiles,
    nursery: &Nursery,
    attempt: &Attempt,
    mut go: Option<Box<Go>>,
) -> Exit {
    let run = files.run(attempt);
    loop {
        let (is_alive, history) = run.look();
        if let Some(exit) = history.exit {
            return exit;
        } else if is_alive {
            // It may announce its end just before it sees this question, and then linger.
            if let Ok(Ok(exit)) = timeout(ANSWER_TIME * 10, order(&run, &Order::Wait)).await {
                return exit;
            }
            sleep(POLL).await;
        } else if let Some(supervisor) = history.started {
            processes::gone(attempt.id, supervisor).await;
            while !members(&history).is_empty() {
                sleep(10 * POLL).await;
            }
            return Exit { cause: Some(Cause::SupervisorGone), ..Exit::default() };
        } else if let Some(go) = go.take().filter(|_| run.launch().exists()) {
            let Ok((mut channel, ..)) = check(nursery, &run).await else {
                return Exit {
                    status: Some(NOT_EXECUTABLE.into()),
                    cause: Some(Cause::NotStarted),
                    ..Exit::default()
                };
            };
            if let Ok(exit) = channel.ask(&go).await {
                return exit;
            }
        } else {
            return Exit { cause: Some(Cause::NotStarted), ..Exit::default() };
        }
    }
}

fn members(history: &History) -> Vec<nix::unistd::Pid> {
    match history.started.is_some_and(|supervisor| supervisor.boot == boot_id()) {
        true => cgroup::members(&history.groups),
        false => Vec::new(),
    }
}

pub(super) async fn stop(files: JobFiles, attempt: Attempt, grace_ms: u64) {
    let (run, grace) = (files.run(&attempt), Duration::from_millis(grace_ms));
    let (began, mut is_told, mut is_warned) = (Instant::now(), false, false);
    while run.0.exists() {
        let (is_alive, history) = run.look();
        if history.exit.is_some() {
            return;
        }
        if is_alive && !is_told {
            is_told = matches!(
                timeout(ANSWER_TIME, order::<()>(&run, &Order::Stop { grace_ms })).await,
                Ok(Ok(()))
            );
        }
        let is_overdue =
            began.elapsed() > grace + if is_alive { SUPERVISOR_PATIENCE } else { Duration::ZERO };
        if let Some(supervisor) = history.started.filter(|_| !is_alive || is_overdue) {
            let is_first = !std::mem::replace(&mut is_warned, true);
            if is_first {
                processes::kill(supervisor);
                tokio::spawn(processes::stop_within(grace, attempt.id, supervisor));
            }
            for pid in members(&history).into_iter().filter(|_| is_first || is_overdue) {
                kill(pid, if is_overdue { Signal::SIGKILL } else { Signal::SIGTERM }).ok();
            }
        }
        sleep(if is_told || is_warned { 10 * POLL } else { POLL }).await;
    }
}

pub(super) fn runs_of(files: &JobFiles, id: RequestId, owner: &str) -> impl Iterator<Item = RunFolder> {
    let name = JobFiles::name(id, owner);
    let all = fs::read_dir(files.runs()).into_iter().flatten().flatten();
    all.filter(move |entry| entry.file_name().to_string_lossy().starts_with(&name))
        .map(|entry| RunFolder(entry.path()))
}

/// `NotFound` once its supervisor has gone, and its output with it.
pub(super) async fn ask_attached(
    files: &JobFiles,
    id: RequestId,
    owner: &str,
    question: Order,
) -> io::Result<JobAnswer> {
    let run = runs_of(files, id, owner).find(RunFolder::has_supervisor).ok_or(io::ErrorKind::NotFound)?;
    timeout(ANSWER_TIME, order(&run, &question)).await?.map_err(|_| io::ErrorKind::TimedOut.into())
}

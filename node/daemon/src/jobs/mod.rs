//! Carries out the core's orders about jobs. Each job has a supervisor, which this daemon may not have started.

mod attempts;
mod load;
mod logs;
mod nursery;
mod snapshots;
mod tidy;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
};

use gpushare_api::{Failure, FailureKind, JobAnswer, Question};
use gpushare_core::{CommandLoad, Go, Input, JobNews, JobOrder};
use gpushare_crdt::{OfferId, RequestId, records::Process};
use gpushare_runner::files::{JobFiles, Order};
use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
};

use self::nursery::Nursery;
use crate::{clients::Incoming, folder::unusable};

pub struct Jobs {
    files: JobFiles,
    nursery: Nursery,
    news: News,
    calls: mpsc::Sender<Incoming>,
    /// Supervisors that wait for the word to start. Dropping one ends it.
    checked: BTreeMap<OfferId, oneshot::Sender<Box<Go>>>,
    followed: BTreeSet<OfferId>,
}

#[derive(Clone)]
struct News(mpsc::UnboundedSender<Input>);

impl News {
    fn send(&self, news: JobNews) {
        self.0.send(Input::Job(news)).ok();
    }
}

/// Makes the folders that jobs need.
pub fn open_files(home: &Path) -> Result<JobFiles, Failure> {
    // A supervisor leaves the folder that the daemon was started in.
    let files = JobFiles { home: std::path::absolute(home).map_err(|error| unusable(home, &error))? };
    files.make().map_err(|error| unusable(&files.runs(), &error))?;
    Ok(files)
}

impl Jobs {
    pub fn new(
        files: JobFiles,
        results: mpsc::UnboundedSender<Input>,
        calls: mpsc::Sender<Incoming>,
    ) -> Self {
        let nursery = Nursery::new(files.home.clone());
        Self {
            files,
            nursery,
            news: News(results),
            calls,
            checked: BTreeMap::new(),
            followed: BTreeSet::new(),
        }
    }

    /// For each piece of news, as it is handed to the core.
    pub fn note(&mut self, news: &JobNews) {
        if let JobNews::Ended { offer, .. } = news {
            self.followed.remove(offer);
        }
    }

    /// The node that made the open offers has been replaced.
    pub fn drop_checks(&mut self) {
        self.checked.clear();
    }

    /// `tethers` has the client of each local `run`.
    pub fn carry_out(&mut self, order: JobOrder, tethers: &BTreeMap<RequestId, Process>) {
        let (files, news) = (self.files.clone(), self.news.clone());
        match order {
            JobOrder::Check(launch) => {
                let (word, heard) = oneshot::channel();
                self.checked.insert(launch.attempt.offer, word);
                tokio::spawn(attempts::check_and_run(files, self.nursery.clone(), *launch, heard, news));
            }
            JobOrder::Follow { attempt, .. } if !self.followed.insert(attempt.offer) => {}
            JobOrder::Follow { attempt, go } => {
                let waiting = self.checked.remove(&attempt.offer).zip(go.clone());
                if waiting.is_none_or(|(word, go)| word.send(go).is_err()) {
                    let nursery = self.nursery.clone();
                    tokio::spawn(async move {
                        let exit = attempts::follow(&files, &nursery, &attempt, go).await;
                        news.send(JobNews::Ended { offer: attempt.offer, exit });
                    });
                }
            }
            JobOrder::Stop { attempt, grace_ms } => {
                drop(tokio::spawn(attempts::stop(files, attempt, grace_ms)))
            }
            JobOrder::Forget(attempt) => {
                self.checked.remove(&attempt.offer);
                tokio::spawn(tidy::forget(files, attempt));
            }
            JobOrder::Ask { query, id, owner, question } => {
                let tether = tethers.get(&id).copied();
                tokio::spawn(async move {
                    news.send(JobNews::Answer {
                        query,
                        reply: answer(files, id, owner, question, tether).await,
                    })
                });
            }
            JobOrder::Measure(commands) => {
                let tethers = tethers.clone();
                spawn_blocking(move || news.send(JobNews::Measured(measure(&files, &commands, &tethers))));
            }
            JobOrder::CopySnapshot { keeper, id, owner, bytes } => {
                drop(tokio::spawn(snapshots::copy(files, self.calls.clone(), keeper, id, owner, bytes)))
            }
            JobOrder::Tidy { before, attempts, snapshots } => {
                drop(spawn_blocking(move || tidy::sweep(&files, before, &attempts, &snapshots)))
            }
        }
    }
}

fn supervisor_of(files: &JobFiles, id: RequestId, owner: &str) -> Option<Process> {
    attempts::runs_of(files, id, owner).find_map(|run| run.history().started)
}

fn measure(
    files: &JobFiles,
    commands: &[(RequestId, String)],
    tethers: &BTreeMap<RequestId, Process>,
) -> Vec<CommandLoad> {
    let root = |(id, owner): &(RequestId, String)| {
        Some((*id, supervisor_of(files, *id, owner).or(tethers.get(id).copied())?))
    };
    let (ids, roots): (Vec<RequestId>, Vec<Process>) = commands.iter().filter_map(root).unzip();
    let summed = |(id, load): (RequestId, gpushare_api::JobLoad)| CommandLoad {
        id,
        cpu_percent: load.cpu_percent_by_core.iter().map(|(_, percent)| percent).sum(),
        ram_mib: load.ram_mib,
    };
    ids.into_iter().zip(load::measure(&roots)).map(summed).collect()
}

async fn answer(
    files: JobFiles,
    id: RequestId,
    owner: String,
    question: Question,
    tether: Option<Process>,
) -> Result<JobAnswer, Failure> {
    let answer = match question {
        Question::Listen { seen } => attempts::ask_attached(&files, id, &owner, Order::Listen(seen)).await,
        Question::Tell(telling) => attempts::ask_attached(&files, id, &owner, Order::Tell(telling)).await,
        Question::Log { local_rank, errors, from, wait } => {
            logs::read(files, id, owner, (local_rank, errors), from, wait).await.map(JobAnswer::Log)
        }
        Question::Load => {
            let root = supervisor_of(&files, id, &owner).or(tether);
            off_thread(move || load::measure(root.as_slice()).pop().ok_or(io::ErrorKind::NotFound.into()))
                .await
                .map(JobAnswer::Load)
        }
        Question::PutSnapshot { offset, bytes, is_last } => {
            off_thread(move || snapshots::put(&files, id, &owner, offset, &bytes, is_last))
                .await
                .map(JobAnswer::Taken)
        }
        Question::GetSnapshot { offset } => {
            off_thread(move || snapshots::get(&files, id, &owner, offset)).await.map(JobAnswer::Piece)
        }
        Question::Describe { .. } => Err(io::ErrorKind::Unsupported.into()),
    };
    answer.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => FailureKind::NotFound.because(
            format!("that host no longer has this of {id} ({error})"),
            format!("`gpushare show {id}` says how it stands"),
        ),
        io::ErrorKind::TimedOut => {
            FailureKind::Unreachable.because(format!("the supervisor of {id} does not answer"), "try again")
        }
        _ => FailureKind::Failed.because(
            format!("the files of {id} cannot be used: {error}"),
            "check their permissions and the free space on that host",
        ),
    })
}

/// For what may block on a disk.
async fn off_thread<T: Send + 'static>(
    action: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(action).await?
}

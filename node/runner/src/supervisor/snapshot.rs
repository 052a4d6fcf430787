//! Fetches a job's frozen code from its keeper and unpacks it, with only its owner's rights.

use std::{
    env,
    fs::{self, DirBuilder},
    io::{self, Cursor, ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Component, Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use gpushare_api::{
    AboutJob, Call, JobAnswer, Question, Snapshot,
    client::{Client, Target, is_passing},
};
use nix::unistd::geteuid;

use super::Job;

/// How long the keeper, or this host's daemon, may be away.
const PATIENCE: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_millis(250);

/// Makes the job's folder within its snapshot the current one. Tasks and attempts on one disk share it.
pub(super) fn enter(job: &Job, snapshot: &Snapshot, is_stopped: impl Fn() -> bool) -> io::Result<()> {
    let folder = base(job)?.join(snapshot.id.as_str());
    if !folder.exists() {
        let draft = folder.with_extension(format!("{}-{}", job.launch.host, std::process::id()));
        let client = Client::new(Target { home: Some(job.home.clone()), ..Target::default() });
        let download = Download { job, snapshot, client, offset: 0, piece: Cursor::default(), is_stopped };
        let unpacked = unpack_snapshot(download, &draft).and_then(|()| fs::rename(&draft, &folder));
        fs::remove_dir_all(&draft).ok();
        // Another task may have got there first.
        if let Some(error) = unpacked.err().filter(|_| !folder.exists()) {
            let cause = std::error::Error::source(&error)
                .map_or(error.to_string(), |cause| format!("{error}: {cause}"));
            return Err(io::Error::other(format!("its snapshot: {cause}")));
        }
    }
    let inside = snapshot.subfolder.path().components().filter(|part| matches!(part, Component::Normal(_)));
    let start = folder.join(inside.collect::<PathBuf>());
    fs::create_dir_all(&start)?;
    env::set_current_dir(start)
}

/// Into a new folder. An entry that would lie outside it is skipped or refused.
pub fn unpack_snapshot(packed: impl Read, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    tar::Archive::new(packed).unpack(folder)
}

/// In the owner's home, since what a job writes beside its code is theirs to keep.
fn base(job: &Job) -> io::Result<PathBuf> {
    let home =
        job.launch.command.variable("HOME").map(Path::new).filter(|home| home.is_absolute() && home.is_dir());
    let places = [
        home.map(|home| home.join(".local/state/gpushare/snapshots")),
        Some(format!("/var/tmp/gpushare-snapshots-{}", geteuid()).into()),
    ];
    let is_own = |place: &PathBuf| {
        DirBuilder::new().recursive(true).mode(0o700).create(place).is_ok()
            && fs::symlink_metadata(place).is_ok_and(|found| found.uid() == geteuid().as_raw())
    };
    places
        .into_iter()
        .flatten()
        .find(is_own)
        .ok_or_else(|| io::Error::other("neither its owner's home nor /var/tmp can take its snapshot"))
}

struct Download<'a, F> {
    job: &'a Job,
    snapshot: &'a Snapshot,
    client: Client,
    offset: u64,
    piece: Cursor<Vec<u8>>,
    is_stopped: F,
}

impl<F: Fn() -> bool> Download<'_, F> {
    fn fetch(&mut self) -> io::Result<Vec<u8>> {
        let (launch, since) = (&self.job.launch, Instant::now());
        let question = Question::GetSnapshot { offset: self.offset };
        let about = AboutJob {
            host: Some(launch.keeper.clone()),
            id: self.snapshot.id,
            owner: launch.attempt.owner.clone(),
            question,
        };
        while !(self.is_stopped)() {
            match self.client.ask(Call::Job(about.clone())) {
                Ok(JobAnswer::Piece(bytes)) if !bytes.is_empty() => return Ok(bytes.to_vec()),
                Ok(_) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(failure) if is_passing(&failure) && since.elapsed() < PATIENCE => thread::sleep(RETRY),
                Err(failure) => return Err(io::Error::other(failure.cause)),
            }
        }
        Err(io::Error::other("it was stopped"))
    }
}

impl<F: Fn() -> bool> Read for Download<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 && self.offset < self.snapshot.bytes {
            self.piece = Cursor::new(self.fetch()?);
            self.offset += self.piece.get_ref().len() as u64;
        }
        self.piece.read(buffer)
    }
}

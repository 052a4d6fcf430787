//! GPUs from a saved `nvidia-smi -q -x`, which is read again when it changes.

mod text;
mod xml;

use std::{
    fs::{self, File, Metadata},
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use gpushare_api::{Failure, FailureKind, telemetry::GpuReport};
use gpushare_crdt::limits::GPUS_PER_HOST;

use super::tidy;

/// The largest file. A card takes up to about 70 kB, or twice that in UTF-16.
const FILE_MIB: u64 = 16;
/// How long a file that makes no sense is given, in case it is just being written.
const RETRY: Duration = Duration::from_millis(100);
/// File times tick coarsely, so for this long after a change the same times do not prove the same content.
const SETTLE: Duration = Duration::from_secs(2);

/// What is wrong with a file, worded to follow its name.
#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("does not exist")]
    Missing,
    #[error("cannot be read ({0})")]
    Unreadable(io::ErrorKind),
    #[error("is a folder, a pipe or a device, not a file")]
    NotAFile,
    #[error("is larger than {FILE_MIB} MiB")]
    TooLarge,
    #[error("is empty")]
    Empty,
    #[error("holds {0}, not its XML")]
    OtherForm(&'static str),
    #[error("holds an error from nvidia-smi, not a report")]
    SmiFailed,
    #[error("is not an XML report from nvidia-smi")]
    NotAReport,
    #[error("ends in the middle of the report")]
    CutShort,
    #[error("holds more than one report")]
    SeveralReports,
    #[error("is damaged ({0})")]
    Damaged(String),
    #[error("lists more than {GPUS_PER_HOST} GPUs")]
    TooManyGpus,
    #[error("gives GPUs {0} and {1} the same UUID")]
    SameUuid(u32, u32),
}

impl Problem {
    fn next_step(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "let the daemon's account read it",
            Self::SameUuid(..) => "give each its own",
            _ => "save one with `nvidia-smi -q -x > FILE` on a GPU host",
        }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            kind => Self::Unreadable(kind),
        }
    }
}

/// Whether a daemon can take its GPUs from this file.
pub fn check_file(path: &Path) -> Result<(), Failure> {
    let check = || parse(&read(path)?).map(drop);
    let again = |_| {
        thread::sleep(RETRY);
        check()
    };
    check().or_else(again).map_err(|problem| {
        FailureKind::Invalid.because(format!("{} {problem}", path.display()), problem.next_step())
    })
}

/// What a file with these bytes says, or what is wrong with it.
pub fn read_capture(bytes: &[u8]) -> Result<GpuReport, String> {
    parse(bytes).map_err(|problem| problem.to_string())
}

pub struct Capture {
    path: PathBuf,
    report: GpuReport,
    /// How the file looked from outside, and since when.
    stamp: Option<(Stamp, Instant)>,
    /// The stamp has stood for long enough to be trusted.
    settled: bool,
    /// Of the bytes that `report` was made from.
    digest: Option<u64>,
}

#[derive(PartialEq)]
struct Stamp {
    inode: (u64, u64),
    length: u64,
    changed: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino()),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Capture {
    pub fn new(path: PathBuf) -> Self {
        Self { path, report: GpuReport::default(), stamp: None, settled: false, digest: None }
    }

    pub fn report(&self) -> &GpuReport {
        &self.report
    }

    /// Brings the report up to date, and says whether it changed.
    pub fn refresh(&mut self) -> bool {
        let mut loaded = self.load();
        if loaded.is_err() && !matches!(self.report, GpuReport::Failed(_)) {
            thread::sleep(RETRY);
            self.digest = None;
            loaded = self.load();
        }
        let report = match loaded {
            Ok(None) => return false,
            Ok(Some(report)) => report,
            Err(problem) => {
                GpuReport::Failed(tidy::line(&format!("its GPU file {problem}; {}", problem.next_step())))
            }
        };
        let changed = report != self.report;
        self.report = report;
        changed
    }

    /// `None` if the file is as it was.
    fn load(&mut self) -> Result<Option<GpuReport>, Problem> {
        let digest_before = self.digest.take();
        let stamp = Stamp::from(fs::metadata(&self.path)?);
        match &self.stamp {
            Some((known, _)) if *known == stamp && self.settled && digest_before.is_some() => {
                self.digest = digest_before;
                return Ok(None);
            }
            Some((known, since)) if *known == stamp => self.settled = since.elapsed() > SETTLE,
            _ => (self.stamp, self.settled) = (Some((stamp, Instant::now())), false),
        }
        let bytes = read(&self.path)?;
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        self.digest = Some(hasher.finish());
        if self.digest == digest_before { Ok(None) } else { parse(&bytes).map(Some) }
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    // Opening a pipe would wait for a writer.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Problem::NotAFile);
    }
    let limit = FILE_MIB * tidy::MIB;
    if metadata.len() > limit {
        return Err(Problem::TooLarge);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<GpuReport, Problem> {
    xml::report(&text::document(bytes)?)
}

#[cfg(test)]
mod tests;

//! Freezes the code: packs what git tracks or does not ignore, and sends it to the job's keeper.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, BufWriter, IsTerminal, Read, Seek},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use gpushare_api::{
    AboutJob, Call, Failure, FailureKind, Identity, JobAnswer, OsText, PIECE_BYTES, Question, Snapshot,
    client::Client,
    policy::{JOBS_SNAPSHOT_MAX, PolicyEntry},
    words,
};
use gpushare_crdt::{RequestId, records::Setting};

use crate::output::remark;

/// What a tar file adds for each entry, at least.
const ENTRY_BYTES: u64 = 512;
/// Folders inside one another that are each a repository, or none.
const DEPTH: usize = 64;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Those of `words` that name a packed file by its whole path are changed to name its copy.
pub(super) fn send(
    client: &mut Client,
    folder: &Path,
    words: &mut [OsString],
    dry_run: bool,
) -> Result<Snapshot, Failure> {
    let unreadable = |error: io::Error| {
        FailureKind::Failed.because(
            format!("the snapshot cannot be made: {error}"),
            "mend that, or have git ignore the file",
        )
    };
    let policy: Vec<PolicyEntry> = client.ask(Call::Policy)?;
    let limit = policy.iter().find(|entry| entry.key == JOBS_SNAPSHOT_MAX).map(|entry| &entry.value);
    let limit_mib = if let Some(&Setting::Mib(mib)) = limit { mib } else { 0 };
    let folder = folder.canonicalize().map_err(unreadable)?;
    let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&folder);
    let mut listing = Listing { root, files: Vec::new(), bytes: 0, limit: limit_mib.saturating_mul(1 << 20) };
    listing.add_folder(Path::new(""), 0).map_err(unreadable)?;
    if listing.bytes > listing.limit {
        return Err(listing.too_large(limit_mib));
    }
    let subfolder = folder.strip_prefix(root).unwrap_or(Path::new(""));
    if !listing.files.iter().any(|(name, _)| name.starts_with(subfolder)) {
        remark(format!(
            "the snapshot has no file in {}, where the job starts; git may be ignoring them",
            folder.display()
        ));
    }
    for word in words {
        if let Some(name) = listing.name_of(Path::new(word)) {
            *word =
                Path::new(".").join(subfolder.iter().map(|_| "..").collect::<PathBuf>()).join(name).into();
        }
    }
    let mut packed = listing.pack().map_err(unreadable)?;
    let id = RequestId::from_random(
        getrandom::u64().map_err(|error| unreadable(io::Error::other(error.to_string())))?,
    );
    let bytes = packed.metadata().map_err(unreadable)?.len();
    if io::stderr().is_terminal() || dry_run {
        remark(format!(
            "the snapshot of {} has {}, {}",
            root.display(),
            words::count(listing.files.len() as u64, "file"),
            words::size(bytes.div_ceil(1 << 20))
        ));
    }
    let Identity { user, .. } = client.ask(Call::Identify)?;
    let mut said_at = Instant::now();
    for offset in (0..bytes).step_by(PIECE_BYTES).filter(|_| !dry_run) {
        let mut piece = Vec::new();
        (&mut packed).take(PIECE_BYTES as u64).read_to_end(&mut piece).map_err(unreadable)?;
        let end = offset + piece.len() as u64;
        let question = Question::PutSnapshot { offset, bytes: piece.into(), is_last: end == bytes };
        if client.ask::<JobAnswer>(Call::Job(AboutJob { host: None, id, owner: user.clone(), question }))?
            != JobAnswer::Taken(end)
        {
            return Err(gpushare_api::client::unexpected());
        }
        if said_at.elapsed() > PROGRESS_INTERVAL {
            remark(format!("sent {}% of the snapshot", 100 * end / bytes));
            said_at = Instant::now();
        }
    }
    Ok(Snapshot { id, bytes, subfolder: OsText::of(subfolder) })
}

struct Listing<'a> {
    root: &'a Path,
    /// Below the root, each with its size.
    files: Vec<(PathBuf, u64)>,
    bytes: u64,
    limit: u64,
}

impl Listing<'_> {
    /// A repository or a submodule by git's word, and any other folder whole. It stops once past the limit.
    fn add_folder(&mut self, folder: &Path, depth: usize) -> io::Result<()> {
        let full = self.root.join(folder);
        let mut names: Vec<PathBuf> = if full.join(".git").exists() {
            listed_by_git(&full)?
        } else {
            fs::read_dir(&full)?.map(|entry| Ok(entry?.file_name().into())).collect::<io::Result<_>>()?
        };
        names.sort();
        names.dedup();
        for name in names.into_iter().map(|name| folder.join(name)) {
            match fs::symlink_metadata(self.root.join(&name)) {
                _ if self.bytes > self.limit => break,
                Ok(found) if found.is_dir() && depth < DEPTH => self.add_folder(&name, depth + 1)?,
                Ok(found) if found.is_dir() => {
                    return Err(in_file(
                        &name,
                        &io::Error::other(format!("it lies over {DEPTH} folders deep")),
                    ));
                }
                Ok(found) if found.is_file() || found.is_symlink() => {
                    self.bytes += ENTRY_BYTES + found.len().next_multiple_of(ENTRY_BYTES);
                    self.files.push((name, found.len()));
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(in_file(&name, &error)),
                // Deleted and not yet committed, or a socket or the like.
                _ => {}
            }
        }
        Ok(())
    }

    fn name_of(&self, path: &Path) -> Option<&Path> {
        let real = path.parent().filter(|_| path.is_absolute())?.canonicalize().ok()?.join(path.file_name()?);
        self.files
            .iter()
            .map(|(name, _)| name.as_path())
            .find(|name| real.strip_prefix(self.root) == Ok(name))
    }

    fn pack(&self) -> io::Result<File> {
        let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile()?));
        archive.follow_symlinks(false);
        archive.sparse(false);
        for (name, _) in &self.files {
            archive
                .append_path_with_name(self.root.join(name), name)
                .map_err(|error| in_file(name, &error))?;
        }
        let mut file = archive.into_inner()?.into_inner()?;
        file.rewind().map(|()| file)
    }

    fn too_large(mut self, limit_mib: u64) -> Failure {
        self.files.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
        let largest = self
            .files
            .iter()
            .enumerate()
            .take(3)
            .filter(|(place, (_, size))| *place == 0 || *size >= 1 << 20)
            .map(|(_, (name, size))| format!("{} ({})", name.display(), words::size(size.div_ceil(1 << 20))));
        FailureKind::Limit.because(
            format!(
                "the snapshot of {} would be over this lab's {} ({JOBS_SNAPSHOT_MAX}), with {}",
                self.root.display(),
                words::size(limit_mib),
                words::list(&largest.collect::<Vec<_>>())
            ),
            "have git ignore data and checkpoints",
        )
    }
}

fn in_file(name: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", name.display()))
}

fn listed_by_git(repository: &Path) -> io::Result<Vec<PathBuf>> {
    let listing = Command::new("git")
        .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
        .current_dir(repository)
        .output();
    let listing = listing.map_err(|error| in_file("git".as_ref(), &error))?;
    if !listing.status.success() {
        return Err(io::Error::other(format!(
            "git says: {}",
            String::from_utf8_lossy(&listing.stderr).lines().next().unwrap_or_default()
        )));
    }
    Ok(listing
        .stdout
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect())
}

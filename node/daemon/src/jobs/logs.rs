//! A piece of a job's output. A file that the user chose is opened with the user's rights, never the daemon's.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use gpushare_api::{LogPiece, PIECE_BYTES, Place};
use gpushare_crdt::RequestId;
use gpushare_runner::files::{JobFiles, Whereabouts};
use tokio::time::{Instant, sleep, timeout};

use crate::shares::Shares;

/// How long a follower's question waits for more, and how often it looks.
const WAIT: Duration = Duration::from_millis(500);
const LOOK: Duration = Duration::from_millis(50);
/// How far back the last lines are looked for.
const TAIL_BYTES: u64 = 64 << 20;
/// A read of a disk that hangs keeps its thread, and the daemon needs its threads for everyone.
static READS_OF_JOB: Shares<(RequestId, String)> = Shares::of_size(2);
static READS_OF_OWNER: Shares<String> = Shares::of_size(32);
const TURN_PATIENCE: Duration = Duration::from_secs(5);

/// `which` is a local rank, and whether its errors are meant.
pub(super) async fn read(
    files: JobFiles,
    id: RequestId,
    owner: String,
    which: (u32, bool),
    from: Place,
    wait: bool,
) -> io::Result<LogPiece> {
    let began = Instant::now();
    loop {
        let (files, owner) = (files.clone(), owner.clone());
        let turn = async {
            let of_job = READS_OF_JOB.of((id, owner.clone())).acquire_owned().await;
            (of_job, READS_OF_OWNER.of(owner.clone()).acquire_owned().await)
        };
        let turn =
            timeout(TURN_PATIENCE, turn).await.map_err(|_| io::Error::other("their disk does not answer"))?;
        let read = move || (read_now(&files, id, &owner, which, from), turn).0;
        let piece = super::off_thread(read).await?;
        if !wait || !piece.bytes.is_empty() || began.elapsed() > WAIT {
            return Ok(piece);
        }
        sleep(LOOK).await;
    }
}

fn read_now(
    files: &JobFiles,
    id: RequestId,
    owner: &str,
    (rank, errors): (u32, bool),
    from: Place,
) -> io::Result<LogPiece> {
    let lines = fs::read_to_string(files.whereabouts(id, owner)).unwrap_or_default();
    let whereabouts: Whereabouts =
        lines.lines().rev().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default();
    let [output, error_file] = whereabouts.outputs.get(rank as usize).cloned().unwrap_or_default();
    let log = files.log(id, owner, rank);
    // Why a job could not start is in the daemon's log, wherever its output was to go.
    let has_complaint = output.is_some() && fs::metadata(&log).is_ok_and(|log| log.len() > 0);
    let chosen = error_file.as_ref().filter(|_| errors).or(output.as_ref()).filter(|_| !has_complaint);
    let (path, found): (PathBuf, _) = match (chosen, &whereabouts.account) {
        // Resolved by name, so that `/proc/self` is no way past a closed folder.
        (Some(path), Some(account)) => {
            (path.path().into(), account.access(|| piece_of(&path.path().canonicalize()?, from)))
        }
        (Some(path), None) => (path.path().into(), piece_of(path.path(), from)),
        (None, _) => (log.clone(), piece_of(&log, from)),
    };
    let (path, (offset, bytes, length)) = match found {
        Ok(found) => (Some(path.display().to_string()), found),
        Err(error) if error.kind() == ErrorKind::NotFound && chosen.is_none() => (None, Default::default()),
        Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
    };
    let snapshot_folder = whereabouts.snapshot.map(|folder| folder.to_string());
    Ok(LogPiece {
        offset,
        bytes: bytes.into(),
        length,
        path,
        has_error_file: error_file.is_some(),
        snapshot_folder,
    })
}

/// The offset, the bytes from there, and the file's length.
fn piece_of(path: &Path, from: Place) -> io::Result<(u64, Vec<u8>, u64)> {
    // Opening a device or a pipe can hang or do something, and `/proc/self` would be the daemon.
    let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
    let is_kernels =
        nix::sys::statfs::fstatfs(&handle)?.filesystem_type() == nix::sys::statfs::PROC_SUPER_MAGIC;
    if !handle.metadata()?.is_file() || is_kernels {
        return Ok(Default::default());
    }
    let file = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle)))?;
    let length = file.metadata()?.len();
    let offset = match from {
        Place::Offset(offset) => offset.min(length),
        Place::LastLines(count) => start_of_last_lines(&file, length, count)?,
    };
    let mut bytes = vec![0; (length - offset).min(PIECE_BYTES as u64) as usize];
    let count = file.read_at(&mut bytes, offset)?;
    bytes.truncate(count);
    Ok((offset, bytes, length))
}

fn start_of_last_lines(file: &File, length: u64, count: u32) -> io::Result<u64> {
    // The last byte ends the last line, whatever it is.
    let (mut end, mut left) = (length.saturating_sub(1), count);
    let mut buffer = vec![0; 64 * 1024];
    while left > 0 && end > length.saturating_sub(TAIL_BYTES) {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        for (at, _) in block.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            left -= 1;
            if left == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(if count == 0 { length } else { end })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_found_across_blocks() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let last = |text: &str, count| {
            fs::write(&file, text).unwrap();
            String::from_utf8(piece_of(file.path(), Place::LastLines(count)).unwrap().1).unwrap()
        };
        assert_eq!(
            [last("a\nb\nc\n", 2), last("a\nb\nc", 1), last("a\n", 5), last("", 1), last("a\n", 0)],
            ["b\nc\n", "c", "a\n", "", ""]
        );
        let long = "x".repeat(100_000) + "\n";
        assert_eq!(last(&format!("a\n{long}b\n"), 2), long + "b\n");
    }
}

//! Telling a shared folder from the same path on another disk, without writing to it.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, sync::LazyLock, time::UNIX_EPOCH};

use gpushare_api::{FolderMark, home::is_on_network_disk};
use nix::sys::stat::{major, minor};

/// File systems give their root, and little else, an inode number below this.
const COMMON_INODES: u64 = 4096;

/// The same for as long as the machine stays up. 0 if the kernel does not say.
pub fn boot_id() -> u64 {
    static BOOT: LazyLock<u64> = LazyLock::new(|| {
        let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let uuid = u128::from_str_radix(&text.trim().replace('-', ""), 16).unwrap_or(0);
        (uuid >> 64) as u64 ^ uuid as u64
    });
    *BOOT
}

pub fn mark(folder: &Path) -> io::Result<FolderMark> {
    let found = fs::metadata(folder)?;
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let mounts = crate::files::read_kernel_text("/proc/self/mountinfo").unwrap_or_default();
    let device = format!("{}:{}", major(found.dev()), minor(found.dev()));
    let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some(&device));
    let mut kind_and_source =
        mount.and_then(|line| line.split_once(" - ")).into_iter().flat_map(|(_, rest)| rest.split(' '));
    let (kind, source) =
        (kind_and_source.next().unwrap_or_default(), kind_and_source.next().unwrap_or_default());
    let is_shared = is_on_network_disk(folder)
        || kind.starts_with("fuse.")
        || ["9p", "virtiofs", "wekafs", "panfs"].contains(&kind);
    Ok(FolderMark {
        machine_boot: boot_id(),
        device: found.dev(),
        inode: found.ino(),
        owner: found.uid(),
        born: born.map(|born| born.as_secs()).filter(|&seconds| seconds > 0),
        export: is_shared.then(|| source.into()),
    })
}

/// `there` was made where the job was submitted, which is this very host if `is_same_host`.
pub fn is_same(there: &FolderMark, here: &FolderMark, is_same_host: bool) -> bool {
    let is_alike =
        there.inode == here.inode && there.born.zip(here.born).is_none_or(|(there, here)| there == here);
    match (&there.export, &here.export) {
        // A folder that was made again, or a disk that was numbered anew at a reboot, is still the one meant.
        _ if is_same_host => true,
        // Cloned disks have the same inode numbers, so local ones must be the same device of one running kernel.
        (None, None) => is_alike && (there.machine_boot, there.device) == (here.machine_boot, here.device),
        // A file server shows its clients its own inode numbers.
        (theirs, ours) => {
            is_alike && (theirs == ours || (here.inode >= COMMON_INODES && there.owner == here.owner))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_file_system_makes_two_hosts_folders_the_same() {
        let folder = |machine_boot, inode, export: Option<&str>| FolderMark {
            machine_boot,
            inode,
            export: export.map(Into::into),
            ..FolderMark::default()
        };
        let same = |a, b| is_same(&a, &b, false);
        assert!(same(folder(1, 9000, None), folder(1, 9000, None)));
        assert!(!same(folder(1, 9000, None), folder(2, 9000, None)), "a cloned disk");
        assert!(same(folder(1, 2, Some("nas:/home")), folder(2, 2, Some("nas:/home"))));
        assert!(
            same(folder(1, 9000, None), folder(2, 9000, Some("gpu01:/home"))),
            "the server and its client"
        );
        assert!(same(folder(1, 9000, Some("nas-ib:/home")), folder(2, 9000, Some("nas:/home"))));
        assert!(!same(folder(1, 2, None), folder(2, 2, Some("nas:/data"))), "the roots of two disks");
        assert!(!same(folder(1, 9000, Some("nas:/home")), folder(2, 9001, Some("nas:/home"))));
    }
}

//! The daemon's folder and disk, and what the machine shows of NVIDIA's driver without loading it.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use gpushare_api::home::{Home, is_on_network_disk};
use gpushare_core::checkup::{FileFacts, MachineFacts, Role};
use nix::{
    sys::statvfs::statvfs,
    unistd::{AccessFlags, access, geteuid, gettid},
};

use crate::{
    config,
    folder::{DATABASE, HOST_KEY, LAB_KEY, lock_holder},
    store::latest_set_aside,
};

const LIBRARY: &str = "libnvidia-ml.so";
const LIBRARY_FOLDERS: [&str; 4] =
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];
const NVIDIA: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";

/// The folder need not exist, and is not made.
pub fn look(folder: &Path) -> MachineFacts {
    let own = [
        (Role::Folder, folder.into()),
        (Role::Socket, Home(folder.into()).socket()),
        (Role::Config, folder.join(config::FILE)),
        (Role::LabKey, folder.join(LAB_KEY)),
        (Role::Secret, folder.join(HOST_KEY)),
        (Role::Secret, folder.join(DATABASE)),
    ];
    let described = |(role, path): (Role, PathBuf)| {
        Some(FileFacts {
            role,
            mode: fs::metadata(&path).ok()?.mode() & 0o777,
            path: path.display().to_string(),
        })
    };
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let written = match nearest == folder {
        true if is_ours(folder) => try_writing(folder),
        true => Ok(()),
        false => access(nearest, AccessFlags::W_OK).map_err(Into::into),
    };
    let free_bytes =
        statvfs(nearest).ok().map(|disk| disk.blocks_available().saturating_mul(disk.fragment_size()));
    MachineFacts {
        folder: folder.display().to_string(),
        is_system_folder: folder == Home::system().0,
        locked_by: lock_holder(folder),
        is_on_network_disk: is_on_network_disk(folder),
        free_mib: free_bytes.map(|bytes| bytes >> 20),
        write_error: written.err().map(|error| error.to_string()),
        files: own
            .into_iter()
            .chain(devices().map(|path| (Role::Device, path)))
            .chain(latest_set_aside(folder).map(|path| (Role::SetAside, path)))
            .filter_map(described)
            .collect(),
        cards_on_bus: entries("/sys/bus/pci/devices").filter(|device| is_nvidia_card(device)).count() as u32,
        kernel_module: fs::read_to_string("/sys/module/nvidia/version")
            .ok()
            .map(|version| version.trim().into()),
        library: library_version(),
        is_replaced: fs::metadata("/proc/self/exe").is_ok_and(|program| program.nlink() == 0),
    }
}

/// Whether a daemon of this account could run in it.
pub fn is_ours(folder: &Path) -> bool {
    geteuid().is_root() || fs::metadata(folder).is_ok_and(|found| found.uid() == geteuid().as_raw())
}

/// A quota, a read-only disk or a want of inodes does not show in the free space.
fn try_writing(folder: &Path) -> io::Result<()> {
    let path = folder.join(format!("checkup-{}", gettid()));
    fs::remove_file(&path).ok();
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(&path)?;
    file.write_all(&[1; 4096])
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(PathBuf::from(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Those that a CUDA program opens.
fn devices() -> impl Iterator<Item = PathBuf> {
    let is_needed = |path: &PathBuf| {
        let rest = path.to_str().and_then(|path| path.strip_prefix("/dev/nvidia"));
        rest.is_some_and(|rest| ["ctl", "-uvm"].contains(&rest) || rest.parse::<u8>().is_ok())
    };
    let mut devices: Vec<PathBuf> = entries("/dev").filter(is_needed).collect();
    devices.sort();
    devices.into_iter()
}

fn is_nvidia_card(device: &Path) -> bool {
    let starts = |file, with| fs::read_to_string(device.join(file)).is_ok_and(|text| text.starts_with(with));
    starts("vendor", NVIDIA) && starts("class", DISPLAY_CLASS)
}

/// The name that programs load is a link to a file whose name ends in the driver's version.
fn library_version() -> Option<String> {
    let chosen = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = env::split_paths(&chosen).chain(LIBRARY_FOLDERS.map(PathBuf::from));
    let file = folders.find_map(|folder| folder.join(format!("{LIBRARY}.1")).canonicalize().ok())?;
    let version = file.file_name()?.to_str()?.strip_prefix(LIBRARY)?.strip_prefix('.')?;
    version.contains('.').then(|| version.into())
}

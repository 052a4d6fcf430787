//! The binary under test, and the files that hosts read their GPUs from.

use std::{
    env,
    path::{Path, PathBuf},
};

/// `GPUSHARE_BINARY`, or else the `gpushare` built with the running test.
pub fn binary() -> PathBuf {
    let binary = env::var_os("GPUSHARE_BINARY").map(PathBuf::from).unwrap_or_else(|| {
        let this = env::current_exe().unwrap();
        let folder = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
        folder.join("gpushare")
    });
    binary.canonicalize().unwrap_or_else(|_| panic!("{} is missing; run `cargo build`", binary.display()))
}

/// A file in `shared/` beside the repository. If there is none, it says that the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path).canonicalize().ok();
    if file.is_none() {
        crate::skipped(&format!("../shared/{path} is absent"));
    }
    file
}

/// What `nvidia-smi -q -x` says of idle cards with 24 GiB each.
pub fn gpus_xml(count: u32) -> String {
    let card = |index| {
        format!(
            r#"  <gpu id="00000000:{index:02X}:00.0">
    <product_name>Test GPU</product_name>
    <uuid>GPU-7e570000-0000-0000-0000-{index:012}</uuid>
    <minor_number>{index}</minor_number>
    <fb_memory_usage><total>24576 MiB</total><used>0 MiB</used></fb_memory_usage>
    <utilization><gpu_util>0 %</gpu_util><memory_util>0 %</memory_util></utilization>
    <temperature><gpu_temp>30 C</gpu_temp></temperature>
    <processes></processes>
  </gpu>
"#
        )
    };
    format!(
        r#"<?xml version="1.0" ?>
<nvidia_smi_log>
  <driver_version>550.54.15</driver_version>
  <cuda_version>12.4</cuda_version>
  <attached_gpus>{count}</attached_gpus>
{}</nvidia_smi_log>
"#,
        (0..count).map(card).collect::<String>()
    )
}

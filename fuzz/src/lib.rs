//! For each parser: inputs to start from, and a check that panics if it mishandles any bytes. See docs/testing.md.

mod files;
mod lab;
mod peers;
mod schedulers;
#[cfg(test)]
mod tests;
mod typed;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub check: fn(&[u8]),
}

pub static TARGETS: [Target; 12] = [
    peers::MESSAGES,
    peers::CHANGES,
    peers::RECORDS,
    peers::CALLS,
    typed::INVITES,
    typed::HOST_LISTS,
    typed::TIMES,
    typed::SBATCH,
    schedulers::SCHEDULERS,
    files::NVIDIA_SMI,
    files::TRACES,
    files::SNAPSHOTS,
];

fn bytes_of(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}

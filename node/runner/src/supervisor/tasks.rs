//! What each of a job's processes is started with: its words, its variables and its files' names.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
};

use gpushare_api::OsText;
use gpushare_core::{Go, Launch};

use super::Job;
use crate::program;

/// A job that is submitted from inside another must not take that one's place in an array or among ranks.
const OF_AN_OUTER_JOB: [&str; 6] = [
    "GPUSHARE_TASK",
    "GPUSHARE_ARRAY_ID",
    "GPUSHARE_NODES",
    "GPUSHARE_ENDS",
    "GPUSHARE_SHARE_MIB",
    "GPUSHARE_REQUEUES",
];

/// With the task's values for `{name}`, and its number for `{task}`. Other braces are left alone.
fn fill(launch: &Launch, text: &[u8]) -> Vec<u8> {
    let Some(task) = launch.task else { return text.into() };
    let (index, mut values) = (task.index.to_string(), launch.command.point(task.index));
    values.push(("task", &index));
    let (mut filled, mut rest) = (Vec::new(), text);
    while let Some((&first, after)) = rest.split_first() {
        let value = |&(name, value): &(&str, &'_ str)| {
            Some((value.as_bytes().to_vec(), after.strip_prefix(name.as_bytes())?.strip_prefix(b"}")?))
        };
        // `${name}` is the shell's, which has the same value.
        let found = values.iter().filter(|_| first == b'{' && filled.last() != Some(&b'$')).find_map(value);
        let (bytes, next) = found.unwrap_or((vec![first], after));
        filled.extend(bytes);
        rest = next;
    }
    filled
}

pub(super) fn words(job: &Job) -> Vec<OsString> {
    let command = &job.launch.command;
    let mut words: Vec<OsString> =
        command.words.iter().map(|word| OsString::from_vec(fill(&job.launch, &word.0))).collect();
    if let Some((text, path)) = command.script.as_ref().zip(job.script.as_ref()) {
        // Named as an argument, so that it runs from a disk that forbids executing.
        let start = program::interpreter(&text.0).into_iter().map(OsStr::to_owned).chain([path.into()]);
        words.splice(..words.len().min(1), start);
    }
    words
}

/// As in Slurm, a script with no name goes by its file's.
fn job_name(launch: &Launch) -> String {
    let script = launch.command.words.first().filter(|_| launch.command.script.is_some());
    let file = || Some(script?.path().file_name()?.to_string_lossy().into_owned());
    launch.name.clone().or_else(file).unwrap_or_else(|| "job".into())
}

/// An `--output` pattern with Slurm's `%` codes filled in.
pub(super) fn file_name(launch: &Launch, pattern: &OsText, node_rank: u32, rank: u32) -> PathBuf {
    let pattern = fill(launch, &pattern.0);
    let (mut name, mut bytes) = (Vec::new(), pattern.into_iter().peekable());
    while let Some(byte) = bytes.next() {
        if byte != b'%' {
            name.push(byte);
            continue;
        }
        let digits: Vec<u8> = std::iter::from_fn(|| bytes.next_if(u8::is_ascii_digit)).collect();
        let width = String::from_utf8_lossy(&digits).parse().unwrap_or(0).min(10);
        let text = match bytes.next_if(|code| b"%jJAaxuNnt".contains(code)) {
            Some(b'%') => "%".into(),
            Some(b'j' | b'J') => launch.attempt.id.to_string(),
            Some(b'A') => launch.task.map_or(launch.attempt.id, |task| task.array).to_string(),
            Some(b'a') => format!("{:0width$}", launch.task.map_or(0, |task| task.index)),
            Some(b'x') => job_name(launch).replace('/', "_"),
            Some(b'u') => launch.attempt.owner.replace('/', "_"),
            Some(b'N') => launch.host.clone(),
            Some(b'n') => format!("{node_rank:0width$}"),
            Some(_) => format!("{rank:0width$}"),
            None => format!("%{}", String::from_utf8_lossy(&digits)),
        };
        name.extend(text.as_bytes());
    }
    OsString::from_vec(name).into()
}

pub(super) fn rank(job: &Job, go: &Go, local_rank: u32) -> u32 {
    go.node_rank * job.launch.command.tasks_per_node.unwrap_or(1) + local_rank
}

pub(super) fn environment(job: &Job, go: &Go, local_rank: u32) -> BTreeMap<OsString, OsString> {
    let (launch, command) = (&job.launch, &job.launch.command);
    let mut all: BTreeMap<OsString, OsString> = command
        .environment
        .iter()
        .map(|(name, value)| (name.as_ref().into(), value.as_ref().into()))
        .collect();
    all.retain(|name, _| !OF_AN_OUTER_JOB.iter().any(|outer| name == outer));
    let mut set = |name: &str, value: &dyn ToString| all.insert(name.into(), value.to_string().into());
    if let Some(task) = launch.task {
        for (name, value) in command.point(task.index) {
            set(name, &value);
        }
        set("GPUSHARE_TASK", &task.index);
        set("GPUSHARE_ARRAY_ID", &task.array);
    }
    for (name, value) in &go.variables {
        // Behind a fence, CUDA numbers only the cards that it can open.
        let renumbered =
            || (0..value.split(',').count()).map(|index| index.to_string()).collect::<Vec<_>>().join(",");
        set(
            name,
            &if name == "CUDA_VISIBLE_DEVICES" && launch.fenced_off.is_some() {
                renumbered()
            } else {
                value.clone()
            },
        );
    }
    if command.tasks_per_node.is_some() {
        set("RANK", &rank(job, go, local_rank));
        set("LOCAL_RANK", &local_rank);
    }
    if launch.requeues > 0 {
        set("GPUSHARE_REQUEUES", &launch.requeues);
    }
    if command.script.is_some() {
        set("SLURM_JOB_ID", &launch.attempt.id);
        set("SLURM_JOB_NAME", &job_name(launch));
        if command.snapshot.is_some() || command.variable("SLURM_SUBMIT_DIR").is_none() {
            set("SLURM_SUBMIT_DIR", &std::env::current_dir().unwrap_or_default().display());
        }
        if let Some(task) = launch.task {
            set("SLURM_ARRAY_JOB_ID", &task.array);
            set("SLURM_ARRAY_TASK_ID", &task.index);
        }
    }
    if let Some(folder) = std::env::current_dir().ok().filter(|_| command.snapshot.is_some()) {
        all.insert("PWD".into(), folder.into());
    }
    all
}

#[cfg(test)]
mod tests {
    use gpushare_api::Command;
    use gpushare_core::Attempt;
    use gpushare_crdt::{OfferId, records::Task};

    use super::*;

    #[test]
    fn patterns_are_filled_once_and_unknown_codes_stay() {
        let sweep = vec![
            ("lr".into(), vec!["0.1".into(), "{bs}".into()]),
            ("bs".into(), vec!["8".into(), "16".into()]),
        ];
        let launch = Launch {
            attempt: Attempt { id: "task0000".parse().unwrap(), owner: "alice".into(), offer: OfferId(0, 0) },
            command: Command { sweep, ..Command::default() },
            name: Some("../up".into()),
            task: Some(Task { array: "array000".parse().unwrap(), index: 3 }),
            host: "gpu01".into(),
            keeper: "gpu02".into(),
            requeues: 0,
            is_typed_here: false,
            may_be_system_account: false,
            fenced_off: None,
        };
        assert_eq!(fill(&launch, b"{lr} {bs} ${bs} {task} {other} {"), b"{bs} 16 ${bs} 3 {other} {");
        let name = file_name(&launch, &OsText::of("%x-%A_%3a.%j.%N.%n.%t.%u.{bs}.%%.%9q%"), 1, 5);
        assert_eq!(name.as_os_str(), ".._up-array000_003.task0000.gpu01.1.5.alice.16.%.%9q%");
    }
}

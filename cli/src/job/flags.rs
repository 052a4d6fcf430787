//! The flags that only jobs have, and the submission that they and this process's surroundings make.

use std::{env, ffi::OsString, fs, io, path::PathBuf};

use clap::Args;
use gpushare_api::{
    Attachment, Command, Failure, FailureKind, OsText, Reserve, Submission, jobs::JobOptions,
};
use gpushare_crdt::records::TaskSet;

use super::snapshot;
use crate::{output::remark, parse, session::Session};

#[derive(Args, Default)]
#[command(next_help_heading = "For jobs")]
pub struct JobFlags {
    /// A task for each number, like 0-199, 1,5,9 or 0-90:10; %8 runs 8 at once
    #[arg(long, value_name = "TASKS", allow_hyphen_values = true, value_parser = parse::array)]
    pub array: Option<(TaskSet, Option<u32>)>,
    /// A task for each value, or with several for each combination; {NAME} in the command is replaced
    #[arg(long, value_name = "NAME=A,B", conflicts_with = "array", value_parser = parse::sweep)]
    pub sweep: Vec<(String, Vec<String>)>,
    /// Run at most this many tasks at once
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse::count)]
    pub at_once: Option<u32>,
    /// Start once that job has succeeded; or any:ID, notok:ID, started:ID
    #[arg(long, value_name = "ID")]
    pub after: Vec<String>,
    /// Write the output here; %j is the id, %a the task, %t the rank, %x the name
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<OsString>,
    /// Write the errors to a file of their own
    #[arg(short, long, value_name = "PATH")]
    pub error: Option<OsString>,
    /// Start this many processes on each host, each with its RANK
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse::count)]
    pub tasks_per_node: Option<u32>,
    /// Any host that has this folder's path will do, even on another disk
    #[arg(long)]
    pub anywhere: bool,
    /// Freeze the code as it is now, and carry it to the host
    #[arg(long)]
    pub snapshot: bool,
    /// It may be run again if its host dies
    #[arg(long)]
    pub requeue: bool,
    /// Use GPUs that nobody else needs, and leave when someone does; a submitted job then queues again
    #[arg(long)]
    pub preemptible: bool,
    /// The signal that asks it to stop [default: TERM]
    #[arg(long, value_name = "NAME", value_parser = parse::signal)]
    pub signal: Option<i32>,
    /// Have this host keep the job while it waits
    #[arg(long, value_name = "HOST")]
    pub via: Option<String>,
}

/// What is to be run.
pub struct Work {
    pub words: Vec<OsString>,
    pub script: Option<Vec<u8>>,
    pub attached: Option<Attachment>,
}

impl JobFlags {
    /// Makes the request a job's. A snapshot goes to its keeper here and now.
    pub fn complete(self, session: &mut Session, request: &mut Reserve, work: Work) -> Result<(), Failure> {
        if !session.client.may_see_secrets()? {
            return Err(FailureKind::Forbidden.because(
                "this host's daemon is another user's, which may not see your environment or start your jobs",
                "use a host whose daemon is root's or yours; plain `run` and `reserve` work here",
            ));
        }
        request.preemptible = self.preemptible;
        let mut options = JobOptions {
            array: self.array,
            sweep: self.sweep,
            at_once: self.at_once,
            after: self.after,
            output: self.output,
            error: self.error,
            tasks_per_node: self.tasks_per_node,
            requeue: self.requeue,
            signal: self.signal,
            keep_here: self.via.is_some(),
            folder: None,
        };
        if let Some((name, script)) = work.words.first().zip(work.script.as_ref()) {
            options.take_directives(&name.to_string_lossy(), script, request)?.iter().for_each(remark);
        }
        let folder = working_folder(options.folder.take())?;
        if let Some(path) = options
            .output
            .iter()
            .chain(&options.error)
            .find(|path| path.as_encoded_bytes().ends_with(b"/") || folder.join(path).is_dir())
        {
            let example = PathBuf::from(path).join("%j.out");
            return Err(parse::refuse(
                &path.to_string_lossy(),
                "is a folder, and output needs a file",
                format!("give one such as {}", example.display()),
            ));
        }
        let submission = options.submission(request)?;
        let mut words = work.words;
        let is_placed =
            self.anywhere || self.snapshot || !request.ask.hosts.is_empty() || request.ask.inside.is_some();
        self.via.into_iter().for_each(|host| session.client.set_peer(host));
        let snapshot = self
            .snapshot
            .then(|| snapshot::send(&mut session.client, &folder, &mut words, request.dry_run))
            .transpose()?;
        // Where it was typed, whatever `--chdir` says, and not that of a job in which it was.
        let typed_in = work.script.is_some().then(|| working_folder(None)).transpose()?;
        let inherited = env::vars_os().filter(|(name, _)| typed_in.is_none() || name != SUBMIT_DIR);
        let environment = inherited.chain(typed_in.clone().map(|folder| (SUBMIT_DIR.into(), folder.into())));
        let command = Command {
            words: words.iter().map(OsText::of).collect(),
            script: work.script.map(OsText),
            environment: environment.map(|(name, value)| (OsText::of(name), OsText::of(value))).collect(),
            folder_mark: (!is_placed)
                .then(|| gpushare_runner::folder::mark(&folder))
                .transpose()
                .map_err(|error| no_folder(io::Error::other(format!("{}: {error}", folder.display()))))?,
            snapshot,
            folder: OsText::of(folder),
            umask: umask(),
            limits: gpushare_runner::rlimits::own(),
            attached: work.attached,
            ..submission.command
        };
        request.job = Some(Box::new(Submission { command, ..submission }));
        Ok(())
    }
}

const SUBMIT_DIR: &str = "SLURM_SUBMIT_DIR";

/// By the name that the user knows it by, since links often lead to different mount points on different hosts.
pub fn working_folder(chosen: Option<PathBuf>) -> Result<PathBuf, Failure> {
    let real = env::current_dir().map_err(no_folder)?;
    let named = env::var_os("PWD")
        .map(PathBuf::from)
        .filter(|named| named.is_absolute() && named.canonicalize().is_ok_and(|named| named == real));
    let here = named.unwrap_or(real);
    Ok(chosen.map(|chosen| here.join(chosen)).unwrap_or(here))
}

fn no_folder(error: io::Error) -> Failure {
    FailureKind::Failed
        .because(format!("the job's folder cannot be used: {error}"), "start it in one that exists")
}

/// Read, not set and put back, which would race with other threads.
fn umask() -> u32 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status
        .lines()
        .find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok())
        .unwrap_or(0o077)
}

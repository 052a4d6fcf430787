//! The command line's outermost layer.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, FromArgMatches, Parser};

use crate::commands::Command;

/// Share a lab's GPUs: see who has what, reserve some, and run work on them
#[derive(Parser)]
#[command(
    name = "gpushare",
    bin_name = "gpushare",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  gpushare                                  every GPU, who has it, what is free
  gpushare run -g 2 -- python train.py      wait for 2 GPUs, run, give them back
  gpushare submit --array 0-9 -- ./job.sh   run 10 tasks in the background, on any hosts
  gpushare reserve --for 4h --note tuning   hold a GPU anywhere in the lab
  gpushare msg gpu03:1 done soon?           write to whoever holds that card
  gpushare demo                             try it all on simulated GPUs

An ID is an id, the start of one, a name, or `last`. ID_7 is task 7 of an array."
)]
pub struct Arguments {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Option<Command>,
}

impl Arguments {
    /// Setting up every command's flags takes a third of a short command's time, so the one that is named is tried
    /// alone first. Help and mistakes are left to the whole.
    pub fn read(words: &[OsString]) -> Result<Self, clap::Error> {
        Self::read_alone(words).map_or_else(|| Self::try_parse_from(words), Ok)
    }

    fn read_alone(words: &[OsString]) -> Option<Self> {
        let named = words.iter().skip(1).find_map(|word| Command::alone(word.to_str()?));
        let parser = Global::augment_args(clap::Command::new("gpushare")).subcommands(named);
        Self::from_arg_matches_mut(&mut parser.try_get_matches_from(words).ok()?).ok()
    }
}

#[derive(Args)]
#[command(next_help_heading = "For every command")]
pub struct Global {
    /// Print one JSON value and nothing else
    #[arg(long, global = true)]
    pub json: bool,
    /// Ask this host instead of the nearest, by name or address
    #[arg(long, global = true, value_name = "HOST")]
    pub peer: Option<String>,
    /// Use only the daemon in this folder [or set GPUSHARE_HOME]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub home: Option<PathBuf>,
    /// Act as this user (for root and the daemon's own account)
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_commands_and_flags_are_consistent() {
        Arguments::command().debug_assert();
    }

    #[test]
    fn a_command_alone_has_the_flags_that_it_has_among_all() {
        let flags = |command: &clap::Command| format!("{:?}", command.get_arguments().collect::<Vec<_>>());
        for command in Arguments::command().get_subcommands() {
            assert_eq!(flags(&Command::alone(command.get_name()).unwrap()), flags(command));
        }
    }

    #[test]
    fn a_value_that_is_a_commands_name_misleads_nothing() {
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        let read = Arguments::read(&words("gpushare --as status queue --json")).unwrap();
        assert!(matches!(read.command, Some(Command::Queue(_))) && read.global.json);
        assert_eq!(read.global.as_user.as_deref(), Some("status"));
        assert!(Arguments::read_alone(&words("gpushare --as queue")).unwrap().command.is_none());
        assert!(Arguments::read_alone(&words("gpushare queue --json")).unwrap().global.json);
    }
}

//! A file for each command: its arguments, whose comments are its help, above the function that runs it.

mod access;
mod adopt;
mod bench;
mod boost;
pub mod calendar;
mod cancel;
mod cluster_spec;
mod completions;
mod daemon;
mod demo;
mod doctor;
mod down;
mod drain;
mod env;
mod events;
mod extend;
mod give;
mod go_on;
mod history;
mod hosts;
pub mod inbox;
mod invite;
mod keep;
mod key;
mod login;
mod logs;
mod me;
mod msg;
mod note;
mod nudge;
mod nvml_reader;
mod policy;
mod profile;
mod queue;
mod release;
mod remove;
mod report;
mod reserve;
mod resume;
mod retry;
mod run;
mod shell;
mod show;
mod status;
mod submit;
mod supervise;
mod token;
mod top;
mod trust;
mod up;
mod user;
mod wait;
mod web;
mod when;
mod why;

use clap::{Args, Subcommand};

use crate::{exit::Done, session::Session};

macro_rules! commands {
    ($($variant:ident: $module:ident,)*) => {
        #[derive(Subcommand)]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub fn run(self, session: &mut Session) -> Done {
                match self {
                    $(Self::$variant(args) => $module::run(args, session),)*
                }
            }

            /// The parser of the command that is called so, without the cost of making the others'.
            pub fn alone(name: &str) -> Option<clap::Command> {
                let augment = match name.replace('-', "_").as_str() {
                    _ if name.contains('_') => return None,
                    $(stringify!($module) => $module::Args::augment_args,)*
                    _ => return None,
                };
                // clap keeps only names that last.
                Some(augment(clap::Command::new(&*name.to_owned().leak())))
            }
        }
    };
}

// In the order of the help.
commands! {
    Status: status,
    Top: top,
    Queue: queue,
    Show: show,
    Why: why,
    When: when,
    Calendar: calendar,
    History: history,
    Report: report,
    Web: web,
    Events: events,
    Run: run,
    Shell: shell,
    Submit: submit,
    Logs: logs,
    Wait: wait,
    Retry: retry,
    Profile: profile,
    ClusterSpec: cluster_spec,
    Reserve: reserve,
    Env: env,
    Extend: extend,
    Note: note,
    Keep: keep,
    Give: give,
    Adopt: adopt,
    Release: release,
    Cancel: cancel,
    Msg: msg,
    Inbox: inbox,
    Me: me,
    Nudge: nudge,
    Hosts: hosts,
    Up: up,
    Down: down,
    Daemon: daemon,
    Invite: invite,
    Remove: remove,
    Trust: trust,
    Policy: policy,
    Access: access,
    Boost: boost,
    Drain: drain,
    Resume: resume,
    Login: login,
    Token: token,
    User: user,
    Key: key,
    Doctor: doctor,
    GoOn: go_on,
    Bench: bench,
    Demo: demo,
    Completions: completions,
    NvmlReader: nvml_reader,
    Supervise: supervise,
}

impl Default for Command {
    fn default() -> Self {
        Self::Status(status::Args::default())
    }
}

//! The flags that ask for GPUs, the same on `reserve`, `run`, `submit` and `shell`.

use std::env;

use clap::Args;
use gpushare_api::{Ask, Failure, FailureKind, Reserve};
use gpushare_crdt::{Timestamp, records::Length};
use jiff::tz::TimeZone;

use crate::{output::clock, parse};

#[derive(Args)]
pub struct Asking {
    /// How many GPUs on one host [default: 1]
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = parse::gpu_count)]
    gpus: Option<u32>,
    /// Where: gpu03, gpu[01-04], or exact cards as gpu03:0,1
    #[arg(long, value_name = "HOSTLIST")]
    host: Vec<String>,
    /// Only cards with this in their name, like a100
    #[arg(long, value_name = "TEXT")]
    model: Option<String>,
    /// Only cards with at least this much memory, like 24G
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse::size)]
    min_memory: Option<u64>,
    /// Only this much of a card's memory, beside other sharers, like 8G
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse::size)]
    share: Option<u64>,
    /// This many hosts with --gpus each, all or none, of one GPU model
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse::count)]
    nodes: Option<u32>,
    /// Let those hosts have different GPU models
    #[arg(long)]
    mixed: bool,
    /// CPUs that each host must have to spare
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse::count)]
    cpus: Option<u32>,
    /// RAM that each host must have to spare, like 64G
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true, value_parser = parse::size)]
    mem: Option<u64>,
    /// Use GPUs of a reservation that you hold: all of them, or -g N
    #[arg(long = "in", value_name = "ID")]
    inside: Option<String>,
    /// How long: 90m, 2h30m, 1d, 12:00:00 or 1-00:00:00
    #[arg(long = "for", value_name = "DURATION", allow_hyphen_values = true, value_parser = parse::length)]
    seconds: Option<u64>,
    /// Or until: 14:00, 2pm, "fri 9:00", "2027-03-01 09:00"
    #[arg(long, value_name = "TIME", conflicts_with = "seconds")]
    until: Option<String>,
    /// Book them from this time
    #[arg(long, value_name = "TIME", conflicts_with = "now", value_parser = time_to_come)]
    at: Option<Timestamp>,
    /// Fail, with exit status 3, rather than queue
    #[arg(long, conflicts_with = "wait")]
    now: bool,
    /// Block until granted, as run and shell always do
    #[arg(long)]
    pub wait: bool,
    /// A name to use in place of the id
    #[arg(long)]
    name: Option<String>,
    /// What everyone sees beside these GPUs
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Print what was understood and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Asking {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn into_request(self) -> Result<Reserve, Failure> {
        let hosts =
            if self.host.is_empty() { Vec::new() } else { parse::hosts_with_cards(&self.host.join(","))? };
        // `--at "fri 9:00" --until 18:00` means that Friday's.
        let until = self
            .until
            .map(|text| end_after(&text, self.at).map_err(|failure| failure.about("--until")))
            .transpose()?;
        Ok(Reserve {
            ask: Ask {
                gpus: self.gpus,
                hosts,
                model: self.model,
                min_memory_mib: self.min_memory,
                nodes: self.nodes,
                mixed: self.mixed,
                share_mib: self.share,
                cpus: self.cpus,
                mem_mib: self.mem,
                inside: self.inside,
            },

            length: self.seconds.map(Length::Seconds).or(until.map(Length::Until)),
            name: self.name,
            note: self.note,
            now: self.now,
            dry_run: self.dry_run,
            at: self.at,
            ..Reserve::default()
        })
    }
}

/// When something other than a request ends: a boost or a drain.
#[derive(Args)]
pub struct Lasting {
    /// How long: 90m, 1d, 1w
    #[arg(long = "for", value_name = "DURATION", allow_hyphen_values = true, value_parser = parse::length)]
    seconds: Option<u64>,
    /// Or until: 14:00, "fri 9:00", "2027-03-01 09:00"
    #[arg(long, value_name = "TIME", conflicts_with = "seconds")]
    until: Option<String>,
}

impl Lasting {
    pub fn end(&self, from: Option<Timestamp>) -> Result<Option<Timestamp>, Failure> {
        let after = self.seconds.map(|seconds| from.unwrap_or_else(clock::now).plus_seconds(seconds));
        Ok(self.until.as_deref().map(|text| end_after(text, from)).transpose()?.or(after))
    }
}

pub fn time_to_come(text: &str) -> Result<Timestamp, Failure> {
    users_clock()?.time_to_come(text)
}

/// The end of what begins at `start`, or else now.
pub fn end_after(text: &str, start: Option<Timestamp>) -> Result<Timestamp, Failure> {
    users_clock()?.end_after(text, start)
}

pub fn users_clock() -> Result<parse::Clock, Failure> {
    let zone = match (TimeZone::try_system(), env::var("TZ")) {
        (Ok(zone), _) => zone,
        (Err(_), Ok(name)) => {
            return Err(FailureKind::Invalid.because(
                format!("TZ is {}, which is no time zone that this machine knows", parse::quote(&name)),
                "set it to a name like Europe/Paris, or unset it",
            ));
        }
        (Err(_), Err(_)) => TimeZone::UTC,
    };
    Ok(parse::Clock { now: clock::now(), zone })
}

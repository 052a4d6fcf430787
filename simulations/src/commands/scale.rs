use std::{
    io::{Write, stdout},
    process::ExitCode,
};

use anyhow::anyhow;
use gpushare_sim::scale::measure;

use super::progress::Progress;

/// Measure traffic, and the time to agree after a split, in labs of growing size
#[derive(clap::Args)]
pub struct Args {
    /// The sizes of lab to measure
    #[arg(long, value_name = "N,…", value_delimiter = ',', default_value = "10,50,200",
          value_parser = clap::value_parser!(u16).range(4..=2048))]
    hosts: Vec<u16>,
    /// GPUs in each host
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=64))]
    gpus: u32,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut all = Vec::new();
    if !args.json {
        writeln!(
            stdout(),
            "        idle, per host and second   one reservation, whole lab   healing, per host"
        )?;
        writeln!(
            stdout(),
            "hosts      messages            kB      messages            kB   seconds  messages        kB"
        )?;
    }
    for &hosts in &args.hosts {
        let mut progress = Progress::new();
        let figures =
            measure(hosts.into(), args.gpus, |stage| progress.show(|| format!("{hosts} hosts: {stage}")));
        progress.clear();
        let figures = figures.map_err(|problem| anyhow!("with {hosts} hosts, {problem}"))?;
        if !args.json {
            let [idle, reservation, healing] = [figures.idle, figures.reservation, figures.healing];
            writeln!(
                stdout(),
                "{hosts:5} {:13.1} {:13.1} {:13.0} {:13.1} {:9.2} {:9.0} {:9.1}",
                idle.messages,
                idle.kilobytes,
                reservation.messages,
                reservation.kilobytes,
                figures.seconds_to_agree,
                healing.messages,
                healing.kilobytes
            )?;
        }
        all.push(figures);
    }
    if args.json {
        writeln!(stdout(), "{}", serde_json::to_string(&all)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

use std::{
    fs,
    io::{Write, stdout},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, anyhow};
use gpushare_sim::{play::play, script::Script};

/// Play a scenario file, and print what happened
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file, like those in simulations/scenarios
    file: PathBuf,
}

pub fn run(Args { file }: &Args) -> anyhow::Result<ExitCode> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let script = Script::parse(&text).map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
    let report = play(&script);
    write!(stdout(), "{}\n{}", script.title, report.story)?;
    report.verdict.map_err(|violation| anyhow!("{} {violation}", file.display()))?;
    Ok(ExitCode::SUCCESS)
}

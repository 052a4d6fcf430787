use std::{
    fs,
    io::{Write, stdout},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, anyhow, ensure};
use gpushare_sim::{
    play::play_with_progress,
    script::Script,
    text::{self, printable},
    timeline,
};

use super::{progress::Progress, replay::is_same_file};

/// Play a scenario file, and print what happened
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file, like those in simulations/scenarios
    file: PathBuf,
    /// Also draw the GPUs against time, with the faults marked
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub fn run(Args { file, svg }: &Args) -> anyhow::Result<ExitCode> {
    let script = text::read(file)
        .and_then(|text| Script::parse(&text))
        .map_err(|problem| anyhow!("{}: {}", file.display(), printable(&problem)))?;
    let mut progress = Progress::new();
    let report = play_with_progress(&script, &mut |time| progress.show(|| format!("at {} s", time / 1000)));
    progress.clear();
    if let Some(svg) = svg {
        ensure!(
            !is_same_file(svg, file),
            "the picture would overwrite the scenario; give `--svg` another file"
        );
        fs::write(svg, timeline::draw(&script, &report))
            .with_context(|| format!("cannot write {}", svg.display()))?;
    }
    write!(stdout(), "{}", printable(&format!("{}\n{}", script.title, report.story)))?;
    report
        .verdict
        .map_err(|violation| anyhow!("{} {}", file.display(), printable(&violation.to_string())))?;
    Ok(ExitCode::SUCCESS)
}

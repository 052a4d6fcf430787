//! The `#SBATCH` lines of a batch script, read as Slurm reads them.

use gpushare_crdt::records::TaskSet;

use super::{after, array, count, refuse, whole_number};
use crate::Failure;

/// The short forms of the options that are read.
const SHORT: [(char, &str); 10] = [
    ('G', "gpus"),
    ('t', "time"),
    ('J', "job-name"),
    ('a', "array"),
    ('o', "output"),
    ('e', "error"),
    ('N', "nodes"),
    ('d', "dependency"),
    ('D', "chdir"),
    ('n', "ntasks"),
];

#[derive(Debug, Default, PartialEq)]
pub struct Directives {
    gpus: Option<Gpus>,
    tasks: Option<u32>,
    tasks_per_node: Option<u32>,
    pub model: Option<String>,
    pub nodes: Option<u32>,
    pub seconds: Option<u64>,
    pub name: Option<String>,
    pub array: Option<(TaskSet, Option<u32>)>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub dependency: Option<String>,
    pub folder: Option<String>,
    pub requeue: bool,
    /// Each as it was written, with its line.
    pub ignored: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Gpus {
    PerNode(u32),
    PerTask(u32),
    InAll(u32),
}

pub fn directives(script: &str) -> Result<Directives, Failure> {
    let (mut found, mut is_past_the_head) = (Directives::default(), false);
    for (whole, number) in script.lines().zip(1..) {
        let line = whole.trim();
        is_past_the_head |= !line.is_empty() && !line.starts_with('#');
        let Some(rest) = line.strip_prefix("#SBATCH") else {
            let is_misspelt = line.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("#SBATCH"));
            found.ignored.extend(is_misspelt.then(|| format!("{line} (line {number}, not in capitals)")));
            continue;
        };
        if is_past_the_head || whole.starts_with([' ', '\t']) {
            let why = if is_past_the_head { "after the first command" } else { "indented" };
            found.ignored.push(format!("{} (line {number}, {why})", rest.trim()));
            continue;
        }
        let on_line = |failure: Failure| failure.about(format_args!("line {number}"));
        // Web pages and word processors turn dashes, spaces and quotes into others.
        let rest = rest.replace(['–', '—'], "--").replace('\u{a0}', " ").replace(['“', '”'], "\"");
        let words = shlex::split(without_comment(&rest))
            .ok_or_else(|| on_line(refuse(&rest, "has a quote that is not closed", "close it")))?;
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let (name, attached) = split_option(&word);
            let apart = attached
                .is_none()
                .then(|| {
                    words.next_if(|next| {
                        !next.starts_with('-')
                            || (name == "time" && next[1..].starts_with(|c: char| c.is_ascii_digit()))
                    })
                })
                .flatten();
            if !found.take(name, attached.or(apart.as_deref())).map_err(on_line)? {
                found.ignored.push(format!(
                    "{word}{} (line {number})",
                    apart.map(|value| format!(" {value}")).unwrap_or_default()
                ));
            }
        }
    }
    found.nodes = found.nodes.or(found.tasks.zip(found.tasks_per_node).map(|(all, each)| all.div_ceil(each)));
    Ok(found)
}

/// Unlike a shell, Slurm also takes a `#` within a word for the start of one.
fn without_comment(line: &str) -> &str {
    let (mut open, mut is_escaped) = (None, false);
    let starts_comment = |c: char| {
        match (std::mem::take(&mut is_escaped), open, c) {
            (true, ..) => {}
            (_, _, '\\') => is_escaped = true,
            (_, None, '#') => return true,
            (_, None, '"' | '\'') => open = Some(c),
            _ => open = open.filter(|&quote| quote != c),
        }
        false
    };
    line.split(starts_comment).next().unwrap_or_default()
}

/// The long name, and the value if it is in the same word.
fn split_option(word: &str) -> (&str, Option<&str>) {
    if let Some(long) = word.strip_prefix("--") {
        return long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
    }
    let short =
        SHORT.iter().find_map(|&(letter, name)| Some((name, word.strip_prefix('-')?.strip_prefix(letter)?)));
    short.map_or(("", (word.chars().count() > 2).then_some("")), |(name, value)| {
        (name, Some(value.trim_start_matches('=')).filter(|value| !value.is_empty()))
    })
}

impl Directives {
    /// False for an option that has no effect here.
    fn take(&mut self, name: &str, value: Option<&str>) -> Result<bool, Failure> {
        let value = || {
            value
                .filter(|value| !value.is_empty())
                .ok_or_else(|| refuse(&format!("--{name}"), "has no value", "give it one, or remove it"))
        };
        match name {
            "gres" => {
                let (gpus, others): (Vec<&str>, Vec<&str>) = value()?
                    .split(',')
                    .map(|item| item.trim_start_matches("gres:").trim_start_matches("gres/"))
                    .partition(|item| item.split(':').next() == Some("gpu"));
                match gpus[..] {
                    [] => {}
                    [only] => self.take_gpus(only["gpu".len()..].trim_start_matches(':'), Gpus::PerNode)?,
                    _ => return Err(refuse(value()?, "asks for several kinds of GPU", "ask for one kind")),
                }
                self.ignored.extend(
                    others.iter().filter(|_| !gpus.is_empty()).map(|other| format!("--gres={other}")),
                );
                return Ok(!gpus.is_empty());
            }
            "gpus" => self.take_gpus(value()?, Gpus::InAll)?,
            "gpus-per-node" => self.take_gpus(value()?, Gpus::PerNode)?,
            "gpus-per-task" => self.take_gpus(value()?, Gpus::PerTask)?,
            // They count GPUs per task. The script itself still runs once on each host.
            "ntasks" | "ntasks-per-node" => {
                *if name == "ntasks" { &mut self.tasks } else { &mut self.tasks_per_node } =
                    count(value()?).ok();
                self.ignored.push(format!(
                    "--{name}, except for counting GPUs (`--tasks-per-node` starts several processes)"
                ));
            }
            "nodes" => self.nodes = Some(count(value()?.split('-').next().unwrap_or_default())?),
            "time" => self.seconds = slurm_time(value()?)?,
            "job-name" => self.name = Some(value()?.into()),
            "array" => self.array = Some(array(value()?)?),
            "output" => self.output = Some(value()?.into()),
            "error" => self.error = Some(value()?.into()),
            "dependency" => self.dependency = Some(after(value()?).and(value())?.into()),
            "chdir" => self.folder = Some(value()?.into()),
            "requeue" | "no-requeue" => self.requeue = name == "requeue",
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `2`, `a100:2`, `a100` or nothing.
    fn take_gpus(&mut self, text: &str, unit: fn(u32) -> Gpus) -> Result<(), Failure> {
        let (model, number) = match text.rsplit_once(':') {
            Some(both) => both,
            None if whole_number(text).is_some() => ("", text),
            None => (text, "1"),
        };
        self.gpus = Some(unit(count(number)?));
        self.model = Some(model.into()).filter(|_| !model.is_empty());
        Ok(())
    }

    /// What to say if the GPUs in all do not divide among the hosts.
    pub fn rounding(&self, nodes: u32) -> Option<String> {
        let Gpus::InAll(count) = self.gpus? else { return None };
        (!count.is_multiple_of(nodes)).then(|| {
            format!("{count} GPUs do not divide among {nodes} hosts, so each gives {}", count.div_ceil(nodes))
        })
    }

    pub fn gpus_per_node(&self, nodes: u32) -> Option<u32> {
        Some(match self.gpus? {
            Gpus::PerNode(count) => count,
            Gpus::InAll(count) => count.div_ceil(nodes),
            // Beside a count of all tasks, that for each node is only a maximum.
            Gpus::PerTask(count) => {
                let spread = self.tasks.map(|tasks| tasks.div_ceil(nodes));
                count.saturating_mul(spread.into_iter().chain(self.tasks_per_node).min().unwrap_or(1))
            }
        })
    }
}

/// Seconds, rounded up to whole minutes, or `None` for no limit. A bare number is minutes.
pub fn slurm_time(text: &str) -> Result<Option<u64>, Failure> {
    if ["unlimited", "infinite", "-1"].contains(&text.to_ascii_lowercase().as_str()) {
        return Ok(None);
    }
    let read = || {
        let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let parts: Vec<u64> = if days.is_some() && clock.is_empty() {
            vec![0]
        } else {
            clock.split(':').map(whole_number).collect::<Option<_>>()?
        };
        let units: &[u64] = if days.is_some() || parts.len() == 3 { &[3600, 60, 1] } else { &[60, 1] };
        let days =
            days.map_or(Some(0), whole_number)?.checked_mul(86_400).filter(|_| parts.len() <= units.len())?;
        parts
            .iter()
            .zip(units)
            .try_fold(days, |sum, (part, unit)| sum.checked_add(part.checked_mul(*unit)?))?
            .checked_next_multiple_of(60)
    };
    let seconds = read().ok_or_else(|| {
        refuse(text, "is not a time as Slurm writes it", "write MINUTES, HH:MM:SS or D-HH:MM:SS")
    })?;
    Ok(Some(seconds).filter(|&seconds| seconds > 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_lines_are_read_and_the_rest_named() {
        let script = "#!/bin/bash\n#SBATCH -J 'my run' -N2 -t 30 # half an hour\n#SBATCH --gres=gpu:a100:2,lscratch:9\n\
                      #SBATCH -p long --exclusive\n##SBATCH -t 1\n\n#SBATCH –array 0-3%2\necho\n#SBATCH -t 5\n";
        let found = directives(script).unwrap();
        assert_eq!(
            (found.name.as_deref(), found.nodes, found.seconds),
            (Some("my run"), Some(2), Some(1800))
        );
        assert_eq!((found.gpus_per_node(2), found.model.as_deref()), (Some(2), Some("a100")));
        assert_eq!(found.array, Some(((0..4).collect(), Some(2))));
        assert_eq!(
            found.ignored,
            [
                "--gres=lscratch:9",
                "-p long (line 4)",
                "--exclusive (line 4)",
                "-t 5 (line 9, after the first command)"
            ]
        );
    }

    #[test]
    fn every_way_of_counting_gpus_gives_a_count_for_each_host() {
        for (line, count) in [
            ("--gres=gpu", 1),
            ("--gres gpu:v100", 1),
            ("-G 8", 4),
            ("--gpus-per-node=h100:3", 3),
            ("-n 6 --gpus-per-task=2", 6),
            ("-n 2 --ntasks-per-node=8 --gpus-per-task=1", 1),
        ] {
            assert_eq!(
                directives(&format!("#SBATCH {line}")).unwrap().gpus_per_node(2),
                Some(count),
                "{line}"
            );
        }
    }

    #[test]
    fn indents_comments_and_tasks_are_read_as_slurm_reads_them() {
        let found =
            directives("#SBATCH -J 'a#b' -t 30#short\n #SBATCH -t 5\n#SBATCH -n 8 --ntasks-per-node=4")
                .unwrap();
        assert_eq!((found.name.as_deref(), found.seconds, found.nodes), (Some("a#b"), Some(1800), Some(2)));
        assert_eq!(found.ignored[0], "-t 5 (line 2, indented)");
    }

    #[test]
    fn a_bad_value_is_refused_with_its_line() {
        for line in ["-t 1h", "--time", "-t -5", "--gres=gpu:0", "-J 'open", "-d singleton", "-N x"] {
            assert!(
                directives(&format!("#!/bin/sh\n#SBATCH {line}")).unwrap_err().cause.starts_with("line 2: "),
                "{line}"
            );
        }
    }
}

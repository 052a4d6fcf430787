use std::env;

use gpushare_api::{Failure, FailureKind, ID_VARIABLE, NODES_VARIABLE};
use serde_json::{Value, json};

use crate::{exit::Done, output, parse, session::Session};

/// Tasks in one cluster. Slurm's own limit is 512 on a node.
const MOST_TASKS: u64 = 1 << 20;

/// Print a TF_CONFIG for this task of a gpushare job or a Slurm allocation
#[derive(clap::Args)]
#[command(after_help = "\
Every task gets the same cluster. It needs no daemon.

Example:
  export TF_CONFIG=$(gpushare cluster-spec --ps 1)")]
pub struct Args {
    /// The first task on each of this many hosts is a parameter server
    #[arg(long, value_name = "N", default_value_t = 1)]
    ps: usize,
    /// The port of each host's first task
    #[arg(long, value_name = "P", default_value_t = 2222, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The hosts with their numbers of tasks, and which of all those tasks this is.
struct Layout {
    hosts: Vec<(String, u64)>,
    own: u64,
}

pub fn run(args: Args, _: &mut Session) -> Done {
    output::print_json(&spec(&args, &|name| env::var(name).ok().filter(|value| !value.trim().is_empty()))?)
}

fn wrong(cause: String) -> Failure {
    FailureKind::Failed.because(cause, "run it in each task, under `gpushare submit --nodes N` or `srun`")
}

fn number(variables: Variables, name: &str) -> Result<u64, Failure> {
    let text = variables(name).ok_or_else(|| wrong(format!("{name} is not set")))?;
    text.trim()
        .parse()
        .map_err(|_| wrong(format!("{name} is {}, which is not a number", parse::quote(&text))))
}

fn spec(args: &Args, variables: Variables) -> Result<Value, Failure> {
    let Layout { hosts, own } = match variables(NODES_VARIABLE) {
        Some(nodes) => {
            let tasks = number(variables, "LOCAL_WORLD_SIZE")?.min(MOST_TASKS);
            checked(
                nodes.split(',').map(|host| (host.into(), tasks)).collect(),
                variables,
                "WORLD_SIZE",
                "RANK",
                NODES_VARIABLE,
            )?
        }
        None if variables(ID_VARIABLE).is_some() => Layout { hosts: vec![("localhost".into(), 1)], own: 0 },
        None => in_slurm(variables)?,
    };
    if args.ps > hosts.len() {
        let cause = format!(
            "--ps {} is more than the {} that there are",
            args.ps,
            gpushare_api::words::count(hosts.len() as u64, "host")
        );
        return Err(FailureKind::Invalid.because(cause, "a host has at most one parameter server"));
    }
    let (mut roles, mut task) = ([Vec::new(), Vec::new()], Value::Null);
    for (at, (host, tasks)) in hosts.iter().enumerate() {
        // Daemons that are tried out on one machine share its ports.
        let first = u64::from(args.port)
            + hosts[..at].iter().filter(|(other, _)| other == host).map(|(_, tasks)| tasks).sum::<u64>();
        if first + tasks > 1 << 16 {
            return Err(FailureKind::Invalid
                .because(format!("the tasks on {host} would need ports past 65535"), "give a lower --port"));
        }
        for port in first..first + tasks {
            let role = usize::from(port > first || at >= args.ps);
            if (roles[0].len() + roles[1].len()) as u64 == own {
                task = json!({ "type": (["ps", "worker"][role]), "index": roles[role].len() });
            }
            roles[role].push(if host.contains(':') {
                format!("[{host}]:{port}")
            } else {
                format!("{host}:{port}")
            });
        }
    }
    Ok(json!({ "cluster": { "ps": roles[0], "worker": roles[1] }, "task": task }))
}

fn checked(
    hosts: Vec<(String, u64)>,
    variables: Variables,
    size: &str,
    rank: &str,
    source: &str,
) -> Result<Layout, Failure> {
    let (tasks, said, own) = (
        hosts.iter().map(|(_, tasks)| tasks).sum::<u64>(),
        number(variables, size)?,
        number(variables, rank)?,
    );
    if tasks != said {
        Err(wrong(format!("{source} makes {tasks} tasks, and {size} says {said}")))
    } else if own >= tasks {
        Err(wrong(format!("{rank} is {own}, and {size} is only {said}")))
    } else if tasks > MOST_TASKS {
        Err(wrong(format!("{size} is over {MOST_TASKS}")))
    } else {
        Ok(Layout { hosts, own })
    }
}

fn in_slurm(variables: Variables) -> Result<Layout, Failure> {
    const LIST: &str = "SLURM_JOB_NODELIST";
    const COUNTS: &str = "SLURM_TASKS_PER_NODE";
    let needed = [LIST, COUNTS, "SLURM_PROCID", "SLURM_NPROCS", "SLURM_NNODES"];
    let missing: Vec<&str> = needed.into_iter().filter(|name| variables(name).is_none()).collect();
    if !missing.is_empty() {
        return Err(wrong(format!(
            "this is no gpushare job, and of Slurm's variables it lacks {}",
            missing.join(", ")
        )));
    }
    let read = |name| {
        parse::host_names(&variables(name).unwrap_or_default())
            .map_err(|failure| wrong(format!("{name}: {}", failure.cause)))
    };
    let (mut names, nodes) = (read(LIST)?, number(variables, "SLURM_NNODES")?);
    // A step on some of the allocation's hosts counts only those.
    if let Some(step) =
        read("SLURM_STEP_NODELIST").ok().filter(|step| step.len() as u64 == nodes && step.len() < names.len())
    {
        names = step;
    }
    let text = variables(COUNTS).unwrap_or_default();
    let counts = task_counts(&text)
        .ok_or_else(|| wrong(format!("{COUNTS} is {}, and not like 1,3(x2),4", parse::quote(&text))))?;
    for (name, count) in [(LIST, names.len()), (COUNTS, counts.len())] {
        if count as u64 != nodes {
            return Err(wrong(format!("{name} makes {count} hosts, and SLURM_NNODES says {nodes}")));
        }
    }
    let mut layout =
        checked(names.into_iter().zip(counts).collect(), variables, "SLURM_NPROCS", "SLURM_PROCID", COUNTS)?;
    // Tasks that were dealt round the hosts are not numbered host by host.
    if variables("SLURM_DISTRIBUTION").is_some_and(|order| !order.starts_with("block")) {
        let (node, local) =
            (number(variables, "SLURM_NODEID")? as usize, number(variables, "SLURM_LOCALID")?);
        layout
            .hosts
            .get(node)
            .filter(|(_, tasks)| local < *tasks)
            .ok_or_else(|| wrong(format!("SLURM_NODEID and SLURM_LOCALID are outside {COUNTS}")))?;
        layout.own = layout.hosts[..node].iter().map(|(_, tasks)| tasks).sum::<u64>() + local;
    }
    Ok(layout)
}

/// `1,3(x2),4`.
fn task_counts(text: &str) -> Option<Vec<u64>> {
    let mut counts = Vec::new();
    for item in text.split(',').map(str::trim) {
        let (count, times) =
            item.strip_suffix(')').map_or(Some((item, "1")), |open| open.split_once("(x"))?;
        let (count, times): (u16, u16) =
            (count.parse().ok().filter(|&count| count > 0)?, times.parse().ok()?);
        counts.extend(std::iter::repeat_n(u64::from(count), times.into()));
        (counts.len() as u64 <= MOST_TASKS).then_some(())?;
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLURM: [(&str, &str); 5] = [
        ("SLURM_JOB_NODELIST", "n[08-10],big"),
        ("SLURM_TASKS_PER_NODE", "1,3(x2),2"),
        ("SLURM_PROCID", "0"),
        ("SLURM_NPROCS", "9"),
        ("SLURM_NNODES", "4"),
    ];

    fn with(ps: usize, changed: &[(&str, &str)]) -> Result<Value, Failure> {
        let variables = |name: &str| {
            changed
                .iter()
                .chain(&SLURM)
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.to_string())
                .filter(|value| !value.is_empty())
        };
        spec(&Args { ps, port: 2222 }, &variables)
    }

    #[test]
    fn every_task_gets_the_same_cluster_and_its_own_place() {
        let workers = ["n09:2223", "n09:2224", "n10:2222", "n10:2223", "n10:2224", "big:2222", "big:2223"];
        for (task, role, index) in [("0", "ps", 0), ("1", "ps", 1), ("2", "worker", 0), ("8", "worker", 6)] {
            let expected = json!({ "cluster": { "ps": ["n08:2222", "n09:2222"], "worker": workers }, "task": { "type": role, "index": index } });
            assert_eq!(with(2, &[("SLURM_PROCID", task)]), Ok(expected));
        }
        let dealt = [
            ("SLURM_DISTRIBUTION", "cyclic"),
            ("SLURM_PROCID", "3"),
            ("SLURM_NODEID", "3"),
            ("SLURM_LOCALID", "0"),
        ];
        assert_eq!(with(2, &dealt).unwrap()["task"], json!({ "type": "worker", "index": 5 }));
    }

    #[test]
    fn what_is_missing_or_disagrees_is_named() {
        for (name, value) in [
            ("SLURM_NPROCS", ""),
            ("SLURM_NPROCS", "8"),
            ("SLURM_NNODES", "3"),
            ("SLURM_PROCID", "9"),
            ("SLURM_PROCID", "x"),
            ("SLURM_TASKS_PER_NODE", "3(x"),
            ("SLURM_TASKS_PER_NODE", "3(x3)"),
            ("SLURM_JOB_NODELIST", "n[1-"),
        ] {
            assert!(with(1, &[(name, value)]).unwrap_err().cause.contains(name), "{name}={value}");
        }
        assert!(with(5, &[]).unwrap_err().cause.contains("--ps"));
    }
}

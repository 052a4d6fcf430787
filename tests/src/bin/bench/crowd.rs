//! Many daemons, what they use, and calls to them that start no process.

use std::{fs, time::Duration};

use fake_nvml::{Install, Scenario};
use gpushare_api::{
    Ask, Call, Command, HostCards, OsText, Reservation, Reserve, Submission,
    client::{Client, Target},
};
use gpushare_crdt::records::Length;
use gpushare_tests::{Daemon, Lab, megabytes};
use nix::{time::clock_getcpuclockid, unistd::Pid};

/// Each reads eight cards through its own NVML reader, from the fake driver.
pub fn start(count: usize) -> Vec<Daemon> {
    eprintln!("starting {count} daemons");
    let lab = Lab::new();
    let driver =
        Install::new(&lab.new_folder("driver"), Scenario { never_changes: true, ..Scenario::idle(8) });
    driver.add_library(&[]);
    let start = |number| {
        let setup = lab.host(&format!("gpu{number:03}"));
        driver.environment().into_iter().fold(setup, |setup, (name, value)| setup.env(name, value)).start()
    };
    let hosts: Vec<Daemon> = (1..=count).map(start).collect();
    hosts.iter().for_each(|host| host.wait_for_hosts(count));
    hosts
}

/// The daemon, and then its children.
pub fn processes(host: &Daemon) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap().flatten();
    let lists: Vec<String> =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.iter().flat_map(|list| list.split_whitespace());
    [host.pid()].into_iter().chain(children.map(|pid| Pid::from_raw(pid.parse().unwrap()))).collect()
}

pub fn cpu_time(pid: Pid) -> Duration {
    clock_getcpuclockid(pid).and_then(|clock| clock.now()).map(Into::into).unwrap_or_default()
}

/// Pages of the binary that several of them have are counted for each.
pub fn resident(host: &Daemon) -> f64 {
    processes(host).into_iter().map(|pid| megabytes(pid, "status", "VmRSS")).sum()
}

/// All that has crossed loopback, with its TCP and IP headers.
pub fn loopback_bytes() -> f64 {
    let devices = fs::read_to_string("/proc/net/dev").unwrap();
    let counts = devices.lines().find_map(|line| line.trim().strip_prefix("lo:")).unwrap();
    counts.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn client(host: &Daemon, user: Option<&str>) -> Client {
    Client::new(Target { home: Some(host.home()), peer: None, as_user: user.map(Into::into) })
}

pub fn one_gpu_on(hosts: &[&str]) -> Reserve {
    let hosts = hosts.iter().map(|&host| HostCards { host: host.into(), cards: Vec::new() }).collect();
    Reserve {
        ask: Ask { hosts, ..Ask::default() },
        length: Some(Length::Seconds(3600)),
        ..Reserve::default()
    }
}

/// What `gpushare submit --host 'gpu[02-04]' -- true` sends.
pub fn no_op_job() -> Call {
    let command = Command {
        words: vec![OsText::of("true")],
        environment: vec![(OsText::of("PATH"), OsText::of("/usr/bin:/bin"))],
        folder: OsText::of("/"),
        ..Command::default()
    };
    let job = Some(Box::new(Submission { command, ..Submission::default() }));
    Call::Reserve(Reserve { job, length: None, ..one_gpu_on(&["gpu02", "gpu03", "gpu04"]) })
}

pub fn id(client: &mut Client, call: Call) -> String {
    client.ask::<Reservation>(call).unwrap().id.unwrap().to_string()
}

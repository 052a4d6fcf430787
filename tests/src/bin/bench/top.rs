//! Times the real `gpushare top` on a pseudo-terminal, up to the last byte of a frame.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    process::Stdio,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use gpushare_api::{
    Answer, Call, Envelope, FailureKind, GpuState, HeldGpu, Identity, Reply, Reservation, Status,
    home::Home,
    telemetry::{GpuProcess, ProcessKind},
};
use gpushare_crdt::{PublicKey, RequestId};
use gpushare_tests::{Daemon, Lab, Terminal};

use crate::{
    figures::{Goals, Spread},
    race::RUNS,
};

const SHOWN_GOAL_MS: f64 = 100.0;
const FRAME_GOAL_MS: f64 = 10.0;
const HOSTS: u8 = 200;
const ROWS_AND_COLUMNS: (u16, u16) = (60, 200);
const END_OF_FRAME: &str = "\x1b[?2026l";
const VIEWS: [&str; 5] = ["GPUs", "map", "processes", "queue", "timeline"];

pub fn measure(goals: &mut Goals) {
    let hosts: [Daemon; 3] = Lab::new().hosts(8);
    goals.faster_than("From `reserve` to a third host's screen", reserve_to_screen(&hosts), SHOWN_GOAL_MS);
    for (view, times) in VIEWS.into_iter().zip(frames(&hosts[0])) {
        goals.faster_than(&format!("A whole frame for {HOSTS} hosts: {view}"), times, FRAME_GOAL_MS);
    }
}

fn open(top: &gpushare_tests::Cli) -> Terminal {
    let mut terminal = Terminal::run(top);
    terminal.skip_past("free");
    terminal.resize(ROWS_AND_COLUMNS.0, ROWS_AND_COLUMNS.1);
    terminal.skip_past(&format!("\x1b[{};", ROWS_AND_COLUMNS.0));
    // Through the help and back, so that no frame from the resize is left to be read.
    for shown in ["Looking", "free"] {
        terminal.type_in("?");
        terminal.skip_past(shown);
        terminal.skip_past(END_OF_FRAME);
    }
    terminal
}

/// From before `reserve` starts on one host, for a GPU of a second, until a third has drawn it.
fn reserve_to_screen([asker, _, watcher]: &[Daemon; 3]) -> Spread {
    let (mut terminal, mut run) = (open(&watcher.cli("top")), 0);
    Spread::over(RUNS, || {
        run += 1;
        let note = format!("run{run}x");
        let mut command = asker.cli("reserve --host gpu02:0 --for 1h --note").arg(&note).command();
        let start = Instant::now();
        let mut reserve = command.stdout(Stdio::null()).spawn().unwrap();
        terminal.skip_past(&note);
        terminal.skip_past(END_OF_FRAME);
        let elapsed = start.elapsed();
        assert!(reserve.wait().unwrap().success());
        asker.cli("release last").ok();
        terminal.skip_past("free");
        terminal.skip_past(END_OF_FRAME);
        watcher.wait_for_gpus("free", 24);
        elapsed
    })
}

/// From Ctrl-L, which has every cell drawn and written again. The lab's state comes from a stand-in for a daemon.
fn frames(real: &Daemon) -> [Spread; VIEWS.len()] {
    real.cli("reserve --host gpu01:0 --for 4h --now --note").arg("a note of the usual length").ok();
    let lab = Arc::new(multiplied(
        serde_json::from_value(real.status()).unwrap(),
        &serde_json::from_value(real.cli("show last").json()).unwrap(),
    ));
    let home = Home(real.lab().new_folder("large"));
    let listener = home.bind().unwrap();
    thread::spawn(move || {
        for (stream, lab) in listener.incoming().map(|stream| (stream.unwrap(), lab.clone())) {
            thread::spawn(move || serve(&stream, &lab.0, &lab.1));
        }
    });
    let mut terminal = open(&real.lab().cli("top").env("GPUSHARE_HOME", &home.0));
    std::array::from_fn(|view| {
        terminal.type_in(&(view + 1).to_string());
        Spread::over(RUNS, || {
            let start = Instant::now();
            terminal.type_in("\x0c");
            terminal.skip_past("\x1b[2J");
            terminal.skip_past(END_OF_FRAME);
            start.elapsed()
        })
    })
}

/// Hosts with 8 cards, of which 7 have a reservation and a process each.
fn multiplied(mut status: Status, held: &Reservation) -> (Status, Vec<Reservation>) {
    let (model, mut queue) = (status.hosts[0].clone(), Vec::new());
    status.hosts.clear();
    for number in 0..HOSTS {
        let mut host = model.clone();
        (host.name, host.id) = (format!("gpu{number:03}"), PublicKey([number; 32]));
        for gpu in &mut host.gpus[..7] {
            let serial = queue.len() as u32;
            let (id, user) = (RequestId::from_random(serial.into()), format!("user{}", serial % 40));
            let (memory_mib, name) = (Some(u64::from(serial) * 97 % 24_000), Some("python".into()));
            (gpu.state, gpu.holders) = (GpuState::Held, model.gpus[0].holders.clone());
            (gpu.holders[0].id, gpu.holders[0].user) = (id, user.clone());
            (gpu.load.utilization_percent, gpu.load.memory_used_mib) = (Some(serial * 37 % 101), memory_mib);
            let kind = ProcessKind::Compute;
            gpu.processes =
                vec![GpuProcess { pid: serial, user: Some(user.clone()), memory_mib, name, kind }];
            let gpus =
                vec![HeldGpu { host: host.name.clone(), index: gpu.card.index, uuid: gpu.card.uuid.clone() }];
            queue.push(Reservation { id: Some(id), user, gpus, ..held.clone() });
        }
        status.hosts.push(host);
    }
    (status, queue)
}

fn serve(mut stream: &UnixStream, status: &Status, queue: &[Reservation]) {
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        let reply: Reply = match serde_json::from_str::<Envelope>(&line).unwrap().call {
            Call::Identify => {
                Ok(Answer::Identity(Identity { host: "gpu000".into(), user: "user0".into(), admin: false }))
            }
            Call::Watch { seen, within_ms } => {
                thread::sleep(Duration::from_millis(seen.map_or(0, |_| within_ms)));
                Ok(Answer::Version(1))
            }
            Call::Status => Ok(Answer::Status(Box::new(status.clone()))),
            Call::Queue { .. } => Ok(Answer::Reservations(queue.into())),
            Call::History { .. } => Ok(Answer::Reservations(Vec::new())),
            Call::Inbox { .. } => Ok(Answer::Inbox(Vec::new())),
            _ => Err(FailureKind::Forbidden.because("this is no daemon", "ask one")),
        };
        if stream.write_all((serde_json::to_string(&reply).unwrap() + "\n").as_bytes()).is_err() {
            return;
        }
    }
}

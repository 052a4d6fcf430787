//! The tour. Every command in it is really run, and what it prints is its own output.

use std::time::Duration;

use gpushare_api::{GpuState, HostState, Status};
use serde::Serialize;

use super::{Lab, broke, gpus::HOSTS};
use crate::{
    exit::{Done, Stop},
    output::{self, Line, style},
};

/// Time to read a scene, when someone is watching.
const READING_TIME: Duration = Duration::from_millis(1500);
const BOBS_JOB: &str = "bobs-job";

/// A user, at a host.
type Seat = (&'static str, &'static str);
const ALICE: Seat = ("alice", "gpu03");
const BOB: Seat = ("bob", "gpu01");
const CAROL: Seat = ("carol", "gpu02");

#[derive(Serialize)]
pub struct Step {
    user: &'static str,
    host: &'static str,
    command: String,
    output: String,
}

struct Teller<'a> {
    lab: &'a mut Lab,
    /// Keep a transcript in place of printing.
    silent: bool,
    watched: bool,
    transcript: Vec<Step>,
}

pub fn tell(lab: &mut Lab, silent: bool, watched: bool) -> Result<Vec<Step>, Stop> {
    let mut teller = Teller { lab, silent, watched, transcript: Vec::new() };
    teller.a_lab()?;
    teller.a_hand_over()?;
    teller.a_host_dies()?;
    Ok(teller.transcript)
}

fn count(status: &Status, state: GpuState) -> u32 {
    status.hosts.iter().flat_map(|host| &host.gpus).filter(|gpu| gpu.state == state).count() as u32
}

fn is_whole(status: &Status) -> bool {
    status.hosts.iter().filter(|host| host.state == HostState::Up && !host.relayed).count() == HOSTS.len()
        && count(status, GpuState::Unknown) == 0
}

impl Teller<'_> {
    fn a_lab(&mut self) -> Done {
        self.say([Line::styled(
            "Starting three daemons with simulated GPUs. None is in charge.",
            style::STRONG,
        )])?;
        self.lab.found()?;
        let cards: u32 = HOSTS.iter().map(|host| host.cards).sum();
        for seat in [ALICE, BOB, CAROL] {
            self.lab.wait_to_see(seat, "the hosts to meet", |s| {
                is_whole(s) && count(s, GpuState::Free) == cards
            })?;
        }
        self.scene("Carol reserves two cards. Someone else uses one without asking.")?;
        self.run(CAROL, &["reserve", "--host", "gpu02:0,1", "--for", "2d", "--note", "thesis runs"])?;
        self.lab.show_load(&HOSTS[1], &[0, 1, 3])?;
        self.lab
            .wait_to_see(ALICE, "load", |s| count(s, GpuState::Busy) == 1 && count(s, GpuState::Held) == 2)?;
        self.run(ALICE, &["status"])
    }

    fn a_hand_over(&mut self) -> Done {
        self.scene("Alice reserves both A100s, which are in another host.")?;
        self.run(ALICE, &["reserve", "-g", "2", "--model", "a100", "--for", "4h", "--wait"])?;

        self.scene("Bob needs them too, so his command waits its turn.")?;
        let words = ["run", "-g", "2", "--", "sh", "-c", "echo training on $CUDA_VISIBLE_DEVICES"];
        let mut job = self.lab.command(BOB.1);
        job.args(["--as", BOB.0]).args(words);
        self.prompt(BOB, &(typed(&words) + " &"))?;
        self.lab.spawn(BOBS_JOB, job)?;
        self.lab.wait_until("Bob's command to queue", |lab| Ok(lab.log(BOBS_JOB).ends_with('\n')))?;
        let while_waiting = self.lab.log(BOBS_JOB);
        self.relay(&while_waiting)?;
        self.lab.wait_to_see(CAROL, "the queue", |s| s.waiting == 1 && count(s, GpuState::Held) == 4)?;
        self.run(CAROL, &["queue"])?;

        self.scene("He writes to whoever holds the card, and Alice hands over.")?;
        self.run(BOB, &["msg", "gpu01:0", "done soon? I need ten minutes"])?;
        self.lab.wait_to_see(ALICE, "the message", |s| s.unread_messages == 1)?;
        self.run(ALICE, &["inbox"])?;
        self.run(ALICE, &["release", "last"])?;

        self.scene("Bob's command starts by itself, and gives the GPUs back at its end.")?;
        self.lab.wait_until("Bob's command to end", |lab| Ok(lab.has_ended(BOBS_JOB)))?;
        self.prompt(BOB, "wait")?;
        self.relay(&self.lab.log(BOBS_JOB).replacen(&while_waiting, "", 1))?;
        self.run(BOB, &["history"])
    }

    fn a_host_dies(&mut self) -> Done {
        self.scene("Bob takes a card for the night. Then its host, the lab's founder, dies.")?;
        self.run(BOB, &["reserve", "--host", "gpu01", "--for", "12h", "--note", "overnight", "--wait"])?;
        self.lab.wait_to_see(ALICE, "Bob's reservation", |s| {
            s.hosts[0].gpus.iter().flat_map(|gpu| &gpu.holders).any(|holder| holder.note.is_some())
        })?;
        self.lab.kill(BOB.1);
        self.say([Line::styled("(its daemon gets SIGKILL)", style::FAINT)])?;
        self.lab.wait_to_see(ALICE, "gpu01 to fall silent", |s| s.hosts[0].state == HostState::Silent)?;

        self.scene("The rest go on. What cannot be seen is never handed out.")?;
        self.run(ALICE, &["reserve", "--min-memory", "40G", "--for", "90m", "--wait"])?;
        self.run(ALICE, &["status"])?;

        self.scene("gpu01 comes back. It has lost nothing, and has caught up.")?;
        self.lab.start(BOB.1, None)?;
        self.lab.wait_to_see(BOB, "gpu01 to catch up", |s| is_whole(s) && count(s, GpuState::Held) == 4)?;
        self.run(BOB, &["status"])
    }

    fn say(&self, lines: impl IntoIterator<Item = Line>) -> Done {
        if self.silent { Ok(()) } else { output::print(lines) }
    }

    fn scene(&mut self, title: &str) -> Done {
        self.lab.pause(if self.watched { READING_TIME } else { Duration::ZERO })?;
        self.say([Line::default(), Line::styled(format!("# {title}"), style::STRONG)])
    }

    fn prompt(&mut self, (user, host): Seat, command: &str) -> Done {
        self.transcript.push(Step { user, host, command: command.into(), output: String::new() });
        self.say([Line::styled(format!("{user}@{host}$ "), style::GOOD).and(command)])
    }

    fn relay(&mut self, output: &str) -> Done {
        if let Some(step) = self.transcript.last_mut() {
            step.output += output;
        }
        self.say(output.lines().map(Line::from))
    }

    fn run(&mut self, seat: Seat, words: &[&str]) -> Done {
        self.prompt(seat, &typed(words))?;
        let mut command = self.lab.command(seat.1);
        command.args(["--as", seat.0]).args(words);
        let status = if self.silent {
            let output = command.output().map_err(broke)?;
            self.relay(&String::from_utf8_lossy(&[output.stderr, output.stdout].concat()))?;
            output.status
        } else {
            command.status().map_err(broke)?
        };
        self.lab.pause(Duration::ZERO)?;
        if status.success() { Ok(()) } else { Err(broke(format!("`{}` failed", typed(words)))) }
    }
}

fn typed(words: &[&str]) -> String {
    let quote = |word: &&str| if word.contains(' ') { format!(" '{word}'") } else { format!(" {word}") };
    format!("gpushare{}", words.iter().map(quote).collect::<String>())
}

//! `gpushare top`. Keys, signals and news from the lab arrive as [`Event`]s, [`App::update`] turns them into new
//! state and [`Order`]s, and `draw` paints that state. Calls are made in `link`, never on this thread.

mod actions;
mod app;
mod draw;
mod form;
mod history;
mod input;
mod lab;
mod limits;
mod link;
mod page;
mod rows;
mod screen;
mod tail;
#[cfg(test)]
mod tests;

use std::{
    io,
    panic::{self, AssertUnwindSafe},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread,
    time::Duration,
};

use app::{App, Event, Order};
use gpushare_api::{Call, Failure, FailureKind, Identity, client::Client};
use link::Link;
pub use rows::View;
use screen::Screen;
use signal_hook::{
    consts::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP},
    iterator::Signals,
};

use crate::{
    events::short_of_resources,
    exit::{Done, Stop, status_of_signal},
    output::clock,
};

/// What a Rust program exits with after a panic.
const PANICKED: u8 = 101;

pub struct Options {
    pub view: View,
    pub filter: String,
    pub has_mouse: bool,
}

/// What the main thread waits for.
enum Wake {
    App(Event),
    Signal(i32),
    TerminalFailed(io::Error),
    Panicked,
}

/// Lets other threads reach the main one.
#[derive(Clone)]
struct Post(SyncSender<Wake>);

impl Post {
    /// False once nobody listens.
    fn send(&self, event: Event) -> bool {
        self.0.send(Wake::App(event)).is_ok()
    }

    /// A thread that panics ends the program, or the screen would go on without its news.
    fn spawn(&self, work: impl FnOnce(&Self) + Send + 'static) -> Result<(), Failure> {
        let post = self.clone();
        let guarded = move || {
            if panic::catch_unwind(AssertUnwindSafe(|| work(&post))).is_err() {
                let _ = post.0.send(Wake::Panicked);
            }
        };
        thread::Builder::new().spawn(guarded).map(drop).map_err(short_of_resources)
    }
}

pub fn run(options: Options, client: &mut Client) -> Done {
    let identity: Identity = client.ask(Call::Identify)?;
    let (sender, wakes) = sync_channel(limits::PENDING_EVENTS);
    let post = Post(sender);
    let mut signals =
        Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT]).map_err(short_of_resources)?;
    post.spawn(move |post| drop(signals.forever().try_for_each(|signal| post.0.send(Wake::Signal(signal)))))?;
    // In this order, so that the terminal is given back before the link waits for its pass to be revoked.
    let mut link = Link::open(client, post.clone())?;
    let mut screen = Screen::open(options.has_mouse).map_err(unusable_terminal)?;
    post.spawn(read_input)?;
    let clock = clock::local();
    let app = App::new(identity, options.view, &options.filter, clock);
    serve(app, &wakes, &mut link, &mut screen)
}

fn read_input(post: &Post) {
    let error = loop {
        match screen::next_input().map(|input| post.send(Event::Input(input))) {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => break error,
        }
    };
    let _ = post.0.send(Wake::TerminalFailed(error));
}

fn serve(mut app: App, wakes: &Receiver<Wake>, link: &mut Link, screen: &mut Screen) -> Done {
    loop {
        screen.show(|buffer| app.drawn = draw::frame(&app, buffer)).map_err(unusable_terminal)?;
        let until_next_second = 1000 - clock::now().millis().rem_euclid(1000) as u64;
        let first = wakes.recv_timeout(Duration::from_millis(until_next_second)).ok();
        app.tick(clock::now());
        for wake in first.into_iter().chain(wakes.try_iter()).take(limits::PENDING_EVENTS) {
            match wake {
                Wake::App(event) => match app.update(event) {
                    Some(Order::Quit) => return Ok(()),
                    Some(Order::Suspend) => screen::ask_to_suspend(),
                    Some(Order::Repaint) => screen.forget(),
                    Some(Order::Ask(serial, errand)) => {
                        if let Err(failure) = link.run(serial, errand) {
                            app.update(Event::Answered(serial, Err(failure)));
                        }
                    }
                    None => {}
                },
                Wake::Signal(SIGTSTP) => screen.suspend(),
                Wake::Signal(SIGCONT) => screen.forget(),
                Wake::Signal(signal) => return Err(Stop::Quietly(status_of_signal(signal))),
                Wake::TerminalFailed(error) => return Err(unusable_terminal(error).into()),
                Wake::Panicked => return Err(Stop::Quietly(PANICKED)),
            }
        }
        link.follow_only(app.followed_log());
    }
}

fn unusable_terminal(error: io::Error) -> Failure {
    FailureKind::Failed
        .because(format!("cannot use the terminal: {error}"), "open another, or use `gpushare status`")
}

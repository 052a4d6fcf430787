//! A blocking client: to the daemon on this machine or, with a saved pass, to any host of the lab.

mod answers;
mod local;
mod saved_pass;

use std::path::PathBuf;

pub use answers::{FromAnswer, unexpected};
use local::Local;
pub use saved_pass::PassFile;

use crate::{
    API_VERSION, Answer, Call, Envelope, Failure, FailureKind, Reply,
    home::Home,
    packed::{Packed, PackedReply},
    remote::Remote,
};

/// Between tries at a daemon that is away.
pub const RETRY: std::time::Duration = std::time::Duration::from_millis(200);

/// A way to a daemon, for what the command line and the web server both do in several calls.
pub trait Asks {
    fn call(&mut self, call: Call) -> Reply;

    fn ask<T: FromAnswer>(&mut self, call: Call) -> Result<T, Failure> {
        T::from_answer(self.call(call)?)
    }
}

impl Asks for Client {
    fn call(&mut self, call: Call) -> Reply {
        Client::call(self, call)
    }
}

/// Whom to ask, and as whom.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// With a folder, nothing outside it is used.
    pub home: Option<PathBuf>,
    pub peer: Option<String>,
    pub as_user: Option<String>,
}

/// Connects at its first call, and again whenever the connection has gone. It never starts a daemon.
pub struct Client {
    target: Target,
    route: Option<Route>,
}

/// Once chosen it is kept, so that a daemon that restarts is waited for and not swapped for another.
enum Route {
    Local(Local),
    Pass { file: PassFile, remote: Option<Box<Remote>> },
}

impl Client {
    pub fn new(target: Target) -> Self {
        Self { target, route: None }
    }

    /// A second client on the same route, for another thread.
    pub fn another(&self) -> Self {
        let route = self.route.as_ref().map(|route| match route {
            Route::Local(local) => Route::Local(local.another()),
            Route::Pass { file, .. } => Route::Pass { file: file.clone(), remote: None },
        });
        Self { target: self.target.clone(), route }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether the calls so far went out with a pass, for want of a daemon on this machine.
    pub fn uses_pass(&self) -> bool {
        matches!(self.route, Some(Route::Pass { .. }))
    }

    /// Has this host answer from now on.
    pub fn set_peer(&mut self, peer: String) {
        self.target.peer = Some(peer);
    }

    /// Whether a command and its environment may be shown to the daemon: it is root's or this account's, or
    /// the lab's own, reached with a pass. Anyone can listen on the socket that users share.
    pub fn may_see_secrets(&mut self) -> Result<bool, Failure> {
        Ok(match Route::chosen(&mut self.route, &self.target)? {
            Route::Local(local) => local.is_roots_or_own(),
            Route::Pass { .. } => true,
        })
    }

    /// Makes a call whose answer has a known type.
    pub fn ask<T: FromAnswer>(&mut self, call: Call) -> Result<T, Failure> {
        T::from_answer(self.call(call)?)
    }

    /// For a list of reservations that is only gone through once.
    pub fn ask_for_list(&mut self, call: Call) -> Result<Packed, Failure> {
        self.exchange(call)?.into_list()
    }

    pub fn call(&mut self, call: Call) -> Reply {
        self.exchange(call)?.unpack()
    }

    fn exchange(&mut self, call: Call) -> Result<PackedReply, Failure> {
        let Target { peer, as_user, .. } = self.target.clone();
        let route = Route::chosen(&mut self.route, &self.target)?;
        let envelope = Envelope { version: API_VERSION, peer, as_user, call };
        match route {
            Route::Local(local) => local.call(&envelope),
            Route::Pass { file, remote } => {
                let connected = match remote {
                    Some(connected) => connected,
                    unset => {
                        unset.insert(Box::new(Remote::connect(&file.load()?, envelope.peer.as_deref())?))
                    }
                };
                let reply = connected.call(&envelope);
                if let Ok(Answer::Status(status)) = &reply {
                    file.refresh_contacts(status);
                }
                Ok(reply.into())
            }
        }
    }
}

impl Route {
    fn chosen<'a>(route: &'a mut Option<Self>, target: &Target) -> Result<&'a mut Self, Failure> {
        Ok(match route {
            Some(route) => route,
            unset => unset.insert(Self::find(target.home.clone().map(Home))?),
        })
    }
    fn find(home: Option<Home>) -> Result<Self, Failure> {
        let no_daemon = match Local::find(home.as_ref()) {
            Ok(local) => return Ok(Self::Local(local)),
            Err(failure) => failure,
        };
        match PassFile::of(home.as_ref()) {
            Ok(file) if file.exists() => Ok(Self::Pass { file, remote: None }),
            _ => Err(no_daemon),
        }
    }
}

/// Whether the failure says nothing about the call itself, so that a later try may well succeed.
pub fn is_passing(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Unreachable | FailureKind::InDoubt)
}

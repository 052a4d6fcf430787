//! The client for a machine with no daemon, which reaches the lab over libp2p with a pass.

mod route;
mod session;

use std::io;

use gpushare_crdt::token::Pass;
use tokio::runtime::{Builder, Runtime};

use crate::{Envelope, Failure, FailureKind, Reply};
use route::Route;
use session::Session;

/// It blocks, so it is not for use inside an async runtime.
pub struct Remote {
    pass: Pass,
    peer: Option<String>,
    /// `None` after a failure, until the next call connects again.
    route: Option<Route>,
    runtime: Runtime,
}

impl Remote {
    /// Connects to `peer`, a host's name or address, or else to the first of the pass's contacts to answer.
    pub fn connect(pass: &Pass, peer: Option<&str>) -> Result<Self, Failure> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| {
            FailureKind::Failed.because(format!("cannot use the network: {error}"), "check `ulimit -n`")
        })?;
        let route = runtime.block_on(route::find(pass, peer))?;
        Ok(Self { pass: pass.clone(), peer: peer.map(Into::into), route: Some(route), runtime })
    }

    /// Connects again first if the connection has been lost. A call is never sent twice.
    pub fn call(&mut self, envelope: &Envelope) -> Reply {
        self.runtime.block_on(async {
            let mut kept = self.route.take();
            if let Some(route) = &mut kept
                && !route.session.is_usable().await
            {
                kept = None;
            }
            let mut route = match kept {
                Some(route) => route,
                None => route::find(&self.pass, self.peer.as_deref()).await?,
            };
            let peer = if self.peer.is_some() { &route.forward_to } else { &envelope.peer };
            let envelope = Envelope { peer: peer.clone(), ..envelope.clone() };
            let reply = route.session.call(&envelope).await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => unreadable(&route.session),
                _ => FailureKind::InDoubt.because(
                    format!("the daemon at {} did not answer", route.session.address),
                    "see `gpushare queue` for whether the command took effect",
                ),
            })?;
            self.route = Some(route);
            reply
        })
    }
}

fn unreadable(session: &Session) -> Failure {
    FailureKind::InDoubt.because(
        format!("cannot read the answer of the daemon at {}", session.address),
        "install the version of gpushare that the lab runs",
    )
}

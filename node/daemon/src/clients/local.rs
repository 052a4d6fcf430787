//! The local socket, where a caller is who the kernel says.

use std::{collections::HashMap, fs::File, sync::Arc, time::Duration};

use gpushare_api::{Failure, FailureKind};
use nix::sys::resource::{Resource, getrlimit};
use tokio::{
    net::{UnixListener, UnixStream, unix::UCred},
    sync::{Semaphore, mpsc},
    time::timeout,
};

use super::{
    Incoming, Origin, conversation,
    names::{Lookup, Names},
};

/// Connections at once, or three quarters of the daemon's descriptors if that is less. One user may have half.
const CONNECTIONS: usize = 4096;
/// Callers past a limit that are being told so. Any more are hung up on.
const REFUSALS: usize = 32;
const NAME_LOOKUP_TIME: Duration = Duration::from_secs(8);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Serves callers for as long as it is polled.
pub async fn serve_local(listener: std::os::unix::net::UnixListener, calls: mpsc::Sender<Incoming>) {
    let listener = match listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener)) {
        Ok(listener) => listener,
        Err(error) => return tracing::error!("cannot serve the local socket: {error}; restart the daemon"),
    };
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize);
    let mut seats = Seats::new(CONNECTIONS.min(descriptors / 4 * 3));
    let refusals = Arc::new(Semaphore::new(REFUSALS));
    let mut names = Names::default();
    // Given up for a moment when descriptors have run out, so that callers can be told.
    let keep_spare = || File::open("/dev/null").ok();
    let (mut failing, mut spare) = (false, keep_spare());
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("cannot accept a client: {error}; trying again");
                }
                drop(spare);
                let failure = FailureKind::Unreachable.because(
                    format!("the daemon can take no connection ({error})"),
                    "try again; if it lasts, root can raise the daemon's limit with `prlimit --nofile`",
                );
                let tell = async {
                    match listener.accept().await {
                        Ok((stream, _)) => conversation::turn_away(stream, failure).await,
                        Err(_) => std::future::pending().await,
                    }
                };
                timeout(PAUSE_AFTER_ERROR, tell).await.ok();
                spare = keep_spare();
                continue;
            }
        };
        failing = false;
        let Ok(caller) = stream.peer_cred() else { continue };
        match seats.take(caller.uid()) {
            Ok(seat) => {
                tokio::spawn(serve(stream, caller, names.of(caller.uid()), seat, calls.clone()));
            }
            Err(failure) => {
                if let Ok(permit) = refusals.clone().try_acquire_owned() {
                    tokio::spawn(async move {
                        conversation::turn_away(stream, failure).await;
                        drop(permit);
                    });
                }
            }
        }
    }
}

async fn serve(stream: UnixStream, caller: UCred, name: Lookup, _seat: Seat, calls: mpsc::Sender<Incoming>) {
    let uid = caller.uid();
    let Ok(Some(user)) = timeout(NAME_LOOKUP_TIME, name).await else {
        let failure = FailureKind::Unreachable.because(
            format!("this host's name service does not say who user {uid} is"),
            format!("try again once `getent passwd {uid}` answers"),
        );
        return conversation::turn_away(stream, failure).await;
    };
    let pid = caller.pid().and_then(|pid| u32::try_from(pid).ok()).filter(|&pid| pid != 0);
    conversation::serve(stream, Origin::Local { user, uid, pid }, calls).await;
}

/// A connection counts against its user for as long as it holds one of these.
type Seat = Arc<()>;

struct Seats {
    total: usize,
    by_user: HashMap<u32, Seat>,
}

impl Seats {
    fn new(total: usize) -> Self {
        Self { total, by_user: HashMap::new() }
    }

    fn take(&mut self, uid: u32) -> Result<Seat, Failure> {
        let taken = |seat: &Seat| Arc::strong_count(seat) - 1;
        self.by_user.retain(|_, seat| taken(seat) > 0);
        let full = |who, limit| {
            FailureKind::Limit.because(
                format!("{who} {limit} connections to the daemon, which is the most allowed"),
                "try again when some gpushare commands have ended",
            )
        };
        if self.by_user.get(&uid).map_or(0, taken) >= self.total / 2 {
            Err(full("you have", self.total / 2))
        } else if self.by_user.values().map(taken).sum::<usize>() >= self.total {
            Err(full("this host's users have", self.total))
        } else {
            Ok(self.by_user.entry(uid).or_default().clone())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_cannot_take_every_seat() {
        let mut seats = Seats::new(4);
        let mut held: Vec<_> = [1, 1, 2].map(|uid| seats.take(uid).unwrap()).into();
        assert!(seats.take(1).unwrap_err().cause.starts_with("you have 2"));
        held.push(seats.take(3).unwrap());
        assert!(seats.take(4).unwrap_err().cause.starts_with("this host's users have 4"));
        held.remove(0);
        assert!(seats.take(1).is_ok());
    }
}

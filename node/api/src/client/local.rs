//! The daemon's socket: one line of JSON out, one line of JSON back.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{getsockopt, sockopt::PeerCredentials},
    unistd::geteuid,
};

use crate::{
    Envelope, Failure, FailureKind, LONGEST_CALL_SECONDS,
    home::{Home, connect_shared},
    packed::{PackedReply, PackedWelcome},
};

const PATIENCE: Duration = Duration::from_secs(LONGEST_CALL_SECONDS + 3);
/// The daemon closes idle connections. One that was idle for longer than this might be closed under a call.
const REUSE_WITHIN: Duration = Duration::from_secs(1);
const REPLY_BYTES: u64 = 256 * 1024 * 1024;

#[derive(Clone)]
enum Socket {
    In(Home),
    Shared,
}

impl Socket {
    fn connect(&self) -> io::Result<UnixStream> {
        match self {
            Self::In(home) => home.connect_within(PATIENCE),
            Self::Shared => connect_shared(PATIENCE),
        }
    }

    fn failure(&self, error: &io::Error) -> Failure {
        let place = match self {
            Self::In(home) => format!("in {}", home.0.display()),
            Self::Shared => "on this machine".into(),
        };
        let last_failure = || match self {
            Self::In(home) => home.last_failure(),
            Self::Shared => Home::system().last_failure().or_else(|| Home::usual().last_failure()),
        };
        if is_absent(error)
            && let Some(Failure { kind, cause, next_step, .. }) = last_failure()
        {
            // One that its lab turns away would only end again.
            let again = if kind == FailureKind::Forbidden { "" } else { " (`gpushare up` starts it again)" };
            FailureKind::Unreachable.because(
                format!("no gpushare daemon is running {place}, and the last one ended because {cause}"),
                next_step + again,
            )
        } else if is_absent(error) {
            FailureKind::Unreachable.because(
                format!("no gpushare daemon is running {place}"),
                "start one with `gpushare up`, or on a laptop paste the line that `gpushare login` \
                 prints on a lab host",
            )
        } else if is_timeout(error) {
            frozen()
        } else {
            FailureKind::Unreachable.because(
                format!("cannot reach the daemon {place}: {error}"),
                "check that the folder is a daemon's, and that you may open it",
            )
        }
    }
}

pub(super) struct Local {
    socket: Socket,
    /// An open connection, and when it was last used.
    open: Option<(UnixStream, Instant)>,
    patience: Duration,
    /// The account that listened at first. Another that takes the socket over later is told nothing.
    daemon_uid: u32,
}

impl Local {
    /// Connects to the daemon in `home` or, without one, to the first that runs in a usual place.
    pub fn find(home: Option<&Home>) -> Result<Self, Failure> {
        if let Some(home) = home {
            let socket = Socket::In(home.clone());
            return Self::open(&socket).map_err(|error| socket.failure(&error));
        }
        let places: [fn() -> Socket; 3] =
            [|| Socket::In(Home::system()), || Socket::In(Home::usual()), || Socket::Shared];
        let mut obstacle = None;
        for socket in places.iter().map(|place| place()) {
            match Self::open(&socket) {
                Ok(local) => return Ok(local),
                Err(error) if is_absent(&error) => {}
                Err(error) if is_timeout(&error) => return Err(frozen()),
                Err(error) => obstacle = obstacle.or_else(|| Some(socket.failure(&error))),
            }
        }
        Err(obstacle.unwrap_or_else(|| Socket::Shared.failure(&ErrorKind::NotFound.into())))
    }

    fn open(socket: &Socket) -> io::Result<Self> {
        let stream = socket.connect()?;
        let daemon_uid = uid_of(&stream)?;
        Ok(Self {
            socket: socket.clone(),
            open: Some((stream, Instant::now())),
            patience: PATIENCE,
            daemon_uid,
        })
    }

    pub fn another(&self) -> Self {
        Self { socket: self.socket.clone(), open: None, ..*self }
    }

    pub fn is_roots_or_own(&self) -> bool {
        // Root can name any folder, and means the daemon in it.
        let was_named_by_root = geteuid().is_root() && matches!(self.socket, Socket::In(_));
        self.daemon_uid == 0 || self.daemon_uid == geteuid().as_raw() || was_named_by_root
    }

    fn reconnect(&self) -> io::Result<UnixStream> {
        let stream = self.socket.connect()?;
        match uid_of(&stream)? {
            uid if uid == self.daemon_uid || uid == 0 => Ok(stream),
            _ => Err(io::Error::other("another account listens there now")),
        }
    }

    pub fn call(&mut self, envelope: &Envelope) -> Result<PackedReply, Failure> {
        let mut line =
            serde_json::to_vec(&PackedWelcome { envelope, packed: true }).expect("an envelope is plain data");
        line.push(b'\n');
        let mut stream = match self.open.take() {
            Some((stream, used)) if used.elapsed() < REUSE_WITHIN && is_quiet(&stream) => stream,
            _ => self.reconnect().map_err(|error| self.socket.failure(&error))?,
        };
        let sent = stream.set_write_timeout(Some(self.patience)).and_then(|()| stream.write_all(&line));
        let answer = match &sent {
            Err(error) if is_timeout(error) => return Err(frozen()),
            // A daemon that turns a caller away may say why and close before the call is written.
            _ => read_line(&stream, self.patience),
        };
        let answer =
            answer.map_err(|error| unanswered(&error, sent.is_ok() && envelope.call.changes_something()))?;
        self.open = Some((stream, Instant::now()));
        serde_json::from_slice(&answer).map_err(|error| {
            FailureKind::Failed.because(
                format!("the daemon's answer makes no sense to this version of gpushare ({error})"),
                "use the same version as the daemon",
            )
        })
    }
}

fn uid_of(stream: &UnixStream) -> io::Result<u32> {
    Ok(getsockopt(stream, PeerCredentials)?.uid())
}

fn read_line(stream: &UnixStream, patience: Duration) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(Some(patience))?;
    let mut line = Vec::new();
    BufReader::with_capacity(64 * 1024, stream.take(REPLY_BYTES)).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// Between calls, anything to read means that the daemon has closed its end.
fn is_quiet(stream: &UnixStream) -> bool {
    poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn frozen() -> Failure {
    FailureKind::Unreachable.because(
        format!("the daemon did not answer within {} s", PATIENCE.as_secs()),
        "it may be suspended or stuck, so look at its log or restart it",
    )
}

fn unanswered(error: &io::Error, may_have_changed: bool) -> Failure {
    let failure = if is_timeout(error) {
        frozen()
    } else {
        FailureKind::Unreachable
            .because("the daemon went away before it answered", "check that it is running, and try again")
    };
    if !may_have_changed {
        return failure;
    }
    FailureKind::InDoubt.because(
        format!("{}, so this may or may not have been done", failure.cause),
        "once it answers again, check (with `gpushare queue`, say) before you repeat it",
    )
}

#[cfg(test)]
mod tests {
    use std::{os::unix::net::UnixListener, thread};

    use super::*;
    use crate::{Answer, Call, Reply};

    fn listening() -> (tempfile::TempDir, UnixListener, Local) {
        let folder = tempfile::tempdir().unwrap();
        let home = Home(folder.path().into());
        let listener = home.bind().unwrap();
        (folder, listener, Local::find(Some(&home)).unwrap())
    }

    /// Takes one connection and one call, writes `answer`, and closes.
    fn serve_once(listener: &UnixListener, answer: &str) {
        let (mut stream, _) = listener.accept().unwrap();
        while read_line(&stream, PATIENCE).is_err() {
            stream = listener.accept().unwrap().0;
        }
        stream.write_all(answer.as_bytes()).unwrap();
    }

    fn exchange(local: &mut Local, listener: &UnixListener, call: Call, answer: &str) -> Reply {
        thread::scope(|scope| {
            scope.spawn(|| serve_once(listener, answer));
            local.call(&call.into())?.unpack()
        })
    }

    fn release() -> Call {
        Call::Release { id: "last".into() }
    }

    #[test]
    fn a_connection_that_the_daemon_closed_is_replaced() {
        let (_folder, listener, mut local) = listening();
        for _ in 0..2 {
            assert_eq!(exchange(&mut local, &listener, release(), "{\"Ok\":\"done\"}\n"), Ok(Answer::Done));
        }
    }

    #[test]
    fn a_lost_answer_is_in_doubt_only_if_the_call_changes_something() {
        let (_folder, listener, mut local) = listening();
        let mut kind = |call, answer| exchange(&mut local, &listener, call, answer).unwrap_err().kind;
        assert_eq!(kind(release(), ""), FailureKind::InDoubt);
        assert_eq!(kind(release(), "{\"Ok\":"), FailureKind::InDoubt);
        assert_eq!(kind(Call::Status, ""), FailureKind::Unreachable);
        assert_eq!(kind(Call::Status, "nonsense\n"), FailureKind::Failed);
    }

    #[test]
    fn a_frozen_daemon_is_given_up_on() {
        let (_folder, _listener, mut local) = listening();
        local.patience = Duration::from_millis(20);
        assert_eq!(local.call(&Call::Status.into()).err(), Some(frozen()));
        assert_eq!(local.call(&release().into()).err().unwrap().kind, FailureKind::InDoubt);
    }
}

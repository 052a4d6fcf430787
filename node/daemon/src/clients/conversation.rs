//! Calls and replies on one connection.

use std::time::Duration;

use gpushare_api::{API_VERSION, Envelope, Failure, FailureKind, Reply, packed::PackedReply};
use gpushare_runner::files::to_line;
use serde::Deserialize;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Incoming, Origin, Who};
use crate::shares::Shares;

/// One call. The largest real ones, a job at the limit or a piece of a snapshot, are about half of this.
const CALL_BYTES: usize = 1024 * 1024;
/// What one caller's calls and unread answers may take up together. Small ones are not counted.
const HELD_BYTES: usize = 128 * 1024 * 1024;
const SMALL_BYTES: usize = 16 * 1024;
static ROOM: Shares<Who> = Shares::of_size(HELD_BYTES);
/// How long a client may take to send its next call, or to read a reply.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// How long a client that is turned away has to finish writing.
const LINGER_TIME: Duration = Duration::from_secs(1);
/// How much of a parser's complaint, which may quote the call, is sent back.
const COMPLAINT_CHARS: usize = 120;

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    origin: Origin,
    calls: mpsc::Sender<Incoming>,
) {
    let mut stream = BufReader::with_capacity(1024, stream);
    let room = ROOM.of(origin.who());
    loop {
        let mut line = Vec::new();
        let read = async {
            (&mut stream).take(SMALL_BYTES as u64).read_until(b'\n', &mut line).await.ok()?;
            if line.len() < SMALL_BYTES || line.ends_with(b"\n") {
                return (!line.is_empty()).then_some(None);
            }
            let held = room.acquire_many(CALL_BYTES as u32).await.ok()?;
            (&mut stream)
                .take((CALL_BYTES + 1 - SMALL_BYTES) as u64)
                .read_until(b'\n', &mut line)
                .await
                .ok()?;
            Some(Some(held))
        };
        let Ok(Some(held)) = timeout(IDLE_TIME, read).await else { return };
        if line.len() > CALL_BYTES {
            let cause = format!("that call is longer than {} KiB", CALL_BYTES / 1024);
            return turn_away(stream, FailureKind::Limit.because(cause, "send less at once")).await;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let parsed = parse(text);
        drop(line);
        let is_question = parsed.as_ref().is_ok_and(|(envelope, _)| !envelope.call.changes_something());
        let (reply, is_packed) = match parsed {
            Ok((envelope, is_packed)) => {
                let (reply, answered) = oneshot::channel();
                if calls.send(Incoming { origin: origin.clone(), envelope, reply }).await.is_err() {
                    return;
                }
                let Ok(reply) = answered.await else { return };
                (reply, is_packed)
            }
            Err(failure) => (Err(failure), false),
        };
        drop(held);
        let mut line = if is_packed { to_line(&PackedReply::pack(reply)) } else { into_line(reply) };
        // What was done is always told, and that is short.
        let size = line.as_ref().map_or(0, Vec::len).min(HELD_BYTES);
        let held = (is_question && size > SMALL_BYTES).then(|| room.try_acquire_many(size as u32));
        if let Some(Err(_)) = held {
            let cause = format!("your other commands have {} MiB of answers yet to read", HELD_BYTES >> 20);
            line = into_line(Err(FailureKind::Limit.because(cause, "try again when some have ended")));
        }
        let Ok(Ok(())) = timeout(IDLE_TIME, write(&mut stream, line)).await else { return };
    }
}

/// Takes the reply, so that a large one is freed before a slow client has read its line.
fn into_line(reply: Reply) -> io::Result<Vec<u8>> {
    to_line(&reply)
}

/// Says why and hangs up, but not at once: a client that is still writing would see only a broken pipe.
pub async fn turn_away(mut stream: impl AsyncRead + AsyncWrite + Unpin, why: Failure) {
    let _gone_either_way = timeout(LINGER_TIME, async {
        write(&mut stream, into_line(Err(why))).await?;
        stream.shutdown().await?;
        io::copy(&mut stream, &mut io::sink()).await
    })
    .await;
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), line: io::Result<Vec<u8>>) -> io::Result<()> {
    stream.write_all(&line?).await?;
    stream.flush().await
}

/// Also gives whether the client reads a packed reply.
fn parse(line: &[u8]) -> Result<(Envelope, bool), Failure> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
        #[serde(default)]
        packed: bool,
    }

    let complaint = |error: serde_json::Error| {
        let text = error.to_string();
        let unwanted = text.find(", expected one of").unwrap_or(text.len());
        text[..unwanted].chars().take(COMPLAINT_CHARS).collect::<String>()
    };
    let Versioned { version, packed } = serde_json::from_slice(line).map_err(|error| {
        FailureKind::Invalid.because(
            format!("that is not a call: {}", complaint(error)),
            format!(r#"send one line of UTF-8 JSON, such as {{"version":{API_VERSION},"call":"status"}}"#),
        )
    })?;
    if version > API_VERSION.into() {
        return Err(FailureKind::Failed.because(
            format!("this client speaks version {version} of the API, and the daemon only {API_VERSION}"),
            "upgrade gpushare on that host and restart its daemon",
        ));
    }
    serde_json::from_slice(line).map(|envelope| (envelope, packed)).map_err(|error| {
        FailureKind::Invalid.because(
            format!("the daemon does not understand that call: {}", complaint(error)),
            "if the client is newer than the daemon, upgrade gpushare on that host and restart its daemon",
        )
    })
}

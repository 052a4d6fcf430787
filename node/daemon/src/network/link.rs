//! Frames on one stream: four bytes of length, big-endian, then that many. An empty frame is a keep-alive.

use std::{convert::Infallible, io, sync::Arc};

use futures::{
    AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
    io::{BufReader, BufWriter},
};
use gpushare_crdt::HostId;
use libp2p::{Stream, swarm::ConnectionId};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::{Instant, timeout},
};

use super::{
    Event, Roster, limits,
    outbox::{Outbox, Queued},
};

pub struct Link {
    pub peer: HostId,
    pub outbox: Outbox,
    pub roster: watch::Receiver<Roster>,
    pub events: mpsc::Sender<Event>,
    pub stalls: Stalls,
}

/// Where a link says that it has stalled (`true`), or that it flows again.
pub struct Stalls {
    pub connection: ConnectionId,
    pub reports: mpsc::UnboundedSender<(ConnectionId, bool)>,
}

impl Stalls {
    fn report(&self, is_stalled: bool) {
        let _nobody_listens_while_stopping = self.reports.send((self.connection, is_stalled));
    }
}

impl Link {
    /// Carries frames both ways until that fails, and says why.
    pub async fn run(self, stream: Stream) -> io::Error {
        let (reader, writer) = stream.split();
        let gate =
            Gate { peer: self.peer, roster: self.roster, paid_until: Instant::now(), had_grace: false };
        tokio::select! {
            biased;
            Ok(()) = self.outbox.overflowed => io::Error::other("it does not keep up with what is sent to it"),
            Err(error) = write_frames(BufWriter::new(writer), self.outbox.frames) => error,
            Err(error) = read_frames(BufReader::new(reader), gate, self.events, self.stalls) => error,
        }
    }
}

async fn write_frames(
    mut writer: impl AsyncWrite + Unpin,
    mut frames: mpsc::UnboundedReceiver<Queued>,
) -> io::Result<Infallible> {
    loop {
        let queued = match timeout(limits::KEEP_ALIVE, frames.recv()).await {
            Ok(queued) => Some(queued.ok_or(io::ErrorKind::BrokenPipe)?),
            Err(_idle) => None,
        };
        let frame = queued.as_ref().map_or(&[][..], |(frame, _)| frame);
        writer.write_all(&(frame.len() as u32).to_be_bytes()).await?;
        writer.write_all(frame).await?;
        if frames.is_empty() {
            writer.flush().await?;
        }
    }
}

async fn read_frames(
    mut reader: impl AsyncRead + Unpin,
    mut gate: Gate,
    events: mpsc::Sender<Event>,
    stalls: Stalls,
) -> io::Result<Infallible> {
    let read_ahead = Arc::new(Semaphore::new(limits::READ_AHEAD_BYTES));
    loop {
        let mut length = [0; 4];
        fill(&mut reader, &mut length, &stalls).await?;
        let mut length = u32::from_be_bytes(length) as usize;
        if length > limits::FRAME_BYTES {
            return Err(io::Error::other(format!("it announced a frame of {length} bytes")));
        }
        if length > 0 && gate.admits(length).await {
            let counted = length.clamp(limits::LEAST_FRAME_BYTES, limits::READ_AHEAD_BYTES) as u32;
            let room = read_ahead.clone().acquire_many_owned(counted).await.map_err(io::Error::other)?;
            let mut bytes = vec![0; length];
            fill(&mut reader, &mut bytes, &stalls).await?;
            events
                .send(Event::Frame { from: gate.peer, bytes, room })
                .await
                .or(Err(io::ErrorKind::BrokenPipe))?;
            continue;
        }
        while length > 0 {
            let mut dropped = vec![0; length.min(limits::STRANGER_FRAME_BYTES)];
            fill(&mut reader, &mut dropped, &stalls).await?;
            length -= dropped.len();
        }
        // A flood of frames that go nowhere must not keep the daemon's one thread to itself.
        tokio::task::coop::consume_budget().await;
    }
}

/// Like `read_exact`, but it minds silence rather than the whole time, so a large frame can cross a slow link.
async fn fill(
    reader: &mut (impl AsyncRead + Unpin),
    mut buffer: &mut [u8],
    stalls: &Stalls,
) -> io::Result<()> {
    while !buffer.is_empty() {
        let mut read = timeout(limits::STALL, reader.read(buffer)).await;
        if read.is_err() {
            stalls.report(true);
            read = timeout(limits::SILENCE - limits::STALL, reader.read(buffer)).await;
            stalls.report(false);
        }
        match read {
            Err(_) => return Err(io::Error::other("it has gone silent")),
            Ok(Ok(0)) => return Err(io::Error::other("it hung up")),
            Ok(count) => buffer = &mut buffer[count?..],
        }
    }
    Ok(())
}

/// Lets in all of a member's frames, and a few small ones of a stranger's.
struct Gate {
    peer: HostId,
    roster: watch::Receiver<Roster>,
    /// When the frames let in so far would have ended, had they come at the steady rate.
    paid_until: Instant,
    had_grace: bool,
}

impl Gate {
    async fn admits(&mut self, length: usize) -> bool {
        let peer = self.peer;
        let is_member = move |roster: &Roster| roster.members.contains_key(&peer);
        if is_member(&self.roster.borrow()) {
            return true;
        }
        let now = Instant::now();
        let paid_until = self.paid_until.max(now) + limits::STRANGER_FRAME_INTERVAL;
        let within_rate = paid_until <= now + limits::STRANGER_FRAME_INTERVAL * limits::STRANGER_BURST;
        if within_rate && length <= limits::STRANGER_FRAME_BYTES {
            self.paid_until = paid_until;
            return true;
        }
        !std::mem::replace(&mut self.had_grace, true)
            && matches!(timeout(limits::STRANGER_GRACE, self.roster.wait_for(is_member)).await, Ok(Ok(_)))
    }
}

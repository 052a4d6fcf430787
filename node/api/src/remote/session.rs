//! One connection from a laptop to one host.

use std::{io, net::SocketAddr, time::Duration};

use futures::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, StreamExt, io::BufReader};
use gpushare_crdt::{HostId, SecretKey};
use libp2p::{Stream, Swarm, swarm::SwarmEvent};
use tokio::time::{Instant, timeout};

use crate::{
    Envelope, LONGEST_CALL_SECONDS, Reply,
    p2p::{self, CLIENT_PROTOCOL, Patience, Streams},
};

const PATIENCE: Patience = Patience { connect: Duration::from_secs(5), total: Duration::from_secs(10) };
/// The longest wait for the next bytes of an answer.
const ANSWER_TIME: Duration = Duration::from_secs(LONGEST_CALL_SECONDS + 8);
const ANSWER_BYTES: usize = 64 * 1024 * 1024;
/// Well below the time after which a host hangs up on an idle client.
const REUSE_TIME: Duration = Duration::from_secs(30);

pub struct Session {
    /// The key that the other end proved that it holds.
    pub host: HostId,
    pub address: SocketAddr,
    stream: BufReader<Stream>,
    last_used: Instant,
    /// Dropping it closes the connection.
    _swarm: Swarm<Streams>,
}

impl Session {
    /// Connects to whatever listens at `address`, and sends it no call. The caller checks who it is.
    pub async fn open(key: &SecretKey, address: SocketAddr) -> Option<Self> {
        let mut swarm = p2p::swarm(key, PATIENCE, |_| Streams::new(CLIENT_PROTOCOL, &[]));
        swarm.dial(p2p::multiaddr(address)).ok()?;
        let mut host = None;
        loop {
            match swarm.next().await? {
                SwarmEvent::ConnectionEstablished { peer_id, .. } => host = p2p::public_key(peer_id),
                SwarmEvent::Behaviour(opened) => {
                    let stream = BufReader::new(opened.stream?);
                    return Some(Self {
                        host: host?,
                        address,
                        stream,
                        last_used: Instant::now(),
                        _swarm: swarm,
                    });
                }
                SwarmEvent::OutgoingConnectionError { .. } | SwarmEvent::ConnectionClosed { .. } => {
                    return None;
                }
                _ => {}
            }
        }
    }

    /// Whether a call can still go out here. Finding that out afterwards would leave the call in doubt.
    pub async fn is_usable(&mut self) -> bool {
        // The runtime stands still between calls, so it needs a moment to see that the host has hung up.
        self.last_used.elapsed() < REUSE_TIME
            && timeout(Duration::from_millis(1), self.stream.fill_buf()).await.is_err()
    }

    pub async fn call(&mut self, envelope: &Envelope) -> io::Result<Reply> {
        let mut line = serde_json::to_vec(envelope)?;
        line.push(b'\n');
        timeout(ANSWER_TIME, self.stream.write_all(&line)).await??;
        timeout(ANSWER_TIME, self.stream.flush()).await??;

        let (mut answer, mut chunk) = (Vec::new(), [0; 16 * 1024]);
        while !answer.ends_with(b"\n") {
            match timeout(ANSWER_TIME, self.stream.read(&mut chunk)).await?? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count if answer.len() + count > ANSWER_BYTES => return Err(io::ErrorKind::InvalidData.into()),
                count => answer.extend(&chunk[..count]),
            }
        }
        self.last_used = Instant::now();
        serde_json::from_slice(&answer).map_err(|_| io::ErrorKind::InvalidData.into())
    }
}

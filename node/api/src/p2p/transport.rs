//! TCP with noise and yamux.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use gpushare_crdt::SecretKey;
use libp2p::{
    PeerId, Swarm, Transport,
    core::{
        muxing::{StreamMuxer, StreamMuxerBox, StreamMuxerEvent, StreamMuxerExt},
        transport::timeout::TransportTimeout,
        upgrade::Version,
    },
    noise,
    swarm::{self, NetworkBehaviour},
    tcp, yamux,
};

/// An honest peer opens one. Each starts with a window of 256 KiB, which yamux widens while it is read quickly.
const STREAMS_PER_CONNECTION: usize = 4;
/// How long a connection with no stream stays open.
const UNUSED_CONNECTION: Duration = Duration::from_secs(10);

/// How long setting up a connection may take.
pub struct Patience {
    /// For TCP alone.
    pub connect: Duration,
    /// For TCP and the handshakes together.
    pub total: Duration,
}

/// A swarm whose connections run as tasks on the current tokio runtime.
pub fn swarm<B: NetworkBehaviour>(
    key: &SecretKey,
    patience: Patience,
    behaviour: impl FnOnce(PeerId) -> B,
) -> Swarm<B> {
    let keypair = super::keypair(key);
    let mut yamux = yamux::Config::default();
    yamux.set_max_num_streams(STREAMS_PER_CONNECTION);
    let tcp = tcp::tokio::Transport::new(tcp::Config::new());
    let transport = TransportTimeout::with_outgoing_timeout(tcp, patience.connect)
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(&keypair).expect("an ed25519 key can always sign"))
        .multiplex(yamux)
        .timeout(patience.total)
        .map(|(peer, muxer), _| (peer, StreamMuxerBox::new(ClosesAtOnce(muxer))))
        .boxed();
    let me = keypair.public().to_peer_id();
    let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(UNUSED_CONNECTION);
    Swarm::new(transport, behaviour(me), me, config)
}

/// Closes by dropping the socket. Yamux would first flush, which takes for ever if the peer does not read.
struct ClosesAtOnce<M>(M);

impl<M: StreamMuxer + Unpin> StreamMuxer for ClosesAtOnce<M> {
    type Substream = M::Substream;
    type Error = M::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<M::Substream, M::Error>> {
        self.0.poll_inbound_unpin(cx)
    }

    fn poll_outbound(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<M::Substream, M::Error>> {
        self.0.poll_outbound_unpin(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Result<StreamMuxerEvent, M::Error>> {
        self.0.poll_unpin(cx)
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context) -> Poll<Result<(), M::Error>> {
        Poll::Ready(Ok(()))
    }
}

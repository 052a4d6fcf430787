//! A behaviour that only hands out negotiated streams.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::{Ready, ready},
    task::{Context, Poll},
};

use libp2p::{
    InboundUpgrade, Multiaddr, PeerId, Stream, StreamProtocol,
    core::{Endpoint, UpgradeInfo, transport::PortUse, upgrade::ReadyUpgrade},
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, SubstreamProtocol, ToSwarm, handler::ConnectionEvent,
    },
};

/// Opens one stream on every connection that it dials, and accepts streams on the others.
pub struct Streams {
    opens: StreamProtocol,
    accepts: Accepts,
    opened: VecDeque<Opened>,
}

#[derive(Debug)]
pub struct Opened {
    pub connection: ConnectionId,
    pub protocol: StreamProtocol,
    /// `None` if the other end would not take the stream that we opened.
    pub stream: Option<Stream>,
}

impl Streams {
    pub fn new(opens: StreamProtocol, accepts: &'static [StreamProtocol]) -> Self {
        Self { opens, accepts: Accepts(accepts), opened: VecDeque::new() }
    }

    fn handler(&self, connection: ConnectionId, dialled: bool) -> Handler {
        Handler {
            connection,
            opens: self.opens.clone(),
            must_open: dialled,
            accepts: if dialled { Accepts(&[]) } else { self.accepts },
            opened: VecDeque::new(),
        }
    }
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Opened;

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.handler(connection, false))
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.handler(connection, true))
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, opened: Opened) {
        self.opened.push_back(opened);
    }

    fn poll(&mut self, _: &mut Context) -> Poll<ToSwarm<Opened, Infallible>> {
        self.opened.pop_front().map_or(Poll::Pending, |opened| Poll::Ready(ToSwarm::GenerateEvent(opened)))
    }
}

pub struct Handler {
    connection: ConnectionId,
    opens: StreamProtocol,
    must_open: bool,
    accepts: Accepts,
    opened: VecDeque<Opened>,
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Opened;
    type InboundProtocol = Accepts;
    type OutboundProtocol = ReadyUpgrade<StreamProtocol>;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = ();

    fn listen_protocol(&self) -> SubstreamProtocol<Accepts> {
        SubstreamProtocol::new(self.accepts, ())
    }

    fn poll(&mut self, _: &mut Context) -> Poll<ConnectionHandlerEvent<Self::OutboundProtocol, (), Opened>> {
        if std::mem::take(&mut self.must_open) {
            let protocol = SubstreamProtocol::new(ReadyUpgrade::new(self.opens.clone()), ());
            return Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
        }
        self.opened
            .pop_front()
            .map(ConnectionHandlerEvent::NotifyBehaviour)
            .map_or(Poll::Pending, Poll::Ready)
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Accepts, Self::OutboundProtocol>) {
        let (protocol, stream) = match event {
            ConnectionEvent::FullyNegotiatedInbound(inbound) => {
                (inbound.protocol.0, Some(inbound.protocol.1))
            }
            ConnectionEvent::FullyNegotiatedOutbound(outbound) => {
                (self.opens.clone(), Some(outbound.protocol))
            }
            ConnectionEvent::DialUpgradeError(_) => (self.opens.clone(), None),
            _ => return,
        };
        self.opened.push_back(Opened { connection: self.connection, protocol, stream });
    }
}

/// Takes a stream for any of these protocols, and says which it was.
#[derive(Clone, Copy)]
pub struct Accepts(&'static [StreamProtocol]);

impl UpgradeInfo for Accepts {
    type Info = StreamProtocol;
    type InfoIter = std::iter::Cloned<std::slice::Iter<'static, StreamProtocol>>;

    fn protocol_info(&self) -> Self::InfoIter {
        self.0.iter().cloned()
    }
}

impl InboundUpgrade<Stream> for Accepts {
    type Output = (StreamProtocol, Stream);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: Stream, protocol: StreamProtocol) -> Self::Future {
        ready(Ok((protocol, stream)))
    }
}

//! Listening, and serving each connection.

use std::{
    io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    path::Path,
    sync::Arc,
    thread::JoinHandle,
    time::Duration,
};

use axum::{Router, http::Request, middleware};
use gpushare_api::{Failure, FailureKind};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Builder,
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::{
    Lab, Settings, api,
    counting::Places,
    guard::{self, Guard},
    limits, metrics, page,
};

/// After a failure to accept, which is a lack of descriptors and would repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);
const TLS_HANDSHAKE: u8 = 0x16;
const NEEDS_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nUse https:// on this port.\n";

/// Where a request comes from, for limits. `None` for loopback, which all of this machine's users and a proxy share.
#[derive(Clone, Copy)]
pub struct Sender(pub Option<IpAddr>);

impl Sender {
    fn at(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            address if address.is_loopback() => None,
            // One machine has a whole /64 to choose from.
            IpAddr::V6(address) => Some(Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into()),
            address => Some(address),
        })
    }
}

/// One whose settings are good and whose port is taken, and that does not serve yet.
pub struct Server {
    settings: Settings,
    listener: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    public_url: Option<Url>,
}

/// Dropping it closes the port and every connection.
pub struct Serving(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

impl Server {
    /// It writes nothing. Relative paths are from `folder`.
    pub fn bind(settings: Settings, folder: &Path) -> Result<Self, Failure> {
        Self::bind_at(settings.address()?, settings, folder)
    }

    /// For keeping the port that an earlier server got when any would do.
    pub fn bind_at(address: SocketAddr, settings: Settings, folder: &Path) -> Result<Self, Failure> {
        let (public_url, tls) = (settings.public_url()?, settings.tls(folder)?);
        settings.check(folder)?;
        let bound = listen(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            FailureKind::Failed.because(
                format!("the web page cannot be served on {address} ({error})"),
                "see whether a daemon runs already, or give another address with `--web` or as `listen`",
            )
        })?;
        Ok(Self { settings, listener, address, tls, public_url })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where people find the page, with no slash at its end.
    pub fn url(&self) -> String {
        let scheme = self.scheme();
        match &self.public_url {
            Some(url) => url.origin().ascii_serialization(),
            None if self.address.ip().is_unspecified() => {
                let name = nix::unistd::gethostname().unwrap_or_default();
                format!("{scheme}://{}:{}", name.display(), self.address.port())
            }
            None => format!("{scheme}://{}", self.address),
        }
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// On a thread of its own, nothing that a client does delays the daemon's.
    pub fn start(self, lab: Lab, host: String) -> Result<Serving, Failure> {
        let (url, socket) = (self.url(), format!("{}://{}", self.scheme(), self.address));
        let behind = if url == socket { String::new() } else { format!(", and served on {socket}") };
        tracing::info!("the web page is at {url}{behind}");
        let Self { settings, listener, tls, public_url, .. } = self;
        let guard = Arc::new(Guard { has_tls: tls.is_some(), public_url });
        let lab = lab.admitting_visitors(!settings.sign_in_to_look);
        let routes = api::routes(lab.clone(), host, settings)
            .merge(metrics::routes(lab))
            .merge(page::routes())
            .fallback(api::no_such_route)
            .method_not_allowed_fallback(api::no_such_method)
            .layer(middleware::from_fn_with_state(guard, guard::protect));
        let start = || {
            let builder = std::thread::Builder::new().name("web".into());
            let runtime = Builder::new_current_thread().enable_all().thread_name("web").build()?;
            let listener = {
                let _within = runtime.enter();
                TcpListener::from_std(listener)?
            };
            let (stop, stopped) = oneshot::channel();
            let thread = builder.spawn(move || {
                runtime.block_on(async {
                    tokio::select! {
                        () = accept(listener, tls, routes) => {}
                        _ = stopped => {}
                    }
                });
                runtime.shutdown_background();
            })?;
            Ok(Serving(Some((stop, thread))))
        };
        start().map_err(|error: io::Error| {
            FailureKind::Failed.because(format!("the web server cannot start ({error})"), "check `ulimit -a`")
        })
    }
}

/// Connections inherit these options, so the kernel drops clients that stop reading or vanish.
fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    setsockopt(&listener, sockopt::TcpNoDelay, &true)?;
    setsockopt(&listener, sockopt::KeepAlive, &true)?;
    setsockopt(&listener, sockopt::TcpKeepIdle, &(limits::STALL_TIME.as_secs() as u32 / 2))?;
    setsockopt(&listener, sockopt::TcpUserTimeout, &(limits::STALL_TIME.as_millis() as u32))?;
    Ok(listener)
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router) {
    let places = Places::new(limits::CONNECTIONS);
    loop {
        let Ok((stream, from)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let sender = Sender::at(from.ip());
        let Some(place) = places.take(sender.0) else { continue };
        let (tls, routes) = (tls.clone(), routes.clone());
        tokio::spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return converse(stream, sender, routes).await };
            if let Ok(Ok(stream)) = timeout(limits::HEAD_TIME, secure(stream, tls)).await {
                converse(stream, sender, routes).await;
            }
        });
    }
}

async fn secure(
    mut stream: TcpStream,
    tls: TlsAcceptor,
) -> io::Result<tokio_rustls::server::TlsStream<TcpStream>> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        return tls.accept(stream).await;
    }
    stream.write_all(NEEDS_TLS).await?;
    stream.shutdown().await?;
    // Closing with its request unread would reset the connection, and lose the answer.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
    Err(io::ErrorKind::InvalidData.into())
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    sender: Sender,
    routes: Router,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(sender);
        routes.call(request)
    });
    let _gone_either_way = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits::HEAD_TIME)
        .max_header_size(limits::HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

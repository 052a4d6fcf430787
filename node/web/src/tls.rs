//! The server's certificate, read again whenever its files change.

use std::{
    fmt::Display,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use gpushare_api::{Failure, FailureKind};
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

const FILE_BYTES: u64 = 1024 * 1024;

#[expect(
    deprecated,
    reason = "libp2p brings ring already, and the other provider would add a second library"
)]
pub fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn acceptor(certificate: PathBuf, key: PathBuf) -> Result<TlsAcceptor, Failure> {
    let files = Files { certificate, key };
    let current = Mutex::new((files.stamp(), files.read()?));
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Renewable { files, current }));
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

/// Each file's inode, length and time of change.
type Stamp = [Option<(u64, u64, i64, i64)>; 2];

impl Files {
    fn stamp(&self) -> Stamp {
        [&self.certificate, &self.key].map(|path| {
            fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        })
    }

    fn read(&self) -> Result<Arc<CertifiedKey>, Failure> {
        let chain =
            CertificateDer::pem_slice_iter(&contents(&self.certificate)?).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| unusable(&self.certificate, "it holds no certificate as PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(&contents(&self.key)?)
            .map_err(|_| unusable(&self.key, "it holds no unencrypted key as PEM"))?;
        let pair = CertifiedKey::from_der(chain, key, &provider());
        pair.map(Arc::new).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                unusable(&self.key, format!("it is not the key of {}", self.certificate.display()))
            }
            rustls::Error::InvalidCertificate(_) => unusable(&self.certificate, error),
            error => unusable(&self.key, error),
        })
    }
}

/// Never a device or a pipe, which could hang or have no end.
pub fn read_pem(path: &Path) -> std::io::Result<Vec<u8>> {
    let file = fs::metadata(path)?;
    if file.is_file() && file.len() <= FILE_BYTES {
        fs::read(path)
    } else {
        Err(std::io::Error::other("it is no PEM file"))
    }
}

fn contents(path: &Path) -> Result<Vec<u8>, Failure> {
    read_pem(path).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, why: impl Display) -> Failure {
    FailureKind::Invalid.because(
        format!("{} cannot be used for TLS: {why}", path.display()),
        "check `certificate` and `key` under [web] in config.toml",
    )
}

#[derive(Debug)]
struct Renewable {
    files: Files,
    current: Mutex<(Stamp, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Renewable {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (stamp, pair) = &mut *self.current.lock().ok()?;
        let now = self.files.stamp();
        if std::mem::replace(stamp, now) != now {
            // A renewal writes two files, and the old pair serves until they match.
            match self.files.read() {
                Ok(renewed) => {
                    tracing::info!("the web page has a new certificate");
                    *pair = renewed;
                }
                Err(failure) => tracing::warn!("{}; the last good certificate is kept", failure.cause),
            }
        }
        Some(pair.clone())
    }
}

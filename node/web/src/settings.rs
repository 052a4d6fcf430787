//! `[web]` in `config.toml`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
};

use gpushare_api::{Failure, FailureKind, parse};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::{guard::is_loopback, ldap, tls};

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7371);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Option<String>,
    /// PEM files: the chain with the host's own first, and its key.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Where people find the page, if not at this machine's name and the port above.
    pub url: Option<String>,
    /// Visitors see nothing of the lab.
    pub sign_in_to_look: bool,
    pub ldap: Option<ldap::Settings>,
}

impl Settings {
    pub fn has_password(&self) -> bool {
        self.ldap.as_ref().is_some_and(|ldap| ldap.service_account().is_some())
    }

    /// All that can be checked without taking the port. Relative paths are from `folder`.
    pub fn check(&self, folder: &Path) -> Result<(), Failure> {
        self.address()?;
        self.public_url()?;
        self.ldap.iter().try_for_each(|ldap| ldap.check())?;
        self.tls(folder).map(drop)
    }

    pub(crate) fn tls(&self, folder: &Path) -> Result<Option<TlsAcceptor>, Failure> {
        let files = self.certificate.as_ref().zip(self.key.as_ref());
        files.map(|(chain, key)| tls::acceptor(folder.join(chain), folder.join(key))).transpose()
    }

    pub fn asked_address(&self) -> Result<SocketAddr, Failure> {
        let read = |text| parse::address(text, DEFAULT_ADDRESS.port()).map_err(about("listen"));
        self.listen.as_deref().map_or(Ok(DEFAULT_ADDRESS), read)
    }

    pub(crate) fn address(&self) -> Result<SocketAddr, Failure> {
        let address = self.asked_address()?;
        match (&self.certificate, &self.key) {
            (None, None) if !address.ip().to_canonical().is_loopback() => Err(FailureKind::Invalid.because(
                format!("the web page on {address} needs TLS, or tokens and passwords would travel in the clear"),
                "set `certificate` and `key` under [web] in config.toml, or listen on 127.0.0.1 and use `ssh -L`",
            )),
            (Some(_), None) | (None, Some(_)) => Err(FailureKind::Invalid
                .because("[web] has only one of `certificate` and `key`", "give both; they may name one file")),
            _ => Ok(address),
        }
    }

    pub(crate) fn public_url(&self) -> Result<Option<Url>, Failure> {
        let Some(text) = &self.url else { return Ok(None) };
        let refuse =
            |problem| about("url")(parse::refuse(text, problem, "write it like https://gpus.example.org"));
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| refuse("is not a web address"))?;
        if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
            return Err(refuse("has more than a name and a port"));
        }
        if url.scheme() == "http" && (self.certificate.is_some() || !is_loopback(&url)) {
            return Err(refuse("is not https"));
        }
        Ok(Some(url))
    }
}

fn about(key: &str) -> impl Fn(Failure) -> Failure {
    move |failure| failure.about(format_args!("web.{key}"))
}

//! A POST to a user's URL. Neither the URL nor what comes back is ever shown.

use std::{io, net::IpAddr, time::Duration};

use gpushare_core::{Parcel, Undelivered, may_post_to};
use gpushare_crdt::records::WebhookFormat;
use serde_json::{Value, json};
use ureq::{
    Agent, Error, Proxy,
    config::Config,
    http::Uri,
    tls::{Certificate, RootCerts, TlsConfig},
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::{DefaultConnector, NextTimeout},
    },
};

use super::{for_good, for_now, heading, plain};

const POST_TIME: Duration = Duration::from_secs(20);

pub(super) fn post(url: &str, format: WebhookFormat, parcel: &Parcel) -> Result<(), Undelivered> {
    let uri: Uri = url.parse().map_err(|_| for_good("its URL cannot be used"))?;
    let request = agent(&uri).post(uri).content_type("application/json");
    let answer = request
        .header("Idempotency-Key", format!("{:016x}", parcel.errand))
        .send(body(format, parcel).to_string());
    let asked = answer
        .as_ref()
        .ok()
        .and_then(|answer| answer.headers().get("retry-after")?.to_str().ok()?.parse().ok());
    match answer.map(|answer| answer.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
            Err(Undelivered { pause_s: asked.unwrap_or(0), ..for_now(format!("it answered {status}")) })
        }
        Ok(status) => Err(for_good(format!("it answered {status}"))),
        Err(Error::Io(error)) => Err(for_now(error)),
        Err(Error::Timeout(_)) => Err(for_now("it did not answer in time")),
        Err(Error::HostNotFound) => Err(for_now("its name is not known")),
        Err(Error::Rustls(error)) => Err(for_now(error)),
        // Others may quote the URL.
        Err(_) => Err(for_now("it could not be reached, or does not speak HTTP")),
    }
}

fn agent(uri: &Uri) -> Agent {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let mut tls =
        TlsConfig::builder().unversioned_rustls_crypto_provider(gpushare_web::tls_provider().into());
    if uri.scheme_str() == Some("https") {
        let system = rustls_native_certs::load_native_certs().certs;
        let system: Vec<_> = system.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        tls = tls.root_certs(if system.is_empty() {
            RootCerts::WebPki
        } else {
            RootCerts::new_with_certs(&system)
        });
    }
    let config = Config::builder()
        .proxy(Proxy::try_from_env().filter(|_| !is_local))
        .tls_config(tls.build())
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(POST_TIME))
        .user_agent(concat!("gpushare/", env!("CARGO_PKG_VERSION")));
    Agent::with_parts(config.build(), DefaultConnector::default(), CheckedNames::default())
}

/// Holds what a name stands for to the rule for addresses in URLs.
#[derive(Debug, Default)]
struct CheckedNames(DefaultResolver);

impl Resolver for CheckedNames {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let found = self.0.resolve(uri, config, timeout)?;
        match found.iter().all(|address| may_post_to(address.ip())) {
            true => Ok(found),
            false => Err(io::Error::other("its name stands for a link-local address").into()),
        }
    }
}

fn body(format: WebhookFormat, Parcel { errand, user, letter, .. }: &Parcel) -> Value {
    match format {
        WebhookFormat::Plain => json!({
            "id": format!("{errand:016x}"), "topic": letter.topic, "to": user, "from": letter.from,
            "about": letter.about, "text": letter.text, "sent": letter.sent,
        }),
        // Slack reads `<!channel>` and links even with its markup off. Mattermost and Discord read `@name`.
        WebhookFormat::Slack => {
            let text = format!("{}\n{}", heading(letter), plain(&letter.text));
            let text = text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
                .replace('@', "@\u{200b}");
            json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false })
        }
    }
}

//! The table `[web.ldap]` of the daemon's configuration.

use std::{
    fmt,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::http::Uri;
use gpushare_api::{Failure, FailureKind};
use ldap3::{LdapConnSettings, dn_escape, ldap_escape};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::{Deserialize, Deserializer, de};

use super::dn;

const USER: &str = "{user}";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    #[serde(default)]
    starttls: bool,
    /// In place of the system's authorities.
    ca_file: Option<PathBuf>,
    user_dn: Option<String>,
    pub(super) user_base: Option<String>,
    user_filter: Option<String>,
    bind_dn: Option<String>,
    bind_password: Option<Password>,
    pub(super) group_base: Option<String>,
    #[serde(default = "usual_name_attribute")]
    pub(super) name_attribute: String,
    #[serde(default = "usual_mail_attributes")]
    pub(super) mail_attributes: Vec<String>,
}

fn usual_name_attribute() -> String {
    "uid".into()
}

fn usual_mail_attributes() -> Vec<String> {
    ["mail", "mailAlternateAddress", "mailLocalAddress", "proxyAddresses"].map(String::from).into()
}

#[derive(Clone)]
struct Password(String);

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl<'de> Deserialize<'de> for Password {
    /// The usual error would quote a password that was written as a number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self).map_err(|_| de::Error::custom("a password needs quotes"))
    }
}

impl Settings {
    /// All that can be checked without the directory, which may be down when a daemon starts.
    pub fn check(&self) -> Result<(), Failure> {
        self.connection()
            .and_then(|_| self.check_names())
            .map_err(|cause| FailureKind::Invalid.because(format!("[web.ldap]: {cause}"), "mend config.toml"))
    }

    fn check_names(&self) -> Result<(), String> {
        let demand = |holds: bool, otherwise: &str| if holds { Ok(()) } else { Err(otherwise.to_owned()) };
        demand(self.user_dn.is_some() != self.user_base.is_some(), "give either user_dn or user_base")?;
        demand(self.user_filter.is_none() || self.user_base.is_some(), "user_filter needs user_base")?;
        for (key, template) in [("user_dn", &self.user_dn), ("user_filter", &self.user_filter)] {
            demand(template.iter().all(|text| text.contains(USER)), &format!("{key} lacks {USER}"))?;
        }
        let dns =
            [("user_dn", &self.user_dn), ("user_base", &self.user_base), ("group_base", &self.group_base)];
        for (key, text) in dns {
            let otherwise = format!("{key} is not a DN, such as ou=people,dc=example,dc=edu");
            demand(text.iter().all(|text| dn::is_dn(text)), &otherwise)?;
        }
        for name in self.attributes() {
            demand(dn::is_attribute(&name), &format!("{name:?} is not the name of an attribute"))?;
        }
        let filter = ldap3::parse_filter(self.search_for("alice").1);
        demand(filter.is_ok(), "user_filter is not a filter, such as (uid={user})")?;
        let has_password = self.bind_password.as_ref().is_some_and(|password| !password.0.is_empty());
        demand(self.bind_dn.is_some() == has_password, "bind_dn and bind_password go together")
    }

    /// The URL to connect to, and how.
    pub(super) fn connection(&self) -> Result<(String, LdapConnSettings), String> {
        let (url, host) = self.server().ok_or("url is not ldaps://HOST[:PORT] or ldap://HOST[:PORT]")?;
        let options = LdapConnSettings::new().set_starttls(self.starttls);
        match (url.starts_with("ldaps:"), self.starttls) {
            (true, true) => Err("starttls goes with ldap://, and ldaps:// has TLS already".into()),
            (false, false) if !is_loopback(&host) => {
                Err(format!("passwords would go to {host} unencrypted: use ldaps://, or starttls = true"))
            }
            (false, false) if self.ca_file.is_some() => Err("ca_file needs ldaps:// or starttls".into()),
            (false, false) => Ok((url, options)),
            // ldap3 would check the certificate against the address with its brackets.
            _ if host.starts_with('[') => {
                Err("TLS needs the server's name in url, not an IPv6 address".into())
            }
            _ => Ok((url, options.set_config(Arc::new(tls(self.ca_file.as_deref())?)))),
        }
    }

    /// The URL and its host, if the URL has nothing else in it that ldap3 could take for the host.
    fn server(&self) -> Option<(String, String)> {
        let parsed: Uri = self.url.parse().ok()?;
        let scheme = parsed.scheme_str().filter(|scheme| matches!(*scheme, "ldap" | "ldaps"))?;
        let host = parsed.host().filter(|host| !host.is_empty())?;
        let port = parsed.port_u16().map(|port| format!(":{port}")).unwrap_or_default();
        let url = format!("{scheme}://{host}{port}");
        (url == self.url.trim_end_matches('/')).then(|| (url, host.into()))
    }

    pub(super) fn dn_of(&self, user: &str) -> Option<String> {
        Some(self.user_dn.as_ref()?.replace(USER, &dn_escape(user)))
    }

    /// The base and the filter.
    pub(super) fn search_for(&self, user: &str) -> (&str, String) {
        let filter = self.user_filter.clone().unwrap_or_else(|| format!("({}={USER})", self.name_attribute));
        (self.user_base.as_deref().unwrap_or_default(), filter.replace(USER, &ldap_escape(user)))
    }

    pub(crate) fn service_account(&self) -> Option<(&str, &str)> {
        Some((self.bind_dn.as_ref()?, &self.bind_password.as_ref()?.0))
    }

    /// What is read of a user's entry.
    pub(super) fn attributes(&self) -> Vec<String> {
        let always = [&self.name_attribute, "memberOf", "gidNumber"].map(String::from);
        always.into_iter().chain(self.mail_attributes.iter().cloned()).collect()
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

fn tls(ca_file: Option<&Path>) -> Result<ClientConfig, String> {
    let certificates = match ca_file {
        Some(file) if file.is_relative() => return Err("ca_file needs a whole path, from /".into()),
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("ca_file cannot be read ({error})"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(certificates);
    match (authorities.is_empty(), ca_file) {
        (true, Some(_)) => return Err("ca_file holds no certificate in PEM".into()),
        (true, None) => return Err("this system has no certificate authorities: give ca_file".into()),
        (false, _) => {}
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(crate::tls::provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    Ok(builder.with_root_certificates(authorities).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(changes: Value) -> Result<Settings, serde_json::Error> {
        let mut table = json!({"url": "ldap://127.0.0.1", "user_base": "dc=lab"});
        table.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        serde_json::from_value(table)
    }

    #[test]
    fn a_mistake_is_named() {
        let mistakes = [
            (json!({"url": "ldap://ldap.example"}), "unencrypted"),
            (json!({"url": "ldap://localhost.example"}), "unencrypted"),
            (json!({"url": "ldap://localhost:1@ldap.example"}), "url is not"),
            (json!({"url": "ldap://localhost:99999"}), "url is not"),
            (json!({"url": "ldap://localhost/dc=lab"}), "url is not"),
            (json!({"url": "ldap:///"}), "url is not"),
            (json!({"url": "https://localhost"}), "url is not"),
            (json!({"url": "ldaps://localhost", "starttls": true}), "TLS already"),
            (json!({"ca_file": "/dev/null"}), "ca_file needs ldaps"),
            (json!({"starttls": true, "ca_file": "/dev/null"}), "no certificate"),
            (json!({"starttls": true, "ca_file": "/dev/null/ca.pem"}), "cannot be read"),
            (json!({"starttls": true, "ca_file": "ca.pem"}), "whole path"),
            (json!({"user_base": null}), "either"),
            (json!({"user_dn": "uid={user},dc=lab"}), "either"),
            (json!({"user_base": null, "user_dn": "uid=alice,dc=lab"}), "lacks {user}"),
            (json!({"user_base": null, "user_dn": "{user}@lab.example"}), "not a DN"),
            (json!({"user_filter": "(uid=alice)"}), "lacks {user}"),
            (json!({"user_filter": "(&(uid={user})"}), "not a filter"),
            (json!({"name_attribute": "uid=*)(cn"}), "attribute"),
            (json!({"bind_dn": "cn=reader", "bind_password": ""}), "go together"),
            (json!({"bind_password": "secret"}), "go together"),
            (json!({"url": "ldaps://[::1]"}), "server's name"),
        ];
        for (changes, words) in mistakes {
            let said = settings(changes.clone()).unwrap().check().unwrap_err().cause;
            assert!(said.contains(words), "{changes}: {said}");
        }
        for url in ["ldap://localhost/", "ldap://127.0.0.2:3890", "ldap://[::1]:3890"] {
            assert_eq!(settings(json!({"url": url})).unwrap().check(), Ok(()));
        }
        assert!(settings(json!({"start_tls": true})).is_err());
    }

    #[test]
    fn the_password_is_never_shown() {
        let good = settings(json!({"bind_dn": "cn=reader", "bind_password": "271828"})).unwrap();
        assert!(!format!("{good:?}").contains("271828"));
        assert!(!settings(json!({"bind_password": 271_828})).unwrap_err().to_string().contains("271828"));
    }
}

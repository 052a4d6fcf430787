//! A user's own addresses and channels.

use gpushare_api::{Failure, FailureKind, Me, MeChange, NewWebhook, WebhookInfo, words::quote};
use gpushare_crdt::{
    encoding::digest,
    limits as record_limits,
    records::{Letter, Preferences, Record, Topic, Webhook, is_mail_address},
};
use rand::RngExt;
use url::{Host, Url};

use super::{Caller, SENDER, check_length, invalid};
use crate::{Write, limits, may_post_to, node::Node, notices::Reach};

impl Node {
    pub(super) fn describe_user(&self, user: &str) -> Me {
        let chosen = self.view.preferences_of(user).cloned().unwrap_or_default();
        let webhook = |webhook: &Webhook| WebhookInfo {
            id: short(webhook),
            format: webhook.format,
            site: webhook.site.clone(),
            kept_by: self.view.roster().name(webhook.kept_by),
        };
        Me {
            user: user.into(),
            webhooks: chosen.webhooks.iter().map(webhook).collect(),
            addresses: chosen.addresses,
            directory_addresses: self
                .view
                .latest_listing(user)
                .map(|(_, listing)| listing.addresses.clone())
                .unwrap_or_default(),
            groups: self.view.rules().groups_of(user).to_vec(),
            terminal: chosen.terminal,
            topics: Topic::ALL
                .into_iter()
                .map(|topic| (topic, self.channels(user, Reach::Chosen(topic))))
                .collect(),
            mail_hosts: self.mail_hosts().map(|host| self.view.roster().name(host)).collect(),
            deliveries: self.deliveries_to(user),
        }
    }

    pub(super) fn set_me(&mut self, caller: &Caller, change: MeChange) -> Result<Me, Failure> {
        let user = &caller.actor.user;
        let last = self
            .view
            .preferences_of(user)
            .cloned()
            .unwrap_or(Preferences { user: user.clone(), ..Preferences::default() });
        let mut chosen = Preferences { terminal: change.terminal.or(last.terminal), ..last.clone() };
        if let Some(addresses) = change.addresses {
            chosen.addresses = checked_addresses(addresses)?;
        }
        for (topic, channels) in change.topics {
            chosen.topics.remove(&topic);
            chosen.topics.extend(channels.map(|channels| (topic, channels)));
        }
        change.remove_webhooks.iter().try_for_each(|which| remove_webhooks(&mut chosen.webhooks, which))?;
        let mut secrets = Vec::new();
        for NewWebhook { format, url } in change.add_webhooks {
            // The daemon posts from inside the lab, so this is for those who could do that themselves.
            if !caller.may_execute {
                let cause = "a webhook can be added only by someone who may run commands on the host";
                return Err(FailureKind::Forbidden
                    .because(cause, "ssh to any host in the lab and run `gpushare me` there"));
            }
            let (url, site) = checked_url(&url)?;
            // So that adding it again, on any host, replaces it.
            let id = digest(&(self.lab, user, &url));
            chosen.webhooks.retain(|other| other.id != id);
            if chosen.webhooks.len() >= record_limits::WEBHOOKS {
                let cause = format!("one user may have {} webhooks", record_limits::WEBHOOKS);
                return Err(
                    FailureKind::Limit.because(cause, "remove one with `gpushare me --remove-webhook`")
                );
            }
            chosen.webhooks.push(Webhook { id, format, site, kept_by: self.me });
            secrets.push(Write::KeepSecret(id, url));
        }
        if change.test {
            self.count_letter_from(user)?;
        }
        if chosen != last || !secrets.is_empty() {
            self.check_room_for_user(user)?;
            self.write(Record::Preferences(Preferences { serial: last.serial.saturating_add(1), ..chosen }));
            self.ledgers.commit.writes.extend(secrets);
            self.prune_secrets();
        }
        if change.test {
            let (id, text) = (self.rng.random(), format!("This is the test notice that {user} asked for."));
            self.post(
                Letter {
                    id,
                    from: SENDER.into(),
                    to: vec![user.clone()],
                    about: Some("a test".into()),
                    text,
                    ..Letter::default()
                },
                Reach::Test,
            );
        }
        Ok(self.describe_user(user))
    }

    pub(crate) fn prune_secrets(&mut self) {
        self.ledgers.commit.writes.push(Write::PruneSecrets(self.view.webhooks_kept_by(self.me)));
    }

    pub(super) fn check_room_for_user(&self, user: &str) -> Result<(), Failure> {
        let is_full = self.view.host(self.me).is_some_and(|own| {
            own.preferences.len().max(own.listings.len()) >= limits::USERS_RECORDED
                && !own.preferences.contains_key(user)
                && !own.listings.contains_key(user)
        });
        let cause =
            || format!("this host has the addresses of {} users, which is the limit", limits::USERS_RECORDED);
        if is_full { Err(FailureKind::Limit.because(cause(), "use another host")) } else { Ok(()) }
    }
}

pub(super) fn short(webhook: &Webhook) -> String {
    format!("{:08x}", webhook.id >> 32)
}

fn checked_addresses(addresses: Vec<String>) -> Result<Vec<String>, Failure> {
    let mut checked: Vec<String> = Vec::new();
    for address in addresses.iter().map(|address| address.trim()) {
        if !is_mail_address(address) || !address.contains('@') {
            let cause = format!("{} is not a mail address", quote(address));
            return invalid(cause, "write it like name@example.edu, in at most 254 bytes");
        }
        if !checked.iter().any(|other| other.eq_ignore_ascii_case(address)) {
            checked.push(address.into());
        }
        if checked.len() > record_limits::MAIL_ADDRESSES {
            let cause = format!("one user may have {} mail addresses", record_limits::MAIL_ADDRESSES);
            return Err(FailureKind::Limit.because(cause, "give fewer"));
        }
    }
    Ok(checked)
}

fn remove_webhooks(webhooks: &mut Vec<Webhook>, which: &str) -> Result<(), Failure> {
    let (which, before) = (which.trim().to_lowercase(), webhooks.len());
    let is_meant = |webhook: &Webhook| {
        which == "all" || webhook.site == which || (!which.is_empty() && short(webhook).starts_with(&which))
    };
    webhooks.retain(|webhook| !is_meant(webhook));
    if webhooks.len() == before && which != "all" {
        return Err(FailureKind::NotFound
            .because(format!("you have no webhook {}", quote(&which)), "`gpushare me` lists them"));
    }
    Ok(())
}

/// With its host. A failure does not quote it, since it is a secret.
fn checked_url(text: &str) -> Result<(String, String), Failure> {
    check_length("the URL", text, record_limits::URL_BYTES)?;
    let refuse = |why: &str| {
        FailureKind::Invalid.because(format!("that webhook's URL {why}"), "paste all of it, from https:// on")
    };
    let url = Url::parse(text.trim().trim_matches(['<', '>', '"']))
        .map_err(|error| refuse(&format!("cannot be read ({error})")))?;
    let site = url
        .host()
        .filter(|_| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| refuse("is not http or https"))?;
    let is_allowed = match site {
        Host::Domain(name) => name.len() <= record_limits::HOST_NAME_BYTES,
        Host::Ipv4(address) => may_post_to(address.into()),
        Host::Ipv6(address) => may_post_to(address.into()),
    };
    if !is_allowed {
        return Err(refuse("names a link-local or impossible host"));
    }
    Ok((url.to_string(), site.to_string()))
}

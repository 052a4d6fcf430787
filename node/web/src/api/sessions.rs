//! Signing in and out. A session is a token like any other, which every peer knows.

use std::{net::IpAddr, time::Instant};

use gpushare_api::{Call, Failure, FailureKind, Identity, PassInfo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::{
    Answered, Caller, Json,
    fields::Text,
    input::{Body, Nothing},
    output::Done,
};
use crate::{
    Who,
    counting::{Attempts, Places},
    ldap, limits, refusal,
};

#[derive(Serialize, JsonSchema)]
pub struct Site {
    host: String,
    /// One can sign in with a name and a password.
    ldap: bool,
    /// Visitors see nothing of the lab.
    sign_in_to_look: bool,
    version: &'static str,
}

pub async fn site(Caller { site, .. }: Caller, _: Nothing) -> Answered<Site> {
    Ok(Json(Site {
        host: site.host.clone(),
        ldap: site.settings.ldap.is_some(),
        sign_in_to_look: site.settings.sign_in_to_look,
        version: env!("CARGO_PKG_VERSION"),
    }))
}

#[derive(Deserialize, JsonSchema)]
pub struct Credentials {
    /// What `gpushare web` printed, or the part of it after `#link=`. It works once.
    link: Option<String>,
    /// Or a name in the directory, with its password.
    user: Option<Text>,
    password: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// For `Authorization: Bearer`.
    token: String,
    #[serde(flatten)]
    info: PassInfo,
}

pub async fn sign_in(caller: Caller, Body(credentials): Body<Credentials>) -> Answered<Session> {
    let (token, info) = match credentials {
        Credentials { link: Some(link), user: None, password: None } => redeem(&caller, &link).await?,
        Credentials { link: None, user: Some(Text(user)), password: Some(Text(password)) } => {
            let ldap::Person { user, groups, addresses } = ask_directory(&caller, &user, &password).await?;
            caller.site.lab.ask(&Who::Directory(user), Call::SignIn { groups, addresses }).await?
        }
        _ => {
            let next_step = "give either `link`, or `user` and `password`";
            return Err(FailureKind::Invalid.because("that is no way to sign in", next_step));
        }
    };
    Ok(Json(Session { token, info }))
}

async fn redeem(caller: &Caller, link: &str) -> Result<(String, PassInfo), Failure> {
    let who = Who::bearing(link).map_err(|_| refusal::unproven("that link is cut short or mistyped"))?;
    caller.site.lab.ask(&who, Call::Redeem).await.map_err(|failure| match refusal::is_unproven(&failure) {
        true => refusal::unproven("that link has been used, or has expired"),
        false => failure,
    })
}

/// Passwords can be guessed, unlike tokens and links.
pub struct Throttle {
    under_way: Places<IpAddr>,
    by_address: Attempts<Option<IpAddr>>,
    by_name: Attempts<String>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            under_way: Places::new(limits::SIGN_INS),
            by_address: Attempts::new(limits::FAILURES_PER_ADDRESS),
            by_name: Attempts::new(limits::FAILURES_PER_USER),
        }
    }
}

async fn ask_directory(caller: &Caller, user: &str, password: &str) -> Result<ldap::Person, Failure> {
    let Some(directory) = &caller.site.settings.ldap else {
        return Err(FailureKind::Invalid
            .because("this host has no directory to check a password", "sign in with `gpushare web`"));
    };
    let Throttle { under_way, by_address, by_name } = &caller.site.sign_ins;
    // A directory ignores case, spacing and the width of letters, so other spellings must not earn more guesses.
    let name: String =
        user.nfkd().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(64).collect();
    let too_many = |cause| FailureKind::Limit.because(cause, "wait a minute, or sign in with `gpushare web`");
    let _place = under_way.take(caller.address).ok_or_else(|| too_many("too many sign-ins are under way"))?;
    if !(by_address.count(caller.address, Instant::now()) && by_name.count(name.clone(), Instant::now())) {
        return Err(too_many("too many sign-ins have failed"));
    }
    let person = ldap::sign_in(directory, user, password).await;
    if person.as_ref().err().is_none_or(|failure| failure.kind != FailureKind::Forbidden) {
        by_address.forgive(&caller.address);
        by_name.forgive(&name);
    }
    person
}

pub async fn sign_out(caller: Caller, _: Nothing) -> Answered<Done> {
    let Who::Bearer(key) = &caller.who else { return Err(refusal::not_signed_in()) };
    caller.ask(Call::Revoke { pass: key.to_string() }).await.map(|()| Json(Done {}))
}

pub async fn identity(caller: Caller, _: Nothing) -> Answered<Identity> {
    caller.ask(Call::Identify).await.map(Json)
}

pub async fn tokens(caller: Caller, _: Nothing) -> Answered<Vec<PassInfo>> {
    caller.ask(Call::Passes).await.map(Json)
}

pub async fn revoke(caller: Caller, _: Nothing) -> Answered<Done> {
    caller.ask(Call::Revoke { pass: caller.id.clone() }).await.map(|()| Json(Done {}))
}

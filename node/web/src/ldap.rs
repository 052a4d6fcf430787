//! Signing in with a directory's password. See docs/ldap.md.

mod dn;
mod person;
mod settings;

use std::time::Duration;

use gpushare_api::{Failure, FailureKind};
use gpushare_crdt::records::is_user_name;
use ldap3::{Ldap, LdapConnAsync, LdapError, Scope, SearchEntry, SearchOptions, SearchResult};

pub use person::Person;
pub use settings::Settings;

/// One whole sign-in, from looking up the server's name to the last group.
const TIME_LIMIT: Duration = Duration::from_secs(8);
const PASSWORD_BYTES: usize = 1024;
/// Entries that one search may return.
const ENTRIES: i32 = 1000;

// Result codes, from RFC 4511.
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const REFERRAL: u32 = 10;
const NO_SUCH_OBJECT: u32 = 32;
const BUSY_OR_UNAVAILABLE: [u32; 2] = [51, 52];
/// What servers answer to a bind as someone who is unknown, locked out, or has another password.
const BIND_REFUSED: [u32; 7] = [19, NO_SUCH_OBJECT, 34, 48, 49, 50, 53];

/// `Forbidden` for a wrong name or password, `Unreachable` if the directory is down, and `Failed` if it is
/// not as the settings say.
pub async fn sign_in(settings: &Settings, user: &str, password: &str) -> Result<Person, Failure> {
    // A bind without a password is an anonymous one, which many servers accept for any name.
    if password.is_empty() {
        return Err(FailureKind::Forbidden.because("the password is empty", "type your password"));
    }
    let user = user.trim();
    // Servers written in C may read a password only up to a NUL, and so find it empty.
    if !is_user_name(user) || password.len() > PASSWORD_BYTES || password.contains('\0') {
        return Err(wrong_name_or_password());
    }
    let (settings, user, password) = (settings.clone(), user.to_owned(), password.to_owned());
    // In a task of its own, since ldap3 panics on some malformed answers.
    let attempt = tokio::spawn(async move {
        let late = |_| down(&format!("it gave no answer in {} s", TIME_LIMIT.as_secs()));
        tokio::time::timeout(TIME_LIMIT, connect_and_ask(&settings, &user, &password)).await.map_err(late)?
    });
    let outcome = attempt.await.unwrap_or_else(|_| Err(unfit("the directory's answer is not LDAP".into())));
    outcome.inspect_err(|failure| {
        if failure.kind != FailureKind::Forbidden {
            tracing::warn!("a sign-in by LDAP failed: {:?}", failure.cause);
        }
    })
}

async fn connect_and_ask(settings: &Settings, user: &str, password: &str) -> Result<Person, Failure> {
    let own = settings.clone();
    // It reads certificates, each time, so that a new authority needs no restart.
    let way_in = tokio::task::spawn_blocking(move || own.connection()).await;
    let (url, options) = way_in.map_err(|error| error.to_string()).flatten().map_err(unfit)?;
    let (connection, ldap) =
        LdapConnAsync::with_settings(options, &url).await.map_err(|error| trouble("connect", error))?;
    let asking = async move {
        let mut directory = Directory { ldap, settings };
        let person = directory.check(user, password).await;
        let _ = directory.ldap.unbind().await;
        person
    };
    // The connection runs until it breaks or its handle is dropped.
    tokio::join!(connection.drive(), asking).1
}

struct Directory<'a> {
    ldap: Ldap,
    settings: &'a Settings,
}

impl Directory<'_> {
    async fn check(&mut self, user: &str, password: &str) -> Result<Person, Failure> {
        let dn = match self.settings.dn_of(user) {
            Some(dn) => dn,
            None => self.find(user).await?,
        };
        let bound = self.ldap.simple_bind(&dn, password).await;
        match bound.and_then(|result| result.success()) {
            Ok(_) => {}
            Err(LdapError::LdapResult { result }) if BIND_REFUSED.contains(&result.rc) => {
                return Err(wrong_name_or_password());
            }
            Err(error) => return Err(trouble("check the password", error)),
        }
        self.bind_as_service().await?;
        let own = self.search(&dn, Scope::Base, "(objectClass=*)", self.settings.attributes()).await;
        let entry = own.map_err(|error| trouble("read your entry", error))?.pop();
        let entry = entry.ok_or_else(|| unfit("the directory does not show your entry".into()))?;
        let name = person::user_name(&entry, self.settings).map_err(unfit)?;
        let groups = self.groups_of(&entry, &name).await?;
        Ok(Person::new(name, &entry, &groups, self.settings))
    }

    /// Without a service account, the connection stays as it is.
    async fn bind_as_service(&mut self) -> Result<(), Failure> {
        let Some((dn, password)) = self.settings.service_account() else { return Ok(()) };
        let bound = self.ldap.simple_bind(dn, password).await.and_then(|result| result.success());
        bound.map(drop).map_err(|error| trouble("accept the account in bind_dn", error))
    }

    async fn find(&mut self, user: &str) -> Result<String, Failure> {
        self.bind_as_service().await?;
        let (base, filter) = self.settings.search_for(user);
        // The attribute `1.1` stands for none.
        let found = self.search(base, Scope::Subtree, &filter, vec!["1.1".into()]).await;
        match &found.map_err(|error| trouble("search user_base", error))?[..] {
            [entry] if !entry.dn.is_empty() => Ok(entry.dn.clone()),
            [_, _, ..] => {
                tracing::warn!("several entries in the directory match {filter:?}, so none may sign in");
                Err(wrong_name_or_password())
            }
            _ => Err(wrong_name_or_password()),
        }
    }

    async fn groups_of(&mut self, entry: &SearchEntry, name: &str) -> Result<Vec<SearchEntry>, Failure> {
        let stated = self.settings.group_base.as_deref();
        let Some(base) = stated.or(dn::domain(&entry.dn)).or(self.settings.user_base.as_deref()) else {
            return Ok(Vec::new());
        };
        let filter = person::group_filter(entry, name);
        match self.search(base, Scope::Subtree, &filter, vec!["cn".into()]).await {
            // The base was only a guess, and users may not be allowed to search it.
            Err(LdapError::LdapResult { result })
                if [REFERRAL, NO_SUCH_OBJECT].contains(&result.rc) && stated.is_none() =>
            {
                Ok(Vec::new())
            }
            found => found.map_err(|error| trouble("search group_base", error)),
        }
    }

    /// Referrals are not followed, since they would take a password to another server.
    async fn search(
        &mut self,
        base: &str,
        scope: Scope,
        filter: &str,
        attributes: Vec<String>,
    ) -> Result<Vec<SearchEntry>, LdapError> {
        let options = SearchOptions::new().sizelimit(ENTRIES).timelimit(TIME_LIMIT.as_secs() as i32);
        let SearchResult(entries, result) =
            self.ldap.with_search_options(options).search(base, scope, filter, attributes).await?;
        if result.rc != SIZE_LIMIT_EXCEEDED || entries.len() < 2 {
            result.success()?;
        } else {
            tracing::warn!("the directory gave only the first {} entries for {filter:?}", entries.len());
        }
        Ok(entries.into_iter().map(SearchEntry::construct).collect())
    }
}

/// One answer for both, so that nobody learns which names exist.
fn wrong_name_or_password() -> Failure {
    FailureKind::Forbidden.because("the name or the password is wrong", "check both, and try again")
}

fn trouble(step: &str, error: LdapError) -> Failure {
    match error {
        LdapError::LdapResult { result } if BUSY_OR_UNAVAILABLE.contains(&result.rc) => down("it is busy"),
        LdapError::LdapResult { result } => unfit(format!("the directory would not {step} ({result})")),
        LdapError::Io { source } => match source.get_ref().and_then(|e| e.downcast_ref::<rustls::Error>()) {
            Some(tls) => unfit(format!("there is no secure connection to the directory ({tls})")),
            None => down(&source.to_string()),
        },
        LdapError::OpSend { .. } | LdapError::ResultRecv { .. } | LdapError::EndOfStream => {
            down("it hung up")
        }
        other => unfit(format!("the directory could not be asked ({other})")),
    }
}

fn down(why: &str) -> Failure {
    FailureKind::Unreachable.because(
        format!("the directory cannot be reached: {why}"),
        "try again later, or sign in with a link from `gpushare web`",
    )
}

fn unfit(cause: String) -> Failure {
    FailureKind::Failed
        .because(cause, "sign in with a link from `gpushare web`, and ask an admin to check [web.ldap]")
}

//! From the command line and the folder to a running engine: resuming, joining or founding a lab.

use std::{
    net::{Ipv4Addr, SocketAddr},
    os::unix::net::UnixListener,
};

use gpushare_api::{
    Failure, FailureKind,
    home::{Home, shared_socket},
    p2p::DEFAULT_PORT,
};
use gpushare_crdt::{
    LabId, SecretKey,
    records::{HOST_NAME_RULE, is_host_name},
    token::{Invite, Token},
};
use tokio::sync::mpsc;

use crate::{
    Options, clients, clock,
    config::{Config, reload::Reloads},
    engine::{Engine, Host, INPUTS_PER_STEP},
    folder::{DATABASE, Folder, HOST_KEY, JOIN_TRIED, LAB_KEY, MEMBERSHIP, Membership, launch::Running},
    network::{Event, Network},
    store::Store,
    web::Web,
};

/// More than clients can have connections, so that no call waits behind another's before the turns are dealt.
const CALLS_BETWEEN_STEPS: usize = 16_384;

/// What a daemon that was started now would find.
pub struct Outlook {
    pub is_member: bool,
    /// As a flag or the configuration asks for it.
    pub listen: Option<SocketAddr>,
}

/// Finds what can be found wrong with these options without a start. It writes nothing.
pub fn check(folder: &Folder, options: &Options) -> Result<Outlook, Failure> {
    options.name.as_deref().map(check_name).transpose()?;
    let is_member = agreed_membership(folder, options)?.is_some();
    Ok(Outlook { is_member, listen: Config::read(folder, &options.flags)?.listen })
}

pub async fn start(home: Home, options: Options) -> Result<Engine, Failure> {
    // Whatever can be found wrong with the command is found before anything is written.
    let unlocked = Folder::unlocked(home.clone());
    let options = with_what_up_left(&unlocked, options)?;
    options.name.as_deref().map(check_name).transpose()?;
    let (config, server) = Config::at_start(&unlocked, &options.flags, options.is_unattended)?;

    let is_private_home = options.home.is_none() && home != Home::system();
    let folder = Folder::open(home)?;
    folder.forget_last_run();
    let stored = stored_membership(&folder, &options)?;
    let key = match folder.key(HOST_KEY)? {
        Some(key) => key,
        None if stored.is_some() => return Err(folder.damaged(HOST_KEY, "it is missing")),
        None => new_key(&folder, HOST_KEY)?,
    };

    let (events, mut network_events) = mpsc::channel(INPUTS_PER_STEP);
    let network = listen(&key, config.listen, stored.as_ref().map(|stored| stored.listen), events).await?;
    let listening = network.local_address();
    let addresses = match network_events.recv().await {
        Some(Event::Addresses(addresses)) => addresses,
        _ => vec![listening],
    };

    let (membership, invite) = match (stored, options.join) {
        (Some(stored), _) if stored.listen == listening => (stored, None),
        (Some(mut stored), _) => {
            stored.listen = listening;
            folder.save_membership(&stored)?;
            (stored, None)
        }
        (None, Some(invite)) => {
            folder.note_join_attempt()?;
            let invited_as = invite.certificate.unverified().and_then(|it| it.name_for(&full_machine_name()));
            let name = options.name.or(invited_as).map_or_else(machine_name, Ok)?;
            (Membership::new(invite.lab, name, listening, invite.contacts.clone()), Some(invite))
        }
        (None, None) => (found_lab(&folder, options.name.map_or_else(machine_name, Ok)?, listening)?, None),
    };

    let (mut store, loaded) = Store::open(&folder.path(DATABASE))?;
    store.note_progress_of(key.public())?;
    let (calls, incoming) = mpsc::channel(CALLS_BETWEEN_STEPS);
    let running = Running {
        pid: std::process::id(),
        is_unattended: options.is_unattended,
        flags: options.flags.clone(),
        listen: config.listen,
        config: config.settings.read,
        is_serving: false,
    };
    folder.note_running(&running);
    tokio::spawn(clients::serve_local(folder.listen()?, calls.clone()));
    if is_private_home {
        match shared_socket().and_then(|address| UnixListener::bind_addr(&address)) {
            Ok(listener) => drop(tokio::spawn(clients::serve_local(listener, calls.clone()))),
            Err(error) => {
                tracing::warn!("other users here will not find this daemon without --home: {error}")
            }
        }
    }
    let job_files = crate::jobs::open_files(&folder.path(""))?;
    let mut web = Web::new(folder.path(""), membership.name.clone(), calls.clone());
    server.map(|server| web.serve(server)).transpose()?;
    let reloads = Reloads::start(unlocked, options.flags, config, web)?;
    let host =
        Host { folder, job_files, settings: reloads.current(), running, key, membership, invite, addresses };
    Engine::new(host, (store, loaded), (network, network_events), (calls, incoming), reloads)
}

fn with_what_up_left(folder: &Folder, options: Options) -> Result<Options, Failure> {
    let first = folder.first_start()?;
    let invite =
        first.invite.as_deref().map(Invite::from_line).transpose().map_err(|error| {
            FailureKind::Invalid.because(error.to_string(), "run `gpushare up --join` again")
        })?;
    Ok(Options {
        name: options.name.or(first.name),
        join: options.join.or(invite),
        flags: options.flags.over(folder.remembered()?.flags),
        ..options
    })
}

fn check_name(name: &str) -> Result<(), Failure> {
    is_host_name(name).then_some(()).ok_or_else(|| {
        FailureKind::Invalid
            .because(format!("`{name}` cannot be a host's name"), format!("give `--name` {HOST_NAME_RULE}"))
    })
}

fn full_machine_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

fn machine_name() -> Result<String, Failure> {
    let name = full_machine_name().split('.').next().unwrap_or_default().to_owned();
    check_name(&name).map(|()| name)
}

/// As [`agreed_membership`], and fails where founding a lab would be a mistake.
fn stored_membership(folder: &Folder, options: &Options) -> Result<Option<Membership>, Failure> {
    if let Some(stored) = agreed_membership(folder, options)? {
        return Ok(Some(stored));
    }
    let has_history =
        folder.path(DATABASE).exists() && !Store::open(&folder.path(DATABASE))?.1.changes.is_empty();
    match options.join {
        None if has_history => Err(folder.damaged(MEMBERSHIP, "it is missing")),
        None if folder.path(JOIN_TRIED).exists() => Err(FailureKind::Failed.because(
            "this host tried to join a lab and has not been admitted",
            format!(
                "start it with `--join` again, or delete {} to found a new lab",
                folder.path(JOIN_TRIED).display()
            ),
        )),
        None if folder.path(LAB_KEY).exists() => Err(FailureKind::Failed.because(
            "this folder has a lab's key, and the host is not a member of that lab",
            "join it with `--join`, or move lab.key away to found a new lab",
        )),
        _ => Ok(None),
    }
}

/// The lab that the folder belongs to, if any, provided that the command agrees.
fn agreed_membership(folder: &Folder, options: &Options) -> Result<Option<Membership>, Failure> {
    // A founding that was cut off before its key was saved never happened.
    let is_real = |stored: &Membership| {
        stored.has_served || folder.path(LAB_KEY).exists() || !stored.contacts.is_empty()
    };
    let Some(stored) = folder.membership()?.filter(is_real) else { return Ok(None) };
    if options.join.as_ref().is_some_and(|invite| invite.lab != stored.lab) {
        return Err(FailureKind::Failed.because(
            "this host already belongs to another lab",
            format!(
                "to leave that one, run `gpushare down` and delete {}; or join with another `--home`",
                folder.path("").display()
            ),
        ));
    }
    match &options.name {
        Some(name) if !name.eq_ignore_ascii_case(&stored.name) => Err(FailureKind::Failed.because(
            format!("this host is a member as {}, and cannot become {name}", stored.name),
            "leave out `--name`, or remove the host and join again",
        )),
        _ => Ok(Some(stored)),
    }
}

fn new_key(folder: &Folder, name: &str) -> Result<SecretKey, Failure> {
    let key = SecretKey::from_seed(clock::seed());
    folder.save_key(name, &key).map(|()| key)
}

fn found_lab(folder: &Folder, name: String, listening: SocketAddr) -> Result<Membership, Failure> {
    let lab_key = SecretKey::from_seed(clock::seed());
    let membership = Membership::new(LabId(lab_key.public()), name, listening, Vec::new());
    folder.save_membership(&membership)?;
    folder.save_key(LAB_KEY, &lab_key)?;
    tracing::info!("founded a new lab; keep a copy of {}", folder.path(LAB_KEY).display());
    Ok(membership)
}

/// Without `--listen` the last address is used again, and so is the last port where any was asked for.
async fn listen(
    key: &SecretKey,
    asked: Option<SocketAddr>,
    last: Option<SocketAddr>,
    events: mpsc::Sender<Event>,
) -> Result<Network, Failure> {
    let address = asked.or(last).unwrap_or((Ipv4Addr::UNSPECIFIED, DEFAULT_PORT).into());
    if let Some(last) = last.filter(|_| address.port() == 0)
        && let Ok(network) =
            Network::start(key, SocketAddr::new(address.ip(), last.port()), events.clone()).await
    {
        return Ok(network);
    }
    Network::start(key, address, events).await
}

//! The open connections, and which of them have outstayed their welcome.

use std::{collections::HashMap, net::IpAddr};

use gpushare_crdt::PublicKey;
use libp2p::swarm::ConnectionId;
use tokio::{task::AbortHandle, time::Instant};

use super::{Roster, limits};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Member,
    Guest,
    Stranger { until: Instant },
}

impl Standing {
    fn of(key: PublicKey, roster: &Roster) -> Self {
        if roster.members.contains_key(&key) {
            Self::Member
        } else if roster.guests.contains(&key) {
            Self::Guest
        } else {
            Self::Stranger { until: Instant::now() + limits::STRANGER_TIME }
        }
    }
}

pub struct Connection {
    pub key: PublicKey,
    pub ip: Option<IpAddr>,
    pub standing: Standing,
    /// The greeting or the link on its one peer stream.
    pub task: Option<AbortHandle>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(task) = &self.task {
            task.abort();
        }
    }
}

#[derive(Default)]
pub struct Connections(HashMap<ConnectionId, Connection>);

impl Connections {
    /// Notes a new connection. Returns one that must be closed for lack of room, which may be the new one.
    pub fn add(
        &mut self,
        id: ConnectionId,
        key: PublicKey,
        ip: Option<IpAddr>,
        roster: &Roster,
    ) -> Option<ConnectionId> {
        let standing = Standing::of(key, roster);
        self.0.insert(id, Connection { key, ip, standing, task: None });
        let open = || self.0.values();
        if open().filter(|other| other.key == key).count() > limits::CONNECTIONS_PER_KEY
            || open().filter(|other| other.standing == Standing::Guest).count() > limits::GUEST_CONNECTIONS
        {
            return Some(id);
        }
        let crowded = self.strangers().count() > limits::STRANGER_CONNECTIONS;
        self.strangers().min().filter(|_| crowded).map(|(_, oldest)| oldest)
    }

    pub fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.0.get_mut(&id)
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<PublicKey> {
        self.0.remove(&id).map(|connection| connection.key)
    }

    pub fn has_task(&self, id: ConnectionId) -> bool {
        self.0.get(&id).is_some_and(|connection| connection.task.is_some())
    }

    pub fn any_with(&self, key: PublicKey) -> bool {
        self.0.values().any(|connection| connection.key == key)
    }

    /// Follows a new roster. A former member gets a stranger's time, and a former guest only a moment.
    pub fn review(&mut self, roster: &Roster) {
        for connection in self.0.values_mut() {
            connection.standing = match (connection.standing, Standing::of(connection.key, roster)) {
                (Standing::Guest, Standing::Stranger { .. }) => {
                    Standing::Stranger { until: Instant::now() + limits::FAREWELL }
                }
                (old @ Standing::Stranger { .. }, Standing::Stranger { .. }) => old,
                (_, new) => new,
            };
        }
    }

    /// Strangers' connections, each with the time at which it is to be closed.
    pub fn strangers(&self) -> impl Iterator<Item = (Instant, ConnectionId)> {
        self.0.iter().filter_map(|(&id, connection)| match connection.standing {
            Standing::Stranger { until } => Some((until, id)),
            _ => None,
        })
    }
}

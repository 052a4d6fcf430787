//! The lab's live state: the records of all ledgers, typed and indexed, and updated one record at a time.

mod entry;
mod host;
mod people;
mod roster;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use entry::{Entry, deciding, is_duplicate, is_success};
use gpushare_crdt::{
    HostId, LabId, OfferId, PublicKey, RequestId, RequestKey, Timestamp,
    records::{Actor, Card, Charter, Disabling, Grant, LabRecord, Profile, Record, Request, Stage},
};
pub(crate) use host::HostView;
pub(crate) use roster::Roster;
pub(crate) use rules::Rules;

use crate::{planner::Runs, policy::Policy};

/// A ticket, a time and a task's number: the order of arrival.
type Place = (u64, Timestamp, u32, RequestKey);

/// Where the records about one request are, other than in its keeper's ledger.
#[derive(Clone, Debug, Default)]
struct Mentions {
    grants: BTreeSet<(HostId, OfferId)>,
    cancels: BTreeSet<HostId>,
    archived: bool,
}

/// What has changed since the node last looked.
#[derive(Clone, Debug, Default)]
pub(crate) struct News {
    pub requests: BTreeSet<RequestKey>,
    pub members: bool,
    pub policy: bool,
    /// Addresses or passes.
    pub contacts: bool,
    pub cards: bool,
    /// Rulings, or someone's groups.
    pub rules: bool,
    /// By their authors and ids. A new epoch repeats those that it carries over.
    pub letters: Vec<(HostId, u64)>,
    pub errands: Vec<(HostId, u64)>,
    /// Any record at all.
    pub records: bool,
}

/// What the lab ledger says of its own key.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyHistory {
    pub charter: Option<Charter>,
    pub backed_up: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(crate) struct View {
    lab: LabId,
    /// The lab key that this host follows.
    lab_key: PublicKey,
    key_history: KeyHistory,
    disabled: BTreeMap<String, Disabling>,
    hosts: BTreeMap<HostId, HostView>,
    roster: Roster,
    policy: Policy,
    rules: Rules,
    mentions: BTreeMap<RequestKey, Mentions>,
    /// Requests that wait for nothing but GPUs: the lab's, and those of a reservation that they are to run in.
    line: BTreeSet<Place>,
    inner_line: BTreeSet<Place>,
    bound: BTreeSet<RequestKey>,
    /// Each array's tasks that their keeper has not seen end.
    tasks: BTreeMap<RequestKey, BTreeMap<u32, RequestKey>>,
    last_ticket: u64,
    pub news: News,
}

impl View {
    pub fn new(lab: LabId, lab_key: PublicKey) -> Self {
        Self {
            lab,
            lab_key,
            key_history: KeyHistory::default(),
            disabled: BTreeMap::new(),
            hosts: BTreeMap::new(),
            roster: Roster::default(),
            policy: Policy::default(),
            rules: Rules::default(),
            mentions: BTreeMap::new(),
            line: BTreeSet::new(),
            inner_line: BTreeSet::new(),
            tasks: BTreeMap::new(),
            bound: BTreeSet::new(),
            last_ticket: 0,
            news: News::default(),
        }
    }

    pub fn lab_key(&self) -> PublicKey {
        self.lab_key
    }

    pub fn key_history(&self) -> &KeyHistory {
        &self.key_history
    }

    pub fn disabled(&self) -> &BTreeMap<String, Disabling> {
        &self.disabled
    }

    /// The cards of all members, whatever their state, so that limits do not move with each outage.
    pub fn lab_gpus(&self) -> u64 {
        self.roster.hosts().map(|host| self.cards(host).len() as u64).sum()
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether any ledger has a grant or a cancel for the request.
    pub fn is_mentioned_elsewhere(&self, key: RequestKey) -> bool {
        self.mentions
            .get(&key)
            .is_some_and(|mentions| !mentions.grants.is_empty() || !mentions.cancels.is_empty())
    }

    pub fn host(&self, host: HostId) -> Option<&HostView> {
        self.hosts.get(&host)
    }

    pub fn hosts(&self) -> impl Iterator<Item = (HostId, &HostView)> {
        self.hosts.iter().map(|(host, view)| (*host, view))
    }

    pub fn profile(&self, host: HostId) -> Option<&Profile> {
        self.host(host)?.profile.as_ref()
    }

    pub fn cards(&self, host: HostId) -> &[Card] {
        self.profile(host).map_or(&[], |profile| &profile.cards)
    }

    pub fn request(&self, key: RequestKey) -> Option<&Request> {
        self.host(key.keeper)?.requests.get(&key.id)
    }

    pub fn grant(&self, host: HostId, offer: OfferId) -> Option<&Grant> {
        self.host(host)?.grants.get(&offer)
    }

    pub fn live_grants(&self, host: HostId) -> impl Iterator<Item = &Grant> {
        self.host(host).into_iter().flat_map(|view| view.live.iter().map(|offer| &view.grants[offer]))
    }

    /// A host's live grants, without those inside another that is still live.
    pub fn outer_grants(&self, host: HostId) -> impl Iterator<Item = &Grant> {
        self.live_grants(host).filter(move |grant| {
            grant.portion.inside.is_none_or(|outer| self.live_grant_for(outer, host).is_none())
        })
    }

    pub fn live_grant_for(&self, key: RequestKey, host: HostId) -> Option<&Grant> {
        self.grants_for(key).find(|(at, grant)| *at == host && grant.is_live()).map(|(_, grant)| grant)
    }

    /// Several only if they share the card, or were inside one reservation.
    pub fn grants_on(&self, host: HostId, uuid: &str) -> impl Iterator<Item = &Grant> {
        self.outer_grants(host).filter(move |grant| grant.has_card(uuid))
    }

    /// Whose commands a host runs, and may send to others.
    pub fn runs(&self, host: HostId) -> Runs<'_> {
        let profile = self.profile(host);
        Runs {
            limits: [
                self.roster.trusted_for(host),
                profile.map_or(Some(&[]), |profile| profile.runs_only_for.as_deref()),
            ],
            system_accounts: profile.is_some_and(|profile| profile.allows_system_accounts),
        }
    }

    /// Every request that some ledger mentions, in order of id.
    pub fn keys(&self) -> impl Iterator<Item = RequestKey> {
        self.mentions.keys().copied()
    }

    pub fn keys_with_id(&self, id: RequestId) -> impl Iterator<Item = RequestKey> {
        let first = RequestKey { id, keeper: PublicKey([0; 32]) };
        self.mentions.range(first..).map(|(key, _)| *key).take_while(move |key| key.id == id)
    }

    pub fn line(&self) -> impl Iterator<Item = RequestKey> {
        self.line.iter().map(|place| place.3)
    }

    pub fn inner_line(&self) -> impl Iterator<Item = RequestKey> {
        self.inner_line.iter().map(|place| place.3)
    }

    /// In order of their numbers.
    pub fn open_tasks(&self, array: RequestKey) -> impl Iterator<Item = RequestKey> {
        self.tasks.get(&array).into_iter().flat_map(|tasks| tasks.values().copied())
    }

    pub fn has_open_task(&self, array: RequestKey, index: u32) -> bool {
        self.tasks.get(&array).is_some_and(|tasks| tasks.contains_key(&index))
    }

    pub fn bound(&self) -> impl Iterator<Item = RequestKey> {
        self.bound.iter().copied()
    }

    pub fn next_ticket(&self) -> u64 {
        self.last_ticket.saturating_add(1)
    }

    /// Whether this person, on the word of `via`, is an admin of the whole lab.
    pub fn is_lab_admin(&self, actor: &Actor, via: HostId) -> bool {
        (self.policy.is_admin(&actor.user) && self.roster.trusted_for(via).is_none())
            || (actor.host_admin && self.roster.holds_lab_key(via))
    }

    /// Counts this host as a member for as long as no ledger does.
    pub fn assume_member(&mut self, own: gpushare_crdt::records::Member) {
        self.roster.assume(own);
        self.news.members = true;
    }

    /// True the first time that it is called for a request.
    pub fn mark_archived(&mut self, key: RequestKey) -> bool {
        self.mentions.get_mut(&key).is_some_and(|mentions| !std::mem::replace(&mut mentions.archived, true))
    }

    /// Takes one record from `author`'s ledger.
    pub fn apply(&mut self, author: HostId, record: Record) {
        self.news.records = true;
        let host = self.hosts.entry(author).or_default();
        match record {
            Record::Request(request) => {
                let key = RequestKey { id: request.id, keeper: author };
                if let Some(old) = host.requests.remove(&request.id) {
                    self.unindex(key, &old);
                }
                self.index(key, &request);
                self.mention(key);
                if request.claim.may_requeue() {
                    // A keeper and its deputy each act on what the other writes.
                    let copies: Vec<RequestKey> = self.keys_with_id(key.id).collect();
                    self.news.requests.extend(copies);
                }
                self.hosts.entry(author).or_default().requests.insert(request.id, request);
            }
            Record::Grant(grant) => {
                let (key, offer) = (grant.request, grant.offer);
                if grant.is_live() {
                    host.live.insert(offer)
                } else {
                    host.live.remove(&offer)
                };
                if let Some(old) = host.grants.insert(offer, grant).filter(|old| old.request != key) {
                    self.mention(old.request).grants.remove(&(author, offer));
                }
                self.mention(key).grants.insert((author, offer));
                let copies: Vec<RequestKey> = self.keys_with_id(key.id).collect();
                self.news.requests.extend(copies);
            }
            Record::Cancel(cancel) => {
                let key = cancel.request;
                host.cancels.insert(key, cancel);
                self.mention(key).cancels.insert(author);
                let tasks: Vec<RequestKey> = self.open_tasks(key).collect();
                self.news.requests.extend(tasks);
            }
            other => host.apply(author, other, (self.lab, self.lab_key), &mut self.news),
        }
    }

    fn index(&mut self, key: RequestKey, request: &Request) {
        self.last_ticket = self.last_ticket.max(request.claim.ticket);
        match request.stage {
            Stage::Ended { .. } => return,
            Stage::Bound(_) => self.bound.insert(key),
            Stage::Waiting if !request.is_ready() => false,
            Stage::Waiting if request.needs.portion.inside.is_some() => {
                self.inner_line.insert(place(request, key))
            }
            Stage::Waiting => self.line.insert(place(request, key)),
        };
        if let Some(task) = request.claim.task() {
            self.tasks.entry(RequestKey { id: task.array, ..key }).or_default().insert(task.index, key);
        }
    }

    fn unindex(&mut self, key: RequestKey, request: &Request) {
        self.line.remove(&place(request, key));
        self.inner_line.remove(&place(request, key));
        self.bound.remove(&key);
        if let Some(task) = request.claim.task() {
            let array = RequestKey { id: task.array, ..key };
            let tasks = self.tasks.entry(array).or_default();
            tasks.remove(&task.index);
            if tasks.is_empty() {
                self.tasks.remove(&array);
            }
        }
    }

    fn mention(&mut self, key: RequestKey) -> &mut Mentions {
        self.news.requests.insert(key);
        self.mentions.entry(key).or_default()
    }

    /// Takes all that `author`'s ledger now holds, in place of what it held.
    pub fn replace(&mut self, author: HostId, records: Vec<Record>) {
        let mut old = self.hosts.remove(&author).unwrap_or_default();
        let mut mentioned = Vec::new();
        for request in old.requests.values() {
            let key = RequestKey { id: request.id, keeper: author };
            self.unindex(key, request);
            self.mention(key);
            mentioned.push(key);
        }
        for grant in old.grants.values() {
            self.mention(grant.request).grants.remove(&(author, grant.offer));
            mentioned.push(grant.request);
        }
        for &key in old.cancels.keys() {
            self.mention(key).cancels.remove(&author);
            mentioned.push(key);
        }
        if !records.is_empty() {
            self.hosts.insert(author, old.successor(&records, &mut self.news));
        }
        records.into_iter().for_each(|record| self.apply(author, record));
        for key in mentioned {
            let is_unmentioned =
                |mentions: &Mentions| mentions.grants.is_empty() && mentions.cancels.is_empty();
            if self.request(key).is_none() && self.mentions.get(&key).is_some_and(is_unmentioned) {
                self.mentions.remove(&key);
            }
        }
    }

    /// Takes all that the lab ledger holds.
    pub fn replace_lab(&mut self, records: Vec<LabRecord>) {
        let mut policy = Policy::default();
        self.disabled.clear();
        self.key_history = KeyHistory::default();
        for record in &records {
            match record {
                // A setting that only a newer version knows is left to that version.
                LabRecord::Setting { key, value } => drop(policy.set(key, value.clone())),
                LabRecord::Disabled { user, order } => {
                    self.disabled.extend(order.clone().map(|order| (user.clone(), order)))
                }
                LabRecord::Charter(charter) => self.key_history.charter = Some(charter.clone()),
                LabRecord::Backup(at) => self.key_history.backed_up = Some(*at),
                _ => {}
            }
        }
        self.news.policy |= policy != self.policy;
        self.policy = policy;
        self.roster.replace_lab(records);
        self.news.members = true;
    }

    /// Takes all that another key's lab ledger holds. Whatever the last key signed no longer counts.
    pub fn change_lab_key(&mut self, key: PublicKey, records: Vec<LabRecord>) {
        self.lab_key = key;
        self.hosts.values_mut().for_each(|host| host.verify_admissions(self.lab, key));
        self.roster.forget_lab();
        self.replace_lab(records);
    }

    /// Works out who the members are, after news of admissions or removals.
    pub fn count_members(&mut self) {
        self.roster.count(&self.hosts);
    }
}

fn place(request: &Request, key: RequestKey) -> Place {
    (request.claim.ticket, request.claim.submitted, request.claim.task().map_or(0, |task| task.index), key)
}

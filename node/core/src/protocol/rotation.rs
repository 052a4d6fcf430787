//! Epochs: starting this host's ledger afresh with only the records that still matter, and the archive.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use gpushare_api::{Reservation, State, policy};
use gpushare_crdt::{
    Epoch, HostId, RequestId, RequestKey, Timestamp,
    ledger::Writer,
    planted::Fault,
    records::{Grant, Letter, Outcome, Record, Ruling, Stage, Topic},
};
use rand::RngExt;

use crate::{
    Write,
    calls::SENDER,
    limits,
    node::Node,
    view::{HostView, is_duplicate},
};

/// Growth in bytes after which an epoch ends, however few its changes.
const EPOCH_GROWTH_BYTES: usize = 4 * 1024 * 1024;
/// Without a change of its own for this long, a host is at rest.
const RESTING_HEARTBEATS: u64 = 10;
/// Users whose latest request is carried over, so that `last` goes on meaning it.
const USERS_REMEMBERED: usize = 1024;
/// Passes and revocations are kept this long past their end, for hosts whose clocks are behind.
const CLOCK_MARGIN_SECONDS: u64 = 7 * 86_400;
/// Errands and receipts are kept for this long, so that people can see how their notices fared.
const ERRAND_KEPT_SECONDS: u64 = 2 * limits::DELIVERY / 1000;
/// Rows that the archive keeps whatever their age, so that a wrong clock cannot empty it.
const ARCHIVE_KEPT: u32 = 10_000;

impl Node {
    pub(crate) fn rotate_if_due(&mut self) {
        let Some((changes, bytes)) = self.ledgers.writer.as_ref().map(Writer::growth) else { return };
        let is_full = changes >= self.tuning.epoch_changes || bytes >= EPOCH_GROWTH_BYTES;
        if self.is_serving() && (is_full || self.is_at_rest_after(changes)) {
            self.rotate();
            self.take_news();
            // The view was replaced by its own live records, so there is nothing new to plan.
            self.replan = false;
        }
    }

    /// After a busy spell every host holds an epoch that is mostly past. It is kept while a member is away, who
    /// would otherwise miss that history.
    fn is_at_rest_after(&self, changes: u32) -> bool {
        changes as usize > 2 * self.tuning.ended_kept
            && self.now.uptime.saturating_sub(self.ledgers.written_at) / RESTING_HEARTBEATS
                >= self.tuning.heartbeat_ms
            && self.ledgers.writer.as_ref().is_some_and(Writer::has_doubled)
            && self.others().into_iter().all(|host| self.is_linked(host))
    }

    pub(super) fn rotate(&mut self) {
        let lineage = self.own_lineage();
        let counter =
            lineage.ends.last().map_or(lineage.forgotten, |end| end.epoch.counter).saturating_add(1);
        let epoch = Epoch { counter, random: self.rng.random() };
        let mut records = self.view.host(self.me).map(|own| self.records_to_carry(own)).unwrap_or_default();
        let writer = Writer::begin(self.key.clone(), self.lab, epoch, lineage.clone(), records.clone());
        self.ledgers.replicas.remove(&self.me);
        self.ledgers.start_epoch(self.me, writer);
        records.push(Record::Lineage(lineage));
        self.view.replace(self.me, records);

        let kept_ms = self.view.policy().number(policy::HISTORY_KEEP) as i64 * 1000;
        let before = self.now.wall.plus_millis(-kept_ms);
        self.ledgers.commit.writes.push(Write::PruneArchive { before, keep: ARCHIVE_KEPT });
        // At a start, the first round does that.
        if self.is_serving() {
            self.prune_commands();
        }
        self.prune_secrets();
    }

    fn records_to_carry(&self, own: &HostView) -> Vec<Record> {
        let (mut recent, letters) = (self.recent_requests(own), self.letters_to_keep(own));
        // Whoever waits for a request, or has a copy of it, must be able to learn how it ended.
        for (host, ledger) in self.view.hosts() {
            for request in ledger.requests.values().filter(|request| !request.has_ended()) {
                recent.extend(request.keeping.after.iter().map(|dependency| dependency.on.id));
                recent.extend((host != self.me && request.claim.may_requeue()).then_some(request.id));
                let array =
                    request.keeping.array.as_ref().filter(|_| request.keeping.taken_from == Some(self.me));
                recent.extend(
                    array.into_iter().flat_map(|array| array.issued()).map(|index| request.id.of_task(index)),
                );
            }
        }
        let is_in_date = |expires: Timestamp| expires.plus_seconds(CLOCK_MARGIN_SECONDS) > self.now.wall;
        let letter_exists = |id: &u64| self.view.hosts().any(|(_, ledger)| ledger.letters.contains_key(id));
        let is_fresh = |time: Timestamp| time.plus_seconds(ERRAND_KEPT_SECONDS) > self.now.wall;
        own.records()
            .filter(|record| match record {
                Record::Profile(_) | Record::Lineage(_) => true,
                Record::Admission(admission) => {
                    admission.applicant().is_some_and(|host| self.view.roster().removal(host).is_none())
                }
                // A host that was given up must learn of the end when it is back, to stop what it still runs.
                Record::Request(request) => {
                    !request.has_ended()
                        || recent.contains(&request.id)
                        || self.view.grants_for(self.own_key(request.id)).any(|(_, grant)| {
                            grant.is_live() && grant.claim.first_user() == request.claim.first_user()
                        })
                }
                Record::Grant(grant) => grant.is_live() || self.keeper_needs(grant),
                Record::Cancel(cancel) => self.may_still_apply(cancel.request),
                Record::Spent(spent) => self.spent_now(spent) >= 1.0,
                Record::Groups(_) => !self.view.rules().named_groups.is_empty(),
                Record::Ruling(ruling) => self.ruling_matters(ruling, is_in_date),
                Record::Letter(letter) => letters.contains(&letter.id),
                Record::Errand(errand) => {
                    letters.contains(&errand.letter) && is_fresh(own.letters[&errand.letter].sent)
                }
                // Without it, an errand that is still in some ledger would be carried out again.
                Record::Receipt(receipt) => {
                    is_fresh(receipt.at) || self.view.find_errand(receipt.errand).is_some()
                }
                Record::Preferences(chosen) => {
                    self.view.latest_preferences(&chosen.user).is_none_or(|(host, _)| host == self.me)
                }
                Record::Listing(listing) => {
                    self.view.latest_listing(&listing.user).is_none_or(|(host, _)| host == self.me)
                }
                Record::InboxMark(mark) => mark.read.iter().any(letter_exists),
                Record::Pass(pass) => is_in_date(pass.expires) && !self.is_revoked(self.me, pass),
                Record::Revocation(revocation) => is_in_date(revocation.expires),
            })
            .collect()
    }

    /// An ended grant stays until its keeper has recorded the outcome. Without it, a repeated accept would
    /// be refused, and the keeper would bind the request again.
    fn keeper_needs(&self, grant: &Grant) -> bool {
        let request = self.view.request(grant.request);
        let is_needed = |request: &gpushare_crdt::records::Request| {
            let has_made_way =
                grant.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Preempted);
            !request.has_ended()
                && (request.attempt <= grant.run.attempt || !(grant.run.pending || has_made_way))
        };
        (request.is_some_and(is_needed) || !self.has_seen_binding(grant))
            && !Fault::DropGrantAtRotation.is_planted()
    }

    /// One that has been lifted or has run out stays for as long as any that it overrides.
    fn ruling_matters(&self, ruling: &Ruling, is_in_date: impl Fn(Timestamp) -> bool) -> bool {
        let is_overridden =
            self.view.rules().rulings.get(&ruling.subject).is_some_and(|(author, _)| *author != self.me);
        let has_rivals = self
            .view
            .hosts()
            .any(|(host, ledger)| host != self.me && ledger.rulings.contains_key(&ruling.subject));
        !is_overridden
            && (has_rivals || ruling.terms.as_ref().is_some_and(|terms| terms.until.is_none_or(is_in_date)))
    }

    fn may_still_apply(&self, key: RequestKey) -> bool {
        self.view.keys_with_id(key.id).any(|key| {
            self.view.request(key).is_some_and(|request| !request.has_ended())
                || self.view.grants_for(key).any(|(_, grant)| grant.is_live())
                || self.view.open_tasks(key).next().is_some()
        })
    }

    /// The latest to end, and each user's latest.
    fn recent_requests(&self, own: &HostView) -> BTreeSet<RequestId> {
        let ended_at = |stage: &Stage| match stage {
            Stage::Ended { ending, .. } => Some(ending.at).filter(|_| ending.outcome != Outcome::Refused),
            _ => None,
        };
        let mut ended: Vec<_> =
            own.requests.values().filter(|request| ended_at(&request.stage).is_some()).collect();
        ended.sort_by_key(|request| Reverse(ended_at(&request.stage)));
        let mut recent: BTreeSet<RequestId> =
            ended.iter().take(self.tuning.ended_kept).map(|request| request.id).collect();
        ended.sort_by_key(|request| Reverse(request.claim.ticket));
        let mut users = BTreeSet::new();
        let latest = ended
            .iter()
            .filter(|request| request.claim.task().is_none() && users.insert(&request.claim.user));
        recent.extend(latest.take(USERS_REMEMBERED).map(|request| request.id));
        recent
    }

    fn letters_to_keep(&self, own: &HostView) -> BTreeSet<u64> {
        let mut letters: Vec<_> = own.letters.values().collect();
        letters.retain(|letter| letter.sent.plus_seconds(limits::LETTER_KEPT_SECONDS) > self.now.wall);
        // Word of many jobs must not push out anything else, nor one user's notices another's.
        let is_outcome = |letter: &Letter| matches!(letter.topic, Topic::Finished | Topic::Failed);
        letters.sort_by_key(|letter| (is_outcome(letter), Reverse(letter.sent)));
        let mut sent = BTreeMap::new();
        letters.retain(|letter| {
            let kind = (letter.from == SENDER).then(|| (letter.to.first(), letter.topic));
            let count = sent.entry((&letter.from, kind)).or_insert(0);
            *count += 1;
            *count <= if kind.is_some() { limits::NOTICES_PER_TOPIC } else { limits::LETTERS_PER_SENDER }
        });
        let under_way = own.errands.values().filter(|errand| {
            self.view.receipt(errand.courier, errand.id).is_none_or(|receipt| !receipt.is_final)
                && own
                    .letters
                    .get(&errand.letter)
                    .is_some_and(|letter| !self.is_too_late(self.me, letter, &errand.route))
        });
        letters
            .iter()
            .take(limits::LETTERS)
            .map(|letter| letter.id)
            .chain(under_way.map(|errand| errand.letter))
            .collect()
    }

    /// Every host puts what it sees end into its own history.
    pub(crate) fn archive_if_ended(&mut self, key: RequestKey) {
        let is_history = self
            .view
            .entry(key)
            .and_then(|entry| entry.ending())
            .is_some_and(|end| end.outcome != Outcome::Refused && !is_duplicate(end));
        if is_history && self.view.mark_archived(key) {
            let row = self.view.entry(key).map(|entry| Write::Archive(Box::new(self.present(&entry, None))));
            self.ledgers.commit.writes.extend(row);
        }
    }

    /// Requests that a removed host kept, and that no other host has granted, end with it.
    pub(super) fn archive_work_of_removed(&mut self, host: HostId) {
        let entries =
            self.view.keys().filter(|key| key.keeper == host).filter_map(|key| self.view.entry(key));
        let lost: Vec<Write> = entries
            .filter(|entry| {
                entry.is_open() && entry.authority() == host && self.view.successor(entry.key).is_none()
            })
            .map(|entry| {
                Write::Archive(Box::new(Reservation {
                    state: State::Ended,
                    ends: Some(self.now.wall),
                    reason: None,
                    outcome: Some(Outcome::Lost),
                    cause: Some(gpushare_crdt::records::Cause::HostRemoved {
                        host: self.view.roster().name(host),
                    }),
                    ..self.present(&entry, None)
                }))
            })
            .collect();
        self.ledgers.commit.writes.extend(lost);
    }
}

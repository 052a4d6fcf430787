//! The reason for a decision, read from the same timeline that the decision came from.

use gpushare_api::{Reason, RuledOutHost};

use super::{
    Availability, Placement, Scope, Waiting, obstacle,
    round::Round,
    row::{Hold, Row},
    suits,
    timeline::Timeline,
};

/// Hosts named in one reason.
const NAMED_HOSTS: usize = 16;
/// Kinds of request whose reason is remembered while the timeline stands still.
const REMEMBERED: usize = 64;

/// A long line is mostly alike, and so are its reasons.
#[derive(Default)]
pub(super) struct Explainer<'a> {
    known: Vec<(Waiting<'a>, (Reason, bool))>,
    known_at: usize,
    depends_on_user: Option<bool>,
}

impl<'a> Explainer<'a> {
    /// Why the request does not have its GPUs yet, and whether room that would do is being contested.
    pub fn why(
        &mut self,
        round: &Round,
        waiting: &Waiting<'a>,
        starts_now: Option<&Placement>,
    ) -> (Reason, bool) {
        let (timeline, waiting) = (&*round.timeline, &Waiting { scope: Scope::All, ..*waiting });
        let first = starts_now.and_then(|placement| placement.parts.first());
        if let Some(row) = first.and_then(|(host, _)| timeline.rows.iter().find(|row| row.host.id == *host)) {
            let (host, displaces) =
                (row.host.name.into(), starts_now.is_some_and(|placement| placement.displaces));
            return (if displaces { Reason::Preempting { host } } else { Reason::Starting { host } }, true);
        } else if waiting.booked_for() > Some(timeline.now) {
            return (Reason::Booked, false);
        } else if let Some(limit) = round.limit {
            return (Reason::OverLimit { limit: limit.gpus, group: limit.group.map(String::from) }, false);
        }
        if std::mem::replace(&mut self.known_at, timeline.changes) != timeline.changes
            || self.known.len() > REMEMBERED
        {
            self.known.clear();
        }
        let is_limited = |row: &Row| row.host.runs.limits != [None, None] || !row.host.rules.is_empty();
        let depends_on_user =
            *self.depends_on_user.get_or_insert_with(|| timeline.rows.iter().any(is_limited));
        let is_alike = |other: &Waiting| {
            let (a, b) = (waiting.request, other.request);
            let is_personal = depends_on_user
                || !a.needs.hosts.is_empty()
                || [a, b]
                    .iter()
                    .any(|request| request.claim.user == "root" || request.claim.tether.is_some());
            a.needs == b.needs
                && a.claim.preemptible == b.claim.preemptible
                && waiting.appointment.or(other.appointment).is_none()
                && a.keeping.ruled_out == b.keeping.ruled_out
                && (a.claim.job.is_some(), a.claim.tether.is_some())
                    == (b.claim.job.is_some(), b.claim.tether.is_some())
                && (!is_personal || a.claim.user == b.claim.user)
                && (!(is_personal || timeline.has_cuts()) || waiting.key.keeper == other.key.keeper)
        };
        if let Some((_, known)) = self.known.iter().find(|(other, _)| is_alike(other)) {
            return known.clone();
        }
        let mut survey = Survey::default();
        let need = waiting.request.needs.count as usize;
        timeline
            .rows
            .iter()
            .filter(|row| row.suitable(waiting).count() >= need)
            .for_each(|row| survey.add(timeline, row, waiting));
        let would_do = |row: &Row| {
            row.tracks
                .iter()
                .filter(|track| suits(&waiting.request.needs, row.host.id, track.slot.card))
                .count()
                >= need
        };
        let found = match survey.conclude(waiting) {
            (Reason::NoSuchGpus, _)
                if timeline.rows.iter().filter(|row| would_do(row)).count()
                    >= waiting.request.needs.width() =>
            {
                (Reason::NotAllowed, false)
            }
            found => found,
        };
        self.known.push((*waiting, found.clone()));
        found
    }
}

/// What the hosts that have suitable cards are doing with them.
#[derive(Default)]
struct Survey {
    most_free: u32,
    held: u32,
    busy: u32,
    unusable: u32,
    most_shared_mib: Option<u64>,
    /// Hosts that answer, those with enough cards free, and those that would but for offers.
    answering: u32,
    ready: u32,
    nearly_ready: u32,
    behind: Option<Reason>,
    full: Option<Reason>,
    first_busy: Option<Reason>,
    cooling: Option<Reason>,
    drained: Option<Reason>,
    managed: Option<Reason>,
    silent_hosts: Vec<String>,
    ruled_out: Vec<RuledOutHost>,
}

impl Survey {
    fn add(&mut self, timeline: &Timeline, row: &Row, waiting: &Waiting) {
        let (needs, name) = (&waiting.request.needs, || row.host.name.to_owned());
        if let Some(scheduler) = row.host.managed_by {
            self.managed.get_or_insert_with(|| Reason::ManagedElsewhere { host: name(), scheduler });
            return;
        }
        if let Some(obstacle) = obstacle(waiting.key, waiting.request, row.host.id, row.host.runs) {
            return self.ruled_out.extend(
                (self.ruled_out.len() < NAMED_HOSTS).then(|| RuledOutHost { host: name(), obstacle }),
            );
        }
        if !timeline.can_reach(waiting, row.host) {
            return self.silent_hosts.extend((self.silent_hosts.len() < NAMED_HOSTS).then(name));
        }
        let (mut free, mut promised, mut first_hold) = (0, 0, None::<&Hold>);
        for (_, track) in row.suitable(waiting) {
            match track.state {
                _ if track.holds.iter().any(|hold| hold.by.is_none() && hold.from <= timeline.now) => {
                    self.unusable += 1;
                    self.drained.get_or_insert_with(|| Reason::Drained { host: name() });
                }
                _ if track.is_free_for(waiting, row.host.id) => {
                    free += 1;
                    first_hold = first_hold
                        .into_iter()
                        .chain(track.holds.iter().find(|hold| {
                            hold.by.is_none_or(|by| by.key != waiting.key && !waiting.is_preemptible())
                        }))
                        .min_by_key(|hold| hold.from);
                }
                Availability::Promised { .. } => promised += 1,
                Availability::Held { .. } | Availability::Lent { .. } => self.held += 1,
                Availability::Cooling { .. } => {
                    self.busy += 1;
                    self.cooling.get_or_insert_with(|| Reason::CoolingDown {
                        host: name(),
                        index: track.slot.card.index,
                    });
                }
                Availability::Shared { free_mib, is_promised, .. } => {
                    *(if is_promised { &mut promised } else { &mut self.held }) += 1;
                    self.most_shared_mib = self.most_shared_mib.max(Some(free_mib));
                }
                Availability::Busy { user, free_mib, .. } => {
                    self.busy += 1;
                    let need_mib =
                        Some(needs.portion.share_mib).filter(|&mib| mib > 0).or(needs.min_memory_mib);
                    let (index, user) = (track.slot.card.index, || user.map(String::from));
                    self.first_busy.get_or_insert_with(|| Reason::Busy {
                        host: name(),
                        index,
                        user: user(),
                        need_mib,
                        free_mib,
                    });
                }
                Availability::Free | Availability::Unusable => self.unusable += 1,
            }
        }
        self.answering += 1;
        self.held += promised;
        self.most_free = self.most_free.max(free);
        self.ready += u32::from(free >= needs.count);
        self.nearly_ready += u32::from(promised > 0 && free + promised >= needs.count);
        if free < needs.count {
            return;
        }
        if !row.has_room(waiting, timeline.now, true) {
            let (cpus, ram) = row.spare(waiting, timeline.now, true);
            let (cpus_free, ram_free_mib) =
                ((cpus < needs.portion.cpus).then_some(cpus), (ram < needs.portion.ram_mib).then_some(ram));
            self.full.get_or_insert_with(|| Reason::HostFull { host: name(), cpus_free, ram_free_mib });
        } else if let Some(ahead) = first_hold {
            self.behind.get_or_insert_with(|| match ahead.by {
                None => Reason::Drained { host: name() },
                Some(by) if by.is_booking => Reason::BeforeBooking {
                    id: by.key.id,
                    user: by.user.into(),
                    host: name(),
                    starts: ahead.from,
                },
                Some(by) => Reason::Behind { id: by.key.id, user: by.user.into(), host: name() },
            });
        }
    }

    fn conclude(self, waiting: &Waiting) -> (Reason, bool) {
        let Self { most_free, held, busy, unusable, ready, silent_hosts, .. } = self;
        let needs = &waiting.request.needs;
        let (need, width) = (needs.count, needs.width() as u32);
        let in_the_way = self.behind.or(self.full).filter(|_| ready >= width);
        let reason = match in_the_way.or(self
            .cooling
            .or(self.first_busy)
            .or(self.drained)
            .filter(|_| held == 0 && ready == 0))
        {
            Some(reason) => Some(reason),
            None if self.answering < width && !silent_hosts.is_empty() => {
                Some(Reason::HostsSilent { hosts: silent_hosts })
            }
            None if self.answering < width && self.managed.is_some() => self.managed,
            None if self.answering < width => self.ruled_out.is_empty().then_some(Reason::NoSuchGpus),
            None if width > 1 => {
                Some(Reason::TooFewHosts { need: width, ready: ready.min(width - 1), gpus: need })
            }
            None => {
                Some(match self.most_shared_mib.filter(|_| needs.portion.share_mib > 0 && most_free == 0) {
                    Some(most_free_mib) => {
                        Reason::NoMemory { need_mib: needs.portion.share_mib, most_free_mib }
                    }
                    None => Reason::NoFreeGpus { need, most_free, held, busy, unusable, silent_hosts },
                })
            }
        };
        let reason = match reason {
            Some(reason) if self.ruled_out.is_empty() => reason,
            otherwise => Reason::RuledOut { hosts: self.ruled_out, otherwise: otherwise.map(Box::new) },
        };
        (reason, self.nearly_ready > 0 && ready + self.nearly_ready >= width)
    }
}

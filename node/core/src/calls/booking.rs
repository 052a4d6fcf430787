//! Setting cards aside ahead of time: bookings, firm starts, and extensions that must leave room for bookings.

use std::collections::BTreeMap;

use gpushare_api::{Blocker, CardRuling, Failure, FailureKind, Priority, Reason, policy, words};
use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    records::{Appointment, CardRule, Grant, Length, Request, Stage, Topic},
};

use super::invalid;
use crate::{
    limits,
    node::Node,
    notices::Reach,
    planner::{Depth, Waiting, book, booked_starts, suits},
    planning::{Lending, appointment_at},
};

/// A time that has passed by no more than this, on its way here, means now.
const JUST_PASSED: u64 = 60_000;

impl Node {
    pub(super) fn book_if_asked(
        &self,
        key: RequestKey,
        request: &mut Request,
        at: Option<Timestamp>,
    ) -> Result<(), Failure> {
        let Some(at) = at else { return Ok(()) };
        let horizon = self.view.policy().number(policy::BOOKING_HORIZON);
        let keeping = &request.keeping;
        if request.now_or_never
            || keeping.array.is_some()
            || !keeping.after.is_empty()
            || request.needs.portion.inside.is_some()
        {
            return invalid(
                "`--at` does not go with `--now`, `--in`, `--after` or an array",
                "book with `reserve --at`, and submit those `--in` it",
            );
        } else if self.now.wall.millis_since(at) > JUST_PASSED {
            return invalid("that time has already passed", "give a later one");
        } else if at > self.now.wall.plus_seconds(horizon) {
            let cause = format!(
                "this lab takes bookings up to {} ahead ({})",
                words::duration(horizon),
                policy::BOOKING_HORIZON
            );
            return invalid(&cause, "book it nearer the time");
        }
        let unplaced = Appointment { starts: at, parts: Vec::new(), uuids: Vec::new(), is_booking: true };
        let (line, booking) =
            (self.line(), Waiting { appointment: Some((at, &unplaced)), ..self.waiting(key, request) });
        self.check_access_of(&booking)?;
        self.check_booked_amount(&booking)?;
        match book(&self.lab_for(&line, Lending::Preemptible), &line, &booking, self.now.wall) {
            Ok(placement) => request.keeping.appointment = Some(appointment_at(&placement, at, true)),
            Err(clash) => {
                let with = clash
                    .with
                    .and_then(|other| self.appointment_as_blocker(other))
                    .or_else(|| self.holder_in_the_way(&booking, at));
                // Whole seconds are what a person can type.
                let earliest =
                    clash.earliest.map(|time| Timestamp::from_millis((time.millis() + 999) / 1000 * 1000));
                let is_too_far = earliest > Some(self.now.wall.plus_seconds(horizon));
                let beyond = match is_too_far {
                    true => format!(
                        "no slot is free within {} ({}), so ",
                        words::duration(horizon),
                        policy::BOOKING_HORIZON
                    ),
                    false => String::new(),
                };
                let (earliest, drain) =
                    (earliest.filter(|_| !is_too_far), self.drain_in_the_way(&booking, at));
                return Err(clashing(
                    "that time is taken",
                    Reason::Clash { with, drain, earliest, duration_s: booking.millis / 1000 },
                    &format!(
                        "{beyond}leave out `--at` to wait in line, or ask for less; `gpushare calendar` shows what is free"
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Refuses a booking that would take its owner past what one user may have ahead.
    pub(super) fn check_booked_amount(&self, booking: &Waiting) -> Result<(), Failure> {
        let all = self
            .view
            .line()
            .filter(|&key| key != booking.key)
            .filter_map(|key| Some((key, self.view.request(key)?)));
        let own: Vec<Waiting> = all
            .filter(|(_, other)| other.booked_for().is_some() && other.claim.user == booking.user())
            .map(|(key, other)| self.waiting(key, other))
            .chain([*booking])
            .collect();
        let seconds: u64 = own.iter().map(|booked| u64::from(booked.gpus()) * (booked.millis / 1000)).sum();
        let bookable = self.view.lab_gpus() * self.view.policy().number(policy::BOOKING_HORIZON);
        let most = self.view.policy().limit(policy::BOOKING_AMOUNT, bookable);
        let cause = if seconds > most {
            let (booked, most) = (words::duration(seconds), words::duration(most));
            format!(
                "{} would have {booked} of GPU time booked, and this lab allows {most} ({})",
                booking.user(),
                policy::BOOKING_AMOUNT
            )
        } else if own.len() > limits::BOOKINGS_PER_USER {
            format!("one user can have {} bookings", limits::BOOKINGS_PER_USER)
        } else {
            return Ok(());
        };
        Err(FailureKind::Limit
            .because(cause, "book less, cancel another booking, or leave out `--at` to wait in line"))
    }

    pub(super) fn appointment_as_blocker(&self, key: RequestKey) -> Option<Blocker> {
        let waiting = self.waiting(key, self.view.request(key)?);
        let (starts, appointment) = waiting.appointment?;
        Some(Blocker {
            id: key.id,
            user: waiting.user().into(),
            gpus: waiting.gpus(),
            host: self.view.roster().name(appointment.parts.first()?.0),
            starts: Some(starts),
            ends: Some(starts.plus_millis(waiting.millis as i64)),
            is_booking: appointment.is_booking,
            is_firm_start: !appointment.is_booking,
        })
    }

    pub(super) fn grant_as_blocker(&self, host: HostId, grant: &Grant) -> Blocker {
        Blocker {
            id: grant.request.id,
            user: grant.claim.user.clone(),
            gpus: grant.cards.len() as u32,
            host: self.view.roster().name(host),
            starts: Some(self.local_time(host, grant.starts)),
            ends: self.planned_end(host, grant),
            is_booking: false,
            is_firm_start: false,
        }
    }

    fn drain_in_the_way(&self, booking: &Waiting, at: Timestamp) -> Option<Box<CardRuling>> {
        self.view.roster().hosts().find_map(|host| {
            let mut cards =
                self.view.cards(host).iter().filter(|card| suits(&booking.request.needs, host, card));
            let drain = cards.find_map(|card| self.drain_during(host, card, at, booking.millis))?;
            Some(Box::new(self.as_shown(host, drain)))
        })
    }

    /// Of those who hold cards that would do past that time, the first to end.
    fn holder_in_the_way(&self, booking: &Waiting, at: Timestamp) -> Option<Blocker> {
        let grants = self
            .view
            .roster()
            .hosts()
            .flat_map(|host| self.view.outer_grants(host).map(move |grant| (host, grant)));
        let in_the_way = grants.filter(|&(host, grant)| {
            let mut cards = self.view.cards(host).iter().filter(|card| grant.has_card(&card.uuid));
            !grant.claim.preemptible
                && self.promised_end(host, grant) > Some(at)
                && cards.any(|card| suits(&booking.request.needs, host, card))
        });
        in_the_way.map(|(host, grant)| self.grant_as_blocker(host, grant)).min_by_key(|blocker| blocker.ends)
    }

    /// A request for several GPUs keeps the start that it is first given, unless its owner has another as large.
    pub(super) fn give_firm_start(&self, key: RequestKey, request: &mut Request) {
        let gpus = |request: &Request| request.needs.count as usize * request.needs.width();
        let is_as_large = |other: RequestKey| {
            let other = self
                .view
                .request(other)
                .filter(|other| other.claim.user == request.claim.user && !other.has_ended());
            other.is_some_and(|other| {
                gpus(other) >= gpus(request) && other.booked_for().is_none() && !other.claim.preemptible
            })
        };
        let is_ordinary = request.is_ready()
            && !request.now_or_never
            && request.keeping.appointment.is_none()
            && request.needs.portion.inside.is_none();
        if gpus(request) < 2 || !is_ordinary || self.view.bound().chain(self.view.line()).any(is_as_large) {
            return;
        }
        let decisions = self.plan(self.line_with(key, request), Depth::StartOf(key)).decisions;
        let own = decisions
            .into_iter()
            .find(|decision| decision.key == key && decision.priority < Priority::OverLimit);
        request.keeping.appointment = own
            .and_then(|own| own.placement)
            .and_then(|placement| Some(appointment_at(&placement, placement.starts?, false)));
    }

    /// Refuses more time on a card while someone with first claim on it waits, unless its holder has that too.
    pub(super) fn check_delays_no_first_claim(&self, key: RequestKey) -> Result<(), Failure> {
        let (entry, line) = (self.entry_or_gone(key)?, self.line());
        let (holder, rules) = (&entry.claim.user, self.view.rules());
        for (host, grant) in self.view.parts(&entry) {
            let is_in_the_way = !grant.claim.preemptible && grant.portion.inside.is_none();
            for card in
                self.view.cards(host).iter().filter(|card| is_in_the_way && grant.has_card(&card.uuid))
            {
                let claims = || rules.on(host).iter().filter(|rule| rule.is(CardRule::First, card));
                let waits_for_it = |other: &&Waiting| {
                    other.has_first_claim(rules.on(host), card)
                        && suits(&other.request.needs, host, card)
                        && other.barred_by(rules.on(host), card).is_none()
                        && other.booked_for().is_none()
                        && !other.is_preemptible()
                };
                if !claims().any(|rule| rule.names(holder, rules.groups_of(holder)))
                    && let Some(other) = line.iter().find(waits_for_it)
                {
                    let place = format!("{}:{}", self.view.roster().name(host), card.index);
                    return Err(FailureKind::Unavailable.because(
                        format!(
                            "it cannot have more: {} has first claim on {place}, and waits for it",
                            other.user()
                        ),
                        "reserve again to wait in line",
                    ));
                }
            }
        }
        Ok(())
    }

    /// When each booking can start, if all keep the time that they were promised.
    pub(super) fn booked_starts(&self) -> BTreeMap<RequestKey, Timestamp> {
        let line = self.line();
        booked_starts(&self.lab_for(&line, Lending::Preemptible), &line, self.now.wall)
    }

    /// Tells the owners of the bookings that start at another time than `before`, since `act`.
    pub(super) fn tell_of_moved_bookings(&mut self, before: &BTreeMap<RequestKey, Timestamp>, act: &str) {
        let (after, now) = (self.booked_starts(), self.now.wall);
        let moved =
            self.line().into_iter().filter(|waiting| before.get(&waiting.key) != after.get(&waiting.key));
        let moved: Vec<_> = moved
            .filter_map(|waiting| Some((waiting.key, waiting.user().to_owned(), waiting.booked_for()?)))
            .collect();
        for (key, user, booked_for) in moved {
            let outlook = match after.get(&key).map(|starts| starts.millis_since(booked_for.max(now)) / 1000)
            {
                None => "has no start that can be foreseen".into(),
                Some(0) => "can start on time again".into(),
                Some(late) => {
                    format!("is expected to start {} late, and keeps its length", words::roughly(late))
                }
            };
            let id = key.id;
            let text = format!("{act}, so your booking {id} {outlook}. `gpushare why {id}` says more.");
            self.tell(&user, id.as_str(), (id, now, &outlook), text, Reach::Everywhere(Topic::Other));
        }
    }

    /// Refuses more time for a grant or a booking, if some booking would then start later.
    pub(super) fn check_delays_no_booking(&self, key: RequestKey, seconds: u64) -> Result<(), Failure> {
        let (mut line, now) = (self.line(), self.now.wall);
        let Some(entry) =
            self.view.entry(key).filter(|_| line.iter().any(|waiting| waiting.booked_for().is_some()))
        else {
            return Ok(());
        };
        let mut lab = self.lab_for(&line, Lending::Preemptible);
        let before = booked_starts(&lab, &line, now);
        for (host, grant) in self
            .view
            .parts(&entry)
            .into_iter()
            .filter(|(_, grant)| !grant.claim.preemptible && grant.portion.inside.is_none())
        {
            let ends = self.promised_end(host, grant).map(|ends| ends.max(now).plus_seconds(seconds));
            let slots = lab.hosts.iter_mut().filter(|row| row.id == host).flat_map(|row| &mut row.slots);
            slots
                .filter(|slot| grant.has_card(&slot.card.uuid))
                .for_each(|slot| slot.claimed_until = slot.claimed_until.max(ends));
        }
        if let Some(own) =
            line.iter_mut().find(|waiting| waiting.key == key && waiting.booked_for().is_some())
        {
            own.millis += seconds * 1000;
            self.check_booked_amount(own)?;
        }
        let after = booked_starts(&lab, &line, now);
        let Some((&delayed, _)) =
            before.iter().find(|(booking, starts)| after.get(booking).is_none_or(|later| later > starts))
        else {
            return Ok(());
        };
        let with = self.appointment_as_blocker(delayed).filter(|_| delayed != key);
        let ends = match entry.grant {
            Some((host, grant)) => self.promised_end(host, grant),
            None => entry.request.filter(|request| request.stage == Stage::Waiting).and_then(|request| {
                match request.length {
                    Length::Seconds(length) => Some(request.booked_for()?.plus_seconds(length)),
                    _ => None,
                }
            }),
        };
        let room = with
            .as_ref()
            .and_then(|with| with.starts)
            .zip(ends)
            .map_or(0, |(starts, ends)| starts.millis_since(ends.max(now)) / 1000);
        let next_step = match room {
            _ if room == 0 || room >= seconds => "`gpushare calendar` shows what is free".into(),
            _ => format!("`gpushare extend {} --for {}` fits", key.id, words::duration(room)),
        };
        Err(clashing(
            "it cannot have that much more",
            Reason::Clash { with, drain: None, earliest: None, duration_s: seconds },
            &next_step,
        ))
    }
}

fn clashing(what: &str, reason: Reason, next_step: &str) -> Failure {
    let failure = FailureKind::Unavailable.because(format!("{what}: {reason}"), next_step);
    Failure { reason: Some(Box::new(reason)), ..failure }
}

//! Boosts, drains and who may use what: making rulings, listing them, and refusing by them.

use gpushare_api::{
    Answer, Boost, CardRuling, Failure, FailureKind, HostCards,
    words::{self, quote},
};
use gpushare_crdt::{
    HostId, limits as record_limits,
    records::{CardRule, HostChoice, Record, Request, Ruling, Subject, Terms, Topic, are_names},
};

use super::{Caller, check_length, invalid, names::check_one_user};
use crate::{
    limits,
    node::Node,
    notices::Reach,
    planner::{Rule, Waiting, suits},
};

/// How long the end of a fault waits for a host that is off.
const RESUME_KEPT_SECONDS: u64 = 90 * 86_400;
/// Between the numbers that rulings on one index may take. No index is as high.
const NUMBERS_APART: usize = 1000;

/// A subject, and the UUID of its one card.
type About = (Subject, Option<String>);

impl Node {
    pub(super) fn boost(
        &mut self,
        caller: &Caller,
        user: String,
        terms: Option<Terms>,
    ) -> Result<Answer, Failure> {
        if terms.is_some() {
            check_one_user(&user)?;
        } else if self.view.rules().boost_of(&user).is_none_or(|boost| boost.is_over(self.now.wall)) {
            return Err(FailureKind::NotFound
                .because(format!("{} is not boosted", quote(&user)), "`gpushare boost` lists who is"));
        }
        let until = terms
            .as_ref()
            .map(|terms| {
                terms.until.ok_or_else(|| {
                    FailureKind::Invalid.because("a boost needs an end", "give `--until` or `--for`")
                })
            })
            .transpose()?;
        self.rule(caller, vec![(Subject::Boost(user.clone()), None)], terms)?;
        if let Some(until) = until {
            let left = words::roughly(until.millis_since(self.now.wall) / 1000);
            let text = format!(
                "{} has put your requests first in line for the next {left}. Everyone can see that.",
                caller.actor.user
            );
            self.tell(&user, "boost", (until, "boost"), text, Reach::Chosen(Topic::Other));
        }
        Ok(Answer::Done)
    }

    pub(crate) fn rule_on_cards(
        &mut self,
        caller: &Caller,
        cards: &[HostCards],
        rule: CardRule,
        terms: Option<Terms>,
    ) -> Result<Answer, Failure> {
        if terms.as_ref().is_some_and(|terms| {
            rule != CardRule::Drain && (terms.names.is_empty() || !are_names(&terms.names))
        }) {
            return invalid(
                format!("a rule names 1 to {} users or @groups", record_limits::NAMES),
                "give them with commas between them",
            );
        }
        let mut subjects = Vec::new();
        for place in cards {
            subjects.extend(self.subjects_of(place, rule, terms.is_some())?);
        }
        let places = super::mail::label(cards);
        let stands = |(subject, _): &About| {
            let terms = self.view.rules().rulings.get(subject).and_then(|(_, ruling)| ruling.terms.as_ref());
            terms.is_some_and(|terms| !terms.is_over(self.now.wall))
        };
        let act = match (rule, &terms) {
            (CardRule::Drain, Some(_)) if subjects.iter().all(stands) => {
                format!("changed the drain of {places}")
            }
            (CardRule::Drain, Some(Terms { reason: Some(reason), .. })) => {
                format!("drained {places} ({reason})")
            }
            (CardRule::Drain, Some(_)) => format!("drained {places}"),
            (CardRule::Drain, None) => format!("resumed {places}"),
            _ => format!("changed who may use {places}"),
        };
        let before = self.booked_starts();
        let is_resume = rule == CardRule::Drain && terms.is_none();
        self.rule(caller, subjects, terms)?;
        if is_resume {
            self.end_faults(caller, cards)?;
        }
        self.settle_rules();
        self.tell_of_moved_bookings(&before, &format!("{} has {act}", caller.actor.user));
        Ok(Answer::Done)
    }

    /// What to rule on, to set or lift a rule there. Any that stands on the same card is replaced.
    fn subjects_of(&self, place: &HostCards, rule: CardRule, is_set: bool) -> Result<Vec<About>, Failure> {
        let host = self.find_host(&place.host)?;
        let uuids: Vec<String> =
            place.cards.iter().map(|&index| self.find_card(host, index)).collect::<Result<_, _>>()?;
        let standing: Vec<&Rule> = (self.view.rules().on(host).iter())
            .filter(|known| known.kind == rule && known.by.is_some() && !known.terms.is_over(self.now.wall))
            .collect();
        let subject = |card| Subject::Cards { host, card, rule };
        if uuids.is_empty() {
            let lifted = standing.iter().filter(|_| !is_set).map(|known| known.card);
            return Ok(lifted.chain([None]).map(|card| (subject(card), None)).collect());
        }
        // A card can be put back without calling off its host's downtime to come.
        let is_to_come = |known: &Rule| rule == CardRule::Drain && !known.terms.is_in_force(self.now.wall);
        let faults = self.view.profile(host).map_or(&[][..], |profile| &profile.faults);
        let is_out = |uuid: &String| {
            standing.iter().any(|known| known.uuid.as_ref() == Some(uuid))
                || faults.iter().any(|fault| fault.card.as_ref() == Some(uuid))
        };
        let whole = standing.iter().find(|known| known.card.is_none());
        if !is_set && whole.is_some_and(|whole| !(is_to_come(whole) && uuids.iter().any(is_out))) {
            let host = &place.host;
            return Err(match rule {
                CardRule::Drain => FailureKind::Invalid.because(
                    format!("the drain is on all of {host}"),
                    format!("run `gpushare resume {host}`, and drain the other cards"),
                ),
                _ => FailureKind::Invalid.because(
                    format!("that rule is on all of {host}"),
                    "lift it for the whole host, and set it again for the other cards",
                ),
            });
        }
        let mut subjects = Vec::new();
        for card in self.view.cards(host).iter().filter(|card| uuids.contains(&card.uuid)) {
            let mut numbers: Vec<u32> =
                standing.iter().filter(|known| known.covers(card)).filter_map(|known| known.card).collect();
            if numbers.is_empty() {
                // Its index may be the number of a rule on a card that used to have that index.
                let mut others = (card.index..u32::MAX).step_by(NUMBERS_APART);
                numbers
                    .extend(others.find(|&number| standing.iter().all(|known| known.card != Some(number))));
            }
            subjects
                .extend(numbers.into_iter().map(|number| (subject(Some(number)), Some(card.uuid.clone()))));
        }
        Ok(subjects)
    }

    /// Only a card's own host ends its fault, when it sees this ruling.
    fn end_faults(&mut self, caller: &Caller, places: &[HostCards]) -> Result<(), Failure> {
        let mut subjects = Vec::new();
        for place in places {
            let HostChoice { host, cards } = self.find_cards(std::slice::from_ref(place))?.remove(0);
            let faults = self.view.profile(host).into_iter().flat_map(|profile| &profile.faults);
            let named = faults.filter(|fault| {
                cards.is_empty() || fault.card.as_ref().is_some_and(|uuid| cards.contains(uuid))
            });
            subjects.extend(named.map(|fault| (Subject::Fault { host, id: fault.id }, None)));
        }
        if subjects.is_empty() {
            return Ok(());
        }
        let until = Some(self.now.wall.plus_seconds(RESUME_KEPT_SECONDS));
        self.rule(caller, subjects, Some(Terms { until, ..Terms::default() }))
    }

    fn rule(&mut self, caller: &Caller, subjects: Vec<About>, terms: Option<Terms>) -> Result<(), Failure> {
        let by = caller.vouched_for_by(self.me);
        // Readers judge it by this host's word, which must not be worth more than the caller's own host's.
        let may_rule = |subject| {
            self.view.may_rule(subject, &by, self.me)
                && self.view.may_rule(subject, &caller.actor, caller.via)
        };
        if let Some((subject, _)) = subjects.iter().find(|(subject, _)| !may_rule(subject)) {
            let also = match subject {
                Subject::Cards { host, .. } | Subject::Fault { host, .. } => {
                    format!(", or root on {}", self.view.roster().name(*host))
                }
                Subject::Boost(_) => String::new(),
            };
            return Err(FailureKind::Forbidden.because(
                format!("that needs an admin{also}"),
                "ask a user that `gpushare policy get admins` lists, or use sudo on a host with the lab key",
            ));
        }
        if let Some(terms) = &terms {
            check_length(
                "the reason",
                terms.reason.as_deref().unwrap_or_default(),
                record_limits::NOTE_BYTES,
            )?;
            if terms.is_over(terms.from.unwrap_or_default().max(self.now.wall)) {
                return invalid("it would end before it starts", "give a later end");
            } else if self.view.host(self.me).map_or(0, |own| own.rulings.len()) + subjects.len()
                > limits::RULINGS
            {
                return Err(FailureKind::Limit.because(
                    format!("one host keeps at most {} rulings", limits::RULINGS),
                    "name whole hosts, or use another host",
                ));
            }
        }
        for (subject, uuid) in subjects {
            let last = self.view.rules().rulings.get(&subject).map(|(_, last)| last.serial);
            if last.is_some() || terms.is_some() {
                // With the clock in it, the later of two made apart usually counts.
                let serial = last.map_or(0, |last| last.saturating_add(1)).max(self.now.wall.millis() as u64);
                self.write(Record::Ruling(Ruling {
                    subject,
                    serial,
                    by: by.clone(),
                    terms: terms.clone(),
                    uuid,
                }));
            }
        }
        Ok(())
    }

    pub(super) fn boosts(&self) -> Vec<Boost> {
        let boost = |(_, ruling): &(HostId, Ruling)| match (&ruling.subject, &ruling.terms) {
            (Subject::Boost(user), Some(terms)) if !terms.is_over(self.now.wall) => Some(Boost {
                user: user.clone(),
                until: terms.until,
                by: ruling.by.user.clone(),
                reason: terms.reason.clone(),
            }),
            _ => None,
        };
        self.view.rules().rulings.values().filter_map(boost).collect()
    }

    pub(super) fn card_rulings(&self) -> Vec<CardRuling> {
        let all = self
            .view
            .roster()
            .hosts()
            .flat_map(|host| self.view.rules().on(host).iter().map(move |rule| (host, rule)));
        // A rule on a card that has gone waits unseen for it to come back.
        let has_cards = |host, rule: &Rule| rule.card.is_none() || self.index_under(host, rule).is_some();
        all.filter(|&(host, rule)| !rule.terms.is_over(self.now.wall) && has_cards(host, rule))
            .map(|(host, rule)| self.as_shown(host, rule))
            .collect()
    }

    /// Today's, for a rule on one card.
    fn index_under(&self, host: HostId, rule: &Rule) -> Option<u32> {
        let mut cards = self.view.cards(host).iter().filter(|_| rule.card.is_some());
        cards.find(|card| rule.covers(card)).map(|card| card.index)
    }

    pub(super) fn as_shown(&self, host: HostId, rule: &Rule) -> CardRuling {
        let Terms { from, until, names, reason } = rule.terms.clone();
        CardRuling {
            host: self.view.roster().name(host),
            card: self.index_under(host, rule).or(rule.card),
            rule: rule.kind,
            names,
            from,
            until,
            reason,
            by: rule.by.clone(),
            setting: rule.setting.clone(),
        }
    }

    /// Whether some rule lets in a group, and no host has said yet which groups the user is in.
    pub(super) fn may_be_let_in_by_group(&self, user: &str) -> bool {
        let rules = self.view.rules();
        let mut all = self.view.roster().hosts().flat_map(|host| rules.on(host));
        !rules.looked_up.contains(user)
            && all.any(|rule| {
                rule.kind == CardRule::Allow && rule.terms.names.iter().any(|name| name.starts_with('@'))
            })
    }

    pub(super) fn check_access(&self, request: &Request) -> Result<(), Failure> {
        // What is held already may be used.
        if request.needs.portion.inside.is_some() {
            Ok(())
        } else {
            self.check_access_of(&self.waiting(self.own_key(request.id), request))
        }
    }

    /// Refuses a request that the rules leave too few cards for, naming those rules.
    pub(super) fn check_access_of(&self, waiting: &Waiting) -> Result<(), Failure> {
        let (rules, needs) = (self.view.rules(), &waiting.request.needs);
        if !rules.named_groups.is_empty() && !rules.looked_up.contains(waiting.user()) {
            // It waits, with that reason, until some host has said which groups its owner is in.
            return Ok(());
        }
        let (mut open_hosts, mut barring) = (0, Vec::new());
        for host in self.view.roster().hosts() {
            let suitable = self.view.cards(host).iter().filter(|card| suits(needs, host, card));
            let bars: Vec<Option<&Rule>> =
                suitable.map(|card| waiting.barred_by(rules.on(host), card)).collect();
            if bars.iter().filter(|bar| bar.is_none()).count() >= needs.count as usize {
                open_hosts += 1;
            } else if bars.len() >= needs.count as usize {
                barring.extend(bars.into_iter().flatten().map(|rule| self.as_shown(host, rule).words()));
            }
        }
        barring.dedup();
        if open_hosts >= needs.width() || barring.is_empty() {
            return Ok(());
        }
        let act = if waiting.booked_for().is_some() { "book" } else { "use" };
        let cause = format!("{} may not {act} those GPUs: {}", waiting.user(), words::list(&barring));
        Err(FailureKind::Forbidden.because(cause, "ask for others; `gpushare access` lists the rules"))
    }
}

//! Answering for the books: get what the other hosts have, have the shelf read, and name what is missing.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::{
    Answer, Failure, FailureKind,
    books::{BooksAnswer, BooksCall, Gap, GapKind, HOUR_MS, Report, ReportQuery, Scope, Trace},
};
use gpushare_crdt::records::is_same_host;
use gpushare_crdt::{HostId, Timestamp, limits::HOSTS};

use super::{
    coverage::{Coverage, Stretch, overlap},
    limits,
    orders::Order,
    page::start_of,
    rows,
    tally::{Selection, Tally, whole_hour},
};
use crate::{
    calls::{Caller, Handled, invalid},
    node::Node,
};

/// How things stood when the shelf was read.
#[derive(Clone, Debug, Default)]
pub(super) struct Standing {
    now: Timestamp,
    /// The hosts that have just handed over their books, each with the time that those had reached.
    handed_over: BTreeMap<HostId, Timestamp>,
    is_behind: bool,
}

/// Reports that came together share one round of questions.
#[derive(Clone, Debug)]
struct Round {
    queries: Vec<(u64, ReportQuery)>,
    handed_over: BTreeMap<HostId, Timestamp>,
    /// The hosts' own latest pages are in, and one host is asked for all the rest.
    has_latest: bool,
    deadline: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Reports {
    waiting: Vec<(u64, ReportQuery)>,
    round: Option<Round>,
    under_way: BTreeSet<u64>,
}

impl Reports {
    pub fn note_handed_over(&mut self, host: HostId, until: Option<Timestamp>) {
        if let Some((round, until)) = self.round.as_mut().zip(until) {
            round.handed_over.insert(host, until);
        }
    }
}

impl Node {
    pub(crate) fn on_books_call(&mut self, _: &Caller, call: BooksCall) -> Handled {
        let (BooksCall::Report(ReportQuery { scope, .. }) | BooksCall::Trace { scope, .. }) = &call;
        if scope.until.is_some_and(|until| until <= scope.since) {
            return invalid("that period ends before it begins", "give a later end");
        } else if scope.hosts.len() > HOSTS {
            return invalid(format!("that names more than {HOSTS} hosts"), "name fewer");
        } else if self.books.reports.under_way.len() >= limits::CALLS_AT_ONCE {
            let cause = format!("this host is already making {} reports", limits::CALLS_AT_ONCE);
            return Err(
                FailureKind::Limit.because(cause, "try again in a moment, or ask another with `--peer`")
            );
        }
        let serial = self.call_serial();
        match call {
            BooksCall::Report(query) if query.parts.len() > limits::PARTS || !query.parts.is_sorted() => {
                return invalid(
                    format!("a period has at most {} parts, in order", limits::PARTS),
                    "ask for fewer",
                );
            }
            BooksCall::Report(mut query) => {
                let scope = &mut query.scope;
                scope.since = whole_hour(scope.since);
                scope.until = scope.until.map(|until| whole_hour(until.plus_millis(HOUR_MS - 1)));
                self.books.reports.waiting.push((serial, query));
            }
            BooksCall::Trace { scope, from } => {
                let (selection, last_day) = (self.select(scope), self.days_kept().1 - 1);
                self.read_shelf(Order::Trace { serial, selection, from: from.unwrap_or_default(), last_day });
            }
        }
        self.books.reports.under_way.insert(serial);
        let too_slow = FailureKind::Failed
            .because("the books were not read in time", "try again, or ask for a shorter period");
        self.answer_later(crate::limits::FORWARD, too_slow)
    }

    fn select(&self, mut scope: Scope) -> Selection {
        let (roster, (first_day, end_day)) = (self.view.roster(), self.days_kept());
        // Up to now is all that there is, whatever the clock of the host that is asked.
        scope.until.take_if(|until| *until > self.now.wall);
        let period = (scope.since.max(start_of(first_day)), scope.until.unwrap_or(start_of(end_day)));
        let limited =
            roster.hosts().filter_map(|host| Some((host, roster.trusted_for(host)?.to_vec()))).collect();
        Selection { scope, period, limited }
    }

    pub(super) fn poll_reports(&mut self) {
        while let Some(mut round) = self.books.reports.round.take().or_else(|| self.begin_round()) {
            if !round.has_latest && (!self.books.fetching.is_fetching_latest() || self.is_due(round.deadline))
            {
                let answering = Vec::from_iter(round.handed_over.keys().copied());
                self.books.fetching.give_up_on_all_but(&answering);
                self.fetch_everything(&answering);
                (round.has_latest, round.deadline) = (true, self.after(limits::REPORT_WAIT));
            }
            let is_recalling = self.books.own.as_ref().is_some_and(|own| own.is_recalling);
            let is_gathering = is_recalling || self.books.fetching.is_fetching_everything();
            if !round.has_latest || (is_gathering && !self.is_due(round.deadline)) {
                self.books.reports.round = Some(round);
                return;
            }
            let Round { queries, mut handed_over, .. } = round;
            handed_over.extend(self.hand_over_books().map(|until| (self.me, until)));
            let is_behind = is_recalling || self.books.fetching.is_behind();
            let standing = Standing { now: self.now.wall, handed_over, is_behind };
            for (serial, query) in queries {
                let (tally, last_day) =
                    (Tally::new(self.select(query.scope.clone()), &query), self.days_kept().1 - 1);
                self.read_shelf(Order::Tally { serial, tally, last_day, standing: standing.clone() });
            }
        }
    }

    fn begin_round(&mut self) -> Option<Round> {
        let queries =
            Some(std::mem::take(&mut self.books.reports.waiting)).filter(|queries| !queries.is_empty())?;
        if self.is_serving() {
            self.linked_hosts().into_iter().for_each(|host| self.fetch_latest(host));
        }
        Some(Round {
            queries,
            handed_over: BTreeMap::new(),
            has_latest: false,
            deadline: self.after(limits::REPORT_WAIT),
        })
    }

    pub(super) fn finish_trace(&mut self, serial: u64, trace: Result<Trace, String>) {
        self.finish_books_call(serial, trace.map(BooksAnswer::Trace).map_err(unreadable));
    }

    pub(super) fn finish_report(
        &mut self,
        serial: u64,
        tally: Result<Box<Tally>, String>,
        standing: &Standing,
    ) {
        let report = tally.map_err(unreadable).and_then(|tally| self.report(*tally, standing));
        self.finish_books_call(serial, report.map(|report| BooksAnswer::Report(Box::new(report))));
    }

    fn finish_books_call(&mut self, serial: u64, answer: Result<BooksAnswer, Failure>) {
        self.books.reports.under_way.remove(&serial);
        self.finish_call(serial, answer.map(|answer| Answer::Books(Box::new(answer))));
    }

    fn report(
        &self,
        Tally { selection, by, sums, parts, hosts }: Tally,
        standing: &Standing,
    ) -> Result<Report, Failure> {
        // A removed host is known only by its pages.
        for typed in &selection.scope.hosts {
            if !hosts.values().any(|coverage| is_same_host(&coverage.host, typed)) {
                self.find_host(typed)?;
            }
        }
        let (since, until) = (selection.scope.since, selection.scope.until.unwrap_or(standing.now));
        let (rows, total) = rows::rows(sums, by, self.view.rules());
        let parts = parts
            .into_iter()
            .map(|(_, held)| held.into_iter().map(|(name, millis)| (name, rows::hours(millis))).collect());
        let gaps = self.gaps(&selection, (since, until), hosts, standing);
        Ok(Report { since, until: until.max(since), by, rows, total, gaps, parts: parts.collect() })
    }

    fn gaps(
        &self,
        selection: &Selection,
        asked: Stretch,
        mut hosts: BTreeMap<HostId, Coverage>,
        standing: &Standing,
    ) -> Vec<Gap> {
        let (roster, kept) = (self.view.roster(), overlap(asked, selection.period));
        for host in roster.hosts().filter(|&host| selection.has_host(&roster.name(host))) {
            let coverage = hosts.entry(host).or_default();
            coverage.host = roster.name(host);
            coverage.has_cards |= self.view.profile(host).is_none_or(|profile| !profile.cards.is_empty());
        }
        let mut gaps = Vec::new();
        for (host, coverage) in hosts.into_iter().filter(|(_, coverage)| coverage.has_cards) {
            // A clock that is far behind leaves a real gap.
            let reached = standing
                .handed_over
                .get(&host)
                .filter(|&&until| standing.now.millis_since(until) < HOUR_MS as u64);
            let (ends, at_end) = match (self.removed_at(host), reached) {
                (Some(removed), _) => (removed, GapKind::Removed),
                // It went with the host that admitted it, at a time that nobody recorded.
                (None, _) if !roster.contains(host) => continue,
                (None, Some(&reached)) => (reached, GapKind::Missing),
                (None, None) if standing.handed_over.contains_key(&host) => (standing.now, GapKind::Missing),
                (None, None) if self.is_up(host) => (standing.now, GapKind::Unanswered),
                (None, None) => (standing.now, GapKind::Silent),
            };
            let joined = roster.member(host).map(|member| member.joined).unwrap_or_default();
            gaps.extend(coverage.gaps(overlap(kept, (joined, ends)), at_end));
        }
        let of_the_lab = |kind, (from, until): Stretch| Gap {
            kind,
            host: None,
            from,
            until,
            times: 1,
            seconds: until.millis_since(from) / 1000,
        };
        let founded = roster.members().map(|member| member.joined).min().unwrap_or_default();
        let dropped = overlap(asked, (founded, selection.period.0));
        gaps.extend((dropped.0 < dropped.1).then(|| of_the_lab(GapKind::BeforeRetention, dropped)));
        if standing.is_behind {
            gaps.retain(|gap| gap.kind != GapKind::Missing);
            gaps.push(of_the_lab(GapKind::CatchingUp, asked));
        }
        gaps.sort_by_cached_key(|gap| {
            (gap.kind, gap.host.as_deref().map(gpushare_api::words::natural_order), gap.from)
        });
        gaps
    }
}

fn unreadable(cause: String) -> Failure {
    FailureKind::Failed
        .because(format!("the books cannot be read ({cause})"), "ask another host with `--peer`")
}

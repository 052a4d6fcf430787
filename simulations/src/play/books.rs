//! Asking the survivors for reports.

use gpushare_api::{
    Answer,
    books::{BooksAnswer, Report, ReportQuery, Scope},
};
use gpushare_core::Node;

use super::{Stage, people::Purpose};
use crate::{
    checks::{
        Promise, Verdict, Violation,
        books::{self, Blackout},
    },
    script::Host,
    world::root,
};

const LOOK_EVERY_MS: u64 = 10;
const BLACKOUTS: [&str; 4] = ["killed", "no power", "frozen", "disk full"];

impl Stage<'_> {
    pub(super) fn check_books(&mut self, survivors: &[usize]) -> Verdict {
        for &host in survivors {
            let (asked_at, machine) = (self.world.now, &self.world.hosts[host]);
            let (gpus, hosts) = (machine.gpus.len(), vec![machine.name.clone()]);
            let report = self.report(host, Scope { hosts, ..Scope::default() })?;
            self.judge.books((host, gpus), &report, (asked_at, self.world.now), &self.blackouts(host))?;
        }
        // A dead host's last page may be on one survivor, and each report has its host compare with one other.
        let (mut verdict, hosts) = (Ok(()), self.hosts_with_one_account(survivors));
        for _ in survivors {
            let began = self.world.now;
            let ask =
                |&host| Ok((host, self.report(host, Scope { hosts: hosts.clone(), ..Scope::default() })?));
            let reports = survivors.iter().map(ask).collect::<Result<Vec<_>, _>>()?;
            let leases = self.judge.leases.iter().filter(|lease| survivors.contains(&lease.host));
            let held = leases.filter(|lease| lease.ended.is_none_or(|ended| ended >= began));
            let gpus: usize = held.map(|lease| lease.cards.len()).sum();
            verdict = books::alike(&reports, gpus as u64 * (self.world.now - began));
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }

    /// Empty for all. A newcomer that went with its admitter is known only to some, and pages that overlap, after a
    /// lost disk under a wrong clock, are weighed anew as they grow.
    fn hosts_with_one_account(&self, survivors: &[usize]) -> Vec<String> {
        let is_in_dispute = |host: &usize| {
            let had = &self.judge.mishaps[*host];
            let is_left_out = self.may_be_removed(*host) && !had.was_removed && !survivors.contains(host);
            is_left_out || (had.was_rolled_back && had.clock_was_wrong)
        };
        let hosts = (0..self.world.hosts.len()).filter(|&host| self.world.hosts[host].disk.has_served);
        let (disputed, others): (Vec<usize>, Vec<usize>) = hosts.partition(is_in_dispute);
        // One that has been removed or forgotten cannot be named.
        let is_known = |host: usize| {
            let has_ledger = |node: &Node| node.position(self.world.hosts[host].id).seq > 0;
            survivors.iter().all(|&other| self.world.hosts[other].node().is_some_and(has_ledger))
        };
        let named = others.into_iter().filter(|&host| !disputed.is_empty() && is_known(host));
        named.map(|host| Host(host).to_string()).collect()
    }

    fn blackouts(&self, host: usize) -> Vec<Blackout> {
        let marks =
            self.story.marks.iter().filter(|mark| mark.hosts == [host] && BLACKOUTS.contains(&mark.label));
        marks
            .map(|mark| Blackout {
                from: mark.from,
                until: mark.until,
                // Two ambushes on one step leave one mark.
                is_power_loss: mark.label == "no power"
                    || self.judge.mishaps[host].rebooted_at == Some(mark.from),
                is_restart: ["killed", "no power"].contains(&mark.label),
            })
            .collect()
    }

    fn report(&mut self, host: usize, scope: Scope) -> Result<Report, Violation> {
        let call = ReportQuery { scope, ..ReportQuery::default() }.into();
        let id = self.ask(host, root(), None, call, Purpose::Kept(None));
        let deadline = self.world.now + gpushare_api::LONGEST_CALL_SECONDS * 1000;
        while self.world.now < deadline
            && self.questions.get(&id).is_some_and(|asked| matches!(asked.purpose, Purpose::Kept(None)))
        {
            self.run_until(self.world.now + LOOK_EVERY_MS)?;
        }
        match &self.questions.remove(&id).map(|question| question.purpose) {
            Some(Purpose::Kept(Some(reply)))
                if let Ok(Answer::Books(answer)) = &**reply
                    && let BooksAnswer::Report(report) = &**answer =>
            {
                Ok((**report).clone())
            }
            other => Err(Promise::TrueBooks.broken(format!("{} gives no report: {other:?}", Host(host)))),
        }
    }
}

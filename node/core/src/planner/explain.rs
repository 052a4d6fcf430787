//! The reason for a decision, read from the same timeline that the decision came from.

use gpushare_api::Reason;

use super::{Availability, Placement, Waiting, timeline::Timeline};

/// Hosts named in one reason.
const NAMED_HOSTS: usize = 16;

/// Why the request does not have its GPUs yet, and whether room that would do is being contested.
pub(super) fn why(timeline: &Timeline, waiting: &Waiting, starts_now: Option<&Placement>) -> (Reason, bool) {
    if let Some(row) =
        starts_now.and_then(|placement| timeline.rows.iter().find(|row| row.host.id == placement.host))
    {
        return (Reason::Starting { host: row.host.name.into() }, true);
    }
    let need = waiting.needs.count;
    let (mut most_free, mut held, mut busy, mut unusable) = (0, 0, 0, 0);
    let (mut behind, mut first_busy, mut silent_hosts) = (None, None, Vec::new());
    let (mut is_contested, mut any_host_answers) = (false, false);
    for row in timeline.rows.iter().filter(|row| row.suitable(waiting).count() >= need as usize) {
        let name = || row.host.name.to_owned();
        if !timeline.can_reach(waiting, row.host) {
            silent_hosts.extend((silent_hosts.len() < NAMED_HOSTS).then(name));
            continue;
        }
        any_host_answers = true;
        let (mut free, mut promised, mut first_hold) = (0, 0, None);
        for (_, track) in row.suitable(waiting) {
            match track.state {
                _ if track.is_free_for(waiting, row.host.id) => {
                    free += 1;
                    first_hold =
                        [first_hold, track.hold].into_iter().flatten().min_by_key(|(starts, _)| *starts);
                }
                Availability::Promised { .. } => promised += 1,
                Availability::Held { .. } => held += 1,
                Availability::Busy { user, free_mib, .. } => {
                    busy += 1;
                    let card = track.slot.card;
                    first_busy.get_or_insert_with(|| Reason::Busy {
                        host: name(),
                        index: card.index,
                        user: user.map(String::from),
                        need_mib: waiting.needs.min_memory_mib,
                        free_mib,
                    });
                }
                Availability::Free | Availability::Unusable => unusable += 1,
            }
        }
        held += promised;
        most_free = most_free.max(free);
        is_contested |= promised > 0 && free + promised >= need;
        if let Some((_, ahead)) = first_hold.filter(|_| free >= need) {
            behind.get_or_insert_with(|| Reason::Behind {
                id: ahead.key.id,
                user: ahead.user.into(),
                host: name(),
            });
        }
    }
    let reason = match behind.or(first_busy.filter(|_| held == 0)) {
        Some(reason) => reason,
        None if any_host_answers => {
            Reason::NoFreeGpus { need, most_free, held, busy, unusable, silent_hosts }
        }
        None if silent_hosts.is_empty() => Reason::NoSuchGpus,
        None => Reason::HostsSilent { hosts: silent_hosts },
    };
    (reason, is_contested)
}

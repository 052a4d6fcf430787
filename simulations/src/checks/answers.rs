//! Checks on what hosts say to users and to each other.

use gpushare_api::{Answer, FailureKind, GpuState, Reply, Reservation, State, Status};
use gpushare_core::{Message, limits};

use super::{FORGED_USER, Judge, Promise, Verdict, name_in};
use crate::script::Host;

impl Judge {
    /// What must hold of any reply to anyone.
    pub fn reply(&mut self, host: usize, reply: &Reply) -> Verdict {
        match reply {
            Err(failure) if failure.cause.is_empty() || failure.next_step.is_empty() => {
                Err(Promise::Reasons.broken(format!("{} refused a call with `{failure}`", Host(host))))
            }
            Err(failure) if failure.kind == FailureKind::Unavailable && failure.reason.is_none() => {
                Err(Promise::Reasons.broken(format!("{} gave no reason with `{failure}`", Host(host))))
            }
            Ok(Answer::Reservation(shown)) => self.reservation(host, shown),
            Ok(Answer::Reservations(list)) => list.iter().try_for_each(|shown| self.reservation(host, shown)),
            _ => Ok(()),
        }
    }

    fn reservation(&mut self, host: usize, shown: &Reservation) -> Verdict {
        let (host, name) = (Host(host), name_in(shown.note.as_deref()));
        if shown.user == FORGED_USER {
            return Err(Promise::MembersOnly
                .broken(format!("{host} shows a request that {} never signed", shown.keeper)));
        }
        if shown.state == State::Queued && shown.reason.is_none() {
            return Err(Promise::Reasons.broken(format!("{host} shows {name} as waiting, with no reason")));
        }
        let Some(claim) = self.claims.get_mut(name).filter(|claim| claim.order.user == shown.user) else {
            return Ok(());
        };
        if shown.id.is_some_and(|id| *claim.id.get_or_insert(id) != id) {
            return Err(Promise::AtMostOnce.broken(format!("{name} was asked for once, and has two ids")));
        }
        if shown.duration_s > Some(claim.order.seconds + claim.seconds_maybe_extended) {
            return Err(Promise::AtMostOnce.broken(format!("{name} was extended by more than was asked")));
        }
        Ok(())
    }

    /// The owner has been answered about a release or a cancel.
    pub fn owner_told(&mut self, name: &str, shown: &Reservation) {
        // A grant that was made and ended out of this check's sight cannot be told from a later one.
        if shown.state == State::Ended && shown.gpus.is_empty() {
            self.told_ended.insert(name.into());
        }
    }

    /// Someone who is neither the owner nor an admin tried to end an open request.
    pub fn meddled(&self, name: &str, reply: &Reply) -> Verdict {
        match reply {
            Ok(Answer::Reservation(shown)) if shown.state != State::Ended => {
                Err(Promise::MembersOnly.broken(format!("another user was allowed to cancel {name}")))
            }
            _ => Ok(()),
        }
    }

    /// The keeper of an acknowledged request was asked about it.
    pub fn recalled(&self, name: &str, keeper: usize, reply: &Reply) -> Verdict {
        match reply {
            Err(failure)
                if failure.kind == FailureKind::NotFound && !self.mishaps[keeper].was_rolled_back =>
            {
                Err(Promise::Durable
                    .broken(format!("{} acknowledged {name}, and has forgotten it", Host(keeper))))
            }
            _ => Ok(()),
        }
    }

    /// `long_dead` are the hosts whose daemons ended well before any news of them could still be under way.
    pub fn status(&self, host: usize, status: &Status, long_dead: &[Host]) -> Verdict {
        let shown_free = long_dead.iter().find(|dead| {
            let listed = status.hosts.iter().filter(|listed| listed.name == dead.to_string());
            listed.flat_map(|listed| &listed.gpus).any(|gpu| gpu.state == GpuState::Free)
        });
        match shown_free {
            Some(dead) => Err(Promise::UnknownIsNotFree
                .broken(format!("{} shows a GPU of {dead} as free, long after it died", Host(host)))),
            None => Ok(()),
        }
    }

    /// `to` is `None` for a key that was never a member's.
    pub fn sent(&self, from: usize, to: Option<usize>, message: &Message, bytes: usize) -> Verdict {
        if to.is_none() && !matches!(message, Message::JoinRefused(_)) {
            Err(Promise::MembersOnly.broken(format!("{} sent a stranger {message:?}", Host(from))))
        } else if bytes > limits::FRAME_BYTES {
            Err(Promise::Bounded.broken(format!("{} sent a message of {bytes} bytes", Host(from))))
        } else {
            Ok(())
        }
    }
}

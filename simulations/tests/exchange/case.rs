//! A small lab, what its users ask for, and the bounds on what may go wrong in it.

use gpushare_api::{Call, Reserve};
use gpushare_crdt::{planted::Fault, records::Length};

/// A host's clock jumps this far at a time-out, which is past every deadline that the exchange sets.
pub const TIME_OUT_MS: u64 = 20_000;
/// A grant expires at its host's next time-out.
const GRANT_SECONDS: u64 = 10;

#[derive(Clone, Debug)]
pub struct Case {
    /// The number of GPUs in each host.
    pub gpus: &'static [u32],
    /// Each is made at most once, at any moment.
    pub wishes: &'static [Wish],
    /// Changes after which a ledger starts a new epoch.
    pub epoch_changes: u32,
    pub bounds: Bounds,
    /// A restart strikes only a keeper that has sent an accept and has not stored its binding.
    pub dies_binding: bool,
    pub fault: Option<Fault>,
}

/// Totals over all hosts in one run. Offers and grants are bounded through them.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub time_outs: u8,
    pub restarts: u8,
    /// Needed because a keeper can bind a refused offer again each time that a copy of it arrives.
    pub bindings: u8,
}

/// What a user asks, and through which host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    Reserve(&'static str, usize),
    /// With `--now`.
    ReserveNow(&'static str, usize),
    Cancel(&'static str, usize),
}

impl Wish {
    pub fn user(self) -> &'static str {
        let (Self::Reserve(user, _) | Self::ReserveNow(user, _) | Self::Cancel(user, _)) = self;
        user
    }

    pub fn host(self) -> usize {
        let (Self::Reserve(_, host) | Self::ReserveNow(_, host) | Self::Cancel(_, host)) = self;
        host
    }

    pub fn call(self) -> Call {
        let reserve = Reserve { length: Some(Length::Seconds(GRANT_SECONDS)), ..Reserve::default() };
        match self {
            Self::Reserve(..) => Call::Reserve(reserve),
            Self::ReserveNow(..) => Call::Reserve(Reserve { now: true, ..reserve }),
            Self::Cancel(..) => Call::Cancel { id: "last".into() },
        }
    }
}

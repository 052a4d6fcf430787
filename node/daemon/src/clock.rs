//! The time and the randomness that the core is handed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gpushare_core::Now;
use gpushare_crdt::Timestamp;
use nix::time::{ClockId, clock_gettime};

pub fn now() -> Now {
    let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // Unlike `Instant`, this means the same after the daemon restarts, and counts time spent suspended.
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39");
    Now {
        wall: Timestamp::from_millis(wall.as_millis() as i64),
        uptime: Duration::from(uptime).as_millis() as u64,
    }
}

pub fn seed() -> [u8; 32] {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).expect("the kernel gives random bytes");
    seed
}

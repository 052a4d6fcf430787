//! Times as people read them, in the user's zone.

use std::{env, fs, path::Path, sync::LazyLock};

use gpushare_api::parse::Clock;
pub use gpushare_api::words::roughly;
use gpushare_crdt::Timestamp;
use jiff::tz::TimeZone;

/// Read from its file, since finding a zone by its name lists every zone that is installed.
static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
    let folder = env::var_os("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
    let file = env::var_os("TZ").map_or("/etc/localtime".into(), |name| Path::new(&folder).join(name));
    let rules = file.is_file().then(|| fs::read(file).ok()).flatten();
    rules.and_then(|rules| TimeZone::tzif("local", &rules).ok()).unwrap_or_else(TimeZone::system)
});

pub fn now() -> Timestamp {
    jiff::Timestamp::now().into()
}

pub fn zone() -> TimeZone {
    ZONE.clone()
}

/// Now, and here.
pub fn local() -> Clock {
    Clock { now: now(), zone: zone() }
}

/// `14:20` today, `Fri 14:20` in the days to come, and otherwise with the date.
pub fn moment(time: Timestamp) -> String {
    local().moment(time)
}

/// With nothing left out: `Fri 2027-03-05 14:20:00 CET`.
pub fn in_full(time: Timestamp) -> String {
    jiff::Timestamp::from(time).to_zoned_datetime(zone()).strftime("%a %F %T %Z").to_string()
}

pub fn between(earlier: Timestamp, later: Timestamp) -> String {
    roughly((later.millis_since(earlier) + 500) / 1000)
}

/// `None` once the time has come.
pub fn left_until(end: Timestamp) -> Option<String> {
    let now = now();
    (end > now).then(|| between(now, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_says_as_much_as_it_takes() {
        let now = "2027-02-24T23:00:00+09:00".parse::<jiff::Timestamp>().unwrap().into();
        let clock = Clock { now, zone: TimeZone::posix("JST-9").unwrap() };
        let shown = |hours: i64| clock.moment(now.plus_millis(hours * 3_600_000));
        assert_eq!([shown(0), shown(2), shown(-24)], ["23:00", "Thu 01:00", "Feb 23 23:00"]);
        assert_eq!([shown(7 * 24), shown(365 * 24)], ["Mar 3 23:00", "2028-02-24 23:00"]);
    }

    #[test]
    fn long_lengths_are_rounded() {
        assert_eq!([45, 90, 14_399, 14_340, 187_300].map(roughly), ["45s", "1m30s", "4h", "3h59m", "2d4h"]);
    }
}

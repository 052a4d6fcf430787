//! The resource limits that go with a job, so that it has its owner's and not the daemon's.

use gpushare_api::lock_limit_mark;
use gpushare_crdt::RequestId;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const CARRIED: [(&str, Resource); 4] = [
    ("core", Resource::RLIMIT_CORE),
    ("memlock", Resource::RLIMIT_MEMLOCK),
    ("nofile", Resource::RLIMIT_NOFILE),
    ("stack", Resource::RLIMIT_STACK),
];

pub fn own() -> Vec<(String, u64)> {
    CARRIED.iter().filter_map(|&(name, resource)| Some((name.into(), getrlimit(resource).ok()?.0))).collect()
}

/// As far as the hard limits allow.
pub(crate) fn adopt(limits: &[(String, u64)]) {
    for (name, resource) in CARRIED {
        if let (Some((_, soft)), Ok((_, hard))) =
            (limits.iter().find(|(given, _)| given == name), getrlimit(resource))
        {
            setrlimit(resource, hard.min(*soft), hard).ok();
        }
    }
}

/// Marks this process and all that it starts. It fails under a finite hard limit, which leaves the mark in the
/// environment.
pub fn mark(id: RequestId) {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_LOCKS) {
        setrlimit(Resource::RLIMIT_LOCKS, lock_limit_mark(id), hard).ok();
    }
}

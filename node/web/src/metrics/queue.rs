//! What has not ended, and who waits for what.

use gpushare_api::{Kind, Reservation, State, words::json_name};
use gpushare_crdt::Timestamp;

use super::{
    starts::waits_from,
    text::{Exposition, Metric, seconds},
};

const OPEN: Metric = ("gpushare_requests", "Requests that have not ended. An array is one.");
const QUEUED: Metric = ("gpushare_queued_requests", "The user's requests that wait for this reason.");
const GPUS: Metric = ("gpushare_queued_gpus", "The cards that the user's waiting requests ask for.");
const TASKS: Metric = ("gpushare_queued_tasks", "Tasks of the user's arrays that have not started.");
const WAIT: Metric =
    ("gpushare_queued_longest_wait_seconds", "The age of the user's oldest waiting request.");

pub fn write(out: &mut Exposition, requests: &[&Reservation], now: Timestamp) {
    for state in [State::Queued, State::Booked, State::Active] {
        for kind in [Kind::Reservation, Kind::Run, Kind::Job, Kind::Array] {
            let count = requests.iter().filter(|open| (open.state, open.kind) == (state, kind)).count();
            out.add(OPEN, &[("state", &json_name(&state)), ("kind", &json_name(&kind))], count as f64);
        }
    }
    for request in requests {
        let user = ("user", request.user.as_str());
        if let Some(array) = &request.array {
            out.add(TASKS, &[user], array.waiting);
        }
        if request.state == State::Queued {
            let [gpus, nodes] = [request.asked.gpus, request.asked.nodes].map(|n| f64::from(n.unwrap_or(1)));
            out.add(QUEUED, &[user, ("reason", &json_name(&request.reason))], 1);
            out.add(GPUS, &[user], gpus * nodes);
            out.raise(WAIT, &[user], seconds(now.millis_since(waits_from(request))));
        }
    }
}

//! Another scheduler's hosts, under names of their own, so that no sum of free cards has them in it.

use gpushare_api::{GpuState, HostStatus, Scheduler, words::json_name};

use super::text::{Exposition, Metric};

const STATE: Metric = ("gpushare_watched_host_state", "Always 1, with a watch-only host's state as a label.");
const COUNT: Metric = ("gpushare_watched_gpus", "A watch-only host's cards that are in this state.");

pub fn write(out: &mut Exposition, hostname: &str, host: &HostStatus, scheduler: Scheduler) {
    use GpuState::{Busy, Drained, Faulty, Free, Held, Unknown};
    let (name, scheduler) = (("hostname", hostname), ("scheduler", scheduler.keyword()));
    out.add(STATE, &[name, scheduler, ("state", &json_name(&host.state))], 1);
    for state in [Free, Held, Busy, Unknown, Faulty, Drained] {
        let count = host.gpus.iter().filter(|gpu| gpu.state == state).count();
        let label = if state == Free { "unused".into() } else { json_name(&state) };
        out.add(COUNT, &[name, scheduler, ("state", &label)], count as f64);
    }
}

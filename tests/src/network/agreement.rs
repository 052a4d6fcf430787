//! Whether hosts tell their users the same.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Daemon, eventually_some};

/// What one host shows, less the times and readings that differ from moment to moment.
#[derive(Debug, PartialEq)]
pub struct Picture {
    /// The records of `queue`, in its order.
    pub queue: Vec<Value>,
    /// The ids that `status` shows on each card, such as `gpu01:0`.
    pub holders: BTreeMap<String, Vec<String>>,
}

impl Picture {
    /// `None` until it hears every host directly, can tell each card's state, and has no exchange under way.
    fn at_rest(host: &Daemon) -> Option<Self> {
        let mut holders = BTreeMap::new();
        for seen in host.status()["hosts"].as_array().unwrap() {
            (seen["state"] == "up" && seen["relayed"] == false).then_some(())?;
            for gpu in seen["gpus"].as_array().unwrap() {
                (gpu["state"] == "free" || gpu["state"] == "held").then_some(())?;
                let ids = gpu["holders"].as_array().unwrap().iter().map(|holder| text(&holder["id"]));
                holders.insert(format!("{}:{}", text(&seen["name"]), gpu["index"]), ids.collect());
            }
        }
        let lasting = |record: &Value| {
            matches!(record["reason"]["kind"].as_str(), None | Some("no_free_gpus" | "behind")).then(|| {
                let fields = ["id", "name", "user", "state", "gpus", "keeper", "place_in_line"];
                json!(BTreeMap::from(fields.map(|field| (field, &record[field]))))
            })
        };
        let queue =
            host.cli("queue").json().as_array().unwrap().iter().map(lasting).collect::<Option<_>>()?;
        Some(Self { queue, holders })
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

/// What all the hosts show, if they are at rest and it is the same.
pub fn agreement(hosts: &[Daemon]) -> Option<Picture> {
    let first = Picture::at_rest(&hosts[0])?;
    hosts[1..].iter().all(|host| Picture::at_rest(host).as_ref() == Some(&first)).then_some(first)
}

#[track_caller]
pub fn wait_for_agreement(hosts: &[Daemon]) -> Picture {
    /// Says how the hosts differ, if the wait is in vain.
    struct Witness<'a>(&'a [Daemon]);

    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            for host in self.0.iter().filter(|_| std::thread::panicking()) {
                for command in ["hosts", "queue"] {
                    let shown = host.cli(command).run();
                    eprintln!("--- `{command}` on {}\n{}{}", host.name(), shown.stdout, shown.stderr);
                }
            }
        }
    }

    let _witness = Witness(hosts);
    eventually_some("all hosts show the same queue and holders", || agreement(hosts))
}

//! Ties a folder to one machine. A copy elsewhere would be a second host with the same key.

use std::{collections::BTreeMap, fs, path::Path};

use gpushare_api::{Failure, FailureKind};
use gpushare_crdt::encoding::digest;

use super::Folder;

const MACHINE: &str = "machine.json";

/// For each way of telling machines apart, digests of what it gave. Only digests, as machine-id(5) asks.
type Traits = BTreeMap<String, Vec<u64>>;

pub(super) fn check(folder: &Folder) -> Result<(), Failure> {
    let here = traits();
    let stored: Option<Traits> = folder.read(MACHINE)?.and_then(|text| serde_json::from_str(&text).ok());
    match stored {
        Some(stored) if is_another_machine(&stored, &here) => Err(FailureKind::Failed.because(
            format!("{} was made on another machine", folder.home.0.display()),
            format!("if it is a copy, delete the folder and join with a new invite; if the host has moved here, delete {MACHINE} in it"),
        )),
        Some(_) => Ok(()),
        None => folder.write(MACHINE, &serde_json::to_string(&here).expect("it is plain data")),
    }
}

/// A trait that only one side has proves nothing, and one network card in common is enough.
fn is_another_machine(stored: &Traits, here: &Traits) -> bool {
    stored.iter().any(|(name, stored)| {
        here.get(name).is_some_and(|here| !here.iter().any(|value| stored.contains(value)))
    })
}

fn traits() -> Traits {
    let read = |path: &Path| fs::read_to_string(path).ok().filter(|text| !text.trim().is_empty());
    let interfaces = fs::read_dir("/sys/class/net").into_iter().flatten().flatten().map(|entry| entry.path());
    let is_burnt_in = |path: &Path| {
        path.join("device").exists()
            && read(&path.join("addr_assign_type")).is_some_and(|kind| kind.trim() == "0")
    };
    let board = read("/sys/class/dmi/id/product_uuid".as_ref());
    // A cloned disk keeps its machine-id, and only root can read the board's UUID.
    let cards = interfaces
        .filter(|path| board.is_none() && is_burnt_in(path))
        .filter_map(|path| read(&path.join("address")))
        .collect();
    let found: [(&str, Vec<String>); 3] = [
        ("system", read("/etc/machine-id".as_ref()).into_iter().collect()),
        ("network", cards),
        ("board", board.into_iter().collect()),
    ];
    let digests =
        |values: Vec<String>| values.iter().map(|value| digest(&("gpushare", value.trim()))).collect();
    found
        .into_iter()
        .filter(|(_, values)| !values.is_empty())
        .map(|(name, values)| (name.into(), digests(values)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_differs_only_where_both_sides_have_a_trait() {
        let machine = |traits: &[(&str, &[u64])]| {
            traits.iter().map(|(name, values)| (name.to_string(), values.to_vec())).collect()
        };
        let stored: Traits = machine(&[("system", &[1]), ("network", &[2, 3])]);
        assert!(!is_another_machine(&stored, &machine(&[("system", &[1]), ("network", &[3, 4])])));
        assert!(!is_another_machine(&stored, &machine(&[("system", &[1]), ("board", &[9])])));
        assert!(is_another_machine(&stored, &machine(&[("system", &[1]), ("network", &[4])])));
        assert!(is_another_machine(&stored, &machine(&[("system", &[5])])));
    }
}

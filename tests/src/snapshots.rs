//! Holding flags and JSON to what tests/fixtures has of them. See docs/compatibility.md.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Every line of the snapshot still holds, and with `GPUSHARE_RECORD` the new ones are added. None is ever removed.
pub fn compare_with_snapshot(
    name: &str,
    today: &BTreeSet<String>,
    is_excused: impl Fn(&str) -> bool,
) -> Vec<String> {
    let text = fs::read_to_string(fixture(name)).unwrap_or_default();
    let kept: BTreeSet<String> = text.lines().map(String::from).collect();
    let gone: Vec<_> = kept.difference(today).filter(|line| !is_excused(line)).collect();
    assert!(gone.is_empty(), "a release had these, so they must stay: {gone:#?}");
    if env::var_os("GPUSHARE_RECORD").is_some() {
        fs::write(fixture(name), kept.union(today).map(|line| line.clone() + "\n").collect::<String>())
            .unwrap();
        return Vec::new();
    }
    today.difference(&kept).cloned().collect()
}

/// The path to each value with its type, as in `status .hosts[].name string`. Where there is nothing, it has no type.
pub fn shape(value: &Value, path: String, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, value)| shape(value, format!("{path}.{name}"), lines))
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| shape(item, format!("{path}[]"), lines))
        }
        Value::Bool(_) => drop(lines.insert(path + " boolean")),
        Value::Number(_) => drop(lines.insert(path + " number")),
        Value::String(_) => drop(lines.insert(path + " string")),
        Value::Null | Value::Object(_) | Value::Array(_) => drop(lines.insert(path)),
    }
}

pub fn keeps_shape(file: &str, today: &BTreeSet<String>) {
    // What this machine or this moment does not know is null or empty.
    let is_unknown = |line: &str| {
        let is_at_or_below = |low: &str, high: &str| {
            low.strip_prefix(high).is_some_and(|rest| rest.starts_with(['.', '[', ' ']))
        };
        today.iter().any(|found| is_at_or_below(line, found) || is_at_or_below(found, line))
            || line.contains(".reason.")
    };
    compare_with_snapshot(file, today, is_unknown);
}

pub fn json_file(command: &str) -> String {
    format!("json/{}.txt", command.replace(" --", "-").replace(' ', "-"))
}

/// For one test of a command that needs more than the lab of tests/compatibility.rs.
pub fn keeps_json(command: &str, printed: Value) -> Value {
    let mut today = BTreeSet::new();
    shape(&printed, format!("{command} "), &mut today);
    keeps_shape(&json_file(command), &today);
    assert!(fixture(&json_file(command)).exists(), "run this test with GPUSHARE_RECORD=1");
    printed
}

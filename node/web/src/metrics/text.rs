//! Prometheus's text format. A scrape with a series twice in it is spoilt, so series are kept by their labels.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

/// A label's value. The rest is cut off.
const LABEL_CHARS: usize = 256;
/// Users who are named in one scrape. The rest are summed as [`OTHER_USERS`].
const USERS: usize = 500;
const OTHER_USERS: &str = "(others)";

pub const MIB: f64 = 1024.0 * 1024.0;

/// A name and its help. It is a counter if the name ends in `_total`, and otherwise a gauge.
pub type Metric = (&'static str, &'static str);
/// A label with an empty value is left out.
pub type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Default)]
pub struct Exposition {
    series: BTreeMap<Metric, BTreeMap<String, f64>>,
    users: BTreeSet<String>,
}

impl Exposition {
    /// An unknown value makes no series.
    pub fn set(&mut self, metric: Metric, labels: Labels, value: Option<impl Into<f64>>) {
        if let Some(value) = value.map(Into::into).filter(|value| value.is_finite()) {
            *self.value(metric, labels) = value;
        }
    }

    pub fn add(&mut self, metric: Metric, labels: Labels, value: impl Into<f64>) {
        *self.value(metric, labels) += value.into();
    }

    /// Keeps the largest, of values that are not negative.
    pub fn raise(&mut self, metric: Metric, labels: Labels, value: f64) {
        let largest = self.value(metric, labels);
        *largest = largest.max(value);
    }

    fn value(&mut self, metric: Metric, labels: Labels) -> &mut f64 {
        let mut pairs = Vec::new();
        for &(name, value) in labels.iter().filter(|(_, value)| !value.is_empty()) {
            let value = if name == "user" && !self.admits(value) { OTHER_USERS } else { value };
            pairs.push(format!("{name}=\"{}\"", escape(value)));
        }
        let key = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        self.series.entry(metric).or_default().entry(key).or_default()
    }

    fn admits(&mut self, user: &str) -> bool {
        self.users.contains(user) || (self.users.len() < USERS && self.users.insert(user.into()))
    }
}

impl fmt::Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for ((name, help), series) in &self.series {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (labels, value) in series {
                // Rounded, since a reading that was an f32 has noise in its further digits.
                let value = if value.fract() == 0.0 { *value } else { (value * 1e4).round() / 1e4 };
                writeln!(f, "{name}{labels} {value}")?;
            }
        }
        Ok(())
    }
}

/// The format has no escape for other control characters, and people read it in terminals.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars().take(LABEL_CHARS) {
        match c {
            '\\' | '"' => escaped.extend(['\\', c]),
            '\n' => escaped.push_str("\\n"),
            _ if c.is_control() => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    const METRIC: Metric = ("m", "Help.");

    fn samples(out: &Exposition) -> Vec<String> {
        out.to_string().lines().skip(2).map(String::from).collect()
    }

    #[test]
    fn names_that_look_alike_once_cleaned_make_one_series() {
        let mut out = Exposition::default();
        for name in ["a\"} 1\n\\\x1b", "a\"} 1\n\\\r"] {
            out.add(METRIC, &[("user", name), ("unknown", "")], 1);
        }
        assert_eq!(samples(&out), [r#"m{user="a\"} 1\n\\�"} 2"#]);
    }

    #[test]
    fn users_past_the_limit_are_summed() {
        let mut out = Exposition::default();
        (0..USERS + 7).chain([0]).for_each(|n| out.add(METRIC, &[("user", &n.to_string())], 1));
        assert_eq!(samples(&out).len(), USERS + 1);
        assert_eq!(samples(&out)[..2], [r#"m{user="(others)"} 7"#, r#"m{user="0"} 2"#]);
    }

    #[test]
    fn a_reading_is_a_short_number_or_absent() {
        let mut out = Exposition::default();
        for reading in [None, Some(f32::NAN), Some(f32::INFINITY)] {
            out.set(METRIC, &[], reading);
        }
        assert_eq!(out.to_string(), "");
        out.set(METRIC, &[], Some(70.12_f32));
        assert_eq!(samples(&out), ["m 70.12"]);
    }
}

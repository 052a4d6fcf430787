//! The policy as text: single values as `policy set` takes them, and all of it as commented TOML.

use std::collections::BTreeMap;

use gpushare_api::{
    Failure, FailureKind,
    policy::{self, EVEN_WEIGHT, PolicyEntry},
    words,
};
use gpushare_crdt::records::Setting;
pub use gpushare_daemon::toml_text::on_line;
use gpushare_daemon::toml_text::{assignment, line_at, tidy, usual_hint};
use toml::de::{DeTable, DeValue};

use crate::parse;

pub const FILE_BYTES: u64 = 1 << 20;

/// Marks a file as the whole policy, and not as some settings to change.
const HEADER: &str =
    "# The lab's whole policy. While this line is here, a deleted setting goes back to its default.";

/// A value, with its line.
pub type Settings = BTreeMap<String, (Setting, usize)>;

/// The keys that a typed one stands for: `access.gpu[01-02].allow` is two.
pub fn keys(typed: &str) -> Result<Vec<String>, Failure> {
    let typed = typed.trim().replace('"', "");
    let keys = match policy::split_key(&typed) {
        None => vec![typed.to_lowercase().replace('-', "_")],
        Some((family, name, field)) if family.eq_ignore_ascii_case("access") => {
            let each = |place: gpushare_api::HostCards| match place.cards[..] {
                [] => vec![place.host],
                _ => place.cards.iter().map(|card| format!("{}:{card}", place.host)).collect(),
            };
            parse::hosts_with_cards(name)?
                .into_iter()
                .flat_map(each)
                .map(|place| format!("access.{place}.{}", field.to_lowercase()))
                .collect()
        }
        Some((family, name, field)) => {
            vec![format!("{}.{name}.{}", family.to_lowercase(), field.to_lowercase())]
        }
    };
    let check = |key: &String| {
        policy::find(key).map(drop).map_err(|failure| match nearest_key(key) {
            Some(near) => Failure { next_step: format!("did you mean `{near}`?"), ..failure },
            None => failure,
        })
    };
    keys.iter().try_for_each(check).map(|()| keys)
}

fn nearest_key(key: &str) -> Option<String> {
    let name = policy::split_key(key).map_or("NAME", |(_, name, _)| name);
    let all =
        policy::defaults().into_iter().chain(policy::patterns()).map(|entry| entry.key.replace('*', name));
    let (distance, near) = all.map(|known| (strsim::osa_distance(key, &known), known)).min()?;
    (1..=2).contains(&distance).then_some(near)
}

/// The settings under a heading such as `idle` or `groups.vision`.
pub fn section(policy: &[PolicyEntry], typed: &str) -> Vec<PolicyEntry> {
    let prefix = format!("{}.", typed.trim().trim_end_matches(['.', '*']).replace('"', "").to_lowercase());
    policy.iter().filter(|entry| entry.key.to_lowercase().starts_with(&prefix)).cloned().collect()
}

pub fn is_whole(bytes: &[u8]) -> bool {
    tidy(bytes).lines().any(|line| line.trim() == HEADER)
}

/// What to do about a line that is not TOML.
fn syntax_hint(line: &str, error: &str) -> String {
    let table = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')?.0.split_once('.'));
    match (table, assignment(line)) {
        _ if let Some(hint) = usual_hint(line, error) => hint,
        (Some((family, name)), _) => format!("write [{family}.{}]", quoted(name.trim_matches(['"', '\'']))),
        _ if line.starts_with('[') => "write a heading like [idle]".into(),
        (_, Some((key, _))) if key.contains([':', '[', '@', ' ']) && !key.contains(['"', '\'']) => {
            "put quotes around the name in the key, like access.\"gpu01:0\".allow".into()
        }
        (_, Some((key, value))) if value.starts_with('[') => {
            format!("write a list like {key} = [\"alice\", \"bob\"]")
        }
        (_, Some((key, value))) => format!("write {key} = {}", quoted(value.trim_matches(['"', '\'']))),
        _ => "write KEY = VALUE, or start a comment with #".into(),
    }
}

/// A failure names the key.
pub fn read_value(key: &str, text: &str) -> Result<Setting, Failure> {
    let (word, named) = (text.trim().to_lowercase(), |failure: Failure| failure.about(key));
    let value = match policy::find(key)?.value {
        _ if let Some(percent) = word.strip_suffix('%').filter(|_| policy::takes_percent(key)) => percent
            .trim()
            .parse()
            .map(Setting::Percent)
            .map_err(|_| parse::refuse(text, "is not a whole percentage", "give one such as 25%")),
        Setting::Seconds(_) if word == "0" => Ok(Setting::Seconds(0)),
        Setting::Seconds(_) => parse::duration(text).map(Setting::Seconds),
        Setting::Mib(_) => parse::size(text).map(Setting::Mib),
        Setting::Names(_) if key == policy::TELL_BY && word == "both" => {
            Ok(Setting::Names(parse::names("mail,terminal")))
        }
        Setting::Names(_) => Ok(Setting::Names(parse::names(text))),
        Setting::Count(_) | Setting::Percent(_) => word
            .trim_end_matches('%')
            .parse()
            .map(Setting::Count)
            .map_err(|_| parse::refuse(text, "is not a count", "give a whole number")),
        Setting::Weight(_) => match word.parse::<f64>() {
            Ok(weight) if weight.is_finite() => {
                Ok(Setting::Weight((weight * EVEN_WEIGHT as f64).round() as u64))
            }
            _ => Err(parse::refuse(text, "is not a weight", "give a number such as 2 or 0.5")),
        },
        Setting::Flag(_) => match word.as_str() {
            "true" | "yes" | "on" => Ok(Setting::Flag(true)),
            "false" | "no" | "off" => Ok(Setting::Flag(false)),
            _ => Err(parse::refuse(text, "is neither true nor false", "give one of those")),
        },
        Setting::Word(_) | Setting::Unset => Ok(Setting::Word(word)),
    };
    let value = value.map_err(named)?;
    policy::check(key, &value).map(|()| value)
}

/// In a form that `policy set` reads back unchanged.
pub fn written(value: &Setting) -> String {
    match value {
        Setting::Seconds(seconds) => words::duration(*seconds),
        Setting::Mib(mib) if *mib > 0 && mib.is_multiple_of(1024) => format!("{}G", mib / 1024),
        Setting::Mib(mib) => format!("{mib}M"),
        Setting::Names(names) if names.len() == 1 && names[0].contains(' ') => format!("{},", names[0]),
        Setting::Names(names) => names.join(", "),
        Setting::Count(count) => count.to_string(),
        Setting::Percent(percent) => format!("{percent}%"),
        Setting::Weight(weight) => (*weight as f64 / EVEN_WEIGHT as f64).to_string(),
        Setting::Flag(is_on) => is_on.to_string(),
        Setting::Word(word) => word.clone(),
        Setting::Unset => String::new(),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn in_toml(value: &Setting) -> String {
    match value {
        Setting::Names(names) => {
            format!("[{}]", names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "))
        }
        Setting::Count(_) | Setting::Weight(_) | Setting::Flag(_) => written(value),
        _ => quoted(&written(value)),
    }
}

pub fn write(policy: &[PolicyEntry]) -> String {
    let parts = |key: &str| match (policy::split_key(key), key.split_once('.')) {
        (Some((family, name, field)), _) => (2, format!("{family}.{}", quoted(name)), field.to_owned()),
        (None, Some((table, field))) => (1, table.into(), field.into()),
        (None, None) => (0, String::new(), key.into()),
    };
    let mut entries: Vec<_> = policy.iter().map(|entry| (parts(&entry.key), entry)).collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let mut text = format!("{HEADER}\n");
    for table in entries.chunk_by(|a, b| a.0.1 == b.0.1) {
        text += &if table[0].0.1.is_empty() { "\n".into() } else { format!("\n[{}]\n", table[0].0.1) };
        for ((.., field), entry) in table {
            text += &format!("# {}\n{field} = {}\n", entry.meaning, in_toml(&entry.value));
        }
    }
    text += "\n# Add these for any host or card (gpu03, gpu[01-04], gpu03:0), group or user:\n";
    for pattern in policy::patterns() {
        let (_, table, field) = parts(&pattern.key.replace('*', "NAME"));
        text += &format!("#   [{table}] {field}: {}\n", pattern.meaning);
    }
    text
}

/// Every failure names a line.
pub fn read(bytes: &[u8]) -> Result<Settings, Failure> {
    let text = tidy(bytes);
    let line_of = |offset| line_at(&text, offset);
    let table = DeTable::parse(&text).map_err(|error| {
        let number = line_of(error.span().map_or(0, |span| span.start));
        let line = text.lines().nth(number - 1).unwrap_or_default().trim();
        let next_step = syntax_hint(line, error.message());
        on_line(
            number,
            FailureKind::Invalid.because(format!("{}: {}", parse::quote(line), error.message()), next_step),
        )
    })?;
    let (mut settings, mut tables) = (Settings::new(), vec![(String::new(), table.get_ref())]);
    while let Some((prefix, table)) = tables.pop() {
        for (name, value) in table {
            let (typed, line) = (format!("{prefix}{}", name.get_ref()), line_of(name.span().start));
            if let DeValue::Table(inner) = value.get_ref() {
                tables.push((typed + ".", inner));
                continue;
            }
            for key in keys(&typed).map_err(|failure| on_line(line, failure))? {
                let value = setting_in(&key, value.get_ref(), &text[value.span()])
                    .map_err(|failure| on_line(line, failure))?;
                if let Some((_, other)) = settings.insert(key.clone(), (value, line)) {
                    return Err(on_line(
                        line.max(other),
                        FailureKind::Invalid.because(
                            format!("{key} is also set on line {}", line.min(other)),
                            "keep one of them",
                        ),
                    ));
                }
            }
        }
    }
    Ok(settings)
}

fn setting_in(key: &str, value: &DeValue, source: &str) -> Result<Setting, Failure> {
    match value {
        DeValue::String(text) => read_value(key, text),
        DeValue::Array(items) => {
            let names = items
                .iter()
                .map(|item| item.get_ref().as_str().map(|name| name.trim().to_owned()))
                .collect::<Option<_>>();
            let names = names.ok_or_else(|| {
                FailureKind::Invalid
                    .because(format!("{key} has an item that is no name"), "put quotes around each")
            })?;
            let value = Setting::Names(names);
            policy::check(key, &value).map(|()| value)
        }
        _ => read_value(key, source),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unusual() -> Vec<PolicyEntry> {
        let values = [
            ("access.gpu.lab:0.allow", Setting::Names(vec!["CAMPUS\\jo ann".into()])),
            ("users.a.b.weight", Setting::Weight(1500)),
            ("groups.vision.gpus", Setting::Count(8)),
        ];
        let mut policy = policy::defaults();
        policy.extend(values.map(|(key, value)| PolicyEntry { value, ..policy::find(key).unwrap() }));
        policy
    }

    #[test]
    fn every_printed_value_reads_back_unchanged() {
        for entry in unusual() {
            assert_eq!(read_value(&entry.key, &written(&entry.value)), Ok(entry.value));
        }
    }

    #[test]
    fn the_file_reads_back_unchanged_however_it_was_saved() {
        let (policy, text) = (unusual(), write(&unusual()));
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [
            text.clone().into_bytes(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
            text.replace('\n', "\r").into(),
            utf16,
        ] {
            let read: BTreeMap<_, _> =
                read(&saved).unwrap().into_iter().map(|(key, (value, _))| (key, value)).collect();
            assert_eq!(read, policy.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect());
        }
    }

    #[test]
    fn the_hint_fits_the_mistake() {
        for (text, hint) in [
            ("[access.gpu01:0]", "write [access.\"gpu01:0\"]"),
            ("[idle]\nstop = True", "write stop = true"),
            ("[idle]\ngrace = 5m", "write grace = \"5m\""),
            ("[idle]\nbelow = 1\nbelow = 2", "keep one of them"),
            ("admins = [alice]", "write a list like admins"),
            ("[idle]\nafer = '1h'", "did you mean `idle.after`?"),
            ("users.bob.wieght = 2", "did you mean `users.bob.weight`?"),
        ] {
            let next_step = read(text.as_bytes()).unwrap_err().next_step;
            assert!(next_step.contains(hint), "{text}: {next_step}");
        }
    }

    #[test]
    fn a_bad_value_names_its_key_and_its_line() {
        for (line, words) in [
            ("after = \"soon\"", "idle.after: `soon`"),
            ("after = 30", "idle.after: `30`"),
            ("after = 30m", "`after = 30m`"),
            ("after = “30m”", "`after = “30m”`"),
            ("after = \"0s\"", "idle.after must be at least 1s"),
            ("aftr = \"1m\"", "there is no setting `idle.aftr`"),
            ("below = 200", "idle.below must be from 0 to 100"),
            ("stop = [1]", "idle.stop has an item"),
        ] {
            let cause = read(format!("# é\n[idle]\n{line}\n").as_bytes()).unwrap_err().cause;
            assert!(cause.starts_with(&format!("line 3: {words}")), "{cause}");
        }
        let twice = read(b"access.'g[1-2]'.allow = 'a'\naccess.g2.allow = 'b'").unwrap_err().cause;
        assert_eq!(twice, "line 2: access.g2.allow is also set on line 1");
    }
}

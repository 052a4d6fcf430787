//! `config.toml` in the daemon's folder: what is local to one host, and secrets that no ledger may hold.

use std::{fs, io, os::unix::fs::MetadataExt, path::PathBuf};

use gpushare_api::{Failure, FailureKind, p2p::DEFAULT_PORT, parse};
use serde::Deserialize;
use toml::{
    Value,
    de::{DeTable, DeValue},
};

use super::{Flags, SharedGpus, mistakes};
use crate::{
    delivery::MailSettings,
    folder::unusable,
    toml_text::{self, line_at, on_line},
};

pub const FILE: &str = "config.toml";
const BYTES: u64 = 64 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Keys {
    listen: Option<String>,
    gpus: Option<Value>,
    gpus_from: Option<PathBuf>,
    watch: Option<String>,
    fence: bool,
    allow_system_jobs: bool,
    pub mail: Option<MailSettings>,
    pub web: Option<gpushare_web::Settings>,
}

impl Keys {
    fn has_password(&self) -> bool {
        self.mail.as_ref().is_some_and(MailSettings::has_password)
            || self.web.as_ref().is_some_and(gpushare_web::Settings::has_password)
    }
}

/// A key or a table's heading, where it is written.
struct Entry {
    /// With its tables, as in `web.ldap.url`.
    key: String,
    line: usize,
    text: Option<String>,
}

#[derive(Default)]
pub(super) struct File {
    path: PathBuf,
    pub text: String,
    entries: Vec<Entry>,
    /// The keys that are also flags.
    pub flags: Flags,
    /// To tell whether the server must start again.
    pub web_table: Option<Value>,
}

impl File {
    /// The file is optional.
    pub fn read(path: PathBuf) -> Result<(Self, Keys), Failure> {
        let mut file = Self { path, ..Self::default() };
        let refuse = |cause: &str, next_step: &str| {
            Err(FailureKind::Invalid.because(format!("{} {cause}", file.path.display()), next_step))
        };
        let found = match fs::metadata(&file.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((file, Keys::default())),
            Err(error) => return Err(unusable(&file.path, &error)),
            Ok(found) if !found.is_file() => return refuse("is not a file", "move it away"),
            Ok(found) if found.len() > BYTES => {
                return refuse(&format!("is over {} KiB", BYTES / 1024), "shorten it");
            }
            Ok(found) => found,
        };
        let text = toml_text::tidy(&fs::read(&file.path).map_err(|error| unusable(&file.path, &error))?);
        let explain = |error| file.named(mistakes::explain(&text, &error));
        let table = DeTable::parse(&text).map_err(explain)?;
        let keys: Keys = toml::from_str(&text).map_err(explain)?;
        if keys.has_password() && found.mode() & 0o004 != 0 {
            return refuse("holds a password, and every user can read it", "`chmod 600` it");
        }
        file.entries = entries(&text, "", table.get_ref());
        file.web_table = text.parse::<toml::Table>().ok().and_then(|mut all| all.remove("web"));
        file.flags = file.flags_in(&keys)?;
        file.check_encoding().map(|()| (Self { text, ..file }, keys))
    }

    fn flags_in(&self, keys: &Keys) -> Result<Flags, Failure> {
        let about = |key: &'static str| move |failure: Failure| self.at(key, failure.about(key));
        let listen = keys.listen.as_deref().map(|text| parse::address(text, DEFAULT_PORT));
        let watch = keys.watch.as_deref().map(|text| {
            text.parse().map_err(|choices: String| parse::refuse(text, "is not a scheduler", choices))
        });
        Ok(Flags {
            listen: listen.transpose().map_err(about("listen"))?,
            web: keys.web.is_some(),
            web_listen: keys.web.as_ref().and_then(|web| web.asked_address().ok()),
            gpus: keys.gpus.as_ref().map(shared_gpus).transpose().map_err(about("gpus"))?,
            gpus_from: keys.gpus_from.as_ref().map(|path| self.path.with_file_name("").join(path)),
            watch: watch.transpose().map_err(about("watch"))?,
            fence: keys.fence,
            allow_system_jobs: keys.allow_system_jobs,
        })
    }

    /// A password or a path that lost a letter would fail much later, and for no reason that one can see.
    fn check_encoding(&self) -> Result<(), Failure> {
        let is_spoilt = |text: &String| text.contains(char::REPLACEMENT_CHARACTER);
        let Some(Entry { key, .. }) = self.entries.iter().find(|entry| entry.text.iter().any(is_spoilt))
        else {
            return Ok(());
        };
        let failure =
            FailureKind::Invalid.because(format!("`{key}` is not in UTF-8"), "save the file as UTF-8");
        Err(self.at(key, failure))
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == key)
    }

    /// With this key's line, if the file has it.
    pub fn at(&self, key: &str, failure: Failure) -> Failure {
        match self.entries.iter().find(|entry| entry.key == key) {
            Some(entry) => self.named(on_line(entry.line, failure)),
            None => failure,
        }
    }

    /// With the line of the table's key that the failure speaks of, or else of its heading.
    pub fn within(&self, table: &str, failure: Failure) -> Failure {
        let table = if failure.cause.starts_with("[web.ldap]") { "web.ldap" } else { table };
        let own = || {
            self.entries.iter().filter_map(|it| Some((it.key.strip_prefix(table)?.strip_prefix('.')?, it)))
        };
        let by_name = |text: &str| {
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.find_map(|word| own().find(|(name, _)| *name == word))
        };
        let is_quoted = |text: &String| text.len() > 3 && failure.cause.contains(text.as_str());
        let by_value = || own().find(|(_, entry)| entry.text.iter().any(is_quoted));
        let found = by_name(&failure.cause).or_else(by_value).or_else(|| by_name(&failure.next_step));
        self.at(found.map_or(table, |(_, entry)| &entry.key), failure)
    }

    fn named(&self, failure: Failure) -> Failure {
        failure.about(self.path.display())
    }
}

fn entries(text: &str, prefix: &str, table: &DeTable) -> Vec<Entry> {
    let mut all = Vec::new();
    for (name, value) in table {
        let key = format!("{prefix}{}", name.get_ref());
        if let DeValue::Table(inner) = value.get_ref() {
            all.extend(entries(text, &format!("{key}."), inner));
        }
        all.push(Entry {
            key,
            line: line_at(text, name.span().start),
            text: value.get_ref().as_str().map(Into::into),
        });
    }
    all
}

fn shared_gpus(value: &Value) -> Result<SharedGpus, Failure> {
    let word = |item: &Value| item.as_str().map_or_else(|| item.to_string(), Into::into);
    match value {
        Value::Array(items) if items.is_empty() => "none".parse(),
        Value::Array(items) => items.iter().map(word).collect::<Vec<_>>().join(",").parse(),
        Value::Integer(number) => Err(FailureKind::Invalid
            .because(format!("{number} could be a count or an index"), "list the cards, like gpus = [0, 1]")),
        other => word(other).parse(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<(File, Keys), Failure> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        File::read(file.path().into())
    }

    fn mistake(text: impl AsRef<[u8]>) -> String {
        read(text).err().unwrap().to_string().split_once(": ").unwrap().1.into()
    }

    #[test]
    fn the_file_reads_the_same_however_it_was_saved() {
        let text =
            "# é\ngpus = [1, 0]\nlisten = '10.0.0.5'\nwatch = 'Slurm'\n\n[web]\nsign_in_to_look = true\n";
        let clean = read(text).unwrap().0;
        assert_eq!(
            clean.flags.words().join(" "),
            "--listen 10.0.0.5:7370 --web 127.0.0.1:7371 --gpus 0,1 --watch slurm"
        );
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for saved in [
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.replace('\n', "\r").into(),
            text.replace(' ', "\u{a0}").into(),
            text.chars().map(|c| c as u8).collect(),
        ] {
            let file = read(saved).unwrap().0;
            assert_eq!((&file.flags, &file.web_table), (&clean.flags, &clean.web_table));
            assert_eq!(file.entries.iter().find(|entry| entry.key == "web").unwrap().line, 6);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_its_cure() {
        for (text, start, cure) in [
            ("\ngpsu = [0]", "line 2: unknown field `gpsu`", "did you mean `gpus`?"),
            ("gpus-from = 'a'", "line 1: unknown field `gpus-from`", "did you mean `gpus_from`?"),
            ("[Web]", "line 1: unknown field `Web`", "did you mean `web`?"),
            ("[web]\ngpus = [0]", "line 2: unknown field `gpus`", "move it above the first [heading]"),
            ("[web]\nport = 1", "line 2: unknown field `port`", "listen, certificate"),
            ("[idle]\nafter = '1h'", "line 1: unknown field `idle`", "`gpushare policy`"),
            ("\n\nfence = 'yes'", "line 3: fence: invalid type", "true or false"),
            ("fence = True", "line 1: ", "write fence = true"),
            ("web = true", "line 1: web: invalid type", "[web]"),
            ("gpus = 0,1", "line 1: ", "like [0, 1]"),
            ("gpus = 2", "line 1: gpus: 2 could be a count", "gpus = [0, 1]"),
            ("\ngpus = ['first']", "line 2: gpus: `first` is neither", "indices like 0,1"),
            ("listen = 'gpu01'", "line 1: listen: `gpu01` is not an IP address", "0.0.0.0:7370"),
            ("listen = 10.0.0.5", "line 1: ", "put the value in quotes"),
            ("watch = 'lsf'", "line 1: watch: `lsf` is not a scheduler", "torque"),
            ("fence = true\nfence = false", "line 2: duplicate key", "keep one of them"),
            ("\n[mail]\nserver = 'a'", "line 2: missing field `from`", "add it"),
        ] {
            let said = mistake(text);
            assert!(said.starts_with(start) && said.contains(cure), "{text}: {said}");
        }
        assert!(mistake(b"gpus_from = 'caf\xe9'").starts_with("line 1: `gpus_from` is not in UTF-8"));
    }

    #[test]
    fn no_error_quotes_a_password() {
        for line in
            ["password = 271828", "pasword = 271828x", "password: a=271828", "271828", "password = '271828"]
        {
            let said = mistake(format!("[mail]\n{line}\n"));
            assert!(said.starts_with("line 2: ") && !said.contains("271828"), "{said}");
        }
        assert!(mistake("[mail]\r\npassword = 123456789\r\n").contains("write the password in quotes"));
    }
}

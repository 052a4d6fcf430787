//! Commands that can be pasted on the host that a finding is about.

use super::HostFacts;
use crate::checkup::Role;

impl HostFacts {
    /// `gpushare WORDS`, for this host's daemon. With the wrong account or folder, `up` would found another lab.
    pub(super) fn command(&self, words: &str) -> String {
        let named = self.machine().filter(|machine| !machine.is_system_folder);
        let home =
            named.map(|machine| format!(" --home {}", shell_word(&machine.folder))).unwrap_or_default();
        format!("`{}gpushare {words}{home}`", self.sudo())
    }

    pub(super) fn start(&self, last_step: Option<String>) -> String {
        let up = self.command("up");
        match last_step {
            Some(step) if step.contains("new invite") => {
                format!("{step}; then run {up}, with `--join INVITE` for a new invite")
            }
            Some(step) => format!("{step}; then run {up}"),
            None if self.machine().is_none_or(|machine| machine.has(Role::Secret)) => {
                format!("start it with {up}")
            }
            None => format!(
                "{up} founds a lab, and with `--join INVITE` joins one; on a laptop, paste the line that `gpushare login` prints on a host"
            ),
        }
    }

    pub(super) fn chmod(&self, mode: &str, path: &str) -> String {
        format!("`{}chmod {mode} {}`", self.sudo(), shell_word(path))
    }

    fn sudo(&self) -> &'static str {
        if self.runs_only_for.is_none() { "sudo " } else { "" }
    }
}

/// A path comes from another host, and is pasted into a shell.
fn shell_word(text: &str) -> String {
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

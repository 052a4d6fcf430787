//! A dialog: fields to fill in, or a question to confirm.

use gpushare_api::Failure;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{actions::Act, limits};

pub struct Form {
    pub act: Act,
    /// The request that it is about. It is fixed when the form opens, whatever moves under the cursor later.
    pub id: String,
    /// What is about to happen, or to what.
    pub about: Vec<String>,
    /// With none, it asks for yes or no.
    pub fields: Vec<Field>,
    pub focus: usize,
    pub failure: Option<Failure>,
    /// The serial of its call, while that is under way.
    pub awaited: Option<u64>,
}

pub struct Field {
    pub label: &'static str,
    /// Shown while it is empty.
    pub hint: &'static str,
    pub typing: Typing,
}

impl Field {
    pub fn new(label: &'static str, hint: &'static str, text: &str) -> Self {
        Self { label, hint, typing: Typing::of(text) }
    }
}

impl Form {
    /// `None` for a field that is left empty. A failure names the field, and puts the cursor in it.
    pub fn read<T>(
        &mut self,
        label: &str,
        parse: impl FnOnce(&str) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        let Some(at) = self.fields.iter().position(|field| field.label == label) else { return Ok(None) };
        match self.fields[at].typing.text().trim() {
            "" => Ok(None),
            text => parse(text).map(Some).map_err(|failure| {
                self.focus = at;
                failure.about(label)
            }),
        }
    }
}

/// One line that is being edited, on either side of its cursor.
#[derive(Default)]
pub struct Typing {
    pub before: String,
    pub after: String,
}

impl Typing {
    pub fn of(text: &str) -> Self {
        Self { before: text.into(), after: String::new() }
    }

    pub fn text(&self) -> String {
        [self.before.as_str(), &self.after].concat()
    }

    pub fn insert(&mut self, text: &str) {
        let room = limits::FIELD_BYTES.saturating_sub(self.before.len() + self.after.len());
        self.before.extend(text[..text.floor_char_boundary(room)].chars().map(|c| match c {
            '\n' | '\r' | '\t' => ' ',
            c => c,
        }));
    }

    /// With the keys that a shell has.
    pub fn edit(&mut self, key: KeyEvent) {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let first_after = self.after.ceil_char_boundary(1);
        match (key.code, is_control) {
            (KeyCode::Char(c), false) => self.insert(c.encode_utf8(&mut [0; 4])),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.before.pop()),
            (KeyCode::Delete, _) | (KeyCode::Char('d'), true) => drop(self.after.drain(..first_after)),
            (KeyCode::Left, _) => self.before.pop().into_iter().for_each(|c| self.after.insert(0, c)),
            (KeyCode::Right, _) => self.before.extend(self.after.drain(..first_after)),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                *self = Self { before: String::new(), after: self.text() };
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => *self = Self::of(&self.text()),
            (KeyCode::Char('u'), true) => self.before.clear(),
            (KeyCode::Char('k'), true) => self.after.clear(),
            (KeyCode::Char('w'), true) => {
                self.before.truncate(self.before.trim_end().rfind(' ').map_or(0, |space| space + 1));
            }
            _ => {}
        }
    }
}

//! What every command is handed: a client, and the form that its answer should take.

use std::env;

use gpushare_api::client::{Client, Target};
use serde::Serialize;

use crate::{
    arguments::Global,
    exit::Done,
    output::{self, Line},
};

pub const HOME_VARIABLE: &str = "GPUSHARE_HOME";

pub struct Session {
    pub client: Client,
    pub json: bool,
}

impl Session {
    pub fn new(Global { json, peer, home, as_user }: Global) -> Self {
        let home =
            home.or_else(|| env::var_os(HOME_VARIABLE).filter(|home| !home.is_empty()).map(Into::into));
        Self { client: Client::new(Target { home, peer, as_user }), json }
    }

    /// Prints the value as JSON, or the lines that `view` makes of it.
    pub fn show<T: Serialize>(&self, value: &T, view: impl FnOnce(&T) -> Vec<Line>) -> Done {
        if self.json { output::print_json(value) } else { output::print(view(value)) }
    }
}

//! Callers' names, looked up off the runtime's thread because a directory service can be slow.

use std::{collections::HashMap, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::{task::spawn_blocking, time::Instant};

use crate::accounts;

const REMEMBERED_FOR: Duration = Duration::from_secs(30);

pub type Lookup = Shared<BoxFuture<'static, Option<String>>>;

#[derive(Default)]
pub struct Names(HashMap<u32, (Instant, Lookup)>);

impl Names {
    /// A user's callers share one look-up, so one that hangs holds one thread however many wait.
    pub fn of(&mut self, uid: u32) -> Lookup {
        self.0.retain(|_, (asked, lookup)| {
            asked.elapsed() < REMEMBERED_FOR || lookup.clone().now_or_never().is_none()
        });
        let look_up = || spawn_blocking(move || accounts::user_name(uid)).map(Result::ok).boxed().shared();
        self.0.entry(uid).or_insert_with(|| (Instant::now(), look_up())).1.clone()
    }
}

//! Takes a notice to a user's terminals, mailbox or webhook, once. Whether and when to try again is the core's to say.

mod mail;
pub mod terminals;
mod webhook;

use std::{sync::Arc, time::Duration};

use gpushare_core::{Destination, Parcel, Undelivered};
use gpushare_crdt::records::{Letter, Topic};
pub use mail::{MailSettings, Smtp};
use tokio::{task::spawn_blocking, time::timeout};

/// For a whole attempt. Each way of delivery has a time for its steps.
const ATTEMPT_TIME: Duration = Duration::from_secs(900);

/// `secret` is a webhook's URL.
pub async fn deliver(
    host: String,
    smtp: Option<Arc<Smtp>>,
    parcel: Parcel,
    secret: Option<String>,
) -> Result<(), Undelivered> {
    let attempt = async move {
        match (parcel.to.clone(), smtp) {
            (Destination::Mail(address), None) => mail::through_sendmail(&host, &address, &parcel).await,
            (Destination::Mail(address), Some(smtp)) => {
                off_thread(move || smtp.send(&address, &parcel)).await
            }
            (Destination::Terminals, _) => off_thread(move || terminals::write(&host, &parcel)).await,
            (Destination::Webhook(_, format), _) => {
                let url = secret.ok_or_else(|| {
                    for_good(format!("{host} no longer has its URL; add the webhook again"))
                })?;
                off_thread(move || webhook::post(&url, format, &parcel)).await
            }
        }
    };
    timeout(ATTEMPT_TIME, attempt).await.unwrap_or_else(|_| Err(for_now("it did not answer in time")))
}

async fn off_thread(
    attempt: impl FnOnce() -> Result<(), Undelivered> + Send + 'static,
) -> Result<(), Undelivered> {
    spawn_blocking(attempt).await.unwrap_or_else(|error| Err(for_now(error)))
}

fn for_now(cause: impl ToString) -> Undelivered {
    Undelivered { cause: one_line(&cause.to_string()), is_final: false, pause_s: 0 }
}

fn for_good(cause: impl ToString) -> Undelivered {
    Undelivered { is_final: true, ..for_now(cause) }
}

/// Without what would move a cursor or turn the text around. Part of any letter may be another user's.
fn plain(text: &str) -> String {
    let is_directional = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace('\t', " ").chars().filter(|&c| c == '\n' || !(c.is_control() || is_directional(c))).collect()
}

fn one_line(text: &str) -> String {
    plain(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What the letter is, in a few words on one line.
fn heading(letter: &Letter) -> String {
    let what = match letter.topic {
        Topic::Turn => "Your turn",
        Topic::Ending => "Ending soon",
        Topic::Idle => "Idle GPUs",
        Topic::Overrun => "Overrun",
        Topic::Finished => "Job finished",
        Topic::Failed => "Job failed",
        Topic::Message => &format!("Message from {}", letter.from),
        Topic::GpuFault => "GPU fault",
        Topic::SilentHost => "Silent host",
        Topic::Ram => "RAM nearly full",
        Topic::Other => "Notice",
    };
    one_line(&letter.about.as_ref().map_or(what.into(), |about| format!("{what}: {about}")))
}

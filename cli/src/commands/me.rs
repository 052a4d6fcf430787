use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use gpushare_api::{
    Call, Delivery, DeliveryState, Failure, FailureKind, Me, MeChange, NewWebhook, words::json_name,
};
use gpushare_crdt::{
    Timestamp,
    records::{Channel, Topic, WebhookFormat},
};
use serde::Serialize;

use crate::{exit::Done, output, parse, session::Session, views::me};

/// See or choose where your notices go
#[derive(clap::Args)]
#[command(after_help = "\
Topics: turn, ending, idle, overrun, finished, failed, message, gpu_fault,
silent_host, ram, other; or all. Channels: inbox, terminal, mail, webhook.
A topic that you have not chosen for goes to every channel that you set up.

Examples:
  gpushare me --mail me@example.edu,me@example.com --terminal on
  gpushare me --slack - --test
  gpushare me --on finished=inbox --on failed,turn=mail,webhook")]
pub struct Args {
    /// Your addresses, in place of those that you had; or none
    #[arg(long, value_name = "ADDRESSES")]
    mail: Vec<String>,
    /// Whether notices are written to your terminals
    #[arg(long, value_name = "on|off", num_args = 0..=1, default_missing_value = "on", hide_possible_values = true, value_parser = clap::builder::BoolishValueParser::new())]
    terminal: Option<bool>,
    /// Add a Slack-compatible webhook; - reads the URL from standard input
    #[arg(long, value_name = "URL")]
    slack: Vec<String>,
    /// Add a webhook that gets plain JSON
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// Remove webhooks by ID or site, or all
    #[arg(long, value_name = "ID")]
    remove_webhook: Vec<String>,
    /// Where topics go: channels, none or default
    #[arg(long, value_name = "TOPICS=CHANNELS", value_parser = choice)]
    on: Vec<Choice>,
    /// Send a notice through every channel that is set up, and see how it goes
    #[arg(long)]
    test: bool,
}

#[derive(Clone)]
struct Choice(Vec<Topic>, Option<BTreeSet<Channel>>);

const TEST_TIME: Duration = Duration::from_secs(30);

pub fn run(args: Args, session: &mut Session) -> Done {
    let slack = args.slack.into_iter().map(|url| webhook(WebhookFormat::Slack, url));
    let plain = args.webhook.into_iter().map(|url| webhook(WebhookFormat::Plain, url));
    let change = MeChange {
        addresses: (!args.mail.is_empty()).then(|| addresses(&args.mail.join(","))),
        terminal: args.terminal,
        add_webhooks: slack.chain(plain).collect::<Result<_, _>>()?,
        remove_webhooks: args.remove_webhook,
        topics: (args.on.iter())
            .flat_map(|Choice(topics, channels)| topics.iter().map(|&topic| (topic, channels.clone())))
            .collect(),
        test: args.test,
    };
    let before: Me = session.client.ask(Call::Me)?;
    if change == MeChange::default() {
        return session.show(&before, me::lines);
    }
    let mut me = session.client.ask(Call::SetMe(change))?;
    if args.test {
        me = await_test(me, before.deliveries.first().map(|newest| newest.sent), session)?;
    }
    session.show(&me, me::lines)
}

/// Fails unless each delivery later than `since` gets through at its first attempt.
fn await_test(mut me: Me, since: Option<Timestamp>, session: &mut Session) -> Result<Me, Failure> {
    let is_open =
        |delivery: &&Delivery| Some(delivery.sent) > since && delivery.state != DeliveryState::Delivered;
    let (deadline, mut seen) = (Instant::now() + TEST_TIME, None);
    while me.deliveries.iter().filter(is_open).any(|delivery| delivery.error.is_none())
        && Instant::now() < deadline
    {
        if seen.is_none() && io::stderr().is_terminal() {
            output::tell("Sending the test notice...");
        }
        seen = Some(session.client.ask(Call::Watch { seen, within_ms: 1000 })?);
        me = session.client.ask(Call::Me)?;
    }
    let Some(Delivery { to, error, .. }) = me.deliveries.iter().find(is_open) else { return Ok(me) };
    let (to, error) =
        (to.as_deref().unwrap_or("your terminals"), error.as_deref().unwrap_or("no answer yet"));
    Err(FailureKind::Failed.because(
        format!("the test has not reached {to}: {error}"),
        "your choices are saved; `gpushare me` shows every delivery",
    ))
}

fn webhook(format: WebhookFormat, url: String) -> Result<NewWebhook, Failure> {
    let url = if url == "-" { crate::confirm::typed_line() } else { Some(url) };
    let missing =
        || FailureKind::Invalid.because("there is no URL on standard input", "paste it, and press Enter");
    Ok(NewWebhook { format, url: url.ok_or_else(missing)? })
}

/// Also as a mail program copies them: `"Doe, Jo" <jo@example.edu>; mailto:b@example.com`.
fn addresses(text: &str) -> Vec<String> {
    let unquoted: String = text.split('"').step_by(2).collect();
    let one = |item: &str| -> Vec<String> {
        let inner =
            item.split_once('<').and_then(|(_, rest)| rest.split_once('>')).map_or(item, |(inner, _)| inner);
        inner.split_whitespace().map(|address| address.trim_start_matches("mailto:").into()).collect()
    };
    let text = if unquoted.contains('@') { &unquoted } else { text };
    if text.trim().eq_ignore_ascii_case("none") {
        Vec::new()
    } else {
        text.split([',', ';']).flat_map(one).collect()
    }
}

fn choice(text: &str) -> Result<Choice, Failure> {
    let (topics, channels) = text
        .split_once('=')
        .ok_or_else(|| parse::refuse(text, "names no channels", "write it like failed=mail,inbox"))?;
    let channels = match channels.trim().to_lowercase().as_str() {
        "default" => None,
        "none" | "off" | "" => Some(BTreeSet::new()),
        channels => Some(
            named(&channels.replace("slack", "webhook").replace("email", "mail"), "channel", &Channel::ALL)?
                .into_iter()
                .collect(),
        ),
    };
    Ok(Choice(named(topics, "topic", &Topic::ALL)?, channels))
}

fn named<T: Copy + Serialize>(list: &str, kind: &str, all: &[T]) -> Result<Vec<T>, Failure> {
    if list.trim().eq_ignore_ascii_case("all") {
        return Ok(all.into());
    }
    let find = |word: &str| {
        let name = word.trim().to_lowercase().replace(['-', ' '], "_");
        all.iter().copied().find(|known| json_name(known) == name.trim_end_matches('s')).ok_or_else(|| {
            let known: Vec<String> = all.iter().map(json_name).collect();
            parse::refuse(word, format!("is no {kind}"), format!("use {}, or all", known.join(", ")))
        })
    };
    list.split(',').map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_paste_them() {
        let pasted = r#""Doe, Jo" <jo@example.edu>; mailto:b@example.com c@example.org,"#;
        assert_eq!(addresses(pasted), ["jo@example.edu", "b@example.com", "c@example.org"]);
        assert!(addresses("None").is_empty() && addresses("").is_empty());
    }

    #[test]
    fn a_choice_takes_the_usual_spellings_and_names_a_wrong_word() {
        let Choice(topics, channels) = choice("GPU-faults, messages = Slack,email").unwrap();
        assert_eq!(topics, [Topic::GpuFault, Topic::Message]);
        assert_eq!(channels, Some([Channel::Mail, Channel::Webhook].into()));
        assert!(choice("finshed=mail").err().unwrap().cause.contains("`finshed` is no topic"));
    }
}

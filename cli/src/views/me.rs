//! One user's addresses, channels and latest notices.

use gpushare_api::{Delivery, DeliveryState, Me, words::json_name};
use gpushare_crdt::records::Channel;

use crate::output::{
    self,
    Column::{Elastic, Left},
    Line, Table, clock, style,
};

pub fn lines(me: &Me) -> Vec<Line> {
    let row = |label: &str, text: String| Line::styled(format!("  {label:10}"), style::FAINT).and(text);
    let listed = me.directory_addresses.iter().map(|address| format!("{address} (directory)"));
    let addresses: Vec<String> = me.addresses.iter().cloned().chain(listed).collect();
    let mut lines = vec![Line::styled(&me.user, style::STRONG)];
    lines.extend((!me.groups.is_empty()).then(|| row("groups", me.groups.join(", "))));
    lines.push(row(
        "mail",
        if addresses.is_empty() { "none; add with --mail".into() } else { addresses.join(", ") },
    ));
    if !addresses.is_empty() && me.mail_hosts.is_empty() {
        lines.push(row("", "no host has [mail] in its config.toml, so each tries its sendmail".into()));
    }
    lines.push(row(
        "terminal",
        me.terminal.map_or("as the lab's tell.by says", |on| if on { "on" } else { "off" }).into(),
    ));
    lines
        .extend(me.webhooks.is_empty().then(|| row("webhook", "none; add with --slack or --webhook".into())));
    for webhook in &me.webhooks {
        lines.push(row(
            "webhook",
            format!(
                "{}  {} ({}), posted by {}",
                webhook.id,
                webhook.site,
                json_name(&webhook.format),
                webhook.kept_by
            ),
        ));
    }
    lines.push("".into());
    let mut topics =
        Table::new([Left("TOPIC"), Left("INBOX"), Left("TERMINAL"), Left("MAIL"), Left("WEBHOOK")]);
    for (topic, channels) in &me.topics {
        let [inbox, terminal, mail, webhook] =
            Channel::ALL.map(|channel| if channels.contains(&channel) { "yes" } else { "-" });
        topics.row([json_name(topic).as_str(), inbox, terminal, mail, webhook].map(Line::from));
    }
    lines.extend(topics.lines(output::width()));
    let lost = me
        .topics
        .iter()
        .filter(|(_, channels)| me.webhooks.is_empty() && channels.iter().eq(&[Channel::Webhook]));
    let lost: Vec<String> = lost.map(|(topic, _)| json_name(topic)).collect();
    if !lost.is_empty() {
        lines.push(Line::styled(
            format!("You have no webhook, so you hear nothing of: {}.", lost.join(", ")),
            style::NOTICE,
        ));
    }
    if !me.deliveries.is_empty() {
        lines.push("".into());
        lines.extend(deliveries(&me.deliveries));
    }
    lines
}

fn deliveries(deliveries: &[Delivery]) -> Vec<Line> {
    let mut table = Table::new([Left("SENT"), Left("TOPIC"), Left("TO"), Left("BY"), Elastic("STATE")]);
    let mut errors: Vec<String> = Vec::new();
    for delivery in deliveries {
        let to = delivery.to.clone().unwrap_or_else(|| json_name(&delivery.channel));
        let state = match (delivery.state, delivery.next_try) {
            (DeliveryState::Retrying, Some(next)) => {
                format!("try {} at {}", delivery.attempts + 1, clock::moment(next))
            }
            (state, _) => json_name(&state),
        };
        let error = delivery.error.as_ref().map(|error| format!("{to}: {error}"));
        errors.extend(error.filter(|error| !errors.contains(error)));
        table.row(
            [&clock::moment(delivery.sent), &json_name(&delivery.topic), &to, &delivery.host, &state]
                .map(Line::from),
        );
    }
    let errors =
        errors.into_iter().flat_map(|error| Line::styled(error, style::NOTICE).wrapped(output::width(), 2));
    table.lines(output::width()).into_iter().chain(errors).collect()
}

//! A small simulated lab in the middle of its work, with all that its hosts have said.

use std::sync::LazyLock;

use gpushare_api::{Answer, Call, Envelope};
use gpushare_core::{CallId, Effect, Input, Message, Node, Now, Origin, Refusal, Tuning};
use gpushare_crdt::{LabId, OfferId, RequestId, SecretKey, token::Invite};
use gpushare_sim::world::{Observation, World, invite_in, root, user};
use serde_json::{Value, json};

pub struct Lab {
    pub id: LabId,
    /// The first host, and the key of the second.
    node: Node,
    now: Now,
    pub peer: SecretKey,
    pub invite: Invite,
    pub said: Vec<Message>,
    pub calls: Vec<Call>,
}

pub static LAB: LazyLock<Lab> = LazyLock::new(Lab::play);

fn story() -> Vec<Call> {
    let reserve = |more: Value| {
        let mut plain = json!(gpushare_api::Reserve::default());
        more.as_object().unwrap().iter().for_each(|(field, value)| plain[field] = value.clone());
        json!({"reserve": plain})
    };
    let ask = |more: fn(&mut gpushare_api::Ask)| {
        let mut ask = gpushare_api::Ask::default();
        more(&mut ask);
        ask
    };
    let job = |more: fn(&mut gpushare_api::Submission)| {
        let mut job = gpushare_api::Submission::default();
        (job.command.words, job.command.folder) =
            (vec![gpushare_api::OsText::of("true")], gpushare_api::OsText::of("/"));
        more(&mut job);
        job
    };
    let calls = [
        reserve(json!({"name": "first", "note": "a note"})),
        reserve(json!({"ask": ask(|ask| ask.share_mib = Some(4096))})),
        reserve(
            json!({"name": "wide", "job": job(|job| job.requeue = true), "ask": ask(|ask| ask.nodes = Some(2))}),
        ),
        reserve(json!({"job": job(|job| job.tasks = Some((0..3).collect())), "preemptible": true})),
        reserve(json!({"ask": ask(|ask| ask.gpus = Some(4))})),
        json!({"extend": {"id": "first", "seconds": 60}}),
        json!({"why": {"id": "last"}}),
        json!({"release": {"id": "first"}}),
        json!(Call::Send { to: gpushare_api::parse::recipient("bob").unwrap(), text: "hello".into() }),
        json!({"login": {"valid_seconds": 3600}}),
        json!({"boost": {"user": "bob", "terms": {"until": "2100-01-01T00:00:00Z"}}}),
        json!({"rule": {"cards": [{"host": "gpu03", "cards": [1]}], "rule": "drain", "terms": {"reason": "fan"}}}),
        json!({"set_policy": {"key": "idle.after", "value": gpushare_crdt::records::Setting::Seconds(60)}}),
        json!({"checkup": {"examine": {"folders": []}}}),
        json!({"queue": {"user": null}}),
        json!("status"),
    ];
    calls
        .into_iter()
        .map(|call| serde_json::from_value(call.clone()).unwrap_or_else(|error| panic!("{call}: {error}")))
        .collect()
}

impl Lab {
    fn play() -> Self {
        let mut world = World::new(1, &[4; 3], Tuning::default());
        world.form_lab(2);
        world.is_tapped = true;
        let mut said = Vec::new();
        let mut make = |world: &mut World, host, actor, call| {
            world.call(host, actor, None, call);
            let (until, mut last) = (world.now + 1000, None);
            while let Some(seen) = world.observe(until) {
                match seen {
                    Observation::Sent { message, .. } => said.push(*message),
                    Observation::Reply { reply, .. } => last = reply,
                    _ => {}
                }
            }
            last
        };
        let invitation =
            make(&mut world, 0, root(), Call::Invite { name: None, valid_seconds: 60, users: None });
        let invite = invite_in(&invitation.unwrap()).unwrap();
        world.hosts[2].invite = Some(invite.clone());
        world.start(2);
        make(&mut world, 0, root(), Call::SetPolicy { key: "admins".into(), value: admins() });
        let calls = story();
        for call in &calls {
            let (host, actor) = if call.may_need_lab_key() { (0, root()) } else { (1, user("ann")) };
            let reply = make(&mut world, host, actor, call.clone());
            assert!(reply.as_ref().is_none_or(|reply| reply.is_ok()), "{call:?}: {reply:?}");
        }
        let first = &world.hosts[0];
        let (node, now) = (first.node().unwrap().clone(), first.clock.now(world.now));
        // What only a host says that is cut off, and then removed.
        [(0, 2), (2, 0)].into_iter().for_each(|link| world.network.cut(link));
        (0..12).for_each(|_| drop(make(&mut world, 0, root(), Call::Status)));
        make(&mut world, 1, user("ann"), on_host("gpu01"));
        world.crash(2, false);
        make(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu03".into()], lost: true });
        world.start(2);
        make(&mut world, 0, root(), Call::Status);
        said.extend(rare_messages(world.lab));
        Self { id: world.lab, node, now, peer: world.hosts[1].key.clone(), invite, said, calls }
    }

    /// Gives these inputs to a copy of the first host, which must then still answer, at once and a while later.
    pub fn survives(&self, inputs: impl IntoIterator<Item = Input>) {
        let (mut node, mut now) = (self.node.clone(), self.now);
        let effects = node.step(now, inputs).effects;
        if effects.iter().any(|effect| matches!(effect, Effect::Exit(_))) {
            return;
        }
        for pause in [1, 5000] {
            now = Now { wall: now.wall.plus_millis(pause), uptime: now.uptime + pause as u64 };
            let effects = node
                .step(now, [call(1, Call::Status.into()), call(2, Call::Queue { user: None }.into())])
                .effects;
            let answers = effects.iter().filter_map(|effect| match effect {
                Effect::Reply { id: CallId(1 | 2), reply } => reply.as_ref().as_ref().ok(),
                _ => None,
            });
            let printable = |answer: &&Answer| serde_json::to_vec(answer).is_ok();
            assert_eq!(answers.filter(printable).count(), 2, "{effects:?}");
        }
    }
}

fn on_host(host: &str) -> Call {
    let hosts = vec![gpushare_api::HostCards { host: host.into(), cards: Vec::new() }];
    let ask = gpushare_api::Ask { hosts, ..Default::default() };
    Call::Reserve(gpushare_api::Reserve { ask, ..Default::default() })
}

/// The kinds that the story is too calm for.
fn rare_messages(lab: LabId) -> Vec<Message> {
    let messages = json!([
        {"join_refused": {"used": {"by": "gpu02"}}},
        {"other_lab_key": {"key": lab.0, "successions": []}},
        {"foreign": "want"},
    ]);
    let offer = OfferId(1, 1);
    let refusal = Message::Refuse { request: RequestId::from_random(1), offer, cause: Refusal::Lapsed };
    let read: Vec<Message> = serde_json::from_value(messages).unwrap();
    [read, vec![Message::Noted(offer), Message::Decline(offer), refusal]].concat()
}

fn admins() -> gpushare_crdt::records::Setting {
    gpushare_crdt::records::Setting::Names(vec!["ann".into()])
}

/// Root's, who may make any.
pub fn call(id: u64, envelope: Envelope) -> Input {
    Input::Call {
        id: CallId(id),
        origin: Origin::Local { actor: root(), process: None },
        envelope: Box::new(envelope),
    }
}

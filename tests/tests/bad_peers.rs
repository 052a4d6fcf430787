//! Strangers, and a member that sends changes which no daemon would.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use gpushare_core::{JoinRefusal, Message};
use gpushare_crdt::{
    Epoch, HostId, Position, SecretKey, Signed,
    ledger::{Header, LedgerId, SignedChange, Writer},
    limits,
    records::{Application, Contact, Letter, Record},
    token::{Invite, Token},
};
use gpushare_daemon::network::{Event, Network};
use gpushare_tests::{Daemon, Lab, eventually};
use tokio::{runtime::Runtime, sync::mpsc};

/// A peer that is linked to one daemon and says whatever the test likes.
struct Puppet {
    key: SecretKey,
    invite: Invite,
    daemon: HostId,
    network: Network,
    events: mpsc::Receiver<Event>,
    runtime: Runtime,
}

impl Puppet {
    fn dial(daemon: &Daemon, founder: &Daemon) -> Self {
        let invite = Invite::from_line(founder.cli("invite").json()["invite"].as_str().unwrap()).unwrap();
        let (key, (sender, events)) = (SecretKey::from_seed([66; 32]), mpsc::channel(4096));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let network = runtime.block_on(Network::start(&key, ([127, 0, 0, 1], 0).into(), sender)).unwrap();
        let contact =
            Contact { host: id_of(daemon), name: daemon.name().into(), addresses: vec![daemon.address()] };
        network.set_peers(vec![contact], vec![]);
        let mut puppet = Self { key, invite, daemon: id_of(daemon), network, events, runtime };
        while !matches!(puppet.next(), Event::Up(_)) {}
        puppet
    }

    fn next(&mut self) -> Event {
        let next = async { tokio::time::timeout(Duration::from_secs(120), self.events.recv()).await };
        self.runtime.block_on(next).expect("the daemon said nothing").unwrap()
    }

    fn send(&self, frame: Vec<u8>) {
        self.network.send(self.daemon, frame.into());
    }

    fn wait_for<T>(&mut self, wanted: impl Fn(Message) -> Option<T>) -> T {
        loop {
            match self.next() {
                Event::Frame { bytes, .. } => match wanted(Message::decode(&bytes).unwrap()) {
                    Some(found) => return found,
                    None => continue,
                },
                other => panic!("the link broke: {other:?}"),
            }
        }
    }

    /// Asks to join, with an application that `secret` signs.
    fn apply(&self, secret: &SecretKey) {
        let contact = Contact { host: self.key.public(), name: "puppet".into(), addresses: vec![] };
        let newcomer = Signed::new(&contact, secret, self.invite.lab);
        let application = Application { certificate: self.invite.certificate.clone(), newcomer };
        self.send(Message::Join(Box::new(application)).encode());
    }

    /// Sends a frame, and waits until the daemon has dealt with it.
    fn deliver(&mut self, frame: Vec<u8>) {
        self.send(frame);
        self.send(Message::Check(1).encode());
        self.wait_for(|message| matches!(message, Message::Checked { .. }).then_some(()));
    }

    /// The first change of a new epoch of `ledger`, signed with the puppet's own key.
    fn sign(&self, ledger: LedgerId, automerge: &[u8]) -> SignedChange {
        let position = Position { epoch: Epoch { counter: 1000, random: 1 }, seq: 1 };
        SignedChange::sign(Header { ledger, position, base: 1 }, automerge, &self.key, self.invite.lab)
    }
}

fn id_of(host: &Daemon) -> HostId {
    serde_json::from_value(host.view_of(host.name())["id"].clone()).unwrap()
}

fn dropped(host: &Daemon, kind: &str) -> u64 {
    host.status()["dropped"][kind].as_u64().unwrap()
}

#[test]
fn a_stranger_gets_nothing_but_a_refusal_and_is_disconnected() {
    let [host] = Lab::new().hosts(1);
    let mut stranger = Puppet::dial(&host, &host);
    let questions = [
        Message::Pull { ledger: stranger.daemon, after: Position::default() },
        Message::PullLab { heads: vec![], key: None },
        Message::WantSamples(vec![stranger.daemon]),
        Message::Compare(0),
        Message::Check(1),
    ];
    questions.iter().for_each(|question| stranger.send(question.encode()));
    stranger.apply(&stranger.key);
    let first = stranger.wait_for(Some);
    assert!(matches!(first, Message::JoinRefused(JoinRefusal::NotOurs)), "{first:?}");
    assert_eq!(dropped(&host, "strangers"), questions.len() as u64 + 1);

    // News that any member would be sent.
    host.cli("reserve --now --for 1h").ok();
    let last = stranger.next();
    assert!(matches!(last, Event::Down(_)), "{last:?}");
    assert_eq!(host.status()["hosts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_members_bad_changes_are_dropped_and_counted() {
    let [gpu01, mut gpu02] = Lab::new().hosts(2);
    gpu01.cli("reserve --now --for 1h --host gpu01").user("alice").ok();
    gpu02.wait_for_gpus("held", 1);
    let queue = gpu02.cli("queue").json();
    let victim = id_of(&gpu01);

    let mut member = Puppet::dial(&gpu02, &gpu01);
    member.apply(&member.invite.secret);
    member.wait_for(|message| matches!(message, Message::Welcome).then_some(()));
    member.send(Message::Pull { ledger: victim, after: Position::default() }.encode());
    let genuine = member.wait_for(|message| match message {
        Message::Changes(changes) if changes[0].header().unwrap().ledger == LedgerId::Host(victim) => {
            changes.last().cloned()
        }
        _ => None,
    });
    let content = genuine.clone().verify(member.invite.lab).unwrap().automerge_bytes().to_vec();

    let own = LedgerId::Host(member.key.public());
    let carrying = |change| Message::Changes(vec![change]).encode();
    let cut = |change: &SignedChange, keep: usize| SignedChange(change.0[..keep].into());
    let whole = member.sign(own, &content);
    let cases = [
        ("in another host's name", "forged", carrying(member.sign(LedgerId::Host(victim), &content))),
        ("in the lab key's name", "forged", carrying(member.sign(LedgerId::Lab, &content))),
        ("sent again", "replayed", carrying(genuine.clone())),
        ("cut within its header", "malformed", carrying(cut(&genuine, 40))),
        ("cut within its signature", "forged", carrying(cut(&whole, whole.0.len() - 1))),
        ("cut and then signed", "malformed", carrying(member.sign(own, &content[..content.len() / 2]))),
        ("in a frame that is cut", "malformed", carrying(genuine)[..60].into()),
        ("too large", "oversized", carrying(member.sign(own, &vec![0; limits::CHANGE_BYTES]))),
    ];
    for (case, kind, frame) in cases {
        let before = dropped(&gpu02, kind);
        member.deliver(frame);
        assert!(dropped(&gpu02, kind) > before, "a change {case} was not counted as {kind}");
        assert_eq!(gpu02.cli("queue").json(), queue, "after a change {case}");
    }

    gpu02.restart();
    assert_eq!(gpu02.cli("queue").json(), queue);
    gpu01.cli("reserve --now --for 1h --host gpu01").user("bob").ok();
    eventually("gpu02 still follows gpu01", || gpu02.cli("queue").json().as_array().unwrap().len() == 2);
}

#[test]
fn others_are_served_through_a_members_flood_of_valid_changes() {
    let [gpu01, gpu02] = Lab::new().hosts(4);
    let mut member = Puppet::dial(&gpu02, &gpu01);
    member.apply(&member.invite.secret);
    member.wait_for(|message| matches!(message, Message::Welcome).then_some(()));
    let is_over = AtomicBool::new(false);
    let flood = || {
        for counter in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            let epoch = Epoch { counter, random: 1 };
            let mut writer =
                Writer::begin(member.key.clone(), member.invite.lab, epoch, Default::default(), vec![]);
            for id in 1..1000 {
                let (from, to, sent) = (
                    "eve".into(),
                    vec!["alice".into()],
                    member.invite.certificate.unverified().unwrap().expires,
                );
                writer.write([Record::Letter(Letter {
                    id,
                    from,
                    to,
                    sent,
                    text: "flood".into(),
                    ..Letter::default()
                })]);
            }
            member.deliver(Message::Changes(writer.after(Position::default()).to_vec()).encode());
        }
    };
    let served = std::thread::scope(|scope| {
        scope.spawn(flood);
        eventually("the flood is on", || gpu02.cli("inbox").user("alice").json()[0]["text"] == "flood");
        let pairs = [(&gpu01, "gpu02"), (&gpu02, "gpu01"), (&gpu02, "gpu02")];
        let served = pairs.map(|(via, on)| via.cli(&format!("run --host {on} -- true")).run());
        is_over.store(true, Ordering::Relaxed);
        served
    });
    served.into_iter().for_each(|command| drop(command.ok()));
    assert_eq!((dropped(&gpu02, "malformed"), &gpu01.view_of("gpu02")["state"]), (0, &"up".into()));
}

//! Who gets in, and what each may see.

use gpushare_tests::{Lab, eventually};
use serde_json::json;

use crate::{
    harness::{Web, web_host, web_hosts},
    slapd::Slapd,
};

#[test]
fn a_link_works_once_and_its_session_on_every_peer_until_it_is_ended() {
    let [gpu01, gpu02] = web_hosts(1);
    let visitor = Web::visitor(&gpu01);
    let link = gpu01.cli("web").user("alice").json()["url"].as_str().unwrap().to_owned();
    let secret = link.strip_prefix(&format!("{}/#link=", visitor.url)).unwrap();
    assert_ne!(visitor.bearing(secret).get("inbox").status, 200, "a link is not a token");

    let session = visitor.post("session", json!({"link": link})).json();
    assert!(visitor.post("session", json!({"link": secret})).refused(401).contains("has been used"));
    let alice = visitor.bearing(session["token"].as_str().unwrap());
    assert_ne!(visitor.post("session", json!({"link": alice.token})).status, 200, "a session is not a link");
    let there = alice.on(&gpu02);
    assert_eq!(there.get("identity").json(), json!({"host": "gpu02", "user": "alice", "admin": false}));
    assert_eq!(there.get("tokens").json()[0]["id"], session["id"]);

    there.delete("session").json();
    there.get("status").refused(401);
    eventually("the other host refuses it too", || alice.get("status").status == 401);
    assert!(
        visitor
            .post("session", json!({"user": "alice", "password": "x"}))
            .refused(400)
            .contains("no directory")
    );
    visitor.post("session", json!({})).refused(400);
}

#[test]
fn a_token_is_its_owners_to_revoke_and_outlives_a_restart() {
    let [mut host] = web_hosts(1);
    let (alice, eve) = (Web::user(&host, "alice"), Web::user(&host, "eve"));
    let path = format!("tokens/{}", alice.get("tokens").json()[0]["id"].as_str().unwrap());
    assert_eq!(eve.get("tokens").json().as_array().unwrap().len(), 1);
    eve.delete(&path).refused(404);
    eve.post("reservations", json!({"user": "alice", "force": true})).refused(403);

    host.restart();
    let alice = Web::visitor(&host).bearing(&alice.token.unwrap());
    assert_eq!(alice.get("identity").json()["user"], "alice");
    alice.delete(&path).json();
    let refused = alice.post("reservations", json!({}));
    assert!(refused.refused(401).contains("unknown, expired or revoked"));
    assert_eq!(refused.header("www-authenticate"), "Bearer");
    alice.bearing("hunter2").get("status").refused(401);
    assert_eq!(host.cli("queue").json(), json!([]));
}

#[test]
fn with_sign_in_to_look_a_visitor_learns_only_how_to_sign_in() {
    let host = web_host(&Lab::new(), "gpu01", 1, "[web]\nsign_in_to_look = true").start();
    let (visitor, alice) = (Web::visitor(&host), Web::user(&host, "alice"));
    let stranger = visitor.bearing(Web::user(&web_hosts::<1>(0)[0], "alice").token.as_ref().unwrap());
    alice.post("reservations", json!({"name": "secret"})).json();
    assert_eq!(visitor.get("site").json()["sign_in_to_look"], true);
    assert_eq!(visitor.get("/").status, 200);
    for path in
        ["status", "queue", "history", "calendar", "calendar.ics", "usage", "reservations/secret", "/metrics"]
    {
        assert_eq!([&alice, &visitor, &stranger].map(|web| web.get(path).status), [200, 401, 401], "{path}");
    }
    for outsider in [visitor, stranger] {
        outsider.get("events").refused(401);
        let mut live = outsider.live().unwrap();
        assert_eq!([live.next(), live.next()], [Some(json!({"signed_out": true})), None]);
    }

    let mut live = alice.live().unwrap();
    live.until("queue", |queue| queue[0]["name"] == "secret");
    alice.delete("session").json();
    live.until("signed_out", |signed_out| signed_out == true);
    assert_eq!(live.next(), None);
}

#[test]
fn guesses_at_a_password_run_out_however_the_name_is_spelt() {
    let lab = Lab::new();
    let Some(slapd) = Slapd::start(&lab) else { return };
    let config = format!(
        "[web.ldap]\nurl = '{}'\nuser_dn = 'uid={{user}},ou=people,dc=lab,dc=test'",
        slapd.url("ldap")
    );
    let host = web_host(&lab, "gpu01", 1, &config).start();
    let visitor = Web::visitor(&host);
    let sign_in = |user: &str, password: &str| {
        visitor.post("session", json!({"user": user, "password": password})).status
    };
    assert_eq!([(); 7].map(|()| sign_in("alice", "pw")), [200; 7]);
    assert_eq!(
        ["alice", "Alice", "ALICE", " alice", "ａｌｉｃｅ"].map(|name| sign_in(name, "guess")),
        [403; 5]
    );
    assert_eq!([sign_in("aLice", "pw"), sign_in("bob", "guess")], [429, 403]);
}

//! A wall clock that jumps.

use gpushare_tests::WrongClock;

use crate::*;

const DAY: i64 = 86_400;

#[test]
fn a_jump_of_a_day_either_way_ends_nothing_and_prolongs_nothing() {
    let lab = Lab::new();
    let Some(clock) = WrongClock::new(&lab) else { return };
    let (mut host, peer) =
        (clock.give_to(lab.host("gpu01").gpus(3)).start(), lab.host("gpu02").gpus(1).start());
    peer.wait_for_gpus("free", 4);
    let job = start_job(&peer, "--host gpu01 --for 1h");
    let held =
        ["gpu01", "gpu02"].map(|on| host.cli("reserve --wait --for 1h --host").arg(on).user("alice").json());

    for offset in [DAY, 0, -DAY] {
        let brief = peer.cli("reserve --wait --for 2s --host gpu01").json();
        clock.put_ahead(offset);
        let is_noticed = || peer.status()["warnings"].to_string().contains("gpu01's clock is 1d off");
        eventually("the peer sees the clock as it is", || is_noticed() == (offset != 0));
        assert_eq!(once("ended", &peer, id(&brief))["outcome"], "expired");
        host.restart();
        peer.cli("run --host gpu01 -- true").ok();
        for id in held.iter().map(id).chain([&*job]) {
            assert_eq!(
                [&host, &peer].map(|host| host.cli("show").arg(id).json()["state"] == "active"),
                [true; 2]
            );
        }
    }
    assert_ends_truly(&peer, &job);
}

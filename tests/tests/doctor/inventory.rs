//! `hosts --detail`.

use serde_json::json;

use crate::*;

#[test]
fn the_inventory_has_each_card_and_tells_direct_links_from_switches() {
    let mut scenario = Scenario::idle(5);
    // A chain of three, and two more on a switch.
    for (card, others) in [(0, &[1][..]), (1, &[0, 2]), (2, &[1])] {
        scenario.cards[card].nvlinks =
            others.iter().map(|&other| scenario.cards[other].bus_id.clone()).collect();
    }
    scenario.cards[3..].iter_mut().for_each(|card| card.nvlinks = vec!["0000:c4:00.0".into()]);
    scenario.cards[4].mig_slots = vec![Some(fake_nvml::Card::idle(9))];
    let lab = Lab::new();
    let (setup, _driver) = with_driver(&lab, "gpu01.lab.example", scenario);
    let (host, _other) = (setup.start(), lab.host("gpu02").gpus(2).start());
    host.wait_for_gpus("free", 6);

    let shown = host.cli("hosts --detail gpu01").ok();
    let matrix = "
  NVLink   0   1   2   3   4
  0        X  NV   -   -   -
  1       NV   X  NV   -   -
  2        -  NV   X   -   -
  3        -   -   -   X  SW
  4        -   -   -  SW   X
";
    let card = "0    Fake A100  40 GiB  GPU-fa4e0000-0000-0000-0000-000000000000  0000000001000  00000000:2A:00.0  off";
    let address = host.address().to_string();
    assert_says(
        &shown,
        &[
            matrix,
            card,
            "4/0",
            "550.54.15, CUDA 12.4",
            "RAM",
            &address,
            "joins cards 3,4, at 00000000:C4:00.0",
        ],
    );
    assert!(!shown.contains("gpu02"), "{shown}");

    let hosts =
        gpushare_tests::keeps_json("hosts --detail", host.cli("hosts --detail").json())["hosts"].take();
    assert_eq!(hosts[0]["nvlink"]["matrix"][3], json!(["none", "none", "none", "self", "switch"]));
    assert_eq!(hosts[0]["nvlink"]["switches"], json!([{"bus_id": "00000000:C4:00.0", "cards": [3, 4]}]));
    assert_eq!(hosts[0]["gpus"][1]["serial"], "0000000001001");
    assert_eq!(
        (&hosts[1]["nvlink"], &hosts[1]["gpu_count"]),
        (&Value::Null, &json!(2)),
        "a file says nothing of links"
    );
    assert_says(&host.cli("hosts --detail gpu09").fails(2), &["no host `gpu09`"]);
}

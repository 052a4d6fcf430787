//! Hosts that take their GPUs from a saved `nvidia-smi -q -x`.

use std::{collections::BTreeSet, fs};

use gpushare_tests::{Daemon, Lab, eventually, eventually_some, gpus_xml, shared};
use serde_json::{Value, json};

/// The state that a person would give each card of each real capture.
const STATES: [(&str, &[&str]); 13] = [
    ("a100-mig.xml", &["unknown"]),
    ("a5000-x2.xml", &["busy"; 2]),
    ("gb300-x4.xml", &["free"; 4]),
    ("grid-p4-windows.xml", &["free"]),
    ("gt1030-kde-470.xml", &["free"]),
    ("gt730-na.xml", &["unknown"]),
    ("gtx1070-x2-xorg.xml", &["busy"; 2]),
    ("gtx1660ti-no-doctype.xml", &["free"]),
    ("h100-x8.xml", &["free"; 8]),
    ("k80-x4-minor-order.xml", &["busy", "busy", "free", "free"]),
    ("rtx3080-hidden-process.xml", &["busy"]),
    ("rtx4000-ada-desktop.xml", &["busy"]),
    ("t4-xorg-python.xml", &["busy"]),
];

fn cards_of(host: &Daemon) -> Vec<Value> {
    eventually_some("the host has cards", || Some(host.gpus()).filter(|cards| !cards.is_empty()))
}

fn column(cards: &[Value], field: &str) -> Vec<Value> {
    cards.iter().map(|card| card[field].clone()).collect()
}

fn uuid(number: u32) -> String {
    format!("GPU-7e570000-0000-0000-0000-{number:012}")
}

/// The file of a host that has these of the test cards, in this order.
fn file_of(numbers: &[u32]) -> String {
    let all = gpus_xml(8);
    let (start, end) = (all.find("  <gpu ").unwrap(), all.find("</nvidia_smi_log>").unwrap());
    let cards: Vec<&str> = all[start..end].split_inclusive("</gpu>\n").collect();
    let chosen: String = numbers.iter().map(|&number| cards[number as usize]).collect();
    [&all[..start], &chosen, &all[end..]].concat()
}

#[test]
fn every_real_capture_reads_as_expected() {
    let Some(folder) = shared("nvidia-smi") else { return };
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let files: BTreeSet<&str> = rows.iter().map(|row| row[0]).collect();
    assert_eq!(files, STATES.iter().map(|(file, _)| *file).collect());

    for (file, states) in STATES {
        let host = Lab::new().host("gpu01").gpus_from(folder.join(file)).start();
        let cards = cards_of(&host);
        assert_eq!(column(&cards, "state"), states, "{file}");
        assert_eq!(host.view_of("gpu01")["simulated"], true);

        let rows: Vec<_> = rows.iter().filter(|row| row[0] == file).collect();
        assert_eq!(rows.len(), cards.len(), "{file}");
        for (row, card) in rows.into_iter().zip(&cards) {
            let fields = [
                "index",
                "name",
                "uuid",
                "memory_total_mib",
                "memory_used_mib",
                "utilization_percent",
                "temperature_c",
            ];
            for (field, &cell) in fields.into_iter().zip(&row[1..]) {
                let expected = match cell {
                    "" => Value::Null,
                    _ => cell.parse::<u64>().map_or_else(|_| json!(cell), |number| json!(number)),
                };
                assert_eq!(card.get(field), Some(&expected), "{field} of {file}");
            }
            let processes = card["processes"].as_array().unwrap();
            assert_eq!(processes.len(), row[8].parse().unwrap_or(0), "{file}");
            assert!(processes.iter().all(|process| process["user"].is_null()), "{file}");
        }
    }
}

#[test]
fn a_real_mig_card_shows_its_instances_and_cannot_be_reserved() {
    let Some(file) = shared("nvidia-smi/a100-mig.xml") else { return };
    let host = Lab::new().host("gpu01").gpus_from(file).start();
    let cards = cards_of(&host);
    assert_eq!(column(cards[0]["mig_instances"].as_array().unwrap(), "memory_total_mib"), [19_968; 4]);
    for request in ["reserve", "reserve --host gpu01:0"] {
        let refusal = host.cli(request).fails(2);
        assert!(refusal.contains("MIG"), "{refusal}");
    }
    assert_eq!(host.cli("queue").json(), json!([]));
}

#[test]
fn a_card_added_while_the_daemon_was_off_can_be_reserved() {
    let [mut host] = Lab::new().hosts(3);
    host.kill();
    fs::write(host.gpus_file(), gpus_xml(4)).unwrap();
    host.restart();
    host.wait_for_gpus("free", 4);
    assert_eq!(host.cli("reserve --now --host gpu01:3").json()["gpus"][0]["uuid"], uuid(3));
}

#[test]
fn a_reservation_follows_its_card_to_a_new_index() {
    let [mut host] = Lab::new().hosts(2);
    host.cli("reserve --now --host gpu01:0").ok();
    host.kill();
    fs::write(host.gpus_file(), file_of(&[1, 0])).unwrap();
    host.restart();
    eventually("the cards have changed places", || column(&host.gpus(), "uuid") == [uuid(1), uuid(0)]);

    assert_eq!(column(&host.gpus(), "state"), ["free", "held"]);
    assert_eq!(host.cli("show last").json()["gpus"], json!([{"host": "gpu01", "index": 1, "uuid": uuid(0)}]));
    let environment = host.cli("env last").json();
    assert_eq!(environment["CUDA_VISIBLE_DEVICES"], "1", "{environment}");
    assert_eq!(environment["CUDA_DEVICE_ORDER"], "PCI_BUS_ID");
}

#[test]
fn a_reservation_on_a_card_that_has_gone_is_reported() {
    let [host] = Lab::new().hosts(3);
    let held = host.cli("reserve --now --host gpu01:1").json();
    let id = held["id"].as_str().unwrap();
    fs::write(host.gpus_file(), file_of(&[0, 2])).unwrap();
    host.wait_for_gpus("faulty", 1);
    let status = host.status();
    assert!(status["warnings"].to_string().contains(id), "{status:#}");

    // Its index now belongs to another card.
    assert_eq!(host.cli("reserve --now --host gpu01:1").json()["gpus"][0]["uuid"], uuid(2));
    host.cli("release").arg(id).ok();
    eventually("the card is no longer listed", || column(&host.gpus(), "uuid") == [uuid(0), uuid(2)]);
}

#[test]
fn a_spoilt_file_leaves_the_cards_unknown_until_it_is_mended() {
    let [host] = Lab::new().hosts(2);
    fs::write(host.gpus_file(), &gpus_xml(2)[..400]).unwrap();
    host.wait_for_gpus("unknown", 2);
    eventually("the cause is shown", || {
        host.view_of("gpu01")["gpu_problem"].to_string().contains("in the middle")
    });
    host.cli("reserve --now").fails(3);

    fs::write(host.gpus_file(), gpus_xml(2)).unwrap();
    host.wait_for_gpus("free", 2);
}

#[test]
fn a_wrong_file_stops_the_daemon_with_one_line() {
    let lab = Lab::new();
    let table = lab.folder().join("table.txt");
    fs::write(&table, "| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15 |\n").unwrap();
    for (file, cause) in [(lab.folder().join("absent.xml"), "does not exist"), (table, "table, not its XML")]
    {
        let refusal = lab.host("gpu01").gpus_from(file).daemon().fails(2);
        assert_eq!(refusal.lines().count(), 1, "{refusal}");
        assert!(refusal.contains(cause) && refusal.contains("nvidia-smi -q -x"), "{refusal}");
    }
}

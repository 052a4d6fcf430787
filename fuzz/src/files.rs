//! Files that people save, and the snapshots that jobs bring.

use std::{fs, path::Path};

use gpushare_api::telemetry::GpuReport;
use gpushare_crdt::limits::GPUS_PER_HOST;
use gpushare_sim::{replay::trace, script::Script, text};

use crate::{Target, bytes_of};

const CAPTURE: &str = "<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"a.dtd\">\n<nvidia_smi_log>\
    <driver_version>550.1</driver_version><cuda_version>12.4</cuda_version><attached_gpus>1</attached_gpus>\
    <gpu id=\"00000000:01:00.0\"><product_name>T4</product_name><uuid>GPU-1</uuid><minor_number>0</minor_number>\
    <mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices><mig_device><index>0</index>\
    <fb_memory_usage><total>9 MiB</total><used>1 MiB</used></fb_memory_usage></mig_device></mig_devices>\
    <fb_memory_usage><total>16 MiB</total><reserved>1 MiB</reserved><used>2 MiB</used></fb_memory_usage>\
    <utilization><gpu_util>5 %</gpu_util></utilization><temperature><gpu_temp>30 C</gpu_temp></temperature>\
    <gpu_power_readings><power_draw>9.5 W</power_draw></gpu_power_readings><fan_speed>N/A</fan_speed>\
    <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile></ecc_errors>\
    <processes><process_info><pid>7</pid><type>C</type><process_name>a & b</process_name>\
    <used_memory>2 MiB</used_memory></process_info></processes></gpu></nvidia_smi_log>";

pub const NVIDIA_SMI: Target = Target {
    name: "nvidia-smi",
    seeds: || bytes_of(&[CAPTURE]),
    check: |input| {
        if let Ok(GpuReport::Cards { cards, .. }) = gpushare_daemon::sensors::read_capture(input) {
            assert!(cards.len() <= GPUS_PER_HOST);
            cards.iter().for_each(|card| drop(gpushare_core::occupancy::judge(card, &Default::default())));
        }
    },
};

/// With the simulator's other kind of file, scenarios.
pub const TRACES: Target = Target {
    name: "traces",
    seeds: || {
        bytes_of(&[
            "job,user,submit_s,duration_s,gpus\n1,ann,0,60,1\n\"a,b\",Ann,5.5,1e3,16\n",
            "sep=;\r\nGPUs;Job;User;Duration_s;Submit_s\r\n2;7;bob;\"1 200\";3,5\r\n",
            include_str!("../../simulations/scenarios/bad-day.toml"),
        ])
    },
    check: |input| {
        let text = text::decode(input);
        match trace::parse(&text) {
            Ok(jobs) => drop(trace::lookalike_users(&jobs)),
            Err(why) => assert!(!why.is_empty()),
        }
        drop(Script::parse(&text));
    },
};

const BLOCK: usize = 512;

fn packed() -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    let header = |kind, size| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(0o755);
        header
    };
    archive.append_data(&mut header(tar::EntryType::Regular, 2), "src/a", &b"hi"[..]).unwrap();
    archive.append_link(&mut header(tar::EntryType::Symlink, 0), "up", "..").unwrap();
    archive.append_link(&mut header(tar::EntryType::Link, 0), "same", "src/a").unwrap();
    archive.append_data(&mut header(tar::EntryType::Regular, 0), "long/".repeat(30) + "b", &b""[..]).unwrap();
    archive.append_data(&mut header(tar::EntryType::Regular, 2), "up/beside", &b"no"[..]).unwrap();
    archive.into_inner().unwrap()
}

/// Nothing outside the snapshot's folder is made or changed.
pub const SNAPSHOTS: Target = Target {
    name: "snapshots",
    seeds: || vec![packed()],
    check: |input| {
        // With right checksums, or no changed header would be read.
        let mut input = input.to_vec();
        for block in input.chunks_exact_mut(BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
        let around = tempfile::tempdir().unwrap();
        let at = |name: &str| Path::join(around.path(), name);
        fs::write(at("beside"), "kept").unwrap();
        drop(gpushare_runner::unpack_snapshot(&input[..], &at("code")));
        assert_eq!(
            (fs::read_dir(&around).unwrap().count(), &*fs::read(at("beside")).unwrap()),
            (2, &b"kept"[..])
        );
    },
};

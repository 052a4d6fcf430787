//! What people type and paste. A parser gives a sound value, or a refusal that is a wrong call and stays short.

use data_encoding::BASE64URL_NOPAD;
use gpushare_api::{Failure, FailureKind, books::TypedPeriod, parse};
use gpushare_crdt::{
    SecretKey, Timestamp, limits,
    records::is_host_name,
    token::{Bearer, Invite, Pass, Token},
};
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

use crate::{Target, bytes_of, lab::LAB};

const LONGEST_REFUSAL: usize = 2000;

#[track_caller]
fn sound<T>(read: Result<T, Failure>, is_sound: impl FnOnce(T) -> bool) {
    match read {
        Ok(value) => assert!(is_sound(value)),
        Err(failure) => {
            let is_wrong_call = matches!(failure.kind, FailureKind::Invalid | FailureKind::Limit);
            let is_short = failure.to_string().chars().count() < LONGEST_REFUSAL;
            assert!(is_wrong_call && is_short && !failure.next_step.is_empty(), "{failure:?}");
        }
    }
}

/// As a line, and as what a line with a right checksum holds.
pub const INVITES: Target = Target {
    name: "invites",
    seeds: || {
        let (secret, expires) = (SecretKey::from_seed([1; 32]), Timestamp::from_millis(1));
        let pass = Pass {
            secret: secret.clone(),
            user: "ann".into(),
            expires,
            contacts: LAB.invite.contacts.clone(),
        };
        let lines = [LAB.invite.to_line(), pass.to_line(), Bearer(secret).to_line()];
        let inside = lines.iter().map(|line| {
            let bytes = BASE64URL_NOPAD.decode(line.splitn(3, '-').last().unwrap().as_bytes()).unwrap();
            bytes[..bytes.len() - 4].to_vec()
        });
        inside.chain(lines.iter().map(|line| line.as_bytes().into())).collect()
    },
    check: |input| {
        fn read<T: Token>(input: &[u8]) -> Option<T> {
            let whole = BASE64URL_NOPAD.encode(&[input, &Sha256::digest(input)[..4]].concat());
            let lines = [parse::decode_text(input), format!("gpushare-{}-{whole}", T::KIND)];
            let token = lines.iter().find_map(|line| T::from_line(line).ok())?;
            let line = token.to_line();
            assert!(line.len() > limits::TOKEN_CHARS || T::from_line(&line).unwrap().to_line() == line);
            Some(token)
        }
        let certificate = read::<Invite>(input).and_then(|invite| invite.certificate.unverified());
        certificate
            .inspect(|certificate| drop((certificate.seats(), certificate.name_for("gpu01.lab.test"))));
        drop((read::<Pass>(input), read::<Bearer>(input)));
    },
};

pub const HOST_LISTS: Target = Target {
    name: "host-lists",
    seeds: || {
        bytes_of(&[
            "gpu03",
            "gpu[01-04,7],ws",
            "r[1-2]n[08-11].lab",
            "gpu03:0,1 gpu04:2-3",
            "@all",
            "bob,ann",
            "10.0.0.5:7370",
        ])
    },
    check: |input| {
        let text = parse::decode_text(input);
        let fits =
            |names: Vec<String>| names.len() <= limits::HOSTS && names.iter().all(|name| is_host_name(name));
        sound(parse::host_names(&text), fits);
        sound(parse::hosts_with_cards(&text), |places| {
            fits(places.into_iter().map(|place| place.host).collect())
        });
        sound(parse::recipient(&text), |_| true);
        sound(parse::address(&text, 7370), |_| true);
    },
};

/// With the other short values: sizes, arrays, sweeps, dependencies and signals.
pub const TIMES: Target = Target {
    name: "times",
    seeds: || {
        bytes_of(&[
            "90s",
            "1.5h",
            "1h30m",
            "2 hours",
            "1-12:30:00",
            "14:00",
            "2pm",
            "tomorrow 9:00",
            "fri 09:00",
            "2027-03-28 02:30",
            "2027-03-01T09:00:00+01:00",
            "1 mar 2027",
            "03/04",
            "yesterday",
            "2027-01",
            "3 months",
            "24GiB",
            "0-199:2%8",
            "lr=0.1,0.01",
            "afterok:12:13",
            "SIGUSR1",
        ])
    },
    check: |input| {
        let text = parse::decode_text(input);
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let clock =
            parse::Clock { now: "2027-02-24T09:00:00Z".parse::<jiff::Timestamp>().unwrap().into(), zone };
        sound(parse::length(&text), |seconds| (1..=limits::SECONDS).contains(&seconds));
        sound(parse::slurm_time(&text), |seconds| seconds.is_none_or(|seconds| seconds % 60 == 0));
        sound(clock.time_to_come(&text), |time| time >= clock.now && !clock.moment(time).is_empty());
        sound(clock.end_after(&text, Some(clock.now.plus_seconds(100_000))), |time| time >= clock.now);
        let (some, none) = (Some(text.as_str()), TypedPeriod::default());
        for period in [
            TypedPeriod { since: some, ..none },
            TypedPeriod { until: some, ..none },
            TypedPeriod { month: some, ..none },
        ] {
            sound(clock.report_period(period), |_| true);
        }
        sound(parse::size(&text), |mib| mib <= 1 << 30);
        sound(parse::array(&text), |(tasks, _)| !tasks.is_empty());
        sound(parse::sweep(&text), |(_, values)| !values.is_empty());
        sound(parse::after(&text), |_| true);
        sound(parse::signal(&text), |signal| signal > 0);
    },
};

pub const SBATCH: Target = Target {
    name: "sbatch",
    seeds: || {
        bytes_of(&[
            "#!/bin/sh\n#SBATCH -J 'my run' -N2 -t 30 # note\n#SBATCH --gres=gpu:a100:2,tmp:9 --mem=8G -c 4\necho\n",
            "#SBATCH --array=0-9%2 -o %A_%a.out -e err -D sub --requeue\r\n#SBATCH -d afterok:1 --signal=B:USR1@60\r\n",
            "#SBATCH -n 8 --ntasks-per-node=4 --gpus-per-task=1 -w gpu[1-2] --mem-per-cpu=1000 -G h100:8\n",
        ])
    },
    check: |input| {
        sound(parse::directives(&String::from_utf8_lossy(input)), |found| {
            let nodes = found.nodes.unwrap_or(1);
            drop(found.rounding(nodes));
            nodes > 0 && found.gpus_per_node(nodes).is_none_or(|gpus| gpus > 0)
        });
    },
};

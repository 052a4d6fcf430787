//! The seeds that every change must pass, and proof that the checks behind them can fail.

use std::{convert::Infallible, ops::Range};

use gpushare_crdt::planted::{Fault, plant};
use gpushare_sim::{
    checks::Promise,
    play::{play, play_seeds},
    script::Script,
};

const SEEDS: Range<u64> = 0..300;
/// Seeds that have shown a fault, in the core or in a check.
const ONCE_FAILED: &[u64] = &[
    21, 22, 113, 114, 194, 212, 347, 364, 604, 613, 750, 980, 1005, 1470, 1509, 1515, 2115, 2976, 3129, 4188,
    5055, 6411, 7404, 7572, 7641, 7736, 10960, 12360, 16871, 21639, 22005, 27396, 31680, 34827, 39639, 40908,
    41664, 44175, 44874, 45465, 47292, 49974, 50376, 52638, 52792, 54305, 55119, 57227, 60165, 60543, 63564,
    64221, 66327, 69714, 69801, 71108, 71418, 74736, 76062, 76870, 77036, 78438, 79194, 80922, 80982, 81207,
    84741, 95239,
];

#[test]
fn no_seed_breaks_a_promise() {
    let (mut grants, mut runs, mut stopped) = (0, 0, 0);
    let Ok(()) = play_seeds(
        SEEDS,
        |seed| Script::from_seed(seed, None),
        |seed, report| {
            if let Err(violation) = report.verdict {
                panic!("{}seed {seed} {violation}", report.story);
            }
            grants += report.leases.len() as u64;
            runs += report.runs.len() as u64;
            stopped += report.runs.iter().filter(|run| run.was_stopped).count();
            Ok::<(), Infallible>(())
        },
    );
    assert!(grants > 10 * SEEDS.end, "only {grants} grants: the workload no longer does much");
    assert!(runs > 3 * SEEDS.end, "only {runs} processes of jobs");
    assert!(stopped > 100, "only {stopped} of them were stopped");
}

#[test]
fn seeds_that_once_failed_pass() {
    for &seed in ONCE_FAILED {
        assert_eq!(play(&Script::from_seed(seed, None)).verdict, Ok(()), "seed {seed}");
    }
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let story = |seed| play(&Script::from_seed(seed, None)).story;
    for seed in 0..10 {
        assert_eq!(story(seed), story(seed));
        assert_ne!(story(seed).fingerprint, story(seed + 1).fingerprint);
    }
}

/// Where a long search last ended. These are tried first, which only saves time.
const SLOW_TO_CATCH: [(Fault, u64); 4] = [
    (Fault::DropGrantAtRotation, 105),
    (Fault::HonourLapsedOffer, 82),
    (Fault::HandOverUnwanted, 55),
    (Fault::ForgetFaultsAtStart, 15),
];

/// Plays the seeds with a bug in the core, until one of these promises is found broken.
#[track_caller]
fn is_caught(fault: Fault, promises: &[Promise]) {
    plant(Some(fault));
    let likely = SLOW_TO_CATCH.into_iter().filter(|(known, _)| *known == fault).map(|(_, seed)| seed);
    let mut violations = likely
        .chain(SEEDS)
        .filter_map(|seed| Some((seed, play(&Script::from_seed(seed, None)).verdict.err()?)));
    let caught = violations.find(|(_, violation)| promises.contains(&violation.promise));
    plant(None);
    let (seed, violation) = caught.unwrap_or_else(|| panic!("{fault:?} got through every seed"));
    println!("{fault:?}: seed {seed} {violation}");
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    is_caught(Fault::AcknowledgeBeforeSync, &[Promise::Durable]);
}

#[test]
fn honouring_a_lapsed_offer_is_caught() {
    is_caught(Fault::HonourLapsedOffer, &[Promise::NeverTwice]);
}

#[test]
fn binding_again_on_a_time_out_is_caught() {
    is_caught(Fault::RebindOnTimeout, &[Promise::AtMostOnce]);
}

#[test]
fn skipping_the_signature_check_is_caught() {
    is_caught(Fault::SkipSignatureCheck, &[Promise::MembersOnly]);
}

#[test]
fn dropping_a_grant_at_rotation_is_caught() {
    is_caught(Fault::DropGrantAtRotation, &[Promise::AtMostOnce]);
}

#[test]
fn forgetting_a_fault_at_a_restart_is_caught() {
    is_caught(Fault::ForgetFaultsAtStart, &[Promise::OutOfService]);
}

#[test]
fn granting_a_drained_card_is_caught() {
    is_caught(Fault::IgnoreDrains, &[Promise::OutOfService]);
}

#[test]
fn granting_a_busy_card_is_caught() {
    is_caught(Fault::GrantBusyCard, &[Promise::UnknownIsNotFree]);
}

#[test]
fn timing_a_grant_by_the_wall_clock_is_caught() {
    is_caught(Fault::ExpireByWallClock, &[Promise::Durable]);
}

#[test]
fn trusting_a_restored_disk_is_caught() {
    is_caught(Fault::SkipReclaim, &[Promise::Durable, Promise::NeverTwice]);
}

#[test]
fn letting_anyone_cancel_a_waiting_request_is_caught() {
    is_caught(Fault::LetAnyoneCancelAWait, &[Promise::MembersOnly]);
}

#[test]
fn starting_one_part_of_several_alone_is_caught() {
    is_caught(Fault::StartPartAlone, &[Promise::AsSubmitted]);
}

#[test]
fn running_a_job_again_unasked_is_caught() {
    is_caught(Fault::RequeueUnasked, &[Promise::AtMostOnce]);
}

#[test]
fn ignoring_a_dependency_is_caught() {
    is_caught(Fault::IgnoreDependencies, &[Promise::AsSubmitted]);
}

#[test]
fn handing_over_what_nobody_wants_is_caught() {
    is_caught(Fault::HandOverUnwanted, &[Promise::OnlyOnDemand]);
}

#[test]
fn handing_over_a_card_that_is_in_use_is_caught() {
    is_caught(Fault::HandOverBusyCard, &[Promise::OnlyOnDemand]);
}

#[test]
fn starting_a_booking_early_is_caught() {
    is_caught(Fault::StartBookingEarly, &[Promise::OnTime]);
}

#[test]
fn preempting_an_ordinary_job_is_caught() {
    is_caught(Fault::PreemptAnyJob, &[Promise::NothingKilled]);
}

#[test]
fn a_notice_from_every_host_is_caught() {
    is_caught(Fault::EveryHostDelivers, &[Promise::OneNotice]);
}

#[test]
fn forgetting_the_books_at_a_restart_is_caught() {
    is_caught(Fault::ForgetBooksAtRestart, &[Promise::TrueBooks]);
}

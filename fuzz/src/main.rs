//! One program for all targets, chosen by `GPUSHARE_FUZZ_TARGET`. `scripts/fuzz` builds it with libFuzzer. Built without,
//! it replays the files that it is given.
#![cfg_attr(feature = "libfuzzer", no_main)]

use std::{env, fs, sync::LazyLock};

use gpushare_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("GPUSHARE_FUZZ_TARGET").unwrap_or_default();
    let names = TARGETS.map(|target| target.name);
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("the targets are {names:?}"))
});

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(
    init: {
        // libFuzzer's hook would also take the panics in Automerge that the product catches. Others still abort.
        drop(std::panic::take_hook());
        if let Ok(corpus) = env::var("GPUSHARE_FUZZ_CORPUS") {
            for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
                fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
            }
        }
    },
    |input: &[u8]| (TARGET.check)(input)
);

#[cfg(not(feature = "libfuzzer"))]
fn main() {
    env::args().skip(1).for_each(|file| (TARGET.check)(&fs::read(file).unwrap()));
}

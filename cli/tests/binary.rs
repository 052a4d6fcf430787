//! Cargo builds a binary for `cargo test` only if its own package has a test like this, and tests/ needs it.

use std::path::Path;

#[test]
fn the_binary_is_where_the_other_tests_look_for_it() {
    let this_test = std::env::current_exe().unwrap();
    let profile_folder = this_test.ancestors().nth(2).unwrap();
    let binary = Path::new(env!("CARGO_BIN_EXE_gpushare")).canonicalize().unwrap();
    assert_eq!(binary, profile_folder.join("gpushare"));
}

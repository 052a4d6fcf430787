//! Bounds what an Automerge change expands to, before Automerge parses it.
//!
//! Its columns are run-length coded, so a hundred bytes can stand for billions of operations, and a
//! compressed chunk is inflated without limit. This walks the runs without expanding them.

use super::Rejection::{self, Malformed, Oversized};
use crate::limits;

const MAGIC: [u8; 4] = [0x85, 0x6f, 0x4a, 0x83];
const UNCOMPRESSED_CHANGE: u8 = 1;
const COLUMN_IS_COMPRESSED: u64 = 0b1000;
/// A put replaces one value, or a few after edits made apart were merged.
const PREDECESSORS: u64 = 16;
const ENTRIES: u64 = limits::CHANGE_RECORDS as u64 * PREDECESSORS;

pub(super) fn check(change: &[u8]) -> Result<(), Rejection> {
    let mut input = Input(change);
    let (magic, _checksum, kind) = (input.take(4)?, input.take(4)?, input.take(1)?);
    if magic != MAGIC || kind != [UNCOMPRESSED_CHANGE] || input.unsigned()? != input.0.len() as u64 {
        return Err(Malformed);
    }
    for _dependency in 0..input.unsigned()? {
        input.take(32)?;
    }
    let (_actor, _seq, _start_op) = (input.prefixed()?, input.unsigned()?, input.unsigned()?);
    let (_time, _message) = (input.signed()?, input.prefixed()?);
    for _other_actor in 0..input.unsigned()? {
        input.prefixed()?;
    }
    let columns: Vec<(u64, u64)> = (0..input.unsigned()?)
        .map(|_| Ok((input.unsigned()?, input.unsigned()?)))
        .collect::<Result<_, _>>()?;
    for (specification, length) in columns {
        if specification & COLUMN_IS_COMPRESSED != 0 {
            return Err(Malformed);
        }
        check_column(specification & 0b111, Input(input.take(length)?))?;
    }
    Ok(())
}

fn check_column(column_type: u64, mut input: Input) -> Result<(), Rejection> {
    const GROUP: u64 = 0;
    const DELTA: u64 = 3;
    const BOOLEAN: u64 = 4;
    const STRING: u64 = 5;
    const VALUE_LENGTH: u64 = 6;
    const RAW: u64 = 7;

    let value = |input: &mut Input| {
        let within_limit = match column_type {
            GROUP => input.unsigned()? <= PREDECESSORS,
            DELTA => input.signed()?.unsigned_abs() <= u64::from(u32::MAX),
            STRING => input.prefixed()?.len() <= limits::RECORD_KEY_BYTES,
            VALUE_LENGTH => input.unsigned()? >> 4 <= limits::CHANGE_BYTES as u64,
            _ => input.unsigned()? <= u64::from(u32::MAX),
        };
        if within_limit { Ok(()) } else { Err(Oversized) }
    };
    let mut entries = 0u64;
    while column_type != RAW && !input.0.is_empty() {
        let run = if column_type == BOOLEAN {
            input.unsigned()?
        } else {
            match input.signed()? {
                0 => input.unsigned()?,
                repeats @ 1.. => value(&mut input).map(|()| repeats.unsigned_abs())?,
                literals => {
                    (0..literals.unsigned_abs()).try_for_each(|_| value(&mut input))?;
                    literals.unsigned_abs()
                }
            }
        };
        entries = entries.saturating_add(run);
        if entries > ENTRIES {
            return Err(Oversized);
        }
    }
    Ok(())
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: u64) -> Result<&'a [u8], Rejection> {
        self.0.split_off(..usize::try_from(length).map_err(|_| Malformed)?).ok_or(Malformed)
    }

    fn prefixed(&mut self) -> Result<&'a [u8], Rejection> {
        let length = self.unsigned()?;
        self.take(length)
    }

    fn unsigned(&mut self) -> Result<u64, Rejection> {
        leb128::read::unsigned(&mut self.0).map_err(|_| Malformed)
    }

    fn signed(&mut self) -> Result<i64, Rejection> {
        leb128::read::signed(&mut self.0).map_err(|_| Malformed)
    }
}

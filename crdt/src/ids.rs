//! The names of labs, hosts, requests, offers and places in a ledger.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::PublicKey;

/// A lab is the public half of the key that it was founded with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LabId(pub PublicKey);

/// A host is its public key, which is also its libp2p identity.
pub type HostId = PublicKey;

/// The short id that people type: eight letters and digits, starting with a letter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestId([u8; 8]);

/// The order of the letters, in one comparison.
impl Ord for RequestId {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        u64::from_be_bytes(self.0).cmp(&u64::from_be_bytes(other.0))
    }
}

impl PartialOrd for RequestId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl RequestId {
    /// Without the letters that are taken for digits, and without `u`.
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    pub const MIN: Self = Self([b'0'; 8]);

    pub fn from_random(random: u64) -> Self {
        let letters = &Self::ALPHABET[10..];
        let mut id = std::array::from_fn(|place| Self::ALPHABET[(random >> (5 * place)) as usize % 32]);
        // A leading letter keeps a spreadsheet from reading the id as a number.
        id[0] = letters[(random >> 40) as usize % letters.len()];
        Self(id)
    }

    /// The id of one task of this array. Every host works out the same, and no two of its tasks share one.
    pub fn of_task(self, index: u32) -> Self {
        // Odd, so that its multiples differ in their low bits, which fill all places but the first.
        const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
        let base = crate::encoding::digest(&self);
        let mixed = base.wrapping_add(STRIDE.wrapping_mul(index.into()));
        Self::from_random(mixed.rotate_left(5))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("an id is ASCII")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not an id")]
pub struct NotAnId;

impl FromStr for RequestId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let id: [u8; 8] = text.as_bytes().try_into().map_err(|_| NotAnId)?;
        id.iter().all(|byte| Self::ALPHABET.contains(byte)).then_some(Self(id)).ok_or(NotAnId)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// A request's full name. With the keeper in it, no host can shadow another's request by copying its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestKey {
    pub id: RequestId,
    pub keeper: HostId,
}

/// A random number drawn at each start of the daemon, and a count within it. Never reused by a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OfferId(pub u64, pub u64);

/// One document of a host ledger. The random part tells apart two epochs begun from the same disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub struct Epoch {
    pub counter: u64,
    pub random: u64,
}

impl From<(u64, u64)> for Epoch {
    fn from((counter, random): (u64, u64)) -> Self {
        Self { counter, random }
    }
}

impl From<Epoch> for (u64, u64) {
    fn from(epoch: Epoch) -> Self {
        (epoch.counter, epoch.random)
    }
}

/// How far a copy of a host ledger goes. The default is a copy with nothing in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(Epoch, u32)", into = "(Epoch, u32)")]
pub struct Position {
    pub epoch: Epoch,
    /// The number of changes held of that epoch.
    pub seq: u32,
}

impl From<(Epoch, u32)> for Position {
    fn from((epoch, seq): (Epoch, u32)) -> Self {
        Self { epoch, seq }
    }
}

impl From<Position> for (Epoch, u32) {
    fn from(position: Position) -> Self {
        (position.epoch, position.seq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_starts_with_a_letter_and_reads_back() {
        for random in [0, 1, 0x1234_5678_9abc_def0, u64::MAX] {
            let id = RequestId::from_random(random);
            assert!(id.as_str().starts_with(|c: char| c.is_ascii_lowercase()), "{id}");
            assert_eq!(id.as_str().parse::<RequestId>().unwrap(), id);
        }
        assert!("abc".parse::<RequestId>().is_err());
        assert!("abcdefg\x1b".parse::<RequestId>().is_err());
    }
}

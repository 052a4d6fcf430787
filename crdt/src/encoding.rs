//! MessagePack with named fields, so that a reader skips what a newer writer added.

use std::{fmt, ops::Deref, sync::Arc};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};

use crate::limits;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct DecodeError(#[from] rmp_serde::decode::Error);

pub fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("our own types always encode")
}

pub fn decode<T: de::DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(limits::DECODE_DEPTH);
    Ok(T::deserialize(&mut decoder)?)
}

/// A short hash of a value, the same on every machine.
pub fn digest<T: Serialize>(value: &T) -> u64 {
    u64::from_be_bytes(*Sha256::digest(encode(value)).first_chunk().expect("a digest has 32 bytes"))
}

/// Bytes that are cheap to clone. Hexadecimal in JSON.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Blob(Arc<[u8]>);

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Blob {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_bytes(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bytes(deserializer, |bytes| Some(bytes.into()))
    }
}

pub(crate) fn serialize_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_str(&HEXLOWER.encode(bytes))
    } else {
        serializer.serialize_bytes(bytes)
    }
}

/// Takes either form whatever the format, because serde forgets the format inside a tagged enum.
pub(crate) fn deserialize_bytes<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    convert: fn(&[u8]) -> Option<T>,
) -> Result<T, D::Error> {
    struct Visitor<T>(fn(&[u8]) -> Option<T>);

    impl<T> de::Visitor<'_> for Visitor<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("bytes of the right length")
        }

        fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
            self.0(bytes).ok_or_else(|| E::invalid_length(bytes.len(), &self))
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.visit_bytes(&HEXLOWER.decode(text.as_bytes()).map_err(E::custom)?)
        }
    }

    deserializer.deserialize_any(Visitor(convert))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        kept: u8,
    }

    #[test]
    fn fields_from_a_newer_writer_are_skipped() {
        let newer = serde_json::json!({"added": [1, {"x": 2}], "kept": 7});
        assert_eq!(decode::<Old>(&encode(&newer)).unwrap(), Old { kept: 7 });
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
        let mut bytes = vec![0x81, 0xa1, b'x'];
        bytes.extend(std::iter::repeat_n(0x91, 1_000_000));
        assert!(decode::<Old>(&bytes).is_err());
    }
}

//! ed25519 keys, and statements signed with them.

use std::{cmp::Ordering, fmt, marker::PhantomData};

use data_encoding::HEXLOWER;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

use crate::{
    Blob, FORMAT_VERSION, LabId,
    encoding::{decode, deserialize_bytes, encode, serialize_bytes},
};

pub(crate) const SIGNATURE_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub [u8; 32]);

/// The order of the bytes, without a call to `memcmp` at each step of every look-up.
impl Ord for PublicKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let half = |key: &Self, at: usize| u128::from_be_bytes(key.0.as_chunks().0[at]);
        half(self, 0).cmp(&half(other, 0)).then_with(|| half(self, 1).cmp(&half(other, 1)))
    }
}

impl PartialOrd for PublicKey {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PublicKey {
    /// The first eight hexadecimal digits: enough for a person to tell keys apart.
    pub fn short(&self) -> String {
        HEXLOWER.encode(&self.0[..4])
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        bytes_from_hex(text).map(Self)
    }

    pub(crate) fn verifies(&self, purpose: &str, lab: LabId, payload: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) =
            (VerifyingKey::from_bytes(&self.0), ed25519_dalek::Signature::from_slice(signature))
        else {
            return false;
        };
        key.verify_strict(&signed_bytes(purpose, lab, payload), &signature).is_ok()
    }
}

#[derive(Clone)]
pub struct SecretKey(Box<SigningKey>);

impl SecretKey {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(Box::new(SigningKey::from_bytes(&seed)))
    }

    /// As a key file has it.
    pub fn from_hex(text: &str) -> Option<Self> {
        bytes_from_hex(text).map(Self::from_seed)
    }

    pub fn to_hex(&self) -> String {
        HEXLOWER.encode(&self.seed())
    }

    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(crate) fn sign(&self, purpose: &str, lab: LabId, payload: &[u8]) -> [u8; SIGNATURE_BYTES] {
        self.0.sign(&signed_bytes(purpose, lab, payload)).to_bytes()
    }
}

impl PartialEq for SecretKey {
    fn eq(&self, other: &Self) -> bool {
        self.public() == other.public()
    }
}

/// In either case, and however it was wrapped on its way.
fn bytes_from_hex(text: &str) -> Option<[u8; 32]> {
    let digits: String = text.split_whitespace().collect();
    data_encoding::HEXLOWER_PERMISSIVE.decode(digits.as_bytes()).ok()?.try_into().ok()
}

/// The prefix keeps a signature from being used for another purpose, format or lab.
fn signed_bytes(purpose: &str, lab: LabId, payload: &[u8]) -> Vec<u8> {
    [b"gpushare ", purpose.as_bytes(), b"\0", &FORMAT_VERSION.to_be_bytes(), &lab.0.0, payload].concat()
}

/// A statement that can be signed and handed on.
pub trait Signable: Serialize + DeserializeOwned {
    const PURPOSE: &'static str;
}

/// A statement with its signature, kept as the signer encoded it so that anyone can relay it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Signed<T> {
    payload: Blob,
    signature: Blob,
    #[serde(skip)]
    statement: PhantomData<T>,
}

impl<T: Signable> Signed<T> {
    pub fn new(statement: &T, key: &SecretKey, lab: LabId) -> Self {
        let payload = encode(statement);
        let signature = key.sign(T::PURPOSE, lab, &payload)[..].into();
        Self { payload: payload.into(), signature, statement: PhantomData }
    }

    /// The statement, if `signer` made it for this lab.
    pub fn verify(&self, signer: PublicKey, lab: LabId) -> Option<T> {
        signer.verifies(T::PURPOSE, lab, &self.payload, &self.signature).then(|| self.unverified()).flatten()
    }

    /// What the statement claims, for finding its signer or when the signer handed it over itself.
    pub fn unverified(&self) -> Option<T> {
        decode(&self.payload).ok()
    }

    pub fn encoded_len(&self) -> usize {
        self.payload.len() + self.signature.len()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        HEXLOWER.encode_write(&self.0, f)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "secret of {:?}", self.public())
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_bytes(&self.0, serializer)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bytes(deserializer, |bytes| bytes.try_into().ok().map(Self))
    }
}

impl Serialize for SecretKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_bytes(&self.seed(), serializer)
    }
}

impl<'de> Deserialize<'de> for SecretKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_bytes(deserializer, |bytes| bytes.try_into().ok().map(Self::from_seed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Claim(u8);
    impl Signable for Claim {
        const PURPOSE: &'static str = "claim";
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Lookalike(u8);
    impl Signable for Lookalike {
        const PURPOSE: &'static str = "lookalike";
    }

    #[test]
    fn a_signature_holds_for_one_signer_lab_and_purpose() {
        let (key, other) = (SecretKey::from_seed([1; 32]), SecretKey::from_seed([2; 32]));
        let lab = LabId(key.public());
        let signed = Signed::new(&Claim(7), &key, lab);
        assert_eq!(signed.verify(key.public(), lab), Some(Claim(7)));
        assert_eq!(signed.verify(other.public(), lab), None);
        assert_eq!(signed.verify(key.public(), LabId(other.public())), None);
        let reused: Signed<Lookalike> = decode(&encode(&signed)).unwrap();
        assert_eq!(reused.verify(key.public(), lab), None);
    }
}

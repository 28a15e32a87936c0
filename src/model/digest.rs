//! SHA-256 digests, kept as the hexadecimal text that files and people use.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// The text is inline, since checking one object visits the digests of thousands of headers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest([u8; 64]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    /// Digests a sequence so that moving a boundary between parts changes the result.
    pub fn of_parts<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self::finish(hasher)
    }

    pub fn finish(hasher: Sha256) -> Self {
        let mut text = [0; 64];
        hex::encode_to_slice(hasher.finalize(), &mut text).expect("32 bytes are 64 digits");
        Self(text)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let digits = <[u8; 64]>::try_from(text.as_bytes()).ok()?;
        digits.iter().all(u8::is_ascii_hexdigit).then(|| Self(digits.map(|digit| digit.to_ascii_lowercase())))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a digest is hexadecimal")
    }

    pub fn bytes(&self) -> Vec<u8> {
        hex::decode(self.0).expect("a digest is hexadecimal")
    }

    /// Enough of the digest to name a folder.
    pub fn short(&self) -> &str {
        &self.as_str()[..16]
    }
}

/// Digests are used as file names, so text that is not a digest is refused when it is read.
impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("this is not a SHA-256 digest")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Digest").field(&self.as_str()).finish()
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

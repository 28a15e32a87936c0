//! A wheel's `RECORD`: the digest and size of every other file in it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::digest::DynDigest;
use sha2::{Sha256, Sha384, Sha512};

/// The rows that no file has been checked against yet.
pub struct Manifest(BTreeMap<String, Row>);

#[derive(PartialEq)]
pub struct Row {
    hash: String,
    size: String,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text);
        let rows = reader.deserialize().map(|row| row.map(|(path, hash, size)| (path, Row { hash, size })));
        let mut record = BTreeMap::new();
        for row in rows {
            let (path, row): (String, _) = row.map_err(|error| format!("RECORD cannot be read: {error}"))?;
            if record.get(&path).is_some_and(|earlier| *earlier != row) {
                return Err(format!("RECORD has two different rows for {path}"));
            }
            record.insert(path, row);
        }
        Ok(Self(record))
    }

    pub fn take(&mut self, path: &str) -> Option<Row> {
        self.0.remove(path)
    }

    pub fn into_rest(self) -> impl Iterator<Item = String> {
        self.0.into_keys().filter(|path| !path.ends_with('/'))
    }
}

/// The text of a `RECORD` at `own_path`, from each file's path, SHA-256 digest and size.
pub fn write<'a>(files: impl Iterator<Item = (&'a str, &'a [u8], u64)>, own_path: &str) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (path, digest, size) in files {
        writer.write_record([path, &format!("sha256={}", URL_SAFE_NO_PAD.encode(digest)), &size.to_string()])?;
    }
    writer.write_record([own_path, "", ""])?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

impl Row {
    /// `None` for no digest, or one that is too weak to be allowed.
    pub fn hasher(&self) -> Option<Box<dyn DynDigest>> {
        match self.hash.split_once('=')?.0 {
            "sha256" => Some(Box::new(Sha256::default())),
            "sha384" => Some(Box::new(Sha384::default())),
            "sha512" => Some(Box::new(Sha512::default())),
            _ => None,
        }
    }

    pub fn agrees(&self, digest: &[u8], size: u64) -> bool {
        let written = self.hash.split_once('=').map(|(_, digest)| digest.trim_end_matches('='));
        written == Some(&URL_SAFE_NO_PAD.encode(digest)) && (self.size.is_empty() || self.size.parse() == Ok(size))
    }
}

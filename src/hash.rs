//! Checksums. They are stored in users' files and ledgers, so they must never change.

use sha2::{Digest, Sha256};

/// SHA-256, in hex.
pub fn of(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

/// A checksum of several parts, in which the boundaries between parts count too.
#[derive(Default, Clone)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    pub fn finish(&self) -> String {
        hex(&self.0.clone().finalize())
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

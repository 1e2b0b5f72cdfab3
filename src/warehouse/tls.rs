//! What the TLS of Postgres and of Trino have in common.

use std::fmt::Display;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{Error, Result};

/// rustls would rather have aws-lc, for its post-quantum algorithms; that takes minutes to build.
#[allow(deprecated)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unreadable(path, cause))?;
    if found.is_empty() { Err(unreadable(path, "it holds no certificate")) } else { Ok(found) }
}

pub fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::failed(format!("cannot use {} for TLS: {cause}", path.display()))
        .hint("name a PEM file without a passphrase in profiles.yml")
}

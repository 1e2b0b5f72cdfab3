//! How much of the server's certificate each of libpq's `sslmode`s checks.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::{in_home, setting};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::warehouse::tls::{certificates, crypto_provider, unreadable};

pub fn connector(project: &Project, mode: &str) -> Result<MakeRustlsConnect> {
    let file = |key, variable, default: &str| {
        let named = setting(project, &[key], variable).map(|path| project.cwd.join(path));
        named.or_else(|| in_home(project, &format!(".postgresql/{default}")))
    };
    let must_verify = mode.starts_with("verify");
    let trusts_system =
        setting(project, &["sslrootcert"], "PGSSLROOTCERT").as_deref() == Some("system");
    let roots = match file("sslrootcert", "PGSSLROOTCERT", "root.crt") {
        _ if mode == "disable" => None,
        _ if trusts_system => Some(rustls_native_certs::load_native_certs().certs),
        // libpq checks the issuer in every mode, if there is a file to check it with.
        Some(path) if must_verify || path.is_file() => Some(certificates(&path)?),
        None if must_verify => {
            return Err(Error::failed(format!("sslmode {mode} needs a root certificate"))
                .hint("set sslrootcert in profiles.yml to its file, or to `system`"));
        }
        _ => None,
    };
    let provider = crypto_provider();
    let verifier = Verifier {
        roots,
        checks_name: mode == "verify-full" || trusts_system,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::failed(cause.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let certificate = file("sslcert", "PGSSLCERT", "postgresql.crt").filter(|path| path.is_file());
    let config = match certificate.zip(file("sslkey", "PGSSLKEY", "postgresql.key")) {
        Some((certificate, key)) => builder
            .with_client_auth_cert(certificates(&certificate)?, private_key(&key)?)
            .map_err(|cause| unreadable(&key, cause))?,
        None => builder.with_no_client_auth(),
    };
    Ok(MakeRustlsConnect::new(config))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).map_err(|cause| unreadable(path, cause))
}

#[derive(Debug)]
struct Verifier {
    /// None: encrypt, but trust anyone.
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate is often its own root, which rustls would refuse.
            if !roots.contains(certificate) {
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(roots.iter().cloned());
                let all = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &store,
                    intermediates,
                    now,
                    all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

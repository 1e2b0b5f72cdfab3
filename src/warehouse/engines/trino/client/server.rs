//! Where a Trino is, and how to trust it.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::headers::{Family, Headers, authorization};
use crate::error::{Error, Result};
use crate::project::{Project, Target};
use crate::warehouse::tls::{certificates, crypto_provider};

pub fn speaks_login(target: &Target) -> bool {
    matches!(target.text(&["method"]).as_deref(), None | Some("none" | "ldap" | "jwt"))
}

#[derive(Clone)]
pub struct Server {
    pub(super) agent: Agent,
    pub(super) address: String,
    pub(super) headers: Headers,
    pub(super) retries: u32,
}

impl Server {
    /// Tests the login, and learns which family of headers the server reads.
    pub fn reach(project: &Project, family: Family) -> Result<Self> {
        let target = &project.target;
        project.log.hide(authorization(target).into_iter().collect());
        let address = address(target)?;
        let config = Agent::config_builder()
            .http_status_as_error(false)
            // ureq will not send a POST again, so `send` follows redirects itself.
            .max_redirects(0)
            .user_agent(concat!("backstitch/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(Duration::from_secs(10)))
            // The server answers a poll within seconds, however long the query runs.
            .timeout_per_call(Some(Duration::from_secs(120)))
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .tls_config(tls(project, &address)?);
        let retries = target.text(&["retries"]).and_then(|text| text.parse().ok());
        let mut server = Server {
            agent: config.build().new_agent(),
            headers: Headers::new(target, family),
            retries: retries.unwrap_or(5),
            address,
        };
        // An old Presto starts a statement at once, so there it may as well end.
        let runs = family == Family::Presto || server.headers.has_settings();
        let mut greeting = server.session().greet(runs);
        let missed_the_user = |words: &str| {
            words.starts_with("HTTP 400")
                || (words.starts_with("HTTP 401") && words.contains("-User"))
        };
        if greeting.as_ref().is_err_and(|error| missed_the_user(&error.message)) {
            let family = &mut server.headers.family;
            *family = if *family == Family::Trino { Family::Presto } else { Family::Trino };
            greeting = server.session().greet(true).or(greeting);
        }
        let Err(error) = greeting else { return Ok(server) };
        let hint = match &error.message {
            words if words.contains("certificate") => {
                "dbt-trino checks no certificate unless told to, and Backstitch does: \
                 set `cert` to the file of its authority, or to `false`,"
            }
            words if words.starts_with("HTTP 40") => "check the user, method and password or token",
            words if words.contains("ession property") => "check session_properties",
            _ => "check that the server is up, and the host, port and http_scheme",
        };
        Err(Error::failed(format!("cannot connect to Trino at {}", server.address))
            .note(error.message)
            .hint(format!("{hint} in profiles.yml")))
    }
}

fn address(target: &Target) -> Result<String> {
    let host = target
        .text(&["host"])
        .ok_or_else(|| Error::failed("the target has no `host`").hint("add one in profiles.yml"))?;
    let (scheme, host) = match host.split_once("://") {
        Some((scheme, host)) => (Some(scheme.to_owned()), host.trim_end_matches('/')),
        None => (target.text(&["http_scheme"]), host.as_str()),
    };
    // As in dbt-trino, a password or token is never sent in the clear.
    let is_secure = authorization(target).is_some() || scheme.as_deref() == Some("https");
    let (scheme, usual_port) = if is_secure { ("https", "443") } else { ("http", "8080") };
    let port = target.text(&["port"]).unwrap_or(usual_port.into());
    Ok(match host.matches(':').count() {
        0 => format!("{scheme}://{host}:{port}"),
        1 => format!("{scheme}://{host}"),
        _ => format!("{scheme}://[{}]:{port}", host.trim_matches(['[', ']'])),
    })
}

fn tls(project: &Project, address: &str) -> Result<TlsConfig> {
    let provider = Arc::new(crypto_provider());
    let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let cert = project.target.text(&["cert"]);
    let is = |word| cert.as_ref().is_some_and(|cert| cert.eq_ignore_ascii_case(word));
    if is("false") || !address.starts_with("https") {
        return Ok(config.disable_verification(is("false")).build());
    }
    let file = cert.as_ref().filter(|_| !is("true")).or(project.env.get("REQUESTS_CA_BUNDLE"));
    let roots = match file {
        Some(path) => certificates(&project.cwd.join(path))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    let roots =
        if roots.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&roots) };
    Ok(config.root_certs(roots).build())
}

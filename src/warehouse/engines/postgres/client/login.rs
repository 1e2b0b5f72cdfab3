//! Opening a session as dbt-postgres and libpq would.

use std::error::Error as _;
use std::time::Duration;

use postgres::config::SslMode;
use postgres::error::SqlState;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::{in_home, setting};
use super::tls;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::sql::literal;
use crate::warehouse::Access;

fn password(project: &Project) -> Option<String> {
    setting(project, &["password", "pass"], "PGPASSWORD")
}

/// Password files, service files and Kerberos are left to libpq, behind the bridge.
pub fn speaks_login(project: &Project) -> bool {
    let is_set = |name: &&str| project.env.contains_key(*name);
    let has_another_way =
        in_home(project, ".pgpass").is_some() || ["PGPASSFILE", "KRB5CCNAME"].iter().any(is_set);
    !is_set(&"PGSERVICE") && (password(project).is_some() || !has_another_way)
}

pub fn connect(project: &Project, access: Access) -> Result<(Client, MakeRustlsConnect)> {
    let host = setting(project, &["host"], "PGHOST").unwrap_or("localhost".into());
    let port = number(project, "port")?.unwrap_or(5432);
    let mode = setting(project, &["sslmode"], "PGSSLMODE").unwrap_or("prefer".into());
    let (first, second) = match mode.as_str() {
        // libpq never uses TLS on a Unix socket.
        _ if host.starts_with('/') => (SslMode::Disable, None),
        "disable" => (SslMode::Disable, None),
        "allow" => (SslMode::Disable, Some(SslMode::Require)),
        "prefer" => (SslMode::Prefer, Some(SslMode::Disable)),
        "require" | "verify-ca" | "verify-full" => (SslMode::Require, None),
        _ => {
            return Err(Error::failed(format!("`{mode}` is not an sslmode"))
                .hint("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    let tls = tls::connector(project, &mode)?;
    let mut config = config(project, &host, port)?;
    let mut attempt = |mode| config.ssl_mode(mode).connect(tls.clone());
    let failed = |error: postgres::Error| {
        let hint = match words(&error) {
            _ if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => {
                "end other sessions, or use fewer --threads, or `threads`"
            }
            words if words.contains("certificate") => "check sslmode, sslrootcert and host",
            _ if error.as_db_error().is_some() => "check the user, password, role and database",
            _ => "check that the server is up, and the host and port",
        };
        Error::failed(format!("cannot connect to Postgres at {host}:{port}"))
            .note(words(&error))
            .hint(format!("{hint} in profiles.yml"))
    };
    let mut client = attempt(first)
        .or_else(|error| match second.filter(|_| depends_on_tls(&error)) {
            // libpq would encrypt this session, so we must not go on in the clear.
            Some(SslMode::Disable) if is_odd_certificate(&words(&error)) => Err(error),
            Some(SslMode::Require) => attempt(SslMode::Require)
                .map_err(|later| if is_odd_certificate(&words(&later)) { later } else { error }),
            Some(mode) => attempt(mode).map_err(|_| error),
            None => Err(error),
        })
        .map_err(failed)?;
    client.batch_execute(&preamble(project, access)).map_err(failed)?;
    if access == Access::Write {
        // Ends the statement of a killed client, which frees its locks. Not every server has it.
        let _ = client.batch_execute("set client_connection_check_interval = 1000");
    }
    Ok((client, tls))
}

/// Whether libpq may take a certificate that we could not: it reads X.509 v1, and finds the
/// host's name in the common name too.
pub fn is_for_libpq(error: &Error) -> bool {
    error.notes.iter().any(|note| is_odd_certificate(note))
}

fn is_odd_certificate(words: &str) -> bool {
    words.contains("invalid peer certificate") && !words.contains("UnknownIssuer")
}

/// The handshake failed, or `pg_hba.conf` has no line for this kind of connection.
fn depends_on_tls(error: &postgres::Error) -> bool {
    error.code().is_some_and(|code| code.code() == "28000") || error.to_string().contains("TLS")
}

fn config(project: &Project, host: &str, port: u16) -> Result<Config> {
    let mut config = Config::new();
    for host in host.split(',') {
        config.host(host.trim());
    }
    config.port(port).application_name("backstitch");
    setting(project, &["user"], "PGUSER").map(|user| config.user(&user));
    setting(project, &["database", "dbname"], "PGDATABASE").map(|name| config.dbname(&name));
    setting(project, &[], "PGOPTIONS").map(|options| config.options(&options));
    password(project).map(|password| config.password(password));
    let seconds = |count: u16| Duration::from_secs(count.into());
    let timeout = number(project, "connect_timeout")?.unwrap_or(10);
    if timeout > 0 {
        config.connect_timeout(seconds(timeout));
    }
    // A chunk can be silent for longer than a firewall remembers a connection.
    let idle = number(project, "keepalives_idle")?.filter(|idle| *idle > 0).unwrap_or(60);
    config.keepalives_idle(seconds(idle)).keepalives_interval(seconds(10));
    Ok(config)
}

fn preamble(project: &Project, access: Access) -> String {
    let set =
        |name, value: String| format!("select set_config('{name}', {}, false)", literal(&value));
    let own = |key| project.target.text(&[key]).filter(|text| !text.is_empty());
    let statements = [
        Some("set datestyle = 'ISO'; set standard_conforming_strings = on".to_owned()),
        // dbt sends the role as SQL, so that it folds unless the profile quotes it.
        own("role").map(|role| format!("set role {role}")),
        own("search_path").map(|path| set("search_path", path)),
        setting(project, &[], "PGTZ").map(|zone| set("timezone", zone)),
        (access == Access::Read).then(|| "set default_transaction_read_only = on".to_owned()),
    ];
    statements.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn number(project: &Project, key: &str) -> Result<Option<u16>> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            Error::failed(format!("the target's `{key}` is `{text}`"))
                .hint("set it to a whole number up to 65535 in profiles.yml")
        })
    };
    project.target.text(&[key]).map(parse).transpose()
}

pub(super) fn words(error: &postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(db), _) => {
            let parts = [Some(db.message()), db.detail(), db.hint()];
            parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

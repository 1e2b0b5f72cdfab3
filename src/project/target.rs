//! One output of a profile, and its secrets.

use std::path::PathBuf;

use super::env::Env;
use super::yaml::Yaml;

pub(super) const PROFILES_FILE: &str = "profiles.yml";

/// One output of a profile. It has no `Debug`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Target {
    pub profiles_dir: PathBuf,
    pub profile: String,
    pub name: String,
    /// The adapter's `type`, such as `postgres`.
    pub adapter: String,
    /// Every key of the output, rendered.
    pub config: Yaml,
}

impl Target {
    /// The first of `keys` that is set, as text. dbt has two spellings for some.
    pub fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.config.get(key).text())
    }

    pub fn threads(&self) -> usize {
        self.text(&["threads"]).and_then(|threads| threads.parse().ok()).unwrap_or(1)
    }

    /// Treasure Data takes its API key as the user name.
    pub fn is_treasure_data(&self) -> bool {
        let is_key = |user: String| {
            user.split_once('/')
                .is_some_and(|(id, key)| id.parse::<u64>().is_ok() && key.len() >= 20)
        };
        self.text(&["host"]).is_some_and(|host| host.contains("treasuredata"))
            || (matches!(self.adapter.as_str(), "trino" | "presto")
                && (matches!(
                    self.text(&["database", "catalog"]).as_deref(),
                    Some("td" | "td-presto")
                ) || self.text(&["user"]).is_some_and(is_key)))
    }

    /// Text that must never be shown or stored.
    pub fn secrets(&self, env: &Env) -> Vec<String> {
        let mut secrets = env_secrets(env);
        collect_secrets(&self.config, false, &mut secrets);
        if self.is_treasure_data() {
            secrets.extend(self.text(&["user"]));
        }
        secrets
    }
}

pub(super) fn env_secrets(env: &Env) -> Vec<String> {
    let is_secret = |name: &str| name.starts_with("DBT_ENV_SECRET") || name == "PGPASSWORD";
    env.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()).collect()
}

fn collect_secrets(value: &Yaml, is_secret: bool, secrets: &mut Vec<String>) {
    const WORDS: [&str; 7] =
        ["pass", "token", "secret", "private_key", "api_key", "access_key", "key_id"];
    match value {
        Yaml::Map(map) => {
            for (key, value) in map {
                let key = key.to_lowercase();
                let hidden = (is_secret && value.text().is_some())
                    || key == "http_headers"
                    || (key == "keyfile_json" && value.text().is_some())
                    || WORDS.iter().any(|word| key.contains(word));
                collect_secrets(value, hidden, secrets);
            }
        }
        // DuckDB's `secrets` is a list of maps, whose own keys say which values to hide.
        Yaml::List(items) => items.iter().for_each(|item| collect_secrets(item, false, secrets)),
        Yaml::Null | Yaml::Bool(_) => {}
        _ if is_secret => {
            // Python's errors show text with its backslashes and quotes escaped.
            let text = value.text().unwrap_or_default();
            let escaped = text.replace('\\', "\\\\").replace('\n', "\\n");
            secrets.extend([escaped.replace('\'', "\\'"), escaped, text]);
            secrets.dedup();
        }
        Yaml::Text(text) => secrets.extend(secrets_in_address(text)),
        _ => {}
    }
}

/// Passwords inside `scheme://user:password@host`, `md:db?motherduck_token=…` or `host=… password=…`.
fn secrets_in_address(text: &str) -> Vec<String> {
    let login =
        text.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
    let pairs = text.split(['?', '&', ' ', ';']).filter_map(|pair| pair.split_once('='));
    let named = pairs.filter(|(key, _)| key.contains("password") || key.contains("token"));
    login.into_iter().chain(named).map(|(_, secret)| secret.to_owned()).collect()
}

/// If dbt's `output` is an error about the profile, a summary of it. dbt quotes lines of the file,
/// other targets' too, and values in forms that masking would miss.
pub(super) fn error_without_values(output: &str) -> Option<String> {
    let after = |mark: &str| Some(output.split_once(mark)?.1.lines().next()?.trim());
    if output.contains("while trying to read your profiles.yml") {
        let line = after("Syntax error near line").map(|line| format!(", near line {line}"));
        return Some(format!("dbt cannot read {PROFILES_FILE}{}", line.unwrap_or_default()));
    }
    let (_, cause) = after("Credentials in profile ")?.split_once(" invalid: ")?;
    let expected = cause.rsplit_once(" is not of type ").map(|(_, wanted)| wanted);
    Some(match expected {
        _ if cause.ends_with("' is a required property") => format!("in {PROFILES_FILE}, {cause}"),
        Some(wanted) => {
            format!("a value in {PROFILES_FILE} is not of type {wanted}; text may need quotes")
        }
        None => format!("dbt does not accept this target of {PROFILES_FILE}; `dbt debug` says why"),
    })
}

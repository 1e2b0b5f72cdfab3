//! Keeps this machine and its secrets out of snapshots.

use std::path::Path;

use crate::project::{Node, Project, Yaml};

const MACHINE_VARS: [&str; 10] = [
    "HOME",
    "USER",
    "USERNAME",
    "USERPROFILE",
    "LOGNAME",
    "HOSTNAME",
    "COMPUTERNAME",
    "PWD",
    "PATH",
    "TMPDIR",
];
const SECRET_WORDS: [&str; 10] = [
    "PASS",
    "PASSWD",
    "PASSWORD",
    "PASSPHRASE",
    "TOKEN",
    "SECRET",
    "KEY",
    "APIKEY",
    "SALT",
    "CREDENTIALS",
];
/// The keys of a target that say how one person reaches it.
const LOGIN_KEYS: [&str; 8] =
    ["host", "port", "user", "role", "cert", "sslcert", "sslkey", "sslrootcert"];
/// A shorter secret, such as `postgres`, may also be a word of ordinary SQL.
const SHORTEST_SOUGHT_SECRET: usize = 12;

fn has_secret_name(name: &str) -> bool {
    name.to_uppercase().split('_').any(|word| SECRET_WORDS.contains(&word))
}

/// `project`, with placeholders where a render could read the machine or a secret.
pub fn anonymous(project: &Project) -> Project {
    let secrets = project.target.secrets(&project.env);
    let mut project = project.clone();
    for (name, value) in &mut project.env {
        let is_secret = has_secret_name(name) || (!value.is_empty() && secrets.contains(value));
        if is_secret || MACHINE_VARS.contains(&name.as_str()) {
            *value = format!("[{name}]");
        }
    }
    if let Yaml::Map(config) = &mut project.target.config {
        for (key, value) in config {
            let text = value.text().unwrap_or_default();
            if LOGIN_KEYS.contains(&key.as_str()) {
                *value = Yaml::Text(format!("[{key}]"));
            } else if key == "path" && (Path::new(&text).is_absolute() || !text.contains(':')) {
                // DuckDB names the database after the file.
                let file = Path::new(&text).file_name().unwrap_or_default();
                *value = Yaml::Text(file.to_string_lossy().into());
            }
        }
    }
    project
}

/// What dbt's parse has already written into names and configs can only be replaced in the text.
pub struct Scrubber {
    secrets: Vec<String>,
    /// Folders and a personal schema, with what stands for each.
    local: Vec<(String, String)>,
}

impl Scrubber {
    pub fn new(project: &Project) -> Self {
        let env = |names: [&str; 2]| names.iter().find_map(|name| project.env.get(*name));
        let named = project.env.iter().filter(|(name, _)| has_secret_name(name));
        let mut secrets = project.target.secrets(&project.env);
        secrets.extend(named.map(|(_, value)| value.clone()));
        secrets.retain(|secret| secret.len() >= SHORTEST_SOUGHT_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let root = project.file.root.to_string_lossy().into_owned();
        let folders = [(Some(&root), "[project]"), (env(["HOME", "USERPROFILE"]), "[HOME]")];
        let mut local: Vec<(String, String)> = folders
            .into_iter()
            .filter_map(|(folder, name)| Some((folder?.trim_end_matches('/').to_owned(), name)))
            .filter(|(folder, _)| !folder.is_empty())
            .map(|(folder, name)| (format!("'{folder}/"), format!("'{name}/")))
            .collect();
        let schema = project.target.text(&["schema", "dataset"]).unwrap_or_default();
        let login = env(["USER", "USERNAME"]).filter(|login| login.len() >= 3);
        if let Some(start) = login.and_then(|login| schema.strip_suffix(&format!("_{login}"))) {
            local.push((schema.clone(), format!("{start}_[USER]")));
        }
        Scrubber { secrets, local }
    }

    /// What `model` spells out itself is the same on every machine, and stays unless it is a secret.
    pub fn scrub(&self, text: &str, model: Option<&Node>) -> String {
        let is_spelled = |local: &str| model.is_some_and(|model| model.raw_code.contains(local));
        let secrets = self.secrets.iter().map(|secret| (secret, "*****"));
        let local = self.local.iter().filter(|(local, _)| !is_spelled(local));
        secrets
            .chain(local.map(|(local, placeholder)| (local, placeholder.as_str())))
            .fold(text.to_owned(), |text, (found, placeholder)| text.replace(found, placeholder))
    }
}

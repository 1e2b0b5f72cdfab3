//! Finds the chosen target in `profiles.yml`, and renders it.

use std::path::{Path, PathBuf};

use super::env::dbt_setting;
use super::file::ProjectFile;
use super::settings::Settings;
use super::target::{PROFILES_FILE, Target};
use super::yaml::Yaml;
use super::{ProjectOptions, read_text};
use crate::error::{Error, Result};

pub fn read_target(
    project: &ProjectFile,
    options: &ProjectOptions,
    settings: &Settings,
) -> Result<Target> {
    let ProjectOptions { env, .. } = options;
    let profiles_dir = find_dir(project, options)?;
    let path = profiles_dir.join(PROFILES_FILE);
    let profiles = Yaml::parse(PROFILES_FILE, &read_text(&path)?)?;
    let asked =
        |flag: &Option<String>, name| flag.clone().or(dbt_setting(env, name).map(str::to_owned));

    let profile = asked(&options.profile, "PROFILE")
        .or(project.yaml.get("profile").text())
        .ok_or_else(|| {
            Error::failed("dbt_project.yml names no `profile`")
                .hint("add one there, or pass --profile")
        })?;
    let entry =
        choose(&profiles, &profile, &format!("{} has no profile", path.display()), "--profile")?;
    let name = match asked(&options.target, "TARGET") {
        Some(name) => name,
        None => settings
            .render_profile(entry.get("target"), &format!("{PROFILES_FILE}: {profile}.target"))?
            .text()
            .unwrap_or("default".into()),
    };
    let output = choose(
        entry.get("outputs"),
        &name,
        &format!("the profile `{profile}` has no target"),
        "--target",
    )?;
    let place = format!("{PROFILES_FILE}: {profile}.outputs.{name}");
    // YAML reads an unquoted `{a}` or `[a]` as a collection, which errors would go on to quote.
    if let Some(key) = ["password", "pass", "token"]
        .into_iter()
        .find(|key| matches!(output.get(key), Yaml::List(_) | Yaml::Map(_)))
    {
        return Err(Error::failed(format!("{place}.{key} is not text")).hint("put it in quotes"));
    }
    let config = settings.render_profile(output, &place)?;
    let adapter = config.get("type").text();
    let adapter = adapter.ok_or_else(|| {
        Error::failed(format!("{place} has no `type`")).hint("add one, such as `type: postgres`")
    })?;
    Ok(Target { profiles_dir, profile, name, adapter, config })
}

fn find_dir(project: &ProjectFile, options: &ProjectOptions) -> Result<PathBuf> {
    let ProjectOptions { cwd, env, .. } = options;
    let places =
        match options.profiles_dir.as_deref().or(dbt_setting(env, "PROFILES_DIR").map(Path::new)) {
            Some(dir) => vec![cwd.join(dir)],
            None => {
                let home = env
                    .get("HOME")
                    .or(env.get("USERPROFILE"))
                    .map(|home| Path::new(home).join(".dbt"));
                let mut places: Vec<_> = [cwd.clone()].into_iter().chain(home).collect();
                // dbt would give up here; a project's own file is the only thing that can be meant.
                places.extend(Some(project.root.clone()).filter(|root| root != cwd));
                places
            }
        };
    places.iter().find(|dir| dir.join(PROFILES_FILE).is_file()).cloned().ok_or_else(|| {
        let places: Vec<_> = places.iter().map(|dir| dir.display().to_string()).collect();
        Error::failed(format!("no {PROFILES_FILE} in {}", places.join(" or ")))
            .hint("pass --profiles-dir, or write one with `dbt init`")
    })
}

fn choose<'a>(among: &'a Yaml, name: &str, lacks: &str, flag: &str) -> Result<&'a Yaml> {
    let known = || {
        among
            .as_map()
            .into_iter()
            .flat_map(|map| map.keys())
            .map(String::as_str)
            .collect::<Vec<_>>()
    };
    Some(among.get(name)).filter(|found| found.as_map().is_some()).ok_or_else(|| {
        Error::failed(format!("{lacks} `{name}`")).hint(match known()[..] {
            [] => format!("add it to {PROFILES_FILE}"),
            ref known => {
                format!(
                    "add it to {PROFILES_FILE}, or pass {flag} with one of: {}",
                    known.join(", ")
                )
            }
        })
    })
}

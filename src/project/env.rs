//! The environment variables that a command was started with.

use std::collections::BTreeMap;

/// Environment variables, read once at the edge.
pub type Env = BTreeMap<String, String>;

/// A setting that dbt takes from the environment, under its new name or its old one.
pub(super) fn dbt_setting<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    let set = |prefix| env.get(&format!("{prefix}{name}")).filter(|value| !value.is_empty());
    set("DBT_ENGINE_").or(set("DBT_")).map(String::as_str)
}

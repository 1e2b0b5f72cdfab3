//! How dbt was started: `target`, `flags` and `invocation_args_dict`.

use std::path::Path;

use super::Setup;
use super::adapter_kind::AdapterKind;
use crate::project::Yaml;
use crate::render::python::{
    Args, Py, Res, Value, as_object, as_str, json, module, none, object, record, unsupported,
};
use crate::words::is_listed;

/// The keys that each adapter shows. None is a secret, but for a Treasure Data user name.
fn shown_keys(adapter: AdapterKind) -> &'static str {
    match adapter {
        AdapterKind::DuckDb => {
            "database schema path config_options extensions settings external_root \
            use_credential_provider attach filesystems plugins disable_transactions"
        }
        AdapterKind::Postgres => {
            "host port user database schema connect_timeout role search_path \
            keepalives_idle sslmode sslcert sslkey sslrootcert application_name retries dbname"
        }
        AdapterKind::Trino => {
            "host port user database schema cert prepared_statements_enabled catalog"
        }
        AdapterKind::Athena => "database schema region_name work_group s3_staging_dir s3_data_dir",
        AdapterKind::BigQuery => "database schema project dataset location method",
        AdapterKind::Databricks => "database schema catalog host http_path",
        AdapterKind::Snowflake => "database schema account user warehouse role query_tag",
        AdapterKind::Redshift => "host port user database schema dbname cluster_id role",
        AdapterKind::Other => "database schema",
    }
}

pub fn target(setup: &Setup) -> Res {
    let target = &setup.target;
    let set = |keys: &[&str]| {
        keys.iter().map(|key| target.config.get(key)).find(|value| **value != Yaml::Null)
    };
    let value = |key: &str| -> Res {
        let written = match key {
            "database" | "dbname" | "catalog" | "project" => {
                set(&["database", "dbname", "catalog", "project"])
            }
            "schema" | "dataset" => set(&["schema", "dataset"]),
            "type" => return Ok(target.adapter.as_str().into()),
            "name" | "target_name" => return Ok(target.name.as_str().into()),
            "profile_name" => return Ok(target.profile.as_str().into()),
            _ => set(&[key]),
        };
        Ok(match (key, written) {
            ("attach" | "plugins" | "extensions", Some(_)) => module("target", |_| None),
            (_, Some(written)) => json::from_yaml(written)?,
            ("database", _) if setup.adapter == AdapterKind::DuckDb => {
                duckdb_name(&target.text(&["path"]).unwrap_or_default())?.into()
            }
            ("schema", _) => "main".into(),
            ("path", _) => ":memory:".into(),
            ("external_root", _) => ".".into(),
            ("application_name", _) => "dbt".into(),
            ("threads" | "retries", _) => 1.into(),
            ("connect_timeout", _) => 10.into(),
            ("keepalives_idle", _) => 0.into(),
            ("disable_transactions", _) => false.into(),
            ("prepared_statements_enabled", _) => true.into(),
            _ => none(),
        })
    };
    let keys = shown_keys(setup.adapter).split_whitespace().chain([
        "type",
        "threads",
        "name",
        "target_name",
        "profile_name",
    ]);
    let known = record(keys.map(|key| Ok((key, value(key)?))).collect::<Res<Vec<_>>>()?);
    // Other keys come and go with the adapter's version, and only those of the profile may be set.
    Ok(object(PartlyKnown { name: "target", known, absent: absent_from_target(setup.adapter) }))
}

/// Keys that portable packages try, and these three adapters never have.
fn absent_from_target(adapter: AdapterKind) -> &'static str {
    match adapter {
        AdapterKind::DuckDb => {
            "project dataset warehouse account location catalog dbname role user host password"
        }
        AdapterKind::Postgres => "project dataset warehouse account location catalog path password",
        AdapterKind::Trino => {
            "project dataset warehouse account location dbname path role password"
        }
        _ => "",
    }
}

fn duckdb_name(path: &str) -> Res<String> {
    match Path::new(path).file_stem() {
        _ if path.is_empty() || path == ":memory:" => Ok("memory".into()),
        Some(stem) if !path.contains([':', '?']) => Ok(stem.to_string_lossy().into()),
        _ => Err(unsupported("`target` for this DuckDB path")),
    }
}

pub fn flags(command: &'static str, full_refresh: bool) -> Value {
    module("flags", move |name| match name {
        "WHICH" => Some(command.into()),
        "FULL_REFRESH" => Some(full_refresh.into()),
        "EMPTY" => Some(false.into()),
        "STORE_FAILURES" => Some(none()),
        // A test that has a header is left to dbt, so for the rest it makes no difference.
        "REQUIRE_SQL_HEADER_IN_TEST_CONFIGS" if command == "test" => Some(false.into()),
        _ => None,
    })
}

pub fn invocation_args(command: &str, full_refresh: bool) -> Value {
    let always = [("which", command.into()), ("empty", false.into())];
    let if_set = full_refresh.then(|| ("full_refresh", true.into()));
    object(PartlyKnown {
        name: "invocation_args_dict",
        known: record(always.into_iter().chain(if_set)),
        absent: "full_refresh sample event_time_start event_time_end",
    })
}

/// A dict of which we know some keys, and some that it lacks.
struct PartlyKnown {
    name: &'static str,
    known: Value,
    absent: &'static str,
}

impl Py for PartlyKnown {
    fn kind(&self) -> &'static str {
        self.name
    }

    fn methods(&self) -> &'static str {
        "get"
    }

    fn invoke(&self, _name: &str, args: Args) -> Res {
        let ([key], [default]) = args.bind([""], [""])?;
        Ok(self.item(&key)?.or(default).unwrap_or_else(none))
    }

    fn attr(&self, name: &str) -> Res<Option<Value>> {
        self.item(&name.into())
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        match as_object(&self.known).map(|known| known.item(key)).transpose()?.flatten() {
            None if !is_listed(self.absent, as_str(key)?) => Err(self.lacks(as_str(key)?)),
            found => Ok(found),
        }
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        Ok(Some(self.item(item)?.is_some()))
    }
}

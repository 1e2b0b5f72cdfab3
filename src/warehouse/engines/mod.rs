//! One folder for each engine: how it spells SQL, swaps tables and reports errors. This is the one
//! place that knows them by their adapters' names.

mod athena;
mod bigquery;
mod databricks;
mod duckdb;
mod portable;
mod postgres;
mod profile;
mod redshift;
mod snowflake;
mod spark;
mod trino;

use self::profile::Profile;
use self::trino::client::Family;
use super::connector::{Bridged, Connector};
use super::{Dialect, Engine};
use crate::error::Result;
use crate::project::{Project, Target};

/// What we have for one dbt adapter.
struct Registration {
    dialect: &'static dyn Dialect,
    /// None if tables cannot be rebuilt beside themselves.
    engine: fn(&Target) -> Option<&'static dyn Engine>,
    connector: fn(&Target) -> Box<dyn Connector>,
    /// Turns the keys that only dbt 2 has into the Python adapter's. The bridge refuses those left over.
    from_dbt_2: fn(&mut Profile) -> Result<()>,
}

/// `name` is a profile's `type`.
fn adapter(name: &str) -> Registration {
    let bridged = |dialect| Registration {
        dialect,
        engine: |_| None,
        connector: |_| Box::new(Bridged { holds_a_file: false }),
        from_dbt_2: |_| Ok(()),
    };
    match name {
        "athena" => Registration {
            engine: |_| Some(&athena::Athena),
            connector: |_| Box::new(athena::Athena),
            ..bridged(&athena::Athena)
        },
        "bigquery" => Registration {
            dialect: &bigquery::BigQuery,
            engine: |_| Some(&bigquery::BigQuery),
            connector: |_| Box::new(bigquery::BigQuery),
            from_dbt_2: bigquery::profile::from_dbt_2,
        },
        "databricks" => Registration {
            engine: |_| Some(&databricks::Databricks),
            from_dbt_2: databricks::profile::from_dbt_2,
            ..bridged(&databricks::Databricks)
        },
        "duckdb" => Registration {
            engine: |_| Some(&duckdb::DuckDb),
            connector: |_| Box::new(Bridged { holds_a_file: true }),
            ..bridged(&duckdb::DuckDb)
        },
        "postgres" => Registration {
            engine: |_| Some(&postgres::Postgres),
            connector: |_| Box::<postgres::Client>::default(),
            ..bridged(&postgres::Postgres)
        },
        "presto" => Registration {
            engine: trino::engine_of,
            connector: |_| Box::new(trino::Client::new(Family::Presto)),
            ..bridged(&trino::TRINO)
        },
        "redshift" => Registration {
            dialect: &redshift::Redshift,
            engine: |_| Some(&redshift::Redshift),
            connector: |_| Box::new(redshift::Redshift),
            from_dbt_2: redshift::from_dbt_2,
        },
        "snowflake" => Registration {
            engine: |_| Some(&snowflake::Snowflake),
            from_dbt_2: snowflake::profile::from_dbt_2,
            ..bridged(&snowflake::Snowflake)
        },
        "spark" => Registration {
            connector: |target| Box::new(Bridged { holds_a_file: spark::is_local(target) }),
            ..bridged(&spark::Spark)
        },
        "trino" => Registration {
            engine: trino::engine_of,
            connector: |_| Box::new(trino::Client::new(Family::Trino)),
            ..bridged(&trino::TRINO)
        },
        _ => bridged(&portable::Portable),
    }
}

/// The SQL of the dbt adapter whose `type` is `name`.
pub fn dialect_of(name: &str) -> &'static dyn Dialect {
    adapter(name).dialect
}

/// None if tables cannot be rebuilt beside themselves on this target.
pub fn engine_of(target: &Target) -> Option<&'static dyn Engine> {
    (adapter(&target.adapter).engine)(target)
}

pub fn connector_of(target: &Target) -> Box<dyn Connector> {
    (adapter(&target.adapter).connector)(target)
}

/// The target's keys, as its Python adapter takes them.
pub fn adapter_profile(project: &Project) -> Result<Profile> {
    let mut profile = project.target.config.to_json().as_object().cloned().unwrap_or_default();
    if project.is_dbt_2() {
        (adapter(&project.target.adapter).from_dbt_2)(&mut profile)?;
    }
    Ok(profile)
}

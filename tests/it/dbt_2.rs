//! dbt 2 parses and compiles, and the adapter lives in another Python.

use std::path::Path;

use crate::support::{Lab, Output, need};

/// A microbatch model, and an incremental one that looks up columns, over the source `raw.events`.
pub fn write_models(lab: &Lab) {
    lab.write(
        "models/staged.sql",
        "{{ config(materialized='view', event_time='ts') }}
         select id, ts, amount from {{ source('raw', 'events') }}",
    );
    lab.write(
        "models/batched.sql",
        "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts',
                   batch_size='day', begin='2024-03-01') }}
         select id, ts, amount from {{ ref('staged') }}",
    );
    lab.write(
        "models/marked.sql",
        "{{ config(materialized='incremental', event_time='ts') }}
         select {{ adapter.get_columns_in_relation(ref('staged')) | map(attribute='quoted') | join(', ') }}
         from {{ ref('staged') }}
         {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}",
    );
}

/// Makes dbt 2 the lab's dbt, and returns the environment of the one that it had.
pub fn switch(lab: &mut Lab) -> Option<String> {
    let first = std::mem::replace(&mut lab.dbt, need("DBT_2")?.into());
    Some(first.ancestors().nth(2).map(Path::display)?.to_string())
}

pub fn backfill(lab: &Lab, more: &[&str]) -> Output {
    let command =
        ["backfill", "batched", "marked", "--period", "7d", "--today", "2024-03-20", "--yes"];
    lab.backstitch(&[&command, more].concat())
}

#[test]
#[ignore = "needs tests/run"]
fn backfills_on_duckdb() {
    let Some(mut lab) = Lab::duckdb() else { return };
    lab.write(
        "models/sources.yml",
        "version: 2\nsources: [{name: raw, schema: $schema, tables: [{name: events}]}]\n",
    );
    write_models(&lab);
    let Some(environment) = switch(&mut lab) else { return };
    // dbt 2 makes the file, as it could not read one that a newer DuckDB had made.
    lab.write("models/first.sql", "select 1 as id");
    lab.dbt(&["run", "--select", "first"]).ok();
    lab.execute(&["create table $schema.events as select id, id % 7 as amount,
         timestamp '2024-03-01' + to_hours(3 * id) as ts from range(120) as ids (id)"]);
    lab.dbt(&["run", "--select", "staged"]).ok();

    // With this key, DuckDB is opened through dbt-duckdb.
    lab.write_profile("extensions: []");
    let lacking = backfill(&lab, &[]);
    lacking.exits(2).says("cannot import dbt-duckdb").says("python3 -m venv").says("pip install");

    let built = backfill(&lab, &["--python", &environment]).ok();
    assert!(!built.stderr.contains("dbt renders"), "{}", built.stderr);
    lab.execute(&["insert into $schema.events values (120, 1, timestamp '2024-03-16')"]);
    lab.dbt(&["run", "--select", "marked"]).ok();
    let events = "select id, ts, amount from $schema.events";
    assert_eq!(lab.rows("select * from $schema.marked"), lab.rows(events));
    assert_eq!(
        lab.rows("select * from $schema.batched"),
        lab.rows(&format!("{events} where id < 120"))
    );
}

#[test]
#[ignore = "needs tests/run"]
fn the_demo_runs_on_dbt_2() {
    let (Some(lab), Some(dbt)) = (Lab::duckdb(), need("DBT_2")) else { return };
    let demo = lab.backstitch(&["demo", "--json", "--dbt", &dbt]);
    assert_eq!(demo.ok().json()["rows_equal_one_shot"], true);
}

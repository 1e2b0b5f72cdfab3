//! The staging overrides. Each table says which target built it, and `child` collects the answers.

use super::{Run, with_oldest_dbt};
use crate::on_engines;
use crate::support::{Engine, Lab};

on_engines!(parents_come_from_prod);

#[test]
#[ignore = "needs tests/run"]
fn parents_come_from_prod_on_the_oldest_dbt() {
    if let Some(lab) = with_oldest_dbt(Lab::duckdb()) {
        set_up(&lab);
        // This dbt wants one schema for a snapshot on all targets.
        let snapshot = lab.read("snapshots/history.sql");
        lab.write(
            "snapshots/history.sql",
            &snapshot.replace("config(", "config(target_schema='shop', "),
        );
        build_prod(&lab);
        unselected_parents(&lab, "");
    }
}

fn parents_come_from_prod(lab: Lab) {
    set_up(&lab);
    build_prod(&lab);
    unselected_parents(&lab, " unit_tested");
    selected_parents(&lab);
    if lab.engine == Engine::DuckDb {
        looking_copies_nothing(&lab);
        filters_survive(&lab);
    }
}

fn write_profile(lab: &Lab, targets: &[(&str, String)]) {
    let outputs: String =
        targets.iter().map(|(name, keys)| format!("    {name}: {{{keys}}}\n")).collect();
    lab.write("profiles.yml", &format!("lab:\n  target: {}\n  outputs:\n{outputs}", targets[0].0));
}

fn set_up(lab: &Lab) {
    lab.copy_fixture("staging");
    write_profile(lab, &["stg", "prod", "dev"].map(|name| (name, lab.target_keys())));
    lab.write("packages.yml", "packages: [{local: dbt_packages/extra}]\n");
    lab.write("dbt_packages/extra/dbt_project.yml", "name: extra\nversion: '1.0'\n");
    lab.write("dbt_packages/extra/models/packaged.sql", "select '{{ target.name }}' as built_on");
    lab.execute(&[
        "create schema $schema_raw",
        "create table $schema_raw.parent as select 'raw' as built_on",
        "create table $schema_raw.log as select 'raw' as built_on",
        "create schema stg_$schema",
        "create table stg_$schema.parent as select 'stale' as built_on",
        "create table stg_$schema.copied as select 'stale' as built_on",
        "create table stg_$schema.not_in_prod as select 'stg' as built_on",
    ]);
    lab.backstitch(&["vendor", "staging"]).ok();
    assert!(lab.read("dbt_project.yml").contains("# This comment must outlive"));
}

/// S6
fn build_prod(lab: &Lab) {
    Run::new(lab, "build -t prod --exclude child not_in_prod sibling", "").fails(&[]);
    assert_eq!(lab.rows("select * from $schema.settings"), ["0|aliased|no key|no node"]);
    assert_eq!(lab.rows("select * from $schema_$schema_marts.aliased"), ["prod"]);
}

/// The parents that `child` read from tables built on this target.
fn read_from(lab: &Lab, target: &str) -> String {
    lab.rows(&format!("select parent from stg_$schema.child where built_on = '{target}'")).join(" ")
}

/// S1, S3, S4, S5
fn unselected_parents(lab: &Lab, more: &str) {
    let output = Run::new(lab, &format!("build -s child sibling misled{more} --threads 4"), "")
        .fails(&[("misled", "misspelled has the stg_relation_strategy `clone`")])
        .says("child reads not_in_prod from staging, as prod has no");
    assert_eq!(output.stdout.matches("Copying").count(), 3, "{output}");
    assert_eq!(output.stdout.contains("PASS unit_tested::shouts"), !more.is_empty());
    assert_eq!(
        read_from(lab, "prod"),
        "copied in_marts latest packaged parent seed snapshot through_ephemeral v1"
    );
    assert_eq!(read_from(lab, "stg"), "not_in_prod");
    assert_eq!(read_from(lab, "raw"), "copied_source source");
    assert_eq!(lab.rows("select * from stg_$schema.copied"), ["prod"]);
    assert_eq!(lab.rows("select * from stg_$schema_raw.log"), ["raw"]);
    let compiled = lab.read("target/compiled/lab/models/sibling.sql");
    assert!(compiled.contains(&format!("\"stg_{}\".\"copied\"", lab.schema)), "{compiled}");
}

/// S2
fn selected_parents(lab: &Lab) {
    lab.write("seeds/labels.csv", "built_on\nstg\n");
    Run::new(lab, "build -s child parent in_marts versioned.v1 packaged labels history copied", "")
        .fails(&[]);
    assert_eq!(
        read_from(lab, "stg"),
        "copied in_marts not_in_prod packaged parent seed snapshot v1"
    );
    assert_eq!(read_from(lab, "prod"), "latest through_ephemeral");
    assert_eq!(read_from(lab, "raw"), "copied_source source");
    assert_eq!(lab.rows("select * from $schema.parent"), ["prod"]);
}

/// S1, S5. The test of `parent` passes only on staging's table.
fn looking_copies_nothing(lab: &Lab) {
    lab.execute(&["drop table stg_$schema.copied"]);
    lab.write(
        "macros/name_parent.sql",
        "{% macro name_parent() %}{{ ref('copied') }}{{ source('raw', 'log') }}{% endmacro %}",
    );
    for command in ["docs generate -s sibling", "test -s parent child", "run-operation name_parent"]
    {
        Run::new(lab, command, "").fails(&[]);
    }
    assert!(lab.try_sql(&["select * from stg_$schema.copied"]).is_err());

    // Our own renderer reads the same overrides.
    let rendered = lab.backstitch(&["render", "child", "--renderer", "native"]).ok().stdout;
    assert!(rendered.contains(r#""lab"."shop"."parent""#), "{rendered}");

    Run::new(lab, "compile -s child -t dev", "").fails(&[]);
    let compiled = lab.read("target/compiled/lab/models/child.sql");
    assert!(
        compiled.contains(r#""shop"."versioned_v1""#) && !compiled.contains("stg_"),
        "{compiled}"
    );
}

/// S4
fn filters_survive(lab: &Lab) {
    lab.execute(&["create table shop.visits as select date '2024-01-01' + 1 * i::int as day from range(5) r(i)"]);
    lab.write("models/visits.sql", "{{ config(event_time='day') }} select current_date as day");
    lab.write(
        "models/batched.sql",
        "{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
            batch_size='day', begin='2024-01-01') }} select * from {{ ref('visits') }}",
    );
    Run::new(lab, "run -s batched --event-time-start 2024-01-02 --event-time-end 2024-01-03", "")
        .fails(&[]);
    assert_eq!(lab.rows("select * from stg_shop.batched"), ["2024-01-02"]);
    Run::new(lab, "run -s child --empty", "").fails(&[]);
    assert_eq!(lab.rows("select count(*) from stg_shop.child"), ["0"]);
}

on_engines!(neither_a_foreign_key_nor_a_hook_reaches_prod: postgres);

fn neither_a_foreign_key_nor_a_hook_reaches_prod(lab: Lab) {
    write_profile(&lab, &[("stg", lab.target_keys())]);
    lab.backstitch(&["vendor", "staging"]).ok();
    lab.execute(&["create schema shop", "create table shop.accounts as select 1 as id"]);
    let config = "{{ config(materialized='table', contract={'enforced': true}) }}";
    for name in ["accounts", "plans"] {
        lab.write(&format!("models/{name}.sql"), &format!("{config} select 1 as id"));
    }
    let orders =
        "select a.id, p.id as plan from {{ ref('accounts') }} as a, {{ ref('plans') }} as p";
    lab.write("models/orders.sql", &format!("{config} {orders}"));
    let column = |name: &str, key: &str| {
        format!("{{name: {name}, data_type: int, constraints: [{{type: {key}}}]}}")
    };
    let to = |parent: &str| format!("foreign_key, to: \"ref('{parent}')\", to_columns: [id]");
    let id = column("id", "primary_key");
    lab.write(
        "models/schema.yml",
        &format!(
            "models: [{{name: accounts, columns: [{id}]}}, {{name: plans, columns: [{id}]}}, \
             {{name: orders, columns: [{}, {}]}}]",
            column("id", &to("accounts")),
            column("plan", &to("plans")),
        ),
    );
    Run::new(&lab, "run -s plans orders", "").fails(&[]);
    lab.write(
        "models/tidy.sql",
        "{{ config(post_hook=\"delete from {{ ref('accounts') }}\") }} select * from {{ ref('accounts') }}",
    );
    Run::new(&lab, "run -s tidy", "").fails(&[("tidy", "A hook of tidy writes to accounts")]);
    assert_eq!(lab.rows("select * from shop.accounts"), ["1"]);
    let keys = "select confrelid::regclass::text from pg_constraint where contype = 'f'";
    assert_eq!(lab.rows(keys), ["stg_shop.plans"]);
}

#[test]
#[ignore = "needs tests/run"]
fn vars_and_a_macro_say_where_prod_is() {
    let Some(lab) = Lab::duckdb() else { return };
    let attach = "attach: [{path: live.duckdb}]";
    write_profile(&lab, &[("ci", format!("{}, {attach}", lab.target_keys()))]);
    let live = lab.dir.join("live.duckdb");
    lab.execute(&[
        &format!("attach '{}'", live.display()),
        "create schema live.base; create table live.base.parent as select 'by var' as found",
        "create schema live.own; create table live.own.parent as select 'by macro' as found",
    ]);
    lab.write("models/parent.sql", "select 'staging' as found");
    lab.write(
        "models/child.sql",
        "{{ config(materialized='table') }} select * from {{ ref('parent') }}",
    );
    lab.backstitch(&["vendor", "staging"]).ok();
    let vars =
        "stg_target: ci, stg_schema_prefix: test_, stg_prod_database: live, stg_prod_schema: base";
    Run::new(&lab, "run -s child", vars).fails(&[]);
    assert_eq!(lab.rows("select * from test_shop.child"), ["by var"]);

    // With the naming by targets, a custom schema has its bare name in prod.
    lab.write("models/parent.sql", "{{ config(schema='own') }} select 'staging' as found");
    lab.backstitch(&["vendor", "staging", "--schemas-by-target", "--yes"]).ok();
    Run::new(&lab, "run -s child", vars).fails(&[]);
    assert_eq!(lab.rows("select * from test_shop.child"), ["by macro"]);

    lab.write("models/parent.sql", "select 'staging' as found");
    lab.write(
        "macros/schemas.sql",
        "{% macro generate_schema_name(custom, node) %}mine{% endmacro %}
         {% macro stg_prod_schema_name(node) %} own {% endmacro %}",
    );
    lab.backstitch(&["vendor", "staging"])
        .ok()
        .says("removed  macros/backstitch/generate_schema_name.sql");
    Run::new(&lab, "run -s child", vars).fails(&[]);
    assert_eq!(lab.rows("select * from mine.child"), ["by macro"]);
}

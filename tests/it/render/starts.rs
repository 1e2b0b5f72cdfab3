//! A command starts dbt once, however much of its work only dbt can do.
#![cfg(target_os = "linux")]

use super::count_dbt_starts;
use crate::support::{Lab, Output, is_soak};

/// Only dbt can render it.
const HARD: &str = "{% do toyaml([]) %}";

fn write_models(lab: &Lab, factor: u32) {
    let incremental = |name: &str, input: &str| {
        let sql = format!(
            "{{{{ config(materialized='incremental', unique_key='id', event_time='day',
                post_hook='{HARD} analyze {{{{ this }}}}') }}}}{HARD}
            select id, day, amount * {factor} as amount from {input}
            {{% if is_incremental() %}} where day >= (select max(day) from {{{{ this }}}}) {{% endif %}}"
        );
        lab.write(&format!("models/{name}.sql"), &sql);
    };
    incremental("parent", "{{ source('raw', 'sales') }}");
    incremental("child", "{{ ref('parent') }}");
    lab.write(
        "models/seen.sql",
        &format!("select {factor} as factor, * from {{{{ ref('child') }}}}"),
    );
}

#[test]
#[ignore = "needs tests/run"]
fn postgres() {
    let Some(mut lab) = Lab::postgres() else { return };
    lab.execute(&[
        "create schema $schema",
        "create table $schema.sales as
         select n as id, date '2024-01-01' + n as day, n as amount from generate_series(0, 9) as n",
    ]);
    lab.write(
        "models/sources.yml",
        "sources: [{name: raw, schema: $schema, tables: [{name: sales}]}]",
    );
    lab.write(
        "tests/is_positive.sql",
        &format!("{HARD} select * from {{{{ ref('child') }}}} where amount < 0"),
    );
    lab.write(
        "models/totals.sql",
        "{{ config(materialized='table') }}
         select day, sum(amount) as amount from {{ source('raw', 'sales') }} group by 1",
    );
    write_models(&lab, 1);
    lab.dbt(&["run"]).ok();
    lab.write("state/manifest.json", &lab.read("target/manifest.json"));
    count_dbt_starts(&mut lab, "");
    let starts_once = |line: &str| -> Output {
        lab.write("calls.log", "");
        let run = lab.backstitch(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(lab.read("calls.log").lines().count(), 1, "{run}");
        run
    };
    let require_child = |factor: u32| {
        let expected = format!("select id, day, amount * {factor} from $schema.sales");
        assert_eq!(lab.rows("select * from $schema.child"), lab.rows(&expected));
    };

    starts_once("convert totals --dry-run").ok();

    if is_soak() {
        write_models(&lab, 2);
        starts_once("plan --state state --out plan.json").ok();
        starts_once("apply --plan plan.json --backfill --yes").ok();
        require_child(4);

        lab.execute(&["update $schema.sales set amount = 50 where id = 3"]);
        starts_once("check parent+ --repair --yes").ok();
        require_child(4);
        starts_once("simulate parent --runs 2").ok();
    }

    lab.execute(&["update $schema.sales set amount = -1 where id = 4"]);
    starts_once("backfill parent+ --period 3d --yes").exits(1).says("is_positive");
}

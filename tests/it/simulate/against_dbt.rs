//! After each run, the sandbox has the table that dbt itself leaves.

use std::collections::BTreeMap;
use std::sync::Mutex;

use backstitch::backfill::Env;
use backstitch::backfill::simulate::{SimulateOptions, SimulatedRun, TrialKind, simulate};
use backstitch::project::Node;
use backstitch::warehouse::{Access, Connection, Interrupt, Warehouse};
use backstitch::window::{Clock, add_days};

use super::{model, set_up};
use crate::backfill::wire::{Silent, load};
use crate::on_engines;
use crate::support::{Engine, Lab};

const OVERLAP: &str = "select id, nullif(id % 4, 0) as part, paid_at, amount + count(*) over () as amount \
                       from $payments [[where paid_at >= $max(paid_at) - interval '1 day']]";
const WINDOW: &str = "select id, id % 4 as part, paid_at, amount + count(*) over () as amount \
                      from $payments where {{ append_diff_window('paid_at') }}";
const BATCH: &str = "select id, id % 4 as part, paid_at, amount from $payments";

/// Most are faulty, and `amount` depends on how many rows a run reads, so each run leaves its trace.
#[rustfmt::skip]
const MODELS: &[(&str, &str, &str)] = &[
    ("appends", "incremental_strategy='append', unique_key='id'", OVERLAP),
    ("by_default", "unique_key='id'", OVERLAP),
    ("deletes", "incremental_strategy='delete+insert', unique_key=['id', 'part'], incremental_predicates=['id % 5 > 0']", OVERLAP),
    ("merges", "incremental_strategy='merge', unique_key=['id', 'part'], incremental_predicates=['DBT_INTERNAL_DEST.id % 5 > 0']", OVERLAP),
    ("merges_in_part", "incremental_strategy='merge', unique_key='id', merge_exclude_columns=['amount']", OVERLAP),
    ("custom", "incremental_strategy='odd_only', post_hook='delete from {{ this }} where id % 9 = 0'", OVERLAP),
    ("batches", "incremental_strategy='microbatch', event_time='paid_at', batch_size='day', begin='2024-02-01'$key", BATCH),
    ("windows", "materialized='append_diff', event_time='paid_at', begin='2024-01-20', lookback=2", WINDOW),
    ("pair", "materialized='table', event_time='paid_at', begin='2024-01-20', lookback=2, \
              pre_hook='{{ pre_hook_append_diff_in_sql() }}', post_hook='{{ post_hook_append_diff_in_sql() }}'", WINDOW),
];

fn rows_of(table: &str) -> String {
    format!("select concat_ws('|', id, coalesce(part, -1), amount) from {table}")
}

fn each_run_leaves_the_table_that_dbt_does(lab: Lab) {
    set_up(&lab);
    lab.write(
        "macros/odd_only.sql",
        "{% macro get_incremental_odd_only_sql(given) %} insert into {{ given.target_relation }} \
         select * from {{ given.temp_relation }} where id % 2 = 1 {% endmacro %}",
    );
    let key = if lab.engine == Engine::Postgres { ", unique_key='id'" } else { "" };
    MODELS
        .iter()
        .for_each(|(name, config, sql)| model(&lab, name, &config.replace("$key", key), sql));

    let simulated = simulated_runs(&lab);
    lab.execute(&["create table $schema.all_payments as select * from $schema.payments"]);
    for (number, (run, _)) in simulated["appends"].iter().enumerate() {
        let (today, arrived) = (run.clock.date(), run.arrived_before.0.strftime("%F %T"));
        lab.execute(&[
            "delete from $schema.payments",
            &format!("insert into $schema.payments select * from $schema.all_payments where loaded_at < '{arrived}'"),
        ]);
        // dbt takes the batches of its own clock, which cannot be moved.
        let start = if number == 0 { "2024-02-01".into() } else { add_days(today, -1).to_string() };
        let (end, vars) =
            (add_days(today, 1).to_string(), format!("{{append_diff_today: '{today}'}}"));
        lab.dbt(&["run", "--vars", &vars, "--event-time-start", &start, "--event-time-end", &end])
            .ok();
        for (name, ..) in MODELS {
            let (own_run, rows) = &simulated[*name][number];
            assert_eq!(own_run, run);
            assert_eq!(
                *rows,
                lab.rows(&rows_of(&format!("$schema.{name}"))),
                "{name} after run {number}"
            );
        }
    }
}
on_engines!(each_run_leaves_the_table_that_dbt_does: duckdb, postgres);

/// By model: the first build and the five runs after it, each with the rows that it left.
fn simulated_runs(lab: &Lab) -> BTreeMap<String, Vec<(SimulatedRun, Vec<String>)>> {
    let (project, interrupt, seen) = (load(lab), Interrupt::default(), Mutex::new(BTreeMap::new()));
    let watch =
        |node: &Node, trial, run: &SimulatedRun, connection: &mut dyn Connection, table: &str| {
            let mut rows: Vec<String> =
                connection.query(&rows_of(table)).unwrap().texts().flatten().collect();
            rows.sort();
            let mut seen = seen.lock().unwrap();
            let runs: &mut Vec<_> = seen.entry(node.name.clone()).or_default();
            runs.extend((trial == TrialKind::LastDays && runs.len() < 6).then_some((*run, rows)));
        };
    let warehouse = Warehouse::new(&project, Access::Write);
    let clock = Clock { started: jiff::Timestamp::now(), pinned: None };
    let env = Env::new(&project, &warehouse, clock, &interrupt, &Silent);
    let options =
        SimulateOptions { runs: 3, after_each_run: Some(&watch), ..SimulateOptions::default() };
    let findings =
        simulate(&env, &project.manifest.models().collect::<Vec<_>>(), &options).unwrap();
    assert!(findings.iter().all(|finding| finding.reason.is_none()), "{findings:#?}");
    seen.into_inner().unwrap()
}

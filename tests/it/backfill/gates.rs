//! W7 and B13: the probe and the model's own tests.

use super::shop::{self, DAILY, assert_rows, backfill, model};
use crate::on_engines;
use crate::support::{Engine, Lab};

const DAY: &str = "cast(happened_at as date)";

fn w7_the_probe(lab: Lab) {
    shop::set_up(&lab);
    let running = format!(
        "select {DAY} as day, sum(count(*)) over (order by {DAY}) as so_far from $events where $window group by 1"
    );
    model(&lab, "running", "", &running);
    model(
        &lab,
        "monthly",
        "",
        "select cast(date_trunc('month', happened_at) as date) as day, count(*) as events from $events where $window group by 1",
    );
    model(
        &lab,
        "month_end",
        "",
        &format!(
            "select max({DAY}) as day, count(*) as events from $events where $window group by date_trunc('month', happened_at)"
        ),
    );
    let rolling = |before| {
        format!(
            "select * from (select {DAY} as day, sum(count(*)) over (order by {DAY} rows 2 preceding) as events from $events \
             where {{{{ append_diff_window('happened_at', before={before}) }}}} group by 1) as rolled \
             where {{{{ append_diff_window('day', type='date') }}}}"
        )
    };
    model(&lab, "rolling_short", "", &rolling(1));
    model(&lab, "rolling", "", &rolling(2));
    let clock = if lab.engine == Engine::Postgres { "clock_timestamp()" } else { "now()" };
    let noisy = format!(
        "select {DAY} as day, random() as luck, {clock} as loaded_at, \
         cast(count(*) as double precision) * (1 + 1e-13 * count(*) over ()) as events from $events where $window group by 1"
    );
    model(&lab, "noisy", "", &noisy);
    model(&lab, "noisy_running", "", &running.replace("as day,", "as day, random() as luck,"));

    // The data lies in one month of four years.
    backfill(&lab, "running --from 2022-01-01 --until 2026-01-01 --period 30d")
        .exits(1)
        .says("cannot be cut")
        .says("in parts");
    backfill(&lab, "month_end --period 10d").exits(1).says("cannot be cut");
    backfill(&lab, "monthly --period 10d --no-probe").exits(1).says("--period 1w or 1M");
    backfill(&lab, "rolling_short --period 10d").exits(1).says("cannot be cut");
    backfill(&lab, "noisy_running --period 10d").exits(1).says("so_far");
    assert!(lab.tables().iter().all(|table| table.ends_with("_refresh")
        || ["events", "backstitch_ledger"].contains(&table.as_str())));

    lab.execute(&[
        "insert into $schema.events values (900, timestamp '2023-12-05 10:00:00', 1, '1')",
    ]);
    backfill(&lab, "monthly --from 2023-12-01 --period 1M").ok();
    assert_eq!(lab.rows("select * from $schema.monthly"), ["2023-12-01|1", "2024-01-01|186"]);
    lab.execute(&["delete from $schema.events where id = 900"]);
    backfill(&lab, "rolling --period 10d").ok();
    assert_rows(
        &lab,
        "rolling",
        &format!(
            "select {DAY}, sum(count(*)) over (order by {DAY} rows 2 preceding) from $schema.events group by 1"
        ),
    );
    backfill(&lab, "noisy --period 10d").ok();

    // With a live table to show where the data is, the refusal comes before any chunk.
    backfill(&lab, "running --restart --period 31d").ok();
    let before = lab.rows("select * from $schema.running");
    for more in ["", "--in-place --from 2024-01-10 --until 2024-01-11"] {
        assert_eq!(
            shop::filled(
                &backfill(&lab, &format!("running --period 10d {more}"))
                    .exits(1)
                    .says("cannot be cut")
            ),
            [""; 0]
        );
    }
    assert_eq!(lab.rows("select * from $schema.running"), before);
}
on_engines!(w7_the_probe: duckdb, postgres);

fn b13_failing_tests_stop_the_swap(lab: Lab) {
    shop::set_up(&lab);
    lab.write(
        "models/schema.yml",
        "models:\n  - name: daily\n    columns:\n      - name: total\n        data_tests:\n          - not_null\n          \
         - unique: {config: {severity: warn}}\n",
    );
    lab.write("tests/has_events.sql", "select * from {{ ref('daily') }} where events < 1");
    // The live table fails both tests, and the shadow at first only one.
    lab.execute(&[
        "create table $schema.daily as select date '2024-01-05' as day, 0 as events, cast(null as bigint) as total",
        "update $schema.events set amount = null where id < 6",
    ]);
    let refusal = backfill(&lab, "daily --period 31d")
        .exits(1)
        .says("not_null_daily_total")
        .says("is unchanged");
    assert!(!refusal.stderr.contains("has_events"), "{refusal}");
    assert_eq!(lab.rows("select * from $schema.daily"), ["2024-01-05|0|NULL"]);

    lab.execute(&["update $schema.events set amount = '1' where id < 6"]);
    backfill(&lab, "daily --period 31d --restart").ok().says("Run 2 dbt tests");
    assert_rows(&lab, "daily", DAILY);
    let untested = backfill(&lab, "first_seen --period 31d -v").ok();
    assert!(
        !untested.stderr.contains("--project-dir"),
        "a model with no tests calls no dbt:\n{untested}"
    );
}
on_engines!(b13_failing_tests_stop_the_swap);

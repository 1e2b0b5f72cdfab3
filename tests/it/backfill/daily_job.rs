//! `backfill --last --in-place` as the daily job.

use super::shop::{self, DAILY, assert_rows, backfill};
use crate::on_engines;
use crate::support::Lab;

fn a_failed_or_missed_day_does_not_block_the_next(lab: Lab) {
    shop::set_up(&lab);
    lab.write("tests/no_crowds.sql", "select * from {{ ref('daily') }} where events > 6");
    let job =
        |day: &str| backfill(&lab, &format!("daily --last 3d --in-place --today 2024-01-{day}"));
    let until =
        |day: &str| format!("select * from ({DAILY}) as d where day < date '2024-01-{day}'");

    job("10").ok();
    assert_rows(&lab, "daily", &until("10"));

    // The bad row is on the first day of the range, which the next day's range no longer has.
    lab.execute(&["insert into $schema.events values (900, timestamp '2024-01-08 01:00', 1, '5')"]);
    let published = lab.rows("select * from $schema.daily");
    job("11").exits(1).says("no_crowds").says("run this again, or add --skip-test no_crowds");
    job("12").exits(1).says("no_crowds");
    assert_eq!(lab.rows("select * from $schema.daily"), published);
    lab.execute(&["delete from $schema.events where happened_at = timestamp '2024-01-08 04:00'"]);
    job("12").ok();
    assert_rows(&lab, "daily", &until("12"));

    job("25").ok();
    assert_rows(&lab, "daily", &until("25"));

    // Older days stay as they are, also when the run waits for its swap.
    let expected = lab.rows(&until("26"));
    lab.execute(&["delete from $schema.events where happened_at < timestamp '2024-01-23 00:00'"]);
    backfill(&lab, "daily --last 3d --in-place --today 2024-01-26 --no-swap").ok();
    lab.backstitch(&["swap", "daily", "--today", "2024-01-26", "--yes"]).ok();
    assert_eq!(lab.rows("select * from $schema.daily"), expected);
}
on_engines!(a_failed_or_missed_day_does_not_block_the_next: postgres);

fn the_range_takes_in_the_days_that_new_rows_change(lab: Lab) {
    shop::set_up(&lab);
    let ahead = "select a.day, b.events from d as a left join d as b on b.day = a.day + 5";
    let ahead = format!("with d as ({DAILY}) {ahead}");
    lab.write("models/ahead.sql", &format!("{{{{ config(materialized='table') }}}} {ahead}"));
    lab.execute(&[
        "create table $schema.later as select * from $schema.events where happened_at >= '2024-01-20'",
        "delete from $schema.events where happened_at >= '2024-01-20'",
        &format!("create table $schema.ahead as {ahead}"),
        "insert into $schema.events select * from $schema.later",
    ]);
    let job = |day: &str| backfill(&lab, &format!("ahead --last 2d --in-place --today {day}")).ok();
    job("2024-02-10").says("2024-01-14 until 2024-02-11");
    assert_rows(&lab, "ahead", &ahead);
    // Its newest row is old, but no run was missed.
    job("2024-02-11").says("2024-02-04 until 2024-02-12");
}
on_engines!(the_range_takes_in_the_days_that_new_rows_change: postgres);

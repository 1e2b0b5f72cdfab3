//! A range is rebuilt with the rest of the table in view.

use super::shop::{self, assert_rows, backfill};
use crate::on_engines;
use crate::support::Lab;

const VARS: &str = "--from-var lo --until-var hi";

fn window(column: &str) -> String {
    format!(
        "{column} >= '{{{{ var('lo', '2024-01-01') }}}}' and {column} < '{{{{ var('hi', '2030-01-01') }}}}'"
    )
}

fn incremental(lab: &Lab, name: &str, config: &str, sql: &str) {
    let text = format!("{{{{ config(materialized='incremental', {config}) }}}}\n{sql}");
    lab.write(&format!("models/{name}.sql"), &text);
}

fn a_window_on_another_column_than_the_time(lab: Lab) {
    shop::load_events(&lab);
    let models = [
        (
            "late",
            "select id, happened_at - interval '5 days' as at from (select id, happened_at, happened_at as loaded_at from $schema.events) as e where $w",
            "loaded_at",
            "2024-01-22",
        ),
        (
            "firsts",
            "select id % 5 as k, min(happened_at) as at, count(*) as n from $schema.events where $w group by 1",
            "happened_at",
            "2024-01-01",
        ),
        (
            "lasts",
            "select id % 5 as k, max(happened_at) as at, count(*) as n from $schema.events where $w group by 1",
            "happened_at",
            "2024-01-31",
        ),
    ];
    for (name, sql, column, _) in models {
        incremental(&lab, name, "event_time='at'", &sql.replace("$w", &window(column)));
    }
    for (name, sql, _, day) in models {
        let one_shot = sql.replace("$w", "true");
        lab.execute(&[&format!("create table $schema.{name} as {one_shot}")]);
        let until = day.parse::<jiff::civil::Date>().unwrap().tomorrow().unwrap();
        let repair = format!("{name} {VARS} --from {day} --until {until} --in-place");
        backfill(&lab, &repair).exits(1).says("where its history begins");
        backfill(&lab, &format!("{name} {VARS} --from 2023-12-01")).ok();
        backfill(&lab, &repair).ok();
        assert_rows(&lab, name, &one_shot);
    }
}
on_engines!(a_window_on_another_column_than_the_time: postgres);

fn rows_that_a_range_would_lose(lab: Lab) {
    shop::load_events(&lab);
    lab.execute(&["create table $schema.orders as select id, happened_at as ordered_at, happened_at as updated_at from $schema.events"]);
    let all = "select id, ordered_at, updated_at from $schema.orders";
    let marks = [
        ("by_max", "select max(updated_at) from {{ this }}"),
        ("by_order", "select updated_at from {{ this }} order by 1 desc limit 1"),
        ("by_cte", "with own as (select * from {{ this }}) select max(updated_at) from own"),
    ];
    for (name, mark) in marks {
        let later =
            format!("{{% if is_incremental() %}} where updated_at > ({mark}) {{% endif %}}");
        incremental(&lab, name, "unique_key='id'", &format!("{all} {later}"));
        lab.execute(&[&format!("create table $schema.{name} as {all}")]);
    }
    let by_period = "materialized='insert_by_period', timestamp_field='ordered_at', start_date='2024-01-01', stop_date='2024-01-10', post_hook='grant select on {{ this }} to public'";
    lab.write(
        "models/stops.sql",
        &format!("{{{{ config({by_period}) }}}} {all} where __PERIOD_FILTER__"),
    );
    backfill(&lab, "stops").ok().says("left to the next `dbt run`: grant select");
    assert_rows(&lab, "stops", &format!("{all} where ordered_at < '2024-01-10'"));

    let range = "--from 2024-01-10 --until 2024-01-20";
    for (how, id) in [("--in-place", 70), ("", 71)] {
        // One row leaves the range, and another comes into it. Neither waits for the daily job.
        let moves = format!(
            "update $schema.orders set ordered_at = case id when {id} then '2024-01-25' else '2024-01-12' end::timestamp \
             where id in ({id}, {id} - 60)"
        );
        lab.execute(&[&moves]);
        backfill(&lab, &format!("by_max {range} {how}"))
            .ok()
            .says("and the range: 2024-01-02, 2024-01-25");
        assert_rows(&lab, "by_max", all);
    }
    lab.execute(&["delete from $schema.orders where id = 72"]);
    backfill(&lab, &format!("by_max {range}")).ok();
    assert_rows(&lab, "by_max", all);

    // The row in the range would raise the mark past the others, of which one has no time.
    lab.execute(&[
        "insert into $schema.orders values (900, '2024-01-28', '2024-02-02'), (901, '2024-01-15', '2024-02-03'), (902, null, '2024-02-02')",
    ]);
    lab.execute(&[
        "create table $schema.purged as select * from $schema.orders where id in (163, 164)",
        "delete from $schema.orders where id in (163, 164)",
    ]);
    backfill(&lab, &format!("by_max {range} --in-place"))
        .exits(1)
        .says("would lose 2 of its rows outside the range");
    lab.execute(&["insert into $schema.orders select * from $schema.purged"]);
    for (name, _) in marks {
        backfill(&lab, &format!("{name} {range} --in-place --restart"))
            .ok()
            .says("misses no row: the rows with no time, 2024-01-28");
        assert_rows(&lab, name, all);
    }
}
on_engines!(rows_that_a_range_would_lose: postgres);

fn later_runs_that_hold_rows_back_or_have_no_unique_key(lab: Lab) {
    shop::load_events(&lab);
    lab.execute(&["create table $schema.orders as select id, happened_at as at, happened_at as updated_at from $schema.events"]);
    let all = "select id, at, updated_at from $schema.orders";
    let (past, keyed) =
        ("updated_at > (select max(updated_at) from {{ this }})", "unique_key='id'");
    let hook = |sql: &str| format!("pre_hook=\"{{% if is_incremental() %}} {sql} {{% endif %}}\"");
    let replacing = hook(&format!(
        "delete from {{{{ this }}}} where id in (select id from $schema.orders where {past})"
    ));
    let is_new = "id not in (select id from {{ this }})";
    let models = [
        ("settled", keyed, format!("{past} and updated_at < '2024-02-03'")),
        ("limited", keyed, format!("{past} order by updated_at limit 1")),
        ("by_hook", &replacing, is_new.into()),
        ("by_hook_and_mark", &replacing, past.into()),
        ("by_id", "", "id > (select max(id) from {{ this }})".into()),
        ("updating", &hook("update {{ this }} set id = -id where id > 100"), is_new.into()),
    ];
    for (name, config, later) in &models {
        let sql = format!("{all} {{% if is_incremental() %}} where {later} {{% endif %}}");
        incremental(&lab, name, &format!("event_time='at', {config}"), &sql);
        lab.execute(&[&format!("create table $schema.{name} as {all}")]);
    }
    // The last update lies in the range. One row leaves that, and another comes into it.
    lab.execute(&[
        "update $schema.orders set updated_at = '2024-02-02' where id = 5",
        "update $schema.orders set updated_at = '2024-02-04' where id = 20",
        "update $schema.orders set updated_at = '2024-02-05', at = '2024-01-25' where id = 70",
        "update $schema.orders set updated_at = '2024-02-06', at = '2024-01-12' where id = 170",
    ]);
    let repair = |name: &str| {
        backfill(&lab, &format!("{name} --from 2024-01-12 --until 2024-01-13 --in-place"))
    };
    for name in ["settled", "limited", "by_hook", "by_hook_and_mark"] {
        repair(name).ok();
        assert_rows(&lab, name, all);
    }
    // Its daily runs take no update, so the other days keep theirs.
    repair("by_id").ok();
    let times =
        |table: &str| lab.rows(&format!("select id, at from $schema.{table} order by 1, 2"));
    assert_eq!(times("by_id"), times("orders"));
    repair("updating").exits(1).says("its pre-hooks change its rows");
}
on_engines!(later_runs_that_hold_rows_back_or_have_no_unique_key: postgres);

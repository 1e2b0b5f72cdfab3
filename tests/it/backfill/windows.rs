//! W1 to W6 and W8: which rows a window holds.

use super::shop::{self, DAILY, assert_rows, backfill, filled, model};
use crate::on_engines;
use crate::support::{Engine, Lab};

const COUNT: &str = "select cast(happened_at as date) as day, count(*) as events from $events";

fn w1_w2_w8_each_day_once(lab: Lab) {
    shop::set_up(&lab);
    for (arguments, windows) in [
        ("--from 2024/01/01 --until 20240201 --period 31", &["2024-01-01..2024-02-01"][..]),
        ("--from 2024-1-1 --period 30d", &["2024-01-01..2024-01-31", "2024-01-31..2024-02-01"]),
        (
            "--from 2023-12-30 --period 3w --threads 4",
            &["2023-12-30..2024-01-15", "2024-01-15..2024-02-01"],
        ),
        ("--from 2023-12-30 --period 1M", &["2023-12-30..2024-01-01", "2024-01-01..2024-02-01"]),
    ] {
        assert_eq!(filled(&backfill(&lab, &format!("daily {arguments}")).ok()), windows);
        assert_rows(&lab, "daily", DAILY);
    }
    lab.backstitch(&["status"]).ok().says("rebuild of 2023-12-30..2024-02-01");
    let old = ["daily_replaced", "daily_replaced_run2", "daily_replaced_run3"];
    assert_eq!(lab.tables(), [&["backstitch_ledger", "daily"][..], &old, &["events"]].concat());
}
on_engines!(w1_w2_w8_each_day_once: duckdb, postgres);

#[test]
fn w1_w8_bad_ranges_are_refused_before_anything_is_read() {
    let lab = Lab::offline();
    for (arguments, words) in [
        ("--from 2024-02-01 --until 2024-02-01", "the range is empty"),
        ("--from 2024-02-02 --until 2024-02-01", "the range is empty"),
        ("--period 0", "is not a period"),
        ("--period 1m", "is not a period"),
        ("--threads 0", "0 is not in 1..=64"),
        ("--from 01/06/2024", "is ambiguous"),
        ("--from 2023-02-29", "not a day in the calendar"),
        ("--from 0202-01-01", "not in the years 1000 to 9000"),
        ("--timezone Mars/Olympus", "unknown time zone"),
        ("--from 1024-01-01 --period 1", "more than 100,000 chunks"),
    ] {
        backfill(&lab, &format!("daily {arguments}")).exits(2).says(words);
    }
}

/// Hourly rows across New York's 23-hour and 25-hour days, in each type of time column.
fn w3_local_days_from_any_time_type(lab: Lab) {
    shop::set_up(&lab);
    let hours = |from: &str| {
        let from: jiff::Timestamp = from.parse().unwrap();
        (0..120).map(move |hour| from + jiff::SignedDuration::from_hours(hour))
    };
    let instants: Vec<_> = hours("2024-03-08T00:00Z").chain(hours("2024-11-01T00:00Z")).collect();
    let row = |at: &jiff::Timestamp| {
        let utc = at.strftime("%F %T");
        format!(
            "(timestamp '{utc}', cast('{utc}+00:00' as timestamp with time zone), {})",
            at.as_second()
        )
    };
    let values = instants.iter().map(row).collect::<Vec<_>>().join(", ");
    lab.execute(&[&format!("create table $schema.hours as select * from (values {values}) as h (as_timestamp, as_timestamptz, as_epoch)")]);
    let types = ["timestamp", "timestamptz", "epoch"];
    for kind in types {
        let sql = format!(
            "select as_{kind}, as_epoch as second from $schema.hours where {{{{ append_diff_window('as_{kind}', type='{kind}') }}}}"
        );
        model(&lab, &format!("by_{kind}"), &format!("event_time='as_{kind}'"), &sql);
    }
    if lab.engine == Engine::Trino {
        lab.write(
            "profiles.yml",
            &lab.read("profiles.yml").replace("timezone: UTC", "timezone: Asia/Kolkata"),
        );
    }

    for (kind, zone, name) in [("timestamp", "JST", "Asia/Tokyo")]
        .into_iter()
        .chain(types.map(|kind| (kind, "America/New_York", "America/New_York")))
    {
        let line = format!(
            "by_{kind} --from 2024-03-10 --until 2024-11-04 --period 238d --timezone {zone} --outside drop --json"
        );
        let summary = lab
            .run(lab.backstitch_command(&shop::arguments(&line)).env("TZ", "Asia/Kolkata"))
            .ok()
            .json();
        let day = |at: &jiff::Timestamp| {
            jiff::tz::TimeZone::get(name).unwrap().to_datetime(*at).date().to_string()
        };
        let inside: Vec<_> = instants
            .iter()
            .filter(|at| ("2024-03-10".."2024-11-04").contains(&day(at).as_str()))
            .collect();
        let seconds: Vec<String> = inside.iter().map(|at| at.as_second().to_string()).collect();
        assert_eq!(
            lab.rows(&format!("select second from $schema.by_{kind}")),
            seconds,
            "{kind} in {zone}"
        );
        assert_eq!(
            summary["after"]["days"],
            inside.into_iter().map(day).collect::<std::collections::BTreeSet<_>>().len()
        );
    }
}
on_engines!(w3_local_days_from_any_time_type);

fn w4_a_run_resumed_days_later(lab: Lab) {
    shop::set_up(&lab);
    lab.execute(&[
        &format!("create table $schema.daily as {DAILY}"),
        "update $schema.daily set events = -1",
    ]);
    shop::spoil(&lab, 70);
    backfill(&lab, "daily --period 10d --today 2024-01-25").exits(2);
    shop::mend(&lab);
    let resumed = backfill(&lab, "daily --period 10d --today 2024-01-29").ok();
    assert_eq!(filled(&resumed), ["2024-01-11..2024-01-21", "2024-01-25..2024-01-30"]);
    // After today, the 29th, the rows are the live table's own.
    assert_rows(
        &lab,
        "daily",
        &format!(
            "select day, case when day < date '2024-01-30' then events else -1 end, total from ({DAILY}) as d"
        ),
    );
}
on_engines!(w4_a_run_resumed_days_later: duckdb, postgres);

fn w5_w6_models_that_do_not_keep_to_the_window(lab: Lab) {
    shop::set_up(&lab);
    let cases = [
        ("slip", format!("{COUNT} where cast(happened_at as date) = date '{{{{ var('target_dte', '2024-01-01') }}}}' group by 1"), "did you mean `target_date`"),
        ("one_bound", format!("{COUNT} where happened_at >= date '{{{{ var('append_diff_from', '2024-01-01') }}}}' group by 1"), "does not read the var `append_diff_until`"),
        ("in_comment", format!("{COUNT} group by 1 -- $window"), "does not change with the start"),
        ("no_time", "select case when id <> 100 then cast(happened_at as date) end as day from $events where $window".into(), "whose `day` is NULL"),
        ("names_live", format!("{COUNT} where $window and exists (select 1 from $schema.names_live) group by 1"), "names the live table"),
    ];
    for (name, sql, _) in &cases {
        model(&lab, name, "", sql);
        lab.execute(&[&format!("create table $schema.{name} as select date '2024-01-05' as day")]);
    }
    let both_ends = "between date '{{ append_diff_from() }}' and date '{{ append_diff_until() }}'";
    model(
        &lab,
        "both_included",
        "",
        &format!("{COUNT} where cast(happened_at as date) {both_ends} group by 1"),
    );
    model(&lab, "no_var", "", &format!("{COUNT} group by 1"));
    for name in ["both_included", "no_var"] {
        backfill(&lab, &format!("{name} --period 16d")).ok();
        assert_rows(&lab, name, &format!("select day, events from ({DAILY}) as d"));
    }
    for (name, _, words) in
        cases.iter().filter(|(name, ..)| lab.engine == Engine::Postgres || *name == "no_time")
    {
        backfill(&lab, &format!("{name} --period 10d --threads 1")).exits(1).says(words);
        assert_eq!(lab.rows(&format!("select * from $schema.{name}")), ["2024-01-05"]);
    }
}
on_engines!(w5_w6_models_that_do_not_keep_to_the_window);

//! Queries whose cut would be wrong, or would fail, for want of a fact.

use crate::sql::time::TimeType;
use std::convert::Infallible;

use super::cuts::{by_key, by_time, check};
use super::*;

/// The table and columns that the time cut limits, or the kind of its obstacle.
fn limited(question: Question) -> String {
    match with_tables(Question { time_column: Some("t"), ..question }).time {
        Ok(cut) => {
            let inputs = cut
                .inputs()
                .into_iter()
                .map(|input| format!("{}.{}", input.table.sql, input.column.unwrap_or("?".into())));
            inputs.collect::<Vec<_>>().join(" ")
        }
        Err(obstacle) => obstacle.kind.into(),
    }
}

fn postgres(sql: &str) -> Question<'_> {
    Question { adapter: "postgres", ..duckdb(sql) }
}

#[test]
fn an_unstable_value_is_computed_by_one_chunk_or_stops_the_cut() {
    let join =
        |users: &str| format!("select ts as t, u.x from events join ({users}) u using (user_id)");
    let cases = [
        ("select ts as t, random() from events where random() < 0.5".into(), "events.ts"),
        (join("select user_id, gen_random_uuid() as x from users"), "volatile"),
        (join("select user_id, util.f(name) as x from users"), "volatile"),
        (join("select user_id, now() as x, random() as unused from users"), "events.ts users.?"),
        (join("select user_id, name as x from users order by random() limit 3"), "limit"),
        (join("select distinct on (user_id) user_id, name as x from users"), "ties"),
        (join("select user_id, array_agg(name) as x from users group by 1"), "ties"),
        (join("select user_id, array_agg(name order by name) as x from users group by 1"), "events.ts users.?"),
        ("select ts as t, (select n from daily d where d.user_id = e.user_id limit 1) from events e".into(), "events.ts daily.?"),
        ("select ts as t, row_number() over (partition by ts::date order by id) from events".into(), "ties"),
        ("select ts::date as t, (array_agg(id))[1] from (select * from events order by ts) e group by 1".into(), "sorted input"),
    ];
    check(cases.iter().map(|(sql, expected)| (&**sql, limited(postgres(sql)), *expected)));
    let by_user = by_key(postgres(&join("select user_id, gen_random_uuid() x from users")));
    assert_eq!(by_user, r#"events where in["user_id"]; users where in["user_id"]"#);
}

#[test]
fn the_catalog_tells_what_a_users_function_may_do() {
    let rows = [
        ["pure", "day_of", "date", "select $1::date"],
        ["unstable", "next_id", "bigint", "select nextval('s')"],
        ["unstable", "stamp", "date", "as $function$ select current_date $function$"],
        ["pure", "calls_stamp", "date", "select stamp()"],
        ["extension", "lower", "text", ""],
        ["collated", "logs", "", ""],
    ];
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.map(String::from).into()).collect();
    let facts = |sql| {
        Facts::ask(sql, "postgres", &mut |_| Ok::<_, Infallible>(Some(rows.clone()))).unwrap()
    };
    let cases = [
        ("select util.day_of(ts) as t from events", "events.?"),
        ("select ts as t, next_id() from events", "events.ts"),
        ("select ts as t, (select next_id()) from events", "volatile"),
        ("select ts as t, calls_stamp() from events", "volatile"),
    ];
    check(cases.map(|(sql, expected)| {
        (sql, limited(Question { facts: Some(&facts(sql)), ..postgres(sql) }), expected)
    }));
    let cases = [
        ("select count(*) from logs group by raw", "types"),
        ("select count(*) from users group by lower(name)", r#"users where in[lower("name")]"#),
    ];
    check(cases.map(|(sql, expected)| {
        (sql, by_key(Question { facts: Some(&facts(sql)), ..postgres(sql) }), expected)
    }));
}

#[test]
fn values_that_are_only_equal_stay_together() {
    assert_eq!(
        by_key(postgres("select md5(email), min(born) from people group by email")),
        "types"
    );
    let cases = [
        ("trino", "select cast(ts as date) as t from zoned group by ts", "group by"),
        ("trino", "select cast(ts as date) as t from (select distinct ts from zoned)", "types"),
        ("trino", "select cast(ts as date) as t from zoned group by 1", "zoned.ts"),
        ("postgres", "select cast(ts as date) as t from zoned group by ts", "zoned.ts"),
        (
            "duckdb",
            "select ts as t from events union all select strptime(raw, '%c %z') from logs",
            "types",
        ),
    ];
    check(cases.map(|(adapter, sql, expected)| {
        (sql, limited(Question { adapter, ..duckdb(sql) }), expected)
    }));
}

#[test]
fn a_filter_never_breaks_a_query_that_runs() {
    let cases = [
        ("select id, min(ts) over () as x, ts as t from events group by id order by 1", "window"),
        (
            "select e.user_id, day as t from events e join daily using (user_id) group by 1, 2",
            "daily.day events.?",
        ),
        ("select day as t, count(*) from daily group by day order by n", "no place"),
        ("select day as t, array_agg(d) from daily d group by day", "no place"),
        (
            "select ts::date as t, id from events group by ts::date, id having sum(score) > 0",
            "events.ts",
        ),
    ];
    check(cases.map(|(sql, expected)| (sql, limited(postgres(sql)), expected)));
    let guarded = by_time(
        "duckdb",
        "select raw::date as t from logs where raw not in ('n/a')",
        TimeType::Date,
    );
    assert!(
        guarded.starts_with(
            r#"logs where (case when (not ("raw" in ('n/a'))) then cast("raw" as date) end) >="#
        ),
        "{guarded}"
    );
    let shifted =
        by_time("postgres", "select ts + interval 'PT9H5M' as t from events", TimeType::Timestamp);
    assert!(shifted.contains("interval 'PT9H5M'"), "{shifted}");
    let cut = with_tables(postgres("select ts, id from (select * from events) e")).time.unwrap();
    assert!(chunk(&cut, TimeType::Timestamp).contains(r#"(select "id", "ts" from events where"#));
}

#[test]
fn common_ways_to_make_a_time_are_cut() {
    let daily = "with d as (select ts::date as day, count(*) as n from events group by 1)";
    let spine = "with s as (select x::date as day from generate_series(date '2024-01-01', date '2025-01-01', '1 day') g(x))";
    let cases = [
        ("select case channel when 'a' then ts else ts + interval '1 day' end as t from events".into(), "events.?"),
        ("select to_timestamp(floor(extract(epoch from ts) / 900) * 900) as t from events".into(), "events.?"),
        ("select substring(raw from 1 for 10) as t from logs".into(), "logs.?"),
        ("select day as t from events, lateral (select ts::date as day) l".into(), "events.ts"),
        ("select (date_trunc('month'::text, (e.ts + '09:00:00'::interval)))::date as t from events e".into(), "events.ts"),
        ("select created as t from events e(a, b, created)".into(), "events.ts"),
        (format!("{daily} select a.day as t, b.n from d a left join d b on b.day = a.day - 7"), "events.ts"),
        (format!("{spine} select day as t, count(id) from s left join events on ts >= day - 6 and ts < day + 1 group by 1"), "events.ts"),
    ];
    check(cases.iter().map(|(sql, expected)| (&**sql, limited(postgres(sql)), *expected)));
    let of_view = "select cast(ts + to_days(cast(trunc(cast(1 as double)) as integer)) as date) as t, \
                   count_star() from events group by 1";
    assert_eq!(limited(duckdb(of_view)), "events.ts");
    for (shift, expected) in
        [("((interval '1 day') * (-7))", true), ("interval '-1 day 2 hours'", false)]
    {
        let cut = with_tables(postgres(&format!("select ts + {shift} as t from events"))).time;
        assert_eq!(cut.is_ok_and(|cut| cut.prunes()), expected, "{shift}");
    }
    let month = with_tables(postgres(
        "select to_char(ts, 'YYYY-MM') as order_date, count(*) from events group by 1",
    ));
    assert_eq!((month.time_type, month.time.is_ok()), (Some(TimeType::MonthText), true));
    let labelled = "select to_char(ts, 'YYYY-MM') as order_date, ts::date as day from events";
    assert_eq!(with_tables(postgres(labelled)).time_column.as_deref(), Some("day"));
}

#[test]
fn a_key_has_no_column_that_adds_nothing() {
    let cases = [
        ("select count(*) from events group by id, user_id", r#"events where in["id"]"#),
        (
            "select count(*) from events group by user_id, user_id % 2, score > 0",
            r#"events where in["user_id"]"#,
        ),
        (
            "select source_relation, count(*) from (select channel as source_relation from events) group by 1",
            "group by",
        ),
    ];
    check(cases.map(|(sql, expected)| (sql, by_key(duckdb(sql)), expected)));
}

#[test]
fn redshifts_equal_texts_and_own_times() {
    let facts = Facts::ask("", "redshift", &mut |_| Ok::<_, Infallible>(None)).unwrap();
    let redshift = |sql| Question { adapter: "redshift", facts: Some(&facts), ..duckdb(sql) };
    let keys = [
        ("select name, count(*) from users group by name", r#"users where in["name"]"#),
        // 'a' and 'a ' are one group.
        ("select md5(name), count(*) from users group by name", r#"users where in["name"]"#),
    ];
    check(keys.map(|(sql, expected)| (sql, by_key(redshift(sql)), expected)));
    let times = [
        ("select trunc(ts) as t, count(*) from events group by 1", "events.ts"),
        ("select dateadd(day, 1, ts) as t from events", "events.ts"),
        ("select convert_timezone('Asia/Tokyo', ts) as t from events", "events.ts"),
    ];
    check(times.map(|(sql, expected)| (sql, limited(redshift(sql)), expected)));
}

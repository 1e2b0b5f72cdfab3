use super::*;

/// The filters of the time cut on the column `t`, or the kind of its obstacle.
pub fn by_time(adapter: &str, sql: &str, kind: TimeType) -> String {
    let question = Question { sql, adapter, time_column: Some("t"), ..Question::default() };
    match with_tables(question).time {
        Ok(cut) => filters(&chunk(&cut, kind)),
        Err(obstacle) => obstacle.kind.into(),
    }
}

pub fn by_key(question: Question) -> String {
    match with_tables(question).key {
        Ok(cut) => filters(&cut.limit(&|key| format!("in[{}]", key.join(", ")))),
        Err(obstacle) => obstacle.kind.into(),
    }
}

#[track_caller]
pub fn check<'a>(cases: impl IntoIterator<Item = (&'a str, String, &'a str)>) {
    let wrong = cases.into_iter().filter(|(_, got, expected)| got != expected);
    let wrong: Vec<String> = wrong.map(|(sql, got, _)| format!("{sql}\n    gave {got}")).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn a_time_filter_reaches_the_inputs_that_it_may() {
    let events = r#"events where "ts" >= Timestamp(06-10) and "ts" < Timestamp(06-12)"#;
    let daily = r#"daily where "day" >= Date(06-10) and "day" < Date(06-12)"#;
    let both = format!("{daily}; {events}");
    let cases = [
        ("select ts::date as t, count(*) from events group by 1", events),
        ("select cast(ts as date) as t, count(*) from events group by all", events),
        ("select distinct ts::date as t, channel from events", events),
        ("select ts::date as t, count(*) from events group by 1, rollup(channel)", events),
        ("with e as (select ts::date as t from events) select t from e, users", events),
        ("select ts::date as t, rank() over (partition by ts order by id) from events", events),
        ("select x.ts::date as t from (select ts, unnest([1]) as n from events) x", events),
        ("select ts::date as t from events where id in (select id from orders)", events),
        ("select day as t from daily left join events on ts::date = day", &both),
        ("select day as t from daily, events where ts::date = day", &both),
        (
            "select coalesce(day, d) as t from daily full join (select ts::date as d from events) on d = day",
            &both,
        ),
        ("select day as t from daily union select ts::date from events", &both),
        ("select day as t from daily left join events on ts::date < day", daily),
        ("select day as t from daily join events on ts = day", &both),
        ("select day as t from daily union all select date '2024-01-01'", daily),
        (
            "with d as (select day from daily) select a.day as t from d a join d b using (day)",
            daily,
        ),
        ("select day as t from events left join daily on ts::date = day", "join"),
        ("select day as t from daily full join events on ts::date = day", "join"),
        ("select min(ts)::date as t from events group by user_id", "aggregate"),
        ("select ts::date as t, count(*) from events group by rollup(1)", "rollup"),
        ("select day as t, lag(n, 7) over (order by day) from daily", "window"),
        ("select day as t, sum(n) over (order by day rows 6 preceding) from daily", "window"),
        (
            "select day as t, rank() over (order by day range interval 6 day preceding) from daily",
            "window",
        ),
        (
            "select day as t from daily qualify row_number() over (partition by user_id) = 1",
            "window",
        ),
        ("select distinct on (user_id) day as t from daily order by user_id, day", "distinct on"),
        ("select day as t from daily order by n limit 10", "limit"),
        ("select day as t from daily tablesample (10 percent)", "sample"),
        ("select my_date(ts) as t from events", "expression"),
        ("select current_date - n as t from daily", "volatile"),
        ("select day as t from daily asof join events on ts <= day", "unparsed"),
        ("select day as t from daily positional join events", "not understood"),
        ("select day as t from daily union all select channel from events", "types"),
        ("select to_timestamp(extract(epoch from ts::timestamp(3))) as t from events", "types"),
        ("select raw.daily.day as t from raw.daily", "unknown columns"),
        ("select day as t, raw.daily.n from raw.daily", "no place"),
        ("select day as t, rowid from daily", "no place"),
        (
            "with recursive r as (select day as t from daily union select t + 1 from r) select t from r",
            "recursion",
        ),
        (
            "with d as (select day, sum(n) as n from daily group by 1) select a.day as t from d a, d b",
            "shared CTE",
        ),
        (
            "with d as (select day from daily) select day as t from d, query_table('d')",
            "not understood",
        ),
    ];
    check(cases.map(|(sql, expected)| (sql, by_time("duckdb", sql, TimeType::Date), expected)));
}

#[test]
fn a_bare_column_gets_a_bound_that_is_exact_or_has_slack() {
    use TimeType::*;
    let cases = [
        (
            "duckdb",
            "select date_trunc('week', ts + interval 1 day) - interval 1 day as t from events",
            Timestamp,
            r#"events where "ts" >= Timestamp(06-16) and "ts" < Timestamp(06-16)"#,
        ),
        (
            "postgres",
            "select to_char(ts, 'YYYYMMDD')::int as t from events",
            DayNumber,
            r#"events where cast(to_char("ts", 'YYYYMMDD') as int) >= DayNumber(06-10) and cast(to_char("ts", 'YYYYMMDD') as int) < DayNumber(06-12) and ("ts" >= Timestamp(06-10) and "ts" < Timestamp(06-12) or "ts" < Timestamp(1200-01-01) or "ts" >= Timestamp(9000-01-01))"#,
        ),
        (
            "postgres",
            "select to_char(ts, 'YYYYMMDD')::int as t from events",
            Epoch,
            r#"events where cast(to_char("ts", 'YYYYMMDD') as int) >= Epoch(06-10) and cast(to_char("ts", 'YYYYMMDD') as int) < Epoch(06-12)"#,
        ),
        (
            "postgres",
            "select ts::date as t from zoned",
            Date,
            r#"zoned where cast("ts" as date) >= Date(06-10) and cast("ts" as date) < Date(06-12) and "ts" >= Timestamptz(06-09) and "ts" < Timestamptz(06-13)"#,
        ),
        (
            "trino",
            "select td_time_format(time, 'yyyy-MM-dd', 'JST') as t from logs",
            Text,
            r#"logs where td_time_format("time", 'yyyy-MM-dd', 'JST') >= Text(06-10) and td_time_format("time", 'yyyy-MM-dd', 'JST') < Text(06-12) and ("time" >= Epoch(06-09) and "time" < Epoch(06-13) or "time" < Epoch(1200-01-01) or "time" >= Epoch(9000-01-01))"#,
        ),
        (
            "duckdb",
            "select raw::date as t from logs",
            Date,
            r#"logs where cast("raw" as date) >= Date(06-10) and cast("raw" as date) < Date(06-12)"#,
        ),
        (
            "snowflake",
            "select dateadd(day, 1, day) as t from daily",
            Date,
            r#"daily where "DAY" >= Date(06-09) and "DAY" < Date(06-11)"#,
        ),
        (
            "databricks",
            "select date_trunc('month', day)::date as t from daily where n <> \"a b\"",
            Date,
            "daily where `day` >= Date(07-01) and `day` < Date(07-01)",
        ),
        (
            "databricks",
            "select date_format(day, 'yyyy-mm-dd') as t from daily",
            Text,
            "daily where date_format(`day`, 'yyyy-mm-dd') >= Text(06-10) and date_format(`day`, 'yyyy-mm-dd') < Text(06-12)",
        ),
        (
            "bigquery",
            "select date_trunc(day, month) as t from `my-project.raw.daily`",
            Date,
            "`my-project.raw.daily` where `day` >= Date(07-01) and `day` < Date(07-01)",
        ),
        (
            "postgres",
            "select day as t, sum(n) over (order by day range '6 days' preceding) from daily",
            Date,
            r#"daily where "day" >= Date(06-04) and "day" < Date(06-12)"#,
        ),
        (
            "duckdb",
            "select day as t, sum(n) over (order by day desc range interval 6 day preceding) from daily",
            Date,
            r#"daily where "day" >= Date(06-10) and "day" < Date(06-18)"#,
        ),
        (
            "duckdb",
            "select day as t, sum(n) over (partition by date_trunc('month', day) order by day) from daily",
            Date,
            r#"daily where "day" >= Date(06-01) and "day" < Date(07-01)"#,
        ),
    ];
    check(cases.map(|(adapter, sql, kind, expected)| (sql, by_time(adapter, sql, kind), expected)));
}

#[test]
fn a_pattern_is_read_in_the_language_of_its_function() {
    let prunes = |call: &str| {
        let sql = format!("select {call} as t from events");
        let question = Question { adapter: "trino", time_column: Some("t"), ..duckdb(&sql) };
        with_tables(question).time.unwrap().prunes()
    };
    assert!(prunes("to_char(ts, 'yyyy-mm-dd')"));
    assert!(prunes("format_datetime(ts, 'yyyy-MM-dd')"));
    assert!(!prunes("format_datetime(ts, 'yyyy-mm-dd')"));
    assert!(!prunes("format_datetime(ts, 'YYYYMMDD')"));
}

#[test]
fn a_filter_does_not_cross_a_join_of_values_that_are_only_equal() {
    let dates = "select cast(a.ts as date) as t from zoned a join zoned b on a.ts = b.ts";
    let filters = |adapter| by_time(adapter, dates, TimeType::Date).matches("as date) >=").count();
    assert_eq!((filters("postgres"), filters("trino")), (2, 1));
    let halves =
        "select count(*) from events e join ledger on e.id = entry group by (e.id / 2)::int";
    assert_eq!(by_key(duckdb(halves)), r#"events e where in[cast(("id" / 2) as int)]"#);
}

#[test]
fn a_key_is_one_that_every_operator_keeps_apart() {
    let by_user = r#"events where in["user_id"]"#;
    let cases = [
        ("select min(ts) from events group by user_id", by_user),
        ("select lag(ts) over (partition by user_id order by ts) from events", by_user),
        ("select distinct on (user_id) ts from events order by user_id, ts", by_user),
        ("select count(*) from events group by user_id, score", by_user),
        (
            "select count(*) from events group by user_id, channel",
            r#"events where in["user_id", "channel"]"#,
        ),
        (
            "select count(*) over (partition by user_id, id), count(*) over (partition by user_id) from events",
            by_user,
        ),
        (
            "select count(*) from events join users using (user_id) group by user_id",
            r#"events where in["user_id"]; users where in["user_id"]"#,
        ),
        (
            "select count(*) from events join users on code = events.user_id group by events.user_id",
            by_user,
        ),
        (
            "select sum(n) from (select user_id, channel, count(*) as n from events group by 1, 2) group by user_id",
            by_user,
        ),
        (
            "select name from users union all select raw from logs",
            r#"users where in["name"]; logs where in["raw"]"#,
        ),
        ("select count(*) from events group by score", "types"),
        ("select count(*) from orders group by amount", "types"),
        ("select count(*) from events group by channel collate nocase, lower(channel)", "types"),
        ("select count(*) from events", "aggregate"),
        ("select my_total(id) from events", "aggregate"),
        ("select (select sum(events.id)) from events", "aggregate"),
        ("select id, rank() over (order by score) from events", "window"),
        (
            "select count(*) over (partition by id), count(*) over (partition by user_id) from events",
            "window",
        ),
        ("select count(*) from events left join users using (user_id) group by name", "join"),
        ("select user_id, count(*) from events group by cube(user_id, channel)", "rollup"),
        ("select id from events union all select 1", "no table"),
        ("select count(*) from events group by random() < 0.5", "group by"),
    ];
    check(cases.map(|(sql, expected)| (sql, by_key(duckdb(sql)), expected)));
}

#[test]
fn a_pinned_key_is_the_only_one_tried_and_a_unique_key_comes_first() {
    let names = |name: &str| vec![name.to_owned()];
    let sql = "select channel as c, count(*) from events group by user_id, channel";
    for (key, expected) in [
        ("c", r#"events where in["channel"]"#),
        ("user_id", r#"events where in["user_id"]"#),
        ("id", "group by"),
    ] {
        assert_eq!(by_key(Question { key: &names(key), ..duckdb(sql) }), expected);
    }
    let plain = Question { unique_key: &names("code"), ..duckdb("select * from users") };
    assert_eq!(by_key(plain), r#"users where in["code"]"#);
}

#[test]
fn a_key_says_whether_the_output_shows_it() {
    for (sql, names, shown) in [
        (
            "with u as (select user_id as u, min(ts) from events group by 1) select * from u",
            "u",
            true,
        ),
        ("select min(ts) from events group by user_id", "user_id", false),
        (
            "select user_id + 1 as user_id, min(ts) from events group by events.user_id",
            "user_id",
            false,
        ),
    ] {
        let cut = with_tables(duckdb(sql)).key.unwrap();
        assert_eq!(
            (cut.names().concat().as_str(), cut.output_columns().is_some()),
            (names, shown),
            "{sql}"
        );
    }
}

#[test]
fn an_alias_is_not_taken_for_the_column_that_it_shadows() {
    let sql = "select ts::date as day, day + 1 as t from";
    let cases = [
        (
            "duckdb",
            "events",
            r#"events where "ts" >= Timestamp(06-09) and "ts" < Timestamp(06-11)"#,
        ),
        ("duckdb", "events, daily", r#"daily where "day" >= Date(06-09) and "day" < Date(06-11)"#),
        ("duckdb", "not_described", "unknown columns"),
        ("clickhouse", "events, daily", "unknown columns"),
    ];
    check(cases.map(|(adapter, from, expected)| {
        (from, by_time(adapter, &format!("{sql} {from}"), TimeType::Date), expected)
    }));
}

#[test]
fn a_macro_that_hides_a_window_function_is_never_cut() {
    let listed = ["previous", "previous over", "total"].map(String::from);
    for (call, is_cut) in [("total", true), ("previous", false), ("main.\"Previous\"", false)] {
        let sql = format!("select day, {call}(sum(n)) from daily group by 1");
        let found = with_tables(Question { aggregates: Some(&listed), ..duckdb(&sql) });
        assert_eq!((found.time.is_ok(), found.key.is_ok()), (is_cut, is_cut), "{call}");
    }
}

#[test]
fn postgres_keeps_a_table_that_is_grouped_by_its_primary_key() {
    let sql = "select id, ts as t, count(*) from events group by id";
    assert_eq!(by_time("postgres", sql, TimeType::Timestamp), "no place");
}

#[test]
fn text_is_spliced_in_place_whatever_the_file_holds() {
    let sql = "\u{feff}-- 日次の売上\r\nselect '東京' as 都市, e.t\r\nfrom \"売上\".\"注文\"/* 注 */e(t)where true -- 終";
    let tables = HashMap::from([(inputs(sql, "postgres").remove(0), typed("日付 date"))]);
    let question =
        Question { sql, adapter: "postgres", tables: Some(&tables), ..Question::default() };
    assert_eq!(
        chunk(&analyze(&question).time.unwrap(), TimeType::Date),
        "\u{feff}-- 日次の売上\r\nselect '東京' as 都市, e.t\r\nfrom (select * from \"売上\".\"注文\"/* 注 */e(t) \
         where t >= Date(06-10) and t < Date(06-12)) as e where true -- 終"
    );
}

#[test]
fn a_change_reaches_as_far_as_the_margins_and_grains() {
    let reach = |sql, column| {
        let cut = with_tables(duckdb(sql)).time.unwrap();
        cut.reach(&relation("daily"), column, june(10), june(12))
    };
    let rolling =
        "select day, sum(n) over (order by day range interval 6 day preceding) from raw.daily";
    assert_eq!(reach(rolling, "day"), Some((june(10), june(18))));
    assert_eq!(reach(rolling, "n"), None);
    let week_ago = "select a.day, b.n from raw.daily a left join raw.daily b on b.day = a.day - 7";
    assert_eq!(reach(week_ago, "day"), Some((june(10), june(19))));
    let renamed = "select created from raw.daily as d(created, day)";
    assert_eq!(
        (reach(renamed, "day"), reach(renamed, "created")),
        (Some((june(10), june(12))), None)
    );
    let monthly = "select date_trunc('month', day) as month from raw.daily";
    assert_eq!(reach(monthly, "day"), Some((june(1), date(2024, 7, 1).into())));
    assert_eq!(reach("select day, n / (select sum(n) from raw.daily) from raw.daily", "day"), None);
    assert_eq!(reach("select ts from events", "day"), None);
}

#[test]
fn batches_add_up_only_if_each_filtered_table_is_cut_at_their_edges() {
    let filtered = [(relation("events"), "ts".to_owned()), (relation("orders"), "ts".to_owned())];
    for (sql, tables, batch, expected) in [
        (
            "select ts::date as day, count(*) from events join users using (user_id) group by 1",
            1,
            Unit::Day,
            true,
        ),
        ("select ts::date as day, count(*) from events group by 1", 1, Unit::Hour, false),
        ("select date_trunc('week', ts) as week from events", 1, Unit::Month, false),
        ("select ts + interval 1 hour as ts from events", 1, Unit::Day, false),
        ("select e.ts from events e left join orders o using (id)", 2, Unit::Day, false),
        ("select e.ts from events e left join orders o using (ts)", 2, Unit::Day, true),
        ("select ts from events union all select ts from orders", 1, Unit::Day, false),
        ("select ts from events union all select timestamp '2024-01-01'", 1, Unit::Day, false),
        ("select day from daily left join events on ts::date = day", 1, Unit::Day, false),
    ] {
        let cut = with_tables(duckdb(sql)).time.unwrap();
        assert_eq!(cut.batches_add_up(&filtered[..tables], batch), expected, "{sql}");
    }
}

//! How big a chunk is. B4 runs under each engine's real limits, on data in which February is 100 times heavier.

use std::sync::{Arc, Mutex};

use backstitch::backfill::Options;
use backstitch::warehouse::{Access, Interrupt, Warehouse};

use super::hints::follow;
use super::shop::{self, assert_rows, backfill, filled};
use super::wire::{self, Tap};
use crate::on_engines;
use crate::support::{Engine, Lab, POSTGRES_PASSWORD};

fn b4_chunks_that_pass_a_limit_are_halved(lab: Lab) {
    shop::set_up(&lab);
    let numbers = |last: u32, name: &str| match lab.engine {
        Engine::Trino => format!("unnest(sequence(1, {last})) as all_{name} ({name})"),
        _ => format!("generate_series(1, {last}) as all_{name} ({name})"),
    };
    let light = if lab.engine == Engine::Postgres { 10 } else { 400 };
    lab.execute(&[&format!(
        "create table $schema.clicks as select cast(date '2023-12-31' + d * interval '1' day as date) as day, d * 1000000 + a * 1000 + b as id \
         from {}, {}, {} where a = 1 or d between 32 and 60",
        numbers(91, "d"),
        numbers(100, "a"),
        numbers(light, "b"),
    )]);
    let measure = match lab.engine {
        Engine::DuckDb => "len(list(repeat(cast(id as varchar), 20)))",
        Engine::Postgres => "count(*) + length(pg_sleep(count(*) / 7000.0)::text)",
        Engine::Trino => "cardinality(array_agg(lpad(cast(id as varchar), 200, 'x')))",
    };
    let sql = format!(
        "select day, {measure} as clicks from $schema.clicks where {{{{ append_diff_window('day', type='date') }}}} group by 1"
    );
    shop::model(&lab, "heavy", "", &sql);
    match lab.engine {
        Engine::DuckDb => lab.write_profile(
            "settings: {memory_limit: 150MB, threads: 1, max_temp_directory_size: 0B}",
        ),
        Engine::Postgres => {
            lab.execute(&[&format!("alter database {} set statement_timeout = '2s'", lab.database)])
        }
        Engine::Trino => {
            lab.write_profile("session_properties: {query_max_memory_per_node: 200MB}")
        }
    }

    backfill(&lab, "heavy --until 2024-04-01 --period 1M --threads 1")
        .exits(2)
        .says("2024-02-01..2024-03-01 passes a limit");
    let output = backfill(&lab, "heavy --until 2024-04-01 --period 31d --threads 1 --restart -v")
        .ok()
        .says("is too big, so it is halved");
    assert!(
        filled(&output).iter().filter(|window| window.starts_with("2024-02")).count() >= 2,
        "{output}"
    );
    assert_rows(&lab, "heavy", "select day, count(*) from $schema.clicks group by 1");
}
on_engines!(b4_chunks_that_pass_a_limit_are_halved);

/// It reads the peak from /proc while the run is under way.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs tests/run"]
fn ten_years_of_daily_chunks_run_in_flat_memory() {
    use std::io::{BufRead, BufReader};

    let Some(lab) = Lab::postgres() else { return };
    shop::set_up(&lab);
    let arguments =
        shop::arguments("daily --from 2014-02-01 --period 1d --threads 1 --log-format json");
    let mut command = lab.backstitch_command(&arguments);
    command.stderr(std::process::Stdio::piped()).stdout(std::process::Stdio::null());
    let mut run = command.spawn().unwrap();
    let status = format!("/proc/{}/status", run.id());
    let peak_kilobytes = || -> u64 {
        let status = std::fs::read_to_string(&status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    let marks = lines.filter(|line| line.contains("(365/") || line.contains("(3300/"));
    let peaks: Vec<u64> = marks.map(|_| peak_kilobytes()).collect();
    assert!(run.wait().unwrap().success());
    assert!(peaks[1] < peaks[0] + 2000, "{peaks:?}");
    assert_rows(&lab, "daily", shop::DAILY);
}

/// Postgres raises the errors itself: a deadlock's code the first two times, or a user's error each time.
fn b4_passing_faults_are_retried_and_users_errors_are_not(lab: Lab) {
    shop::set_up(&lab);
    lab.execute(&["create sequence $schema.tries;
        create function $schema.flaky(code text) returns int language plpgsql as $$ begin
            if nextval('$schema.tries') <= 2 then raise 'not now' using errcode = code; end if; return 0; end $$"]);
    for (name, code) in [("passing", "40P01"), ("users", "22012")] {
        let sql = format!(
            "select cast(happened_at as date) as day, id from $events where $window and id >= (select $schema.flaky('{code}'))"
        );
        shop::model(&lab, name, "", &sql);
    }
    backfill(&lab, "users --period 31d").exits(2).says("not now");
    assert_eq!(lab.rows("select last_value from $schema.tries"), ["1"]);
    backfill(&lab, "passing --period 31d").ok().says("Trying again");
    assert_eq!(lab.rows("select count(*) from $schema.passing"), ["186"]);
}
on_engines!(b4_passing_faults_are_retried_and_users_errors_are_not: postgres);

/// 90 MB over ten days, and a model of it.
fn wide_table(lab: &Lab, totals: &str) {
    lab.execute(&[
        "create schema if not exists $schema",
        "create table $schema.wide as select timestamp '2024-01-01' + n * interval '10 seconds' as at, \
         n, repeat('x', 1000) as padding from generate_series(1, 80000) as n",
    ]);
    lab.write("models/totals.sql", &format!("{{{{ config(materialized='table') }}}} {totals}"));
}

fn a_small_aggregate_of_many_rows_is_one_parallel_query(lab: Lab) {
    let totals = "select cast(at as date) as day, count(*) as n from $schema.wide group by 1";
    wide_table(&lab, totals);
    backfill(&lab, "totals --threads 1 -v")
        .ok()
        .says("in 1 chunk")
        .says(r#" as select "day" as "day""#);
    assert_rows(&lab, "totals", totals);
}
on_engines!(a_small_aggregate_of_many_rows_is_one_parallel_query: postgres);

fn threads_share_a_query_that_would_leave_cores_idle(lab: Lab) {
    let totals = "select cast(at as date) as day, count(distinct 1000000 / n) as n, count(*) as seen \
                  from $schema.wide group by 1";
    wide_table(&lab, totals);
    lab.execute(&[
        &format!("alter database {} set max_parallel_workers_per_gather = 0", lab.database),
        "insert into $schema.wide values (null, 7), ('1900-01-01', 7), ('2024-01-09', 0)",
    ]);
    backfill(&lab, "totals --threads 3").exits(2).says("division by zero");
    assert_eq!(lab.tables(), ["backstitch_ledger", "totals_refresh", "wide"]);
    lab.execute(&["delete from $schema.wide where n = 0"]);
    backfill(&lab, "totals --threads 3").ok().says("from one snapshot").says("in 3 chunks");
    assert_rows(&lab, "totals", totals);

    // Once the first part is written, rows move from its days to those of the last, and back.
    let at_the_start = lab.rows(totals);
    let trade = "update shop.wide set at = case when n < 100 then '2024-01-09' else '2024-01-01' end::timestamp \
                 where n between 10 and 50 or n > 79990";
    let parts = Arc::new(Mutex::new(0));
    let (count, writer) = (parts.clone(), Mutex::new(lab.postgres_client()));
    let tap: Tap = Arc::new(move |sql, _, send| {
        if !sql.contains("as chunk") {
            return send(sql);
        }
        let mut parts = count.lock().unwrap();
        *parts += 1;
        send(sql)?;
        if *parts == 1 {
            writer.lock().unwrap().batch_execute(trade).unwrap();
        }
        Ok(())
    });
    let (project, interrupt) = (wire::load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let options = Options { threads: Some(2), ..wire::options("auto") };
    wire::backfill(&wire::env(&project, &warehouse, &interrupt, tap), "totals", options).unwrap();
    assert_eq!(*parts.lock().unwrap(), 2);
    assert_eq!(lab.rows("select * from $schema.totals"), at_the_start);
    assert_ne!(lab.rows(totals), at_the_start);
}
on_engines!(threads_share_a_query_that_would_leave_cores_idle: postgres);

fn a_shared_query_never_misses_a_table_that_is_loaded_anew(lab: Lab) {
    let totals = "select cast(at as date) as day, count(distinct wide.n) as n, count(distinct kind) as kinds \
                  from $schema.wide left join $schema.kinds on kinds.n = wide.n % 9 group by 1";
    wide_table(&lab, totals);
    let kinds = "select n, n % 3 as kind from generate_series(0, 8) as n";
    lab.execute(&[
        &format!("alter database {} set max_parallel_workers_per_gather = 0", lab.database),
        &format!("create table $schema.kinds as {kinds}"),
        "create table $schema.more_kinds () inherits ($schema.kinds)",
    ]);
    let (project, interrupt) = (wire::load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    for (load, moments) in [
        ("analyze shop.kinds".to_owned(), 1),
        ("drop table shop.more_kinds".to_owned(), 2),
        (format!("truncate shop.kinds; insert into shop.kinds {kinds}"), 2),
        (format!("drop table shop.kinds; create table shop.kinds as {kinds}"), 2),
    ] {
        let (loader, sent) = (Mutex::new(lab.postgres_client()), Arc::new(Mutex::new(0)));
        let count = sent.clone();
        let tap: Tap = Arc::new(move |sql, _, send| {
            send(sql)?;
            if sql.contains("pg_export_snapshot") {
                let mut count = count.lock().unwrap();
                *count += 1;
                if *count == 1 {
                    loader.lock().unwrap().batch_execute(&load).unwrap();
                }
            }
            Ok(())
        });
        let options = Options { threads: Some(2), ..wire::options("auto") };
        wire::backfill(&wire::env(&project, &warehouse, &interrupt, tap), "totals", options)
            .unwrap();
        assert_rows(&lab, "totals", totals);
        assert_eq!(*sent.lock().unwrap(), moments);
    }
}
on_engines!(a_shared_query_never_misses_a_table_that_is_loaded_anew: postgres);

fn threads_make_do_with_the_connections_that_they_get(lab: Lab) {
    let totals =
        "select cast(at as date) as day, count(distinct n) as n from $schema.wide group by 1";
    wide_table(&lab, totals);
    let role = format!("few_{}", lab.database);
    lab.execute(&[
        &format!("alter database {} set max_parallel_workers_per_gather = 0", lab.database),
        &format!("create role {role} login password '{POSTGRES_PASSWORD}' connection limit 3"),
        &format!("grant all on schema $schema to {role}; grant select on $schema.wide to {role}"),
    ]);
    let profile = lab.read("profiles.yml").replace("user: backstitch", &format!("user: {role}"));
    lab.write("profiles.yml", &profile);
    for period in ["auto", "1d"] {
        backfill(&lab, &format!("totals --threads 4 --period {period}"))
            .ok()
            .says("going on with fewer threads");
        assert_rows(&lab, "totals", totals);
    }
}
on_engines!(threads_make_do_with_the_connections_that_they_get: postgres);

fn a_small_input_is_read_once(lab: Lab) {
    shop::load_events(&lab);
    let all = "select id, happened_at from $schema.events";
    let newer = "where happened_at > (select max(happened_at) from {{ this }})";
    let later = format!("{{% if is_incremental() %}} {newer} {{% endif %}}");
    lab.write(
        "models/copied.sql",
        &format!("{{{{ config(materialized='incremental') }}}} {all} {later}"),
    );
    let output =
        backfill(&lab, "copied -v").ok().says("in 1 chunk").says("One query gave 186 rows");
    lab.backstitch(&["status"]).ok().says("rebuild of all rows");
    backfill(&lab, "copied --max-runtime 10m --dry-run")
        .ok()
        .says("in chunks sized by their speed");
    for scan in ["max(\"happened_at\")", "min(\"happened_at\")", ".events group by"] {
        assert!(!output.stderr.contains(scan), "{scan} in {output}");
    }
    assert_rows(&lab, "copied", all);
}
on_engines!(a_small_input_is_read_once);

fn a_query_that_cannot_be_cut_points_to_explain(lab: Lab) {
    lab.execute(&[&format!("alter database {} set statement_timeout = '1s'", lab.database)]);
    let sql = "select count(pg_sleep(n)) as naps from generate_series(9, 9) as n";
    lab.write("models/slow.sql", &format!("{{{{ config(materialized='table') }}}} {sql}"));
    let too_big = backfill(&lab, "slow").exits(2).says("cannot be cut finer");
    follow(&lab, &too_big, "explain").ok().says("slow");
}
on_engines!(a_query_that_cannot_be_cut_points_to_explain: postgres);

fn the_ledger_does_not_pile_up_files(lab: Lab) {
    lab.write("models/one.sql", "{{ config(materialized='table') }} select 1 as n");
    (0..5).for_each(|_| drop(backfill(&lab, "one").ok()));
    assert_eq!(lab.rows("select count(*) from $schema.\"backstitch_ledger$files\""), ["1"]);
    lab.backstitch(&["rollback", "one", "--yes"]).ok().says("one_replaced");
}
on_engines!(the_ledger_does_not_pile_up_files: trino);

//! The `append_diff` materialization under plain dbt. One project lives through a month, since
//! each call of dbt takes seconds.

use super::{Run, assert_same_rows, load_events, with_dbt_2, with_oldest_dbt};
use crate::on_engines;
use crate::support::{Engine, Lab};

on_engines!(a_month_of_runs);

#[test]
#[ignore = "needs tests/run"]
fn a_month_of_runs_on_the_oldest_dbt() {
    with_oldest_dbt(Lab::postgres()).into_iter().for_each(a_month_of_runs);
}

/// As much of the month as dbt 2 can run: it has no indexes, and refuses Havana's midnights.
#[test]
#[ignore = "needs tests/run"]
fn a_month_of_runs_on_dbt_2() {
    let Some(lab) = with_dbt_2() else { return };
    load_events(&lab);
    lab.copy_fixture("append_diff");
    lab.backstitch(&["vendor"]).ok();
    Run::new(&lab, "run --exclude dressed midnights", "step: 1, append_diff_today: 2024-03-12")
        .fails(&[
            ("null_time", "8 row(s) with a NULL time or outside the window"),
            ("unknown_zone", "Mars/Olympus"),
            ("incremental_habit", "is_incremental() is always false"),
            ("wider_than_parent", "windowed_parent has another window"),
        ]);
    days_in_new_york(&lab);

    let models = "plain tokyo first_seen breaks misfit strays changes* sized*";
    Run::new(&lab, &format!("run -s {models}"), "step: 2, append_diff_today: 2024-03-13").fails(&[
        ("breaks", "no_such_column"),
        ("misfit", "Error"),
        ("strays", "1 row(s) with a NULL time or outside the window"),
        ("changes_fail", "out of sync"),
        ("sized_anew", "holds epoch, but the model now gives epoch_millis"),
        ("sized_unsaid", "Set meta.append_diff.time_type to epoch_millis"),
    ]);
    for model in ["breaks", "misfit", "strays"] {
        assert_days(&lab, model, "between 5 and 11");
    }
    assert_days(&lab, "plain", "between 5 and 12");
    assert_first_seen(&lab, "2024-03-13");
    times_told_apart_by_size(&lab);
    // By name, as dbt 2 moves columns when it syncs them.
    for model in ["changes", "changes_sync_all_columns"] {
        assert_same_rows(
            &lab,
            &format!("select day, id, added from $schema.{model}"),
            "select day, id, case when day > date '2024-03-10' then amount end
             from $schema.events where extract(day from day) between 10 and 12",
        );
    }

    let refresh = "run --full-refresh -s plain first_seen ordinary";
    Run::new(&lab, refresh, "step: 3, append_diff_today: 2024-03-30")
        .fails(&[("plain", "with only the days from"), ("ordinary", "with only the days from")]);
    assert_days(&lab, "plain", "between 5 and 12");
    assert_days(&lab, "ordinary", "between 5 and 11");
    assert_first_seen(&lab, "2024-03-30");
}

fn a_month_of_runs(lab: Lab) {
    load_events(&lab);
    lab.execute(&[
        "create table $schema.hook_log (entry varchar)",
        "create view $schema.plain as select 1 as was_a_view",
    ]);
    lab.copy_fixture("append_diff");
    lab.backstitch(&["vendor"]).ok();
    first_run(&lab);
    days_in_new_york(&lab);
    midnights_in_havana(&lab);
    second_run(&lab);
    times_told_apart_by_size(&lab);
    schema_changes(&lab);
    configs_of_dbt(&lab);
    after_missed_runs(&lab);
    empty_and_full_refresh(&lab);
    if lab.engine != Engine::Trino {
        full_refresh_of_ordinary_incrementals(&lab);
    }
}

/// Asserts that `model` holds the events of these days of March, once each.
#[track_caller]
fn assert_days(lab: &Lab, model: &str, days: &str) {
    let expected = format!("select id from $schema.events where extract(day from day) {days}");
    assert_same_rows(lab, &format!("select id from $schema.{model}"), &expected);
}

#[track_caller]
fn assert_first_seen(lab: &Lab, until: &str) {
    let expected = format!(
        "select user_id, min(time) from $schema.events
         where user_id is not null and day < date '{until}' group by 1"
    );
    assert_same_rows(lab, "select user_id, time from $schema.first_seen", &expected);
}

/// M1, M6, W2, W6
fn first_run(lab: &Lab) {
    Run::new(lab, "build", "step: 1, append_diff_today: 2024-03-12")
        .fails(&[
            ("null_time", "8 row(s) with a NULL time or outside the window"),
            ("unknown_zone", "Unknown time zone `Mars/Olympus`"),
            ("incremental_habit", "is_incremental() is always false"),
            ("wider_than_parent", "windowed_parent has another window"),
        ])
        .says("plain has no `begin`, so it starts at 2024-03-05")
        .says("PASS plain::keeps_the_window")
        .says("PASS first_seen::skips_the_users_seen");
    assert_days(lab, "plain", "between 5 and 11");
    assert_same_rows(
        lab,
        "select id from $schema.tokyo",
        "select id from $schema.events
         where ts >= timestamp '2024-03-01 15:00:00' and ts < timestamp '2024-03-11 15:00:00'",
    );
    assert_first_seen(lab, "2024-03-12");
    assert!(
        !lab.tables().iter().any(|name| name.starts_with("null_time") || name.contains("__dbt"))
    );
}

/// W3
fn days_in_new_york(lab: &Lab) {
    // Midnight is at 05:00 UTC until the 10th and at 04:00 after it; event 64 is at 00:00 on the 9th.
    let in_new_york = ["2024-03-09|66|73", "2024-03-10|74|81", "2024-03-11|82|89"];
    let as_written = ["2024-03-09|64|71", "2024-03-10|72|79", "2024-03-11|80|87"];
    let mut expected = Vec::new();
    for (types, days) in [
        (&["timestamp", "timestamptz", "epoch", "epoch_millis"][..], in_new_york),
        (&["local_timestamp", "date", "text", "day_number", "day_text"], as_written),
    ] {
        expected.extend(types.iter().flat_map(|kind| days.map(|day| format!("{kind}|{day}"))));
    }
    expected.sort();
    assert_eq!(lab.rows("select * from $schema.new_york"), expected);
}

/// W3
fn midnights_in_havana(lab: &Lab) {
    assert_eq!(
        lab.rows("select * from $schema.midnights"),
        [
            "t >= timestamp 2024-03-10 05:00:00 and t < timestamp 2024-03-11 04:00:00",
            "t >= timestamp 2024-11-03 04:00:00 and t < timestamp 2024-11-04 05:00:00",
        ]
    );
}

/// M1, M2, W6
fn second_run(lab: &Lab) {
    lab.execute(&["create view $schema.over_tokyo as select id from $schema.tokyo"]);
    // dbt saves the main statement just before it sends it: after the delete, before the insert.
    let saved_sql = lab.dir.join("target/run/lab/models/plain.sql");
    std::fs::remove_file(&saved_sql).unwrap();
    std::fs::create_dir(&saved_sql).unwrap();
    let models = "plain tokyo first_seen breaks misfit strays dressed changes* sized*";
    let mut failures = vec![
        ("plain", "Is a directory"),
        ("breaks", "no_such_column"),
        ("misfit", "Error"),
        ("strays", "1 row(s) with a NULL time or outside the window"),
        ("changes_fail", "out of sync"),
    ];
    // Trino's statements are slow, so it has fewer models.
    if lab.engine != Engine::Trino {
        failures.push(("sized_anew", "holds epoch, but the model now gives epoch_millis"));
        failures.push(("sized_unsaid", "Set meta.append_diff.time_type to epoch_millis"));
    }
    let output =
        Run::new(lab, &format!("run -s {models}"), "step: 2, append_diff_today: 2024-03-13")
            .fails(&failures)
            .says("changes has new columns (added). They are NULL before the window");
    assert!(!output.stdout.contains("has no rows from"), "{output}");
    std::fs::remove_dir(saved_sql).unwrap();

    for model in ["breaks", "misfit", "strays"] {
        assert_days(lab, model, "between 5 and 11");
    }
    assert_days(lab, "plain", if lab.engine == Engine::Trino { "= 5" } else { "between 5 and 11" });
    assert_first_seen(lab, "2024-03-13");
    assert_same_rows(
        lab,
        "select id from $schema.over_tokyo",
        "select id from $schema.events
         where ts >= timestamp '2024-03-01 15:00:00' and ts < timestamp '2024-03-12 15:00:00'",
    );
}

fn times_told_apart_by_size(lab: &Lab) {
    assert_days(lab, "sized_number", "between 5 and 12");
    assert_same_rows(
        lab,
        "select user_id, millis from $schema.sized_millis",
        "select user_id, min(time) * 1000 + 999 from $schema.events
         where user_id is not null and day < date '2024-03-13' group by 1",
    );
    if lab.engine != Engine::Trino {
        assert_days(lab, "sized_text", "between 5 and 12");
        assert_days(lab, "sized_anew", "between 5 and 11");
        assert_days(lab, "sized_unsaid", "between 5 and 11");
    }
}

/// M4
fn schema_changes(lab: &Lab) {
    let added = "case when day > date '2024-03-10' then amount end";
    let appended = format!("case when day = date '2024-03-10' then user_id end, day, id, {added}");
    for (model, columns, last_day) in [
        ("changes", appended.as_str(), 12),
        ("changes_append_new_columns", &appended, 12),
        ("changes_sync_all_columns", &format!("day, id, {added}"), 12),
        ("changes_ignore", "user_id, day, id", 12),
        ("changes_fail", "user_id, day, id", 11),
    ] {
        let days = format!("extract(day from day) between 10 and {last_day}");
        let expected = format!("select {columns} from $schema.events where {days}");
        assert_same_rows(lab, &format!("select * from $schema.{model}"), &expected);
    }
}

/// M7
fn configs_of_dbt(lab: &Lab) {
    assert_days(lab, "dressed", "<= 12");
    assert_eq!(lab.rows("select * from $schema.hook_log"), ["88", "96", "pre", "pre"]);
    let refused = lab.try_sql(&["insert into $schema.dressed values (null, date '2024-01-01')"]);
    assert!(refused.unwrap_err().to_lowercase().contains("null"));
    let (query, expected) = match lab.engine {
        Engine::DuckDb => (
            "select comment, index_count from duckdb_tables() where table_name = 'dressed'",
            "All dressed up|1",
        ),
        Engine::Postgres => (
            "select obj_description('$schema.dressed'::regclass), count(*),
                has_table_privilege('pg_monitor', '$schema.dressed', 'select')
             from pg_indexes where tablename = 'dressed'",
            "All dressed up|1|true",
        ),
        Engine::Trino => (
            "select comment from system.metadata.table_comments
             where catalog_name = 'iceberg' and schema_name = '$schema' and table_name = 'dressed'",
            "All dressed up",
        ),
    };
    assert_eq!(lab.rows(query), [expected]);
}

/// M2, M3
fn after_missed_runs(lab: &Lab) {
    let models = "plain tokyo breaks misfit sized_number";
    Run::new(lab, &format!("run -s {models}"), "step: 3, append_diff_today: 2024-03-30")
        .fails(&[])
        .says("sized_number has no rows from 2024-03-13 until 2024-03-23")
        .says("breaks has no rows from 2024-03-12 until 2024-03-23")
        .says("backstitch backfill tokyo --from 2024-03-13 --until 2024-03-30 --in-place");
    for model in ["breaks", "misfit"] {
        assert_days(lab, model, "in (5, 6, 7, 8, 9, 10, 11, 23, 24, 25, 26, 27, 28, 29)");
    }
    // On Trino, the window that was cut short has been put in.
    let twelfth = if lab.engine == Engine::Trino { "12," } else { "" };
    assert_days(
        lab,
        "plain",
        &format!("in (5, 6, 7, 8, 9, 10, 11, {twelfth} 23, 24, 25, 26, 27, 28, 29)"),
    );
    let is_leftover = |name: &&String| name.contains("__dbt") && !name.starts_with("changes_fail");
    assert_eq!(lab.tables().iter().find(is_leftover), None);
}

/// M5, M7
fn empty_and_full_refresh(lab: &Lab) {
    let vars = "step: 3, append_diff_today: 2024-03-30";
    let [plain, tokyo] = ["plain", "tokyo"].map(|model| format!("select id from $schema.{model}"));
    let before = [lab.rows(&plain), lab.rows(&tokyo)];
    Run::new(lab, "run -s tokyo --empty --full-refresh", vars).fails(&[]);
    if lab.engine == Engine::DuckDb {
        lab.execute(&[
            "alter table $schema.events rename to all_events",
            "create table $schema.events as from $schema.all_events limit 0",
        ]);
        lab.dbt(&["run", "-s", "tokyo", "--sample", "3 days", "--vars", &format!("{{{vars}}}")])
            .ok();
        lab.execute(&["insert into $schema.events from $schema.all_events"]);
    }
    assert_eq!(lab.rows(&tokyo), before[1]);

    Run::new(lab, "run -s plain tokyo first_seen dressed --full-refresh", vars)
        .fails(&[("plain", "backstitch backfill plain --from DATE")]);
    assert_eq!(lab.rows(&plain), before[0]);
    assert_first_seen(lab, "2024-03-30");
    assert_days(lab, "dressed", "< 30");
    assert_same_rows(
        lab,
        "select id from $schema.over_tokyo",
        "select id from $schema.events
         where ts >= timestamp '2024-03-01 15:00:00' and ts < timestamp '2024-03-29 15:00:00'",
    );
}

/// dbt's own incremental would replace the table with whatever window the macros gave.
fn full_refresh_of_ordinary_incrementals(lab: &Lab) {
    let vars = "step: 3, append_diff_today: 2024-03-30";
    let refresh = "--full-refresh -s ordinary ordinary_from_begin";
    Run::new(lab, &format!("run {refresh} ordinary_guarded ordinary_one_day"), vars).fails(&[
        ("ordinary", "only the days from 2024-03-23 until 2024-03-30. Give the model a `begin`"),
        ("ordinary_one_day", "under is_incremental()"),
    ]);
    assert_days(lab, "ordinary", "between 5 and 11");
    assert_days(lab, "ordinary_one_day", "= 11");
    assert_days(lab, "ordinary_from_begin", "between 2 and 29");
    assert_days(lab, "ordinary_guarded", "> 0");

    let vars = format!("{vars}, append_diff_from: 2024-03-04");
    Run::new(lab, &format!("run {refresh}"), &vars)
        .fails(&[("ordinary_from_begin", "backstitch backfill ordinary_from_begin --from DATE")]);
    assert_days(lab, "ordinary", "between 4 and 29");
    assert_days(lab, "ordinary_from_begin", "between 2 and 29");

    lab.dbt(&["run", "--full-refresh", "-s", "ordinary_child", "--vars", "{step: 3}"])
        .exits(1)
        .says("Move the append_diff filter from windowed_parent into it");
    assert_days(lab, "ordinary_child", "between 5 and 11");
}

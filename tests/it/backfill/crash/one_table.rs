//! Each method, and each kind of run, on one table.

use std::time::Duration;

use backstitch::backfill::{Edit, EditOptions, Env, Method, Options, Outside, Undoing};
use backstitch::error::Result;

use super::{Case, Job, survive};
use crate::backfill::edit::{DAILY_EDIT, TIMES_100, edited};
use crate::backfill::shop::{self, DAILY, FIRST_SEEN};
use crate::backfill::wire::{self, options, select};
use crate::on_engines;
use crate::support::Lab;

fn backfill(env: &Env, model: &str, options: Options) -> Result<()> {
    wire::backfill(env, model, options).map(drop)
}

fn case(name: &'static str, (table, before, after): (&str, &str, &str), job: Job) -> Case {
    let tables = vec![(format!("$schema.{table}"), before.into(), after.into())];
    Case {
        name,
        tables,
        views: Vec::new(),
        prepare: |_| Ok(()),
        job,
        kept_as: "_replaced",
        abort: None,
        shared_commit: Duration::ZERO,
        step: 1,
    }
}

fn stale_daily() -> String {
    format!(
        "select day, events, case when day < date '2024-01-25' then 0 else total end as total from ({DAILY}) as d"
    )
}

fn until_the_25th(period: &str) -> Options {
    Options { until: "2024-01-25".parse().ok(), ..options(period) }
}

fn a_rebuild_by_time(lab: Lab) {
    shop::set_up(&lab);
    let job: Job = |env| {
        backfill(env, "daily", Options { outside: Some(Outside::Keep), ..until_the_25th("12d") })
    };
    survive(
        &lab,
        Case {
            abort: Some("daily"),
            ..case("a rebuild by time", ("daily", &stale_daily(), DAILY), job)
        },
    );
}
on_engines!(a_rebuild_by_time);

/// The query makes the shadow, and one ledger write both ends the run and lets go of the table.
fn one_query(lab: Lab) {
    shop::set_up(&lab);
    let job: Job = |env| backfill(env, "daily", Options { period: None, ..options("1d") });
    lab.write(
        "models/daily.sql",
        &format!(
            "{{{{ config(materialized='table') }}}} {}",
            DAILY.replace("$schema", &lab.schema)
        ),
    );
    survive(
        &lab,
        Case { abort: Some("daily"), ..case("one query", ("daily", &stale_daily(), DAILY), job) },
    );
}
on_engines!(one_query: trino);

fn several_threads(lab: Lab) {
    shop::set_up(&lab);
    let job: Job = |env| backfill(env, "daily", Options { threads: Some(3), ..options("7d") });
    survive(&lab, case("three threads", ("daily", &stale_daily(), DAILY), job));
}
on_engines!(several_threads);

fn chunks_that_share_a_commit(lab: Lab) {
    shop::set_up(&lab);
    let job: Job = |env| backfill(env, "daily", options("3d"));
    let case = case("a shared commit", ("daily", &stale_daily(), DAILY), job);
    survive(&lab, Case { shared_commit: Duration::from_secs(3600), ..case });
}
on_engines!(chunks_that_share_a_commit: duckdb, postgres);

const RANKED: &str = "select id, happened_at, row_number() over (partition by user_id order by id) as nth from $schema.events";

fn a_rebuild_by_key(lab: Lab) {
    shop::set_up(&lab);
    lab.write("models/ranked.sql", &format!("{{{{ config(materialized='table') }}}} {RANKED}"));
    let job: Job =
        |env| backfill(env, "ranked", Options { method: Some(Method::Key), ..options("16d") });
    survive(
        &lab,
        case("a rebuild by key", ("ranked", &format!("{RANKED} where id > 5"), RANKED), job),
    );
}
on_engines!(a_rebuild_by_key);

fn a_rebuild_by_slices(lab: Lab) {
    shop::set_up(&lab);
    let running =
        "select id, happened_at, sum(id) over (order by id) as so_far from $schema.events";
    lab.write("models/running.sql", &format!("{{{{ config(materialized='table') }}}} {running}"));
    let job: Job = |env| backfill(env, "running", options("16d"));
    survive(
        &lab,
        case("a rebuild by slices", ("running", &format!("{running} where id > 5"), running), job),
    );
}
on_engines!(a_rebuild_by_slices: duckdb, postgres, trino_memory);

fn a_replay(lab: Lab) {
    shop::set_up(&lab);
    let job: Job = |env| {
        backfill(env, "first_seen", Options { method: Some(Method::Replay), ..options("16d") })
    };
    survive(
        &lab,
        case(
            "a replay",
            ("first_seen", &format!("{FIRST_SEEN} having user_id < 3"), FIRST_SEEN),
            job,
        ),
    );
}
on_engines!(a_replay: duckdb, postgres, trino_memory);

fn a_merge(lab: Lab) {
    shop::set_up(&lab);
    let sql = "select user_id, max(happened_at) as last_at from $events where cast(happened_at as date) = date '{{ var('target_date', '2024-01-01') }}' group by 1";
    let config = "materialized='incremental', incremental_strategy='delete+insert', unique_key='user_id', event_time='last_at', begin='2024-01-03'";
    shop::model(&lab, "latest", config, sql);
    let latest = "select user_id, max(happened_at) as last_at from $schema.events where id between 12 and 23 group by 1";
    let job: Job = |env| {
        backfill(env, "latest", Options { until: "2024-01-05".parse().ok(), ..options("1d") })
    };
    survive(
        &lab,
        case("a merge", ("latest", &format!("{latest} having user_id < 2"), latest), job),
    );
}
on_engines!(a_merge: postgres, trino);

fn a_repair(lab: Lab) {
    shop::set_up(&lab);
    let job: Job =
        |env| backfill(env, "daily", Options { in_place: true, ..until_the_25th("24d") });
    survive(
        &lab,
        Case {
            kept_as: "_replaced_rows",
            abort: Some("daily"),
            ..case("a repair", ("daily", &stale_daily(), DAILY), job)
        },
    );
}
on_engines!(a_repair);

fn roll_back(env: &Env) -> Result<()> {
    Undoing::rollback(env, &select(env, "daily"))?.run().map(drop)
}

fn a_rollback(lab: Lab) {
    shop::set_up(&lab);
    let case = case("a rollback", ("daily", &stale_daily(), &stale_daily()), roll_back);
    survive(
        &lab,
        Case {
            prepare: |env| backfill(env, "daily", options("31d")),
            kept_as: "_rolled_back",
            ..case
        },
    );
}
on_engines!(a_rollback: duckdb, postgres, trino_memory);

fn the_rollback_of_a_repair(lab: Lab) {
    shop::set_up(&lab);
    let case =
        case("the rollback of a repair", ("daily", &stale_daily(), &stale_daily()), roll_back);
    let prepare: Job =
        |env| backfill(env, "daily", Options { in_place: true, ..until_the_25th("24d") });
    survive(&lab, Case { prepare, kept_as: "_rolled_back", ..case });
}
on_engines!(the_rollback_of_a_repair: postgres, trino);

fn an_edit(lab: Lab) {
    shop::set_up(&lab);
    lab.write(DAILY_EDIT, TIMES_100);
    let job: Job = |env| {
        let options = EditOptions { period: Some("16d".parse()?), ..EditOptions::default() };
        Edit::plan_all(env, &options)?.into_iter().try_for_each(|edit| edit.run().map(drop))
    };
    survive(
        &lab,
        case("an edit", ("daily", &format!("{DAILY} union all select null, 0, 1"), &edited()), job),
    );
}
on_engines!(an_edit: postgres);

//! B2: fails statement N, for every N, before it runs and after it commits; resumes; and checks the rows.
//!
//! On Trino each point takes ten seconds, so CI tries only those at which a table has changed and the
//! ledger does not say so yet. BACKSTITCH_TEST_SOAK=1 tries them all there too.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstitch::backfill::{Backfill, Edit, EditOptions, Options, Site, Undoing};
use backstitch::error::Result;
use backstitch::warehouse::{Access, Connection, Fault, Interrupt, SqlError, Warehouse};

use super::shop::{self, DAILY, FIRST_SEEN, LAST_SEEN};
use super::wire::{Tap, load, options, site};
use crate::on_engines;
use crate::support::{Engine, Lab, announce};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Crash {
    Before,
    After,
    /// The statement commits and its reply is lost, but the process lives.
    LostReply,
}

#[derive(Clone, Copy, PartialEq)]
enum Statement {
    Read,
    LedgerWrite,
    TableWrite,
}

type Sent = Arc<Mutex<Vec<Statement>>>;

fn fuse(at: usize, crash: Crash, sent: Sent) -> Tap {
    Arc::new(move |sql, is_write, send| {
        let mut sent = sent.lock().unwrap();
        sent.push(match (is_write, sql.contains("backstitch_ledger")) {
            (false, _) => Statement::Read,
            (true, true) => Statement::LedgerWrite,
            (true, false) => Statement::TableWrite,
        });
        let (nth, lost) = (sent.len() - 1, Err(SqlError::new(Fault::Lost, "crashed")));
        match crash {
            _ if nth < at => send(sql),
            Crash::After | Crash::LostReply if nth == at => send(sql).and(lost),
            Crash::LostReply => send(sql),
            _ => lost,
        }
    })
}

struct Case {
    table: &'static str,
    /// Queries for the table's rows before the job, and after.
    before: String,
    after: String,
    /// Runs with no crash, ahead of the job.
    prepare: for<'a> fn(&'a Site<'a>) -> Result<()>,
    job: for<'a> fn(&'a Site<'a>) -> Result<()>,
    /// Where the rows from before are kept.
    kept_as: Option<&'static str>,
}

fn backfill<'a>(site: &'a Site<'a>, model: &str, options: Options) -> Result<()> {
    Backfill::plan(site, site.project.manifest.model(model)?, options)?.run().map(drop)
}

fn stale_daily() -> String {
    format!(
        "select day, events, case when day < date '2024-01-25' then 0 else total end as total from ({DAILY}) as d"
    )
}

fn rows(connection: &mut dyn Connection, query: &str) -> Option<Vec<Vec<String>>> {
    let mut rows: Vec<_> = connection.query(query).ok()?.texts().collect();
    rows.sort();
    Some(rows)
}

fn survive(lab: &Lab, name: &str, case: Case) {
    shop::set_up(lab);
    lab.write(super::edit::DAILY_EDIT, super::edit::TIMES_100);
    let (project, interrupt) = (load(lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let mut connection = warehouse.connect().unwrap();
    let connection = connection.as_mut();
    let sql = |text: &str| text.replace("$schema", &format!("{}.{}", lab.database, lab.schema));
    let table = |connection: &mut dyn Connection, suffix: &str| {
        rows(connection, &sql(&format!("select * from $schema.{}{suffix}", case.table)))
    };
    let calm = site(&project, &warehouse, &interrupt, Arc::new(|sql, _, send| send(sql)));
    let live = project.manifest.model(case.table).unwrap().relation();
    let others = |connection: &mut dyn Connection| {
        let names = warehouse
            .dialect()
            .relations(connection, &live)
            .unwrap()
            .into_iter()
            .map(|(name, _)| name);
        names.filter(|name| name != "events").collect::<Vec<_>>()
    };
    let reset = |connection: &mut dyn Connection| {
        for name in others(connection) {
            connection.execute(&sql(&format!("drop table $schema.{name}"))).unwrap();
        }
        connection
            .execute(&sql(&format!("create table $schema.{} as {}", case.table, case.before)))
            .unwrap();
        (case.prepare)(&calm).unwrap();
    };
    let run_until = |at: usize, crash: Crash| {
        let sent = Sent::default();
        let mut doomed = site(&project, &warehouse, &interrupt, fuse(at, crash, sent.clone()));
        if crash != Crash::LostReply {
            // It looks at its lease once, so that the statements are the same however long they take.
            (doomed.pace.retries, doomed.pace.trust) = (0, Duration::from_secs(3600));
        }
        let result = (case.job)(&doomed);
        (result, sent.lock().unwrap().clone())
    };

    reset(connection);
    let (before, after) =
        (table(connection, "").unwrap(), rows(connection, &sql(&case.after)).unwrap());
    assert_ne!(before, after);
    let (result, statements) = run_until(usize::MAX, Crash::After);
    result.unwrap();
    assert_eq!(table(connection, "").unwrap(), after);

    let thorough =
        lab.engine != Engine::Trino || std::env::var_os("BACKSTITCH_TEST_SOAK").is_some();
    let points = (0..statements.len())
        .flat_map(|at| [Crash::Before, Crash::After, Crash::LostReply].map(|crash| (at, crash)));
    let points: Vec<_> = points
        .filter(|(at, crash)| match crash {
            Crash::Before => thorough,
            Crash::After => thorough || statements[*at] == Statement::TableWrite,
            Crash::LostReply => thorough && statements[*at] != Statement::Read,
        })
        .collect();
    for (at, crash) in points.iter().copied() {
        let point = format!("{crash:?} statement {at} of {}", statements.len());
        reset(connection);
        let (result, _) = run_until(at, crash);
        assert_eq!(result.is_ok(), crash == Crash::LostReply, "{point}: {result:?}");

        let now = table(connection, "");
        let is_whole = match (&now, case.kept_as) {
            (Some(now), Some(_)) => *now == before || *now == after,
            (None, Some(kept_as)) => {
                lab.engine == Engine::Trino && table(connection, kept_as).as_ref() == Some(&before)
            }
            (now, None) => {
                let staged = table(connection, "_refresh_chunk")
                    .filter(|_| lab.engine == Engine::Trino)
                    .unwrap_or_default();
                let days = |rows: &[Vec<String>]| {
                    rows.iter().map(|row| row[0].clone()).collect::<std::collections::BTreeSet<_>>()
                };
                let now = now.as_deref().unwrap_or_default();
                now.iter().all(|row| before.contains(row) || after.contains(row))
                    && days(&[now, &staged].concat()) == days(&after)
            }
        };
        assert!(is_whole, "{point} left {now:?}");

        if result.is_err() {
            (case.job)(&calm).unwrap_or_else(|error| panic!("resuming after {point}: {error}"));
        }
        assert_eq!(table(connection, "").unwrap(), after, "{point}");
        // A run whose very last statement committed is over, so the same command was a new one.
        let ran_twice = crash == Crash::After && at == statements.len() - 1;
        if let Some(kept_as) = case.kept_as.filter(|_| !ran_twice) {
            assert_eq!(table(connection, kept_as).as_ref(), Some(&before), "{point}");
        }
        assert_eq!(
            others(connection).len(),
            2 + usize::from(case.kept_as.is_some()),
            "{point} left {:?}",
            others(connection)
        );
    }
    announce(&format!(
        "{name} on {:?}: {} statements, {} crash points survived",
        lab.engine,
        statements.len(),
        points.len()
    ));
}

fn a_rebuild(lab: Lab) {
    let job: for<'a> fn(&'a Site<'a>) -> Result<()> = |site| {
        let until = Some(jiff::civil::date(2024, 1, 25));
        backfill(
            site,
            "daily",
            Options { until, outside: Some(backstitch::backfill::Outside::Keep), ..options("12d") },
        )
    };
    survive(
        &lab,
        "a rebuild",
        Case {
            table: "daily",
            before: stale_daily(),
            after: DAILY.into(),
            prepare: |_| Ok(()),
            job,
            kept_as: Some("_replaced"),
        },
    );
}
on_engines!(a_rebuild);

fn a_model_that_reads_itself(lab: Lab) {
    let case = Case {
        table: "first_seen",
        before: format!("{FIRST_SEEN} having user_id < 3"),
        after: FIRST_SEEN.into(),
        prepare: |_| Ok(()),
        job: |site| backfill(site, "first_seen", options("16d")),
        kept_as: Some("_replaced"),
    };
    survive(&lab, "a model that reads itself", case);
}
on_engines!(a_model_that_reads_itself: duckdb, postgres, trino_memory);

fn a_merge(lab: Lab) {
    let case = Case {
        table: "last_seen",
        before: format!("{LAST_SEEN} having user_id < 3"),
        after: LAST_SEEN.into(),
        prepare: |_| Ok(()),
        job: |site| backfill(site, "last_seen", options("16d")),
        kept_as: Some("_replaced"),
    };
    survive(&lab, "a merge", case);
}
on_engines!(a_merge: postgres);

fn a_repair(lab: Lab) {
    let job: for<'a> fn(&'a Site<'a>) -> Result<()> = |site| {
        let period = if site.warehouse.dialect().has_transactions() { "12d" } else { "24d" };
        let until = Some(jiff::civil::date(2024, 1, 25));
        backfill(site, "daily", Options { in_place: true, until, ..options(period) })
    };
    survive(
        &lab,
        "a repair",
        Case {
            table: "daily",
            before: stale_daily(),
            after: DAILY.into(),
            prepare: |_| Ok(()),
            job,
            kept_as: None,
        },
    );
}
on_engines!(a_repair);

fn a_rollback(lab: Lab) {
    let case = Case {
        table: "daily",
        before: stale_daily(),
        after: stale_daily(),
        prepare: |site| backfill(site, "daily", Options { no_probe: true, ..options("31d") }),
        job: |site| Undoing::rollback(site, site.project.manifest.model("daily")?)?.run().map(drop),
        kept_as: Some("_rolled_back"),
    };
    survive(&lab, "a rollback", case);
}
on_engines!(a_rollback: duckdb, postgres, trino_memory);

fn an_edit(lab: Lab) {
    let case = Case {
        table: "daily",
        before: format!("{DAILY} union all select null, 0, 1"),
        after: super::edit::edited(),
        prepare: |_| Ok(()),
        job: |site| {
            let options = EditOptions { period: Some("16d".parse()?), ..EditOptions::default() };
            Edit::plan_all(site, &options)?.into_iter().try_for_each(|edit| edit.run().map(drop))
        },
        kept_as: Some("_replaced"),
    };
    survive(&lab, "an edit", case);
}
on_engines!(an_edit: postgres);

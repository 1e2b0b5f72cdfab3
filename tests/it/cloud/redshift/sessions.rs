//! Other sessions: a reader that holds the table, and a run that takes it over.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstitch::warehouse::{Access, Interrupt, Warehouse};

use super::{FACTS, RIGHT, set_up, write_model};
use crate::backfill::wire::{self, Tap};
use crate::cloud::{Cloud, on_each_service};

on_each_service!(other_sessions, redshift: Redshift);

fn other_sessions(cloud: &Cloud) {
    set_up(cloud);
    cloud.sql(
        "create table $schema.facts as select id, day, amount - 1 as amount from $schema.events",
    );
    write_model(
        cloud,
        "facts",
        "materialized='table', event_time='day'",
        "select id, day, amount from $events",
    );
    let (project, interrupt, schema) =
        (wire::load(&cloud.lab), Interrupt::default(), &cloud.lab.schema);
    let warehouse = Warehouse::new(&project, Access::Write);
    let backfill = |tap: Tap| {
        let mut env = wire::env(&project, &warehouse, &interrupt, tap);
        env.pace.trust = Duration::ZERO;
        wire::backfill(&env, "facts", wire::options("8d"))
    };

    // The swap gives up its first wait, and the reader has gone by its second.
    let (reader, locks) = (Mutex::new(warehouse.connect().unwrap()), Arc::new(AtomicUsize::new(0)));
    reader.lock().unwrap().execute(&format!("begin; select count(*) from {schema}.facts")).unwrap();
    let counted = locks.clone();
    backfill(Arc::new(move |sql, _, send| {
        // Chunks can pass over the blocks of a copy only if it is sorted by their days.
        if sql.starts_with("create table") && sql.contains("_chunk\"") {
            assert!(sql.contains(r#"sortkey ("input_number", "input_0_column_2")"#), "{sql}");
        }
        if sql.contains("lock table") && counted.fetch_add(1, Ordering::SeqCst) == 1 {
            reader.lock().unwrap().execute("commit")?;
        }
        send(sql)
    }))
    .unwrap();
    assert_eq!(locks.load(Ordering::SeqCst), 2);
    cloud.assert_same_rows(FACTS, RIGHT);

    // The claim comes after the snapshot of the chunk's transaction.
    let rival = Mutex::new(warehouse.connect().unwrap());
    let claim = format!(
        "insert into {schema}.backstitch_ledger (table_name, seq, event) values ('facts', 1000000, 'claimed')"
    );
    let refusal = backfill(Arc::new(move |sql, _, send| {
        send(sql)?;
        if sql.starts_with("insert into") && sql.contains("\"facts_refresh\" (") {
            rival.lock().unwrap().execute(&claim)?;
        }
        Ok(())
    }));
    assert!(
        refusal.is_err_and(|error| error
            .to_string()
            .contains("another run has taken this table over"))
    );
    assert_eq!(cloud.sql("select count(*) from $schema.facts_refresh"), ["0"]);
}

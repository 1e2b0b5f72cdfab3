//! A rebuild reads each table as seldom as its checks allow, and still finds every write to the live table.

use std::sync::{Arc, Mutex};

use backstitch::warehouse::{Access, Interrupt, Warehouse};

use super::orders_source::{set_up, write_model};
use super::wire::{self, Tap};
use crate::on_engines;
use crate::support::Lab;

const DIFFERING: &str = "(table shop.facts except all table shop.orders) union all \
                         (table shop.orders except all table shop.facts)";

/// Rebuilds `facts`, and calls `meanwhile` once its one query has run. Returns the statements.
fn rebuild(lab: &Lab, meanwhile: impl FnOnce() + Send + 'static) -> Vec<String> {
    let (sent, meanwhile) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(Some(meanwhile)));
    let log = sent.clone();
    let tap: Tap = Arc::new(move |sql, _, send| {
        send(sql)?;
        log.lock().unwrap().push(sql.to_owned());
        if sql.contains("as chunk") {
            meanwhile.lock().unwrap().take().into_iter().for_each(|write| write());
        }
        Ok(())
    });
    let (project, interrupt) = (wire::load(lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let env = wire::env(&project, &warehouse, &interrupt, tap);
    wire::backfill(&env, "facts", wire::options("auto")).unwrap();
    assert_eq!(lab.rows(DIFFERING), [""; 0]);
    sent.lock().unwrap().clone()
}

fn count(statements: &[String], words: &str) -> usize {
    statements.iter().filter(|sql| sql.contains(words)).count()
}

fn three_scans_check_a_rebuild_and_miss_no_write(lab: Lab) {
    set_up(&lab);
    let past_the_mark = "where updated_at > (select max(updated_at) from {{ this }})";
    let config =
        "unique_key='id', event_time='ordered_at', indexes=[{'columns': ['id'], 'unique': true}]";
    write_model(&lab, "facts", config, "select * from $orders", past_the_mark);
    rebuild(&lab, || ());
    let unique =
        "select count(*) from pg_index where indrelid = 'shop.facts'::regclass and indisunique";
    assert_eq!(lab.rows(unique), ["1"]);

    let quiet = rebuild(&lab, || ());
    let from = |table: &str| format!(r#"from "{}"."shop"."{table}""#, lab.database);
    let scans = ["facts", "facts_refresh"].map(|table| count(&quiet, &from(table)));
    // The last look is taken again under the lock if anyone on the server has committed since.
    assert!(matches!(scans, [2 | 3, 1]), "{scans:?} in {quiet:#?}");
    assert_eq!(count(&quiet, "group by 1"), 2);

    // Each of these leaves the live table with as many rows as before, or with no new one.
    for write in [
        "update $.facts set amount = 999 where id = 1; update $.orders set amount = 999 where id = 1",
        "delete from $.facts where id = 2; delete from $.orders where id = 2",
        "update $.orders set amount = 998 where id = 3; create table $.new as table $.orders; \
         drop table $.facts; alter table $.new rename to facts",
    ] {
        let (mut client, write) = (lab.postgres_client(), write.replace('$', "shop"));
        let sent = rebuild(&lab, move || client.batch_execute(&write).unwrap());
        assert_eq!(count(&sent, "as chunk"), 2);
    }

    // This writer is older than the run, writes under a savepoint, and commits in the middle.
    let mut slow = lab.postgres_client();
    slow.batch_execute(
        "begin; savepoint inside; update shop.facts set amount = 997 where id = 4; \
         update shop.orders set amount = 997 where id = 4",
    )
    .unwrap();
    lab.execute(&["create table $schema.later ()"]);
    rebuild(&lab, move || slow.batch_execute("commit").unwrap());
}
on_engines!(three_scans_check_a_rebuild_and_miss_no_write: postgres);

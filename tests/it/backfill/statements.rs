//! How many statements a small model's backfill sends to Trino, and the short cuts that keep them few.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstitch::backfill::{Backfill, Options};
use backstitch::render::Mode;
use backstitch::warehouse::{Access, Fault, Interrupt, SqlError, Warehouse};

use super::shop;
use super::wire::{self, Tap, env, load, select, untouched};
use crate::on_engines;
use crate::support::Lab;

const MOST_STATEMENTS: usize = 20;

const ROWS: &str = "select id, happened_at, cast(amount as decimal(9, 2)) as amount from";
const TESTS: &str = "version: 2
models:
  - name: payments
    columns: [{name: id, data_tests: [unique, not_null]}, {name: amount, data_tests: [not_null]}]
";

/// `payments` is incremental, reads a staging view, and has tests. `users` is a table with no time column.
fn set_up(lab: &Lab) {
    shop::load_events(lab);
    let source = "sources: [{name: raw, schema: '{{ target.schema }}', tables: [{name: events}]}]";
    lab.write("models/schema.yml", &format!("{TESTS}{source}\n"));
    let models = [
        ("staged", "materialized='view'", format!("{ROWS} {{{{ source('raw', 'events') }}}}")),
        (
            "payments",
            "materialized='incremental', incremental_strategy='merge', unique_key='id'",
            "select * from {{ ref('staged') }} \
             {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
                .into(),
        ),
        (
            "users",
            "materialized='table'",
            USERS.replace("$schema.events", "{{ source('raw', 'events') }}"),
        ),
    ];
    for (name, config, sql) in models {
        lab.write(&format!("models/{name}.sql"), &format!("{{{{ config({config}) }}}} {sql}"));
    }
    lab.execute(&[
        &format!("create view $schema.staged as {ROWS} {}.$schema.events", lab.database),
        &format!("create table $schema.payments as {ROWS} $schema.events where id < 100"),
    ]);
}

const USERS: &str = "select user_id, count(*) as events from $schema.events group by 1";

fn by_default() -> Options {
    Options { renderer: Mode::Native, ..Options::default() }
}

fn a_small_model_takes_few_statements(lab: Lab) {
    set_up(&lab);
    let (project, interrupt) = (load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let sent = Arc::new(Mutex::new(Vec::new()));
    let noted = sent.clone();
    let tap: Tap = Arc::new(move |sql, _, send| {
        noted.lock().unwrap().push(sql.to_owned());
        send(sql)
    });
    let mut env = env(&project, &warehouse, &interrupt, tap);
    // So that the statements are the same however long they take.
    env.pace.trust = Duration::from_secs(3600);
    // The first makes the ledger, and the second moves an old table aside.
    for model in ["payments", "payments", "users", "users"] {
        wire::backfill(&env, model, by_default()).unwrap();
        let sent = std::mem::take(&mut *sent.lock().unwrap());
        assert!(sent.len() <= MOST_STATEMENTS, "{model}: {} {sent:#?}", sent.len());
    }
    shop::assert_rows(&lab, "payments", &format!("{ROWS} $schema.events"));
    shop::assert_rows(&lab, "users", USERS);

    // Each test has its own answer, though they share a statement.
    lab.execute(&["insert into $schema.events values (1000, timestamp '2024-01-05', 1, null)"]);
    let error = wire::backfill(&env, "payments", by_default()).unwrap_err();
    assert_eq!(error.notes[0], "not_null_payments_amount: got 1 results");
}
on_engines!(a_small_model_takes_few_statements: trino);

/// A claim starts from what the plan saw of the ledger, however long the user has taken to say yes.
fn a_plan_that_has_waited_gives_way(lab: Lab) {
    set_up(&lab);
    let (project, interrupt) = (load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let mut calm = env(&project, &warehouse, &interrupt, untouched());
    wire::backfill(&calm, "users", by_default()).unwrap();
    // Only a holder whose queries go on is alive.
    (calm.pace.silence, calm.pace.heartbeat) =
        (Duration::from_secs(60), Duration::from_millis(300));
    let plan = || Backfill::plan(&calm, &select(&calm, "users"), by_default()).unwrap();
    let (during, after) = (plan(), plan());

    let (holding, held) = std::sync::mpsc::channel();
    let (going_on, may_go_on) = std::sync::mpsc::channel::<()>();
    let may_go_on = Mutex::new(may_go_on);
    let pause: Tap = Arc::new(move |sql, _, send| {
        if sql.starts_with("create table") {
            holding.send(()).unwrap();
            let _ = may_go_on.lock().unwrap().recv();
        }
        send(sql)
    });
    let mut holder = env(&project, &warehouse, &interrupt, pause);
    holder.pace.heartbeat = Duration::from_millis(300);
    std::thread::scope(|scope| {
        let holder = scope.spawn(|| wire::backfill(&holder, "users", by_default()).map(drop));
        held.recv().unwrap();
        let refusal = during.run().map(drop);
        drop(going_on);
        assert!(refusal.unwrap_err().message.contains("another run holds"));
        holder.join().unwrap().unwrap();
    });

    lab.execute(&["insert into $schema.events values (1000, timestamp '2024-01-05', 999, '1')"]);
    after.run().unwrap();
    shop::assert_rows(&lab, "users", USERS);
    assert!(lab.tables().contains(&"users_replaced_run2".to_owned()), "{:?}", lab.tables());
}
on_engines!(a_plan_that_has_waited_gives_way: trino_memory);

fn a_query_that_was_to_make_the_shadow_is_halved(lab: Lab) {
    set_up(&lab);
    let (project, interrupt) = (load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let has_failed = Arc::new(AtomicBool::new(false));
    let fails = has_failed.clone();
    let tap: Tap = Arc::new(move |sql, _, send| {
        let fills = sql.starts_with("create table") && sql.ends_with("as chunk");
        match fills && !fails.swap(true, Ordering::SeqCst) {
            true => Err(SqlError::new(Fault::TooBig, "out of memory")),
            false => send(sql),
        }
    });
    let mut env = env(&project, &warehouse, &interrupt, tap);
    env.pace.trust = Duration::from_secs(3600);
    wire::backfill(&env, "payments", by_default()).unwrap();
    assert!(has_failed.load(Ordering::SeqCst));
    shop::assert_rows(&lab, "payments", &format!("{ROWS} $schema.events"));
}
on_engines!(a_query_that_was_to_make_the_shadow_is_halved: trino);

//! A rollback never leaves a hole that the daily job does not fill.

use backstitch::backfill::Undoing;
use backstitch::warehouse::{Access, Interrupt, Warehouse};

use super::hints::follow;
use super::orders_source::{ALL, model, set_up, write_model};
use super::shop::{assert_rows, backfill};
use super::wire;
use crate::on_engines;
use crate::support::{Lab, Output};

const EVERY_ORDER: &str = "select * from $orders";
const BY_ID: &str =
    "unique_key='id', incremental_strategy='delete+insert', event_time='ordered_at'";
const PAST_THE_MARK: &str = "where updated_at > (select max(updated_at) from {{ this }})";
const LAST_DAYS: &str = "where ordered_at >= current_date - interval '3' day";
const JANUARY_10: &str = "--from 2024-01-10 --until 2024-01-12 --in-place";
/// An order of January 10.
const UPDATE: &str = "update $schema.orders set amount = 777, updated_at = timestamp '2024-02-01 10:00:00' where id = 272";
const NEW_ORDER: &str = "insert into $schema.orders values \
     (360, 0, timestamp '2024-02-01 11:00:00', timestamp '2024-02-01 11:00:00', 1)";

fn rollback(lab: &Lab, line: &str) -> Output {
    let words = ["rollback"].into_iter().chain(line.split(' '));
    lab.backstitch(&words.chain(["--today", "2024-02-02", "--yes"]).collect::<Vec<_>>())
}

fn a_write_on_any_day_rules_out_the_rollback_of_a_repair(lab: Lab) {
    set_up(&lab);
    model(&lab, "marked", BY_ID, EVERY_ORDER, PAST_THE_MARK);
    let before = lab.rows(ALL);
    lab.execute(&[UPDATE]);
    backfill(&lab, &format!("marked {JANUARY_10}")).ok();
    rollback(&lab, "marked").ok();
    assert_eq!(lab.rows("select * from $schema.marked"), before);

    // The repair takes in the waiting update, and the job raises the mark on another day.
    backfill(&lab, &format!("marked {JANUARY_10}")).ok();
    lab.execute(&[NEW_ORDER, &format!("insert into $schema.marked {ALL} where id = 360")]);
    rollback(&lab, "marked").exits(1).says("has been written to since").says("--force");
    assert_rows(&lab, "marked", ALL);

    let forced = rollback(&lab, "marked --force").ok().says(JANUARY_10);
    assert_eq!(lab.rows("select amount from $schema.marked where id = 272"), ["12"]);
    follow(&lab, &forced, "backfill").ok();
    assert_rows(&lab, "marked", ALL);
}
on_engines!(a_write_on_any_day_rules_out_the_rollback_of_a_repair);

fn each_kind_of_write_is_seen(lab: Lab) {
    set_up(&lab);
    model(&lab, "recent", BY_ID, EVERY_ORDER, LAST_DAYS);
    let made_anew = "alter table $schema.recent rename to was; create table $schema.recent as table $schema.was";
    for (range, write) in [
        (JANUARY_10, "update $schema.recent set amount = amount + 1 where id = 0"),
        (JANUARY_10, "delete from $schema.recent where id = 272"),
        ("", "delete from $schema.recent where id = 0"),
        ("", made_anew),
    ] {
        backfill(&lab, &format!("recent {range}")).ok();
        lab.execute(&[write]);
        rollback(&lab, "recent").exits(1).says("has been written to since");
    }

    // This writer's transaction is older than the publish's.
    let mut writer = lab.postgres_client();
    writer.batch_execute("begin; select txid_current()").unwrap();
    backfill(&lab, &format!("recent {JANUARY_10}")).ok();
    writer.batch_execute("update shop.recent set amount = 0 where id = 1; commit").unwrap();
    rollback(&lab, "recent").exits(1).says("has been written to since");

    // Upkeep and a write that is taken back change no row.
    backfill(&lab, &format!("recent {JANUARY_10}")).ok();
    writer.batch_execute("begin; update shop.recent set amount = 0; rollback").unwrap();
    writer.batch_execute("vacuum (full, freeze) shop.recent").unwrap();
    assert!(rollback(&lab, "recent --force --json").ok().json()["mend"].is_null());

    // The job comes after the plan has been shown.
    backfill(&lab, "recent").ok();
    let project = wire::load(&lab);
    let (warehouse, interrupt) = (Warehouse::new(&project, Access::Write), Interrupt::default());
    let env = wire::env(&project, &warehouse, &interrupt, wire::untouched());
    let undoing = Undoing::rollback(&env, &wire::select(&env, "recent")).unwrap();
    lab.execute(&[NEW_ORDER, &format!("insert into $schema.recent {ALL} where id = 360")]);
    assert!(undoing.run().unwrap_err().message.contains("has been written to since"));
    assert_rows(&lab, "recent", ALL);
    backfill(&lab, "recent").ok();
}
on_engines!(each_kind_of_write_is_seen: postgres);

fn a_swap_is_rolled_back_if_the_next_run_catches_up(lab: Lab) {
    set_up(&lab);
    model(&lab, "marked", BY_ID, EVERY_ORDER, PAST_THE_MARK);
    model(&lab, "rebuilt", "materialized='table'", EVERY_ORDER, "");
    model(&lab, "parent", BY_ID, EVERY_ORDER, PAST_THE_MARK);
    model(&lab, "child", BY_ID, EVERY_ORDER, LAST_DAYS);
    write_model(&lab, "child", BY_ID, "select * from {{ ref('parent') }}", LAST_DAYS);
    let by_the_source = "where id > (select max(id) - 2 from $schema.orders) and id not in (select id from {{ this }})";
    model(&lab, "windowed", BY_ID, EVERY_ORDER, by_the_source);
    backfill(&lab, "marked rebuilt windowed").ok();
    backfill(&lab, "parent+").ok();
    lab.execute(&[
        UPDATE,
        NEW_ORDER,
        &format!("insert into $schema.windowed {ALL} where id = 360"),
    ]);
    rollback(&lab, "windowed").exits(1).says("windowed has been written to since");
    let daily_job = || lab.dbt(&["run", "--select", "marked", "rebuilt"]).ok();
    daily_job();
    assert!(!rollback(&lab, "marked rebuilt").ok().stdout.contains("backstitch backfill"));
    assert_eq!(lab.rows("select count(*) from $schema.marked"), ["360"]);
    daily_job();
    assert_rows(&lab, "marked", ALL);
    assert_rows(&lab, "rebuilt", ALL);

    // No run would delete these rows again.
    backfill(&lab, "marked").ok();
    lab.execute(&["delete from $schema.marked where id < 5"]);
    rollback(&lab, "marked").exits(1).says("deleted would come back");

    // The child's later runs go by the clock, so they would never read this order again.
    lab.execute(&[&format!("insert into $schema.child {ALL} where id = 360")]);
    rollback(&lab, "parent+").exits(1).says("child has been written to since");
    assert!(!lab.tables().iter().any(|table| table == "parent_rolled_back"));
    let forced = rollback(&lab, "parent+ --force").ok().says("backstitch backfill child");
    lab.dbt(&["run", "--select", "parent"]).ok();
    follow(&lab, &forced, "backfill").ok();
    assert_rows(&lab, "child", ALL);
}
on_engines!(a_swap_is_rolled_back_if_the_next_run_catches_up: postgres);

fn a_run_with_no_seal_goes_by_its_count(lab: Lab) {
    set_up(&lab);
    model(&lab, "recent", BY_ID, EVERY_ORDER, LAST_DAYS);
    let unsealed = |range: &str| {
        backfill(&lab, &format!("recent {range}")).ok();
        lab.execute(&[
            "delete from $schema.backstitch_ledger where event in ('sealed', 'watched')",
        ]);
    };
    for range in ["", JANUARY_10] {
        unsealed(range);
        rollback(&lab, "recent").ok().says("Rolled back");
        unsealed(range);
        lab.execute(&["delete from $schema.recent where id = 272"]);
        rollback(&lab, "recent").exits(1).says("has been written to since");
    }
}
on_engines!(a_run_with_no_seal_goes_by_its_count: postgres);

fn a_hook_that_keeps_a_watermark_rules_out_a_rollback(lab: Lab) {
    set_up(&lab);
    lab.execute(&[
        "create table $schema.marks as select max(updated_at) as mark from $schema.orders",
    ]);
    let hook =
        "post_hook='update $schema.marks set mark = (select max(updated_at) from {{ this }})'";
    let past_the_mark = "where updated_at > (select mark from $schema.marks)";
    model(&lab, "marked", &format!("{BY_ID}, {hook}"), EVERY_ORDER, past_the_mark);
    lab.execute(&[NEW_ORDER]);
    backfill(&lab, "marked --hooks run").ok();
    rollback(&lab, "marked").exits(1).says("a hook of marked");
    let forced = rollback(&lab, "marked --force").ok().says("--hooks run");
    follow(&lab, &forced, "backfill").ok();
    assert_rows(&lab, "marked", ALL);
}
on_engines!(a_hook_that_keeps_a_watermark_rules_out_a_rollback: postgres);

fn the_days_that_joined_a_repair_go_back_with_it(lab: Lab) {
    set_up(&lab);
    model(&lab, "marked", BY_ID, EVERY_ORDER, PAST_THE_MARK);
    let before = lab.rows(ALL);
    lab.execute(&[UPDATE, NEW_ORDER]);
    backfill(&lab, "marked --from 2023-12-01 --until 2023-12-03 --in-place")
        .ok()
        .says("(2 days, UTC), and 2 days more");
    lab.backstitch(&["status", "marked"]).ok().says("repair of 4 days (2023-12-01 to 2023-12-02, ");
    assert_rows(&lab, "marked", ALL);
    rollback(&lab, "marked").ok();
    assert_eq!(lab.rows("select * from $schema.marked"), before);
    // Two days of the range, the day of the update, and the new order.
    assert_eq!(lab.rows("select count(*) from $schema.marked_rolled_back"), ["13"]);
}
on_engines!(the_days_that_joined_a_repair_go_back_with_it: postgres);

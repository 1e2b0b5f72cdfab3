//! Hooks: which are skipped, which are refused, and where `--hooks run` runs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backstitch::backfill::{HookChoice, Options};
use backstitch::warehouse::{Access, Fault, Interrupt, SqlError, Warehouse};

use super::shop::{self, assert_rows, backfill};
use super::wire::{self, Tap};
use crate::on_engines;
use crate::support::{Lab, Output};

const EVENTS: &str = "select id, happened_at, user_id from $schema.events";
const LOG: &str = "insert into $schema.log values ('ran')";
const FILL: &str = "delete from $schema.rates; commit; insert into $schema.rates values (7)";
const AFTER_THE_MARK: &str =
    "{% if is_incremental() %}where id > (select max(id) from $schema.marks){% endif %}";
const SET_THE_MARK: &str = "insert into $schema.marks select max(id) from {{ this }}";

fn set_up(lab: &Lab) {
    shop::load_events(lab);
    lab.execute(&[
        "create table $schema.log (line varchar)",
        "create table $schema.marks as select -1 as id",
        "create table $schema.rates as select 1 as rate",
    ]);
}

fn model(lab: &Lab, name: &str, (pre, post): (&[&str], &[&str]), sql: &str) {
    let config = format!("materialized='incremental', pre_hook={pre:?}, post_hook={post:?}");
    lab.write(&format!("models/{name}.sql"), &format!("{{{{ config({config}) }}}}\n{sql}\n"));
}

fn rated(rates: &str) -> String {
    format!("select id, happened_at, rate from $schema.events, {rates}")
}

fn rows(lab: &Lab, table: &str) -> Vec<String> {
    lab.rows(&format!("select * from $schema.{table}"))
}

#[track_caller]
fn is_undecided(lab: &Lab, line: &str) -> Output {
    backfill(lab, line).exits(1).says("--hooks run").says("--hooks skip")
}

fn a_hook_is_skipped_only_if_it_is_shown_harmless(lab: Lab) {
    set_up(&lab);
    lab.execute(&[
        "create view $schema.seen as select * from $schema.rates",
        "create table $schema.erased as select 1 as user_id",
        "create table $schema.raw_rates as select 1 as rate",
        "create function $schema.erase(name text, who int) returns void language plpgsql as \
         'begin execute format(''delete from %s where user_id = %s'', name, who); end'",
        "create function $schema.rate() returns int language sql as 'select rate from $schema.rates'",
        "create table $schema.inbox (rate int)",
        "create function $schema.pass_on() returns trigger language plpgsql as \
         'begin update $schema.rates set rate = new.rate; return new; end'",
        "create trigger pass_on after insert on $schema.inbox for each row execute function $schema.pass_on()",
        "create table $schema.more_rates () inherits ($schema.rates)",
    ]);
    model(
        &lab,
        "by_trigger",
        (&["insert into $schema.inbox values (7)"], &[]),
        &rated("$schema.rates"),
    );
    model(
        &lab,
        "by_child",
        (&["insert into $schema.more_rates values (7)"], &[]),
        &rated("$schema.rates"),
    );
    let by_jinja = |sql: &str| format!("{{% do run_query('{sql}') %}}");
    let (rates, own) = (rated("$schema.rates"), "delete from {{ this }} where id = 3");
    let logs =
        [LOG, &by_jinja("delete from $schema.marks"), "grant select on {{ this }} to public"];
    model(&lab, "logged", (&[LOG], &[&logs[..], &[own]].concat()), EVENTS);
    model(&lab, "through_view", (&[FILL, LOG], &[]), &rated("$schema.seen"));
    model(&lab, "into_view", (&["update $schema.seen set rate = 7"], &[]), &rates);
    model(&lab, "by_jinja", (&[&by_jinja("update $schema.rates set rate = 7")], &[]), &rates);
    let chain = [
        "update $schema.raw_rates set rate = 7",
        "update $schema.rates set rate = (select rate from $schema.raw_rates)",
    ];
    model(&lab, "chained", (&chain, &[]), &rates);
    model(&lab, "by_function", (&[FILL], &[]), &rated("(select $schema.rate() as rate) as r"));
    let erase = "select $schema.erase('{{ this }}', user_id) from $schema.erased";
    model(&lab, "erasing", (&[], &[erase]), EVENTS);
    lab.write(
        "models/of_erasing.sql",
        "{{ config(materialized='table') }} select * from {{ ref('erasing') }}",
    );
    model(&lab, "reader", (&[], &[]), &rates);
    model(&lab, "writer", (&[], &[FILL]), EVENTS);
    model(&lab, "zoned", (&["set time zone 'Asia/Tokyo'"], &[]), EVENTS);
    let stale = "update $schema.rates set rate = {{ run_query('select max(rate) from $schema.rates')[0][0] if execute }}";
    model(&lab, "stale", (&[], &[stale]), &rates);
    let dependent = by_jinja("delete from $schema.rates") + stale;
    model(&lab, "dependent", (&[&dependent], &[]), &rates);

    backfill(&lab, "logged writer")
        .ok()
        .says("This post-hook is skipped, as it cannot change the new rows: insert into shop.log");
    assert_rows(&lab, "logged", &format!("{EVENTS} where id <> 3"));
    is_undecided(&lab, "reader writer")
        .says("the post-hook of writer writes")
        .says("which reader reads");
    let filled = ["through_view", "into_view", "by_jinja", "chained", "by_function", "by_trigger"];
    is_undecided(&lab, "by_child").says("which by_child reads");
    for name in filled {
        is_undecided(&lab, name).says(&format!("the pre-hook of {name}"));
    }
    is_undecided(&lab, "erasing").says("select shop.erase(");
    for (selector, reason) in [
        ("erasing+", "the children of erasing are built before"),
        ("zoned", "sql_header"),
        ("stale", "as a subquery"),
        ("dependent", "writes to the warehouse while it renders"),
    ] {
        backfill(&lab, &format!("{selector} --hooks run")).exits(1).says(reason);
    }
    backfill(&lab, "by_jinja --hooks run --dry-run").ok().says("runs before");
    backfill(&lab, "through_view --hooks skip").ok().says("by --hooks skip");
    assert_rows(&lab, "through_view", &rated("(select 1 as rate) as r"));
    assert_eq!([rows(&lab, "rates"), rows(&lab, "marks")], [["1"], ["-1"]]);

    for name in filled {
        lab.execute(&["update $schema.rates set rate = 1"]);
        backfill(&lab, &format!("{name} --hooks run")).ok();
        assert_rows(&lab, name, &rated("(select 7 as rate) as r"));
    }
    backfill(&lab, "erasing --hooks run").ok();
    assert_rows(&lab, "erasing", &format!("{EVENTS} where user_id <> 1"));
    assert_eq!(rows(&lab, "log"), [""; 0], "--hooks decides for no harmless hook");
}
on_engines!(a_hook_is_skipped_only_if_it_is_shown_harmless: postgres);

fn a_watermark_moves_with_the_publish(lab: Lab) {
    set_up(&lab);
    let scale = "update {{ this }} set user_id = user_id * 100";
    model(&lab, "marked", (&[], &[SET_THE_MARK]), &format!("{EVENTS} {AFTER_THE_MARK}"));
    let by_jinja = "{% if is_incremental() %}where id > \
                    {{ run_query('select max(id) from $schema.marks')[0][0] }}{% endif %}";
    let when_later = format!("{{% if is_incremental() %}}{SET_THE_MARK}{{% endif %}}");
    model(&lab, "marked_later", (&[], &[&when_later]), &format!("{EVENTS} {by_jinja}"));
    let stamped = "select id, happened_at, '{{ run_started_at }}' as line from $schema.events \
                   {% if is_incremental() %}where not exists (select 1 from $schema.log){% endif %}";
    model(
        &lab,
        "stamped",
        (&[], &["insert into $schema.log values ('{{ run_started_at }}')"]),
        stamped,
    );
    model(&lab, "scaled", (&[], &[scale]), EVENTS);
    lab.execute(&[
        &format!("create table $schema.marked as {EVENTS} where id < 100"),
        &format!("create table $schema.marked_later as {EVENTS}"),
        &format!("create table $schema.scaled as {EVENTS}"),
    ]);
    let add = |id: u32, tables: &[&str]| {
        for table in tables {
            lab.execute(&[&format!(
                "insert into $schema.{table} (id, happened_at, user_id) values ({id}, timestamp '2024-01-31 23:00:00', 1)"
            )]);
        }
    };
    let swap = |name| lab.backstitch(&["swap", name, "--yes", "--today", "2024-02-01"]).ok();

    is_undecided(&lab, "marked").says("insert into shop.marks");
    for line in ["marked --hooks run", "marked --hooks skip", "marked_later"] {
        let repair = format!("{line} --in-place --from 2024-01-02 --until 2024-01-04");
        backfill(&lab, &repair).exits(1).says("writes what its later runs read");
    }
    backfill(&lab, "marked --hooks run --no-swap --period 20d").ok();
    assert_eq!(rows(&lab, "marks"), ["-1"]);
    swap("marked");
    assert_eq!(rows(&lab, "marks"), ["-1", "185"]);
    add(200, &["events"]);
    lab.dbt(&["run", "--select", "marked"]).ok();
    assert_rows(&lab, "marked", EVENTS);

    // A late swap's hooks see the `run_started_at` of its rows.
    lab.backstitch(&[
        "backfill",
        "stamped",
        "--hooks",
        "run",
        "--no-swap",
        "--renderer",
        "native",
        "--yes",
    ])
    .ok();
    lab.backstitch(&["swap", "stamped", "--yes"]).ok();
    assert_rows(&lab, "log", "select distinct line from $schema.stamped");

    // The moment moves after a hook has changed the shadow, and no row is scaled twice.
    backfill(&lab, "scaled --no-swap --period 10d").ok();
    add(201, &["events", "scaled"]);
    swap("scaled");
    assert_rows(&lab, "scaled", &EVENTS.replace("user_id", "user_id * 100"));
}
on_engines!(a_watermark_moves_with_the_publish: duckdb, postgres);

fn a_group_runs_its_hooks_in_dbts_order(lab: Lab) {
    set_up(&lab);
    let step = |name: &str| {
        format!("insert into $schema.steps select count(*), '{name}' from $schema.steps")
    };
    let project = format!(
        "name: lab\nversion: '1.0'\nprofile: lab\non-run-start: {:?}\non-run-end: {:?}\n",
        ["select pg_sleep(0.5)".into(), FILL.into(), step("start")],
        [step("end of {{ schemas | join }}"), "grant usage on schema $schema to public".into()],
    );
    lab.write("dbt_project.yml", &project);
    lab.write("packages.yml", "packages: [{local: tools}]");
    lab.write(
        "tools/dbt_project.yml",
        "name: tools\nversion: '1.0'\non-run-end: ['{% if execute %}{% do results[0] %}{% endif %}']\n",
    );
    lab.write(
        "tools/models/sources.yml",
        "sources: [{name: kit, schema: $schema, tables: [{name: log}]}]",
    );
    let reads_steps =
        "{% if is_incremental() %}where id > (select count(*) from $schema.steps){% endif %}";
    let parent = format!("{} {reads_steps}", rated("$schema.rates"));
    model(&lab, "parent", (&[], &[&step("parent")]), &parent);
    let total = "update $schema.marks set id = (select sum(rate) from {{ ref('parent') }})";
    let child =
        "select p.id, happened_at, m.id as total from {{ ref('parent') }} as p, $schema.marks as m";
    model(&lab, "child", (&[total], &[&step("child")]), child);
    model(&lab, "sibling", (&[], &[]), &rated("$schema.rates"));
    model(&lab, "of_tools", (&[], &[]), "select line from $schema.log");
    lab.execute(&["create table $schema.steps (n bigint, name varchar)"]);
    lab.dbt(&["deps"]).ok();
    lab.dbt(&["run", "--select", "parent+", "sibling", "--threads", "1"]).ok();
    let tables = ["parent", "child", "sibling", "steps"];
    let dbts = tables.map(|table| rows(&lab, table));
    lab.execute(&[
        "update $schema.rates set rate = 1",
        "update $schema.parent set rate = 1",
        "update $schema.marks set id = 0",
        "delete from $schema.steps",
    ]);

    is_undecided(&lab, "sibling").says("the on-run-start hook of lab writes");
    is_undecided(&lab, "of_tools").says("the on-run-end hook of tools");
    backfill(&lab, "parent+ sibling --hooks run")
        .ok()
        .says("This on-run-end hook of the package tools is skipped")
        .says(
            "This on-run-end hook of lab is skipped, as it cannot change the new rows: grant usage",
        );
    assert_eq!(tables.map(|table| rows(&lab, table)), dbts);
}
on_engines!(a_group_runs_its_hooks_in_dbts_order: postgres);

/// Loses the connection for good at the first write that holds `words`.
fn dying_at(words: &'static str) -> Tap {
    let is_dead = AtomicBool::new(false);
    Arc::new(move |sql, is_write, send| {
        match is_dead.fetch_or(is_write && sql.contains(words), Ordering::SeqCst)
            || is_dead.load(Ordering::SeqCst)
        {
            true => Err(SqlError::new(Fault::Lost, "crashed")),
            false => send(sql),
        }
    })
}

fn a_crash_after_the_swap_loses_no_hook_and_repeats_none(lab: Lab) {
    set_up(&lab);
    let secret = "insert into $schema.marks select -length('not for the ledger')";
    let now = "cast(current_timestamp as varchar)";
    let stamp = format!("insert into $schema.log select {now}");
    let sql = format!(
        "select id, happened_at, {now} as line from $schema.events {AFTER_THE_MARK} \
         {{% if is_incremental() %}}and not exists (select 1 from $schema.log){{% endif %}}"
    );
    model(&lab, "marked", (&[], &[SET_THE_MARK, secret, &stamp]), &sql);
    let project = wire::load(&lab);
    let (warehouse, interrupt) = (Warehouse::new(&project, Access::Write), Interrupt::default());
    let run = |tap| {
        let options = Options { hooks: Some(HookChoice::Run), ..wire::options("40d") };
        wire::backfill(&wire::env(&project, &warehouse, &interrupt, tap), "marked", options)
    };
    assert!(run(dying_at("not for the ledger")).is_err());
    run(wire::untouched()).unwrap();
    assert_rows(&lab, "marked", "select id, happened_at, line from $schema.events, $schema.log");
    assert_eq!(rows(&lab, "marks"), ["-1", "-18", "185"]);
    assert!(rows(&lab, "backstitch_ledger").iter().all(|row| !row.contains("not for")));
}
on_engines!(a_crash_after_the_swap_loses_no_hook_and_repeats_none: postgres, trino);

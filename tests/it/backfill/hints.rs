//! Each command that a hint or a warning prints is run as it is written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backstitch::backfill::{Edit, EditOptions};
use backstitch::warehouse::{Access, Fault, Interrupt, SqlError, Warehouse};

use super::edit::{DAILY_EDIT, TIMES_100, edited};
use super::shop::{self, DAILY, assert_rows};
use super::wire::{self, Tap};
use crate::on_engines;
use crate::support::{Lab, Output};

const FACTS: &str = "select id, happened_at, cast(amount as integer) as amount from $schema.events";
const TOTALS: &str = "select cast(happened_at as date) as day, sum(amount) as total from";

/// Runs `command` in a shell. Nothing is added but `--yes`, as there is no terminal to ask on.
fn run(lab: &Lab, command: &str) -> Output {
    let asks = ["abort", "backfill", "rollback", "swap"];
    let asks = asks.iter().any(|name| command.starts_with(&format!("backstitch {name} ")));
    let yes = if asks { " --yes" } else { "" };
    let is_told_where = command.contains("--project-dir");
    let start = if is_told_where { "cd /" } else { "true" };
    let script = format!("backstitch() {{ \"$0\" \"$@\"; }}; {start}; {command}{yes}");
    lab.run(lab.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_backstitch")]))
}

fn printed<'o>(output: &'o Output, start: &str) -> &'o str {
    let mut quoted = output.stderr.split('`').chain(output.stdout.split('`'));
    let command = quoted.rfind(|part| part.starts_with(start));
    command.unwrap_or_else(|| panic!("no `{start}` in {output}"))
}

/// Runs the last command of ours, of this name, that `output` prints in backticks.
pub fn follow(lab: &Lab, output: &Output, name: &str) -> Output {
    run(lab, printed(output, &format!("backstitch {name} ")))
}

/// A model whose table has another name, two children, and a default target that leads nowhere.
fn set_up(lab: &Lab) {
    shop::load_events(lab);
    let newer = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}";
    for (name, config, sql) in [
        ("facts", "'incremental', alias='fact_rows'", format!("{FACTS} {newer}")),
        ("totals", "'table'", format!("{TOTALS} {{{{ ref('facts') }}}} group by 1")),
        ("frozen", "'incremental', full_refresh=false", "select id from {{ ref('facts') }}".into()),
    ] {
        let config = format!("{{{{ config(materialized={config}) }}}}");
        lab.write(&format!("models/{name}.sql"), &format!("{config} {sql}"));
    }
    lab.execute(&[
        &format!("create table $schema.fact_rows as {FACTS}"),
        "create table $schema.frozen as select -1 as id",
    ]);
}

fn printed_commands_work_from_anywhere(lab: Lab) {
    set_up(&lab);
    let broken = "dev: {type: duckdb, path: /nowhere/dev.duckdb}";
    let outputs = format!("{{{broken}, live one: {{{}}}}}", lab.target_keys());
    std::fs::remove_file(lab.dir.join("profiles.yml")).unwrap();
    lab.write("my profiles/profiles.yml", &format!("lab: {{target: dev, outputs: {outputs}}}"));
    let dir = lab.dir.display();
    let place = format!("--project-dir {dir} --profiles-dir '{dir}/my profiles' -t 'live one'");
    let say = |line: &str| run(&lab, &format!("backstitch {line} {place} --today 2024-02-01"));
    let status = || say("status facts --json").ok().json()["tables"][0].take();

    let unknown = say("rollback facts").exits(1);
    follow(&lab, &unknown, "status").ok().says("fact_rows");
    follow(&lab, &say("diff facts").exits(2), "backfill").ok().says("Nothing is live yet");
    follow(&lab, &say("rollback facts").exits(1), "abort").ok();
    follow(&lab, &say("swap facts").exits(1), "backfill").ok();
    let runs = status()["runs"].take();
    let resume = runs.as_array().unwrap().iter().find_map(|run| run["resume"].as_str());
    let swapped = run(&lab, resume.unwrap()).ok();
    follow(&lab, &swapped.says("now stale: frozen, totals"), "backfill").ok();
    let totals = format!("{TOTALS} ({FACTS}) as facts group by 1");
    assert_rows(&lab, "totals", &totals);
    assert_rows(&lab, "frozen", "select -1");

    let old_totals = lab.rows(&totals);
    shop::spoil(&lab, 100);
    say("backfill facts+ --period 10d --threads 1").exits(2);
    follow(&lab, &say("swap facts").exits(1), "abort").ok().says("dropped");
    say("backfill facts+ --period 10d --threads 1").exits(2);
    lab.execute(&["update $schema.events set amount = '1000' where id = 100"]);
    let unfinished = say("swap facts").exits(1);
    follow(&lab, &unfinished, "backfill").ok().says("Resume");
    assert_rows(&lab, "totals", &totals);
    follow(&lab, &say("rollback facts").ok(), "rollback").ok();
    assert_eq!(lab.rows("select * from $schema.totals"), old_totals);

    // One hole gets a range, and many get --missing.
    for (days, flag) in [("17", "--in-place"), ("3, 5, 7, 9", "--missing")] {
        let holes = format!("extract(day from happened_at) in ({days})");
        lab.execute(&[&format!("delete from $schema.fact_rows where {holes}")]);
        let fill = status()["days"]["fill"][0].take();
        assert!(fill.as_str().unwrap().contains(flag), "{fill}");
        run(&lab, fill.as_str().unwrap()).ok();
        assert_rows(&lab, "fact_rows", FACTS);
    }

    lab.execute(&[
        "insert into $schema.events values (900, timestamp '2024-01-02 01:00:00', 1, '1'), \
         (901, timestamp '2024-01-20 01:00:00', 1, '1')",
    ]);
    let repair = "backfill facts --from 2024-01-20 --until 2024-01-21 --in-place";
    say(repair).ok().says("misses no row: 2024-01-02");
    assert_rows(&lab, "fact_rows", FACTS);

    say("abort facts").ok();
    lab.execute(&["drop table $schema.fact_rows"]);
    let no_table = say("backfill facts --via-dbt --from 2024-01-01").exits(1);
    run(&lab, printed(&no_table, "dbt run --empty")).ok();
    assert!(lab.tables().contains(&"fact_rows".to_owned()));
}
on_engines!(printed_commands_work_from_anywhere: postgres);

/// No server loses a connection at one statement on demand.
fn a_swap_that_has_lost_its_shadow_names_the_model(lab: Lab) {
    set_up(&lab);
    let (project, interrupt) = (wire::load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let between_the_renames: Tap =
        Arc::new(|sql, _, send| match sql.contains("_refresh\" rename") {
            true => Err(SqlError::new(Fault::Lost, "the connection is gone")),
            false => send(sql),
        });
    let mut env = wire::env(&project, &warehouse, &interrupt, between_the_renames);
    env.pace.retries = 0;
    wire::backfill(&env, "facts", wire::options("1M")).unwrap_err();
    lab.execute(&["drop table $schema.fact_rows_refresh"]);

    let gone = shop::backfill(&lab, "facts").exits(2).says("are both gone");
    follow(&lab, &gone, "abort").ok();
    assert_rows(&lab, "fact_rows", FACTS);
}
on_engines!(a_swap_that_has_lost_its_shadow_names_the_model: trino_memory);

fn an_edit_goes_on_where_rows_cannot_be_deleted(lab: Lab) {
    shop::set_up(&lab);
    lab.execute(&[&format!("create table $schema.daily as {DAILY} union all select null, 0, 1")]);
    lab.write(DAILY_EDIT, TIMES_100);
    let (project, interrupt) = (wire::load(&lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Write);
    let is_gone = AtomicBool::new(false);
    let after_the_undated_row: Tap = Arc::new(move |sql, _, send| {
        match is_gone.fetch_or(sql.contains("as chunk"), Ordering::SeqCst) {
            true => Err(SqlError::new(Fault::Lost, "the connection is gone")),
            false => send(sql),
        }
    });
    let mut env = wire::env(&project, &warehouse, &interrupt, after_the_undated_row);
    env.pace.retries = 0;
    let options = EditOptions { period: "16d".parse().ok(), ..EditOptions::default() };
    Edit::plan_all(&env, &options).unwrap().remove(0).run().unwrap_err();

    lab.backstitch(&["edit", "--period", "16d", "--yes"]).ok();
    assert_rows(&lab, "daily", &edited());
}
on_engines!(an_edit_goes_on_where_rows_cannot_be_deleted: trino_memory);

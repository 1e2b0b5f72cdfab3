//! Several models in one run: selectors, a repair that spreads, `diff`, `swap`, `rollback` and `clean`.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::hints::follow;
use super::shop::{self, backfill};
use crate::on_engines;
use crate::support::{Lab, Output};

/// The `group` fixture over the shop's events, as dbt builds it.
pub fn set_up(lab: &Lab) {
    shop::load_events(lab);
    lab.copy_fixture("group");
    lab.dbt(&["run"]).ok();
}

pub fn correct_three_days(lab: &Lab) {
    lab.execute(&[
        "create table $schema.copy_events as select id, happened_at, user_id, \
         cast(case when id between 54 and 71 then '100' else amount end as varchar) as amount from $schema.events",
        "drop table $schema.events",
        "alter table $schema.copy_events rename to events",
    ]);
}

const SOURCE: &str = "(select id, happened_at, cast(happened_at as date) as day, user_id, cast(amount as integer) as amount from $schema.events) as e";

fn all_rows(lab: &Lab) -> [Vec<String>; 4] {
    ["$schema.fct_events", "$schema_marts.by_day", "$schema_marts.by_month", "$schema.by_user"]
        .map(|table| lab.rows(&format!("select * from {table}")))
}

fn one_shot_rows(lab: &Lab) -> [Vec<String>; 4] {
    [
        format!("select id, happened_at, user_id, amount from {SOURCE}"),
        format!("select day, count(*), sum(amount) from {SOURCE} group by 1"),
        format!(
            "select cast(date_trunc('month', day) as date), sum(amount) from {SOURCE} group by 1"
        ),
        format!("select user_id, sum(amount) from {SOURCE} group by 1"),
    ]
    .map(|query| lab.rows(&query))
}

fn look_first_then_swap_and_roll_back(lab: Lab) {
    set_up(&lab);
    let old = all_rows(&lab);
    correct_three_days(&lab);
    lab.write(
        "models/dated_events.sql",
        &lab.read("models/dated_events.sql").replace("user_id,", "user_id, 1 as added,"),
    );
    lab.write("seeds/codes.csv", "code\n1\n");
    lab.write("models/frozen.sql", "{{ config(materialized='incremental', full_refresh=false) }} select id from {{ ref('fct_events') }}");

    // Alone, the fact table fails the test that reconciles it with its child.
    let alone =
        backfill(&lab, "fct_events").exits(1).says("totals_agree").says("--skip-test totals_agree");
    assert_eq!(all_rows(&lab), old, "{alone}");
    let other = backfill(&lab, "fct_events+ codes --no-swap").exits(1).says("selection of models");
    assert!(other.stderr.contains("--restart"));
    let waiting = backfill(&lab, "fct_events+ codes --no-swap --restart")
        .ok()
        .says("codes is left alone: it is a seed")
        .says("frozen is left alone");
    assert_eq!(all_rows(&lab), old);

    let diff = follow(&lab, &waiting, "diff").ok().says("by_month");
    let document = lab
        .backstitch(&["diff", "fct_events", "--json", "--fail-on-diff", "--html", "diff.html"])
        .exits(1)
        .json();
    assert_eq!(
        (&document["models"][0]["rows"]["changed"], &document["models"][0]["rows"]["added"]),
        (&json!(18), &json!(0)),
        "{diff}"
    );
    assert!(lab.read("diff.html").contains("<svg"));
    let cleaned = lab.backstitch(&["clean", "--yes"]).ok().says("waits for `swap`");
    assert!(!cleaned.stdout.contains("Dropped"), "{cleaned}");

    // The daily job adds a day before anyone swaps.
    lab.execute(&[
        "insert into $schema.events values (999, timestamp '2024-02-01 08:00:00', 1, '5')",
    ]);
    lab.dbt(&["run", "--select", "fct_events", "by_day", "by_month", "by_user"]).ok();
    let old = all_rows(&lab);
    let swapped = follow(&lab, &waiting, "swap").ok().says("Published the views dated_events");
    assert_eq!(all_rows(&lab), one_shot_rows(&lab));
    assert_eq!(lab.rows("select sum(added) from $schema.dated_events"), ["187"]);
    lab.backstitch(&["diff", "by_day", "--markdown"]).ok().says("by_day_replaced");
    lab.backstitch(&["swap", "by_day", "--yes"]).exits(1).says("waits for its swap");

    let one =
        lab.backstitch(&["rollback", "by_month", "--yes"]).ok().says("went live together with");
    assert_eq!(all_rows(&lab)[2], old[2], "{one}");
    follow(&lab, &swapped, "rollback").ok().says("already rolled back");
    assert_eq!(all_rows(&lab), old);
    assert!(lab.try_sql(&["select added from $schema.dated_events"]).is_err());

    lab.backstitch(&["clean", "--older-than", "7d", "--yes"]).ok().says("not that old");
    let dropped = lab.backstitch(&["clean", "--yes", "--json"]).ok().json();
    assert_eq!(dropped["tables"].as_array().unwrap().len(), 4);
    assert_eq!(
        lab.tables(),
        ["backstitch_ledger", "by_user", "dated_events", "events", "fct_events"]
    );
}
on_engines!(look_first_then_swap_and_roll_back: duckdb, postgres, trino);

fn a_rollback_of_a_selection_takes_back_one_publish(lab: Lab) {
    lab.execute(&[
        "create schema if not exists $schema",
        "create table $schema.raw as select 1 as n",
    ]);
    for (name, input) in [("a", "$schema.raw"), ("b", "{{ ref('a') }}"), ("c", "{{ ref('a') }}")] {
        lab.write(
            &format!("models/{name}.sql"),
            &format!("{{{{ config(materialized='table') }}}} select n from {input}"),
        );
    }
    let values = || lab.rows("select a.n, b.n, c.n from $schema.a, $schema.b, $schema.c");
    backfill(&lab, "a+").ok();
    lab.execute(&["update $schema.raw set n = 2"]);
    backfill(&lab, "a+").ok();
    backfill(&lab, "b").ok();
    lab.backstitch(&["rollback", "a+", "--yes"]).ok().says("a was not among the tables");
    assert_eq!(values(), ["2|2|2"]);

    let further =
        lab.backstitch(&["rollback", "a", "c", "--yes"]).ok().says("b has had another run");
    assert_eq!(values(), ["1|2|1"]);
    follow(&lab, &further, "backfill").ok();
    assert_eq!(values(), ["1|1|1"]);
}
on_engines!(a_rollback_of_a_selection_takes_back_one_publish: duckdb);

fn a_repair_spreads_as_far_as_it_must(lab: Lab) {
    set_up(&lab);
    let old = all_rows(&lab);
    correct_three_days(&lab);
    let line = "fct_events+ --from 2024-01-10 --until 2024-01-13 --in-place --json";
    let plan = backfill(&lab, &format!("{line} --dry-run")).ok().json();
    assert_eq!(all_rows(&lab), old);
    let done = backfill(&lab, line).ok().json();
    for document in [plan, done] {
        let range = |name: &str| {
            let model = document["models"]
                .as_array()
                .unwrap()
                .iter()
                .find(|model| model["model"] == name)
                .unwrap();
            format!(
                "{} {}",
                model["from"].as_str().unwrap_or("-"),
                model["until"].as_str().unwrap_or("-")
            )
        };
        assert_eq!(
            ["by_day", "by_month", "by_user"].map(range),
            ["2024-01-10 2024-01-13", "2024-01-01 2024-02-01", "- -"]
        );
    }
    assert_eq!(all_rows(&lab), one_shot_rows(&lab));
    let diff = lab.backstitch(&["diff", "by_day", "--json"]).ok().json();
    assert_eq!(
        (&diff["models"][0]["rows"]["changed"], &diff["models"][0]["old_rows"]),
        (&json!(3), &json!(31))
    );
    lab.backstitch(&["rollback", "fct_events+", "--yes"]).ok();
    assert_eq!(all_rows(&lab), old);

    let alone = backfill(&lab, "fct_events --skip-test totals_agree")
        .ok()
        .says("now stale: by_day, by_month, by_user");
    follow(&lab, &alone, "backfill").ok();
    assert_eq!(all_rows(&lab), one_shot_rows(&lab));
}
on_engines!(a_repair_spreads_as_far_as_it_must: duckdb, postgres);

fn children_that_read_their_parent_in_other_ways(lab: Lab) {
    set_up(&lab);
    let (total, facts) = ("select sum(amount) from", "{{ ref('fct_events') }}");
    let per_event =
        |value: &str| format!("select happened_at, {value}::bigint as total from {facts}");
    let queried =
        format!("{{{{ run_query('{total} ' ~ ref('fct_events'))[0][0] if execute else 0 }}}}");
    let hook = format!("post_hook=\"update {{{{ this }}}} set total = ({total} {facts})\"");
    let own_hook = "post_hook='update {{ this }} set total = (select sum(total) from {{ this }})'";
    for (name, config, sql) in [
        ("summed", format!("materialized='table', {own_hook}"), per_event("amount")),
        ("queried", "materialized='table'".into(), per_event(&queried)),
        ("hooked", format!("materialized='table', {hook}"), per_event("0")),
        (
            "stored",
            "materialized='materialized_view'".into(),
            format!("select ({total} {facts}) as total"),
        ),
        (
            "over_stored",
            "materialized='table'".to_owned(),
            "select total from {{ ref('stored') }}".into(),
        ),
    ] {
        lab.write(&format!("models/{name}.sql"), &format!("{{{{ config({config}) }}}} {sql}"));
    }
    lab.dbt(&["run", "--select", "summed", "queried", "hooked", "stored+"]).ok();
    correct_three_days(&lab);
    let repair = "fct_events+ --from 2024-01-10 --until 2024-01-13 --in-place --no-tests";
    backfill(&lab, &format!("{repair} --exclude by_user by_day"))
        .ok()
        .says("now stale: by_day, by_month, by_user.");
    for name in ["summed", "queried", "hooked", "over_stored"] {
        let found = lab.rows(&format!("select distinct total from $schema.{name}"));
        assert_eq!(found, lab.rows(&format!("{total} {SOURCE}")), "{name}");
    }
}
on_engines!(children_that_read_their_parent_in_other_ways: postgres);

fn tables_are_planned_together_as_they_are_alone(lab: Lab) {
    shop::set_up(&lab);
    let odd = "select cast(happened_at as date) as day, id::decimal(9, 2) as \"Odd name\", [id] as ids, \
               {'a b': amount} as nested, 'x'::enum('x', 'y') as kind from $schema.events";
    // Only the analysis asks for so early a window, so planning does not expect to call dbt.
    let by_dbt = "{% if var('append_diff_from', '2024') < '2023' %} /* {{ 'a b' | wordwrap(1) }} */ {% endif %}";
    for name in ["a", "b", "c", "d"] {
        let late = if name == "c" { by_dbt } else { "" };
        shop::model(&lab, name, "tags='odd'", &format!("{odd} where $window {late}"));
        lab.execute(&[&format!("create table $schema.{name} as {odd}")]);
    }
    let plan = |line: &str| {
        let repair = "--from 2024-01-10 --until 2024-01-13 --in-place --renderer auto";
        backfill(&lab, &format!("{line} {repair} --dry-run --json")).ok()
    };
    let (together, alone) = (plan("tag:odd").says("dbt renders c").json(), plan("b").json());
    assert!(alone["estimate"]["bytes"].as_u64() > Some(0), "{alone}");
    for model in together["models"].as_array().unwrap() {
        for key in ["estimate", "method", "proof", "from", "until"] {
            assert_eq!(model[key], alone[key], "{key} of {model}");
        }
    }
    backfill(&lab, "tag:odd --exclude c").ok();
    assert_eq!(lab.rows("select * from $schema.d"), lab.rows(odd));
}
on_engines!(tables_are_planned_together_as_they_are_alone: duckdb);

fn a_reader_never_sees_the_tables_disagree(lab: Lab) {
    set_up(&lab);
    correct_three_days(&lab);
    let mut client = lab.postgres_client();
    let totals = "select (select sum(amount) from shop.dated_events)::text, (select sum(total) from shop_marts.by_day)::text, \
        (select sum(total) from shop_marts.by_month)::text, (select sum(total) from shop.by_user)::text";
    let is_over = AtomicBool::new(false);
    let (outputs, seen) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let mut seen = Vec::new();
            let mut is_last = false;
            while !std::mem::replace(&mut is_last, is_over.load(Ordering::SeqCst)) {
                let row = client.query_one(totals, &[]).unwrap();
                seen.push([0, 1, 2, 3].map(|at| row.get::<_, String>(at)));
                seen.dedup();
            }
            seen
        });
        let undo = || lab.backstitch(&["rollback", "fct_events+", "--yes"]);
        let repair = "fct_events+ --from 2024-01-10 --until 2024-01-13 --in-place";
        let outputs =
            [backfill(&lab, "fct_events+ --period 10d"), undo(), backfill(&lab, repair), undo()];
        is_over.store(true, Ordering::SeqCst);
        (outputs, reader.join().unwrap())
    });
    let _ = outputs.map(Output::ok);
    assert!(seen.iter().all(|totals| totals.iter().all(|total| *total == totals[0])), "{seen:?}");
    assert_eq!(seen.len(), 5, "{seen:?}");
}
on_engines!(a_reader_never_sees_the_tables_disagree: postgres);

fn one_of_two_overlapping_runs_is_refused(lab: Lab) {
    set_up(&lab);
    let slow = lab
        .read("models/by_user.sql")
        .replace("group by", "where (select count(pg_sleep(n)) from $schema.load) >= 0 group by");
    lab.write("models/by_user.sql", &slow);
    lab.execute(&["create table $schema.load as select 600 as n"]);
    let mut command =
        lab.backstitch_command(&shop::arguments("fct_events by_user --no-tests --max-runtime 10m"));
    let mut first = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let _stderr = super::signals::wait_for(&mut first, "fct_events: 2024");
    let refused =
        backfill(&lab, "by_month by_user --json").exits(1).says("another run holds").json();
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(refused["error"]["retryable"], true);
}
on_engines!(one_of_two_overlapping_runs_is_refused: postgres);

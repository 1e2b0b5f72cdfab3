use super::{APPLY, NOTHING, deploy_with_dbt, git, plan, remove, run};
use crate::on_engines;
use crate::support::{Engine, Lab};

const TABLE: &str = "{{ config(materialized='table') }}";

fn reports_dependants_and_finishes_when_run_again(lab: Lab) {
    lab.write("models/base.sql", &format!("{TABLE} select 1 as n"));
    lab.write("models/over_base.sql", "select n from {{ ref('base') }}");
    lab.write("models/shown.sql", "select 1 as n");
    lab.write("models/copied.sql", &format!("{TABLE} select n from {{{{ ref('shown') }}}}"));
    deploy_with_dbt(&lab);
    let state = lab.read("state/manifest.json");
    lab.execute(&["create view $schema.report as select n from $schema.base"]);

    remove(&lab, &["base", "over_base"]);
    if lab.engine == Engine::Postgres {
        lab.write("models/shown.sql", "select n from $schema.late");
        lab.execute(&["create view $schema.mine as select n from $schema.shown"]);
        plan(&lab, "");
        run(&lab, APPLY).exits(1).says("dbt would drop the view shop.mine");
        lab.execute(&["drop view $schema.mine"]);
        run(&lab, APPLY).exits(2).says("could not build the views").says("shop.late");
        assert_eq!(lab.tables(), ["base", "copied", "over_base", "report", "shown"]);
        lab.execute(&["create table $schema.late as select 2 as n"]);
    } else {
        plan(&lab, "");
    }
    run(&lab, APPLY).exits(1).says(&format!("base is read by {}.report", lab.schema));
    assert_eq!(lab.rows("select n from $schema.report"), ["1"]);
    assert_eq!(lab.read("state/manifest.json"), state);

    lab.execute(&["drop view $schema.report"]);
    let applied = run(&lab, APPLY).ok();
    if lab.engine == Engine::Postgres {
        applied.says("until the next `dbt run`: copied");
    }
    assert!(!lab.tables().iter().any(|name| name.contains("base")));
    assert_eq!(plan(&lab, ""), NOTHING);
}
on_engines!(reports_dependants_and_finishes_when_run_again);

#[test]
#[ignore = "needs tests/run"]
fn a_moved_table_and_the_view_over_it_wait_for_the_new_one() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("models/t.sql", &format!("{TABLE} select 1 as n"));
    lab.write("models/v.sql", "select n from {{ ref('t') }}");
    deploy_with_dbt(&lab);

    lab.write("models/t.sql", &format!("{TABLE} {{{{ config(alias='moved') }}}} select 1 as n"));
    assert_eq!(
        plan(&lab, ""),
        ["changed t create config:alias moved", "changed v replace parent:t"]
    );
    run(&lab, APPLY).ok().says("the view v cannot be built before");
    assert_eq!(lab.rows("select n from $schema.v"), ["1"]);

    lab.dbt(&["run", "--select", "t"]).ok();
    assert_eq!(plan(&lab, ""), ["pending v replace parent:t", "removed t drop moved"]);
    run(&lab, APPLY).ok();
    assert_eq!(lab.tables(), ["moved", "v"]);
    assert_eq!(plan(&lab, ""), NOTHING);
}

#[test]
#[ignore = "needs tests/run"]
fn history_outlives_its_model_and_a_table_in_the_way_is_not_taken_for_built() {
    let Some(lab) = Lab::duckdb() else { return };
    let incremental = "{{ config(materialized='incremental') }} select 1 as n";
    lab.write("models/retired.sql", incremental);
    lab.write("models/old_name.sql", incremental);
    lab.write("models/now_a_view.sql", incremental);
    deploy_with_dbt(&lab);
    lab.execute(&[
        "insert into $schema.retired values (2)",
        "insert into $schema.old_name values (3)",
        "insert into $schema.now_a_view values (4)",
        "create table $schema.adopted as select 0 as n",
    ]);
    remove(&lab, &["retired", "old_name"]);
    lab.write("models/new_name.sql", incremental);
    lab.write("models/now_a_view.sql", "select 1 as n");
    lab.write("models/adopted.sql", &format!("{TABLE} select 1 as n"));
    plan(&lab, "--offline");

    // As in a later job, which has the plan and its own copy of the state.
    std::fs::rename(lab.dir.join("state"), lab.dir.join("fetched")).unwrap();
    run(&lab, APPLY).exits(2).says("pass --state");
    let done = run(&lab, &format!("{APPLY} --state fetched --json")).ok().json();
    std::fs::rename(lab.dir.join("fetched"), lab.dir.join("state")).unwrap();

    let rows = |table: &serde_json::Value| {
        lab.rows(&format!("select n from $schema.{}", table["name"].as_str().unwrap())).join(" ")
    };
    let kept: Vec<_> = done["set_aside"].as_array().unwrap().iter().map(rows).collect();
    assert_eq!(kept, ["1 3", "1 2", "1 4"]);
    assert_eq!(lab.rows("select n from $schema.now_a_view"), ["1"]);
    run(&lab, "clean --dry-run").ok().says("retired_set_aside");
    assert_eq!(plan(&lab, ""), ["pending adopted replace new", "pending new_name create new"]);
}

#[test]
#[ignore = "needs tests/run"]
fn older_code_is_not_applied_over_a_newer_state() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("models/first.sql", "select 1 as n");
    for command in ["init -q -b main", "add models", "commit -qm first", "tag old"] {
        git(&lab, command);
    }
    lab.write("models/second.sql", "select 2 as n");
    git(&lab, "add models");
    git(&lab, "commit -qm second");
    deploy_with_dbt(&lab);
    plan(&lab, "");
    run(&lab, APPLY).ok();

    git(&lab, "checkout -q old");
    run(&lab, "plan --state state --out plan.json").ok().says("would undo later changes");
    run(&lab, APPLY).exits(1).says("newer than this code");
    assert_eq!(lab.tables(), ["first", "second"]);

    git(&lab, "checkout -q main");
    git(&lab, "revert --no-edit HEAD");
    run(&lab, "apply --plan plan.json --yes").ok();
    assert_eq!(lab.tables(), ["first"]);
}

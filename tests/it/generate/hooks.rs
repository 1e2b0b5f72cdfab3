//! M8: the hook pair on `table` models.

use super::{Run, assert_same_rows, load_events, with_dbt_2, with_oldest_dbt};
use crate::on_engines;
use crate::support::{Engine, Lab};

on_engines!(m8_history_survives);

#[test]
#[ignore = "needs tests/run"]
fn m8_history_survives_on_the_oldest_dbt() {
    with_oldest_dbt(Lab::postgres()).into_iter().for_each(m8_history_survives);
}

#[test]
#[ignore = "needs tests/run"]
fn m8_history_survives_on_dbt_2() {
    with_dbt_2().into_iter().for_each(m8_history_survives);
}

/// Asserts that `model` holds the events of these days of March in Tokyo, once each.
#[track_caller]
fn assert_days(lab: &Lab, model: &str, days: &str) {
    let day = "extract(day from ts + interval '9' hour)";
    let expected =
        format!("select id from $schema.events where id < 240 and ({})", days.replace('$', day));
    assert_same_rows(lab, &format!("select id from $schema.{model}"), &expected);
}

fn m8_history_survives(lab: Lab) {
    load_events(&lab);
    lab.copy_fixture("hooks");
    lab.backstitch(&["vendor", "hooks"]).ok();

    let run = Run::new(&lab, "run", "step: 1, append_diff_today: 2024-03-12");
    let keeps_failed_writes = lab.engine == Engine::Trino || run.is_dbt_2;
    let output = run
        .fails(&[("no_post_hook", "Add post_hook_append_diff_in_sql() as its post-hook")])
        .says("with_today builds today's rows, but the range -7d/0d of its pre-hook leaves")
        .says("pre_hook_append_diff_in_sql('-7d/1d')");
    assert_eq!(output.to_string().matches("builds today's rows").count(), 1, "{output}");
    assert_days(&lab, "offsets", "$ between 5 and 11");

    Run::new(
        &lab,
        "run --exclude no_post_hook with_today",
        "step: 2, append_diff_today: 2024-03-14",
    )
    .fails(&[
        ("breaks", "no_such_column"),
        ("dies_between", "no_such_table"),
        ("too_wide", "outside the window of its pre-hook, first on 2024-03-06"),
    ]);
    assert_days(&lab, "offsets", "$ between 5 and 13");
    assert_days(&lab, "in_millis", "$ between 5 and 13");
    assert_days(&lab, "breaks", "$ between 5 and 11");
    if keeps_failed_writes {
        assert_days(&lab, "too_wide", "$ between 5 and 13");
        assert_days(&lab, "dies_between", "$ between 7 and 13");
    } else {
        assert_days(&lab, "in_day_numbers", "$ between 5 and 13");
        assert_days(&lab, "too_wide", "$ between 5 and 11");
        assert_days(&lab, "dies_between", "$ between 5 and 11");
    }

    // As after a death between dbt's two renames.
    lab.execute(&[
        "create table $schema.tmp__too_wide as select * from $schema.too_wide",
        "drop table $schema.too_wide",
    ]);
    let moved = "append_diff_start: -4, append_diff_end: -3, append_diff_range: -2d/2024-03-14";
    Run::new(
        &lab,
        "run -s offsets ranged breaks",
        &format!("step: 3, append_diff_today: 2024-03-29, {moved}"),
    )
    .fails(&[("breaks", "cannot tell whether breaks reads append_diff_range")])
    .says("offsets has no rows from 2024-03-14 until 2024-03-25");
    Run::new(&lab, "run -s breaks dies_between too_wide", "step: 3, append_diff_today: 2024-03-29")
        .fails(&[]);
    let last = if keeps_failed_writes { 13 } else { 11 };
    assert_days(&lab, "offsets", "$ between 5 and 13 or $ in (25, 26)");
    assert_days(&lab, "breaks", "$ between 5 and 11 or $ between 22 and 28");
    for model in ["dies_between", "too_wide"] {
        assert_days(&lab, model, &format!("$ between 5 and {last} or $ between 22 and 28"));
    }
    assert_days(&lab, "ranged", "$ between 5 and 13");
    assert_eq!(lab.tables().iter().find(|name| name.starts_with("tmp__")), None);
}

on_engines!(m8_the_hook_follows_the_models_td_interval: trino);

/// The project's zone is Tokyo, and neither model's is.
fn m8_the_hook_follows_the_models_td_interval(lab: Lab) {
    load_events(&lab);
    lab.define_treasure_data_functions();
    lab.write("dbt_project.yml", "name: lab\nprofile: lab\nvars: {append_diff_timezone: JST}\n");
    lab.backstitch(&["vendor", "hooks"]).ok();
    let models = [
        ("in_new_york", "td_interval(time, '-7d/2024-03-12', 'America/New_York')"),
        (
            "in_utc",
            "td_time_range(time, td_time_parse('2024-03-05', 'JST') + 32400, td_time_parse('2024-03-12', 'UTC'))",
        ),
        ("too_narrow", "td_interval(time, '-3d/2024-03-12', 'JST')"),
    ];
    for (name, filter) in models {
        lab.execute(&[&format!(
            "create table $schema.{name} as select id, time from $schema.events"
        )]);
        let hooks = "pre_hook=pre_hook_append_diff_in_sql('-7d/2024-03-12'), post_hook=post_hook_append_diff_in_sql()";
        let select = "select id, time from {{ source('raw', 'events') }}";
        lab.write(
            &format!("models/{name}.sql"),
            &format!("{{{{ config(materialized='table', {hooks}) }}}} {select} where {filter}"),
        );
    }
    Run::new(&lab, "run", "").fails(&[("too_narrow", "would replace 2024-03-05 until 2024-03-12")]);
    for (name, _) in models {
        assert_same_rows(
            &lab,
            &format!("select id from $schema.{name}"),
            "select id from $schema.events",
        );
    }
}

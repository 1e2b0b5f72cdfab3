//! What a scheduler needs: `--missing`, `--max-runtime`, JSON events, `retryable` and estimates.

use serde_json::{Value as Json, json};

use super::shop::{self, DAILY, assert_rows, backfill, filled};
use crate::on_engines;
use crate::support::{Lab, Output};

fn events(output: &Output) -> Vec<Json> {
    output
        .stderr
        .lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not an event: {line}")))
        .collect()
}

fn missing_fills_each_hole_once(lab: Lab) {
    shop::set_up(&lab);
    lab.write(
        "models/doubled.sql",
        "{{ config(materialized='table') }} select day, total * 2 as total from {{ ref('daily') }}",
    );
    lab.execute(&[
        "delete from $schema.events where cast(happened_at as date) = date '2024-01-20'",
        &format!("create table $schema.daily as select * from ({DAILY}) as d where day not in (date '2024-01-05', date '2024-01-06')"),
        "create table $schema.doubled as select day, total * 2 as total from $schema.daily where day <> date '2024-01-09'",
    ]);
    let status =
        lab.backstitch(&["status", "daily+", "--today", "2024-02-01", "--json"]).ok().json();
    assert_eq!(
        [0, 1].map(|nth| status["tables"][nth]["days"]["missing"].as_array().unwrap().len()),
        [2, 3]
    );

    let output = backfill(&lab, "daily+ --missing --period 5d --log-format json").ok();
    let chunks = events(&output)
        .into_iter()
        .filter(|event| event["event"] == "chunk" && event["model"] == "daily");
    assert_eq!(chunks.filter_map(|event| event["rows"].as_u64()).sum::<u64>(), 2);
    assert_rows(&lab, "daily", DAILY);
    assert_rows(&lab, "doubled", &format!("select day, total * 2 from ({DAILY}) as d"));
    let again = backfill(&lab, "daily+ --missing --json").ok();
    assert_eq!(
        [0, 1].map(|nth| again.json()["models"][nth]["outcome"].clone()),
        ["unchanged", "unchanged"],
        "the 20th is truly empty"
    );
    let status =
        lab.backstitch(&["status", "daily", "--today", "2024-02-01"]).ok().says("gave no rows");
    assert!(!status.stdout.contains("--in-place"), "{status}");
}
on_engines!(missing_fills_each_hole_once);

fn a_run_stops_in_time_and_goes_on_later(lab: Lab) {
    shop::set_up(&lab);
    let sql = "select cast(happened_at as date) as day, id from $events where $window and (id < 66 or (select count(pg_sleep(n)) from $schema.load) >= 0)";
    shop::model(&lab, "slow", "", sql);
    lab.execute(&["create table $schema.load as select 600 as n"]);
    assert_eq!(
        backfill(&lab, "slow --dry-run --json").ok().json()["estimate"],
        json!({"rows": null, "bytes": null, "seconds": null})
    );

    backfill(&lab, "slow --period 31d --max-runtime 3s").exits(130).says("so it starts over");
    let stopped =
        backfill(&lab, "slow --period 11d --threads 1 --max-runtime 6s --log-format json --json")
            .exits(130);
    let last = events(&stopped).pop().unwrap();
    assert_eq!(
        (&last["event"], &last["error"]["retryable"], &stopped.json()["error"]["retryable"]),
        (&json!("error"), &json!(true), &json!(true))
    );
    lab.execute(&["update $schema.load set n = 0"]);
    assert_eq!(filled(&backfill(&lab, "slow --period 11d").ok()).len(), 2);
    assert_rows(&lab, "slow", "select cast(happened_at as date), id from $schema.events");

    let estimate = backfill(&lab, "slow --dry-run --json").ok().json()["estimate"].take();
    assert!(
        estimate["rows"] == 186
            && estimate["bytes"].as_u64() > Some(0)
            && estimate["seconds"].as_f64() > Some(0.0),
        "{estimate}"
    );
    shop::spoil(&lab, 70);
    assert_eq!(backfill(&lab, "daily --json").exits(2).json()["error"]["retryable"], false);
    assert_eq!(
        events(&backfill(&lab, "daily --period 0 --log-format json").exits(2))[0]["level"],
        "error"
    );
    lab.backstitch(&["clean", "daily", "--yes"]).ok().says("Dropped shop.daily_refresh");
}
on_engines!(a_run_stops_in_time_and_goes_on_later: postgres);

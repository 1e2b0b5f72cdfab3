//! `check` and `check --repair`.

use serde_json::json;

use super::shop::{self, DAILY, TODAY, one_shot, run};
use super::{Cloud, on_each_service};

on_each_service!(check_and_repair);

fn check_and_repair(cloud: &Cloud) {
    shop::set_up(cloud);
    let models = ["daily", "by_time", "by_replay"];
    let with =
        |words: &[&str]| run(cloud, &[words, &models[..], &["--renderer", "native"]].concat());
    with(&["backfill"]).ok();
    with(&["check"]).ok().says("3 same");
    if cloud.has_estimates() {
        with(&["check", "--dry-run"]).ok().says("it would read");
        with(&["check", "--max-bytes", "1"]).exits(1).says("--max-bytes is");
    }

    // The daily runs of `daily` reach back to March 6.
    cloud.sql("update $schema.events set amount = amount + 1 where id in (20, 75)");
    let report = with(&["check", "--repair", "--json"]).ok().json();
    let days = |name: &str| {
        let model = report["models"].as_array().unwrap().iter().find(|it| it["model"] == name);
        json!([model.unwrap()["days"], model.unwrap()["pending_days"]])
    };
    assert_eq!(days("daily"), json!([["2024-03-03"], ["2024-03-10"]]));
    assert_eq!(days("by_time"), json!([["2024-03-03", "2024-03-10"], []]));
    assert_eq!(days("by_replay"), json!([[], []]));
    cloud.assert_same_rows(
        "select id, amount from $schema.by_time",
        "select id, amount from $schema.events",
    );
    shop::daily_run(cloud, TODAY, "daily");
    cloud.assert_same_rows(DAILY, &one_shot(TODAY));
}

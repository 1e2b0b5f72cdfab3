//! `vendor` and `new`, and what they write, under real dbt.

mod column_types;
mod convert;
mod converted_zoo;
mod hooks;
mod materialization;
mod scaffolds;
mod staging;
mod vendor;
mod workflows;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::support::{Lab, Output, need};

/// `$schema.events`, the source `raw.events`: a row every three hours through March 2024, but
/// for the 20th. In Tokyo, some fall on midnight. New York has a 23-hour day on the 10th.
fn load_events(lab: &Lab) {
    let start: Timestamp = "2024-03-01T00:00Z".parse().unwrap();
    let row = |id: i64| {
        let time = start + SignedDuration::from_hours(3 * id);
        let (utc, seconds) = (time.strftime("%F %T"), time.as_second());
        let user = if id % 50 == 7 { "null".into() } else { (id / 9 + id % 4).to_string() };
        format!(
            "({id}, {user}, {}, timestamp '{utc}', date '{}', {seconds})",
            id % 7,
            time.strftime("%F")
        )
    };
    let rows: Vec<_> = (0..31 * 8).filter(|id| id / 8 != 19).map(row).collect();
    lab.execute(&[
        "create schema if not exists $schema",
        &format!(
            "create table $schema.events as
             select id, user_id, amount, cast(ts as timestamp(6)) as ts, day, cast(time as bigint) as time
             from (values {}) as t (id, user_id, amount, ts, day, time)",
            rows.join(", ")
        ),
    ]);
    lab.write(
        "models/sources.yml",
        "version: 2\nsources: [{name: raw, schema: $schema, tables: [{name: events}]}]\n",
    );
}

/// A lab whose dbt is the oldest that the macros are meant for.
fn with_oldest_dbt(lab: Option<Lab>) -> Option<Lab> {
    let mut lab = lab?;
    lab.dbt = need("OLDEST_DBT")?.into();
    Some(lab)
}

/// A lab on DuckDB with dbt 2.
fn with_dbt_2() -> Option<Lab> {
    let mut lab = Lab::duckdb()?;
    lab.dbt = need("DBT_2")?.into();
    // dbt 2 cannot read a file that a newer DuckDB has made.
    lab.query_with_dbts_python();
    Some(lab)
}

/// One call of dbt, in which some nodes are meant to fail.
struct Run {
    output: Output,
    /// dbt's message for each node that failed, by the node's name.
    failures: BTreeMap<String, String>,
    is_dbt_2: bool,
}

impl Run {
    fn new(lab: &Lab, command: &str, vars: &str) -> Run {
        let _ = std::fs::remove_file(lab.dir.join("target/run_results.json"));
        let vars = format!("{{{vars}}}");
        let output = lab.dbt(&command.split(' ').chain(["--vars", &vars]).collect::<Vec<_>>());
        assert!(lab.dir.join("target/run_results.json").exists(), "{output}");
        let results: serde_json::Value =
            serde_json::from_str(&lab.read("target/run_results.json")).unwrap();
        let is_dbt_2 = results["metadata"]["dbt_version"].as_str().unwrap().starts_with("2.");
        // dbt 2 gives these to a model that warns, and to an ephemeral one.
        let others: &[&str] = if is_dbt_2 { &["warn", "skipped"] } else { &[] };
        let is_fine =
            |status: &str| ["success", "pass"].contains(&status) || others.contains(&status);
        let failures = results["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|result| !is_fine(result["status"].as_str().unwrap()))
            .map(|result| {
                let name = result["unique_id"].as_str().unwrap().split('.').nth(2).unwrap();
                (name.to_owned(), result["message"].to_string())
            })
            .collect();
        Run { output, failures, is_dbt_2 }
    }

    /// Asserts that just these nodes failed, each with a message that holds the given words.
    #[track_caller]
    fn fails(self, expected: &[(&str, &str)]) -> Output {
        let is_expected = |(name, words): &(&str, &str)| {
            self.failures.get(*name).is_some_and(|message| message.contains(words))
        };
        assert!(
            self.failures.len() == expected.len() && expected.iter().all(is_expected),
            "expected {expected:?}, found {:#?} in\n{}",
            self.failures,
            self.output
        );
        self.output
    }
}

/// Asserts that a query gives some rows, and the same as `expected`, which is another query.
#[track_caller]
fn assert_same_rows(lab: &Lab, query: &str, expected: &str) {
    let expected = lab.rows(expected);
    assert!(!expected.is_empty());
    assert_eq!(lab.rows(query), expected, "{query}");
}

/// Asserts that `simulate` plays each of these models, and finds it equal to its full refresh.
#[track_caller]
fn assert_simulated_same(lab: &Lab, models: &[String]) {
    let mut command = lab.backstitch_command(&["simulate", "--json"]);
    let output = lab.run(command.args(models)).ok();
    let report = output.json();
    let results: Vec<_> =
        report["models"].as_array().unwrap().iter().map(|it| &it["result"]).collect();
    assert_eq!(results, vec!["same"; models.len()], "{output}");
}

//! Models that look at the warehouse.

use super::{listed, project, saved};
use crate::on_engines;
use crate::support::{Engine, Lab, POSTGRES_PASSWORD};

fn answers_are_recorded_and_replayed(lab: Lab) {
    let lab = project(lab);
    lab.write("models/odd/machine.sql", "select '{{ target.host }}', '{{ target.user }}'");
    lab.write(
        "models/odd/pivot.sql",
        "{% set found = run_query('select distinct note from raw.events order by 1') %}\n\
         select '{{ found.columns[0].values() | join(' ') if execute }}' as notes",
    );
    let secret = if lab.engine == Engine::Postgres { POSTGRES_PASSWORD } else { "b" };
    lab.execute(&[
        "create schema raw",
        "create schema $schema",
        "create table raw.events (id int, seen timestamp, amount int, note text)",
        &format!("insert into raw.events values (1, null, 1, 'a'), (2, null, 1, '{secret}')"),
        "create table $schema.own_columns (id int, kept int)",
    ]);
    let not_covered = |arguments: &[&str]| {
        let document = lab.backstitch(&[&["snapshot", "--json"], arguments].concat()).ok().json();
        listed(&document["not_covered"], "model").join(" ").replace("model.lab.", "")
    };
    assert_eq!(not_covered(&[]), "columns own_columns pivot writes");
    assert_eq!(not_covered(&["--record", "-s", "pivot"]), "");
    assert_eq!(not_covered(&["--record", "-s", "columns"]), "");
    assert_eq!(not_covered(&["--check"]), "own_columns writes");
    assert_eq!(not_covered(&["--record"]), "writes");
    assert_eq!(lab.rows("select count(*) from raw.events"), ["2"]);
    assert_eq!(lab.tables(), ["own_columns"]);

    lab.dbt(&["compile", "-s", "columns", "own_columns"]).ok();
    for name in ["columns", "own_columns"] {
        let compiled = lab.read(&format!("target/compiled/lab/models/odd/{name}.sql"));
        assert!(saved(&lab)[&format!("dev/{name}.snap")].contains(compiled.trim()), "{compiled}");
    }
    let all: String = saved(&lab).into_values().collect();
    assert!(all.contains("select 'a ") && all.contains("select id, kept"), "{all}");
    assert!(!all.contains(POSTGRES_PASSWORD) && !all.contains("127.0.0.1"), "{all}");

    // The warehouse has moved on, which only a new recording notices.
    lab.execute(&["alter table raw.events add column extra int"]);
    lab.backstitch(&["snapshot", "--check"]).ok();
    lab.backstitch(&["snapshot", "--record"]).ok().says("1 updated");
    assert!(saved(&lab)["dev/columns.snap"].contains("note, extra"));

    // A file that can no longer be checked must not pass for checked.
    std::fs::remove_file(lab.dir.join("sql_snapshots/dev/answers.json")).unwrap();
    lab.backstitch(&["snapshot", "--check", "-s", "pivot"]).exits(1).says("--record");
    lab.write("sql_snapshots/dev/answers.json", "mine");
    lab.backstitch(&["snapshot", "--record"]).exits(2).says("is not a recording");
}
on_engines!(answers_are_recorded_and_replayed: duckdb, postgres);

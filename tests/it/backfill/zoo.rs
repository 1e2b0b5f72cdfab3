//! The zoo: models that are easy to backfill wrongly, each against its own one-shot query.
//!
//! Daily chunks take minutes, so without BACKSTITCH_TEST_SOAK=1 they are tried on every fifth model.

use crate::on_engines;
use crate::support::{Lab, announce, fixture, is_soak};

struct Animal {
    name: String,
    one_shot: String,
    flags: &'static [&'static str],
}

/// The model with an ordinary high-water mark in the place of its window.
fn as_ordinary_incremental(code: &str) -> Option<String> {
    let time = code.split("event_time='").nth(1)?.split('\'').next()?;
    let window = fancy_regex::Regex::new(r"\{\{ append_diff_window\('(\w+)'[^}]*\}\}").unwrap();
    let mark = format!(
        "true {{% if is_incremental() %}} and $1 > (select max({time}) from {{{{ this }}}}) {{% endif %}}"
    );
    let sql = window
        .is_match(code)
        .unwrap()
        .then(|| window.replace_all(code.split_once('\n').unwrap().1, mark.as_str()))?;
    Some(format!("{{{{ config(materialized='incremental') }}}}\n{sql}"))
}

fn set_up(lab: &Lab) -> Vec<Animal> {
    lab.copy_fixture("zoo");
    lab.backstitch(&["vendor"]).ok();
    lab.execute(&[&lab.read("data.sql")]);
    let mut animals = Vec::new();
    for file in std::fs::read_dir(fixture("zoo/one_shot")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let (code, one_shot) =
            (lab.read(&format!("models/{name}.sql")), lab.read(&format!("one_shot/{name}.sql")));
        if let Some(ordinary) = as_ordinary_incremental(&code) {
            lab.write(&format!("models/{name}_ordinary.sql"), &ordinary);
            animals.push(Animal {
                name: format!("{name}_ordinary"),
                one_shot: one_shot.clone(),
                flags: &[],
            });
        }
        let flags: &[&str] = match () {
            _ if code.contains("end_date") => {
                &["--until", "2024-07-01", "--from-var", "start_date", "--until-var", "end_date"]
            }
            _ if code.contains("begin=") || code.contains("start_date=") => {
                &["--until", "2024-07-01"]
            }
            _ => &[],
        };
        animals.push(Animal { name, one_shot, flags });
    }
    animals.sort_by(|a, b| a.name.cmp(&b.name));
    animals
}

fn every_model_is_right_with_any_period(lab: Lab) {
    let (animals, mut wrong, mut runs) = (set_up(&lab), Vec::new(), 0);
    assert_eq!(animals.iter().filter(|animal| !animal.name.ends_with("_ordinary")).count(), 45);
    let daily_step = if is_soak() { 1 } else { 5 };
    // The first period builds each table from nothing, and the others replace it.
    for (period, step) in [("1M", 1), ("auto", 1), ("1d", daily_step)] {
        for Animal { name, one_shot, flags } in animals.iter().step_by(step) {
            let output = lab.backstitch(
                &[&["backfill", name, "--period", period, "--renderer", "native", "--yes"], *flags]
                    .concat(),
            );
            if output.code != Some(0)
                || lab.rows(&format!("select * from $schema.{name}")) != lab.rows(one_shot)
            {
                wrong.push(format!("{name} with --period {period}: {output}"));
            }
            runs += 1;
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    announce(&format!("zoo: {} models right in {runs} backfills", animals.len()));

    let explained = lab.backstitch(&["explain", "--json"]).ok().json();
    let method = |name: &str| {
        explained["models"].as_array().unwrap().iter().find(|model| model["model"] == name).unwrap()
            ["method"]
            .clone()
    };
    let names = [
        "high_water_mark",
        "control_daily",
        "sessions_midnight",
        "running_total_ordinary",
        "mb_orders_refunds",
    ];
    assert_eq!(names.map(method), ["time", "time", "key", "slice", "replay"]);
    assert_eq!((&explained["version"], &explained["counts"]["none"]), (&1.into(), &0.into()));
}
on_engines!(every_model_is_right_with_any_period: postgres);

//! Native SQL against the bytes of `dbt compile`.

use backstitch::project::{Project, ProjectOptions};
use backstitch::render::{Mode, Renderer, Request};
use backstitch::ui::Ui;
use backstitch::warehouse::{Access, Warehouse};

use crate::on_engines;
use crate::support::{Lab, fixture};

fn uses_the_whole_context(lab: Lab) {
    lab.copy_fixture("context");
    lab.write("models/windows.sql", "\u{feff}select '日本'\r\n{% if true %}\r\n, 2{% endif %}\r\n");
    lab.write("models/no_jinja.sql", "select 1\r\n, 2\r\n");
    lab.execute(&[
        "create schema $schema",
        "create table $schema.typed (n bigint, word varchar(8), price decimal(6, 2), ratio double precision, day date, moment timestamp(6), flag boolean)",
        "insert into $schema.typed values (1, 'it''s', 1.50, 0.1, date '2024-06-01', timestamp '2024-06-01 05:06:07', true), (2, null, null, 3, null, null, false)",
    ]);
    let vars = "{given: [1, 2024-06-01], where: cli}";
    lab.dbt(&["compile", "--vars", vars]).ok();

    let options = ProjectOptions {
        cwd: lab.dir.clone(),
        dbt: Some(lab.dbt.clone()),
        vars: Some(vars.into()),
        env: std::env::vars().collect(),
        ..ProjectOptions::default()
    };
    let project =
        Project::load(&options, std::sync::Arc::new(Ui::new(false, true, false))).unwrap();
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, super::clock(), Mode::Native);
    assert_eq!(project.manifest.models().count(), 17);
    for model in project.manifest.models() {
        let ours = renderer.render(model, &Request::default()).unwrap().sql;
        let dbts = lab
            .read(&format!("target/compiled/{}/{}", model.package_name, model.original_file_path));
        assert!(ours == dbts, "{}", similar::TextDiff::from_lines(&dbts, &ours).unified_diff());
    }
}
on_engines!(uses_the_whole_context);

fn flights_with_and_without_tables(lab: Lab) {
    lab.copy_fixture("flights");
    lab.write(
        "dbt_project.yml",
        &std::fs::read_to_string(fixture("flights/dbt_project.yml"))
            .unwrap()
            .replace("profile: flights", "profile: lab"),
    );
    lab.backstitch(&["vendor"]).ok();
    let vars = "{append_diff_from: '2013-03-10', append_diff_until: '2013-03-11', target_date: '2013-03-10'}";
    let compare = |more: &[&str]| {
        for model in ["carrier_day", "first_flight", "plane_day", "running_total"] {
            let window = [
                "render",
                model,
                "--from",
                "2013-03-10",
                "--until",
                "2013-03-11",
                "--renderer",
                "native",
            ];
            let ours = lab.backstitch(&[&window, more].concat()).ok().stdout;
            assert_eq!(
                ours,
                lab.read(&format!("target/compiled/flights/models/{model}.sql")),
                "{model}"
            );
        }
    };
    lab.dbt(&["compile", "--vars", vars]).ok();
    compare(&[]);

    lab.execute(&[
        "create schema $schema",
        "create table $schema.first_flight (tailnum varchar, first_seen_at timestamptz)",
        "create table $schema.plane_day (flight_date date)",
    ]);
    compare(&["--first-run"]);
    lab.dbt(&["compile", "--vars", vars]).ok();
    compare(&[]);
    let document = lab.backstitch(&["render", "plane_day", "--json"]).ok().json();
    assert_eq!(document["renderer"], "native");
    assert!(document["sql"].as_str().unwrap().contains("cast('2013-12-31' as date)"));
}
on_engines!(flights_with_and_without_tables: duckdb, postgres);

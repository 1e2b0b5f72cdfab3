//! Models that dbt has to render: the right SQL, in few calls.
#![cfg(unix)]

use backstitch::project::Yaml;
use backstitch::render::{Mode, Renderer, Request};
use backstitch::warehouse::{Access, Warehouse};

use super::{clock, compiles, count_dbt_starts, load};
use crate::support::Lab;

/// Prints nothing, and is beyond the native renderer.
const HARD: &str = "{% do toyaml([]) %}";

fn on(day: &str) -> Request {
    Request {
        vars: [("target_date".to_owned(), Yaml::from(day))].into_iter().collect(),
        ..Request::default()
    }
}

#[test]
#[ignore = "needs tests/run"]
fn placeholders_serve_every_chunk_unless_jinja_computes_on_them() {
    let Some(lab) = Lab::duckdb() else { return };
    let day = "var('target_date', '2000-01-01')";
    lab.write("models/prints.sql", &format!("{{{{ config(materialized='incremental') }}}}{HARD}{{{{ this }}}} {{{{ is_incremental() }}}} '{{{{ {day} }}}}'"));
    lab.write(
        "models/slices.sql",
        &format!("{HARD}{{{{ {day} }}}} {{{{ 'first' if {day}.endswith('-01') }}}}"),
    );
    lab.write(
        "models/compares.sql",
        &format!("{HARD}{{{{ {day} }}}} {{{{ 'old' if {day} ~ '' < '2001' }}}}"),
    );
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Auto);

    let prints = project.manifest.model("prints").unwrap();
    for day in ["2024-06-02", "2024-06-03", "2024-06-04", "1999-01-01"] {
        let request = Request {
            this: Some(prints.relation().sibling("prints_refresh")),
            table_exists: Some(true),
            ..on(day)
        };
        let rendered = renderer.render(prints, &request).unwrap();
        assert_eq!(rendered.sql, format!("\"lab\".\"shop\".\"prints_refresh\" True '{day}'"));
        assert_eq!(Vec::from_iter(rendered.vars_read), ["target_date"]);
    }
    assert_eq!((compiles(&lab), renderer.calls_dbt_each_time(prints)), (2, false));

    for (name, day, word) in [("slices", "2024-07-01", "first"), ("compares", "1999-12-31", "old")]
    {
        let model = project.manifest.model(name).unwrap();
        assert_eq!(renderer.render(model, &on("2024-06-02")).unwrap().sql, "2024-06-02 ");
        assert_eq!(renderer.render(model, &on(day)).unwrap().sql, format!("{day} {word}"));
        assert!(renderer.calls_dbt_each_time(model));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_window_var_that_reaches_the_parse_goes_to_dbt() {
    let Some(lab) = Lab::duckdb() else { return };
    let day = "var('target_date', '2000-01-01')";
    lab.write(
        "models/sources.yml",
        &format!(
            "sources: [{{name: raw, tables: [{{name: log, identifier: \"log_{{{{ {day} }}}}\"}}]}}]"
        ),
    );
    lab.write("models/in_source.sql", "{{ source('raw', 'log') }}");
    lab.write(
        "models/in_alias.sql",
        &format!("{{{{ config(alias='t_' ~ {day}) }}}}{{{{ this.name }}}}"),
    );
    lab.write("models/in_parent.sql", "{{ ref('in_alias').name }}");
    lab.write(
        "models/in_header.sql",
        &format!("{{% call set_sql_header(config) %}}{{{{ {day} }}}}{{% endcall %}}"),
    );
    lab.write(
        "models/in_ref.sql",
        &format!("{{{{ ref('harmless' if {day} < '2020' else 'in_header').name }}}}"),
    );
    lab.write(
        "models/harmless.sql",
        &format!("{{% set day = {day} %}}{{{{ config(tags='a') }}}}{{{{ day }}}}"),
    );
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let native = Renderer::new(&project, &warehouse, clock(), Mode::Native);
    let render = |name| native.render(project.manifest.model(name).unwrap(), &on("2024-06-02"));
    for name in ["in_source", "in_alias", "in_parent", "in_header", "in_ref"] {
        assert!(render(name).is_err(), "{name}");
    }
    assert_eq!(render("harmless").unwrap().sql, "2024-06-02");

    let output = lab
        .backstitch(&["render", "in_source", "--from", "2024-06-02", "--until", "2024-06-03"])
        .ok();
    assert_eq!(output.stdout, r#""lab"."raw"."log_2024-06-02""#);
    assert_eq!(
        output.stderr.matches("dbt renders in_source: the var `target_date`").count(),
        1,
        "{output}"
    );
    let auto = Renderer::new(&project, &warehouse, clock(), Mode::Auto);
    assert_eq!(
        auto.render(project.manifest.model("in_ref").unwrap(), &on("2024-06-02")).unwrap().sql,
        "in_header"
    );
}

#[test]
#[ignore = "needs tests/run"]
fn a_model_that_writes_is_refused_and_writes_nothing() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.execute(&["create schema $schema", "create table $schema.kept as select 1 as n"]);
    lab.write(
        "macros/purge.sql",
        "{% macro purge() %}{% do run_query('delete from $schema.kept') %}{% endmacro %}",
    );
    lab.write("models/plainly.sql", "{{ purge() }}");
    lab.write("models/later.sql", &format!("{HARD}{{{{ purge() }}}}"));
    lab.write(
        "models/drops.sql",
        "{% do adapter.drop_relation(api.Relation.create('lab', '$schema', 'kept', 'table')) %}",
    );
    lab.write("models/by_var.sql", &format!("{HARD}{{% do run_query(var('verb', 'DELETE') ~ ' ' ~ var('rest', 'FROM $schema.kept')) %}}"));
    lab.write("models/hooked.sql", &format!("{{{{ config(pre_hook='delete from t') }}}}{HARD}{{{{ run_query('select 7')[0][0] if execute }}}}"));
    for (model, renderer) in
        [("plainly", "auto"), ("plainly", "dbt"), ("later", "auto"), ("drops", "auto")]
    {
        lab.backstitch(&["render", model, "--renderer", renderer])
            .exits(1)
            .says("writes to the warehouse");
    }
    assert_eq!(compiles(&lab), 0);
    // No reading of the code can tell; the statement is stopped inside dbt.
    lab.backstitch(&["render", "by_var"])
        .exits(1)
        .says("writes to the warehouse while it renders: DELETE FROM");
    assert_eq!(lab.rows("select n from $schema.kept"), ["1"]);
    assert_eq!(lab.backstitch(&["render", "hooked"]).ok().stdout, "7");
}

#[test]
#[ignore = "needs tests/run"]
fn the_verdict_costs_one_call_and_a_difference_means_dbt() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("models/same.sql", "{{ config(materialized='incremental') }}{{ is_incremental() }} {{ run_started_at }} {{ invocation_id }}");
    // In this process the variable is unset, and dbt inherits it from the test runner.
    lab.write("models/differs.sql", "{{ env_var('CARGO_PKG_NAME', 'unset') }}");
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let verified = |name, mode| {
        let (renderer, model) = (
            Renderer::new(&project, &warehouse, clock(), mode),
            project.manifest.model(name).unwrap(),
        );
        renderer.verify_all(&[(model, on("2024-06-02"))]).unwrap();
        (compiles(&lab), renderer.calls_dbt_each_time(model))
    };
    assert_eq!(verified("same", Mode::Native), (0, false));
    assert_eq!(verified("same", Mode::Auto), (1, false));
    assert_eq!(verified("same", Mode::Auto), (0, false));
    assert_eq!(verified("differs", Mode::Auto), (1, true));
    let later = Renderer::new(&project, &warehouse, clock(), Mode::Auto);
    assert_eq!(
        later.render(project.manifest.model("differs").unwrap(), &Request::default()).unwrap().sql,
        "backstitch"
    );
}

#[test]
#[ignore = "needs tests/run"]
fn the_dbt_that_parses_also_verifies() {
    let Some(mut lab) = Lab::duckdb() else { return };
    count_dbt_starts(&mut lab, "");
    let by_var = "{{ config(materialized='incremental') }}{{ is_incremental() }} {{ var('target_date', '') }}";
    for (edit, request) in [Request::default(), on("2024-06-02")].into_iter().enumerate() {
        lab.write("models/same.sql", &format!("{by_var} {edit}"));
        // In this process the variable is unset, and dbt inherits it from the test runner.
        lab.write("models/differs.sql", "{{ env_var('CARGO_PKG_NAME', 'unset') }}");
        lab.write("calls.log", "");
        let project = super::load_cold(&lab);
        let warehouse = Warehouse::new(&project, Access::Read);
        let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Auto);
        let models = ["same", "differs"].map(|name| project.manifest.model(name).unwrap());
        renderer.verify_all(&models.map(|model| (model, request.clone()))).unwrap();
        assert_eq!(models.map(|model| renderer.calls_dbt_each_time(model)), [false, true]);
        assert_eq!(lab.read("calls.log"), "parse\n");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn an_untested_dbt_that_takes_no_plugin_serves_what_it_safely_can() {
    let Some(mut lab) = Lab::duckdb() else { return };
    count_dbt_starts(&mut lab, "unset PYTHONPATH");
    lab.write("models/plain.sql", "select '{{ var('target_date', '') }}' from {{ this }}");
    lab.write("models/asks.sql", "{{ config(materialized='incremental') }}{{ is_incremental() }}");
    drop(load(&lab));
    let path = "target/backstitch/manifest.json";
    lab.write(path, &lab.read(path).replace("manifest/v12.json", "manifest/v20.json"));
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Auto);
    let chunk = |name| {
        let model = project.manifest.model(name).unwrap();
        renderer.render(
            model,
            &Request {
                this: Some(model.relation().sibling("shadow")),
                table_exists: Some(true),
                ..on("2024-06-02")
            },
        )
    };
    let plain = chunk("plain").unwrap();
    assert_eq!(plain.sql, r#"select '2024-06-02' from "lab"."shop"."shadow""#);
    assert!(plain.by_dbt && plain.vars_read.contains("target_date"));
    assert!(chunk("asks").unwrap_err().message.contains("only as its live table stands"));
}

#[test]
#[ignore = "needs tests/run"]
fn the_oldest_dbt_takes_the_plugin() {
    let (Some(mut lab), Some(oldest)) = (Lab::duckdb(), crate::support::need("OLDEST_DBT")) else {
        return;
    };
    lab.dbt = oldest.into();
    lab.write("models/old.sql", "{{ config(materialized='incremental') }}{{ this }} {{ is_incremental() }} {{ dbt.type_float() }}");
    let project = super::load_cold(&lab);
    let (warehouse, model) =
        (Warehouse::new(&project, Access::Read), project.manifest.model("old").unwrap());
    let request = Request {
        this: Some(model.relation().sibling("shadow")),
        table_exists: Some(true),
        ..Request::default()
    };
    for mode in [Mode::Native, Mode::Dbt] {
        let rendered = Renderer::new(&project, &warehouse, clock(), mode).render(model, &request);
        assert_eq!(rendered.unwrap().sql, r#""lab"."shop"."shadow" True float"#);
    }
}

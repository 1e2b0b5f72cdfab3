//! Look-ups that a project overrides, and queries that give too much.

use crate::on_engines;
use crate::support::{Engine, Lab};

#[test]
#[ignore = "needs tests/run"]
fn overrides_of_the_macros_behind_look_ups_are_honoured() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("macros/listing.sql", "{% macro duckdb__list_relations_without_caching(relation) %}
        {{ return(run_query(\"select 'lab', 'listed', '\" ~ relation.schema ~ \"', 'table'\")) }}{% endmacro %}");
    lab.write("packages.yml", "packages: [{local: dbt_packages/p}]\n");
    lab.write("dbt_packages/p/dbt_project.yml", "name: p\n");
    lab.write(
        "dbt_packages/p/macros/columns.sql",
        "{% macro get_columns_in_relation(relation) %}
        {{ return([api.Column('by_package', 'text')]) }}{% endmacro %}",
    );
    let names = ["listed", "hidden"];
    for name in names {
        lab.write(&format!("models/{name}.sql"), "{{ config(materialized='incremental') }}{{ is_incremental() }}
            {{ adapter.get_columns_in_relation(this)|map(attribute='name')|join }} {{ adapter.type == 'duckdb' }}
            {{ builtins.ref.config.project_name }} {{ builtins.ref.model.name }} {{ builtins.source.current_project }}");
    }
    lab.execute(&["create schema $schema", "create table $schema.hidden as select 1 as n"]);
    lab.dbt(&["compile"]).ok();
    for (name, is_incremental) in names.into_iter().zip(["True", "False"]) {
        let ours = lab.backstitch(&["render", name, "--renderer", "native"]).ok().stdout;
        assert_eq!(ours, lab.read(&format!("target/compiled/lab/models/{name}.sql")));
        assert!(ours.starts_with(is_incremental), "{ours}");
    }
}

fn a_query_past_the_limits_is_refused(lab: Lab) {
    let numbers = |count: u32| match lab.engine {
        Engine::Trino => format!("unnest(sequence(1, {count})) as a (n)"),
        _ => format!("generate_series(1, {count}) as a (n)"),
    };
    let many = format!("{}, {}", numbers(10_000), numbers(10_000).replace("a (n)", "b (m)"));
    let queries = [
        ("long", format!("select n from {many}")),
        ("wide", format!("select rpad(cast(n as varchar), 9000, 'x') from {many}")),
        ("fits", format!("select n from {} order by n;", numbers(750))),
    ];
    for (name, query) in queries {
        let query = if lab.engine == Engine::Trino { query.replace(';', "") } else { query };
        lab.write(&format!("models/{name}.sql"), &format!(
            "{{% if execute %}}{{% set rows = run_query(\"{query}\").rows %}}{{{{ rows|length }}}} {{{{ rows[-1][0] }}}}{{% endif %}}"
        ));
    }
    assert_eq!(lab.backstitch(&["render", "fits"]).ok().stdout, "750 750");
    for name in ["long", "wide"] {
        lab.backstitch(&["render", name])
            .exits(2)
            .says("more than the limit of 500000 rows or 32 MB");
    }
}
on_engines!(a_query_past_the_limits_is_refused);

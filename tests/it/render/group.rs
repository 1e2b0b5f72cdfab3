//! What a rebuild of several models asks for: a full refresh, parents' shadows, hooks and tests.
//! The expected SQL is what dbt itself compiled or ran.

use backstitch::project::{Node, Project};
use backstitch::render::introspect::Recording;
use backstitch::render::{Mode, Renderer, Request};
use backstitch::warehouse::{Access, Warehouse};

use super::{clock, compiles, load};
use crate::support::Lab;

const SWITCHES: &str = "select 1 as n -- {{ is_incremental() }} {{ should_full_refresh() }} \
    {{ flags.FULL_REFRESH }} {{ flags.WHICH }} {{ invocation_args_dict.get('full_refresh') }}";

fn model<'p>(project: &'p Project, name: &str) -> &'p Node {
    project.manifest.model(name).unwrap()
}

fn full_refresh() -> Request {
    Request { full_refresh: true, table_exists: Some(false), ..Request::default() }
}

fn reading_shadow_of(parent: &Node) -> Request {
    let shadow = parent.relation().sibling(format!("{}_new", parent.name));
    Request { parents: [(parent.unique_id.clone(), shadow)].into(), ..full_refresh() }
}

#[test]
#[ignore = "needs tests/run"]
#[cfg(unix)]
fn a_full_refresh_is_dbts_and_one_call_verifies_each_branch_of_each_model() {
    let Some(lab) = Lab::duckdb() else { return };
    let configs = [("unset", "none"), ("never", "false"), ("always", "true")];
    for (name, config) in configs {
        let config = format!("{{{{ config(materialized='incremental', full_refresh={config}) }}}}");
        lab.write(&format!("models/{name}.sql"), &format!("{config}{SWITCHES}"));
    }
    // In this process the variable is unset, and dbt inherits it from the test runner.
    lab.write(
        "models/differs.sql",
        "select 1 as n -- {{ env_var('CARGO_PKG_NAME', '') if flags.FULL_REFRESH }}",
    );
    lab.dbt(&["run", "--full-refresh"]).ok();
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Auto);

    let later = Request { table_exists: Some(true), ..Request::default() };
    let mut renders = vec![(model(&project, "differs"), later.clone())];
    for (name, _) in configs {
        let node = model(&project, name);
        let shadowed = Request { this: Some(node.relation().sibling("new")), ..full_refresh() };
        renders.extend([full_refresh(), shadowed, later.clone()].map(|request| (node, request)));
    }
    renderer.verify_all(&renders).unwrap();
    for (node, request) in renders.iter().filter(|(_, request)| request.full_refresh) {
        let rendered = renderer.render(node, request).unwrap();
        let dbts = lab.read(&format!("target/compiled/lab/models/{}.sql", node.name));
        assert_eq!((rendered.sql, rendered.by_dbt), (dbts, false));
    }
    renderer.verify_all(&renders).unwrap();
    assert_eq!(compiles(&lab), 1);

    let differs = model(&project, "differs");
    assert!(!renderer.calls_dbt_each_time(differs));
    renderer.verify_all(&[(differs, full_refresh())]).unwrap();
    assert!(renderer.calls_dbt_each_time(differs));
}

fn a_child_reads_its_parents_shadow(lab: Lab) {
    lab.write("models/parent.sql", "{{ config(materialized='table', event_time='day') }} select 1");
    lab.write(
        "models/between.sql",
        "{{ config(materialized='ephemeral') }}select * from {{ ref('parent') }}",
    );
    lab.write("models/child.sql", "{{ config(materialized='incremental', incremental_strategy='microbatch',
        event_time='day', begin='2024-06-01', batch_size='hour') }}{% set parent = ref('parent').incorporate() -%}
        select '{{ parent.render() }}' from {{ ref('between') }}, {{ ref('parent') }}
        {%- if execute %}, {{ load_relation(parent) }} -- {{ parent.name }} {{ model.batch.id }}
        {{- ' ' ~ adapter.get_columns_in_relation(parent)|map(attribute='name')|join }}
        {{- ' ' ~ run_query('select count(*) from ' ~ parent.render())[0][0] }}{% endif %}");
    lab.execute(&["create schema $schema", "create table $schema.parent as select 1 as old"]);
    let project = load(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let hour = |hour| format!("2024-06-02T0{hour}:00:00Z").parse().unwrap();
    let request =
        Request { batch: Some((hour(5), hour(6))), ..reading_shadow_of(model(&project, "parent")) };
    let live = format!(r#""{}"."shop"."parent""#, lab.database);
    let shadow = live.replace("parent", "parent_new");
    let alias = if lab.engine == crate::support::Engine::Postgres {
        " _dbt_et_filter_subq_parent"
    } else {
        ""
    };
    let expected = |look_ups: &str| {
        format!(
            "with __dbt__cte__between as (\nselect * from {shadow}\n) select '{live}' from __dbt__cte__between, \
         (select * from {shadow} where day >= '2024-06-02 05:00:00+00:00' and day < '2024-06-02 06:00:00+00:00'){alias}, \
         {shadow} -- parent 20240602T05 {look_ups}"
        )
    };
    let renderers =
        [Mode::Native, Mode::Dbt].map(|mode| Renderer::new(&project, &warehouse, clock(), mode));
    let check = |look_ups| {
        for renderer in &renderers {
            assert_eq!(
                renderer.render(model(&project, "child"), &request).unwrap().sql,
                expected(look_ups)
            );
        }
    };
    // The live table answers until the shadow is made, and nothing of that is remembered.
    check("old 1");
    warehouse.with_connections_closed(|| {
        lab.execute(&["create table $schema.parent_new as select 1 as new union all select 2"])
    });
    check("new 2");
}
crate::on_engines!(a_child_reads_its_parents_shadow: duckdb, postgres);

#[test]
#[ignore = "needs tests/run"]
fn hooks_tests_and_the_later_run_are_rendered_without_a_write() {
    let Some(lab) = Lab::duckdb() else { return };
    lab.write("macros/hooks.sql", "
        {% macro purge() %}{% do run_query('delete from $schema.kept') %}{% endmacro %}
        {% macro post_hook_append_diff_in_sql() %}{% endmacro %}
        {% test at_most(model, column_name, most, other, words) %}
            select * from {{ model }} where {{ column_name }} > {{ most + 1 }} -- {{ other.name }} {{ words }}
        {% endtest %}");
    lab.write("models/orders.sql", r#"{{ config(materialized='incremental', pre_hook="select '{{ flags.WHICH }}'", post_hook=[
        {'sql': 'select 2', 'transaction': false}, "{{ post_hook_append_diff_in_sql() }}", "{{ purge() }}",
        " delete from {{ this }} where n = {{ sql.split()[1] }} -- {{ adapter.get_columns_in_relation(this)|length }}"]) }}
        select 7 as n {% if is_incremental() %}where 7 > {{ run_query('select max(n) from ' ~ this)[0][0] }}{% endif %}"#);
    lab.write("models/schema.yml", "models: [{name: orders, columns: [{name: n, data_tests: [unique,
        {not_null: {config: {where: 'n > 0', limit: 5, error_if: '>1', fail_calc: 'sum(1)'}}},
        {accepted_values: {values: [7, 'x'], quote: true}},
        {relationships: {to: \"ref('orders')\", field: n}},
        {at_most: {most: \"{{ var('most', 9) }}\", other: \"ref('orders')\", words: ['1', \"a {{ 1 + 1 }}\"]}}]}]}]");
    lab.write(
        "tests/singular.sql",
        "select * from {{ ref('orders') }} where '{{ flags.WHICH }}' = ''",
    );
    lab.write("tests/hard.sql", "{% do toyaml([]) %}select * from {{ ref('orders') }} where false");
    lab.execute(&[
        "create schema $schema",
        "create table $schema.kept as select 1 as n",
        "create table $schema.orders as select 3 as n",
    ]);
    lab.dbt(&["test"]);
    let project = load(&lab);
    let (warehouse, orders) = (Warehouse::new(&project, Access::Read), model(&project, "orders"));
    let [native, by_dbt] =
        [Mode::Native, Mode::Dbt].map(|mode| Renderer::new(&project, &warehouse, clock(), mode));

    for renderer in [&native, &by_dbt] {
        let request = Request { this: Some(orders.relation().sibling("new")), ..full_refresh() };
        let hooks = renderer.render_hooks(orders, &request).unwrap().into_iter();
        let shown: Vec<_> = hooks
            .map(|hook| (hook.is_post, hook.sql.unwrap_or_else(|error| error.to_string())))
            .collect();
        let expected = [
            (false, "select 'run'"),
            (
                true,
                "a hook of orders writes to the warehouse while it renders: delete from shop.kept",
            ),
            (true, r#"delete from "lab"."shop"."new" where n = 7 -- 1"#),
            (true, "select 2"),
        ];
        assert_eq!(shown, expected.map(|(is_post, sql)| (is_post, sql.to_owned())));
    }

    let query = r#"select max(n) from "lab"."shop"."orders""#;
    let later =
        by_dbt.render(orders, &Request { table_exists: Some(true), ..Request::default() }).unwrap();
    assert_eq!(later.own_queries, [query]);
    assert_eq!(native.later_run_texts(orders, &full_refresh()), [later.sql.as_str(), query]);
    let offline = Renderer::offline(&project, Recording::default(), clock());
    assert_eq!(offline.later_run_texts(orders, &full_refresh()), [query]);

    let tests: Vec<_> =
        project.manifest.nodes.values().filter(|node| node.resource_type == "test").collect();
    assert_eq!(tests.len(), 7);
    for test in tests {
        let file = test.json()["path"].as_str().unwrap().to_owned();
        let folder =
            if test.original_file_path.ends_with(".yml") { "models/schema.yml" } else { "tests" };
        let dbts = lab.read(&format!("target/run/lab/{folder}/{file}"));
        let on_shadow = dbts.replace(r#""orders""#, r#""orders_new""#);
        let ours = native.render_test(test, &reading_shadow_of(orders)).unwrap();
        assert_eq!(ours, Some(on_shadow).filter(|_| test.name != "hard"), "{}", test.name);
    }
    assert_eq!(warehouse.with_connections_closed(|| lab.rows("select n from $schema.kept")), ["1"]);
}

//! Selections that start at a view, or have one whose Jinja reads its parent.

use super::shop::{self, assert_rows, backfill};
use crate::on_engines;
use crate::support::Lab;

const STAGED: &str =
    "select id, happened_at, user_id, cast(amount as integer) as amount from $schema.events";
const JANUARY_10: &str = "--in-place --from 2024-01-10 --until 2024-01-11";

fn model(lab: &Lab, name: &str, kind: &str, sql: &str) {
    lab.write(
        &format!("models/{name}.sql"),
        &format!("{{{{ config(materialized='{kind}') }}}}\n{sql}"),
    );
}

fn a_range_spreads_from_a_view(lab: Lab) {
    shop::set_up(&lab);
    model(&lab, "staged", "view", STAGED);
    let days =
        "select cast(happened_at as date) as day, sum(amount) as total from $staged group by 1";
    let children = [
        ("users", "select user_id, min(happened_at) as first_at, sum(amount) as total from $staged group by 1".to_owned()),
        ("weekly", format!("select day, sum(total) over (order by day range between interval '6 days' preceding and current row) as total from ({days}) as d")),
        ("days", days.to_owned()),
    ];
    for (name, sql) in &children {
        model(&lab, name, "table", &sql.replace("$staged", "{{ ref('staged') }}"));
    }
    backfill(&lab, "staged+").ok();
    lab.execute(&["update $schema.events set amount = '1000' where id between 54 and 59"]);
    backfill(&lab, &format!("staged+ {JANUARY_10}")).ok().says("2024-01-10 until 2024-01-11");
    for (name, sql) in &children {
        assert_rows(&lab, name, &sql.replace("$staged", &format!("({STAGED}) as staged")));
    }
}
on_engines!(a_range_spreads_from_a_view: duckdb, postgres);

fn a_view_renders_against_the_new_rows(lab: Lab) {
    shop::set_up(&lab);
    model(&lab, "base", "table", STAGED);
    let most = "{{ run_query('select max(amount) from ' ~ ref('base'))[0][0] if execute }}";
    model(
        &lab,
        "scaled",
        "view",
        &format!("select id, happened_at, {most} as most from {{{{ ref('base') }}}}"),
    );
    model(&lab, "child", "table", "select * from {{ ref('scaled') }}");
    lab.dbt(&["run", "--select", "base+"]).ok();
    for (amount, flags) in [(100, ""), (200, JANUARY_10)] {
        lab.execute(&[&format!("update $schema.events set amount = '{amount}' where id = 55")]);
        backfill(&lab, &format!("base+ {flags}")).ok();
        let expected = format!("select id, happened_at, {amount} from $schema.events");
        ["scaled", "child"].iter().for_each(|name| assert_rows(&lab, name, &expected));
    }
}
on_engines!(a_view_renders_against_the_new_rows: duckdb, postgres);

fn a_table_that_keeps_its_own_history_is_warned_of(lab: Lab) {
    shop::set_up(&lab);
    let own = "{% if load_relation(this) %} union select * from {{ this }} {% endif %}";
    model(&lab, "kept", "table", &format!("{STAGED} {own}"));
    model(
        &lab,
        "usual",
        "incremental",
        &format!("{STAGED} {}", own.replace("load_relation(this)", "is_incremental()")),
    );
    backfill(&lab, "kept usual").ok();
    let plan = backfill(&lab, "kept usual --dry-run").ok().says("kept reads its own table");
    assert!(!plan.to_string().contains("usual reads its own table"));
}
on_engines!(a_table_that_keeps_its_own_history_is_warned_of: duckdb);

fn a_parent_named_in_a_string_is_followed_or_refused(lab: Lab) {
    shop::set_up(&lab);
    model(&lab, "base", "table", STAGED);
    let named = "select id, amount, '{{ ref('base').name }}' as origin from query_table('{{ ref('base') }}')";
    model(&lab, "child", "table", named);
    backfill(&lab, "base+").ok();
    lab.execute(&["update $schema.events set amount = '1000'"]);
    backfill(&lab, "base+").ok();
    assert_rows(&lab, "child", "select id, 1000, 'base' from $schema.events");

    lab.execute(&["update $schema.events set amount = '7'"]);
    let by_hand = "from query('select id, amount from $schema.base') -- {{ ref('base') }}";
    model(&lab, "child", "table", by_hand);
    backfill(&lab, "base+").exits(1).says("child may read").says("--exclude child+");
    backfill(&lab, "base+ --exclude child+ --restart").ok();
    backfill(&lab, "child").ok();
    assert_rows(&lab, "child", "select id, 7 from $schema.events");
}
on_engines!(a_parent_named_in_a_string_is_followed_or_refused: duckdb);

//! A `sql_header` shares dbt's one transaction with its model, and must reach each of our chunks all the same.

use super::shop::{self, assert_rows, backfill};
use crate::on_engines;
use crate::support::Lab;

fn what_a_header_sets_outlasts_its_transaction(lab: Lab) {
    shop::load_events(&lab);
    lab.execute(&["create function $schema.limit_to(n int) returns text language sql \
                   as $$ select set_config('app.most', n::text, true) $$"]);
    let by_setting = "id < coalesce(nullif(current_setting('app.most', true), '')::int, 999)";
    let by_table = "id in (select n from wanted)";
    let ids = "select generate_series(0, 49) as n";
    let emptied = format!(
        "create temp table wanted (n int) on commit delete rows; insert into wanted {ids};"
    );
    let same = [
        ("by_call", "select set_config('app.most', '50', true); -- for now".to_owned(), by_setting),
        ("by_function", "select $schema.limit_to(50);".into(), by_setting),
        (
            "by_zone",
            "select set_config('timezone', 'Etc/GMT-1', true);".into(),
            "id < 50 * extract(timezone_hour from now())",
        ),
        ("dropped", format!("create temp table wanted on commit drop as {ids};"), by_table),
        ("emptied", emptied.clone(), by_table),
    ];
    let refused = [
        ("hidden", format!("do $$ begin {emptied} end $$;"), by_table),
        ("styled", "set datestyle = 'SQL, DMY';".into(), "true"),
    ];
    for (name, header, filter) in same.iter().chain(&refused) {
        let sql = format!(
            "{{{{ config(materialized='table') }}}} {{% call set_sql_header(config) %}}{header}\n{{% endcall %}}\n\
             select id, happened_at from $schema.events where {filter}"
        );
        lab.write(&format!("models/{name}.sql"), &sql);
    }
    let names = same.map(|(name, ..)| name);
    let expected = "select id, happened_at from $schema.events where id < 50";
    lab.dbt(&[&["run", "--select"], &names[..]].concat()).ok();
    names.iter().for_each(|name| assert_rows(&lab, name, expected));
    for period in ["auto", "5d"] {
        backfill(&lab, &format!("{} --period {period}", names.join(" "))).ok();
        names.iter().for_each(|name| assert_rows(&lab, name, expected));
    }
    backfill(&lab, "hidden").exits(2).says("a temporary table that a commit empties");
    backfill(&lab, "styled").exits(2).says("a DateStyle other than ISO");
}
on_engines!(what_a_header_sets_outlasts_its_transaction: postgres);

//! A `sql_header` shares dbt's one transaction with its model, and must reach each of our chunks all the same.

use super::shop::{self, assert_rows, backfill};
use crate::on_engines;
use crate::support::Lab;

fn write_model(lab: &Lab, name: &str, header: &str, sql: &str) {
    let header = format!("{{% call set_sql_header(config) %}}{header}\n{{% endcall %}}");
    lab.write(
        &format!("models/{name}.sql"),
        &format!("{{{{ config(materialized='table') }}}} {header}\n{sql}"),
    );
}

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
        write_model(
            &lab,
            name,
            header,
            &format!("select id, happened_at from $schema.events where {filter}"),
        );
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

fn all_chunks_read_what_one_run_of_the_header_made(lab: Lab) {
    shop::load_events(&lab);
    lab.execute(&[
        "create table $schema.stage as select id, happened_at from $schema.events",
        "create table $schema.divisor as select 0 as n",
    ]);
    let reload = "delete from $schema.stage; insert into $schema.stage select id, happened_at from $schema.events;";
    let numbered = "select happened_at, nextval('ids') as id from $schema.events \
                    where id < 100 or id / (select n from $schema.divisor) > 0";
    for (name, header, sql) in [
        ("staged", reload, "select id, happened_at from $schema.stage"),
        ("numbered", "create temp sequence ids;", numbered),
    ] {
        write_model(&lab, name, header, sql);
    }
    let staged = backfill(&lab, "staged --period 1d --threads 4 -v").ok();
    assert_eq!(
        staged.stderr.lines().filter(|line| line.starts_with("delete from shop.stage")).count(),
        1,
        "{staged}"
    );
    assert_rows(&lab, "staged", "select id, happened_at from $schema.events");

    backfill(&lab, "numbered --period 5d --threads 4").exits(2).says("division by zero");
    lab.execute(&["update $schema.divisor set n = 1"]);
    backfill(&lab, "numbered --period 5d --threads 4").ok().says("starts over, as its sql_header");
    assert_eq!(lab.rows("select count(*), count(distinct id) from $schema.numbered"), ["186|186"]);
}
on_engines!(all_chunks_read_what_one_run_of_the_header_made: postgres);

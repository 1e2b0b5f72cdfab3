//! A user from whom Redshift hides policies and grants.

use super::{FACTS, RIGHT, as_admin, run_each, set_up, write_model};
use crate::cloud::shop::run;
use crate::cloud::{Cloud, on_each_service};

on_each_service!(an_ordinary_user_repairs_and_cannot_swap, redshift: Redshift);

fn an_ordinary_user_repairs_and_cannot_swap(cloud: &Cloud) {
    set_up(cloud);
    run_each(
        cloud,
        "grant all on schema $schema to plain; grant select on $schema.events to plain;
         create table $schema.facts as select id, day, amount - 1 as amount from $schema.events",
    );
    as_admin(cloud, "alter table $schema.facts owner to plain");
    as_admin(
        cloud,
        "alter default privileges for user plain in schema $schema grant select on tables to analyst",
    );
    as_admin(cloud, "grant select on $schema.facts to tests");
    write_model(
        cloud,
        "facts",
        "materialized='table', event_time='day'",
        "select id, day, amount from $events",
    );
    run(cloud, &["backfill", "facts"]).exits(1).says("belongs to plain");

    cloud.log_in_as("plain");
    run(cloud, &["backfill", "facts"]).exits(2).says(r#"grant role sys:secadmin to "plain""#);
    run(cloud, &["backfill", "facts", "--in-place"]).ok();
    cloud.assert_same_rows(FACTS, RIGHT);
    assert_eq!(
        cloud.sql("select has_table_privilege('analyst', '$schema.facts_replaced_rows', 'select')"),
        ["false"]
    );
    cloud.sql("alter table $schema.facts row level security on");
    run(cloud, &["backfill", "facts", "--in-place"]).exits(1).says("has row-level security");
}

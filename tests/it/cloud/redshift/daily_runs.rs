//! `append_diff` where dbt-redshift differs: it drops with `cascade`, retries in a new session, and may send no `begin`.

use super::{FACTS, set_up, write_model};
use crate::cloud::shop::TODAY;
use crate::cloud::{Cloud, on_each_service};

on_each_service!(daily_runs, redshift: Redshift);

fn daily_runs(cloud: &Cloud) {
    set_up(cloud);
    cloud.lab.backstitch(&["vendor"]).ok();
    let model = |amount: &str| {
        let query = format!(
            "select id, to_char(day, 'YYYY-MM-DD') as day, {amount} as amount from $events \
             where {{{{ append_diff_window('day', type='date') }}}}"
        );
        write_model(
            cloud,
            "facts",
            "materialized='append_diff', event_time='day', begin='2024-03-01'",
            &query,
        );
    };
    let run = |more: &[&str]| {
        cloud
            .lab
            .dbt(&[&["run", "--vars", &format!("{{append_diff_today: {TODAY}}}")], more].concat())
    };
    model("amount");
    run(&[]).ok();
    cloud.sql("create view $schema.ids as select id from $schema.facts");

    model("cast(amount + 0.5 as decimal(9, 1))");
    run(&["--full-refresh"]).ok();
    let right = "select id, day, amount + 0.5 from $schema.events where day < '2024-03-13'";
    cloud.assert_same_rows(FACTS, right);
    assert_eq!(cloud.sql("select count(*) from $schema.ids"), ["96"]);

    cloud.fail(
        r"delete from \S*$schema\S*facts",
        0,
        "XX000",
        "could not complete because of conflict with concurrent transaction",
    );
    run(&[]).exits(1);
    cloud.assert_same_rows(FACTS, right);

    let flags = "flags: {redshift_skip_autocommit_transaction_statements: true}";
    cloud.lab.write("dbt_project.yml", &format!("{}{flags}", cloud.lab.read("dbt_project.yml")));
    cloud.sql("update $schema.events set amount = amount + 1 where day = '2024-03-12'");
    run(&[]).ok();
    cloud.assert_same_rows(FACTS, right);
    cloud.fail(r"insert into \S*$schema\S*facts", 0, "53200", "Out of memory");
    run(&[]).exits(1).says("Out of memory");
    cloud.assert_same_rows(FACTS, right);
}

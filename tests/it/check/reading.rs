//! What a check sends: no write, one read of each table, and chunks where one query is too much.

use std::sync::{Arc, Mutex};

use backstitch::backfill::check::{CheckFinding, CheckOptions, check};
use backstitch::render::Mode;
use backstitch::warehouse::{Access, Fault, Interrupt, SqlError, Warehouse};
use jiff::civil::date;
use serde_json::json;

use super::{finding, model, run, set_up};
use crate::backfill::wire::{self, Tap};
use crate::support::{Lab, POSTGRES_PASSWORD};

fn build(lab: &Lab) {
    set_up(lab);
    let config = "unique_key='id', event_time='placed_at'";
    model(
        lab,
        "facts",
        config,
        "select *, amount / 7.0::float8 as share, now() as loaded_at from $orders $mark",
    );
    let lagged = "select * from (select *, lag(amount) over (partition by customer_id order by id) as previous from $orders) as o $mark";
    model(lab, "lagged", config, lagged);
    run(lab, "backfill path:models").ok();
}

fn check_through(lab: &Lab, name: &str, options: CheckOptions, tap: Tap) -> CheckFinding {
    let (project, interrupt) = (wire::load(lab), Interrupt::default());
    let warehouse = Warehouse::new(&project, Access::Read);
    let env = wire::env(&project, &warehouse, &interrupt, tap);
    let options = CheckOptions { renderer: Mode::Native, ..options };
    check(&env, &wire::select(&env, name), &options).unwrap().remove(0)
}

/// The statements that read rows of the source or of a model.
fn scans(lab: &Lab, options: CheckOptions) -> Vec<String> {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let log = sent.clone();
    let tap: Tap = Arc::new(move |sql, _, send| {
        let names_a_table =
            ["shop\".\"facts", "shop\".\"orders", "shop\".\"stg"].iter().any(|it| sql.contains(it));
        if names_a_table && !sql.contains("limit 0") && !sql.contains("pg_") {
            log.lock().unwrap().push(sql.to_owned());
        }
        send(sql)
    });
    assert_eq!(check_through(lab, "facts", options, tap).days(), []);
    sent.lock().unwrap().clone()
}

#[test]
#[ignore = "needs tests/run"]
fn it_reads_once_at_one_moment_and_in_chunks_if_it_must() {
    let Some(lab) = Lab::postgres() else { return };
    build(&lab);
    let once = scans(&lab, CheckOptions::default());
    assert_eq!(once.len(), 1, "{once:#?}");
    assert_eq!(["\"facts\"", "\"orders\""].map(|table| once[0].matches(table).count()), [1, 1]);
    assert_eq!(scans(&lab, CheckOptions { dry_run: true, ..CheckOptions::default() }), [""; 0]);

    lab.execute(&["update $schema.orders set amount = 99 where id in (9, 90)"]);
    let planted = [date(2024, 1, 3), date(2024, 1, 23)];
    // A cut limits the source too, so a bound or a bucket stands in the statement at least twice.
    let cramped = |limit: &'static str| -> Tap {
        Arc::new(move |sql, _, send| {
            match sql.contains("as digested") && sql.matches(limit).count() < 2 {
                true => Err(SqlError::new(Fault::TooBig, "out of memory")),
                false => send(sql),
            }
        })
    };
    let by_days = check_through(&lab, "facts", CheckOptions::default(), cramped("timestamp '"));
    assert_eq!(by_days.days(), planted);
    let whole = check_through(&lab, "lagged", CheckOptions::default(), wire::untouched());
    let by_keys = check_through(&lab, "lagged", CheckOptions::default(), cramped("& 65535"));
    assert!(whole.days().len() > 2);
    let summary = |it: &CheckFinding| {
        json!(["days", "by_day", "live_rows"].map(|key| json!(it)[key].clone()))
    };
    assert_eq!(summary(&by_keys), summary(&whole));

    // Once the digests are taken, a row comes, and the one that had drifted is put right.
    let writer = Mutex::new(Some(lab.postgres_client()));
    let busy: Tap = Arc::new(move |sql, _, send| {
        send(sql)?;
        if let Some(mut writer) = writer.lock().unwrap().take_if(|_| sql.contains("as digested")) {
            let writes = "insert into shop.orders values (300, '2024-01-03', 1, 1, 0); \
                          update shop.facts set amount = 99, share = 99 / 7.0::float8 where id = 90";
            writer.batch_execute(writes).unwrap();
        }
        Ok(())
    });
    let found = check_through(&lab, "facts", CheckOptions::default(), busy);
    assert_eq!((found.days(), &json!(found)["rows"]["added"]), (planted.into(), &json!(0)));
}

#[test]
#[ignore = "needs tests/run"]
fn a_role_that_may_only_read_the_tables_can_check_them() {
    let Some(lab) = Lab::postgres() else { return };
    build(&lab);
    let role = format!("{}_reader", lab.database);
    lab.execute(&[
        &format!("create role {role} login password '{POSTGRES_PASSWORD}'"),
        &format!("grant usage on schema $schema to {role}"),
        &format!("grant select on $schema.stg, $schema.facts, $schema.lagged to {role}"),
        "delete from $schema.orders where id = 9",
    ]);
    let header = "{% call set_sql_header(config) %} delete from $schema.orders; {% endcall %}";
    model(&lab, "lagged", "", &format!("{header} select * from $orders"));
    let state = || (lab.tables(), lab.rows("select count(*) from $schema.backstitch_ledger"));
    let before = state();
    lab.write(
        "profiles.yml",
        &lab.read("profiles.yml").replace("user: backstitch", &format!("user: {role}")),
    );
    let report = lab.backstitch(&["check", "--json"]).exits(1).json();
    assert_eq!(finding(&report, "facts")["days"], json!(["2024-01-03"]));
    assert!(finding(&report, "lagged")["reason"].to_string().contains("sql_header may write"));
    run(&lab, "check facts --dry-run").ok().says("union all");
    run(&lab, "check facts --max-bytes 1TB").exits(2).says("needs BigQuery or Snowflake");
    assert_eq!(state(), before);
}

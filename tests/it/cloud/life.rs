//! One table's life: a backfill that meets each kind of error, a rollback, a repair and a daily run.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use super::shop::{self, DAILY, TODAY, change_events, daily_run, one_shot, run};
use super::{Cloud, Service, is_soak, on_each_service};

on_each_service!(life);

const REBUILD: [&str; 6] = ["backfill", "daily", "--period", "3d", "--threads", "1"];
/// A chunk's insert, but not the ledger's.
const CHUNK: &str = r"(?i)insert into \S*$schema\S*daily_refresh\W? .*events";
const CARRY_OVER: &str = r"(?i)insert into \S*$schema\S*daily_refresh\W? .*from \S*daily\W where";

/// The vendor's reason and words for a denied statement, one that is too big, and a transient error.
fn errors(service: Service) -> [(&'static str, &'static str); 3] {
    match service {
        Service::BigQuery => [
            ("accessDenied", "Access Denied"),
            ("resourcesExceeded", "Resources exceeded during query execution"),
            (
                "rateLimitExceeded",
                "Exceeded rate limits: too many table update operations for this table",
            ),
        ],
        Service::Databricks => [
            ("INSUFFICIENT_PERMISSIONS", "Access Denied"),
            ("QUERY_EXECUTION_TIMEOUT_EXCEEDED", "Query execution was cancelled due to a timeout"),
            ("DELTA_CONCURRENT_APPEND.WITHOUT_HINT", "Files were added by a concurrent update"),
        ],
        Service::Snowflake => [
            ("3001", "Access Denied"),
            ("630", "Statement reached its statement or warehouse timeout"),
            ("625", "The number of waiters for this lock exceeds the 20 statements limit"),
        ],
        Service::Redshift => [
            ("42501", "Access Denied"),
            ("XX000", "Query (7) cancelled by WLM abort action of Query Monitoring Rule"),
            ("XX000", "1023\nSerializable isolation violation on table"),
        ],
        Service::Athena => [
            ("PERMISSION_DENIED", "Access Denied"),
            (
                "ICEBERG_TOO_MANY_OPEN_PARTITIONS",
                "Exceeded limit of 100 open writers for partitions",
            ),
            ("ICEBERG_COMMIT_ERROR", "Failed to commit Iceberg update to the table: daily"),
        ],
    }
}

/// Neither halving nor trying again may get round it.
fn quota_error(service: Service) -> (&'static str, &'static str) {
    match service {
        Service::BigQuery => ("quotaExceeded", "Quota exceeded: Your project exceeded quota"),
        Service::Databricks => ("QUOTA_EXCEEDED", "The schema has reached its quota of tables"),
        Service::Snowflake => ("90064", "resource monitor 'MONTHLY' has exceeded its quota"),
        Service::Redshift => {
            ("XX000", "Transaction is aborted due to exceeding the disk space quota")
        }
        Service::Athena => ("CANCELLED", "Bytes scanned limit was exceeded"),
    }
}

fn deny(cloud: &Cloud, pattern: &str, skip: u32) {
    let (reason, message) = errors(cloud.service)[0];
    cloud.fail(pattern, skip, reason, message);
}

fn life(cloud: &Cloud) {
    shop::set_up(cloud);
    daily_run(cloud, TODAY, "daily");
    give_table_metadata(cloud);
    let stale = change_events(cloud);

    a_denial_names_its_grant(cloud);
    if cloud.has_estimates() {
        the_bill_is_limited(cloud);
    }

    // A backfill that a quota stops, and its resume, which meets a limit and a transient error.
    let (reason, message) = quota_error(cloud.service);
    cloud.fail(CHUNK, 3, reason, message);
    run(cloud, &REBUILD).exits(2).says(message);
    assert_eq!(cloud.sql(DAILY), stale);
    cloud.lab.backstitch(&["status", "daily"]).ok().says("2024-03-10");
    for (reason, message) in &errors(cloud.service)[1..] {
        cloud.fail(CHUNK, 0, reason, message);
    }
    let resumed = run(cloud, &REBUILD).ok().says("is halved").says("Trying again");
    assert!(!resumed.stderr.contains("2024-03-04"), "{resumed}");
    cloud.assert_same_rows(DAILY, &one_shot(TODAY));
    assert_eq!(cloud.tables(), ["backstitch_ledger", "daily", "daily_replaced", "events"]);
    has_table_metadata(cloud);

    if cloud.service == Service::BigQuery {
        // The job has started, though the reply says that it failed.
        cloud.fail(r"reply to a copy to $schema\.daily$", 0, "duplicate", "Already Exists: Job");
    }
    run(cloud, &["rollback", "daily"]).ok();
    assert!(cloud.tables().contains(&"daily_rolled_back".into()));
    assert_eq!(cloud.sql(DAILY), stale);
    has_table_metadata(cloud);

    // A repair of the first days in place, and a swap for the others, which carries those over.
    run(cloud, &["backfill", "daily", "--in-place", "--until", "2024-03-05"]).ok();
    let mut expected = cloud.sql(&one_shot("2024-03-05"));
    expected.extend(stale.into_iter().filter(|row| row.as_str() >= "2024-03-05"));
    assert_eq!(cloud.sql(DAILY), expected);
    let (reason, message) = errors(cloud.service)[1];
    // Where it is one transaction, it cannot be halved.
    if cloud.service != Service::Redshift {
        cloud.fail(CARRY_OVER, 0, reason, message);
    }
    if cloud.service == Service::BigQuery {
        cloud.fail(
            r"end of a copy to $schema\.daily$",
            0,
            "stopped",
            "Job execution was cancelled",
        );
    }
    run(cloud, &["backfill", "daily", "--from", "2024-03-05", "--outside", "keep"]).ok();
    cloud.assert_same_rows(DAILY, &one_shot(TODAY));
    assert_eq!(cloud.sql(&DAILY.replace("daily", "daily_replaced")), expected);

    // Athena's stand-in is slow, and its swap is Trino's.
    if cloud.service != Service::Athena || is_soak() {
        broken_swaps_are_finished(cloud);
    }
    a_stopped_run_leaves_no_job(cloud);
    daily_run(cloud, "2024-03-15", "daily");
    cloud.assert_same_rows(DAILY, &one_shot("2024-03-15"));
    what_a_swap_would_lose_is_refused(cloud);
}

fn a_denial_names_its_grant(cloud: &Cloud) {
    let (pattern, message, grant) = match cloud.service {
        Service::BigQuery => (
            "list .*$schema/tables/daily/",
            "Access Denied: Table local:$schema.daily: Permission bigquery.rowAccessPolicies.list denied",
            "grant this account bigquery.rowAccessPolicies.list on Table local:$schema.daily",
        ),
        Service::Databricks => (
            r"create table if not exists \S*$schema",
            "Insufficient privileges: User does not have CREATE TABLE on Schema 'main.$schema'.",
            "grant create table on schema `main`.`$schema` to `dbt`",
        ),
        Service::Snowflake => (
            r"(?i)create table if not exists \S*$schema",
            "SQL access control error: Insufficient privileges to operate on schema '$schema'",
            r#"`grant create table on schema "lab"."$schema" to role "transformer"`"#,
        ),
        Service::Redshift => (
            r"create table if not exists \S*$schema",
            "permission denied for schema $schema",
            r#"`grant usage, create on schema "$schema" to "tests"`"#,
        ),
        Service::Athena => (
            r"create table \S*$schema",
            "User: dbt is not authorized to perform: glue:CreateTable on resource: arn:database/$schema",
            "allow glue:CreateTable on arn:database/$schema",
        ),
    };
    // The ledger's creation is tried twice.
    for _ in 0..if cloud.service == Service::BigQuery { 1 } else { 2 } {
        cloud.fail(pattern, 0, errors(cloud.service)[0].0, message);
    }
    let denied = run(cloud, &["backfill", "daily", "--json"]).exits(2).json();
    let hint = denied["error"]["hint"].as_str().unwrap().to_lowercase();
    assert!(hint.contains(&grant.replace("$schema", &cloud.lab.schema).to_lowercase()), "{denied}");
}

fn the_bill_is_limited(cloud: &Cloud) {
    // BigQuery's stand-in says that a query reads the whole of each table that it names.
    let each_chunk = match cloud.service {
        Service::BigQuery => bytes_of(cloud, "events"),
        _ => 1000_u64,
    };
    let plan = run(cloud, &[&REBUILD[..], &["--dry-run", "--json"]].concat()).ok().json();
    let live_table = match cloud.service {
        Service::BigQuery => bytes_of(cloud, "daily"),
        _ => 1000,
    };
    // Four chunks, and the digests of their input.
    let planned = 5 * each_chunk + 2 * live_table;
    assert_eq!(plan["estimate"]["bytes_read"], planned);
    let limited =
        |most: u64| run(cloud, &[&REBUILD[..], &["--max-bytes", &most.to_string()]].concat());
    limited(planned - 1).exits(1).says("--max-bytes is");
    assert_eq!(cloud.tables(), ["daily", "events"]);

    // Halving makes more chunks than were planned.
    let (reason, message) = errors(cloud.service)[1];
    [0, 1].into_iter().for_each(|_| cloud.fail(CHUNK, 0, reason, message));
    limited(planned + live_table).exits(1).says("is halved").says("--max-bytes is");
    run(cloud, &["abort", "daily"]).ok();
}

fn bytes_of(cloud: &Cloud, table: &str) -> u64 {
    let found = cloud.get(&format!("bigquery/v2/projects/local/datasets/$schema/tables/{table}"));
    found["numBytes"].as_str().unwrap().parse().unwrap()
}

fn give_table_metadata(cloud: &Cloud) {
    let statements: &[&str] = match cloud.service {
        Service::BigQuery => &[
            "alter table $schema.daily set options (description = 'By hand')",
            "alter table $schema.daily add primary key (day, user_id) not enforced",
        ],
        Service::Databricks => &[
            "comment on table $schema.daily is 'By hand'",
            "grant select on table $schema.daily to analyst",
            "alter table $schema.daily add constraint daily_pk primary key (day, user_id)",
        ],
        Service::Snowflake => &[
            "comment on table $schema.daily is 'By hand'",
            "grant select on table $schema.daily to role analyst",
        ],
        Service::Redshift => &["comment on table $schema.daily is 'By hand'"],
        Service::Athena => &[],
    };
    statements.iter().for_each(|statement| drop(cloud.sql(statement)));
}

fn has_table_metadata(cloud: &Cloud) {
    match cloud.service {
        Service::BigQuery => {
            let table = cloud.get("bigquery/v2/projects/local/datasets/$schema/tables/daily");
            assert_eq!(table["description"], "By hand");
            assert_eq!(table["labels"], json!({"team": "shop"}));
            assert_eq!(table["requirePartitionFilter"], true);
            assert_eq!(
                table["tableConstraints"]["primaryKey"]["columns"],
                json!(["day", "user_id"])
            );
            assert_eq!(table["timePartitioning"]["field"], "day");
            assert_eq!(table["clustering"]["fields"], json!(["user_id"]));
        }
        Service::Databricks => {
            let shown =
                ["show grants on", "show create table", "describe table", "describe detail"];
            let shown =
                shown.map(|show| cloud.sql(&format!("{show} $schema.daily"))).concat().concat();
            for kept in ["analyst|SELECT", "primary key", "Comment|By hand", "['day']"] {
                assert!(shown.contains(kept), "{kept} in {shown}");
            }
        }
        Service::Snowflake => {
            assert_eq!(
                cloud.sql("show grants on table $schema.daily"),
                ["SELECT|ROLE|ANALYST|false"]
            );
            let table = cloud.sql("show tables like 'daily' in schema lab.$schema").concat();
            assert!(table.contains("|By hand|"), "{table}");
        }
        Service::Redshift => {
            assert_eq!(cloud.sql("select obj_description('$schema.daily'::regclass)"), ["By hand"]);
        }
        Service::Athena => {
            assert_eq!(
                cloud.sql("select count(*) from iceberg.$schema.\"daily$partitions\""),
                ["12"]
            );
        }
    }
}

/// Each statement of the swap is refused in turn, and each time the same command is run again.
fn broken_swaps_are_finished(cloud: &Cloud) {
    let steps: &[&str] = match cloud.service {
        Service::BigQuery => &[
            r"copy daily_refresh to $schema\.daily$",
            r"patch $schema\.daily$",
            r"drop table if exists \S*$schema\S*daily_refresh`",
        ],
        Service::Databricks => &[
            r"$schema`.`daily_replaced` deep clone",
            r"$schema`.`daily` replace where",
            r"drop table if exists \S*$schema`.`daily_refresh`",
        ],
        Service::Snowflake => &[
            r#"(?i)$schema"."DAILY" swap with"#,
            r#"(?i)$schema"."DAILY_REPLACED" swap with"#,
            r#"(?i)drop table if exists \S*$schema"."DAILY_REFRESH""#,
        ],
        Service::Redshift => {
            &[r#"$schema"."daily" rename to"#, r#"$schema"."daily_refresh" rename to"#]
        }
        Service::Athena => &[r"$schema`.`daily_refresh` rename to"],
    };
    let stale = change_events(cloud);
    for step in steps {
        deny(cloud, step, 0);
        run(cloud, &["backfill", "daily"]).exits(2).says("Access Denied");
        let rows = cloud.sql(DAILY);
        assert!(rows == stale || rows == cloud.sql(&one_shot(TODAY)), "after {step}");
    }
    if matches!(cloud.service, Service::BigQuery | Service::Databricks) {
        // The resume overwrites the live table once more, so it must first save this row.
        cloud.sql("insert into $schema.daily values (date '2024-03-13', 99, 1)");
        run(cloud, &["backfill", "daily"]).ok().says("daily_displaced");
        assert_eq!(
            cloud.sql("select total from $schema.daily_displaced where day = date '2024-03-13'"),
            ["1"]
        );
    } else {
        run(cloud, &["backfill", "daily"]).ok();
    }
    cloud.assert_same_rows(DAILY, &one_shot(TODAY));
    assert_eq!(cloud.sql(&DAILY.replace("daily", "daily_replaced")), stale);
    has_table_metadata(cloud);
}

/// Starts a backfill, and returns once its second chunk is running, which would take ten minutes.
fn start_and_hang(cloud: &Cloud) -> Child {
    let pattern = CHUNK.replace("$schema", &cloud.lab.schema);
    cloud.post("faults", &json!({"pattern": pattern, "skip": 1, "seconds": 600}));
    let mut command =
        cloud.lab.backstitch_command(&[&REBUILD[..], &["--yes", "--today", TODAY]].concat());
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while cloud.post("faults", &json!({}))["waiting"].as_array().unwrap().contains(&json!(pattern))
    {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(200));
    }
    child
}

fn a_stopped_run_leaves_no_job(cloud: &Cloud) {
    change_events(cloud);
    let started = Instant::now();
    let mut child = start_and_hang(cloud);
    cloud.lab.run(cloud.lab.command("sh").args(["-c", &format!("kill -INT {}", child.id())])).ok();
    assert_eq!(child.wait().unwrap().code(), Some(130));

    // A job outlives a client that is killed, so the next run must end it. Snowflake does that itself.
    if cloud.service == Service::Snowflake {
        run(cloud, &REBUILD).ok();
    } else {
        let mut child = start_and_hang(cloud);
        child.kill().unwrap();
        child.wait().unwrap();
        run(cloud, &REBUILD).ok().says("Waiting for the last run's queries to end");
    }
    assert!(started.elapsed() < Duration::from_secs(590));
    cloud.assert_same_rows(DAILY, &one_shot(TODAY));
}

fn what_a_swap_would_lose_is_refused(cloud: &Cloud) {
    let (statements, words): (&[&str], _) = match cloud.service {
        Service::BigQuery => (
            &[
                "create row access policy mine on $schema.daily grant to ('allAuthenticatedUsers') filter using (true)",
            ],
            "row access policy mine",
        ),
        Service::Databricks => {
            (&["alter table $schema.daily set row filter mine on (user_id)"], "the row filter mine")
        }
        Service::Snowflake => (&["create stream news on table $schema.daily"], "the stream NEWS"),
        Service::Redshift => {
            (&["alter datashare sales add table $schema.daily"], "the datashare sales")
        }
        Service::Athena => (
            &[
                "drop table $schema.daily",
                "create table $schema.daily as select day, user_id, amount as total from $schema.events",
            ],
            "not an Iceberg table",
        ),
    };
    statements.iter().for_each(|statement| drop(cloud.sql(statement)));
    run(cloud, &["backfill", "daily", "--outside", "drop"]).exits(1).says(words);
    if cloud.service == Service::Snowflake {
        cloud
            .sql("alter table $schema.daily modify column total set masking policy unknown_policy");
        run(cloud, &["backfill", "daily"]).exits(1).says("UNKNOWN_POLICY");
    }
}

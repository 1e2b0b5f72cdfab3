//! The vendored macros and the scaffolds, under plain dbt.

use super::{Cloud, Service, on_each_service};
use crate::support::Output;

on_each_service!(daily_runs);

/// The events before 13 March in Tokyo.
const EVENTS: &str = "$schema.events where ts < timestamp '2024-03-12 15:00:00'";

fn run(cloud: &Cloud, today: &str, more: &[&str]) -> Output {
    cloud.lab.dbt(&[&["run", "--vars", &format!("{{append_diff_today: {today}}}")], more].concat())
}

fn daily_runs(cloud: &Cloud) {
    cloud.load_events();
    cloud.lab.copy_fixture("cloud/macros");
    cloud.lab.backstitch(&["vendor", "hooks", "staging"]).ok();

    write_scaffolds(cloud);

    run(cloud, "2024-03-10", &["--exclude", "child"]).ok();
    run(cloud, "2024-03-13", &["--exclude", "child"]).ok();
    cloud.assert_same_rows(
        "select id, added from $schema.by_instant where ts is not null",
        &format!(
            "select id, case when ts >= timestamp '2024-03-08 15:00:00' then 1 end from {EVENTS}"
        ),
    );
    cloud.assert_same_rows(
        "select user_id, millis from $schema.first_seen",
        &format!("select user_id, min(seconds) * 1000 from {EVENTS} group by 1"),
    );
    cloud.assert_same_rows(
        "select id from $schema.hooked",
        &format!("select id from {EVENTS} and ts >= timestamp '2024-03-02 15:00:00'"),
    );
    scaffolds_have_their_rows(cloud);
    // Tokyo's first day has five events, and each later one eight.
    let days = (1..=12).map(|day| format!("202403{day:02}|{}", if day == 1 { 5 } else { 8 }));
    assert_eq!(cloud.sql("select ymd, n from $schema.spined"), days.collect::<Vec<_>>());

    run(cloud, "2024-03-13", &["--select", "by_instant", "--full-refresh"]).ok();
    cloud.assert_same_rows(
        "select id, added from $schema.by_instant where ts is not null",
        &format!("select id, 1 from {EVENTS}"),
    );
    let mut tables = cloud.tables();
    tables.retain(|name| !name.starts_with("new_"));
    assert_eq!(tables, ["by_instant", "events", "first_seen", "hooked", "spined"]);
    a_failed_insert_loses_nothing(cloud);

    run(cloud, "2024-03-13", &["--select", "child", "--target", "stg"]).ok().says("Copying");
    cloud.assert_same_rows(
        "select id from stg_$schema.child",
        &format!("select id from {EVENTS} and ts >= timestamp '2024-03-02 15:00:00'"),
    );
}

fn write_scaffolds(cloud: &Cloud) {
    // Each is kept aside until the end, so that dbt parses the project once.
    let mut files = Vec::new();
    for kind in ["window", "date-spine", "self-ref", "upsert", "log-dedupe"] {
        let name = format!("new_{}", kind.replace('-', "_"));
        let input = ["--input", "raw.events", "--time-column", "ts", "--key", "user_id"];
        let output =
            cloud.lab.backstitch(&[&["new", &name, "--kind", kind], &input[..]].concat()).ok();
        assert!(!output.stderr.contains("not known"), "{output}");
        for path in ["sql", "yml"].map(|ending| format!("models/{name}.{ending}")) {
            files.push((cloud.lab.read(&path), path.clone()));
            std::fs::remove_file(cloud.lab.dir.join(path)).unwrap();
        }
    }
    files.iter().for_each(|(text, path)| cloud.lab.write(path, text));
}

fn scaffolds_have_their_rows(cloud: &Cloud) {
    for (query, expected) in [
        (
            "select user_id, sum(total_amount), sum(row_count) from $schema.new_window group by 1",
            format!("select user_id, sum(amount), count(*) from {EVENTS} group by 1"),
        ),
        (
            "select count(*), sum(total_amount) from $schema.new_date_spine",
            format!("select 12, sum(amount) from {EVENTS}"),
        ),
        (
            "select user_id, first_seen_at from $schema.new_self_ref",
            format!("select user_id, min(ts) from {EVENTS} group by 1"),
        ),
        (
            "select user_id, id from $schema.new_log_dedupe",
            format!("select user_id, min(id) from {EVENTS} group by 1"),
        ),
        (
            "select user_id, id from $schema.new_upsert",
            "select user_id, max(id) from $schema.events group by 1".into(),
        ),
    ] {
        cloud.assert_same_rows(query, &expected);
    }
}

fn a_failed_insert_loses_nothing(cloud: &Cloud) {
    let reason = match cloud.service {
        Service::Athena => "EXCEEDED_LOCAL_MEMORY_LIMIT",
        Service::BigQuery => "resourcesExceeded",
        Service::Redshift => "53200",
        Service::Databricks => "QUERY_EXECUTION_TIMEOUT_EXCEEDED",
        Service::Snowflake => "630",
    };
    let before = cloud.sql("select * from $schema.first_seen");
    cloud.fail(r"insert into \S*$schema\S*first_seen(?!.*1 = 0)", 0, reason, "Out of resources");
    // The thread goes on to another model, whose DDL would commit a transaction that was left open.
    let both = ["--select", "first_seen", "spined", "--threads", "1"];
    run(cloud, "2024-03-13", &both).exits(1).says("Out of resources");
    if cloud.service == Service::Athena {
        // It has no transactions. The next run puts the window in, though its own is a later one.
        run(cloud, "2024-04-13", &["--select", "first_seen"]).ok().says("putting in the window");
    }
    assert_eq!(cloud.sql("select * from $schema.first_seen"), before);

    if cloud.service != Service::Athena {
        let create =
            r#"create\s+(or replace )?(transient )?table\s+\S*$schema\S*first_seen[`"]?\s"#;
        cloud.fail(create, 0, reason, "Out of resources");
        run(cloud, "2024-03-13", &["--select", "first_seen", "--full-refresh"]).exits(1);
        assert_eq!(cloud.sql("select * from $schema.first_seen"), before);
    }
}

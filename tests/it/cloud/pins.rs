//! Reading a table as it was, and telling that it has changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use backstitch::project::Project;
use backstitch::warehouse::{Access, Connection, Interrupt, Splice, TablePin, Warehouse};

use super::{Cloud, Service, on_each_service};
use crate::backfill::wire;

on_each_service!(pins);

fn pins(cloud: &Cloud) {
    cloud.load_events();
    cloud.lab.write("dbt_project.yml", "name: lab\nprofile: lab\n");
    cloud.lab.write(
        "models/copied.sql",
        "{{ config(materialized='table', table_type='iceberg', event_time='day') }}
         select id, day from {{ source('raw', 'events') }}",
    );
    cloud.lab.write("models/other.sql", "{{ config(materialized='table') }} select 1 as id");
    cloud.lab.write(
        "models/second.sql",
        "{{ config(materialized='table', table_type='iceberg', event_time='day') }}
         select id, day from {{ ref('other') }} where day >= date '2024-03-01'",
    );
    cloud.sql("create view $schema.recent as select id from $schema.events");
    let project = wire::load(&cloud.lab);
    let warehouse = Warehouse::new(&project, Access::Write);
    let (engine, mut session) = (warehouse.engine().unwrap(), warehouse.connect().unwrap());
    let session = session.as_mut();
    let model = project.manifest.models().next().unwrap().relation();
    let [events, view, missing, other] =
        ["events", "recent", "missing", "other"].map(|name| model.sibling(name));

    make_other(cloud);
    for (model, input) in [("copied", "events"), ("second", "other")] {
        a_write_between_chunks_is_left_out(cloud, &project, &warehouse, (model, input));
    }

    if cloud.service == Service::Redshift {
        return assert_eq!(engine.pin(session, &[events]).unwrap(), [TablePin::Unpinned]);
    }

    let all = [events.clone(), view.clone(), missing, other];
    cloud.sql(&format!(
        "create table {}$schema.spare as select * from $schema.events where id = 1",
        cloud.catalog()
    ));
    let pins = engine.pin(session, &all).unwrap();
    let [TablePin::At { sql, version: version @ Some(_) }, unpinned @ ..] = &pins[..] else {
        panic!("{pins:?}")
    };
    assert_eq!(unpinned[..2], [TablePin::Unpinned, TablePin::Unpinned]);
    assert_eq!(unpinned[2] == TablePin::Unpinned, cloud.service != Service::BigQuery);
    assert_eq!(engine.version(session, &events).unwrap(), *version);
    assert_eq!(engine.version(session, &view).unwrap(), None);

    let mut is_the_view = |condition: &str| {
        let query = &format!("select id from {} {condition}", engine.relation_sql(&events));
        let beneath = std::slice::from_ref(&events);
        engine.gives_same_rows(session, &Splice { view: &view, query, beneath }).unwrap()
    };
    assert!(is_the_view(""));
    // Only Athena may read a view's names in another way than we do, which its plan then shows.
    if cloud.service == Service::Athena {
        assert!(!is_the_view("where amount > 1"));
    }

    let digest = engine.digest(&engine.columns(session, &events).unwrap());
    let digest_of = |session: &mut dyn Connection, rows: &str| {
        session
            .query(&format!("select count(*), {digest} from {rows} as t"))
            .map(|found| found.rows)
    };
    let name = engine.relation_sql(&events);
    let before = digest_of(session, &name).unwrap();
    cloud.sql("update $schema.events set amount = 3 - amount where id in (1, 2)");
    assert_ne!(digest_of(session, &name).unwrap(), before);
    assert_eq!(digest_of(session, sql).unwrap(), before);
    assert_ne!(engine.version(session, &events).unwrap(), *version);

    let texts =
        [("day", "date"), ("seconds", "date")].map(|(column, kind)| engine.as_text(column, kind));
    let days = session.query(&format!("select {} from {name} where id = 0", texts.join(", ")));
    assert_eq!(days.unwrap().texts().next().unwrap(), ["2024-03-01", "1709251200"]);

    // BigQuery's time travel follows the name, and reaches back across a replacement.
    let replacement: &[&str] = match cloud.service {
        Service::BigQuery | Service::Redshift => return,
        Service::Snowflake => &["alter table $schema.events swap with $schema.spare"],
        Service::Athena | Service::Databricks => {
            &["drop table $schema.events", "alter table $schema.spare rename to $schema.events"]
        }
    };
    replacement.iter().for_each(|statement| drop(cloud.sql(statement)));
    let error = digest_of(session, sql).unwrap_err();
    assert!(error.is_lapsed_pin(), "{error:?}");

    if cloud.service == Service::Snowflake {
        cloud.fail(r"(?i)$schema\W+events", 0, "no plan", "");
        let limited = cloud.lab.backstitch(&["backfill", "copied", "--yes", "--max-bytes", "1TB"]);
        assert!(limited.stderr.contains("--max-bytes cannot be kept"), "{limited}");
        assert_ne!(cloud.sql("select count(*) from $schema.copied"), ["1"]);
    }
}

/// `$schema.other` cannot be pinned, but on BigQuery, where it cannot be read without a filter.
fn make_other(cloud: &Cloud) {
    let layout = match cloud.service {
        Service::BigQuery => "partition by day options (require_partition_filter = true)",
        Service::Databricks => "using parquet",
        _ => "",
    };
    cloud
        .sql(&format!("create table $schema.other {layout} as select id, day from $schema.events"));
    if cloud.service == Service::Snowflake {
        cloud.sql("alter table $schema.other set data_retention_time_in_days = 0");
    }
}

fn a_write_between_chunks_is_left_out(
    cloud: &Cloud,
    project: &Project,
    warehouse: &Warehouse,
    (model, input): (&str, &str),
) {
    let rows_of = |table| {
        cloud.sql(&format!("select id, day from $schema.{table} where day >= date '2024-03-01'"))
    };
    let before = rows_of(input);
    let table = match cloud.service {
        Service::BigQuery => format!("`local`.`{}`.`{input}`", cloud.lab.schema),
        _ => format!("{}.{input}", cloud.lab.schema),
    };
    let write = format!(
        "insert into {table} (id, day) values (1001, date '2024-03-02'), (1002, date '2024-03-15')"
    );
    let (chunks, shadow) = (Arc::new(AtomicUsize::new(0)), format!("{model}_refresh"));
    let counted = chunks.clone();
    let tap: wire::Tap = Arc::new(move |sql, _, send| {
        let fills_the_shadow = sql.lines().any(|line| {
            let target = line.strip_prefix("insert into ").and_then(|rest| rest.split(' ').next());
            target.is_some_and(|target| target.to_lowercase().contains(&shadow))
        });
        if fills_the_shadow && counted.fetch_add(1, Ordering::SeqCst) == 1 {
            send(&write).unwrap();
        }
        send(sql)
    });
    let interrupt = Interrupt::default();
    wire::backfill(&wire::env(project, warehouse, &interrupt, tap), model, wire::options("10d"))
        .unwrap();
    assert!(chunks.load(Ordering::SeqCst) >= 2);
    assert_eq!(rows_of(input).len(), before.len() + 2);
    assert_eq!(rows_of(model), before);
}

//! What holds on Databricks alone.

use super::shop::run;
use super::{Cloud, Service};

const EVENTS: &str = "{{ source('raw', 'events') }}";

fn project() -> Option<Cloud> {
    let cloud = Cloud::new(Service::Databricks)?;
    cloud.load_events();
    cloud.lab.write("dbt_project.yml", "name: lab\nprofile: lab\n");
    Some(cloud)
}

fn write_model(cloud: &Cloud, name: &str, config: &str, query: &str) {
    cloud.lab.write(&format!("models/{name}.sql"), &format!("{{{{ config({config}) }}}}\n{query}"));
}

mod swaps {
    use super::*;

    #[test]
    #[ignore = "needs tests/run --cloud"]
    fn databricks() {
        let Some(cloud) = project() else { return };
        what_would_be_lost_is_refused(&cloud);
        new_columns_keep_the_metadata(&cloud);
    }

    /// Each table lacks a column of its model.
    fn what_would_be_lost_is_refused(cloud: &Cloud) {
        let cases = [
            ("", "(id bigint) using parquet", "not a Delta table"),
            ("", "(id bigint generated always as identity)", "identity or generated column"),
            ("", "(id bigint) tblproperties ('delta.appendOnly' = 'true')", "delta.appendOnly"),
            ("", "(id bigint, primary key (id))", "lose its primary key"),
            ("", "(id bigint default 1)", "lose its columns' defaults"),
            ("", "(id bigint) location 's3://lake/t'", "lose its external location"),
            ("", "(id bigint, gone bigint)", "selects `*`, and would break without `gone`"),
            ("", "(id bigint)", "refuses time travel"),
            (", location_root='s3://lake'", "(id bigint)", "`location_root`"),
            (", row_filter={'function': 'f', 'columns': ['id']}", "(id bigint)", "`row_filter`"),
        ];
        let query = format!("select id, day from {EVENTS}");
        for (at, (config, table, _)) in cases.iter().enumerate() {
            write_model(cloud, &format!("t{at}"), &format!("materialized='table'{config}"), &query);
            cloud.sql(&format!("create table $schema.t{at} {table}"));
        }
        cloud.sql("create view $schema.starred as select * from $schema.t6");
        cloud.sql("alter view $schema.starred owner to analyst");
        cloud.sql("alter table $schema.t7 set row filter inherited on (id)");
        write_kept(cloud);
        let before = cloud.tables();
        for (at, (.., words)) in cases.iter().enumerate() {
            run(cloud, &["backfill", &format!("t{at}")]).exits(1).says(words);
        }
        assert_eq!(cloud.tables(), before);
    }

    fn write_kept(cloud: &Cloud) {
        write_model(
            cloud,
            "kept",
            "materialized='table', event_time='ts', databricks_tags={'team': 'shop'}, grants={'select': ['bob']}",
            &format!(
                r#"select id, ts, "it's \"so\"" as `a note`, array(id, null) as ids, current_date() as `on` from {EVENTS}"#
            ),
        );
    }

    fn new_columns_keep_the_metadata(cloud: &Cloud) {
        for statement in [
            r"create table $schema.kept (id bigint not null comment 'Its \'id\'', ts timestamp, old bigint)
              cluster by (id) comment 'By hand' tblproperties ('owner' = 'shop')",
            "insert into $schema.kept select id, ts, amount from $schema.events",
            "alter table $schema.kept add constraint positive check (id >= 0)",
            "alter table $schema.kept add constraint small check (old < 9)",
            "alter table $schema.kept set tags ('tier' = 'gold')",
            "alter table $schema.kept alter column id set tags ('pii' = '')",
            "grant select on table $schema.kept to analyst",
        ] {
            cloud.sql(statement);
        }
        let has_its_metadata = || {
            let tags = ["table_tags", "column_tags"].map(|view| {
                format!("select * from main.information_schema.{view} where schema_name = '$schema' and table_name = 'kept'")
            });
            let shown =
                ["show grants on", "show tblproperties", "describe table", "describe detail"];
            let shown = shown.iter().map(|show| format!("{show} $schema.kept")).chain(tags);
            let shown = shown.flat_map(|query| cloud.sql(&query)).collect::<Vec<_>>().join("\n");
            let wanted = "analyst|SELECT;bob|SELECT;owner|shop;positive|id >= 0;Its 'id';By hand;['id'];\
                          tier|gold;team|shop;id|pii";
            wanted.split(';').for_each(|it| assert!(shown.contains(it), "{it} in {shown}"));
            assert!(cloud.sql("describe table extended $schema.kept as json")[0].contains("false"));
        };

        // The replace goes through, and the run stops before the table has its tags again.
        cloud.fail(r"$schema`.`kept` set tags", 0, "INSUFFICIENT_PERMISSIONS", "Access Denied");
        let rebuild = ["backfill", "kept", "--period", "10d"];
        run(cloud, &rebuild).exits(2).says("the constraint small is left out");
        run(cloud, &rebuild).ok();
        cloud.assert_same_rows(
            "select id, `a note`, ids from $schema.kept",
            r#"select id, 'it\'s "so"', array(id, null) from $schema.events"#,
        );
        has_its_metadata();

        run(cloud, &["rollback", "kept"]).ok();
        cloud.assert_same_rows(
            "select * from $schema.kept",
            "select id, ts, amount from $schema.events",
        );
        has_its_metadata();
    }
}

mod simulate_and_columns {
    use super::*;

    #[test]
    #[ignore = "needs tests/run --cloud"]
    fn databricks() {
        let Some(cloud) = project() else { return };
        let cloud = &cloud;
        cloud.lab.write(
            "models/sources.yml",
            "version: 2\nsources: [{name: raw, schema: $schema, tables: [{name: events, config: {event_time: ts}}]}]\n",
        );
        let rows = format!("select id, ts, day, amount from {EVENTS}");
        let last_days =
            "{% if is_incremental() %} where day >= (select max(day) from {{ this }}) {% endif %}";
        let totals = format!("select day, sum(amount) as total, max(ts) as ts from {EVENTS}");
        let models = [
            (
                "batched",
                "'microbatch', event_time='ts', batch_size='day', lookback=2, begin='2024-03-01'",
                rows.clone(),
                "same",
            ),
            ("deleted", "'delete+insert', unique_key='id'", format!("{rows} {last_days}"), "same"),
            ("doubled", "'append'", format!("{rows} {last_days}"), "different"),
            (
                "merged",
                "'merge', unique_key='day'",
                format!("{totals} {last_days} group by 1"),
                "same",
            ),
            (
                "overwritten",
                "'insert_overwrite', partition_by='day'",
                format!("{rows} {last_days}"),
                "same",
            ),
        ];
        for (name, strategy, query, _) in &models {
            let config = format!("materialized='incremental', incremental_strategy={strategy}");
            write_model(cloud, name, &config, query);
        }
        // The adapter's merge takes two NULL keys for the same.
        write_model(
            cloud,
            "null_key",
            "materialized='incremental', unique_key='kind', event_time='day', begin='2024-03-01'",
            "select cast(null as int) as kind, date '{{ var(\"target_date\", \"2024-03-01\") }}' as day",
        );

        let names: Vec<_> = models.iter().map(|model| model.0).collect();
        let simulated =
            cloud.lab.backstitch(&[&["simulate", "--runs", "2", "--json"], &names[..]].concat());
        let report = simulated.json();
        for (name, .., result) in models {
            let mut all = report["models"].as_array().unwrap().iter();
            assert_eq!(
                all.find(|it| it["model"] == name).unwrap()["result"],
                result,
                "{name}: {simulated}"
            );
        }
        assert_eq!(cloud.tables(), ["events"]);

        run(cloud, &["backfill", "null_key", "--until", "2024-03-04"]).ok();
        assert_eq!(cloud.sql("select * from $schema.null_key"), ["NULL|2024-03-03"]);

        // One new column follows from the table's own, and one is read from the source.
        run(cloud, &["backfill", "deleted"]).ok();
        let model = cloud.lab.read("models/deleted.sql");
        cloud.lab.write(
            "models/deleted.sql",
            &model.replace("amount from", "amount, amount * 2 as twice, user_id from"),
        );
        cloud.sql("update $schema.events set amount = amount + 1 where true");
        run(cloud, &["backfill", "deleted", "--columns", "twice,user_id"]).ok();
        cloud.assert_same_rows(
            "select id, amount, user_id, twice is null from $schema.deleted",
            "select id, amount - 1, user_id, false from $schema.events",
        );
        run(cloud, &["clean", "deleted", "--older-than", "0d"]).ok();
        assert!(!cloud.tables().contains(&"deleted_replaced".into()));
    }
}

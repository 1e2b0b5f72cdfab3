//! The cloud warehouses, on their stand-ins. `tests/run --cloud` starts those and runs these tests.

mod bigquery;
mod check;
mod crash;
mod databricks;
mod dbt_2;
mod doctor;
mod life;
mod macros;
mod methods;
mod other_adapters;
mod partitions;
mod pins;
mod redshift;
mod rendering;
mod review;
mod shop;
mod snowflake;

use std::sync::atomic::{AtomicU32, Ordering};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value as Json, json};

use crate::support::{Lab, is_soak, need};

/// Makes the tests for each service from `fn NAME(&Cloud)`.
macro_rules! on_each_service {
    ($name:ident) => {
        on_each_service!($name, bigquery: BigQuery, databricks: Databricks, snowflake: Snowflake, athena: Athena, redshift: Redshift);
    };
    ($name:ident, $($test:ident: $service:ident),+) => {$(
        #[test]
        #[ignore = "needs tests/run --cloud"]
        fn $test() {
            Cloud::new($crate::cloud::Service::$service).iter().for_each($name);
        }
    )+};
}
use on_each_service;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Service {
    Athena,
    BigQuery,
    Databricks,
    Redshift,
    Snowflake,
}

/// A project whose target is a stand-in.
struct Cloud {
    service: Service,
    lab: Lab,
    port: String,
}

impl Cloud {
    fn new(service: Service) -> Option<Cloud> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let port = need(&format!("{service:?}_PORT").to_uppercase())?;
        let mut lab = Lab::offline();
        let dbt = if service == Service::Databricks { "DATABRICKS_DBT" } else { "CLOUD_DBT" };
        lab.dbt = need(dbt)?.into();
        lab.schema =
            format!("t{}_{:02}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let cloud = Cloud { service, lab, port };
        cloud.log_in_as("tests");
        Some(cloud)
    }

    /// Writes the profile. But on Snowflake, `unlisted` may not list queries.
    fn log_in_as(&self, account: &str) {
        let port = &self.port;
        let keys = match self.service {
            Service::Athena => format!(
                "type: athena, region_name: us-east-1, database: awsdatacatalog, work_group: {account}, \
                 s3_staging_dir: 's3://lake/results', s3_data_dir: 's3://lake/data', \
                 poll_interval: 0.1, num_retries: 1"
            ),
            Service::BigQuery => format!(
                "type: bigquery, method: oauth-secrets, token: dummy-token-{account}, project: local, \
                 api_endpoint: 'http://127.0.0.1:{port}', job_retries: 0"
            ),
            Service::Databricks => format!(
                "type: databricks, host: 'localhost:{port}', http_path: /sql/1.0/warehouses/lab, \
                 token: dummy-token-{account}, catalog: main, connection_parameters: {{\
                 _connection_uri: 'https://localhost:{port}/thrift', _tls_trusted_ca_file: '{}/ca.crt', \
                 enable_telemetry: false, _retry_stop_after_attempts_count: 1}}",
                need("TLS").unwrap()
            ),
            Service::Redshift => format!(
                "type: redshift, host: 127.0.0.1, port: {port}, user: {account}, password: dummy-password, \
                 dbname: dev, sslmode: disable"
            ),
            Service::Snowflake => format!(
                "type: snowflake, account: lab, user: {account}, password: dummy-password, database: lab, \
                 host: 127.0.0.1, port: {port}, protocol: http, insecure_mode: true, \
                 platform_detection_timeout_seconds: 0.0"
            ),
        };
        let target = format!("{{{keys}, schema: $schema, threads: 2}}");
        self.lab.write(
            "profiles.yml",
            &format!("lab:\n  target: prod\n  outputs:\n    prod: {target}\n    stg: {target}\n"),
        );
    }

    fn post(&self, path: &str, body: &Json) -> Json {
        let request = ureq::post(format!("http://127.0.0.1:{}/{path}", self.port));
        let mut reply = request.content_type("application/json").send(body.to_string()).unwrap();
        serde_json::from_reader(reply.body_mut().as_reader()).unwrap()
    }

    fn get(&self, path: &str) -> Json {
        let path = path.replace("$schema", &self.lab.schema);
        let mut reply = ureq::get(format!("http://127.0.0.1:{}/{path}", self.port)).call().unwrap();
        serde_json::from_reader(reply.body_mut().as_reader()).unwrap()
    }

    /// The rows of a statement, sorted, each as `a|b|NULL`. `$schema` stands for the target's schema.
    #[track_caller]
    fn sql(&self, sql: &str) -> Vec<String> {
        let reply = self.post("sql", &json!({"sql": sql.replace("$schema", &self.lab.schema)}));
        assert!(reply["error"].is_null(), "{}\nin {sql}", reply["error"]);
        let rows: Vec<Vec<Option<String>>> = serde_json::from_value(reply["rows"].clone()).unwrap();
        let text = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        let mut rows: Vec<String> = rows.iter().map(text).collect();
        rows.sort();
        rows
    }

    /// Asserts that a query gives some rows, and the same as `expected`, which is another query.
    #[track_caller]
    fn assert_same_rows(&self, query: &str, expected: &str) {
        let expected = self.sql(expected);
        assert!(!expected.is_empty());
        assert_eq!(self.sql(query), expected, "{query}");
    }

    /// Once `skip` statements have matched `pattern`, the next that does fails with the vendor's error.
    fn fail(&self, pattern: &str, skip: u32, reason: &str, message: &str) {
        let [pattern, message] =
            [pattern, message].map(|it| it.replace("$schema", &self.lab.schema));
        self.post(
            "faults",
            &json!({"pattern": pattern, "skip": skip, "reason": reason, "message": message}),
        );
    }

    /// The tables and views in the target's schema, sorted.
    fn tables(&self) -> Vec<String> {
        self.sql(match self.service {
            Service::BigQuery => "select table_name from $schema.INFORMATION_SCHEMA.TABLES",
            Service::Databricks => "select table_name from main.information_schema.tables where table_schema = '$schema'",
            _ => "select lower(table_name) from information_schema.tables where lower(table_schema) = '$schema'",
        })
    }

    /// Whether the service tells what a query would read.
    fn has_estimates(&self) -> bool {
        matches!(self.service, Service::BigQuery | Service::Snowflake)
    }

    /// What goes before a new table's name, so that on Athena it is an Iceberg table.
    fn catalog(&self) -> &'static str {
        if self.service == Service::Athena { "iceberg." } else { "" }
    }

    /// `$schema.events`, the source `raw.events`: a row every three hours from 1 to 16 March 2024.
    fn load_events(&self) {
        let start: Timestamp = "2024-03-01T00:00Z".parse().unwrap();
        let row = |id: i64| {
            let time = start + SignedDuration::from_hours(3 * id);
            format!(
                "({id}, {}, {}, timestamp '{}', date '{}', {})",
                id / 9 + id % 4,
                id % 7,
                time.strftime("%F %T"),
                time.strftime("%F"),
                time.as_second()
            )
        };
        self.sql("create schema $schema");
        let catalog = self.catalog();
        let timestamp = if self.service == Service::Athena { "timestamp(6)" } else { "timestamp" };
        self.sql(&format!(
            "create table {catalog}$schema.events
             (id bigint, user_id bigint, amount bigint, ts {timestamp}, day date, seconds bigint)"
        ));
        let rows: Vec<String> = (0..16 * 8).map(row).collect();
        self.sql(&format!("insert into $schema.events values {}", rows.join(", ")));
        self.lab.write(
            "models/sources.yml",
            "version: 2\nsources: [{name: raw, schema: $schema, tables: [{name: events}]}]\n",
        );
    }
}

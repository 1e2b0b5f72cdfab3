//! Batch filters and look-ups render natively, to the SQL that the real adapter gives.

use std::sync::Arc;

use backstitch::project::Project;
use backstitch::render::{Mode, Renderer, Request};
use backstitch::ui::Ui;
use backstitch::warehouse::{Access, Warehouse};
use backstitch::window::Clock;

use super::{Cloud, Service, on_each_service};

on_each_service!(as_dbt_renders_them);

const MODEL: &str = "
{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='ts', unique_key='id',
          batch_size='day', begin='2024-03-01',
          partition_by={'field': 'ts', 'data_type': 'timestamp', 'granularity': 'day'} if target.type == 'bigquery' else none) }}
{% set events = source('raw', 'events') %}
{% set found = adapter.get_relation(events.database, events.schema, events.identifier) %}
select * from {{ events }}
-- {{ found }} {{ found.type }} {{ found.identifier }} {{ is_incremental() }} {{ target.schema }}
-- {{ adapter.get_relation(events.database, events.schema, 'missing') }}
-- {{ adapter.get_columns_in_relation(this) if target.type != 'snowflake' }}
-- {{ dbt.type_string() }} {{ dbt.type_int() }} {{ dbt.type_float() }} {{ dbt.type_numeric() }} {{ dbt.type_timestamp() }}
{% for column in adapter.get_columns_in_relation(found) %}
-- {{ column.name }} {{ column.quoted }}
{% if column.name | lower != 'ts' %}
-- {{ column.dtype }} {{ column.data_type }} {{ column.is_string() }} {{ column.is_number() }} {{ column.is_integer() }}
{% endif %}
{% endfor %}";

fn as_dbt_renders_them(cloud: &Cloud) {
    cloud.load_events();
    let text = match cloud.service {
        Service::Athena => "varchar",
        Service::BigQuery | Service::Databricks => "string",
        Service::Redshift | Service::Snowflake => "varchar(20)",
    };
    cloud.sql(&format!("alter table {}$schema.events add column note {text}", cloud.catalog()));
    let lab = &cloud.lab;
    lab.write(
        "models/sources.yml",
        "version: 2\nsources: [{name: raw, schema: $schema, tables: [{name: events, config: {event_time: ts}}]}]\n",
    );
    lab.write("models/looks.sql", MODEL);
    let project =
        Project::load(&lab.project_options(), Arc::new(Ui::new(false, true, false))).unwrap();
    let warehouse = Warehouse::new(&project, Access::Read);
    let batch = ("2024-03-02T00:00Z".parse().unwrap(), "2024-03-03T00:00Z".parse().unwrap());
    let request = Request { batch: Some(batch), ..Request::default() };
    let clock = Clock { started: batch.1, pinned: None };
    let [ours, dbts] = [Mode::Native, Mode::Dbt].map(|mode| {
        let renderer = Renderer::new(&project, &warehouse, clock, mode);
        renderer.render(project.manifest.model("looks").unwrap(), &request).unwrap().sql
    });
    assert!(
        dbts.contains("2024-03-02 00:00:00+00:00") && dbts.to_lowercase().contains("-- note"),
        "{dbts}"
    );
    assert_eq!(ours, dbts);
}

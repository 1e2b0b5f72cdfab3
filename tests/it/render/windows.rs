//! The values that a window gives a model's vars and batches.

use backstitch::render::channel::Chunk;
use backstitch::render::style::Style;
use backstitch::render::{Mode, Renderer};
use backstitch::warehouse::{Access, Warehouse};
use backstitch::window::{Unit, Window, Zone};
use jiff::civil::date;

use super::{clock, load_cold};
use crate::support::Lab;

fn chunk(window: Window) -> Chunk {
    Chunk { window, ..Chunk::sample(date(2025, 1, 1), Zone::utc(), None) }
}

fn own_vars_cover_each_row_once(lab: Lab) {
    let [a, b] = ["a", "b"].map(|name| format!("{{{{ var('{name}', '2000-01-01') }}}}"));
    let parsed = |name| {
        format!(
            "timestamp '{{{{ modules.datetime.datetime.fromisoformat(var('{name}', '2000-01-01T00:00:00')) }}}}'"
        )
    };
    let filters = [
        format!("d between date '{a}' and date '{b}'"),
        format!("ts between timestamp '{a}' and timestamp '{b}'"),
        format!("ts > {} and ts <= {}", parsed("a"), parsed("b")),
        format!(
            "d > date '{a}' and ts < {{{{ dbt.dateadd('day', 1, \"date '\" ~ var('b', '') ~ \"'\") }}}}"
        ),
    ];
    let write = |name: &str, config: &str, filter: &str| {
        lab.write(
            &format!("models/{name}.sql"),
            &format!("{config}select n from $schema.events where {filter}"),
        );
    };
    filters.iter().enumerate().for_each(|(at, filter)| write(&format!("m{at}"), "", filter));
    write("lossy", "", &format!("ts between date '{a}' and date '{b}'"));
    write(
        "stated",
        "{{ config(meta={'append_diff': {'until_var': 'inclusive'}}) }}",
        &format!("d in (date '{a}', date '{b}')"),
    );
    write("slip", "", "d = '{{ var('target_dte', '') }}'");
    write("whole", "", "n > {{ var('target_rate', 0) }}");
    let times = [
        "05-31 23:59:59.999999",
        "06-01 00:00:00.000000",
        "06-02 23:59:59.999999",
        "06-03 00:00:00.000000",
    ];
    let rows = times.iter().enumerate().map(|(n, time)| format!("({n}, timestamp '2024-{time}')"));
    let rows = rows.collect::<Vec<_>>().join(", ");
    lab.execute(&["create schema $schema", &format!("create table $schema.events as select n, ts, cast(ts as date) as d from (values {rows}) as v (n, ts)")]);

    let project = load_cold(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Native);
    let chunk = chunk(Window { from: date(2024, 6, 1), until: date(2024, 6, 3) });
    let model = |name: &str| project.manifest.model(name).unwrap();
    let detect = |name: &str, own| Style::detect(&renderer, model(name), &chunk, own);
    for name in ["m0", "m1", "m2", "m3", "stated"] {
        let style = detect(name, Some(["a", "b"])).unwrap().unwrap();
        assert!(style.has_inclusive_end() && !style.skips_last_second(), "{name}");
        let sql = renderer.render(model(name), &style.request(model(name), &chunk)).unwrap().sql;
        assert_eq!(warehouse.with_connections_closed(|| lab.rows(&sql)), ["1", "2"], "{sql}");
    }
    assert!(detect("lossy", Some(["a", "b"])).unwrap_err().to_string().contains("no value of `b`"));
    assert!(detect("slip", None).unwrap_err().to_string().contains("did you mean `target_date`"));
    assert_eq!(detect("whole", None).unwrap(), None);
}
crate::on_engines!(own_vars_cover_each_row_once);

#[test]
#[ignore = "needs tests/run"]
fn a_batch_of_each_size_is_dbts() {
    let Some(lab) = Lab::duckdb() else { return };
    let sizes = [
        (Unit::Hour, "2024-01-01T00"),
        (Unit::Day, "2024-01-01"),
        (Unit::Month, "2024-01"),
        (Unit::Year, "2024"),
    ];
    lab.write(
        "models/events.sql",
        "{{ config(event_time='ts') }} select timestamp '2024-01-01' as ts",
    );
    for (size, _) in sizes {
        lab.write(
            &format!("models/by_{size}.sql"),
            &format!(
                "{{{{ config(materialized='incremental', incremental_strategy='microbatch',
            event_time='ts', begin='2023-12-31 06:00:00', batch_size='{size}') }}}}
            select * from {{{{ ref('events') }}}} -- {{{{ model.batch.id if model.batch }}}}"
            ),
        );
    }
    lab.dbt(&[
        "run",
        "--event-time-start",
        "2024-01-01",
        "--event-time-end",
        "2024-01-01 01:00:00",
    ])
    .ok();
    let project = load_cold(&lab);
    let warehouse = Warehouse::new(&project, Access::Read);
    let renderer = Renderer::new(&project, &warehouse, clock(), Mode::Native);
    for (size, file) in sizes {
        let model = project.manifest.model(&format!("by_{size}")).unwrap();
        assert_eq!(model.batch_size(), Some(size));
        assert_eq!(model.begin_moment().unwrap().unwrap().to_string(), "2023-12-31T06:00");
        let start = date(2024, 1, 1);
        let end = size.ceil(start.at(0, 1, 0, 0).into());
        let batch = Some((Zone::utc().midnight(start), Zone::utc().instant(end.0)));
        let chunk = Chunk { batch, ..chunk(Window::day(start)) };
        let request =
            Style::require(&renderer, model, &chunk, None).unwrap().request(model, &chunk);
        assert_eq!(
            renderer.render(model, &request).unwrap().sql,
            lab.read(&format!("target/compiled/lab/models/by_{size}/by_{size}_{file}.sql"))
        );
    }
}

//! The 336,776 flights that left New York in 2013, against the figures in the fixture's README.

use crate::on_engines;
use crate::support::{Engine, Lab, is_soak, need};

const LOCAL_DAY: &str = "cast(concat(cast(year as varchar), '-', cast(month as varchar), '-', cast(day as varchar)) as date)";

/// Rows travel as a few long strings, which every engine can take apart.
fn load(lab: &Lab, csv: &str) {
    let csv = std::fs::read_to_string(csv).unwrap();
    let heading: Vec<&str> = csv.lines().next().unwrap().split(',').collect();
    let columns = [
        ("year", "integer"),
        ("month", "integer"),
        ("day", "integer"),
        ("time_hour", "timestamp"),
        ("carrier", "varchar"),
        ("tailnum", "varchar"),
        ("distance", "integer"),
    ];
    let places = columns.map(|(name, _)| heading.iter().position(|found| *found == name).unwrap());
    let pack = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        places
            .map(|at| {
                if heading[at] == "time_hour" {
                    cells[at][..19].replace('T', " ")
                } else {
                    cells[at].into()
                }
            })
            .join(",")
    };
    let rows: Vec<String> = csv.lines().skip(1).map(pack).collect();
    let definitions = columns.map(|(name, data_type)| format!("{name} {data_type}")).join(", ");
    lab.execute(&[
        "create schema $schema",
        &format!("create table $schema.flights ({definitions})"),
    ]);
    let cell = |(at, (_, data_type))| {
        format!("cast(nullif(split_part(line, ',', {}), 'NA') as {data_type})", at + 1)
    };
    let cells = columns.into_iter().enumerate().map(cell).collect::<Vec<_>>().join(", ");
    let split = if lab.engine == Engine::Trino { "split" } else { "string_to_array" };
    for batch in rows.chunks(20_000) {
        lab.execute(&[&format!("insert into $schema.flights select {cells} from unnest({split}('{}', ';')) as lines (line)", batch.join(";"))]);
    }
    if lab.engine == Engine::Postgres {
        lab.execute(&["create index on $schema.flights (time_hour)", "analyze $schema.flights"]);
    }
}

/// Neither side has a row that the other lacks.
#[track_caller]
fn assert_same(lab: &Lab, table: &str, one_shot: &str) {
    let table = format!("select * from $schema.{table}");
    let lacking = |all: &str, these: &str| {
        format!("(select count(*) from (({all}) except all ({these})) as lacking)")
    };
    assert_eq!(
        lab.rows(&format!("select {}, {}", lacking(&table, one_shot), lacking(one_shot, &table))),
        ["0|0"]
    );
}

fn a_year_of_flights(lab: Lab) {
    let Some(csv) = need("FLIGHTS") else { return };
    lab.copy_fixture("flights");
    lab.write(
        "dbt_project.yml",
        &lab.read("dbt_project.yml").replace("profile: flights", "profile: lab"),
    );
    lab.write(
        "models/sources.yml",
        &lab.read("models/sources.yml").replace("name: raw", "name: raw\n    schema: $schema"),
    );
    lab.backstitch(&["vendor"]).ok();
    load(&lab, &csv);
    let backfill = |model: &str, from: &str, more: &[&str]| {
        lab.backstitch(
            &[&["backfill", model, "--from", from, "--until", "2014-01-01", "--yes"], more]
                .concat(),
        )
    };
    let on_trino = lab.engine == Engine::Trino;

    let all_runs = [
        ("1", "4"),
        ("auto", "1"),
        ("1", "1"),
        ("10", "1"),
        ("10", "4"),
        ("400", "1"),
        ("400", "4"),
    ];
    let runs = match lab.engine {
        Engine::Trino => &[("100", "4")],
        _ if is_soak() => &all_runs[..],
        _ => &all_runs[..2],
    };
    for (period, threads) in runs {
        backfill("carrier_day", "2013-01-01", &["--period", period, "--threads", threads]).ok();
        assert_eq!(
            lab.rows(
                "select count(*), sum(flights), sum(miles), sum(case when flight_date = date '2013-12-31' then flights end) \
                 from $schema.carrier_day"
            ),
            ["5432|336776|350217607|776"]
        );
        assert_same(
            &lab,
            "carrier_day",
            &format!(
                "select {LOCAL_DAY}, carrier, count(*), sum(distance) from $schema.flights group by 1, 2"
            ),
        );

        backfill("first_flight", "2013-01-01", &["--period", period, "--threads", threads]).ok();
        assert_eq!(lab.rows("select count(*) from $schema.first_flight"), ["4043"]);
        assert_same(
            &lab,
            "first_flight",
            "select tailnum, min(time_hour) from $schema.flights where tailnum is not null group by 1",
        );
    }

    let from = if on_trino { "2013-12-25" } else { "2013-01-01" };
    backfill("plane_day", from, &["--period", "10", "--threads", "4"])
        .ok()
        .says("each chunk is one day");
    assert_same(
        &lab,
        "plane_day",
        &format!(
            "select {LOCAL_DAY}, tailnum, count(*) from $schema.flights where {LOCAL_DAY} >= date '{from}' group by 1, 2"
        ),
    );
    if !on_trino {
        assert_eq!(
            lab.rows("select count(*), sum(flights) from $schema.plane_day"),
            ["251727|336776"]
        );
    }

    backfill("running_total", "2013-01-01", &["--period", "4M"]).ok().says("Method: slice");
    assert_same(
        &lab,
        "running_total",
        &format!(
            "select {LOCAL_DAY}, sum(count(*)) over (order by {LOCAL_DAY}) from $schema.flights group by 1"
        ),
    );
}
on_engines!(a_year_of_flights);

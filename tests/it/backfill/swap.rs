//! B10 to B12: names, all that hangs on a table, how the shadow is built, and `rollback`.

use std::process::Stdio;

use super::shop::{self, DAILY, assert_rows, backfill, model};
use crate::on_engines;
use crate::support::{Engine, Lab};

const BY_DAY: &str = "select cast(happened_at as date) as day, count(*) as events, \
                      sum(cast(amount as integer)) as total from $events where $window group by 1";

fn b10_names_never_collide(lab: Lab) {
    shop::set_up(&lab);
    let names = match lab.engine {
        Engine::Trino => vec!["Mixed Case".to_owned()],
        _ => vec!["a".repeat(63), "a".repeat(62) + "b", "日".repeat(21), "Mixed Case's".into()],
    };
    for (at, name) in names.iter().enumerate() {
        model(&lab, &format!("named_{at}"), &format!("alias=\"{name}\""), BY_DAY);
        lab.execute(&[&format!(
            "create table $schema.\"{name}\" as select date '2024-01-05' as day"
        )]);
    }
    for (at, name) in names.iter().enumerate() {
        let summary = backfill(&lab, &format!("named_{at} --period 31d --json")).ok().json();
        assert_rows(&lab, &format!("\"{name}\""), DAILY);
        let (_, old) = summary["old_table"].as_str().unwrap().split_once('.').unwrap();
        assert_eq!(lab.rows(&format!("select * from $schema.\"{old}\"")), ["2024-01-05"]);
    }

    lab.execute(&[
        "create table $schema.daily as select date '2024-01-05' as day",
        "create table $schema.daily_refresh as select 'mine' as whose",
        "create table $schema.daily_replaced as select 'mine' as whose",
    ]);
    backfill(&lab, "daily --period 31d").ok();
    lab.backstitch(&["rollback", "daily", "--yes"]).ok().says("daily_rolled_back");
    lab.backstitch(&["rollback", "daily", "--yes"]).ok().says("already rolled back");
    assert_eq!(lab.rows("select * from $schema.daily"), ["2024-01-05"]);
    assert_rows(&lab, "daily_rolled_back", DAILY);
    assert_eq!(
        lab.rows(
            "select * from $schema.daily_refresh union all select * from $schema.daily_replaced"
        ),
        ["mine", "mine"]
    );
}
on_engines!(b10_names_never_collide);

fn b11_all_that_hangs_on_the_table_moves_with_its_name(lab: Lab) {
    shop::set_up(&lab);
    let reader = format!("{}_reader", lab.database);
    lab.execute(&[&format!(
        "create role {reader};
         create table $schema.daily as select date '2024-01-05' as day, 0 as events, 0::bigint as total, 1 as gone;
         alter table $schema.daily add constraint daily_key primary key (day), add constraint sane check (events >= 0);
         create index busy on $schema.daily (total desc) where events > 1;
         create index on_gone on $schema.daily (gone);
         comment on table $schema.daily is 'it''s daily'; comment on column $schema.daily.total is 'yen';
         grant select on $schema.daily to {reader}; grant update (total) on $schema.daily to {reader};
         alter table $schema.daily enable row level security;
         create policy recent on $schema.daily for select to {reader} using (day > '2024-01-20');
         create view $schema.low with (security_barrier) as select day, events from $schema.daily;
         create view $schema.high as select count(*) as days from $schema.low;
         create materialized view $schema.stored as select sum(events) as events from $schema.low;
         create index stored_events on $schema.stored (events);
         grant select on $schema.high to {reader}; comment on view $schema.high is 'high'"
    )]);
    let table_metadata = || {
        lab.rows(
            "select indexdef from pg_indexes where tablename in ('daily', 'stored') and indexname <> 'on_gone'
             union all select conname || pg_get_constraintdef(oid) from pg_constraint where conrelid = '$schema.daily'::regclass
             union all select concat(relname, relacl, reloptions, relrowsecurity, obj_description(oid), col_description(oid, 3))
                 from pg_class where relname in ('daily', 'low', 'high', 'stored')
             union all select concat(attname, attacl, attnotnull) from pg_attribute
                 where attrelid = '$schema.daily'::regclass and attname in ('day', 'total')
             union all select concat(policyname, roles, qual) from pg_policies where tablename = 'daily'",
        )
    };
    let before = table_metadata();
    let seen = || lab.rows("select days, events from $schema.high, $schema.stored");

    // The first swap changes the type of `events`; the second, with no materialized view, changes nothing.
    backfill(&lab, "daily --period 10d").ok().says("the index on_gone is left out");
    assert_eq!((seen(), table_metadata()), (vec!["31|186".to_owned()], before.clone()));
    lab.backstitch(&["rollback", "daily", "--yes"]).ok();
    assert_eq!((seen(), table_metadata()), (vec!["1|0".to_owned()], before));
    backfill(&lab, "daily --period 10d").ok();
    lab.execute(&[
        "drop materialized view $schema.stored",
        "delete from $schema.events where id < 6",
    ]);
    backfill(&lab, "daily --period 10d").ok().says("the earlier one becomes daily_replaced_run");
    assert_eq!(lab.rows("select days from $schema.high"), ["30"]);

    // A view that someone has built on an old table keeps its rows.
    lab.execute(&["create view $schema.audit as select * from $schema.daily_replaced"]);
    backfill(&lab, "daily --period 10d").ok();
    assert_eq!(lab.rows("select count(*) from $schema.audit"), ["31"]);
    lab.execute(&["create table $schema.notes (day date references $schema.daily)"]);
    backfill(&lab, "daily").exits(1).says("notes_day_fkey").says("--in-place");
}
on_engines!(b11_all_that_hangs_on_the_table_moves_with_its_name: postgres);

fn b11_a_long_reader_delays_the_swap_but_no_one_else(lab: Lab) {
    shop::set_up(&lab);
    backfill(&lab, "daily").ok();
    let mut reader = lab.postgres_client();
    reader.batch_execute("begin; select * from shop.daily").unwrap();
    let mut run = lab
        .backstitch_command(&shop::arguments("daily"))
        .stderr(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let _stderr = super::signals::wait_for(&mut run, "Waiting for other sessions");
    for _ in 0..5 {
        assert_eq!(
            lab.try_sql(&["set lock_timeout = '5s'", "select count(*) from $schema.daily"])
                .unwrap(),
            ["31"]
        );
    }
    assert!(run.try_wait().unwrap().is_none());
    reader.batch_execute("commit").unwrap();
    assert!(run.wait().unwrap().success());
}
on_engines!(b11_a_long_reader_delays_the_swap_but_no_one_else: postgres);

fn b12_the_shadow_is_built_as_dbt_would(lab: Lab) {
    shop::set_up(&lab);
    let (config, header, factor) = match lab.engine {
        Engine::DuckDb => ("", "create temp macro twice(n) as n * 2;", "twice(1)"),
        Engine::Postgres => (
            "indexes=[{'columns': ['day'], 'unique': true}],",
            "set local my.factor = 2;",
            "current_setting('my.factor')::int",
        ),
        Engine::Trino => (
            "properties={'partitioning': \"ARRAY['month(day)']\"},",
            "set time zone '+02:00';",
            "timezone_hour(now())",
        ),
    };
    let sql = format!(
        "{{% call set_sql_header(config) %}}{header}{{% endcall %}}\n\
         select cast(count(*) * {factor} as decimal(9, 2)) as doubled, cast(happened_at as date) as day from $events where $window group by 2"
    );
    let more = "contract={'enforced': true}, persist_docs={'columns': true}, post_hook='drop table if exists {{ this.schema }}.scratch'";
    model(&lab, "built", &format!("{config} {more}"), &sql);
    lab.write(
        "models/schema.yml",
        "models:\n  - name: built\n    columns:\n      - {name: day, data_type: date, constraints: [{type: not_null}]}\n      \
         - {name: doubled, data_type: 'decimal(12, 3)', description: \"it's doubled\"}\n",
    );
    lab.execute(&[
        "create table $schema.built as select date '2024-01-05' as day",
        "comment on table $schema.built is 'by hand'",
    ]);
    if lab.engine == Engine::DuckDb {
        lab.execute(&[
            "create index by_day on $schema.built (day)",
            "create view $schema.seen as select day from $schema.built",
        ]);
    }
    backfill(&lab, "built --period 20d --threads 2")
        .ok()
        .says("This post-hook is skipped, as it cannot change the new rows: drop table");
    assert_eq!(
        lab.rows("select * from $schema.built where day = date '2024-01-31'"),
        ["2024-01-31|12.000"]
    );
    let columns = "select column_name, is_nullable from information_schema.columns where table_schema = '$schema' and table_name = 'built'";
    assert_eq!(lab.rows(columns), ["day|NO", "doubled|YES"]);
    let (query, expected) = match lab.engine {
        Engine::DuckDb => (
            "select concat(comment, (select index_name from duckdb_indexes() where table_name = 'built'), (select count(*) from $schema.seen)) \
             from duckdb_tables() where table_name = 'built'",
            &["by hand", "by_day", "31"][..],
        ),
        Engine::Postgres => (
            "select concat(indexdef, col_description('$schema.built'::regclass, 2)) from pg_indexes where tablename = 'built'",
            &["UNIQUE INDEX", "it's doubled"][..],
        ),
        Engine::Trino => {
            ("show create table $schema.built", &["month(day)", "by hand", "it''s doubled"][..])
        }
    };
    let found = lab.rows(query).concat();
    assert!(expected.iter().all(|part| found.contains(part)), "{found}");
}
on_engines!(b12_the_shadow_is_built_as_dbt_would);

fn autovacuum_gives_way_to_the_swap(lab: Lab) {
    shop::set_up(&lab);
    let slowly = "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1";
    lab.execute(&[
        &format!("create table $schema.daily with ({slowly}) as {DAILY}"),
        "insert into $schema.daily select daily.* from $schema.daily, generate_series(1, 5000)",
        "alter system set autovacuum_naptime = 1",
        "select pg_reload_conf()",
    ]);
    let vacuums = "select 1 from pg_stat_progress_vacuum where datname = current_database() \
                   and relid = '$schema.daily'::regclass";
    let has_begun = (0..300).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        !lab.rows(vacuums).is_empty()
    });
    lab.execute(&["alter system reset autovacuum_naptime", "select pg_reload_conf()"]);
    assert!(has_begun);
    backfill(&lab, "daily --period 1M --max-runtime 30s").ok();
    assert_rows(&lab, "daily", DAILY);
}
on_engines!(autovacuum_gives_way_to_the_swap: postgres);

fn diff_says_when_a_waiting_shadow_is_behind(lab: Lab) {
    super::orders_source::set_up(&lab);
    let config = "unique_key='id', event_time='ordered_at'";
    super::orders_source::model(
        &lab,
        "facts",
        config,
        "select * from $orders",
        "where id > (select max(id) from {{ this }})",
    );
    let is_behind = || lab.backstitch(&["diff", "facts"]).ok().stderr.contains("written to since");
    for range in ["", "--from 2024-01-10 --until 2024-01-12 --in-place"] {
        backfill(&lab, &format!("facts --no-swap --restart {range}")).ok();
        assert!(!is_behind());
        // An order of January 10.
        lab.execute(&["update $schema.facts set amount = amount + 1 where id = 272"]);
        assert!(is_behind());
    }
}
on_engines!(diff_says_when_a_waiting_shadow_is_behind: postgres);

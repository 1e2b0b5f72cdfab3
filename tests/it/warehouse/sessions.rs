//! What every kind of session must do, natively and through the bridge.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use backstitch::warehouse::{Access, Fault, Warehouse};

use super::{Remarks, ask, fault, project, relation};
use crate::on_engines;
use crate::support::{Engine, Lab, POSTGRES_PASSWORD};

fn behaves(lab: &Lab, keys: &str) {
    let remarks = std::sync::Arc::new(Remarks::default());
    let mut project = project(lab, keys);
    project.log = remarks.clone();
    let warehouse = Warehouse::new(&project, Access::Write);
    let (mut session, mut other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| warehouse.connect().unwrap());
        (warehouse.connect().unwrap(), other.join().unwrap())
    });

    let values = "select true, 1 = 2, 9007199254740993, cast(1.50 as decimal(9, 2)), \
                  date '2024-06-01', '日本 100% ''a''', cast(null as integer), '';";
    assert_eq!(
        ask(&mut session, values),
        "true|false|9007199254740993|1.50|2024-06-01|日本 100% 'a'|NULL|"
    );
    assert!(remarks.0.lock().unwrap().contains(values));
    let described =
        warehouse.dialect().describe(&mut *session, "select cast(1 as decimal(9, 2)) a");
    assert!(described.unwrap()[0].data_type.ends_with("(9,2)"));

    let table = relation(lab, "t");
    warehouse.dialect().create_schema(&mut *session, &table).unwrap();
    let table = table.sql();
    session.execute(&format!("create table {table} (n integer)")).unwrap();
    let insert = format!("insert into {table} values (1), (2)");
    assert_eq!(session.execute(&insert).unwrap(), Some(2));
    let count = format!("select count(*) from {table}");
    assert_eq!(ask(&mut other, &count), "2", "each statement commits by itself");
    assert_eq!(fault(&mut session, "select * from no_such_table"), Fault::User);

    if lab.engine != Engine::Trino {
        assert_eq!(session.execute(&format!("begin; {insert}, (3)")).unwrap(), Some(3));
        assert_eq!(ask(&mut other, &count), "2");
        session.execute("rollback").unwrap();
        assert_eq!(ask(&mut session, &format!("{insert} returning n")), "1\n2");
        assert_eq!(ask(&mut other, &count), "4", "a query that writes runs once");
    }

    let endless = match lab.engine {
        Engine::DuckDb => "select max(hash(range)) from range(1000000000000)",
        Engine::Postgres => "select pg_sleep(100)",
        Engine::Trino => "select max(comment) from tpch.sf1000.lineitem",
    };
    let (cancel, started) = (session.canceller(), Instant::now());
    std::thread::scope(|scope| {
        let (done, is_done) = channel::<()>();
        scope.spawn(|| {
            let _done = done;
            assert_eq!(fault(&mut session, endless), Fault::Cancelled);
        });
        assert_eq!(ask(&mut other, "select 7"), "7", "sessions run side by side");
        while is_done.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout) {
            cancel();
        }
    });
    assert!(started.elapsed() < Duration::from_secs(60));
    assert_eq!(ask(&mut session, "select 8"), "8");
    assert!(!session.is_closed());
}

fn direct(lab: Lab) {
    behaves(&lab, "");
}
on_engines!(direct);

/// Keys of a target that only its dbt adapter can log in with.
pub fn keys_for_the_adapter(lab: &Lab) -> String {
    match lab.engine {
        Engine::DuckDb => "extensions: []".to_owned(),
        Engine::Postgres => {
            lab.write(".pgpass", &format!("*:*:*:*:{POSTGRES_PASSWORD}\n"));
            lab.run(lab.command("chmod").args(["600", ".pgpass"])).ok();
            "password: ''".to_owned()
        }
        // dbt-trino takes a method that it does not know for none.
        Engine::Trino => "method: unheard_of".to_owned(),
    }
}

fn through_the_adapter(lab: Lab) {
    behaves(&lab, &keys_for_the_adapter(&lab));
}
on_engines!(through_the_adapter);

fn a_server_that_is_down_is_named(lab: Lab) {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let error = super::refusal(&lab, &format!("port: {port}, retries: 1"));
    assert!(error.message.ends_with(&format!("127.0.0.1:{port}")), "{error}");
    assert!(error.hint.unwrap().contains("server is up"));
}
on_engines!(a_server_that_is_down_is_named: postgres, trino);

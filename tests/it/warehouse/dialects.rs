use backstitch::warehouse::{Access, RelationKind, Warehouse};

use super::{ask, project, relation};
use crate::on_engines;
use crate::support::{Engine, Lab};

fn looks_up_the_catalog(lab: Lab) {
    let project = project(&lab, "");
    let warehouse = Warehouse::new(&project, Access::Write);
    let (dialect, mut session) = (warehouse.dialect(), warehouse.connect().unwrap());
    // The test metastore garbles a quote in a name.
    let name = if lab.engine == Engine::Trino { "Odd One" } else { "It's Odd" };
    let table = relation(&lab, name);
    assert_eq!(dialect.relations(&mut *session, &table).unwrap(), []);
    dialect.create_schema(&mut *session, &table).unwrap();

    let query = "select cast(1 as bigint) as \"a b\", cast(1.5 as decimal(9, 2)) as price, \
                 date '2024-06-01' as day, cast(timestamp '2024-06-01 00:00:00' as timestamp(6)) \
                 as seen, array[1] as list -- the end";
    session.execute(&format!("create table {} as {query}", table.sql())).unwrap();
    let mut expected = vec![(dialect.stored_name(&table.name), RelationKind::Table)];
    if lab.engine != Engine::Trino {
        session.execute("begin; create view shop.v as select 1 as n").unwrap();
        expected.push(("v".into(), RelationKind::View));
    }
    if lab.engine == Engine::Postgres {
        let long = table.sibling("あ".repeat(30));
        session.execute(&format!("create materialized view {} as select 1 n", long.sql())).unwrap();
        expected.push(("あ".repeat(21), RelationKind::MaterializedView));
        assert_eq!(dialect.columns(&mut *session, &long).unwrap().len(), 1);
    }

    let mut found = dialect.relations(&mut *session, &table).unwrap();
    found.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(found, expected);
    let columns = dialect.columns(&mut *session, &table).unwrap();
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    assert_eq!(names, ["a b", "price", "day", "seen", "list"]);
    assert_eq!(dialect.describe(&mut *session, query).unwrap(), columns);

    let shouted = dialect.kind(&mut *session, &table.sibling(name.to_uppercase())).unwrap();
    assert_eq!(shouted.is_some(), lab.engine != Engine::Postgres);
    let missing = table.sibling("missing");
    assert_eq!(dialect.kind(&mut *session, &missing).unwrap(), None);
    assert_eq!(dialect.columns(&mut *session, &missing).unwrap(), []);
    assert_eq!(ask(&mut session, "select 1"), "1", "the transaction is still usable");

    drop((session, warehouse));
    let mut reader = super::try_connect(&lab, "", Access::Read).unwrap();
    dialect.create_schema(&mut *reader, &table).expect("an existing schema needs no write");
    if lab.engine != Engine::Trino {
        assert!(reader.execute("create table shop.written (n integer)").is_err());
    }
}
on_engines!(looks_up_the_catalog);

//! Connections, dialects and the row diff, on real engines.

mod dialects;
mod diff;
mod duckdb;
mod expressions;
mod pins;
mod postgres;
mod postgres_swap;
mod publish;
mod readers;
mod sessions;
mod statements;
mod trino;

use std::sync::{Arc, Mutex};

use backstitch::error::Error;
use backstitch::log::Log;
use backstitch::project::dbt::Dbt;
use backstitch::project::settings::Settings;
use backstitch::project::{Manifest, Node, Project, ProjectOptions};
use backstitch::sql::Relation;
use backstitch::warehouse::{
    Access, Connection, Engine, Exchange, Fault, Publication, SqlResult, Swap, TableConfig,
    ViewChange, Warehouse,
};

use crate::support::Lab;

#[derive(Default)]
struct Remarks(Mutex<String>);

impl Log for Remarks {
    fn debug(&self, text: &str) {
        self.0.lock().unwrap().push_str(text);
    }
    fn info(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn hide(&self, _: Vec<String>) {}
}

/// The lab's project with `keys` laid over its target, and without the seconds of `dbt parse`.
pub fn project(lab: &Lab, keys: &str) -> Project {
    lab.write_profile(keys);
    let env = [("HOME".to_owned(), lab.dir.display().to_string())].into();
    let options = ProjectOptions { cwd: lab.dir.clone(), env, ..ProjectOptions::default() };
    let file = options.project_file().unwrap();
    let settings = Settings::new(&options.env, &Default::default());
    Project {
        resident: Default::default(),
        target: backstitch::project::profile::read_target(&file, &options, &settings).unwrap(),
        file,
        packages: Vec::new(),
        cli_vars: Default::default(),
        dbt: Dbt { program: lab.dbt.clone() },
        cwd: options.cwd,
        env: options.env,
        manifest: Default::default(),
        fingerprint: String::new(),
        log: Arc::new(Remarks::default()),
    }
}

fn try_connect(lab: &Lab, keys: &str, access: Access) -> Result<Box<dyn Connection>, Error> {
    Warehouse::new(&project(lab, keys), access).connect()
}

#[track_caller]
fn connect(lab: &Lab, keys: &str) -> Box<dyn Connection> {
    try_connect(lab, keys, Access::Write).unwrap()
}

#[track_caller]
fn refusal(lab: &Lab, keys: &str) -> Error {
    try_connect(lab, keys, Access::Write).err().expect("it connected")
}

fn relation(lab: &Lab, name: &str) -> Relation {
    Relation { database: Some(lab.database.clone()), schema: lab.schema.clone(), name: name.into() }
}

/// The rows as `a|b|NULL`, one a line.
#[track_caller]
fn ask(session: &mut Box<dyn Connection>, query: &str) -> String {
    let rows = session.query(query).unwrap().rows.into_iter().map(|row| {
        row.into_iter().map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|")
    });
    rows.collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn fault(session: &mut Box<dyn Connection>, sql: &str) -> Fault {
    session.execute(sql).unwrap_err().fault
}

/// A model with this `config` and these `columns`, as dbt's manifest would hold it.
fn model(config: serde_json::Value, columns: serde_json::Value) -> Node {
    let node = serde_json::json!({"name": "m", "description": "it's mine", "config": config, "columns": columns});
    let manifest = serde_json::json!({"nodes": {"m": node}}).to_string();
    serde_json::from_str::<Manifest>(&manifest).unwrap().nodes["m"].clone()
}

/// An engine and one session on it, in the lab's schema. In SQL, `$` stands for that schema.
struct Bench {
    engine: &'static dyn Engine,
    session: Box<dyn Connection>,
    beside: Relation,
}

impl Bench {
    fn new(lab: &Lab, keys: &str) -> Self {
        let [bench] = Bench::several(lab, keys);
        bench
    }

    /// They share one bridge, as a DuckDB file takes no second process.
    fn several<const N: usize>(lab: &Lab, keys: &str) -> [Self; N] {
        let project = project(lab, keys);
        let warehouse = Warehouse::new(&project, Access::Write);
        std::array::from_fn(|_| {
            let (engine, mut session) = (warehouse.engine().unwrap(), warehouse.connect().unwrap());
            let beside = relation(lab, "");
            engine.create_schema(&mut *session, &beside).unwrap();
            Bench { engine, session, beside }
        })
    }

    /// The relation `name`, or `schema.name`.
    fn at(&self, name: &str) -> Relation {
        match name.split_once('.') {
            Some((schema, name)) => Relation { schema: schema.into(), ..self.beside.sibling(name) },
            None => self.beside.sibling(name),
        }
    }

    fn sql(&self, sql: &str) -> String {
        sql.replace("$.", &format!("{}.", self.beside.schema))
    }

    /// Runs statements that are set apart by `;` and a line break.
    #[track_caller]
    fn run(&mut self, statements: &str) {
        for statement in self.sql(statements).split(";\n") {
            self.session.execute(statement).unwrap();
        }
    }

    #[track_caller]
    fn ask(&mut self, query: &str) -> String {
        let query = self.sql(query);
        ask(&mut self.session, &query)
    }

    /// Makes a shadow as a backfill does: empty, and then filled.
    #[track_caller]
    fn shadow(&mut self, name: &str, query: &str, config: &TableConfig) {
        let (table, query) = (self.at(name), self.sql(query));
        self.engine.create_empty(&mut *self.session, &table, &query, config).unwrap();
        self.session.execute(&format!("insert into {} {query}", table.sql())).unwrap();
    }

    #[track_caller]
    fn prepare(&mut self, live: Option<&str>, incoming: &str, config: &TableConfig) -> Vec<String> {
        let (live, incoming) = (live.map(|live| self.at(live)), self.at(incoming));
        self.engine.prepare(&mut *self.session, live.as_ref(), &incoming, config).unwrap()
    }

    /// Publishes `[live, incoming, old]` tables, where `old` may be empty, and `[view, query]` views.
    fn publish(&mut self, tables: &[[&str; 3]], views: &[[&str; 2]]) -> SqlResult<()> {
        let exchange = |[live, incoming, old]: &[&str; 3]| Exchange {
            live: self.at(live),
            incoming: self.at(incoming),
            old: (!old.is_empty()).then(|| self.at(old)),
        };
        let change =
            |[view, query]: &[&str; 2]| ViewChange { view: self.at(view), query: self.sql(query) };
        let publication = Publication {
            exchanges: tables.iter().map(exchange).collect(),
            views: views.iter().map(change).collect(),
        };
        let (engine, session) = (self.engine, &mut *self.session);
        if engine.swap() == Swap::Stepwise {
            return engine.publish(session, &publication);
        }
        session.execute("begin")?;
        let replaced = publication.exchanges.iter().filter(|exchange| exchange.old.is_some());
        let live: Vec<_> = replaced.map(|exchange| exchange.live.clone()).collect();
        let held =
            engine.hold_off_writers(&live, &[]).map(|lock| session.execute(&lock)).transpose();
        let outcome = held.and_then(|_| engine.publish(session, &publication));
        session.execute(if outcome.is_ok() { "commit" } else { "rollback" })?;
        outcome
    }

    /// The obstacles to giving `live` the columns of `query`, one a line.
    #[track_caller]
    fn obstacles(&mut self, live: &str, query: &str, replaced_views: &[&str]) -> String {
        let (live, query) = (self.at(live), self.sql(query));
        let replaced: Vec<_> = replaced_views.iter().map(|view| self.at(view)).collect();
        let columns = self.engine.describe(&mut *self.session, &query).unwrap();
        self.engine
            .obstacles(&mut *self.session, &live, Some(&columns), &replaced)
            .unwrap()
            .join("\n")
    }
}

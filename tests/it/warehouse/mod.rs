//! Connections, dialects and the row diff, on real engines.

mod dialects;
mod diff;
mod duckdb;
mod postgres;
mod sessions;
mod trino;

use std::sync::{Arc, Mutex};

use backstitch::error::Error;
use backstitch::log::Log;
use backstitch::project::dbt::Dbt;
use backstitch::project::settings::Settings;
use backstitch::project::{Options, Project, Target};
use backstitch::sql::Relation;
use backstitch::warehouse::{Access, Connection, Fault, Warehouse};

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
    let options = Options { cwd: lab.dir.clone(), env, ..Options::default() };
    let file = options.project_file().unwrap();
    let settings = Settings::new(&options.env, &Default::default());
    Project {
        target: Target::load(&file, &options, &settings).unwrap(),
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

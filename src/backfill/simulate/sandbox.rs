//! The schema that a simulation works in, and those that dead simulations have left.
//!
//! Its name holds the time at which it was made. Its owner holds a lock on a file of that name and,
//! where the engine has one, a lock of the session.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;

use super::past::WORK_TABLES;
use crate::backfill::env::Env;
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::hash;
use crate::project::Node;
use crate::review::audit::sandbox::{self, Sandbox};
use crate::sql::Relation;
use crate::warehouse::{Connection, Exclusion, Fault, drop_empty_schema};

const PREFIX: &str = "backstitch_simulate_";
/// Where no lock shows whether its owner lives, a sandbox of this age counts as left behind.
const LONGEST_SIMULATION_SECONDS: i64 = 24 * 60 * 60;

/// Calls `work` with the sandbox's table for each of `nodes`, and removes the sandbox whatever comes of it.
pub fn with_sandbox<T>(
    env: &Env,
    asked: Option<&str>,
    nodes: &[&Node],
    work: impl FnOnce(Vec<Relation>) -> Result<T>,
) -> Result<T> {
    for schema in abandoned(env)? {
        remove(env, &schema);
    }
    let name = match asked {
        Some(name) => sandbox::checked_name(env.project, name, [], env.dialect())?,
        None => {
            let (now, who) = (Timestamp::now(), &env.who);
            format!("{PREFIX}{}_{}", now.as_second(), &hash::of(format!("{who} {now}"))[..6])
        }
    };
    let table = |node: &&Node| {
        let live = node.relation();
        in_sandbox(env, live.database.as_deref(), &name)
            .sibling(env.dialect().stored_name(&live.name))
    };
    let tables: Vec<Relation> = nodes.iter().map(table).collect();
    let work_tables: BTreeSet<Relation> =
        tables.iter().map(|table| table.sibling(WORK_TABLES)).collect();

    let mut holder = Session::open(env)?;
    for lock in &work_tables {
        if let Some(other) = holder.engine.try_lock(&mut holder, lock, &env.who)? {
            let error = Error::refused(format!("{other} is using the sandbox {name}"));
            return Err(error.retryable());
        }
    }
    let file = asked.is_none().then(|| lock_file(env, &name)).transpose()?;
    // A parent may get an empty table, for its columns.
    let manifest = &env.project.manifest;
    let parents = nodes.iter().zip(&tables).flat_map(|(node, table)| {
        let parents = manifest.ancestors([node.unique_id.as_str()]).into_iter();
        parents.filter_map(|id| Some(table.sibling(manifest.nodes.get(id)?.relation().name)))
    });
    let all = tables.iter().cloned().chain(work_tables).chain(parents);
    let sandbox = Sandbox::for_tables(env.warehouse, all)?;
    let outcome = sandbox.prepare().and_then(|()| work(tables));
    if sandbox.remove(env.project.log.as_ref()) && file.is_some() {
        drop(file);
        fs_err::remove_file(lock_folder(env).join(name))?;
    }
    outcome
}

/// The sandboxes whose simulations have died, each as a table in it. It sends no write.
pub fn abandoned(env: &Env) -> Result<Vec<Relation>> {
    let mut session = Session::open(env)?;
    let databases: BTreeSet<_> =
        env.project.manifest.models().map(|model| model.relation().database).collect();
    let files = fs_err::read_dir(lock_folder(env)).into_iter().flatten().flatten();
    let local: Vec<String> =
        files.map(|file| file.file_name().to_string_lossy().into_owned()).collect();
    let mut found = Vec::new();
    for database in databases {
        let in_schema = |schema: &str| in_sandbox(env, database.as_deref(), schema);
        let mut names: BTreeSet<String> =
            listed(&mut session, &in_schema(PREFIX))?.into_iter().collect();
        for name in &local {
            if session.engine.has_schema(&mut session, &in_schema(name))? {
                names.insert(name.clone());
            }
        }
        for name in names {
            if is_abandoned(&mut session, &name, &in_schema(&name))? {
                found.push(in_schema(&name));
            }
        }
    }
    Ok(found)
}

/// A table that stands for the sandbox `schema`, by the names that the catalog holds.
fn in_sandbox(env: &Env, database: Option<&str>, schema: &str) -> Relation {
    let stored = |name: &str| env.dialect().stored_name(name);
    Relation { database: database.map(stored), schema: stored(schema), name: WORK_TABLES.into() }
}

/// Drops one of the `abandoned`, and says whether it is gone.
pub fn remove(env: &Env, abandoned: &Relation) -> bool {
    let try_to_remove = || -> Result<bool> {
        let sandbox = Sandbox::for_tables(env.warehouse, [abandoned.clone()])?;
        sandbox.prepare()?;
        if !sandbox.remove(env.project.log.as_ref()) {
            return Ok(false);
        }
        // Its owner may have died before it marked the schema as its own.
        Session::open(env)?.execute(&drop_empty_schema(env.dialect(), abandoned))?;
        // Only the machine that ran it has the file.
        let _ = fs_err::remove_file(lock_folder(env).join(abandoned.schema.to_lowercase()));
        Ok(true)
    };
    try_to_remove().unwrap_or_else(|error| {
        env.warn(&format!("the sandbox {} was not removed: {error}", abandoned.schema));
        false
    })
}

/// The lower-case names of the sandboxes in the database of `beside`. None where they cannot be listed.
fn listed(session: &mut Session, beside: &Relation) -> Result<Vec<String>> {
    let mut query = format!(
        "select lower(schema_name) from information_schema.schemata where lower(schema_name) like '{PREFIX}%'"
    );
    let database = beside.database.iter().map(|name| session.engine.literal(name));
    query.extend(database.map(|name| format!(" and lower(catalog_name) = lower({name})")));
    match session.query(&query) {
        Err(error) if error.fault == Fault::User => Ok(Vec::new()),
        names => Ok(names?.texts().flatten().collect()),
    }
}

fn is_abandoned(session: &mut Session, name: &str, table: &Relation) -> Result<bool> {
    let env = session.env;
    let made = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_'));
    let Some(made) = made.and_then(|(seconds, _)| seconds.parse::<i64>().ok()) else {
        return Ok(false);
    };
    if let Ok(file) = File::open(lock_folder(env).join(name)) {
        return Ok(file.try_lock().is_ok());
    }
    Ok(match session.engine.exclusion() {
        Exclusion::Lease => {
            Timestamp::now().as_second().saturating_sub(made) > LONGEST_SIMULATION_SECONDS
        }
        _ => session.engine.try_lock(session, table, &env.who)?.is_none(),
    })
}

fn lock_folder(env: &Env) -> PathBuf {
    env.project.work_dir().join("sandboxes")
}

fn lock_file(env: &Env, name: &str) -> Result<File> {
    fs_err::create_dir_all(lock_folder(env))?;
    let file = File::from(fs_err::File::create(lock_folder(env).join(name))?);
    file.lock()?;
    Ok(file)
}

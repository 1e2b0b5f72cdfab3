//! Proves an engine on the user's own account: scratch tables go through a table's whole life, by
//! the same code as a real run.

mod checklist;
mod life;
mod queries;
mod scratch;

pub use self::checklist::{Check, Checklist};
use self::life::TrialTable;
use self::scratch::Scratch;
pub use self::scratch::ScratchNames;
use super::Env;
use super::session::Session;
use crate::error::{Error, ErrorKind, Result};
use crate::project::Project;
use crate::warehouse::{Access, Privilege, Warehouse};

/// Points to `doctor` when a cloud engine has refused a statement.
pub fn suggest(env: &Env, error: Error) -> Error {
    let is_cloud = env.dialect().driver().is_some();
    if !is_cloud || !error.is_from_engine || error.kind != ErrorKind::Failed {
        return error;
    }
    let command = env.command(["doctor"]);
    error.note(format!("if the SQL is right, `{command}` tests this account's grants and settings"))
}

/// The checks that write nothing. Returns whether the rest can be run.
pub fn check_login(project: &Project, checks: &mut Checklist) -> Result<bool> {
    let (adapter, warehouse) = (&project.target.adapter, Warehouse::new(project, Access::Read));
    let login = warehouse.connect().and_then(|mut session| Ok(session.query("select 1")?));
    let python = match &login {
        _ if !warehouse.has_used_python() => Ok("not needed".to_owned()),
        Err(error) if !project.dbt.has_adapter(&project.env, adapter) => Err(error.clone()),
        _ => project.dbt.adapter_python(&project.env).map(|path| path.display().to_string()),
    };
    let to_target = || login.map(|_| format!("the target {}", project.target.name));
    let to_engine = || warehouse.engine().map(|engine| engine.name().to_owned());
    Ok(checks.run("python", None, || python)?
        && checks.run("login", Some("check the target in profiles.yml"), to_target)?
        && checks.run("engine", None, to_engine)?)
}

/// The checks on scratch tables, which are dropped whatever happens.
pub fn check_tables<'a>(
    env: &'a Env<'a>,
    names: &ScratchNames,
    checks: &mut Checklist,
) -> Result<()> {
    let scratch = Scratch::new(env, names)?;
    let on_tables = scratch.remedy(Privilege::OwnTables);
    let outcome = check_life(&scratch, checks);
    let dropped = checks.run("drop", Some(&on_tables), || scratch.remove());
    outcome.and(dropped).map(drop)
}

fn check_life(scratch: &Scratch, checks: &mut Checklist) -> Result<()> {
    let [on_schema, on_tables, on_queries] =
        [Privilege::CreateSchema, Privilege::OwnTables, Privilege::OwnQueries]
            .map(|privilege| scratch.remedy(privilege));
    let life = TrialTable(scratch);
    if !(checks.run("schema", Some(&on_schema), || scratch.provide_schema())?
        && checks.run("create", Some(&on_tables), || life.create())?)
    {
        return Ok(());
    }
    checks.run("ledger", None, || life.ledger())?;
    let steps: [(&str, &dyn Fn() -> Result<String>); 6] = [
        ("pin", &|| life.pin()),
        ("fill", &|| life.fill()),
        ("compare", &|| life.compare()),
        ("swap", &|| life.swap()),
        ("rollback", &|| life.roll_back()),
        ("repair", &|| life.repair()),
    ];
    for (name, step) in steps {
        if !checks.run(name, Some(&on_tables), step)? {
            break;
        }
    }
    let in_session = |step: fn(&mut Session, &Scratch) -> Result<String>| {
        step(&mut Session::open(scratch.env)?, scratch)
    };
    checks.run("list", Some(&on_queries), || in_session(queries::list))?;
    checks.run("cancel", Some(&on_queries), || in_session(queries::cancel)).map(drop)
}

//! `simulate`: will a model stay equal to its full refresh? Its runs are played in a sandbox.
//!
//! | module | job |
//! | --- | --- |
//! | `for_audit` | the models of a plan |
//! | `judge` | one model from top to bottom: its trials, and its result |
//! | `cause` | why a table went wrong |
//! | `trial` | plays a first build and its later runs, and compares |
//! | `job`, `write`, `hooks`, `schema_change` | what one `dbt run` does |
//! | `choose`, `arrival`, `schedule` | when each row arrives, and when the runs take place |
//! | `subject` | the model's two branches |
//! | `past`, `inputs`, `clock` | SQL and Jinja as they would have run at some moment |
//! | `sandbox`, `flags`, `finding` | where it all happens, what was asked, and what comes of it |

mod arrival;
mod cause;
mod choose;
mod clock;
mod finding;
mod flags;
pub mod for_audit;
mod hooks;
mod input_list;
mod inputs;
mod job;
mod judge;
mod options;
mod past;
pub mod sandbox;
mod schedule;
mod schema_change;
mod subject;
mod trial;
mod write;

pub use self::arrival::ArrivalReason;
pub use self::finding::{InputReport, SimulationFinding, SimulationVerdict, TrialReport, WrongRun};
use self::flags::Named;
pub use self::options::{ArrivalFlag, DEFAULT_RUNS, SimulateOptions};
use self::past::Past;
pub use self::schedule::{RunKind, SimulatedRun, TrialKind};
use self::subject::SimulatedModel;
use super::check::keeps_history;
use super::env::Env;
use super::model::{Renderers, require_table_model};
use super::selected::Selected;
use super::session::Session;
use crate::compare::Tracer;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::Mode;
use crate::warehouse::Connection;

/// The selected models that keep history, and those that are named, which are owed an answer.
pub fn models<'a>(env: &'a Env<'a>, selected: &Selected<'a>) -> Result<Vec<&'a Node>> {
    selected.tables()?;
    let mut models = with_history(env, selected.nodes.iter().copied());
    let is_named = |node: &&Node| node.materialized() == "table" && selected.names_alone(node);
    let named: Vec<&Node> = selected.nodes.iter().copied().filter(is_named).collect();
    for node in named {
        if models.iter().all(|model| model.unique_id != node.unique_id) {
            models.push(node);
        }
    }
    Ok(models)
}

fn with_history<'a>(env: &'a Env<'a>, nodes: impl Iterator<Item = &'a Node>) -> Vec<&'a Node> {
    let renderers = Renderers::new(env, Mode::Native);
    let has_table = |node: &&Node| {
        node.resource_type == "model" && (node.is_python() || require_table_model(node).is_ok())
    };
    nodes.filter(has_table).filter(|node| keeps_history(&renderers, node)).collect()
}

/// One finding for each of `nodes`. What stops one model is in its finding, and does not stop the others.
pub fn simulate<'a>(
    env: &'a Env<'a>,
    nodes: &[&'a Node],
    options: &SimulateOptions,
) -> Result<Vec<SimulationFinding>> {
    if env.warehouse.engine().is_err() {
        let reason =
            format!("Backstitch makes no tables of its own on {}", env.project.target.adapter);
        let finding = |node: &&Node| SimulationFinding {
            reason: Some(reason.clone()),
            ..SimulationFinding::new(node)
        };
        return Ok(nodes.iter().map(finding).collect());
    }
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    sandbox::with_sandbox(env, options.sandbox.as_deref(), nodes, |tables| {
        let renderers = Renderers::new(env, Mode::Auto);
        let tracer = Tracer::new(env.project, env.warehouse, env.clock, []);
        let (mut session, mut named, mut findings) =
            (Session::open(env)?, Named::among(nodes.len()), Vec::new());
        for (node, table) in nodes.iter().zip(tables) {
            env.info(&format!("Simulating {}", node.label()));
            let mut past = Past::new(&mut session, &renderers, options, (node, table));
            let subject = SimulatedModel::of(&mut past, &tracer);
            if let Some(subject) = subject.as_ref().ok().filter(|_| options.checks_names) {
                named.check(&past, &subject.columns)?;
            }
            findings.push(judge::finding(&mut past, subject));
            env.interrupt.check()?;
            // The sandbox's removal drops what this cannot.
            let _ = past.drop_tables();
            // What a header has set must not reach the next model.
            if session.has_header() || session.is_closed() {
                session = Session::open(env)?;
            }
        }
        Ok(findings)
    })
}

/// An error if the findings should fail the job.
pub fn verdict(findings: &[SimulationFinding]) -> Result<()> {
    let is_wrong = |it: &&SimulationFinding| {
        matches!(it.result, SimulationVerdict::Different | SimulationVerdict::Failed)
    };
    let wrong: Vec<&str> = findings.iter().filter(is_wrong).map(|it| it.model.as_str()).collect();
    if !wrong.is_empty() {
        return Err(Error::refused(format!(
            "these models do not stay equal to their full refresh: {}",
            wrong.join(", ")
        ))
        .hint("fix the model's incremental logic, and simulate it again"));
    }
    match findings.iter().find_map(|it| Some((it, it.error.clone()?))) {
        Some((finding, error)) => {
            Err(error.during(format!("could not simulate {}", finding.model)))
        }
        None => Ok(()),
    }
}

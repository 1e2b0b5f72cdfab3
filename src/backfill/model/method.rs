//! Choosing how a model is cut: the first method that is safe. No I/O.

use super::cost::{self, InputCost};
use super::cutter::{Cutter, Proof};
use super::inputs::Gap;
use super::query::Query;
use super::source::{Form, Model};
use crate::analysis::{Analysis, Obstacle, TableName, TimeCut};
use crate::backfill::ledger::Method;
use crate::error::{Error, Result};
use crate::window::Unit;

#[derive(Clone)]
pub struct Choice {
    pub method: Method,
    pub proof: Proof,
    pub reason: String,
    pub cutter: Cutter,
    /// Each chunk reads all of some input, so chunks should be few.
    pub scans_each_time: bool,
    /// Every chunk must be just this long.
    pub fixed: Option<Unit>,
    /// It must not be split, whatever the period, and even if it is too big.
    pub is_one_query: bool,
    pub inputs: Vec<InputCost>,
    has_unknown_inputs: bool,
}

/// What, besides its SQL, decides a model's method.
#[derive(Debug, Clone, Default)]
pub struct MethodConstraints {
    /// `--method`, or `meta.append_diff.method`.
    pub method: Option<Method>,
    /// Methods whose SQL has failed where the model's own runs.
    pub failed: Vec<Method>,
    pub no_probe: bool,
    /// Live rows before the range stay, so a model that reads itself builds on them.
    pub has_past: bool,
    /// The model's own windows were tried, and gave other rows than one query.
    pub own_window_failed: bool,
    /// The unfinished run is cut by the model's own window.
    pub resumes_own_window: bool,
    /// Under dbt, one run's rows replace those of earlier ones.
    pub merges: bool,
}

impl MethodConstraints {
    /// What stands in for a proof.
    fn check(&self) -> Proof {
        if self.no_probe { Proof::Unchecked } else { Proof::Checked }
    }

    pub fn pinned_method(model: &Model) -> Result<Option<Method>> {
        let name = model.node.setting("meta")["append_diff"]["method"]
            .as_str()
            .filter(|name| *name != "auto");
        let parse = |name: &str| {
            <Method as clap::ValueEnum>::from_str(name, true).map_err(|_| {
                Error::failed(format!(
                    "`{name}`, the method of {}, is not a method",
                    model.node.name
                ))
                .hint("use auto, time, key, slice or replay")
            })
        };
        name.map(parse).transpose()
    }
}

pub fn choose(model: &Model, query: &Query, constraints: &MethodConstraints) -> Result<Choice> {
    let choice = first_safe(model, query, constraints)?;
    let rereads = !choice.by_own_window() && (has_view(query) || query.rereads_much);
    Ok(Choice {
        inputs: cost::of_inputs(model, query, &choice.cutter),
        scans_each_time: choice.scans_each_time || rereads,
        has_unknown_inputs: query.reads.gap.is_some(),
        ..choice
    })
}

fn first_safe(model: &Model, query: &Query, constraints: &MethodConstraints) -> Result<Choice> {
    let analysis = &query.analysis;
    let name = &model.node.name;
    let unfit = |method: Method, reason: &str| {
        Error::refused(format!("{name} cannot be cut by the method `{method}`: {reason}"))
            .hint("leave out --method, and any meta.append_diff.method, to get one that is safe")
    };
    let replay = match model.form {
        Form::Batches(size) => Some(batches(model, analysis, constraints, size)),
        Form::Days => {
            let reason = "it reads target_date, so its right rows are its days in order";
            Some(Choice {
                fixed: Some(Unit::Day),
                ..own_window(Method::Replay, Proof::Proved, reason)
            })
        }
        Form::Plain | Form::Windowed => None,
    };
    match (replay, constraints.method) {
        (Some(choice), Some(method @ (Method::Key | Method::Slice))) => {
            return Err(unfit(method, &choice.reason));
        }
        (Some(choice), _) => return Ok(choice),
        (None, _) => {}
    }
    if let Some(choice) = by_own_window(model, analysis, constraints) {
        return Ok(choice);
    }
    let choice = by_filter(query, constraints).map_err(|(method, why)| unfit(method, &why))?;
    Ok(match obstacle_to_splitting(&choice, query, constraints) {
        Some(why) => one_query(&why),
        None => choice,
    })
}

fn obstacle_to_splitting(
    choice: &Choice,
    query: &Query,
    constraints: &MethodConstraints,
) -> Option<String> {
    if constraints.failed.contains(&choice.method) {
        return Some("it fails when it is cut".into());
    }
    // The proof takes a view that stays for a table, whose rows are the same at each read.
    if let Some(Gap::Anything(why)) = query.reads.gap.as_ref().filter(|_| has_view(query)) {
        return Some(why.clone());
    }
    // With no proved cut each chunk computes all of the query, which must come out the same each time.
    let is_unproved = matches!(choice.cutter, Cutter::Slice | Cutter::TimeUnproved);
    query.analysis.unstable.as_ref().filter(|_| is_unproved).map(|obstacle| obstacle.reason.clone())
}

/// Whether it reads a view that is not written out, and that a filter may not pass through.
fn has_view(query: &Query) -> bool {
    query.reads.tables.iter().any(|input| input.is_view)
}

fn one_query(why: &str) -> Choice {
    let reason = format!("it is one query: {why}");
    Choice { is_one_query: true, ..proved(Method::Slice, reason, Cutter::Slice) }
}

/// `cut`, unless the SQL of its method has failed.
fn unless_failed<T: Clone>(
    cut: &Result<T, Obstacle>,
    method: Method,
    constraints: &MethodConstraints,
) -> Result<T, Obstacle> {
    match constraints.failed.contains(&method) {
        true => {
            Err(Obstacle { reason: format!("it fails when it is cut by {method}"), kind: "failed" })
        }
        false => cut.clone(),
    }
}

/// The cut that we add to the whole query, or the method that was asked for and why it is unfit.
fn by_filter(query: &Query, constraints: &MethodConstraints) -> Result<Choice, (Method, String)> {
    let analysis = &query.analysis;
    let unfit = |method: Method, reason: &str| (method, reason.to_owned());
    let asked = constraints.method.filter(|method| !constraints.failed.contains(method));
    let time = unless_failed(&analysis.time, Method::Time, constraints);
    let key = unless_failed(&analysis.key, Method::Key, constraints);
    let has_time = analysis.time_column.is_some();
    let no_time = "it has no time column";
    match (asked, &time, &key) {
        (None, Ok(time), Ok(cut)) if query.prefers_key => {
            let whole = tables_in_words(&time.grouped_whole);
            let reason = format!(
                "{}; not by time, as each chunk would group or rank all of {whole}",
                cut.reason()
            );
            Ok(proved(Method::Key, reason, Cutter::Key(cut.clone())))
        }
        (None | Some(Method::Time), Ok(cut), _) if has_time => Ok(Choice {
            scans_each_time: !cut.prunes(),
            ..proved(Method::Time, cut.reason(), Cutter::Time(cut.clone()))
        }),
        (Some(Method::Time), Err(obstacle), _) if has_time && !analysis.time_source.is_empty() => {
            Ok(Choice {
                proof: constraints.check(),
                scans_each_time: false,
                ..proved(
                    Method::Time,
                    format!("as asked, although {}", obstacle.reason),
                    Cutter::TimeUnproved,
                )
            })
        }
        (Some(Method::Time), time, _) => Err(unfit(
            Method::Time,
            time.as_ref().err().map_or(no_time, |obstacle| &obstacle.reason),
        )),
        (None | Some(Method::Key), time, Ok(cut)) => {
            let not_time = time.as_ref().err().filter(|_| has_time);
            let not_time =
                not_time.map(|obstacle| format!("; not by time, as {}", obstacle.reason));
            Ok(proved(
                Method::Key,
                cut.reason() + &not_time.unwrap_or_default(),
                Cutter::Key(cut.clone()),
            ))
        }
        (Some(Method::Key), _, Err(obstacle)) => Err(unfit(Method::Key, &obstacle.reason)),
        (Some(Method::Replay), ..) => Err(unfit(Method::Replay, "it takes no window")),
        (Some(Method::Slice), Ok(_), _) | (Some(Method::Slice), _, Ok(_)) => {
            Ok(proved(Method::Slice, "as asked".into(), Cutter::Slice))
        }
        (_, Err(obstacle), _) if has_time => {
            Ok(proved(Method::Slice, obstacle.reason.clone(), Cutter::Slice))
        }
        (_, _, key) => {
            let no_key = key.as_ref().err().map(|obstacle| format!(", and {}", obstacle.reason));
            let reason = format!("it is one query: {no_time}{}", no_key.unwrap_or_default());
            Ok(proved(Method::Slice, reason, Cutter::Slice))
        }
    }
}

fn batches(
    model: &Model,
    analysis: &Analysis,
    constraints: &MethodConstraints,
    size: Unit,
) -> Choice {
    let manifest = &model.env.project.manifest;
    let filtered = model.node.depends_on.nodes.iter().filter_map(|id| {
        let parent = manifest.get(id)?;
        let stand_in = model.stand_ins.iter().find(|stand_in| stand_in.id == *id);
        let table = stand_in.map_or_else(|| parent.relation(), |stand_in| stand_in.shadow.clone());
        Some((table, parent.setting("event_time").as_str()?.to_owned()))
    });
    let filtered: Vec<_> = filtered.collect();
    // The analysis saw the first batch's SQL, so the later ones must have no other.
    let has_one_branch = !model.reads_itself && !model.node.raw_code.contains("is_incremental");
    let add_up = has_one_branch
        && !constraints.merges
        && !model.node.raw_code.contains("model.batch")
        && model.zone.name() == "UTC"
        && analysis.time.as_ref().is_ok_and(|cut| cut.batches_add_up(&filtered, size));
    let wider = if add_up {
        ", and several are proved to give the same rows when run as one"
    } else {
        " in order"
    };
    let reason =
        format!("it is a microbatch model, so its right rows are its batches of one {size}{wider}");
    Choice {
        fixed: (!add_up).then_some(size),
        ..own_window(Method::Replay, Proof::Proved, &reason)
    }
}

/// The cases in which a windowed model is run window by window, as its daily job runs it.
fn by_own_window(
    model: &Model,
    analysis: &Analysis,
    constraints: &MethodConstraints,
) -> Option<Choice> {
    if model.form != Form::Windowed || constraints.own_window_failed {
        return None;
    }
    let is_proved = analysis.time.is_ok() && analysis.drift.is_none() && !model.reads_itself;
    let prunes = analysis.time.as_ref().is_ok_and(TimeCut::prunes);
    let needs_its_past =
        model.first_run_reads_itself || (constraints.has_past && model.first_run_takes_window);
    let names_a_key = !model.node.setting("meta")["append_diff"]["key"].is_null();
    let proof = constraints.check();
    let replay = || {
        own_window(
            Method::Replay,
            proof,
            "it reads itself, so chunks run one at a time, oldest first",
        )
    };
    let time = |reason: &str| own_window(Method::Time, proof, reason);
    Some(match constraints.method {
        _ if constraints.resumes_own_window && is_proved && model.first_run_takes_window => {
            own_window(Method::Time, Proof::Proved, "its own window keeps the days apart")
        }
        _ if constraints.resumes_own_window && model.reads_itself => replay(),
        _ if constraints.resumes_own_window => {
            time("the unfinished run is cut by the model's own window")
        }
        // Its later runs give new versions of earlier rows, which only a merge would put right.
        _ if model.reads_itself && constraints.merges => return None,
        _ if model.reads_itself && needs_its_past => replay(),
        Some(Method::Replay) if model.reads_itself => replay(),
        Some(Method::Replay) => own_window(Method::Replay, proof, "as asked"),
        Some(Method::Key | Method::Slice) => return None,
        _ if prunes && !(constraints.no_probe && analysis.drift.is_some()) => return None,
        // With no past to build on, its first-run query gives all of its rows, and it names a key for that.
        None if model.reads_itself && names_a_key && analysis.key.is_ok() => return None,
        _ if model.reads_itself && (model.first_run_takes_window || constraints.no_probe) => {
            replay()
        }
        Some(Method::Time) if !model.reads_itself => time("as asked, by the model's own window"),
        _ if constraints.no_probe => time("--no-probe cuts it by its own window"),
        _ if !model.reads_itself && analysis.unparsed.is_some() => {
            time(&format!("it is cut by its own window, as {}", analysis.unparsed.as_deref()?))
        }
        _ => return None,
    })
}

fn tables_in_words(tables: &[TableName]) -> String {
    let names = tables.iter().filter_map(|table| table.parts.last());
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn proved(method: Method, reason: String, cutter: Cutter) -> Choice {
    Choice {
        method,
        proof: Proof::Proved,
        reason,
        cutter,
        scans_each_time: true,
        fixed: None,
        is_one_query: false,
        inputs: Vec::new(),
        has_unknown_inputs: false,
    }
}

fn own_window(method: Method, proof: Proof, reason: &str) -> Choice {
    Choice { proof, scans_each_time: false, ..proved(method, reason.into(), Cutter::OwnWindow) }
}

impl Choice {
    pub fn by_own_window(&self) -> bool {
        matches!(self.cutter, Cutter::OwnWindow)
    }

    pub fn key(&self) -> Vec<String> {
        match &self.cutter {
            Cutter::Key(cut) => cut.names(),
            _ => Vec::new(),
        }
    }

    pub fn cost(&self) -> String {
        let reads = cost::in_words(&self.inputs, self.has_unknown_inputs);
        match &self.cutter {
            _ if self.is_one_query => "that of dbt's own query".into(),
            Cutter::Key(cut) if cut.grouped_whole.is_empty() => {
                format!("each chunk reads {reads}, in bounded memory")
            }
            Cutter::Key(cut) => {
                let whole = tables_in_words(&cut.grouped_whole);
                format!("each chunk reads {reads}, and groups or ranks all of {whole}")
            }
            _ => format!("each chunk reads {reads}"),
        }
    }
}

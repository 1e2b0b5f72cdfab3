//! Building a plan's models in a sandbox, and comparing them with the live tables.

mod build;
mod profile;
mod rows;
mod sandbox;
mod subjects;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

pub use self::build::Failure;
pub use self::profile::{Profile, Stats};
pub use self::rows::{RowDiff, Sample};
use self::sandbox::Sandbox;
use self::subjects::{Subject, Subjects};
use super::plan::{Plan, Status};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::{Access, Canceller, Column, Connection, Dialect, Warehouse};
use crate::window::{Clock, Window};

pub struct Options {
    pub sandbox: Option<String>,
    pub tolerance: f64,
    pub keep: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub sandbox: String,
    pub kept: bool,
    /// The models and tests that dbt reported.
    pub failures: Vec<Failure>,
    pub models: Vec<Finding>,
    pub left_out: Vec<LeftOut>,
}

impl Audit {
    /// An error if the audit should fail the job.
    pub fn verdict(&self, fail_on_diff: bool) -> Result<()> {
        let models = |outcome| {
            let found = self.models.iter().filter(|model| model.outcome == outcome);
            found.map(|model| model.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let failed: Vec<_> = self.failures.iter().map(|failure| failure.name.as_str()).collect();
        let unproven = self.models.iter().filter(|model| model.outcome == Outcome::NotCompared);
        let unproven: Vec<_> = unproven.filter(|m| m.is_changed).map(|m| m.name.as_str()).collect();
        let (unbuilt, different) = (models(Outcome::NotBuilt), models(Outcome::Different));
        let mend = "mend that, then plan and audit again";
        let accept = "if that is meant, run without --fail-on-diff";
        let (problem, hint) = match () {
            () if !failed.is_empty() => (format!("failed in dbt: {}", failed.join(", ")), mend),
            () if !unbuilt.is_empty() => (format!("dbt did not build {unbuilt}"), mend),
            () if !fail_on_diff => return Ok(()),
            () if !different.is_empty() => (format!("not the same as live: {different}"), accept),
            () if !unproven.is_empty() => (
                format!("changed, but the rows could not be compared: {}", unproven.join(", ")),
                "audit it in a change that leaves its windowed parent alone",
            ),
            () => return Ok(()),
        };
        Err(Error::refused(problem).hint(hint))
    }
}

/// What was not run, as it could write outside the sandbox.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum LeftOut {
    ProjectHooks,
    HooksOf(String),
    Snapshot(String),
    External(String),
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub name: String,
    pub outcome: Outcome,
    /// False for a model that is here only because a parent changed.
    #[serde(skip)]
    pub is_changed: bool,
    /// The days that were compared, if not all.
    pub window: Option<Window>,
    /// The windowed parent that leaves this model with only part of its rows.
    pub partial_parent: Option<String>,
    pub live_rows: Option<u64>,
    pub new_rows: Option<u64>,
    pub added_columns: Vec<Column>,
    pub removed_columns: Vec<Column>,
    pub retyped_columns: Vec<Retyped>,
    pub rows: Option<RowDiff>,
    pub profile: Vec<Profile>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Same,
    Different,
    /// There is no live table.
    New,
    /// Only its columns could be compared, and they are the same.
    NotCompared,
    #[default]
    NotBuilt,
}

#[derive(Debug, Serialize)]
pub struct Retyped {
    pub name: String,
    pub live: String,
    pub new: String,
}

/// Lets a signal handler stop an audit, which then removes its sandbox.
#[derive(Default)]
pub struct Interrupt {
    is_set: AtomicBool,
    canceller: Mutex<Option<Canceller>>,
}

impl Interrupt {
    /// Returns whether it had been set before.
    pub fn set(&self) -> bool {
        let was_set = self.is_set.swap(true, Ordering::SeqCst);
        self.swap_canceller(None).inspect(|cancel| cancel());
        was_set
    }

    fn swap_canceller(&self, new: Option<Canceller>) -> Option<Canceller> {
        std::mem::replace(&mut *self.canceller.lock().unwrap_or_else(PoisonError::into_inner), new)
    }

    fn check(&self) -> Result<()> {
        if self.is_set.load(Ordering::SeqCst) { Err(Error::interrupted()) } else { Ok(()) }
    }
}

pub fn run(
    project: &Project,
    plan: &Plan,
    clock: Clock,
    options: &Options,
    interrupt: &Interrupt,
) -> Result<Audit> {
    let warehouse = Warehouse::new(project, Access::Write);
    let name = sandbox::name(project, plan, options.sandbox.as_deref(), warehouse.dialect())?;
    let subjects = Subjects::choose(project, &warehouse, plan, clock, &name)?;
    let mut audit = Audit { sandbox: name, ..Audit::default() };
    if !subjects.list.is_empty() {
        let sandbox = Sandbox::new(&warehouse, &subjects.list);
        let outcome = sandbox.prepare(&subjects.list).and_then(|()| {
            let auditor = Auditor { project, warehouse: &warehouse, options, interrupt };
            auditor.build_and_compare(&subjects, &mut audit)
        });
        interrupt.swap_canceller(None);
        audit.kept = options.keep || !sandbox.remove(project.log.as_ref());
        outcome?;
    }
    audit.left_out = subjects.left_out;
    Ok(audit)
}

struct Auditor<'a> {
    project: &'a Project,
    warehouse: &'a Warehouse<'a>,
    options: &'a Options,
    interrupt: &'a Interrupt,
}

/// One of the two things that are compared.
pub struct Table {
    /// What can follow `from`.
    pub rows: String,
    pub columns: Vec<Column>,
}

impl Auditor<'_> {
    fn build_and_compare(&self, subjects: &Subjects, audit: &mut Audit) -> Result<()> {
        self.interrupt.check()?;
        let built = self.warehouse.lend(|| build::run(self.project, subjects, &audit.sandbox));
        self.interrupt.check()?;
        let results = built?;
        audit.failures = build::failures(self.project, &results);
        let mut session = self.warehouse.connect()?;
        self.interrupt.swap_canceller(Some(session.canceller()));
        for subject in &subjects.list {
            self.interrupt.check()?;
            let (name, status) = (subject.change.name.clone(), subject.change.status);
            let mut finding =
                Finding { name, is_changed: status != Status::Affected, ..Finding::default() };
            if results.built(&subject.change.id) {
                self.project.log.info(&format!("Comparing {}", finding.name));
                self.compare(&mut *session, subject, &mut finding)
                    .map_err(|error| error.during(format!("could not compare {}", finding.name)))?;
            }
            audit.models.push(finding);
        }
        Ok(())
    }

    fn compare(
        &self,
        session: &mut dyn Connection,
        subject: &Subject,
        finding: &mut Finding,
    ) -> Result<()> {
        let (dialect, tolerance) = (self.warehouse.dialect(), self.options.tolerance);
        let new_columns = dialect.columns(session, &subject.sandboxed)?;
        let live = subject.live.iter().map(|(relation, columns)| (relation, columns));
        let sides: Vec<_> = [(&subject.sandboxed, &new_columns)].into_iter().chain(live).collect();
        let filters: Option<Vec<String>> = sides
            .iter()
            .map(|(_, columns)| {
                let time = time_column(self.project, subject, columns)?;
                Some(requoted(dialect, &time, &time.within(subject.window?)))
            })
            .collect();
        finding.window = subject.window.filter(|_| filters.is_some());
        let mut tables = sides.iter().enumerate().map(|(at, (relation, columns))| {
            let name = dialect.relation_sql(relation);
            let rows = match &filters {
                Some(filters) => {
                    format!("(select * from {name} where {}) as windowed", filters[at])
                }
                None => name,
            };
            Table { rows, columns: columns.to_vec() }
        });
        let (Some(new), live) = (tables.next(), tables.next()) else { return Ok(()) };

        let (new_rows, new_stats) = profile::measure(dialect, session, &new)?;
        finding.new_rows = Some(new_rows);
        finding.partial_parent.clone_from(&subject.partial_parent);
        let Some(live) = live else {
            finding.outcome = Outcome::New;
            finding.profile = profile::join(dialect, new_stats, Vec::new(), None);
            return Ok(());
        };
        compare_columns(dialect, &live.columns, &new.columns, finding);
        if finding.partial_parent.is_none() {
            let (live_rows, live_stats) = profile::measure(dialect, session, &live)?;
            let scratch = subject.sandboxed.sibling(sandbox::SCRATCH);
            let rows =
                rows::compare(dialect, session, [&live, &new], &subject.key, tolerance, &scratch)?;
            let tolerance = (!rows.is_empty()).then_some(tolerance);
            finding.profile = profile::join(dialect, new_stats, live_stats, tolerance);
            (finding.live_rows, finding.rows) = (Some(live_rows), Some(rows));
        }
        let has_same_columns = finding.added_columns.is_empty()
            && finding.removed_columns.is_empty()
            && finding.retyped_columns.is_empty();
        finding.outcome = match &finding.rows {
            Some(rows) if has_same_columns && rows.is_empty() => Outcome::Same,
            None if has_same_columns => Outcome::NotCompared,
            _ => Outcome::Different,
        };
        Ok(())
    }
}

fn find<'c>(dialect: &dyn Dialect, columns: &'c [Column], name: &str) -> Option<&'c Column> {
    columns.iter().find(|column| dialect.name_key(&column.name) == dialect.name_key(name))
}

fn compare_columns(dialect: &dyn Dialect, live: &[Column], new: &[Column], finding: &mut Finding) {
    for column in new {
        match find(dialect, live, &column.name) {
            None => finding.added_columns.push(column.clone()),
            Some(was) if was.data_type != column.data_type => {
                finding.retyped_columns.push(Retyped {
                    name: column.name.clone(),
                    live: was.data_type.clone(),
                    new: column.data_type.clone(),
                })
            }
            Some(_) => {}
        }
    }
    let removed = live.iter().filter(|column| find(dialect, new, &column.name).is_none());
    finding.removed_columns = removed.cloned().collect();
}

fn time_column(project: &Project, subject: &Subject, columns: &[Column]) -> Option<TimeColumn> {
    let node = subject.node;
    let name = node.setting("event_time").as_str().unwrap_or("time").trim_matches('"');
    let column = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))?;
    let kind = match node.setting("meta")["append_diff"]["time_type"].as_str() {
        Some(name) => TimeType::named(name).ok()?,
        None => TimeType::of(&column.data_type)?,
    };
    Some(TimeColumn { name: column.name.clone(), kind, zone: project.zone(node).ok()? })
}

/// A condition on `time`, with the column quoted as this engine wants it.
fn requoted(dialect: &dyn Dialect, time: &TimeColumn, condition: &str) -> String {
    condition.replace(&crate::sql::quote(&time.name), &dialect.quote(&time.name))
}

//! Has the subjects built, and compares each with its live table.

use super::subjects::{Subject, Subjects};
use super::{Audit, Finding, Options, Outcome, Retyped, build, profile, rows, sandbox};
use crate::error::Result;
use crate::project::Project;
use crate::review::plan::Status;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, Connection, Dialect, Interrupt, TimeChoice, Warehouse};

pub struct Auditor<'a> {
    pub project: &'a Project,
    pub warehouse: &'a Warehouse<'a>,
    pub options: &'a Options,
    pub interrupt: &'a Interrupt,
}

/// One of the two things that are compared.
pub struct Table {
    /// What can follow `from`.
    pub rows: String,
    pub columns: Vec<Column>,
}

impl Auditor<'_> {
    pub fn build_and_compare(&self, subjects: &Subjects, audit: &mut Audit) -> Result<()> {
        self.interrupt.check()?;
        let built = self.warehouse.lend(|| build::run(self.project, subjects, &audit.sandbox));
        self.interrupt.check()?;
        let results = built?;
        audit.failures = build::failures(self.project, &results);
        let mut session = self.warehouse.connect()?;
        for subject in &subjects.list {
            self.interrupt.check()?;
            let (name, status) = (subject.change.name.clone(), subject.change.status);
            let mut finding =
                Finding { name, is_changed: status != Status::Affected, ..Finding::default() };
            if results.built(&subject.change.id) {
                self.project.log.info(&format!("Comparing {}", finding.name));
                let cancel = session.canceller();
                let compare = || Ok(self.compare(&mut *session, subject, &mut finding));
                let compared = self.interrupt.around(cancel, compare)?;
                self.interrupt.check()?;
                compared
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

pub fn find<'c>(dialect: &dyn Dialect, columns: &'c [Column], name: &str) -> Option<&'c Column> {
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

pub fn time_column(project: &Project, subject: &Subject, columns: &[Column]) -> Option<TimeColumn> {
    let choice = TimeChoice::of(subject.node, None, project.zone(subject.node).ok()?).ok()?;
    choice.among(columns, "").ok()
}

/// A condition on `time`, with the column quoted as this engine wants it.
pub fn requoted(dialect: &dyn Dialect, time: &TimeColumn, condition: &str) -> String {
    condition.replace(&crate::sql::quote(&time.name), &dialect.quote(&time.name))
}

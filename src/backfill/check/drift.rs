//! The check of one table: the days that differ, less those that are no drift.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::checker::Checker;
use super::expected::Expected;
use super::finding::{CheckFinding, CheckVerdict};
use super::horizon::Horizon;
use super::next_run::NextRun;
use super::reader::PinnedReader;
use super::subject::CheckedModel;
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::compare::{Counts, RowDiff, TableDiff, times};
use crate::error::Error;
use crate::warehouse::Fault;
use crate::window::add_days;

/// None stands for the rows that have no day.
type DaySet = BTreeSet<Option<Date>>;

pub fn find<'a>(
    checker: &Checker<'_, 'a>,
    session: &mut Session<'a>,
    mut subject: CheckedModel<'a>,
    finding: &mut CheckFinding,
) -> RunResult<()> {
    let untouched = finding.clone();
    at_one_moment(session, &subject, finding)?;
    // As in a backfill, a window takes in today only if the table has rows of today.
    let has_today = finding
        .diff
        .iter()
        .flat_map(TableDiff::dated)
        .any(|entry| entry.day == Some(subject.today) && entry.old.rows > 0);
    if let Some(history) =
        subject.query.window.filter(|_| has_today && finding.result != CheckVerdict::Same)
    {
        subject.render_history(checker, session, history.from, add_days(subject.today, 1))?;
        *finding = untouched;
        at_one_moment(session, &subject, finding)?;
    }
    if finding.result == CheckVerdict::Different && subject.depends_on_a_guess() {
        return Err(Error::refused(
            "its rows depend on where its history begins, and it has no `begin`",
        )
        .hint("set `begin` in the model's config")
        .into());
    }
    Ok(())
}

fn at_one_moment<'a>(
    session: &mut Session<'a>,
    subject: &CheckedModel<'a>,
    finding: &mut CheckFinding,
) -> RunResult<()> {
    let expected = Expected::of(session.engine, subject)?;
    let reader = &mut PinnedReader::at_one_moment(session, subject)?;

    let all = expected.compare(reader, &subject.live, &[subject.times])?;
    let mut drifted: DaySet = all.differing_days().into_iter().collect();
    let horizon = Horizon::find(reader, subject, &all)?;
    if let Some(horizon) = &horizon {
        let with_rows = all.dated().iter().filter(|entry| entry.differs() && entry.old.rows > 0);
        finding.uncompared_days =
            with_rows.filter_map(|entry| entry.day).filter(|day| horizon.hides(*day)).collect();
        drifted.retain(|day| {
            !day.is_some_and(|day| finding.uncompared_days.binary_search(&day).is_ok())
        });
    }
    let mut comparer = DriftFinder { reader, subject, expected: &expected, all: &all };
    let pending = comparer.pending(&drifted, finding)?;
    let drifted = &drifted - &pending;
    let waiting = all.days.iter().filter(|entry| pending.contains(&entry.day));
    finding.pending_rows = waiting.map(|entry| entry.counts.total()).sum();
    finding.pending_days = pending.into_iter().flatten().collect();

    let diff = comparer.on_just(&drifted)?;
    finding.times = subject.times;
    judge(finding, subject, diff, horizon);
    if expected.merges() && all.days.iter().any(|entry| entry.counts.removed > 0) {
        finding.lower("its runs are merged by key, and a row that its SQL no longer gives may hide one of an earlier day".into());
    }
    if all.old_rows + all.new_rows == 0 {
        finding.lower("neither the table nor its SQL has a row to compare".into());
    }
    Ok(())
}

struct DriftFinder<'c, 'r, 'a> {
    reader: &'c mut PinnedReader<'r, 'a>,
    subject: &'c CheckedModel<'c>,
    expected: &'c Expected<'c>,
    /// The live table against its SQL, over all that was asked for.
    all: &'c TableDiff,
}

impl DriftFinder<'_, '_, '_> {
    fn compare(&mut self, old: &str, days: &DaySet) -> RunResult<TableDiff> {
        let days: Vec<_> = days.iter().copied().collect();
        let times = times::overlap(&self.all.times_of(&days), &[self.subject.times]);
        self.expected.compare(self.reader, old, &times)
    }

    /// Those of the `differing` days that are the same once the next `dbt run` has written its rows.
    fn pending(&mut self, differing: &DaySet, finding: &mut CheckFinding) -> RunResult<DaySet> {
        if differing.is_empty() {
            return Ok(DaySet::new());
        }
        let next = NextRun::of(self.reader, self.subject, self.all)?;
        let is_redone = |day: &Option<Date>| next.redoes_from.is_some() && *day >= next.redoes_from;
        let mut left: DaySet = differing.iter().copied().filter(|day| !is_redone(day)).collect();
        let mut remark = next.remark.clone();
        if let Some(after) = next.table_after.as_ref().filter(|_| !left.is_empty()) {
            match self.compare(after, &left) {
                Ok(after) => left = &left & &after.differing_days().into_iter().collect(),
                Err(failure) if failure.is(Fault::User) => {
                    remark =
                        Some(format!("the query of the next `dbt run` fails: {}", failure.error));
                }
                Err(failure) => return Err(failure),
            }
        }
        finding.remarks.extend(remark.filter(|_| !left.is_empty()));
        Ok(differing - &left)
    }

    /// The comparison with the differences of just these days.
    fn on_just(&mut self, days: &DaySet) -> RunResult<TableDiff> {
        let mut diff = self.all.clone();
        if days.len() == diff.differing_days().len() {
            return Ok(diff);
        }
        let found = match days.is_empty() {
            true => TableDiff::default(),
            false => self.compare(&self.subject.live, days)?,
        };
        let RowDiff { key, columns, .. } = diff.rows;
        diff.rows = RowDiff { key, columns, ..found.rows };
        for entry in diff.days.iter_mut().filter(|entry| entry.differs()) {
            let at = found.days.binary_search_by_key(&entry.day, |other| other.day).ok();
            match at.filter(|_| days.contains(&entry.day)) {
                Some(at) => *entry = found.days[at].clone(),
                None => {
                    (entry.new, entry.counts, entry.moved_away) =
                        (entry.old.clone(), Counts::default(), 0)
                }
            }
        }
        diff.new_rows = diff.days.iter().map(|entry| entry.new.rows).sum();
        Ok(diff)
    }
}

fn judge(
    finding: &mut CheckFinding,
    subject: &CheckedModel,
    mut diff: TableDiff,
    horizon: Option<Horizon>,
) {
    let has_other_columns = !diff.added_columns.is_empty() || !diff.removed_columns.is_empty();
    let differs = has_other_columns || !diff.differing_days().is_empty();
    finding.result = if differs { CheckVerdict::Different } else { CheckVerdict::Same };
    if !differs {
        // An engine may store a type as another that holds the same values.
        diff.retyped_columns.clear();
    }
    if let Some(horizon) = horizon.filter(|_| !finding.uncompared_days.is_empty()) {
        finding
            .lower(format!("the table may be the only copy of its days up to {}", horizon.cause));
        if differs && horizon.affects_later_days {
            finding.unrepairable =
                Some("its rows may have been built from input that is gone".into());
        }
    }
    if differs {
        let analysis = &subject.query.analysis;
        if let Some(unstable) = &analysis.unstable {
            finding.remarks.push(format!("two runs of its SQL may differ: {}", unstable.reason));
        }
        finding.remarks.extend(subject.query.drift_warning(&subject.model));
        if has_other_columns {
            finding.unrepairable = Some("its SQL gives other columns than the table has".into());
        } else if diff.has_odd_times && diff.differing_days().contains(&None) {
            finding.unrepairable = Some("rows differ whose time is neither NULL nor a day".into());
        } else if diff.day_column.is_none() && analysis.time_column.is_some() {
            finding.unrepairable = Some("its time column is left out of the comparison".into());
        }
    }
    finding.diff = Some(diff);
}

/// What `find` would send first.
pub fn preview<'a>(
    session: &mut Session<'a>,
    subject: &CheckedModel<'a>,
    finding: &mut CheckFinding,
) -> RunResult<()> {
    let engine = session.engine;
    let expected = Expected::of(engine, subject)?;
    finding.statements =
        expected.digest_statements(&mut PinnedReader::unpinned(session), &[subject.times])?;
    (finding.times, finding.reason) = (subject.times, Some("this is a dry run".into()));
    if engine.tells_bytes_read() {
        let bytes = finding.statements.iter().map(|sql| engine.bytes_read(session, sql));
        finding.bytes_read = bytes.collect::<Result<Vec<_>, _>>()?.into_iter().sum();
    }
    Ok(())
}

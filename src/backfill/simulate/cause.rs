//! Why a table went wrong, in plain words. Two causes are found by playing the trial without them.

use super::finding::FirstWrongRun;
use super::job::DailyJob;
use super::schedule::{RunKind, Trial, TrialKind};
use super::subject::Materialization;
use super::trial::{TrialMode, TrialResult};
use crate::backfill::conditions::any;
use crate::backfill::error::RunResult;
use crate::backfill::model::{Strategy, key_columns};
use crate::sql::scan::{self, Token};
use crate::window::Unit;

pub const NULL_MARK: &str =
    "max() of an empty table is NULL, and no row is greater than that; wrap it in coalesce()";

impl DailyJob<'_, '_, '_> {
    /// The table must be as the last run of `played` left it.
    pub fn cause(
        &mut self,
        trial: &Trial,
        played: &TrialResult,
        wrong: &FirstWrongRun,
    ) -> RunResult<Option<String>> {
        let diff = &wrong.diff;
        let stays_empty = played.last.as_ref().is_some_and(|last| last.old_rows == 0);
        if stays_empty && self.subject.reads_itself && played.steps[0].rows_written == Some(0) {
            return Ok(Some(NULL_MARK.into()));
        }
        if !diff.has_same_columns() {
            return Ok(Some(
                "later runs give other columns than a full refresh: see `on_schema_change`".into(),
            ));
        }
        // With no key, a changed row is one that is missing and one that is extra.
        let has_changed = |name: &&String| match diff.rows.key.is_empty() {
            true => diff.old_rows == diff.new_rows,
            false => diff.rows.changed_columns.iter().any(|column| column.name == **name),
        };
        if let Some(name) = self.subject.aging_columns.iter().find(has_changed) {
            return Ok(Some(format!(
                "`{name}` depends on the clock, and old rows keep the value of the run that wrote them; if that \
                 is meant, leave it out with --ignore-column or meta.append_diff.ignore_columns"
            )));
        }
        if let Some(cause) = self.cause_of_extra_rows(wrong)? {
            return Ok(Some(cause));
        }
        if wrong.is_by_repeat || trial.runs[wrong.number].kind == RunKind::Repeat {
            return Ok(Some("running it again with no new rows changes the table".into()));
        }
        let follows_a_gap =
            trial.runs[..=wrong.number].iter().any(|run| run.kind == RunKind::AfterMissedRun);
        let regular = trial.with_no_run_missed().unwrap_or_else(|| trial.clone());
        if follows_a_gap && self.ends_well(&regular, TrialMode::Quick) {
            return Ok(Some(
                "a run does not reach back far enough to make up for one that was missed: lengthen its \
                 lookback, or start from the table's newest row".into(),
            ));
        }
        let delay = self.delay();
        if delay.is_some()
            && (trial.kind == TrialKind::OutOfOrder
                || self.ends_well(&regular, TrialMode::WithoutDelay))
        {
            return Ok(delay);
        }
        let only_lacks_rows = diff.rows.counts.total() == diff.rows.counts.added;
        if only_lacks_rows && self.replaced(played, wrong.number) && self.has_shared_keys()? {
            return Ok(Some("new rows replace others that share their unique_key, and a full refresh keeps both".into()));
        }
        Ok(self.cause_of_wrong_values(played, wrong))
    }

    fn ends_well(&mut self, trial: &Trial, way: TrialMode) -> bool {
        let mut played = TrialResult::default();
        self.play(trial, way, &mut played).is_ok() && played.wrong.is_none()
    }

    /// Whether the last full refresh has rows that share a `unique_key`.
    fn has_shared_keys(&mut self) -> RunResult<bool> {
        let key = key_columns(self.past.node, &self.subject.columns);
        let Some(key) = key.filter(|_| self.replaces_by_key()) else { return Ok(false) };
        let engine = self.past.session.engine;
        let key: Vec<String> = key.iter().map(|name| engine.quote(name)).collect();
        let (key, rows) = (key.join(", "), engine.relation_sql(&self.past.work_table("expected")));
        let shared =
            format!("(select {key} from {rows} group by {key} having count(*) > 1) as shared");
        Ok(self.past.session.count_from(&shared)? > 0)
    }

    fn delay(&self) -> Option<String> {
        let delayed = self.past.inputs.all.iter().filter_map(|input| {
            let arrival = input.arrival.as_ref()?;
            Some((arrival.longest_delay, input.label(), &arrival.event.as_ref()?.name))
        });
        let (longest, input, column) = delayed.max()?;
        Some(match longest {
            Some((days @ 2.., _)) => format!(
                "rows of {input} arrive up to {days} days after their `{column}`, and later runs do not \
                 look back that far"
            ),
            _ => format!(
                "rows of {input} arrive after others with the same or a later `{column}`, and later runs \
                 do not look back for them"
            ),
        })
    }

    fn cause_of_extra_rows(
        &mut self,
        FirstWrongRun { diff, .. }: &FirstWrongRun,
    ) -> RunResult<Option<String>> {
        let (node, engine) = (self.past.node, self.past.session.engine);
        if diff.old_rows <= diff.new_rows
            || self.subject.materialization != Materialization::Incremental
        {
            return Ok(None);
        }
        if self.replaces_by_key() {
            let key = key_columns(node, &self.subject.columns).unwrap_or_default();
            let is_null = any(key.iter().map(|name| format!("{} is null", engine.quote(name))));
            let nulls = self.past.session.count(&self.past.table.clone(), &is_null)?;
            return Ok(match Strategy::partial_merge(node) {
                _ if nulls > 0 => Some(format!(
                    "the unique_key ({}) is NULL in some rows, and NULL matches nothing, so each run that \
                     reads them adds them again",
                    key.join(", ")
                )),
                Some(setting) if setting.ends_with("predicates") => Some(format!(
                    "`{setting}` hides old rows from the match, so their new versions are added beside them"
                )),
                _ if diff.rows.counts.total() == diff.rows.counts.removed => Some(
                    "the table keeps rows that a full refresh no longer gives, as a run deletes only those that it replaces".into(),
                ),
                _ => None,
            });
        }
        let only_doubles = diff.rows.counts.added + diff.rows.counts.changed == 0;
        Ok(match self.group() {
            Some(group) if !only_doubles => Some(format!(
                "each run totals only the new rows of a {group}, and adds that beside the {group}'s earlier row"
            )),
            _ if self.subject.later_sql == self.subject.first_sql && !self.subject.goes_by_the_clock => Some(
                "each run adds all of its rows again; if it is meant to keep snapshots, no full refresh gives them".into(),
            ),
            _ => Some(
                "each run reads rows that the table has already, as with `>=` or a lookback, and no \
                 unique_key replaces them".into(),
            ),
        })
    }

    fn cause_of_wrong_values(
        &self,
        played: &TrialResult,
        FirstWrongRun { number, diff, .. }: &FirstWrongRun,
    ) -> Option<String> {
        let (node, counts) = (self.past.node, diff.rows.counts);
        let functions = window_functions(&self.subject.first_sql);
        let sees_one_run = |name: &String| {
            format!(
                "`{name}` sees only the rows that one run reads, and not those of the runs around it"
            )
        };
        if counts.changed + counts.removed == 0 {
            return None;
        }
        if let Some(setting) = Strategy::partial_merge(node).filter(|it| it.starts_with("merge_")) {
            return Some(format!(
                "under `{setting}`, a row keeps old values that a full refresh gives anew"
            ));
        }
        if let Some(name) =
            functions.iter().find(|name| !["row_number", "rank"].contains(&name.as_str()))
        {
            return Some(sees_one_run(name));
        }
        match self.group() {
            Some(group) if self.replaced(played, *number) && !self.subject.reads_itself => {
                Some(format!(
                    "a run's window holds only a part of a {group}, and its total replaces the whole {group}"
                ))
            }
            Some(group) if self.replaced(played, *number) => Some(format!(
                "each run totals only the new rows of a {group}, and replaces the whole {group}"
            )),
            Some(group) => Some(format!(
                "a run totals a {group} before all of its rows have arrived, and no later run totals it again"
            )),
            None => functions.first().map(sees_one_run).or_else(|| {
                let unstable = self
                    .subject
                    .analysis
                    .unstable
                    .as_ref()
                    .filter(|_| diff.old_rows == diff.new_rows)?;
                Some(format!("two full refreshes may differ too: {}", unstable.reason))
            }),
        }
    }

    /// Whether a run's rows took the place of others.
    fn replaced(&self, played: &TrialResult, number: usize) -> bool {
        let (before, step) = (&played.steps[number.saturating_sub(1)], &played.steps[number]);
        let if_all_were_added = before.table_rows.or(before.rows_written).zip(step.rows_written);
        if_all_were_added.map(|(kept, written)| kept + written) > step.table_rows
    }

    fn replaces_by_key(&self) -> bool {
        Strategy::dbt_replaces_by_key(self.past.node, &self.past.env().project.target.adapter, None)
    }

    /// What one row stands for, if the query groups rows.
    fn group(&self) -> Option<&'static str> {
        let tokens: Vec<Token> = scan::code(&self.subject.first_sql).collect();
        tokens.windows(2).find(|pair| pair[0].is_word("group") && pair[1].is_word("by"))?;
        let analysis = &self.subject.analysis;
        let is_by_time = analysis.proved_key.as_ref().zip(analysis.time_column.as_ref());
        Some(match analysis.grain {
            _ if !is_by_time.is_some_and(|(key, time)| key.contains(time)) => "group",
            Unit::Hour => "group",
            Unit::Day => "day",
            Unit::Week(_) => "week",
            Unit::Month => "month",
            Unit::Quarter => "quarter",
            Unit::Year => "year",
        })
    }
}

/// The lower-case name of each function that is followed by `over`.
fn window_functions(sql: &str) -> Vec<String> {
    let (tokens, mut calls, mut names): (Vec<Token>, _, _) =
        (scan::code(sql).collect(), Vec::new(), Vec::new());
    for three in tokens.windows(3) {
        match three[1].text {
            "(" => calls.push(three[0].text.to_lowercase()),
            ")" => names.extend(calls.pop().filter(|_| three[2].is_word("over"))),
            _ => {}
        }
    }
    names
}

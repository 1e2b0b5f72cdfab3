//! What a plan says besides its steps.

use super::options::Options;
use super::work::Work;
use crate::backfill::ledger::{Method, Run};
use crate::backfill::model::{Form, Proof, Strategy};
use crate::sql::scan;
use crate::warehouse::{TableConfig, find};

/// Things that the user should know, and things that they should worry about.
#[derive(Debug, Clone, Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn of(work: &Work, run: &Run, options: &Options) -> Remarks {
    let Work { model, query, choice, .. } = work;
    let name = &model.node.name;
    let Remarks { mut notes, mut warnings } = Remarks::default();
    if model.reads_itself && choice.by_own_window() {
        notes.push(format!("{name} reads itself, so chunks run one at a time, oldest first"));
    } else if let Strategy::Merge(_) = work.strategy {
        notes.push(format!(
            "{name} has a unique_key, so chunks are merged one at a time, oldest first"
        ));
    }
    if model.form == Form::Days {
        notes.push(format!("{name} reads target_date, so each chunk is one day"));
    }
    if work.is_shared_by_threads {
        notes.push("The engine would keep that query to one core, so threads share its days, all reading from one snapshot".into());
    }
    let asked_period = options.period.and_then(super::Sizing::period);
    if let Some(asked) = asked_period
        .filter(|asked| !asked.unit.is_made_of(work.grain) && choice.method != Method::Key)
    {
        notes.push(format!(
            "Its rows are by the {}, so the period {asked} is rounded to that",
            work.grain
        ));
    }
    if let Some(reach) = &work.reach {
        let is_widened = (run.extent().closed_start && reach.range.from < reach.asked.from)
            || (run.extent().closed_end && reach.range.until > reach.asked.until);
        if reach.goes_to_the_end {
            notes.push(format!(
                "Later rows are built on these, so the range goes on to the end of the table, {}",
                reach.range.until
            ));
        } else if is_widened {
            notes.push(format!(
                "The range is widened to {}, so that no {} is built from a part of its rows",
                reach.range, work.grain
            ));
        }
    }
    if let Some(reason) = work.one_query.as_ref().filter(|reason| **reason != choice.reason) {
        notes.push(format!(
            "It is one query, whatever the period, so that it reads one moment: {reason}"
        ));
    }
    if work.time.is_none() && options.from.or(options.until).is_some() && run.builds_all_rows() {
        notes.push(format!("{name} has no time column, so all of it is built, whatever the range"));
    }
    notes.extend(work.hooks.skipped.iter().cloned());

    warnings.extend(query.drift_warning(model));
    let is_built_anew = scan::mentions(&query.sql, &model.node.relation()).is_empty();
    let has_rows = work.live.counts.rows() > 0;
    let takes_full_refresh = model.node.setting("full_refresh") != false;
    if model.form == Form::Plain
        && has_rows
        && is_built_anew
        && takes_full_refresh
        && model.full_refresh_reads_itself()
    {
        warnings.push(format!(
            "{name} reads its own table even in a full refresh, and is built here from nothing: rows that its input no longer gives will be in the old table alone"
        ));
    }
    let lacks_its_foreign_keys =
        work.live.columns.is_empty() && TableConfig::of(model.node).has_foreign_keys();
    if lacks_its_foreign_keys {
        warnings.push(format!(
            "the new table lacks the foreign keys of the contract of {name}; add them by hand, and later swaps keep them"
        ));
    }
    if choice.proof == Proof::Unchecked {
        warnings.push(format!(
            "nothing shows that {name} can be cut by time, and --no-probe skips the check"
        ));
    }
    let keeps_rows = !run.replaces_rows() && work.kept_rows(run) > 0;
    for column in work
        .live
        .columns
        .iter()
        .filter(|column| keeps_rows && find(&query.columns, &column.name).is_none())
    {
        warnings.push(format!(
            "{name} no longer has the column `{}`, so the rows that are kept lose it too",
            column.name
        ));
    }
    for column in work
        .live
        .columns
        .iter()
        .filter(|column| run.replaces_rows() && find(&query.columns, &column.name).is_none())
    {
        if !(model.env.project.target.is_treasure_data() && column.name == "time") {
            warnings.push(format!(
                "{name} does not give the column `{}`, so it will be NULL, or have its default, in the repaired days",
                column.name
            ));
        }
    }
    Remarks { notes, warnings }
}

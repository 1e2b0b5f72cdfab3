//! Compares one subject with its live table, whole or over some days.

use jiff::civil::Date;

use super::profile::ComparedTable;
use super::subjects::{AuditedModel, Live};
use super::{AuditFinding, AuditOptions, AuditOutcome, Profile, profile};
use crate::compare::{Pair, Side, TableDiff, compare, compare_columns, find};
use crate::error::Result;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{self, Column, Connection, Dialect, Warehouse};
use crate::window::{Window, add_days};

pub struct TableComparer<'a> {
    pub warehouse: &'a Warehouse<'a>,
    pub options: &'a AuditOptions,
}

/// The first day and the day after the last. Either end may be open.
type Bounds = [Option<Date>; 2];

impl TableComparer<'_> {
    /// Adds to `finding` what the sandbox shows now. `window` is that of a windowed subject.
    pub fn compare(
        &self,
        session: &mut dyn Connection,
        subject: &AuditedModel,
        window: Option<Window>,
        finding: &mut AuditFinding,
    ) -> Result<()> {
        let (dialect, rules) = (self.warehouse.dialect(), &subject.rules);
        let columns = dialect.columns(session, &subject.sandboxed)?;
        let Some(live) = &subject.live else {
            let new = ComparedTable { rows: dialect.relation_sql(&subject.sandboxed), columns };
            let (rows, stats) = profile::measure(dialect, session, &new)?;
            (finding.outcome, finding.new_rows) = (AuditOutcome::New, Some(rows));
            finding.windows.extend(window);
            finding.profile = self.shown(profile::join(dialect, stats, Vec::new(), None));
            return Ok(());
        };
        if finding.partial_parent.is_some() || (subject.windowed.is_some() && window.is_none()) {
            finding.add(compare_columns(dialect, &live.columns, &columns));
            return Ok(());
        }

        let times = subject.time_in(&live.columns).zip(subject.time_in(&columns));
        let bounds = match window {
            Some(window) => [Some(window.from), Some(window.until)],
            None => [self.options.from, self.options.until],
        };
        let [old_filter, mut new_filter] = match &times {
            Some((old, new)) => [old, new].map(|time| within(dialect, time, bounds)),
            // Without days to go by, one comparison says all that there is to say.
            None if finding.diff.is_some() => return Ok(()),
            None => Default::default(),
        };
        new_filter
            .extend(window.and_then(|window| not_merged_later(dialect, subject, live, window)));
        let old = table(dialect, &live.relation, live.columns.clone(), &old_filter);
        let new = table(dialect, &subject.sandboxed, columns, &new_filter);
        let window = window.or_else(|| closed(bounds, live)).filter(|_| times.is_some());

        let sides =
            [Side::new("the live table", &old.rows), Side::new("the sandbox's table", &new.rows)];
        let pair = Pair::new(finding.name.clone(), sides, times.map(|(_, new)| new), rules);
        let found = compare(session, self.warehouse, &pair)?;

        let rows_differ = found.rows.counts.total() > 0;
        let says_more = |so_far: &TableDiff| {
            (rows_differ && so_far.rows.counts.total() == 0)
                || (found.new_rows > 0 && so_far.new_rows == 0)
        };
        if finding.diff.as_ref().is_none_or(says_more) {
            let (_, new) = profile::measure(dialect, session, &new)?;
            let (_, old) = profile::measure(dialect, session, &old)?;
            let mut profile =
                profile::join(dialect, new, old, rows_differ.then_some(rules.tolerance));
            profile.retain(|column| !rules.ignores(&column.name));
            finding.profile = self.shown(profile);
            finding.profile_window = window;
        }
        finding.add(found);
        if let Some(window) = window {
            finding.windows.push(window);
            if let Some(days) = &live.days {
                finding.history_days = Some(days.len() as u64);
                *finding.compared_days.get_or_insert(0) +=
                    days.range(window.from..window.until).count() as u64;
            }
        }
        Ok(())
    }

    fn shown(&self, profile: Vec<Profile>) -> Vec<Profile> {
        match self.options.compare.no_samples {
            true => profile.into_iter().map(Profile::without_values).collect(),
            false => profile,
        }
    }
}

fn table(
    dialect: &dyn Dialect,
    relation: &Relation,
    columns: Vec<Column>,
    filter: &[String],
) -> ComparedTable {
    let name = dialect.relation_sql(relation);
    let rows = match filter {
        [] => name,
        _ => format!("(select * from {name} as own where {})", filter.join(" and ")),
    };
    ComparedTable { rows, columns }
}

fn within(dialect: &dyn Dialect, time: &TimeColumn, [from, until]: Bounds) -> Vec<String> {
    let range = from.or(until).map(|_| TimeRange::of_days(from, until));
    range.map(|range| warehouse::within(dialect, time, range)).into_iter().collect()
}

/// The days that the user chose, with the live table's first and last for any open end.
fn closed([from, until]: Bounds, live: &Live) -> Option<Window> {
    from.or(until)?;
    let days = live.days.as_ref();
    let first = from.or(days.and_then(|days| days.first().copied()));
    let end = until.or(days.and_then(|days| Some(add_days(*days.last()?, 1))));
    let (first, end) = (first.or(end)?, end.or(first)?);
    Some(Window { from: first.min(end), until: end })
}

/// A model that merges by key has since replaced some of the rows that an old window gave.
fn not_merged_later(
    dialect: &dyn Dialect,
    subject: &AuditedModel,
    live: &Live,
    window: Window,
) -> Option<String> {
    let (node, time) = (subject.node, subject.time_in(&live.columns)?);
    let strategy = node.setting("incremental_strategy").as_str();
    let merges = node.materialized() == "incremental"
        && strategy.is_none_or(|name| ["merge", "delete+insert"].contains(&name));
    let key = node.unique_key();
    if !merges || key.is_empty() || key.iter().any(|name| name.eq_ignore_ascii_case(&time.name)) {
        return None;
    }
    let equal = key.iter().map(|name| {
        let name = dialect.quote(&find(dialect, &live.columns, name)?.name);
        Some(format!("later.{name} = own.{name}"))
    });
    Some(format!(
        "not exists (select 1 from {} as later where {} and {})",
        dialect.relation_sql(&live.relation),
        warehouse::within(dialect, &time, TimeRange::of_days(Some(window.until), None)),
        equal.collect::<Option<Vec<_>>>()?.join(" and ")
    ))
}

//! The check of a cut that is not proved: the shadow against one query, which sees all history.

use crate::backfill::conditions::{names, within_any};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::model::{ChunkSql, Columns};
use crate::backfill::session::Session;
use crate::compare::{CompareSettings, Pair, RowDiff, Rules, Side, compare};
use crate::error::Error;
use crate::sql::subquery;
use crate::sql::time::TimeRange;
use crate::warehouse::{Column, Fault, find};

pub struct Comparison<'c> {
    pub chunks: &'c ChunkSql<'c>,
    pub columns: &'c Columns,
}

impl Comparison<'_> {
    /// Compares all rows, at once or some days at a time.
    pub fn run(&self, session: &mut Session) -> RunResult<()> {
        let (chunks, today) = (self.chunks, self.chunks.model.today(session)?);
        let all = chunks.run.times();
        let result = self.compare(session, &chunks.one_shot(&all, today)?, &all);
        result.map_err(|failure| match failure.fault {
            Some(Fault::TooBig) => RunError::from(failure.error.during("the cut cannot be checked").hint(
                "raise the engine's limit, or add --no-probe if you know that the model can be cut by time",
            )),
            _ => failure,
        })
    }

    fn compare(&self, session: &mut Session, one_shot: &str, times: &[TimeRange]) -> RunResult<()> {
        let (engine, stored) = (session.engine, &self.columns.stored);
        let as_stored = |column: &Column| {
            let given = find(&self.chunks.query.columns, &column.name).unwrap_or(column);
            format!(
                "cast({} as {}) as {}",
                engine.quote(&given.name),
                column.data_type,
                engine.quote(&column.name)
            )
        };
        let values = stored.iter().map(as_stored).collect::<Vec<_>>().join(", ");
        let whole = format!("(select {values} from {} as model)", subquery(one_shot));
        let parts = format!(
            "(select {} from {} where {})",
            names(engine, stored),
            session.name(&self.chunks.model.shadow),
            within_any(engine, self.columns.time.as_ref(), times)
        );
        let (node, warehouse) = (self.chunks.model.node, session.env.warehouse);
        let rules = Rules::of(node, &self.chunks.query.analysis, &CompareSettings::default());
        // With no key, a changed row is shown as each build has it.
        let rules = rules.without_keys();
        // With a cut of its own, the one query is not run just to list its days.
        let of_some_days = |_| Ok(whole.clone());
        let one_query = Side { cut: Some(&of_some_days), ..Side::new("one query", &whole) };
        let sides = [one_query, Side::new("the chunks", parts)];
        let pair = Pair::new(node.label(), sides, self.columns.time.clone(), &rules);
        let differences = compare(session, warehouse, &pair)
            .map_err(|failure| RunError::new(failure.error, failure.fault))?
            .rows;
        if differences.counts.total() == 0 {
            return Ok(());
        }
        Err(RunError::of_the_cut(
            Error::refused(format!(
                "{} cannot be cut into chunks by time",
                self.chunks.model.node.name
            ))
            .note("its chunks give other rows than one query does:")
            .note(side_by_side(differences))
            .hint("run this again with --restart, and with no --method, to get one that is safe"),
        ))
    }
}

/// Some of the rows as aligned text, each marked with the build that has it.
fn side_by_side(rows: RowDiff) -> String {
    let mut lines = vec![["built".to_owned()].into_iter().chain(rows.columns).collect::<Vec<_>>()];
    for sample in rows.samples {
        let side = if sample.old.is_some() { "whole" } else { "in parts" };
        let values = sample.old.or(sample.new).unwrap_or_default().into_iter();
        let values =
            values.map(|it| it.as_deref().unwrap_or("NULL").escape_debug().take(40).collect());
        lines.push([side.to_owned()].into_iter().chain(values).collect());
    }
    lines[1..].sort_by(|a, b| a[1..].cmp(&b[1..]));
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let aligned = |line: &Vec<String>| {
        line.iter()
            .enumerate()
            .map(|(at, cell)| format!("  {cell:0$}", width(at)))
            .collect::<String>()
    };
    lines.iter().map(|line| aligned(line).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

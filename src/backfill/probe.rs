//! The probe: builds a few days whole and in two parts, and refuses a model for which they differ.
//! It is one query that writes nothing.

use super::session::Session;
use super::site::{Halt, Outcome};
use super::source::Source;
use super::spot::Spot;
use super::writer::Writer;
use crate::error::Error;
use crate::sql::{quote, scan, subquery};
use crate::warehouse::diff::{TOLERANCE, tolerance_of, unmatched_rows};
use crate::warehouse::{Column, Connection, Fault, Rows, find};
use crate::window::Window;

const ROWS_SHOWN: usize = 10;

pub(super) struct Probe<'p, 'a> {
    pub source: &'p Source<'a>,
    pub writer: &'p Writer,
    /// The model's own columns, as it spells them.
    pub given: &'p [Column],
}

impl Probe<'_, '_> {
    /// Tries `spots` in turn until one fits the engine's limits, and returns that one.
    pub fn run(&self, session: &mut Session, spots: &[Spot]) -> Outcome<Option<Spot>> {
        let mut spots = spots.iter().peekable();
        while let Some(spot) = spots.next() {
            match self.compare(session, *spot) {
                Err(Halt { fault: Some(Fault::TooBig), .. }) if spots.peek().is_some() => {}
                Err(halt) if halt.fault.is_some() => {
                    let explain =
                        |error: Error| error.during(format!("the probe of {} failed", spot.span));
                    return Err(halt.map(|error| {
                        explain(error).hint("mend the cause and run this again, or add --no-probe")
                    }));
                }
                result => return result.map(|()| Some(*spot)),
            }
        }
        Ok(None)
    }

    fn compare(&self, session: &mut Session, spot: Spot) -> Outcome<()> {
        let ctes = self.ctes(session, spot)?;
        if self.differences(session, &ctes, &self.writer.columns)?.rows.is_empty() {
            return Ok(());
        }
        let steady = self.steady_columns(session, &ctes)?;
        let differences = self.differences(session, &ctes, &steady)?;
        if differences.rows.is_empty() {
            return Ok(());
        }
        let hint = match self.source.queries_itself {
            true => {
                "the probe cannot answer the queries of its own table that it sends while it renders: read its past \
                     in SQL, from append_diff_existing(), or add --no-probe if you know that it can be cut"
            }
            false => {
                "let a running total read its past from append_diff_existing(), widen a rolling measure's read with \
                      append_diff_window(before=N), or keep groups whole with --period 1w or 1M; then run this again with --restart"
            }
        };
        Err(Error::refused(format!("{} cannot be cut into chunks", self.source.model.name))
            .note(format!(
                "{} built whole differs from the same days built in two parts, cut at {}:",
                spot.span, spot.cut
            ))
            .note(side_by_side(differences))
            .hint(hint)
            .into())
    }

    /// A `with` clause that ends in `backstitch_whole` and `backstitch_parts`.
    fn ctes(&self, session: &mut Session, Spot { span, cut }: Spot) -> Outcome<String> {
        let today = self.source.today(session)?;
        let as_stored = |column: &Column| {
            let given = find(self.given, &column.name).unwrap_or(column);
            format!(
                "cast({} as {}) as {}",
                quote(&given.name),
                column.data_type,
                quote(&column.name)
            )
        };
        let values = self.writer.columns.iter().map(as_stored).collect::<Vec<_>>().join(", ");
        // A model that reads itself starts afresh here, as if these were its first days.
        let mut build = |window: Window, past: &str| -> Outcome<String> {
            let rendered = self.source.render(
                window,
                today,
                self.source.reads_itself && window.from == span.from,
            )?;
            session.use_header(rendered.sql_header.as_deref())?;
            let sql = self
                .source
                .shadow
                .iter()
                .fold(rendered.sql, |sql, shadow| scan::replace_relation(&sql, shadow, past));
            Ok(format!("select {values} from {} as model", subquery(&sql)))
        };
        let whole = build(span, "backstitch_none")?;
        let first = build(Window { until: cut, ..span }, "backstitch_none")?;
        let second = build(Window { from: cut, ..span }, "backstitch_first")?;
        let is_replaced = match self.writer.key.is_empty() {
            true => "false".into(),
            false => {
                self.writer.shares_key(session.engine, "backstitch_first", "backstitch_second")
            }
        };
        Ok(format!(
            "with backstitch_none as (select * from {target} where false),\nbackstitch_whole as ({whole}),\n\
             backstitch_first as ({first}),\nbackstitch_second as ({second}),\nbackstitch_parts as (\
             select * from backstitch_first where not {is_replaced} union all select * from backstitch_second)",
            target = self.writer.target.sql()
        ))
    }

    fn differences(&self, session: &mut Session, ctes: &str, columns: &[Column]) -> Outcome<Rows> {
        let unmatched = unmatched_rows(
            session.site.dialect(),
            "backstitch_whole",
            "backstitch_parts",
            columns,
            TOLERANCE,
        );
        let order: String = (2..=columns.len() + 1).map(|place| format!("{place}, ")).collect();
        Ok(session.query(&format!("{ctes}\nselect * from ({unmatched}) as differences order by {order}1 limit {ROWS_SHOWN}"))?)
    }

    /// The columns that are the same when the whole is built twice. A load time or a random id is not.
    fn steady_columns(&self, session: &mut Session, ctes: &str) -> Outcome<Vec<Column>> {
        let columns = &self.writer.columns;
        let summary = |column: &Column| match tolerance_of(column, TOLERANCE) {
            Some(_) => format!("sum(abs({}))", quote(&column.name)),
            None => session.engine.checksum(std::slice::from_ref(column)),
        };
        let query = format!(
            "{ctes}\nselect {} from backstitch_whole",
            columns.iter().map(summary).collect::<Vec<_>>().join(", ")
        );
        let [once, again] = [session.query(&query)?, session.query(&query)?]
            .map(|rows| rows.texts().next().unwrap_or_default());
        let is_steady = |(column, (once, again)): &(&Column, (String, String))| {
            let numbers = once.parse::<f64>().ok().zip(again.parse::<f64>().ok());
            let close = numbers
                .zip(tolerance_of(column, TOLERANCE))
                .is_some_and(|((a, b), tolerance)| (a - b).abs() <= tolerance * a);
            once == again || close
        };
        Ok(columns
            .iter()
            .zip(once.into_iter().zip(again))
            .filter(is_steady)
            .map(|(column, _)| column.clone())
            .collect())
    }
}

/// The rows as aligned text, each marked with the build that has it.
fn side_by_side(rows: Rows) -> String {
    let heading = rows.columns.iter().skip(1).map(|column| column.name.clone());
    let mut lines = vec![["built".to_owned()].into_iter().chain(heading).collect::<Vec<_>>()];
    for row in rows.rows {
        let side = if row[0].as_deref() == Some("1") { "whole" } else { "in parts" };
        let values = row[1..]
            .iter()
            .map(|value| value.as_deref().unwrap_or("NULL").escape_debug().take(40).collect());
        lines.push([side.to_owned()].into_iter().chain(values).collect());
    }
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let aligned = |line: &Vec<String>| {
        line.iter()
            .enumerate()
            .map(|(at, cell)| format!("  {cell:0$}", width(at)))
            .collect::<String>()
    };
    lines.iter().map(|line| aligned(line).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

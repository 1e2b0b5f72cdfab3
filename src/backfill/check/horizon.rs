//! How far back a model's inputs still reach. Of the days before that, the table may be the only copy.

use jiff::civil::Date;

use super::reader::PinnedReader;
use super::subject::CheckedModel;
use crate::analysis::InputColumn;
use crate::backfill::conditions::within;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Table;
use crate::backfill::model::Form;
use crate::backfill::session::Session;
use crate::compare::{TableDiff, input_name};
use crate::error::Error;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Connection, Engine, Fault, SqlResult};
use crate::window::{Moment, Unit, add_days};

pub struct Horizon {
    /// The first day whose rows the inputs can still give. None if there is no such day.
    first_day: Option<Date>,
    /// What the days before it come before.
    pub cause: String,
    /// The rows of any later day may have been built from input that is gone.
    pub affects_later_days: bool,
}

impl Horizon {
    /// None if the inputs reach back as far as the table. It asks nothing unless the first day differs.
    pub fn find(
        reader: &mut PinnedReader,
        subject: &CheckedModel,
        diff: &TableDiff,
    ) -> RunResult<Option<Self>> {
        let live_days = || diff.dated().iter().filter(|entry| entry.old.rows > 0);
        let Some((first, time)) = live_days().next().zip(subject.live_time()) else {
            return Ok(None);
        };
        if !first.differs() {
            return Ok(None);
        }
        let mut oldest_rows = Vec::new();
        for source in &subject.query.analysis.time_source {
            oldest_rows.extend(Oldest::of(reader, subject, source)?);
        }
        // Of several inputs, one that starts later may just be newer. Then earlier days agree.
        let has_lost_all_before = |oldest: &&Oldest| {
            let is_earlier = |day: Option<Date>| oldest.day.is_none() || day < oldest.day;
            let mut earlier = live_days().filter(|entry| is_earlier(entry.day));
            earlier.all(|entry| entry.differs())
        };
        let latest = oldest_rows.iter().filter(has_lost_all_before);
        let horizon = match latest.max_by_key(|oldest| (oldest.day.is_none(), oldest.day)) {
            Some(oldest) => oldest.horizon(reader, subject, &time)?,
            None => {
                let given = diff.dated().iter().find(|entry| entry.new.rows > 0);
                let (first_day, cause) =
                    (given.and_then(|entry| entry.day), "the oldest row that its SQL gives");
                Some(Horizon { first_day, cause: cause.into(), affects_later_days: false })
                    .filter(|_| oldest_rows.is_empty())
            }
        };
        Ok(match (horizon, Horizon::of_window(subject)) {
            (Some(inputs), Some(window))
                if inputs.first_day.is_some() && inputs.first_day < window.first_day =>
            {
                Some(window)
            }
            (inputs, window) => inputs.or(window),
        })
    }

    fn of_window(subject: &CheckedModel) -> Option<Self> {
        let is_bounded =
            subject.model.form != Form::Windowed || subject.model.first_run_takes_window;
        let start = subject.query.window.filter(|_| is_bounded)?.from.date();
        Some(Horizon {
            first_day: Some(start),
            cause: "its `begin`".into(),
            affects_later_days: false,
        })
    }

    pub fn hides(&self, day: Date) -> bool {
        self.first_day.is_none_or(|first| day < first)
    }
}

/// The oldest row of an input that the time column comes from.
struct Oldest<'s> {
    source: &'s InputColumn,
    /// None if the input has no row with a time.
    day: Option<Date>,
}

impl<'s> Oldest<'s> {
    /// None if it cannot be known.
    fn of(
        reader: &mut PinnedReader,
        subject: &CheckedModel,
        source: &'s InputColumn,
    ) -> RunResult<Option<Self>> {
        let time = subject.time.as_ref().and_then(|time| subject.query.input_time(source, time));
        let Some((_, time)) = time else { return Ok(None) };
        let query = first_day_sql(reader.engine(), &source.table.sql, &time);
        Ok(match reader.query(&query) {
            Ok(reply) => match reply.scalar() {
                None => Some(Oldest { source, day: None }),
                Some(text) => text.parse().ok().map(|day| Oldest { source, day: Some(day) }),
            },
            Err(error) if error.fault == Fault::User => None,
            Err(error) => return Err(error.into()),
        })
    }

    /// None if the table has no older row.
    fn horizon(
        &self,
        reader: &mut PinnedReader,
        subject: &CheckedModel,
        time: &TimeColumn,
    ) -> RunResult<Option<Horizon>> {
        let cause = format!("the oldest row of {}", input_name(&self.source.table));
        let Some(day) = self.day else {
            return Ok(Some(Horizon { first_day: None, cause, affects_later_days: false }));
        };
        // A monthly total bears a date from before its first input.
        let grain = subject.query.grain(&subject.model, Some(time))?;
        let before = TimeRange::of_days(None, Some(grain.floor(day)));
        let older = within(reader.engine(), time, before);
        let has_older = format!("select 1 from {} where {older} limit 1", subject.live);
        if reader.query(&has_older)?.rows.is_empty() {
            return Ok(None);
        }
        let Some((table, own)) = subject.query.input_time(self.source, time) else {
            return Ok(None);
        };
        // Rows may have been purged up to a time of day.
        let gone_until = if own.kind.is_by_day() { day } else { add_days(day, 1) };
        let [from, until] =
            [add_days(day, -1), gone_until].map(|day| own.value_at(Moment::from(day)));
        let cut = subject.query.analysis.time.as_ref().ok();
        let reach = cut.and_then(|cut| cut.reach(&table, &own.name, from, until));
        let end =
            reach.map_or(gone_until, |(_, until)| Unit::Day.ceil(time.moment_of(until)).date());
        let is_by_runs = matches!(subject.model.form, Form::Batches(_) | Form::Days);
        let affects_later_days = cut.is_none() && !is_by_runs;
        Ok(Some(Horizon { first_day: Some(end.max(day)), cause, affects_later_days }))
    }
}

fn first_day_sql(engine: &dyn Engine, table: &str, time: &TimeColumn) -> String {
    let (column, day) = (engine.quote(&time.name), engine.as_text(&engine.day(time), "date"));
    format!("select {day} from (select min({column}) as {column} from {table}) as oldest")
}

/// The day of the oldest row of `table`.
pub fn first_day(session: &mut Session, table: &str, time: &TimeColumn) -> SqlResult<Option<Date>> {
    let day = session.value(&first_day_sql(session.engine, table, time))?;
    Ok(day.and_then(|day| day.parse().ok()))
}

impl<'a> CheckedModel<'a> {
    /// Its `begin`, where its last backfill began, or else the table's first day.
    pub(super) fn start_of_history(&mut self, session: &mut Session) -> RunResult<Moment> {
        let node = self.model.node;
        if self.time.is_none() && self.model.form != Form::Windowed {
            return Err(Error::refused(
                "it is built a day or a batch at a time, and has no time column",
            )
            .hint("set `event_time` in the model's config")
            .into());
        }
        if let Some(begin) = node.begin_moment()? {
            return Ok(begin);
        }
        let built_from = match Table::look(session, &node.relation()) {
            Ok(table) => table
                .history
                .standing()
                .filter_map(|run| run.extent().window)
                .map(|it| it.from)
                .min(),
            // A role that may only read the tables need not see the ledger.
            Err(failure) if failure.is(Fault::User) || failure.fault.is_none() => None,
            Err(failure) => return Err(failure),
        };
        let first_day = match self.live_time() {
            Some(time) => super::horizon::first_day(session, &self.live, &time)?,
            None => None,
        };
        self.start_is_guessed = built_from.is_none();
        let start = built_from.into_iter().chain(first_day.map(Moment::from)).min();
        start.ok_or_else(|| {
            let error = Error::refused("it takes a window, and its first day is unknown");
            error.hint("set `begin` in the model's config").into()
        })
    }
}

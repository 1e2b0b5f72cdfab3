//! Which days of a table have no rows, and the commands that fill them.

use jiff::civil::Date;
use serde::Serialize;

use super::explain::Explanation;
use super::unplanned;
use crate::backfill::conditions::within;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Table;
use crate::backfill::live::DayScan;
use crate::backfill::model::{Query, Renderers, time_type_in};
use crate::backfill::plan::{expected_days, missing_days};
use crate::backfill::session::Session;
use crate::error::Result;
use crate::project::Node;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Fault, TimeChoice};
use crate::window::{Span, Unit, Window};

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub timezone: String,
    pub time_column: String,
    pub grain: Unit,
    pub rows: u64,
    /// From `begin` or the first row, up to today. For an empty table, from its input's first row.
    pub expected: Option<Window>,
    pub missing: Vec<Window>,
    /// The commands that fill those which no run has found to be empty.
    pub fill: Vec<String>,
}

impl Coverage {
    /// `asked` is `--time-column`. The inner error says why the table has no time column.
    pub(super) fn of<'a>(
        session: &mut Session<'a>,
        renderers: &Renderers<'a>,
        (model, table): (&'a Node, &Table),
        asked: Option<&str>,
    ) -> RunResult<Result<Self>> {
        let env = session.env;
        // The last run knows what `--time-column` and `--timezone` were.
        let last = table.history.runs.iter().rev().find_map(|run| run.spec.days.as_ref());
        let zone = last.map_or_else(|| env.project.zone(model), |days| days.zone.parse())?;
        let usual = unplanned::time_choice(Some(session), renderers, model, (None, zone.clone()))?;
        let unnamed = || Some(last.map_or(&usual.name, |days| &days.time_column).clone());
        let choice = TimeChoice::resolve(model, asked, zone, unnamed)?;
        let mut time = match choice.among(&session.columns(&table.live)?, &table.live.to_string()) {
            Ok(time) => time,
            Err(error) => return Ok(Err(error)),
        };
        if choice.declared.is_none() {
            time.kind =
                time_type_in(session, &session.name(&table.live), &time)?.unwrap_or(time.kind);
        }
        let counts = DayScan::count(session, &session.name(&table.live), Some(&time))?;
        let grain = Explanation::of(renderers, model, Some(&time.name)).grain;
        let grain = grain.filter(|grain| *grain != Unit::Hour).unwrap_or(Unit::Day);
        let mut from = model.begin_moment()?;
        if from.is_none()
            && counts.days.is_empty()
            && let Some(query) = unplanned::query(Some(session), renderers, model, Some(&time.name))
        {
            from = first_day_of_input(session, &query, &time)?.map(|day| grain.floor(day).into());
        }
        // A week or month that has only begun may rightly have no row yet.
        let expected = expected_days(&counts, from, grain.floor(env.clock.today(&time.zone)));
        // Days that a run has found to be empty are not worth another.
        let untried = expected
            .map_or(Vec::new(), |expected| missing_days(&counts, expected, grain, &table.history));
        Ok(Ok(Coverage {
            timezone: time.zone.name().into(),
            grain,
            rows: counts.rows(),
            expected,
            missing: expected.map_or(Vec::new(), |expected| counts.holes(expected, grain)),
            fill: fill_commands(env, (model, table), (&time, &usual.name), &untried)?,
            time_column: time.name,
        }))
    }
}

/// None if it has no rows, or cannot be read.
fn first_day_of_input(
    session: &mut Session,
    query: &Query,
    time: &TimeColumn,
) -> RunResult<Option<Date>> {
    // Earlier dates are stand-ins for "unknown".
    let plausible = TimeRange::of_days(Some(Date::constant(1971, 1, 1)), None);
    let (engine, mut days) = (session.engine, Vec::new());
    for (input, time) in query.dated_inputs(time) {
        let first = format!(
            "select {} from (select min({column}) as {column} from {input} where {}) as oldest",
            engine.day(&time),
            within(engine, &time, plausible),
            column = engine.quote(&time.name),
        );
        match session.value(&first) {
            Ok(day) => days.extend(day.and_then(|day| day.parse::<Date>().ok())),
            Err(error) if matches!(error.fault, Fault::User | Fault::TooBig) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(days.into_iter().min())
}

/// `usual` is the time column that a backfill takes unless it is told.
fn fill_commands(
    env: &Env,
    (model, table): (&Node, &Table),
    (time, usual): (&TimeColumn, &str),
    holes: &[Span],
) -> Result<Vec<String>> {
    const MOST_COMMANDS: usize = 3;
    let mut flags = Vec::new();
    flags.extend((!usual.eq_ignore_ascii_case(&time.name)).then(|| ["--time-column", &time.name]));
    flags.extend(
        (time.zone.name() != env.project.zone(model)?.name())
            .then(|| ["--timezone", time.zone.name()]),
    );
    // A model's own window vars are known from its last run alone.
    let last_flags = table
        .history
        .runs
        .iter()
        .rfind(|run| run.spec.days.is_some() && !run.spec.flags.is_empty());
    let own_vars = last_flags
        .filter(|run| run.spec.group.is_none())
        .into_iter()
        .flat_map(|run| run.spec.flags.windows(2));
    flags.extend(
        own_vars
            .filter(|pair| pair[0] == "--from-var" || pair[0] == "--until-var")
            .map(|pair| [pair[0].as_str(), &pair[1]]),
    );
    let command =
        |how: &[&str]| env.command([&["backfill", &model.label()], how, &flags.concat()].concat());
    let repair = |hole: &Window| {
        command(&[
            "--from",
            &hole.from.to_string(),
            "--until",
            &hole.until.to_string(),
            "--in-place",
        ])
    };
    Ok(match holes.len() > MOST_COMMANDS {
        true => vec![command(&["--missing"])],
        false => holes.iter().map(|hole| repair(&hole.days())).collect(),
    })
}

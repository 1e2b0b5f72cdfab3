//! `--last`: a range that moves with the clock, for a job that runs every day.

use jiff::civil::Date;

use super::options::{LAST_FLAG, Options};
use super::resume::Identity;
use super::work::Work;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Phase, Run, Schemas, Table};
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::window::{Moment, Window, add_days};

/// `options` with the `--from` that `--last` means today.
///
/// An earlier such run that did not finish is given up, and this one takes over its days.
pub fn resolve(session: &mut Session, selected: &Selected, options: Options) -> RunResult<Options> {
    let Some(days) = options.last_days else { return Ok(options) };
    let (env, mut schemas) = (session.env, Schemas::default());
    let mut first_days = Vec::new();
    let (mut has_a_table, mut has_a_spent_run, mut has_another_run) = (false, false, false);
    for node in selected.tables()? {
        let zone = options.zone.clone().map_or_else(|| env.project.zone(node), Ok)?;
        let today = (env.today)(&zone);
        first_days.push(Moment::from(add_days(today, -i64::from(days))));
        let table = schemas.table(session, &node.relation())?;
        has_a_table |= table.exists();
        match table.history.unfinished() {
            Some(run) if is_daily(run) => {
                first_days.extend(Identity::of(run).from);
                let is_of_today = run.spec.clock().today(&zone) == today;
                let code = crate::review::code_stamp(env.project, node);
                let has_same_code = run.spec.job.as_ref().is_some_and(|job| job.code == code);
                has_a_spent_run |= !can_go_on(run, is_of_today && has_same_code);
            }
            Some(_) => has_another_run = true,
            None => {}
        }
    }
    let restart = options.restart || (has_a_spent_run && !has_another_run);
    Ok(match has_a_table {
        true => Options { from: first_days.into_iter().min(), restart, ..options },
        // As dbt's own first run, it builds all of history.
        false => Options { in_place: false, restart, ..options },
    })
}

fn can_go_on(run: &Run, is_current: bool) -> bool {
    match run.phase {
        Phase::Waiting => true,
        // A full shadow that did not go live has failed a check or a test, and would again.
        Phase::Filling => is_current && !run.shadow.is_filled,
        _ => is_current,
    }
}

/// Where one table's range starts. Under `--last` it takes in the older days that a new row can
/// change, and any that missed runs have left out. It does not go back past `begin`.
pub(super) fn first_day(
    options: &Options,
    (work, table): (&Work, &Table),
    begin: Option<Moment>,
) -> Option<Moment> {
    let Some((from, days)) = options.from.zip(options.last_days) else { return options.from };
    let cut = work.query.analysis.time.as_ref().ok().zip(work.time.as_ref());
    let reach =
        cut.and_then(|(cut, time)| cut.daily(time, work.grain).ok()).map_or(0, |it| it.reach);
    let newest_row = work.live.counts.days.range(..=work.today).next_back().map(|(day, _)| *day);
    let last_run = table.history.standing().rfind(|run| is_daily(run));
    let done_until = newest_row.max(last_run.map(|run| run.spec.clock().today(&work.model.zone)));
    let first = add_days(work.today, -i64::from(days)).min(done_until.unwrap_or(work.today));
    let from = from.min(add_days(first, -i64::from(reach)).into());
    Some(begin.map_or(from, |begin| from.max(begin)))
}

/// The days on which a model with no window is likely to have rows. Under `--last` they include today.
pub(super) fn likely_days(options: &Options, data: Window, today: Date) -> Window {
    match options.last_days {
        Some(_) => Window { until: data.until.max(add_days(today, 1)), ..data },
        None => data,
    }
}

fn is_daily(run: &Run) -> bool {
    run.spec.flags.iter().any(|word| word == LAST_FLAG)
}

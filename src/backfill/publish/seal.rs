//! Sealing a table as its publish left it, and telling later whether it has been written since.

use jiff::civil::Date;

use super::replace_rows::time_column;
use crate::backfill::conditions::within_any;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Digest, Event, Run, RunKind, Seal, Sign};
use crate::backfill::live::{DayCounts, DayScan, digest};
use crate::backfill::lock::TableLock;
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::warehouse::Fault;

/// Whether `run` can be rolled back at all.
pub(super) fn is_needed(run: &Run) -> bool {
    run.old.is_some() && !matches!(run.spec.kind, RunKind::Rollback | RunKind::SetAside)
}

pub(super) fn is_signed(run: &Run) -> bool {
    run.seal.as_ref().is_some_and(|seal| seal.sign.is_some())
}

/// The seal of a published run. One of an earlier release has only its count of rows to go by.
pub fn of(run: &Run) -> Seal {
    run.seal.clone().unwrap_or_else(|| {
        let edited = run.source.as_ref().map(|source| source.rows);
        Seal { rows: edited.unwrap_or(run.shadow.rows), table_rows: None, sign: None }
    })
}

pub(super) fn sign_in_transaction(session: &mut Session, live: &Relation) -> RunResult<Sign> {
    match session.engine.row_writes() {
        Some(writes) => Ok(Sign::Transaction(writes.mark(session, live)?)),
        None => version_or_checksum(session, live),
    }
}

/// The sign that `shadow` takes with it when it is renamed.
pub(super) fn sign_ahead(session: &mut Session, shadow: &Relation) -> RunResult<Option<Sign>> {
    let is_renamed = session.engine.swap_leaves_a_gap();
    let version = if is_renamed { session.engine.version(session, shadow)? } else { None };
    Ok(version.map(Sign::Version))
}

/// Outside a transaction: signs the seal of the lock's run, whose rows are live.
pub(super) fn sign_now(session: &mut Session, lock: &TableLock) -> RunResult<()> {
    let run = lock.run()?;
    if !is_needed(&run) {
        return Ok(());
    }
    match version_or_checksum(session, lock.live()) {
        Ok(sign) => lock.ledger.defer(&[Event::Sealed(Seal { sign: Some(sign), ..of(&run) })]),
        // The publish has gone through, and the counts still hold.
        Err(failure) if failure.is(Fault::User) || failure.is(Fault::TooBig) => {
            session.env.warn(&format!(
                "{} could not be read, so a rollback can only count its rows: {}",
                lock.live(),
                failure.error
            ));
        }
        Err(failure) => return Err(failure),
    }
    Ok(())
}

fn version_or_checksum(session: &mut Session, live: &Relation) -> RunResult<Sign> {
    match session.engine.version(session, live)? {
        Some(version) => Ok(Sign::Version(version)),
        None => Ok(Sign::Checksum(checksum(session, live)?)),
    }
}

fn checksum(session: &mut Session, live: &Relation) -> RunResult<Digest> {
    let checksum = session.engine.change_checksum(&session.columns(live)?);
    digest(session, &session.name(live), &checksum)
}

/// What a table's seal shows.
pub enum Writes {
    None,
    /// With what shows it.
    Found(String),
    /// With the reason.
    Unknown(String),
}

/// Whether `live` has been written since `run` published it. It may scan the table.
pub fn writes_since(session: &mut Session, live: &Relation, run: &Run) -> RunResult<Writes> {
    let seal = of(run);
    let has_changed = match &seal.sign {
        None => false,
        Some(Sign::Transaction(mark)) => match session.engine.row_writes() {
            Some(writes) => writes.are_any_since(session, live, mark)?,
            None => return Ok(Writes::Unknown("another engine published it".into())),
        },
        Some(Sign::Version(then)) => match session.engine.version(session, live)? {
            Some(now) => now != *then,
            None => return Ok(Writes::Unknown("the engine no longer tells its version".into())),
        },
        Some(Sign::Checksum(then)) => checksum(session, live)? != *then,
    };
    if has_changed {
        return Ok(Writes::Found("it is not as that run left it".into()));
    }
    let (published, place) = match run.replaces_rows() {
        true => {
            let time = time_column(run, &session.columns(live)?);
            (within_any(session.engine, time.as_ref(), &run.times()), " in the repaired days")
        }
        false => ("true".into(), ""),
    };
    let in_all = seal.table_rows.map(|rows| (rows, "true", ""));
    for (then, condition, place) in
        [(seal.rows, published.as_str(), place)].into_iter().chain(in_all)
    {
        let now = session.count(live, condition)?;
        if now != then {
            return Ok(Writes::Found(format!(
                "that run left {then} rows{place}, and there are {now}"
            )));
        }
    }
    if run.seal.is_none()
        && run.replaces_rows()
        && let Some(day) = new_day(session, live, run)?
    {
        return Ok(Writes::Found(format!("it has rows of {day}, and had none")));
    }
    Ok(Writes::None)
}

/// A day outside a repair's times that has got its first rows since. A repair with no seal has noted all the table's days.
fn new_day(session: &mut Session, live: &Relation, run: &Run) -> RunResult<Option<Date>> {
    let Some(noted) = &run.shadow.watched else { return Ok(None) };
    let time = time_column(run, &session.columns(live)?);
    let counts = DayScan::count(session, &session.name(live), time.as_ref())?;
    let outside = counts.replaced(&run.times(), &DayCounts::default());
    Ok(outside.days.into_keys().find(|day| !noted.contains_key(&day.to_string())))
}

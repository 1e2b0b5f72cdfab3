//! Making a shadow, changing it other than by a chunk, and getting it ready for the swap.

use crate::backfill::checks::completeness::require_count;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::Journal;
use crate::backfill::ledger::{Event, Run, RunKind, Spec};
use crate::backfill::lock::TableLock;
use crate::backfill::model::Strategy;
use crate::backfill::plan::{Step, TablePlan, Work};
use crate::backfill::session::Session;
use crate::warehouse::{Fault, Swap, TableConfig};

/// Whether to find out before the work, and not after it, that tables cannot be renamed. That is not
/// worth a statement if the work is short, or if this table has been swapped before.
fn tries_a_rename(session: &Session, lock: &TableLock, work: &Work, spec: &Spec) -> bool {
    let was_swapped = |run: &Run| run.is_published() && !run.replaces_rows();
    session.engine.swap() != Swap::Transaction
        && spec.kind != RunKind::InPlace
        && work.small_input_bytes.is_none()
        && !lock.table.history.runs.iter().any(was_swapped)
}

/// Whether the plan's one query may make the shadow as it fills it: no other step writes it.
/// A run that dies meanwhile has no chunk, so the next one drops whatever it has left.
pub fn is_made_by_its_query(session: &Session, lock: &TableLock, plan: &TablePlan) -> bool {
    let (work, model) = (&plan.work, &plan.work.model);
    let mut steps = plan.steps.iter().filter(|step| !matches!(step, Step::Discard { .. }));
    let (
        Some(Step::Start { spec, .. }),
        Some(Step::Watch { .. }),
        Some(Step::Fill { chunking, .. }),
    ) = (steps.next(), steps.next(), steps.next())
    else {
        return false;
    };
    let only_reads = |step: &Step| {
        matches!(step, Step::Check { .. } | Step::Test { .. } | Step::Wait | Step::Swap { .. })
    };
    chunking.starts_whole()
        && steps.all(only_reads)
        && spec.kind == RunKind::Rebuild
        && work.strategy == Strategy::Append
        && work.rewrite.is_none()
        && work.joining.is_none()
        && !(work.choice.by_own_window() || model.first_run_reads_itself || model.queries_itself)
        && session.engine.creates_and_fills(&work.table_config())
        && !tries_a_rename(session, lock, work, spec)
}

/// Makes the shadow of a new run, empty, with the columns of `query`.
pub fn create(
    session: &mut Session,
    lock: &TableLock,
    (work, spec): (&Work, &Spec),
    query: &str,
    config: &TableConfig,
) -> RunResult<()> {
    let (shadow, is_atomic) =
        (lock.live().sibling(&spec.shadow), session.engine.swap() == Swap::Transaction);
    let tries_a_rename = tries_a_rename(session, lock, work, spec);
    let first = if tries_a_rename { shadow.sibling(&spec.stage) } else { shadow.clone() };
    session.transaction_if(is_atomic, "begin", |session| {
        Ok(session.engine.create_empty(session, &first, query, config)?)
    })?;
    if tries_a_rename {
        session.rename(&first, &shadow).map_err(|error| match error.fault {
            Fault::User if error.hint.is_none() => RunError::from(error).map(|error| {
                error
                    .during("tables cannot be renamed here, so there could be no swap")
                    .hint("use --in-place or --via-dbt")
            }),
            _ => error.into(),
        })?;
    }
    Ok(())
}

/// Changes the shadow's rows, and keeps the ledger's count of them exact. `intent` is recorded first,
/// so that a resume knows what may be half done; `change` returns the events that say it is done.
pub fn amend<'a>(
    session: &mut Session<'a>,
    lock: &TableLock,
    intent: &[Event],
    mut change: impl FnMut(&mut Session<'a>) -> RunResult<Vec<Event>>,
) -> RunResult<()> {
    let run = lock.run()?;
    let shadow = lock.live().sibling(&run.spec.shadow);
    Journal::around(session, session.commits_with_ledger(), |session, journal| {
        if !run.shadow.is_miscounted {
            require_count(&shadow, run.shadow.rows, session.count(&shadow, "true")?)?;
        }
        journal.write(session, &lock.ledger, intent)?;
        let mut events = change(session)?;
        events.push(Event::Recounted { rows: session.count(&shadow, "true")? });
        journal.write(session, &lock.ledger, &events)
    })
}

/// Gives the shadow its indexes, and the live table's comments and the like.
pub fn prepare(session: &mut Session, lock: &TableLock, config: &TableConfig) -> RunResult<()> {
    let (live, shadow) = (lock.live(), lock.live().sibling(lock.run()?.spec.shadow));
    let left_out =
        session.engine.prepare(session, lock.table.exists().then_some(live), &shadow, config);
    let left_out = left_out.map_err(|error| {
        RunError::from(error).map(|error| {
            error.during(format!(
                "{shadow} cannot be given the indexes, constraints or grants of {live}"
            ))
        })
    })?;
    left_out.iter().for_each(|remark| session.env.warn(remark));
    Ok(())
}

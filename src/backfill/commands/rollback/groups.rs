//! What a rollback means for the tables and views that went live together with its own.

use super::candidate::RollbackCandidate;
use super::undone::Undone;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Run, RunKind, Table, ViewRecord};
use crate::backfill::plan::resume;
use crate::backfill::session::Session;

/// A later run counts even if it was rolled back.
fn was_published_since(table: &Table, run: &Run) -> bool {
    let mut later = table.history.runs.iter().filter(|later| later.number > run.number);
    later.any(|later| later.is_published() && later.spec.kind != RunKind::Rollback)
}

/// Adds the views of each publish that is taken back whole, and warns of those that are not.
pub fn look_at_groups(
    session: &mut Session,
    tables: &[RollbackCandidate],
    undone: &mut Undone,
) -> RunResult<Vec<String>> {
    let (mut warnings, mut seen) = (Vec::new(), Vec::new());
    let is_undone = |table: &Table| undone.runs.iter().any(|run| run.live == table.live);
    for candidate in tables.iter().filter(|candidate| is_undone(&candidate.table)) {
        let Some(run) =
            candidate.last_published().filter(|run| !seen.contains(&run.published_at()))
        else {
            continue;
        };
        seen.push(run.published_at());
        let (mut views, mut staying, mut is_whole) = (Vec::new(), Vec::new(), true);
        for member in resume::group_of(session, &candidate.table, run)? {
            let Some(own) =
                member.history.runs.iter().rfind(|own| own.published_at() == run.published_at())
            else {
                continue;
            };
            views.extend(own.views.iter().map(|view| ViewRecord {
                view: view.view.clone(),
                old: view.new.clone(),
                new: view.old.clone(),
            }));
            let can_go_back = own.old.is_some() || own.was_old_dropped;
            if !can_go_back || own.was_rolled_back {
                continue;
            }
            is_whole &= is_undone(&member);
            let label = session.env.label_of(&member.live);
            if was_published_since(&member, own) {
                warnings.push(format!(
                    "{label} has had another run since it went live with {model}, so it cannot go back as far and may then disagree with it; `{}` builds it anew",
                    session.env.command(["backfill", &label]),
                    model = candidate.model,
                ));
            } else if !is_undone(&member) {
                staying.push(label);
            }
        }
        if is_whole {
            let new = views.iter().filter(|record| record.new.is_none());
            warnings.extend(new.map(|record| {
                format!("the view {} came with the swap, so it is dropped", record.view)
            }));
            undone.views.extend(views);
        } else if !staying.is_empty() {
            let words = ["rollback"].into_iter().chain(staying.iter().map(String::as_str));
            warnings.push(format!(
                "{} went live together with {}, which will keep the new rows and may then disagree with it; `{}` takes those back too",
                candidate.model,
                staying.join(", "),
                session.env.command(words)
            ));
        }
    }
    Ok(warnings)
}

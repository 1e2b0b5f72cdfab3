//! What an audit did not run lowers the verdict of that model, and of all that descends from it.
//! So do later runs that go wrong, for their own model.

use super::subjects::Subjects;
use super::{AuditFinding, AuditOutcome, LaterRuns, LeftOut};
use crate::project::Manifest;
use crate::review::plan::{Plan, Status};

/// `findings` are those of the subjects, in their order. Each node that was left out whole gains one.
pub fn lower_verdicts(
    manifest: &Manifest,
    plan: &Plan,
    subjects: &Subjects,
    findings: &mut Vec<AuditFinding>,
) {
    let mut ids: Vec<&str> = subjects.list.iter().map(|it| it.change.id.as_str()).collect();
    for (subject, finding) in subjects.list.iter().zip(findings.iter_mut()) {
        finding.later_runs = subject.later_runs;
        let goes_wrong =
            matches!(subject.later_runs, Some(LaterRuns::Different | LaterRuns::Failed));
        if goes_wrong && matches!(finding.outcome, AuditOutcome::Same | AuditOutcome::NotCompared) {
            finding.outcome = AuditOutcome::Different;
        }
    }
    for (id, gap) in &subjects.gaps {
        if let LeftOut::Snapshot(name) | LeftOut::External(name) = gap {
            let status = plan.changes.iter().find(|it| it.id == *id).map(|it| it.status);
            ids.push(id);
            findings.push(AuditFinding {
                name: name.clone(),
                outcome: match status {
                    Some(Status::Added) => AuditOutcome::New,
                    _ => AuditOutcome::NotCompared,
                },
                is_changed: status != Some(Status::Affected),
                ..AuditFinding::default()
            });
        }
    }
    for (id, gap) in &subjects.gaps {
        let affected = manifest.with_descendants([*id]);
        for (other, finding) in ids.iter().zip(findings.iter_mut()) {
            if affected.contains(other) && !finding.not_run.contains(gap) {
                finding.not_run.push(gap.clone());
                if finding.outcome == AuditOutcome::Same {
                    finding.outcome = AuditOutcome::NotCompared;
                }
            }
        }
    }
}

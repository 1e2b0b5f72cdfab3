//! `check --repair`: the days that have drifted, as one backfill in place.

use std::collections::BTreeMap;

use super::finding::CheckFinding;
use crate::backfill::plan::Options;
use crate::backfill::selected::Selected;
use crate::project::Manifest;
use crate::window::{Span, Window, join};

pub struct Repair<'a> {
    /// The tables that have drifted, and the selected models that descend from them.
    pub selected: Selected<'a>,
    pub options: Options,
}

impl<'a> Repair<'a> {
    /// None if there is no drift that a repair can fix.
    pub fn of(
        manifest: &'a Manifest,
        selected: &Selected<'a>,
        findings: &[CheckFinding],
        options: Options,
    ) -> Option<Self> {
        let repairable =
            findings.iter().filter(|it| it.needs_repair() && it.unrepairable.is_none());
        let only: BTreeMap<_, _> = repairable.map(|it| (it.id.clone(), stretches(it))).collect();
        if only.is_empty() {
            return None;
        }
        let roots = selected.nodes.iter().map(|node| node.unique_id.as_str());
        let roots: Vec<&str> = roots.filter(|id| only.contains_key(*id)).collect();
        let mut reached = manifest.with_descendants(roots.iter().copied());
        // What cannot be fixed would be built again from input that is gone, or in other columns.
        for finding in findings.iter().filter(|it| it.unrepairable.is_some()) {
            reached.remove(finding.id.as_str());
        }
        // A selected view would get its present SQL, which is no part of a repair.
        let selected = selected.narrowed(
            |node| reached.contains(node.unique_id.as_str()) && node.materialized() != "view",
            &roots,
        );
        Some(Repair { selected, options: Options { in_place: true, only, ..options } })
    }

    /// Call it once the backfill has been published.
    pub fn mark_as_done(&self, findings: &mut [CheckFinding]) {
        for finding in findings {
            finding.is_repaired = self.options.only.contains_key(&finding.id);
        }
    }
}

fn stretches(finding: &CheckFinding) -> Vec<Span> {
    let days = join(finding.days().into_iter().map(Window::day)).into_iter().map(Span::from);
    days.chain(finding.has_undated_drift().then_some(Span::UNDATED)).collect()
}

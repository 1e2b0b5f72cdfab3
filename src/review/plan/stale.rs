//! The commands that rebuild history that a change has made stale.

use std::collections::HashSet;

use super::Change;
use super::side::Side;
use crate::project::{Node, Project};
use crate::render::style::{Chunk, Style};
use crate::sql::shell_word;

const NEEDS_A_START: &str = " --from DATE";

/// None unless the model's table keeps rows from earlier runs.
pub fn own_command(now: &Side, node: &Node) -> Option<String> {
    if node.resource_type != "model" || node.is_python() || node.materialized().ends_with("view") {
        return None;
    }
    let reads_a_window = || {
        let zone = now.project.zone(node).ok()?;
        let sample = Chunk::sample(now.renderer.clock.today(&zone), zone, Some(node.relation()));
        Style::detect(now.renderer, node, &sample, None).ok()?
    };
    let is_windowed = node.materialized() == "append_diff"
        || node.is_microbatch()
        || (now.may_read_vars(node) && reads_a_window().is_some());
    let from = if is_windowed && node.setting("begin").is_null() { NEEDS_A_START } else { "" };
    (is_windowed || node.materialized() == "incremental")
        .then(|| format!("backstitch backfill {}{from}", shell_word(&node.label())))
}

/// One backfill of all the stale tables. It starts at the first changed models that they are built from,
/// so that no table between is left with old rows.
pub fn one_command(project: &Project, changes: &[Change]) -> Option<String> {
    let built = changes.iter().filter(|change| change.builds());
    let models: Vec<(&Change, &Node)> = built
        .filter_map(|change| Some((change, project.manifest.nodes.get(&change.id)?)))
        .filter(|(_, node)| node.resource_type == "model")
        .collect();
    let stale = models.iter().filter(|(change, _)| change.backfill.is_some());
    let inputs = project.manifest.ancestors(stale.map(|(change, _)| change.id.as_str()));
    let is_needed =
        |change: &Change| change.backfill.is_some() || inputs.contains(change.id.as_str());
    let needed: HashSet<&str> = models
        .iter()
        .filter(|(change, _)| is_needed(change))
        .map(|(change, _)| change.id.as_str())
        .collect();
    let later = project.manifest.descendants(needed.iter().copied());
    let mut firsts: Vec<&(&Change, &Node)> = models
        .iter()
        .filter(|(change, _)| is_needed(change) && !later.contains(change.id.as_str()))
        .collect();
    firsts.sort_by_key(|(change, _)| &change.name);
    let words: Vec<String> =
        firsts.iter().map(|(_, node)| shell_word(&format!("{}+", node.label()))).collect();
    let mut commands = firsts.iter().filter_map(|(change, _)| change.backfill.as_deref());
    let from =
        if commands.any(|command| command.ends_with(NEEDS_A_START)) { NEEDS_A_START } else { "" };
    (!words.is_empty()).then(|| format!("backstitch backfill {}{from}", words.join(" ")))
}

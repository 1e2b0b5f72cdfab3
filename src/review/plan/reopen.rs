//! History that the ledger shows to be stale though the state does not: after a rollback, or a run of other code.

use std::collections::HashMap;

use jiff::Timestamp;

use super::change::Backfills;
use super::follow::Follower;
use super::history::{Build, Outstanding, Written};
use super::trace::{Builds, OwnChange, Traces};
use crate::analysis::{Change as Impact, ColumnChange};
use crate::project::{Node, Project};
use crate::review::hooks::has_word;
use crate::review::is_stamp_of;

/// How many of a table's builds are remembered.
const MOST_KEPT: usize = 10;

/// Moves what has been rolled back from `backfilled` to `starts`.
pub fn after_rollbacks(
    backfilled: &mut Backfills,
    builds: &Builds,
    starts: &mut HashMap<String, OwnChange>,
) {
    for (id, changes) in backfilled {
        let is_undone = |change: &mut Outstanding| {
            let mut own = builds.get(id).into_iter().flatten();
            own.any(|build| build.was_rolled_back && build.published == change.since)
        };
        for undone in changes.extract_if(.., is_undone) {
            starts.entry(id.clone()).or_default().reopened.push(undone);
        }
    }
}

/// Adds to `starts` what was written since the state was `saved`, by code that is neither the state's nor today's.
pub fn after_other_code(
    follower: &Follower,
    (before, saved): (&Project, Timestamp),
    builds: &Builds,
    starts: &mut HashMap<String, OwnChange>,
) {
    let project = follower.now.project;
    let with_history = project.manifest.models().filter(|node| super::nodes::holds_history(node));
    for node in with_history {
        let (id, old) = (&node.unique_id, before.manifest.nodes.get(&node.unique_id));
        let pending = starts.get(id).and_then(|start| start.earlier.clone());
        let is_of_other_code = |build: &&Build| {
            build.moment >= saved
                && !build.was_rolled_back
                && !build.stamp.is_empty()
                && !pending.as_ref().is_some_and(|it| it.stamps.contains(&build.stamp))
                && !is_stamp_of(project, node, &build.stamp)
                && !old.is_some_and(|old| is_stamp_of(before, old, &build.stamp))
        };
        for build in builds.get(id).into_iter().flatten().filter(is_of_other_code) {
            let stale = Outstanding::new(written_by(follower, node, build), build.published);
            starts.entry(id.clone()).or_default().reopened.push(stale);
        }
    }
}

/// All rows, unless it wrote only columns that the table and today's SQL both have.
fn written_by(follower: &Follower, node: &Node, build: &Build) -> Impact {
    let Written::Columns { names, .. } = &build.wrote else { return Impact::Rows };
    let sql = follower.now.renders(node).and_then(|mut all| all.pop()).unwrap_or_default().sql;
    let live = follower.catalog.columns(&node.relation()).unwrap_or_default();
    let is_there = |name: &String| {
        has_word(&sql, name) && live.iter().any(|it| it.name.to_lowercase() == *name)
    };
    match names.iter().all(is_there) {
        true => {
            Impact::Columns(names.iter().map(|it| (it.clone(), ColumnChange::Redefined)).collect())
        }
        false => Impact::Rows,
    }
}

/// Adds what this plan has found to be made up for.
pub fn remember(backfilled: &mut Backfills, traces: &Traces, builds: &Builds) {
    for (id, traced) in traces {
        let own = builds.get(*id).map_or(&[][..], Vec::as_slice);
        for (impact, published) in &traced.settled.done {
            if own.iter().any(|build| build.published == *published) {
                let all = backfilled.entry((*id).to_owned()).or_default();
                all.push(Outstanding::new(impact.clone(), *published));
                all.drain(..all.len().saturating_sub(MOST_KEPT));
            }
        }
    }
}

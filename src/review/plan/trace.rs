//! Follows new changes and those that are still pending down the graph, and takes off what builds have made up for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::follow::{ChangedInputs, Follower};
use super::history::{self, Build, Outstanding, Settled, Written};
use super::nodes;
use crate::analysis::{Change as Impact, ColumnChange};
use crate::project::Node;
use crate::review::{code_stamp, is_stamp_of};

/// What is known of a node before its parents are looked at.
#[derive(Default)]
pub struct OwnChange {
    /// What the state has kept.
    pub earlier: Option<Outstanding>,
    /// What the ledger shows to have been undone since.
    pub reopened: Vec<Outstanding>,
    /// What its own code changes in this plan.
    pub own: Option<Outstanding>,
    /// It is new and its table is not there, so it has no history that could be stale.
    pub is_unbuilt: bool,
}

impl OwnChange {
    pub fn is_a_change(&self) -> bool {
        self.own.is_some() || self.earlier.is_some() || !self.reopened.is_empty()
    }
}

#[derive(Default)]
pub struct Traced {
    pub settled: Settled,
    /// A parent is still to change, and it reads none of what will.
    pub is_spared: bool,
    pub missing_columns: BTreeSet<String>,
}

impl Traced {
    pub fn impact(&self) -> Impact {
        self.settled.left.as_ref().map_or(Impact::NOTHING, |left| left.impact.clone())
    }
}

/// By unique id.
pub type Builds = BTreeMap<String, Vec<Build>>;
pub type Traces<'a> = HashMap<&'a str, Traced>;

pub struct Tracer<'a> {
    pub follower: Follower<'a>,
    pub builds: Builds,
}

impl<'a> Tracer<'a> {
    /// `nodes` come parents first, and hold all that descends from one of `starts`.
    pub fn trace(&self, nodes: &[&'a Node], mut starts: HashMap<String, OwnChange>) -> Traces<'a> {
        let (mut traces, mut unsettled) = (Traces::new(), BTreeSet::new());
        for node in nodes.iter().filter(|node| node.materialized() != "ephemeral") {
            let inputs = self.follower.inputs(node);
            let follows_a_change = inputs.iter().any(|input| unsettled.contains(&input.unique_id));
            let parents =
                inputs.into_iter().filter_map(|it| Some((it, traces.get(&*it.unique_id)?)));
            let start = starts.remove(&node.unique_id).unwrap_or_default();
            let is_own = start.is_a_change() || start.is_unbuilt;
            let mut traced = self.one(node, start, &parents.collect::<Vec<_>>());
            let Settled { left, done } = &traced.settled;
            traced.is_spared = follows_a_change && !is_own && left.is_none() && done.is_empty();
            if follows_a_change || !traced.impact().is_nothing() {
                unsettled.insert(&node.unique_id);
            }
            traces.insert(&node.unique_id, traced);
        }
        traces
    }

    fn one(&self, node: &'a Node, start: OwnChange, parents: &[(&'a Node, &Traced)]) -> Traced {
        let project = self.follower.now.project;
        let stamps = start.earlier.as_ref().map(|it| it.stamps.clone()).unwrap_or_default();
        let inherit = |inputs: &ChangedInputs, since| {
            let impact = self.follower.follow(node, &Impact::NOTHING, inputs);
            Outstanding { stamps: stamps.clone(), ..Outstanding::new(impact, since) }
        };

        let left = parents.iter().filter_map(|(node, it)| Some((*node, it.settled.left.as_ref()?)));
        let left: Vec<_> = left.filter(|(_, left)| !left.impact.is_nothing()).collect();
        let to_come: ChangedInputs =
            left.iter().map(|(node, it)| (*node, it.impact.clone())).collect();
        let blocked = left.iter().map(|(_, it)| it.since).max().map(|at| inherit(&to_come, at));

        let mut done = BTreeMap::<Timestamp, ChangedInputs>::new();
        for (parent, traced) in parents {
            for (impact, at) in &traced.settled.done {
                done.entry(*at).or_default().push((parent, impact.clone()));
            }
        }
        let mut inherited: Vec<_> = done.iter().map(|(at, inputs)| inherit(inputs, *at)).collect();
        inherited.retain(|one| !one.impact.is_nothing());

        let own = start.own.map(|own| Outstanding {
            impact: self.follower.follow(node, &own.impact, &Vec::new()),
            ..own
        });
        let mut owed: Vec<_> = start.earlier.into_iter().chain(start.reopened).chain(own).collect();
        let passes_on = start.is_unbuilt || nodes::follows_its_parents(node.materialized());
        let passed = if passes_on { std::mem::take(&mut inherited) } else { Vec::new() };
        owed.extend(inherited);

        let is_todays_code = |stamp: &str| is_stamp_of(project, node, stamp);
        let mut settled = history::settle(&owed, blocked, &self.builds_of(node), is_todays_code);
        settled.done.extend(passed.into_iter().map(|one| (one.impact, one.since)));
        self.take_off_dropped_columns(node, &mut settled);
        let all_changed = done.into_values().flatten().chain(to_come).collect();
        let missing_columns = self.follower.missing_columns(node, &all_changed);
        Traced { settled, is_spared: false, missing_columns }
    }

    /// A view has no ledger of its own, but goes live with the tables that are built over it.
    fn builds_of(&self, node: &Node) -> Vec<Build> {
        let project = self.follower.now.project;
        let mut builds = self.builds.get(&node.unique_id).cloned().unwrap_or_default();
        if node.materialized() != "view" {
            return builds;
        }
        let key = |relation: &_| nodes::relation_key(self.follower.now.dialect(), relation);
        let has_it =
            |build: &&Build| build.views.iter().any(|view| key(view) == key(&node.relation()));
        let times: BTreeSet<_> =
            self.builds.values().flatten().filter(has_it).map(|it| it.published).collect();
        let readers = times.first().map(|_| project.manifest.descendants([&*node.unique_id]));
        for table in readers.iter().flatten().filter_map(|id| project.manifest.nodes.get(*id)) {
            let with_it = self.builds.get(&table.unique_id).into_iter().flatten();
            for build in with_it.filter(|build| times.contains(&build.published)) {
                let is_todays = is_stamp_of(project, table, &build.stamp);
                let stamp = if is_todays { code_stamp(project, node) } else { String::new() };
                builds.push(Build { stamp, wrote: Written::AllRows, ..build.clone() });
            }
        }
        builds.sort_by_key(|build| build.published);
        builds
    }

    /// dbt drops a removed column by itself if `on_schema_change` lets it.
    fn take_off_dropped_columns(&self, node: &Node, settled: &mut Settled) {
        let is_a_table =
            nodes::relation(node).is_some() && !nodes::follows_its_parents(node.materialized());
        let Some(left) = settled.left.as_mut().filter(|it| is_a_table && it.impact != Impact::Rows)
        else {
            return;
        };
        let is_dropped = |name: &str, change| {
            change == ColumnChange::Removed
                && (self.follower.catalog.columns(&node.relation())).is_some_and(|live| {
                    live.iter().all(|column| column.name.to_lowercase() != name)
                })
        };
        let dropped = history::only(&left.impact, is_dropped);
        if !dropped.is_nothing() {
            left.impact = history::only(&left.impact, |name, change| !is_dropped(name, change));
            settled.done.push((dropped, left.since));
            settled.left.take_if(|left| left.is_nothing());
        }
    }
}

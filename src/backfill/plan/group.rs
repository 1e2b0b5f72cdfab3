//! From the selected nodes to the tables and views of one run, parents first. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use crate::backfill::ledger::Group;
use crate::backfill::model::require_table_model;
use crate::project::{Manifest, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Table,
    /// A selected view: its new SQL is published with the tables.
    View,
    /// A view that was not selected, through which one member reads another.
    ViewBetween,
}

#[derive(Debug, Clone)]
pub struct Member<'a> {
    pub node: &'a Node,
    pub role: Role,
    /// A selector names it outright.
    pub is_named: bool,
    /// The members that its SQL names, directly or through ephemeral models.
    pub reads: Vec<usize>,
    /// The tables of the run that it is built from, through any views.
    pub parents: BTreeSet<usize>,
}

#[derive(Debug, Clone, Serialize)]
pub struct LeftAlone {
    pub model: String,
    pub reason: String,
}

#[derive(Debug, Clone, Default)]
pub struct GroupGraph<'a> {
    pub members: Vec<Member<'a>>,
    pub left_alone: Vec<LeftAlone>,
    group: Option<Group>,
}

/// Why a selected node is not rebuilt. `is_named` says that a selector names it outright.
pub fn reason_to_leave(node: &Node, is_named: bool) -> Option<String> {
    match node.materialized() {
        _ if node.resource_type != "model" => Some(format!("it is a {}", node.resource_type)),
        _ if node.is_python() => Some("it is a Python model".into()),
        "view" => None,
        kind if require_table_model(node).is_err() => Some(format!("it is materialized as {kind}")),
        _ if node.setting("full_refresh") == false && !is_named => {
            Some("it has `full_refresh: false`; name it to rebuild it".into())
        }
        _ => None,
    }
}

impl<'a> GroupGraph<'a> {
    pub fn new(
        manifest: &'a Manifest,
        selected: &[&'a Node],
        is_named: impl Fn(&Node) -> bool,
    ) -> Self {
        let mut graph = GroupGraph::default();
        let mut roles = HashMap::new();
        for node in selected.iter().filter(|node| node.materialized() != "ephemeral") {
            match reason_to_leave(node, is_named(node)) {
                Some(reason) => graph.left_alone.push(LeftAlone { model: node.label(), reason }),
                None => {
                    let role = if node.materialized() == "view" { Role::View } else { Role::Table };
                    roles.insert(&*node.unique_id, role);
                }
            }
        }
        let mut walk = Walk { manifest, roles, seen: HashMap::new(), members: Vec::new() };
        for node in selected {
            if walk.roles.contains_key(&*node.unique_id) {
                walk.visit(node);
            }
        }
        graph.members = walk.members;
        graph.members.iter_mut().for_each(|member| member.is_named = is_named(member.node));
        graph.group = Group::of(graph.tables().map(|(_, member)| member.node.relation()).collect());
        graph
    }

    pub fn tables(&self) -> impl Iterator<Item = (usize, &Member<'a>)> {
        self.members.iter().enumerate().filter(|(_, member)| member.role == Role::Table)
    }

    /// Whether the member at `at` does so with no table of the run between.
    pub fn reads_a_selected_view(&self, at: usize) -> bool {
        self.members[at].reads.iter().any(|read| match self.members[*read].role {
            Role::View => true,
            Role::ViewBetween => self.reads_a_selected_view(*read),
            Role::Table => false,
        })
    }

    pub fn is_one_table(&self) -> bool {
        self.members.len() == 1
    }

    /// What the ledger of the table at `at` records of the others. `first` is the first table that has work.
    pub fn group(&self, at: usize, first: usize) -> Option<Group> {
        Some(self.group.as_ref()?.for_member(self.members[first].node.relation(), at == first))
    }

    /// The members in waves: each reads only those of earlier waves.
    pub fn waves(&self) -> Vec<Vec<usize>> {
        let (mut depths, mut waves) = (Vec::<usize>::new(), Vec::<Vec<usize>>::new());
        for (at, member) in self.members.iter().enumerate() {
            let depth = member.reads.iter().map(|read| depths[*read] + 1).max().unwrap_or(0);
            depths.push(depth);
            waves.resize(waves.len().max(depth + 1), Vec::new());
            waves[depth].push(at);
        }
        waves
    }

    /// The tables downstream of the run that it does not rebuild, and those of its own that read one of them.
    pub fn stale(&self, manifest: &Manifest) -> Vec<String> {
        let own: HashSet<&str> =
            self.members.iter().map(|member| &*member.node.unique_id).collect();
        let node = |id: &&str| manifest.nodes.get(*id);
        let mut stale = manifest.descendants(own.iter().copied());
        stale.retain(|id| !own.contains(id) && !node(id).is_some_and(is_see_through));
        let stale = manifest.with_descendants(stale);
        let tables = stale
            .iter()
            .filter_map(node)
            .filter(|node| node.resource_type == "model" && !is_see_through(node));
        tables.map(|node| node.label()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// Whether reading it gives what its SQL gives, now or at its next refresh.
fn is_see_through(node: &Node) -> bool {
    node.resource_type == "model"
        && matches!(
            node.materialized(),
            "view" | "ephemeral" | "materialized_view" | "dynamic_table"
        )
}

struct Walk<'a> {
    manifest: &'a Manifest,
    roles: HashMap<&'a str, Role>,
    /// For each node, the members that reading it means reading.
    seen: HashMap<&'a str, Vec<usize>>,
    members: Vec<Member<'a>>,
}

impl<'a> Walk<'a> {
    /// Adds `node` after all that it reads. The selection comes parents first, so this goes no deeper than a chain of views.
    fn visit(&mut self, node: &'a Node) -> Vec<usize> {
        if let Some(known) = self.seen.get(&*node.unique_id) {
            return known.clone();
        }
        let selected = self.roles.get(&*node.unique_id).copied();
        let mut reads = Vec::new();
        if selected.is_some() || is_see_through(node) {
            for parent in node.depends_on.nodes.iter().filter_map(|id| self.manifest.get(id)) {
                reads.extend(self.visit(parent));
            }
        }
        reads.sort_unstable();
        reads.dedup();
        let is_between = node.materialized() != "ephemeral" && !reads.is_empty();
        if let Some(role) = selected.or(is_between.then_some(Role::ViewBetween)) {
            let tables_of = |at: &usize| match self.members[*at].role {
                Role::Table => BTreeSet::from([*at]),
                _ => self.members[*at].parents.clone(),
            };
            let parents = reads.iter().flat_map(tables_of).collect();
            self.members.push(Member { node, role, is_named: false, reads, parents });
            reads = vec![self.members.len() - 1];
        }
        self.seen.insert(&node.unique_id, reads.clone());
        reads
    }
}

//! All that a selector can name, and the edges between them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::method::SelectableNode;
use super::term::{ALL_GENERATIONS, Term};
use crate::error::{Error, Result};
use crate::project::{Manifest, Node};

/// Exposures, metrics and the like. They are never built, but `+` and `@` go through them.
pub fn other_resources(manifest: &Manifest) -> Result<Vec<Node>> {
    let Manifest { exposures, functions, metrics, semantic_models, saved_queries, .. } = manifest;
    let mut all = Vec::new();
    for raw in [exposures, functions, metrics, semantic_models, saved_queries].into_iter().flatten()
    {
        let found: HashMap<String, Node> = serde_json::from_str(raw.get()).map_err(|cause| {
            Error::failed("the manifest's exposures and metrics could not be read")
                .note(cause.to_string())
                .hint("`dbt parse` writes a new manifest")
        })?;
        all.extend(found.into_values());
    }
    Ok(all)
}

/// Nodes are known by their index in `candidates`, which is sorted by id.
pub struct NodeGraph<'m> {
    pub candidates: Vec<SelectableNode<'m>>,
    parents: Vec<Vec<usize>>,
    children: Vec<Vec<usize>>,
}

impl<'m> NodeGraph<'m> {
    pub fn new(manifest: &'m Manifest, others: &'m [Node]) -> Self {
        let nodes = manifest.nodes.values().chain(manifest.sources.values()).chain(others);
        let mut candidates: Vec<_> = nodes.map(SelectableNode::alone).collect();
        candidates.sort_by_key(|candidate| &candidate.node.unique_id);
        mark_packages(&mut candidates, manifest.metadata.project_name.as_deref());

        let ids = candidates.iter().map(|candidate| &candidate.node.unique_id);
        let indexes: HashMap<_, _> = ids.zip(0..).collect();
        let mut parents = vec![Vec::new(); candidates.len()];
        let mut children = parents.clone();
        for (at, candidate) in candidates.iter().enumerate() {
            for &parent in candidate.node.depends_on.nodes.iter().filter_map(|id| indexes.get(id)) {
                parents[at].push(parent);
                children[parent].push(at);
            }
        }
        NodeGraph { candidates, parents, children }
    }

    pub fn node(&self, at: usize) -> &'m Node {
        self.candidates[at].node
    }

    /// What the term's method matches, with the relatives that it asks for.
    pub fn select(&self, term: &Term) -> HashSet<usize> {
        let indexes = 0..self.candidates.len();
        let named = indexes.filter(|at| term.method.matches(&self.candidates[*at])).collect();
        if term.childrens_parents {
            let descendants = walk(&self.children, &named, ALL_GENERATIONS);
            return walk(&self.parents, &descendants, ALL_GENERATIONS);
        }
        &walk(&self.parents, &named, term.parents) | &walk(&self.children, &named, term.children)
    }

    pub fn parents_first(&self) -> Vec<usize> {
        let mut waits_for: Vec<_> = self.parents.iter().map(Vec::len).collect();
        let mut ready: BTreeSet<_> =
            (0..waits_for.len()).filter(|at| waits_for[*at] == 0).collect();
        let mut order = Vec::new();
        while let Some(at) = ready.pop_first() {
            order.push(at);
            for &child in &self.children[at] {
                waits_for[child] -= 1;
                if waits_for[child] == 0 {
                    ready.insert(child);
                }
            }
        }
        // `dbt parse` lets a cycle through, and its nodes must not vanish from a selection.
        order.extend((0..waits_for.len()).filter(|at| waits_for[*at] > 0));
        order
    }
}

/// dbt looks for a `path:` in the root project, so a package's node has only the paths found there.
fn mark_packages(candidates: &mut [SelectableNode], root: Option<&str>) {
    let Some(root) = root else { return };
    let (own, packaged): (Vec<_>, Vec<_>) =
        candidates.iter_mut().partition(|candidate| candidate.node.package_name == root);
    let in_root: HashSet<_> = own.iter().flat_map(|candidate| &candidate.paths).collect();
    for candidate in packaged {
        candidate.is_in_root = false;
        candidate.paths.retain(|path| in_root.contains(path));
    }
}

/// `start`, and all within `depth` steps of it.
fn walk(edges: &[Vec<usize>], start: &HashSet<usize>, depth: usize) -> HashSet<usize> {
    let (mut seen, mut frontier) = (start.clone(), Vec::from_iter(start.iter().copied()));
    for _ in 0..depth {
        let next = frontier.iter().flat_map(|at| &edges[*at]).copied();
        frontier = next.filter(|at| seen.insert(*at)).collect();
        if frontier.is_empty() {
            break;
        }
    }
    seen
}

//! dbt's node selection: which nodes `--select` and `--exclude` mean.

mod graph;
mod method;
mod term;

use std::collections::HashSet;

use self::graph::NodeGraph;
use self::method::{Method, SelectableNode};
use self::term::{Term, unsupported};
use crate::error::{Error, Result, nearest};
use crate::project::{Manifest, Node};

/// What `--select` names, less what `--exclude` names.
pub struct Selection {
    select: Union,
    exclude: Union,
}

/// Spaces join, and commas intersect.
type Union = Vec<Vec<Term>>;

/// Ordered so that `min` is "and", and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Membership {
    No,
    Unknown,
    Yes,
}

impl Selection {
    pub fn parse(select: &[String], exclude: &[String]) -> Result<Self> {
        let union = |arguments: &[String]| -> Result<Union> {
            // An unset shell variable must not select everything.
            if arguments.iter().any(|argument| argument.trim().is_empty()) {
                return Err(unsupported(""));
            }
            let words = arguments.iter().flat_map(|argument| argument.split_whitespace());
            words.map(|word| word.split(',').map(Term::parse).collect()).collect()
        };
        Ok(Selection { select: union(select)?, exclude: union(exclude)? })
    }

    pub fn is_everything(&self) -> bool {
        self.select.is_empty() && self.exclude.is_empty()
    }

    /// The selected models, seeds and snapshots: parents first, and otherwise by id.
    pub fn nodes<'m>(&self, manifest: &'m Manifest) -> Result<Vec<&'m Node>> {
        let others = graph::other_resources(manifest)?;
        let graph = NodeGraph::new(manifest, &others);
        let selected = self.resolve(&graph, &[])?;
        let ordered = graph.parents_first().into_iter().filter(|at| selected.contains(at));
        let nodes = ordered.filter_map(|at| manifest.nodes.get(&graph.node(at).unique_id));
        let is_built = |node: &&Node| matches!(&*node.resource_type, "model" | "seed" | "snapshot");
        Ok(nodes.filter(is_built).collect())
    }

    /// The selected models. `gone` holds models that no longer exist, which may still be named.
    pub fn models<'m>(&self, manifest: &'m Manifest, gone: &[&Node]) -> Result<Vec<&'m Node>> {
        if self.is_everything() {
            return Ok(manifest.models().collect());
        }
        let others = graph::other_resources(manifest)?;
        let graph = NodeGraph::new(manifest, &others);
        let selected = self.resolve(&graph, gone)?;
        let ids: HashSet<_> = selected.iter().map(|at| &graph.node(*at).unique_id).collect();
        Ok(manifest.models().filter(|model| ids.contains(&model.unique_id)).collect())
    }

    /// Whether a term names this very node, by its name or its file.
    pub fn names_outright(&self, node: &Node) -> bool {
        self.select.iter().flatten().any(|term| term.method.names_outright(node))
    }

    /// Whether a term names this very node, and none of its relatives.
    pub fn names_alone(&self, node: &Node) -> bool {
        let names_it = |term: &Term| !term.has_relatives() && term.method.names_outright(node);
        self.select.iter().flatten().any(names_it)
    }

    /// Whether a model that is gone would surely be selected. Its config and edges went with it.
    pub fn surely_holds(&self, gone: &Node) -> bool {
        let gone = SelectableNode::alone(gone);
        let of_term = |term: &Term| match term.method.matches(&gone) {
            true => Membership::Yes,
            false if term.method.reads_config() || term.has_relatives() => Membership::Unknown,
            false => Membership::No,
        };
        let of_union = |union: &Union| {
            let verdicts = union.iter().filter_map(|terms| terms.iter().map(of_term).min());
            verdicts.max()
        };
        of_union(&self.select).unwrap_or(Membership::Yes) == Membership::Yes
            && of_union(&self.exclude).unwrap_or(Membership::No) == Membership::No
    }

    /// The indexes in `graph` of all that is selected.
    fn resolve(&self, graph: &NodeGraph, gone: &[&Node]) -> Result<HashSet<usize>> {
        let gone: Vec<_> = gone.iter().map(|node| SelectableNode::alone(node)).collect();
        let of_term = |term: &Term, must_match: bool| {
            let found = graph.select(term);
            let names_gone = || gone.iter().any(|node| term.method.matches(node));
            if must_match && found.is_empty() && !names_gone() {
                return Err(selects_nothing(term, graph));
            }
            Ok(found)
        };
        let of_union = |union: &Union, must_match: bool| -> Result<HashSet<usize>> {
            let mut all = HashSet::new();
            for terms in union {
                let each = terms.iter().map(|term| of_term(term, must_match));
                let each = each.collect::<Result<Vec<_>>>()?;
                all.extend(each.into_iter().reduce(|a, b| &a & &b).unwrap_or_default());
            }
            Ok(all)
        };
        let selected = match self.select.is_empty() {
            true => (0..graph.candidates.len()).collect(),
            false => of_union(&self.select, true)?,
        };
        Ok(&selected - &of_union(&self.exclude, false)?)
    }
}

fn selects_nothing(term: &Term, graph: &NodeGraph) -> Error {
    let nodes = graph.candidates.iter().map(|candidate| candidate.node);
    let models = nodes.filter(|node| node.resource_type == "model");
    let near = match &term.method {
        Method::Fqn(name) => nearest(&name.text, models.map(|node| node.name.as_str())),
        _ => None,
    };
    Error::failed(format!("`{}` selects nothing", term.text)).hint(match near {
        Some(near) => format!("did you mean `{near}`?"),
        None => "`dbt ls --resource-type model` lists the enabled models".into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `m0` reads `m1`, which reads `m2`, and so on.
    fn chain(length: usize) -> Manifest {
        let model = |at: usize| {
            let (name, id) = (format!("m{at}"), format!("model.shop.m{at}"));
            let node = json!({
                "unique_id": id, "resource_type": "model", "package_name": "shop", "name": name,
                "fqn": ["shop", "marts", name],
                "original_file_path": format!("models/marts/{name}.sql"),
                "depends_on": {"nodes": [format!("model.shop.m{}", at + 1)]},
            });
            (id, node)
        };
        let nodes: serde_json::Map<_, _> = (0..length).map(model).collect();
        serde_json::from_str(&json!({ "nodes": nodes }).to_string()).expect("a manifest")
    }

    fn select(text: &str) -> Selection {
        Selection::parse(&[text.into()], &[]).expect("a selector")
    }

    #[test]
    fn parents_come_first_even_through_a_model_that_is_not_selected() {
        let manifest = chain(1000);
        let even: Vec<_> = (0..1000).step_by(2).map(|at| format!("m{at}")).collect();
        let nodes = select(&even.join(" ")).nodes(&manifest).expect("nodes");
        assert!(nodes.iter().map(|node| &node.name).eq(even.iter().rev()));
    }

    #[test]
    fn only_a_name_or_a_file_names_a_node_outright() {
        let manifest = chain(3);
        let node = &manifest.nodes["model.shop.m1"];
        for text in ["m1", "+m1+", "shop.marts.m1", "marts.m1", "m1.sql", "./models/marts/m1.sql"] {
            assert!(select(text).names_outright(node), "{text}");
        }
        for text in ["m2+", "m*", "marts", "models/marts", "package:shop", "file:m?.sql"] {
            assert!(!select(text).names_outright(node), "{text}");
        }
    }
}

//! dbt's common selectors: a name, `path:`, `tag:`, and `+` on either side.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};

use crate::error::{Error, Result, nearest};
use crate::project::{Manifest, Node};

/// What `--select` names, less what `--exclude` names.
pub struct Selection {
    select: Union,
    exclude: Union,
}

/// Spaces join, and commas intersect.
type Union = Vec<Vec<Term>>;

struct Term {
    text: String,
    method: Method,
    value: String,
    /// How many steps to go towards parents, and towards children.
    depths: [usize; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Name,
    Path,
    File,
    Tag,
}

/// Ordered so that `min` is "and", and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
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

    /// The selected models. `gone` holds models that no longer exist, which may still be named.
    pub fn models<'m>(&self, manifest: &'m Manifest, gone: &[&Node]) -> Result<Vec<&'m Node>> {
        let names_nothing = |term: &&Term| {
            !nodes(manifest).chain(gone.iter().copied()).any(|node| term.names(node))
        };
        if let Some(term) = self.select.iter().flatten().find(names_nothing) {
            let near = nearest(&term.value, manifest.models().map(|node| node.name.as_str()));
            return Err(Error::failed(format!("`{}` selects nothing", term.text)).hint(match near
                .filter(|_| term.method == Method::Name)
            {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`dbt ls --resource-type model` lists the enabled models".into(),
            }));
        }
        let graph = if self.is_everything() { Graph::default() } else { Graph::of(manifest) };
        let ids = |union: &Union| -> HashSet<&str> {
            let common = |terms: &Vec<Term>| {
                terms.iter().map(|term| graph.reach(manifest, term)).reduce(|a, b| &a & &b)
            };
            union.iter().filter_map(common).flatten().collect()
        };
        let (selected, excluded) = (ids(&self.select), ids(&self.exclude));
        let is_wanted =
            |id: &str| (self.select.is_empty() || selected.contains(id)) && !excluded.contains(id);
        Ok(manifest.models().filter(|model| is_wanted(&model.unique_id)).collect())
    }

    /// Whether a model that is gone would surely be selected. Its tags and its edges went with it.
    pub fn surely_holds(&self, gone: &Node) -> bool {
        let of_term = |term: &Term| match term.names(gone) {
            true => Verdict::Yes,
            false if term.method == Method::Tag || term.depths != [0, 0] => Verdict::Unknown,
            false => Verdict::No,
        };
        let of_union = |union: &Union| {
            let verdicts = union.iter().filter_map(|terms| terms.iter().map(of_term).min());
            verdicts.max()
        };
        of_union(&self.select).unwrap_or(Verdict::Yes) == Verdict::Yes
            && of_union(&self.exclude).unwrap_or(Verdict::No) == Verdict::No
    }
}

fn unsupported(text: &str) -> Error {
    Error::failed(format!("the selector `{text}` is not supported"))
        .hint("use a name, `path:` or `tag:`, with `+` on either side; `dbt ls` turns any other selector into names")
}

impl Term {
    fn parse(text: &str) -> Result<Self> {
        let depth = |digits: &str| match digits {
            "" => Some(usize::MAX),
            _ => digits.parse().ok(),
        };
        let before = text.split_once('+').and_then(|(steps, rest)| Some((depth(steps)?, rest)));
        let (up, rest) = before.unwrap_or((0, text));
        let after = rest.rsplit_once('+').and_then(|(rest, steps)| Some((depth(steps)?, rest)));
        let (down, rest) = after.unwrap_or((0, rest));
        let (method, value) = match rest.split_once(':') {
            Some(("path", value)) => (Method::Path, value),
            Some(("tag", value)) => (Method::Tag, value),
            Some(_) => return Err(unsupported(text)),
            None if rest.contains(['/', std::path::MAIN_SEPARATOR]) => (Method::Path, rest),
            None if [".sql", ".py", ".csv"].iter().any(|end| rest.ends_with(end)) => {
                (Method::File, rest)
            }
            None => (Method::Name, rest),
        };
        if value.is_empty() || value.starts_with('@') || value.contains(['*', '?', '[', ']']) {
            return Err(unsupported(text));
        }
        Ok(Term { text: text.into(), method, value: value.into(), depths: [up, down] })
    }

    fn names(&self, node: &Node) -> bool {
        let file = Path::new(&node.original_file_path);
        match self.method {
            Method::Name => node.resource_type != "source" && self.is_name_of(node),
            Method::Tag => node.tags.contains(&self.value),
            Method::File => file.file_name().is_some_and(|name| *name == *self.value),
            Method::Path => {
                let parts = Path::new(&self.value).components();
                let path: std::path::PathBuf =
                    parts.filter(|part| *part != Component::CurDir).collect();
                let is_described_there = || {
                    let node = node.json();
                    let patch = node["patch_path"].as_str().and_then(|at| at.split_once("://"));
                    patch.is_some_and(|(_, patch)| Path::new(patch) == path)
                };
                file.starts_with(&path) || (path.extension().is_some() && is_described_there())
            }
        }
    }

    /// A model's own name, or the start of its dotted path, with or without the package.
    fn is_name_of(&self, node: &Node) -> bool {
        let wanted: Vec<&str> = self.value.split('.').collect();
        let starts = |fqn: &[String]| {
            let parts = fqn.iter().flat_map(|part| part.split('.'));
            parts.take(wanted.len()).eq(wanted.iter().copied())
        };
        let label = node.label();
        [&node.name, &label, &label.replace(".v", "_v")].contains(&&self.value)
            || starts(&node.fqn)
            || starts(node.fqn.get(1..).unwrap_or_default())
    }
}

fn nodes(manifest: &Manifest) -> impl Iterator<Item = &Node> {
    manifest.nodes.values().chain(manifest.sources.values())
}

/// Each node's parents, and each node's children.
#[derive(Default)]
struct Graph<'m>([HashMap<&'m str, Vec<&'m str>>; 2]);

impl<'m> Graph<'m> {
    fn of(manifest: &'m Manifest) -> Self {
        let mut graph = Graph::default();
        for node in nodes(manifest) {
            for parent in &node.depends_on.nodes {
                graph.0[0].entry(&node.unique_id).or_default().push(parent);
                graph.0[1].entry(parent).or_default().push(&node.unique_id);
            }
        }
        graph
    }

    fn reach(&self, manifest: &'m Manifest, term: &Term) -> HashSet<&'m str> {
        let named: Vec<&str> =
            nodes(manifest).filter(|node| term.names(node)).map(|node| &*node.unique_id).collect();
        let walk = |(edges, depth): (&HashMap<&'m str, Vec<&'m str>>, usize)| {
            let (mut seen, mut edge) = (HashSet::<&str>::from_iter(named.clone()), named.clone());
            for _ in 0..depth {
                let next = edge.iter().filter_map(|id| edges.get(id)).flatten().copied();
                edge = next.filter(|id| seen.insert(id)).collect();
                if edge.is_empty() {
                    break;
                }
            }
            seen
        };
        self.0.iter().zip(term.depths).flat_map(walk).collect()
    }
}

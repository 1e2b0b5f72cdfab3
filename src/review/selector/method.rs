//! What each of dbt's selector methods matches.

use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use serde_json::Value as Json;

use crate::project::Node;

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

pub enum Method {
    Fqn(Name),
    Path(Wildcard),
    File(Wildcard),
    Tag(Wildcard),
    Group(Wildcard),
    Package(Wildcard),
    Source { package: Wildcard, source: Wildcard, table: Wildcard },
    Exposure { package: Wildcard, name: Wildcard },
    ResourceType(String),
    Config { keys: Vec<String>, value: String },
}

/// A node, with what the methods would otherwise work out for each term.
pub struct SelectableNode<'m> {
    pub node: &'m Node,
    dotted_path: String,
    pub is_in_root: bool,
    /// Its file and the folders above it, and the YAML file that describes it.
    pub paths: Vec<&'m Path>,
}

impl<'m> SelectableNode<'m> {
    pub fn alone(node: &'m Node) -> Self {
        let described_in = node.patch_path.as_deref().and_then(|at| at.split_once("://"));
        let paths = Path::new(&node.original_file_path).ancestors();
        let paths = paths.chain(described_in.map(|(_, path)| Path::new(path))).collect();
        SelectableNode { node, dotted_path: node.fqn.join("."), is_in_root: true, paths }
    }
}

impl Method {
    pub fn parse(text: &str) -> Option<Self> {
        let is_file = [".sql", ".py", ".csv"].iter().any(|end| text.to_lowercase().ends_with(end));
        let (method, value) = match text.split_once(':') {
            Some(named) => named,
            None if text.contains(['/', std::path::MAIN_SEPARATOR]) => ("path", text),
            None if is_file => ("file", text),
            None => ("fqn", text),
        };
        if value.is_empty() {
            return None;
        }
        let parts: Vec<_> = value.split('.').collect();
        let source = |parts: [&str; 3]| {
            let [package, source, table] = parts.map(Wildcard::new);
            Method::Source { package, source, table }
        };
        let exposure = |parts: [&str; 2]| {
            let [package, name] = parts.map(Wildcard::new);
            Method::Exposure { package, name }
        };
        Some(match (method, &parts[..]) {
            ("fqn", _) => Method::Fqn(Name::new(value)),
            ("path", _) => Method::Path(Wildcard::of_path(value)),
            ("file", _) => Method::File(Wildcard::new(value)),
            ("tag", _) => Method::Tag(Wildcard::new(value)),
            ("group", _) => Method::Group(Wildcard::new(value)),
            ("package", _) => Method::Package(Wildcard::new(value)),
            ("source", &[name]) => source(["*", name, "*"]),
            ("source", &[name, table]) => source(["*", name, table]),
            ("source", &[package, name, table]) => source([package, name, table]),
            ("exposure", &[name]) => exposure(["*", name]),
            ("exposure", &[package, name]) => exposure([package, name]),
            ("resource_type", _) => Method::ResourceType(value.into()),
            ("access", _) => Method::Config { keys: vec!["access".into()], value: value.into() },
            _ => {
                let keys = method.strip_prefix("config.")?.split('.').map(str::to_owned).collect();
                Method::Config { keys, value: value.into() }
            }
        })
    }

    pub fn matches(&self, candidate: &SelectableNode) -> bool {
        let node = candidate.node;
        match self {
            Method::Fqn(name) => node.resource_type != "source" && name.matches(candidate),
            Method::Path(path) => candidate.paths.iter().any(|own| path.matches_path(own)),
            Method::File(name) => {
                let file = Path::new(&node.original_file_path);
                let names = [file.file_name(), file.file_stem()].into_iter().flatten();
                names.filter_map(|own| own.to_str()).any(|own| name.matches(own))
            }
            Method::Tag(tag) => node.tags.iter().any(|own| tag.matches(own)),
            Method::Group(group) => {
                node.setting("group").as_str().is_some_and(|g| group.matches(g))
            }
            Method::Package(name) if name.text == "this" => candidate.is_in_root,
            Method::Package(name) => name.matches(&node.package_name),
            Method::Source { package, source, table } => {
                node.source_name.as_deref().is_some_and(|own| source.matches(own))
                    && package.matches(&node.package_name)
                    && table.matches(&node.name)
            }
            Method::Exposure { package, name } => {
                node.resource_type == "exposure"
                    && package.matches(&node.package_name)
                    && name.matches(&node.name)
            }
            Method::ResourceType(kind) => node.resource_type == *kind,
            Method::Config { keys, value } => {
                let Some((first, inner)) = keys.split_first() else { return false };
                holds(inner.iter().fold(node.setting(first), |found, key| &found[key]), value)
            }
        }
    }

    pub fn reads_config(&self) -> bool {
        matches!(self, Method::Tag(_) | Method::Group(_) | Method::Config { .. })
    }

    pub fn names_outright(&self, node: &Node) -> bool {
        let candidate = SelectableNode::alone(node);
        let is_exact = match self {
            Method::Fqn(Name { text, .. }) => {
                *text == node.name
                    || *text == node.label().replace(".v", "_v")
                    || format!(".{}", candidate.dotted_path).ends_with(&format!(".{text}"))
            }
            Method::File(name) => name.pattern.is_none(),
            Method::Path(path) => Path::new(&path.text) == Path::new(&node.original_file_path),
            _ => false,
        };
        is_exact && self.matches(&candidate)
    }
}

/// As in dbt, a number in the config equals no text.
fn holds(setting: &Json, value: &str) -> bool {
    match setting {
        Json::Array(items) => items.iter().any(|item| holds(item, value)),
        Json::String(text) => text == value,
        Json::Bool(flag) => value.eq_ignore_ascii_case(&flag.to_string()),
        _ => false,
    }
}

/// Text that may hold `*`, `?` and `[a-z]`.
pub struct Wildcard {
    text: String,
    /// None for plain text. A bracket that is never closed is plain text too.
    pattern: Option<Pattern>,
}

impl Wildcard {
    fn new(text: &str) -> Self {
        let mut stars_joined: Vec<char> = text.chars().collect();
        stars_joined.dedup_by(|a, b| *a == '*' && *b == '*');
        Wildcard::of_pattern(stars_joined.into_iter().collect())
    }

    fn of_path(text: &str) -> Self {
        let parts = Path::new(text).components().filter(|part| *part != Component::CurDir);
        Wildcard::of_pattern(parts.collect::<PathBuf>().to_string_lossy().into_owned())
    }

    fn of_pattern(text: String) -> Self {
        let pattern = text.contains(WILDCARDS).then(|| Pattern::new(&text).ok()).flatten();
        Wildcard { text, pattern }
    }

    fn matches(&self, text: &str) -> bool {
        self.pattern.as_ref().map_or(self.text == text, |pattern| pattern.matches(text))
    }

    fn matches_path(&self, path: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        match &self.pattern {
            Some(pattern) => pattern.matches_path_with(path, options),
            None => Path::new(&self.text) == path,
        }
    }
}

/// A node's own name, or the start of its dotted path, with or without the package.
pub struct Name {
    pub text: String,
    wildcard: Wildcard,
    /// The last two parts as `users_v2`, which is how a version is matched.
    versioned: String,
}

impl Name {
    fn new(text: &str) -> Self {
        let parts: Vec<_> = text.split('.').collect();
        let versioned = parts[parts.len().saturating_sub(2)..].join("_");
        Name { text: text.into(), wildcard: Wildcard::new(text), versioned }
    }

    fn matches(&self, SelectableNode { node, dotted_path, .. }: &SelectableNode) -> bool {
        let is_leaf = match &node.fqn[..] {
            [.., name, version] if !node.version.is_null() => {
                self.is_leaf(name) || self.versioned == format!("{name}_{version}")
            }
            [.., name] => self.is_leaf(name),
            [] => false,
        };
        let without_package = dotted_path.split_once('.').unwrap_or_default().1;
        is_leaf || self.starts(dotted_path) || self.starts(without_package)
    }

    fn is_leaf(&self, name: &str) -> bool {
        self.text == name || (self.wildcard.matches(name) && !self.text.contains('.'))
    }

    fn starts(&self, path: &str) -> bool {
        if self.wildcard.pattern.is_some() {
            return self.wildcard.matches(path);
        }
        path.strip_prefix(&self.text).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

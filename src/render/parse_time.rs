//! The vars that dbt reads while it parses, to name a model's inputs and to configure it. The
//! manifest holds what their usual values gave, so it is stale for a request that sets one.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::Request;
use super::reach::{ReachableCode, quoted_words, split_config};
use crate::project::{Node, Project, Yaml, read_text};
use crate::sync::lock;
use crate::words::is_listed;

type ParseTimeNames = BTreeSet<String>;

/// Keys under which a var changes neither a name nor anything that a render reads.
const HARMLESS: &str = "vars tests data_tests unit_tests description freshness loaded_at_query \
    pre-hook post-hook pre_hook post_hook on-run-start on-run-end query-comment exposures";

#[derive(Default)]
pub struct ParseTime {
    everywhere: OnceLock<ParseTimeNames>,
    by_file: Mutex<HashMap<PathBuf, ParseTimeNames>>,
    by_node: Mutex<HashMap<String, Arc<ParseTimeNames>>>,
}

impl ParseTime {
    /// Those of the request's vars that may reach the parse of `node` or of its parents.
    pub fn vars_in(&self, project: &Project, node: &Node, request: &Request) -> ParseTimeNames {
        if request.vars.is_empty() {
            return ParseTimeNames::new();
        }
        let (everywhere, own) =
            (self.everywhere.get_or_init(|| of_project(project)), self.of_node(project, node));
        let read = || everywhere.iter().chain(own.iter());
        // A var's text may name another var.
        let through = |name: &str| {
            read()
                .filter_map(|outer| project.var(&node.package_name, outer)?.text())
                .any(|text| quoted_words(&text).any(|word| word == name))
        };
        let is_new =
            |name: &str, value: &Yaml| project.var(&node.package_name, name) != Some(value);
        let stale = request.vars.iter().filter(|(name, value)| {
            (read().any(|own| own == *name) || through(name)) && is_new(name, value)
        });
        stale.map(|(name, _)| name.clone()).collect()
    }

    fn of_node(&self, project: &Project, node: &Node) -> Arc<ParseTimeNames> {
        if let Some(names) = lock(&self.by_node).get(&node.unique_id) {
            return names.clone();
        }
        let (mut names, mut waiting, mut seen) =
            (ParseTimeNames::new(), vec![node], BTreeSet::new());
        while let Some(next) = waiting.pop() {
            names.extend(self.of_yaml_file(project, next));
            let is_rendered =
                next.unique_id == node.unique_id || next.materialized() == "ephemeral";
            if is_rendered {
                waiting.extend(
                    next.depends_on
                        .nodes
                        .iter()
                        .filter(|id| seen.insert(*id))
                        .filter_map(|id| project.manifest.get(id)),
                );
            } else if computes_its_name(&next.raw_code) {
                names.extend(
                    ReachableCode::from_code(project, vec![next.raw_code.clone()]).quoted_words(),
                );
            }
        }
        lock(&self.by_node).entry(node.unique_id.clone()).or_insert(Arc::new(names)).clone()
    }

    fn of_yaml_file(&self, project: &Project, node: &Node) -> ParseTimeNames {
        let patch = node.patch_path.as_deref().and_then(|path| path.split_once("://"));
        let own = (node.resource_type == "source")
            .then_some((node.package_name.as_str(), node.original_file_path.as_str()));
        let path = own.or(patch).and_then(|(package, path)| {
            Some(
                [&project.file]
                    .into_iter()
                    .chain(&project.packages)
                    .find(|file| file.name == package)?
                    .root
                    .join(path),
            )
        });
        let Some(path) = path else { return ParseTimeNames::new() };
        let read = |path: &PathBuf| {
            let text = read_text(path).ok().filter(|text| text.contains("var"));
            text.and_then(|text| Yaml::parse("", &text).ok())
                .map(|yaml| in_yaml(&yaml))
                .unwrap_or_default()
        };
        lock(&self.by_file).entry(path).or_insert_with_key(read).clone()
    }
}

fn of_project(project: &Project) -> ParseTimeNames {
    let naming = "{{ generate_alias_name, generate_schema_name, generate_database_name }}";
    let mut names = ReachableCode::from_code(project, vec![naming.into()]).quoted_words();
    names.extend(
        [&project.file].into_iter().chain(&project.packages).flat_map(|file| in_yaml(&file.yaml)),
    );
    names
}

fn in_yaml(yaml: &Yaml) -> ParseTimeNames {
    match yaml {
        Yaml::Text(text) if text.contains("var") && text.contains('{') => {
            quoted_words(text).collect()
        }
        Yaml::List(items) => items.iter().flat_map(in_yaml).collect(),
        Yaml::Map(map) => map
            .iter()
            .filter(|(key, _)| !is_listed(HARMLESS, key.trim_start_matches('+')))
            .flat_map(|(_, value)| in_yaml(value))
            .collect(),
        _ => ParseTimeNames::new(),
    }
}

/// Whether its `config()` gives an alias, a schema or a database that is more than a plain string.
fn computes_its_name(code: &str) -> bool {
    if !["alias", "schema", "database"].iter().any(|key| code.contains(key)) {
        return false;
    }
    let config = split_config(code).1.replace('"', "'").replace(char::is_whitespace, "");
    let is_plain = |value: &str| {
        value
            .strip_prefix('\'')
            .and_then(|rest| rest.split_once('\''))
            .is_some_and(|(_, after)| after.starts_with([',', ')', '}']))
    };
    let keys = ["alias=", "schema=", "database=", "'alias':", "'schema':", "'database':"];
    keys.iter().any(|key| config.split(key).skip(1).any(|value| !is_plain(value)))
}

//! What some Jinja takes from the project: macros, vars and environment variables.

use std::collections::{BTreeMap, BTreeSet};

use crate::project::manifest::Macro;
use crate::project::{Node, Project};
use crate::render::reach::macros_of;

/// It goes by words, and so may hold more than a render reads.
pub struct Uses<'p> {
    /// The user's and the packages', in the order of their ids.
    pub macros: Vec<&'p Macro>,
    /// Those that are set, as they are written.
    pub vars: BTreeMap<&'p str, String>,
    pub env: BTreeSet<String>,
    /// The code, and then that of the macros.
    pub text: String,
}

impl<'p> Uses<'p> {
    /// `code` is the SQL or a hook of `node`.
    pub fn of(project: &'p Project, node: &Node, code: &str) -> Self {
        let mut macros = macros_of(&project.manifest, code);
        macros.retain(|found| !is_builtin(project, &found.package_name));
        macros.sort_by_key(|found| &found.unique_id);
        let texts = [code].into_iter().chain(macros.iter().map(|found| found.macro_sql.as_str()));
        let text = texts.collect::<Vec<_>>().join("\n");
        let vars = vars(project, node, &quoted_names(&text), builds_a_var_name(&text));
        let env = vars.values().chain([&text]).flat_map(|code| env_names(code));
        Uses { env: env.map(str::to_owned).collect(), macros, vars, text }
    }
}

/// The environment variables that `code` asks for, less dbt's secrets.
pub fn env_names(code: &str) -> impl Iterator<Item = &str> {
    let names = code.split("env_var").skip(1).filter_map(|call| {
        let argument = call.trim_start().strip_prefix('(')?.trim_start_matches([' ', '\\']);
        argument.strip_prefix(['\'', '"'])?.split(['\'', '"', '\\']).next()
    });
    names.filter(|name| !name.contains("ENV_SECRET"))
}

/// Whatever stands between two quotes, as the name of a var or a config key does.
pub(super) fn quoted_names(jinja: &str) -> BTreeSet<&str> {
    jinja.split(['\'', '"']).collect()
}

/// Whether some call is like `var('rate_' ~ country)`, and so may read any var.
pub(super) fn builds_a_var_name(jinja: &str) -> bool {
    let calls = jinja.match_indices("var(").filter(|(at, _)| !jinja[..*at].ends_with('_'));
    let mut names =
        calls.filter_map(|(at, call)| jinja[at + call.len()..].split([',', ')']).next());
    names.any(|name| name.contains(['~', '+', '%', '(']))
}

/// The vars that the node may read, as they are written.
pub(super) fn vars<'p>(
    project: &'p Project,
    node: &Node,
    quoted: &BTreeSet<&str>,
    may_read_any: bool,
) -> BTreeMap<&'p str, String> {
    let files = [&project.file].into_iter().chain(&project.packages);
    let scopes = files.map(|file| file.yaml.get("vars"));
    let scopes = scopes.flat_map(|vars| [vars, vars.get(&node.package_name)]);
    let scopes = scopes.filter_map(|vars| vars.as_map()).chain([&project.cli_vars]);
    let names = scopes.flat_map(|vars| vars.keys()).map(String::as_str);
    let mut unread: BTreeSet<_> = names.collect();

    // One var's value may name another.
    let mut read = BTreeMap::<&str, String>::new();
    while let Some(name) = unread.iter().copied().find(|name| {
        may_read_any
            || *name == "append_diff_timezone"
            || quoted.contains(name)
            || read.values().any(|value| value.contains(name))
    }) {
        unread.remove(name);
        let value = project.var(&node.package_name, name).map(|value| value.to_json().to_string());
        read.insert(name, value.unwrap_or_default());
    }
    read
}

/// Whether a macro comes with dbt or its adapter.
pub fn is_builtin(project: &Project, package: &str) -> bool {
    let adapter = package.strip_prefix("dbt_");
    package == "dbt" || adapter.is_some_and(|name| name == project.target.adapter)
}

//! Finding a macro by name, by package or by dispatch. Each is compiled when first called.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::NodeScope;
use crate::project::{Project, Yaml};
use crate::render::jinja::{Globals, Template};
use crate::render::python::{
    Args, Py, Res, Value, as_str, function, given, invalid, none, object, ops, unsupported,
};

pub struct Macros {
    /// Positions in the manifest, by package and name. dbt's own and the adapter's are all under `dbt`.
    packages: HashMap<String, HashMap<String, usize>>,
    /// The adapter, those that it builds on, and `default`.
    prefixes: Vec<String>,
    /// The root project's `dispatch`.
    search_orders: HashMap<String, Vec<String>>,
    compiled: Vec<OnceLock<Res<Arc<Template>>>>,
}

impl Macros {
    pub fn of(project: &Project) -> Self {
        let is_users = |name: &str| {
            project.file.name == name || project.packages.iter().any(|file| file.name == name)
        };
        let mut packages: HashMap<String, HashMap<String, usize>> = HashMap::new();
        for (at, definition) in project.manifest.macros.values().enumerate() {
            packages
                .entry(definition.package_name.clone())
                .or_default()
                .insert(definition.name.clone(), at);
        }
        let mut prefixes = vec![project.target.adapter.clone()];
        let bases = packages
            .keys()
            .filter(|name| !is_users(name))
            .filter_map(|name| name.strip_prefix("dbt_"));
        prefixes.extend(bases.filter(|base| *base != project.target.adapter).map(str::to_owned));
        for prefix in prefixes.iter().rev() {
            let own = packages.remove(&format!("dbt_{prefix}")).unwrap_or_default();
            packages.entry("dbt".into()).or_default().extend(own);
        }
        prefixes.push("default".into());

        let items =
            |list: &Yaml| if let Yaml::List(items) = list { items.clone() } else { Vec::new() };
        let search_orders =
            items(project.file.yaml.get("dispatch")).into_iter().rev().filter_map(|entry| {
                Some((
                    entry.get("macro_namespace").text()?,
                    items(entry.get("search_order")).iter().filter_map(Yaml::text).collect(),
                ))
            });
        let compiled = project.manifest.macros.iter().map(|_| OnceLock::new()).collect();
        Macros { packages, prefixes, search_orders: search_orders.collect(), compiled }
    }
}

impl NodeScope {
    fn macro_in(self: &Arc<Self>, package: &str, name: &str) -> Option<Value> {
        let (scope, at) = (self.clone(), *self.setup().macros.packages.get(package)?.get(name)?);
        Some(function(move |args| {
            let (setup, definition) = (scope.setup(), &scope.setup().manifest.macros[at]);
            let compile = || {
                let source = super::test::as_macro(&definition.name, &definition.macro_sql);
                Template::of_macro(&definition.unique_id, &source)
            };
            setup.macros.compiled[at].get_or_init(compile).clone()?.bind(scope.clone()).call(args)
        }))
    }

    /// The node's package, then the root project, then the names of packages, then dbt's own.
    pub(super) fn macro_or_package(self: &Arc<Self>, name: &str) -> Option<Value> {
        let is_package = || self.setup().macros.packages.contains_key(name);
        self.macro_in(&self.node().package_name, name)
            .or_else(|| self.macro_in(&self.setup().root, name))
            .or_else(|| {
                is_package().then(|| object(MacroNamespaces::Package(self.clone(), name.into())))
            })
            .or_else(|| self.macro_in("dbt", name))
    }

    /// Calls a macro as dbt's Python does: the root project's, else any package's, else dbt's own.
    pub(super) fn call_macro(self: &Arc<Self>, name: &str, args: Args) -> Res {
        let setup = self.setup();
        let holders = setup.macros.packages.iter().filter(|(_, macros)| macros.contains_key(name));
        let packages: Vec<&str> =
            holders.map(|(package, _)| package.as_str()).filter(|it| *it != "dbt").collect();
        let package = match packages[..] {
            _ if packages.contains(&setup.root.as_str()) => &setup.root,
            [] => "dbt",
            [only] => only,
            _ => return Err(unsupported(format!("choosing among several macros `{name}`"))),
        };
        ops::call(&self.macro_in(package, name).unwrap_or_default(), args)
    }

    /// Whether the project or a package has its own macro `name`, or one that it dispatches to.
    pub(super) fn overrides(&self, name: &str) -> bool {
        let Macros { packages, prefixes, .. } = &self.setup().macros;
        let dispatched = prefixes.iter().map(|prefix| format!("{prefix}__{name}"));
        let names: Vec<String> = dispatched.chain([name.to_owned()]).collect();
        let mut users = packages.iter().filter(|(package, _)| *package != "dbt");
        users.any(|(_, macros)| names.iter().any(|name| macros.contains_key(name)))
    }

    pub(super) fn dispatch(self: &Arc<Self>, args: Args) -> Res {
        let ([name], [namespace]) = args.bind(["macro_name"], ["macro_namespace"])?;
        let (setup, name, namespace) = (self.setup(), as_str(&name)?, given(namespace));
        let namespace = namespace.as_ref().map(as_str).transpose()?;
        let order = namespace.and_then(|namespace| setup.macros.search_orders.get(namespace));
        let packages = match (order.filter(|order| !order.is_empty()), namespace) {
            (Some(order), _) => order.iter().map(|package| Some(package.as_str())).collect(),
            (_, Some(namespace)) if namespace == "dbt" || setup.vars.contains_key(namespace) => {
                vec![Some(setup.root.as_str()), Some(namespace)]
            }
            _ => vec![None],
        };
        let find = |package: Option<&str>| {
            setup.macros.prefixes.iter().map(|prefix| format!("{prefix}__{name}")).find_map(
                |name| match package {
                    Some(package) => self.macro_in(package, &name),
                    None => self.macro_or_package(&name),
                },
            )
        };
        packages
            .into_iter()
            .find_map(find)
            .ok_or_else(|| invalid(format!("dispatch found no macro `{name}`")))
    }
}

/// The dicts of names that dbt offers, filled as they are asked.
pub(super) enum MacroNamespaces {
    All(Arc<NodeScope>),
    Builtins(Arc<NodeScope>),
    Package(Arc<NodeScope>, String),
}

impl Py for MacroNamespaces {
    fn kind(&self) -> &'static str {
        match self {
            MacroNamespaces::All(_) => "context",
            MacroNamespaces::Builtins(_) => "builtins",
            MacroNamespaces::Package(..) => "package",
        }
    }

    fn methods(&self) -> &'static str {
        "get items keys values update pop popitem setdefault copy clear fromkeys"
    }

    fn invoke(&self, name: &str, args: Args) -> Res {
        if name != "get" {
            return Err(unsupported(format!("`{}.{name}`", self.kind())));
        }
        let ([key], [default]) = args.bind([""], [""])?;
        Ok(self.item(&key)?.or(default).unwrap_or_else(none))
    }

    fn attr(&self, _name: &str) -> Res<Option<Value>> {
        Ok(None)
    }

    fn item(&self, key: &Value) -> Res<Option<Value>> {
        let Some(name) = key.as_str() else { return Ok(None) };
        match self {
            MacroNamespaces::Package(scope, package) => Ok(scope.macro_in(package, name)),
            MacroNamespaces::All(scope) if scope.macro_or_package(name).is_some() => {
                Ok(scope.clone().get(name))
            }
            MacroNamespaces::All(scope) | MacroNamespaces::Builtins(scope) => {
                scope.try_builtin(name)
            }
        }
    }

    fn is_mapping(&self) -> bool {
        true
    }

    fn contains(&self, item: &Value) -> Res<Option<bool>> {
        Ok(Some(self.item(item)?.is_some()))
    }
}

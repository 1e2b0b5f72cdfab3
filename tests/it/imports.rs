//! No file of `src/` uses an item of a file that uses one of its own, directly or through others.
//!
//! Paths are followed through re-exports to the file that defines the item. A method that is called
//! with a dot names no path, so it is not seen. Test code does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// The files that recurse into each other over one tree. A cycle may lie within one of these groups.
const RECURSIVE: [&[&str]; 6] = [
    // A query holds selects and expressions, which hold queries.
    &["analysis/build"],
    // A call's type follows from its function and its arguments, which are calls.
    &["analysis/term", "analysis/functions", "analysis/time_functions"],
    // A macro is called in a scope that offers all the macros.
    &["render/context"],
    // `map` is a filter that applies filters.
    &["render/jinja/filters"],
    // A template holds the templates of its call blocks.
    &["render/jinja/template", "render/jinja/lower", "render/jinja/helpers"],
    // Python's values hold, print and compare each other.
    &["render/python"],
];

#[test]
fn no_files_import_each_other() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let cycles = Crate::read(&|file| std::fs::read_to_string(root.join(file)).ok()).cycles();
    let is_within = |group: &[&str], cycle: &BTreeSet<String>| {
        cycle.iter().all(|module| group.iter().any(|top| Path::new(module).starts_with(top)))
    };
    let mut others = cycles.clone();
    others.retain(|cycle| !RECURSIVE.iter().any(|group| is_within(group, cycle)));
    assert!(others.is_empty(), "move what these share into a file below them: {others:#?}");
    for group in RECURSIVE {
        assert!(cycles.iter().any(|cycle| is_within(group, cycle)), "{group:?} has no cycle");
    }
}

#[test]
fn a_cycle_is_found_through_re_exports_and_macros() {
    let files = BTreeMap::from([
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a/mod.rs", "mod inner; pub use self::inner::*;"),
        ("a/inner.rs", "use crate::b::{self}; pub struct A; fn f() { b::g() }"),
        ("b.rs", r#"pub fn g() { println!("{:?}", super::c::Renamed) }"#),
        ("c.rs", "pub use crate::a::A as Renamed; #[cfg(test)] fn t() { crate::b::g() }"),
    ]);
    let cycles = Crate::read(&|file| files.get(file).map(|text| text.to_string())).cycles();
    assert_eq!(cycles, [["a/inner".to_owned(), "b".to_owned()].into()].into());
}

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    children: Vec<String>,
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in, or `*`, and from where.
    imports: Vec<(String, Segments)>,
    /// What its code names. A re-export alone is no use of an item.
    used: BTreeSet<Segments>,
}

impl Module {
    fn import(&mut self, tree: &UseTree, mut path: Segments, is_private: bool) {
        let (last, name) = match tree {
            UseTree::Path(first) => {
                path.push(first.ident.to_string());
                return self.import(&first.tree, path, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.import(it, path.clone(), is_private));
            }
            UseTree::Glob(_) => return self.imports.push(("*".into(), path)),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.used.extend(is_private.then(|| path.clone()));
        self.imports.push((name.unwrap_or_else(|| path.last().unwrap().clone()), path));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        let mut conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
        if conditions.any(|it| it.parse_args::<syn::Ident>().is_ok_and(|word| word == "test")) {
            return;
        }
        self.defined.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(child) if child.content.is_none() => {
                self.children.push(child.ident.to_string());
            }
            Item::Use(it) => {
                self.import(&it.tree, Vec::new(), matches!(it.vis, syn::Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let list = Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
        call.parse_body_with(list).iter().flatten().for_each(|it| self.visit_expr(it));
    }
}

/// What a path names. Modules are known by their paths, such as `sql/scan`.
enum Named {
    Module(String),
    ItemOf(String),
}

struct Crate(BTreeMap<String, Module>);

impl Crate {
    fn read(file: &dyn Fn(&str) -> Option<String>) -> Crate {
        let (mut modules, mut waiting) = (BTreeMap::new(), vec![String::new()]);
        while let Some(path) = waiting.pop() {
            let text = match path.as_str() {
                "" => file("lib.rs"),
                _ => file(&format!("{path}.rs")).or_else(|| file(&format!("{path}/mod.rs"))),
            };
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&text.expect(&path)).expect(&path));
            waiting.extend(module.children.iter().map(|name| child(&path, name)));
            modules.insert(path, module);
        }
        Crate(modules)
    }

    /// Nothing, for a path of another crate. A name may stand for both a module and a function.
    fn resolve(&self, module: &str, path: &[String], depth: usize) -> Vec<Named> {
        let mut found = vec![Named::Module(module.into())];
        for segment in path {
            let Some(inner) = found.iter().find_map(Named::module) else { break };
            found = match segment.as_str() {
                "crate" => vec![Named::Module(String::new())],
                "self" => continue,
                "super" => vec![Named::Module(inner.rsplit_once('/').unwrap_or_default().0.into())],
                name => self.look_up(inner, name, depth),
            };
        }
        found
    }

    fn look_up(&self, path: &str, name: &str, depth: usize) -> Vec<Named> {
        const LONGEST_CHAIN_OF_RE_EXPORTS: usize = 6;
        let module = &self.0[path];
        let mut found = Vec::new();
        if module.children.iter().any(|it| it == name) {
            found.push(Named::Module(child(path, name)));
        }
        if module.defined.contains(name) {
            found.push(Named::ItemOf(path.into()));
        }
        for (imported, from) in &module.imports {
            let source = match imported.as_str() {
                _ if depth == LONGEST_CHAIN_OF_RE_EXPORTS => break,
                "*" if from[0] != name => [&from[..], &[name.into()]].concat(),
                imported if imported == name => from.clone(),
                _ => continue,
            };
            // A glob of an enum's variants names no item of this name.
            let is_of_a_module = || self.resolve(path, from, LONGEST_CHAIN_OF_RE_EXPORTS);
            if imported != "*" || is_of_a_module().iter().any(|it| it.module().is_some()) {
                found.extend(self.resolve(path, &source, depth + 1));
            }
        }
        found
    }

    /// Each largest set of modules that all reach each other.
    fn cycles(&self) -> BTreeSet<BTreeSet<String>> {
        let used_by = |(path, module): (&String, &Module)| {
            let named = module.used.iter().flat_map(|used| self.resolve(path, used, 0));
            (path.clone(), named.filter_map(Named::owner).collect())
        };
        let edges: BTreeMap<String, BTreeSet<String>> = self.0.iter().map(used_by).collect();
        let reached_from = |start| {
            let (mut found, mut waiting) = (BTreeSet::new(), vec![start]);
            while let Some(one) = waiting.pop() {
                waiting.extend(edges[one].iter().filter(|next| found.insert(*next)));
            }
            (start, found)
        };
        let reach: BTreeMap<&String, _> = edges.keys().map(reached_from).collect();
        let cycles = reach.iter().map(|(start, found)| {
            found.iter().filter(|it| reach[**it].contains(start)).map(|it| it.to_string()).collect()
        });
        cycles.filter(|cycle: &BTreeSet<_>| cycle.len() > 1).collect()
    }
}

impl Named {
    fn module(&self) -> Option<&str> {
        if let Named::Module(path) = self { Some(path) } else { None }
    }

    fn owner(self) -> Option<String> {
        if let Named::ItemOf(path) = self { Some(path) } else { None }
    }
}

fn child(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}/{name}") }
}

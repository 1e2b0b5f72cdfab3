//! Jinja by itself, against answers that dbt gave. These need Rust alone.

use std::sync::Arc;

use backstitch::error::Result;
use backstitch::project::dbt::Dbt;
use backstitch::project::{Manifest, Project, ProjectFile, Target, Yaml};
use backstitch::render::introspect::Recording;
use backstitch::render::{Renderer, Request};
use backstitch::ui::Ui;
use serde::Deserialize;
use serde_json::json;

use crate::support::{announce, fixture};

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub macros: Vec<String>,
    pub model: String,
    /// None if dbt fails.
    pub dbt_gives: Option<String>,
}

pub fn cases(file: &str) -> Vec<Case> {
    serde_json::from_str(&std::fs::read_to_string(fixture(file)).unwrap()).unwrap()
}

/// Renders `model` in a project that has nothing else but `macros`.
fn render(model: &str, macros: &[impl AsRef<str>]) -> Result<String> {
    let definition = |sql: &str| {
        let name = sql.split_once("macro ").unwrap().1.split('(').next().unwrap();
        let id = format!("macro.lab.{name}");
        (
            id.clone(),
            json!({ "unique_id": id, "name": name, "package_name": "lab", "macro_sql": sql }),
        )
    };
    let manifest = json!({
        "metadata": { "dbt_schema_version": "manifest/v12.json" },
        "nodes": { "model.lab.case": { "unique_id": "model.lab.case", "name": "case", "package_name": "lab", "raw_code": model } },
        "macros": macros.iter().map(|sql| definition(sql.as_ref())).collect::<serde_json::Map<_, _>>(),
    });
    let project = Project {
        resident: Default::default(),
        file: ProjectFile { root: "/nowhere".into(), name: "lab".into(), yaml: Yaml::Null },
        packages: Vec::new(),
        target: Target {
            profiles_dir: "/nowhere".into(),
            profile: "lab".into(),
            name: "dev".into(),
            adapter: "duckdb".into(),
            config: Yaml::Null,
        },
        cli_vars: Default::default(),
        dbt: Dbt { program: "/nowhere/dbt".into() },
        cwd: "/nowhere".into(),
        env: Default::default(),
        manifest: Arc::new(serde_json::from_str::<Manifest>(&manifest.to_string()).unwrap()),
        fingerprint: String::new(),
        log: Arc::new(Ui::default()),
    };
    let renderer = Renderer::offline(&project, Recording::default(), super::clock());
    Ok(renderer.render(&project.manifest.nodes[0], &Request::default())?.sql)
}

#[track_caller]
fn gives_dbts_answer_or_refuses(file: &str, percent_answered: usize) {
    let (cases, mut differing, mut refused) = (cases(file), Vec::new(), Vec::new());
    for Case { name, macros, model, dbt_gives } in &cases {
        match render(model, macros) {
            Ok(sql) if Some(&sql) != dbt_gives.as_ref() => {
                differing.push(format!("{name}: {model}\n  ours {sql:?}\n  dbt's {dbt_gives:?}"))
            }
            Err(error) if dbt_gives.is_some() => refused.push(format!("{name}: {model}: {error}")),
            _ => {}
        }
    }
    let answerable = cases.iter().filter(|case| case.dbt_gives.is_some()).count();
    announce(&format!("{file}: {} of {answerable} answered", answerable - refused.len()));
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    assert!((answerable - refused.len()) * 100 >= answerable * percent_answered, "{refused:#?}");
}

#[test]
fn known_traps() {
    gives_dbts_answer_or_refuses("jinja-cases.json", 98);
}

/// These include corners that are refused on purpose, such as the order of a set.
#[test]
fn python_values_filters_and_modules() {
    gives_dbts_answer_or_refuses("python-cases.json", 85);
}

#[test]
fn runaways_hit_a_limit_even_on_a_small_stack() {
    let doubling = |start, double| {
        format!(
            "{{% set n = namespace(v={start}) %}}{{% for i in range(99) %}}{{% set n.v = {double} %}}{{% endfor %}}{{{{ n.v }}}}"
        )
    };
    let runaways = [
        ("{{ forever(1) }}".into(), "200 levels"),
        ("{% set l = [] %}{% do l.append(l) %}{{ tojson(l) }}".into(), "200 levels"),
        ("{% for i in range(99999) %}{% do range(99999)|list %}{% endfor %}".into(), "loop turns"),
        (doubling("'x'", "n.v ~ n.v"), "for one value"),
        (doubling("[1]", "n.v + n.v"), "for one value"),
        ("{{ 'x' * 10**12 }}".into(), "for one value"),
        ("{% set s = 'x' * 10**7 %}{% for i in range(999) %}{% set t = s ~ i %}{% endfor %}".into(), "in all"),
        ("{% set n = namespace(v=1) %}{% for i in range(50000) %}{% set n.v = [[[n.v]]] %}{% endfor %}{{ n.v }}".into(), "200 levels"),
        (format!("{{{{ {}1 }}}}", "- ".repeat(100_000)), "so long an expression"),
        (format!("{{{{ {}1{} }}}}", "[".repeat(9000), "]".repeat(9000)), "recursion"),
    ];
    let check = move || {
        for (model, limit) in runaways {
            let error =
                render(&model, &["{% macro forever(n) %}{{ forever(n + 1) }}{% endmacro %}"])
                    .unwrap_err();
            assert!(error.message.contains(limit), "{error}");
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

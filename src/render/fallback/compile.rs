//! One call of `dbt compile`, for any number of models, each under the circumstances of a request.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Fallback;
use crate::error::{Error, Result};
use crate::project::manifest::vendor_hint;
use crate::project::{Manifest, Node, Vars, Yaml, read_text};
use crate::render::reach::ReachableCode;
use crate::render::writes::{self, READING_WORDS, WRITING_METHODS};
use crate::render::{Hook, Rendered, Request};
use crate::sql::{Relation, scan};

const PLUGIN: [(&str, &str); 3] = [
    ("dbt_backstitch.py", include_str!("dbt_backstitch.py")),
    ("backstitch_tables.py", include_str!("backstitch_tables.py")),
    ("backstitch_attempt.py", include_str!("backstitch_attempt.py")),
];
/// dbt 1.5, which has the flags that keep it from compiling tests and listing every schema.
const MANIFEST_WITH_FLAGS: u32 = 9;

pub struct CompileJob<'n> {
    pub node: &'n Node,
    pub request: Request,
    /// Compiled after the request, with their vars as placeholders.
    pub drafts: Vec<Request>,
    pub wants_hooks: bool,
}

impl<'n> CompileJob<'n> {
    pub fn new(node: &'n Node, request: Request) -> Self {
        CompileJob { node, request, drafts: Vec::new(), wants_hooks: false }
    }
}

/// What dbt's command line can say of `jobs`. It is all that a dbt without our plugin sees.
pub fn plain_request(jobs: &[CompileJob]) -> Request {
    Request {
        vars: jobs.iter().rev().flat_map(|job| job.request.vars.clone()).collect(),
        full_refresh: jobs.iter().all(|job| job.request.full_refresh),
        ..Request::default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CompileReport {
    failed: bool,
    writes: Option<String>,
    sql: String,
    sql_header: Option<String>,
    vars: BTreeSet<String>,
    queries: Vec<String>,
    warnings: Vec<String>,
    drafts: Vec<String>,
    hooks: Vec<HookReport>,
    is_provisional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookReport {
    is_post: bool,
    source: String,
    sql: String,
    writes: Option<String>,
    error: Option<String>,
    queries: Vec<String>,
}

impl HookReport {
    fn into_hook(self, model: &str) -> Hook {
        let sql = match (self.writes, self.error) {
            (Some(statement), _) => Err(writes::hook_refusal(model, &statement)),
            (_, Some(words)) => Err(Error::failed(format!("dbt cannot render a hook of {model}"))
                .note(words)
                .hint("fix what dbt reports")),
            _ => Ok(self.sql),
        };
        let scripts = sql.clone().map(|sql| vec![sql]);
        Hook { is_post: self.is_post, source: self.source, sql, scripts, queries: self.queries }
    }
}

pub struct Compiled {
    pub rendered: Rendered,
    /// The SQL for each draft on whose placeholders the model did not compute.
    pub drafts: Vec<String>,
    pub hooks: Vec<Hook>,
    /// It looked at a shadow that is yet to be made or filled, so the same request may give other SQL.
    pub is_provisional: bool,
    /// False for a dbt that did not load our plugin, and so saw the plain request alone.
    pub saw_request: bool,
}

impl Fallback<'_> {
    pub fn compile_one(&self, job: CompileJob) -> Result<Compiled> {
        let name = job.node.name.clone();
        self.compile(&[job])?.pop().ok_or_else(|| not_compiled(&name))
    }

    pub fn compile(&self, jobs: &[CompileJob]) -> Result<Vec<Compiled>> {
        let project = self.project;
        let dir = project.scratch_target()?;
        let dir = dir.path();
        for (name, text) in PLUGIN {
            fs_err::write(dir.join(name), text)?;
        }
        fs_err::write(dir.join("call.json"), self.call(jobs).to_string())?;

        let plain = plain_request(jobs);
        let selectors: BTreeSet<String> = jobs.iter().map(|job| job.node.selector()).collect();
        let mut arguments = vec!["compile", "--select"];
        arguments.extend(selectors.iter().map(String::as_str));
        // The last parse was of these very files, and holds unless the vars differ.
        arguments.push(if plain.vars.is_empty() {
            "--partial-parse"
        } else {
            "--no-partial-parse"
        });
        arguments.extend(plain.full_refresh.then_some("--full-refresh"));
        if project.manifest.version().is_none_or(|version| version >= MANIFEST_WITH_FLAGS) {
            arguments.extend([
                "--indirect-selection",
                "empty",
                "--no-populate-cache",
                "--write-json",
            ]);
        }
        let outcome = self.warehouse.with_connections_closed(|| {
            project.run_dbt_with_plugin(&arguments, &plain.vars, dir)
        })?;

        let read = |at: usize| {
            let text = read_text(&dir.join(format!("report-{at}.json"))).ok()?;
            serde_json::from_str::<CompileReport>(&text).ok()
        };
        let reports: Vec<Option<CompileReport>> = (0..jobs.len()).map(read).collect();
        let reported =
            || jobs.iter().zip(&reports).filter_map(|(job, it)| Some((job, it.as_ref()?)));
        for (job, report) in reported() {
            if let Some(statement) = &report.writes {
                return Err(writes::refusal(&job.node.name, statement));
            }
        }
        let failed = reported().find(|(_, report)| report.failed).map(|(job, _)| job);
        let name = failed.or(jobs.first()).map_or("", |job| &job.node.name);
        let hint = format!("fix what dbt reports; `dbt compile -s {name}` shows it again");
        outcome.or_fail(format!("dbt could not compile {name}")).map_err(|error| {
            let hint = vendor_hint(&error.to_string()).unwrap_or(&hint);
            error.hint(hint)
        })?;

        let manifest = match reported().next() {
            Some(_) => Manifest::default(),
            None => Manifest::load(&dir.join("manifest.json"))?,
        };
        let finish =
            |(CompileJob { node, request, .. }, report): (&CompileJob, Option<CompileReport>)| {
                let saw_request = report.is_some();
                let mut report =
                    report.map_or_else(|| self.read_plain_compile(node, request, &manifest), Ok)?;
                let are_known = saw_request || !ReachableCode::of(project, node).sends_sql();
                let queries = are_known.then(|| report.queries.clone());
                report.queries.retain(|query| request.names_own_table(node, query));
                let rendered = Rendered {
                    queried_own_table: request.is_for_a_run() && !report.queries.is_empty(),
                    own_queries: report.queries.iter().map(|query| query.trim().into()).collect(),
                    sql: report.sql,
                    vars_read: report.vars,
                    sql_header: report.sql_header,
                    queries,
                    warnings: report.warnings,
                    by_dbt: true,
                    ..Rendered::default()
                };
                let hooks =
                    report.hooks.into_iter().map(|hook| hook.into_hook(&node.name)).collect();
                let CompileReport { drafts, is_provisional, .. } = report;
                Ok(Compiled { rendered, drafts, hooks, is_provisional, saw_request })
            };
        jobs.iter().zip(reports).map(finish).collect()
    }

    /// What the plugin is told.
    fn call(&self, jobs: &[CompileJob]) -> Json {
        json!({
            "jobs": jobs.iter().map(|job| self.job(job)).collect::<Vec<_>>(),
            "now": instant(self.setup.clock.now()),
            "is_pinned": self.setup.clock.pinned.is_some(),
            "invocation_id": self.setup.invocation_id,
            "selection": self.setup.selection.get(),
            "reading_words": READING_WORDS,
            "writing_methods": WRITING_METHODS,
        })
    }

    fn job(&self, CompileJob { node, request, drafts, wants_hooks }: &CompileJob) -> Json {
        let batch =
            |request: &Request| request.batch.map(|(start, end)| [instant(start), instant(end)]);
        let draft = |draft: &Request| json!({ "vars": Yaml::Map(draft.vars.clone()).to_json(), "batch": batch(draft) });
        let table = |node: &Node, shadow: Option<&Relation>| {
            let shadow = shadow.map(|it| json!([it.database, it.schema, it.name]));
            json!({ "live": [node.database, node.schema, node.alias], "shadow": shadow })
        };
        let parents = request.parents.iter().filter_map(|(id, shadow)| {
            let parent =
                self.project.manifest.get(id).filter(|it| it.materialized() != "ephemeral");
            Some((id.clone(), table(parent?, Some(shadow))))
        });
        let vars: Vars =
            self.project.cli_vars.clone().into_iter().chain(request.vars.clone()).collect();
        json!({
            "model": node.unique_id,
            "vars": Yaml::Map(vars).to_string(),
            "table": table(node, request.this.as_ref()),
            "parents": parents.collect::<serde_json::Map<_, _>>(),
            "implied_selection": request.implied_selection(&node.unique_id),
            "table_exists": request.table_exists,
            "full_refresh": request.full_refresh,
            "batch": batch(request),
            "command": request.command(),
            "drafts": drafts.iter().map(draft).collect::<Vec<_>>(),
            "wants_hooks": wants_hooks,
        })
    }

    /// Without the plugin, the manifest has the SQL, and the code has to tell which vars it reads.
    fn read_plain_compile(
        &self,
        node: &Node,
        request: &Request,
        manifest: &Manifest,
    ) -> Result<CompileReport> {
        let compiled = manifest.get(&node.unique_id).map(Node::json).unwrap_or_default();
        let sql = compiled["compiled_code"].as_str().ok_or_else(|| not_compiled(&node.name))?;
        let reach = ReachableCode::of(self.project, node);
        let vars = request.vars.keys().filter(|name| reach.quotes(name)).cloned().collect();
        let sql_header = compiled["config"]["sql_header"].as_str().map(str::to_owned);
        Ok(CompileReport { sql: sql.into(), sql_header, vars, ..CompileReport::default() })
    }

    /// Makes a compile that saw the live table serve `request`, where that is safe.
    pub fn adapt(
        &self,
        node: &Node,
        request: &Request,
        mut rendered: Rendered,
    ) -> Result<Rendered> {
        let reach = ReachableCode::of(self.project, node);
        let is_about_table =
            request.this.is_some() || request.table_exists.is_some() || !request.parents.is_empty();
        let looks = reach.sends_sql()
            || ["get_relation", "get_columns_in_relation"].iter().any(|name| reach.calls(name));
        if request.batch.is_some() || (is_about_table && looks) {
            return Err(Error::refused(format!("this dbt can compile {} only as its live table stands", node.name))
                .note("it did not load the plugin by which Backstitch sets `this`, `is_incremental()` and the batch")
                .hint("rewrite what the line `dbt renders` above names, or pass --dbt with a dbt-core 1.x"));
        }
        let parents = request.parents.iter();
        let parents =
            parents.filter_map(|(id, shadow)| Some((self.project.manifest.get(id)?, shadow)));
        for (node, shadow) in request.this.iter().map(|shadow| (node, shadow)).chain(parents) {
            let shadow = self.warehouse.dialect().relation_sql(shadow);
            rendered.sql = scan::replace_relation(&rendered.sql, &node.relation(), &shadow);
        }
        Ok(rendered)
    }
}

fn instant(instant: Timestamp) -> String {
    instant.strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string()
}

fn not_compiled(model: &str) -> Error {
    Error::failed(format!("dbt did not compile {model}"))
        .hint("check that the model is enabled under these vars")
}

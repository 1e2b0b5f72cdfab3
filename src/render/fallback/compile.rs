//! One call of `dbt compile`, under the circumstances of a request.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::Fallback;
use crate::error::{Error, Result};
use crate::project::{Manifest, Node, Yaml, read_text};
use crate::render::reach::Reach;
use crate::render::writes::{self, READING_WORDS, WRITING_METHODS};
use crate::render::{Rendered, Request};
use crate::sql::scan;

const PLUGIN: &str = include_str!("dbt_backstitch.py");
/// dbt 1.5, which has the flags that keep it from compiling tests and listing every schema.
const MANIFEST_WITH_FLAGS: u32 = 9;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    writes: Option<String>,
    sql: String,
    sql_header: Option<String>,
    vars: BTreeSet<String>,
    queries: Vec<String>,
    drafts: Vec<String>,
}

pub struct Compiled {
    pub rendered: Rendered,
    /// The SQL for each draft on whose placeholders the model did not compute.
    pub drafts: Vec<String>,
    /// False for a dbt that did not load our plugin, and so saw the request's vars alone.
    pub saw_request: bool,
}

impl Fallback<'_> {
    /// Compiles `request`, and then each of `drafts` in the same process.
    pub fn compile(&self, node: &Node, request: &Request, drafts: &[Request]) -> Result<Compiled> {
        let project = self.project;
        let dir = tempfile::Builder::new().prefix("compile").tempdir_in(project.work_dir())?;
        let dir = dir.path();
        fs_err::write(dir.join("dbt_backstitch.py"), PLUGIN)?;
        fs_err::write(dir.join("job.json"), self.job(node, request, drafts).to_string())?;

        let selector = node.selector();
        let mut arguments = vec!["compile", "--select", &selector, "--no-partial-parse"];
        if project.manifest.version().is_none_or(|version| version >= MANIFEST_WITH_FLAGS) {
            arguments.extend([
                "--indirect-selection",
                "empty",
                "--no-populate-cache",
                "--write-json",
            ]);
        }
        let outcome =
            self.warehouse.lend(|| project.run_dbt_with_plugin(&arguments, &request.vars, dir))?;
        let report = read_text(&dir.join("report.json")).ok();
        let report = report.and_then(|text| serde_json::from_str::<Report>(&text).ok());
        if let Some(statement) = report.as_ref().and_then(|report| report.writes.as_ref()) {
            return Err(writes::refusal(&node.name, statement));
        }
        let hint = format!("mend what dbt reports; `dbt compile -s {}` shows it again", node.name);
        outcome
            .or_fail(format!("dbt could not compile {}", node.name))
            .map_err(|error| error.hint(hint))?;

        let saw_request = report.is_some();
        let report = report.map_or_else(|| self.read_plain_compile(node, request, dir), Ok)?;
        let rendered = Rendered {
            queried_own_table: report
                .queries
                .iter()
                .any(|query| request.is_about_own_table(node, query)),
            sql: report.sql,
            vars_read: report.vars,
            sql_header: report.sql_header,
            by_dbt: true,
            ..Rendered::default()
        };
        Ok(Compiled { rendered, drafts: report.drafts, saw_request })
    }

    fn job(&self, node: &Node, request: &Request, drafts: &[Request]) -> serde_json::Value {
        let instant = |instant: Timestamp| instant.strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string();
        let batch =
            |request: &Request| request.batch.map(|(start, end)| [instant(start), instant(end)]);
        let draft = |draft: &Request| json!({ "vars": Yaml::Map(draft.vars.clone()).to_json(), "batch": batch(draft) });
        json!({
            "model": node.unique_id,
            "live": [node.database, node.schema, node.alias],
            "shadow": request.this.as_ref().map(|shadow| json!([shadow.database, shadow.schema, shadow.name])),
            "table_exists": request.table_exists,
            "batch": batch(request),
            "command": request.command(),
            "now": instant(self.setup.clock.now()),
            "is_pinned": self.setup.clock.pinned.is_some(),
            "invocation_id": self.setup.invocation_id,
            "drafts": drafts.iter().map(draft).collect::<Vec<_>>(),
            "reading_words": READING_WORDS,
            "writing_methods": WRITING_METHODS,
        })
    }

    /// Without the plugin, the manifest has the SQL, and the code has to tell which vars it reads.
    fn read_plain_compile(
        &self,
        node: &Node,
        request: &Request,
        dir: &std::path::Path,
    ) -> Result<Report> {
        let manifest = Manifest::load(&dir.join("manifest.json"))?;
        let compiled = manifest.get(&node.unique_id).map(Node::json).unwrap_or_default();
        let sql = compiled["compiled_code"].as_str().ok_or_else(|| {
            Error::failed(format!("dbt did not compile {}", node.name))
                .hint("check that the model is enabled under these vars")
        })?;
        let reach = Reach::of(self.project, node);
        let vars = request.vars.keys().filter(|name| reach.quotes(name)).cloned().collect();
        let sql_header = compiled["config"]["sql_header"].as_str().map(str::to_owned);
        Ok(Report { sql: sql.into(), sql_header, vars, ..Report::default() })
    }

    /// Makes a compile that saw the live table serve `request`, where that is safe.
    pub fn adapt(
        &self,
        node: &Node,
        request: &Request,
        mut rendered: Rendered,
    ) -> Result<Rendered> {
        let reach = Reach::of(self.project, node);
        let is_about_table = request.this.is_some() || request.table_exists.is_some();
        let looks = reach.sends_sql()
            || ["get_relation", "get_columns_in_relation"].iter().any(|name| reach.calls(name));
        if request.batch.is_some() || (is_about_table && looks) {
            return Err(Error::refused(format!("this dbt can compile {} only as its live table stands", node.name))
                .note("it did not load the plugin by which Backstitch sets `this`, `is_incremental()` and the batch")
                .hint("use dbt-core 1.6 or later, or backfill with --via-dbt"));
        }
        if let Some(shadow) = &request.this {
            rendered.sql = scan::replace_relation(
                &rendered.sql,
                &node.relation(),
                &self.warehouse.dialect().relation_sql(shadow),
            );
        }
        Ok(rendered)
    }
}

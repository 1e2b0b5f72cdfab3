//! What rules a daily window out, though the query may keep its days apart.

use super::answer::no_window;
use crate::analysis::{ClockUse, is_load_time};
use crate::backfill::model::{Form, HeaderEffect, Model, Query, Renderers};
use crate::compare::EARLIER;
use crate::error::{Error, Result};
use crate::project::{Node, Project};
use crate::sql::scan;
use crate::window::Clock;
use crate::words::is_listed;

fn unfit(node: &Node, reason: &str) -> Error {
    Error::refused(format!("{} cannot be converted: {reason}", node.name))
}

pub fn require_plain_table(project: &Project, node: &Node) -> Result<()> {
    let (name, kind) = (node.label(), node.materialized());
    let is_hive = || {
        !node.setting("table_type").as_str().is_some_and(|it| it.eq_ignore_ascii_case("iceberg"))
    };
    let is_written_as_jinja =
        || node.json()["unrendered_config"]["materialized"].to_string().contains('{');
    Err(match kind {
        _ if node.is_python() => unfit(node, "it is a Python model"),
        _ if node.package_name != project.file.name => {
            unfit(node, &format!("it belongs to the package {}", node.package_name))
        }
        "append_diff" | "incremental" => {
            unfit(node, &format!("it is materialized as {kind} already, and not as a table"))
                .hint(format!("`backstitch simulate {name}` tests its daily runs"))
        }
        "table" if is_written_as_jinja() => unfit(
            node,
            "its `materialized` is worked out by Jinja, so it may not always be a table",
        )
        .hint("make it a table on every target first"),
        "table" if project.target.adapter == "athena" && is_hive() => {
            unfit(node, "Athena cannot delete rows from a Hive table")
                .hint("give it table_type='iceberg', and run it once")
        }
        "table" => {
            return require_harmless_hooks(node).and(require_no_batched_child(project, node));
        }
        _ => unfit(node, &format!("it is materialized as {kind}, and not as a table"))
            .hint("convert the tables that read it, or make it a table first"),
    })
}

/// A hook has had a new table on each run. Now it would meet the rows that it has changed before.
pub fn require_harmless_hooks(node: &Node) -> Result<()> {
    let is_harmless = |statement: &&str| {
        let words: Vec<String> = scan::code(statement).map(|it| it.text.to_lowercase()).collect();
        let starts_with = |list| words.first().is_none_or(|word| is_listed(list, word));
        let may_name_the_table = statement.contains('{')
            || statement.to_lowercase().contains(&node.alias.to_lowercase());
        starts_with("analyze analyse checkpoint comment grant revoke set vacuum")
            || (starts_with("create")
                && words.windows(4).any(|it| it == ["index", "if", "not", "exists"]))
            || !may_name_the_table
    };
    let statements = node.hooks().flat_map(|(kind, sql)| {
        scan::statements(sql).into_iter().filter(|it| !is_harmless(it)).map(move |it| (kind, it))
    });
    match statements.into_iter().next() {
        Some((kind, sql)) => {
            Err(unfit(node, &format!("its {kind} may need a new table on each run"))
                .note(sql.trim())
                .hint("move its work into the model's SQL or config"))
        }
        None => Ok(()),
    }
}

/// dbt limits each parent of a microbatch model that has an `event_time`.
fn require_no_batched_child(project: &Project, node: &Node) -> Result<()> {
    let mut children =
        project.manifest.models().filter(|it| it.depends_on.nodes.contains(&node.unique_id));
    match children.find(|child| child.is_microbatch() && node.setting("event_time").is_null()) {
        Some(child) => {
            let name = &child.name;
            Err(unfit(
                node,
                &format!("with an `event_time`, each batch of {name} would read only a part of it"),
            )
            .hint(format!(
                "set `event_time` yourself, and read it whole in {name} with ref(...).render()"
            )))
        }
        None => Ok(()),
    }
}

pub fn require_plain_query(model: &Model) -> Result<()> {
    let node = model.node;
    if model.form != Form::Plain {
        return Err(unfit(node, "it takes a window already")
            .hint("set materialized='append_diff' and `event_time` in its config"));
    }
    if node.depends_on.macros.iter().any(|id| id == "macro.dbt.is_incremental") {
        return Err(unfit(node, "it calls is_incremental(), which append_diff does not allow")
            .hint("remove that branch, which a table never takes"));
    }
    if model.full_refresh_reads_itself() {
        return Err(no_window(node, "it reads its own table"));
    }
    let rendered = model.whole(None, model.pinned_today())?;
    if HeaderEffect::of(rendered.sql_header.as_deref()) != HeaderEffect::Settings {
        return Err(unfit(node, "its sql_header may write, and the check of its rows only reads"));
    }
    match rendered.queries.iter().flatten().next() {
        Some(query) => {
            let reason =
                "its SQL is made from the answer to a query, which may change any day's rows";
            Err(no_window(node, reason).note(query.trim()))
        }
        None => Ok(()),
    }
}

/// Refuses a query whose past days can change though no past row of its inputs does.
pub fn require_steady_days(renderers: &Renderers, model: &Model, query: &Query) -> Result<()> {
    let (node, adapter) = (model.node, &model.env.project.target.adapter);
    let started = model.env.clock.now().checked_sub(EARLIER).unwrap_or_default();
    let earlier = Clock { started, pinned: None };
    let then = model.at(renderers, earlier).whole(None, query.today)?.sql;
    let in_jinja =
        ClockUse::of(&query.written, Some(scan::without_final_semicolon(&then)), adapter);
    require_no_clock(node, &ClockUse::of(&query.sql, None, adapter))?;
    require_no_clock(node, &in_jinja)?;
    if let Some(view) = query.reads.tables.iter().find(|input| input.is_view) {
        let why = query.reads.gap.as_ref().map(|gap| format!(": {}", gap.reason()));
        let reason =
            format!("the view {} cannot be seen into{}", view.relation, why.unwrap_or_default());
        return Err(no_window(node, &reason));
    }
    let sources = query.analysis.time_source.iter().map(|source| &source.column);
    let load_time = query.analysis.time_column.iter().chain(sources).find(|it| is_load_time(it));
    match load_time.filter(|_| node.setting("event_time").is_null()) {
        Some(name) => {
            let reason = format!(
                "its only time is `{name}`, and a row that gets a later one would be there twice"
            );
            Err(no_window(node, &reason)
                .hint("if a row's time never changes, name it with `event_time`"))
        }
        None => Ok(()),
    }
}

pub fn require_no_clock(node: &Node, usage: &ClockUse) -> Result<()> {
    if !usage.decides_rows() {
        return Ok(());
    }
    let reading = usage.deciding_constants().next().filter(|_| !usage.text_decides_rows());
    let reading = reading.unwrap_or("run_started_at");
    Err(no_window(node, &format!("`{reading}` changes the rows of past days as time passes")))
}

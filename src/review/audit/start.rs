//! The live rows that a windowed model finds in the sandbox before it is built.

use super::subjects::AuditedModel;
use super::windowed::StartingState;
use crate::error::Result;
use crate::project::Yaml;
use crate::render::{FIRST_RUN_FLAG, Renderer, Request};
use crate::review::plan::history_hook;
use crate::sql::time::TimeRange;
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::{Column, Connection, Dialect, within};
use crate::window::{Window, add_days};

/// How far around its window a child may read its parent, as a rolling sum does.
const MARGIN_DAYS: i64 = 62;

impl StartingState {
    /// `sql` is what `request` renders, which is a later run over the live tables.
    pub fn find(
        renderer: &Renderer,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
        subject: &AuditedModel,
        request: &Request,
        sql: Option<&str>,
    ) -> Result<Self> {
        let node = subject.node;
        let var = |name| renderer.project.var_text(&node.package_name, name);
        let prefix = var("append_diff_existing_table_prefix")?.unwrap_or("tmp__".into());
        let suffix = var("append_diff_existing_table_suffix")?.unwrap_or_default();
        let name = format!("{prefix}{}{suffix}", node.alias).to_lowercase();
        let reads_history = name.len() > node.alias.len()
            && sql.map_or(history_hook(node).is_some(), |sql| sql.to_lowercase().contains(&name));
        let mut start = StartingState {
            history_name: reads_history.then_some([prefix, suffix]),
            ..StartingState::default()
        };

        let Some(live) = &subject.live else {
            let mut first = Request { table_exists: Some(false), ..request.clone() };
            first.vars.insert(FIRST_RUN_FLAG.into(), Yaml::Bool(true));
            start.first_run_sql = renderer.render(node, &first).ok().map(|first| first.sql);
            return Ok(start);
        };
        let Some(sql) = sql else {
            return Ok(StartingState { needs_table: reads_history, ..start });
        };
        let columns = dialect.describe(session, sql).unwrap_or_default();
        let names = |columns: &[Column]| columns.iter().map(|c| c.name.clone()).collect::<Vec<_>>();
        let is_incremental = node.materialized() == "incremental";
        // A table with the live columns would hide a change to them.
        if is_incremental && names(&columns) != names(&live.columns) {
            return Ok(start);
        }
        start.needs_table = is_incremental || reads_history;
        start.reads_table =
            !scan::mentions(&dialect.respelled(sql.to_owned()), &node.relation()).is_empty();
        start.can_hold_margins =
            (is_incremental || node.materialized() == "append_diff") && columns == live.columns;
        Ok(start)
    }

    pub fn history_table(&self, sandboxed: &Relation) -> Option<Relation> {
        let [prefix, suffix] = self.history_name.as_ref()?;
        Some(sandboxed.sibling(format!("{prefix}{}{suffix}", sandboxed.name)))
    }

    /// Makes the tables that the subject needs in order to build `window`.
    pub fn make(
        &self,
        dialect: &dyn Dialect,
        session: &mut dyn Connection,
        subject: &AuditedModel,
        window: Window,
        has_windowed_child: bool,
    ) -> Result<()> {
        let history = self.history_table(&subject.sandboxed);
        let mut copy = |table: &Relation, source: &str, condition: &str| {
            let rows = format!("select * from {source} as t where {condition}");
            dialect.create_table_as(session, table, &rows)
        };
        let Some(live) = &subject.live else {
            if let Some((history, sql)) = history.zip(self.first_run_sql.as_deref()) {
                // If this fails, so will the model, and dbt reports that better.
                let _ = copy(&history, &subquery(sql), "1 = 0");
            }
            return Ok(());
        };
        let Some(time) = subject.time_in(&live.columns) else { return Ok(()) };
        let days = |from, until| within(dialect, &time, TimeRange::of_days(from, Some(until)));
        let (live, earlier) = (dialect.relation_sql(&live.relation), days(None, window.from));
        if let Some(history) = history {
            copy(&history, &live, &earlier)?;
        }
        let around = Window {
            from: add_days(window.from, -MARGIN_DAYS),
            until: add_days(window.until, MARGIN_DAYS),
        };
        let condition = match () {
            () if self.reads_table => earlier,
            () if self.can_hold_margins && has_windowed_child => {
                let [around, own] = [around, window].map(|one| days(Some(one.from), one.until));
                format!("{around} and not ({own})")
            }
            () if self.needs_table => "1 = 0".into(),
            () => return Ok(()),
        };
        copy(&subject.sandboxed, &live, &condition)?;
        Ok(())
    }
}

//! The time column that a subject's SQL shows, for one that names none.

use super::subjects::AuditedModel;
use crate::analysis::{self, Question, TypedName};
use crate::render::{Renderer, Request};
use crate::sql::scan;
use crate::warehouse::{Column, Dialect, TimeChoice};

impl AuditedModel<'_> {
    /// It must be a column of the live table, as only that has days to compare.
    pub(super) fn infer_time_column(
        &self,
        renderer: &Renderer,
        dialect: &dyn Dialect,
    ) -> Option<String> {
        let (node, live) = (self.node, self.live.as_ref()?);
        if node.resource_type != "model"
            || node.is_python()
            || TimeChoice::named(node, None).is_some()
        {
            return None;
        }
        let sql = dialect.respelled(renderer.full_refresh_texts(node).into_iter().next()?);
        let later_sql = match node.materialized() {
            "incremental" => renderer.later_run_texts(node, &Request::default()),
            _ => Vec::new(),
        };
        let typed = |Column { name, data_type }| TypedName { name, data_type };
        let output: Vec<TypedName> = live.columns.iter().cloned().map(typed).collect();
        let question = Question {
            sql: scan::without_final_semicolon(&sql),
            adapter: &renderer.project.target.adapter,
            later_sql: &later_sql,
            this: Some(&node.relation()),
            time_hints: &TimeChoice::hints(node),
            unique_key: &node.unique_key(),
            output: Some(&output),
            ..Question::default()
        };
        analysis::analyze(&question).time_column
    }
}

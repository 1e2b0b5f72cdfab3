//! What a backfill does with hooks.
//!
//! [`statement`] renders them, `analysis::effect` says what each statement writes, and [`survey`] what the
//! selected models read. From those [`sorter`] decides, and [`state`] finds a watermark.

mod on_run;
mod sorted;
mod sorter;
mod state;
mod statement;
mod stored_values;
mod survey;

use self::on_run::of_the_run;
pub use self::sorted::{HookChoice, HookScope, Hooks};
use self::sorter::Sorter;
pub use self::state::{changes_before_later_runs, keeps_state};
use self::statement::When;
pub use self::statement::{parts as statements_of, shown};
pub use self::stored_values::HookEffects;
use self::survey::{Surveyor, first_run};
use super::query::Query;
use super::source::Model;
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::render::Request;
use crate::window::Span;

impl Hooks {
    pub fn of(
        session: &mut Session,
        model: &Model,
        query: &Query,
        scope: &HookScope,
        has_table: bool,
    ) -> RunResult<Self> {
        Hooks::for_window(session, model, query.window, scope, has_table)
    }

    /// `window` is the one that the model's whole query is rendered for.
    pub fn for_window(
        session: &mut Session,
        model: &Model,
        window: Option<Span>,
        scope: &HookScope,
        has_table: bool,
    ) -> RunResult<Self> {
        let (env, node) = (model.env, model.node);
        let surveyor =
            Surveyor { renderers: scope.renderers, selected: scope.selected, model: Some(model) };
        let parents = model.stand_ins.iter().map(|it| (it.id.clone(), it.live.clone())).collect();
        let request =
            first_run(Request { parents, ..model.whole_request(window, model.pinned_today()) });
        let mut statements = statement::of_model(env, &model.renderer, node, &request)?;
        let mut notes = Vec::new();
        if scope.is_leader {
            for view in scope.selected.iter().filter(|node| node.materialized() == "view") {
                let request = first_run(Request::default());
                statements.extend(statement::of_model(env, &model.renderer, view, &request)?);
            }
            let of_the_run = of_the_run(session, surveyor)?;
            statements.extend(of_the_run.0);
            notes = of_the_run.1;
            statements.sort_by_key(|it| (it.when != When::RunStart, it.when == When::RunEnd));
        }
        let sorter = Sorter { model, surveyor, choice: scope.choice, has_table };
        let mut hooks = sorter.sort(session, &statements)?;
        hooks.skipped.extend(notes);
        hooks.keeps_state = state::among(session, surveyor, (node, &request), &statements)?;
        Ok(hooks)
    }
}

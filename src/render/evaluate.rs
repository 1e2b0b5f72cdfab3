//! Rendering for a simulation: with other answers than the warehouse's, and Jinja that is not the model's own.

use std::sync::Mutex;

use super::context::Task;
use super::fault::FaultCause;
use super::introspect::{Introspect, Memory};
use super::parse_time::ParseTime;
use super::reach::ReachableCode;
use super::{Mode, Renderer, Request, Unrendered, native, report};
use crate::project::Node;

impl<'a> Renderer<'a> {
    /// A native renderer on the same clock that asks `answers`. It shares the compiled macros.
    pub fn asking<'b>(&self, answers: impl Introspect + 'b) -> Renderer<'b>
    where
        'a: 'b,
    {
        Renderer {
            project: self.project,
            clock: self.clock,
            mode: Mode::Native,
            setup: self.setup.clone(),
            memory: Memory::new(answers),
            parse_time: ParseTime::default(),
            fallback: None,
            routes: Mutex::default(),
            memos: Mutex::default(),
        }
    }

    pub fn may_look_up_columns(&self, node: &Node) -> bool {
        ReachableCode::of(self.project, node).calls("get_columns_in_relation")
    }

    /// The words of the error, if `node` does not render for want of a var.
    pub fn unset_var(&self, node: &Node, request: &Request) -> Option<String> {
        let fault = self.natively(node, &self.pinned(request)).err()?;
        matches!(fault.cause, FaultCause::UnsetVar).then_some(fault.message)
    }

    /// What `source` prints where the materialization of `node` runs. It may not write.
    pub fn evaluate(
        &self,
        node: &Node,
        request: &Request,
        source: &str,
    ) -> Result<String, Unrendered> {
        let request = self.pinned(request);
        let model_sql = self.natively(node, &request).ok().map(|rendered| rendered.sql);
        let task = Task::Hook { source: source.into(), is_post: false, model_sql };
        let (text, seen) = native::attempt(&self.setup, &self.memory, node, &request, task);
        if let Some(write) = seen.writes.first() {
            return Err(Unrendered::NeedsDbt(super::writes::refusal(&node.name, write)));
        }
        text.map_err(|fault| {
            let error = report::error(self.project, node, &fault);
            match fault.may_be_ours() || matches!(fault.cause, FaultCause::Writes) {
                true => Unrendered::NeedsDbt(error),
                false => Unrendered::Failed(error),
            }
        })
    }
}

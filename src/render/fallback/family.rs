//! What is remembered of dbt's earlier renders of each model.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::placeholders::{self, CompiledDraft};
use crate::project::Project;
use crate::render::context::Setup;
use crate::render::{Rendered, Request};
use crate::warehouse::Warehouse;

pub struct Fallback<'a> {
    pub(super) project: &'a Project,
    pub(super) warehouse: &'a Warehouse<'a>,
    pub(super) setup: Arc<Setup>,
    /// By node. Held while dbt runs, so that one call serves every thread that waits for it.
    pub(super) known: Mutex<HashMap<String, Vec<Family>>>,
}

/// Requests that differ in their window alone.
pub(super) struct Family {
    /// Each compile so far. The first stands for the family.
    pub compiled: Vec<(Request, Rendered)>,
    pub way: FallbackMode,
}

pub(super) enum FallbackMode {
    /// It fits the one real compile. As that does not show what the parse made of the vars, it has
    /// yet to fit a second.
    Unchecked(CompiledDraft),
    Substitute(CompiledDraft),
    CompileEach,
}

impl Family {
    pub(super) fn has(&self, request: &Request) -> bool {
        let (first, rendered) = &self.compiled[0];
        let is_alike = |name: &String| match (first.vars.get(name), request.vars.get(name)) {
            (Some(a), Some(b)) if placeholders::varies(name, a) => {
                placeholders::varies(name, b)
                    && std::mem::discriminant(a) == std::mem::discriminant(b)
            }
            (a, b) => a == b,
        };
        (&first.this, &first.parents, first.batch.is_some())
            == (&request.this, &request.parents, request.batch.is_some())
            && (first.table_exists, first.full_refresh)
                == (request.table_exists, request.full_refresh)
            && match self.way {
                // Another window may read other vars, and `compiled` is looked up by all of them.
                FallbackMode::CompileEach => true,
                _ => rendered.vars_read.iter().all(is_alike),
            }
    }
}

impl<'a> Fallback<'a> {
    pub fn new(project: &'a Project, warehouse: &'a Warehouse<'a>, setup: Arc<Setup>) -> Self {
        Fallback { project, warehouse, setup, known: Mutex::default() }
    }
}

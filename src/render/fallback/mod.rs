//! Letting dbt render a model, in as few calls as is safe.

mod compile;
mod family;
mod placeholders;

use self::compile::Compiled;
pub use self::compile::{CompileJob, plain_request};
pub use self::family::Fallback;
use self::family::{FallbackMode, Family};
use self::placeholders::CompiledDraft;
use super::{Rendered, Request};
use crate::error::Result;
use crate::project::Node;
use crate::sync::lock;

impl<'a> Fallback<'a> {
    /// `reaches_parse` says that the request's vars change names or configs, which no placeholder shows.
    pub fn render(&self, node: &Node, request: &Request, reaches_parse: bool) -> Result<Rendered> {
        let mut known = lock(&self.known);
        let families = known.entry(node.unique_id.clone()).or_default();
        let Some(family) = families.iter_mut().find(|family| family.has(request)) else {
            let drafts = if reaches_parse { Vec::new() } else { placeholders::drafts(request) };
            let Compiled { rendered, drafts: sqls, is_provisional, .. } =
                self.compile_for(node, request, &drafts)?;
            if is_provisional {
                return Ok(rendered);
            }
            let stencil = CompiledDraft::new(request, &rendered.sql, drafts, sqls)
                .filter(|_| !rendered.queried_own_table);
            let way = stencil.map_or(FallbackMode::CompileEach, FallbackMode::Unchecked);
            families.push(Family { compiled: vec![(request.clone(), rendered.clone())], way });
            return Ok(rendered);
        };
        if let Some((_, rendered)) = family
            .compiled
            .iter()
            .find(|(own, rendered)| own == request && !rendered.queried_own_table)
        {
            return Ok(rendered.clone());
        }
        let (first_request, first) = &family.compiled[0];
        family.way = match std::mem::replace(&mut family.way, FallbackMode::CompileEach) {
            FallbackMode::Unchecked(stencil) => {
                let other = placeholders::shifted(first_request);
                let fits = |Compiled { rendered: real, .. }| {
                    real.sql == stencil.fill(&other) && real.sql_header == first.sql_header
                };
                if self.compile_for(node, &other, &[]).is_ok_and(fits) {
                    FallbackMode::Substitute(stencil)
                } else {
                    FallbackMode::CompileEach
                }
            }
            way => way,
        };
        if let FallbackMode::Substitute(stencil) = &family.way {
            return Ok(Rendered { sql: stencil.fill(request), ..first.clone() });
        }
        let Compiled { rendered, is_provisional, .. } = self.compile_for(node, request, &[])?;
        if !is_provisional {
            family.compiled.push((request.clone(), rendered.clone()));
        }
        Ok(rendered)
    }

    fn compile_for(&self, node: &Node, request: &Request, drafts: &[Request]) -> Result<Compiled> {
        let mut compiled = self.compile_one(CompileJob {
            drafts: drafts.into(),
            ..CompileJob::new(node, request.clone())
        })?;
        if !compiled.saw_request {
            compiled.rendered = self.adapt(node, request, compiled.rendered)?;
        }
        Ok(compiled)
    }

    /// Whether chunks of `node` are known to need no more calls of dbt.
    pub fn substitutes(&self, node: &Node) -> bool {
        let known = lock(&self.known);
        let families = known.get(&node.unique_id).into_iter().flatten();
        // A first run is rendered once, for the table's columns, and never as a chunk.
        let mut of_chunks =
            families.filter(|family| family.compiled[0].0.table_exists != Some(false)).peekable();
        of_chunks.peek().is_some()
            && of_chunks.all(|family| matches!(family.way, FallbackMode::Substitute(_)))
    }
}

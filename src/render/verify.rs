//! Comparing native SQL with dbt's own, before a table is built from it.

use super::fallback::{CompileJob, plain_request};
use super::fault::{Fault, FaultCause};
use super::{DIFFERS, Renderer, Request, report, verdict};
use crate::error::Result;
use crate::project::Node;

impl Renderer<'_> {
    /// Compares the native SQL of the branch that each request names with dbt's own, in one call of dbt.
    /// If they differ, later renders of that model go to dbt. The verdict is cached on the project's
    /// fingerprint. A model may be listed once for each of its branches.
    pub fn verify_all(&self, renders: &[(&Node, Request)]) -> Result<()> {
        let Some(fallback) = &self.fallback else { return Ok(()) };
        let (mut jobs, mut asked) = (Vec::new(), Vec::new());
        for (node, request) in renders {
            if self.goes_to_dbt(node) || verdict::agrees(self.project, node, request) {
                continue;
            }
            if let Some(to_compare) = self.to_compare(node, request)? {
                jobs.push(CompileJob::new(node, to_compare));
                asked.push(request);
            }
        }
        let Some(first) = jobs.first() else { return Ok(()) };
        // A dbt that does not load our plugin takes the plain branch, which must not write either.
        let plain = plain_request(&jobs);
        for CompileJob { node, .. } in &jobs {
            if let Err(fault @ Fault { cause: FaultCause::Writes, .. }) =
                self.natively(node, &plain)
            {
                return Err(report::error(self.project, node, &fault));
            }
        }
        let others = jobs.iter().filter(|job| job.node.unique_id != first.node.unique_id).count();
        let subject = if others == 0 { &first.node.name } else { "the models" };
        self.project.log.info(&format!("Checking the SQL of {subject} against dbt's"));

        let compiled = fallback.compile(&jobs)?;
        for ((CompileJob { node, request, .. }, theirs), asked) in
            jobs.iter().zip(compiled).zip(asked)
        {
            let ours = self.natively(node, if theirs.saw_request { request } else { &plain });
            let is_same = ours.is_ok_and(|ours| {
                (ours.sql, ours.sql_header) == (theirs.rendered.sql, theirs.rendered.sql_header)
            });
            if !is_same {
                self.send_to_dbt(node, DIFFERS);
            }
            verdict::write(self.project, node, asked, is_same)?;
        }
        Ok(())
    }

    /// The request to put to both renderers. None if there is no native SQL to compare.
    fn to_compare(&self, node: &Node, request: &Request) -> Result<Option<Request>> {
        let request = self.pinned(request);
        if request.table_exists.is_none() && !request.full_refresh {
            // Chunks take the branch for a table that exists, so that is the one to compare.
            let standing = Request { table_exists: Some(true), ..request.clone() };
            if self.natively(node, &standing).is_ok() {
                return Ok(Some(standing));
            }
        }
        match self.natively(node, &request) {
            Ok(_) => Ok(Some(request)),
            Err(fault @ Fault { cause: FaultCause::Unsupported, .. }) => {
                self.send_to_dbt(node, &report::reason(self.project, &fault));
                Ok(None)
            }
            Err(_) => self.render(node, &request).map(|_| None),
        }
    }
}

//! Which macros a piece of Jinja may call, going by the words in it.
//!
//! dbt's `depends_on` lacks calls in branches that parsing does not take. This errs the other
//! way, and rendering then clears the models that it names in vain.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::project::Manifest;
use crate::project::manifest::Macro;

pub struct Reach<'m> {
    manifest: &'m Manifest,
    calls: Vec<OnceLock<BTreeSet<usize>>>,
}

impl<'m> Reach<'m> {
    pub fn new(manifest: &'m Manifest) -> Self {
        Reach { manifest, calls: vec![OnceLock::new(); manifest.macros.len()] }
    }

    fn named_in(&self, code: &str) -> BTreeSet<usize> {
        let words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.flat_map(|word| self.manifest.macros_called(word)).copied().collect()
    }

    pub fn macros_of(&self, code: &str) -> Vec<&'m Macro> {
        let (macros, mut found) = (&self.manifest.macros, self.named_in(code));
        let mut waiting: Vec<_> = found.iter().copied().collect();
        while let Some(at) = waiting.pop() {
            let calls = self.calls[at].get_or_init(|| self.named_in(&macros[at].macro_sql));
            waiting.extend(calls.iter().filter(|call| found.insert(**call)));
        }
        found.into_iter().map(|at| &macros[at]).collect()
    }
}

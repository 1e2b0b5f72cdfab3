//! Values can compare equal and still differ: `citext`, text under a collation, `1.0` and `1.00`,
//! or one instant in two zones. A function of such a key may part the rows of one group.

use super::{Demand, PushResult, Pusher};
use crate::analysis::class::Class;
use crate::analysis::term::{Form, Term};
use crate::analysis::uses::NodeId;

impl Pusher<'_> {
    /// Whether rows that compare equal on `keys` must fall in the same chunk by `term`.
    pub(super) fn follows_from(&self, term: &Term, keys: &[Term]) -> bool {
        let is_exact = |key: &&Term| match key {
            Term::Opaque(name) => name.related.iter().all(|one| self.is_exact(one, term)),
            _ => self.is_exact(key, term),
        };
        let exact: Vec<Term> = keys.iter().filter(is_exact).cloned().collect();
        (term.first_opaque().is_none() && keys.contains(term)) || term.is_determined_by(&exact)
    }

    /// Whether no part of a term can be a key whose equal values differ.
    pub(super) fn has_exact_parts(&self, term: &Term) -> bool {
        let is_inexact = |part: &Term| !part.columns().is_empty() && !self.is_exact(part, term);
        term.args().iter().all(|arg| arg.find(&is_inexact).is_none())
    }

    /// Whether equal values of `part` are the same to `whole`.
    fn is_exact(&self, part: &Term, whole: &Term) -> bool {
        match part.class() {
            // How many digits a number has does not show in a time that is made of it.
            Class::Inexact if whole.class().time_type().is_some() => true,
            Class::Instant if has_one_zone(part) => true,
            class => self.plan.is_exact(class),
        }
    }

    /// For `distinct` and `union`, with a demand on the node's own columns.
    pub(super) fn check_equal_rows(&self, id: NodeId, demand: &Demand) -> PushResult<()> {
        let parts_rows = |term: &&Term| {
            let columns: Vec<Term> =
                term.columns().into_iter().cloned().map(Term::Column).collect();
            !self.follows_from(term, &columns)
        };
        match demand.terms().iter().find(parts_rows) {
            Some(term) => {
                let name = self.output_name(id, term);
                self.blocked(
                    id,
                    "types",
                    format!("equal values of `{name}` may be spelled differently"),
                )
            }
            None => Ok(()),
        }
    }
}

/// Whether an instant is made in one zone, of values that have none of their own.
fn has_one_zone(term: &Term) -> bool {
    let Term::Call(call) = term else { return matches!(term, Term::Constant(_)) };
    let has_no_zone = |arg: &Term| match arg.class() {
        Class::Instant => has_one_zone(arg),
        class => class.is_number() || class.time_type().is_some() || arg.columns().is_empty(),
    };
    call.form == Form::AtTimeZone || call.args.iter().all(has_no_zone)
}

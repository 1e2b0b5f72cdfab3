//! A filter runs before the model's own `where`, so an expression in it that may fail takes that
//! `where` along: `case when raw <> 'n/a' then cast(raw as date) end`.

use super::{Demand, Pusher};
use crate::analysis::Rule;
use crate::analysis::chain::chain;
use crate::analysis::plan::{QueryPlan, Select};
use crate::analysis::term::{Form, Term};

impl Pusher<'_> {
    /// The demands to try in place of this one, safest first. Each is the same for the rows that
    /// pass the select's `where`.
    pub(super) fn guarded(&self, select: &Select, demand: &Demand) -> Vec<Demand> {
        if self.is_loose(Rule::Guard)
            || !demand.terms().iter().any(|term| may_fail(term, self.plan))
        {
            return Vec::new();
        }
        // An operator further down may let only the term's own columns pass.
        let mut demands: Vec<Demand> = [false, true]
            .map(|only_own| demand.map(|term| self.guard(select, term, only_own)))
            .into();
        demands.retain(|guarded| guarded != demand);
        demands.dedup();
        demands
    }

    fn guard(&self, select: &Select, term: &Term, only_own: bool) -> Term {
        let own = term.columns();
        let Some(source) = own.first().map(|column| column.source) else { return term.clone() };
        if !may_fail(term, self.plan) || own.iter().any(|column| column.source != source) {
            return term.clone();
        }
        let can_guard = |condition: &&Term| {
            let columns = condition.columns();
            condition.first_opaque().is_none()
                && !columns.is_empty()
                && columns
                    .iter()
                    .all(|column| column.source == source && (!only_own || own.contains(column)))
        };
        let mut conditions: Vec<&Term> = select.conditions.iter().filter(can_guard).collect();
        conditions.sort_by_key(|condition| condition.may_fail());
        conditions.into_iter().rev().fold(term.clone(), |inner, condition| {
            let guarded =
                Term::call(Form::Case, vec![condition.clone(), inner.clone()], self.plan.adapter);
            if guarded.first_opaque().is_some() { inner } else { guarded }
        })
    }
}

/// The text that a chain makes of a time is always fit for its next step.
pub fn may_fail(term: &Term, plan: &QueryPlan) -> bool {
    term.may_fail() && chain(term, plan).is_none_or(|chain| chain.root.may_fail())
}

//! Chooses a key where a demand leaves it open: at the first operator that needs one.

use std::cmp::Reverse;

use super::{Demand, PushResult, Pusher, Route};
use crate::analysis::Rule;
use crate::analysis::class::Class;
use crate::analysis::parse::shorten;
use crate::analysis::plan::{Distinct, OutputShape, Select};
use crate::analysis::term::{Slot, Term};
use crate::analysis::uses::NodeId;

const MAX_CANDIDATES: usize = 12;
const MAX_KEY_PARTS: usize = 4;

type Attempt<'a> = &'a dyn Fn(&Demand) -> PushResult<Route>;

struct KeyCandidate {
    term: Term,
    name: String,
}

impl Pusher<'_> {
    pub(super) fn pick_key(&self, id: NodeId, select: &Select) -> PushResult<Route> {
        let distinct = select.distinct.as_ref().filter(|_| !self.is_loose(Rule::Distinct));
        let mut keys = match (distinct, select.windows.first(), &select.grouping) {
            (Some(Distinct::On(keys)), ..) => keys.clone(),
            (Some(Distinct::Rows), ..) => {
                let guesses = self.guesses(&self.plan.nodes[id].shape).into_iter();
                select.terms.iter().cloned().chain(guesses.map(|slot| select.term(&slot))).collect()
            }
            (None, Some(window), _) => window.partition.clone(),
            (None, None, Some(grouping)) => grouping.keys.clone(),
            (None, None, None) => match select.possible_aggregate {
                Some(token) if !self.is_loose(Rule::UnknownAggregate) => {
                    let quote = self.plan.text.quote_call(token);
                    return self.blocked(id, "aggregate", format!("`{quote}` may be an aggregate"));
                }
                _ => return self.limit_from(id, select, &Demand::AnyKey),
            },
        };
        // Of a name that may be a column or an alias, one reading may follow from both.
        let readings =
            keys.iter().filter_map(Term::first_opaque).flat_map(|name| name.related.clone());
        let readings: Vec<Term> = readings.filter(|term| term.is_determined_by(&keys)).collect();
        keys.extend(readings);
        let attempt = |demand: &Demand| self.below_list(id, select, demand);
        self.pick_among(id, select, keys, &attempt).unwrap_or_else(|| self.keyless(id, select))
    }

    fn keyless(&self, id: NodeId, select: &Select) -> PushResult<Route> {
        let text = &self.plan.text;
        match (&select.distinct, select.windows.first(), &select.grouping) {
            (None, Some(window), _) if window.partition.is_empty() => self.blocked(
                id,
                "window",
                format!("`{}` reads all rows", text.quote_call(window.token)),
            ),
            (None, Some(window), _) => {
                let quote = text.quote_call(window.token);
                self.blocked(id, "window", format!("`{quote}` has no key that can be traced"))
            }
            (None, None, Some(grouping)) => {
                self.grouped(id, select, grouping, "that share no key that can be traced")
            }
            _ => self.blocked(
                id,
                "distinct",
                "`select distinct` has no key that can be traced".into(),
            ),
        }
    }

    /// The best key made of these terms over a select's sources. `None` if there is none to try.
    pub(super) fn pick_among(
        &self,
        id: NodeId,
        select: &Select,
        terms: Vec<Term>,
        attempt: Attempt,
    ) -> Option<PushResult<Route>> {
        let shape = &self.plan.nodes[id].shape;
        let candidate = |term: Term| {
            let own = select.describe(&term)?;
            let shown = self.shown_at(id, select, &term);
            let alias =
                shown.as_ref().and_then(|slot| shape.name(slot)).map(|name| name.text.to_string());
            Some(KeyCandidate {
                name: alias.filter(|alias| self.is_preferred(alias)).unwrap_or(own),
                term,
            })
        };
        let picked = self.pick(
            terms.into_iter().take(10 * MAX_CANDIDATES).filter_map(candidate).collect(),
            attempt,
        )?;
        Some(picked.map(|(key, mut route)| {
            route.shown = key.iter().map(|term| self.shown_at(id, select, term)).collect();
            route
        }))
    }

    /// The same, among a node's own columns.
    pub(super) fn pick_column(&self, id: NodeId, attempt: Attempt) -> Option<PushResult<Route>> {
        let shape = &self.plan.nodes[id].shape;
        let candidate = |slot: Slot| {
            let name = shape.name(&slot).map_or(String::new(), |name| name.text.to_string());
            KeyCandidate { name, term: shape.column(0, slot) }
        };
        let picked = self.pick(self.slots(shape).into_iter().map(candidate).collect(), attempt)?;
        Some(picked.map(|(key, mut route)| {
            route.shown = Some(
                key.iter().flat_map(Term::columns).map(|column| column.slot.clone()).collect(),
            );
            route
        }))
    }

    /// A table, or a CTE that others use too, needs a key that can be written where it is named.
    pub(super) fn pick_source_column(
        &self,
        id: NodeId,
        select: &Select,
        input: usize,
    ) -> PushResult<Route> {
        let source = &select.sources[input];
        let mut slots = self.slots(&source.shape);
        // A role may be denied the columns that the query does not use.
        if self.plan.table(source.node).is_some() && !self.is_pinned {
            slots.retain(|slot| !matches!(slot, Slot::At(at) if !self.is_named(source.node, *at)));
        }
        slots.sort_by_cached_key(|slot| {
            Reverse(source.shape.name(slot).map(|name| self.merit(&name.text)))
        });
        let mut terms: Vec<Term> =
            slots.into_iter().map(|slot| source.shape.column(input, slot)).collect();
        if source.shape.is_open && !self.is_pinned {
            let used =
                select.terms.iter().flat_map(Term::columns).filter(|column| column.source == input);
            terms.extend(used.map(|column| Term::Column(column.clone())));
        }
        let attempt = |demand: &Demand| {
            let Some(term) = demand.terms().first() else { return self.keyless(id, select) };
            self.check_types(id, demand, |_| select.describe(term).unwrap_or_default())?;
            self.limit_source(id, select, input, demand)
        };
        self.pick_among(id, select, terms, &attempt).unwrap_or_else(|| {
            let name = source.name.as_ref().map_or("a subquery".into(), |name| shorten(&name.text));
            let kind = if source.shape.is_open { "unknown columns" } else { "no key" };
            self.blocked(id, kind, format!("no column of `{name}` is known to make a key"))
        })
    }

    fn slots(&self, shape: &OutputShape) -> Vec<Slot> {
        (0..shape.fields.len()).map(Slot::At).chain(self.guesses(shape)).collect()
    }

    /// With no warehouse, the preferred names are taken to be among the unknown columns.
    fn guesses(&self, shape: &OutputShape) -> Vec<Slot> {
        let names = self.preferred.iter().filter(|_| self.plan.is_forecast);
        let slots = names.filter_map(|name| shape.slot(&self.plan.adapter.typed_name(name)));
        slots.filter(|slot| matches!(slot, Slot::Named(_))).collect()
    }

    /// The output column that is just this term.
    pub(super) fn shown_at(&self, id: NodeId, select: &Select, term: &Term) -> Option<Slot> {
        if let Some(at) = select.terms.iter().position(|shown| shown == term) {
            return Some(Slot::At(at));
        }
        let Term::Column(column) = term else { return None };
        let is_starred =
            matches!(column.slot, Slot::Named(_)) && select.term(&column.slot) == *term;
        let shape = &self.plan.nodes[id].shape;
        shape
            .slot(shape.name(&column.slot).filter(|_| is_starred)?)
            .filter(|slot| *slot == column.slot)
    }

    fn is_preferred(&self, name: &str) -> bool {
        self.preferred
            .iter()
            .any(|preferred| preferred.trim_matches(['"', '`']).eq_ignore_ascii_case(name))
    }

    /// Whether a key of these columns is taken to be unique, so that more would add nothing.
    fn tells_rows_apart(&self, names: &[String]) -> bool {
        let preferred = names.iter().filter(|name| self.is_preferred(name)).count();
        names.iter().any(|name| name.eq_ignore_ascii_case("id"))
            || (preferred > 0 && preferred >= self.preferred.len())
    }

    /// How likely a column of this name is to have many values.
    fn merit(&self, name: &str) -> u8 {
        let lower = name.to_lowercase();
        let last_word = lower.rsplit('_').next().unwrap_or_default();
        let is_id = matches!(last_word, "id" | "key" | "uuid" | "hash" | "address")
            || lower.starts_with("id_");
        2 * u8::from(self.is_preferred(name)) + u8::from(is_id)
    }

    /// Tries each candidate alone, then adds to the best those that cost it no input.
    fn pick(
        &self,
        mut candidates: Vec<KeyCandidate>,
        attempt: Attempt,
    ) -> Option<PushResult<(Vec<Term>, Route)>> {
        candidates
            .retain(|one| one.term.first_opaque().is_none() && !one.term.columns().is_empty());
        if self.is_pinned {
            let named = |name: &String| {
                let found = candidates
                    .iter()
                    .find(|one| one.name.eq_ignore_ascii_case(name.trim_matches(['"', '`'])));
                found.map(|one| one.term.clone())
            };
            let key: Vec<Term> = self.preferred.iter().map(named).collect::<Option<_>>()?;
            return Some(attempt(&Demand::Key(key.clone())).map(|route| (key, route)));
        }
        candidates.retain(|one| !has_few_values(&one.name, one.term.class()));
        let is_usable = |term: &Term| term.class().can_be_key() || term.class() == Class::Unknown;
        candidates.sort_by_cached_key(|one| Reverse((is_usable(&one.term), self.merit(&one.name))));
        candidates.truncate(MAX_CANDIDATES);
        let mut first_failure = None;
        let mut usable = Vec::new();
        for KeyCandidate { term, name } in candidates {
            match attempt(&Demand::Key(vec![term.clone()])) {
                Ok(route) => usable.push((term, name, route)),
                Err(blocked) => drop(first_failure.get_or_insert(blocked)),
            }
        }
        usable.sort_by_key(|(.., route)| Reverse(route.tables));
        let mut usable = usable.into_iter();
        let Some((first, name, mut best)) = usable.next() else { return first_failure.map(Err) };
        let mut key = vec![first];
        let mut names = vec![name];
        for (term, name, _) in usable {
            if key.len() == MAX_KEY_PARTS || self.tells_rows_apart(&names) {
                break;
            }
            if term.is_determined_by(&key) {
                continue;
            }
            let wider = [&key[..], &[term]].concat();
            if let Some(route) = attempt(&Demand::Key(wider.clone()))
                .ok()
                .filter(|route| route.tables >= best.tables)
            {
                (key, best) = (wider, route);
                names.push(name);
            }
        }
        Some(Ok((key, best)))
    }
}

/// Whether a column is sure, or by dbt's conventions likely, to have too few values to split on.
pub fn has_few_values(name: &str, class: Class) -> bool {
    let name = name.to_lowercase();
    matches!(class, Class::Boolean | Class::Null)
        || name.ends_with("source_relation")
        || name.starts_with("is_")
        || name.starts_with("has_")
}

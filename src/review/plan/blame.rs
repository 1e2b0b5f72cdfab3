//! Of the changed macros that a model may call, keeps those that really changed its SQL.
//!
//! Each is put back as it was, alone, and the model is rendered again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::compare::{NodeComparer, NodeDifference};
use super::side::{Pair, ProjectVersion};
use super::{Reason, sql_text};
use crate::project::{Node, Project};
use crate::sync::in_parallel;

/// `with_side` gives the function a side that renders the project.
pub fn clear_innocent_macros(
    comparer: &NodeComparer,
    pairs: &[Pair],
    verdicts: &mut [Option<NodeDifference>],
    with_side: impl Fn(&Project, &mut dyn FnMut(&ProjectVersion)),
) {
    // A sole reason needs no trial.
    let is_open = |verdict: &&NodeDifference| verdict.is_real && verdict.reasons.len() > 1;
    let open: Vec<(usize, &NodeDifference)> = (verdicts.iter().enumerate())
        .filter_map(|(at, verdict)| Some((at, verdict.as_ref().filter(is_open)?)))
        .collect();
    let reasons = open.iter().flat_map(|(_, verdict)| &verdict.reasons);
    let suspects: BTreeSet<&String> = reasons.filter_map(Reason::macro_name).collect();

    let mut innocent = HashMap::<usize, Vec<Reason>>::new();
    for name in suspects {
        let reason = Reason::Macro(name.clone());
        let tried: Vec<_> = open.iter().filter(|(_, v)| v.reasons.contains(&reason)).collect();
        with_side(&with_old_macro(comparer, name), &mut |without| {
            let is_same =
                in_parallel(&tried, |(at, _)| gives_the_same(&comparer.new, without, pairs[*at].1));
            for ((at, _), _) in tried.iter().zip(is_same).filter(|(_, is_same)| *is_same) {
                innocent.entry(*at).or_default().push(reason.clone());
            }
        });
    }
    for (at, innocent) in innocent {
        // Two macros may each be enough for the change, so that neither is needed.
        if let Some(verdict) = verdicts[at].as_mut().filter(|v| v.reasons.len() > innocent.len()) {
            verdict.reasons.retain(|reason| !innocent.contains(reason));
        }
    }
}

fn with_old_macro(comparer: &NodeComparer, name: &str) -> Project {
    let (was, is) = (&comparer.old.project.manifest, comparer.new.project);
    let mut macros = is.manifest.macros.clone();
    macros.retain(|id, found| found.name != name || was.macros.contains_key(id));
    let old = was.macros.iter().filter(|(_, found)| found.name == name);
    macros.extend(old.map(|(id, found)| (id.clone(), found.clone())));
    Project { manifest: Arc::new(is.manifest.with_macros(macros)), ..is.clone() }
}

fn gives_the_same(one: &ProjectVersion, other: &ProjectVersion, node: &Node) -> bool {
    let sql = |side: &ProjectVersion| {
        let model = side.renders(node)?.into_iter().map(|rendered| rendered.sql);
        Some(model.chain(side.hooks(node)?).collect::<Vec<_>>())
    };
    sql(one)
        .zip(sql(other))
        .is_some_and(|(a, b)| sql_text::all_mean_the_same(one.dialect(), &a, &b))
}

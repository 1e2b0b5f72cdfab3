//! The words of `--columns`: `COLUMN`, `MODEL.COLUMN` and `MODEL.*`.

use std::collections::{BTreeMap, BTreeSet};

use crate::backfill::selected::Selected;
use crate::error::{Error, Result};
use crate::project::{Manifest, Node};

const ALL: &str = "*";

/// Columns are in lower case.
#[derive(Debug, Clone, Default)]
pub struct RefillColumns {
    pub bare: BTreeSet<String>,
    /// By the models' unique ids.
    qualified: BTreeMap<String, BTreeSet<String>>,
}

impl RefillColumns {
    pub fn parse(manifest: &Manifest, selected: &Selected, words: &[String]) -> Result<Self> {
        let column = |name: &str| name.trim().trim_matches(['"', '`']).to_lowercase();
        let mut names = RefillColumns::default();
        for word in words {
            // A column's own name may have a dot.
            let qualified = word.rsplit_once('.');
            let qualified = qualified
                .and_then(|(model, name)| Some((manifest.model(model.trim()).ok()?, name)));
            let Some((model, name)) = qualified else {
                names.bare.insert(column(word));
                continue;
            };
            let is_selected = selected.nodes.iter().any(|node| node.unique_id == model.unique_id);
            if !is_selected && model.materialized() != "ephemeral" {
                let label = model.label();
                return Err(Error::failed(format!(
                    "--columns names {label}, which is not selected"
                ))
                .hint(format!("add {label}+ to the selection")));
            }
            names.qualified.entry(model.unique_id.clone()).or_default().insert(column(name));
        }
        let is_named_ephemeral =
            |node: &&&Node| node.materialized() == "ephemeral" && selected.names_outright(node);
        for node in selected.nodes.iter().filter(is_named_ephemeral) {
            names.qualified.entry(node.unique_id.clone()).or_default().extend(names.bare.clone());
        }
        Ok(names)
    }

    /// The columns that are named as those of `node`.
    pub fn of(&self, node: &Node) -> BTreeSet<String> {
        self.qualified.get(&node.unique_id).cloned().unwrap_or_default()
    }

    pub fn has_all_of(&self, node: &Node) -> bool {
        self.of(node).contains(ALL)
    }

    pub fn ephemeral_models<'m>(&self, manifest: &'m Manifest) -> impl Iterator<Item = &'m Node> {
        let models = self.qualified.keys().filter_map(|id| manifest.get(id));
        models.filter(|node| node.materialized() == "ephemeral")
    }
}

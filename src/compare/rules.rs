//! How two versions of one model are compared: by which key, and without which columns.

use serde::Serialize;
use serde_json::Value as Json;

use super::floats::TOLERANCE;
use crate::analysis::{Analysis, Origin, TableName};
use crate::error::{Error, Result, nearest};
use crate::project::Node;

const UNSTEADY: &str = "it depends on the current time, or is random";

/// What the command line says.
#[derive(Debug, Clone)]
pub struct CompareSettings {
    /// The relative difference up to which floats are equal.
    pub tolerance: f64,
    pub ignore_columns: Vec<String>,
    /// Keeps the values of rows out of the result.
    pub no_samples: bool,
}

impl Default for CompareSettings {
    fn default() -> Self {
        CompareSettings { tolerance: TOLERANCE, ignore_columns: Vec::new(), no_samples: false }
    }
}

impl CompareSettings {
    /// A slip in the name of a column to leave out is an error. `known` are those of all the tables.
    pub fn require_columns<'n>(&self, known: impl Iterator<Item = &'n str>) -> Result<()> {
        let known: Vec<&str> = known.collect();
        let is_unknown = |name: &&str| !known.iter().any(|own| own.eq_ignore_ascii_case(name));
        let mut names = self.ignore_columns.iter().map(|name| unquoted(name));
        let Some(unknown) = names.find(is_unknown) else { return Ok(()) };
        let hint = match nearest(unknown, known) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "name a column of a selected model".into(),
        };
        Err(Error::failed(format!("--ignore-column names `{unknown}`, which no table has"))
            .hint(hint))
    }
}

fn unquoted(name: &str) -> &str {
    name.trim().trim_matches(['"', '`'])
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Ignored {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub struct Rules {
    /// The first that both sides have tells a changed row from one removed and one added. It need
    /// not be unique.
    pub keys: Vec<Vec<String>>,
    pub ignored: Vec<Ignored>,
    pub tolerance: f64,
    pub shows_values: bool,
    /// For each column, the inputs that its values come from.
    inputs: Vec<(String, Vec<String>)>,
}

impl Rules {
    /// With nothing known of a model.
    pub fn new(settings: &CompareSettings) -> Self {
        let mut rules = Rules {
            keys: Vec::new(),
            ignored: Vec::new(),
            tolerance: settings.tolerance,
            shows_values: !settings.no_samples,
            inputs: Vec::new(),
        };
        settings.ignore_columns.iter().for_each(|name| rules.ignore(name, "--ignore-column"));
        rules
    }

    /// From the model's config and the analysis of its query.
    pub fn of(node: &Node, analysis: &Analysis, settings: &CompareSettings) -> Self {
        let mut rules = Rules::new(settings);
        let listed = &node.setting("meta")["append_diff"]["ignore_columns"];
        let listed = listed.as_array().into_iter().flatten().chain([listed]);
        for name in listed.filter_map(Json::as_str).flat_map(|names| names.split(',')) {
            rules.ignore(name, "meta.append_diff.ignore_columns");
        }
        rules.keys = vec![node.unique_key(), node.primary_key()];
        rules.learn(analysis);
        rules
    }

    /// Takes in what one more analysis of the same rows shows.
    pub fn learn(&mut self, analysis: &Analysis) {
        self.ignore_unsteady(&analysis.unsteady_columns);
        self.keys.extend(analysis.proved_key.clone());
        for (name, origin) in &analysis.lineage.columns {
            let Origin::Columns(columns) = origin else { continue };
            let mut tables: Vec<_> = columns.iter().map(|it| input_name(&it.table)).collect();
            tables.sort();
            tables.dedup();
            self.inputs.insert(0, (name.clone(), tables));
        }
    }

    pub fn without_keys(self) -> Self {
        Rules { keys: Vec::new(), ..self }
    }

    pub fn ignore_unsteady(&mut self, names: &[String]) {
        names.iter().for_each(|name| self.ignore(name, UNSTEADY));
    }

    /// Takes back `ignore_unsteady` for one column, and says whether there was anything to take back.
    pub fn compare_unsteady(&mut self, name: &str) -> bool {
        let is_it = |it: &Ignored| it.reason == UNSTEADY && it.name.eq_ignore_ascii_case(name);
        self.ignored.iter().position(is_it).map(|at| self.ignored.remove(at)).is_some()
    }

    pub fn ignore(&mut self, name: &str, reason: &str) {
        let name = unquoted(name);
        if !self.ignores(name) {
            self.ignored.push(Ignored { name: name.into(), reason: reason.into() });
        }
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|ignored| ignored.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn inputs_of(&self, column: &str) -> Vec<String> {
        let found = self.inputs.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
        found.map(|(_, tables)| tables.clone()).unwrap_or_default()
    }
}

/// A table's schema and name, for people.
pub fn input_name(table: &TableName) -> String {
    table.parts[table.parts.len().saturating_sub(2)..].join(".")
}

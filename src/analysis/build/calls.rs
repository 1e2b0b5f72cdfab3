//! Tells the engine's functions from a user's, and what a call of either may depend on.

use sqlparser::ast::{Ident, ObjectName};

use super::Builder;
use crate::analysis::adapter::Adapter;
use crate::analysis::facts::UserFunction;
use crate::analysis::uses::MarkKind;
use crate::analysis::{Obstacle, Rule, functions};
use crate::words::is_listed;

/// The prefixes of BigQuery's own functions.
const BIGQUERY_SCHEMAS: &str = "safe net hll_count kll_quantiles";

/// A function's name in lower case, without a schema that holds the engine's own. One in any
/// other schema matches no name that we know.
pub fn name_in(path: &ObjectName) -> String {
    let parts: Option<Vec<&Ident>> = path.0.iter().map(|part| part.as_ident()).collect();
    let is_own =
        |schema: &&Ident| is_listed("pg_catalog main system", &schema.value.to_lowercase());
    let is_plain =
        |name: &Ident| name.quote_style.is_none() || name.value == name.value.to_lowercase();
    match parts.as_deref().and_then(<[_]>::split_last) {
        Some((name, schemas)) if schemas.iter().all(is_own) && is_plain(name) => {
            name.value.to_ascii_lowercase()
        }
        _ => path.to_string().to_lowercase(),
    }
}

/// The last part of a function's name, in lower case.
pub fn last_name(path: &ObjectName) -> String {
    let last = path.0.last().and_then(|part| part.as_ident());
    last.map_or(String::new(), |name| name.value.to_lowercase())
}

impl<'a> Builder<'a> {
    pub(super) fn user_function(&self, name: &str) -> Option<&'a UserFunction> {
        self.question.facts?.function(name, self.plan.adapter)
    }

    /// How a call may differ between two runs, if the function is not one that we know to.
    pub(super) fn instability(&mut self, path: &ObjectName) -> Option<MarkKind> {
        let (adapter, name) = (self.plan.adapter, name_in(path));
        let Some(facts) = self.question.facts else {
            return self.is_in_users_schema(&name).then_some(MarkKind::UserFunction);
        };
        let Some(function) = self.user_function(&last_name(path)) else {
            let is_listed = matches!(adapter, Adapter::Postgres | Adapter::DuckDb);
            let is_unknown = match facts.lacks_functions() {
                true => !functions::is_known(&name, adapter),
                false => !is_listed && self.is_in_users_schema(&name),
            };
            return is_unknown.then_some(MarkKind::UserFunction);
        };
        let called = facts.with_callees(function);
        if adapter == Adapter::DuckDb {
            self.refuse_hidden_reads(&name, &called);
        }
        match () {
            _ if called.iter().any(|function| function.reads_clock()) => {
                Some(MarkKind::HiddenClock)
            }
            _ if called.iter().all(|function| function.is_stable) => None,
            _ => Some(MarkKind::UserFunction),
        }
    }

    fn is_in_users_schema(&self, name: &str) -> bool {
        let is_own =
            |schema| self.plan.adapter == Adapter::BigQuery && is_listed(BIGQUERY_SCHEMAS, schema);
        name.split_once('.').is_some_and(|(schema, _)| !is_own(schema))
    }

    /// A DuckDB macro is expanded in place. It sees the query's CTEs, and may fold its rows.
    fn refuse_hidden_reads(&mut self, name: &str, macros: &[&UserFunction]) {
        let words = || macros.iter().flat_map(|function| function.words());
        let is_cte = |word: &str| {
            let ctes = self.ctes.get(&self.plan.adapter.catalog_name(word));
            ctes.is_some_and(|ctes| !ctes.is_empty()) || is_listed("query query_table", word)
        };
        let reads_cte = words().any(|word| word == "from") && words().any(is_cte);
        let folds = words().any(|word| word == "over" || functions::is_aggregate(word));
        let reason = match () {
            _ if reads_cte && self.loosened != Some(Rule::MacroCte) => "may read one of its CTEs",
            _ if folds && functions::is_known(name, self.plan.adapter) => {
                "hides a built-in function"
            }
            _ => return,
        };
        let name = crate::analysis::parse::shorten(name);
        self.plan.obstacle = Some(Obstacle::new("macro", format!("the macro `{name}` {reason}")));
    }
}

//! BigQuery looks for a dataset in the project of the view that names it.

use super::BigQuery;
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::names::{Location, Names, Splice, WrittenName, look_up};
use crate::warehouse::view_policies::has_no_policy;
use crate::warehouse::{Connection, SqlResult};
use crate::words::is_listed;

const BUILT_IN_PREFIXES: &str = "aead hll_count keys kll_quantiles net";

impl Names for BigQuery {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        let mut home = name.profile_home();
        if let Some(view) = name.view {
            home.database = view.database.clone();
        }
        look_up(self, connection, name.completed(&home, |part| part.text.clone()))
    }

    /// A stored function is called with its dataset.
    fn is_surely_built_in(&self, function: &str) -> bool {
        let function = function.strip_prefix("safe.").unwrap_or(function);
        function.rsplit_once('.').is_none_or(|(prefix, _)| is_listed(BUILT_IN_PREFIXES, prefix))
    }

    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool> {
        Ok(unless_rejected(has_no_policy(self, connection, splice))? == Some(true))
    }
}

//! Snowflake looks for a view's short names beside the view.

use super::{Snowflake, show};
use crate::sql::scan::NamePart;
use crate::warehouse::names::{Location, Names, Splice, WrittenName};
use crate::warehouse::view_policies::has_no_policy;
use crate::warehouse::{Connection, Spelling, SqlResult};

impl Names for Snowflake {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        // A `Relation` in lower case stands for the name in capitals, so it cannot hold this one.
        let is_lost = |part: &NamePart| part.is_quoted && self.stored_name(&part.text) != part.text;
        if name.parts.iter().any(is_lost) {
            return Ok(Location::Unknown);
        }
        let fold = |part: &NamePart| match part.is_quoted {
            true => part.text.clone(),
            false => part.text.to_uppercase(),
        };
        name.locate_at_home(self, connection, "select current_database(), current_schema()", fold)
    }

    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool> {
        let view = show::one(connection, "views", splice.view)?;
        let is_plain = view.is_some_and(|view| !view.is("is_secure"));
        Ok(is_plain && has_no_policy(self, connection, splice)?)
    }
}

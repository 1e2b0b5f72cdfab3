//! Tells a table's alias from the keyword that may follow its name.

use std::ops::Range;

use super::Token;
use crate::words::is_listed;

/// Words that may follow a table's name, and are no alias.
const NO_ALIAS: &str = "anti asof cross except fetch for full group having inner intersect join lateral left \
    limit minus natural offset on order positional qualify right select semi tablesample union using where window";

/// Words that are no alias before a parenthesis.
const CLAUSES_WITH_ARGUMENTS: &str = "match_recognize pivot sample unpivot";

/// Whether the table that these tokens name has an alias, or an `at (...)` that none may precede.
pub(super) fn has_alias(tokens: &[Token], name: Range<usize>) -> bool {
    let text = |at: usize| tokens.get(at).map_or("", |token| token.text);
    let next = text(name.end).to_ascii_lowercase();
    let is_clause = is_listed(NO_ALIAS, &next)
        || (is_listed(CLAUSES_WITH_ARGUMENTS, &next) && text(name.end + 1) == "(");
    // DuckDB's `from o: orders`.
    text(name.start.wrapping_sub(1)) == ":"
        || (tokens.get(name.end).and_then(Token::name).is_some() && !is_clause)
}

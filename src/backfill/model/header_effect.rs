//! Whether a model's `sql_header`, which dbt runs once, may be run by each of our connections.

use crate::analysis::{is_clock, is_random};
use crate::sql::scan;
use crate::words::is_listed;

const SETTING: &str = "alter attach install load pragma reset set use";
const DEFINITIONS: &str = "function macro procedure secret view";
/// Words for rows that are picked or numbered by chance.
const BY_CHANCE: &str = "bigserial identity limit row_number sample sequence serial tablesample";

/// From the least to the most that it asks of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HeaderEffect {
    /// Every connection gets the same from it.
    Settings,
    /// It may write tables, so two connections would get in each other's way.
    Rows,
    /// Each time it gives something else, so chunks of two connections do not fit together.
    Unrepeatable,
}

impl HeaderEffect {
    pub fn of(header: Option<&str>) -> Self {
        let statements = scan::statements(header.unwrap_or_default());
        statements.into_iter().map(of_statement).max().unwrap_or(HeaderEffect::Settings)
    }
}

fn of_statement(statement: &str) -> HeaderEffect {
    let words: Vec<String> = scan::code(statement).map(|token| token.text.to_lowercase()).collect();
    let has = |listed: &str| words.iter().any(|word| is_listed(listed, word));
    match words.first().map_or("set", String::as_str) {
        "create" if words.iter().take(5).any(|word| is_listed(DEFINITIONS, word)) => {
            HeaderEffect::Settings
        }
        "do" if block_varies(statement) => HeaderEffect::Unrepeatable,
        _ if words.iter().any(|word| varies(word)) => HeaderEffect::Unrepeatable,
        first if is_listed(SETTING, first) && !has("select table") => HeaderEffect::Settings,
        "select" if has("set_config") && !has("from") => HeaderEffect::Settings,
        _ => HeaderEffect::Rows,
    }
}

fn varies(word: &str) -> bool {
    is_random(word) || is_clock(word) || is_listed(BY_CHANCE, word)
}

/// The body of a `do` block is one string, so its words are no tokens.
fn block_varies(block: &str) -> bool {
    block.to_lowercase().split(|c: char| !c.is_alphanumeric() && c != '_').any(varies)
}

#[cfg(test)]
mod tests {
    use super::HeaderEffect::{self, Rows, Settings, Unrepeatable};

    #[test]
    fn a_header_is_sorted_by_its_most_demanding_statement() {
        for (header, expected) in [
            ("-- none", Settings),
            ("set time zone 'UTC'; alter session set week_start = 7", Settings),
            ("select set_config('app.random', '1', true)", Settings),
            ("create or replace temp macro dice() as random()", Settings),
            ("set a.b = 1; delete from stage; insert into stage select 1", Rows),
            ("set variable most = (select max(id) from orders)", Rows),
            ("select load_stage()", Rows),
            ("create temp table t as select * from users order by RANDOM()", Unrepeatable),
            ("create temp sequence ids", Unrepeatable),
            ("do $$ begin create temp table t as select now(); end $$", Unrepeatable),
        ] {
            assert_eq!(HeaderEffect::of(Some(header)), expected, "{header}");
        }
    }
}

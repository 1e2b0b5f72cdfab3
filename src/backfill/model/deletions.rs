//! Hooks that only delete rows, as filters. A question cannot run a hook, but it can leave those rows out.

use crate::sql::Relation;
use crate::sql::scan::{self, Token};
use crate::warehouse::Dialect;

/// Each is the name by which a hook knows its table, and the condition of the rows that it deletes.
#[derive(Debug, Default, PartialEq)]
pub struct Deletions(Vec<(String, String)>);

impl Deletions {
    /// None unless each of `statements` is `delete from table [as name] where ...`, and names `table` just once.
    pub fn of(dialect: &dyn Dialect, statements: &[String], table: &Relation) -> Option<Self> {
        let reads_it = statements.iter().any(|sql| scan::mentions(sql, table).len() > 1);
        Deletions::parse(dialect, statements, table).filter(|_| !reads_it)
    }

    /// As `of`, for hooks that find `table` as it is now. So the first may read it too.
    pub fn before_a_run(
        dialect: &dyn Dialect,
        statements: &[String],
        table: &Relation,
    ) -> Option<Self> {
        Deletions::of(dialect, statements.get(1..).unwrap_or_default(), table)?;
        Deletions::parse(dialect, statements, table)
    }

    fn parse(dialect: &dyn Dialect, statements: &[String], table: &Relation) -> Option<Self> {
        let deletion = |sql: &String| {
            let span = scan::mentions(sql, table).into_iter().next()?;
            let before: Vec<Token> = scan::code(&sql[..span.start]).collect();
            if !matches!(&before[..], [verb, from] if verb.is_word("delete") && from.is_word("from"))
            {
                return None;
            }
            let rest = &sql[span.end..];
            let words: Vec<Token> =
                scan::code(rest).filter(|word| !word.is_word("as")).take(2).collect();
            let (name, keyword) = match &words[..] {
                [keyword, _] if keyword.is_word("where") => {
                    (dialect.quote_part(&table.name), keyword)
                }
                [name, keyword] if keyword.is_word("where") => (name.text.to_owned(), keyword),
                _ => return None,
            };
            Some((name, rest[keyword.span().end..].to_owned()))
        };
        statements.iter().map(deletion).collect::<Option<_>>().map(Deletions)
    }

    /// For each, a query for the rows of `table` that it deletes.
    pub fn deleted(&self, table: &str) -> Vec<String> {
        self.select("*", table)
    }

    /// For each, a query that reads of `table` just what decides that.
    pub fn conditions(&self, table: &str) -> Vec<String> {
        self.select("1", table)
    }

    fn select(&self, values: &str, table: &str) -> Vec<String> {
        let query = |(name, condition): &(String, String)| {
            format!("select {values} from {table} as {name} where {condition}")
        };
        self.0.iter().map(query).collect()
    }

    /// What is left of `rows`, which is a subquery.
    pub fn apply(&self, rows: String) -> String {
        self.0.iter().fold(rows, |rows, (name, condition)| {
            format!("(select * from {rows} as {name} where not coalesce(({condition}\n), false))")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_delete_is_a_filter() {
        let table = Relation { database: None, schema: "s".into(), name: "t".into() };
        let dialect = crate::warehouse::dialect::of_adapter("postgres");
        let left =
            |sql: &str| Some(Deletions::of(dialect, &[sql.into()], &table)?.apply("r".into()));
        assert_eq!(
            left("DELETE FROM s.t AS o WHERE o.n = 1 -- old").as_deref(),
            Some("(select * from r as o where not coalesce(( o.n = 1 -- old\n), false))")
        );
        for sql in [
            "delete from s.t",
            "update s.t set n = 1 where n = 2",
            "delete from s.t using erased where t.id = erased.id",
            "delete from s.t where n < (select max(n) from s.t)",
        ] {
            assert_eq!(left(sql), None, "{sql}");
        }
    }
}

//! Names, relations and literals, and just enough reading of SQL to find them in it.

mod quoting;
mod relation;
pub mod scan;
pub mod time;

pub use self::quoting::{literal, quote, shell_word};
pub use self::relation::Relation;

/// A user's query in parentheses. The line breaks keep a closing comment from eating one.
pub fn subquery(query: &str) -> String {
    format!("(\n{}\n)", scan::without_final_semicolon(query).trim())
}

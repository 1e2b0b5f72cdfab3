//! Finds and replaces a table's name in SQL, however it is spelled.

use std::ops::Range;

use super::alias::has_alias;
use super::token::plain_tokens;
use super::{Token, TokenKind, code, edited};
use crate::sql::Relation;

/// Snowflake's and DuckDB's ways to give a table's name as text.
const NAME_CALLS: [&str; 3] = ["identifier", "table", "query_table"];

/// A token, or a part of a path that is written as one: `` `shop.orders` `` or `identifier('shop.orders')`.
pub struct Piece {
    /// As it is written, or unquoted and in lower case if it is a name.
    pub text: String,
    pub is_name: bool,
    /// For a part of a path, that of the whole.
    pub span: Range<usize>,
}

impl Piece {
    fn of(token: &Token, span: Range<usize>) -> Self {
        let name = token.name().map(|name| name.to_lowercase());
        Piece { is_name: name.is_some(), text: name.unwrap_or_else(|| token.text.into()), span }
    }
}

pub fn pieces(sql: &str) -> Vec<Piece> {
    let mut tokens: Vec<Token> = code(sql).collect();
    // Any word behind a quote that is never closed may be a name.
    if let Some(unknown) = tokens.pop_if(|last| last.kind == TokenKind::Unknown) {
        let is_code =
            |token: &Token| token.kind != TokenKind::Space && !"'\"`".contains(token.text);
        tokens.extend(plain_tokens(sql, unknown.span()).filter(is_code));
    }
    let (mut pieces, mut rest) = (Vec::new(), &tokens[..]);
    while let [token, ..] = rest {
        if let Some(path) = path_in_call(rest) {
            let span = token.start..rest[3].start + 1;
            pieces.extend(code(path).map(|part| Piece::of(&part, span.clone())));
            rest = &rest[4..];
            continue;
        }
        let piece = Piece::of(token, token.span());
        if token.text.starts_with('`') {
            let part = |text: &str, is_name| Piece {
                text: text.into(),
                is_name,
                span: piece.span.clone(),
            };
            let parts = piece.text.split('.').flat_map(|name| [part(".", false), part(name, true)]);
            pieces.extend(parts.skip(1));
        } else {
            pieces.push(piece);
        }
        rest = &rest[1..];
    }
    pieces
}

fn is_name_call(tokens: &[Token]) -> bool {
    matches!(tokens, [call, open, ..] if open.text == "(" && NAME_CALLS.iter().any(|name| call.is_word(name)))
}

/// The path in the four tokens of `identifier('shop.orders')`, if `tokens` start with those.
pub(super) fn path_in_call<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    let [_, _, text, close, ..] = tokens else { return None };
    let path = text.text.strip_prefix('\'')?.strip_suffix('\'')?;
    let is_path = || code(path).all(|part| part.text == "." || part.name().is_some());
    (is_name_call(tokens) && close.text == ")" && is_path()).then_some(path)
}

/// Whether `sql` may read `relation` where its name cannot be replaced: in a query that is given as
/// text, through a name that is computed, through a wildcard, or in text that cannot be read.
pub fn may_hide(sql: &str, relation: &Relation) -> bool {
    let tokens: Vec<Token> = code(sql).collect();
    let own = format!("{}.{}", relation.schema, relation.name).to_lowercase();
    let hides = |(at, token): (usize, &Token)| match token.kind {
        TokenKind::String => {
            let text = token.text.trim_matches(['\'', '$']);
            code(text).any(|word| word.is_word("select") || word.is_word("from"))
                && mentions(text, relation).into_iter().any(|span| text[span].contains('.'))
        }
        TokenKind::Unknown => true,
        TokenKind::Quoted => {
            token.name().and_then(|path| {
                let path = path.strip_suffix('*')?.to_lowercase();
                let mut parts = path.rsplit('.');
                let (prefix, schema) = (parts.next()?, parts.next()?);
                Some(own.starts_with(&format!("{schema}.{prefix}")))
            }) == Some(true)
        }
        _ => {
            let follows_from =
                at > 0 && ["from", "join"].iter().any(|word| tokens[at - 1].is_word(word));
            // `table(...)` is also how a table function is called.
            follows_from
                && !token.is_word("table")
                && is_name_call(&tokens[at..])
                && path_in_call(&tokens[at..]).is_none()
        }
    };
    tokens.iter().enumerate().any(hides)
}

/// Where `sql` names `relation`: with its schema anywhere, or bare after `from` or `join`.
/// Letter case is ignored, as most engines ignore it.
pub fn mentions(sql: &str, relation: &Relation) -> Vec<Range<usize>> {
    let (name, schema) = (relation.name.to_lowercase(), relation.schema.to_lowercase());
    let is_spelled_as_it_is = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_spelled_as_it_is && !sql.to_lowercase().contains(&name) {
        return Vec::new();
    }
    let pieces = pieces(sql);
    let is = |at: usize, text: &str| pieces.get(at).is_some_and(|piece| piece.text == text);
    let ends_its_path =
        |at: usize| pieces.get(at + 1).is_none_or(|next| next.span != pieces[at].span);
    let candidates: Vec<usize> = (1..pieces.len())
        .filter(|&at| pieces[at].is_name && is(at, &name) && ends_its_path(at))
        .collect();
    let names_a_cte =
        candidates.iter().any(|&at| is(at + 1, "as") && is(at + 2, "(") && !is(at - 1, "."));
    let start = |at: usize| {
        if !is(at - 1, ".") {
            // `extract(day from orders)` and `is distinct from orders` name a column.
            let takes_a_value = at >= 4 && (is(at - 2, "distinct") || is(at - 4, "extract"));
            let reads = is(at - 1, "join") || (is(at - 1, "from") && !takes_a_value);
            let is_table = reads && !names_a_cte && !is(at + 1, ".") && !is(at + 1, "(");
            return is_table.then_some(pieces[at].span.start);
        }
        let at = at.checked_sub(2).filter(|&at| is(at, &schema))?;
        if at < 2 || !is(at - 1, ".") {
            return Some(pieces[at].span.start);
        }
        let Piece { text, span, .. } = &pieces[at - 2];
        match &relation.database {
            Some(database) if database.to_lowercase() != *text => {
                // BigQuery takes `my-project` with no quotes.
                let before = sql[..span.end].strip_suffix(database.as_str())?;
                let is_whole = !before.ends_with(|c: char| c.is_alphanumeric() || "-_".contains(c));
                (database.contains('-') && is_whole).then_some(before.len())
            }
            _ => Some(span.start),
        }
    };
    candidates.iter().filter_map(|&at| Some(start(at)?..pieces[at].span.end)).collect()
}

/// `sql` with `replacement` wherever it names `relation`.
pub fn replace_relation(sql: &str, relation: &Relation, replacement: &str) -> String {
    let spans = mentions(sql, relation).into_iter();
    edited(sql, spans.map(|span| (span, replacement.to_owned())).collect())
}

/// As `replace_relation`, but the table is still called `alias` in the query, so that `orders.id` goes on working.
pub fn replace_table(sql: &str, relation: &Relation, replacement: &str, alias: &str) -> String {
    let spans = mentions(sql, relation);
    let tokens: Vec<Token> = spans.first().map_or(Vec::new(), |_| code(sql).collect());
    let edit = |span: Range<usize>| {
        let [first, next] =
            [span.start, span.end].map(|byte| tokens.partition_point(|token| token.start < byte));
        let text = match tokens.get(next).map(|next| next.text) {
            Some(".") => alias.to_owned(),
            _ if has_alias(&tokens, first..next) => replacement.to_owned(),
            _ => format!("{replacement} as {alias}"),
        };
        (span, text)
    };
    edited(sql, spans.into_iter().map(edit).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn purchase() -> Relation {
        Relation { database: Some("db".into()), schema: "shop".into(), name: "purchase".into() }
    }

    #[test]
    fn finds_a_table_however_it_is_spelled() {
        for (sql, expected) in [
            (r#"select * from "db"."shop"."purchase" p"#, "select * from T p"),
            ("select shop.purchase.id from SHOP . Purchase", "select T.id from T"),
            ("from `db.shop.purchase` p, `db`.`shop.purchase`, `shop.purchase`", "from T p, T, T"),
            (r#"from IDENTIFIER('db.shop."purchase"') join table('purchase')"#, "from T join T"),
            ("select 1 from a join purchase on true", "select 1 from a join T on true"),
            (r"select e'\'', '日本' from shop.purchase", r"select e'\'', '日本' from T"),
        ] {
            assert_eq!(replace_relation(sql, &purchase(), "T"), expected);
        }
    }

    #[test]
    fn a_replaced_table_keeps_its_name_in_the_query() {
        for (sql, expected) in [
            ("select purchase.id from shop.purchase", "select purchase.id from T as purchase"),
            (
                "select shop.purchase.id from shop.purchase\nwhere",
                "select purchase.id from T as purchase\nwhere",
            ),
            ("from shop.purchase p, shop.purchase as q", "from T p, T as q"),
            ("from shop.purchase tablesample (1)", "from T as purchase tablesample (1)"),
            ("from shop.purchase at (offset => 1)", "from T at (offset => 1)"),
            ("(from shop.purchase LEFT JOIN b)", "(from T as purchase LEFT JOIN b)"),
        ] {
            assert_eq!(replace_table(sql, &purchase(), "T", "purchase"), expected);
        }
    }

    #[test]
    fn passes_over_lookalikes() {
        for sql in [
            "select * from shop.purchase_log",
            "select * from raw.purchase",
            "select `shop.purchase.id`, identifier('purchase') from `other.shop.purchase`",
            "select * from other.shop.purchase",
            "select 'from shop.purchase', $a$ shop.purchase $a$ -- shop.purchase\n /* shop.purchase */",
            "with purchase as (select 1) select * from purchase",
            "select purchase, extract(day from purchase) from t where a is distinct from purchase",
        ] {
            assert!(mentions(sql, &purchase()).is_empty(), "{sql}");
        }
    }

    #[test]
    fn a_project_may_have_dashes_and_no_quotes() {
        let table = Relation { database: Some("my-db-1".into()), ..purchase() };
        let sql = "from my-db-1.shop.purchase, not-my-db-1.shop.purchase";
        assert_eq!(replace_relation(sql, &table, "T"), "from T, not-my-db-1.shop.purchase");
    }

    #[test]
    fn some_reads_cannot_be_replaced() {
        for (sql, expected) in [
            ("from query('select * from shop.purchase')", true),
            ("from identifier($name)", true),
            ("from query_table(['shop.purchase', 'shop.refund'])", true),
            ("from `db.shop.pur*`", true),
            (
                "from `db.shop.purchase_*`, table(flatten(list)) join identifier('shop.refund')",
                false,
            ),
            ("select 'db.shop.purchase' as origin, 'from purchase' from shop.purchase", false),
        ] {
            assert_eq!(may_hide(sql, &purchase()), expected, "{sql}");
        }
    }
}

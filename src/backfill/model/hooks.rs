//! Sorting a model's hooks: those that change its rows run on the shadow, harmless ones are skipped, and the rest refused.

use super::source::{Form, Model, StandIn};
use crate::analysis;
use crate::error::{Error, Result};
use crate::sql::Relation;
use crate::sql::scan::{self, Token};
use crate::window::Span;

/// Statements that leave every table's rows as they are.
const HARMLESS: &str = "analyze begin checkpoint cluster comment commit grant optimize reindex reset \
                        revoke show start vacuum";
/// Words of an `alter table` that change its columns, and so its rows.
const RESHAPING: [&str; 3] = ["column", "rename", "type"];

#[derive(Debug, Clone, Default)]
pub struct Hooks {
    /// Statements of post-hooks, with the shadow in the place of the table.
    pub to_run: Vec<String>,
    /// What the plan says of the others.
    pub skipped: Vec<String>,
}

/// What one statement of a hook does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// It grants or indexes, and the swap carries those over.
    CarriedOver,
    Harmless,
    ChangesOwnRows,
    /// It prepares something that the model's query may need.
    ChangesInput,
    Unknown,
}

impl Hooks {
    /// `sql` is the model's whole query, for `window`.
    pub fn of(model: &Model, window: Option<Span>, sql: &str, has_table: bool) -> Result<Self> {
        let (node, live) = (model.node, model.node.relation());
        let mut hooks = Hooks::default();
        if node.hooks().next().is_none() {
            return Ok(hooks);
        }
        let refusal = |kind: &str, source: &str, why: &str| {
            Error::refused(format!("a {kind} of {} {why}", node.name)).note(shortened(source)).hint(
                "move what it does into the model's SQL, or take the hook out for this run; \
                 a post-hook that deletes, updates or inserts rows of {{ this }} is run on the shadow",
            )
        };
        let mut request = model.whole_request(window, model.pinned_today());
        (request.this, request.table_exists) = (None, Some(false));
        let inputs = analysis::inputs(sql, &model.env.project.target.adapter);
        let inputs: Vec<String> =
            inputs.into_iter().filter_map(|mut input| input.parts.pop()).collect();
        for hook in model.renderer.render_hooks(node, &request)? {
            let kind = if hook.is_post { "post-hook" } else { "pre-hook" };
            let text = hook.sql.map_err(|error| {
                refusal(kind, &hook.source, "cannot be rendered without running it")
                    .note(error.to_string())
            })?;
            for statement in scan::statements(&text) {
                let is_per_run = !matches!(model.form, Form::Plain | Form::Windowed);
                match (effect(statement, &live, &inputs), hook.is_post) {
                    (Effect::CarriedOver, _) if has_table => {}
                    (Effect::CarriedOver, _) => hooks.skipped.push(format!(
                        "There is no table to carry this {kind} over from, so it is left to the next `dbt run`: {}",
                        shortened(statement)
                    )),
                    (Effect::ChangesOwnRows, true)
                        if model.form != Form::Days || is_delete(statement) =>
                    {
                        hooks.to_run.push(on_shadow(statement, model));
                    }
                    (Effect::ChangesOwnRows, _) if is_per_run && !is_delete(statement) => {
                        return Err(refusal(kind, statement, "changes its rows between its runs"));
                    }
                    (Effect::ChangesInput, false) => {
                        return Err(refusal(
                            kind,
                            statement,
                            "prepares something that its query may need",
                        ));
                    }
                    (Effect::Unknown, _) => {
                        return Err(refusal(kind, statement, "may change its rows"));
                    }
                    // A build from nothing has no rows for a pre-hook to change.
                    _ => hooks
                        .skipped
                        .push(format!("This {kind} is skipped: {}", shortened(statement))),
                }
            }
        }
        Ok(hooks)
    }

    /// Whether running them again changes nothing more.
    pub fn can_repeat(&self) -> bool {
        self.to_run.iter().all(|statement| is_delete(statement))
    }

    /// Whether one reads the table too, and so would give other rows on a part of it.
    pub fn reads_the_table(&self, shadow: &Relation) -> bool {
        let reads = |sql: &String| {
            let is_table =
                |place: &std::ops::Range<usize>| !sql[place.end..].trim_start().starts_with('.');
            scan::mentions(sql, shadow).into_iter().filter(is_table).count() > 1
        };
        self.to_run.iter().any(reads)
    }

    pub fn adds_rows(&self) -> bool {
        let starts_with =
            |sql: &str, word: &str| scan::code(sql).next().is_some_and(|first| first.is_word(word));
        self.to_run.iter().any(|sql| !starts_with(sql, "delete") && !starts_with(sql, "update"))
    }
}

/// `statement` with the shadow for the live table, also where a column is qualified by the table's bare name.
fn on_shadow(statement: &str, model: &Model) -> String {
    let (live, dialect) = (model.node.relation(), model.env.dialect());
    let statement = StandIn::apply(model.env, &model.stand_ins, statement.to_owned());
    let statement = scan::replace_relation(&statement, &live, &dialect.relation_sql(&model.shadow));
    let code: Vec<Token> = scan::code(&statement).collect();
    let mut changed = statement.clone();
    for at in (1..code.len().saturating_sub(1)).rev() {
        let is_own = code[at].name().is_some_and(|name| name.eq_ignore_ascii_case(&live.name));
        if is_own && code[at + 1].text == "." && code[at - 1].text != "." {
            let place = code[at].start..code[at].start + code[at].text.len();
            changed.replace_range(place, &dialect.quote(&model.shadow.name));
        }
    }
    changed.trim().to_owned()
}

fn is_delete(statement: &str) -> bool {
    scan::code(statement).next().is_some_and(|first| first.is_word("delete"))
}

/// `inputs` are the bare names of the tables that the model reads.
fn effect(statement: &str, live: &Relation, inputs: &[String]) -> Effect {
    let code: Vec<Token> = scan::code(statement).collect();
    let word = |at: usize| code.get(at).map(|token| token.text.to_lowercase()).unwrap_or_default();
    let has =
        |words: &[&str]| code.iter().any(|token| words.iter().any(|word| token.is_word(word)));
    let is_keyword = |token: &Token| {
        let words = "create or replace temp temporary unlogged table view if not exists insert into overwrite \
                     delete from update merge truncate only drop alter";
        words.split_whitespace().any(|word| token.is_word(word))
    };
    // The table that it writes is the first dotted name after the keywords.
    let mut at = code.iter().position(|token| !is_keyword(token)).unwrap_or(code.len());
    let start = code.get(at).map_or(0, |token| token.start);
    while word(at + 1) == "." {
        at += 2;
    }
    let written = code.get(at).and_then(Token::name).unwrap_or_default();
    let is_bare = code.get(at).is_some_and(|token| token.start == start);
    let is_own = scan::mentions(statement, live).first().is_some_and(|place| place.start == start)
        || (is_bare && written.eq_ignore_ascii_case(&live.name));
    let is_input = inputs.iter().any(|input| input.eq_ignore_ascii_case(&written));
    match word(0).as_str() {
        "grant" | "comment" => Effect::CarriedOver,
        "create" | "drop" if (1..4).any(|at| word(at) == "index") => Effect::CarriedOver,
        first if HARMLESS.split_whitespace().any(|harmless| harmless == first) => Effect::Harmless,
        "select" | "with"
            if !has(&["delete", "update", "insert", "merge"]) && !calls_a_routine(&code) =>
        {
            Effect::Harmless
        }
        "set" if has(&["zone", "timezone", "search_path"]) => Effect::ChangesInput,
        "set" | "pragma" => Effect::Harmless,
        "delete" | "update" | "insert" | "merge" if is_own && !is_bare => Effect::ChangesOwnRows,
        "alter" if is_own && is_reshaping(&code) => Effect::Unknown,
        "alter" if is_own && has(&["add"]) && has(&["primary", "unique", "foreign"]) => {
            Effect::CarriedOver
        }
        "alter" if !is_input => Effect::Harmless,
        "delete" | "update" | "insert" | "merge" | "truncate" | "create" | "drop" | "alter" => {
            match () {
                _ if is_own => Effect::Unknown,
                _ if is_input || has(&["function", "macro"]) => Effect::ChangesInput,
                _ => Effect::Harmless,
            }
        }
        _ => Effect::Unknown,
    }
}

fn is_reshaping(code: &[Token]) -> bool {
    let has = |word: &str| code.iter().any(|token| token.is_word(word));
    let is_constraint =
        ["constraint", "primary", "unique", "foreign", "check", "null", "statistics"]
            .into_iter()
            .any(has);
    (RESHAPING.into_iter().any(has) || has("add") || has("drop")) && !is_constraint
}

/// A `select` with no `from` is there for what its function does.
fn calls_a_routine(code: &[Token]) -> bool {
    !code.iter().any(|token| token.is_word("from")) && code.iter().any(|token| token.text == "(")
}

fn shortened(sql: &str) -> String {
    let words = sql.split_whitespace().collect::<Vec<_>>().join(" ");
    let more = if words.chars().count() > 70 { "…" } else { "" };
    words.chars().take(70).collect::<String>() + more
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statement_is_sorted_by_what_it_does_to_rows() {
        let live =
            Relation { database: Some("db".into()), schema: "shop".into(), name: "orders".into() };
        for (statement, expected) in [
            ("grant select on db.shop.orders to bi", Effect::CarriedOver),
            ("alter table db.shop.orders add primary key (id)", Effect::CarriedOver),
            ("create unique index if not exists i on shop.orders (id)", Effect::CarriedOver),
            ("analyze shop.orders", Effect::Harmless),
            ("select 1", Effect::Harmless),
            ("insert into audit.log select count(*) from shop.orders", Effect::Harmless),
            (
                r#"DELETE FROM "db"."shop"."orders" where id in (select id from raw.erased)"#,
                Effect::ChangesOwnRows,
            ),
            ("-- why\nupdate shop.orders set email = null", Effect::ChangesOwnRows),
            ("create temp table scratch as select 1", Effect::ChangesInput),
            ("set time zone 'Asia/Tokyo'", Effect::ChangesInput),
            ("drop table shop.orders", Effect::Unknown),
            ("truncate table orders", Effect::Unknown),
            ("alter table shop.orders drop column email", Effect::Unknown),
            ("with gone as (select 1) delete from shop.orders", Effect::Unknown),
            ("call erase_users()", Effect::Unknown),
            ("select erase_users()", Effect::Unknown),
        ] {
            assert_eq!(effect(statement, &live, &["scratch".into()]), expected, "{statement}");
        }
    }
}

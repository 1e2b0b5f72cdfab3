//! Decides what becomes of each statement of a hook, and where those that run do so.

use super::sorted::RUN_END;
use super::statement::{Statement, When, words};
use super::survey::{Survey, Surveyor};
use super::{HookChoice, Hooks};
use crate::analysis::effect::{Effect, Target};
use crate::backfill::error::RunResult;
use crate::backfill::model::{Form, Model, StandIn};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::scan::{self, Token};

#[derive(Debug, Clone, PartialEq, Eq)]
enum HookVerdict {
    CarriedOver,
    Skip,
    OnShadow,
    /// `--hooks` decides. It holds the reason, as a clause.
    Undecided(String),
}

pub struct Sorter<'s, 'a, 'm> {
    pub model: &'s Model<'m>,
    pub surveyor: Surveyor<'s, 'a, 'm>,
    pub choice: Option<HookChoice>,
    pub has_table: bool,
}

impl Sorter<'_, '_, '_> {
    /// `statements` are in dbt's order.
    pub fn sort(&self, session: &mut Session, statements: &[Statement]) -> RunResult<Hooks> {
        let verdicts = self.verdicts(session, statements)?;
        let mut hooks = Hooks::default();
        // Those that run with the publish, so far.
        let mut late: Vec<&Statement> = Vec::new();
        for (statement, verdict) in statements.iter().zip(&verdicts) {
            let note = |fate: &str| {
                let name = match self.is_own(statement) {
                    true => format!("This {}", statement.when.noun()),
                    false => format!("This {}", statement.title()),
                };
                format!("{name} {fate}: {}", statement.shown())
            };
            match (verdict, self.choice) {
                (HookVerdict::CarriedOver, _) if self.has_table => {}
                (HookVerdict::CarriedOver, _) => hooks.skipped.push(format!(
                    "There is no table to carry this {} over from, so it is left to the next `dbt run`: {}",
                    statement.when.noun(),
                    statement.shown()
                )),
                (HookVerdict::Skip, _) => hooks.skipped.push(note("is skipped, as it cannot change the new rows")),
                (HookVerdict::OnShadow, _) if !late.iter().any(|it| must_follow(statement, it)) => {
                    hooks.to_run.push(on_shadow(&statement.sql, self.model));
                }
                (HookVerdict::Undecided(_), None) => return Err(undecided(statements, &verdicts).into()),
                (HookVerdict::Undecided(_), Some(HookChoice::Skip)) => {
                    hooks.skipped.push(note("is skipped, by --hooks skip"));
                }
                (HookVerdict::Undecided(_) | HookVerdict::OnShadow, _) if statement.when.is_before() => {
                    self.require_runnable(session, statement)?;
                    hooks.before.push(self.reading_shadows(&statement.sql));
                    hooks.skipped.push(note("runs before the inputs are read"));
                }
                (HookVerdict::Undecided(_) | HookVerdict::OnShadow, _) => {
                    self.require_runnable(session, statement)?;
                    let mark = if statement.when == When::RunEnd { RUN_END } else { "" };
                    hooks.after.push(format!("{mark}{}", statement.sql));
                    hooks.rewrites_live_rows |=
                        statement.effect == Effect::OwnRows && !statement.starts_with("delete");
                    hooks.skipped.push(note("runs with the publish"));
                    late.push(statement);
                }
            }
        }
        Ok(hooks)
    }

    fn is_own(&self, statement: &Statement) -> bool {
        statement.owner.unique_id == self.model.node.unique_id
    }

    fn verdicts(
        &self,
        session: &mut Session,
        statements: &[Statement],
    ) -> RunResult<Vec<HookVerdict>> {
        let mut verdicts = Vec::new();
        // The owner of the next statement that may run. A setting matters only to such a one.
        let mut runs_later = None;
        for statement in statements.iter().rev() {
            let owner = Some(&statement.owner.unique_id);
            let verdict = match statement.effect {
                Effect::Setting if !statement.when.is_before() && runs_later != owner => {
                    HookVerdict::Skip
                }
                _ => self.verdict(session, statement)?,
            };
            if matches!(verdict, HookVerdict::OnShadow | HookVerdict::Undecided(_)) {
                runs_later = owner;
            }
            verdicts.push(verdict);
        }
        verdicts.reverse();
        Ok(verdicts)
    }

    fn verdict(&self, session: &mut Session, statement: &Statement) -> RunResult<HookVerdict> {
        let undecided = |reason: &str| HookVerdict::Undecided(reason.into());
        let is_of_a_model = matches!(statement.when, When::Pre | When::Post);
        Ok(match &statement.effect {
            Effect::CarriedOver if self.is_own(statement) => HookVerdict::CarriedOver,
            Effect::CarriedOver | Effect::Harmless => HookVerdict::Skip,
            Effect::OwnRows if !self.is_own(statement) => {
                undecided("changes rows through its view")
            }
            Effect::OwnRows if self.changes_rows_between_runs(statement) => {
                undecided("changes its rows between its runs")
            }
            // A build from nothing has no rows for a pre-hook to change.
            Effect::OwnRows if statement.when == When::Pre => HookVerdict::Skip,
            Effect::OwnRows if self.queries_old_rows(statement) => {
                undecided("changes its rows by what its Jinja reads of the old ones")
            }
            Effect::OwnRows => HookVerdict::OnShadow,
            Effect::Setting => undecided("sets something that may change its rows"),
            Effect::Writes(_) => {
                let written = self.surveyor.written(session, statement)?;
                self.surveyor
                    .survey(session)?
                    .need_of(&written)
                    .map_or(HookVerdict::Skip, HookVerdict::Undecided)
            }
            Effect::Unknown if is_of_a_model => undecided("may change its rows, or what it reads"),
            Effect::Unknown => undecided("may change what a model reads"),
        })
    }

    /// dbt runs the hooks of some models for each window, and a backfill only once.
    fn changes_rows_between_runs(&self, statement: &Statement) -> bool {
        let is_per_run = match self.model.form {
            Form::Plain | Form::Windowed => false,
            Form::Batches(_) => statement.when == When::Pre,
            Form::Days => true,
        };
        is_per_run && statement.effect == Effect::OwnRows && !statement.starts_with("delete")
    }

    /// Whether its Jinja read a table that dbt would have rebuilt by then.
    fn queries_old_rows(&self, statement: &Statement) -> bool {
        let own = (!statement.when.is_before()).then(|| self.model.node.relation());
        let mut tables = self.model.stand_ins.iter().map(|parent| &parent.live).chain(&own);
        tables
            .any(|table| statement.queries.iter().any(|sql| !scan::mentions(sql, table).is_empty()))
    }

    fn reading_shadows(&self, sql: &str) -> String {
        StandIn::apply(self.model.env, &self.model.stand_ins, sql.to_owned())
    }

    /// Refuses a statement that would not do here what it does under dbt.
    fn require_runnable(&self, session: &mut Session, statement: &Statement) -> RunResult<()> {
        let (survey, written) =
            (self.surveyor.survey(session)?, self.surveyor.written(session, statement)?.targets);
        let obstacle = match (&statement.failure, statement.when.is_before()) {
            (Some(failure), _) => Some((failure.clone(), "have the hook print its SQL")),
            _ if statement.starts_with("rollback") => {
                Some(("it would undo the backfill's own work".into(), "take out the `rollback`"))
            }
            _ if self.changes_rows_between_runs(statement) => Some((
                "dbt runs it for each window".into(),
                "move what it does into the model's SQL",
            )),
            (None, true) => self.obstacle_before(&survey, statement, &written),
            (None, false) => self.obstacle_after(&survey, statement, &written),
        };
        let Some((reason, remedy)) = obstacle else { return Ok(()) };
        Err(Error::refused(format!("a backfill cannot run the {}", statement.title()))
            .note(statement.shown())
            .note(reason)
            .hint(format!("{remedy}, or leave it out with --hooks skip"))
            .into())
    }

    fn obstacle_before(
        &self,
        survey: &Survey,
        statement: &Statement,
        written: &[Target],
    ) -> Option<Obstacle> {
        let is_temporary = statement.starts_with("create")
            && scan::code(&statement.sql)
                .take(4)
                .any(|word| word.is_word("temp") || word.is_word("temporary"));
        let is_read = survey.first_run.find(written).next().is_some();
        if statement.effect == Effect::Setting || (is_temporary && is_read) {
            return Some((
                "it would reach only one of several connections".into(),
                "move it to the model's sql_header",
            ));
        }
        if let Some((table, _)) = survey.selected.find(written).next() {
            return Some((
                format!("it would change {table} before the swap"),
                "move what it does into the model's SQL",
            ));
        }
        let looked_up =
            survey.look_ups.find(written).next().filter(|_| statement.when == When::RunStart);
        if let Some((table, model)) = looked_up {
            return Some((
                format!("the Jinja of {model} reads {table} before any hook runs"),
                "run it by hand first",
            ));
        }
        if self.queries_old_rows(statement) || self.misses_new_rows(survey, statement) {
            return Some((
                "it would read the old rows of a parent that is being rebuilt".into(),
                ONE_BY_ONE,
            ));
        }
        None
    }

    /// Whether a pre-hook names a selected parent where no shadow takes its place.
    fn misses_new_rows(&self, survey: &Survey, statement: &Statement) -> bool {
        match statement.when {
            When::Pre if self.is_own(statement) => {
                let strings = scan::code(&statement.sql)
                    .filter(|token| token.kind == scan::TokenKind::String);
                let quoted: Vec<_> = strings.map(|token| words(token.text)).collect();
                self.model.stand_ins.iter().any(|parent| {
                    scan::may_hide(&statement.sql, &parent.live)
                        || quoted
                            .iter()
                            .any(|words| words.contains(&parent.live.name.to_lowercase()))
                })
            }
            When::Pre => {
                let view = statement.owner.label();
                survey.selected.named(&statement.words()).any(|(_, model)| *model != view)
            }
            When::RunStart | When::Post | When::RunEnd => false,
        }
    }

    fn obstacle_after(
        &self,
        survey: &Survey,
        statement: &Statement,
        written: &[Target],
    ) -> Option<Obstacle> {
        let queried = statement.queries.iter().flat_map(|sql| words(sql)).collect();
        let mut changing = [&survey.selected, &survey.first_run, &survey.later_runs].into_iter();
        if let Some((table, _)) = changing.find_map(|tables| tables.named(&queried).next()) {
            let reason = format!(
                "its Jinja reads {table} while the backfill is planned, long before the hook runs"
            );
            return Some((reason, "put that query in the hook's SQL, as a subquery"));
        }
        let owner = statement.owner.label();
        let is_another = |model: &String| *model != owner;
        let reaches_others = matches!(statement.effect, Effect::Unknown | Effect::OwnRows)
            || survey.first_run.find(written).any(|(_, model)| is_another(model))
            || survey.first_run.gaps.iter().any(|(model, _)| is_another(model));
        (reaches_others && survey.ancestors.contains(&statement.owner.unique_id)).then(|| {
            (
                format!(
                    "it runs with the publish, and the children of {owner} are built before that"
                ),
                ONE_BY_ONE,
            )
        })
    }
}

/// Why a statement cannot run, and what the user can do.
type Obstacle = (String, &'static str);

const ONE_BY_ONE: &str = "backfill the parent first and its children afterwards";

/// Whether a change to a model's own rows gives other results if it comes ahead of `earlier`.
fn must_follow(change: &Statement, earlier: &Statement) -> bool {
    let Effect::Writes(targets) = &earlier.effect else { return true };
    let words = change.words();
    earlier.words().contains(&change.owner.alias.to_lowercase())
        || targets.iter().any(|target| words.contains(&target.name))
}

fn undecided(statements: &[Statement], verdicts: &[HookVerdict]) -> Error {
    let mut found =
        statements.iter().zip(verdicts).filter_map(|(statement, verdict)| match verdict {
            HookVerdict::Undecided(reason) => {
                Some((format!("the {} {reason}", statement.title()), statement.shown()))
            }
            _ => None,
        });
    let (message, shown) = found.next().unwrap_or_default();
    found
        .fold(Error::refused(message).note(shown), |error, (message, shown)| {
            error.note(format!("{message}: {shown}"))
        })
        .hint("add --hooks run to run such hooks as dbt would, or --hooks skip to leave them out")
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
            changed.replace_range(code[at].span(), &dialect.quote(&model.shadow.name));
        }
    }
    changed.trim().to_owned()
}

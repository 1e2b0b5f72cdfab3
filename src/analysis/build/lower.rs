//! Turns an expression into a [`Term`]. Only forms that are printed back faithfully are kept.

use std::rc::Rc;

use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, InTarget, Interval, JsonPathElem, TrimWhereField,
    UnaryOperator, Value,
};

use super::Builder;
use super::calls::last_name;
use super::scope::ScopeView;
use crate::analysis::adapter::Adapter;
use crate::analysis::class::Class;
use crate::analysis::clock;
use crate::analysis::functions;
use crate::analysis::term::{Cause, Form, Opaque, Term};

const MAX_DEPTH: usize = 60;

impl Builder<'_> {
    pub(super) fn lower(&self, expr: &Expr, view: &ScopeView) -> Term {
        self.lower_at(expr, view, 0)
    }

    fn lower_at(&self, expr: &Expr, view: &ScopeView, depth: usize) -> Term {
        let term = (depth < MAX_DEPTH).then(|| self.try_lower(expr, view, depth + 1));
        term.flatten().unwrap_or_else(|| Term::opaque(Cause::NotUnderstood, None))
    }

    fn try_lower(&self, expr: &Expr, view: &ScopeView, depth: usize) -> Option<Term> {
        let adapter = self.plan.adapter;
        let lower = |expr: &Expr| self.lower_at(expr, view, depth);
        let call = |form, args: &[&Expr]| {
            Term::call(form, args.iter().map(|arg| lower(arg)).collect(), adapter)
        };
        Some(match expr {
            Expr::Identifier(ident) if self.is_clock_constant(expr) => {
                Term::opaque(Cause::Volatile, self.text().index(ident.span))
            }
            Expr::Identifier(ident) => self.resolve(ident, view),
            Expr::CompoundIdentifier(parts) if !parts.is_empty() => self.resolve_path(parts, view),
            Expr::Nested(inner) => lower(inner),
            Expr::Value(value) => self.literal(value)?,
            Expr::TypedString(typed) => {
                let data_type = typed.data_type.to_string().to_lowercase();
                let value = self.literal(&typed.value)?.sql(&|_| None)?;
                Term::constant(format!("{data_type} {value}"), Class::of(&data_type, adapter))
            }
            Expr::Interval(interval) => self.interval(interval)?,
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match lower(expr) {
                Term::Constant(number) if number.class == Class::Integer => {
                    Term::constant(format!("(-{})", number.sql), Class::Integer)
                }
                _ => return None,
            },
            Expr::Cast { kind, expr, data_type, format: None } if is_operand(expr, kind) => {
                let keyword = match kind {
                    CastKind::Cast | CastKind::DoubleColon => "cast",
                    CastKind::TryCast => "try_cast",
                    CastKind::SafeCast => "safe_cast",
                };
                let mut data_type = data_type.to_string();
                if !data_type.contains(['"', '\'', '`']) {
                    data_type.make_ascii_lowercase();
                }
                call(Form::Cast { keyword, data_type }, &[expr])
            }
            Expr::BinaryOp { left, op, right } => {
                let (symbol, is_standard) = operator(op)?;
                // Engines differ on the precedence of the rarer operators.
                let is_clear = |side: &Expr| match side {
                    Expr::BinaryOp { op: inner, .. } => {
                        inner == op || (is_standard && matches!(operator(inner), Some((_, true))))
                    }
                    Expr::IsNull(_) | Expr::IsNotNull(_) => matches!(symbol, "and" | "or"),
                    _ => true,
                };
                (is_clear(left) && is_clear(right))
                    .then(|| call(Form::Operator(symbol), &[left, right]))?
            }
            Expr::AtTimeZone { timestamp, time_zone }
                if is_literal(time_zone) && !matches!(**timestamp, Expr::BinaryOp { .. }) =>
            {
                call(Form::AtTimeZone, &[timestamp, time_zone])
            }
            Expr::Extract { field, expr, .. } => {
                call(Form::Extract(field.to_string().to_lowercase()), &[expr])
            }
            Expr::IsNull(inner) if is_simple(inner) => {
                call(Form::Suffix(" is null".into()), &[inner])
            }
            Expr::IsNotNull(inner) if is_simple(inner) => {
                call(Form::Suffix(" is not null".into()), &[inner])
            }
            Expr::JsonAccess { value, path } => {
                let is_plain = |part: &JsonPathElem| match part {
                    JsonPathElem::Dot { key, .. } => !key.contains(['"', '\\']),
                    JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => {
                        matches!(key, Expr::Value(value) if matches!(value.value, Value::Number(..)))
                    }
                };
                path.path
                    .iter()
                    .all(is_plain)
                    .then(|| call(Form::Suffix(path.to_string()), &[value]))?
            }
            Expr::Floor {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => call(Form::Function("floor".into()), &[expr]),
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                call(Form::Function("ceil".into()), &[expr])
            }
            Expr::Substring {
                expr, substring_from: Some(from), substring_for, shorthand, ..
            } => {
                let args: Vec<&Expr> =
                    [expr, from].into_iter().chain(substring_for).map(|arg| &**arg).collect();
                let name = if *shorthand { "substr" } else { "substring" };
                call(Form::Function(name.into()), &args)
            }
            Expr::Trim { expr, trim_where, trim_what: None, trim_characters: None } => {
                let name = match trim_where {
                    None | Some(TrimWhereField::Both) => "trim",
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                };
                call(Form::Function(name.into()), &[expr])
            }
            Expr::Case { operand: None, conditions, else_result, .. } => {
                let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
                call(Form::Case, &arms.chain(else_result.as_deref()).collect::<Vec<_>>())
            }
            Expr::Case { operand: Some(operand), conditions, else_result, .. } => {
                let arms = conditions.iter().flat_map(|arm| {
                    [call(Form::Operator("="), &[operand, &arm.condition]), lower(&arm.result)]
                });
                Term::call(
                    Form::Case,
                    arms.chain(else_result.as_deref().map(lower)).collect(),
                    adapter,
                )
            }
            Expr::Function(function) => self.function(function, &lower),
            _ => return self.test(expr, &lower),
        })
    }

    /// The conditions that are not an operator between two values.
    fn test(&self, expr: &Expr, lower: &impl Fn(&Expr) -> Term) -> Option<Term> {
        let adapter = self.plan.adapter;
        let call = |form, args: &[&Expr]| {
            let is_clear = args.iter().all(|arg| is_simple(arg));
            is_clear.then(|| Term::call(form, args.iter().map(|arg| lower(arg)).collect(), adapter))
        };
        let among = |value: &Expr, list: &[Expr]| {
            call(Form::In, &[value].into_iter().chain(list).collect::<Vec<_>>())
        };
        let (test, is_negated) = match expr {
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => (lower(expr), true),
            Expr::In { expr, target: InTarget::List(list), negated, global: false }
                if !list.is_empty() =>
            {
                (among(expr, list)?, *negated)
            }
            // Postgres writes the lists of a view so.
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                (among(left, elements(right)?)?, false)
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                (among(left, elements(right)?)?, true)
            }
            Expr::Between { expr, negated, low, high } => {
                let ends = [
                    call(Form::Operator(">="), &[expr, low])?,
                    call(Form::Operator("<="), &[expr, high])?,
                ];
                (Term::call(Form::Operator("and"), ends.into(), adapter), *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                (call(Form::Operator("like"), &[expr, pattern])?, *negated)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                (call(Form::Operator("ilike"), &[expr, pattern])?, *negated)
            }
            _ => return None,
        };
        Some(if is_negated { Term::call(Form::Not, vec![test], adapter) } else { test })
    }

    /// A literal keeps its text, since engines differ on escapes.
    fn literal(&self, value: &sqlparser::ast::ValueWithSpan) -> Option<Term> {
        let written = || Some(self.text().token(self.text().index(value.span)?));
        Some(match &value.value {
            Value::Null => Term::constant("null", Class::Null),
            Value::Boolean(value) => Term::constant(value.to_string(), Class::Boolean),
            Value::Number(digits, _) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                Term::constant(digits, Class::Integer)
            }
            Value::Number(digits, false) => Term::constant(digits, Class::Inexact),
            Value::SingleQuotedString(text) if !text.contains(['\'', '\\']) => {
                let is_clock = clock::is_relative_day(text);
                let is_whole = written().is_none_or(|written| written.len() == text.len() + 2);
                (is_whole && !is_clock).then(|| Term::constant(format!("'{text}'"), Class::Text))?
            }
            Value::SingleQuotedString(_) => {
                let is_one_string = |text: &&str| text.starts_with('\'') && text.ends_with('\'');
                Term::constant(written().filter(is_one_string)?, Class::Text)
            }
            Value::DoubleQuotedString(_) => Term::constant(written()?, Class::Text),
            _ => return None,
        })
    }

    fn interval(&self, interval: &Interval) -> Option<Term> {
        let is_literal = match &*interval.value {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } | Expr::Nested(expr) => {
                matches!(**expr, Expr::Value(_))
            }
            value => matches!(value, Expr::Value(_)),
        };
        is_literal.then(|| {
            // The case of `'PT9H'` matters.
            let text = interval.to_string();
            let parts = text.split('\'').enumerate();
            let parts =
                parts.map(|(at, part)| if at % 2 == 0 { part.to_lowercase() } else { part.into() });
            Term::constant(parts.collect::<Vec<_>>().join("'"), Class::Other)
        })
    }

    fn function(&self, function: &Function, lower: &impl Fn(&Expr) -> Term) -> Term {
        let adapter = self.plan.adapter;
        let name = name_of(function);
        let token = self.first_token(&function.name);
        let args = plain_arguments(function);
        let own = self.user_function(&last_name(&function.name));
        let cause = match (name.as_str(), &args) {
            _ if function.over.is_some() => Cause::Window,
            (extreme @ ("min" | "max"), Some(args)) if args.len() == 1 => {
                let cause = if extreme == "min" { Cause::Min } else { Cause::Max };
                let related = vec![lower(args[0])];
                return Term::Opaque(Rc::new(Opaque { cause, token, related }));
            }
            (name, _) if self.is_aggregate(name) => Cause::Aggregate,
            _ if token.is_some_and(|token| self.clock_tokens.contains(&token)) => Cause::Volatile,
            (name, _) if functions::is_random(name) => Cause::Volatile,
            (_, Some(args)) if own.is_some() => {
                let Some(data_type) = own.and_then(|own| own.pure_type.as_ref()) else {
                    return Term::opaque(Cause::NotUnderstood, token);
                };
                let form =
                    Form::Pure { name: function.name.to_string(), data_type: data_type.clone() };
                return Term::call(form, args.iter().map(|arg| lower(arg)).collect(), adapter);
            }
            (_, Some(args)) => {
                let unit = functions::unit_argument(&name, adapter);
                let args = args.iter().enumerate().map(|(at, arg)| match arg {
                    Expr::Identifier(_) | Expr::Function(_) if unit == Some(at) => {
                        Term::constant(arg.to_string().to_lowercase(), Class::Other)
                    }
                    _ => lower(arg),
                });
                let args: Vec<Term> = args.collect();
                match name.as_str() {
                    "coalesce" if !args.is_empty() => return Term::coalesce(&args, adapter),
                    _ => match Term::call(Form::Function(name), args, adapter) {
                        Term::Opaque(_) => Cause::NotUnderstood,
                        term => return term,
                    },
                }
            }
            (_, None) => Cause::NotUnderstood,
        };
        Term::opaque(cause, token)
    }

    pub(super) fn is_known_scalar(&self, name: &str) -> bool {
        functions::is_scalar(name, self.plan.adapter)
            && !self.is_aggregate(name)
            && self.user_function(name).is_none()
    }

    /// Whether a function that is not known may turn one row of a select into several.
    pub(super) fn may_give_rows(&self, name: &str) -> bool {
        let name = name.rsplit('.').next().unwrap_or(name).trim_matches('"');
        matches!(
            self.plan.adapter,
            Adapter::Databricks
                | Adapter::Postgres
                | Adapter::DuckDb
                | Adapter::Redshift
                | Adapter::Other
        ) && !functions::is_random(name)
            && self.question.aggregates.is_none_or(|listed| listed.iter().any(|one| one == name))
    }

    /// Whether it is a macro, in any schema, that has a window function inside.
    pub(super) fn hides_window(&self, function: &Function) -> bool {
        let name = function.name.0.last().and_then(|part| part.as_ident());
        let listed = self.question.aggregates.unwrap_or_default();
        name.is_some_and(|name| listed.contains(&format!("{} over", name.value.to_lowercase())))
    }

    /// The engine's list also holds set-returning functions, so it only rules a copy out.
    pub(super) fn is_aggregate(&self, name: &str) -> bool {
        let listed = self.question.aggregates.unwrap_or_default();
        functions::is_aggregate(name) || listed.iter().any(|listed| listed == name)
    }
}

pub fn name_of(function: &Function) -> String {
    super::calls::name_in(&function.name)
}

/// A value, as it is or with the cast that an engine adds in a view's definition.
pub fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => matches!(**expr, Expr::Value(_)),
        _ => matches!(expr, Expr::Value(_)),
    }
}

/// The arguments of a call that has nothing but a list of expressions.
pub fn plain_arguments(function: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.filter.is_none()
        && function.within_group.is_empty()
        && matches!(function.parameters, FunctionArguments::None);
    let args = list.args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if is_plain => Some(expr),
        _ => None,
    });
    args.collect()
}

/// An operator's text, and whether all engines give it the standard precedence.
fn operator(op: &BinaryOperator) -> Option<(&'static str, bool)> {
    use BinaryOperator::*;
    Some(match op {
        Plus => ("+", true),
        Minus => ("-", true),
        Multiply => ("*", true),
        Divide => ("/", true),
        Modulo => ("%", true),
        Eq => ("=", true),
        NotEq => ("<>", true),
        Lt => ("<", true),
        LtEq => ("<=", true),
        Gt => (">", true),
        GtEq => (">=", true),
        And => ("and", true),
        Or => ("or", true),
        StringConcat => ("||", false),
        Arrow => ("->", false),
        LongArrow => ("->>", false),
        PGRegexMatch => ("~", false),
        PGRegexIMatch => ("~*", false),
        PGRegexNotMatch => ("!~", false),
        PGRegexNotIMatch => ("!~*", false),
        PGLikeMatch => ("~~", false),
        PGNotLikeMatch => ("!~~", false),
        DuckIntegerDivide => ("//", false),
        _ => return None,
    })
}

/// The elements of `array[...]`, if there are any.
fn elements(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::Nested(inner) => elements(inner),
        // A view has this around a list for a `varchar`.
        Expr::Cast { expr, data_type, .. } if data_type.to_string() == "TEXT[]" => {
            let is_varchar = |element: &Expr| {
                matches!(element, Expr::Cast { data_type: DataType::CharacterVarying(None), .. })
            };
            elements(expr).filter(|elements| elements.iter().all(is_varchar))
        }
        Expr::Array(array) if !array.elem.is_empty() => Some(&array.elem),
        _ => None,
    }
}

fn is_simple(expr: &Expr) -> bool {
    !matches!(expr, Expr::BinaryOp { .. } | Expr::UnaryOp { .. } | Expr::AtTimeZone { .. })
}

/// `::` binds tighter than any operator, so a parse that says otherwise is not trusted.
fn is_operand(expr: &Expr, kind: &CastKind) -> bool {
    *kind != CastKind::DoubleColon || is_simple(expr)
}

//! Finding where a query limits a column by the start or the end of its window.

use std::ops::ControlFlow;

use jiff::civil::DateTime;
use sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, SelectItem, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::{GenericDialect, dialect_from_str};
use sqlparser::parser::Parser;

use super::value::{self, DEEPEST_ALIAS, Evaluator, ORIGIN, Point, Spelling, WindowEnd};
use crate::window::{Unit, Window};
use crate::words::is_listed;

const LARGEST_SQL: usize = 1 << 20;
/// A chain of operators as long as the largest SQL is that deep a tree.
const STACK_BYTES: usize = 1 << 30;
const SERIES: &str = "generate_series sequence generate_date_array generate_timestamp_array range";

/// What the values of a filtered expression are.
#[derive(Debug, Clone, PartialEq)]
pub enum Values {
    /// The starts of a unit, such as dates.
    Starts(Unit),
    Instants,
    /// Those of an input's column, by its name in lower case.
    OfColumn(String),
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Filter {
    pub side: WindowEnd,
    /// The limit, where the bound itself is `ORIGIN`. None if it is not understood.
    pub limit: Option<DateTime>,
    /// The cut comes after the limit: `<=` for an end, `>` for a start.
    pub cuts_after: bool,
    /// All that the filtered expression may be, as a name can be both an alias and a column.
    pub values: Vec<Values>,
    pub sql: String,
}

#[derive(Debug, Default)]
pub struct Filters {
    pub all: Vec<Filter>,
    /// The tables that the query reads, as it spells them.
    pub tables: Vec<String>,
}

/// `window` is what the query was rendered for. The error is the parser's.
pub fn find(sql: &str, window: Window, adapter: &str) -> Result<Filters, String> {
    if sql.len() > LARGEST_SQL {
        return Err(format!("it is longer than {} MB", LARGEST_SQL >> 20));
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let reader = thread.spawn_scoped(scope, || read(sql, window, adapter));
        reader.map_err(|cause| cause.to_string())?.join().map_err(|_| "the parser stopped")?
    })
}

fn read(sql: &str, window: Window, adapter: &str) -> Result<Filters, String> {
    let own = dialect_from_str(adapter).and_then(|own| Parser::parse_sql(own.as_ref(), sql).ok());
    let statements = own.map_or_else(|| Parser::parse_sql(&GenericDialect, sql), Ok);
    let statements = statements.map_err(|cause| cause.to_string())?;
    let mut names = QueryNames::default();
    let _ = statements.visit(&mut names);
    let timestamp_digits = if is_listed("trino presto athena", adapter) { 3 } else { 6 };
    let evaluator = Evaluator { window, aliases: &names.aliases, timestamp_digits };
    let mut finder = Finder { evaluator, found: Vec::new() };
    let _ = statements.visit(&mut finder);
    names.tables.retain(|table| !names.ctes.contains(&table.to_lowercase()));
    Ok(Filters { all: finder.found, tables: names.tables })
}

#[derive(Default)]
struct QueryNames {
    aliases: Vec<(String, Expr)>,
    ctes: Vec<String>,
    tables: Vec<String>,
}

impl Visitor for QueryNames {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.extend(ctes.map(|cte| cte.alias.name.to_string().to_lowercase()));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                self.aliases.push((alias.value.to_lowercase(), expr.clone()));
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, .. } = table {
            self.tables.push(name.to_string());
        }
        ControlFlow::Continue(())
    }
}

struct Finder<'a> {
    evaluator: Evaluator<'a>,
    found: Vec<Filter>,
}

impl Visitor for Finder<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        match expr {
            Expr::Between { expr: column, negated: false, low, high } => {
                self.order(low, column, true, expr);
                self.order(column, high, true, expr);
            }
            Expr::BinaryOp { left, op, right } => match op {
                BinaryOperator::Lt => self.order(left, right, false, expr),
                BinaryOperator::LtEq => self.order(left, right, true, expr),
                BinaryOperator::Gt => self.order(right, left, false, expr),
                BinaryOperator::GtEq => self.order(right, left, true, expr),
                _ => {}
            },
            Expr::Function(call) => {
                self.range(&value::function_name(call), &value::arguments(call), expr)
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(arguments), .. } = table {
            self.range(&name.to_string().to_lowercase(), &value::unnamed(&arguments.args), table);
        }
        ControlFlow::Continue(())
    }
}

impl Finder<'_> {
    /// Notes `low < high` if it keeps what is after the start, or before the end.
    fn order(&mut self, low: &Expr, high: &Expr, or_equal: bool, whole: &dyn ToString) {
        let [start, end] = [low, high].map(|expr| self.evaluator.point(expr, 0));
        match (start, end) {
            (Some(start), None) if start.side == WindowEnd::Start || start.at.is_none() => {
                self.note(start, !or_equal, self.values(high, 0), whole)
            }
            (None, Some(end)) if end.side == WindowEnd::End || end.at.is_none() => {
                self.note(end, or_equal, self.values(low, 0), whole)
            }
            _ => {}
        }
    }

    /// Notes a function that takes both bounds.
    fn range(&mut self, name: &str, arguments: &[&Expr], whole: &dyn ToString) {
        let (bounds, values, includes_end) = match arguments {
            [_, start, end, ..] if name == "td_time_range" => {
                ([start, end], Values::Instants, false)
            }
            [start, end, rest @ ..] if is_listed(SERIES, name) => {
                let step = rest.first().and_then(|step| value::interval(step));
                let second = step.and_then(|step| ORIGIN.checked_add(step).ok());
                let is_finer = second.is_some_and(|second| second.date() == ORIGIN.date());
                let values = if is_finer { Values::Instants } else { Values::Starts(Unit::Day) };
                ([start, end], values, name != "range")
            }
            _ => return,
        };
        for (bound, side) in bounds.into_iter().zip([WindowEnd::Start, WindowEnd::End]) {
            if let Some(point) = self.evaluator.point(bound, 0).filter(|point| point.side == side) {
                self.note(
                    point,
                    side == WindowEnd::End && includes_end,
                    vec![values.clone()],
                    whole,
                );
            }
        }
    }

    fn note(&mut self, point: Point, cuts_after: bool, values: Vec<Values>, whole: &dyn ToString) {
        let values = match point.spelling {
            Spelling::Digits => vec![Values::Starts(Unit::Day)],
            Spelling::Epoch => vec![Values::Instants],
            _ => values,
        };
        let sql = whole.to_string();
        self.found.push(Filter { side: point.side, limit: point.at, cuts_after, values, sql });
    }

    fn values(&self, expr: &Expr, depth: usize) -> Vec<Values> {
        if let Some(name) = value::column_name(expr) {
            let named = self.evaluator.aliases.iter().filter(|(alias, _)| *alias == name);
            let mut all: Vec<Values> = match depth < DEEPEST_ALIAS {
                true => named.flat_map(|(_, expr)| self.values(expr, depth + 1)).collect(),
                false => Vec::new(),
            };
            all.push(Values::OfColumn(name));
            return all;
        }
        match expr {
            Expr::Cast { data_type, .. } if data_type.to_string().eq_ignore_ascii_case("date") => {
                vec![Values::Starts(Unit::Day)]
            }
            Expr::Nested(inner)
            | Expr::Cast { expr: inner, .. }
            | Expr::AtTimeZone { timestamp: inner, .. } => self.values(inner, depth),
            Expr::Function(call) => {
                let (name, arguments) = (value::function_name(call), value::arguments(call));
                let unit = arguments.iter().find_map(|argument| value::unit_of(argument));
                match unit.filter(|_| name.ends_with("trunc")) {
                    Some(unit) => vec![Values::Starts(unit)],
                    None if is_listed("date to_date todate", &name) => {
                        vec![Values::Starts(Unit::Day)]
                    }
                    None => vec![Values::Unknown],
                }
            }
            _ => vec![Values::Unknown],
        }
    }
}

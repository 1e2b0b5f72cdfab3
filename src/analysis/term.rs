//! Expressions whose columns are resolved, which can be compared, moved down a query and printed.

use std::rc::Rc;

use super::adapter::{Adapter, Name};
use super::class::Class;
use super::functions;

/// A term with more parts than this is not followed, so substitution cannot blow up.
const MAX_SIZE: usize = 150;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Term {
    Column(ColumnRef),
    Constant(Rc<Constant>),
    Call(Rc<Call>),
    /// What cannot be copied into a filter.
    Opaque(Rc<Opaque>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ColumnRef {
    /// An index into the select's sources. It is 0 in a term over one node's output.
    pub source: usize,
    pub slot: Slot,
    pub class: Class,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Slot {
    At(usize),
    /// A column of a table whose columns are not known.
    Named(Name),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub sql: String,
    pub class: Class,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub form: Form,
    pub args: Vec<Term>,
    class: Class,
    size: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Form {
    Cast {
        keyword: &'static str,
        data_type: String,
    },
    Function(String),
    /// A user's function whose result follows from its arguments.
    Pure {
        name: String,
        data_type: String,
    },
    Operator(&'static str),
    Not,
    /// A value, then the list.
    In,
    AtTimeZone,
    Extract(String),
    /// Conditions and results by turns, then the `else`.
    Case,
    /// Text after the one argument, such as a field's name or `is null`.
    Suffix(String),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Opaque {
    pub cause: Cause,
    /// The token at which it starts, if that is known.
    pub token: Option<usize>,
    /// The argument of `min` or `max`, or each thing that an ambiguous name may mean.
    pub related: Vec<Term>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Min,
    Max,
    Aggregate,
    Window,
    Volatile,
    /// A name that cannot be tied to one column.
    Ambiguous,
    NotUnderstood,
}

impl Term {
    pub fn constant(sql: impl Into<String>, class: Class) -> Term {
        Term::Constant(Rc::new(Constant { sql: sql.into(), class }))
    }

    pub fn opaque(cause: Cause, token: Option<usize>) -> Term {
        Term::Opaque(Rc::new(Opaque { cause, token, related: Vec::new() }))
    }

    pub fn call(form: Form, args: Vec<Term>, adapter: Adapter) -> Term {
        let size = 1 + args.iter().map(Term::size).sum::<usize>();
        match class_of(&form, &args, adapter) {
            Some(class) if size <= MAX_SIZE => {
                Term::Call(Rc::new(Call { form, args, class, size }))
            }
            _ => Term::opaque(Cause::NotUnderstood, None),
        }
    }

    /// `coalesce` of one or more terms, with those inside it flattened.
    pub fn coalesce(terms: &[Term], adapter: Adapter) -> Term {
        let args: Vec<Term> = terms.iter().flat_map(Term::alternatives).cloned().collect();
        match &args[..] {
            [only] => only.clone(),
            _ => Term::call(Form::Function("coalesce".into()), args, adapter),
        }
    }

    /// The arguments of a `coalesce`, or else the term itself.
    pub fn alternatives(&self) -> &[Term] {
        match self {
            Term::Call(call) if matches!(&call.form, Form::Function(name) if name == "coalesce") => {
                &call.args
            }
            _ => std::slice::from_ref(self),
        }
    }

    /// Whether it is `extract(...)`, in either spelling.
    pub fn is_extract(&self) -> bool {
        let Term::Call(call) = self else { return false };
        matches!(&call.form, Form::Function(name) if name == "date_part")
            || matches!(call.form, Form::Extract(_))
    }

    pub fn class(&self) -> Class {
        match self {
            Term::Column(column) => column.class,
            Term::Constant(constant) => constant.class,
            Term::Call(call) => call.class,
            Term::Opaque(opaque) => match (opaque.cause, opaque.related.first()) {
                (Cause::Min | Cause::Max, Some(argument)) => argument.class(),
                _ => Class::Unknown,
            },
        }
    }

    fn size(&self) -> usize {
        match self {
            Term::Call(call) => call.size,
            Term::Opaque(opaque) => 1 + opaque.related.iter().map(Term::size).sum::<usize>(),
            _ => 1,
        }
    }

    pub fn args(&self) -> &[Term] {
        match self {
            Term::Call(call) => &call.args,
            _ => &[],
        }
    }

    /// The first part, this term included, that passes the test.
    pub fn find(&self, test: &impl Fn(&Term) -> bool) -> Option<&Term> {
        if test(self) { Some(self) } else { self.args().iter().find_map(|arg| arg.find(test)) }
    }

    pub fn first_opaque(&self) -> Option<&Opaque> {
        match self.find(&|part| matches!(part, Term::Opaque(_)))? {
            Term::Opaque(opaque) => Some(opaque),
            _ => None,
        }
    }

    /// Whether a term that equals this one is sure to be the same expression.
    pub fn is_identified(&self) -> bool {
        let is_vague = |part: &Term| match part {
            Term::Opaque(opaque) => opaque.token.is_none(),
            _ => false,
        };
        self.find(&is_vague).is_none()
    }

    pub fn columns(&self) -> Vec<&ColumnRef> {
        match self {
            Term::Column(column) => vec![column],
            _ => self.args().iter().flat_map(Term::columns).collect(),
        }
    }

    /// The term with each outermost part for which `replace` gives a term replaced by it.
    pub fn rewrite(&self, adapter: Adapter, replace: &impl Fn(&Term) -> Option<Term>) -> Term {
        match (replace(self), self) {
            (Some(replacement), _) => replacement,
            (None, Term::Call(call)) => {
                let args: Vec<Term> =
                    call.args.iter().map(|arg| arg.rewrite(adapter, replace)).collect();
                match self.alternatives().len() {
                    1 => Term::call(call.form.clone(), args, adapter),
                    _ => Term::coalesce(&args, adapter),
                }
            }
            (None, _) => self.clone(),
        }
    }

    pub fn substitute(&self, adapter: Adapter, value: impl Fn(&ColumnRef) -> Term) -> Term {
        self.rewrite(adapter, &|part| match part {
            Term::Column(column) => Some(value(column)),
            _ => None,
        })
    }

    /// Whether rows that agree on `keys` must agree on this term.
    pub fn is_determined_by(&self, keys: &[Term]) -> bool {
        let is_determined_by_either = |key: &Term| match key {
            Term::Opaque(name) if name.cause == Cause::Ambiguous && !name.related.is_empty() => {
                name.related.iter().all(|one| self.is_determined_by(std::slice::from_ref(one)))
            }
            _ => false,
        };
        match self {
            Term::Opaque(_) => false,
            Term::Constant(_) => true,
            _ if keys.contains(self) || keys.iter().any(is_determined_by_either) => true,
            Term::Column(_) => false,
            Term::Call(call) => call.args.iter().all(|arg| arg.is_determined_by(keys)),
        }
    }

    /// Whether some value of its columns may make it raise an error, as a cast of text may.
    pub fn may_fail(&self) -> bool {
        let converts = |part: &Term| {
            let Term::Call(call) = part else { return false };
            let is_loose = |arg: &Term| {
                !arg.columns().is_empty()
                    && matches!(arg.class(), Class::Text | Class::Other | Class::Unknown)
            };
            let reads_text = call.args.iter().any(is_loose)
                && !matches!(call.class, Class::Text | Class::Boolean);
            match &call.form {
                Form::Cast { keyword, .. } => *keyword == "cast" && reads_text,
                Form::Function(name) if matches!(&**name, "make_date" | "make_timestamp") => true,
                Form::Function(name) => {
                    let is_safe =
                        name.starts_with("try") || matches!(&**name, "coalesce" | "nullif");
                    reads_text && call.class.time_type().is_some() && !is_safe
                }
                Form::Operator("/" | "%" | "//") => !call.args[1].columns().is_empty(),
                Form::Pure { .. } => true,
                _ => false,
            }
        };
        self.find(&converts).is_some()
    }

    /// The term as SQL that needs no parentheses around it.
    pub fn sql(&self, name: &impl Fn(&ColumnRef) -> Option<String>) -> Option<String> {
        let call = match self {
            Term::Column(column) => return name(column),
            Term::Constant(constant) => return Some(constant.sql.clone()),
            Term::Opaque(_) => return None,
            Term::Call(call) => call,
        };
        let args: Vec<String> = call.args.iter().map(|arg| arg.sql(name)).collect::<Option<_>>()?;
        let first = args.first()?;
        Some(match &call.form {
            Form::Cast { keyword, data_type } => format!("{keyword}({first} as {data_type})"),
            Form::Function(name) | Form::Pure { name, .. } => {
                format!("{name}({})", args.join(", "))
            }
            Form::Not => format!("(not {first})"),
            Form::In => format!("({first} in ({}))", args[1..].join(", ")),
            Form::Operator(operator) => format!("({})", args.join(&format!(" {operator} "))),
            Form::AtTimeZone => format!("({})", args.join(" at time zone ")),
            Form::Extract(field) => match &call.args[0] {
                // On BigQuery `at time zone` is a part of `extract`, and no expression of its own.
                Term::Call(inner) if inner.form == Form::AtTimeZone => {
                    format!("extract({field} from {})", &first[1..first.len() - 1])
                }
                _ => format!("extract({field} from {first})"),
            },
            Form::Suffix(suffix) => format!("({first}{suffix})"),
            Form::Case => {
                let arms = args.chunks(2).map(|arm| match arm {
                    [condition, result] => format!("when {condition} then {result}"),
                    _ => format!("else {}", arm.concat()),
                });
                format!("(case {} end)", arms.collect::<Vec<_>>().join(" "))
            }
        })
    }
}

fn class_of(form: &Form, args: &[Term], adapter: Adapter) -> Option<Class> {
    let first = args.first()?.class();
    Some(match form {
        Form::Cast { data_type, .. } | Form::Pure { data_type, .. } => {
            Class::of(data_type, adapter)
        }
        Form::Not | Form::In => Class::Boolean,
        Form::Function(name) => functions::pure(name, args, adapter)?,
        Form::AtTimeZone => functions::rezoned(first, adapter),
        Form::Extract(field) if field == "date" => Class::Date,
        Form::Extract(_) => Class::Inexact,
        Form::Case => functions::merged(args.chunks(2).filter_map(<[Term]>::last)),
        Form::Suffix(suffix) if suffix.starts_with(" is") => Class::Boolean,
        Form::Suffix(_) => Class::Unknown,
        Form::Operator(operator) => match (*operator, first, args.get(1)?.class()) {
            ("||", Class::Other | Class::Unknown, Class::Other | Class::Unknown) => Class::Unknown,
            ("||" | "->>", ..) => Class::Text,
            ("->", ..) => Class::Other,
            ("+" | "-" | "*" | "%" | "//", Class::Integer, Class::Integer) => Class::Integer,
            ("*", Class::Other, _) | ("*", _, Class::Other) => Class::Other,
            // A time of day with a zone would make an instant.
            ("+", Class::Date, Class::Other) if matches!(args[1], Term::Column(_)) => {
                Class::Unknown
            }
            // It is a date or an instant, by the interval's units.
            ("+" | "-", Class::Date, Class::Other) if adapter == Adapter::Databricks => {
                Class::Unknown
            }
            ("+" | "-", Class::Date, Class::Other)
                if adapter == Adapter::BigQuery || !functions::stays_date(args, adapter) =>
            {
                Class::Timestamp
            }
            ("+" | "-", Class::Date, Class::Integer | Class::Other)
            | ("+" | "-", Class::Timestamp | Class::Instant, Class::Other) => first,
            ("+" | "-", one, other) if !one.is_number() || !other.is_number() => Class::Unknown,
            ("+" | "-" | "*" | "/" | "%" | "//", ..) => Class::Inexact,
            _ => Class::Boolean,
        },
    })
}

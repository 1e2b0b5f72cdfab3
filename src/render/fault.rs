//! Why a native render stopped, which decides whether dbt is asked instead.

use std::fmt;

use minijinja::Value;

use crate::error::Error;

pub type Res<T = Value> = Result<T, Fault>;

#[derive(Debug, Clone)]
pub enum FaultCause {
    /// Not a failure: `return()` on its way up to the macro's caller.
    Return(Value),
    /// Python would raise too, as far as we know.
    Invalid,
    /// A call of this name, which nothing defines. Python would raise too.
    Undefined(String),
    /// We cannot be sure of giving dbt's answer.
    Unsupported,
    /// The project's own code said no, or lacks an input.
    Raised,
    /// A var with no value and no default.
    UnsetVar,
    Limit,
    /// The model sent a statement that is not a plain read.
    Writes,
    /// The answer lies in a warehouse that this renderer may not ask.
    Offline,
    Warehouse(Box<Error>),
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub cause: FaultCause,
    pub message: String,
    /// The unique id of a node or macro and a line of its code, innermost first.
    pub trace: Vec<(String, usize)>,
}

impl Fault {
    pub fn new(cause: FaultCause, message: impl Into<String>) -> Self {
        Fault { cause, message: message.into(), trace: Vec::new() }
    }

    /// Whether dbt may render what we could not.
    pub fn may_be_ours(&self) -> bool {
        matches!(
            self.cause,
            FaultCause::Unsupported | FaultCause::Invalid | FaultCause::Undefined(_)
        )
    }
}

pub fn invalid(message: impl fmt::Display) -> Fault {
    Fault::new(FaultCause::Invalid, message.to_string())
}

pub fn undefined(name: &str) -> Fault {
    Fault::new(FaultCause::Undefined(name.into()), format!("`{name}` is undefined"))
}

pub fn unsupported(what: impl fmt::Display) -> Fault {
    Fault::new(FaultCause::Unsupported, format!("{what} is not supported natively"))
}

pub fn raised(message: impl fmt::Display) -> Fault {
    Fault::new(FaultCause::Raised, message.to_string())
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

impl From<jiff::Error> for Fault {
    fn from(error: jiff::Error) -> Self {
        invalid(error)
    }
}

/// A fault passes through minijinja as the source of one of its errors.
impl From<Fault> for minijinja::Error {
    fn from(fault: Fault) -> Self {
        minijinja::Error::from(minijinja::ErrorKind::InvalidOperation).with_source(fault)
    }
}

impl From<minijinja::Error> for Fault {
    fn from(error: minijinja::Error) -> Self {
        let carried = std::error::Error::source(&error).and_then(|source| source.downcast_ref());
        carried.cloned().unwrap_or_else(|| {
            invalid(error.detail().map_or(error.kind().to_string(), str::to_owned))
        })
    }
}

//! Why a comparison gave no answer.

use crate::error::{Error, Result};
use crate::warehouse::{Fault, SqlError};

#[derive(Debug)]
pub struct CompareError {
    pub error: Error,
    /// Set if the engine raised it.
    pub fault: Option<Fault>,
}

pub(super) type CompareResult<T> = Result<T, CompareError>;

impl From<Error> for CompareError {
    fn from(error: Error) -> Self {
        CompareError { error, fault: None }
    }
}

impl From<SqlError> for CompareError {
    fn from(error: SqlError) -> Self {
        CompareError { fault: Some(error.fault), error: error.into() }
    }
}

impl From<CompareError> for Error {
    fn from(failure: CompareError) -> Self {
        failure.error
    }
}

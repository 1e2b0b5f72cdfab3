//! Floats, which are equal within a tolerance.

use crate::warehouse::{Column, Dialect};

/// The relative difference up to which two floats count as equal, unless the user says otherwise.
pub const TOLERANCE: f64 = 1e-9;

/// A 32-bit float has seven digits, so the order of a sum shows long before `TOLERANCE`.
const SINGLE_PRECISION_TOLERANCE: f64 = 1e-6;

/// The tolerance for a column, or None if it is compared exactly.
pub fn tolerance_of(column: &Column, tolerance: f64) -> Option<f64> {
    match column.data_type.to_lowercase().as_str() {
        _ if tolerance <= 0.0 => None,
        "real" | "float" => Some(tolerance.max(SINGLE_PRECISION_TOLERANCE)),
        _ => is_float(column).then_some(tolerance),
    }
}

pub fn is_float(column: &Column) -> bool {
    let data_type = column.data_type.to_lowercase();
    matches!(data_type.as_str(), "real" | "float" | "float64" | "double" | "double precision")
}

/// A condition, never NULL, that holds when two floats are equal within `tolerance`.
pub fn close(dialect: &dyn Dialect, a: &str, b: &str, tolerance: f64) -> String {
    // With `least` and a strict bound, no infinity or NaN is close to anything but itself.
    format!(
        "({} or coalesce(abs({a} - {b}) < {tolerance:e} * least(abs({a}), abs({b})), false))",
        dialect.is_same(a, b)
    )
}

/// Below this, the error of a logarithm is as large as a step.
const FINEST_STEP: f64 = 1e-11;

/// Values to hash in the place of a float. Two floats that give the same are within `tolerance`, and
/// nearly all that differ only by noise give the same: their sign, and their step on a log scale.
pub fn coarse(value: &str, tolerance: f64) -> Vec<String> {
    if tolerance < FINEST_STEP {
        return vec![value.to_owned()];
    }
    let steps = 2.0 / tolerance;
    vec![
        format!("case when {value} < 0 then -1 when {value} = 0 then 0 else 1 end"),
        format!("floor(ln(abs(nullif({value}, 0))) * {steps:e} + 0.5e0)"),
    ]
}

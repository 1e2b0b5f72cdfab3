//! Tests of `src/warehouse`.

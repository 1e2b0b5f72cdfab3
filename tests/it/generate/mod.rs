//! Tests of `src/generate`.

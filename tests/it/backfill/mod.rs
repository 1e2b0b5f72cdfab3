//! Tests of `src/backfill`.

//! Tests of the whole program. Those that need dbt or an engine are ignored but under `tests/run`.
#![allow(clippy::unwrap_used)]

mod analysis;
mod backfill;
mod check;
mod cloud;
mod dbt_2;
mod docs;
mod doctor;
mod generate;
mod imports;
mod install;
mod project;
mod render;
mod review;
mod simulate;
mod support;
mod warehouse;

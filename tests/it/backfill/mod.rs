//! `backfill`, `rollback`, `abort`, `status`, `edit` and `demo`.

mod crash;
mod demo;
mod edit;
mod flights;
mod gates;
mod in_place;
mod limits;
mod outside;
mod resume;
mod shop;
mod signals;
mod styles;
mod swap;
mod treasure_data;
mod via_dbt;
mod windows;
mod wire;

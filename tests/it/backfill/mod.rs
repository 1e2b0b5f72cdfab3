//! `backfill` and the commands around it.

mod changes;
mod crash;
mod demo;
mod edit;
mod flights;
mod format_1;
mod gates;
mod group;
mod in_place;
mod limits;
mod losses;
mod methods;
mod outside;
mod ranges;
mod repair_limits;
mod resume;
mod shop;
mod signals;
mod styles;
mod swap;
mod treasure_data;
mod unattended;
mod via_dbt;
mod views;
mod windows;
pub mod wire;
mod zoo;

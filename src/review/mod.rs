//! Reviewing a change before it reaches the warehouse.

pub mod apply;
pub mod audit;
pub mod plan;
pub mod selector;
pub mod snapshot;
pub mod state;

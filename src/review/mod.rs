//! Reviewing a change before it reaches the warehouse.

pub mod apply;
pub mod audit;
mod commit;
mod hooks;
pub mod inputs;
pub mod plan;
pub mod selector;
pub mod snapshot;
mod stamp;
pub mod state;

pub use self::commit::Commit;
pub use self::stamp::{code_stamp, is_stamp_of};

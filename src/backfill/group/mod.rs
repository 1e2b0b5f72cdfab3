//! The tables of one command: their order, the waves in which they are built, and how they go live together.

mod pool;
mod prepared;
mod request;
mod shadows;
mod tries;
mod views;
mod waves;

pub(super) use self::pool::Pool;
pub(super) use self::prepared::{Failure, Prepared};
pub(super) use self::request::BackfillRequest;
pub(super) use self::tries::Tries;
pub(super) use self::waves::Waves;

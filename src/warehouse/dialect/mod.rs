//! What every adapter has, be there an engine for it or not. Portable SQL is the default; a dialect
//! overrides where that fails.

mod catalog;
mod catalog_queries;
mod driver;
mod habits;
mod spelling;

pub use self::catalog::{Catalog, RelationKind};
pub(super) use self::catalog::{all_of, columns, columns_by_select};
pub use self::catalog_queries::CatalogQueries;
pub use self::driver::Driver;
pub use self::habits::Habits;
pub(super) use self::habits::standard_type;
pub use self::spelling::Spelling;
pub(super) use self::spelling::standard_time_literal;
pub use super::engines::dialect_of as of_adapter;

pub trait Dialect: Spelling + Catalog + Driver + Habits + Send + Sync {}

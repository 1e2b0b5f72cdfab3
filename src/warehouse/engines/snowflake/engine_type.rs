//! The type on which this folder's files implement the engine's traits.

pub struct Snowflake;

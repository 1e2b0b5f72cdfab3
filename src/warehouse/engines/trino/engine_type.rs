//! The type on which this folder's files implement the engine's traits.

use crate::project::Target;
use crate::warehouse::Engine;

pub struct Trino {
    /// Treasure Data has no `system` catalog for its users, and no comments or grants.
    pub(super) has_metadata: bool,
}

pub const TRINO: Trino = Trino { has_metadata: true };

const TREASURE_DATA: Trino = Trino { has_metadata: false };

pub fn engine_of(target: &Target) -> Option<&'static dyn Engine> {
    Some(if target.is_treasure_data() { &TREASURE_DATA } else { &TRINO })
}

//! A target's keys, as an adapter is given them.

/// The keys of one target.
pub(super) type Profile = serde_json::Map<String, serde_json::Value>;

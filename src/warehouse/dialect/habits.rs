//! What an engine's dbt adapter does, where the adapters differ.

pub trait Habits {
    /// The `incremental_strategy` of a model that names none.
    fn default_strategy(&self) -> &'static str;

    /// The strategy by which a microbatch model's batches are written.
    fn microbatch_strategy(&self) -> &'static str {
        "microbatch"
    }

    /// Whether its `merge` and `delete+insert` take two NULL keys for the same, whatever dbt's flags say.
    fn matches_null_keys(&self) -> bool {
        false
    }

    /// Whether its `delete+insert` tests `incremental_predicates` on the new rows, and not on the table's.
    fn filters_new_rows(&self) -> bool {
        false
    }

    /// The strategy that a new model gets to replace rows by key.
    fn scaffold_strategy(&self) -> &'static str {
        "delete+insert"
    }

    /// What the adapter's look-up calls a type, given in lower case. None for any that has sizes or
    /// spellings to get wrong.
    fn reported_type(&self, _written: &str) -> Option<String> {
        None
    }

    /// Whether `catalog.json` lists the fields of a struct among the columns.
    fn catalog_lists_fields(&self) -> bool {
        false
    }
}

/// The types that every adapter reports under their standard names.
pub(in crate::warehouse) fn standard_type(written: &str) -> Option<&str> {
    match written {
        "int" | "integer" => Some("integer"),
        "bool" | "boolean" => Some("boolean"),
        "bigint" | "smallint" | "date" => Some(written),
        _ => None,
    }
}

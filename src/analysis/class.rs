//! Types, grouped by how their values compare and hash.

use super::adapter::Adapter;
use crate::sql::time::TimeType;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Integer,
    /// With this many places.
    Decimal(u8),
    /// Floats and unconstrained numerics, whose equal values can be spelled differently.
    Inexact,
    Text,
    /// `char(n)`, which ignores trailing spaces.
    Padded,
    Boolean,
    Binary,
    Uuid,
    Date,
    Timestamp,
    /// A timestamp with a zone.
    Instant,
    /// Arrays, JSON, intervals and the rest.
    Other,
    /// The literal `null`.
    Null,
    /// A union of different classes, which the engine casts by rules of its own.
    Mixed,
    Unknown,
}

impl Class {
    pub fn of(data_type: &str, adapter: Adapter) -> Class {
        let data_type = data_type.to_lowercase();
        let word = data_type.split(['(', ' ', '<']).next().unwrap_or_default();
        if data_type.ends_with([']', '>']) || data_type.contains("collate") {
            return Class::Other;
        }
        match word {
            "int" | "integer" | "bigint" | "smallint" | "tinyint" | "hugeint" | "int2" | "int4"
            | "int8" | "int64" | "ubigint" | "uinteger" | "usmallint" | "utinyint" | "uhugeint"
            | "long" | "byteint" => Class::Integer,
            "numeric" | "decimal" | "number" | "bignumeric" => {
                Class::of_decimal(&data_type, adapter)
            }
            "double" | "float" | "float4" | "float8" | "float64" | "real" => Class::Inexact,
            "text" | "varchar" | "string" | "nvarchar" => Class::Text,
            "character" | "char" if data_type.contains("varying") => Class::Text,
            "character" | "char" | "bpchar" => Class::Padded,
            "boolean" | "bool" => Class::Boolean,
            "bytea" | "blob" | "varbinary" | "binary" | "bytes" => Class::Binary,
            "uuid" => Class::Uuid,
            "date" => Class::Date,
            "timestamptz" | "timestamp_tz" | "timestamp_ltz" => Class::Instant,
            "timestamp" if matches!(adapter, Adapter::BigQuery | Adapter::Databricks) => {
                Class::Instant
            }
            "timestamp" if data_type.contains("with ") => Class::Instant,
            "timestamp" | "datetime" | "timestamp_ntz" | "timestamp_s" | "timestamp_ms"
            | "timestamp_ns" => Class::Timestamp,
            _ => Class::Other,
        }
    }

    fn of_decimal(data_type: &str, adapter: Adapter) -> Class {
        let places = match data_type.split_once('(') {
            Some((_, size)) => size.split_once(',').map_or("0", |(_, places)| places),
            None if adapter == Adapter::Snowflake => "0",
            None => return Class::Inexact,
        };
        match places.trim_matches([' ', ')']).parse() {
            // Elsewhere a whole decimal and an integer divide differently.
            Ok(0) if adapter == Adapter::Snowflake => Class::Integer,
            Ok(places) => Class::Decimal(places),
            Err(_) => Class::Inexact,
        }
    }

    /// The class of a union, a `coalesce` or a `case` of the two.
    pub fn merge(self, other: Class) -> Class {
        match (self, other) {
            (Class::Null, class) | (class, Class::Null) => class,
            (Class::Mixed, _) | (_, Class::Mixed) => Class::Mixed,
            (Class::Unknown, _) | (_, Class::Unknown) => Class::Unknown,
            _ if self == other => self,
            _ => Class::Mixed,
        }
    }

    /// Whether equal values hash alike in every session.
    pub fn can_be_key(self) -> bool {
        use Class::*;
        !matches!(self, Inexact | Instant | Other | Mixed | Unknown)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Class::Integer | Class::Decimal(_) | Class::Inexact)
    }

    pub fn time_type(self) -> Option<TimeType> {
        match self {
            Class::Date => Some(TimeType::Date),
            Class::Timestamp => Some(TimeType::Timestamp),
            Class::Instant => Some(TimeType::Timestamptz),
            _ => None,
        }
    }
}

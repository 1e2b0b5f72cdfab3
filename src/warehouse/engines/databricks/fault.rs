//! What Databricks's errors mean. `driver.py` gives the class that a message starts with as its code.

use super::pins::REPLACED;
use crate::warehouse::{DriverError, Fault, Reason};
use crate::words::is_listed;

/// Another commit came first, and this one was not made.
const CONFLICTS: &str = "DELTA_CONCURRENT_APPEND DELTA_CONCURRENT_DELETE_READ \
    DELTA_CONCURRENT_DELETE_DELETE DELTA_CONCURRENT_WRITE DELTA_CONCURRENT_TRANSACTION \
    DELTA_METADATA_CHANGED DELTA_PROTOCOL_CHANGED";
const LIMITS: &str = "QUERY_EXECUTION_TIMEOUT_EXCEEDED UNABLE_TO_ACQUIRE_MEMORY";
/// These have no class of their own.
const OUT_OF_MEMORY: [&str; 3] =
    ["Photon ran out of memory", "SparkOutOfMemoryError", "spark.driver.maxResultSize"];
const UNCLASSIFIED: &str = "UNCLASSIFIED";

const LAPSED: &str = "DELTA_VERSION_NOT_FOUND DELTA_TRUNCATED_TRANSACTION_LOG \
    DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND_DELETED_FILE_RETENTION_DURATION";
const MISSING: &str = "TABLE_OR_VIEW_NOT_FOUND SCHEMA_NOT_FOUND NO_SUCH_CATALOG_EXCEPTION \
    CATALOG_NOT_FOUND DELTA_TABLE_NOT_FOUND";
const DENIED: &str = "INSUFFICIENT_PERMISSIONS PERMISSION_DENIED UNAUTHORIZED_ACCESS";

/// Without its subclass.
fn class(error: &DriverError) -> Option<&str> {
    error.code.as_deref()?.split('.').next()
}

pub fn of(error: &DriverError) -> Fault {
    let says = |words: &&str| error.message.contains(words);
    match class(error) {
        None => Fault::Lost,
        Some(class) if is_listed(CONFLICTS, class) => Fault::Transient,
        Some(class) if is_listed(LIMITS, class) => Fault::TooBig,
        Some(_) if OUT_OF_MEMORY.iter().any(says) => Fault::TooBig,
        Some(_) => Fault::User,
    }
}

pub fn reason(error: &DriverError) -> Option<Reason> {
    let says = |words: &str| error.message.contains(words);
    Some(match class(error)? {
        class if is_listed(LAPSED, class) => Reason::LapsedPin,
        "USER_RAISED_EXCEPTION" if says(REPLACED) => Reason::LapsedPin,
        UNCLASSIFIED if says("Cannot time travel Delta table") => Reason::LapsedPin,
        class if is_listed(MISSING, class) => Reason::NotFound,
        class if is_listed(DENIED, class) || says("PERMISSION_DENIED:") => Reason::Denied,
        _ => return None,
    })
}

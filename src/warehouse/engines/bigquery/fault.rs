//! What BigQuery's errors mean, by their reasons and by the words in Google's manual.

use crate::warehouse::{DriverError, Fault, Reason};

const TOO_BIG: [&str; 4] = [
    "Resources exceeded during query execution",
    "execution time limit",
    "Job timed out after",
    "Too many partitions produced by query",
];
const TRANSIENT: [&str; 3] = [
    "Could not serialize access",
    "Transaction is aborted due to concurrent update",
    "Too many DML statements outstanding",
];

/// An error of the query itself may quote a user's names or values, so there only its start counts.
fn says(error: &DriverError, words: &str) -> bool {
    match error.code.as_deref() {
        Some("invalidQuery" | "invalid") => {
            error.message.trim_start_matches("Query error: ").starts_with(words)
        }
        _ => error.message.contains(words),
    }
}

pub fn reason(error: &DriverError) -> Option<Reason> {
    match error.code.as_deref()? {
        "accessDenied" => Some(Reason::Denied),
        "notFound" => Some(Reason::NotFound),
        "notImplemented" => Some(Reason::Unsupported),
        _ => says(error, "Invalid snapshot time").then_some(Reason::LapsedPin),
    }
}

pub fn of(error: &DriverError) -> Fault {
    let says = |words: &&str| says(error, words);
    match error.code.as_deref() {
        // With no verdict, or with one of these, the job may yet have done its work.
        None | Some("backendError" | "internalError") => Fault::Lost,
        _ if TRANSIENT.iter().any(says) => Fault::Transient,
        Some(
            "rateLimitExceeded"
            | "jobRateLimitExceeded"
            | "jobBackendError"
            | "jobInternalError"
            | "tableUnavailable",
        ) => Fault::Transient,
        // Fewer rows would not make the query any simpler.
        _ if says(&"too complex") => Fault::User,
        _ if TOO_BIG.iter().any(says) => Fault::TooBig,
        Some("responseTooLarge" | "timeout") => Fault::TooBig,
        // Among them are the daily quotas, and `maximum_bytes_billed`, which halving must not get round.
        Some(_) => Fault::User,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_fewer_rows_would_fix_is_halved() {
        let exceeded = "Resources exceeded during query execution";
        for (reason, message, fault) in [
            ("resourcesExceeded", exceeded, Fault::TooBig),
            ("resourcesExceeded", &format!("{exceeded}: query is too complex"), Fault::User),
            ("responseTooLarge", "Response too large to return", Fault::TooBig),
            ("billingTierLimitExceeded", "Query exceeded resource limits", Fault::User),
            ("bytesBilledLimitExceeded", "Query exceeded limit for bytes billed", Fault::User),
            ("quotaExceeded", "Quota exceeded", Fault::User),
            ("jobRateLimitExceeded", "Exceeded rate limits", Fault::Transient),
            ("invalidQuery", "Could not serialize access to table", Fault::Transient),
            ("resourcesExceeded", "Too many DML statements outstanding", Fault::Transient),
            ("invalidQuery", "Bad int64 value: execution time limit", Fault::User),
            ("backendError", "Backend error", Fault::Lost),
        ] {
            let (kind, code) = ("Verdict".into(), Some(reason.into()));
            assert_eq!(
                of(&DriverError { message: message.into(), kind, code }),
                fault,
                "{message}"
            );
        }
    }
}

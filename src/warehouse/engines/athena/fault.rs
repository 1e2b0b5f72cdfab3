//! What Athena's errors mean.

use serde_json::Value as Json;

use crate::warehouse::api::text;
use crate::warehouse::engines::trino;
use crate::warehouse::{DriverError, Fault, Reason, SqlError};

/// Parts of the codes of errors that are the service's own.
const NO_VERDICT: [&str; 4] = ["Internal", "Timeout", "Unavailable", "50"];

/// Of a request that Athena refused, or that got no answer.
pub fn of_request(error: &DriverError) -> Fault {
    let verdict =
        error.message.strip_prefix("An error occurred (").and_then(|it| it.split(')').next());
    match (verdict, error.kind.as_str()) {
        (Some("TooManyRequestsException" | "ThrottlingException" | "SlowDown"), _) => {
            Fault::Transient
        }
        (Some(code), _) if NO_VERDICT.iter().any(|word| code.contains(word)) => Fault::Lost,
        (Some(_), _) | (_, "ParamValidationError" | "NoCredentialsError") => Fault::User,
        _ => Fault::Lost,
    }
}

/// Of a query that has failed or was stopped.
pub fn of_query(status: &Json) -> SqlError {
    let message = text(&status["StateChangeReason"]);
    // The rest of a message may quote a user's names or values.
    let (name, begins) =
        (message.split(':').next().unwrap_or_default(), |words| message.starts_with(words));
    let error_type = status["AthenaError"]["ErrorType"].as_u64();
    let is_denied = matches!(error_type, Some(1500 | 1501))
        || begins("Insufficient permissions")
        || message.contains("Insufficient Lake Formation permission");
    let fault = match error_type {
        _ if is_denied => Fault::User,
        Some(206 | 210) => Fault::TooBig,
        _ if begins("Query exhausted resources") || begins("Query timeout") => Fault::TooBig,
        _ if name.ends_with("TOO_MANY_OPEN_PARTITIONS") => Fault::TooBig,
        // A workgroup's limit on a scan is there to stop the spending, so halving must not get round it.
        _ if message.contains("Bytes scanned limit") => Fault::User,
        _ if status["State"] == "CANCELLED" => Fault::Cancelled,
        // Inserts that run side by side often meet this. Athena does not say that it is a conflict.
        _ if name == "ICEBERG_COMMIT_ERROR"
            && !message.to_lowercase().contains("cannot determine") =>
        {
            Fault::Transient
        }
        // These may have come after the commit. The first are throttling by Glue, S3 or Athena.
        Some(1400 | 1401 | 1403..=1406) => Fault::Lost,
        _ if status["AthenaError"]["Retryable"] == true => Fault::Lost,
        _ => trino::fault::of(name, message),
    };
    SqlError::new(fault, if message.is_empty() { "Athena stopped the query" } else { message })
        .because(if is_denied { Some(Reason::Denied) } else { trino::fault::reason(name, message) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_fewer_rows_would_fix_is_halved() {
        for (state, reason, fault) in [
            ("FAILED", "Query exhausted resources at this scale factor", Fault::TooBig),
            ("FAILED", "INVALID_CAST_ARGUMENT: Cannot cast 'Query timeout' to INT", Fault::User),
            ("CANCELLED", "Query timeout", Fault::TooBig),
            ("CANCELLED", "Bytes scanned limit was exceeded", Fault::User),
            ("CANCELLED", "Query cancelled by user", Fault::Cancelled),
            ("FAILED", "ICEBERG_COMMIT_ERROR: Failed to commit Iceberg update", Fault::Transient),
            (
                "FAILED",
                "ICEBERG_COMMIT_ERROR: Cannot determine whether the commit was",
                Fault::Lost,
            ),
        ] {
            let status = json!({"State": state, "StateChangeReason": reason});
            assert_eq!(of_query(&status).fault, fault, "{reason}");
        }
    }
}

//! What Redshift's errors mean. Those of the compute nodes all have one code, so their first line tells.

use crate::warehouse::{DriverError, Fault, Reason};

/// 1023 is a serializable isolation violation, and 1018 a table that is newer than the transaction.
const CONFLICT_NUMBERS: [&str; 2] = ["1023", "1018"];
const CONFLICTS: [&str; 3] = [
    "conflict with concurrent transaction",
    "dropped by concurrent transaction",
    "could not open relation with oid",
];
const LIMITS: [&str; 5] =
    ["wlm abort action", "wlm timeout", "insufficient memory", "out of memory", "disk full"];

pub fn of(error: &DriverError) -> Fault {
    let Some(code) = error.code.as_deref() else {
        // The bridge's own limit on rows.
        return if error.kind == "ValueError" { Fault::User } else { Fault::Lost };
    };
    let first_line = error.message.lines().next().unwrap_or_default().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| first_line.contains(phrase));
    match code {
        "lock_timeout" => Fault::Locked,
        "statement_timeout" | "53100" | "53200" => Fault::TooBig,
        "40001" | "40P01" | "53300" => Fault::Transient,
        _ if code.starts_with("08") || code.starts_with("57P") => Fault::Lost,
        // These quote the user's names and values.
        _ if code.starts_with("22") || code.starts_with("42") => Fault::User,
        _ if CONFLICT_NUMBERS.contains(&first_line.as_str()) || says(&CONFLICTS) => {
            Fault::Transient
        }
        _ if says(&LIMITS) => Fault::TooBig,
        _ => Fault::User,
    }
}

pub fn reason(error: &DriverError) -> Option<Reason> {
    match error.code.as_deref()? {
        "0A000" => Some(Reason::Unsupported),
        "42501" => Some(Reason::Denied),
        "42P01" | "3F000" => Some(Reason::NotFound),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_engines_own_words_count() {
        for (code, message, fault) in [
            (Some("XX000"), "1023\nSerializable isolation violation on table", Fault::Transient),
            (Some("XX000"), "Invalid digit, Value 'd'\ncontext: disk full", Fault::User),
            (Some("XX000"), "Disk Full", Fault::TooBig),
            (Some("42703"), "column \"disk full\" does not exist", Fault::User),
            (Some("57014"), "Query (1023) canceled on user's request", Fault::User),
            (Some("57014"), "Query (7) cancelled by WLM abort action of a rule", Fault::TooBig),
            (None, "BrokenPipe: server socket closed", Fault::Lost),
        ] {
            let (code, message) = (code.map(str::to_owned), message.to_owned());
            assert_eq!(of(&DriverError { code, message, kind: String::new() }), fault);
        }
    }
}

//! What an audit is asked to do.

use jiff::civil::Date;

use crate::compare::CompareSettings;

pub struct AuditOptions {
    pub sandbox: Option<String>,
    pub compare: CompareSettings,
    pub keep: bool,
    pub from: Option<Date>,
    pub until: Option<Date>,
    /// Compare all history, and not a sample of it.
    pub fail_on_diff: bool,
}

impl AuditOptions {
    pub(super) fn chooses_days(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }
}

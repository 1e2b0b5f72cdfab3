//! Reading a user's files.

use std::path::Path;

use crate::error::{Error, Result};

/// A user's text file, which dbt too reads as UTF-8.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?).map_err(|_| {
        Error::failed(format!("{} is not UTF-8", path.display())).hint("save it as UTF-8")
    })?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

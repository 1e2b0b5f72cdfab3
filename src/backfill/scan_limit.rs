//! `--max-bytes`: how much the statements of one command may read, where the engine can tell.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytesize::ByteSize;
use indicatif::DecimalBytes;

use crate::error::{Error, Result};

/// Its clones share what has been read.
#[derive(Debug, Clone)]
pub struct ScanLimit {
    most: u64,
    pub(super) read: Arc<AtomicU64>,
}

impl ScanLimit {
    /// Refuses to read `bytes` more, if that would pass the limit.
    pub(super) fn require_room(&self, bytes: u64) -> Result<()> {
        let bytes = bytes.saturating_add(self.read.load(Ordering::Relaxed));
        if bytes <= self.most {
            return Ok(());
        }
        let [bytes, most] = [bytes, self.most].map(DecimalBytes);
        Err(Error::refused(format!(
            "the run would read {bytes} or more, and --max-bytes is {most}"
        ))
        .hint("raise it, narrow the range, or give a longer --period; finished chunks are kept"))
    }
}

impl FromStr for ScanLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let size: ByteSize = text.parse().map_err(|_| {
            Error::failed(format!("`{text}` is not a size")).hint("give one such as 500GB or 1TiB")
        })?;
        Ok(ScanLimit { most: size.as_u64(), read: Arc::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read() {
        let most = |text: &str| text.parse::<ScanLimit>().ok().map(|limit| limit.most);
        assert_eq!(["12", "1.5 kB", "2GiB"].map(most), [Some(12), Some(1500), Some(2 << 30)]);
        assert_eq!(["", "TB", "-1GB", "1 litre", "1e3", "nan"].map(most), [None; 6]);
    }
}

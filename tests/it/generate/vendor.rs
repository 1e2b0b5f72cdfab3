//! Vendoring itself, which needs no dbt.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::Lab;

/// Every file under `root`, by its path from there.
fn files(root: &Path) -> BTreeMap<String, String> {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let read = |entry: walkdir::DirEntry| {
        let path = entry.path().strip_prefix(root).unwrap().display().to_string();
        (path, std::fs::read_to_string(entry.path()).unwrap())
    };
    entries.filter(|entry| entry.file_type().is_file()).map(read).collect()
}

/// `INSTA_UPDATE=always cargo test macros_out` writes the folder anew.
#[test]
fn macros_out_is_fresh() {
    let lab = Lab::offline();
    lab.backstitch(&["vendor"]).ok();
    let generated = files(&lab.dir.join("macros/backstitch"));
    let committed = Path::new(env!("CARGO_MANIFEST_DIR")).join("macros_out");
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::remove_dir_all(&committed).unwrap();
        std::fs::create_dir(&committed).unwrap();
        generated
            .iter()
            .for_each(|(name, text)| std::fs::write(committed.join(name), text).unwrap());
    }
    assert!(
        files(&committed) == generated,
        "macros_out/ is stale: run `INSTA_UPDATE=always cargo test macros_out`"
    );
}

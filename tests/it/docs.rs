//! Runs the docs' examples in the project that `demo` writes, and checks their links.
//!
//! A `console` block holds commands and what they print. A `sh` block holds commands that must
//! succeed. A `sql` block that starts with `-- PATH` is a file of the project.

use std::fs;
use std::path::{Path, PathBuf};

use fancy_regex::Regex;

use crate::on_engines;
use crate::support::Lab;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TODAY: [&str; 2] = ["--today", "2025-01-01"];
const CUT: &str = "...";

fn pages() -> Vec<PathBuf> {
    let docs = walkdir::WalkDir::new(Path::new(ROOT).join("docs")).sort_by_file_name();
    let docs = docs.into_iter().map(|entry| entry.unwrap().into_path());
    let top = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name));
    top.into_iter().chain(docs.filter(|path| path.is_file())).collect()
}

enum Example<'a> {
    File { path: &'a str, text: &'a str },
    Command { line: &'a str, shown: Vec<&'a str> },
}

fn examples(page: &str) -> Vec<Example<'_>> {
    let mut examples = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        match language {
            "sql" => {
                let path = text.lines().next().and_then(|line| line.strip_prefix("-- "));
                let path = path.filter(|path| path.ends_with(".sql"));
                examples.extend(path.map(|path| Example::File { path, text }));
            }
            "sh" => {
                // The others install or test Backstitch itself.
                let runs = |line: &&str| {
                    line.starts_with("backstitch ") && !line.starts_with("backstitch demo")
                };
                let lines = text.lines().filter(runs);
                examples.extend(lines.map(|line| Example::Command { line, shown: Vec::new() }));
            }
            "console" => examples.extend(text[2..].split("\n$ ").map(|session| {
                let mut lines = session.lines();
                Example::Command { line: lines.next().unwrap(), shown: lines.collect() }
            })),
            _ => {}
        }
    }
    examples
}

/// Whether `printed` has the `shown` lines in order, with nothing between them but at a cut.
fn shows(printed: &str, shown: &[&str]) -> bool {
    let seconds = Regex::new(r"\d+\.\d+ s\b").unwrap();
    let steady = |text: &str| seconds.replace_all(text, "N s").into_owned();
    let pattern = shown.iter().map(|line| match line.strip_suffix(CUT) {
        Some("") => r"(?:.*\n)*?".to_owned(),
        Some(start) => format!(r"{}.*\n", fancy_regex::escape(&steady(start.trim_end()))),
        None => format!(r"{}\n", fancy_regex::escape(&steady(line))),
    });
    let printed = steady(printed).replace(&format!(" {}", TODAY.join(" ")), "") + "\n";
    Regex::new(&format!("(?m)^{}", pattern.collect::<String>()))
        .unwrap()
        .is_match(&printed)
        .unwrap()
}

fn run(lab: &Lab, line: &str, shown: &[&str]) {
    let words: Vec<&str> = line.split('#').next().unwrap().split_whitespace().collect();
    let mut command = match words[0] {
        "backstitch" => lab.backstitch_command(&[&words[1..], &TODAY].concat()),
        _ => lab.command("sh"),
    };
    if words[0] != "backstitch" {
        command.args(["-c", line]);
    }
    // One file takes both streams, in the order in which a terminal shows them.
    let log = fs::File::create(lab.dir.join("printed")).unwrap();
    command.current_dir(lab.dir.join("shop")).stdout(log.try_clone().unwrap()).stderr(log);
    let (status, printed) = (command.status().unwrap(), lab.read("printed"));
    let shows_an_error = shown.iter().any(|line| line.starts_with("error: "));
    assert_eq!(status.code(), Some(shows_an_error.into()), "$ {line}\n{printed}");
    assert!(shows(&printed, shown), "$ {line}\n{}\n\nbut it printed\n{printed}", shown.join("\n"));
}

fn the_examples_print_what_they_show(lab: Lab) {
    lab.backstitch(&[&["demo", "shop"][..], &TODAY].concat()).ok();
    let shell = |script: &str| drop(lab.run(lab.command("sh").args(["-c", script])).ok());
    shell("mv shop new-demo");
    for path in pages() {
        let page = fs::read_to_string(path).unwrap();
        let examples = examples(&page);
        if !examples.is_empty() {
            shell("rm -rf shop && cp -Rp new-demo shop");
        }
        for example in examples {
            match example {
                Example::File { path, text } => lab.write(&format!("shop/{path}"), text),
                Example::Command { line, shown } => run(&lab, line, &shown),
            }
        }
    }
}
on_engines!(the_examples_print_what_they_show: duckdb);

#[test]
fn shown_output_may_differ_only_in_its_times_and_at_its_cuts() {
    let printed = "Checking\nRebuilt in 0.31 s\n  rows  1 -> 2\n  days  3\n";
    assert!(shows(printed, &["Rebuilt in 1.2 s", "  rows ...", "  days  3"]));
    assert!(shows(printed, &["Checking", CUT, "  days  3"]));
    assert!(!shows(printed, &["Checking", "  days  3"]));
    assert!(!shows(printed, &["  rows  1 -> 3"]));
}

fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    })
}

#[test]
fn links_lead_somewhere() {
    let mut broken = Vec::new();
    for path in pages() {
        let page = fs::read_to_string(&path).unwrap();
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = |page: String| anchors(&page).any(|each| each == anchor);
            let is_there = match anchor {
                "" => target.exists(),
                _ => fs::read_to_string(target).is_ok_and(has_anchor),
            };
            if !is_there {
                broken.push(format!("{link} in {}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_index_lists_every_page() {
    let docs = Path::new(ROOT).join("docs");
    let index = fs::read_to_string(docs.join("README.md")).unwrap();
    for path in pages() {
        let Ok(name) = path.strip_prefix(&docs) else { continue };
        let link = format!("]({})", name.display());
        assert!(name == "README.md" || index.contains(&link), "{link}");
    }
}

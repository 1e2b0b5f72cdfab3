//! A fault as an error that points at the line in the user's own file.

use super::fault::{Fault, FaultCause};
use crate::error::Error;
use crate::project::manifest::vendor_hint_for;
use crate::project::{Node, Project, read_text};

const MEND_THE_LINE: &str = "fix that line, or what it is given";

struct SourceLine {
    path: String,
    line: usize,
    source: String,
    is_own: bool,
}

/// Where line `line` of a node's or a macro's code stands. None for dbt's own macros.
fn source_line(project: &Project, id: &str, line: usize) -> Option<SourceLine> {
    let manifest = &project.manifest;
    let (package, path, code) = match manifest.macros.get(id) {
        Some(found) => (&found.package_name, &found.original_file_path, &found.macro_sql),
        None => manifest
            .nodes
            .get(id)
            .map(|node| (&node.package_name, &node.original_file_path, &node.raw_code))?,
    };
    let package =
        [&project.file].into_iter().chain(&project.packages).find(|file| file.name == *package)?;
    let path = package.root.join(path);
    let source = read_text(&path).ok()?;
    // dbt keeps a macro's block alone, and trims a model.
    let start = source.find(code.trim_start_matches('\u{feff}')).unwrap_or_default();
    Some(SourceLine {
        path: path.strip_prefix(&project.file.root).unwrap_or(&path).display().to_string(),
        line: line + source[..start].matches('\n').count(),
        source,
        is_own: package.name == project.file.name,
    })
}

/// The fault in one line.
pub fn reason(project: &Project, fault: &Fault) -> String {
    let place = fault.trace.iter().find_map(|(id, line)| source_line(project, id, *line));
    place.map_or(fault.to_string(), |place| format!("{fault} ({}:{})", place.path, place.line))
}

pub fn error(project: &Project, node: &Node, fault: &Fault) -> Error {
    let failed =
        |hint: &str| Error::failed(format!("cannot render {}: {fault}", node.name)).hint(hint);
    let mut error = match &fault.cause {
        FaultCause::Warehouse(error)
            if error.kind == crate::error::ErrorKind::Interrupted || error.hint.is_some() =>
        {
            return (**error).clone();
        }
        FaultCause::Warehouse(error) => (**error)
            .clone()
            .during(format!("a query failed while rendering {}", node.name))
            .hint("fix the query, or build what it reads with `dbt run`"),
        FaultCause::Writes => super::writes::refusal(&node.name, &fault.message),
        FaultCause::Offline => {
            Error::failed(&fault.message).hint("render it with a connection to the warehouse")
        }
        FaultCause::Unsupported => failed("`--renderer auto` lets dbt render such a model"),
        FaultCause::Limit => failed(
            "look for a loop or a macro that never ends; `backstitch render --renderer dbt` has no limit",
        ),
        FaultCause::UnsetVar => {
            failed("set it with --vars or in dbt_project.yml, or give the call a default")
        }
        FaultCause::Undefined(name) => failed(vendor_hint_for(name).unwrap_or(MEND_THE_LINE)),
        FaultCause::Raised | FaultCause::Invalid | FaultCause::Return(_) => failed(MEND_THE_LINE),
    };
    let mut trace = fault.trace.clone();
    trace.dedup();
    // Of a deep recursion, the ends say enough.
    trace.drain(trace.len().min(6)..trace.len().saturating_sub(3).max(trace.len().min(6)));
    let places: Vec<SourceLine> =
        trace.iter().filter_map(|(id, line)| source_line(project, id, *line)).collect();
    let own = places.iter().position(|place| place.is_own).unwrap_or(0);
    for (at, place) in places.iter().enumerate() {
        error = match at.cmp(&own) {
            std::cmp::Ordering::Less => error.note(format!("inside {}:{}", place.path, place.line)),
            std::cmp::Ordering::Equal => error.at(&place.path, place.line, &place.source),
            std::cmp::Ordering::Greater => {
                error.note(format!("called from {}:{}", place.path, place.line))
            }
        };
    }
    error
}

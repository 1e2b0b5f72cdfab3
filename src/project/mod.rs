//! The user's dbt project: its settings, its target and its manifest.

mod call;
mod caller;
pub mod dbt;
mod dotenv;
mod env;
pub mod file;
mod inputs;
mod load;
mod loaded;
pub mod manifest;
mod node;
mod options;
mod parse;
pub mod profile;
mod reading;
mod resident;
mod run_results;
pub mod settings;
mod target;
mod text;
pub mod yaml;

pub use self::caller::DbtOutcome;
pub use self::env::Env;
pub use self::file::ProjectFile;
pub use self::loaded::Project;
pub use self::manifest::Manifest;
pub use self::node::Node;
pub use self::options::ProjectOptions;
pub use self::resident::Resident;
pub use self::run_results::RunResults;
pub use self::target::Target;
pub use self::text::read_text;
pub use self::yaml::{Vars, Yaml};

//! The dbt project of `doctor`: one source and one incremental model, on the user's own profile.

use serde_json::json;
use tempfile::TempDir;

use crate::error::Result;
use crate::project::{ProjectOptions, Yaml};

const MODEL: &str = "\
{{ config(materialized='incremental', event_time='happened_on') }}
{% if target.type == 'athena' %}{{ config(table_type='iceberg', incremental_strategy='append') }}{% endif %}
select id, happened_on, amount from {{ source('doctor', 'events') }}
{% if is_incremental() %}where id > (select max(id) from {{ this }}){% endif %}
";

pub struct ScratchProject {
    /// They load it, for as long as this value lives.
    pub options: ProjectOptions,
    _dir: TempDir,
}

impl ScratchProject {
    /// `model` and `source` are the names of its two tables. It has none of the user's hooks or macros.
    pub fn write(users: &ProjectOptions, model: &str, source: &str) -> Result<Self> {
        let (target, users_file) = (users.target()?, users.project_file()?);
        let dir = tempfile::Builder::new().prefix("backstitch-doctor").tempdir()?;
        let mut project = json!({ "name": "backstitch_doctor", "profile": "backstitch_doctor" });
        let quoting = users_file.yaml.get("quoting");
        if *quoting != Yaml::Null {
            project["quoting"] = quoting.to_json();
        }
        let tables = json!([{ "name": "events", "identifier": source }]);
        let sources = json!({
            "version": 2,
            "sources": [{ "name": "doctor", "schema": "{{ target.schema }}", "tables": tables }],
        });
        super::write(&dir.path().join("dbt_project.yml"), &project.to_string())?;
        super::write(&dir.path().join("models/sources.yml"), &sources.to_string())?;
        super::write(&dir.path().join(format!("models/{model}.sql")), MODEL)?;
        let mut options = ProjectOptions {
            project_dir: Some(dir.path().to_owned()),
            profiles_dir: Some(target.profiles_dir),
            profile: Some(target.profile),
            target: Some(target.name),
            ..users.clone()
        };
        // Its manifest must not take the place of the user's.
        options.env.retain(|name, _| !name.ends_with("_TARGET_PATH"));
        Ok(ScratchProject { options, _dir: dir })
    }
}

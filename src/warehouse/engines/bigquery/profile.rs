//! dbt 2's keys for BigQuery, as dbt-bigquery takes them.

use serde_json::Value as Json;

use crate::error::Result;
use crate::warehouse::engines::profile::Profile;

pub fn from_dbt_2(profile: &mut Profile) -> Result<()> {
    // These only repeat the target's type and name.
    profile.retain(|key, _| key != "profile_type" && key != "target_name");
    // dbt 2 needs the slash that the adapter would double.
    if let Some(Json::String(endpoint)) = profile.get_mut("api_endpoint") {
        *endpoint = endpoint.trim_end_matches('/').to_owned();
    }
    // dbt 2 also takes the key as JSON in a string.
    if let Some(key) = profile.get_mut("keyfile_json")
        && let Some(parsed) = key.as_str().and_then(|text| serde_json::from_str(text).ok())
    {
        *key = parsed;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_endpoint_and_the_key_are_as_the_adapter_wants_them() {
        let written = json!({"api_endpoint": "http://a/", "keyfile_json": r#"{"type": "x"}"#, "target_name": "t"});
        let mut profile = written.as_object().cloned().unwrap_or_default();
        assert!(from_dbt_2(&mut profile).is_ok());
        assert_eq!(
            Json::from(profile),
            json!({"api_endpoint": "http://a", "keyfile_json": {"type": "x"}})
        );
    }
}

//! dbt 2's keys for Snowflake, as dbt-snowflake takes them.

use crate::error::{Error, Result};
use crate::warehouse::engines::profile::Profile;
use crate::words::is_listed;

/// Each `method`, with the adapter's `authenticator` for it and the secrets that it reads.
const METHODS: [(&str, Option<&str>, &str); 8] = [
    ("warehouse", None, "password"),
    ("warehouse_mfa", Some("username_password_mfa"), "password"),
    ("keypair", None, "private_key private_key_path private_key_passphrase"),
    ("sso", Some("externalbrowser"), ""),
    ("snowflake_oauth", Some("oauth"), "token oauth_client_id oauth_client_secret"),
    ("snowflake_oauth_jwt", Some("jwt"), "jwt_token"),
    ("programmatic_access_token", Some("programmatic_access_token"), "token"),
    ("workload_identity", Some("workload_identity"), "token"),
];

/// They change neither the login nor what a statement does or costs.
const ABOUT_DBT_ITSELF: &str = "driver_log_level adaptive_metadata_fetch";

pub fn from_dbt_2(profile: &mut Profile) -> Result<()> {
    profile.retain(|key, _| !is_listed(ABOUT_DBT_ITSELF, key));
    match profile.remove("method") {
        Some(method) => use_method(profile, method.as_str().unwrap_or_default())?,
        None if profile.contains_key("oauth_client_id") => {
            profile.entry("authenticator").or_insert("oauth".into());
        }
        None => {}
    }
    for name in ["jwt_token", "refresh_token"] {
        if !profile.contains_key("token")
            && let Some(token) = profile.remove(name)
        {
            profile.insert("token".into(), token);
        }
    }
    Ok(())
}

fn use_method(profile: &mut Profile, method: &str) -> Result<()> {
    let known = METHODS.iter().find(|(name, ..)| *name == method);
    let (_, authenticator, own_secrets) = known.ok_or_else(|| {
        Error::failed(format!(
            "dbt-snowflake has no counterpart of `method: {method}` in profiles.yml"
        ))
        .hint(format!("use one of: {}", METHODS.map(|(name, ..)| name).join(", ")))
    })?;
    // dbt 2 passes over the secrets of other methods, where the adapter would log in with them.
    let is_secret = |key: &str| METHODS.iter().any(|(.., secrets)| is_listed(secrets, key));
    profile.retain(|key, _| !is_secret(key) || is_listed(own_secrets, key));
    profile.extend(authenticator.map(|name| ("authenticator".to_owned(), name.into())));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn mapped(profile: Json) -> Result<Json> {
        let mut profile = profile.as_object().cloned().unwrap_or_default();
        from_dbt_2(&mut profile).map(|()| profile.into())
    }

    #[test]
    fn each_login_keeps_its_own_secrets_alone() {
        for (written, wanted) in [
            (
                json!({"method": "warehouse", "password": "p", "private_key": "k"}),
                json!({"password": "p"}),
            ),
            (
                json!({"method": "keypair", "password": "p", "private_key": "k"}),
                json!({"private_key": "k"}),
            ),
            (
                json!({"method": "sso", "user": "u"}),
                json!({"authenticator": "externalbrowser", "user": "u"}),
            ),
            (
                json!({"method": "snowflake_oauth_jwt", "jwt_token": "j", "token": "t"}),
                json!({"authenticator": "jwt", "token": "j"}),
            ),
            (
                json!({"oauth_client_id": "i", "refresh_token": "r"}),
                json!({"authenticator": "oauth", "oauth_client_id": "i", "token": "r"}),
            ),
            (
                json!({"request_timeout": 9, "driver_log_level": "warn"}),
                json!({"request_timeout": 9}),
            ),
        ] {
            assert_eq!(mapped(written).ok(), Some(wanted));
        }
        assert!(
            mapped(json!({"method": "kerberos"}))
                .is_err_and(|error| error.message.contains("kerberos"))
        );
    }
}

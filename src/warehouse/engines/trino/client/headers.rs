//! A Trino session is nothing but headers, which the client keeps and the server amends.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::HeaderMap;

use crate::project::{Target, Yaml};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Trino,
    /// Presto, and Trino before release 351.
    Presto,
}

#[derive(Clone)]
pub struct Headers {
    pub family: Family,
    /// The login and the profile's `http_headers`, under their full names.
    fixed: Vec<(String, String)>,
    /// By the name after `X-Trino-`.
    single: BTreeMap<&'static str, String>,
    /// Headers that hold `key=value` pairs, with the values encoded.
    pairs: BTreeMap<&'static str, BTreeMap<String, String>>,
}

impl Headers {
    pub fn new(target: &Target, family: Family) -> Self {
        let entries = |key| {
            let map = target.config.get(key).as_map().into_iter().flatten();
            map.filter_map(|(key, value)| Some((key.clone(), value.text()?)))
        };
        let tags = match target.config.get("client_tags") {
            Yaml::List(tags) => {
                Some(tags.iter().filter_map(Yaml::text).collect::<Vec<_>>().join(","))
            }
            _ => None,
        };
        let machine_zone = || jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
        let single = [
            ("User", target.text(&["impersonation_user", "user"])),
            ("Catalog", target.text(&["database", "catalog"])),
            ("Schema", target.text(&["schema"])),
            ("Source", Some("backstitch".into())),
            ("Time-Zone", target.text(&["timezone"]).or_else(machine_zone)),
            ("Client-Tags", tags),
            // Without it, timestamps are rounded to milliseconds and their types lose the precision.
            ("Client-Capabilities", Some("PARAMETRIC_DATETIME".into())),
            ("Transaction-Id", Some("NONE".into())),
        ];
        let role = |(catalog, role): (String, String)| {
            let is_spelled = matches!(role.as_str(), "ALL" | "NONE") || role.starts_with("ROLE{");
            (catalog, encode(&if is_spelled { role } else { format!("ROLE{{{role}}}") }))
        };
        let properties = entries("session_properties").map(|(key, value)| (key, encode(&value)));
        let login = authorization(target).map(|login| ("Authorization".to_owned(), login));
        Headers {
            family,
            fixed: entries("http_headers").chain(login).collect(),
            single: single.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            pairs: BTreeMap::from([
                ("Session", properties.collect()),
                ("Role", entries("roles").map(role).collect()),
            ]),
        }
    }

    /// Whether they set session properties or roles.
    pub fn has_settings(&self) -> bool {
        self.pairs.values().any(|pairs| !pairs.is_empty())
    }

    pub fn set_source(&mut self, source: String) {
        self.single.insert("Source", source);
    }

    fn full_name(&self, name: &str) -> String {
        format!("X-{}-{name}", if self.family == Family::Trino { "Trino" } else { "Presto" })
    }

    pub fn to_send(&self) -> Vec<(String, String)> {
        let joined =
            self.pairs.iter().filter(|(_, pairs)| !pairs.is_empty()).map(|(name, pairs)| {
                let pairs: Vec<_> =
                    pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
                (*name, pairs.join(","))
            });
        let own = self.single.iter().map(|(name, value)| (*name, value.clone())).chain(joined);
        own.map(|(name, value)| (self.full_name(name), value)).chain(self.fixed.clone()).collect()
    }

    /// Takes over what `set session`, `use` and their kin changed.
    pub fn absorb(&mut self, reply: &HeaderMap) {
        let prefix = self.full_name("").to_lowercase();
        for (name, value) in reply {
            let (Some(name), Ok(value)) = (name.as_str().strip_prefix(&prefix), value.to_str())
            else {
                continue;
            };
            match name {
                "set-catalog" => drop(self.single.insert("Catalog", value.into())),
                "set-schema" => drop(self.single.insert("Schema", value.into())),
                "set-path" => drop(self.single.insert("Path", value.into())),
                "started-transaction-id" => {
                    drop(self.single.insert("Transaction-Id", value.into()))
                }
                "clear-transaction-id" => drop(self.single.insert("Transaction-Id", "NONE".into())),
                "set-session" | "clear-session" => self.amend("Session", value),
                "set-role" => self.amend("Role", value),
                "added-prepare" | "deallocated-prepare" => self.amend("Prepared-Statement", value),
                _ => {}
            }
        }
    }

    /// `key=value` sets a pair, and a bare key removes it.
    fn amend(&mut self, name: &'static str, changes: &str) {
        let pairs = self.pairs.entry(name).or_default();
        for change in changes.split(',').map(str::trim) {
            match change.split_once('=') {
                Some((key, value)) => pairs.insert(key.into(), value.into()),
                None => pairs.remove(change),
            };
        }
    }
}

pub fn authorization(target: &Target) -> Option<String> {
    match target.text(&["method"])?.as_str() {
        "ldap" => {
            let login = format!("{}:{}", target.text(&["user"])?, target.text(&["password"])?);
            Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
        }
        "jwt" => Some(format!("Bearer {}", target.text(&["jwt_token"])?.trim())),
        _ => None,
    }
}

fn encode(text: &str) -> String {
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ENCODED).to_string()
}

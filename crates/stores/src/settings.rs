//! Hadoop's keys for the stores, and whose they are.
//!
//! A server's clients inherit its settings and its machine's identity. A client that sends requests elsewhere, by an
//! endpoint or a proxy of its own, would be handed those with the first request. It keeps only what it set itself.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use url::Url;

use super::http::pattern;

const SPARK_PREFIX: &str = "spark.hadoop.";
const NAMESPACES: [&str; 5] = ["fs.s3a.", "fs.gs.", "google.cloud.", "fs.azure.", "hadoop.security.credential."];

/// What an Iceberg catalog's keys for S3 stand for.
const CATALOG_KEYS: [(&str, &str); 7] = [
    ("s3.endpoint", "endpoint"),
    ("s3.access-key-id", "access.key"),
    ("s3.secret-access-key", "secret.key"),
    ("s3.session-token", "session.token"),
    ("s3.path-style-access", "path.style.access"),
    ("s3.region", "endpoint.region"),
    ("client.region", "endpoint.region"),
];

type Entries = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoreSettings {
    own: Entries,
    /// What the server was started with, if these are the settings of one of its clients.
    server: Option<Entries>,
}

impl StoreSettings {
    pub fn takes(key: &str) -> bool {
        let name = key.strip_prefix(SPARK_PREFIX).unwrap_or(key);
        NAMESPACES.iter().any(|namespace| name.starts_with(namespace))
    }

    /// These settings after a key is set, or reset by `None`. Keys that concern no store change nothing.
    pub fn with(&self, key: &str, value: Option<&str>) -> Self {
        let mut changed = self.clone();
        let hadoop_key = Self::hadoop_key(key);
        let key = hadoop_key.as_deref().unwrap_or(key);
        if Self::takes(key) {
            match value {
                Some(value) => changed.own.insert(key.to_owned(), value.trim().to_owned()),
                None => changed.own.remove(key),
            };
        }
        changed
    }

    fn hadoop_key(catalog_key: &str) -> Option<String> {
        let (_, property) = catalog_key.strip_prefix("spark.sql.catalog.")?.split_once('.')?;
        CATALOG_KEYS
            .iter()
            .find(|(known, _)| *known == property)
            .map(|(_, name)| format!("{SPARK_PREFIX}fs.s3a.{name}"))
    }

    /// Whether a catalog's key for S3 is in force. `None` if it is no such key.
    pub fn obeys(&self, catalog_key: &str, value: &str) -> Option<bool> {
        let key = Self::hadoop_key(catalog_key)?;
        let in_force = self.keys(Vec::new()).exact(key.trim_start_matches(SPARK_PREFIX));
        Some(in_force.is_some_and(|in_force| in_force == value.trim() || in_force == expand_variables(value.trim())))
    }

    /// These settings after `RESET`.
    pub fn cleared(&self) -> Self {
        Self { own: Entries::new(), server: self.server.clone() }
    }

    /// What a client of a server with these settings starts from.
    pub fn for_client(&self) -> Self {
        let mut server = self.server.clone().unwrap_or_default();
        server.extend(self.own.clone());
        Self { own: Entries::new(), server: Some(server) }
    }

    /// `forms` spell a key with `*` for its name. The last is the general one, and earlier ones override it.
    pub(super) fn keys(&self, forms: Vec<String>) -> Keys<'_> {
        let layers = match &self.server {
            Some(server) => vec![(Owner::Client, &self.own), (Owner::Process, server)],
            None => vec![(Owner::Process, &self.own)],
        };
        Keys { layers, forms }
    }
}

/// The values hold secrets.
impl std::fmt::Debug for StoreSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("StoreSettings").finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// Whoever started this process, and so owns its environment too.
    Process,
    Client,
}

/// The settings as one bucket sees them. Names are given without their namespace, as in `access.key`.
#[derive(Clone)]
pub struct Keys<'a> {
    /// The first that has a key decides.
    layers: Vec<(Owner, &'a Entries)>,
    forms: Vec<String>,
}

impl Keys<'_> {
    /// An empty value counts as none, and hides a more general one.
    pub fn get(&self, name: &str) -> Option<String> {
        let value = self.forms.iter().find_map(|form| self.exact(&form.replace('*', name)));
        value.filter(|value| !value.is_empty())
    }

    /// As in Spark, a session's `fs.s3a.x` overrides `spark.hadoop.fs.s3a.x`.
    pub fn exact(&self, key: &str) -> Option<String> {
        self.layers.iter().find_map(|(owner, entries)| {
            let value = entries.get(key).or_else(|| entries.get(&format!("{SPARK_PREFIX}{key}")))?;
            Some(if *owner == Owner::Process { expand_variables(value) } else { value.clone() })
        })
    }

    pub fn require(&self, name: &str) -> Result<String> {
        self.get(name).ok_or_else(|| self.refusal(name, "is needed"))
    }

    /// A server's address, which `name` or a variable in its place gave as `text`.
    pub fn url(&self, name: &str, text: &str, usual_scheme: &str) -> Result<Url> {
        let spelt = if text.contains("://") { text.to_owned() } else { format!("{usual_scheme}://{text}") };
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@') && url.query().is_none()
        };
        let url = Url::parse(&spelt).ok().filter(|url| is_plain(url) && url.as_str().parse::<http::Uri>().is_ok());
        url.ok_or_else(|| self.refusal(name, "or its variable must be HOST[:PORT] or an http(s) URL, with no password"))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse =
            |value: String| value.to_lowercase().parse().map_err(|_| self.refusal(name, "must be true or false"));
        self.get(name).map(parse).transpose()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: String| value.parse().map_err(|_| self.refusal(name, "must be a whole number in range"));
        self.get(name).map(parse).transpose()
    }

    /// A bare number counts in `unit`.
    pub fn duration(&self, name: &str, unit: &str) -> Result<Option<Duration>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let is_bare = value.bytes().all(|byte| byte.is_ascii_digit());
        let spelt = if is_bare { value + unit } else { value.to_lowercase() };
        let parsed = humantime::parse_duration(&spelt);
        parsed.map(Some).map_err(|_| self.refusal(name, "must be a time such as 500ms, 30s or 5m"))
    }

    /// Refuses keys that would change who may read the data, or which data is read.
    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        let is_on = |value: String| !["false", "disabled"].contains(&value.to_lowercase().as_str());
        match names.iter().find(|name| self.get(name).is_some_and(is_on)) {
            Some(name) => Err(self.refusal(name, "is not supported")),
            None => Ok(()),
        }
    }

    /// The message leaves out the value, which may be a secret.
    pub fn refusal(&self, name: &str, cause: &str) -> DataFusionError {
        let general = self.forms.last().map_or_else(|| name.to_owned(), |form| form.replace('*', name));
        DataFusionError::Configuration(format!("{SPARK_PREFIX}{general} {cause}"))
    }

    /// The keys from which secrets may be taken, given where requests will go.
    pub fn trusted_for<T: PartialEq>(&self, destination: impl Fn(&Keys) -> Result<T>) -> Result<Self> {
        let is_as_configured = destination(&self.of(Owner::Process)).ok() == Some(destination(self)?);
        Ok(if is_as_configured { self.clone() } else { self.of(Owner::Client) })
    }

    /// The keys of whoever set one of `names`, a client first, so that two users' credentials are never mixed.
    pub fn set_together(&self, names: &[&str]) -> Self {
        let client = self.of(Owner::Client);
        if names.iter().any(|name| client.get(name).is_some()) { client } else { self.clone() }
    }

    /// Whether the process's variables, profile files and machine identity may be used.
    pub fn may_use_environment(&self) -> bool {
        self.layers.iter().any(|(owner, _)| *owner == Owner::Process)
    }

    /// `needed` names the keys that would do instead.
    pub fn require_environment(&self, needed: &str) -> Result<()> {
        if self.may_use_environment() {
            return Ok(());
        }
        let cause = "is needed: the server's credentials are not sent to an endpoint or proxy that a client names";
        Err(self.refusal(needed, cause))
    }

    fn of(&self, owner: Owner) -> Self {
        let layers = self.layers.iter().filter(|layer| layer.0 == owner).copied().collect();
        Self { layers, forms: self.forms.clone() }
    }
}

/// A variable of this process, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Hadoop's `${env.NAME}` and `${env.NAME:-default}`.
fn expand_variables(value: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{env\.(\w+)(?::?-([^}]*))?\}"));
    let expand = |found: &Captures| {
        let default = found.get(2).map_or(&found[0], |default| default.as_str());
        variable(&found[1]).unwrap_or_else(|| default.to_owned())
    };
    REFERENCE.replace_all(value, expand).into_owned()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn with(settings: StoreSettings, entries: &[(&str, &str)]) -> StoreSettings {
        entries.iter().fold(settings, |settings, (key, value)| settings.with(key, Some(value)))
    }

    fn keys(settings: &StoreSettings) -> Keys<'_> {
        settings.keys(vec!["fs.s3a.bucket.lake.*".to_owned(), "fs.s3a.*".to_owned()])
    }

    #[test]
    fn the_most_particular_key_decides() {
        let entries = [
            ("spark.hadoop.fs.s3a.a", "general"),
            ("spark.hadoop.fs.s3a.bucket.lake.a", "bucket"),
            ("spark.hadoop.fs.s3a.bucket.other.b", "other bucket"),
            ("fs.s3a.c", "session"),
            ("spark.hadoop.fs.s3a.c", "context"),
            ("fs.s3a.d", "general"),
            ("fs.s3a.bucket.lake.d", ""),
        ];
        let settings = with(StoreSettings::default(), &entries);
        let values = ["a", "b", "c", "d"].map(|name| keys(&settings).get(name));
        assert_eq!(values, [Some("bucket".to_owned()), None, Some("session".to_owned()), None]);
    }

    #[test]
    fn a_client_with_its_own_endpoint_keeps_only_its_own_keys() {
        let server = with(StoreSettings::default(), &[("fs.s3a.endpoint", "ours"), ("fs.s3a.secret.key", "hush")]);
        let secret_for = |endpoint| {
            let client = with(server.for_client(), &[("fs.s3a.bucket.lake.endpoint", endpoint)]);
            let trusted = keys(&client).trusted_for(|keys| Ok(keys.get("endpoint"))).unwrap();
            (trusted.get("secret.key"), trusted.may_use_environment())
        };
        assert_eq!(secret_for("ours"), (Some("hush".to_owned()), true));
        assert_eq!(secret_for("theirs"), (None, false));
        assert_eq!(secret_for(""), (None, false));
    }

    #[test]
    fn only_the_owner_of_the_process_can_name_its_variables() {
        let entries = [("fs.s3a.a", "${env.CARGO_PKG_NAME}/${env.UNSKEW_UNSET:-x}")];
        let own = with(StoreSettings::default(), &entries);
        assert_eq!(keys(&own).get("a").unwrap(), "unskew-stores/x");
        let client = with(StoreSettings::default().for_client(), &entries);
        assert_eq!(keys(&client).get("a").unwrap(), entries[0].1);
    }

    #[test]
    fn times_are_read_as_hadoop_reads_them() {
        let time = |value| keys(&with(StoreSettings::default(), &[("fs.s3a.t", value)])).duration("t", "ms");
        assert_eq!(time("1500").unwrap(), Some(Duration::from_millis(1500)));
        assert_eq!(time("5M").unwrap(), Some(Duration::from_secs(300)));
        assert!(time("soon").unwrap_err().to_string().contains("spark.hadoop.fs.s3a.t must be a time"));
    }
}

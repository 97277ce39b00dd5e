//! Where the requests for a bucket go.

use std::sync::LazyLock;

use aws_config::SdkConfig;
use datafusion::common::Result;
use regex::Regex;
use url::{Host, Url};

use crate::http::pattern;
use crate::settings::{Keys, variable};

/// Amazon's public endpoints. The group is the region, if one is named.
static AMAZON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:https?://)?s3(?:[.-]([a-z]{2}(?:-[a-z]+)+-\d+))?\.amazonaws\.com(?:\.cn)?/?$"));

/// Every server that gets to see a credential.
#[derive(PartialEq)]
pub struct Route {
    /// `None` is Amazon, in whichever region the bucket lies.
    endpoint: Option<Url>,
    proxy: Option<Url>,
    token_service: Option<Url>,
}

impl Route {
    pub fn new(keys: &Keys, tools: &SdkConfig) -> Result<Self> {
        let scheme = if keys.flag("connection.ssl.enabled")? == Some(false) { "http" } else { "https" };
        let endpoint = named_endpoint(keys, tools).filter(|endpoint| !AMAZON.is_match(endpoint));
        Ok(Self {
            endpoint: endpoint.map(|endpoint| keys.url("endpoint", &endpoint, scheme)).transpose()?,
            proxy: proxy(keys)?,
            token_service: token_service(keys)?,
        })
    }

    pub fn proxy_url(&self, trusted: &Keys) -> Option<Url> {
        let mut proxy = self.proxy.clone()?;
        if let Some(user) = trusted.get("proxy.username") {
            proxy.set_username(&user).ok()?;
            proxy.set_password(trusted.get("proxy.password").as_deref()).ok()?;
        }
        Some(proxy)
    }
}

fn named_endpoint(keys: &Keys, tools: &SdkConfig) -> Option<String> {
    keys.get("endpoint").or_else(|| variable("AWS_ENDPOINT_URL_S3")).or_else(|| tools.endpoint_url().map(str::to_owned))
}

fn proxy(keys: &Keys) -> Result<Option<Url>> {
    let Some(host) = keys.get("proxy.host") else { return Ok(None) };
    let scheme = if keys.flag("proxy.ssl.enabled")? == Some(true) { "https" } else { "http" };
    let address = match keys.number::<u16>("proxy.port")? {
        Some(port) => format!("{host}:{port}"),
        None => host,
    };
    keys.url("proxy.host", &address, scheme).map(Some)
}

pub fn token_service(keys: &Keys) -> Result<Option<Url>> {
    let name = "assumed.role.sts.endpoint";
    keys.get(name).map(|endpoint| keys.url(name, &endpoint, "https")).transpose()
}

/// The region to try first.
pub fn region(keys: &Keys, tools: &SdkConfig) -> Result<String> {
    let in_endpoint = || Some(AMAZON.captures(&named_endpoint(keys, tools)?)?.get(1)?.as_str().to_owned());
    let by_tools = || tools.region().map(ToString::to_string);
    let region = keys.get("endpoint.region").or_else(in_endpoint).or_else(by_tools).unwrap_or_default();
    if !is_region(&region) {
        return Err(keys.refusal("endpoint.region", "or AWS_REGION must be the name of a region"));
    }
    Ok(region)
}

/// A region becomes part of a host name, which it must not be able to leave.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
}

/// A bucket's URL, which at Amazon depends on its region.
#[derive(Debug)]
pub struct Address {
    bucket: String,
    endpoint: Option<Url>,
    style: Style,
}

#[derive(Debug, PartialEq)]
enum Style {
    /// `https://host/bucket`
    Path,
    /// `https://bucket.host`
    Host,
}

impl Address {
    pub fn new(bucket: &str, route: &Route, keys: &Keys) -> Result<Self> {
        let fits_in_host = bucket.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '-'));
        let host = route.endpoint.as_ref().and_then(Url::host);
        let is_by_path = match (host, keys.flag("path.style.access")?) {
            (Some(Host::Ipv4(_) | Host::Ipv6(_)), _) => true,
            (_, Some(is_by_path)) => is_by_path,
            // Hadoop's default holds for Hadoop's key. A name such as `localhost` has no hosts beneath it.
            (Some(Host::Domain(name)), None) => keys.get("endpoint").is_none() || !name.contains('.'),
            (None, None) => false,
        };
        let style = if is_by_path || !fits_in_host { Style::Path } else { Style::Host };
        Ok(Self { bucket: bucket.to_owned(), endpoint: route.endpoint.clone(), style })
    }

    /// It has no slash at the end.
    pub fn url(&self, region: &str) -> String {
        let endpoint = match &self.endpoint {
            Some(endpoint) => endpoint.as_str().trim_end_matches('/').to_owned(),
            None if region.starts_with("cn-") => format!("https://s3.{region}.amazonaws.com.cn"),
            None => format!("https://s3.{region}.amazonaws.com"),
        };
        match self.style {
            Style::Path => format!("{endpoint}/{}", self.bucket),
            Style::Host => endpoint.replacen("://", &format!("://{}.", self.bucket), 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_config::Region;

    use super::*;
    use crate::StoreSettings;
    use crate::settings::tests::with;

    /// The URL at first, and after a move to Ireland.
    fn urls(bucket: &str, entries: &[(&str, &str)]) -> [String; 2] {
        let settings = with(StoreSettings::default(), entries);
        let keys = settings.keys(vec!["fs.s3a.*".to_owned()]);
        let tools = SdkConfig::builder().region(Region::new("us-east-1")).build();
        let address = Address::new(bucket, &Route::new(&keys, &tools).unwrap(), &keys).unwrap();
        [address.url(&region(&keys, &tools).unwrap()), address.url("eu-west-1")]
    }

    #[test]
    fn at_amazon_the_host_follows_the_region() {
        let global = ("fs.s3a.endpoint", "s3.amazonaws.com");
        assert_eq!(
            urls("lake", &[global]),
            ["https://lake.s3.us-east-1.amazonaws.com", "https://lake.s3.eu-west-1.amazonaws.com"]
        );
        assert_eq!(
            urls("my.lake", &[("fs.s3a.endpoint", "https://s3-us-gov-west-1.amazonaws.com/")]),
            ["https://s3.us-gov-west-1.amazonaws.com/my.lake", "https://s3.eu-west-1.amazonaws.com/my.lake"]
        );
        let [china, _] = urls("lake", &[global, ("fs.s3a.endpoint.region", "cn-north-1")]);
        assert_eq!(china, "https://lake.s3.cn-north-1.amazonaws.com.cn");
    }

    #[test]
    fn another_endpoint_stays_and_is_addressed_as_hadoop_would() {
        let url = |endpoint, other| urls("lake", &[("fs.s3a.endpoint", endpoint), other])[1].clone();
        let no_ssl = ("fs.s3a.connection.ssl.enabled", "false");
        assert_eq!(url("store.test", no_ssl), "http://lake.store.test");
        assert_eq!(url("https://store.test/", no_ssl), "https://lake.store.test");
        assert_eq!(url("store.test", ("fs.s3a.path.style.access", "TRUE")), "https://store.test/lake");
        assert_eq!(url("minio:9000", no_ssl), "http://minio:9000/lake");
        assert_eq!(url("127.0.0.1:9000", ("fs.s3a.path.style.access", "false")), "https://127.0.0.1:9000/lake");
    }
}

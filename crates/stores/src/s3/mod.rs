//! S3 and its likes, under the keys of Hadoop's S3A and the variables of the AWS tools.

mod credentials;
mod deletes;
mod endpoint;
mod signing;

use std::sync::Arc;

use aws_config::SdkConfig;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use heck::ToKebabCase;
use http::{HeaderMap, HeaderValue};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::HttpClient;

use self::credentials::Identity;
use self::deletes::SingleDeletes;
use self::endpoint::{Address, Route};
use self::signing::{Bucket, Signing};
use super::StoreSettings;
use super::http::{Connector, network_runtime};
use super::patience::Patience;
use super::settings::Keys;
use super::store::Store;

const UNSUPPORTED: [&str; 11] = [
    "access.grants.enabled",
    "accesspoint.arn",
    "accesspoint.required",
    "custom.signers",
    "delegation.token.binding",
    "encryption.context",
    "endpoint.fips",
    "http.signer.enabled",
    "proxy.domain",
    "s3.client.factory.impl",
    "security.credential.provider.path",
];

pub fn connect(bucket: &str, settings: &StoreSettings) -> Result<Store> {
    if bucket.is_empty()
        || !bucket.chars().all(|character| character.is_ascii_alphanumeric() || ".-_".contains(character))
    {
        return plan_err!("`{bucket}` is not the name of a bucket");
    }
    let keys = settings.keys(vec![format!("fs.s3a.bucket.{bucket}.*"), "fs.s3a.*".to_owned()]);
    refuse_unsupported(&keys)?;

    // The AWS library reads its files in async functions, and the caller may be on a runtime that cannot block on them.
    let runtime = network_runtime()?;
    let connecting = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(build(bucket, &keys))).join());
    connecting.map_err(|_| exec_datafusion_err!("the AWS settings could not be read"))?
}

fn refuse_unsupported(keys: &Keys) -> Result<()> {
    const CONFLICT_MODE: &str = "committer.staging.conflict-mode";
    if keys.get("signing-algorithm").is_some_and(|signer| !signer.contains('4')) {
        return Err(keys.refusal("signing-algorithm", "must name version 4 of the signature"));
    }
    // Under Hadoop's staging committers, this can make an append replace the old rows.
    let is_staging = matches!(keys.get("committer.name").as_deref(), Some("directory" | "partitioned"));
    if is_staging && keys.get(CONFLICT_MODE).is_some_and(|mode| !mode.eq_ignore_ascii_case("append")) {
        return Err(keys.refusal(CONFLICT_MODE, "must be append; let the write's mode say what is replaced"));
    }
    keys.refuse(&UNSUPPORTED)
}

async fn build(name: &str, keys: &Keys<'_>) -> Result<Store> {
    let tools: SdkConfig = credentials::tools_loader().load().await;
    let route = Route::new(keys, &tools)?;
    let trusted = keys.trusted_for(|keys| Route::new(keys, &tools))?;
    let address = Address::new(name, &route, keys)?;
    let region = endpoint::region(keys, &tools)?;
    let patience = patience(keys)?;

    let mut builder = if trusted.may_use_environment() { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
    let url = address.url(&region);
    if let Some(proxy) = route.proxy_url(&trusted) {
        builder = builder.with_proxy_url(proxy);
    }
    let pays_by_variable =
        builder.get_config_value(&AmazonS3ConfigKey::RequestPayer).is_some_and(|flag| flag == "true");
    let bucket = Arc::new(Bucket {
        identity: Identity::new(&trusted, &tools, &region).await?,
        pays_for_requests: keys.flag("requester.pays.enabled")?.unwrap_or(pays_by_variable),
        creation_headers: creation_headers(keys)?,
        first_url: url.clone(),
        region: region.into(),
        address,
    });
    let has_batches = keys.flag("multiobjectdelete.enable")?.unwrap_or(true);
    let connector = Connector::new(patience)
        .for_each_request(move |client| HttpClient::new(SingleDeletes { client, has_batches }))
        .for_each_attempt(move |client| HttpClient::new(Signing { client, bucket: Arc::clone(&bucket) }));

    // With these, `object_store` takes the URL as it is and leaves the signing to us.
    let builder = encrypted(builder, &trusted)?
        .with_bucket_name(name)
        .with_allow_http(url.starts_with("http://"))
        .with_config(AmazonS3ConfigKey::S3Endpoint, url)
        .with_virtual_hosted_style_request(true)
        .with_skip_signature(true)
        .with_access_key_id("")
        .with_secret_access_key("");
    let client = builder.with_retry(Connector::no_other_retries()).with_http_connector(connector).build()?;
    Ok(Store::remote(client, patience))
}

fn patience(keys: &Keys) -> Result<Patience> {
    let usual = Patience::default();
    let retry_limit = keys.number("retry.limit")?.or(keys.number("attempts.maximum")?);
    let throttle_limit = keys.number("retry.throttle.limit")?;
    Ok(Patience {
        silence: keys.duration("connection.timeout", "ms")?,
        connecting: keys.duration("connection.establish.timeout", "ms")?,
        failures: usual.failures.overridden(retry_limit, keys.duration("retry.interval", "ms")?),
        throttling: usual.throttling.overridden(throttle_limit, keys.duration("retry.throttle.interval", "ms")?),
    })
}

fn encrypted(builder: AmazonS3Builder, keys: &Keys) -> Result<AmazonS3Builder> {
    let algorithm = keys.get("encryption.algorithm").or_else(|| keys.get("server-side-encryption-algorithm"));
    let Some(algorithm) = algorithm else { return Ok(builder) };
    let key = keys.get("encryption.key").or_else(|| keys.get("server-side-encryption.key"));
    // The builder has no method for encryption under the store's own keys.
    let by_default_key =
        |builder: AmazonS3Builder, kind| Ok(builder.with_config("server_side_encryption".parse()?, kind));
    match (algorithm.to_uppercase().as_str(), key) {
        ("AES256", None) => by_default_key(builder, "AES256"),
        ("SSE-KMS", None) => by_default_key(builder, "aws:kms"),
        ("DSSE-KMS", None) => by_default_key(builder, "aws:kms:dsse"),
        ("SSE-KMS", Some(key)) => Ok(builder.with_sse_kms_encryption(key)),
        ("DSSE-KMS", Some(key)) => Ok(builder.with_dsse_kms_encryption(key)),
        ("SSE-C", Some(key)) => Ok(builder.with_ssec_encryption(key)),
        ("SSE-C", None) => Err(keys.refusal("encryption.key", "is needed for SSE-C")),
        ("AES256", Some(_)) => Err(keys.refusal("encryption.key", "cannot be used with AES256")),
        _ => Err(keys.refusal("encryption.algorithm", "must be AES256, SSE-KMS, DSSE-KMS or SSE-C")),
    }
}

/// What each new object is given.
fn creation_headers(keys: &Keys) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let checked = |name, value: String| HeaderValue::try_from(value).map_err(|_| keys.refusal(name, "is not valid"));
    if let Some(acl) = keys.get("acl.default") {
        headers.insert("x-amz-acl", checked("acl.default", acl.to_kebab_case())?);
    }
    if let Some(class) = keys.get("create.storage.class") {
        headers.insert("x-amz-storage-class", checked("create.storage.class", class.to_uppercase())?);
    }
    Ok(headers)
}

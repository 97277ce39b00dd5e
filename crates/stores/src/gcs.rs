//! Google Cloud Storage, under the keys of its Hadoop connector and Google's variables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use http::header::AUTHORIZATION;
use object_store::StaticCredentialProvider;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use url::Url;

use super::StoreSettings;
use super::http::Connector;
use super::patience::Patience;
use super::settings::{Keys, variable};
use super::store::Store;

const EMULATOR: &str = "STORAGE_EMULATOR_HOST";
const KEY_FILE: &str = "auth.service.account.json.keyfile";
const GOOGLE: &str = "https://storage.googleapis.com";
const UNSUPPORTED: [&str; 7] = [
    "auth.access.token.provider",
    "auth.access.token.provider.impl",
    "auth.impersonation.service.account",
    "auth.service.account.keyfile",
    "encryption.key",
    "proxy.username",
    "requester.pays.mode",
];

pub fn connect(bucket: &str, settings: &StoreSettings) -> Result<Store> {
    if bucket.is_empty() {
        return plan_err!("gs:// must be followed by the name of a bucket");
    }
    let keys = settings.keys(vec!["google.cloud.*".to_owned(), "fs.gs.*".to_owned()]);
    keys.refuse(&UNSUPPORTED)?;
    let route = Route::new(&keys)?;
    let patience = patience(&keys)?;
    let connector = Connector::new(patience).for_each_request(|client| HttpClient::new(WithoutEmptyToken(client)));

    let mut builder = signed_in(&keys.trusted_for(Route::new)?)?
        .with_bucket_name(bucket)
        .with_config(GoogleConfigKey::BaseUrl, route.endpoint.as_str().trim_end_matches('/'))
        .with_retry(Connector::no_other_retries())
        .with_http_connector(connector);
    if let Some(proxy) = route.proxy {
        builder = builder.with_proxy_url(proxy);
    }
    Ok(Store::remote(builder.build()?, patience))
}

/// Every server that gets to see a credential.
#[derive(PartialEq)]
struct Route {
    endpoint: Url,
    proxy: Option<Url>,
}

impl Route {
    fn new(keys: &Keys) -> Result<Self> {
        let endpoint = match (keys.get("storage.root.url"), variable(EMULATOR)) {
            (Some(endpoint), _) => keys.url("storage.root.url", &endpoint, "https")?,
            (None, emulator) => keys.url("storage.root.url", emulator.as_deref().unwrap_or(GOOGLE), "http")?,
        };
        let proxy = keys.get("proxy.address").map(|address| keys.url("proxy.address", &address, "http")).transpose()?;
        Ok(Self { endpoint, proxy })
    }
}

fn signed_in(keys: &Keys) -> Result<GoogleCloudStorageBuilder> {
    let kind = keys.get("auth.type").map(|kind| kind.to_uppercase());
    let is_switched_off = keys.flag("auth.null.enable")? == Some(true);
    match kind.as_deref() {
        Some("UNAUTHENTICATED") => Ok(anonymous()),
        None if is_switched_off => Ok(anonymous()),
        None | Some("SERVICE_ACCOUNT_JSON_KEYFILE") => match service_account(keys)? {
            Some(builder) => Ok(builder),
            None if kind.is_some() => Err(keys.refusal(KEY_FILE, "is needed for this auth.type")),
            None => by_environment(keys),
        },
        Some("APPLICATION_DEFAULT" | "COMPUTE_ENGINE") => by_environment(keys),
        Some(_) => Err(keys.refusal(
            "auth.type",
            "must be SERVICE_ACCOUNT_JSON_KEYFILE, APPLICATION_DEFAULT, COMPUTE_ENGINE or UNAUTHENTICATED",
        )),
    }
}

fn service_account(keys: &Keys) -> Result<Option<GoogleCloudStorageBuilder>> {
    const PRIVATE_KEY: &str = "auth.service.account.private.key";
    let keys = keys.set_together(&[KEY_FILE, PRIVATE_KEY]);
    let builder = GoogleCloudStorageBuilder::new();
    let Some(private_key) = keys.get(PRIVATE_KEY) else {
        return Ok(keys.get(KEY_FILE).map(|file| builder.with_service_account_path(file)));
    };
    let account = serde_json::json!({
        "private_key": private_key.replace("\\n", "\n"),
        "private_key_id": keys.require("auth.service.account.private.key.id")?,
        "client_email": keys.require("auth.service.account.email")?,
    });
    Ok(Some(builder.with_service_account_key(account.to_string())))
}

fn by_environment(keys: &Keys) -> Result<GoogleCloudStorageBuilder> {
    keys.require_environment(KEY_FILE)?;
    // As in Google's own libraries, an emulator gets no credentials.
    let is_emulated = variable(EMULATOR).is_some() && keys.get("storage.root.url").is_none();
    Ok(if is_emulated { anonymous() } else { GoogleCloudStorageBuilder::from_env() })
}

/// The empty token keeps the builder from looking for one.
fn anonymous() -> GoogleCloudStorageBuilder {
    let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
    GoogleCloudStorageBuilder::new().with_credentials(Arc::new(nobody)).with_skip_signature(true)
}

/// `object_store` sends the empty token with a write, even when told not to sign.
#[derive(Debug)]
struct WithoutEmptyToken(HttpClient);

#[async_trait]
impl HttpService for WithoutEmptyToken {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.headers().get(AUTHORIZATION).is_some_and(|token| token == "Bearer ") {
            request.headers_mut().remove(AUTHORIZATION);
        }
        self.0.execute(request).await
    }
}

fn patience(keys: &Keys) -> Result<Patience> {
    let usual = Patience::default();
    let limit = keys.number("http.max.retry")?;
    Ok(Patience {
        silence: keys.duration("http.read-timeout", "ms")?,
        connecting: keys.duration("http.connect-timeout", "ms")?,
        failures: usual.failures.overridden(limit, None),
        throttling: usual.throttling.overridden(limit, None),
    })
}

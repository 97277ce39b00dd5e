//! Azure Blob and Data Lake Storage, under the keys of Hadoop's ABFS and Azure's variables.

use datafusion::common::{Result, plan_datafusion_err};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use url::Url;

use super::StoreSettings;
use super::http::Connector;
use super::patience::Patience;
use super::settings::{Keys, variable};
use super::store::Store;

/// A token is good for every account, so a URL must not be able to send it to any other domain.
const CLOUDS: [&str; 4] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net", "fabric.microsoft.com"];
const TOKEN_URL: &str = "account.oauth2.client.endpoint";
const AUTHORITY: &str = "account.oauth2.msi.authority";
const IDENTITY_URL: &str = "account.oauth2.msi.endpoint";
const UNSUPPORTED: [&str; 6] = [
    "abfs.endpoint",
    "account.keyprovider",
    "client-provided-encryption-key",
    "encryption.context.provider.type",
    "encryption.encoded.client-provided-key",
    "sas.token.provider.type",
];

/// `authority` is `CONTAINER@ACCOUNT.dfs.core.windows.net`.
pub fn connect(authority: &str, settings: &StoreSettings) -> Result<Store> {
    let account = Account::parse(authority).ok_or_else(|| {
        plan_datafusion_err!("an Azure URL must start as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/")
    })?;
    let for_host = |service| format!("fs.azure.*.{}.{service}.{}", account.name, account.cloud);
    let keys = settings.keys(vec![for_host("dfs"), for_host("blob"), "fs.azure.*".to_owned()]);
    keys.refuse(&UNSUPPORTED)?;
    let trusted = keys.trusted_for(|keys| Ok([TOKEN_URL, AUTHORITY, IDENTITY_URL].map(|name| keys.get(name))))?;
    let patience = patience(&keys)?;

    let endpoint = account.endpoint();
    let mut builder = signed_in(&trusted, &account)?;
    if endpoint.starts_with("http://") {
        builder = builder.with_allow_http(true);
    }
    let builder = builder
        .with_account(account.name)
        .with_container_name(account.container)
        .with_endpoint(endpoint)
        .with_retry(Connector::no_other_retries())
        .with_http_connector(Connector::new(patience));
    Ok(Store::remote(builder.build()?, patience))
}

struct Account<'a> {
    container: &'a str,
    name: &'a str,
    cloud: &'a str,
}

impl<'a> Account<'a> {
    fn parse(authority: &'a str) -> Option<Self> {
        let (container, host) = authority.split_once('@')?;
        let (name, host) = host.split_once('.')?;
        let (service, cloud) = host.split_once('.')?;
        let is_name =
            !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '-');
        let is_azure = ["dfs", "blob"].contains(&service) && CLOUDS.contains(&cloud);
        (is_name && is_azure && !container.is_empty()).then_some(Self { container, name, cloud })
    }

    /// `object_store` speaks the Blob protocol, which accounts with a hierarchical namespace serve too.
    fn endpoint(&self) -> String {
        let named = variable("AZURE_STORAGE_ENDPOINT").or_else(|| self.in_connection_string("BlobEndpoint"));
        match named {
            Some(endpoint) => endpoint.trim_end_matches('/').to_owned(),
            None => format!("https://{}.blob.{}", self.name, self.cloud),
        }
    }

    /// A connection string that names another account is passed over.
    fn in_connection_string(&self, field: &str) -> Option<String> {
        let text = variable("AZURE_STORAGE_CONNECTION_STRING")?;
        let value = |field: &str| text.split(';').find_map(|entry| entry.trim().strip_prefix(field)?.strip_prefix('='));
        let is_ours = match value("AccountName") {
            Some(name) => name == self.name,
            None => value("BlobEndpoint")?.split(['/', '.']).any(|part| part == self.name),
        };
        value(field).filter(|_| is_ours).map(str::to_owned)
    }
}

fn signed_in(keys: &Keys, account: &Account) -> Result<MicrosoftAzureBuilder> {
    let builder = MicrosoftAzureBuilder::new();
    match keys.get("account.auth.type").as_deref() {
        None | Some("SharedKey") => match keys.get("account.key") {
            Some(key) => Ok(builder.with_access_key(key)),
            None => by_environment(keys, account),
        },
        Some("SAS") => Ok(builder.with_config(AzureConfigKey::SasKey, keys.require("sas.fixed.token")?)),
        Some("OAuth") => by_oauth(keys),
        Some(_) => Err(keys.refusal("account.auth.type", "must be SharedKey, SAS or OAuth")),
    }
}

fn by_environment(keys: &Keys, account: &Account) -> Result<MicrosoftAzureBuilder> {
    keys.require_environment("account.key")?;
    if keys.exact("hadoop.security.credential.provider.path").is_some() {
        return Err(keys.refusal("account.key", "is needed: hadoop.security.credential.provider.path is not supported"));
    }
    let builder = MicrosoftAzureBuilder::from_env();
    if let Some(key) = account.in_connection_string("AccountKey").or_else(|| variable("AZURE_STORAGE_KEY")) {
        return Ok(builder.with_access_key(key));
    }
    Ok(match account.in_connection_string("SharedAccessSignature") {
        Some(token) => builder.with_config(AzureConfigKey::SasKey, token),
        None => builder,
    })
}

fn by_oauth(keys: &Keys) -> Result<MicrosoftAzureBuilder> {
    const PROVIDER: &str = "account.oauth.provider.type";
    const CLIENT_ID: &str = "account.oauth2.client.id";
    let mut builder = MicrosoftAzureBuilder::new();
    match keys.require(PROVIDER)?.rsplit('.').next() {
        Some("ClientCredsTokenProvider") => {
            let (authority, tenant) = authority_and_tenant(keys)?;
            let secret = keys.require("account.oauth2.client.secret")?;
            builder = builder.with_client_secret_authorization(keys.require(CLIENT_ID)?, secret, tenant);
            Ok(builder.with_authority_host(authority))
        }
        Some("WorkloadIdentityTokenProvider") => {
            keys.require_environment("account.oauth2.client.secret")?;
            if let Some(authority) = keys.get(AUTHORITY) {
                builder = builder.with_authority_host(authority.trim_end_matches('/'));
            }
            let usual_file = || "/var/run/secrets/azure/tokens/azure-identity-token".to_owned();
            let file = keys.get("account.oauth2.token.file").unwrap_or_else(usual_file);
            builder = builder.with_tenant_id(keys.require("account.oauth2.msi.tenant")?);
            Ok(builder.with_client_id(keys.require(CLIENT_ID)?).with_federated_token_file(file))
        }
        Some("MsiTokenProvider") => {
            keys.require_environment("account.oauth2.client.secret")?;
            if let Some(endpoint) = keys.get(IDENTITY_URL).or_else(|| variable("IDENTITY_ENDPOINT")) {
                builder = builder.with_msi_endpoint(endpoint);
            }
            if let Some(id) = keys.get(CLIENT_ID) {
                builder = builder.with_client_id(id);
            }
            Ok(builder)
        }
        _ => {
            let known = "must be ClientCredsTokenProvider, WorkloadIdentityTokenProvider or MsiTokenProvider";
            Err(keys.refusal(PROVIDER, known))
        }
    }
}

/// The two parts of `https://login.microsoftonline.com/TENANT/oauth2/token`.
fn authority_and_tenant(keys: &Keys) -> Result<(String, String)> {
    let url: Url = keys.url(TOKEN_URL, &keys.require(TOKEN_URL)?, "https")?;
    let Some((tenant, _)) = url.path().split_once("/oauth2/") else {
        return Err(keys.refusal(TOKEN_URL, "must be as https://login.microsoftonline.com/TENANT/oauth2/token"));
    };
    Ok((url.origin().ascii_serialization(), tenant.trim_start_matches('/').to_owned()))
}

fn patience(keys: &Keys) -> Result<Patience> {
    let usual = Patience::default();
    let limit = keys.number("io.retry.max.retries")?;
    let first_pause = keys.duration("io.retry.min.backoff.interval", "ms")?;
    Ok(Patience {
        silence: keys.duration("http.read.timeout", "ms")?,
        connecting: keys.duration("http.connection.timeout", "ms")?,
        failures: usual.failures.overridden(limit, first_pause),
        throttling: usual.throttling.overridden(limit, first_pause),
    })
}

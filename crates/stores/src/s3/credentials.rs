//! Whom requests are signed as.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::ecs::EcsCredentialsProvider;
use aws_config::environment::{EnvironmentVariableCredentialsProvider, EnvironmentVariableRegionProvider};
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls;
use datafusion::common::Result;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::endpoint::{is_region, token_service};
use crate::settings::Keys;

/// Credentials are renewed this long before they expire, so that a request in flight does not outlive them.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const PROVIDERS: &str = "aws.credentials.provider";
const ROLE_PROVIDERS: &str = "assumed.role.credentials.provider";
const STATIC_KEYS: [&str; 3] = ["access.key", "secret.key", "session.token"];

/// What the AWS tools would use. Loading reads variables and profile files, and asks no server.
pub fn tools_loader() -> ConfigLoader {
    let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .or_else("us-east-1");
    let crypto = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);
    let client = aws_smithy_http_client::Builder::new().tls_provider(crypto).build_https();
    aws_config::defaults(BehaviorVersion::latest()).region(region).http_client(client)
}

/// A place to look for credentials.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Anonymous,
    Keys,
    KeysAndToken,
    Variables,
    Profile,
    WebIdentity,
    Machine,
    /// Variables, profile, web identity and machine, as the AWS tools try them.
    Tools,
    AssumedRole,
}

impl Source {
    /// The package is passed over, because it differs between versions of Hadoop and of the AWS library.
    fn of_class(class: &str) -> Option<Self> {
        Some(match class.rsplit('.').next()? {
            "AnonymousAWSCredentialsProvider" | "AnonymousCredentialsProvider" => Self::Anonymous,
            "SimpleAWSCredentialsProvider" => Self::Keys,
            "TemporaryAWSCredentialsProvider" => Self::KeysAndToken,
            "EnvironmentVariableCredentialsProvider" => Self::Variables,
            "ProfileCredentialsProvider" | "ProfileAWSCredentialsProvider" => Self::Profile,
            "WebIdentityTokenCredentialsProvider" | "WebIdentityTokenFileCredentialsProvider" => Self::WebIdentity,
            "IAMInstanceCredentialsProvider"
            | "InstanceProfileCredentialsProvider"
            | "ContainerCredentialsProvider"
            | "EC2ContainerCredentialsProviderWrapper" => Self::Machine,
            "DefaultAWSCredentialsProviderChain" | "DefaultCredentialsProvider" => Self::Tools,
            "AssumedRoleCredentialProvider" => Self::AssumedRole,
            _ => return None,
        })
    }

    fn listed(keys: &Keys, name: &str) -> Result<Vec<Self>> {
        let Some(classes) = keys.get(name) else { return Ok(vec![Self::KeysAndToken, Self::Tools]) };
        let unknown = |class| keys.refusal(name, &format!("names {class}, which is not supported"));
        let classes = classes.split([',', ' ', '\n']).filter(|class| !class.is_empty());
        classes.map(|class| Self::of_class(class).ok_or_else(|| unknown(class))).collect()
    }
}

#[derive(Debug)]
pub struct Identity {
    providers: Vec<SharedCredentialsProvider>,
    /// Whether to go unsigned when no provider has credentials.
    may_be_anonymous: bool,
    current: Mutex<Option<Found>>,
}

#[derive(Clone, Debug)]
struct Found {
    credential: Option<Arc<AwsCredential>>,
    expiry: Option<SystemTime>,
}

impl Identity {
    pub async fn new(keys: &Keys<'_>, tools: &SdkConfig, region: &str) -> Result<Self> {
        let sources = Source::listed(keys, PROVIDERS)?;
        let mut providers = Vec::new();
        for source in sources.iter().take_while(|source| **source != Source::Anonymous) {
            match source {
                Source::AssumedRole => providers.push(assumed_role(keys, tools, region).await?),
                source => providers.extend(provider(*source, keys, tools)?),
            }
        }
        let may_be_anonymous = sources.contains(&Source::Anonymous);
        if providers.is_empty() && !may_be_anonymous {
            keys.require_environment("access.key")?;
        }
        Ok(Self { providers, may_be_anonymous, current: Mutex::default() })
    }

    /// `None` is anonymous.
    pub async fn credential(&self) -> Result<Option<Arc<AwsCredential>>, String> {
        let mut current = self.current.lock().await;
        let is_fresh = |found: &Found| found.expiry.is_none_or(|at| at > SystemTime::now() + RENEWAL_MARGIN);
        if let Some(found) = current.as_ref().filter(|found| is_fresh(found)) {
            return Ok(found.credential.clone());
        }
        let is_usable = |found: &Found| found.expiry.is_some_and(|at| at > SystemTime::now());
        let found = match self.find().await {
            Ok(found) => found,
            // A failed renewal is tried again by the next request.
            Err(cause) => current.clone().filter(is_usable).ok_or(cause)?,
        };
        Ok(current.insert(found).credential.clone())
    }

    async fn find(&self) -> Result<Found, String> {
        let mut last_cause = String::new();
        for provider in &self.providers {
            match provider.provide_credentials().await {
                Ok(credentials) => return usable(&credentials),
                Err(error) => last_cause = with_causes(&error),
            }
        }
        if self.may_be_anonymous {
            return Ok(Found { credential: None, expiry: None });
        }
        Err(format!(
            "no AWS credentials were found in spark.hadoop.fs.s3a.*, AWS_* variables or profiles: {last_cause}"
        ))
    }
}

fn usable(credentials: &Credentials) -> Result<Found, String> {
    let credential = AwsCredential {
        key_id: credentials.access_key_id().to_owned(),
        secret_key: credentials.secret_access_key().to_owned(),
        token: credentials.session_token().map(str::to_owned),
    };
    // The signer panics on what no header can hold.
    if credential.token.iter().chain([&credential.key_id]).any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return Err("the AWS access key or session token holds a space, a line break or the like".to_owned());
    }
    Ok(Found { credential: Some(Arc::new(credential)), expiry: credentials.expiry() })
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    let first_lines = chain.map(|error| error.to_string().lines().next().unwrap_or_default().to_owned());
    first_lines.collect::<Vec<_>>().join(": ")
}

/// `None` if the source has nothing, or belongs to a process whose credentials may not be used.
fn provider(source: Source, keys: &Keys, tools: &SdkConfig) -> Result<Option<SharedCredentialsProvider>> {
    if matches!(source, Source::Keys | Source::KeysAndToken)
        && let Some(credentials) = static_keys(source, keys)?
    {
        return Ok(Some(SharedCredentialsProvider::new(credentials)));
    }
    if !keys.may_use_environment() {
        return Ok(None);
    }
    let mut config = ProviderConfig::without_region()
        .with_region(tools.region().cloned())
        .with_behavior_version(Some(BehaviorVersion::latest()));
    if let Some(client) = tools.http_client() {
        config = config.with_http_client(client);
    }
    Ok(match source {
        // Spark fills in the keys from the variables.
        Source::Keys | Source::KeysAndToken | Source::Variables => {
            shared(EnvironmentVariableCredentialsProvider::new())
        }
        Source::Profile => {
            keys.refuse(&["auth.profile.file"])?;
            let mut profile = ProfileFileCredentialsProvider::builder().configure(&config);
            if let Some(name) = keys.get("auth.profile.name") {
                profile = profile.profile_name(name);
            }
            shared(profile.build())
        }
        Source::WebIdentity => shared(WebIdentityTokenCredentialsProvider::builder().configure(&config).build()),
        Source::Machine => {
            let container = EcsCredentialsProvider::builder().configure(&config).build();
            let instance = ImdsCredentialsProvider::builder().configure(&config).build();
            shared(CredentialsProviderChain::first_try("container", container).or_else("instance", instance))
        }
        Source::Tools => tools.credentials_provider(),
        Source::Anonymous | Source::AssumedRole => None,
    })
}

fn shared(provider: impl ProvideCredentials + 'static) -> Option<SharedCredentialsProvider> {
    Some(SharedCredentialsProvider::new(provider))
}

fn static_keys(source: Source, keys: &Keys) -> Result<Option<Credentials>> {
    let keys = keys.set_together(&STATIC_KEYS);
    let token = keys.get("session.token").filter(|_| source == Source::KeysAndToken);
    match (keys.get("access.key"), keys.get("secret.key")) {
        (Some(access), Some(secret)) => Ok(Some(Credentials::new(access, secret, token, None, "settings"))),
        (Some(_), None) => Err(keys.refusal("secret.key", "is needed beside the access key")),
        (None, Some(_)) => Err(keys.refusal("access.key", "is needed beside the secret key")),
        (None, None) => match keys.exact("hadoop.security.credential.provider.path") {
            Some(_) => {
                Err(keys.refusal("access.key", "is needed: hadoop.security.credential.provider.path is not supported"))
            }
            None => Ok(None),
        },
    }
}

async fn assumed_role(keys: &Keys<'_>, tools: &SdkConfig, region: &str) -> Result<SharedCredentialsProvider> {
    let arn = keys.require("assumed.role.arn")?;
    let mut callers: Option<CredentialsProviderChain> = None;
    for source in Source::listed(keys, ROLE_PROVIDERS)? {
        let Some(caller) = provider(source, keys, tools)? else { continue };
        callers = Some(match callers {
            Some(earlier) => earlier.or_else("next", caller),
            None => CredentialsProviderChain::first_try("first", caller),
        });
    }
    let callers = callers.ok_or_else(|| keys.refusal("access.key", "is needed to assume a role"))?;

    let region = keys.get("assumed.role.sts.endpoint.region").unwrap_or_else(|| region.to_owned());
    if !is_region(&region) {
        return Err(keys.refusal("assumed.role.sts.endpoint.region", "must be the name of a region"));
    }
    let mut loader = tools_loader().region(Region::new(region));
    if let Some(endpoint) = token_service(keys)? {
        loader = loader.endpoint_url(endpoint);
    }
    let session = keys.get("assumed.role.session.name").unwrap_or_else(|| "unskew".to_owned());
    let mut role = AssumeRoleProvider::builder(arn).configure(&loader.load().await).session_name(session);
    if let Some(length) = keys.duration("assumed.role.session.duration", "s")? {
        role = role.session_length(length);
    }
    if let Some(policy) = keys.get("assumed.role.policy") {
        role = role.policy(policy);
    }
    if let Some(id) = keys.get("assumed.role.external.id") {
        role = role.external_id(id);
    }
    Ok(SharedCredentialsProvider::new(role.build_from_provider(callers).await))
}

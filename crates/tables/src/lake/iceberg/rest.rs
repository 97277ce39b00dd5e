//! A client of Iceberg's REST catalog. The library's cannot send a commit that removes files, or renew a token.

use std::time::Duration;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_datafusion_err};
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use crate::background::pause_up_to;
use crate::catalog::Properties;
use crate::lake::outcome::Outcome;

const PATIENCE: Duration = Duration::from_secs(60);
/// For requests that change nothing.
const ATTEMPTS: u32 = 4;
const BACKING_OFF: Duration = Duration::from_millis(400);
/// Stands between the parts of a namespace in a path.
const SEPARATOR: &str = "\u{1f}";
/// The specification's status for a token that has expired.
const TOKEN_EXPIRED: u16 = 419;

pub struct Rest {
    pub name: String,
    properties: Properties,
    uri: Url,
    client: Client,
    /// What the server says must stand before each path.
    prefix: OnceCell<String>,
    token: Mutex<Option<String>>,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Value,
}

impl Rest {
    pub fn new(name: &str, properties: Properties) -> Result<Self> {
        let uri = properties
            .get("uri")
            .and_then(|uri| Url::parse(uri).ok())
            .filter(|uri| ["http", "https"].contains(&uri.scheme()));
        let uri = uri.ok_or_else(|| plan_datafusion_err!("spark.sql.catalog.{name}.uri must be an http(s) URL"))?;
        let client = Client::builder().timeout(PATIENCE).build().map_err(|error| exec_datafusion_err!("{error}"))?;
        let token = Mutex::new(properties.get("token").cloned());
        Ok(Self { name: name.to_owned(), properties, uri, client, prefix: OnceCell::new(), token })
    }

    /// `None` if there is no such table.
    pub async fn load(&self, name: &[String]) -> Result<Option<TableMetadata>> {
        let answer = self.call(Method::GET, &table_path(name), &[], None).await?;
        if answer.status == StatusCode::NOT_FOUND { Ok(None) } else { self.metadata_in(answer).map(Some) }
    }

    /// The metadata that a new table will have. It exists only after its first commit.
    pub async fn stage(&self, name: &[String], wanted: &TableMetadata) -> Result<TableMetadata> {
        let mut properties = wanted.properties().clone();
        properties.insert(super::schema::FORMAT_VERSION.to_owned(), (wanted.format_version() as u8).to_string());
        let request = json!({
            "name": name.last(),
            "schema": wanted.current_schema(),
            "partition-spec": wanted.default_partition_spec(),
            "properties": properties,
            "stage-create": true,
        });
        self.metadata_in(self.call(Method::POST, &table_path(name)[..3], &[], Some(&request)).await?)
    }

    pub async fn commit(
        &self,
        name: &[String],
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<Outcome> {
        let added = updates.iter().find_map(|update| match update {
            TableUpdate::AddSnapshot { snapshot } => Some(snapshot.snapshot_id()),
            _ => None,
        });
        let request = json!({"identifier": identifier(name), "requirements": requirements, "updates": updates});
        let doubt = match self.call(Method::POST, &table_path(name), &[], Some(&request)).await {
            Ok(answer) if answer.status == StatusCode::CONFLICT => return Ok(Outcome::Overtaken),
            Ok(answer) if answer.status.is_server_error() => self.refusal(&answer),
            Ok(answer) => return self.success(answer).map(|_| Outcome::Committed),
            Err(error) => error,
        };
        // A commit whose answer was lost may still have happened.
        Ok(match (self.load(name).await, added) {
            (Ok(Some(now)), Some(added)) if now.snapshot_by_id(added).is_some() => Outcome::Committed,
            _ => Outcome::Unknown(doubt.message().into_owned()),
        })
    }

    /// All pages of a list.
    pub async fn list(&self, path: &[String], query: &[(&str, &str)], key: &str) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut page = None;
        loop {
            let query: Vec<_> = query.iter().copied().chain(page.as_deref().map(|page| ("pageToken", page))).collect();
            let body = self.success(self.call(Method::GET, path, &query, None).await?)?;
            items.extend(body[key].as_array().into_iter().flatten().cloned());
            match body["next-page-token"].as_str() {
                Some(next) if !next.is_empty() && page.as_deref() != Some(next) => page = Some(next.to_owned()),
                _ => return Ok(items),
            }
        }
    }

    pub async fn call(
        &self,
        method: Method,
        path: &[String],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Answer> {
        let prefix = self.prefix.get_or_try_init(|| self.configured_prefix()).await?;
        // The server has encoded its prefix already.
        let mut url = self.url(prefix);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.send(method, url, query, body).await
    }

    pub fn success(&self, answer: Answer) -> Result<Value> {
        if answer.status.is_success() { Ok(answer.body) } else { Err(self.refusal(&answer)) }
    }

    fn url(&self, rest: &str) -> Url {
        let mut url = self.uri.clone();
        url.set_path(&format!("{}/v1/{rest}", self.uri.path().trim_end_matches('/')));
        url
    }

    async fn configured_prefix(&self) -> Result<String> {
        let warehouse: Vec<_> =
            self.properties.get("warehouse").map(|warehouse| ("warehouse", warehouse.as_str())).into_iter().collect();
        let config = self.success(self.send(Method::GET, self.url("config"), &warehouse, None).await?)?;
        let own = self.properties.get("prefix").map(String::as_str);
        Ok(config["overrides"]["prefix"]
            .as_str()
            .or(own)
            .or(config["defaults"]["prefix"].as_str())
            .unwrap_or_default()
            .to_owned())
    }

    async fn send(&self, method: Method, url: Url, query: &[(&str, &str)], body: Option<&Value>) -> Result<Answer> {
        let mut may_renew = self.properties.contains_key("credential");
        let mut attempt = 0;
        loop {
            let mut request = self.client.request(method.clone(), url.clone()).query(query);
            if let Some(token) = self.token().await? {
                request = request.bearer_auth(token);
            }
            let answer = self.exchange(body.into_iter().fold(request, |request, body| request.json(body))).await;
            let status = answer.as_ref().ok().map(|answer| answer.status);
            attempt += 1;
            if may_renew && status.is_some_and(|status| status == StatusCode::UNAUTHORIZED || status == TOKEN_EXPIRED) {
                may_renew = false;
                *self.token.lock() = None;
            } else if method == Method::GET
                && attempt < ATTEMPTS
                && status.is_none_or(|it| it.is_server_error() || it == StatusCode::TOO_MANY_REQUESTS)
            {
                pause_up_to(BACKING_OFF * attempt).await;
            } else {
                return answer;
            }
        }
    }

    async fn token(&self) -> Result<Option<String>> {
        let known = self.token.lock().clone();
        let Some(credential) = self.properties.get("credential").filter(|_| known.is_none()) else { return Ok(known) };
        let (id, secret) =
            credential.split_once(':').map_or((None, credential.as_str()), |(id, secret)| (Some(id), secret));
        let property = |name: &str| self.properties.get(name).map(String::as_str);
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", property("scope").or(Some("catalog"))),
            ("audience", property("audience")),
            ("resource", property("resource")),
        ];
        let form: Vec<_> = form.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let server = property("oauth2-server-uri").map_or_else(|| self.url("oauth/tokens").into(), str::to_owned);
        let granted = self.success(self.exchange(self.client.post(server).form(&form)).await?)?;
        let token = granted["access_token"].as_str().ok_or_else(|| self.failure("its OAuth server gave no token"))?;
        Ok(Some(self.token.lock().insert(token.to_owned()).clone()))
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Answer> {
        let headers = self.properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)));
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let unreachable = |error: reqwest::Error| {
            let error = error.without_url();
            let deepest = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
            self.failure(format!("no answer: {}", deepest.unwrap_or(&error)))
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        Ok(Answer {
            status,
            body: serde_json::from_slice(&response.bytes().await.map_err(unreachable)?).unwrap_or_default(),
        })
    }

    fn metadata_in(&self, answer: Answer) -> Result<TableMetadata> {
        super::metadata::parse(self.success(answer)?["metadata"].take()).map_err(|cause| self.failure(cause))
    }

    fn refusal(&self, Answer { status, body }: &Answer) -> DataFusionError {
        let message =
            [&body["error"]["message"], &body["error_description"], &body["error"]].into_iter().find_map(Value::as_str);
        self.failure(format!("{status}: {}", message.unwrap_or("it gave no reason")))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> DataFusionError {
        exec_datafusion_err!("the catalog {}: {cause}", self.name)
    }
}

pub fn namespace_path(namespace: &[String]) -> Vec<String> {
    vec!["namespaces".to_owned(), namespace.join(SEPARATOR)]
}

/// `name` is a namespace, and then the table.
pub fn table_path(name: &[String]) -> Vec<String> {
    let (namespace, table) = name.split_at(name.len().saturating_sub(1));
    [namespace_path(namespace), vec!["tables".to_owned(), table.concat()]].concat()
}

pub fn identifier(name: &[String]) -> Value {
    json!({"namespace": name[..name.len().saturating_sub(1)], "name": name.last()})
}

//! Deletes objects one by one where a batch would not do: the server has no batches, or XML cannot hold a key.

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::http::{Lasting, element, elements, is_escaped};
use crate::store::REQUESTS_AT_ONCE;

/// What a signature expects to be encoded in a path.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
/// `object_store` looks only for the failures in the answer to a batch.
const NO_FAILURES: &str = "<DeleteResult><Deleted><Key>all</Key></Deleted></DeleteResult>";

#[derive(Debug)]
pub struct SingleDeletes {
    pub client: HttpClient,
    pub has_batches: bool,
}

#[async_trait]
impl HttpService for SingleDeletes {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() != Method::POST || request.uri().query() != Some("delete") {
            return self.client.execute(request).await;
        }
        let batch =
            request.body().as_bytes().map(|body| String::from_utf8_lossy(body).into_owned()).unwrap_or_default();
        if self.has_batches && !is_escaped(&batch) {
            return self.client.execute(request).await;
        }

        let url = request.uri().to_string();
        let bucket = url.trim_end_matches("?delete").trim_end_matches('/');
        let keys: Vec<String> =
            elements(&batch, "Object").into_iter().filter_map(|entry| element(entry, "Key")).collect();
        let mut answers = stream::iter(keys).map(|key| self.delete(bucket, key)).buffer_unordered(REQUESTS_AT_ONCE);
        while let Some(answer) = answers.try_next().await? {
            if !answer.status().is_success() && answer.status() != StatusCode::NOT_FOUND {
                return Ok(answer);
            }
        }
        Ok(HttpResponse::new(NO_FAILURES.to_owned().into()))
    }
}

impl SingleDeletes {
    async fn delete(&self, bucket: &str, key: String) -> Result<HttpResponse, HttpError> {
        let url = format!("{bucket}/{}", utf8_percent_encode(&key, ENCODED));
        let request = http::Request::delete(url).body(HttpRequestBody::empty()).map_err(Lasting::error)?;
        self.client.execute(request).await
    }
}

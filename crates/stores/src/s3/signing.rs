//! Signs each attempt afresh, for the region that the bucket has turned out to be in.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService};
use parking_lot::Mutex;
use ring::digest;

use super::credentials::Identity;
use super::endpoint::{Address, is_region};
use crate::http::{Lasting, element};

const REGION_HEADER: &str = "x-amz-bucket-region";

#[derive(Debug)]
pub struct Bucket {
    pub address: Address,
    /// What `object_store` starts its URLs with.
    pub first_url: String,
    pub region: Mutex<String>,
    pub identity: Identity,
    pub pays_for_requests: bool,
    pub creation_headers: HeaderMap,
}

#[derive(Debug)]
pub struct Signing {
    pub client: HttpClient,
    pub bucket: Arc<Bucket>,
}

#[async_trait]
impl HttpService for Signing {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if creates_object(&request) {
            request.headers_mut().extend(self.bucket.creation_headers.clone());
        }
        let tried = self.bucket.region.lock().clone();
        let response = self.send(request.clone(), &tried).await?;
        if !matches!(response.status(), StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST) {
            return Ok(response);
        }

        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        match self.true_region(&head, &String::from_utf8_lossy(&body), &tried).await? {
            Some(region) if region != tried && is_region(&region) => {
                self.bucket.region.lock().clone_from(&region);
                self.send(request, &region).await
            }
            _ => Ok(HttpResponse::from_parts(head, body.into())),
        }
    }
}

impl Signing {
    async fn send(&self, mut request: HttpRequest, region: &str) -> Result<HttpResponse, HttpError> {
        let bucket = &self.bucket;
        let url = request.uri().to_string().replacen(&bucket.first_url, &bucket.address.url(region), 1);
        *request.uri_mut() = url.parse().map_err(Lasting::error)?;
        if let Some(credential) = bucket.identity.credential().await.map_err(Lasting::error)? {
            let digest = sha256(request.body().clone()).await?;
            let signer = AwsAuthorizer::new(&credential, "s3", region).with_request_payer(bucket.pays_for_requests);
            signer.authorize(&mut request, Some(digest.as_ref()));
        }
        self.client.execute(request).await
    }

    /// The region that a refusal names. Some name none, such as that of a HEAD, and then the bucket itself is asked.
    async fn true_region(
        &self,
        head: &http::response::Parts,
        body: &str,
        tried: &str,
    ) -> Result<Option<String>, HttpError> {
        let named = region_header(&head.headers).or_else(|| element(body, "Region"));
        let may_be_elsewhere = head.status == StatusCode::MOVED_PERMANENTLY
            || element(body, "Code").is_none_or(|code| code == "IllegalLocationConstraintException");
        if named.is_some() || !may_be_elsewhere {
            return Ok(named);
        }
        let question = http::Request::head(&self.bucket.first_url).body(HttpRequestBody::empty());
        let answer = self.send(question.map_err(Lasting::error)?, tried).await?;
        Ok(region_header(answer.headers()))
    }
}

fn region_header(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(REGION_HEADER)?.to_str().ok()?.to_owned())
}

/// A plain write, or the start of a multipart upload.
fn creates_object(request: &HttpRequest) -> bool {
    match request.uri().query() {
        None => request.method() == Method::PUT,
        Some(query) => request.method() == Method::POST && query.starts_with("uploads"),
    }
}

async fn sha256(mut body: HttpRequestBody) -> Result<digest::Digest, HttpError> {
    let mut hasher = digest::Context::new(&digest::SHA256);
    while let Some(frame) = body.frame().await {
        if let Some(bytes) = frame?.data_ref() {
            hasher.update(bytes);
        }
    }
    Ok(hasher.finish())
}

//! The gRPC calls.

use std::sync::Arc;
use tonic::Streaming;

use futures::stream::BoxStream;
use tonic::{Request, Response, Status};
use unskew_activity::Activity;

use crate::actions::{self, Results};
use crate::conditions::{OPERATION_NOT_FOUND, given};
use crate::delivery::Delivery;
use crate::generated::spark_connect_service_server::SparkConnectService;
use crate::operation::Operation;
use crate::proto::*;
use crate::session::{Session, Sessions};
use crate::status::status;
use crate::{config, request, subject};

pub struct Service {
    pub sessions: Arc<Sessions>,
    pub activity: Arc<Activity>,
}

type Reply<T> = Result<Response<T>, Status>;
type Responses = BoxStream<'static, Result<ExecutePlanResponse, Status>>;

/// A response that carries its session's ids.
macro_rules! stamped {
    ($kind:ident { $($field:ident: $value:expr),* } for $session:expr) => {
        $kind { session_id: $session.id.clone(), server_side_session_id: $session.server_id.clone(), $($field: $value),* }
    };
}

impl Service {
    fn session(&self, id: &str, server_id: &Option<String>) -> Result<Arc<Session>, Status> {
        self.sessions.find(id, server_id.as_deref()).map_err(|error| status(&error, None))
    }
}

#[async_trait::async_trait]
impl SparkConnectService for Service {
    type ExecutePlanStream = Responses;
    type ReattachExecuteStream = Responses;

    async fn execute_plan(&self, message: Request<ExecutePlanRequest>) -> Reply<Responses> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let request = request::Request::new(Arc::clone(&session));
        let subject = subject::of(&request, &message);
        let activity = Arc::clone(&self.activity);
        let operation_id = message.operation_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let blank = ExecutePlanResponse {
            session_id: message.session_id,
            server_side_session_id: session.server_id.clone(),
            operation_id: operation_id.clone(),
            ..Default::default()
        };
        let work = |outbox| async move {
            let results = Results::new(outbox, &message.request_options);
            let action = async { actions::execute(&request, given(&message.plan)?, &results).await };
            let outcome = match subject {
                Some(subject) => activity.watch(subject, action).await,
                None => action.await,
            };
            outcome.map_err(|error| request.report(error))
        };
        // A request that is sent again must not write again.
        let mut operations = session.operations.lock();
        let operation = operations.entry(operation_id).or_insert_with(|| Operation::start(blank, message.tags, work));
        Ok(Response::new(Arc::clone(operation).attach(None)))
    }

    async fn reattach_execute(&self, message: Request<ReattachExecuteRequest>) -> Reply<Responses> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let operation = session.operations.lock().get(&message.operation_id).cloned();
        let operation = operation.ok_or_else(|| status(&OPERATION_NOT_FOUND.error("there is no such query"), None))?;
        Ok(Response::new(operation.attach(message.last_response_id.as_deref())))
    }

    async fn release_execute(&self, message: Request<ReleaseExecuteRequest>) -> Reply<ReleaseExecuteResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let mut operations = session.operations.lock();
        if let Some(release_execute_request::Release::ReleaseUntil(until)) = message.release {
            if let Some(operation) = operations.get(&message.operation_id) {
                operation.release_until(&until.response_id);
            }
        } else if let Some(operation) = operations.remove(&message.operation_id) {
            operation.cancel();
        }
        Ok(Response::new(stamped!(ReleaseExecuteResponse { operation_id: Some(message.operation_id) } for session)))
    }

    async fn interrupt(&self, message: Request<InterruptRequest>) -> Reply<InterruptResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let mut interrupted = Vec::new();
        for (id, operation) in session.operations.lock().iter().filter(|(_, operation)| operation.is_running()) {
            let is_meant = match &message.interrupt {
                Some(interrupt_request::Interrupt::OperationId(meant)) => meant == id,
                Some(interrupt_request::Interrupt::OperationTag(tag)) => operation.tags.contains(tag),
                None => true,
            };
            if is_meant {
                operation.cancel();
                interrupted.push(id.clone());
            }
        }
        Ok(Response::new(stamped!(InterruptResponse { interrupted_ids: interrupted } for session)))
    }

    async fn analyze_plan(&self, message: Request<AnalyzePlanRequest>) -> Reply<AnalyzePlanResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let request = request::Request::new(Arc::clone(&session));
        let outcome = async { actions::analyze(&request, given(&message.analyze)?).await }.await;
        let result = outcome.map_err(|error| request.report(error))?;
        Ok(Response::new(stamped!(AnalyzePlanResponse { result: Some(result) } for session)))
    }

    async fn config(&self, message: Request<ConfigRequest>) -> Reply<ConfigResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let outcome = async { config::answer(&session, given(&given(&message.operation)?.op_type)?).await }.await;
        let answer = outcome.map_err(|error| session.report(error, &[]))?;
        Ok(Response::new(stamped!(ConfigResponse { pairs: answer.pairs, warnings: answer.warnings } for session)))
    }

    async fn fetch_error_details(
        &self,
        message: Request<FetchErrorDetailsRequest>,
    ) -> Reply<FetchErrorDetailsResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let error = session.take_error(&message.error_id);
        let root = error.is_some().then_some(0);
        let errors = Vec::from_iter(error);
        Ok(Response::new(stamped!(FetchErrorDetailsResponse { root_error_idx: root, errors: errors } for session)))
    }

    async fn add_artifacts(&self, messages: Request<Streaming<AddArtifactsRequest>>) -> Reply<AddArtifactsResponse> {
        let mut messages = messages.into_inner();
        let mut next = messages.message().await?;
        let Some(first) = &next else { return Ok(Response::new(AddArtifactsResponse::default())) };
        let session = self.session(&first.session_id, &first.client_observed_server_side_session_id)?;
        let mut delivery = Delivery::default();
        while let Some(message) = next {
            delivery.receive(&message, &session.uploads).map_err(|error| session.report(error, &[]))?;
            next = messages.message().await?;
        }
        let summary = |name| add_artifacts_response::ArtifactSummary { name, is_crc_successful: true };
        let names = delivery.keep(&session).await.map_err(|error| session.report(error, &[]))?;
        let artifacts = names.into_iter().map(summary).collect();
        Ok(Response::new(stamped!(AddArtifactsResponse { artifacts: artifacts } for session)))
    }

    async fn artifact_status(&self, message: Request<ArtifactStatusesRequest>) -> Reply<ArtifactStatusesResponse> {
        let message = message.into_inner();
        let session = self.session(&message.session_id, &message.client_observed_server_side_session_id)?;
        let status = |name: &String| artifact_statuses_response::ArtifactStatus { exists: session.uploads.has(name) };
        let statuses = message.names.iter().map(|name| (name.clone(), status(name))).collect();
        Ok(Response::new(stamped!(ArtifactStatusesResponse { statuses: statuses } for session)))
    }

    async fn release_session(&self, message: Request<ReleaseSessionRequest>) -> Reply<ReleaseSessionResponse> {
        let session_id = message.into_inner().session_id;
        let server_side_session_id =
            self.sessions.close(&session_id).map(|session| session.server_id.clone()).unwrap_or_default();
        Ok(Response::new(ReleaseSessionResponse { session_id, server_side_session_id }))
    }
}

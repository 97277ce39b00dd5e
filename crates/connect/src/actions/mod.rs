//! What a client asks to be run.

mod analyze;
mod catalog;
mod merge;
mod observations;
mod results;
mod show;
mod sql;
mod tables;
mod write;
mod write_to;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use futures::{TryStreamExt, stream};
use unskew_plan::command::{IfExists, Lifetime};
use unskew_plan::{Result, fail};
use unskew_session::parse_name;
use uuid::Uuid;

pub use self::analyze::analyze;
pub use self::results::Results;
use crate::conditions::{INVALID, TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS, given, unsupported};
use crate::proto::command::CommandType;
use crate::proto::execute_plan_response::ResponseType;
use crate::proto::{self, plan::OpType, relation::RelType};
use crate::request::Request;
use crate::translate::plan_id;

pub async fn execute(request: &Request, plan: &proto::Plan, results: &Results) -> Result<()> {
    match given(&plan.op_type)? {
        OpType::Root(relation) => rows(request, relation, results).await?,
        OpType::Command(message) => match given(&message.command_type)? {
            lazy @ (CommandType::CreateDataframeView(_) | CommandType::SqlCommand(_)) => {
                return command(request, lazy, results).await;
            }
            action => command(request, action, results).await?,
        },
        OpType::CompressedOperation(_) => return unsupported("compressed plans"),
    }
    observations::send(request, results).await
}

async fn rows(request: &Request, relation: &proto::Relation, results: &Results) -> Result<()> {
    match given(&relation.rel_type)? {
        RelType::ShowString(message) => {
            let text = StringViewArray::from(vec![show::table(request, message).await?]);
            return results.send_columns(vec![("show_string", Arc::new(text))]).await;
        }
        RelType::HtmlString(message) => {
            let text = StringViewArray::from(vec![show::html(request, message).await?]);
            return results.send_columns(vec![("html_string", Arc::new(text))]).await;
        }
        RelType::Tail(message) => return tail(request, message, results).await,
        RelType::Catalog(message) => {
            if let Some(columns) = catalog::answer(request, given(&message.cat_type)?, plan_id(relation)).await? {
                return results.send_columns(columns).await;
            }
        }
        _ => {}
    }
    let query = request.query(relation).await?;
    results.send(&query.fields(), query.batches()).await?;
    request.record(query.profile()).await;
    Ok(())
}

async fn tail(request: &Request, message: &proto::Tail, results: &Results) -> Result<()> {
    let Ok(wanted) = usize::try_from(message.limit) else {
        return fail!(INVALID, "tail cannot give fewer than 0 rows");
    };
    let query = request.query(given(&message.input)?).await?;
    let mut kept: VecDeque<RecordBatch> = VecDeque::new();
    let mut count = 0;
    let mut batches = query.batches();
    while let Some(batch) = batches.try_next().await? {
        count += batch.num_rows();
        kept.push_back(batch);
        while count > wanted
            && let Some(first) = kept.pop_front()
        {
            let surplus = first.num_rows().min(count - wanted);
            count -= surplus;
            if surplus < first.num_rows() {
                kept.push_front(first.slice(surplus, first.num_rows() - surplus));
            }
        }
    }
    results.send(&query.fields(), stream::iter(kept.into_iter().map(Ok))).await?;
    request.record(query.profile()).await;
    Ok(())
}

async fn command(request: &Request, command: &CommandType, results: &Results) -> Result<()> {
    match command {
        CommandType::SqlCommand(message) => sql::run(request, message, results).await,
        CommandType::WriteOperation(message) => write::write(request, message).await,
        CommandType::CreateDataframeView(message) => create_view(request, message).await,
        CommandType::CheckpointCommand(message) => checkpoint(request, message, results).await,
        CommandType::RemoveCachedRemoteRelationCommand(message) => {
            request.session.checkpoints.lock().remove(&given(&message.relation)?.relation_id);
            Ok(())
        }
        CommandType::WriteOperationV2(message) => write_to::write(request, message).await,
        CommandType::MergeIntoTableCommand(message) => merge::merge(request, message).await,
        CommandType::RegisterFunction(message) => {
            register(request, request.translate(message, |it, message| it.python_function(message)).await?).await
        }
        CommandType::RegisterTableFunction(message) => {
            register(request, request.translate(message, |it, message| it.python_table_function(message)).await?).await
        }
        CommandType::RegisterDataSource(_) => unsupported("Python data sources"),
        CommandType::WriteStreamOperationStart(_)
        | CommandType::StreamingQueryCommand(_)
        | CommandType::StreamingQueryManagerCommand(_)
        | CommandType::StreamingQueryListenerBusCommand(_) => unsupported("streaming"),
        CommandType::GetResourcesCommand(_) | CommandType::CreateResourceProfileCommand(_) => {
            unsupported("resource profiles")
        }
        CommandType::MlCommand(_) => unsupported("ML"),
        CommandType::ExecuteExternalCommand(_) => unsupported("executeCommand"),
        CommandType::PipelineCommand(_) => unsupported("declarative pipelines"),
        CommandType::Extension(_) => unsupported("extensions of Spark Connect"),
    }
}

async fn register(request: &Request, function: unskew_plan::python::Function) -> Result<()> {
    request.session.change(async |engine| engine.register_function(function)).await;
    Ok(())
}

/// The DataFrame is bound now, so it may read the view that it replaces.
async fn create_view(request: &Request, message: &proto::CreateDataFrameViewCommand) -> Result<()> {
    let Ok([name]) = <[String; 1]>::try_from(parse_name(&message.name)?) else {
        return fail!(
            TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS,
            "the temporary view {} cannot be in a database",
            message.name
        );
    };
    let query = request.query(given(&message.input)?).await?;
    let lifetime = if message.is_global { Lifetime::Process } else { Lifetime::Session };
    let if_exists = if message.replace { IfExists::Replace } else { IfExists::Fail };
    request.session.change(async |engine| engine.add_view(&name, query.bound().clone(), lifetime, if_exists)).await
}

/// Also a lazy checkpoint is computed at once.
async fn checkpoint(request: &Request, message: &proto::CheckpointCommand, results: &Results) -> Result<()> {
    let query = request.query(given(&message.relation)?).await?;
    let rows = query.store().await?;
    request.record(query.profile()).await;
    let relation_id = Uuid::new_v4().to_string();
    request.session.checkpoints.lock().insert(relation_id.clone(), rows);
    let relation = Some(proto::CachedRemoteRelation { relation_id });
    results.reply(ResponseType::CheckpointCommandResult(proto::CheckpointCommandResult { relation })).await;
    Ok(())
}

//! What the log and the live page call a request.

use std::sync::Arc;

use unskew_activity::Subject;
use unskew_session::Asked;

use crate::proto::command::CommandType;
use crate::proto::write_operation::SaveType;
use crate::proto::{ExecutePlanRequest, MlCommand, ml_command, plan::OpType, relation::RelType};
use crate::request::Request;

/// `None` for a request that no user made.
pub fn of(request: &Request, message: &ExecutePlanRequest) -> Option<Arc<dyn Subject>> {
    let application = request.application();
    let source = match message.tags.is_empty() {
        true => application.to_owned(),
        false => format!("{application} ({})", message.tags.join(", ")),
    };
    let operation = message.plan.as_ref().and_then(|plan| plan.op_type.as_ref());
    let (action, is_lazy) = match operation {
        Some(OpType::Root(relation)) => (Some(rows_action(relation.rel_type.as_ref())), false),
        Some(OpType::Command(command)) => match &command.command_type {
            Some(CommandType::SqlCommand(_)) => (None, true),
            Some(CommandType::WriteOperation(_) | CommandType::WriteOperationV2(_)) => (Some("write"), false),
            Some(CommandType::MergeIntoTableCommand(_)) => (Some("mergeInto"), false),
            Some(CommandType::CheckpointCommand(_)) => (Some("checkpoint"), false),
            Some(CommandType::CreateDataframeView(_)) => (Some("createTempView"), true),
            // Every client sends this as it exits. It stays refused, because PySpark can hang there on a success.
            Some(CommandType::MlCommand(MlCommand { command: Some(ml_command::Command::CleanCache(_)) })) => {
                return None;
            }
            _ => (Some("command"), true),
        },
        _ => (Some("request"), true),
    };
    let texts = Arc::clone(&request.texts);
    let texts = Box::new(move || texts.lock().clone());
    let destination = operation.and_then(destination).cloned();
    Some(request.engine.subject(Asked { source, action, destination, texts, is_lazy }))
}

fn destination(operation: &OpType) -> Option<&String> {
    let OpType::Command(command) = operation else { return None };
    match command.command_type.as_ref()? {
        CommandType::WriteOperation(write) => match write.save_type.as_ref()? {
            SaveType::Path(path) => Some(path),
            SaveType::Table(table) => Some(&table.table_name),
        },
        CommandType::WriteOperationV2(write) => Some(&write.table_name),
        _ => None,
    }
}

/// The client sends `count`, `first` and `toPandas` as it sends `collect`.
fn rows_action(relation: Option<&RelType>) -> &'static str {
    match relation {
        Some(RelType::ShowString(_) | RelType::HtmlString(_)) => "show",
        Some(RelType::Tail(_)) => "tail",
        Some(RelType::Catalog(_)) => "catalog",
        _ => "collect",
    }
}

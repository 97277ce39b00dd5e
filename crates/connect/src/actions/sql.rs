//! `spark.sql`. A query is only bound. A command runs now, and its rows go back as a relation.

use unskew_plan::command::{IfExists, Lifetime};
use unskew_plan::{Command, Result};
use unskew_session::Query;
use unskew_values::json_schema;

use super::results::{Results, encode, for_client};
use crate::proto::execute_plan_response::{ResponseType, SqlCommandResult};
use crate::proto::{self, relation::RelType};
use crate::request::Request;
use crate::translate::{SqlCommand, Translator};
use crate::types;

pub async fn run(request: &Request, message: &proto::SqlCommand, results: &Results) -> Result<()> {
    let command = request.translate(&relation(message), Translator::sql_command).await?;
    let Some(command) = command else { return Ok(()) };
    unskew_activity::list_current();
    let rows = local_rows(carry_out(request, command).await?).await?;
    let relation = proto::Relation { common: Some(Default::default()), rel_type: Some(RelType::LocalRelation(rows)) };
    results.reply(ResponseType::SqlCommandResult(SqlCommandResult { relation: Some(relation) })).await;
    Ok(())
}

#[allow(deprecated, reason = "Spark 3's client sends the text within the command")]
fn relation(message: &proto::SqlCommand) -> proto::Relation {
    let proto::SqlCommand { input, sql, args, pos_args, named_arguments, pos_arguments } = message.clone();
    let written = proto::Sql { query: sql, args, pos_args, named_arguments, pos_arguments };
    input.unwrap_or(proto::Relation { common: None, rel_type: Some(RelType::Sql(written)) })
}

async fn carry_out(request: &Request, SqlCommand { command, views }: SqlCommand) -> Result<Option<Query>> {
    // A view is bound again whenever it is read, so what its text names must stay.
    let keeps_views = matches!(*command, Command::CreateView(_) | Command::AlterView { .. } | Command::Cache(_));
    for (name, rows) in &views {
        let rows = rows.clone();
        request
            .session
            .change(async |engine| engine.add_view(name, rows, Lifetime::Session, IfExists::Replace))
            .await?;
    }
    let outcome = request.run(*command).await;
    if !keeps_views {
        for (name, _) in views {
            request.run(Command::DropView { name: vec![name], if_exists: true }).await?;
        }
    }
    outcome
}

async fn local_rows(query: Option<Query>) -> Result<proto::LocalRelation> {
    let Some(query) = query else {
        return Ok(proto::LocalRelation { data: None, schema: Some(json_schema::text(&[])) });
    };
    let fields = query.fields();
    let schema = types::client_schema(&fields);
    let batches = query.collect().await?.iter().map(|batch| for_client(batch, &schema)).collect::<Result<Vec<_>>>()?;
    Ok(proto::LocalRelation { data: Some(encode(&schema, &batches)?), schema: Some(json_schema::text(&fields)) })
}

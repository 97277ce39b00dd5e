//! What a client asks to be run.

mod analyze;
mod catalog;
mod show;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use unskew_engine::{Query, Statement};

pub use self::analyze::analyze;
use crate::error::{Failure, Result, given, invalid, unsupported, variant};
use crate::operation::Outbox;
use crate::plan::{Column, Planner, feature};
use crate::proto::command::CommandType;
use crate::proto::execute_plan_response::{ArrowBatch, ResponseType, SqlCommandResult};
use crate::proto::{self, plan::OpType, relation::RelType};
use crate::session::Session;
use crate::types;

const MESSAGE_BYTES: usize = 4 << 20;

pub async fn execute(session: &Session, plan: &proto::Plan, outbox: &Outbox) -> Result<()> {
    let mut planner = Planner::new(session, true).await;
    match given(&plan.op_type)? {
        OpType::Root(relation) => match &relation.rel_type {
            Some(RelType::ShowString(request)) => {
                let text = show::table(&mut planner, request).await?;
                send_batch(
                    outbox,
                    RecordBatch::try_from_iter([("show_string", Arc::new(StringArray::from(vec![text])) as ArrayRef)])?,
                )
                .await
            }
            Some(RelType::Catalog(request)) => send_batch(outbox, catalog::answer(session, request).await?).await,
            _ => {
                let mut frame = planner.frame(relation).await?;
                // `isEmpty` asks for rows without columns, which a SELECT cannot give.
                let wanted: Vec<usize> = (0..frame.shown().count()).collect();
                if wanted.is_empty() {
                    let one = Column::computed("one".to_owned(), "1".to_owned());
                    frame = planner.select(vec![one], &format!("FROM {}", frame.view)).await?;
                }
                let query = planner.query(&frame, "").await?;
                let rows = query.rows().map(|batch| Ok(batch.map_err(Failure::of_running)?.project(&wanted)?));
                send(outbox, &query.schema().project(&wanted)?, rows).await?;
                planner.record(&query).await;
                Ok(())
            }
        },
        OpType::Command(command) => match given(&command.command_type)? {
            CommandType::WriteOperation(request) => write::write(&mut planner, request).await,
            CommandType::SqlCommand(request) => sql(session, given(&request.input)?, outbox).await,
            CommandType::CreateDataframeView(view) if view.is_global => unsupported("global temporary views"),
            CommandType::CreateDataframeView(view) => {
                let frame = planner.frame(given(&view.input)?).await?;
                let rows = planner.finished(&frame, "").await?;
                session.pinned.lock().append(&mut planner.caches_read);
                Ok(session.engine.lock().await.add_view(view.name.trim_matches('`'), rows, view.replace)?)
            }
            other => unsupported(feature(&variant(other))),
        },
        OpType::CompressedOperation(_) => unsupported("compressed plans"),
    }
}

/// A query is only checked, and comes again with each action. A command runs now, and its rows go back as a relation.
async fn sql(session: &Session, relation: &proto::Relation, outbox: &Outbox) -> Result<()> {
    let mut planner = Planner::new(session, true).await;
    let Ok([statement]) = <[Statement; 1]>::try_from(Statement::parse(&planner.bound_sql(relation).await?)?) else {
        return invalid("syntax error: spark.sql takes one statement");
    };
    if statement.is_query() {
        let frame = planner.frame(relation).await?;
        return planner.query(&frame, "").await.map(drop);
    }
    let query = {
        let mut engine = session.engine.lock().await;
        engine.forget_files();
        engine.execute(statement).await?
    };
    let batch = match query {
        Some(query) => collect(&query).await?,
        None => RecordBatch::new_empty(Arc::new(Schema::new(vec![Field::new("result", DataType::Utf8, true)]))),
    };
    let rows = RelType::LocalRelation(proto::LocalRelation { data: Some(encode(&batch)?.into()), schema: None });
    let relation = Some(proto::Relation { common: Some(Default::default()), rel_type: Some(rows) });
    outbox.reply(ResponseType::SqlCommandResult(SqlCommandResult { relation })).await;
    Ok(())
}

/// A small result, in the layout that clients read.
async fn collect(query: &Query) -> Result<RecordBatch> {
    let batches: Vec<_> = query.rows().try_collect().await.map_err(Failure::of_running)?;
    converted(&arrow::compute::concat_batches(&query.schema(), &batches)?, &plain(&query.schema()))
}

fn plain(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), types::plain(field.data_type()), true))
            .collect::<Vec<_>>(),
    ))
}

/// A value that does not fit is an error.
pub fn converted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    let length = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.collect::<std::result::Result<_, _>>()?, &length)?)
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

async fn send_batch(outbox: &Outbox, batch: RecordBatch) -> Result<()> {
    send(outbox, &batch.schema(), stream::iter([Ok(batch)])).await
}

async fn send(
    outbox: &Outbox,
    schema: &Schema,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
) -> Result<()> {
    let described = types::to_proto(&DataType::Struct(schema.fields().clone()))?;
    outbox.send(proto::ExecutePlanResponse { schema: Some(described), ..Default::default() }).await;
    let (schema, mut has_sent) = (plain(schema), false);
    let message = |batch: &RecordBatch| -> Result<_> {
        Ok(ResponseType::ArrowBatch(ArrowBatch {
            row_count: batch.num_rows() as i64,
            data: encode(batch)?.into(),
            ..Default::default()
        }))
    };
    while let Some(batch) = batches.try_next().await? {
        let batch = converted(&batch, &schema)?;
        let step = batch.num_rows().div_ceil(batch.get_array_memory_size().div_ceil(MESSAGE_BYTES).max(1)).max(1);
        for start in (0..batch.num_rows()).step_by(step) {
            outbox.reply(message(&batch.slice(start, step.min(batch.num_rows() - start)))?).await;
            has_sent = true;
        }
    }
    // The client needs at least one batch.
    if !has_sent {
        outbox.reply(message(&RecordBatch::new_empty(schema))?).await;
    }
    Ok(())
}

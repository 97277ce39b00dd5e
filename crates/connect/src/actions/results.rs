//! Rows on their way to the client: a schema, and then Arrow streams of a few megabytes each.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use unskew_plan::{Field, Result};
use unskew_values::{conform, fields_of};

use crate::operation::Outbox;
use crate::proto::execute_plan_request::{RequestOption, request_option};
use crate::proto::execute_plan_response::{ArrowBatch, ResponseType};
use crate::{proto, types};

const MESSAGE_BYTES: usize = 4 << 20;

/// A small result that the server makes up itself.
pub type Columns = Vec<(&'static str, ArrayRef)>;

pub struct Results {
    outbox: Outbox,
    /// Whether the client can put together a row that is larger than one message.
    takes_chunks: bool,
}

impl Results {
    pub fn new(outbox: Outbox, options: &[RequestOption]) -> Self {
        let allows_chunks = |option: &RequestOption| match &option.request_option {
            Some(request_option::RequestOption::ResultChunkingOptions(chunking)) => chunking.allow_arrow_batch_chunking,
            _ => false,
        };
        Self { outbox, takes_chunks: options.iter().any(allows_chunks) }
    }

    pub async fn reply(&self, reply: ResponseType) {
        self.outbox.reply(reply).await;
    }

    pub async fn send_metrics(&self, observed_metrics: Vec<proto::execute_plan_response::ObservedMetrics>) {
        self.outbox.send(proto::ExecutePlanResponse { observed_metrics, ..Default::default() }).await;
    }

    pub async fn send_columns(&self, columns: Columns) -> Result<()> {
        if columns.is_empty() {
            return self.send(&[], stream::empty()).await;
        }
        let batch = RecordBatch::try_from_iter(columns)?;
        self.send(&fields_of(&batch.schema())?, stream::iter([Ok(batch)])).await
    }

    pub async fn send(
        &self,
        fields: &[Field],
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<()> {
        let described = Some(types::schema_to_proto(fields));
        self.outbox.send(proto::ExecutePlanResponse { schema: described, ..Default::default() }).await;
        let schema = types::client_schema(fields);
        let mut has_sent = false;
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                self.send_batch(for_client(&batch, &schema)?).await?;
                has_sent = true;
            }
        }
        // The client needs at least one batch.
        if !has_sent {
            self.send_batch(RecordBatch::new_empty(schema)).await?;
        }
        Ok(())
    }

    /// Rows differ in size, so a part that turns out too large is cut again.
    async fn send_batch(&self, batch: RecordBatch) -> Result<()> {
        let mut pending = vec![batch];
        while let Some(batch) = pending.pop() {
            let data = encode(&batch.schema(), std::slice::from_ref(&batch))?;
            let rows = batch.num_rows();
            if data.len() <= 2 * MESSAGE_BYTES || rows <= 1 {
                self.send_encoded(data, rows).await;
                continue;
            }
            let step = rows.div_ceil(data.len().div_ceil(MESSAGE_BYTES));
            pending.extend((0..rows).step_by(step).rev().map(|start| batch.slice(start, step.min(rows - start))));
        }
        Ok(())
    }

    async fn send_encoded(&self, data: Bytes, rows: usize) {
        let size = if self.takes_chunks { 2 * MESSAGE_BYTES } else { data.len() };
        let chunks = data.chunks(size);
        let count = chunks.len() as i64;
        for (index, chunk) in (0..).zip(chunks) {
            let message = ArrowBatch {
                row_count: rows as i64,
                data: data.slice_ref(chunk),
                start_offset: None,
                chunk_index: Some(index),
                num_chunks_in_batch: Some(count),
            };
            self.reply(ResponseType::ArrowBatch(message)).await;
        }
    }
}

pub fn for_client(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| conform(column, field.data_type()));
    let length = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &length)?)
}

pub fn encode(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Bytes> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    for batch in batches {
        writer.write(batch)?;
    }
    Ok(writer.into_inner()?.into())
}

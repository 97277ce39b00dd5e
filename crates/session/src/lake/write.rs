//! Runs a write of rows to a table with a log, and commits it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::{self as plan, Result};
use unskew_tables::lake::{Read, Removal, Transaction};
use unskew_tables::{Format, Writers};

use crate::executor::Run;
use crate::query::Query;
use crate::session::Session;

/// The rows that make way for the new ones.
pub enum Replaces {
    Nothing,
    All,
    /// Those of the partitions that get new ones.
    Written,
    Where(plan::Expr),
}

impl Session {
    /// `rows` has the columns of the transaction's table. `query` keeps the profile.
    pub(super) async fn write_rows(
        &self,
        query: &Query,
        mut transaction: Transaction,
        rows: Bound,
        replaces: Replaces,
    ) -> Result<()> {
        let table = Arc::clone(&transaction.table);
        let is_append = matches!(replaces, Replaces::Nothing);
        if !is_append || table.version.address.format() == Format::Delta {
            note_reads(&mut transaction, &rows);
        }
        let partition_by: Vec<_> = table.definition().partition_by.iter().map(|field| &field.column).collect();
        let mode = if is_append { "Append" } else { "Overwrite" };
        transaction
            .operation
            .parameters
            .extend([("mode", mode.to_owned()), ("partitionBy", serde_json::json!(partition_by).to_string())]);
        let removal = match replaces {
            Replaces::Nothing => Removal::Nothing,
            Replaces::All => Removal::All,
            Replaces::Written => Removal::Written,
            Replaces::Where(condition) => return self.replace_where(query, transaction, rows, condition).await,
        };
        let rows = self.checked(table.definition(), rows).await?;
        let written = query.in_one_run(async |run| self.stage_rows(&run, &transaction, &rows, false).await).await?;
        self.commit(transaction, written, removal).await
    }

    pub(super) async fn stage_rows(
        &self,
        run: &Run,
        transaction: &Transaction,
        rows: &Bound,
        is_grouped: bool,
    ) -> Result<Vec<RecordBatch>> {
        let rows = self.with_partitions(&transaction.table, rows)?;
        let mut writers: Writers = transaction.writers(rows.fields());
        writers.is_grouped = is_grouped;
        run.stage_files(&rows, &writers).await
    }

    pub(super) async fn commit(
        &self,
        transaction: Transaction,
        written: Vec<RecordBatch>,
        removal: Removal,
    ) -> Result<()> {
        transaction.commit(self.state(), written, removal).await.map_err(error_of)
    }
}

/// Rows that come from the table itself must still be right when they are committed.
pub fn note_reads(transaction: &mut Transaction, rows: &Bound) {
    let read = crate::columns::file_tables(rows).into_iter().filter_map(|files| files.lake());
    let own = read.filter(|table| !table.is_pinned() && table.version.root == transaction.table.version.root);
    transaction.reads.extend(own.map(|table| Read { table, filters: Vec::new() }).collect::<Vec<_>>());
}

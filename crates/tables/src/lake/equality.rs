//! Iceberg's equality deletes, as anti joins that the driver divides like any other.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, ScalarValue};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_expr::expressions::{Column, binary, col, is_null};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::LakeTable;
use super::scan::Chosen;
use super::version::{EqualityDeletes, Partition};

type Plan = Arc<dyn ExecutionPlan>;

const SEQUENCE: &str = "_metadata/sequence";
/// A number for each partition. It is NULL for deletes that concern them all.
const PARTITION: &str = "_metadata/partition";

impl LakeTable {
    pub(super) async fn scan_without_equal_rows(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
        mut files: Vec<Chosen<'_>>,
    ) -> Result<Plan> {
        // For each partition, its number and its oldest file.
        let mut partitions: HashMap<&Partition, (i64, i64)> = HashMap::new();
        for chosen in files.iter_mut().filter(|_| !self.version.equality_deletes.is_empty()) {
            let next = partitions.len() as i64;
            let (number, oldest) = partitions.entry(&chosen.file.partition).or_insert((next, i64::MAX));
            *oldest = chosen.file.sequence.min(*oldest);
            chosen.labels.extend([(SEQUENCE, chosen.file.sequence.into()), (PARTITION, (*number).into())]);
        }
        let oldest = partitions.values().map(|(_, oldest)| *oldest).min().unwrap_or(i64::MAX);
        let mut by_columns: Vec<(&[String], Vec<Chosen>)> = Vec::new();
        for EqualityDeletes { file, columns } in self.version.equality_deletes.iter() {
            let (number, oldest) = match partitions.get(&*file.partition) {
                _ if file.partition.values.is_empty() => (None, oldest),
                Some((number, oldest)) => (Some(*number), *oldest),
                None => continue,
            };
            if file.sequence > oldest {
                let labels = vec![(SEQUENCE, file.sequence.into()), (PARTITION, ScalarValue::Int64(number))];
                let chosen = Chosen { file, deleted: Default::default(), labels };
                match by_columns.iter_mut().find(|(known, _)| known == columns) {
                    Some((_, group)) => group.push(chosen),
                    None => by_columns.push((columns, vec![chosen])),
                }
            }
        }
        if by_columns.is_empty() {
            return Ok(Arc::new(self.scan_data(state, schema, filters, files).await?));
        }

        let own = self.schema();
        let fields_of =
            |names: &[String]| own.fields().iter().filter(|field| names.contains(field.name())).cloned().collect_vec();
        let compared = by_columns.iter().flat_map(|(columns, _)| fields_of(columns));
        let wider = schema.fields().iter().cloned().chain(compared).unique_by(|field| field.name().clone());
        let mut rows: Plan = Arc::new(self.scan_data(state, with_labels(wider), filters, files).await?);
        for (columns, files) in by_columns {
            let reader =
                self.reader(with_labels(fields_of(columns).into_iter()), Arc::new(Schema::new(fields_of(columns))));
            rows = anti_join(rows, Arc::new(self.scan_files(reader, files).await?), columns)?;
        }
        let wanted = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(position, field)| (Arc::new(Column::new(field.name(), position)) as _, field.name().clone()));
        Ok(Arc::new(ProjectionExec::try_new(wanted.collect_vec(), rows)?))
    }
}

fn label(name: &str) -> FieldRef {
    Arc::new(Field::new(name, DataType::Int64, true))
}

fn with_labels(fields: impl Iterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(fields.chain([SEQUENCE, PARTITION].map(label)).collect_vec()))
}

/// The rows that no later delete of their partition equals.
fn anti_join(rows: Plan, deletes: Plan, columns: &[String]) -> Result<Plan> {
    let keys = columns
        .iter()
        .map(|name| Ok((col(name, &deletes.schema())?, col(name, &rows.schema())?)))
        .collect::<Result<_>>()?;
    let mut sources = Vec::new();
    for (side, plan) in [(JoinSide::Left, &deletes), (JoinSide::Right, &rows)] {
        for name in [SEQUENCE, PARTITION] {
            sources.push(ColumnIndex { side, index: plan.schema().index_of(name)? });
        }
    }
    let names = ["deleted_at", "deleted_in", "written_at", "written_in"];
    let schema = Schema::new(names.map(label).to_vec());
    let compare = |left, operator, right| binary(col(left, &schema)?, operator, col(right, &schema)?, &schema);
    let is_near = binary(
        is_null(col("deleted_in", &schema)?)?,
        Operator::Or,
        compare("deleted_in", Operator::Eq, "written_in")?,
        &schema,
    )?;
    let test = binary(compare("written_at", Operator::Lt, "deleted_at")?, Operator::And, is_near, &schema)?;
    let filter = Some(JoinFilter::new(test, sources, Arc::new(schema)));
    let join = HashJoinExec::try_new(
        deletes,
        rows,
        keys,
        filter,
        &JoinType::RightAnti,
        None,
        PartitionMode::CollectLeft,
        NullEquality::NullEqualsNull,
        false,
    );
    Ok(Arc::new(join?))
}

//! Where one file has the columns that a query asks for.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::schema::types::SchemaDescriptor;
use itertools::Itertools;
use unskew_stores::about;

use super::conversion::{Conversion, position};
use super::layout::Layout;
use super::shape::{Found, Names, Shape};

pub struct Projection {
    pub layout: Arc<Layout>,
    pub columns: SchemaRef,
    /// For each of `columns`, its position in the layout. A column that the file lacks is NULL.
    pub sources: Vec<Option<(usize, Conversion)>>,
    /// The positions that are decoded, in the file's order.
    decoded: Vec<usize>,
    /// Those of their leaves that are needed.
    pub leaves: Vec<usize>,
}

impl Projection {
    pub fn new(layout: &Arc<Layout>, columns: &SchemaRef) -> Result<Self> {
        let mut sources = Vec::new();
        let mut leaves = Vec::new();
        for field in columns.fields() {
            let Some(at) = position(&layout.names, field.name(), field.name())? else {
                sources.push(None);
                continue;
            };
            let column = &layout.columns[at];
            if layout.is_case_sensitive {
                check_spelling(layout.stored.field(at).name(), &column.shape, field)?;
            }
            let mut is_kept = Vec::new();
            let shape = column.shape.narrowed(field.data_type(), &mut is_kept);
            leaves.extend(column.leaves.clone().filter(|leaf| is_kept[leaf - column.leaves.start]));
            sources.push(Some((at, Conversion::new(&shape, field.data_type(), field.name())?)));
        }
        let decoded = sources.iter().flatten().map(|(at, _)| *at).sorted().dedup().collect();
        Ok(Self { layout: Arc::clone(layout), columns: Arc::clone(columns), sources, decoded, leaves })
    }

    /// Whether the footer alone gives the rows.
    pub fn is_empty(&self) -> bool {
        self.decoded.is_empty()
    }

    pub fn mask(&self, schema: &SchemaDescriptor) -> ProjectionMask {
        ProjectionMask::leaves(schema, self.leaves.iter().copied())
    }

    /// Gives the values of a column that the file has the type that was asked for.
    pub fn convert(&self, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let Some((_, conversion)) = &self.sources[column] else { return internal_err!("a missing column was decoded") };
        let name = self.columns.field(column).name();
        conversion.apply(values).map_err(|error| about(format!("column {name}"), error.message()))
    }

    /// Turns what was decoded under the mask into the columns that were asked for.
    pub fn apply(&self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let column = |column: usize| match &self.sources[column] {
            Some((at, _)) => self.convert(column, decoded.column(self.decoded.partition_point(|other| other < at))),
            None => Ok(new_null_array(self.columns.field(column).data_type(), rows)),
        };
        let columns = (0..self.sources.len()).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.columns), columns, &options)?)
    }
}

/// Names are matched in any letter case, where a Spark that minds the case would find no column and give NULL.
fn check_spelling(stored: &str, shape: &Shape, wanted: &Field) -> Result<()> {
    if stored != wanted.name() {
        let setting = "spark.sql.caseSensitive=true";
        return exec_err!("the column {} is spelt {stored} here, which is not supported with {setting}", wanted.name());
    }
    check_members(shape, wanted.data_type())
}

fn check_members(shape: &Shape, wanted: &DataType) -> Result<()> {
    match (shape, wanted) {
        (Shape::Struct(parts), DataType::Struct(members)) => {
            let names = Names::new(parts.iter().map(|(name, _)| name));
            members.iter().try_for_each(|member| match names.find(member.name()) {
                Found::At(at) => check_spelling(&parts[at].0, &parts[at].1, member),
                Found::Missing | Found::Ambiguous => Ok(()),
            })
        }
        (Shape::List(item), DataType::List(field)) => check_members(item, field.data_type()),
        (Shape::Map(key, value), DataType::Map(entries, _)) if let DataType::Struct(pair) = entries.data_type() => {
            check_members(key, pair[0].data_type()).and_then(|()| check_members(value, pair[1].data_type()))
        }
        _ => Ok(()),
    }
}

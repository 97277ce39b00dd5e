//! Finds the row groups and pages in which no row can pass a filter, from their statistics and Bloom filters.
//!
//! Statistics leave NaN out, although it is the greatest value: 1, 2 and NaN have the bounds 1 and 2, and yet a row passes
//! `x > 100`. So bounds are used only for a condition that NaN fails, such as `x BETWEEN 100 AND 200`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::datasource::physical_plan::parquet::BloomFilterStatistics;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::{SortOrder, Type as Physical};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder, PruningStatistics};
use itertools::Itertools;

use super::conversion::{Conversion, LeafConversion};
use super::projection::Projection;

pub struct Pruner {
    columns: SchemaRef,
    conditions: Vec<Condition>,
}

/// All that a filter asks of one column, or all that it asks of several at once.
struct Condition {
    /// Positions among the pruner's columns.
    columns: Vec<usize>,
    predicate: Arc<PruningPredicate>,
}

/// A column that is one leaf of a file.
struct Source<'a> {
    leaf: usize,
    statistics: StatisticsConverter<'a>,
    conversion: &'a LeafConversion,
}

impl Pruner {
    /// `None` if statistics can say nothing about the filter.
    pub fn new(filter: &PhysicalExprRef, columns: &SchemaRef) -> Option<Self> {
        let positions =
            |term: &PhysicalExprRef| collect_columns(term).iter().map(|column| column.index()).collect_vec();
        let mut terms: BTreeMap<Option<usize>, Vec<PhysicalExprRef>> = BTreeMap::new();
        for term in split_conjunction(filter) {
            terms.entry(positions(term).into_iter().exactly_one().ok()).or_default().push(Arc::clone(term));
        }
        let mut conditions = Vec::new();
        for (only_column, terms) in terms {
            let condition = conjunction(terms);
            let is_floating = |column: &usize| columns.field(*column).data_type().is_floating();
            if only_column.filter(is_floating).is_some() && nan_passes(&condition, columns).unwrap_or(true) {
                continue;
            }
            let used = positions(&condition);
            let predicate = PruningPredicateBuilder::new().with_file_schema(Arc::clone(columns)).build(condition);
            if let Some(predicate) = predicate {
                conditions.push(Condition { columns: used, predicate });
            }
        }
        (!conditions.is_empty()).then(|| Self { columns: Arc::clone(columns), conditions })
    }

    /// For each row group, whether it may hold a row that passes.
    pub fn row_groups(&self, projection: &Projection, metadata: &ParquetMetaData) -> Vec<bool> {
        let groups = metadata.row_groups();
        let rows: ArrayRef = Arc::new(groups.iter().map(|group| group.num_rows() as u64).collect::<UInt64Array>());
        self.stretches(&rows, |column| match projection.sources[column] {
            None => Known { nulls: Some(Arc::clone(&rows)), ..Known::default() },
            Some(_) => source(projection, column, metadata)
                .and_then(|source| source.row_groups(metadata).ok())
                .unwrap_or_default(),
        })
    }

    /// The positions of the columns that statistics are wanted of.
    pub fn columns(&self) -> Vec<usize> {
        self.conditions.iter().flat_map(|condition| condition.columns.iter().copied()).unique().collect()
    }

    /// For each of some row groups or files, which have so many `rows`, whether it may hold a row that passes.
    pub fn stretches(&self, rows: &ArrayRef, known_of: impl Fn(usize) -> Known) -> Vec<bool> {
        let mut kept = vec![true; rows.len()];
        for condition in &self.conditions {
            let mut stretches = Stretches { rows: Arc::clone(rows), columns: Vec::new() };
            for column in &condition.columns {
                let field = self.columns.field(*column);
                let mut known = known_of(*column);
                // Whether a NaN passes depends on the other columns.
                if field.data_type().is_floating() && condition.columns.len() > 1 {
                    known.greatest = None;
                }
                stretches.columns.push((field.name(), known));
            }
            for (is_kept, may_pass) in kept.iter_mut().zip(condition.predicate.prune(&stretches).unwrap_or_default()) {
                *is_kept &= may_pass;
            }
        }
        kept
    }

    /// The rows of a row group that lie in pages which may hold a row that passes. `metadata` has the page index.
    pub fn pages(&self, projection: &Projection, metadata: &ParquetMetaData, group: usize) -> RowSelection {
        let rows = metadata.row_group(group).num_rows() as usize;
        let selection = |condition: &Condition| {
            let [column] = condition.columns[..] else { return None };
            let (edges, known) = source(projection, column, metadata)?.pages(metadata, group)?;
            let pages = edges.into_iter().tuple_windows().map(|(start, end)| start..end).collect_vec();
            let stretches = Stretches {
                rows: Arc::new(pages.iter().map(|page| page.len() as u64).collect::<UInt64Array>()),
                columns: vec![(self.columns.field(column).name(), known)],
            };
            let kept = pages.into_iter().zip(condition.predicate.prune(&stretches).ok()?).filter(|(_, kept)| *kept);
            Some(RowSelection::from_consecutive_ranges(kept.map(|(page, _)| page), rows))
        };
        let all = RowSelection::from_consecutive_ranges(std::iter::once(0..rows), rows);
        self.conditions.iter().filter_map(selection).fold(all, |a, b| a.intersection(&b))
    }

    /// The columns whose Bloom filters could help, by name and leaf. A filter hashes the stored bytes, so it says nothing
    /// of a column that is converted, nor of 0.0 and NaN, which have several encodings.
    pub fn bloom_columns(&self, projection: &Projection) -> Vec<(String, usize)> {
        let compared = self.conditions.iter().flat_map(|condition| condition.predicate.literal_columns()).unique();
        let with_leaf = |name: String| {
            let (column, field) = self.columns.column_with_name(&name)?;
            let (at, Conversion::Leaf(_)) = projection.sources[column].as_ref()? else { return None };
            let stored = projection.layout.stored.field(*at).data_type();
            let is_usable = stored == field.data_type() && !stored.is_floating() && *stored != DataType::Boolean;
            is_usable.then(|| (name, projection.layout.columns[*at].leaves.start))
        };
        compared.filter_map(with_leaf).collect()
    }

    pub fn may_pass(&self, filters: &BloomFilterStatistics) -> bool {
        self.conditions.iter().all(|condition| condition.predicate.prune(filters).map_or(true, |kept| kept[0]))
    }
}

fn nan_passes(condition: &PhysicalExprRef, columns: &SchemaRef) -> Result<bool> {
    let value = |field: &FieldRef| match field.data_type() {
        floating if floating.is_floating() => cast(&Float64Array::from(vec![f64::NAN]), floating),
        other => Ok(new_null_array(other, 1)),
    };
    let row = RecordBatch::try_new(Arc::clone(columns), columns.fields().iter().map(value).try_collect()?)?;
    let passes = condition.evaluate(&row)?.into_array(1)?;
    Ok(passes.as_boolean_opt().is_none_or(|passes| passes.true_count() > 0))
}

fn source<'a>(projection: &'a Projection, column: usize, metadata: &'a ParquetMetaData) -> Option<Source<'a>> {
    let (at, Conversion::Leaf(conversion)) = projection.sources[column].as_ref()? else { return None };
    let leaf = projection.layout.columns[*at].leaves.start;
    let schema = metadata.file_metadata().schema_descr();
    // The values of an INT96 have no defined order.
    if schema.column(leaf).physical_type() == Physical::INT96 {
        return None;
    }
    let statistics = StatisticsConverter::from_column_index(leaf, projection.layout.stored.field(*at), schema).ok()?;
    Some(Source { leaf, statistics: statistics.with_missing_null_counts_as_zero(false), conversion })
}

impl Source<'_> {
    fn row_groups(&self, metadata: &ParquetMetaData) -> Result<Known> {
        let groups = metadata.row_groups();
        let is_unusable: BooleanArray =
            groups.iter().map(|group| Some(is_misordered(group.column(self.leaf)))).collect();
        let least = nullif(&self.statistics.row_group_mins(groups)?, &is_unusable)?;
        let greatest = nullif(&self.statistics.row_group_maxes(groups)?, &is_unusable)?;
        self.known(&least, &greatest, self.statistics.row_group_null_counts(groups)?)
    }

    /// The rows at which a row group's pages begin and end, and what is known of each page.
    fn pages(&self, metadata: &ParquetMetaData, group: usize) -> Option<(Vec<usize>, Known)> {
        let (values, offsets) = metadata.column_index().zip(metadata.offset_index())?;
        let pages = offsets.get(group)?.get(self.leaf)?.page_locations();
        let starts = pages.iter().map(|page| page.first_row_index as usize);
        let edges = starts.chain([metadata.row_group(group).num_rows() as usize]).collect_vec();
        if edges[0] != 0 || !edges.is_sorted() {
            return None;
        }
        let least = self.statistics.data_page_mins(values, offsets, [&group]).ok()?;
        let greatest = self.statistics.data_page_maxes(values, offsets, [&group]).ok()?;
        let nulls = self.statistics.data_page_null_counts(values, offsets, [&group]).ok()?;
        Some((edges, self.known(&least, &greatest, nulls).ok()?))
    }

    fn known(&self, least: &ArrayRef, greatest: &ArrayRef, nulls: UInt64Array) -> Result<Known> {
        let [least, greatest] = self.conversion.bounds(least, greatest)?;
        Ok(Known { least: Some(least), greatest: Some(greatest), nulls: Some(Arc::new(nulls)) })
    }
}

/// Early writers compared everything as signed numbers or bytes, so that `é` came before `a`.
fn is_misordered(chunk: &ColumnChunkMetaData) -> bool {
    let is_bytes = matches!(chunk.column_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
    chunk.statistics().is_some_and(|statistics| statistics.is_min_max_deprecated())
        && (is_bytes || chunk.column_descr().sort_order() != SortOrder::SIGNED)
}

/// The statistics of some row groups or pages.
struct Stretches<'a> {
    rows: ArrayRef,
    columns: Vec<(&'a String, Known)>,
}

/// One value for each stretch.
#[derive(Clone, Default)]
pub struct Known {
    pub least: Option<ArrayRef>,
    pub greatest: Option<ArrayRef>,
    pub nulls: Option<ArrayRef>,
}

impl Stretches<'_> {
    fn of(&self, column: &Column) -> Option<&Known> {
        self.columns.iter().find(|(name, _)| **name == column.name).map(|(_, known)| known)
    }
}

impl PruningStatistics for Stretches<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of(column)?.least.clone()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.of(column)?.greatest.clone()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        self.of(column)?.nulls.clone()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::clone(&self.rows))
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

//! Our own aggregators. Each is written once, as a [`Fold`], which serves one group, many groups and window frames.

pub mod bitmap;
pub mod cardinality;
pub mod choice;
pub mod histogram;
pub mod moments;
pub mod percentile;
pub mod product;
pub mod quantiles;
pub mod sketch;
pub mod sum;
pub mod tally;
pub mod top;
pub mod vector;

mod accumulator;
mod aggregator;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field};
use datafusion_common::{Result, ScalarValue, resources_err};

pub use self::aggregator::aggregator;

/// What a call of an aggregator was planned with.
#[derive(Clone)]
pub struct Arguments {
    pub types: Vec<DataType>,
    /// The value of each argument that is a literal.
    pub constants: Vec<Option<ScalarValue>>,
}

/// Keeps a state for each group. Partial states travel as columns, and are merged in the order of their rows.
pub trait Fold: Debug + Send + Sync + Sized + 'static {
    /// Which of the aggregators that share this state it is.
    type Kind: Copy + Debug + Eq + std::hash::Hash + Send + Sync;
    type State: Debug + Default + Send + Sync;

    fn result_type(kind: Self::Kind, arguments: &[DataType]) -> DataType;
    fn state_types(kind: Self::Kind, arguments: &[DataType]) -> Vec<DataType>;
    fn new(kind: Self::Kind, arguments: &Arguments) -> Result<Self>;

    fn update(&mut self, rows: &mut Rows<Self::State>, values: &[ArrayRef]) -> Result<()>;
    fn merge(&mut self, rows: &mut Rows<Self::State>, states: &[ArrayRef]) -> Result<()>;
    fn export(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>>;
    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;

    /// The memory that a state holds beyond its own size.
    fn heap_size(_state: &Self::State) -> usize {
        0
    }
}

/// A batch's rows, each with its group's state.
pub struct Rows<'a, S> {
    states: &'a mut [S],
    /// Without these, all rows belong to the first state.
    groups: Option<&'a [usize]>,
    count: usize,
    /// The rows that pass the call's filter.
    chosen: Option<BooleanBuffer>,
    /// A fold adds the bytes that it allocates, and subtracts those that it frees.
    pub heap_growth: isize,
}

impl<S> Rows<'_, S> {
    /// Visits the rows in order, but for those that are NULL in one of these columns.
    #[inline]
    pub fn each(&mut self, required: &[ArrayRef], mut visit: impl FnMut(&mut S, usize)) {
        let mut valid = self.chosen.clone().map(NullBuffer::new);
        for column in required {
            valid = NullBuffer::union(valid.as_ref(), column.logical_nulls().as_ref());
        }
        match (self.groups, valid.filter(|valid| valid.null_count() > 0)) {
            (Some(groups), None) => {
                groups.iter().enumerate().for_each(|(row, group)| visit(&mut self.states[*group], row))
            }
            (Some(groups), Some(valid)) => {
                valid.valid_indices().for_each(|row| visit(&mut self.states[groups[row]], row))
            }
            (None, None) => {
                let state = &mut self.states[0];
                (0..self.count).for_each(|row| visit(state, row));
            }
            (None, Some(valid)) => {
                let state = &mut self.states[0];
                valid.valid_indices().for_each(|row| visit(state, row));
            }
        }
    }

    /// As [`each`](Self::each), and notes by how much each visit changes the memory that its state holds.
    #[inline]
    pub fn each_growing(
        &mut self,
        required: &[ArrayRef],
        heap_size: impl Fn(&S) -> usize,
        mut visit: impl FnMut(&mut S, usize),
    ) {
        let mut growth = 0;
        self.each(required, |state, row| {
            let before = heap_size(state);
            visit(state, row);
            growth += heap_size(state) as isize - before as isize;
        });
        self.heap_growth += growth;
    }
}

/// One row of a column of lists of numbers.
fn items<T: ArrowPrimitiveType>(lists: &ArrayRef, row: usize) -> &[T::Native] {
    let lists = lists.as_list::<i32>();
    let bounds = lists.value_offsets();
    &lists.values().as_primitive::<T>().values()[bounds[row] as usize..bounds[row + 1] as usize]
}

fn list_offsets(lengths: impl Iterator<Item = usize> + Clone) -> Result<OffsetBuffer<i32>> {
    if lengths.clone().sum::<usize>() > i32::MAX as usize {
        return resources_err!("an aggregate holds more than {} values", i32::MAX);
    }
    Ok(OffsetBuffer::from_lengths(lengths))
}

fn list(offsets: OffsetBuffer<i32>, items: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
}

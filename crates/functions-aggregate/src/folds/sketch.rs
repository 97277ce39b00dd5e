//! The aggregator of every kind of sketch. A partial state is a sketch's bytes, as the result is.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result, ScalarValue};

use super::{Arguments, Fold, Rows};

pub trait Sketch: Debug + Send + Sync {
    /// Takes in one row of the aggregate's arguments.
    fn add(&mut self, arguments: &[ArrayRef], row: usize) -> unskew_plan::Result<()>;
    /// Takes in another sketch.
    fn absorb(&mut self, bytes: &[u8]) -> unskew_plan::Result<()>;
    fn bytes(&self) -> unskew_plan::Result<Vec<u8>>;
    fn size(&self) -> usize;
}

/// Makes an empty sketch from the constants that follow the aggregate's values.
pub type Start = fn(&[ScalarValue]) -> unskew_plan::Result<Box<dyn Sketch>>;

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub name: &'static str,
    /// How many arguments are values. With none, the first is a sketch to absorb.
    pub values: usize,
    pub start: Start,
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Recipe {}

impl Hash for Recipe {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

#[derive(Debug)]
pub struct Sketching {
    recipe: Recipe,
    constants: Vec<ScalarValue>,
}

type State = Option<Box<dyn Sketch>>;

fn raised(error: unskew_plan::Error) -> DataFusionError {
    DataFusionError::External(error.raised())
}

impl Sketching {
    fn each(
        &self,
        rows: &mut Rows<State>,
        required: &[ArrayRef],
        visit: impl Fn(&mut dyn Sketch, usize) -> unskew_plan::Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        rows.each_growing(required, Self::heap_size, |state, row| {
            outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| match state {
                Some(sketch) => visit(sketch.as_mut(), row),
                None => visit(state.insert((self.recipe.start)(&self.constants)?).as_mut(), row),
            });
        });
        outcome.map_err(raised)
    }
}

impl Fold for Sketching {
    type Kind = Recipe;
    type State = State;

    fn result_type(_: Recipe, _: &[DataType]) -> DataType {
        DataType::BinaryView
    }

    fn state_types(_: Recipe, _: &[DataType]) -> Vec<DataType> {
        vec![DataType::BinaryView]
    }

    fn new(recipe: Recipe, arguments: &Arguments) -> Result<Self> {
        Ok(Self { recipe, constants: arguments.constants[recipe.values.max(1)..].iter().flatten().cloned().collect() })
    }

    fn update(&mut self, rows: &mut Rows<State>, values: &[ArrayRef]) -> Result<()> {
        match self.recipe.values {
            0 => self.merge(rows, &values[..1]),
            count => self.each(rows, &values[..count], |sketch, row| sketch.add(values, row)),
        }
    }

    fn merge(&mut self, rows: &mut Rows<State>, states: &[ArrayRef]) -> Result<()> {
        self.each(rows, states, |sketch, row| sketch.absorb(states[0].as_binary_view().value(row)))
    }

    fn export(&self, states: &[State]) -> Result<Vec<ArrayRef>> {
        let bytes = states.iter().map(|state| state.as_ref().map(|sketch| sketch.bytes()).transpose());
        Ok(vec![Arc::new(bytes.collect::<unskew_plan::Result<BinaryViewArray>>().map_err(raised)?)])
    }

    fn finish(&self, states: &[State]) -> Result<ArrayRef> {
        let empty = (self.recipe.start)(&self.constants).map_err(raised)?;
        let bytes = states.iter().map(|state| state.as_ref().unwrap_or(&empty).bytes().map(Some));
        Ok(Arc::new(bytes.collect::<unskew_plan::Result<BinaryViewArray>>().map_err(raised)?))
    }

    fn heap_size(state: &State) -> usize {
        state.as_ref().map_or(0, |sketch| sketch.size())
    }
}

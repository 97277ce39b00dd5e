//! What a kernel is given for one batch.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{ArrayRef, Datum, Scalar};
use arrow::datatypes::{DataType, Field};
use datafusion_common::config::ConfigOptions;
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};
use unskew_plan::{Error, Result, Semantics, Type};

use super::{KernelCall, Lambda, Slot};

/// A column of patterns may hold any number of them.
const MAX_CACHED: usize = 64;

/// The arguments are in their types' layouts, and there is at least one row.
pub struct Inputs<'a> {
    call: &'a KernelCall,
    arguments: &'a [ColumnarValue],
    /// A constant has one row here.
    arrays: Vec<ArrayRef>,
    rows: usize,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(call: &'a KernelCall, arguments: &'a [ColumnarValue], rows: usize) -> Result<Self> {
        let arrays = arguments.iter().map(|value| value.to_array(1)).collect::<Result<_, _>>()?;
        Ok(Self { call, arguments, arrays, rows })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of arguments.
    pub fn arity(&self) -> usize {
        self.call.portable.slots.len()
    }

    pub fn semantics(&self) -> &Semantics {
        &self.call.portable.semantics
    }

    pub fn result_type(&self) -> &Type {
        &self.call.portable.result
    }

    pub fn result_layout(&self) -> &DataType {
        &self.call.layout
    }

    pub fn type_of(&self, index: usize) -> &Type {
        let (Slot::Value { data_type, .. } | Slot::Lambda { data_type, .. }) = &self.call.portable.slots[index];
        data_type
    }

    /// An argument's value in every row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        Ok(self.arguments[self.place(index)?].to_array(self.rows)?)
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arity()).map(|index| self.array(index)).collect()
    }

    /// An argument, and whether it is a constant, which has one row.
    pub fn compact(&self, index: usize) -> Result<(&ArrayRef, bool)> {
        let place = self.place(index)?;
        Ok((&self.arrays[place], matches!(self.arguments[place], ColumnarValue::Scalar(_))))
    }

    /// An argument for Arrow's kernels.
    pub fn datum(&self, index: usize) -> Result<Box<dyn Datum>> {
        let (array, is_constant) = self.compact(index)?;
        // With one row, a scalar would make Arrow's result a scalar too.
        if is_constant && self.rows > 1 {
            return Ok(Box::new(Scalar::new(Arc::clone(array))));
        }
        Ok(Box::new(Arc::clone(array)))
    }

    pub fn lambda(&self, index: usize) -> Result<Lambda<'_>> {
        let Slot::Lambda { closure, captures, row_id, .. } = &self.call.portable.slots[index] else {
            return Err(Error::internal(format!("{} expects a lambda", self.call.kernel.name)));
        };
        let captures = self.arguments[captures.clone()].iter().map(|capture| capture.to_array(self.rows));
        Ok(Lambda {
            closure: &self.call.closures[*closure],
            captures: captures.collect::<Result<_, _>>()?,
            row_id: *row_id,
            rows: self.rows,
            evaluations: 0.into(),
        })
    }

    /// What `prepare` makes of a pattern or a format, which is kept for later batches.
    pub fn prepared<T: Any + Send + Sync>(&self, text: &str, prepare: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let known = self.call.cache.lock().get(text).cloned();
        if let Some(prepared) = known.and_then(|prepared| prepared.downcast().ok()) {
            return Ok(prepared);
        }
        let prepared = Arc::new(prepare()?);
        let mut cache = self.call.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(text.to_owned(), Arc::clone(&prepared) as _);
        Ok(prepared)
    }

    /// Has a library's function compute the result from the same arguments. It must give Spark's answer and never fail.
    pub fn delegate(&self, function: &ScalarUDF) -> Result<ArrayRef> {
        let field = |value: &ColumnarValue| Arc::new(Field::new("", value.data_type(), true));
        let fields = fields_with_udf(&self.arguments.iter().map(field).collect::<Vec<_>>(), function)?;
        let converted = self.arguments.iter().zip(&fields).map(|(value, field)| value.cast_to(field.data_type(), None));
        let arguments = converted.collect::<Result<Vec<_>, _>>()?;
        let constants: Vec<_> = arguments
            .iter()
            .map(|value| if let ColumnarValue::Scalar(constant) = value { Some(constant) } else { None })
            .collect();
        let return_field =
            function.return_field_from_args(ReturnFieldArgs { arg_fields: &fields, scalar_arguments: &constants })?;
        let result = function.invoke_with_args(ScalarFunctionArgs {
            args: arguments,
            arg_fields: fields,
            number_rows: self.rows,
            return_field,
            config_options: self.prepared("", || Ok(ConfigOptions::default()))?,
        })?;
        Ok(result.into_array(self.rows)?)
    }

    fn place(&self, index: usize) -> Result<usize> {
        match self.call.portable.slots.get(index) {
            Some(Slot::Value { argument, .. }) => Ok(*argument),
            _ => Err(Error::internal(format!("{} has no argument {index}", self.call.kernel.name))),
        }
    }
}

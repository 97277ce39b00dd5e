//! Relations without an input: tables, `VALUES` and table functions.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use arrow::datatypes::TimestampMicrosecondType;
use arrow::temporal_conversions::as_datetime;
use datafusion_common::ScalarValue;
use datafusion_functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use itertools::Itertools;
use unskew_functions::coercion::wider_without_strings;
use unskew_functions::conditions::{NAMED_PARAMETERS_NOT_SUPPORTED, WITHOUT_SUGGESTION};
use unskew_functions::{Accepts, Expr, Kind};
use unskew_plan::CastMode;
use unskew_plan::relation::{TIMESTAMP_AS_OF, refuse_time_travel};
use unskew_plan::{self as plan, Call, Error, ExprKind, Field, Handle, Position, Result, Type, fail};
use unskew_values::arrow_field;

use crate::binder::Binder;
use crate::bound::Bound;
use crate::conditions::INPUT;
use crate::conditions::*;
use crate::names::Names;
use crate::scope::{Rows, Scope};
use crate::tree::Node;

impl Binder<'_> {
    pub(super) fn table(
        &self,
        name: &[String],
        options: &[(String, String)],
        position: &Option<Position>,
    ) -> Result<Rows> {
        if let [name] = name
            && let Some(rows) = self.common_table(name)?
        {
            refuse_time_travel(name, options)?;
            return Ok(Rows { plan: rows.plan, scope: rows.scope.qualified(vec![name.clone()]) });
        }
        let position = self.context.position.clone().or_else(|| position.clone());
        let found = self.context.catalog.relation(name, options, &position)?;
        let rows = self.pad_columns(found.rows.0.copy())?;
        Ok(Rows { plan: rows.plan, scope: rows.scope.qualified(found.qualifier) })
    }

    /// `TIMESTAMP AS OF`, as the reader's option that says the same.
    pub(super) fn instant_option(&self, written: &plan::Expr) -> Result<(String, String)> {
        let value = self.expr(written, &Names::of(&Scope::default()))?;
        let is_time = value.data_type().is_datetime() || value.data_type().is_string();
        if is_time
            && value.is_constant()
            && let ScalarValue::TimestampMicrosecond(Some(micros), _) =
                self.builder().cast_in(CastMode::Try, value, &Type::Timestamp)?.evaluate()?
            && let Some(instant) = as_datetime::<TimestampMicrosecondType>(micros)
        {
            return Ok((TIMESTAMP_AS_OF.to_owned(), format!("{instant}Z")));
        }
        fail!(INPUT, "TIMESTAMP AS OF needs a constant that is a timestamp")
    }

    pub(super) fn bound(&self, handle: &Handle) -> Result<Rows> {
        let Bound(rows) = handle.get().ok_or_else(|| Error::internal("a handle holds no bound relation"))?;
        self.pad_columns(rows.copy())
    }

    pub(super) fn values(&self, written: &[Vec<plan::Expr>]) -> Result<Rows> {
        let first = written.first().map_or(&[][..], Vec::as_slice);
        let mut columns = vec![Vec::new(); first.len()];
        for (number, row) in written.iter().enumerate() {
            if row.len() != first.len() {
                return fail!(
                    NUM_COLUMNS_MISMATCH,
                    "row {} of VALUES has {} value(s), and the first {}",
                    number + 1,
                    row.len(),
                    first.len()
                );
            }
            for (column, cell) in columns.iter_mut().zip(row) {
                column.push(self.cell(cell).map_err(|error| error.at(&cell.position))?);
            }
        }
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (index, cells) in columns.into_iter().enumerate() {
            let name = match &first[index].kind {
                ExprKind::Alias { names, .. } => names.join(""),
                _ => format!("col{}", index + 1),
            };
            let widest = |a: Type, b: &Expr| wider_without_strings(&a, b.data_type(), self.semantics());
            let Some(data_type) = cells.iter().try_fold(Type::Null, widest) else {
                let types = cells.iter().map(|cell| cell.data_type().sql()).unique().join(", ");
                return fail!(INCOMPATIBLE_TYPES_IN_INLINE_TABLE, "column {} of VALUES mixes {types}", index + 1);
            };
            let nullable = cells.iter().any(Expr::nullable);
            let values: Vec<_> = cells
                .into_iter()
                .map(|cell| self.builder().cast(cell, &data_type)?.evaluate().map_err(failed_cell))
                .try_collect()?;
            arrays.push(ScalarValue::iter_to_array(values)?);
            fields.push(Field::new(name, data_type, nullable));
        }
        let schema = Arc::new(Schema::new(fields.iter().map(arrow_field).collect_vec()));
        let length = RecordBatchOptions::new().with_row_count(Some(written.len()));
        Ok(Bound::rows(fields, vec![RecordBatch::try_new_with_options(schema, arrays, &length)?])?.0)
    }

    fn cell(&self, written: &plan::Expr) -> Result<Expr> {
        let value = self.expr(written, &Names::of(&Scope::default()))?;
        if value.has_subquery() {
            return fail!(SCALAR_SUBQUERY_IN_VALUES, "VALUES cannot hold a subquery");
        }
        if !value.is_constant() {
            return fail!(CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE, "VALUES can hold only constants");
        }
        Ok(value)
    }

    pub(super) fn table_function(&self, call: &Call, position: &Option<Position>) -> Result<Rows> {
        if let Some(function) = &call.python {
            return self.python_table(Arc::clone(function), call);
        }
        if call.name.eq_ignore_ascii_case("range") {
            return self.range(call);
        }
        if self.context.registry.get(&call.name).is_none_or(|function| function.kind != Kind::Generator) {
            return match self.context.catalog.table_function(&call.name) {
                Some(function) => self.python_table(function, call),
                None => fail!(UNRESOLVABLE_TABLE_VALUED_FUNCTION, "there is no table function `{}`", call.name),
            };
        }
        let one_row = Rows { plan: Node::OneRow.into(), scope: Scope::default() };
        self.generate(&one_row, self.generator(call, position, &one_row.scope)?, &[])
    }

    fn range(&self, call: &Call) -> Result<Rows> {
        let numbers: Vec<i64> = call.arguments.iter().map(|argument| self.range_argument(argument)).try_collect()?;
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            // A fourth is the number of partitions.
            [start, end, step] | [start, end, step, _] => (start, end, step),
            _ => return fail!(WITHOUT_SUGGESTION, "`range` takes 1 to 4 arguments, not {}", numbers.len()),
        };
        if step == 0 {
            return fail!(FAILED_FUNCTION_CALL, "the step of `range` cannot be 0");
        }
        let id = Field::new("id", Type::BigInt, false);
        let schema = Arc::new(Schema::new(vec![arrow_field(&id)]));
        let series = GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
        let Rows { plan, scope } =
            Bound::scan("range", Arc::new(GenerateSeriesTable::new(schema, series)), vec![id])?.0;
        let count = numbers.get(3).and_then(|count| u32::try_from(*count).ok()).filter(|count| *count > 0);
        let Some((count, distance)) = count.zip(end.checked_sub(start)) else { return Ok(Rows { plan, scope }) };
        let builder = self.builder();
        let place = builder.call("div", [builder.call("-", [scope.values().remove(0), start.into()])?, step.into()])?;
        let places = distance.saturating_mul(step.signum()).max(0).cast_unsigned().div_ceil(step.unsigned_abs());
        Ok(Rows { plan: self.sliced(plan, place, places.cast_signed(), count)?, scope })
    }

    fn range_argument(&self, argument: &plan::Argument) -> Result<i64> {
        if argument.name.is_some() {
            return fail!(NAMED_PARAMETERS_NOT_SUPPORTED, "`range` takes its arguments by position only");
        }
        let value = self.expr(&argument.value, &Names::of(&Scope::default()))?;
        let is_number = Accepts::from(Type::BigInt).conversion(value.data_type(), self.semantics()).is_some();
        let number = if is_number && value.is_constant() {
            Some(self.builder().cast(value, &Type::BigInt)?.evaluate()?)
        } else {
            None
        };
        match number {
            Some(ScalarValue::Int64(Some(number))) => Ok(number),
            _ => fail!(UNEXPECTED_INPUT_TYPE, "the arguments of `range` must be constant numbers"),
        }
    }
}

fn failed_cell(error: Error) -> Error {
    FAILED_SQL_EXPRESSION_EVALUATION
        .error(format!("a value of VALUES cannot be computed: {}", error.message()))
        .at(&error.position().cloned())
}

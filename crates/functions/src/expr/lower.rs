//! A typed expression as one of DataFusion's.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::Case;
use datafusion_expr::{Expr as Lowered, ScalarUDF, binary_expr, cast, lit};
use datafusion_functions::core::expr_fn::get_field;
use unskew_plan::{Error, Result};
use unskew_values::to_arrow;

use super::{Column, Expr, Op};
use crate::kernel::{Closure, KernelCall, Portable, Slot, built_in, guard_failures};

/// Lowers what an expression takes from the plan around it, such as a column.
pub type Leaves<'a> = &'a mut dyn FnMut(&Expr) -> Result<Lowered>;

impl Expr {
    #[recursive::recursive]
    pub fn lower(&self, leaves: Leaves) -> Result<Lowered> {
        Ok(match self.op() {
            Op::Literal(value) => lit(value.clone()),
            Op::Binary(left, operator, right) => binary_expr(left.lower(leaves)?, *operator, right.lower(leaves)?),
            Op::Not(test) => match test.op() {
                Op::IsNull(value) => value.lower(leaves)?.is_not_null(),
                _ => Lowered::Not(Box::new(test.lower(leaves)?)),
            },
            Op::IsNull(value) => value.lower(leaves)?.is_null(),
            Op::In(value, list) => {
                let value = value.lower(leaves)?;
                value.in_list(list.iter().map(|member| member.lower(leaves)).collect::<Result<_>>()?, false)
            }
            Op::Like(text, pattern) => text.lower(leaves)?.like(pattern.lower(leaves)?),
            Op::Case(branches, otherwise) => {
                let mut lowered = Vec::new();
                for (test, result) in branches {
                    lowered.push((Box::new(test.lower(leaves)?), Box::new(result.lower(leaves)?)));
                }
                Lowered::Case(Case::new(None, lowered, Some(Box::new(otherwise.lower(leaves)?))))
            }
            Op::Member(value, name) => get_field(value.lower(leaves)?, name.as_str()),
            Op::Convert(value) => match to_arrow(self.data_type()) {
                to if to == to_arrow(value.data_type()) => value.lower(leaves)?,
                to => cast(value.lower(leaves)?, to),
            },
            Op::Kernel { kernel, arguments, semantics, position } => {
                let mut lowered = Vec::new();
                let mut closures = Vec::new();
                let mut slots = Vec::new();
                for argument in arguments {
                    let data_type = argument.data_type().clone();
                    let Op::Lambda { parameters, body } = argument.op() else {
                        slots.push(Slot::Value { argument: lowered.len(), data_type });
                        lowered.push(argument.lower(leaves)?);
                        continue;
                    };
                    let captures = argument.free_leaves();
                    slots.push(Slot::Lambda {
                        closure: closures.len(),
                        captures: lowered.len()..lowered.len() + captures.len(),
                        row_id: captures.iter().position(|capture| *capture.op() == Op::RowId),
                        data_type,
                    });
                    closures.push(body.compile(&[&parameters[..], &captures].concat())?);
                    for capture in &captures {
                        lowered.push(capture.lower(leaves)?);
                    }
                }
                let call = Portable {
                    slots,
                    result: self.data_type().clone(),
                    semantics: Arc::clone(semantics),
                    position: position.clone(),
                };
                ScalarUDF::from(KernelCall::new(*kernel, call, closures)).call(lowered)
            }
            Op::Lambda { .. } => return Err(Error::internal("a lambda is outside a kernel's call")),
            Op::Column(_)
            | Op::Outer(_)
            | Op::Variable(_)
            | Op::RowId
            | Op::Aggregate(_)
            | Op::Python { .. }
            | Op::GroupingId(_)
            | Op::Generate(..)
            | Op::Subquery { .. } => leaves(self)?,
        })
    }

    /// Puts values of this expression's type, which DataFusion has in some layout, into ours.
    pub fn in_layout(&self, values: Lowered, layout: &DataType) -> Lowered {
        let ours = to_arrow(self.data_type());
        if *layout == ours {
            return values;
        }
        if !ours.is_nested() {
            return cast(values, ours);
        }
        let slots = vec![Slot::Value { argument: 0, data_type: self.data_type().clone() }];
        let call = Portable { slots, result: self.data_type().clone(), semantics: Arc::default(), position: None };
        ScalarUDF::from(KernelCall::new(built_in::CONFORM, call, Vec::new())).call(vec![values])
    }

    /// The value of a [constant](Expr::is_constant).
    pub fn evaluate(&self) -> Result<ScalarValue> {
        if let Some(value) = self.as_literal() {
            return Ok(value.clone());
        }
        Ok(ScalarValue::try_from_array(&self.compile(&[])?.evaluate(Vec::new(), 1)?, 0)?)
    }

    /// The expression as a function of all that it reads.
    fn compile(&self, inputs: &[Expr]) -> Result<Closure> {
        let types: Vec<DataType> = inputs.iter().map(|input| to_arrow(input.data_type())).collect();
        let schema = Closure::schema_of(types)?;
        let stand_in = |input: &Expr| Expr::column(Column::new("input"), input.data_type().clone(), input.nullable());
        let stand_ins: Vec<Expr> =
            inputs.iter().map(|input| if input.op().is_leaf() { input.clone() } else { stand_in(input) }).collect();
        let body = self
            .replace(&mut |part| Ok(inputs.iter().position(|input| input == part).map(|at| stand_ins[at].clone())))?;
        let body = body.lower(&mut |leaf| match stand_ins.iter().position(|input| input == leaf) {
            Some(index) => Ok(Closure::input(index)),
            None => Err(Error::internal("a constant reads a row")),
        })?;
        Closure::compile(&guard_failures(body, &schema)?.data, &schema)
    }
}

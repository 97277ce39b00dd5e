//! A `char(5)` column holds `ab` with three spaces after it, and still equals `'ab'`.

use unskew_functions::{Argument, Expr, Function};
use unskew_plan::{Result, Type};

use crate::binder::Binder;
use crate::names::Names;
use crate::scope::Rows;
use crate::tree::Definition;

const COMPARISONS: [&str; 8] = ["=", "!=", "<", "<=", ">", ">=", "<=>", "in"];

impl Binder<'_> {
    /// Another program may have written a table's files without the spaces.
    pub fn pad_columns(&self, mut rows: Rows) -> Result<Rows> {
        let mut padded = Vec::new();
        for attribute in &mut rows.scope.0 {
            if let Some(width) = attribute.width() {
                let definition = Definition::new(&attribute.name, self.padded(attribute.value.clone(), width)?);
                attribute.value = definition.reference();
                padded.push(definition);
            }
        }
        Ok(Rows { plan: rows.plan.compute(padded), scope: rows.scope })
    }

    /// Pads the `char` columns and the constants that a function compares.
    pub(super) fn pad_fixed_widths(
        &self,
        function: &Function,
        arguments: &mut [Argument],
        names: &Names,
    ) -> Result<()> {
        let width_of = |value: &Expr| names.input.0.iter().find(|column| column.value == *value)?.width();
        let count = arguments.len();
        let values = arguments.iter_mut().map(|argument| &mut argument.value);
        let compared: Vec<_> =
            if COMPARISONS.iter().any(|name| *name == function.name || function.aliases.contains(name)) {
                values.collect()
            } else if ["case_of", "decode"].contains(&function.name) {
                // The operand, and the candidate of each branch.
                let is_compared = |position: usize, value: &Expr| {
                    let is_candidate = position % 2 == 1 && position + 1 < count && value.data_type().is_string();
                    position == 0 || (is_candidate && (value.is_constant() || width_of(value).is_some()))
                };
                values
                    .enumerate()
                    .filter(|(position, value)| is_compared(*position, value))
                    .map(|(_, value)| value)
                    .collect()
            } else {
                return Ok(());
            };
        self.pad_alike(compared.into_iter().map(|value| (width_of(value), value)).collect())
    }

    /// Two values for a comparison that is not written as one, each with its width if it is a `char` column.
    pub fn padded_pair(&self, [(a_width, mut a), (b_width, mut b)]: [(Option<u32>, Expr); 2]) -> Result<[Expr; 2]> {
        self.pad_alike(vec![(a_width, &mut a), (b_width, &mut b)])?;
        Ok([a, b])
    }

    /// Pads to one width, if some value is a `char` column and the others are constant strings.
    fn pad_alike(&self, values: Vec<(Option<u32>, &mut Expr)>) -> Result<()> {
        if values.iter().all(|(width, _)| width.is_none()) {
            return Ok(());
        }
        let mut widest = 0;
        for (width, value) in &values {
            widest = widest.max(match width {
                _ if *value.data_type() != Type::String => return Ok(()),
                Some(width) => *width,
                None if value.is_constant() => {
                    value.evaluate()?.try_as_str().flatten().map_or(0, |text| text.chars().count() as u32)
                }
                None => return Ok(()),
            });
        }
        for (_, value) in values {
            *value = self.padded(value.clone(), widest)?;
        }
        Ok(())
    }

    fn padded(&self, text: Expr, width: u32) -> Result<Expr> {
        let builder = self.builder();
        let length = builder.call("greatest", [builder.call("length", [text.clone()])?, (width as i32).into()])?;
        Ok(builder.call("rpad", [text.clone(), length])?.with_nullable(text.nullable()))
    }
}

//! Generators, such as `explode`: in a `SELECT` list, in `LATERAL VIEW` and as a table.

use itertools::Itertools;
use unskew_functions::{Builder, Expr, Generated, Kind, Op};
use unskew_plan::relation::LateralView;
use unskew_plan::{Call, Position, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Clause;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope, Sight};
use crate::subqueries::limits;
use crate::tree::Definition;

/// The element that a generator gives for each new row, and the columns that are computed from it.
pub fn generated_columns(
    builder: &Builder,
    generator: Expr,
    aliases: &[String],
) -> Result<(Definition, Vec<Definition>)> {
    let shape = match generator.op() {
        Op::Generate(array, shape, _) if !array.has_generator() => shape.clone(),
        _ => {
            return fail!(
                NESTED_IN_EXPRESSIONS,
                "a generator, such as explode, cannot stand within another expression"
            );
        }
    };
    let element = Definition::new("element", generator);
    let columns: Vec<(String, Expr)> = match (shape, element.value.data_type()) {
        (Generated::Members, Type::Struct(fields)) => {
            let member = |(position, field): (usize, &unskew_plan::Field)| {
                Ok((field.name.clone(), builder.member(element.reference(), position)?))
            };
            fields.iter().enumerate().map(member).collect::<Result<_>>()?
        }
        (Generated::Members, _) => Vec::new(),
        (Generated::Element(name), _) => vec![(name.to_owned(), element.reference())],
    };
    if !aliases.is_empty() && aliases.len() != columns.len() {
        return fail!(
            UDTF_ALIAS_NUMBER_MISMATCH,
            "the generator gives {} column(s), and has {} alias(es)",
            columns.len(),
            aliases.len()
        );
    }
    let named = columns
        .into_iter()
        .enumerate()
        .map(|(at, (name, value))| Definition::new(aliases.get(at).unwrap_or(&name), value));
    let named = named.collect();
    Ok((element, named))
}

/// Only a generator that has no row of its own can read the enclosing one.
pub fn check_generator(generator: &Expr, input: &Scope) -> Result<()> {
    if input.0.is_empty() { Ok(()) } else { limits::refuse_outer([generator], "a generator beside other columns") }
}

impl Binder<'_> {
    pub(super) fn lateral_view(&self, rows: Rows, view: &LateralView) -> Result<Rows> {
        let LateralView { generator, is_outer, name, columns } = view;
        if self.context.registry.find(&generator.name)?.kind != Kind::Generator {
            return fail!(
                NOT_GENERATOR,
                "LATERAL VIEW needs a generator, such as explode, and `{}` is none",
                generator.name
            );
        }
        let mut generator = self.generator(generator, &None, &rows.scope)?;
        if let (Op::Generate(array, shape, _), true) = (generator.op(), is_outer) {
            generator =
                Expr::new(Op::Generate(array.clone(), shape.clone(), true), generator.data_type().clone(), true);
        }
        let generated = self.generate(&rows, generator, columns)?;
        let mut scope = rows.scope.closed(Sight::Qualified);
        scope.0.extend(generated.scope.qualified(vec![name.clone()]).0);
        Ok(Rows { plan: generated.plan, scope })
    }

    pub(super) fn generator(&self, call: &Call, position: &Option<Position>, input: &Scope) -> Result<Expr> {
        let generator = self.call(call, &self.builder_at(position), &Names::of(input))?;
        Clause::Other.refuse_aggregates(&generator)?;
        check_generator(&generator, input)?;
        Ok(generator)
    }

    /// The repeated rows, with only the generator's columns in sight.
    pub(super) fn generate(&self, rows: &Rows, generator: Expr, aliases: &[String]) -> Result<Rows> {
        let (element, columns) = generated_columns(&self.builder(), generator, aliases)?;
        let scope = Scope(columns.iter().map(Attribute::of).collect_vec());
        Ok(Rows { plan: self.define(rows.plan.clone(), [vec![element], columns].concat())?, scope })
    }
}

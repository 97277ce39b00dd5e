//! The types of the values in variants.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, AsArray};
use itertools::Itertools;
use unskew_functions::coercion::wider_decimal;
use unskew_functions::{Call, Expr, Function, Inputs, Kernel};
use unskew_plan::{Decimal, Field, Result, Type, quoted};
use unskew_values::json_schema::{self, Fidelity};
use unskew_values::variant::{self, Variant};

use super::variant;

const TYPE_IN_JSON: Kernel =
    Kernel { name: "variant_type", run: |inputs| of_each(inputs, |found| json_schema::to_json(found).to_string()) };

const MERGE_TYPES: Kernel = Kernel { name: "merge_variant_types", run: merge_types };

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("schema_of_variant", "The type of a variant's value.")
            .takes([variant()])
            .returns(Type::String)
            .kernel(|inputs| of_each(inputs, spelt)),
        Function::aggregate("schema_of_variant_agg", "The type that holds the values of all the variants.")
            .takes([variant()])
            .uses_kernels([TYPE_IN_JSON, MERGE_TYPES])
            .build(build_aggregate),
    ]
}

/// A group has few distinct types, so those are collected, and then merged.
fn build_aggregate(call: &mut Call) -> Result<Expr> {
    let each = call.kernel(TYPE_IN_JSON, vec![call.argument(0)], Type::String, true)?;
    let distinct = call.apply(call.registry.find("collect_set")?, vec![each.into()], call.modifiers.clone(), None)?;
    call.kernel(MERGE_TYPES, vec![distinct], Type::String, false)
}

fn of_each(inputs: &Inputs, spell: fn(&Type) -> String) -> Result<ArrayRef> {
    let variants = inputs.array(0)?;
    inputs.each_row(|row| Ok(variant::at(&variants, row)?.map(|value| spell(&type_of(&value)))))
}

fn merge_types(inputs: &Inputs) -> Result<ArrayRef> {
    let lists = inputs.array(0)?;
    inputs.each_row(|row| {
        let mut all = Type::Null;
        for text in lists.as_list::<i32>().value(row).as_string_view().iter().flatten() {
            all = merged(all, json_schema::data_type(&serde_json::from_str(text)?, Fidelity::Exact)?);
        }
        Ok(spelt(&all))
    })
}

#[recursive::recursive]
fn type_of(value: &Variant) -> Type {
    match value {
        Variant::Object(object) => {
            Type::structure(object.iter().map(|(key, member)| Field::new(key, type_of(&member), true)))
        }
        Variant::List(list) => Type::array(list.iter().map(|element| type_of(&element)).fold(Type::Null, merged), true),
        scalar => variant::scalar_type(scalar).unwrap_or(Type::String),
    }
}

#[recursive::recursive]
fn merged(a: Type, b: Type) -> Type {
    match (a, b) {
        (Type::Null, other) | (other, Type::Null) => other,
        (Type::Array { element: a, .. }, Type::Array { element: b, .. }) => {
            Type::array(merged(Type::clone(&a), Type::clone(&b)), true)
        }
        (Type::Struct(a), Type::Struct(b)) => {
            let mut members = BTreeMap::new();
            for Field { name, data_type, .. } in a.iter().chain(b.iter()) {
                let earlier = members.remove(name).unwrap_or(Type::Null);
                members.insert(name, merged(earlier, data_type.clone()));
            }
            Type::structure(members.into_iter().map(|(name, of)| Field::new(name, of, true)))
        }
        (a, b) if a == b => a,
        (a, b) if a.is_numeric() && b.is_numeric() => merged_numbers(&a, &b),
        (a, b) if a.is_datetime() && b.is_datetime() => {
            if a == Type::Timestamp || b == Type::Timestamp {
                Type::Timestamp
            } else {
                Type::TimestampNtz
            }
        }
        _ => Type::Variant,
    }
}

fn merged_numbers(a: &Type, b: &Type) -> Type {
    let exact = |number: &Type| Decimal::holding(number).filter(|_| !number.is_floating());
    match (exact(a), exact(b)) {
        (Some(a), Some(b))
            if let both = wider_decimal(a, b)
                && both.holds(a)
                && both.holds(b) =>
        {
            Type::Decimal(both)
        }
        _ if [a, b].contains(&&Type::Float) && [a, b].contains(&&Type::BigInt) => Type::Float,
        _ => Type::Double,
    }
}

#[recursive::recursive]
fn spelt(found: &Type) -> String {
    match found {
        Type::Array { element, .. } => format!("ARRAY<{}>", spelt(element)),
        Type::Struct(members) => {
            let member = |member: &Field| format!("{}: {}", quoted(&member.name), spelt(&member.data_type));
            format!("OBJECT<{}>", members.iter().map(member).join(", "))
        }
        scalar => scalar.sql(),
    }
}

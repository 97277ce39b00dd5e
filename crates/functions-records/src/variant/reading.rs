//! Making variants, and taking values out of them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, ListArray, StringViewArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use unskew_functions::{Accepts, Call, Expr, Function, Generated, Inputs, Nulls, Spelling, param};
use unskew_plan::{Error, Field, Result, Type, fail};
use unskew_records::json::scanner::Allowances;
use unskew_records::malformed::excerpt;
use unskew_values::cast::can_be_in_variant;
use unskew_values::variant::{self, Tree, Variant};

use super::{path, variant};
use crate::arguments::take_schema;
use crate::conditions::{
    CAST_WITHOUT_SUGGESTION, COLUMN_IS_NOT_VARIANT_TYPE, INVALID_VARIANT_GET_PATH, WITHOUT_SUGGESTION,
};
use crate::json::documents::{Documents, ROOT};

pub fn functions() -> Vec<Function> {
    let parser =
        |name, summary| Function::scalar(name, summary).takes([param("jsonStr", Type::String)]).returns(Type::Variant);
    let test = |name, summary| Function::scalar(name, summary).takes([variant()]).returns(Type::Boolean);
    vec![
        parser("parse_json", "The variant that a JSON text holds.").kernel(|inputs| parse(inputs, true)),
        parser("try_parse_json", "As `parse_json`, and NULL for a malformed text.")
            .nulls(Nulls::Always)
            .kernel(|inputs| parse(inputs, false)),
        Function::scalar("to_variant_object", "An array, a map or a struct as a variant.")
            .takes([param("expr", Accepts::Any)])
            .build(build_object)
            .kernel(|inputs| variant::pack(&inputs.array(0)?, inputs.type_of(0))),
        getter("variant_get", "The value at a path in a variant, in a type.").kernel(|inputs| get(inputs, true)),
        getter("try_variant_get", "As `variant_get`, and NULL where the value does not fit the type.")
            .kernel(|inputs| get(inputs, false)),
        Function::scalar("variant_part", "`v:a.b`")
            .hidden()
            .takes([param("v", Accepts::Any), param("path", Type::String), param("name", Type::String)])
            .named(|call| call.arguments.last().cloned().unwrap_or_default())
            .build(|call| match call.type_of(0) {
                Type::Variant => call.call("variant_get", [call.argument(0), call.argument(1)]),
                other => fail!(COLUMN_IS_NOT_VARIANT_TYPE, "`:` takes a VARIANT apart, not {}", other.sql()),
            }),
        test("is_variant_null", "Whether a variant is JSON's `null`.").nulls(Nulls::Never).kernel(|inputs| {
            let variants = inputs.array(0)?;
            inputs.each_row(|row| Ok(matches!(variant::at(&variants, row)?, Some(Variant::Null))))
        }),
        test("is_valid_variant", "Whether a variant's bytes are sound.").kernel(|inputs| {
            let variants = inputs.array(0)?;
            inputs.each_row(|row| variants.is_valid(row).then(|| variant::at(&variants, row).is_ok()))
        }),
        exploder("variant_explode", false, "A row for each member or element of a variant."),
        exploder("variant_explode_outer", true, "As `variant_explode`, and a row of NULLs where there is none."),
    ]
}

fn parse(inputs: &Inputs, must_parse: bool) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let mut documents = Documents::new(Allowances { lone_surrogates: true, ..Allowances::default() });
    variant::column((0..inputs.rows()).map(|row| {
        let Some(text) = texts.get(row) else { return Ok(None) };
        match documents.read(text).and_then(|tape| unskew_records::json::variant::tree(tape, ROOT)) {
            None if must_parse => {
                fail!(
                    WITHOUT_SUGGESTION,
                    "`{}` is no JSON, or has a key twice; `try_parse_json` gives NULL",
                    excerpt(text)
                )
            }
            tree => Ok(tree),
        }
    }))
}

fn build_object(call: &mut Call) -> Result<Expr> {
    let given = call.type_of(0);
    if !given.is_nested() || !can_be_in_variant(given) {
        return fail!(CAST_WITHOUT_SUGGESTION, "`to_variant_object` cannot make a variant of {}", given.sql());
    }
    call.run(Type::Variant)
}

fn getter(name: &'static str, summary: &'static str) -> Function {
    Function::scalar(name, summary)
        .takes([variant(), param("path", Type::String), param("type", Accepts::Any).optional()])
        .nulls(Nulls::Always)
        .named(|call| Spelling { arguments: call.arguments.get(..2).unwrap_or_default(), ..*call }.as_call(call.name))
        .build(|call| {
            let to = if call.arguments.len() > 2 { take_schema(call, 2)? } else { Type::Variant };
            if !can_be_in_variant(&to) {
                return fail!(CAST_WITHOUT_SUGGESTION, "a variant cannot be cast to {}", to.sql());
            }
            call.run(to)
        })
}

fn get(inputs: &Inputs, must_fit: bool) -> Result<ArrayRef> {
    let steps_of = |text: &str| {
        let refusal = || INVALID_VARIANT_GET_PATH.error(format!("`{text}` is no path; {}", path::SYNTAX));
        inputs.prepared(text, || path::parse(text).ok_or_else(refusal))
    };
    let paths = inputs.values::<&str>(1)?;
    let constant = paths.constant().map(steps_of).transpose()?;
    let variants = inputs.array(0)?;
    let mut found = variant::all(&variants)?;
    for (row, value) in found.iter_mut().enumerate() {
        *value = match (value.take(), &constant, paths.get(row)) {
            (Some(root), Some(steps), _) => path::follow(root, steps),
            (Some(root), None, Some(text)) => path::follow(root, &steps_of(text)?),
            _ => None,
        };
    }
    variant::extract(&found, inputs.result_type(), must_fit, inputs.semantics())
}

fn exploder(name: &'static str, is_outer: bool, summary: &'static str) -> Function {
    let build = move |call: &mut Call| {
        let columns = [("pos", Type::Int, false), ("key", Type::String, true), ("value", Type::Variant, false)];
        let row = Type::structure(columns.map(|(name, of, nullable)| Field::new(name, of, nullable)));
        call.generate(call.run(Type::array(row, false))?, Generated::Members, is_outer)
    };
    let input = param("input", Type::Variant).exactly();
    Function::generator(name, summary).takes([input]).with_named_arguments().build(build).kernel(parts)
}

fn parts(inputs: &Inputs) -> Result<ArrayRef> {
    let variants = inputs.array(0)?;
    let mut keys = Vec::new();
    let mut values = Vec::new();
    let mut lengths = Vec::new();
    for value in variant::all(&variants)? {
        let before = values.len();
        match value {
            Some(Variant::Object(object)) => {
                keys.extend(object.iter().map(|(key, _)| Some(key)));
                values.extend(object.iter().map(|(_, member)| member));
            }
            Some(Variant::List(list)) => values.extend(list.iter()),
            _ => {}
        }
        keys.resize(values.len(), None);
        lengths.push(values.len() - before);
    }
    let DataType::List(item) = inputs.result_layout() else { return Err(Error::internal("a generator gives a list")) };
    let DataType::Struct(fields) = item.data_type() else { return Err(Error::internal("its rows are structs")) };
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int32Array::from_iter_values(lengths.iter().flat_map(|length| 0..*length as i32))),
        Arc::new(StringViewArray::from(keys)),
        variant::column(values.into_iter().map(|value| Ok(Some(Tree::Whole(value)))))?,
    ];
    let rows = Arc::new(StructArray::try_new(fields.clone(), columns, None)?);
    Ok(Arc::new(ListArray::try_new(Arc::clone(item), OffsetBuffer::from_lengths(lengths), rows, None)?))
}

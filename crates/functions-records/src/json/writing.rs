//! `to_json`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewBuilder};
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, check_length, param};
use unskew_plan::{Error, Result, Semantics, Type, fail};
use unskew_records::json::write::JsonWriter;
use unskew_records::notation::{Notation, intervals_as_text, is_interval};
use unskew_records::options::Options;
use unskew_records::times::TimeOptions;

use super::documents::{Documents, ROOT};
use super::layout::Layout;
use crate::arguments::{Configured, named_after_first, options};
use crate::conditions::{INVALID_JSON_SCHEMA, UNSUPPORTED_FEATURE, plain};

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("to_json", "A struct, an array or a map as JSON text.")
            .takes([param("expr", Accepts::Any), options()])
            .nulls(Nulls::Always)
            .named(named_after_first)
            .build(build)
            .kernel(to_json),
    ]
}

fn build(call: &mut Call) -> Result<Expr> {
    Writer::of_call(call)?;
    let given = call.type_of(0);
    if *given == Type::Null {
        return Expr::null(&Type::String);
    }
    if !given.is_nested() && *given != Type::Variant {
        return fail!(INVALID_JSON_SCHEMA, "`to_json` takes a struct, an array or a map, not {}", given.sql());
    }
    // For such a key Spark writes whatever the JVM prints for its object.
    let is_opaque = |key: &Type| key.is_nested() || is_interval(key) || *key == Type::Binary;
    if given.contains(&|part| matches!(part, Type::Map { key, .. } if is_opaque(key))) {
        return fail!(UNSUPPORTED_FEATURE, "`to_json` cannot write the keys in {}; cast them to strings", given.sql());
    }
    call.run(Type::String)
}

struct Writer {
    json: JsonWriter,
    notation: Notation,
    layout: Layout,
}

impl Configured for Writer {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self> {
        Ok(Self {
            json: JsonWriter::as_spark(options, semantics.omits_json_nulls)?,
            notation: Notation::Spark(TimeOptions::take(options, semantics)?),
            layout: Layout {
                is_pretty: options.flag("pretty")?.unwrap_or(false),
                sorts_keys: options.flag("sortKeys")?.unwrap_or(false),
            },
        })
    }
}

fn to_json(inputs: &Inputs) -> Result<ArrayRef> {
    let writer = Writer::of_kernel(inputs)?;
    let values = intervals_as_text(&inputs.array(0)?, inputs.type_of(0))?;
    let mut print = writer.json.value(&values, &writer.notation).map_err(plain)?;
    let mut texts = StringViewBuilder::with_capacity(values.len());
    let mut text = String::new();
    for row in 0..values.len() {
        if values.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        print(row, &mut text).map_err(plain)?;
        if writer.layout.is_pretty || writer.layout.sorts_keys {
            text = laid_out(&text, writer.layout)?;
        }
        check_length(text.len())?;
        texts.append_value(&text);
    }
    Ok(Arc::new(texts.finish()))
}

fn laid_out(json: &str, layout: Layout) -> Result<String> {
    check_length(json.len())?;
    let mut documents = Documents::lenient();
    let tape = documents.read(json).ok_or_else(|| Error::internal("`to_json` cannot read what it wrote"))?;
    let mut out = String::with_capacity(json.len());
    layout.write(tape, ROOT, 0, &mut out);
    Ok(out)
}

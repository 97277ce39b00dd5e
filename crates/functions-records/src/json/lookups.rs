//! Functions that look into a JSON text without a schema. A broken text gives NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, ListBuilder, StringViewBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{self, DataType};
use unskew_functions::{Accepts, Call, Expr, Function, Generated, Inputs, Nulls, param};
use unskew_plan::{Field, Result, Type, fail};
use unskew_records::json::tape::Kind;

use super::documents::{Documents, ROOT};
use super::path::{Path, write_value};
use crate::arguments::text;
use crate::conditions::NON_STRING_TYPE;

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("get_json_object", "The part of a JSON text at a path such as `$.a[0].b`.")
            .takes([text("json_txt"), text("path")])
            .returns(Type::String)
            .nulls(Nulls::Always)
            .kernel(get_json_object),
        Function::generator("json_tuple", "One row, with a column for each of some keys of a JSON object.")
            .takes([param("jsonStr", Accepts::Any), param("key", Accepts::Any), param("key", Accepts::Any).repeated()])
            .nulls(Nulls::Never)
            .build(build_tuple)
            .kernel(json_tuple),
        Function::scalar("json_array_length", "The number of elements of a JSON array.")
            .takes([text("jsonArray")])
            .returns(Type::Int)
            .nulls(Nulls::Always)
            .kernel(array_length),
        Function::scalar("json_object_keys", "The keys of a JSON object.")
            .takes([text("json_object")])
            .returns(Type::array(Type::String, true))
            .nulls(Nulls::Always)
            .kernel(object_keys),
    ]
}

fn get_json_object(inputs: &Inputs) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let paths = inputs.values::<&str>(1)?;
    let mut documents = Documents::lenient();
    let mut last_path = (None, None);
    let mut selected = String::new();
    let mut results = StringViewBuilder::with_capacity(inputs.rows());
    for row in 0..inputs.rows() {
        let written = paths.get(row);
        if written != last_path.0 {
            last_path = (written, written.and_then(Path::parse));
        }
        selected.clear();
        let mut select = |path: &Path| Some(path.select(documents.read(texts.get(row)?)?, &mut selected));
        let is_found = last_path.1.as_ref().and_then(&mut select) == Some(true);
        results.append_option(is_found.then_some(&selected));
    }
    Ok(Arc::new(results.finish()))
}

fn build_tuple(call: &mut Call) -> Result<Expr> {
    if !call.arguments.iter().all(|argument| argument.data_type().is_string()) {
        return fail!(NON_STRING_TYPE, "all arguments of `json_tuple` must be strings");
    }
    let columns = (0..call.arguments.len() - 1).map(|index| Field::new(format!("c{index}"), Type::String, true));
    call.generate(call.run(Type::array(Type::structure(columns), false))?, Generated::Members, false)
}

/// An array of one struct for each row. Of two members with one key, the later counts unless it is `null`.
fn json_tuple(inputs: &Inputs) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let keys = (1..inputs.arity()).map(|index| inputs.values::<&str>(index)).collect::<Result<Vec<_>>>()?;
    let mut columns: Vec<_> = keys.iter().map(|_| StringViewBuilder::with_capacity(inputs.rows())).collect();
    let mut documents = Documents::lenient();
    let mut scratch = String::new();
    for row in 0..inputs.rows() {
        let tape = texts.get(row).and_then(|text| documents.read_only(Kind::Object, text));
        for (keys, column) in keys.iter().zip(&mut columns) {
            let found = tape.zip(keys.get(row)).and_then(|(tape, wanted)| {
                let named = tape.members(ROOT).filter(|(key, _)| tape.string(*key, &mut scratch) == Some(wanted));
                let (_, value) = named.filter(|(_, value)| tape.kind(*value) != Kind::Null).last()?;
                scratch.clear();
                write_value(tape, value, &mut scratch);
                Some(())
            });
            column.append_option(found.map(|()| &scratch));
        }
    }
    let fields = (0..keys.len()).map(|index| datatypes::Field::new(index.to_string(), DataType::Utf8View, true));
    let columns = columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect();
    let tuples: ArrayRef = Arc::new(StructArray::try_new(fields.collect(), columns, None)?);
    let item = Arc::new(datatypes::Field::new_list_field(tuples.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_repeated_length(1, inputs.rows()), tuples, None)?))
}

fn array_length(inputs: &Inputs) -> Result<ArrayRef> {
    let mut documents = Documents::lenient();
    inputs.map1(|text| Some(documents.read_only(Kind::Array, text)?.elements(ROOT).count() as i32))
}

fn object_keys(inputs: &Inputs) -> Result<ArrayRef> {
    let texts = inputs.values::<&str>(0)?;
    let mut documents = Documents::lenient();
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    let mut scratch = String::new();
    for row in 0..inputs.rows() {
        let Some(tape) = texts.get(row).and_then(|text| documents.read_only(Kind::Object, text)) else {
            lists.append_null();
            continue;
        };
        for (key, _) in tape.members(ROOT) {
            lists.values().append_option(tape.string(key, &mut scratch));
        }
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

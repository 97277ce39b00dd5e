//! The arguments that these functions share: a text, a schema and a map of options.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use unskew_functions::{Accepts, Call, Expr, Inputs, Op, Parameter, Spelling, param};
use unskew_plan::{Error, Result, Semantics, Type, fail};
use unskew_records::ignored;
use unskew_records::malformed::{Mode, Policy};
use unskew_records::options::Options;
use unskew_values::from_arrow;
use unskew_values::json_schema::{self, Fidelity};

use crate::conditions::*;

/// What a function makes of its options. It takes those that it obeys, and others that could matter are refused.
pub trait Configured: Sized + Send + Sync + 'static {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self>;

    /// While the call is bound. The options are its second argument, if it has one.
    fn of_call(call: &Call) -> Result<Self> {
        let Some(options) = call.arguments.get(1) else { return configure(None, &call.semantics) };
        check_options(call, options)?;
        configure(Some(&options.evaluate()?.to_array()?), &call.semantics)
    }

    fn of_kernel(inputs: &Inputs) -> Result<Arc<Self>> {
        inputs.prepared("", || {
            let options = (inputs.arity() > 1).then(|| inputs.compact(1)).transpose()?;
            configure(options.map(|(maps, _)| maps.as_ref()), inputs.semantics())
        })
    }
}

fn configure<C: Configured>(maps: Option<&dyn Array>, semantics: &Semantics) -> Result<C> {
    let mut options = Options::default();
    if let Some(entries) = maps.map(|maps| maps.as_map().value(0)) {
        let names = entries.column(0).as_string_view().iter().flatten();
        for (name, value) in names.zip(entries.column(1).as_string_view()) {
            let Some(value) = value else { return fail!(NON_STRING_OPTION, "the option {name} cannot be NULL") };
            options.set(name, value);
        }
    }
    let configured = C::take(&mut options, semantics).map_err(plain)?;
    ignored::pass_over(&mut options);
    // One record has no line end, and a reader has no use for a writer's layout.
    options.pass_over(&["lineSep", "pretty", "sortKeys"]);
    options.finish().map_err(plain)?;
    Ok(configured)
}

fn check_options(call: &Call, options: &Expr) -> Result<()> {
    let name = call.function.name;
    if !matches!(options.op(), Op::Kernel { kernel, .. } if kernel.name == "map") || !options.is_constant() {
        return fail!(NON_MAP_FUNCTION, "the options of `{name}` must be written as map('name', 'value', ...)");
    }
    if !options.data_type().is_same(&Type::map(Type::String, Type::String, true)) {
        return fail!(NON_STRING_OPTION, "the options of `{name}` must be strings, not {}", options.data_type().sql());
    }
    Ok(())
}

pub fn text(name: &'static str) -> Parameter {
    param(name, Type::String).exactly()
}

pub fn options() -> Parameter {
    param("options", Accepts::Any).optional()
}

/// Neither the schema nor the options are part of a column's name.
pub fn named_after_first(call: &Spelling) -> String {
    Spelling { arguments: call.arguments.get(..1).unwrap_or_default(), ..*call }.as_call(call.name)
}

/// The constant text whose schema is to be found.
pub fn example(call: &Call) -> Result<String> {
    match call.constant(0)?.try_as_str().flatten() {
        Some(text) => Ok(text.to_owned()),
        None => fail!(UNEXPECTED_NULL, "the text for `{}` cannot be NULL", call.function.name),
    }
}

/// The text that `schema_of_json` and `schema_of_csv` give.
pub fn inferred_schema(found: &DataType) -> Result<Expr> {
    let schema = from_arrow(found).ok_or_else(|| Error::internal(format!("{found} was inferred")))?;
    Ok(schema.sql().as_str().into())
}

/// Takes the schema out of the arguments. Whatever it says, any part of the result may be NULL.
pub fn take_schema(call: &mut Call, position: usize) -> Result<Type> {
    let schema = call.arguments.remove(position);
    let value = schema.is_constant().then(|| schema.evaluate()).transpose()?;
    let Some(text) = value.as_ref().and_then(|value| value.try_as_str()?) else {
        return fail!(NON_STRING_LITERAL, "the schema of `{}` must be a constant string", call.function.name);
    };
    let schema = parse_schema(text, &call.semantics)?;
    if schema.without_lengths() != schema {
        return fail!(UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING, "write STRING for CHAR and VARCHAR in this schema");
    }
    Ok(schema.as_nullable())
}

/// `array<int>`, `a INT, b STRING`, or the JSON that PySpark sends.
pub fn parse_schema(text: &str, semantics: &Semantics) -> Result<Type> {
    if let Ok(json) = serde_json::from_str(text) {
        return json_schema::data_type(&json, Fidelity::Exact);
    }
    let as_type = unskew_sql::parse_type(text, semantics);
    let opening = text.trim().split(['<', '(']).next().unwrap_or_default();
    if as_type.is_ok() || !opening.contains(|letter: char| letter.is_whitespace() || matches!(letter, ':' | '`')) {
        return as_type.map_err(|error| error.moved_to(&None));
    }
    // Whatever is wrong with columns, Spark reports that they are not one type.
    let columns = unskew_sql::parse_schema(text, semantics);
    columns
        .map(Type::structure)
        .map_err(|error| PARSE_SYNTAX_ERROR.error(format!("`{text}` is no schema: {}", error.message())))
}

pub fn check_policy(policy: &Policy, schema: &Type) -> Result<()> {
    if policy.mode == Mode::DropMalformed {
        return fail!(PARSE_MODE_UNSUPPORTED, "a function cannot drop rows, so its mode is PERMISSIVE or FAILFAST");
    }
    let Type::Struct(members) = schema else { return Ok(()) };
    match members.iter().find(|member| Some(&member.name) == policy.corrupt_column.as_ref()) {
        Some(member) if !member.data_type.is_string() => {
            fail!(INVALID_CORRUPT_RECORD_TYPE, "`{}` holds corrupt records, so it must be a string", member.name)
        }
        _ => Ok(()),
    }
}

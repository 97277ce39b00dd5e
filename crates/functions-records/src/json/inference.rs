//! `schema_of_json`, which is computed while the query is bound.

use arrow::datatypes::{DataType, Fields};
use itertools::Itertools;
use unskew_functions::{Call, Expr, Function};
use unskew_plan::{Result, Semantics, fail};
use unskew_records::json::infer::{Rules, Shape, SparkRules};
use unskew_records::json::scanner::Allowances;
use unskew_records::json::tape::{Id, Kind, Tape};
use unskew_records::malformed::excerpt;
use unskew_records::options::Options;
use unskew_records::times::TimeOptions;

use super::documents::{Documents, ROOT};
use crate::arguments::{Configured, example, inferred_schema, named_after_first, options, text};
use crate::conditions::{BROKEN_TEXT, UNSUPPORTED_FEATURE};

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("schema_of_json", "The type of a constant JSON text, as `from_json` takes it.")
            .takes([text("json"), options()])
            .named(named_after_first)
            .build(build),
    ]
}

struct Inference {
    allowed: Allowances,
    rules: Rules,
}

impl Configured for Inference {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self> {
        let times = TimeOptions::take(options, semantics)?;
        let rules = Rules::Spark(Box::new(SparkRules::take(options, Some(&times))?));
        Ok(Self { allowed: Allowances::take(options)?, rules })
    }
}

fn build(call: &mut Call) -> Result<Expr> {
    let json = example(call)?;
    let Inference { allowed, rules } = Inference::of_call(call)?;
    let mut shape = Shape::Null;
    if !json.trim().is_empty() {
        let mut documents = Documents::new(allowed);
        let Some(tape) = documents.read(&json) else {
            return fail!(BROKEN_TEXT, "`{}` is no JSON", excerpt(&json));
        };
        if repeats_a_key(tape) {
            return fail!(UNSUPPORTED_FEATURE, "`schema_of_json` cannot take an object that has a key twice");
        }
        rules.observe(&mut shape, tape, ROOT, 0).map_err(|cause| UNSUPPORTED_FEATURE.error(cause))?;
    }
    let without_members = DataType::Struct(Fields::empty());
    let if_empty = match &shape {
        Shape::Struct(_) => without_members,
        Shape::Array(elements) if matches!(**elements, Shape::Struct(_)) => DataType::new_list(without_members, true),
        _ => DataType::Utf8View,
    };
    inferred_schema(&rules.data_type(shape).unwrap_or(if_empty))
}

fn repeats_a_key(tape: &Tape) -> bool {
    let mut objects = (0..tape.tokens.len() as Id).filter(|token| tape.kind(*token) == Kind::Object);
    objects.any(|object| !tape.members(object).map(|(key, _)| tape.written(key)).all_unique())
}

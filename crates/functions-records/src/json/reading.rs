//! `from_json`.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::NullBuffer;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, Spelling, param};
use unskew_plan::{Result, Semantics, Type, fail};
use unskew_records::json::convert::{Converter, Slot};
use unskew_records::json::scanner::{Allowances, Scanned, Scanner};
use unskew_records::json::tape::Kind;
use unskew_records::malformed::{Cause, Fault, Mode, Policy};
use unskew_records::options::Options;
use unskew_records::times::TimeOptions;
use unskew_records::types::spark_type;

use crate::arguments::{Configured, check_policy, named_after_first, options, parse_schema, take_schema, text};
use crate::batch::{Members, Texts};
use crate::conditions::*;

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar("from_json", "The struct, array or map that a JSON text holds.")
            .takes([text("jsonStr"), param("schema", Accepts::Any), options()])
            .nulls(Nulls::Always)
            .named(name)
            .build(build)
            .kernel(from_json),
    ]
}

fn name(call: &Spelling) -> String {
    match call.arguments.get(1).map(|schema| parse_schema(schema, &Semantics::default())) {
        Some(Ok(Type::Map { .. })) => "entries".to_owned(),
        _ => named_after_first(call),
    }
}

fn build(call: &mut Call) -> Result<Expr> {
    let schema = take_schema(call, 1)?;
    let reader = Reader::of_call(call)?;
    if !schema.is_nested() && schema != Type::Variant {
        return fail!(INVALID_JSON_SCHEMA, "`from_json` gives a struct, an array or a map, not {}", schema.sql());
    }
    if schema.contains(&|part| matches!(part, Type::Map { key, .. } if !key.is_string())) {
        return fail!(INVALID_JSON_MAP_KEY_TYPE, "the keys of a map in JSON are strings, unlike in {}", schema.sql());
    }
    check_policy(&reader.policy, &schema)?;
    call.run(schema)
}

struct Reader {
    allowed: Allowances,
    times: TimeOptions,
    policy: Policy,
}

impl Configured for Reader {
    fn take(options: &mut Options, semantics: &Semantics) -> datafusion_common::Result<Self> {
        Ok(Self {
            allowed: Allowances::take(options)?,
            times: TimeOptions::take(options, semantics)?,
            policy: Policy::take(options, Some(&semantics.corrupt_column))?,
        })
    }
}

/// The first value of each text. A broken text has none.
struct Roots {
    slots: Vec<Slot>,
    /// A text of nothing but spaces gives NULL, and is not malformed.
    filled: NullBuffer,
}

fn from_json(inputs: &Inputs) -> Result<ArrayRef> {
    let reader = Reader::of_kernel(inputs)?;
    let texts = Texts::of(&inputs.array(0)?)?;
    let mut scanner = Scanner::new(&texts.joined, reader.allowed);
    let mut roots = scan(&mut scanner, &texts);
    if matches!(inputs.result_type(), Type::Array { element, .. } if matches!(**element, Type::Struct(_))) {
        // One object counts as an array of one.
        for root in roots.slots.iter_mut().filter_map(|slot| slot.value.as_mut()) {
            if scanner.tape.kind(*root) == Kind::Object {
                *root = scanner.tape.enclose(*root);
            }
        }
    }
    let converter = Converter {
        tape: &scanner.tape,
        times: &reader.times,
        allows_non_finite: reader.allowed.non_finite_numbers,
        keeps_spelling: false,
        malformed_records: Vec::new(),
    };
    match inputs.result_type() {
        _ if roots.filled.null_count() == inputs.rows() => Ok(new_null_array(inputs.result_layout(), inputs.rows())),
        Type::Struct(_) => structs(converter, &Members::of(inputs, &reader.policy)?, &texts, roots),
        _ => collections(converter, inputs, reader.policy.mode, &texts, roots),
    }
}

fn scan(scanner: &mut Scanner, texts: &Texts) -> Roots {
    let mut slots = Vec::with_capacity(texts.places.len());
    let mut filled = Vec::with_capacity(texts.places.len());
    for (place, record) in texts.places.iter().zip(0..) {
        scanner.focus(place.clone());
        let scanned = scanner.next_value();
        filled.push(!matches!(scanned, Scanned::Nothing));
        slots.push(Slot { value: if let Scanned::Value(value) = scanned { Some(value) } else { None }, record });
    }
    Roots { slots, filled: filled.into() }
}

/// A malformed text still gives a struct, with the members that could be read.
fn structs(mut converter: Converter, members: &Members, texts: &Texts, roots: Roots) -> Result<ArrayRef> {
    let fault = |row: usize, cause| Fault { record: texts.get(row), cause };
    let mut faults = vec![None; roots.slots.len()];
    for row in roots.filled.valid_indices() {
        if roots.slots[row].value.is_none_or(|root| converter.tape.kind(root) != Kind::Object) {
            faults[row] = Some(fault(row, Cause::NoJsonObject));
        }
    }
    let fields = members.in_records();
    let mut columns = Vec::new();
    for (values, field) in converter.fields(&roots.slots, &fields).into_iter().zip(fields) {
        columns.push(converter.column(&values, &spark_type(field)?).map_err(plain)?.values);
        for row in converter.malformed_records.drain(..).map(|record| record as usize) {
            faults[row].get_or_insert(fault(row, Cause::Value(field)));
        }
    }
    members.structs(columns, &faults, Some(roots.filled))
}

fn collections(mut converter: Converter, inputs: &Inputs, mode: Mode, texts: &Texts, roots: Roots) -> Result<ArrayRef> {
    let values = converter.column(&roots.slots, inputs.result_type()).map_err(plain)?.values;
    if mode == Mode::FailFast {
        let unread = roots.filled.valid_indices().filter(|row| values.is_null(*row));
        if let Some(row) = unread.chain(converter.malformed_records.iter().map(|record| *record as usize)).min() {
            let fault = Fault { record: texts.get(row), cause: Cause::Root(inputs.result_layout()) };
            return Err(fault.failing_fast().into());
        }
    }
    Ok(values)
}

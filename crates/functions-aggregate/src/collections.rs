//! Aggregates that keep all of a group's values, in an array or in one text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{LexicographicalComparator, SortColumn, SortOptions, cast, filter};
use arrow::datatypes::DataType;
use datafusion_functions_aggregate::array_agg::array_agg_udaf;
use unskew_functions::{Accepts, Aggregate, Call, Expr, Function, Inputs, Kernel, Nulls, Op, SortKey, Spelling, param};
use unskew_plan::{Class, Condition, Literal, Result, Type, fail};

use crate::building::{check_whole_partition, of_known};
use crate::conditions::{
    MISMATCH_WITH_DISTINCT_INPUT, MISMATCH_WITH_DISTINCT_INPUT_UNSAFE_CAST, UNSUPPORTED_INPUT_TYPE,
};
use crate::folds::tally::Tallied;

/// An empty array in place of NULL, which DataFusion collects from no rows.
const OR_EMPTY: Kernel = Kernel { name: "or_empty", run: or_empty };

/// Each array of structs as an array of their first members.
const UNBOX: Kernel = Kernel {
    name: "unbox",
    run: |inputs| {
        let (_, offsets, boxes, nulls) = inputs.array(0)?.as_list::<i32>().clone().into_parts();
        let items = Arc::clone(boxes.as_struct().column(0));
        let item = Arc::new(arrow::datatypes::Field::new_list_field(items.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
    },
};

pub fn functions() -> Vec<Function> {
    vec![
        Function::aggregate("collect_list", "An array of the values that are not NULL.")
            .aliases(["array_agg"])
            .takes([param("expr", Accepts::Any)])
            .with_null_treatment()
            .uses(array_agg_udaf())
            .uses_kernels([OR_EMPTY, UNBOX])
            .named(|call| name_collection(call, "collect_list"))
            .build(|call| build_array(call, call.modifiers.is_distinct)),
        Function::aggregate("collect_set", "An array of the distinct values that are not NULL.")
            .takes([param("expr", Accepts::Any)])
            .with_null_treatment()
            .uses(Tallied::Set.aggregator())
            .named(|call| name_collection(call, "collect_set"))
            .build(|call| build_set(call)),
        Function::aggregate("collect_union", "An array of the distinct elements of arrays that are not NULL.")
            .takes([param("expr", Accepts::Array).exactly()])
            .build(|call| {
                let arrays = build_set(call)?;
                call.call("array_compact", [call.call("array_distinct", [call.call("flatten", [arrays])?])?])
            }),
        Function::aggregate("listagg", "The values that are not NULL, joined by a delimiter.")
            .aliases(["string_agg"])
            .takes([
                param("expr", [Type::String, Type::Binary]),
                param("delimiter", [Type::String, Type::Binary, Type::Null]).constant().or(Literal::Null(Type::Null)),
            ])
            .with_order()
            .named(|call| call.as_call(if call.within_group.is_empty() { call.name } else { "listagg" }))
            .nulls(Nulls::Always)
            .kernel(join)
            .build(build_listagg),
    ]
}

fn name_collection(call: &Spelling, name: &str) -> String {
    call.as_call(name) + if call.ignores_nulls == Some(false) { " RESPECT NULLS" } else { "" }
}

fn build_set(call: &Call) -> Result<Expr> {
    if call.type_of(0).contains(&|part| matches!(part, Type::Map { .. })) {
        return fail!(UNSUPPORTED_INPUT_TYPE, "`{}` cannot take maps", call.function.name);
    }
    build_array(call, true)
}

fn build_array(call: &Call, is_distinct: bool) -> Result<Expr> {
    let value = call.argument(0);
    let keeps_nulls = call.modifiers.ignores_nulls == Some(false);
    let result = Type::array(value.data_type().clone(), keeps_nulls);
    let values = if keeps_nulls {
        let boxes = collected(call, call.call("struct", [value])?, is_distinct)?;
        call.kernel(UNBOX, vec![boxes], result.clone(), true)?
    } else {
        collected(call, value, is_distinct)?
    };
    call.kernel(OR_EMPTY, vec![values], result, false)
}

/// The values that are not NULL, or perhaps NULL if there are none.
fn collected(call: &Call, value: Expr, is_distinct: bool) -> Result<Expr> {
    let result = Type::array(value.data_type().clone(), false);
    // In a group the driver finds the distinct values, and can spread a hot one.
    let aggregate = if is_distinct && call.modifiers.window.is_some() {
        of_known(call, Tallied::Set.aggregator(), vec![call.key(value)?])?
    } else {
        Aggregate { is_distinct, ignores_nulls: true, ..of_known(call, array_agg_udaf(), vec![value])? }
    };
    call.finish(aggregate, result, true)
}

fn or_empty(inputs: &Inputs) -> Result<ArrayRef> {
    let lists = inputs.array(0)?;
    if lists.null_count() == 0 {
        return Ok(lists);
    }
    // Filtering drops any items that lie beneath a NULL.
    let known = filter(&lists, &arrow::compute::is_not_null(&lists)?)?;
    let (item, _, items, _) = known.as_list::<i32>().clone().into_parts();
    let lists = lists.as_list::<i32>();
    let lengths = (0..lists.len()).map(|row| if lists.is_valid(row) { lists.value_length(row) as usize } else { 0 });
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, None)?))
}

/// Collects structs of the value and its sort keys. The kernel gets them, the delimiter, and two flags for each key.
fn build_listagg(call: &mut Call) -> Result<Expr> {
    let value = call.argument(0);
    let result = call.type_of(0).clone();
    if ![&result, &Type::Null].contains(&call.type_of(1)) {
        let delimiter = call.type_of(1).sql();
        return fail!(
            unskew_functions::conditions::DATA_DIFF_TYPES,
            "{} cannot be joined by {delimiter}",
            result.sql()
        );
    }
    let keys = call.modifiers.within_group.clone();
    if !keys.is_empty() {
        check_whole_partition(call)?;
    }
    if call.modifiers.is_distinct {
        check_distinct_order(&value, &keys)?;
    }
    let mut members = vec![value.clone()];
    let mut flags = Vec::new();
    for key in keys {
        call.check_orderable(key.value.data_type())?;
        members.push(call.key(key.value)?);
        flags.extend([Expr::from(key.is_descending), key.nulls_first.into()]);
    }
    let entry = call.call("struct", members)?.only_if(value.not_null_test())?;
    let delimiter = call.cast(call.argument(1), &result)?;
    call.arguments = vec![collected(call, entry, call.modifiers.is_distinct)?, delimiter];
    call.arguments.extend(flags);
    call.run(result)
}

/// Distinct values can be ordered only by themselves, or by what they were spelt from if no two of those are spelt alike.
fn check_distinct_order(value: &Expr, keys: &[SortKey]) -> Result<()> {
    let source = match value.op() {
        Op::Convert(source) => Some(source),
        Op::Kernel { kernel, arguments, .. } if kernel.name.ends_with("_cast") => arguments.first(),
        _ => None,
    };
    match keys {
        [] => Ok(()),
        [key] if key.value == *value => Ok(()),
        [key] if Some(&key.value) == source => match key.value.data_type() {
            unsafe_type @ (Type::Float | Type::Double | Type::Timestamp) => {
                fail!(
                    MISMATCH_WITH_DISTINCT_INPUT_UNSAFE_CAST,
                    "distinct texts cannot be ordered as {}",
                    unsafe_type.sql()
                )
            }
            _ => Ok(()),
        },
        _ => fail!(MISMATCH_WITH_DISTINCT_INPUT, "with DISTINCT, WITHIN GROUP must order by the value itself"),
    }
}

fn join(inputs: &Inputs) -> Result<ArrayRef> {
    let lists = inputs.array(0)?;
    let lists = lists.as_list::<i32>();
    let members = lists.values().as_struct().columns();
    let mut keys = Vec::new();
    for (index, key) in members.iter().enumerate().skip(1) {
        let flag = |place| inputs.values::<bool>(place).map(|flag| flag.get(0) == Some(true));
        let options = SortOptions { descending: flag(2 * index)?, nulls_first: flag(2 * index + 1)? };
        keys.push(SortColumn { values: Arc::clone(key), options: Some(options) });
    }
    let order = LexicographicalComparator::try_new(&keys)?;
    let values = cast(&members[0], &DataType::BinaryView)?;
    let values = values.as_binary_view();
    let delimiter = cast(inputs.compact(1)?.0, &DataType::BinaryView)?;
    let delimiter = delimiter.as_binary_view().iter().next().flatten().unwrap_or_default();
    inputs.each_row(|row| {
        let bounds = lists.value_offsets();
        let mut entries: Vec<usize> = (bounds[row] as usize..bounds[row + 1] as usize).collect();
        if lists.is_null(row) || entries.is_empty() {
            return Ok(None);
        }
        entries.sort_by(|a, b| order.compare(*a, *b));
        let parts: Vec<&[u8]> = entries.into_iter().map(|entry| values.value(entry)).collect();
        if parts.iter().map(|part| part.len() + delimiter.len()).sum::<usize>() > i32::MAX as usize {
            return fail!(Condition::unnamed(Class::Runtime), "the result of `listagg` would be longer than 2 GiB");
        }
        Ok(Some(parts.join(delimiter)))
    })
}

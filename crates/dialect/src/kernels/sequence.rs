//! `sequence`. DataFusion's gives nothing for a step that leads away, and lets the day slip when it steps by months.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Builder, ListBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit};
use datafusion::common::{Result, exec_err};

use super::Inputs;

const MAX_ITEMS: usize = 100_000_000;

pub fn sequence(inputs: &Inputs) -> Result<ArrayRef> {
    let (starts, stops) = (cast(&inputs.array(0)?, &DataType::Int64)?, cast(&inputs.array(1)?, &DataType::Int64)?);
    let (starts, stops, mut steps) =
        (starts.as_primitive::<Int64Type>(), stops.as_primitive::<Int64Type>(), inputs.array(2)?);
    if !steps.data_type().is_integer() {
        steps = cast(&steps, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    }
    let mut lists = ListBuilder::new(Int64Builder::new());
    for row in 0..inputs.rows {
        if starts.is_null(row) || stops.is_null(row) || steps.is_null(row) {
            lists.append_null();
            continue;
        }
        let (start, stop) = (starts.value(row), stops.value(row));
        let item = |number: i32| match steps.as_primitive_opt::<IntervalMonthDayNanoType>() {
            None => steps.as_primitive::<Int64Type>().value(row).checked_mul(number.into())?.checked_add(start),
            Some(steps) => {
                let step = Some(steps.value(row)).filter(|step| step.nanoseconds == 0)?;
                let offset =
                    IntervalMonthDayNano::new(step.months.checked_mul(number)?, step.days.checked_mul(number)?, 0);
                Date32Type::add_month_day_nano_opt(start as i32, offset).map(i64::from)
            }
        };
        if start != stop && item(1).map(|next| next.cmp(&start)) != Some(stop.cmp(&start)) {
            return exec_err!(
                "the step of a sequence must lead from its start to its stop, and for dates by whole days"
            );
        }
        let (within, most) = (start.min(stop)..=start.max(stop), if start == stop { 1 } else { i32::MAX });
        for item in (0..most).map_while(|number| item(number).filter(|item| within.contains(item))) {
            if lists.values().values_slice().len() >= MAX_ITEMS {
                return exec_err!("the sequences of one batch of rows have more than {MAX_ITEMS} items");
            }
            lists.values().append_value(item);
        }
        lists.append(true);
    }
    Ok(cast(&(Arc::new(lists.finish()) as ArrayRef), &inputs.result)?)
}

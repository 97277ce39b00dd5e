//! Exact counts of distinct whole numbers: each is a bit in the bitmap of its bucket.

use unskew_functions::{Accepts, Call, Function, param};
use unskew_plan::{Result, Type};

use crate::building::of_known;
use crate::folds::bitmap::{BITS, Bitmaps};

pub fn functions() -> Vec<Function> {
    let of_number = |name, summary| Function::scalar(name, summary).takes([param("child", Type::BigInt)]);
    vec![
        of_number("bitmap_bucket_number", "The bucket whose bitmap has a number's bit.").kernel(|inputs| {
            inputs.map1(|number: i64| if number > 0 { 1 + (number - 1) / BITS } else { number / BITS })
        }),
        of_number("bitmap_bit_position", "A number's bit in the bitmap of its bucket.").kernel(|inputs| {
            inputs.map1(|number: i64| if number > 0 { (number - 1) % BITS } else { -(number % BITS) })
        }),
        Function::scalar("bitmap_count", "The number of bits that are set in a bitmap.")
            .takes([param("child", Accepts::Any)])
            .build(|call| check_bitmap(call).and_then(|()| call.run(Type::BigInt)))
            .kernel(|inputs| {
                inputs.map1(|bytes: &[u8]| bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
            }),
        aggregate(Bitmaps::Construct, "A bitmap with the bits at these positions set.")
            .takes([param("child", Type::BigInt)]),
        aggregate(Bitmaps::Or, "The bits that are set in any bitmap."),
        aggregate(Bitmaps::And, "The bits that are set in all bitmaps."),
    ]
}

fn aggregate(kind: Bitmaps, summary: &'static str) -> Function {
    Function::aggregate(kind.name(), summary).takes([param("child", Accepts::Any)]).uses(kind.aggregator()).build(
        move |call| {
            if kind != Bitmaps::Construct {
                check_bitmap(call)?;
            }
            call.finish(of_known(call, kind.aggregator(), vec![call.argument(0)])?, Type::Binary, false)
        },
    )
}

/// Not even a bare `NULL` is converted.
fn check_bitmap(call: &Call) -> Result<()> {
    if *call.type_of(0) == Type::Binary { Ok(()) } else { Err(call.wrong_type(0, &"BINARY")) }
}

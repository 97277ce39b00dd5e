//! Which casts exist, and what can be said of one before any value is seen.

use unskew_plan::{CastMode, Decimal, Result, Type, fail};

use crate::conditions::{CAST_WITH_CONF_SUGGESTION, CAST_WITH_FUNC_SUGGESTION, CAST_WITHOUT_SUGGESTION};

/// Fails with Spark's `DATATYPE_MISMATCH` condition if there is no such cast.
pub fn check(from: &Type, to: &Type, mode: CastMode) -> Result<()> {
    if can_cast(from, to, mode) {
        return Ok(());
    }
    let refusal = format!("{} cannot be cast to {}", from.sql(), to.sql());
    match (mode, from, to) {
        (CastMode::Legacy, ..) => fail!(CAST_WITHOUT_SUGGESTION, "{refusal}"),
        (_, number, Type::Date) if number.is_numeric() => {
            fail!(CAST_WITH_FUNC_SUGGESTION, "{refusal}; date_from_unix_date makes a date of a number of days")
        }
        (_, Type::Date, number) if number.is_numeric() => {
            fail!(CAST_WITH_FUNC_SUGGESTION, "{refusal}; unix_date gives a date's number of days")
        }
        (CastMode::Ansi, ..) if can_cast(from, to, CastMode::Legacy) => {
            fail!(CAST_WITH_CONF_SUGGESTION, "{refusal} unless spark.sql.ansi.enabled is false")
        }
        _ => fail!(CAST_WITHOUT_SUGGESTION, "{refusal}"),
    }
}

pub fn can_cast(from: &Type, to: &Type, mode: CastMode) -> bool {
    let fits = |from: Part, to: Part| {
        let may_be_null = from.nullable || (mode != CastMode::Ansi && may_fail(from.data_type, to.data_type));
        can_cast(from.data_type, to.data_type, mode) && (to.nullable || !may_be_null)
    };
    if let Some(all_fit) = all_parts(from, to, fits) {
        return all_fit;
    }
    can_cast_leaf(from, to) || (mode == CastMode::Legacy && is_legacy_cast(from, to))
}

fn can_cast_leaf(from: &Type, to: &Type) -> bool {
    let is_exact = |number: &Type| number.is_numeric() && !number.is_floating();
    let is_number_or_boolean = |side: &Type| side.is_numeric() || *side == Type::Boolean;
    match (from, to) {
        _ if from == to || *from == Type::Null || to.is_string() => true,
        (Type::Variant, _) => can_be_in_variant(to),
        // Objects have no order of keys, so they are made only by asking for them.
        (_, Type::Variant) => {
            can_be_in_variant(from) && !from.contains(&|part| matches!(part, Type::Struct(_) | Type::Map { .. }))
        }
        _ if from.is_string() => to.is_atomic() || *to == Type::CalendarInterval,
        (Type::YearMonth(_), Type::YearMonth(_)) | (Type::DayTime(_), Type::DayTime(_)) => true,
        (interval, other) | (other, interval) if interval.is_ansi_interval() => is_exact(other),
        (Type::Timestamp, number) | (number, Type::Timestamp) if number.is_numeric() => true,
        _ => (from.is_datetime() && to.is_datetime()) || (is_number_or_boolean(from) && is_number_or_boolean(to)),
    }
}

pub fn can_be_in_variant(data_type: &Type) -> bool {
    !data_type.contains(&|part| match part {
        Type::Map { key, .. } => !key.is_string(),
        _ => part.is_ansi_interval() || matches!(part, Type::CalendarInterval | Type::Null | Type::Time),
    })
}

fn is_legacy_cast(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Date | Type::Timestamp, Type::Boolean) | (Type::Boolean, Type::Timestamp) => true,
        (Type::Date, _) => to.is_numeric(),
        (_, Type::Binary) => from.is_integral(),
        _ => false,
    }
}

/// Whether the cast may turn a value into NULL. This decides a column's nullability, and is cautious where Spark is.
pub fn makes_nulls(from: &Type, to: &Type, mode: CastMode) -> bool {
    match mode {
        _ if *from == Type::Variant => true,
        CastMode::Try => !(can_widen(from, to) || (from.is_string() && *to == Type::Binary)),
        CastMode::Ansi | CastMode::Legacy => may_fail(from, to),
    }
}

fn may_fail(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to || *from == Type::Null || *to == Type::Variant => false,
        (Type::Variant, _) => true,
        _ if to.is_string() => false,
        _ if from.is_string() => *to != Type::Binary,
        (Type::Timestamp, Type::TinyInt | Type::SmallInt | Type::Int) => true,
        (Type::Float | Type::Double, Type::Timestamp) => true,
        (Type::Timestamp, Type::Date) | (Type::Date, Type::Timestamp) => false,
        (Type::Date, _) | (_, Type::Date | Type::CalendarInterval) => true,
        (Type::Boolean, Type::Decimal(to)) => to.whole_digits() == 0,
        // One more digit leaves room for rounding up.
        (Type::Decimal(from), Type::Decimal(to)) => !to.holds(*from) && to.whole_digits() <= from.whole_digits(),
        (_, Type::Decimal(to)) => !exact_digits(from).is_some_and(|from| to.holds(from)),
        (Type::Float | Type::Double | Type::Decimal(_), _) => to.is_integral(),
        _ => false,
    }
}

/// Whether Spark takes the cast to lose nothing. Only such casts are implicit under the strict policy for `INSERT`.
pub fn can_widen(from: &Type, to: &Type) -> bool {
    let fits = |from: Part, to: Part| can_widen(from.data_type, to.data_type) && (to.nullable || !from.nullable);
    if let Some(all_fit) = all_parts(from, to, fits) {
        return all_fit;
    }
    match (from, to) {
        _ if from == to || *from == Type::Null => true,
        _ if to.is_string() => !from.is_nested(),
        (Type::Decimal(_), _) | (_, Type::Decimal(_)) => holds_exactly(to, from),
        (Type::Timestamp, Type::BigInt) | (Type::BigInt, Type::Timestamp) => true,
        (Type::YearMonth(_), Type::YearMonth(_)) | (Type::DayTime(_), Type::DayTime(_)) => true,
        (Type::Float, Type::Double) => true,
        _ if from.is_integral() => to.is_floating() || holds_exactly(to, from),
        _ => from.is_datetime() && to.is_timestamp(),
    }
}

/// Whether `INSERT` casts a value to its column's type under the ANSI policy.
pub fn can_store(from: &Type, to: &Type) -> bool {
    let fits = |from: Part, to: Part| can_store(from.data_type, to.data_type) && (to.nullable || !from.nullable);
    if let Some(all_fit) = all_parts(from, to, fits) {
        return all_fit;
    }
    match (from, to) {
        _ if from == to || *from == Type::Null => true,
        _ if to.is_string() => !from.is_nested(),
        (Type::YearMonth(_), Type::YearMonth(_)) | (Type::DayTime(_), Type::DayTime(_)) => true,
        _ => (from.is_numeric() && to.is_numeric()) || (from.is_datetime() && to.is_datetime()),
    }
}

/// Whether Arrow's cast is Spark's and cannot fail. DataFusion sees through such a cast, to prune files.
pub fn is_native(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Null, _) => true,
        (Type::YearMonth(from), Type::YearMonth(to)) | (Type::DayTime(from), Type::DayTime(to)) => to.last >= from.last,
        (Type::TinyInt | Type::SmallInt, Type::Float | Type::Double) | (Type::Int | Type::Float, Type::Double) => true,
        (Type::Decimal(_), _) if to.is_integral() => false,
        _ => holds_exactly(to, from),
    }
}

fn holds_exactly(wider: &Type, narrower: &Type) -> bool {
    exact_digits(wider).zip(exact_digits(narrower)).is_some_and(|(wider, narrower)| wider.holds(narrower))
}

fn exact_digits(data_type: &Type) -> Option<Decimal> {
    Decimal::holding(data_type).filter(|_| !data_type.is_floating())
}

/// An array's element, a map's key or value, or a struct's member.
#[derive(Clone, Copy)]
struct Part<'a> {
    data_type: &'a Type,
    nullable: bool,
}

/// Whether each pair of parts passes a test, or `None` unless the types are nested and of one kind.
fn all_parts(from: &Type, to: &Type, test: impl Fn(Part, Part) -> bool) -> Option<bool> {
    if !from.is_nested() || std::mem::discriminant(from) != std::mem::discriminant(to) {
        return None;
    }
    let from = parts(from);
    let to = parts(to);
    Some(from.len() == to.len() && from.into_iter().zip(to).all(|(from, to)| test(from, to)))
}

fn parts(nested: &Type) -> Vec<Part<'_>> {
    let part = |data_type, nullable| Part { data_type, nullable };
    match nested {
        Type::Array { element, contains_null } => vec![part(element, *contains_null)],
        Type::Map { key, value, value_contains_null } => vec![part(key, false), part(value, *value_contains_null)],
        Type::Struct(fields) => fields.iter().map(|field| part(&field.data_type, field.nullable)).collect(),
        _ => Vec::new(),
    }
}

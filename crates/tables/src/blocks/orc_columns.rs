//! The streams of an ORC stripe, in the format's first and plainest encodings.
//!
//! Every part of a nested type is a column, numbered from the root down. It has a value only where its parent has one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int64Type, IntervalYearMonthType,
};
use datafusion::common::Result;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, StringPair, stream};
use unskew_plan::Type;
use unskew_values::Zone;

/// Timestamps count from the start of 2015, on the writer's clock.
pub const EPOCH_MICROS: i64 = 1_420_070_400_000_000;
/// The attribute under which Spark notes a type that ORC lacks.
pub const SPARK_TYPE: &str = "spark.sql.catalyst.type";

const LONGEST_GROUP: usize = 128;
const SHORTEST_RUN: usize = 3;

pub struct Columns {
    columns: Vec<Column>,
    zone: Zone,
}

#[derive(Default)]
struct Column {
    declared: proto::Type,
    is_present: Vec<bool>,
    flags: Vec<bool>,
    data: Vec<u8>,
    /// Lengths, scales or nanoseconds.
    second: Vec<u8>,
    values: u64,
    has_null: bool,
}

impl Columns {
    pub fn new(row: &Type, zone: Zone) -> Self {
        let mut columns = Self { columns: Vec::new(), zone };
        columns.declare(row);
        columns
    }

    fn declare(&mut self, of: &Type) -> u32 {
        let number = self.columns.len();
        self.columns.push(Column::default());
        let mut declared = proto::Type::default();
        declared.set_kind(kind_of(of));
        match of {
            Type::Decimal(digits) => {
                declared.precision = Some(digits.precision.into());
                declared.scale = Some(digits.scale.into());
            }
            Type::TimestampNtz | Type::DayTime(_) | Type::YearMonth(_) => {
                declared.attributes.push(StringPair { key: Some(SPARK_TYPE.to_owned()), value: Some(of.to_string()) });
            }
            Type::Array { element, .. } => declared.subtypes = vec![self.declare(element)],
            Type::Map { key, value, .. } => declared.subtypes = vec![self.declare(key), self.declare(value)],
            Type::Struct(members) => {
                declared.field_names = members.iter().map(|member| member.name.clone()).collect();
                declared.subtypes = members.iter().map(|member| self.declare(&member.data_type)).collect();
            }
            _ => {}
        }
        self.columns[number].declared = declared;
        number as u32
    }

    pub fn types(&self) -> Vec<proto::Type> {
        self.columns.iter().map(|column| column.declared.clone()).collect()
    }

    /// For each column, how many values it has had, and whether a NULL.
    pub fn counts(&self) -> impl Iterator<Item = (u64, bool)> {
        self.columns.iter().map(|column| (column.values, column.has_null))
    }

    pub fn buffered_bytes(&self) -> usize {
        self.columns.iter().map(|it| it.is_present.len() + it.flags.len() + it.data.len() + it.second.len()).sum()
    }

    pub fn add_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        self.add(0, &(Arc::new(StructArray::from(rows.clone())) as ArrayRef))
    }

    fn add(&mut self, number: usize, all: &ArrayRef) -> Result<()> {
        let column = &mut self.columns[number];
        let is_present = is_not_null(all)?;
        let values = filter(all, &is_present)?;
        column.is_present.extend(is_present.values());
        column.values += values.len() as u64;
        column.has_null |= values.len() < all.len();
        let mut listed = |offsets: &[i32], items: &[ArrayRef]| {
            write_numbers(offsets.windows(2).map(|ends| (ends[1] - ends[0]) as u64), &mut column.second);
            let first = offsets[0] as usize;
            let last = offsets[offsets.len() - 1] as usize;
            items.iter().map(|items| items.slice(first, last - first)).collect()
        };
        let parts: Vec<ArrayRef> = match values.data_type() {
            DataType::Struct(_) => values.as_struct().columns().to_vec(),
            DataType::Map(..) => listed(values.as_map().value_offsets(), values.as_map().entries().columns()),
            DataType::List(_) => {
                listed(values.as_list::<i32>().value_offsets(), std::slice::from_ref(values.as_list::<i32>().values()))
            }
            _ => return column.add_scalars(&values, self.zone),
        };
        for (part, values) in column.declared.subtypes.clone().into_iter().zip(&parts) {
            self.add(part as usize, values)?;
        }
        Ok(())
    }

    /// Those of each column, which then starts on the next stripe.
    pub fn take_streams(&mut self) -> impl Iterator<Item = Vec<(stream::Kind, Vec<u8>)>> {
        self.columns.iter_mut().map(Column::take_streams)
    }
}

impl Column {
    fn add_scalars(&mut self, values: &ArrayRef, zone: Zone) -> Result<()> {
        match values.data_type() {
            DataType::Boolean => self.flags.extend(values.as_boolean().values()),
            DataType::Int8 => write_bytes(values.as_primitive::<Int8Type>().values().inner(), &mut self.data),
            DataType::Float32 => {
                self.data.extend(values.as_primitive::<Float32Type>().values().iter().flat_map(|it| it.to_le_bytes()))
            }
            DataType::Float64 => {
                self.data.extend(values.as_primitive::<Float64Type>().values().iter().flat_map(|it| it.to_le_bytes()))
            }
            DataType::Utf8View | DataType::BinaryView => {
                let bytes = cast(values, &DataType::BinaryView)?;
                write_numbers(bytes.as_binary_view().lengths().map(u64::from), &mut self.second);
                bytes.as_binary_view().bytes_iter().for_each(|bytes| self.data.extend(bytes));
            }
            DataType::Decimal128(_, scale) => {
                for digits in values.as_primitive::<Decimal128Type>().values() {
                    write_varint((digits << 1 ^ digits >> 127).cast_unsigned(), &mut self.data);
                }
                write_numbers(std::iter::repeat_n(zigzag((*scale).into()), values.len()), &mut self.second);
            }
            DataType::Timestamp(_, Some(_)) => {
                self.add_instants(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().values(), zone)
            }
            DataType::Interval(_) => {
                let months = values.as_primitive::<IntervalYearMonthType>().values();
                write_numbers(months.iter().map(|months| zigzag((*months).into())), &mut self.data);
            }
            _ => {
                let numbers = cast(values, &DataType::Int64)?;
                write_numbers(numbers.as_primitive::<Int64Type>().values().iter().copied().map(zigzag), &mut self.data);
            }
        }
        Ok(())
    }

    fn add_instants(&mut self, instants: &[i64], zone: Zone) {
        let epoch = EPOCH_MICROS / 1_000_000 - i64::from(zone.offset_at(EPOCH_MICROS));
        // Before 1970, readers take a second off where there are milliseconds.
        let seconds =
            |micros: &i64| micros.div_euclid(1_000_000) + i64::from(*micros < 0 && micros.rem_euclid(1_000_000) > 999);
        write_numbers(instants.iter().map(|micros| zigzag(seconds(micros) - epoch)), &mut self.data);
        // The low bits say that the nanoseconds have three more zeros.
        let fractions = instants.iter().map(|micros| micros.rem_euclid(1_000_000) as u64);
        write_numbers(fractions.map(|micros| if micros == 0 { 0 } else { micros << 3 | 2 }), &mut self.second);
    }

    fn take_streams(&mut self) -> Vec<(stream::Kind, Vec<u8>)> {
        use stream::Kind::{Data, Length, Present, Secondary};
        let is_present = std::mem::take(&mut self.is_present);
        let data = std::mem::take(&mut self.data);
        let second = std::mem::take(&mut self.second);
        let mut streams = match self.declared.kind() {
            Kind::Struct => Vec::new(),
            Kind::List | Kind::Map => vec![(Length, second)],
            Kind::Boolean => vec![(Data, bits(&std::mem::take(&mut self.flags)))],
            Kind::String | Kind::Binary => vec![(Data, data), (Length, second)],
            Kind::Decimal | Kind::Timestamp => vec![(Data, data), (Secondary, second)],
            _ => vec![(Data, data)],
        };
        if is_present.contains(&false) {
            streams.insert(0, (Present, bits(&is_present)));
        }
        streams
    }
}

fn kind_of(data_type: &Type) -> Kind {
    match data_type {
        Type::Boolean => Kind::Boolean,
        Type::TinyInt => Kind::Byte,
        Type::SmallInt => Kind::Short,
        Type::Int | Type::YearMonth(_) => Kind::Int,
        Type::BigInt | Type::DayTime(_) | Type::TimestampNtz => Kind::Long,
        Type::Float => Kind::Float,
        Type::Double => Kind::Double,
        Type::Decimal(_) => Kind::Decimal,
        Type::Binary => Kind::Binary,
        Type::Date => Kind::Date,
        Type::Timestamp => Kind::Timestamp,
        Type::Array { .. } => Kind::List,
        Type::Map { .. } => Kind::Map,
        Type::Struct(_) => Kind::Struct,
        _ => Kind::String,
    }
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63).cast_unsigned()
}

fn write_varint(mut number: u128, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Each group is one number repeated, or else a list of numbers.
fn write_numbers(numbers: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    let numbers: Vec<u64> = numbers.collect();
    for group in numbers.chunks(LONGEST_GROUP) {
        if group.len() >= SHORTEST_RUN && group.iter().all(|number| *number == group[0]) {
            out.extend([(group.len() - SHORTEST_RUN) as u8, 0]);
            write_varint(group[0].into(), out);
        } else {
            out.push((group.len() as u8).wrapping_neg());
            group.iter().for_each(|number| write_varint((*number).into(), out));
        }
    }
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    for group in bytes.chunks(LONGEST_GROUP) {
        out.push((group.len() as u8).wrapping_neg());
        out.extend(group);
    }
}

/// The first flag is the highest bit.
fn bits(flags: &[bool]) -> Vec<u8> {
    let byte =
        |flags: &[bool]| flags.iter().zip((0..8).rev()).fold(0, |byte, (flag, bit)| byte | u8::from(*flag) << bit);
    let mut out = Vec::new();
    write_bytes(&flags.chunks(8).map(byte).collect::<Vec<_>>(), &mut out);
    out
}

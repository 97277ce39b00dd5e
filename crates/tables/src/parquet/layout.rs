//! The columns of a file, from its Parquet schema and from what its writer noted in the footer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::{Result, exec_err};
use datafusion::parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use datafusion::parquet::file::metadata::FileMetaData;
use unskew_plan::{Type, UNSUPPORTED_FEATURE};
use unskew_values::json_schema::{self, Declared, Fidelity};
use unskew_values::{Zone, from_arrow, to_arrow};

use super::calendar::{LEGACY_DATES_KEY, LEGACY_INT96_KEY, Mode, Rebase, ZONE_KEY};
use super::rules::{DATES_SETTING, FIELD_IDS_SETTING, INT96_SETTING, Rules};
use super::shape::{Leaf, Names, Shape};
use crate::conditions::refuse;
use crate::types::{REFUSAL, leaves, map_leaves, noted_column, type_name};

pub const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";
pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";

/// The notes on which a layout depends.
pub const NOTES: [&str; 6] =
    [SPARK_SCHEMA_KEY, SPARK_VERSION_KEY, LEGACY_DATES_KEY, LEGACY_INT96_KEY, ZONE_KEY, ARROW_SCHEMA_META_KEY];

#[derive(Debug)]
pub struct Layout {
    /// What the file adds to its table's schema. An INT96 has nanoseconds here, until all files are merged.
    pub fields: Vec<Field>,
    /// The types into which the columns are decoded.
    pub stored: SchemaRef,
    pub columns: Vec<Column>,
    pub names: Names,
    pub is_case_sensitive: bool,
}

#[derive(Debug)]
pub struct Column {
    pub shape: Shape,
    /// Positions among the file's leaves.
    pub leaves: Range<usize>,
}

impl Layout {
    pub fn new(file: &FileMetaData, rules: &Rules) -> Result<Self> {
        let schema = file.schema_descr();
        if rules.matches_field_ids && schema.columns().iter().any(|leaf| leaf.self_type().get_basic_info().has_id()) {
            return exec_err!("{FIELD_IDS_SETTING} is not supported; columns are matched by name");
        }
        let declared = note(file, SPARK_SCHEMA_KEY).filter(|_| rules.obeys_spark_schema).and_then(|json| {
            json_schema::columns(json, if rules.is_as_spark { Fidelity::Exact } else { Fidelity::SameValues })
        });
        let writer = Writer::new(file, rules, declared.is_some());

        let mut stored = Vec::new();
        let mut columns = Vec::new();
        let mut names = Vec::new();
        let mut count = 0;
        for field in parquet_to_arrow_schema(schema, None)?.fields() {
            let first = count;
            let mut shape = Shape::new(field.data_type(), &mut |plain| {
                count += 1;
                writer.leaf(count - 1, plain)
            });
            names.push(match &rules.mapping {
                Some(mapping) => mapping.rename(field, &mut shape)?,
                None => field.name().clone(),
            });
            let mut own = shape.leaves().into_iter();
            let data_type =
                map_leaves(field.data_type(), &mut |plain| own.next().map_or(plain, |leaf| &leaf.stored).clone());
            stored.push(field.as_ref().clone().with_data_type(data_type));
            columns.push(Column { shape, leaves: first..count });
        }

        let fields = columns.iter().zip(schema.root_schema().get_fields()).map(|(column, group)| {
            match group.get_basic_info().logical_type_ref() {
                Some(LogicalType::Variant { .. }) => Field::new(group.name(), to_arrow(&Type::Variant), true),
                _ => table_field(group.name(), &column.shape),
            }
        });
        let fields = match declared {
            Some(declared) => as_declared(fields.collect(), declared, rules),
            None => fields.collect(),
        };
        let names = Names::new(&names);
        Ok(Self {
            fields,
            stored: Arc::new(Schema::new(stored)),
            columns,
            names,
            is_case_sensitive: rules.is_case_sensitive,
        })
    }
}

pub fn note<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let note = file.key_value_metadata()?.iter().find(|note| note.key == key)?;
    Some(note.value.as_deref().unwrap_or_default())
}

/// Fails if one of these columns has a type that we cannot give it.
pub fn check_readable(columns: &Schema) -> Result<()> {
    match columns.fields().iter().find_map(|field| field.metadata().get(REFUSAL)) {
        Some(refusal) => refuse(UNSUPPORTED_FEATURE, refusal),
        None => Ok(()),
    }
}

/// It has no type, so that it merges with whatever other files have under its name.
fn refused(name: &str, cause: &str) -> Field {
    let refusal = format!("the Parquet column {name} cannot be read: {cause}");
    Field::new(name, Null, true).with_metadata(HashMap::from([(REFUSAL.to_owned(), refusal)]))
}

fn table_field(name: &str, shape: &Shape) -> Field {
    // An INTERVAL's months would be dropped in decoding. Spark refuses it too.
    let is_unknown = |leaf: &&Leaf| {
        matches!(leaf.stored, Interval(_)) || matches!(leaf.shown, Time64(_)) || from_arrow(&leaf.shown).is_none()
    };
    let unknown = match shape.leaves().into_iter().find(is_unknown).map(|leaf| &leaf.stored) {
        None => return Field::new(name, shape.shown(), true),
        Some(Interval(_)) => "INTERVAL".to_owned(),
        Some(Time32(_) | Time64(_)) => "TIME".to_owned(),
        Some(other) => type_name(other),
    };
    refused(name, &format!("the type {unknown} is not supported"))
}

/// Spark takes the schema that it noted for the file's. But other tools copy that note to files with other columns, so
/// the command line takes from it only what Parquet's types cannot say.
fn as_declared(stored: Vec<Field>, declared: Vec<Declared>, rules: &Rules) -> Vec<Field> {
    let remedy = match rules.is_as_spark {
        true => "leave the column out, or read its stored values by giving a schema",
        false => "leave the column out, or read its stored values by adding ?sparkSchema=false to the table's path",
    };
    let unsupported = |name: &str, error: &unskew_plan::Error| refused(name, &format!("{}; {remedy}", error.message()));
    if rules.is_as_spark {
        let field = |Declared { name, field }| match field {
            Ok(field) => noted_column(&field),
            Err(error) => unsupported(&name, &error),
        };
        return declared.into_iter().map(field).collect();
    }
    let declared: HashMap<_, _> = declared.into_iter().map(|column| (column.name, column.field)).collect();
    let field = |field: Field| match (declared.get(field.name()), from_arrow(field.data_type())) {
        (Some(Err(error)), _) => unsupported(field.name(), error),
        (Some(Ok(declared)), Some(stored))
            if let better = refined(&stored, &declared.data_type)
                && better != stored =>
        {
            noted_column(&unskew_plan::Field::new(field.name(), better, true))
        }
        _ => field,
    };
    stored.into_iter().map(field).collect()
}

fn refined(stored: &Type, declared: &Type) -> Type {
    match (stored, declared) {
        (Type::BigInt | Type::DayTime(_), Type::DayTime(_)) | (Type::Int, Type::YearMonth(_)) => declared.clone(),
        (Type::Struct(_), Type::Variant) => Type::Variant,
        (Type::Binary | Type::String, _) if declared.is_string() => declared.clone(),
        (Type::Array { element: stored, .. }, Type::Array { element: declared, .. }) => {
            Type::array(refined(stored, declared), true)
        }
        (Type::Map { key, value, .. }, Type::Map { key: declared_key, value: declared_value, .. }) => {
            Type::map(refined(key, declared_key), refined(value, declared_value), true)
        }
        (Type::Struct(stored), Type::Struct(declared)) => {
            let mut members = stored.to_vec();
            for member in &mut members {
                if let Some(other) = declared.iter().find(|other| other.name == member.name) {
                    member.data_type = refined(&member.data_type, &other.data_type);
                }
            }
            Type::structure(members)
        }
        _ => stored.clone(),
    }
}

/// What is known of the program that wrote a file.
struct Writer<'a> {
    file: &'a FileMetaData,
    rules: &'a Rules,
    has_spark_schema: bool,
    /// The type that Arrow had for each leaf.
    arrow_types: Vec<DataType>,
    dates: Option<Rebase>,
    int96: Option<Rebase>,
}

impl<'a> Writer<'a> {
    fn new(file: &'a FileMetaData, rules: &'a Rules, has_spark_schema: bool) -> Self {
        let rebase = |mode: Mode, setting: &'static str, mark: &str, first_gregorian_version: &str| {
            let mode = match note(file, SPARK_VERSION_KEY) {
                Some(version) if version < first_gregorian_version || note(file, mark).is_some() => Mode::Legacy,
                Some(_) => Mode::Corrected,
                None => mode,
            };
            match mode {
                Mode::Corrected => None,
                Mode::Exception => Some(Rebase::Refuse { setting }),
                Mode::Legacy => {
                    Some(Rebase::FromJulian { zone: note(file, ZONE_KEY).unwrap_or(&rules.machine_zone).into() })
                }
            }
        };
        Self {
            file,
            rules,
            has_spark_schema,
            arrow_types: arrow_types(file, rules),
            dates: rebase(rules.dates, DATES_SETTING, LEGACY_DATES_KEY, "3.0.0"),
            int96: rebase(rules.int96, INT96_SETTING, LEGACY_INT96_KEY, "3.1.0"),
        }
    }

    /// `plain` is the type that Parquet's schema alone gives.
    fn leaf(&self, index: usize, plain: &DataType) -> Leaf {
        let column = self.file.schema_descr().column(index);
        if column.physical_type() == Physical::INT96 {
            let is_from_java = self.file.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"));
            return Leaf {
                // Nanoseconds reach only from 1677 to 2262.
                stored: Timestamp(TimeUnit::Microsecond, None),
                shown: Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
                rebase: self.int96.clone(),
                clock_zone: Zone::named(&self.rules.session_zone)
                    .filter(|_| self.rules.int96_is_clock_time && !is_from_java),
            };
        }
        let is_text = *plain == Utf8 || column.converted_type() == ConvertedType::ENUM;
        let stored = match (plain, self.arrow_types.get(index)) {
            (Int64, Some(noted @ (Duration(_) | Timestamp(..) | Date64))) => noted.clone(),
            (Utf8 | Binary, _) if is_text => Utf8View,
            (Binary, _) => BinaryView,
            _ => plain.clone(),
        };
        let rebase = self.dates.clone().filter(|_| matches!(stored, Date32 | Timestamp(..)));
        Leaf { shown: self.shown(&stored), stored, rebase, clock_zone: None }
    }

    fn shown(&self, stored: &DataType) -> DataType {
        let rules = self.rules;
        let is_inferred = !self.has_spark_schema;
        match stored {
            Null if rules.is_as_spark => Int32,
            Binary | BinaryView if rules.binary_as_string && is_inferred => Utf8View,
            Timestamp(TimeUnit::Nanosecond, _) if rules.nanos_as_long => Int64,
            Timestamp(_, None) if !rules.infers_timestamp_ntz && is_inferred => {
                Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            // No type holds these values, but their text does.
            Time32(_) | Time64(_) | Decimal256(39.., _) if !rules.is_as_spark => Utf8View,
            _ => plain_type(stored),
        }
    }
}

/// The layout of Spark's type for a leaf, so that equal types are equal.
pub fn plain_type(stored: &DataType) -> DataType {
    match stored {
        Decimal256(precision @ ..=38, scale) => Decimal128(*precision, *scale),
        _ => from_arrow(stored).map_or_else(|| stored.clone(), |known| to_arrow(&known)),
    }
}

/// Spark knows nothing of Arrow's note. But in files of ours without Spark's, it alone tells an interval from a number.
fn arrow_types(file: &FileMetaData, rules: &Rules) -> Vec<DataType> {
    let may_be_ours = file.created_by().is_some_and(|writer| writer.starts_with("parquet-rs"));
    if (rules.is_as_spark && !may_be_ours) || note(file, ARROW_SCHEMA_META_KEY).is_none() {
        return Vec::new();
    }
    // A note that does not fit the file was copied from another.
    let noted = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata());
    noted.map_or(Vec::new(), |schema| leaves(&Struct(schema.fields)))
}

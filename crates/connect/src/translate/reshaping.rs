//! Steps whose columns come from their input's values: `crosstab`, `transpose`, and records in a column of text.

use itertools::Itertools;
use unskew_plan::relation::{Pivot, Step};
use unskew_plan::{Expr, ExprKind, Field, Relation, RelationKind, Result, SortKey, Star, Type, fail};
use unskew_values::json_schema;

use super::literal::constant_at;
use super::names::column;
use super::translator::Translator;
use crate::conditions::{INVALID, TRANSPOSE_EXCEED_ROW_LIMIT, given, known, unsupported};
use crate::proto::parse::ParseFormat;
use crate::{proto, types};

const MAX_TRANSPOSED_ROWS: i32 = 500;

impl Translator {
    pub(super) fn crosstab(&mut self, message: &proto::StatCrosstab) -> Result<Relation> {
        let spelt = |name| {
            let value = column(name)?;
            Result::<_>::Ok(Expr::call(
                "when",
                [Expr::call("isnull", [value.clone()]), Expr::literal("null"), value.cast(Type::String)],
            ))
        };
        let heading = Expr::call("replace", [spelt(&message.col2)?, Expr::literal("`")]);
        let pairs = self
            .input(&message.input)?
            .then(Step::Project(vec![spelt(&message.col1)?.alias("row"), heading.alias("column")]));
        let column = Expr::column("column");
        let pivot = Pivot {
            keys: Some(vec![Expr::column("row").alias(format!("{}_{}", message.col1, message.col2))]),
            values: self.distinct_values(&pairs, &column)?,
            column,
            aggregates: vec![Expr::call("count", [Expr::star()])],
        };
        let (counts, columns) = self.numbered(&pairs.then(Step::Pivot(Box::new(pivot))))?;
        let filled = |(column, field): (Expr, Field)| match field.data_type {
            Type::BigInt => Expr::call("coalesce", [column, Expr::literal(0i64)]).alias(field.name),
            _ => column.alias(field.name),
        };
        Ok(counts.then(Step::Project(columns.into_iter().map(filled).collect())))
    }

    pub(super) fn transpose(&mut self, message: &proto::Transpose) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let (rows, mut columns) = self.numbered(&input)?;
        let place = match self.expressions(&message.index_columns)?.pop() {
            None => (!columns.is_empty()).then_some(0),
            Some(index) => {
                let chosen = self.bind(&input.then(Step::Project(vec![index])))?.fields();
                columns.iter().position(|(_, field)| chosen.first().is_some_and(|chosen| chosen.name == field.name))
            }
        };
        let Some(place) = place.filter(|place| columns[*place].1.data_type.is_atomic()) else {
            return fail!(INVALID, "the index of transpose must be one of the columns, and not of a nested type");
        };
        let (index, _) = columns.remove(place);
        let values = Expr::call("array", columns.iter().map(|(column, _)| column.clone()));
        let lines = rows
            .then(Step::Filter(Expr::call("isnotnull", [index.clone()])))
            .then(Step::Sort(vec![SortKey::ascending(index.clone())]))
            .then(Step::Limit(Expr::literal(MAX_TRANSPOSED_ROWS + 1)))
            .then(Step::Project(vec![index.cast(Type::String), values]));
        let query = self.engine.query_of(self.bind(&lines)?)?;
        let list_type = query.fields().swap_remove(1).data_type;
        let keys = Expr::call("array", columns.iter().map(|(_, field)| Expr::literal(field.name.as_str())));
        let mut names = vec!["key".to_owned()];
        let mut lists = vec![keys];
        for batch in self.wait(query.collect())? {
            for (row, name) in arrow::array::AsArray::as_string_view(batch.column(0)).iter().flatten().enumerate() {
                names.push(name.to_owned());
                lists.push(constant_at(batch.column(1), row, &list_type)?);
            }
        }
        if names.len() > 1 + MAX_TRANSPOSED_ROWS as usize {
            return fail!(TRANSPOSE_EXCEED_ROW_LIMIT, "transpose takes at most {MAX_TRANSPOSED_ROWS} rows");
        }
        let zipped = Expr::call("inline", [Expr::call("arrays_zip", lists)]);
        Ok(Relation::from(RelationKind::OneRow)
            .then(Step::Project(vec![zipped]))
            .then(Step::Alias { name: None, columns: names }))
    }

    /// `spark.read.schema(...).json(df)`
    pub(super) fn parse_records(&mut self, message: &proto::Parse) -> Result<Relation> {
        let function = match known(message.format)? {
            ParseFormat::Json if message.schema.is_some() => "from_json",
            _ => return unsupported("reading records from a DataFrame, except JSON with a schema"),
        };
        let schema = json_schema::to_json(&types::from_proto(given(&message.schema)?, &self.semantics)?).to_string();
        let options = message.options.iter().sorted().flat_map(|(name, value)| [name, value]);
        let options = Expr::call("map", options.map(|text| Expr::literal(text.as_str())));
        let mut arguments = vec![Expr::column("0"), Expr::literal(schema)];
        if !message.options.is_empty() {
            arguments.push(options);
        }
        let input = self.input(&message.input)?;
        let records =
            self.numbered(&input)?.0.then(Step::Project(vec![Expr::call(function, arguments).alias("record")]));
        let members = ExprKind::Star(Star { target: vec!["record".to_owned()], ..Star::default() });
        Ok(records
            .then(Step::Filter(Expr::call("isnotnull", [Expr::column("record")])))
            .then(Step::Project(vec![members.into()])))
    }
}

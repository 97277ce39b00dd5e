//! `describe`, `summary` and `df.stat`, as aggregates.

use crate::conditions::UNRECOGNIZED_STATISTIC;
use itertools::Itertools;
use unskew_plan::relation::{GroupingElement, Join, JoinCriteria, JoinKind, Step};
use unskew_plan::{
    Call, CastMode, Class, Condition, Expr, ExprKind, Field, Relation, RelationKind, Result, SortKey, Type, fail,
};

use super::names::column;
use super::translator::Translator;
use crate::proto;

const ILLEGAL: Condition = Condition::unnamed(Class::IllegalArgument);

fn of_all_rows(input: Relation, items: Vec<Expr>) -> Relation {
    input.then(Step::Aggregate { grouping: Vec::new(), items })
}

impl Translator {
    /// The columns under the names `0`, `1` and so on, since their own may repeat.
    pub(super) fn numbered(&self, input: &Relation) -> Result<(Relation, Vec<(Expr, Field)>)> {
        let rows = self.bind(input)?;
        let fields = rows.fields();
        let names = (0..fields.len()).map(|number| number.to_string()).collect_vec();
        let columns = names.iter().map(Expr::column).zip(fields).collect();
        Ok((rows.into_relation().then(Step::Alias { name: None, columns: names }), columns))
    }

    fn chosen(&mut self, input: &Option<Box<proto::Relation>>, names: &[&String]) -> Result<Relation> {
        let columns = names.iter().map(|name| column(name)).collect::<Result<_>>()?;
        Ok(self.input(input)?.then(Step::Project(columns)))
    }

    /// Each as a double.
    fn numbers(&mut self, input: &Option<Box<proto::Relation>>, names: &[&String]) -> Result<(Relation, Vec<Expr>)> {
        let chosen = self.chosen(input, names)?;
        let (rows, columns) = self.numbered(&chosen)?;
        if let Some((_, field)) = columns.iter().find(|(_, field)| !field.data_type.is_numeric()) {
            return fail!(ILLEGAL, "this statistic takes numbers, and `{}` is {}", field.name, field.data_type);
        }
        Ok((rows, columns.into_iter().map(|(column, _)| column.cast(Type::Double)).collect()))
    }

    pub(super) fn describe(&mut self, message: &proto::StatDescribe) -> Result<Relation> {
        let input = match &message.cols[..] {
            [] => self.input(&message.input)?,
            names => self.chosen(&message.input, &names.iter().collect_vec())?,
        };
        self.summarise(&input, &["count", "mean", "stddev", "min", "max"])
    }

    pub(super) fn summary(&mut self, message: &proto::StatSummary) -> Result<Relation> {
        let input = self.input(&message.input)?;
        match &message.statistics[..] {
            [] => self.summarise(&input, &["count", "mean", "stddev", "min", "25%", "50%", "75%", "max"]),
            asked => self.summarise(&input, &asked.iter().map(String::as_str).collect_vec()),
        }
    }

    /// One pass gives all values, which are then laid out with a row for each statistic.
    fn summarise(&self, input: &Relation, statistics: &[&str]) -> Result<Relation> {
        let (rows, mut columns) = self.numbered(input)?;
        columns.retain(|(_, field)| field.data_type.is_numeric() || field.data_type.is_string());
        let mut lines = Vec::new();
        for name in statistics {
            let mut cells = vec![Expr::literal(*name).alias("summary")];
            for (column, field) in &columns {
                cells.push(statistic(name, column.clone(), &field.data_type)?.cast(Type::String).alias(&field.name));
            }
            lines.push(Expr::call("struct", cells));
        }
        let names = ["summary"].into_iter().chain(columns.iter().map(|(_, field)| field.name.as_str()));
        let table = Type::array(Type::structure(names.map(|name| Field::new(name, Type::String, true))), true);
        let all = of_all_rows(rows, vec![Expr::call("array", lines).cast(table).alias("lines")]);
        Ok(all.then(Step::Project(vec![Expr::call("inline", [Expr::column("lines")])])))
    }

    /// Unlike for the aggregate functions, NULL counts as 0.
    pub(super) fn statistic_of_pair(
        &mut self,
        input: &Option<Box<proto::Relation>>,
        function: &str,
        names: [&String; 2],
        undefined: f64,
    ) -> Result<Relation> {
        let (rows, numbers) = self.numbers(input, &names)?;
        let pair = numbers.into_iter().map(|number| Expr::call("coalesce", [number, Expr::literal(0.0)]));
        let value = Expr::call("coalesce", [Expr::call(function, pair), Expr::literal(undefined)]);
        Ok(of_all_rows(rows, vec![value.alias(function)]))
    }

    pub(super) fn quantiles(&mut self, message: &proto::StatApproxQuantile) -> Result<Relation> {
        let (rows, numbers) = self.numbers(&message.input, &message.cols.iter().collect_vec())?;
        let accuracy = ((1.0 / message.relative_error).ceil() as i32).max(1);
        let doubles = Type::array(Type::Double, true);
        let of_column = |number: Expr| {
            let known = Expr::call("when", [Expr::call("not", [Expr::call("isnan", [number.clone()])]), number]);
            let fractions = Expr::call("array", message.probabilities.iter().copied().map(Expr::literal));
            let found =
                Expr::call("percentile_approx", [known, fractions.cast(doubles.clone()), Expr::literal(accuracy)]);
            Expr::call("coalesce", [found, Expr::call("array", []).cast(doubles.clone())])
        };
        Ok(of_all_rows(rows, vec![Expr::call("array", numbers.into_iter().map(of_column)).alias("approx_quantile")]))
    }

    /// The `1 / support` most frequent values, among which is every value with that share of the rows.
    pub(super) fn frequent_items(&mut self, message: &proto::StatFreqItems) -> Result<Relation> {
        let support = message.support.unwrap_or(0.01);
        if !(1e-4..=1.0).contains(&support) || message.cols.is_empty() {
            return fail!(ILLEGAL, "freqItems takes some columns, and a support from 0.0001 to 1");
        }
        let chosen = self.chosen(&message.input, &message.cols.iter().collect_vec())?;
        let (rows, columns) = self.numbered(&chosen)?;
        let of_column = |((column, _), name): ((Expr, Field), &String)| {
            // Within a struct, NULL is collected too.
            let boxed = Expr::call("struct", [column.clone().alias("value")]).alias("item");
            let items = vec![boxed, Expr::call("count", [Expr::star()]).alias("rows")];
            let most_first = SortKey { value: Expr::column("rows"), is_descending: true, nulls_first: false };
            let best = rows
                .clone()
                .then(Step::Aggregate { grouping: vec![GroupingElement::Key(column)], items })
                .then(Step::Sort(vec![most_first]))
                .then(Step::Limit(Expr::literal((1.0 / support) as i32)));
            let collected = Box::new(Expr::call("collect_list", [Expr::column("item")]));
            let values = Expr::from(ExprKind::Extract { value: collected, key: Box::new(Expr::literal("value")) });
            of_all_rows(best, vec![values.alias(format!("{name}_freqItems"))])
        };
        let beside = |left, right| {
            let join = Join { left, right, kind: JoinKind::Inner, criteria: JoinCriteria::None, is_lateral: false };
            RelationKind::Join(Box::new(join)).into()
        };
        Ok(columns.into_iter().zip(&message.cols).map(of_column).reduce(beside).unwrap_or(rows))
    }
}

fn statistic(name: &str, column: Expr, data_type: &Type) -> Result<Expr> {
    let number = match data_type.is_string() {
        true => ExprKind::Cast { value: Box::new(column.clone()), to: Type::Double, mode: Some(CastMode::Try) }.into(),
        false => column.clone(),
    };
    Ok(match name.to_lowercase().as_str() {
        name @ ("count" | "min" | "max" | "approx_count_distinct") => Expr::call(name, [column]),
        name @ ("mean" | "stddev") => Expr::call(name, [number]),
        "count_distinct" => {
            let arguments = vec![column.into()];
            ExprKind::Call(Box::new(Call { name: "count".to_owned(), arguments, is_distinct: true, ..Call::default() }))
                .into()
        }
        other => match other.strip_suffix('%').and_then(|percent| percent.parse::<f64>().ok()) {
            Some(percent @ 0.0..=100.0) => {
                let found =
                    Expr::call("percentile_approx", [number, Expr::literal(percent / 100.0)]).cast(Type::String);
                // Spark takes a decimal from a double here, without the zeros at its end.
                Expr::call("regexp_replace", [found, Expr::literal(r"(\.\d+?)0+$"), Expr::literal("$1")])
            }
            _ => {
                return fail!(
                    UNRECOGNIZED_STATISTIC,
                    "`{name}` is no statistic; there are count, mean, stddev, min, max and percentages"
                );
            }
        },
    })
}

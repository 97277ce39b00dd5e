//! `groupBy` and its relatives, `pivot` and `unpivot`.

use unskew_plan::relation::{GroupingElement, Pivot, Step, Unpivot, UnpivotGroup};
use unskew_plan::{Error, Expr, Relation, Result, SortKey, fail};

use super::literal::constant_at;
use super::translator::Translator;
use crate::conditions::{INVALID, given, known};
use crate::proto::{self, aggregate::GroupType};

const MAX_VALUES: &str = "spark.sql.pivotMaxValues";
const DEFAULT_MAX_VALUES: i32 = 10_000;

impl Translator {
    pub(super) fn aggregate(&mut self, message: &proto::Aggregate) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let keys = self.expressions(&message.grouping_expressions)?;
        let aggregates = self.expressions(&message.aggregate_expressions)?;
        let levels = || keys.iter().map(|key| vec![key.clone()]).collect();
        let grouping = match known(message.group_type)? {
            GroupType::Groupby => keys.iter().cloned().map(GroupingElement::Key).collect(),
            GroupType::Rollup => vec![GroupingElement::Rollup(levels())],
            GroupType::Cube => vec![GroupingElement::Cube(levels())],
            GroupType::GroupingSets => {
                let mut sets = Vec::new();
                for set in &message.grouping_sets {
                    sets.push(GroupingElement::Keys(self.expressions(&set.grouping_set)?));
                }
                vec![GroupingElement::Sets { sets, keys: keys.clone() }]
            }
            GroupType::Pivot => return self.pivot(input, given(&message.pivot)?, keys, aggregates),
            GroupType::Unspecified => return fail!(INVALID, "an aggregation does not say how it groups"),
        };
        Ok(input.then(Step::Aggregate { grouping, items: [keys, aggregates].concat() }))
    }

    fn pivot(
        &mut self,
        input: Relation,
        message: &proto::aggregate::Pivot,
        keys: Vec<Expr>,
        aggregates: Vec<Expr>,
    ) -> Result<Relation> {
        let column = self.expression(given(&message.col)?)?;
        let values = match &message.values[..] {
            [] => self.distinct_values(&input, &column)?,
            values => values.iter().map(|value| self.constant(value)).collect::<Result<_>>()?,
        };
        Ok(input.then(Step::Pivot(Box::new(Pivot { keys: Some(keys), column, values, aggregates }))))
    }

    /// In ascending order.
    pub(super) fn distinct_values(&self, input: &Relation, column: &Expr) -> Result<Vec<Expr>> {
        let setting = self.engine.settings().get(MAX_VALUES);
        let most = setting.and_then(|most| most.trim().parse().ok()).unwrap_or(DEFAULT_MAX_VALUES).max(0);
        let distinct = input
            .clone()
            .then(Step::Project(vec![column.clone().alias("value")]))
            .then(Step::Distinct)
            .then(Step::Sort(vec![SortKey::ascending(Expr::column("value"))]))
            .then(Step::Limit(Expr::literal(most.saturating_add(1))));
        let query = self.engine.query_of(self.wait(self.engine.bind(&distinct))?)?;
        let field = query.fields().pop().ok_or_else(|| Error::internal("a pivot has no column"))?;
        let mut values = Vec::new();
        for batch in self.wait(query.collect())? {
            for row in 0..batch.num_rows() {
                values.push(constant_at(batch.column(0), row, &field.data_type)?);
            }
        }
        if values.len() > most as usize {
            return fail!(INVALID, "the pivot column has more than {most} values; list them, or raise {MAX_VALUES}");
        }
        Ok(values)
    }

    pub(super) fn unpivot(&mut self, message: &proto::Unpivot) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let values = message.values.as_ref().map(|values| self.expressions(&values.values)).transpose()?;
        let group = |value| UnpivotGroup { values: vec![value], alias: None };
        let unpivot = Unpivot {
            kept: Some(self.expressions(&message.ids)?),
            groups: values.map(|values| values.into_iter().map(group).collect()),
            name_column: message.variable_column_name.clone(),
            value_columns: vec![message.value_column_name.clone()],
            includes_nulls: true,
        };
        Ok(input.then(Step::Unpivot(Box::new(unpivot))))
    }
}

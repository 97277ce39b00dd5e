//! The steps that choose, name and order the columns and rows of one DataFrame.

use crate::types;
use unskew_plan::relation::Distribution;
use unskew_plan::relation::{DataFrameStep, Step};
use unskew_plan::{Expr, Relation, RelationKind, Result, fail};
use unskew_plan::{PlanId, Type};

use super::names::name_parts;
use super::translator::{Observation, Translator};
use crate::conditions::{INVALID, given, unsupported};
use crate::proto::{self};

type Input = Option<Box<proto::Relation>>;

impl Translator {
    fn data_frame_step(&mut self, input: &Input, step: DataFrameStep) -> Result<Relation> {
        Ok(self.input(input)?.then(Step::DataFrame(step)))
    }

    pub(super) fn project(&mut self, message: &proto::Project) -> Result<Relation> {
        let input = match &message.input {
            Some(input) => self.relation(input)?,
            None => RelationKind::OneRow.into(),
        };
        Ok(input.then(Step::Project(self.expressions(&message.expressions)?)))
    }

    pub(super) fn with_columns(&mut self, message: &proto::WithColumns) -> Result<Relation> {
        let columns = message.aliases.iter().map(|alias| Ok(self.aliased(alias)?.into())).collect::<Result<_>>()?;
        self.data_frame_step(&message.input, DataFrameStep::WithColumns(columns))
    }

    #[allow(deprecated, reason = "Spark 3's client sends the map")]
    pub(super) fn rename(&mut self, message: &proto::WithColumnsRenamed) -> Result<Relation> {
        let listed = message.renames.iter().map(|rename| (rename.col_name.clone(), rename.new_col_name.clone()));
        let pairs = listed.chain(message.rename_columns_map.clone()).collect();
        self.data_frame_step(&message.input, DataFrameStep::Rename(pairs))
    }

    pub(super) fn rename_all(&mut self, message: &proto::ToDf) -> Result<Relation> {
        Ok(self.input(&message.input)?.then(Step::Alias { name: None, columns: message.column_names.clone() }))
    }

    pub(super) fn drop_columns(&mut self, message: &proto::Drop) -> Result<Relation> {
        let columns = self.expressions(&message.columns)?;
        self.data_frame_step(&message.input, DataFrameStep::Drop { names: message.column_names.clone(), columns })
    }

    pub(super) fn alias(&mut self, message: &proto::SubqueryAlias) -> Result<Relation> {
        if !message.qualifier.is_empty() {
            return unsupported("an alias of several parts");
        }
        Ok(self.input(&message.input)?.then(Step::Alias { name: Some(message.alias.clone()), columns: Vec::new() }))
    }

    pub(super) fn filter(&mut self, message: &proto::Filter) -> Result<Relation> {
        Ok(self.input(&message.input)?.then(Step::Filter(self.expression(given(&message.condition)?)?)))
    }

    /// Rows that are sorted as a whole are also sorted within each partition.
    pub(super) fn sort(&mut self, message: &proto::Sort) -> Result<Relation> {
        if message.order.is_empty() {
            return fail!(INVALID, "a sort needs at least one column");
        }
        let sorted = self.input(&message.input)?.then(Step::Sort(self.sort_keys(&message.order)?));
        Ok(if message.is_global() { sorted } else { sorted.then(Step::Distribute(Distribution::AsBeforeSort)) })
    }

    pub(super) fn limit(&mut self, message: &proto::Limit) -> Result<Relation> {
        Ok(self.input(&message.input)?.then(Step::Limit(Expr::literal(message.limit))))
    }

    pub(super) fn offset(&mut self, message: &proto::Offset) -> Result<Relation> {
        Ok(self.input(&message.input)?.then(Step::Offset(Expr::literal(message.offset))))
    }

    pub(super) fn deduplicate(&mut self, message: &proto::Deduplicate) -> Result<Relation> {
        if message.within_watermark() {
            return unsupported("streaming");
        }
        let step = match (message.all_columns_as_keys(), &message.column_names[..]) {
            (true, []) => Step::Distinct,
            (true, _) => return fail!(INVALID, "duplicates are found by all columns or by some, and not both"),
            (false, names) => Step::DataFrame(DataFrameStep::DropDuplicates(names.to_vec())),
        };
        Ok(self.input(&message.input)?.then(step))
    }

    pub(super) fn reconcile(&mut self, message: &proto::ToSchema) -> Result<Relation> {
        let Type::Struct(columns) = types::from_proto(given(&message.schema)?, &self.semantics)? else {
            return fail!(INVALID, "a DataFrame's schema must be a struct");
        };
        self.data_frame_step(&message.input, DataFrameStep::To(columns.to_vec()))
    }

    /// The metrics are a query of their own.
    pub(super) fn observe(&mut self, message: &proto::CollectMetrics, id: Option<PlanId>) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let metrics =
            input.clone().then(Step::Aggregate { grouping: Vec::new(), items: self.expressions(&message.metrics)? });
        self.bind(&metrics)?;
        if !self.outline.observations.iter().any(|known| known.id == id) {
            self.outline.observations.push(Observation { name: message.name.clone(), id, metrics });
        }
        Ok(input)
    }

    pub(super) fn fill_nulls(&mut self, message: &proto::NaFill) -> Result<Relation> {
        let values: Vec<_> = message.values.iter().map(|value| self.literal(value)).collect::<Result<_>>()?;
        if values.is_empty() || (values.len() > 1 && values.len() != message.cols.len()) {
            return fail!(INVALID, "fillna takes one value, or one for each column");
        }
        self.data_frame_step(&message.input, DataFrameStep::FillNulls { columns: names(&message.cols)?, values })
    }

    pub(super) fn drop_nulls(&mut self, message: &proto::NaDrop) -> Result<Relation> {
        let least = message.min_non_nulls.map(|least| usize::try_from(least).unwrap_or(0));
        self.data_frame_step(&message.input, DataFrameStep::DropNulls { columns: names(&message.cols)?, least })
    }

    pub(super) fn replace(&mut self, message: &proto::NaReplace) -> Result<Relation> {
        let mut pairs = Vec::new();
        for pair in &message.replacements {
            pairs.push((self.literal(given(&pair.old_value)?)?, self.literal(given(&pair.new_value)?)?));
        }
        self.data_frame_step(&message.input, DataFrameStep::Replace { columns: names(&message.cols)?, pairs })
    }
}

fn names(columns: &[String]) -> Result<Vec<Vec<String>>> {
    columns.iter().map(|column| name_parts(column)).collect()
}

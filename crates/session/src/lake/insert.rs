//! `INSERT`, `df.write` and `--output` onto a table with a log.

use std::sync::Arc;

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::command::{Insert, InsertTarget, Partition};
use unskew_plan::{self as plan, Field, PartitionField, Result, Transform, fail};
use unskew_tables::lake::{Address, Definition, LakeTable, Transaction};
use unskew_tables::{Destination, Options, PATH_ALREADY_EXISTS, SaveMode};

use super::write::Replaces;
use crate::catalog::conditions::{NON_PARTITION_COLUMN, REFUSED};
use crate::commands::{Pairing, column_for, position_of};
use crate::query::Query;
use crate::session::Session;

const AUTO_MERGE: &str = "spark.databricks.delta.schema.autoMerge.enabled";

/// An insert that has been checked and bound.
pub struct LakeInsert {
    pub transaction: Transaction,
    pub rows: Bound,
    replaces: Replaces,
}

/// What a write asks for, apart from its rows.
struct Asked {
    overwrites: bool,
    condition: Option<plan::Expr>,
    partition_by: Vec<String>,
    options: Options,
}

impl Session {
    /// `None` if its table has no log.
    pub(crate) async fn prepare_lake_insert(&self, insert: &Insert) -> Result<Option<Box<LakeInsert>>> {
        let InsertTarget::Table { name, partition, if_not_exists, columns, by_name } = &insert.target else {
            return Ok(None);
        };
        let Some(target) = self.lake_target(name).await? else { return Ok(None) };
        if *if_not_exists {
            return fail!(REFUSED, "IF NOT EXISTS is for the partitions of a table of plain files");
        }
        let definition = target.table.definition();
        let fixed = self.fixed_values(definition, partition).await?;
        let is_fixed = fixed.iter().any(Option::is_some);
        let mut asked = Asked {
            overwrites: insert.overwrites,
            condition: insert.replaces.clone(),
            partition_by: if is_fixed { Vec::new() } else { partition.iter().map(|(name, _)| name.clone()).collect() },
            options: insert.options.iter().cloned().collect(),
        };
        let names_all = partition.iter().filter(|(_, value)| value.is_some()).count() == definition.partition_by.len();
        if insert.overwrites && is_fixed && (names_all || !self.settings.overwrites_dynamically()) {
            asked.condition = self.in_partition(&definition.columns, partition)?;
        }
        let rows = match (by_name, &columns[..]) {
            (true, _) if !is_fixed => self.bind_owned(insert.query.clone()).await?,
            _ => {
                let nullable = definition.columns.iter().map(Field::as_nullable).collect_vec();
                self.rows_for(&nullable, fixed, Pairing::of(*by_name, columns.clone()), insert.query.clone()).await?
            }
        };
        self.lake_insert(target.table, rows, asked).await.map(|insert| Some(Box::new(insert)))
    }

    pub(crate) async fn run_lake_insert(&mut self, insert: LakeInsert) -> Result<()> {
        let LakeInsert { transaction, rows, replaces } = insert;
        let query = self.query_of(rows.clone())?;
        self.note_commit(&transaction.table);
        self.write_rows(&query, transaction, rows, replaces).await?;
        self.note_profile(&query);
        Ok(())
    }

    /// Writes a query's rows to the table at a path, which is created if there is none.
    pub(crate) async fn save_to_lake(&self, query: &Query, address: &Address, destination: Destination) -> Result<()> {
        let Destination { mode, partition_by, mut options, receipt, .. } = destination;
        let rows = query.bound().clone();
        let table = match self.find_lake(address).await? {
            Some(_) if mode == SaveMode::Error => {
                return fail!(
                    PATH_ALREADY_EXISTS,
                    "{address}: the table exists already; choose another path, or a mode such as append"
                );
            }
            Some(table) => table,
            None => {
                let columns = rows.declared_fields().iter().map(column_for).collect();
                let definition = Definition {
                    columns,
                    partition_by: partition_by.iter().map(PartitionField::plain).collect(),
                    ..Definition::default()
                };
                self.draft(address, definition, &mut options).await?
            }
        };
        if mode == SaveMode::OverwritePartitions {
            options.set("partitionOverwriteMode", "dynamic");
        }
        let overwrites = matches!(mode, SaveMode::Overwrite | SaveMode::OverwritePartitions);
        let LakeInsert { mut transaction, rows, replaces } =
            self.lake_insert(table, rows, Asked { overwrites, condition: None, partition_by, options }).await?;
        transaction.receipt = receipt;
        self.write_rows(query, transaction, rows, replaces).await
    }

    pub(crate) fn merges_schemas(&self) -> bool {
        self.settings.get(AUTO_MERGE).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    async fn lake_insert(&self, table: Arc<LakeTable>, rows: Bound, mut asked: Asked) -> Result<LakeInsert> {
        let mut flag = |name| asked.options.flag(name).map_err(error_of);
        let merges = flag("mergeSchema")?.or(flag("merge-schema")?).unwrap_or(self.merges_schemas());
        let overwrites_schema = flag("overwriteSchema")? == Some(true) && asked.overwrites;
        let replaces = self.replaced(&table, &mut asked)?;
        let given = rows.declared_fields().iter().map(column_for).collect_vec();
        let old = table.definition();
        let definition = if overwrites_schema {
            if !matches!(replaces, Replaces::All) {
                return fail!(REFUSED, "overwriteSchema needs an overwrite of the whole table");
            }
            let partition_by = asked.partition_by.iter().map(PartitionField::plain).collect();
            Some(self.settled(Definition { columns: given, partition_by, ..old.clone() })?)
        } else {
            let own = old.partition_by.iter().map(|field| field.column.to_lowercase());
            if !asked.partition_by.is_empty() && !own.eq(asked.partition_by.iter().map(|name| name.to_lowercase())) {
                return fail!(
                    REFUSED,
                    "the table is partitioned by [{}], and the write must say the same or nothing",
                    old.partition_by.iter().join(", ")
                );
            }
            merges.then(|| old.including(&given)).transpose().map_err(error_of)?
        };
        let removes_rows = !matches!(replaces, Replaces::Nothing) && table.exists();
        let mut transaction = Transaction::begin(table, definition, asked.options, removes_rows).map_err(error_of)?;
        transaction.operation.name = "WRITE";
        let rows = self.in_columns_of(transaction.table.definition(), rows).await?;
        Ok(LakeInsert { transaction, rows, replaces })
    }

    fn replaced(&self, table: &LakeTable, asked: &mut Asked) -> Result<Replaces> {
        let written = asked
            .options
            .take("replaceWhere")
            .map(|text| unskew_sql::parse_expression(&text, &self.semantics()?))
            .transpose()?;
        let mode = asked.options.take("partitionOverwriteMode").or(asked.options.take("overwrite-mode"));
        let is_dynamic = match mode.as_deref().map(str::to_lowercase).as_deref() {
            None => self.settings.overwrites_dynamically(),
            Some("static") => false,
            Some("dynamic") if written.is_some() => {
                return fail!(REFUSED, "replaceWhere and a dynamic overwrite contradict each other");
            }
            Some("dynamic") => true,
            Some(other) => {
                return fail!(REFUSED, "the option partitionOverwriteMode is static or dynamic, not `{other}`");
            }
        };
        Ok(match asked.condition.take().or(written) {
            _ if !asked.overwrites => Replaces::Nothing,
            Some(condition) if condition == plan::Expr::literal(true) => Replaces::All,
            Some(condition) => Replaces::Where(condition),
            None if is_dynamic && !table.definition().partition_by.is_empty() => Replaces::Written,
            None => Replaces::All,
        })
    }

    /// For each column, the value that `PARTITION` gives it.
    async fn fixed_values(
        &self,
        definition: &Definition,
        partition: &Partition,
    ) -> Result<Vec<Option<unskew_functions::Expr>>> {
        let mut values = vec![None; definition.columns.len()];
        for (name, value) in partition.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            let is_partition = |position: &usize| {
                definition
                    .partition_by
                    .iter()
                    .any(|it| it.transform == Transform::Identity && it.column == definition.columns[*position].name)
            };
            let Some(position) = position_of(&definition.columns, name, &self.semantics()?).filter(is_partition) else {
                return fail!(NON_PARTITION_COLUMN, "`{name}` is not a partition column of the table");
            };
            values[position] =
                Some(self.partition_value(self.bind_value(value).await?, &definition.columns[position])?);
        }
        Ok(values)
    }

    fn in_partition(&self, columns: &[Field], partition: &Partition) -> Result<Option<plan::Expr>> {
        let semantics = self.semantics()?;
        let test = |(name, value): &(String, Option<plan::Expr>)| {
            let data_type = columns[position_of(columns, name, &semantics)?].data_type.without_lengths();
            Some(plan::Expr::call(
                "<=>",
                [plan::Expr::column(name), value.clone()?.cast(plan::Type::String).cast(data_type)],
            ))
        };
        Ok(partition.iter().filter_map(test).reduce(|a, b| plan::Expr::call("and", [a, b])))
    }
}

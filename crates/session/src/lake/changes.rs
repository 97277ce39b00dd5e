//! `MERGE`, `UPDATE`, `DELETE` and `replaceWhere`, which rewrite the files that hold a changed row.
//!
//! 1. One join finds the changes, each with the file and position of its old row. They are stored.
//! 2. Grouping them by file gives bitmaps of the positions, which also show a row that was matched twice.
//! 3. Those files are scanned without these rows, and written again. That needs neither a join nor a shuffle.
//! 4. The new rows are written as any others, so a hot partition gets several writers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::changes::{Action, ChangeRows, ChangedColumn, Changes, Clause, Effect, Match, Rules};
use unskew_plan::relation::{CommonTable, Step};
use unskew_plan::{self as plan, Field, Relation, RelationKind, Result, Semantics, Type, fail};
use unskew_tables::lake::{Definition, LakeTable, Removal, Transaction};
use unskew_tables::{FileTable, Format, Options};

use super::names::Target;
use super::tally::{BITMAP_ROWS, Tally};
use super::write::note_reads;
use crate::catalog::conditions::{DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE, MERGE_CARDINALITY_VIOLATION};
use crate::catalog::scan_files;
use crate::commands::{column_for, default_value};
use crate::executor::Run;
use crate::query::Query;
use crate::session::Session;

/// The values of the column `effect`.
const DELETE: i32 = Effect::Delete as i32;
const UPDATE: i32 = Effect::Update as i32;
const INSERT: i32 = Effect::Insert as i32;

impl Session {
    /// Has a result where Delta's statements have one.
    pub(super) async fn change_rows(&mut self, target: Target, change: ChangeRows) -> Result<Option<Bound>> {
        let ChangeRows { alias, rules, common_tables, .. } = change;
        let in_reach = |rows: Relation| common_tables.iter().cloned().fold(rows, Relation::then);
        let evolves_schema = rules.source.is_some() && (change.evolves_schema || self.merges_schemas());
        let definition = match &rules.source {
            Some((source, _)) if evolves_schema => {
                Some(evolved(target.table.definition(), &rules, &self.bind_owned(in_reach(source.clone())).await?)?)
            }
            _ => None,
        };
        let name = match (&rules.source, &rules.clauses[..]) {
            (Some(_), _) => "MERGE",
            (None, [Clause { action: Action::Delete, .. }]) => "DELETE",
            (None, _) => "UPDATE",
        };
        let removes_rows = rules.has(Match::Both) || rules.has(Match::OnlyTable);
        let may_repeat = rules.deletes_every_match();
        let mut transaction =
            Transaction::begin(target.table, definition, Options::default(), removes_rows).map_err(error_of)?;
        transaction.operation.name = name;
        let table = Arc::clone(&transaction.table);
        let changes =
            self.changes(&table, alias.map_or(target.qualifier, |alias| vec![alias]), rules, evolves_schema)?;
        let changes = self.bind_owned(in_reach(changes)).await?;
        note_reads(&mut transaction, &changes);

        let query = self.query_of(changes.clone())?;
        self.note_commit(&table);
        let counts = self.apply(&query, transaction, numbered(&changes), may_repeat).await?;
        self.note_profile(&query);
        (table.version.address.format() == Format::Delta).then(|| affected_rows(name, &counts)).transpose()
    }

    /// Deletes the rows that meet a condition, and inserts some others, all of which must meet it.
    pub(super) async fn replace_where(
        &self,
        query: &Query,
        transaction: Transaction,
        rows: Bound,
        condition: plan::Expr,
    ) -> Result<()> {
        let rows = self.checked(transaction.table.definition(), rows).await?;
        let is_checked = self
            .settings
            .get("spark.databricks.delta.replaceWhere.constraintCheck.enabled")
            .is_none_or(|value| !value.eq_ignore_ascii_case("false"));
        let rows = match is_checked && transaction.table.version.address.format() == Format::Delta {
            true => {
                self.demanding(
                    rows,
                    condition.clone(),
                    "a written row does not meet the condition of the rows that it replaces".to_owned(),
                )
                .await?
            }
            false => rows,
        };
        let rules = Rules {
            source: None,
            clauses: vec![Clause { rows: Match::Both, condition: Some(condition), action: Action::Delete }],
        };
        let deletes = numbered(&self.bind_owned(self.changes(&transaction.table, Vec::new(), rules, false)?).await?);
        let nulls = "NULL, ".repeat(rows.fields().len());
        let both = format!("SELECT * FROM deletes UNION ALL SELECT {INSERT}, *, {nulls}NULL, NULL FROM inserts");
        let changes = self.over(&[("deletes", &deletes), ("inserts", &rows)], &both).await?;
        self.apply(query, transaction, changes, false).await.map(drop)
    }

    fn changes(
        &self,
        table: &Arc<LakeTable>,
        qualifier: Vec<String>,
        rules: Rules,
        evolves_schema: bool,
    ) -> Result<Relation> {
        let semantics = self.semantics()?;
        let column = |field: &Field| {
            let field = field.as_nullable();
            Ok(ChangedColumn {
                default: default_value(&field, &semantics)?,
                is_generated: Definition::generation(&field).is_some(),
                field,
            })
        };
        let columns = table.definition().columns.iter().map(column).collect::<Result<_>>()?;
        let (provider, fields) = table.with_positions();
        let table = Bound::scan(qualifier.last().map_or("table", String::as_str), provider, fields)?
            .qualified(qualifier)
            .into_relation();
        Ok(RelationKind::Changes(Box::new(Changes { table, columns, rules, evolves_schema })).into())
    }

    async fn apply(
        &self,
        query: &Query,
        mut transaction: Transaction,
        changes: Bound,
        may_repeat: bool,
    ) -> Result<HashMap<Effect, u64>> {
        let (written, tally) =
            query.in_one_run(async |run| self.stage_changes(&run, &transaction, &changes, may_repeat).await).await?;
        let names = [
            (Effect::Insert, "numTargetRowsInserted"),
            (Effect::Update, "numTargetRowsUpdated"),
            (Effect::Delete, "numTargetRowsDeleted"),
        ];
        let plain_names = [(Effect::Update, "numUpdatedRows"), (Effect::Delete, "numDeletedRows")];
        let names = if transaction.operation.name == "MERGE" { &names[..] } else { &plain_names };
        transaction.operation.metrics.extend(names.iter().map(|(effect, name)| (*name, tally.count(*effect))));
        if tally.count(Effect::Insert) > 0 || !tally.gone.is_empty() || transaction.is_redefining() {
            self.commit(transaction, written, Removal::Files(tally.gone.keys().copied().collect())).await?;
        }
        Ok(tally.counts)
    }

    async fn stage_changes(
        &self,
        run: &Run,
        transaction: &Transaction,
        changes: &Bound,
        may_repeat: bool,
    ) -> Result<(Vec<RecordBatch>, Tally)> {
        let table = &transaction.table;
        let changes = stored(run, changes, transaction.has_change_feed()).await?;
        let tally = self.tally(run, &changes).await?;
        if tally.has_repeats && !may_repeat {
            let condition = match table.version.address.format() {
                Format::Delta => DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE,
                _ => MERGE_CARDINALITY_VIOLATION,
            };
            return fail!(
                condition,
                "a row of the table matches several of the source; make the source's keys distinct"
            );
        }

        let mut written = Vec::new();
        if !tally.gone.is_empty() {
            let rest = table.remainder(tally.gone.clone()).map_err(error_of)?;
            let rest = scan_files("unchanged", FileTable::of_lake(rest))?;
            written.extend(self.stage_rows(run, transaction, &rest, table.is_grouped()).await?);
        }
        if tally.count(Effect::Update) + tally.count(Effect::Insert) > 0 {
            let new = format!("SELECT {} FROM changes WHERE effect IN ({UPDATE}, {INSERT})", listed(table, "new"));
            let new = self.checked(table.definition(), self.over(&[("changes", &changes)], &new).await?).await?;
            written.extend(self.stage_rows(run, transaction, &new, false).await?);
        }
        // Readers take a commit that only adds files for inserts.
        if transaction.has_change_feed() && !tally.gone.is_empty() {
            for rows in self.change_feed(table, &changes, tally.has_repeats).await? {
                let rows = self.with_partitions(table, &rows)?;
                written.extend(run.stage_files(&rows, &transaction.feed_writers()).await?);
            }
        }
        Ok((written, tally))
    }

    async fn tally(&self, run: &Run, changes: &Bound) -> Result<Tally> {
        let groups = format!("effect, file, position div {BITMAP_ROWS}");
        let bitmap = format!("bitmap_construct_agg(position % {BITMAP_ROWS})");
        let bitmaps = format!("SELECT {groups}, count(*), {bitmap} FROM changes GROUP BY {groups}");
        Tally::of(run, &self.over(&[("changes", changes)], &bitmaps).await?).await
    }

    /// The changed rows as they were and as they are, each with its `_change_type`.
    async fn change_feed(&self, table: &LakeTable, changes: &Bound, has_repeats: bool) -> Result<[Bound; 2]> {
        let once = match has_repeats {
            true => "QUALIFY row_number() OVER (PARTITION BY file, position ORDER BY effect) = 1",
            false => "",
        };
        let old = format!(
            "SELECT {}, if(effect = {DELETE}, 'delete', 'update_preimage') AS _change_type
             FROM changes WHERE effect IN ({DELETE}, {UPDATE}) {once}",
            listed(table, "old")
        );
        let new = format!(
            "SELECT {}, if(effect = {INSERT}, 'insert', 'update_postimage') AS _change_type
             FROM changes WHERE effect IN ({UPDATE}, {INSERT})",
            listed(table, "new")
        );
        let old = self.over(&[("changes", changes)], &old).await?;
        let new = self.over(&[("changes", changes)], &new).await?;
        Ok([old, self.checked(table.definition(), new).await?])
    }

    /// Binds SQL of our own, in which some rows have names.
    async fn over(&self, rows: &[(&str, &Bound)], sql: &str) -> Result<Bound> {
        let named = |(name, rows): &(&str, &Bound)| CommonTable {
            name: (*name).to_owned(),
            columns: Vec::new(),
            query: Bound::clone(rows).into_relation(),
            max_level: None,
        };
        let tables = Step::With { tables: rows.iter().map(named).collect(), is_recursive: false };
        self.bind_owned(unskew_sql::parse_query(sql, &Semantics::default())?.then(tables)).await
    }
}

/// Runs the changes once, for the steps that read them. Only a change feed needs the old values.
async fn stored(run: &Run, changes: &Bound, keeps_old: bool) -> Result<Bound> {
    let columns = changes.fields().into_iter().map(|field| field.name).zip(changes.columns());
    let kept = changes.project(columns.filter(|(name, _)| keeps_old || !name.starts_with("old_")).collect());
    let stored = run.store_rows(run.last_stage(&kept).await?).await?;
    Bound::scan("changes", stored.table, kept.fields())
}

/// A select list of the "old" or "new" values of [`numbered`] changes, under the table's names.
fn listed(table: &LakeTable, age: &str) -> String {
    let columns = table.definition().columns.iter().enumerate();
    columns.map(|(at, column)| format!("{age}_{at} AS `{}`", column.name.replace('`', "``"))).join(", ")
}

/// The columns of [`Changes`], under names that no table's can clash with.
fn numbered(changes: &Bound) -> Bound {
    let values = changes.columns();
    let width = (values.len() - 3) / 2;
    let columns = ["new", "old"].into_iter().flat_map(|age| (0..width).map(move |at| format!("{age}_{at}")));
    let names = ["effect".to_owned()].into_iter().chain(columns).chain(["file", "position"].map(str::to_owned));
    changes.project(names.zip(values).collect())
}

/// With the source's columns that a clause assigns.
fn evolved(definition: &Definition, rules: &Rules, source: &Bound) -> Result<Definition> {
    let is_assigned = |column: &Field| {
        rules.clauses.iter().any(|clause| match &clause.action {
            Action::Delete => false,
            Action::AssignAll => true,
            Action::Assign(assignments) => assignments
                .iter()
                .any(|(name, _)| name.last().is_some_and(|name| name.eq_ignore_ascii_case(&column.name))),
        })
    };
    definition.including(&source.fields().iter().map(column_for).filter(is_assigned).collect_vec()).map_err(error_of)
}

fn affected_rows(statement: &str, counts: &HashMap<Effect, u64>) -> Result<Bound> {
    let [updated, deleted, inserted] =
        [Effect::Update, Effect::Delete, Effect::Insert].map(|effect| counts.get(&effect).copied().unwrap_or(0));
    let figures = [
        ("num_affected_rows", updated + deleted + inserted),
        ("num_updated_rows", updated),
        ("num_deleted_rows", deleted),
        ("num_inserted_rows", inserted),
    ];
    let figures = &figures[..if statement == "MERGE" { figures.len() } else { 1 }];
    let row =
        figures.iter().map(|(name, count)| (name, Arc::new(Int64Array::from(vec![count.cast_signed()])) as ArrayRef));
    Bound::rows(
        figures.iter().map(|(name, _)| Field::new(*name, Type::BigInt, true)).collect(),
        vec![RecordBatch::try_from_iter(row)?],
    )
}

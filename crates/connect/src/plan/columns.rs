//! The steps that choose, add and rename columns.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::scope::{is_named, parts};
use super::{Column, Frame, Planner, Sight};
use crate::error::{Result, given, invalid};
use crate::proto::{self, expression::ExprType};

/// How many columns that were left out are carried along for filters and sorts. Those that none reads are never computed.
const MAX_DROPPED: usize = 100;
const GENERATORS: [&str; 4] = ["explode", "explode_outer", "posexplode", "posexplode_outer"];

impl Planner<'_> {
    pub(super) async fn project(&mut self, step: &proto::Project) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let scope = self.scope(&input.columns, Sight::Merged);
        let columns = step.expressions.iter().map(|item| scope.items(item)).flatten_ok().collect::<Result<_>>()?;
        self.reshape(input, columns).await
    }

    pub(super) async fn with_columns(&mut self, step: &proto::WithColumns) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let mut columns = input.shown().cloned().collect_vec();
        for alias in &step.aliases {
            let new = self.scope(&input.columns, Sight::Merged).aliased(alias)?;
            let mut replaced = columns.iter_mut().filter(|column| is_named(&column.name, &new.name)).peekable();
            match replaced.peek() {
                Some(_) => replaced.for_each(|column| *column = new.clone()),
                None => columns.push(new),
            }
        }
        self.reshape(input, columns).await
    }

    pub(super) async fn rename(&mut self, step: &proto::WithColumnsRenamed) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let mut columns = input.shown().cloned().collect_vec();
        #[allow(deprecated, reason = "Spark 3's client sends the map")]
        for (old, new) in
            step.renames.iter().map(|rename| (&rename.col_name, &rename.new_col_name)).chain(&step.rename_columns_map)
        {
            let renamed = columns.iter_mut().filter(|column| is_named(&column.name, old));
            renamed.for_each(|column| *column = Column::computed(new.clone(), column.sql.clone()));
        }
        self.reshape(input, columns).await
    }

    pub(super) async fn rename_all(&mut self, step: &proto::ToDf) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        if input.shown().count() != step.column_names.len() {
            return invalid(format!(
                "{} name(s) were given for {} column(s)",
                step.column_names.len(),
                input.shown().count()
            ));
        }
        let columns = input
            .shown()
            .zip(&step.column_names)
            .map(|(column, name)| Column::computed(name.clone(), column.sql.clone()))
            .collect();
        self.reshape(input, columns).await
    }

    /// As in Spark, a column that is not there is no error.
    pub(super) async fn drop_columns(&mut self, step: &proto::Drop) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let mut columns = input
            .shown()
            .filter(|column| !step.column_names.iter().any(|name| is_named(&column.name, name)))
            .cloned()
            .collect_vec();
        for expression in &step.columns {
            let ExprType::UnresolvedAttribute(name) = given(&expression.expr_type)? else { continue };
            match self.scope(&input.columns, Sight::Merged).find(&parts(&name.unparsed_identifier), name.plan_id) {
                Ok((dropped, [])) => columns.retain(|column| column.id != dropped.id),
                Err(failure) if failure.condition == "AMBIGUOUS_REFERENCE" => return Err(failure),
                _ => {}
            }
        }
        self.reshape(input, columns).await
    }

    pub(super) async fn alias(&mut self, step: &proto::SubqueryAlias) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let qualifier = step.qualifier.iter().chain([&step.alias]).cloned().collect_vec();
        let columns = input.shown().map(|column| Column { qualifier: qualifier.clone(), ..column.clone() }).collect();
        Ok(Frame { columns, ..input })
    }

    /// Selects columns that are each computed from one row, or from all.
    pub(super) async fn reshape(&mut self, mut input: Frame, mut columns: Vec<Column>) -> Result<Frame> {
        let mut from = format!("FROM {}", input.view);
        let generator = |column: &Column| {
            let (name, rest) =
                column.sql.split_once('(').filter(|(name, _)| GENERATORS.contains(&name.to_lowercase().as_str()))?;
            Some((name.to_lowercase(), rest.strip_suffix(')')?.to_owned()))
        };
        while let Some((position, (name, argument))) =
            columns.iter().enumerate().find_map(|(position, column)| Some((position, generator(column)?)))
        {
            let generated = self.generate(&mut from, &name, &argument, &columns[position].name).await?;
            columns.splice(position..=position, generated);
        }
        input.columns.retain(|old| columns.iter().all(|column| column.id != old.id));
        let hidden = input
            .columns
            .into_iter()
            .take(MAX_DROPPED)
            .map(|old| Column { sight: if old.sight == Sight::Merged { old.sight } else { Sight::Dropped }, ..old });
        let frame = match self.select(columns.iter().cloned().chain(hidden).collect(), &from).await {
            // Beside an aggregate, no other column can be carried along.
            Err(_) => self.select(columns, &from).await?,
            Ok(frame) => frame,
        };
        Ok(Frame { is_one_file: input.is_one_file, ..frame })
    }

    /// Adds a lateral view to `from`, and gives the generator's columns.
    async fn generate(
        &mut self,
        from: &mut String,
        function: &str,
        argument: &str,
        alias: &str,
    ) -> Result<Vec<Column>> {
        let probe = self.relation(&format!("SELECT {argument} AS x {from}")).await?;
        let is_map = probe.columns().any(|(_, data_type)| matches!(data_type, DataType::Map(..)));
        self.views_made += 1;
        let (view, outer) = (format!("_g{}", self.views_made), if function.ends_with("_outer") { "OUTER" } else { "" });
        let (element, has_position) = (format!("{view}.{view}"), function.starts_with("pos"));
        let at = |list: &str| format!("try_element_at({list}, {element} + 1)");
        let mut columns = match is_map {
            true => {
                vec![("key", at(&format!("map_keys({argument})"))), ("value", at(&format!("map_values({argument})")))]
            }
            false => vec![("col", if has_position { at(argument) } else { element.clone() })],
        };
        columns.splice(..0, has_position.then(|| ("pos", element.clone())));
        let positions = format!("CASE WHEN size({argument}) > 0 THEN sequence(0, size({argument}) - 1) END");
        *from += &format!(
            " LATERAL VIEW {outer} explode({}) {view} AS {view}",
            if is_map || has_position { &positions } else { argument }
        );
        let is_unnamed = alias == "col" || alias.starts_with(&format!("{function}("));
        let names =
            if is_unnamed { columns.iter().map(|column| column.0).collect_vec() } else { alias.split('\0').collect() };
        if names.len() != columns.len() {
            return invalid(format!(
                "{function} gives {} column(s), and {} name(s) were given",
                columns.len(),
                names.len()
            ));
        }
        Ok(names.into_iter().zip(columns).map(|(name, (_, sql))| Column::computed(name.to_owned(), sql)).collect())
    }
}

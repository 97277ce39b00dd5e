//! `CREATE`, `ALTER` and `DROP VIEW`.

use std::sync::Arc;

use unskew_plan::command::{CreateView, IfExists, Lifetime, TableLayout, ViewChange, WrittenQuery};
use unskew_plan::relation::Step;
use unskew_plan::{Expr, ExprKind, Field, Relation, RelationKind, Result, fail};
use unskew_tables::Format;
use unskew_tables::catalog::{Body, Entry, View};
use unskew_values::arrow_schema;

use super::alter::{set_properties, unset_properties};
use super::columns::{COMMENT, check_distinct, set_note};
use crate::catalog::conditions::{
    CREATE_PERMANENT_VIEW_WITHOUT_ALIAS, EXPECT_PERMANENT_VIEW_NOT_TEMP, INVALID_TEMP_OBJ_REFERENCE, RECURSIVE_VIEW,
    REFUSED, TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS, USE_ALTER_TABLE, WRONG_COMMAND_FOR_OBJECT_TYPE, view_arity,
};
use crate::catalog::{Address, Named, Reads, TableKind, TemporaryView, ViewRows};
use crate::session::Session;

/// A view's query, once it has been checked.
struct Definition {
    view: View,
    columns: Vec<Field>,
    reads: Reads,
}

impl Session {
    pub(super) async fn create_view(&mut self, command: CreateView) -> Result<()> {
        let CreateView { name, lifetime, if_exists, columns, comment, properties, query } = command;
        if lifetime != Lifetime::Warehouse {
            let address = self.new_view_address(&name, lifetime)?;
            let definition = self.define(&address, query, &columns, if_exists).await?;
            return self.put_sql_view(&address, definition, comment, if_exists);
        }
        let name = self.table_name(&name)?;
        self.check_not_given(&name)?;
        let address = Address::Table(name.clone());
        let Definition { view, columns, .. } = self.define(&address, query, &columns, if_exists).await?;
        let entry = Entry::new(columns, comment, properties.into_iter().collect(), Body::View(view));
        self.warehouse()?.lock().await?.create(name, entry, if_exists).await?;
        if if_exists == IfExists::Replace {
            self.note_removal(&address);
        }
        Ok(())
    }

    fn new_view_address(&self, name: &[String], lifetime: Lifetime) -> Result<Address> {
        match name {
            [name] => Ok(self.view_address(name, lifetime)),
            _ => fail!(
                TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS,
                "a temporary view's name has one part, unlike {}",
                name.join(".")
            ),
        }
    }

    fn put_sql_view(
        &mut self,
        address: &Address,
        definition: Definition,
        comment: Option<String>,
        if_exists: IfExists,
    ) -> Result<()> {
        let Definition { view, columns, reads } = definition;
        let rows = ViewRows::Sql { view, temporaries: reads.temporaries };
        self.put_view(address, Arc::new(TemporaryView { columns, comment, rows }), if_exists)
    }

    /// `names` are those of the view's columns, with their comments, if they are not the query's.
    async fn define(
        &self,
        address: &Address,
        WrittenQuery { relation, text }: WrittenQuery,
        names: &[(String, Option<String>)],
        if_exists: IfExists,
    ) -> Result<Definition> {
        let is_stored = matches!(address, Address::Table(_));
        let lacks_alias = is_stored && names.is_empty() && lacks_alias(&relation);
        let (rows, reads) = self.bind_noting(relation).await?;
        if if_exists == IfExists::Replace && reads.all.contains(address) {
            return fail!(RECURSIVE_VIEW, "the view {address} would read itself");
        }
        if let Some(temporary) = reads.temporaries.first().filter(|_| is_stored) {
            return fail!(INVALID_TEMP_OBJ_REFERENCE, "the view {address} would outlive {temporary}, which it reads");
        }
        if lacks_alias {
            return fail!(CREATE_PERMANENT_VIEW_WITHOUT_ALIAS, "each expression of the view {address} needs an alias");
        }
        let semantics = self.semantics()?;
        // Only the text is kept, so it must do without the statement's parameters.
        let (kept, rules) = (text.clone(), semantics.clone());
        crate::on_large_stack(move || unskew_sql::parse_query(&kept, &rules).map(drop))
            .await
            .map_err(|error| error.moved_to(&None))?;

        let fields = rows.fields();
        let view = View {
            text,
            database: semantics.database.to_string(),
            zone: semantics.zone.to_string(),
            settings: self.settings.for_views(),
            query_columns: fields.iter().map(|field| field.name.clone()).collect(),
        };
        let columns = renamed(address, fields, names)?;
        if !semantics.is_case_sensitive {
            check_distinct(columns.iter().map(|column| &column.name))?;
        }
        Ok(Definition { view, columns, reads })
    }

    /// Its columns are found now, and its files whenever it is read.
    pub(super) async fn create_file_view(
        &mut self,
        name: &[String],
        lifetime: Lifetime,
        replaces: bool,
        layout: TableLayout,
    ) -> Result<()> {
        let address = self.new_view_address(name, lifetime)?;
        let (Some(path), files) = self.files_of(&layout)? else {
            return fail!(REFUSED, "a temporary view over files needs the option `path`");
        };
        let mut source = files.source(path, &[])?;
        let mut columns = Vec::new();
        for definition in layout.columns {
            columns.push(self.declared_column(definition).await?);
        }
        check_distinct(columns.iter().map(|column| &column.name))?;
        source.schema = (!columns.is_empty()).then(|| Arc::new(arrow_schema(&columns)));
        let (columns, _) = self.inferred_columns(source.clone()).await?;
        if !source.format.is_some_and(Format::has_log) {
            source.schema = Some(Arc::new(arrow_schema(&columns)));
        }
        let view = TemporaryView { columns, comment: layout.comment, rows: ViewRows::Files(source) };
        self.put_view(&address, Arc::new(view), if replaces { IfExists::Replace } else { IfExists::Fail })
    }

    pub(super) async fn alter_view(&mut self, name: &[String], change: ViewChange) -> Result<()> {
        let named = self.existing(name).await?;
        let address = named.address();
        if !is_view(&named) {
            return fail!(USE_ALTER_TABLE, "{address} is a table; use ALTER TABLE");
        }
        match (change, named) {
            (ViewChange::Rename(to), named) => self.rename(named, &to).await,
            (ViewChange::Query(query), named) => {
                let definition = self.define(&address, query, &[], IfExists::Replace).await?;
                let Named::Stored(name, _) = named else {
                    return self.put_sql_view(&address, definition, None, IfExists::Replace);
                };
                self.note_removal(&address);
                self.alter_entry(&name, |entry| {
                    if let Body::View(view) = &mut entry.body {
                        *view = definition.view;
                        entry.columns = definition.columns;
                    }
                })
                .await
            }
            (ViewChange::SetProperties(properties), Named::Stored(name, _)) => {
                self.alter_entry(&name, |entry| set_properties(entry, properties)).await
            }
            (ViewChange::UnsetProperties { keys, .. }, Named::Stored(name, _)) => {
                self.alter_entry(&name, |entry| unset_properties(entry, &keys)).await
            }
            _ => fail!(EXPECT_PERMANENT_VIEW_NOT_TEMP, "{address} is temporary, and has no properties"),
        }
    }

    pub(super) async fn drop_view(&mut self, name: &[String], if_exists: bool) -> Result<()> {
        match self.find(name).await? {
            Some(named) if !is_view(&named) => {
                fail!(WRONG_COMMAND_FOR_OBJECT_TYPE, "{} is a table; use DROP TABLE", named.address())
            }
            _ => self.drop_table(name, if_exists).await,
        }
    }
}

fn is_view(named: &Named) -> bool {
    matches!(named.kind(), TableKind::View | TableKind::Temporary)
}

fn renamed(address: &Address, mut columns: Vec<Field>, names: &[(String, Option<String>)]) -> Result<Vec<Field>> {
    if !names.is_empty() && names.len() != columns.len() {
        let is_short = columns.len() < names.len();
        let condition = if is_short { view_arity::NOT_ENOUGH_DATA_COLUMNS } else { view_arity::TOO_MANY_DATA_COLUMNS };
        return fail!(
            condition,
            "the view {address} names {} columns, and its query has {}",
            names.len(),
            columns.len()
        );
    }
    for (column, (name, comment)) in columns.iter_mut().zip(names) {
        column.name.clone_from(name);
        set_note(column, COMMENT, comment.clone());
    }
    Ok(columns)
}

/// Whether a column of the result is named after its expression. A later release might spell that name otherwise.
fn lacks_alias(mut query: &Relation) -> bool {
    loop {
        query = match &query.kind {
            RelationKind::Step(_, Step::Project(items) | Step::Aggregate { items, .. }) => {
                return items.iter().any(is_unnamed);
            }
            RelationKind::Step(_, Step::Alias { columns, .. }) if !columns.is_empty() => return false,
            RelationKind::Step(input, _) => input,
            RelationKind::SetOperation(operation) => &operation.left,
            _ => return false,
        }
    }
}

fn is_unnamed(item: &Expr) -> bool {
    const GENERATORS: [&str; 4] = ["explode", "posexplode", "inline", "stack"];
    match &item.kind {
        ExprKind::Name { .. } | ExprKind::Star(_) | ExprKind::Alias { .. } => false,
        // A literal is named by its value, and a cast column by the column.
        ExprKind::Literal(_) => false,
        ExprKind::Cast { value, .. } => !matches!(value.kind, ExprKind::Name { .. }),
        ExprKind::Extract { .. } => false,
        ExprKind::Call(call) => !GENERATORS.contains(&call.name.to_lowercase().trim_end_matches("_outer")),
        _ => true,
    }
}

//! `spark.catalog`. A call that changes something is the command that SQL has for it.

mod listing;

use std::sync::Arc;

use arrow::array::{BooleanArray, StringViewArray};
use unskew_plan::command::{Cache, ColumnDefinition, CreateTable, Database, IfExists, Name, Show};
use unskew_plan::{Command, PlanId, Result, Type, fail};
use unskew_session::{TableKind, parse_name};

use super::results::Columns;
use super::tables::table_layout;
use crate::conditions::{INVALID, unsupported};
use crate::proto::{self, catalog::CatType};
use crate::request::Request;
use crate::types;

const GLOBAL_VIEWS: &str = "global_temp";

/// There is no answer if the request is the DataFrame of a table that it has created before.
pub async fn answer(request: &Request, call: &CatType, id: Option<PlanId>) -> Result<Option<Columns>> {
    if request.session.created.lock().get(id).is_some() {
        return Ok(None);
    }
    let columns = match call {
        CatType::CurrentCatalog(_) => text(request.engine.semantics()?.current().0),
        CatType::CurrentDatabase(_) => text(request.engine.semantics()?.current().1),
        CatType::ListCatalogs(asked) => listing::catalogs(request, &asked.pattern).await?,
        CatType::ListDatabases(asked) => listing::databases(request, &asked.pattern).await?,
        CatType::GetDatabase(asked) => listing::described_databases(request, vec![parse_name(&asked.db_name)?]).await?,
        CatType::DatabaseExists(asked) => flag(listing::has_database(request, parse_name(&asked.db_name)?).await?),
        CatType::ListTables(asked) => {
            let show = Show::Tables { database: database(&asked.db_name)?, pattern: asked.pattern.clone() };
            listing::tables(request, show).await?
        }
        CatType::ListViews(asked) => {
            let show = Show::Views { database: database(&asked.db_name)?, pattern: asked.pattern.clone() };
            listing::tables(request, show).await?
        }
        CatType::GetTable(asked) => {
            listing::described_tables(&[listing::table(request, &name(&asked.db_name, &asked.table_name)?).await?])
        }
        CatType::TableExists(asked) => {
            flag(request.engine.table_info(&name(&asked.db_name, &asked.table_name)?).await?.is_some())
        }
        CatType::IsCached(asked) => flag(listing::table(request, &parse_name(&asked.table_name)?).await?.is_cached),
        CatType::ListColumns(asked) => listing::columns(request, name(&asked.db_name, &asked.table_name)?).await?,
        CatType::ListFunctions(asked) => listing::functions(request, &asked.pattern).await?,
        CatType::GetFunction(asked) => listing::function(request, &name(&asked.db_name, &asked.function_name)?)?,
        CatType::FunctionExists(asked) => {
            flag(listing::has_function(request, &name(&asked.db_name, &asked.function_name)?))
        }
        CatType::DropTempView(asked) => drop_view(request, vec![asked.view_name.clone()]).await?,
        CatType::DropGlobalTempView(asked) => {
            drop_view(request, vec![GLOBAL_VIEWS.to_owned(), asked.view_name.clone()]).await?
        }
        CatType::CreateTable(asked) => create_table(request, asked, id).await?,
        CatType::CreateExternalTable(asked) => {
            let proto::CreateExternalTable { table_name, path, source, schema, options } = asked.clone();
            let asked = proto::CreateTable { table_name, path, source, schema, options, description: None };
            create_table(request, &asked, id).await?
        }
        other => listing::rows_of(request, command(other)?).await?,
    };
    Ok(Some(columns))
}

/// The calls whose answer is the command's own.
fn command(call: &CatType) -> Result<Command> {
    Ok(match call {
        CatType::SetCurrentCatalog(asked) => Command::Database(Database::UseCatalog(asked.catalog_name.clone())),
        CatType::SetCurrentDatabase(asked) => Command::Database(Database::Use(parse_name(&asked.db_name)?)),
        CatType::CreateDatabase(asked) => Command::Database(Database::Create {
            name: parse_name(&asked.db_name)?,
            if_not_exists: asked.if_not_exists,
            comment: None,
            location: None,
            properties: asked.properties.clone().into_iter().collect(),
        }),
        CatType::DropDatabase(asked) => Command::Database(Database::Drop {
            name: parse_name(&asked.db_name)?,
            if_exists: asked.if_exists,
            cascades: asked.cascade,
        }),
        CatType::DropTable(asked) => {
            Command::DropTable { name: parse_name(&asked.table_name)?, if_exists: asked.if_exists }
        }
        CatType::DropView(asked) => {
            Command::DropView { name: parse_name(&asked.view_name)?, if_exists: asked.if_exists }
        }
        CatType::TruncateTable(asked) => Command::Truncate { name: parse_name(&asked.table_name)?, partition: vec![] },
        CatType::AnalyzeTable(asked) => Command::Analyze(parse_name(&asked.table_name)?),
        CatType::RecoverPartitions(asked) => {
            Command::Repair { name: parse_name(&asked.table_name)?, adds: true, drops: false }
        }
        CatType::CacheTable(asked) => {
            Command::Cache(Cache::Table { name: parse_name(&asked.table_name)?, is_lazy: true, query: None })
        }
        CatType::UncacheTable(asked) => {
            Command::Cache(Cache::Uncache { name: parse_name(&asked.table_name)?, if_exists: false })
        }
        CatType::ClearCache(_) => Command::Cache(Cache::Clear),
        CatType::RefreshTable(asked) => Command::Cache(Cache::RefreshTable(parse_name(&asked.table_name)?)),
        CatType::RefreshByPath(asked) => Command::Cache(Cache::RefreshPath(asked.path.clone())),
        CatType::ListPartitions(asked) => {
            Command::Show(Show::Partitions { table: parse_name(&asked.table_name)?, partition: vec![] })
        }
        CatType::GetTableProperties(asked) => {
            Command::Show(Show::Properties { table: parse_name(&asked.table_name)?, key: None })
        }
        CatType::GetCreateTableString(asked) if !asked.as_serde => {
            Command::Show(Show::CreateTable(parse_name(&asked.table_name)?))
        }
        _ => return unsupported("getCreateTableString with asSerde"),
    })
}

/// Beside a database, a name is taken as it is.
fn name(database: &Option<String>, name: &str) -> Result<Name> {
    match database {
        Some(database) => Ok(vec![database.clone(), name.to_owned()]),
        None => parse_name(name),
    }
}

fn database(name: &Option<String>) -> Result<Option<Name>> {
    name.as_deref().map(parse_name).transpose()
}

fn text(value: &str) -> Columns {
    vec![("value", Arc::new(StringViewArray::from(vec![value])))]
}

fn flag(value: bool) -> Columns {
    vec![("value", Arc::new(BooleanArray::from(vec![value])))]
}

/// Answers whether there was such a temporary view. A stored view of that name stays.
async fn drop_view(request: &Request, name: Name) -> Result<Columns> {
    let exists = request.engine.table_info(&name).await?.is_some_and(|view| view.kind == TableKind::Temporary);
    if exists {
        request.run(Command::DropView { name, if_exists: true }).await?;
    }
    Ok(flag(exists))
}

async fn create_table(request: &Request, message: &proto::CreateTable, id: Option<PlanId>) -> Result<Columns> {
    let mut layout = table_layout(message.source(), &message.options);
    layout.location = message.path.clone().or(layout.location);
    layout.comment = message.description.clone().filter(|comment| !comment.is_empty());
    if let Some(schema) = &message.schema {
        let Type::Struct(fields) = types::from_proto(schema, &request.engine.semantics()?)? else {
            return fail!(INVALID, "a table's schema must be a struct");
        };
        let column = |field| ColumnDefinition { comment: types::comment(&field), field, default: None };
        layout.columns = fields.iter().cloned().map(column).collect();
    }
    let name = parse_name(&message.table_name)?;
    let is_external = layout.location.is_some();
    let table = CreateTable {
        name,
        if_exists: IfExists::Fail,
        must_exist: false,
        is_external,
        layout,
        query: None,
        like: None,
    };
    request.run(Command::CreateTable(table)).await?;
    if let Some(id) = id {
        request.session.created.lock().insert(id, ());
    }
    Ok(Vec::new())
}

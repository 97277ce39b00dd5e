//! `df.writeTo`, as the commands that SQL has for it.

use itertools::Itertools;
use unskew_plan::command::{CreateTable, IfExists, Insert, InsertTarget, Partition};
use unskew_plan::{Command, Expr, ExprKind, Literal, Result, fail};
use unskew_session::parse_name;

use super::tables::{table_layout, with_options};
use super::write::rows_to_write;
use crate::conditions::{INVALID, given, known, unsupported};
use crate::proto::WriteOperationV2;
use crate::proto::write_operation_v2::Mode;
use crate::request::Request;
use crate::translate::Translator;

pub async fn write(request: &Request, message: &WriteOperationV2) -> Result<()> {
    if message.with_schema_evolution {
        return unsupported("withSchemaEvolution");
    }
    let name = parse_name(&message.table_name)?;
    let mut layout = table_layout(request, message.provider(), &message.options);
    let query = rows_to_write(request, &message.input).await?.bound().clone().into_relation();
    let mode = known(message.mode)?;
    let existing = request.engine.table_info(&name).await?;
    if let Mode::Create | Mode::Replace | Mode::CreateOrReplace = mode {
        if mode == Mode::Replace && existing.is_none() {
            return fail!(
                crate::conditions::TABLE_OR_VIEW_NOT_FOUND,
                "there is no table {} to replace",
                message.table_name
            );
        }
        for column in &message.partitioning_columns {
            layout.partition_by.push(match request.translate(column, Translator::expression).await?.kind {
                ExprKind::Name { parts, .. } => parts.join("."),
                _ => return unsupported("partitioning by a transform, such as days or bucket"),
            });
        }
        layout.properties = message.table_properties.clone().into_iter().sorted().collect();
        let if_exists = if mode == Mode::Create { IfExists::Fail } else { IfExists::Replace };
        let table = CreateTable {
            name,
            if_exists,
            is_external: layout.location.is_some(),
            layout,
            query: Some(query),
            like: None,
        };
        return request.run(Command::CreateTable(table)).await.map(drop);
    }
    let mut engine =
        existing.as_ref().map_or(Ok(request.engine.clone()), |table| with_options(request, table, &layout.options))?;
    match mode {
        Mode::Append => {}
        Mode::OverwritePartitions => engine.set("spark.sql.sources.partitionOverwriteMode", "dynamic")?,
        Mode::Overwrite => {
            let condition = request.translate(given(&message.overwrite_condition)?, Translator::expression).await?;
            if condition != Expr::literal(Literal::Boolean(true)) {
                return unsupported(
                    "overwriting a part of a table of plain files by a condition; use overwritePartitions",
                );
            }
            engine.set("spark.sql.sources.partitionOverwriteMode", "static")?;
        }
        _ => return fail!(INVALID, "writeTo does not say how it fills its table"),
    }
    let target = InsertTarget::Table {
        name,
        partition: Partition::new(),
        if_not_exists: false,
        columns: Vec::new(),
        by_name: true,
    };
    request
        .run_aside(engine, Command::Insert(vec![Insert { target, overwrites: mode != Mode::Append, query }]))
        .await
        .map(drop)
}

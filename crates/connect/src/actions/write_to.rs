//! `df.writeTo`, as the commands that SQL has for it.

use itertools::Itertools;
use unskew_plan::command::{CreateTable, IfExists, Insert};
use unskew_plan::{Command, Expr, PartitionField, Result, fail};
use unskew_session::parse_name;

use super::tables::{rows_to_write, run_insert, table_layout, target};
use super::write::evolving;
use crate::conditions::{INVALID, given, known};
use crate::proto::WriteOperationV2;
use crate::proto::write_operation_v2::Mode;
use crate::request::Request;
use crate::translate::Translator;

pub async fn write(request: &Request, message: &WriteOperationV2) -> Result<()> {
    let name = parse_name(&message.table_name)?;
    let mut layout = table_layout(message.provider(), &evolving(&message.options, message.with_schema_evolution));
    let query = rows_to_write(request, &message.input).await?.bound().clone().into_relation();
    let mode = known(message.mode)?;
    if let Mode::Create | Mode::Replace | Mode::CreateOrReplace = mode {
        for column in &message.partitioning_columns {
            let field = PartitionField::of(&request.translate(column, Translator::expression).await?);
            layout.partition_by.push(field.ok_or_else(|| {
                INVALID.error("partitionedBy takes columns, and years, months, days, hours or bucket of one")
            })?);
        }
        layout.properties = message.table_properties.clone().into_iter().sorted().collect();
        let table = CreateTable {
            name,
            if_exists: if mode == Mode::Create { IfExists::Fail } else { IfExists::Replace },
            must_exist: mode == Mode::Replace,
            is_external: layout.location.is_some(),
            layout,
            query: Some(query),
            like: None,
        };
        return request.run(Command::CreateTable(table)).await.map(drop);
    }

    let (replaces, overwrite_mode) = match mode {
        Mode::Append => (None, None),
        Mode::OverwritePartitions => (None, Some("dynamic")),
        Mode::Overwrite => {
            let condition = request.translate(given(&message.overwrite_condition)?, Translator::expression).await?;
            (Some(condition).filter(|condition| *condition != Expr::literal(true)), Some("static"))
        }
        _ => return fail!(INVALID, "writeTo does not say how it fills its table"),
    };
    let table = request.engine.table_info(&name).await?;
    let insert = Insert {
        target: target(name, true, &[]),
        overwrites: mode != Mode::Append,
        replaces,
        options: layout.options,
        query,
    };
    run_insert(request, table, insert, overwrite_mode).await
}

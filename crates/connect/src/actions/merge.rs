//! `df.mergeInto`, as the `MERGE` of SQL.

use unskew_plan::changes::{Action, ChangeRows, Clause, Match, Rules};
use unskew_plan::{Command, ExprKind, Result, fail};
use unskew_session::parse_name;

use crate::conditions::{INVALID, given, known};
use crate::proto::expression::ExprType;
use crate::proto::merge_action::{ActionType, Assignment};
use crate::proto::{Expression, MergeIntoTableCommand};
use crate::request::Request;
use crate::translate::Translator;

pub async fn merge(request: &Request, message: &MergeIntoTableCommand) -> Result<()> {
    let change = ChangeRows {
        table: parse_name(&message.target_table_name)?,
        alias: None,
        rules: request.translate(message, rules).await?,
        evolves_schema: message.with_schema_evolution,
        common_tables: None,
    };
    super::observations::measure(request).await?;
    request.run(Command::ChangeRows(Box::new(change))).await.map(drop)
}

fn rules(translator: &mut Translator, message: &MergeIntoTableCommand) -> Result<Rules> {
    let source = translator.relation(given(&message.source_table_plan)?)?;
    let condition = translator.expression(given(&message.merge_condition)?)?;
    let kinds = [
        (Match::Both, &message.match_actions),
        (Match::OnlySource, &message.not_matched_actions),
        (Match::OnlyTable, &message.not_matched_by_source_actions),
    ];
    let mut clauses = Vec::new();
    for (rows, actions) in kinds {
        for action in actions {
            clauses.push(clause(translator, rows, action)?);
        }
    }
    if clauses.is_empty() {
        return fail!(INVALID, "mergeInto needs whenMatched, whenNotMatched or whenNotMatchedBySource");
    }
    Ok(Rules { source: Some((source, condition)), clauses })
}

fn clause(translator: &mut Translator, rows: Match, message: &Expression) -> Result<Clause> {
    let ExprType::MergeAction(message) = given(&message.expr_type)? else {
        return fail!(INVALID, "a clause of mergeInto has no action");
    };
    let condition = message.condition.as_ref().map(|condition| translator.expression(condition)).transpose()?;
    let mut assignment = |Assignment { key, value }: &Assignment| match translator.expression(given(key)?)?.kind {
        ExprKind::Name { parts, .. } => Ok((parts, translator.expression(given(value)?)?)),
        _ => fail!(INVALID, "mergeInto assigns only to columns and their members"),
    };
    let action = match known(message.action_type)? {
        ActionType::Delete if rows != Match::OnlySource => Action::Delete,
        ActionType::InsertStar | ActionType::UpdateStar => Action::AssignAll,
        ActionType::Insert | ActionType::Update => {
            Action::Assign(message.assignments.iter().map(&mut assignment).collect::<Result<_>>()?)
        }
        ActionType::Delete | ActionType::Invalid => {
            return fail!(INVALID, "a clause of mergeInto has no action that suits it");
        }
    };
    Ok(Clause { rows, condition, action })
}

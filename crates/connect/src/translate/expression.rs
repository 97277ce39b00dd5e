//! Columns.

use unskew_plan::{Argument, Call, CastMode, Expr, ExprKind, Result, Star, fail};
use unskew_plan::{SortKey, Window, WindowDefinition};
use unskew_session::{parse_expression, parse_name, parse_type};

use super::names::name_parts;
use super::position;
use super::translator::Translator;
use crate::conditions::{INVALID, given, known, unsupported};
use crate::proto::expression::cast::{CastToType, EvalMode};
use crate::proto::expression::{self as wire, ExprType};
use crate::proto::subquery_expression::SubqueryType;
use crate::proto::{Expression, SubqueryExpression};
use crate::types;

impl Translator {
    pub fn expression(&mut self, message: &Expression) -> Result<Expr> {
        let position = message.common.as_ref().and_then(|common| position(&common.origin));
        let kind = given(&message.expr_type)?;
        let expr = self.nested(|translator| translator.unplaced(kind)).map_err(|error| error.at(&position))?;
        Ok(Expr { position: expr.position.or(position), kind: expr.kind })
    }

    pub(super) fn expressions(&mut self, messages: &[Expression]) -> Result<Vec<Expr>> {
        messages.iter().map(|message| self.expression(message)).collect()
    }

    pub(super) fn operand(&mut self, message: &Option<Box<Expression>>) -> Result<Expr> {
        self.expression(given(message)?)
    }

    fn unplaced(&mut self, message: &ExprType) -> Result<Expr> {
        self.outline.note(std::mem::discriminant(message));
        let kind = match message {
            ExprType::Literal(value) => return self.constant(value),
            ExprType::ExpressionString(text) => {
                return parse_expression(&self.text(&text.expression)?, &self.semantics);
            }
            ExprType::Window(window) => return self.window(window),
            ExprType::UnresolvedAttribute(column) if column.is_metadata_column() => {
                ExprKind::Name { parts: name_parts(&column.unparsed_identifier)?, origin: None }
            }
            ExprType::UnresolvedAttribute(column) => {
                self.outline.note(&column.unparsed_identifier);
                ExprKind::Name { parts: name_parts(&column.unparsed_identifier)?, origin: column.plan_id }
            }
            ExprType::UnresolvedStar(star) => ExprKind::Star(self::star(star)?),
            ExprType::Alias(alias) => self.aliased(alias)?,
            ExprType::UnresolvedFunction(call) if call.function_name == "distributed_sequence_id" => {
                return Ok(sequence_id());
            }
            ExprType::UnresolvedFunction(call) => {
                let plain = self.call(&call.function_name, &call.arguments)?;
                ExprKind::Call(Box::new(Call { is_distinct: call.is_distinct, ..plain }))
            }
            ExprType::CallFunction(call) => {
                let name = parse_name(&call.function_name)?.join(".");
                ExprKind::Call(Box::new(self.call(&name, &call.arguments)?))
            }
            ExprType::Cast(cast) => self.cast(cast)?,
            ExprType::UnresolvedExtractValue(access) => ExprKind::Extract {
                value: Box::new(self.operand(&access.child)?),
                key: Box::new(self.operand(&access.extraction)?),
            },
            ExprType::LambdaFunction(lambda) => ExprKind::Lambda {
                parameters: lambda.arguments.iter().map(|parameter| parameter.name_parts.join(".")).collect(),
                body: Box::new(self.operand(&lambda.function)?),
            },
            ExprType::UnresolvedNamedLambdaVariable(variable) => {
                ExprKind::Name { parts: vec![variable.name_parts.join(".")], origin: None }
            }
            ExprType::SubqueryExpression(subquery) => self.subquery(subquery)?,
            ExprType::SortOrder(_) => return fail!(INVALID, "asc() and desc() belong in orderBy"),
            ExprType::NamedArgumentExpression(_) => return fail!(INVALID, "a named argument belongs in a call"),
            ExprType::UnresolvedRegex(columns) => matching(&columns.col_name)?,
            ExprType::UpdateFields(update) => ExprKind::Update {
                value: Box::new(self.operand(&update.struct_expression)?),
                path: name_parts(&update.field_name)?,
                member: update
                    .value_expression
                    .as_ref()
                    .map(|value| self.expression(value).map(Box::new))
                    .transpose()?,
            },
            ExprType::CommonInlineUserDefinedFunction(call) => self.python_call(call)?,
            ExprType::TypedAggregateExpression(_) => return unsupported("Scala's typed aggregates"),
            ExprType::MergeAction(_) => return unsupported("a clause of mergeInto as a column"),
            ExprType::DirectShufflePartitionId(_) => {
                return fail!(INVALID, "a partition's id belongs in repartitionById");
            }
            ExprType::Extension(_) => return unsupported("extensions of Spark Connect"),
        };
        Ok(kind.into())
    }

    pub(super) fn aliased(&mut self, message: &wire::Alias) -> Result<ExprKind> {
        if message.name.is_empty() {
            return fail!(INVALID, "an alias needs a name");
        }
        Ok(ExprKind::Alias {
            value: Box::new(self.operand(&message.expr)?),
            names: message.name.clone(),
            metadata: types::metadata(&message.metadata)?,
        })
    }

    pub(super) fn call(&mut self, name: &str, messages: &[Expression]) -> Result<Call> {
        self.outline.note(name);
        let mut arguments = Vec::new();
        for message in messages {
            arguments.push(match &message.expr_type {
                Some(ExprType::NamedArgumentExpression(named)) => {
                    Argument { name: Some(named.key.clone()), value: self.operand(&named.value)? }
                }
                _ => self.expression(message)?.into(),
            });
        }
        Ok(Call { name: name.to_lowercase(), arguments, ..Call::default() })
    }

    fn cast(&mut self, message: &wire::Cast) -> Result<ExprKind> {
        let to = match given(&message.cast_to_type)? {
            CastToType::Type(to) => types::from_proto(to, &self.semantics)?,
            CastToType::TypeStr(to) => parse_type(to, &self.semantics)?,
        };
        let mode = match known(message.eval_mode)? {
            EvalMode::Unspecified => None,
            EvalMode::Legacy => Some(CastMode::Legacy),
            EvalMode::Ansi => Some(CastMode::Ansi),
            EvalMode::Try => Some(CastMode::Try),
        };
        Ok(ExprKind::Cast { value: Box::new(self.operand(&message.expr)?), to, mode })
    }

    fn subquery(&mut self, message: &SubqueryExpression) -> Result<ExprKind> {
        let query = Box::new(self.referenced(message.plan_id)?);
        Ok(match known(message.subquery_type)? {
            SubqueryType::Scalar => ExprKind::Subquery(query),
            SubqueryType::Exists => ExprKind::Exists(query),
            SubqueryType::In => ExprKind::InSubquery { values: self.expressions(&message.in_subquery_values)?, query },
            SubqueryType::TableArg => self.table_argument(*query, message)?,
            SubqueryType::Unknown => return fail!(INVALID, "a subquery does not say of which kind it is"),
        })
    }
}

fn star(message: &wire::UnresolvedStar) -> Result<Star> {
    let target = match message.unparsed_target.as_deref().map(|target| target.strip_suffix(".*")) {
        None => Vec::new(),
        Some(Some(target)) => name_parts(target)?,
        Some(None) => return fail!(INVALID, "the target {} of a star must end in .*", message.unparsed_target()),
    };
    Ok(Star { target, origin: message.plan_id, ..Star::default() })
}

/// Only what stands in backticks, perhaps after a table's name, is a pattern.
fn matching(name: &str) -> Result<ExprKind> {
    let (target, pattern) = match name.strip_suffix('`').and_then(|name| name.split_once('`')) {
        Some(("", pattern)) => (Vec::new(), pattern),
        Some((table, pattern)) if let Some(table) = table.strip_suffix('.') => (name_parts(table)?, pattern),
        _ => return Ok(ExprKind::Name { parts: name_parts(name)?, origin: None }),
    };
    Ok(ExprKind::Star(Star { target, pattern: Some(pattern.to_owned()), ..Star::default() }))
}

/// The rows' places from 0, for `zipWithIndex`.
fn sequence_id() -> Expr {
    let order_by = vec![SortKey::ascending(Expr::call("monotonically_increasing_id", []))];
    let over = Some(Window::Defined(WindowDefinition { order_by, ..WindowDefinition::default() }));
    let number = ExprKind::Call(Box::new(Call { name: "row_number".to_owned(), over, ..Call::default() }));
    Expr::call("-", [number.into(), Expr::literal(1i64)])
}

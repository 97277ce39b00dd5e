//! The metrics of `observe`, which travel as literals.

use arrow::array::{Array, ArrayRef, AsArray};
use unskew_plan::{ExprKind, Literal, Result, Type};

use super::Results;
use crate::conditions::unsupported;
use crate::proto::execute_plan_response::ObservedMetrics;
use crate::proto::expression::Literal as Message;
use crate::proto::expression::literal::{self, LiteralType};
use crate::request::Request;
use crate::translate::constant_at;
use crate::types;

pub async fn send(request: &Request, results: &Results) -> Result<()> {
    measure(request).await?;
    let metrics = std::mem::take(&mut *request.metrics.lock());
    if !metrics.is_empty() {
        results.send_metrics(metrics).await;
    }
    Ok(())
}

/// A write calls this before it starts, since it may replace what was observed, and must not commit if a metric fails.
pub async fn measure(request: &Request) -> Result<()> {
    let observations = std::mem::take(&mut *request.observations.lock());
    for observation in observations {
        let query = request.bind(&observation.metrics).await?;
        let fields = query.fields();
        let mut values = Vec::new();
        for batch in query.collect().await?.iter().filter(|batch| batch.num_rows() > 0) {
            for (column, field) in batch.columns().iter().zip(&fields) {
                values.push(message(column, 0, &field.data_type)?);
            }
        }
        let keys = fields.into_iter().map(|field| field.name).collect();
        let plan_id = observation.id.unwrap_or_default();
        request.metrics.lock().push(ObservedMetrics {
            name: observation.name,
            values,
            keys,
            plan_id,
            ..Default::default()
        });
    }
    Ok(())
}

#[allow(deprecated, reason = "clients up to 4.0 look for an array's type within the array")]
fn message(values: &ArrayRef, row: usize, data_type: &Type) -> Result<Message> {
    let value = match data_type {
        Type::Array { element, .. } if values.is_valid(row) => {
            let items = values.as_list::<i32>().value(row);
            let elements = (0..items.len()).map(|item| message(&items, item, element)).collect::<Result<_>>()?;
            LiteralType::Array(literal::Array { element_type: Some(types::to_proto(element)), elements })
        }
        _ => match constant_at(values, row, data_type)?.kind {
            ExprKind::Literal(value) => scalar(value)?,
            _ => return unsupported(format!("an observed metric of the type {data_type}")),
        },
    };
    Ok(Message { literal_type: Some(value), data_type: None })
}

fn scalar(value: Literal) -> Result<LiteralType> {
    Ok(match value {
        Literal::Null(data_type) => LiteralType::Null(types::to_proto(&data_type)),
        Literal::Boolean(value) => LiteralType::Boolean(value),
        Literal::TinyInt(value) => LiteralType::Byte(value.into()),
        Literal::SmallInt(value) => LiteralType::Short(value.into()),
        Literal::Int(value) => LiteralType::Integer(value),
        Literal::BigInt(value) => LiteralType::Long(value),
        Literal::Float(value) => LiteralType::Float(value),
        Literal::Double(value) => LiteralType::Double(value),
        Literal::Decimal(digits, of) => LiteralType::Decimal(literal::Decimal {
            value: bigdecimal::BigDecimal::new(digits.into(), of.scale.into()).to_plain_string(),
            precision: Some(of.precision.into()),
            scale: Some(of.scale.into()),
        }),
        Literal::String(value) => LiteralType::String(value),
        Literal::Binary(value) => LiteralType::Binary(value.into()),
        Literal::Date(days) => LiteralType::Date(days),
        Literal::Timestamp(micros) => LiteralType::Timestamp(micros),
        Literal::TimestampNtz(micros) => LiteralType::TimestampNtz(micros),
        Literal::DayTime(micros, _) => LiteralType::DayTimeInterval(micros),
        other => return unsupported(format!("an observed metric of the type {}", other.data_type())),
    })
}

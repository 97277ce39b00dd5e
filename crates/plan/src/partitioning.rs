//! How a table is partitioned.

use crate::{Expr, ExprKind, Literal};

/// An item of `PARTITIONED BY`, such as `day` or `bucket(16, id)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionField {
    pub column: String,
    pub transform: Transform,
}

/// How Iceberg derives a partition's value from a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
    /// Always NULL. It holds the place of a field that was dropped.
    Void,
}

impl PartitionField {
    pub fn plain(column: impl Into<String>) -> Self {
        Self { column: column.into(), transform: Transform::Identity }
    }

    /// From a column or a transform's call, as it was written.
    pub fn of(written: &Expr) -> Option<Self> {
        let call = match &written.kind {
            ExprKind::Name { parts, .. } => return Some(Self::plain(parts.join("."))),
            ExprKind::Call(call) => call,
            _ => return None,
        };
        let mut columns = Vec::new();
        let mut numbers = Vec::new();
        for argument in &call.arguments {
            match &argument.value.kind {
                ExprKind::Name { parts, .. } => columns.push(parts.join(".")),
                ExprKind::Literal(Literal::Int(number @ 1..)) => numbers.push(number.unsigned_abs()),
                _ => return None,
            }
        }
        let transform = match (call.name.to_lowercase().trim_end_matches('s'), &numbers[..]) {
            ("year", []) => Transform::Year,
            ("month", []) => Transform::Month,
            ("day" | "date", []) => Transform::Day,
            ("hour" | "date_hour", []) => Transform::Hour,
            ("bucket", [count]) => Transform::Bucket(*count),
            ("truncate", [width]) => Transform::Truncate(*width),
            _ => return None,
        };
        let [column] = columns.try_into().ok()?;
        Some(Self { column, transform })
    }
}

impl std::fmt::Display for PartitionField {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let column = crate::quoted(&self.column);
        match self.transform {
            Transform::Identity => f.write_str(&column),
            Transform::Year => write!(f, "years({column})"),
            Transform::Month => write!(f, "months({column})"),
            Transform::Day => write!(f, "days({column})"),
            Transform::Hour => write!(f, "hours({column})"),
            Transform::Bucket(count) => write!(f, "bucket({count}, {column})"),
            Transform::Truncate(width) => write!(f, "truncate({width}, {column})"),
            Transform::Void => write!(f, "void({column})"),
        }
    }
}

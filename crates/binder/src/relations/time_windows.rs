//! `window(...)` and `session_window(...)`, which may stand anywhere in a `SELECT` list, a `GROUP BY` or a filter.
//!
//! The input is first repeated for each span that a row is in, and the call then means that column. A group's sessions
//! that touch are joined before it is aggregated:
//!
//! | Alone | Reach of those before | Opens | Joined |
//! |---|---|---|---|
//! | 0 to 5 | | 0 | 0 to 9 |
//! | 4 to 9 | 5 | | 0 to 9 |
//! | 12 to 17 | 9 | 12 | 12 to 17 |

use datafusion_common::ScalarValue;
use datafusion_expr::{Operator, WindowFrame, WindowFrameBound, WindowFrameUnits};
use itertools::Itertools;
use unskew_functions::{Expr, Frame, Modifiers, SortKey, Window};
use unskew_plan::{self as plan, Call, ExprKind, Result, fail};

use super::grouping::written_keys;
use super::select::Clauses;
use crate::binder::Binder;
use crate::conditions::ANALYSIS;
use crate::names::Names;
use crate::scope::{Attribute, Rows};
use crate::tree::Definition;

const SESSION: &str = "session_window";

impl Binder<'_> {
    /// Binds a step over rows that have the column for its time window, if it calls for one.
    pub(super) fn with_time_window<T>(
        &self,
        mut rows: Rows,
        clauses: &Clauses,
        bind: impl FnOnce(&Binder, Rows) -> Result<T>,
    ) -> Result<T> {
        let keys = clauses.grouping.iter().copied().flatten().flat_map(written_keys);
        let Some(window) = self.time_window_of(clauses.items.iter().chain(keys), &Names::of(&rows.scope))? else {
            return bind(self, rows);
        };
        let binder = Binder { time_window: Some(&window), ..*self };
        let name = window.column.name();
        // Beside groups the column can also be named, as in `window.start`.
        if clauses.grouping.is_some() && rows.scope.named(name, self.semantics()).next().is_none() {
            rows.scope.0.push(Attribute::of(&window));
        }
        let definitions = match clauses.grouping {
            Some(grouping) if name == SESSION => {
                let list = binder.select_list(clauses.items, &rows.scope, true)?;
                let mut keys = binder.groups(grouping, &list, &rows.scope)?.keys();
                keys.retain(|key| !key.columns().contains(&&window.column));
                let alone = Definition::new("session", window.value.clone());
                let joined = self.joined_sessions(alone.reference(), keys)?;
                vec![alone, Definition { column: window.column.clone(), value: joined }]
            }
            _ => vec![window.clone()],
        };
        rows.plan = self.define(rows.plan, definitions)?;
        bind(&binder, rows)
    }

    fn time_window_of<'e>(
        &self,
        exprs: impl Iterator<Item = &'e plan::Expr>,
        names: &Names,
    ) -> Result<Option<Definition>> {
        let mut found: Option<Definition> = None;
        for (expr, call) in time_windows_in(exprs) {
            let value = Binder { time_window: None, ..*self }.expr(expr, names)?;
            match &found {
                None => found = Some(Definition::new(&call.name.to_lowercase(), value)),
                Some(first) if first.value == value => {}
                Some(_) => return fail!(ANALYSIS, "one step cannot have two different time windows"),
            }
        }
        Ok(found)
    }

    fn joined_sessions(&self, alone: Expr, keys: Vec<Expr>) -> Result<Expr> {
        let builder = self.builder();
        let start = builder.member(alone.clone(), 0)?;
        let end = builder.member(alone.clone(), 1)?;
        let mut partition: Vec<Expr> = keys.into_iter().map(|key| builder.key(key)).try_collect()?;
        let by_start = [SortKey { value: start.clone(), is_descending: false, nulls_first: true }];
        let greatest = |value: Expr, partition: &[Expr], order: &[SortKey], bounds| {
            let frame = Frame { bounds, is_written: true, zone: None };
            let window = Some(Window { partition: partition.to_vec(), order: order.to_vec(), frame });
            builder.apply(
                builder.registry.find("max")?,
                vec![value.into()],
                Modifiers { window, ..Modifiers::default() },
                None,
            )
        };
        // Rows with the same start need not be in the same order in both passes, so the second includes all of them.
        let reach = greatest(end.clone(), &partition, &by_start, earlier_rows())?;
        let continues = reach.test(Operator::GtEq, start.clone());
        let opens = Expr::case(vec![(continues, Expr::null(start.data_type())?)], start);
        let first = greatest(opens, &partition, &by_start, WindowFrame::new(Some(false)))?;
        partition.push(first.clone());
        let last = greatest(end, &partition, &[], WindowFrame::new(None))?;
        let joined = builder.call("named_struct", ["start".into(), first, "end".into(), last])?;
        builder.cast(joined, alone.data_type())
    }
}

fn earlier_rows() -> WindowFrame {
    let preceding = |rows| WindowFrameBound::Preceding(ScalarValue::UInt64(rows));
    WindowFrame::new_bounds(WindowFrameUnits::Rows, preceding(None), preceding(Some(1)))
}

/// A subquery's are its own.
fn time_windows_in<'e>(exprs: impl IntoIterator<Item = &'e plan::Expr>) -> Vec<(&'e plan::Expr, &'e Call)> {
    let mut pending = exprs.into_iter().collect_vec();
    let mut found = Vec::new();
    while let Some(expr) = pending.pop() {
        match &expr.kind {
            ExprKind::Call(call) if ["window", SESSION].iter().any(|name| call.name.eq_ignore_ascii_case(name)) => {
                found.push((expr, call.as_ref()));
            }
            ExprKind::Call(call) => {
                pending.extend(call.arguments.iter().map(|argument| &argument.value));
                if let Some(plan::Window::Defined(window)) = &call.over {
                    pending.extend(&window.partition_by);
                }
            }
            ExprKind::Alias { value, .. } | ExprKind::Cast { value, .. } | ExprKind::Extract { value, .. } => {
                pending.push(value);
            }
            _ => {}
        }
    }
    found
}

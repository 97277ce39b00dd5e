//! The name of a column that has no alias: `(a + 1)`, `sum(x)`, `CAST(1 AS STRING)`.

use itertools::Itertools;
use unskew_functions::{Expr, Kind, Spelling, SpeltKey};
use unskew_plan::{
    self as plan, Bound, Call, CastMode, ExprKind, Frame, FrameUnits, Literal, Result, Type, WindowDefinition,
};
use unskew_values::literal_name;

use super::calls::is_row;
use super::windows::default_frame;
use crate::binder::Binder;
use crate::names::Names;

const VARIABLE: &str = "namedlambdavariable()";

impl Binder<'_> {
    pub fn column_name(&self, expr: &plan::Expr, names: &Names) -> Result<String> {
        match &expr.kind {
            ExprKind::Name { parts, .. } | ExprKind::Alias { names: parts, .. } => {
                Ok(parts.last().cloned().unwrap_or_default())
            }
            ExprKind::Cast { value, .. } if is_column(value) => self.column_name(value, names),
            _ => self.spell(expr, names),
        }
    }

    #[recursive::recursive]
    pub fn spell(&self, expr: &plan::Expr, names: &Names) -> Result<String> {
        Ok(match &expr.kind {
            ExprKind::Literal(literal) => literal_name(literal, self.semantics()),
            ExprKind::Name { parts, origin } => {
                let is_variable = |(name, _): &(String, Expr)| self.semantics().same_name(name, &parts[0]);
                if !parts.is_empty() && names.variables.iter().any(is_variable) {
                    return Ok([VARIABLE].into_iter().chain(parts[1..].iter().map(String::as_str)).join("."));
                }
                let resolved = self.name(parts, *origin, names)?;
                let name = parts[resolved.qualifier_parts..].join(".");
                if names.is_earlier_alias(&resolved.value) { format!("lateralAliasReference({name})") } else { name }
            }
            ExprKind::Star(star) => self.expand(star, names)?.iter().map(|column| column.name()).join(", "),
            ExprKind::Alias { value, names: aliases, .. } => {
                format!("{} AS {}", self.spell(value, names)?, aliases.join(", "))
            }
            ExprKind::Call(call) => self.spell_call(call, names)?,
            ExprKind::Cast { value, to, .. } if to.is_nested() => self.spell(value, names)?,
            ExprKind::Cast { value, to, mode } => {
                let cast = if *mode == Some(CastMode::Try) { "TRY_CAST" } else { "CAST" };
                format!("{cast}({} AS {})", self.spell(value, names)?, to.without_lengths().sql())
            }
            ExprKind::Extract { value, key } => match &key.kind {
                ExprKind::Literal(Literal::String(field)) if !matches!(self.type_of(value), Type::Map { .. }) => {
                    format!("{}.{field}", self.spell(value, names)?)
                }
                _ => format!("{}[{}]", self.spell(value, names)?, self.spell(key, names)?),
            },
            ExprKind::Update { .. } => format!("update_fields({})", self.spell_updates(expr, names)?),
            ExprKind::Lambda { parameters, body } => {
                let mut variables = names.variables.to_vec();
                variables.extend(parameters.iter().map(|name| (name.clone(), Expr::from(true))));
                let body = self.spell(body, &Names { variables: &variables, ..*names })?;
                format!("lambdafunction({body}, {})", parameters.iter().map(|_| VARIABLE).join(", "))
            }
            ExprKind::Subquery(_) => format!("scalarsubquery({})", self.parameters_of(expr)),
            ExprKind::Table(_) => "table()".to_owned(),
            ExprKind::Exists(_) => format!("exists({})", self.parameters_of(expr)),
            ExprKind::InSubquery { values, .. } => format!("({} IN (listquery()))", self.spell_all(values, names)?),
        })
    }

    /// Changes that follow one another are named together.
    fn spell_updates(&self, expr: &plan::Expr, names: &Names) -> Result<String> {
        let ExprKind::Update { value, member, .. } = &expr.kind else { return self.spell(expr, names) };
        let change = match member {
            Some(member) => format!("WithField({})", self.spell(member, names)?),
            None => "dropfield()".to_owned(),
        };
        Ok(format!("{}, {change}", self.spell_updates(value, names)?))
    }

    fn bound_before(&self, expr: &plan::Expr) -> Option<Expr> {
        self.notes.values.borrow().get(&std::ptr::from_ref(expr)).cloned()
    }

    /// The columns that a subquery reads from the row.
    fn parameters_of(&self, subquery: &plan::Expr) -> String {
        self.bound_before(subquery).iter().flat_map(Expr::columns).map(|column| column.name()).join(", ")
    }

    fn type_of(&self, expr: &plan::Expr) -> Type {
        self.bound_before(expr).map_or(Type::Null, |value| value.data_type().clone())
    }

    fn spell_all(&self, exprs: &[plan::Expr], names: &Names) -> Result<String> {
        Ok(exprs.iter().map(|expr| self.spell(expr, names)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn spell_call(&self, call: &Call, names: &Names) -> Result<String> {
        if let Some(function) = self.python_function(call) {
            return self.spell_python_call(&function.name, call, names);
        }
        let function = self.context.registry.find(&call.name)?;
        let mut given = Vec::new();
        for plan::Argument { name, value } in &call.arguments {
            let is_whole_row =
                matches!(&value.kind, ExprKind::Star(star) if is_row(function, call) && star.target.is_empty());
            given.push((name.as_deref(), if is_whole_row { "1".to_owned() } else { self.spell(value, names)? }));
        }
        let spelling = Spelling {
            name: &call.name.to_lowercase(),
            arguments: &function.spelt_arguments(given, self.semantics()),
            types: &call.arguments.iter().map(|argument| self.type_of(&argument.value)).collect_vec(),
            is_distinct: call.is_distinct,
            ignores_nulls: call.ignores_nulls,
            within_group: &self.spell_keys(&call.within_group, names)?,
        };
        let mut name = function.column_name(&spelling);
        if let Some(filter) = &call.filter {
            name += &format!(" FILTER (WHERE {})", self.spell(filter, names)?);
        }
        let Some(window) = &call.over else { return Ok(name) };
        let window = self.definition(window)?;
        let frame = match &window.frame {
            Some(frame) => self.spell_frame(frame, names)?,
            None if function.kind == Kind::Window => function.frame_name(&spelling),
            None => self.spell_frame(&default_frame(window), names)?,
        };
        Ok(format!("{name} OVER ({}{frame})", self.spell_window_keys(window, names)?))
    }

    fn spell_python_call(&self, name: &str, call: &Call, names: &Names) -> Result<String> {
        let mut arguments = Vec::new();
        for plan::Argument { name, value } in &call.arguments {
            let keyword = name.as_ref().map(|name| format!("{name} => ")).unwrap_or_default();
            arguments.push(keyword + &self.spell(value, names)?);
        }
        let name = format!("{name}({})", arguments.join(", "));
        let Some(window) = &call.over else { return Ok(name) };
        let window = self.definition(window)?;
        let frame = self.spell_frame(&window.frame.clone().unwrap_or_else(|| default_frame(window)), names)?;
        Ok(format!("{name} OVER ({}{frame})", self.spell_window_keys(window, names)?))
    }

    fn spell_keys(&self, keys: &[plan::SortKey], names: &Names) -> Result<Vec<SpeltKey>> {
        let spelt = |key: &plan::SortKey| {
            let value = self.spell(&key.value, names)?;
            Ok(SpeltKey { value, is_descending: key.is_descending, nulls_first: key.nulls_first })
        };
        keys.iter().map(spelt).collect()
    }

    fn spell_window_keys(&self, window: &WindowDefinition, names: &Names) -> Result<String> {
        let mut spelt = String::new();
        if !window.partition_by.is_empty() {
            spelt += &format!("PARTITION BY {} ", self.spell_all(&window.partition_by, names)?);
        }
        if !window.order_by.is_empty() {
            spelt += &format!("ORDER BY {} ", self.spell_keys(&window.order_by, names)?.iter().format(", "));
        }
        Ok(spelt)
    }

    fn spell_frame(&self, Frame { units, start, end }: &Frame, names: &Names) -> Result<String> {
        let units = if *units == FrameUnits::Rows { "ROWS" } else { "RANGE" };
        Ok(format!("{units} BETWEEN {} AND {}", self.spell_bound(start, names)?, self.spell_bound(end, names)?))
    }

    fn spell_bound(&self, bound: &Bound, names: &Names) -> Result<String> {
        Ok(match bound {
            Bound::UnboundedPreceding => "UNBOUNDED PRECEDING".to_owned(),
            Bound::Preceding(offset) => format!("{} PRECEDING", self.spell(offset, names)?),
            Bound::CurrentRow => "CURRENT ROW".to_owned(),
            Bound::Following(offset) => format!("{} FOLLOWING", self.spell(offset, names)?),
            Bound::UnboundedFollowing => "UNBOUNDED FOLLOWING".to_owned(),
        })
    }
}

/// A cast of a column keeps the column's name.
fn is_column(value: &plan::Expr) -> bool {
    match &value.kind {
        ExprKind::Name { .. } | ExprKind::Alias { .. } => true,
        ExprKind::Cast { value, .. } => is_column(value),
        ExprKind::Call(call) => call.name == "variant_part",
        _ => false,
    }
}

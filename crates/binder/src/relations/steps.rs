//! The simple steps: those that filter, order, cut or rename the rows of one relation.

use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::{Expr, Generated, Op, SortKey};
use unskew_plan::relation::{Sample, Step};
use unskew_plan::{self as plan, Error, Relation, RelationKind, Result, Type, fail};

use super::positions::{is_keyword_all, nth, position};
use super::select::Clauses;
use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Clause;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope};
use crate::tree::{Definition, Node, Plan};

impl Binder<'_> {
    pub(super) fn step(&self, input: &Relation, step: &Step) -> Result<Rows> {
        // After `|>`, a named window belongs to one operator.
        let windows = if matches!(step, Step::Pipe(_)) { &[] } else { self.windows };
        let rows = Binder { windows, ..*self }.relation(input)?;
        let names = Names::of(&rows.scope);
        let plan = match step {
            Step::Filter(test) => self.filter_step(&rows, test, Clause::Where)?,
            Step::Having(test) => self.filter_step(&rows, test, Clause::Having)?,
            Step::Qualify(test) => self.filter_step(&rows, test, Clause::Qualify)?,
            Step::Sort(keys) => {
                let keys = self.order(keys, &rows.scope, &names.with_dropped())?;
                keys.iter().try_for_each(|key| Clause::OrderBy.refuse_aggregates(&key.value))?;
                self.sort(rows.plan, keys)?
            }
            Step::Limit(count) => rows.plan.limit(0, Some(self.row_count(count, "LIMIT")?)),
            Step::Offset(count) => rows.plan.limit(self.row_count(count, "OFFSET")?, None),
            Step::Sample(sample) => self.sample(rows.plan, sample)?,
            Step::Distribute(asked) => self.distribute(rows.plan, asked, &names.with_dropped())?,
            Step::Distinct => return self.distinct(rows),
            Step::Alias { name, columns } => return alias(rows, Some(input), name, columns),
            Step::LateralView(view) => return self.lateral_view(rows, view),
            Step::Pivot(pivot) => return self.pivot(rows, pivot),
            Step::Unpivot(unpivot) => return self.unpivot(rows, unpivot),
            Step::Pipe(pipe) => return self.pipe(rows, pipe),
            Step::DataFrame(step) => return self.data_frame_step(rows, step),
            Step::Python(apply) => return self.apply_python(rows, apply),
            Step::Project(_) | Step::Aggregate { .. } | Step::With { .. } | Step::Windows(_) => {
                return Err(Error::internal("this step binds its own input"));
            }
        };
        Ok(Rows { plan, scope: rows.scope })
    }

    fn filter_step(&self, rows: &Rows, written: &plan::Expr, clause: Clause) -> Result<Plan> {
        self.with_time_window(rows.clone(), &Clauses::new(std::slice::from_ref(written), None), |binder, rows| {
            let test = binder.condition(written, clause, &Names::of(&rows.scope).with_dropped())?;
            clause.refuse_aggregates(&test).map_err(|error| error.at(&written.position))?;
            binder.filter(rows.plan, &test)
        })
    }

    /// The keys of `ORDER BY`, where a number is a position among the `output` columns, and `ALL` is all of them.
    pub(super) fn order(&self, keys: &[plan::SortKey], output: &Scope, names: &Names) -> Result<Vec<SortKey>> {
        if let [key] = keys
            && is_keyword_all(&key.value)
            && [output, names.input].iter().all(|scope| scope.named("all", self.semantics()).next().is_none())
        {
            return output.values().into_iter().map(|value| self.ordered_by(value, key)).collect();
        }
        let bind = |key: &plan::SortKey| match position(&key.value).filter(|_| self.semantics().orders_by_ordinal) {
            Some(position) => match nth(output.shown(), position) {
                Some(column) => self.ordered_by(column.value.clone(), key),
                None => fail!(ORDER_BY_POS_OUT_OF_RANGE, "ORDER BY {position} is not a position in the SELECT list"),
            },
            None => self.sort_key(key, names).and_then(|key| Clause::OrderBy.check(&key.value).map(|()| key)),
        };
        keys.iter().map(|key| bind(key).map_err(|error| error.at(&key.value.position))).collect()
    }

    pub(super) fn sort(&self, plan: Plan, mut keys: Vec<SortKey>) -> Result<Plan> {
        keys.retain(|key| !key.value.is_constant() && *key.value.data_type() != Type::Null);
        let (plan, values) = self.prepare(plan, keys.iter().map(|key| key.value.clone()).collect())?;
        // Sorting reads a key several times, and in different tasks.
        let mut computed = Vec::new();
        for (key, value) in keys.iter_mut().zip(values) {
            key.value = value;
            if key.value.is_volatile() {
                computed.push(Definition::of(key.value.clone()));
                key.value = computed[computed.len() - 1].reference();
            }
        }
        Ok(if keys.is_empty() { plan } else { Node::Sort(plan.compute(computed), keys).into() })
    }

    fn row_count(&self, written: &plan::Expr, clause: &str) -> Result<usize> {
        let count = self.expr(written, &Names::of(&Scope::default()))?;
        if !count.is_constant() {
            return fail!(IS_UNFOLDABLE, "{clause} needs a constant");
        }
        if *count.data_type() != Type::Int {
            return fail!(DATA_TYPE, "{clause} needs an INT, not {}", count.data_type().sql());
        }
        let Ok(count) = i32::try_from(count.evaluate()?) else { return fail!(IS_NULL, "{clause} cannot be NULL") };
        usize::try_from(count).map_err(|_| IS_NEGATIVE.error(format!("{clause} cannot be negative, as {count} is")))
    }

    fn sample(&self, plan: Plan, sample: &Sample) -> Result<Plan> {
        let Sample { lower, upper, with_replacement, seed } = *sample;
        let builder = self.builder();
        let seed = Expr::from(seed.unwrap_or_else(|| fastrand::i64(..)));
        if with_replacement {
            let times = builder.call("poisson", [(upper - lower).into(), seed])?;
            let copies =
                Op::Generate(builder.call("array_repeat", [true.into(), times])?, Generated::Element("copy"), false);
            return Ok(Node::Generate(plan, Definition::new("copy", Expr::new(copies, Type::Boolean, false))).into());
        }
        let draw = Definition::new("draw", builder.call("rand", [seed])?);
        let tests = vec![
            draw.reference().test(Operator::GtEq, lower.into()),
            draw.reference().test(Operator::Lt, upper.into()),
        ];
        Ok(plan.compute(vec![draw]).filter(tests))
    }
}

/// `input` decides how Spark names a wrong number of columns.
pub(super) fn alias(rows: Rows, input: Option<&Relation>, name: &Option<String>, columns: &[String]) -> Result<Rows> {
    let mut scope = rows.scope.qualified(name.iter().cloned().collect());
    if columns.is_empty() {
        return Ok(Rows { plan: rows.plan, scope });
    }
    if columns.len() != scope.0.len() {
        let condition = match input.map(|input| &input.kind) {
            Some(RelationKind::Function(_)) => NUM_TABLE_VALUE_ALIASES_MISMATCH,
            Some(RelationKind::Values(_)) => NUM_COLUMNS_MISMATCH,
            _ => ASSIGNMENT_ARITY_MISMATCH,
        };
        return fail!(condition, "{} name(s) were given for {} column(s)", columns.len(), scope.0.len());
    }
    let definitions =
        scope.0.iter().zip(columns).map(|(old, name)| Definition::new(name, old.value.clone())).collect_vec();
    for (attribute, definition) in scope.0.iter_mut().zip(&definitions) {
        let Attribute { name, identity, value, .. } = Attribute::of(definition);
        *attribute = Attribute { name, identity, value, ..attribute.clone() };
    }
    Ok(Rows { plan: rows.plan.compute(definitions), scope })
}

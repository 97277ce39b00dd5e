//! What `MERGE`, `UPDATE` and `DELETE` do to each row: one join, and a `CASE` over the clauses for each column.

use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::Expr;
use unskew_plan::changes::{self, Action, ChangedColumn, Changes, Effect, Match, Rules};
use unskew_plan::relation::JoinKind;
use unskew_plan::{self as plan, ExprKind, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::{ANALYSIS, DUPLICATE_ASSIGNMENTS};
use crate::expressions::Clause;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope, Sight};
use crate::tree::{Definition, Plan};

/// The joined rows, and what tells which sides a row has.
struct Sides {
    plan: Plan,
    /// The table's own columns.
    table: Scope,
    source: Scope,
    /// All columns of the table's side.
    old: Vec<Expr>,
    has_table: Expr,
    has_source: Expr,
}

/// A clause, bound.
struct Branch {
    applies: Expr,
    effect: Effect,
    /// One for each column. A deletion has none.
    values: Vec<Expr>,
}

impl Binder<'_> {
    pub(super) fn changes(&self, changes: &Changes) -> Result<Rows> {
        let sides = self.sides(changes)?;
        let branches: Vec<Branch> =
            changes.rules.clauses.iter().map(|clause| self.branch(changes, clause, &sides)).try_collect()?;
        let Sides { mut plan, old, has_table, has_source, .. } = sides;
        let taken = match (&changes.rules.source, &branches[..]) {
            // A plain filter can prune files.
            (None, [only]) => {
                plan = self.filter(plan, &only.applies)?;
                Definition::new("clause", 0.into())
            }
            _ => {
                let numbered =
                    branches.iter().zip(0..).map(|(branch, number)| (branch.applies.clone(), Expr::from(number)));
                Definition::new("clause", Expr::case(numbered.collect(), (-1).into()))
            }
        };
        let clause = taken.reference();
        plan = self.compute(plan, vec![taken])?;

        // A match counts even where no clause applies, because a second one is an error.
        let is_match = changes.rules.has(Match::Both).then(|| has_table.and(has_source));
        plan =
            plan.filter(vec![Expr::any([clause.clone().test(Operator::GtEq, 0.into())].into_iter().chain(is_match))]);

        let chosen = |value: &dyn Fn(&Branch) -> Option<Expr>, otherwise: Expr| {
            let cases = branches
                .iter()
                .zip(0..)
                .filter_map(|(branch, number)| Some((clause.clone().equals(number), value(branch)?)))
                .collect_vec();
            if cases.is_empty() { otherwise } else { Expr::case(cases, otherwise) }
        };
        let effect = chosen(&|branch| Some((branch.effect as i32).into()), (Effect::None as i32).into());
        let mut definitions = vec![Definition::new("effect", effect)];
        for (position, ChangedColumn { field, .. }) in changes.columns.iter().enumerate() {
            let none = Expr::null(&field.data_type.without_lengths())?;
            definitions
                .push(Definition::new(&field.name, chosen(&|branch| branch.values.get(position).cloned(), none)));
        }
        definitions.extend(old.into_iter().map(Definition::of));
        let scope = Scope(definitions.iter().map(Attribute::of).collect());
        Ok(Rows { plan: self.compute(plan, definitions)?, scope })
    }

    fn sides(&self, changes: &Changes) -> Result<Sides> {
        let rows = self.relation(&changes.table)?;
        let own = |scope: &Scope| Scope(scope.shown().take(changes.columns.len()).cloned().collect());
        let Some((written, condition)) = &changes.rules.source else {
            let table = own(&rows.scope);
            let old = rows.scope.values();
            return Ok(Sides {
                plan: rows.plan,
                table,
                source: Scope::default(),
                old,
                has_table: true.into(),
                has_source: true.into(),
            });
        };
        let source = self.relation(written)?;
        self.note_join_input(written);
        let mark = Definition::new("is_source", true.into());
        let has_source = mark.reference().with_nullable(true).not_null_test();
        let source = Rows { plan: source.plan.compute(vec![mark]), scope: source.scope.closed(Sight::Qualified) };
        let both = Scope([own(&rows.scope).0, source.scope.0.clone()].concat());
        let test = self.plain_condition(condition, Clause::On, &both)?;

        let kind = join_kind(&changes.rules);
        let plan = match kind {
            // Only the source's rows without a match are of interest, however often the others match.
            JoinKind::Anti => {
                let missing = rows.scope.values().into_iter().map(|value| {
                    let column =
                        value.as_column().cloned().ok_or_else(|| plan::Error::internal("a table has no column"))?;
                    Ok(Definition { column, value: Expr::null(value.data_type())? })
                });
                self.join_plans(&source, kind, &rows, vec![test])?.compute(missing.collect::<Result<_>>()?)
            }
            _ => self.join_plans(&rows, kind, &source, vec![test])?,
        };
        let table = rows.scope.padded();
        let old = table.values();
        let has_table = Expr::all(old.last().cloned().map(Expr::not_null_test));
        let has_source = if kind == JoinKind::Semi { true.into() } else { has_source };
        Ok(Sides { plan, table: own(&table), source: source.scope.padded(), old, has_table, has_source })
    }

    fn plain_condition(&self, written: &plan::Expr, clause: Clause, scope: &Scope) -> Result<Expr> {
        let test = self.condition(written, clause, &Names::of(scope))?;
        clause.refuse_aggregates(&test).map(|()| test)
    }

    /// A clause can name only the sides that its rows have.
    fn branch(&self, changes: &Changes, clause: &changes::Clause, sides: &Sides) -> Result<Branch> {
        let not = |test: &Expr| self.builder().call("not", [test.clone()]);
        let (kind, scope) = match clause.rows {
            Match::Both => (
                sides.has_table.clone().and(sides.has_source.clone()),
                Scope([&sides.table.0[..], &sides.source.0].concat()),
            ),
            Match::OnlySource => (not(&sides.has_table)?, sides.source.clone()),
            Match::OnlyTable => (not(&sides.has_source)?, sides.table.clone()),
        };
        let applies = match clause
            .condition
            .as_ref()
            .map(|test| self.plain_condition(test, Clause::Where, &scope))
            .transpose()?
        {
            None => kind,
            Some(test) if changes.rules.source.is_none() => test,
            // The condition must not be computed for rows of another kind, on which it could fail.
            Some(test) => test.only_if(kind)?,
        };
        let inserts = clause.rows == Match::OnlySource;
        let assigned = match &clause.action {
            Action::Delete => return Ok(Branch { applies, effect: Effect::Delete, values: Vec::new() }),
            Action::AssignAll => self.all_of_source(changes, &sides.source)?,
            Action::Assign(assignments) => self.assigned(changes, assignments, sides, &scope)?,
        };
        let mut values = Vec::new();
        for ((value, column), old) in assigned.into_iter().zip(&changes.columns).zip(&sides.old) {
            values.push(match value {
                Some(value) if changes.evolves_schema => self.builder().assign_filling(value, &column.field)?,
                Some(value) => self.builder().assign(value, &column.field, true)?,
                None if inserts || column.is_generated => self.expr(&column.default, &Names::of(&Scope::default()))?,
                None => old.clone(),
            });
        }
        Ok(Branch { applies, effect: if inserts { Effect::Insert } else { Effect::Update }, values })
    }

    fn all_of_source(&self, changes: &Changes, source: &Scope) -> Result<Vec<Option<Expr>>> {
        let value = |column: &ChangedColumn| {
            let name = std::slice::from_ref(&column.field.name);
            match source.find(name, Sight::Shown, self.semantics()) {
                Some(found) => Ok(Some(found.only(name)?.value.clone())),
                None if changes.evolves_schema || column.is_generated => Ok(None),
                None => Err(source.unresolved(name)),
            }
        };
        changes.columns.iter().map(value).collect()
    }

    /// For each column, its new value if it or one of its members is assigned.
    fn assigned(
        &self,
        changes: &Changes,
        assignments: &[(Vec<String>, plan::Expr)],
        sides: &Sides,
        scope: &Scope,
    ) -> Result<Vec<Option<Expr>>> {
        let mut values: Vec<Option<Expr>> = vec![None; changes.columns.len()];
        let mut seen: Vec<(usize, &[String])> = Vec::new();
        for (name, written) in assignments {
            let found =
                sides.table.find(name, Sight::Shown, self.semantics()).ok_or_else(|| sides.table.unresolved(name))?;
            let column = found.only(name)?;
            let position = sides.table.0.iter().position(|it| it.identity == column.identity).unwrap_or_default();
            let path = &name[found.parts..];
            let overlaps = |other: &[String]| other.iter().zip(path).all(|(a, b)| self.semantics().same_name(a, b));
            if seen.iter().any(|(earlier, other)| *earlier == position && overlaps(other)) {
                return fail!(DUPLICATE_ASSIGNMENTS, "`{}` is assigned twice", name.join("."));
            }
            seen.push((position, path));
            let is_default = matches!(&written.kind, ExprKind::Name { parts, .. } if matches!(&parts[..], [word] if word.eq_ignore_ascii_case("default")));
            let written = if is_default && path.is_empty() { &changes.columns[position].default } else { written };
            let value = self.plain(written, Clause::Other, &Names::of(scope))?;
            let owner = values[position].take().unwrap_or_else(|| column.value.clone());
            values[position] = Some(self.with_member(owner, path, value)?);
        }
        Ok(values)
    }

    /// Unlike `withField`, this makes a struct of one that is NULL.
    fn with_member(&self, owner: Expr, path: &[String], value: Expr) -> Result<Expr> {
        let Some((name, deeper)) = path.split_first() else { return Ok(value) };
        let is_meant = |member: &plan::Field| self.semantics().same_name(&member.name, name);
        let members = match owner.data_type() {
            Type::Struct(members) if members.iter().any(is_meant) => members.clone(),
            other => return fail!(ANALYSIS, "{} has no member `{name}` to assign", other.sql()),
        };
        let builder = self.builder();
        builder.once(owner, |owner| {
            let mut arguments = Vec::new();
            for (position, member) in members.iter().enumerate() {
                let old = builder.member(owner.clone(), position)?;
                let new = if is_meant(member) { self.with_member(old, deeper, value.clone())? } else { old };
                arguments.extend([member.name.as_str().into(), new]);
            }
            builder.call("named_struct", arguments)
        })
    }
}

/// With the table on the left, but for an anti join, which keeps the source's rows.
fn join_kind(rules: &Rules) -> JoinKind {
    match (rules.has(Match::Both), rules.has(Match::OnlySource), rules.has(Match::OnlyTable)) {
        (_, true, true) => JoinKind::Full,
        (_, false, true) => JoinKind::Left,
        (true, true, false) => JoinKind::Right,
        (false, true, false) => JoinKind::Anti,
        (_, false, false) if rules.deletes_every_match() => JoinKind::Semi,
        (_, false, false) => JoinKind::Inner,
    }
}

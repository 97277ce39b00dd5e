//! Salts a join. The hot side's rows get a salt each, and the other side's rows of those keys are copied for every salt.
//!
//! `f JOIN d ON f.k = d.k`, with 7 hot in `f`, becomes
//! `f JOIN (d LEFT JOIN <7 with 0..40>) d ON f.k = d.k AND <salt of f's row> = coalesce(d.salt, 0)`.

use itertools::Itertools;
use sqlparser::ast::{BinaryOperator, Expr, JoinConstraint, Query, Select, TableWithJoins};
use unskew_core::units::{bytes, count};
use unskew_sql::written;

use super::notes::Note;
use super::probe::Rows;
use super::salter::Salter;
use super::spread::{self, Hot};
use super::tree::{self, Kind};
use crate::census::{self, Census, Key};
use crate::{Result, refusal};

/// With these, two evaluations of a subquery need not give the same rows.
const UNSTABLE: [&str; 14] = [
    "uuid",
    "shuffle",
    "limit",
    "row_number",
    "ntile",
    "lag",
    "lead",
    "first",
    "last",
    "first_value",
    "last_value",
    "any_value",
    "collect_list",
    "collect_set",
];

/// One join of a chain, taken apart.
pub struct Parts {
    pub index: usize,
    pub kind: Kind,
    pub sides: [Rows; 2],
    /// Each side's operands of the equalities, and the operator of each.
    keys: [Vec<String>; 2],
    operators: Vec<BinaryOperator>,
    /// The conditions that are not equalities between the sides.
    pub others: Vec<Expr>,
    has_more_in_on: bool,
    /// A condition that we cannot run.
    unknown: Option<Expr>,
}

impl Salter<'_> {
    /// The last join goes first, so that each is measured on relations that have not been rewritten.
    pub(super) async fn joins(&mut self, query: &mut Query) {
        let mut plain = query.clone();
        let Some(select) =
            tree::select_mut(&mut plain).filter(|select| select.from.iter().flat_map(tree::relations).count() > 1)
        else {
            return;
        };
        if let Err(reason) = self.spell_out(select).await {
            return self.notes.push(Note::unsalted("a join", format!("it was not measured: {reason}")));
        }
        let names = select.from[0]
            .joins
            .iter()
            .map(|join| tree::name_of(&join.relation).map(ToString::to_string).unwrap_or_default())
            .collect_vec();
        let is_faithful = self.signature(query).await.ok() == self.signature(&plain).await.ok();
        for (index, name) in names.iter().enumerate().rev() {
            let rewrite =
                async |salter: &mut Self, query: &mut Query| match salter.join(tree::select(query)?, index).await? {
                    Some(_) if !is_faithful => {
                        refusal("a column's name depends on USING; give it an alias, or write the join with ON")
                    }
                    outcome => Ok(outcome),
                };
            if self.attempt(&mut plain, &format!("the join with {name}"), rewrite).await {
                query.clone_from(&plain);
            }
        }
    }

    async fn join(&mut self, select: &mut Select, index: usize) -> Result<Option<String>> {
        let parts = self.take_apart(select, index).await?;
        if parts.operators.is_empty() {
            if let Some(condition) = &parts.unknown {
                return refusal(format!("it was not measured, since unskew cannot run {condition}"));
            }
            return self.range_join(&mut select.from[0], &parts).await;
        }
        let census = self.census(&[0, 1].map(|side| (&parts.sides[side], &parts.keys[side][..]))).await?;
        let mut salted = Vec::new();
        for side in [0, 1] {
            let hot = self.hot_keys(&parts, &census, side)?;
            if !hot.is_empty() {
                let (hot, copied): (Vec<Hot>, Vec<Option<u64>>) = hot.into_iter().unzip();
                self.check(&parts, side, &hot, copied.iter().any(Option::is_some)).await?;
                salted.push((side, self.spread(&parts.sides[side], &hot).await?, hot, copied));
            }
        }
        let mut messages = Vec::new();
        // Copying the left side may put a join before this one, so it comes last.
        for (side, salt, hot, copied) in &salted {
            let matching =
                hot.iter().zip(copied).filter(|(_, copied)| copied.is_some()).map(|(key, _)| key).collect_vec();
            self.apply(&mut select.from[0], &parts, *side, salt, &matching)?;
            messages.push(self.cost(&parts, &census, *side, hot, copied).await?);
        }
        Ok((!messages.is_empty()).then(|| messages.join(". Also, ")))
    }

    /// The one side whose columns an expression reads.
    pub(super) async fn side_of(&mut self, expr: &Expr, sides: &[Rows; 2]) -> Option<usize> {
        let (left, right) = (
            self.type_over(expr, &sides[0].from).await.is_some(),
            self.type_over(expr, &sides[1].from).await.is_some(),
        );
        (left != right && !tree::has_inner_scope(expr)).then_some(usize::from(right))
    }

    async fn take_apart(&mut self, select: &Select, index: usize) -> Result<Parts> {
        let tables = &select.from[0];
        let mut join = select.from[0].joins[index].clone();
        let left = TableWithJoins { relation: tables.relation.clone(), joins: tables.joins[..index].to_vec() };
        let rows = |from, relations| Rows { from, relations, filters: Vec::new() };
        let sides = [
            rows(left.to_string(), tree::relations(&left).cloned().collect()),
            rows(join.relation.to_string(), vec![join.relation.clone()]),
        ];
        let Some((kind, constraint)) = tree::kind(&mut join.join_operator) else {
            return refusal("Spark has no such join");
        };
        let mut parts = Parts {
            index,
            kind,
            sides,
            keys: Default::default(),
            operators: Vec::new(),
            others: Vec::new(),
            has_more_in_on: false,
            unknown: None,
        };
        let both = format!("{} CROSS JOIN {}", parts.sides[0].from, parts.sides[1].from);
        let on = if let JoinConstraint::On(on) = constraint { tree::conjuncts(on) } else { Vec::new() };
        let is_inner = kind.keeps_unmatched == [false, false] && !kind.only_filters;
        let after = select.selection.iter().flat_map(tree::conjuncts).map(|condition| (condition, false));
        for (condition, is_on) in on.into_iter().map(|condition| (condition, true)).chain(after) {
            if !tree::has_inner_scope(condition) && self.is_unknown_over(condition, &both).await {
                self.leave_out(condition);
                parts.has_more_in_on |= is_on;
                parts.unknown = Some(condition.clone());
                continue;
            }
            // In WHERE only `=` is sure to reject what a later outer join would make of the pairs that a salt removes.
            if let Expr::BinaryOp { left, op: op @ (BinaryOperator::Eq | BinaryOperator::Spaceship), right } = condition
                && (is_on || (is_inner && *op == BinaryOperator::Eq))
                && let (Some(first), Some(second)) =
                    (self.side_of(left, &parts.sides).await, self.side_of(right, &parts.sides).await)
                && first != second
            {
                parts.keys[first].push(tree::operand(left));
                parts.keys[second].push(tree::operand(right));
                parts.operators.push(op.clone());
                continue;
            }
            parts.has_more_in_on |= is_on;
            match self.side_of(condition, &parts.sides).await {
                Some(side) if !kind.keeps_unmatched[if is_on { side } else { 1 - side }] => {
                    parts.sides[side].filters.push(condition.to_string())
                }
                None if is_on || is_inner => parts.others.push(condition.clone()),
                _ => {}
            }
        }
        Ok(parts)
    }

    /// The keys to salt on one side, each with the other side's rows of it, unless it can never match.
    fn hot_keys(&self, parts: &Parts, census: &Census, side: usize) -> Result<Vec<(Hot, Option<u64>)>> {
        let can_match = |key: &Key| {
            key.value
                .0
                .iter()
                .zip(&parts.operators)
                .all(|(part, op)| !part.is_null() || *op == BinaryOperator::Spaceship)
        };
        let output = |key: &Key| {
            if can_match(key) && !parts.kind.only_filters {
                u128::from(key.rows[0]) * u128::from(key.rows[1])
            } else {
                0
            }
        };
        let total = census.sides.iter().map(|side| u128::from(side.rows)).sum::<u128>()
            + if parts.kind.only_filters { 0 } else { census.output_rows };
        let explodes = |key: &&Key| output(key) * u128::from(census.sides[side].distinct.max(10)) >= 5 * total;
        let candidates = census.sides[side]
            .hot()
            .chain(census.exploding.keys.iter().filter(explodes))
            .unique_by(|key| key.value.0.clone());
        let chosen = candidates.filter_map(|key| {
            let own = key.rows[side];
            let other = Some(key.rows[1 - side]).filter(|_| can_match(key));
            // Spark drops the NULL keys that cannot reach the result before it shuffles.
            let is_ours =
                other.map_or(parts.kind.keeps_unmatched[side], |other| own > other || (own == other && side == 0));
            let salts =
                self.salts(u128::from(own + other.unwrap_or(0)) + output(key), total.max(1)).filter(|_| is_ours)?;
            // More salts than this would make more copies than the key has rows to spread.
            let salts = salts.min((own / if parts.kind.only_filters { other.unwrap_or(1).max(4) } else { 4 }).max(2));
            Some(Hot::new(&parts.keys[side], &key.value, own, salts).map(|hot| (hot, other)))
        });
        chosen.collect()
    }

    async fn check(&mut self, parts: &Parts, side: usize, hot: &[Hot], copies: bool) -> Result<()> {
        let refuse = |reason: &str| refusal(format!("{} is hot, but {reason}", spread::describe(hot)));
        for (left, right) in parts.keys[0].iter().zip(&parts.keys[1]) {
            let types =
                (self.type_over(left, &parts.sides[0].from).await, self.type_over(right, &parts.sides[1].from).await);
            if let (Some(a), Some(b)) = types
                && !a.is_same(&b)
                && !(a.is_integral() && b.is_integral())
            {
                return refuse(&format!("{left} is {a} and {right} is {b}; cast one of them"));
            }
        }
        if parts.kind.only_filters && side == 1 {
            return refuse(
                "copies of a left row would each be kept or dropped on their own; make the right side DISTINCT",
            );
        }
        if copies && parts.kind.keeps_unmatched[1 - side] {
            if parts.has_more_in_on {
                return refuse(
                    "ON has more than equalities, so a copy of a row could come out unmatched although another matched",
                );
            }
            let words = written::words(&format!("{} {}", self.with(), parts.sides[side].from))?;
            if let Some(word) = UNSTABLE.iter().find(|word| words.iter().any(|used| used == *word)) {
                return refuse(&format!("its side would be read twice, and with {word} the two readings may differ"));
            }
        }
        Ok(())
    }

    fn apply(
        &mut self,
        tables: &mut TableWithJoins,
        parts: &Parts,
        side: usize,
        salt: &str,
        matching: &[&Hot],
    ) -> Result<()> {
        let other = 1 - side;
        let join = &mut tables.joins[parts.index];
        if matching.is_empty() {
            // This is zero, but Spark shuffles by an equality only if it reads columns of both sides.
            return tree::add_condition(join, &format!("{salt} = pmod(xxhash64({}), 1)", parts.keys[other][0]));
        }
        let (table, column) = (self.fresh("salts"), self.fresh("salt"));
        let names = parts.operators.iter().map(|_| self.fresh("key")).collect_vec();
        let listed = names.join(", ");
        // A side whose unmatched rows are kept may be copied only for salts that occur, or the spare copies would be kept too.
        let salts = if parts.kind.keeps_unmatched[other] {
            let keys = parts.keys[side].iter().zip(&names).map(|(key, name)| format!("{key} AS {name}")).join(", ");
            let is_hot = matching.iter().map(|key| &key.test).join(" OR ");
            format!(
                "* FROM (SELECT DISTINCT {keys}, {salt} AS {column} FROM {} WHERE {is_hot}) hot",
                parts.sides[side].from
            )
        } else {
            let rows = matching.iter().map(|key| format!("({}, {})", key.literals.join(", "), key.salts)).join(", ");
            format!(
                "{listed}, explode(sequence(0, salts - 1)) AS {column} FROM (VALUES {rows}) AS hot ({listed}, salts)"
            )
        };
        let equal = parts.keys[other]
            .iter()
            .zip(&parts.operators)
            .zip(&names)
            .map(|((key, op), name)| format!("{key} {op} {name}"))
            .join(" AND ");
        let copies = format!("LEFT JOIN (SELECT /*+ BROADCAST(hot) */ {salts}) {table} ON {equal}");
        tree::add_condition(join, &format!("{salt} = coalesce({column}, 0)"))?;
        if other == 0 {
            tables.joins.insert(parts.index, tree::tables(&format!("t {copies}"))?.joins.remove(0));
        } else if let Some(name) = tree::name_of(&join.relation) {
            join.relation =
                tree::relation(&format!("(SELECT {name}.*, {column} FROM {} {copies}) {name}", join.relation))?;
        }
        Ok(())
    }

    async fn cost(
        &mut self,
        parts: &Parts,
        census: &Census,
        side: usize,
        hot: &[Hot],
        copied: &[Option<u64>],
    ) -> Result<String> {
        let other = 1 - side;
        let rows = self.masked(&format!("SELECT * FROM {}", parts.sides[other].from)).await?;
        let rows = format!("{} {rows}", self.with());
        let row_bytes = census::row_bytes(self.session, &rows).await?;
        let copies: u64 = hot.iter().zip(copied).map(|(key, rows)| (key.salts - 1) * rows.unwrap_or(0)).sum();
        let mut text = format!("on the {}, {}. ", ["left", "right"][side], spread::describe(hot));
        text += &match copies {
            0 => "These match nothing, so nothing is copied".to_owned(),
            _ => format!(
                "The other side grows from {} rows by {} copies, about {}",
                count(census.sides[other].rows),
                count(copies),
                bytes((copies as f64 * row_bytes) as u64)
            ),
        };
        if parts.kind.keeps_unmatched[other] && copied.iter().any(Option::is_some) {
            text += ". The hot side is read twice, and must not change in between";
        }
        if copied.iter().flatten().any(|rows| *rows >= 100) {
            text += ". Spark merges partitions by their input, so set spark.sql.adaptive.coalescePartitions.enabled=false if few tasks run";
        }
        Ok(text)
    }
}

//! Gives a range join an equality, so that Spark no longer compares every row with every other.
//!
//! `p.t BETWEEN r.lo AND r.hi`: the line is cut into buckets, each range is copied for each bucket that it touches, and
//! a point meets only the ranges of its own bucket. The first and last buckets have no end, so open ranges stay cheap.

use itertools::Itertools;
use sqlparser::ast::{BinaryOperator, Expr, TableWithJoins};
use unskew_core::units::count;
use unskew_plan::Type;

use super::join::Parts;
use super::salter::Salter;
use super::tree;
use crate::{Result, refusal};

const MOST_BUCKETS: f64 = 1e6;
/// Spark compares this many pairs in a moment.
const LEAST_PAIRS: f64 = 1e5;

/// Each `a <= b` that a condition implies.
fn orderings(condition: &Expr) -> Vec<(&Expr, &Expr)> {
    match condition {
        Expr::Between { expr, negated: false, low, high } => vec![(low, expr), (expr, high)],
        Expr::BinaryOp { left, op: BinaryOperator::Lt | BinaryOperator::LtEq, right } => vec![(left, right)],
        Expr::BinaryOp { left, op: BinaryOperator::Gt | BinaryOperator::GtEq, right } => vec![(right, left)],
        _ => Vec::new(),
    }
}

/// The family of a type, and a double that never falls as the value rises.
fn as_number(value: &Expr, data_type: &Type) -> Option<(u8, String)> {
    match data_type {
        Type::Date => Some((0, format!("unix_date({value})"))),
        Type::Timestamp => Some((1, format!("CAST({value} AS DOUBLE)"))),
        // Summer time would make a cast of a clock time fall.
        Type::TimestampNtz => {
            Some((2, format!("(unix_date(CAST({value} AS DATE)) * 1440D + hour({value}) * 60 + minute({value}))")))
        }
        Type::Float => Some((3, format!("CAST({value} AS DOUBLE)"))),
        other => other.is_numeric().then(|| (4, format!("CAST({value} AS DOUBLE)"))),
    }
}

impl Salter<'_> {
    pub(super) async fn range_join(&mut self, tables: &mut TableWithJoins, parts: &Parts) -> Result<Option<String>> {
        if parts.others.is_empty() {
            return Ok(None);
        }
        let mut rows = [0.0; 2];
        for (rows, side) in rows.iter_mut().zip(&parts.sides) {
            [*rows] = self.figures(["count(*)"], &side.filtered(None)).await?;
        }
        if rows[0] * rows[1] < LEAST_PAIRS || rows.iter().any(|rows| *rows < 10.0) {
            return Ok(None);
        }
        let (side, bounded) = self.bounded_point(parts).await?;
        let points = &parts.sides[side];
        let ranges = &parts.sides[1 - side];
        if parts.kind.keeps_unmatched[1 - side] || (parts.kind.only_filters && side == 1) {
            return refusal("the ranges would be copied, and each copy would be kept or dropped on its own");
        }
        let mut numbers = Vec::new();
        for (value, rows) in bounded.into_iter().zip([ranges, points, ranges]) {
            numbers.extend(self.type_over(value, &rows.from).await.and_then(|data_type| as_number(value, &data_type)));
        }
        let (true, [(_, low), (_, point), (_, high)]) =
            (numbers.iter().map(|number| number.0).all_equal(), &numbers[..])
        else {
            return refusal("the point and its bounds must be all numbers, all dates or all timestamps; cast them");
        };
        let finite = points.filtered(Some(&format!("abs({point}) < 1e300")));
        let [least, most] = self.figures([&format!("min({point})"), &format!("max({point})")], &finite).await?;
        // With buckets as wide as the mean range, there are at most three copies for each range.
        let length = format!("avg(greatest(least({high}, {most:e}) - greatest({low}, {least:e}), 0D))");
        let [length] = self.figures([&length], &ranges.filtered(Some(&format!("{low} <= {high}")))).await?;
        let width = length.max((most - least) / MOST_BUCKETS.min(rows[1 - side]));
        let last = ((most - least) / width).floor();
        if last.is_nan() || last < 3.0 {
            return refusal(
                "the ranges are nearly as wide as all the points, so buckets would not spare Spark any pairs",
            );
        }
        let bucket = |number: &str| format!("floor(least(greatest(({number} - {least:e}) / {width:e}, 0D), {last}D))");
        let first_bucket = bucket(low);
        let last_bucket = format!("greatest({}, {})", bucket(low), bucket(high));
        let [copies] = self.figures([&format!("sum({last_bucket} - {first_bucket})")], &ranges.filtered(None)).await?;
        let column = self.fresh("bucket");
        tree::add_condition(&mut tables.joins[parts.index], &format!("{} = {column}", bucket(point)))?;
        let relation = match (side, parts.index) {
            (0, index) => &mut tables.joins[index].relation,
            (_, 0) => &mut tables.relation,
            _ => return refusal("the ranges come from an earlier join; make that a subquery"),
        };
        let name = tree::name_of(relation).map(ToString::to_string).unwrap_or_default();
        *relation = tree::relation(&format!(
            "(SELECT *, explode(sequence({first_bucket}, {last_bucket})) AS {column} FROM {relation}) {name}"
        ))?;
        let [buckets, copies, ranges] = [last + 1.0, copies, rows[1 - side]].map(|figure| count(figure as u64));
        Ok(Some(format!(
            "{} falls into {buckets} buckets. The ranges grow from {ranges} rows by {copies} copies",
            bounded[1]
        )))
    }

    /// A value of one side between two of the other: its side, and the three in order.
    async fn bounded_point<'a>(&mut self, parts: &'a Parts) -> Result<(usize, [&'a Expr; 3])> {
        let orderings = parts.others.iter().flat_map(orderings).collect_vec();
        for ((low, point), (again, high)) in orderings.iter().copied().cartesian_product(orderings.iter().copied()) {
            if point.to_string() == again.to_string()
                && let Some(side) = self.side_of(point, &parts.sides).await
                && [self.side_of(low, &parts.sides).await, self.side_of(high, &parts.sides).await]
                    == [Some(1 - side); 2]
            {
                return Ok((side, [low, point, high]));
            }
        }
        refusal("it has no equality, and no value of one side that lies between two of the other")
    }
}

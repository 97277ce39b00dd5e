//! `sample`, `sampleBy` and `randomSplit`.

use crate::conditions::given;
use unskew_plan::relation::{DataFrameStep, Sample, Step};
use unskew_plan::{
    Call, Class, Condition, Expr, ExprKind, Relation, Result, SortKey, Type, Window, WindowDefinition, fail,
};

use super::translator::Translator;
use crate::proto;

const ROW_HASH: &str = "randomSplit: hash";
const OCCURRENCE: &str = "randomSplit: occurrence";
/// A double holds every whole number below this.
const DRAWS: i64 = 1 << 53;

impl Translator {
    pub(super) fn sample(&mut self, message: &proto::Sample) -> Result<Relation> {
        let input = self.input(&message.input)?;
        let sample = Sample {
            lower: message.lower_bound,
            upper: message.upper_bound,
            with_replacement: message.with_replacement(),
            seed: message.seed,
        };
        let fraction = sample.upper - sample.lower;
        // The parts of a split add up to 1 only roughly.
        if !(0.0..=if sample.with_replacement { f64::MAX } else { 1.000001 }).contains(&fraction) {
            return fail!(Condition::unnamed(Class::IllegalArgument), "a sample cannot have {fraction} times the rows");
        }
        let is_split = message.deterministic_order && !sample.with_replacement;
        Ok(if is_split { split(input, sample) } else { input.then(Step::Sample(sample)) })
    }

    pub(super) fn sample_by(&mut self, message: &proto::StatSampleBy) -> Result<Relation> {
        let stratum = self.expression(given(&message.col)?)?;
        let mut choices = Vec::new();
        for share in &message.fractions {
            if !(0.0..=1.0).contains(&share.fraction) {
                return fail!(
                    Condition::unnamed(Class::IllegalArgument),
                    "a stratum's fraction is from 0 to 1, not {}",
                    share.fraction
                );
            }
            choices.push(Expr::call("<=>", [stratum.clone(), self.constant(given(&share.stratum)?)?]));
            choices.push(Expr::literal(share.fraction));
        }
        choices.extend([Expr::literal(true), Expr::literal(0.0)]);
        let is_drawn =
            Expr::call("<", [Expr::call("rand", message.seed.map(Expr::literal)), Expr::call("when", choices)]);
        Ok(self.input(&message.input)?.then(Step::Filter(is_drawn)))
    }
}

/// One part of a `randomSplit`.
///
/// Each part is a query of its own, whose tasks may be cut differently, and yet no row may be in two parts or in none.
/// So a row's number is drawn from its values and not from its place. Equal rows are counted off, to fall apart.
fn split(input: Relation, sample: Sample) -> Relation {
    let with_column = |value: Expr, name| Step::DataFrame(DataFrameStep::WithColumns(vec![value.alias(name)]));
    // Not every type has a hash, and every type has a text.
    let row_hash = Expr::call("xxhash64", [Expr::call("struct", [Expr::star()]).cast(Type::String)]);
    let equal_rows = WindowDefinition {
        partition_by: vec![Expr::column(ROW_HASH)],
        order_by: vec![SortKey::ascending(Expr::column(ROW_HASH))],
        frame: None,
    };
    let occurrence = Call { name: "row_number".to_owned(), over: Some(Window::Defined(equal_rows)), ..Call::default() };

    let seed = Expr::literal(sample.seed.unwrap_or_default());
    let hash = Expr::call("xxhash64", [seed, Expr::column(ROW_HASH), Expr::column(OCCURRENCE)]);
    let draw = Expr::call("pmod", [hash, Expr::literal(DRAWS)]);
    let edge = |fraction: f64| (fraction * DRAWS as f64) as i64;
    let last = edge(sample.upper).saturating_sub(1);
    let is_kept = Expr::call("between", [draw, Expr::literal(edge(sample.lower)), Expr::literal(last)]);

    let helpers = vec![ROW_HASH.to_owned(), OCCURRENCE.to_owned()];
    input
        .then(with_column(row_hash, ROW_HASH))
        .then(with_column(ExprKind::Call(Box::new(occurrence)).into(), OCCURRENCE))
        .then(Step::Filter(is_kept))
        .then(Step::DataFrame(DataFrameStep::Drop { names: helpers, columns: Vec::new() }))
}

//! What `unskew keys` says of a table. Serialised, [`Keys`] is its JSON.

mod forecast;
mod print;

use serde::Serialize;
use sqlparser::ast::Expr;
use sqlparser::parser::Parser;
use unskew_core::privacy::pseudonym;
use unskew_diagnose::history::Run;
use unskew_session::Session;
use unskew_sql::written;

use self::forecast::Forecast;
use crate::Result;
use crate::census::{self, Census, Side, Tally};

/// How many keys are listed that are not hot.
const LISTED: usize = 10;

/// Rows and their key, in SQL.
pub struct Source {
    /// A table, or a query in brackets.
    pub relation: String,
    /// Expressions with commas between them.
    pub key: String,
    pub filter: Option<String>,
}

#[derive(Serialize)]
pub struct Keys {
    version: u32,
    #[serde(flatten)]
    table: Table,
    #[serde(skip_serializing_if = "Option::is_none")]
    join: Option<Join>,
}

#[derive(Serialize)]
struct Table {
    key: String,
    rows: u64,
    null_rows: u64,
    distinct_keys: u64,
    median_rows: u64,
    hot_keys: Vec<Count>,
    top_keys: Vec<Count>,
    spark: Forecast,
}

#[derive(Serialize)]
struct Count {
    key: serde_json::Value,
    rows: u64,
    share: f64,
    times_median: f64,
}

#[derive(Serialize)]
struct Join {
    /// Of the inner join.
    output_rows: u128,
    exploding_keys: Vec<Explosion>,
    left_unmatched: Unmatched,
    right_unmatched: Unmatched,
    right: Table,
}

#[derive(Serialize)]
struct Explosion {
    key: serde_json::Value,
    left_rows: u64,
    right_rows: u64,
    output_rows: u128,
}

#[derive(Serialize)]
struct Unmatched {
    rows: u64,
    keys: Vec<Count>,
}

fn counts<'a>(tally: &Tally, keys: impl Iterator<Item = &'a census::Key>) -> Vec<Count> {
    let median = tally.median().max(1) as f64;
    let count = |key: &census::Key| {
        let rows = key.weight as u64;
        Count {
            key: key.value.json(),
            rows,
            share: rows as f64 / tally.rows as f64,
            times_median: rows as f64 / median,
        }
    };
    keys.map(count).collect()
}

impl Source {
    pub(crate) fn keys(&self) -> Result<Vec<Expr>> {
        written::parse(&self.key, |parser| parser.parse_comma_separated(Parser::parse_expr))
    }

    pub(crate) fn condition(&self) -> Result<Option<Expr>> {
        self.filter.as_ref().map(|filter| written::parse(filter, Parser::parse_expr)).transpose()
    }

    fn side(&self) -> Result<Side> {
        let filter = self.condition()?.map(|filter| format!(" WHERE {filter}")).unwrap_or_default();
        let keys = self.keys()?.iter().map(ToString::to_string).collect();
        Ok(Side { from: format!("{}{filter}", self.relation), keys })
    }
}

impl Keys {
    /// `row_bytes` is the size of a row of the first table in Spark's shuffle, if it is known.
    pub async fn measure(
        session: &mut Session,
        table: &Source,
        other: Option<&Source>,
        row_bytes: Option<f64>,
    ) -> Result<Self> {
        let sides = [table].into_iter().chain(other).map(Source::side).collect::<Result<Vec<_>>>()?;
        let census = Census::take(session, "", &sides).await?;
        let mut describe = async |index: usize, row_bytes| -> Result<Table> {
            let side = &sides[index];
            let tally = &census.sides[index];
            let row_bytes = match row_bytes {
                Some(known) => known,
                None => census::row_bytes(session, &format!("SELECT * FROM {}", side.from)).await?,
            };
            Ok(Table {
                key: side.keys.join(", "),
                rows: tally.rows,
                null_rows: tally.null_rows,
                distinct_keys: tally.distinct,
                median_rows: tally.median(),
                hot_keys: counts(tally, tally.hot()),
                top_keys: counts(tally, tally.heaviest.keys.iter().take(LISTED)),
                spark: Forecast::new(tally, row_bytes, session.settings()),
            })
        };
        let mut keys = Self { version: 1, table: describe(0, row_bytes).await?, join: None };
        if let [left, right] = &census.sides[..] {
            let unmatched = |side: &Tally| Unmatched {
                rows: side.unmatched_rows,
                keys: counts(side, side.unmatched.keys.iter().take(LISTED)),
            };
            let explosion = |key: &census::Key| Explosion {
                key: key.value.json(),
                left_rows: key.rows[0],
                right_rows: key.rows[1],
                output_rows: key.weight,
            };
            keys.join = Some(Join {
                output_rows: census.output_rows,
                exploding_keys: census.exploding.keys.iter().take(LISTED).map(explosion).collect(),
                left_unmatched: unmatched(left),
                right_unmatched: unmatched(right),
                right: describe(1, None).await?,
            });
        }
        Ok(keys)
    }

    /// The greatest share that a hot key has of either table, or that a key which explodes has of the join.
    pub fn hottest_share(&self) -> f64 {
        let tables = [&self.table].into_iter().chain(self.join.as_ref().map(|join| &join.right));
        let explosion =
            self.join.iter().filter_map(|join| Some(join.explosion()?.output_rows as f64 / join.output_rows as f64));
        tables.flat_map(|table| &table.hot_keys).map(|key| key.share).chain(explosion).fold(0.0, f64::max)
    }

    /// The expressions of the first table's key.
    pub fn key(&self) -> &str {
        &self.table.key
    }

    pub fn run(&self, job: String) -> Run {
        let hot_keys = self.table.hot_keys.iter().map(|count| (count.key.to_string(), count.share)).collect();
        Run::new("keys", job, hot_keys, self.table.spark.imbalance())
    }

    /// Renames every key, and hides the literals in the key's expression.
    pub fn redact(&mut self) -> Result<()> {
        self.table.key = written::without_literals(&self.table.key)?;
        let mut lists = vec![&mut self.table.hot_keys, &mut self.table.top_keys];
        if let Some(Join { exploding_keys, left_unmatched, right_unmatched, right, .. }) = &mut self.join {
            right.key = written::without_literals(&right.key)?;
            exploding_keys.iter_mut().for_each(|explosion| explosion.key = pseudonym(&explosion.key));
            lists.extend([
                &mut left_unmatched.keys,
                &mut right_unmatched.keys,
                &mut right.hot_keys,
                &mut right.top_keys,
            ]);
        }
        lists.into_iter().flatten().for_each(|count| count.key = pseudonym(&count.key));
        Ok(())
    }
}

impl Join {
    /// The worst key, if it gives ten rows for each that it has, and stands out from the others that repeat.
    fn explosion(&self) -> Option<&Explosion> {
        let worst = self.exploding_keys.first()?;
        let is_alone = self
            .exploding_keys
            .last()
            .is_none_or(|least| self.exploding_keys.len() < LISTED || worst.output_rows >= 2 * least.output_rows);
        (is_alone && worst.output_rows >= 10 * u128::from(worst.left_rows + worst.right_rows)).then_some(worst)
    }
}

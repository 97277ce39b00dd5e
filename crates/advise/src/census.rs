//! Counts the rows of each key of a table, or of both sides of a join.
//!
//! The engine groups and spills. The groups then stream past once, so that memory here does not follow their number.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use futures::TryStreamExt;
use itertools::Itertools;
use unskew_functions::coercion::comparable;
use unskew_plan::Type;
use unskew_session::Session;

use crate::value::Value;
use crate::{Result, probe, refusal, rows};

/// No more keys than this can each hold a hundredth of the rows.
const KEPT: usize = 100;
const SMALL_COUNTS: usize = 4096;

/// Rows to be counted, as SQL.
#[derive(Clone)]
pub struct Side {
    /// What follows FROM, with any WHERE.
    pub from: String,
    pub keys: Vec<String>,
}

#[derive(Clone)]
pub struct Key {
    pub value: Value,
    /// On the left and on the right.
    pub rows: [u64; 2],
    /// What the key was ranked by.
    pub weight: u128,
}

impl Key {
    /// The rows that it gives in an inner join, if it has no NULL.
    pub fn pairs(&self) -> u128 {
        u128::from(self.rows[0]) * u128::from(self.rows[1])
    }
}

/// The heaviest keys seen so far.
#[derive(Default)]
pub struct Heaviest {
    pub keys: Vec<Key>,
    floor: u128,
}

impl Heaviest {
    fn offer(&mut self, weight: u128, rows: [u64; 2], value: &impl Fn() -> Result<Value>) -> Result<()> {
        if weight > self.floor {
            self.keys.push(Key { value: value()?, rows, weight });
            if self.keys.len() == 2 * KEPT {
                self.trim();
                self.floor = self.keys[KEPT - 1].weight;
            }
        }
        Ok(())
    }

    fn trim(&mut self) {
        self.keys.sort_by_cached_key(|key| (Reverse(key.weight), format!("{:?}", key.value)));
        self.keys.truncate(KEPT);
    }
}

#[derive(Default)]
pub struct Tally {
    pub rows: u64,
    /// Rows with a NULL in any part of the key.
    pub null_rows: u64,
    pub distinct: u64,
    pub heaviest: Heaviest,
    /// The rows that Spark's shuffle would put in each partition.
    pub partitions: Vec<u64>,
    /// Rows and keys that match nothing on the other side.
    pub unmatched_rows: u64,
    pub unmatched: Heaviest,
    /// How many keys have each count.
    small_counts: Vec<u64>,
    large_counts: BTreeMap<u64, u64>,
}

impl Tally {
    /// The rows of the median key. Of two in the middle it is the lesser, or one giant of two keys would look ordinary.
    pub fn median(&self) -> u64 {
        let counts = (0..).zip(&self.small_counts).chain(self.large_counts.iter().map(|(rows, keys)| (*rows, keys)));
        let mut seen = 0;
        let is_middle = |(_, keys): &(u64, &u64)| {
            seen += **keys;
            2 * seen >= self.distinct
        };
        counts.into_iter().find(is_middle).map_or(0, |(rows, _)| rows)
    }

    /// A key is hot from a hundredth of the rows if it has five times the median key's, and from a fifth if twice.
    pub fn hot(&self) -> impl Iterator<Item = &Key> {
        let all = u128::from(self.rows);
        let median = u128::from(self.median());
        let is_hot = move |rows| {
            (100 * rows >= all && rows >= 5 * median)
                || (5 * rows >= all && rows >= 2 * median)
                || (2 * rows > all && rows > 1)
        };
        self.heaviest.keys.iter().take_while(move |key| is_hot(key.weight))
    }
}

pub struct Census {
    pub sides: Vec<Tally>,
    /// The rows of the inner join.
    pub output_rows: u128,
    /// The keys that repeat on both sides, by the rows that they give.
    pub exploding: Heaviest,
}

/// Here and below, `with` is the WITH clause that the rows need, if any.
pub async fn key_types(session: &mut Session, with: &str, side: &Side) -> Result<Vec<Type>> {
    let keys = side.keys.iter().enumerate().map(|(index, key)| format!("{key} AS __key{index}")).join(", ");
    let query = probe(session, &format!("{with} SELECT {keys} FROM {}", side.from)).await?;
    Ok(query.fields().iter().map(|field| field.data_type.without_lengths()).collect())
}

impl Census {
    pub async fn take(session: &mut Session, with: &str, sides: &[Side]) -> Result<Self> {
        let partitions = session.settings().spark_partitions();
        let tally =
            |_| Tally { partitions: vec![0; partitions], small_counts: vec![0; SMALL_COUNTS], ..Tally::default() };
        let mut census =
            Self { sides: sides.iter().map(tally).collect(), output_rows: 0, exploding: Heaviest::default() };
        let sql = counting(session, with, sides).await?;
        let query = probe(session, &sql).await?;
        let types = query.fields().into_iter().skip(3).map(|field| field.data_type).collect_vec();
        let mut batches = rows(&query);
        while let Some(batch) = batches.try_next().await? {
            census.add(&batch, &types)?;
        }
        let lists = census.sides.iter_mut().flat_map(|side| [&mut side.heaviest, &mut side.unmatched]);
        lists.chain([&mut census.exploding]).for_each(Heaviest::trim);
        Ok(census)
    }

    /// The keys that repeat on both sides and give five times an average key's share of a join.
    pub fn explosions(&self) -> impl Iterator<Item = &Key> {
        let keys = self.sides.iter().map(|side| side.distinct).max().unwrap_or(0).max(10);
        self.exploding.keys.iter().filter(move |key| key.pairs() * u128::from(keys) >= 5 * self.output_rows)
    }

    fn add(&mut self, batch: &RecordBatch, types: &[Type]) -> Result<()> {
        let [left, right] = [0, 1].map(|side| batch.column(side).as_primitive::<Int64Type>().values());
        let hashes = batch.column(2).as_primitive::<Int32Type>().values();
        let keys = &batch.columns()[3..];
        let nulls = keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()));
        let is_join = self.sides.len() == 2;
        for row in 0..batch.num_rows() {
            let rows = [left[row] as u64, right[row] as u64];
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            let value = || Value::at(keys, types, row);
            let pairs = if is_null { 0 } else { u128::from(rows[0]) * u128::from(rows[1]) };
            self.output_rows += pairs;
            if rows[0] > 1 && rows[1] > 1 {
                self.exploding.offer(pairs, rows, &value)?;
            }
            for (side, count) in self.sides.iter_mut().zip(rows).filter(|(_, count)| *count > 0) {
                (side.rows, side.distinct) = (side.rows + count, side.distinct + 1);
                side.null_rows += if is_null { count } else { 0 };
                let partition = hashes[row].rem_euclid(side.partitions.len() as i32);
                side.partitions[partition as usize] += count;
                *side
                    .small_counts
                    .get_mut(count as usize)
                    .unwrap_or_else(|| side.large_counts.entry(count).or_default()) += 1;
                side.heaviest.offer(count.into(), rows, &value)?;
                if is_join && pairs == 0 {
                    side.unmatched_rows += count;
                    side.unmatched.offer(count.into(), rows, &value)?;
                }
            }
        }
        Ok(())
    }
}

/// The query that gives each key's rows on the left and right, its hash, and its parts.
async fn counting(session: &mut Session, with: &str, sides: &[Side]) -> Result<String> {
    let mut types = key_types(session, with, &sides[0]).await?;
    let names = (0..types.len()).map(|index| format!("__key{index}")).collect_vec();
    let (counts, rows) = if let [left, right] = sides {
        let others = key_types(session, with, right).await?;
        if others.len() != types.len() {
            return refusal(format!("one side has {} key(s), and the other has {}", types.len(), others.len()));
        }
        for (own, other) in types.iter_mut().zip(&others) {
            let Some(common) = comparable(own, other, &session.semantics()?) else {
                return refusal(format!("keys of type {own} and {other} cannot be compared"));
            };
            *own = common;
        }
        let select = |side: &Side, flag| {
            let typed = |((key, to), name): ((&String, &Type), &String)| match to.is_atomic() {
                true => format!("CAST({key} AS {to}) AS {name}"),
                false => format!("{key} AS {name}"),
            };
            format!(
                "SELECT {}, {flag} AS __right FROM {}",
                side.keys.iter().zip(&types).zip(&names).map(typed).join(", "),
                side.from
            )
        };
        ("count(*) - sum(__right), sum(__right)", format!("{} UNION ALL {}", select(left, 0), select(right, 1)))
    } else {
        let keys = sides[0].keys.iter().zip(&names).map(|(key, name)| format!("{key} AS {name}")).join(", ");
        ("count(*), 0L", format!("SELECT {keys} FROM {}", sides[0].from))
    };
    let names = names.join(", ");
    // For a nested key any even hash will do for an estimate.
    let hash =
        if types.iter().any(Type::is_nested) { format!("hash(xxhash64({names}))") } else { format!("hash({names})") };
    Ok(format!("{with} SELECT {counts}, {hash}, {names} FROM ({rows}) __rows GROUP BY {names}"))
}

/// About how many bytes a row of a query takes in Spark's shuffle, from the first rows.
pub async fn row_bytes(session: &mut Session, query: &str) -> Result<f64> {
    /// What LZ4 leaves of typical rows.
    const COMPRESSED: f64 = 0.45;
    let batches: Vec<_> = rows(&probe(session, &format!("{query} LIMIT 2000")).await?).try_collect().await?;
    let mut bytes = 0;
    let mut rows = 0;
    for batch in &batches {
        rows += batch.num_rows();
        // A row has a length, a word of NULL flags, a word for each column, and then its strings, padded to words.
        bytes += batch.num_rows() * (12 + 8 * batch.num_columns());
        for column in batch.columns().iter().filter(|column| !column.data_type().is_primitive()) {
            let texts = arrow::compute::cast(column, &DataType::Utf8View).ok();
            let lengths = texts.iter().flat_map(|texts| texts.as_string_view().iter().flatten());
            bytes += lengths.map(|text| text.len().next_multiple_of(8)).sum::<usize>();
        }
    }
    Ok(COMPRESSED * bytes as f64 / rows.max(1) as f64)
}

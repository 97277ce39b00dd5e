//! The salt itself: `CASE WHEN key = 7 THEN pmod(xxhash64(id, at), 40) ELSE 0 END`.
//!
//! It is a hash of the row and not `rand()`, under which a retried task sends rows elsewhere, so that some are lost and
//! others doubled.

use itertools::Itertools;
use sqlparser::ast::Select;
use unskew_core::units::count;
use unskew_plan::Type;

use super::probe::Rows;
use super::salter::Salter;
use super::tree;
use super::unknown::is_unknown;
use crate::value::{Part, Value};
use crate::{Result, refusal};

/// Salts fall on partitions at random, so each is to be well under a partition's share.
const SALTS_PER_PARTITION: u128 = 4;
/// Over few partitions, a few large salts would fall unevenly. This is for a key that has all the work.
const LEAST_SALTS_IN_ALL: u128 = 128;
const MOST_SALTS: u128 = 2000;
/// A key with fewer rows than this holds no task up.
const LEAST_WORK: u128 = 100;

pub struct Hot {
    pub value: Value,
    pub literals: Vec<String>,
    /// The condition that a row has this key.
    pub test: String,
    pub rows: u64,
    pub salts: u64,
}

/// The columns whose hash tells a key's rows apart.
#[derive(Default, PartialEq)]
pub struct Hashed {
    /// As SQL, with commas between them.
    pub columns: String,
    pub has_floats: bool,
}

impl Hot {
    /// Each salt passes its first `kept` rows on to one task, so past this many the second ranking is the larger.
    pub fn limit_salts_to_rank(&mut self, kept: u64) {
        self.salts = self.salts.min((self.rows / kept.max(1)).isqrt().max(2));
    }

    pub fn new(keys: &[String], value: &Value, rows: u64, salts: u64) -> Result<Self> {
        let literals = value.literals()?;
        let part = |((key, literal), value): ((&String, &String), &Part)| {
            if value.is_null() { format!("{key} IS NULL") } else { format!("{key} = {literal}") }
        };
        let test = keys.iter().zip(&literals).zip(&value.0).map(part).join(" AND ");
        Ok(Self { value: value.clone(), literals, test, rows, salts })
    }
}

pub fn describe(hot: &[Hot]) -> String {
    let shown = hot
        .iter()
        .take(5)
        .map(|key| format!("{} ({} rows, {} salts)", key.value.label(), count(key.rows), key.salts))
        .join(", ");
    if hot.len() > 5 { format!("{shown} and {} more", hot.len() - 5) } else { shown }
}

pub fn salt_of(hot: &[Hot], hashed: &str) -> String {
    let branches = hot.iter().map(|key| format!("WHEN {} THEN pmod(xxhash64({hashed}), {})", key.test, key.salts));
    format!("CASE {} ELSE 0 END", branches.format(" "))
}

/// Spark cannot hash a map, which an unknown column may be.
fn is_hashable(data_type: &Type) -> bool {
    !data_type.contains(&|part| matches!(part, Type::Map { .. })) && !is_unknown(data_type)
}

impl Salter<'_> {
    /// How many salts a key needs, if it has half an even partition's work. That comes on top of its task's share
    /// of the other keys, and of the salts of hotter ones.
    pub(super) fn salts(&self, work: u128, total: u128) -> Option<u64> {
        let partitions = self.session.settings().spark_partitions() as u128;
        let is_heavy = work >= LEAST_WORK && 2 * work * partitions >= total;
        let in_all = (SALTS_PER_PARTITION * partitions).max(LEAST_SALTS_IN_ALL);
        is_heavy.then(|| (in_all * work).div_ceil(total).clamp(2, MOST_SALTS) as u64)
    }

    /// The rows that a SELECT groups or ranks, and their hot keys.
    pub(super) async fn hot_groups(&mut self, select: &Select, keys: &[String]) -> Result<(Rows, Vec<Hot>)> {
        let relations = select.from.iter().flat_map(tree::relations).cloned().collect();
        let rows = Rows {
            from: tree::from_clause(select),
            relations,
            filters: select.selection.iter().map(ToString::to_string).collect(),
        };
        let hot = self.hot_among(&rows, keys).await?;
        Ok((rows, hot))
    }

    pub(super) async fn hot_among(&mut self, rows: &Rows, keys: &[String]) -> Result<Vec<Hot>> {
        let census = self.census(&[(rows, keys)]).await?;
        let tally = &census.sides[0];
        let hot = tally.hot().filter_map(|key| {
            Some(Hot::new(keys, &key.value, key.rows[0], self.salts(key.weight, tally.rows.into())?))
        });
        hot.collect()
    }

    /// A salt that is seen to spread the hot keys' rows.
    pub(super) async fn spread(&mut self, rows: &Rows, hot: &[Hot]) -> Result<String> {
        Ok(salt_of(hot, &self.hashed(rows, hot).await?.columns))
    }

    pub(super) async fn hashed(&mut self, rows: &Rows, hot: &[Hot]) -> Result<Hashed> {
        let mut columns = self.visible(&rows.relations, &rows.from).await;
        columns.retain(|(_, name, data_type)| is_hashable(data_type) && !name.starts_with("_salt"));
        // A sum of floats can differ in its last digits when a task is retried.
        let is_cheap = |(_, name, data_type): &&(String, String, Type)| {
            !data_type.is_floating() && self.words.contains(&name.to_lowercase())
        };
        let is_exact = |column: &&(String, String, Type)| !column.2.is_floating();
        let choices = [
            columns.iter().filter(is_cheap).collect_vec(),
            columns.iter().filter(is_exact).collect(),
            columns.iter().collect(),
        ];
        let choices = choices.map(|chosen| Hashed {
            columns: chosen.iter().map(|column| &column.0).join(", "),
            has_floats: chosen.iter().any(|column| column.2.is_floating()),
        });
        let (even, hottest) =
            hot.iter().fold((0, 0), |(even, most), key| (even.max(key.rows.div_ceil(key.salts)), most.max(key.rows)));
        let mut best = (hottest, Hashed::default());
        let which = hot.iter().enumerate().map(|(index, key)| format!("WHEN {} THEN {index}", key.test)).join(" ");
        for hashed in choices.into_iter().filter(|hashed| !hashed.columns.is_empty()).dedup() {
            let salt = salt_of(hot, &hashed.columns);
            let marked = format!("SELECT CASE {which} END AS k, {salt} AS s FROM {}", rows.filtered(None));
            let groups = format!("(SELECT count(*) AS n FROM ({marked}) m WHERE k IS NOT NULL GROUP BY k, s) g");
            let largest = self.figures(["max(n)"], &groups).await?[0] as u64;
            if largest < best.0 {
                best = (largest, hashed);
            }
            if largest <= 2 * even + 10 {
                break;
            }
        }
        if 4 * best.0 > 3 * hottest {
            return refusal(format!(
                "the rows of {} are copies of each other in the columns that can be hashed; \
                 keep a column that tells them apart, or count them first",
                describe(hot)
            ));
        }
        Ok(best.1)
    }
}

//! Chooses the salts of a join between two DataFrames.
//!
//! A hot key's pairs are cut into a grid. With 40 salts on the left and 1 on the right, each left row gets one of 40
//! and each right row is copied 40 times. With 8 and 5, left rows are also copied 5 times, and right rows 8.

use itertools::Itertools;
use unskew_core::units::count;

use super::Keyed;
use super::code::{self, Function};
use crate::Result;
use crate::census::{Census, Key};
use crate::salt::notes::Note;
use crate::salt::salter::Salter;
use crate::salt::spread::{self, Hot};

const USING_DOCUMENTATION: &str = "left.join(right, using, how), with the hot keys spread over many tasks.

    Every column is hashed, so select those that the job needs first.";

const ON_DOCUMENTATION: &str =
    "left.join(right, <each left key == its right key>, how), with the hot keys spread over many tasks.

    Every column is hashed, so select those that the job needs first.";

/// Copying so few rows costs less than spreading them.
const FEW_ROWS: u64 = 100;
const SIDES: [&str; 2] = ["left", "right"];

#[derive(Clone, Copy, PartialEq)]
pub enum JoinType {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl std::str::FromStr for JoinType {
    type Err = &'static str;

    /// Takes the spellings of `DataFrame.join`.
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Ok(match text.to_lowercase().replace(['_', '-', ' '], "").as_str() {
            "inner" | "cross" => Self::Inner,
            "left" | "leftouter" => Self::Left,
            "right" | "rightouter" => Self::Right,
            "full" | "outer" | "fullouter" => Self::Full,
            "semi" | "leftsemi" => Self::Semi,
            "anti" | "leftanti" => Self::Anti,
            _ => return Err("expected inner, left, right, full, left_semi or left_anti"),
        })
    }
}

impl JoinType {
    fn name(self) -> &'static str {
        match self {
            Self::Inner => "inner",
            Self::Left => "left",
            Self::Right => "right",
            Self::Full => "full",
            Self::Semi => "left_semi",
            Self::Anti => "left_anti",
        }
    }

    fn keeps_unmatched(self) -> [bool; 2] {
        [matches!(self, Self::Left | Self::Full | Self::Anti), matches!(self, Self::Right | Self::Full)]
    }

    fn only_filters(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }
}

struct Grid<'a> {
    key: &'a Key,
    /// On the left and on the right.
    salts: [u64; 2],
}

fn has_null(key: &Key) -> bool {
    key.value.0.iter().any(|part| part.is_null())
}

/// About `cells` in all, in the shape that gives each the fewest rows to read.
fn shape(cells: u64, rows: [u64; 2]) -> [u64; 2] {
    let small = rows[0].min(rows[1]);
    let large = rows[0].max(rows[1]);
    let across = match small < FEW_ROWS {
        true => 1,
        false => ((cells as f64 * small as f64 / large as f64).sqrt().round() as u64).max(1),
    };
    let along = cells.div_ceil(across).min(large / 4).max(2);
    if rows[0] >= rows[1] { [along, across] } else { [across, along] }
}

impl Salter<'_> {
    pub(super) async fn join_function(&mut self, sides: &[Keyed; 2], how: JoinType) -> Result<Function> {
        let census = self.census(&sides.each_ref().map(|side| (&side.rows, &side.operands[..]))).await?;
        let candidates = census.sides.iter().flat_map(|side| side.hot()).chain(census.explosions());
        let candidates = candidates.unique_by(|key| key.value.0.clone()).collect_vec();
        let grids = candidates.iter().filter_map(|key| self.grid(key, &census, how)).collect_vec();

        let mut has_floats = false;
        for side in [0, 1] {
            has_floats |= self.spread_side(&sides[side], side, &grids, how).await?;
        }
        self.note_shed_keys(&census, how);

        let using = shared_names(sides);
        let entries: Vec<_> = grids.iter().map(|grid| code::hot_key(&grid.key.value, &grid.salts)).try_collect()?;
        let keys =
            format!(r#"{{"left": {}, "right": {}}}"#, code::columns(&sides[0].keys)?, code::columns(&sides[1].keys)?);
        let (documentation, ending) = match using.is_empty() {
            true => (ON_DOCUMENTATION, code::JOIN_ON),
            false => (USING_DOCUMENTATION, code::JOIN_USING),
        };
        Ok(Function {
            imports: "",
            signature: "salted_join(left, right)",
            documentation,
            variables: vec![
                ("how", code::string(how.name())),
                ("keys", keys),
                ("using", code::list(using.iter().map(|name| code::string(name)))),
                ("hot_keys", code::hot_keys(&entries)),
                ("hashes_floats", code::flag(has_floats)),
            ],
            body: [code::JOIN, ending].concat(),
        })
    }

    /// `None` if the key holds no task up.
    fn grid<'a>(&self, key: &'a Key, census: &Census, how: JoinType) -> Option<Grid<'a>> {
        let [left, right] = [0, 1].map(|side| u128::from(census.sides[side].rows));
        let input = if how.only_filters() { left } else { left + right }.max(1);
        let salts = if has_null(key) {
            let spread = |side: usize| self.salts(key.rows[side].into(), input).filter(|_| how.keeps_unmatched()[side]);
            [0, 1].map(|side| spread(side).unwrap_or(1))
        } else if how.only_filters() {
            [self.salts(key.rows[0].into(), input)?, 1]
        } else {
            let read = self.salts(u128::from(key.rows[0] + key.rows[1]), input);
            let made = self.salts(key.pairs(), input + census.output_rows);
            shape(read.max(made)?, key.rows)
        };
        (salts != [1, 1]).then_some(Grid { key, salts })
    }

    /// Checks that a hash spreads one side's hot rows, and notes the cost. The result is whether that needs floats.
    async fn spread_side(&mut self, table: &Keyed, side: usize, grids: &[Grid<'_>], how: JoinType) -> Result<bool> {
        let other = 1 - side;
        let mut hot = Vec::new();
        let mut copies = 0;
        for Grid { key, salts } in grids.iter().filter(|grid| grid.salts[side] > 1) {
            hot.push(Hot::new(&table.operands, &key.value, key.rows[side], salts[side])?);
            let copied = if how.only_filters() { key.rows[other].min(1) } else { key.rows[other] };
            copies += if has_null(key) { 0 } else { (salts[side] - 1) * copied };
        }
        if hot.is_empty() {
            return Ok(false);
        }
        let hashed = self.hashed(&table.rows, &hot).await?;
        let mut message =
            format!("{}. The {} side grows by {} copies", spread::describe(&hot), SIDES[other], count(copies));
        if how.keeps_unmatched()[other] && hot.iter().any(|key| key.value.0.iter().all(|part| !part.is_null())) {
            message += &format!(". The {} side is read twice, and must not change in between", SIDES[side]);
        }
        self.notes.push(Note { subject: format!("the {} side", SIDES[side]), applied: true, message });
        Ok(hashed.has_floats)
    }

    /// Hot keys whose rows never reach the shuffle.
    fn note_shed_keys(&mut self, census: &Census, how: JoinType) {
        for (side, tally) in census.sides.iter().enumerate() {
            let is_reduced = how.only_filters() && side == 1;
            let is_dropped = |key: &Key| has_null(key) && !how.keeps_unmatched()[side];
            let Some(key) = tally.hot().find(|key| is_reduced || is_dropped(key)) else { continue };
            let fate = match is_reduced {
                true => "so only one row of each key is shuffled",
                false => "but Spark drops those rows before it shuffles",
            };
            let message = format!("{} is hot, {fate}", key.value.label());
            self.notes.push(Note { subject: format!("the {} side", SIDES[side]), applied: is_reduced, message });
        }
    }
}

/// The keys' names if they are the same columns on both sides, so that the result has each once. Else none.
fn shared_names([left, right]: &[Keyed; 2]) -> Vec<String> {
    let shared = |(own, other)| {
        let other = code::plain_name(other)?;
        code::plain_name(own).filter(|own| own.to_lowercase() == other.to_lowercase())
    };
    left.keys.iter().zip(&right.keys).map(shared).collect::<Option<_>>().unwrap_or_default()
}

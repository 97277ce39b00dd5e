//! A table's keys, for a terminal and for a page.

use unskew_core::profile::{HotKey, Stage};
use unskew_core::units::{bytes, count};
use unskew_diagnose::report::{Page, Verdict};
use unskew_diagnose::text::{brief, percent, table};

use super::{Count, Explosion, Join, Keys, Table, Unmatched};

const BAR_WIDTH: f64 = 30.0;

fn label(key: &serde_json::Value) -> String {
    if key.is_null() { "NULL".to_owned() } else { brief(&key.to_string(), 50) }
}

fn wide_count(number: u128) -> String {
    u64::try_from(number).map_or_else(|_| number.to_string(), count)
}

impl Table {
    fn heading(&self) -> String {
        let hot = match &self.hot_keys[..] {
            [] => "No key is hot".to_owned(),
            [first, ..] => format!(
                "{} hot key(s); {} has {} of the rows",
                self.hot_keys.len(),
                label(&first.key),
                percent(first.share)
            ),
        };
        format!("{}: {hot}", brief(&self.key, 100))
    }

    fn totals(&self) -> String {
        let (rows, keys, median) = (count(self.rows), count(self.distinct_keys), count(self.median_rows));
        let null_share = percent(self.null_rows as f64 / self.rows.max(1) as f64);
        format!(
            "{rows} rows, {keys} keys, {median} row(s) for the median key. NULL: {} rows, {null_share}.",
            count(self.null_rows)
        )
    }

    fn forecast(&self) -> String {
        let spark = &self.spark;
        let (largest, median) = (bytes(spark.largest_partition_bytes), bytes(spark.median_partition_bytes));
        format!(
            "At {:.0} bytes a row, the largest of {} partitions holds about {largest} and the median {median}.\n{}.",
            spark.row_bytes, spark.partitions, spark.reason
        )
    }

    fn commands(&self) -> Vec<String> {
        self.spark.conf.iter().map(|(key, value)| format!("--conf {key}={value}")).collect()
    }

    fn text(&self) -> String {
        let shown = if self.hot_keys.len() > self.top_keys.len() { &self.hot_keys } else { &self.top_keys };
        let row = |(rank, key): (usize, &Count)| {
            let bar = "#".repeat((BAR_WIDTH * key.share / shown[0].share).ceil() as usize);
            let hot = if rank < self.hot_keys.len() { "hot" } else { "" };
            vec![
                label(&key.key),
                count(key.rows),
                percent(key.share),
                format!("{:.1}x", key.times_median),
                hot.to_owned(),
                bar,
            ]
        };
        let chart = table(&["key", "rows", "share", "of median", "", ""], 1..4, shown.iter().enumerate().map(row));
        let commands: String = self.commands().iter().map(|command| format!("  {command}\n")).collect();
        let remedy = if commands.is_empty() { "" } else { " It would with:" };
        format!("{}\n{}\n\n{chart}\n{}{remedy}\n{commands}", self.heading(), self.totals(), self.forecast())
    }
}

impl Join {
    fn heading(&self) -> String {
        format!("The inner join gives {} rows", wide_count(self.output_rows))
    }

    fn sentences(&self) -> Vec<String> {
        let repeats = |key: &Explosion| {
            format!(
                "{} repeats on both sides: {} x {} gives {} rows.",
                label(&key.key),
                count(key.left_rows),
                count(key.right_rows),
                wide_count(key.output_rows)
            )
        };
        let unmatched = |(side, Unmatched { rows, keys }): (&str, &Unmatched)| {
            let most = keys.iter().take(5).map(|key| format!("{} ({})", label(&key.key), count(key.rows)));
            (*rows > 0).then(|| {
                format!("{} rows on the {side} match nothing, led by {}.", count(*rows), itertools::join(most, ", "))
            })
        };
        let sides = [("left", &self.left_unmatched), ("right", &self.right_unmatched)];
        self.exploding_keys.iter().map(repeats).chain(sides.into_iter().filter_map(unmatched)).collect()
    }
}

impl Keys {
    pub fn text(&self) -> String {
        let Some(join) = &self.join else { return self.table.text() };
        let sentences: String = join.sentences().iter().map(|sentence| format!("  {sentence}\n")).collect();
        format!("Left, by {}\nRight, by {}\n{}.\n{sentences}", self.table.text(), join.right.text(), join.heading())
    }

    pub fn page(&self, title: String) -> Page {
        let mut page = Page::new(title);
        for (id, table) in (1..).zip([&self.table].into_iter().chain(self.join.as_ref().map(|join| &join.right))) {
            let mut stage = Stage::default();
            (stage.id, stage.name) = (id, format!("Spark's shuffle by {}", table.key));
            stage.partition_rows.clone_from(&table.spark.partition_rows);
            stage.hot_keys = table.hot_keys.iter().map(|key| HotKey::new(key.key.clone(), key.rows, true)).collect();
            page.profile.stages.push(stage);
            let is_bad = !table.hot_keys.is_empty();
            let paragraphs = vec![table.totals(), table.forecast()];
            page.verdicts.push(Verdict {
                stage: Some(id),
                is_bad,
                title: table.heading(),
                paragraphs,
                commands: table.commands(),
            });
        }
        page.verdicts.extend(self.join.iter().map(|join| Verdict {
            stage: None,
            is_bad: join.explosion().is_some(),
            title: join.heading(),
            paragraphs: join.sentences(),
            commands: Vec::new(),
        }));
        page
    }
}

//! Finds the column that a name means.

use arrow::datatypes::DataType;
use itertools::Itertools;
use unskew_dialect::written;

use super::{Column, Planner, Sight};
use crate::error::{Result, invalid};

/// The columns that an expression may read.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub planner: &'a Planner<'a>,
    pub columns: &'a [Column],
    /// The most hidden kind of column that a name may mean.
    pub reach: Sight,
}

pub fn is_named(name: &str, wanted: &str) -> bool {
    name.to_lowercase() == wanted.to_lowercase()
}

/// `a.b` has two parts, and `` `a.b` `` one.
pub fn parts(name: &str) -> Vec<String> {
    let (mut parts, mut is_quoted, mut characters) = (vec![String::new()], false, name.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '`' if !is_quoted || characters.next_if_eq(&'`').is_none() => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(String::new()),
            _ => parts.last_mut().into_iter().for_each(|part| part.push(character)),
        }
    }
    parts
}

fn is_qualified_by(column: &Column, qualifier: &[String]) -> bool {
    qualifier.len() <= column.qualifier.len()
        && qualifier.iter().rev().zip(column.qualifier.iter().rev()).all(|(a, b)| is_named(a, b))
}

/// The columns that the longest possible start of a name means, and how many parts that took.
fn matching<'a>(columns: impl Iterator<Item = &'a Column> + Clone, parts: &[String]) -> (Vec<&'a Column>, usize) {
    let with_qualifier = |length: usize| {
        let is_meant =
            |column: &&Column| is_named(&column.name, &parts[length]) && is_qualified_by(column, &parts[..length]);
        let found = columns.clone().filter(is_meant).min_set_by_key(|column| column.sight);
        (!found.is_empty()).then(|| (found.into_iter().unique_by(|column| column.id).collect(), length + 1))
    };
    (0..parts.len().min(3)).rev().find_map(with_qualifier).unwrap_or_default()
}

impl<'a> Scope<'a> {
    pub fn shown(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        self.columns.iter().filter(|column| column.sight == Sight::Shown)
    }

    /// The column, and the parts of the name that are left for its fields. `plan_id` is the DataFrame that it was taken from.
    pub fn find<'b>(&self, parts: &'b [String], plan_id: Option<i64>) -> Result<(&'a Column, &'b [String])> {
        let visible = self.columns.iter().filter(|column| column.sight <= self.reach);
        let (found, used) = match plan_id {
            None => matching(visible, parts),
            Some(plan_id) => {
                let places = self.planner.origins.get(&plan_id).into_iter().flatten().flat_map(|origin| {
                    let (theirs, used) =
                        matching(origin.columns.iter().filter(|column| column.sight <= Sight::Merged), parts);
                    let ours =
                        theirs.into_iter().filter_map(|their| visible.clone().find(|column| column.id == their.id));
                    ours.map(move |column| (origin, column, used))
                });
                // In a self join, a DataFrame that is joined as it is wins over its copies further down.
                let (all, nearest) = (places.clone().collect_vec(), places.min_set_by_key(|(origin, ..)| origin.depth));
                let chosen = if nearest.iter().all(|(origin, ..)| origin.is_join_input) { nearest } else { all };
                (chosen.iter().map(|place| place.1).collect(), chosen.first().map_or(0, |place| place.2))
            }
        };
        match found[..] {
            [column] => Ok((column, &parts[used..])),
            [] if plan_id.is_some() => invalid(format!(
                "there is no column {} here that comes from the DataFrame which it was taken from",
                parts.join(".")
            )),
            [] => invalid(format!(
                "there is no column {}; there are {}",
                parts.join("."),
                self.shown().map(|column| &column.name).take(40).join(", ")
            )),
            _ => invalid(format!(
                "the column {} is ambiguous; give each DataFrame an alias, and name it as alias.column",
                parts.join(".")
            )),
        }
    }

    /// A column or one of its fields, under the name that it was asked for by.
    pub fn attribute(&self, parts: &[String], plan_id: Option<i64>) -> Result<Column> {
        let (column, fields) = self.find(parts, plan_id)?;
        let mut found = Column { name: parts[parts.len() - 1].clone(), sight: Sight::Shown, ..column.clone() };
        for field in fields {
            (found.sql, found.id) = (format!("{}[{}]", found.sql, written::string(field)), 0);
            let of = |fields: &arrow::datatypes::Fields| {
                fields.iter().find(|known| is_named(known.name(), field)).map(|known| known.data_type().clone())
            };
            found.data_type = if let DataType::Struct(fields) = &found.data_type { of(fields) } else { None }
                .unwrap_or(DataType::Null);
        }
        Ok(found)
    }

    /// What `*`, `alias.*`, `struct.*` or `df["*"]` stands for.
    pub fn star(&self, target: &[String], plan_id: Option<i64>) -> Result<Vec<Column>> {
        let visible = self.columns.iter().filter(|column| column.sight <= Sight::Merged);
        let found = match plan_id
            .map(|id| self.planner.origins.get(&id).and_then(|places| places.iter().min_by_key(|origin| origin.depth)))
        {
            Some(origin) => {
                let theirs =
                    origin.iter().flat_map(|origin| &origin.columns).filter(|column| column.sight == Sight::Shown);
                theirs
                    .map(|their| visible.clone().find(|column| column.id == their.id))
                    .collect::<Option<_>>()
                    .unwrap_or_default()
            }
            None if target.is_empty() => self.shown().collect(),
            None => visible
                .filter(|column| is_qualified_by(column, target))
                .sorted_by_key(|column| std::cmp::Reverse(column.sight))
                .collect_vec(),
        };
        if !found.is_empty() {
            return Ok(found.into_iter().map(|column| Column { sight: Sight::Shown, ..column.clone() }).collect());
        }
        let Some(DataType::Struct(fields)) =
            (!target.is_empty()).then(|| self.attribute(target, None)).transpose()?.map(|column| column.data_type)
        else {
            return invalid(format!(
                "`*` finds no columns in {}",
                if target.is_empty() { "its DataFrame".to_owned() } else { target.join(".") }
            ));
        };
        fields.iter().map(|field| self.attribute(&[target, &[field.name().clone()]].concat(), None)).collect()
    }
}

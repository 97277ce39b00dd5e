//! A column as a tree whose leaves are what Parquet stores.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;
use unskew_values::{Zone, variant};

use super::calendar::Rebase;
use crate::types::map_type;

#[derive(Clone, Debug)]
pub enum Shape {
    Leaf(Leaf),
    Struct(Vec<(String, Shape)>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
}

#[derive(Clone, Debug)]
pub struct Leaf {
    /// The type of the arrays that hold its values.
    pub stored: DataType,
    /// The type that it asks for in a table.
    pub shown: DataType,
    pub rebase: Option<Rebase>,
    /// Where timestamps that claim to be instants are really what a clock showed: that clock's zone.
    pub clock_zone: Option<Zone>,
}

impl Shape {
    /// `describe` is called for each leaf, in the file's order.
    pub fn new(data_type: &DataType, describe: &mut impl FnMut(&DataType) -> Leaf) -> Self {
        use DataType::*;
        match data_type {
            Struct(_) if variant::is_layout(data_type) => Shape::Struct(
                ["value", "metadata"].map(|name| (name.to_owned(), Shape::Leaf(describe(&BinaryView)))).into(),
            ),
            Struct(fields) => Shape::Struct(
                fields.iter().map(|field| (field.name().clone(), Self::new(field.data_type(), describe))).collect(),
            ),
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                Shape::List(Self::new(item.data_type(), describe).into())
            }
            Map(entries, _) if let Struct(pair) = entries.data_type() => {
                let key = Self::new(pair[0].data_type(), describe);
                Shape::Map(key.into(), Self::new(pair[1].data_type(), describe).into())
            }
            leaf => Shape::Leaf(describe(leaf)),
        }
    }

    pub fn leaves(&self) -> Vec<&Leaf> {
        match self {
            Shape::Leaf(leaf) => vec![leaf],
            Shape::Struct(parts) => parts.iter().flat_map(|(_, part)| part.leaves()).collect(),
            Shape::List(item) => item.leaves(),
            Shape::Map(key, value) => [key.leaves(), value.leaves()].concat(),
        }
    }

    /// Without the fields that `to` has no use for. Adds to `is_kept` whether each of the leaves remains.
    pub fn narrowed(&self, to: &DataType, is_kept: &mut Vec<bool>) -> Shape {
        match (self, to) {
            (Shape::Struct(parts), DataType::Struct(fields)) if !variant::is_layout(to) => {
                Shape::Struct(narrowed_parts(parts, fields, is_kept))
            }
            (Shape::List(item), DataType::List(field)) => Shape::List(item.narrowed(field.data_type(), is_kept).into()),
            (Shape::Map(key, value), DataType::Map(entries, _)) if let DataType::Struct(pair) = entries.data_type() => {
                let key = key.narrowed(pair[0].data_type(), is_kept);
                Shape::Map(key.into(), value.narrowed(pair[1].data_type(), is_kept).into())
            }
            _ => {
                is_kept.extend(self.leaves().iter().map(|_| true));
                self.clone()
            }
        }
    }

    /// Writers name the parts of lists and maps as they like. Here they have the same names in every file.
    pub fn shown(&self) -> DataType {
        match self {
            Shape::Leaf(leaf) => leaf.shown.clone(),
            Shape::Struct(parts) => {
                DataType::Struct(parts.iter().map(|(name, part)| Field::new(name, part.shown(), true)).collect())
            }
            Shape::List(item) => DataType::new_list(item.shown(), true),
            Shape::Map(key, value) => map_type(key.shown(), value.shown()),
        }
    }
}

fn narrowed_parts(parts: &[(String, Shape)], fields: &Fields, is_kept: &mut Vec<bool>) -> Vec<(String, Shape)> {
    const WHOLE: &DataType = &DataType::Null;
    let mut wanted = fields.iter().map(|field| (field.name().to_lowercase(), field.data_type())).into_group_map();
    // Only a leaf tells where the struct itself is NULL.
    if let Some((first, _)) = parts.first()
        && !parts.iter().any(|(name, _)| wanted.contains_key(&name.to_lowercase()))
    {
        wanted.insert(first.to_lowercase(), vec![WHOLE]);
    }
    let mut narrowed = Vec::new();
    for (name, part) in parts {
        match wanted.get(&name.to_lowercase()).map(Vec::as_slice) {
            None => is_kept.extend(part.leaves().iter().map(|_| false)),
            Some([to]) => narrowed.push((name.clone(), part.narrowed(to, is_kept))),
            Some(_) => narrowed.push((name.clone(), part.narrowed(WHOLE, is_kept))),
        }
    }
    narrowed
}

/// Finds columns or fields by name, in any letter case. Where several differ only in that, the spelling decides.
#[derive(Debug, Default)]
pub struct Names(HashMap<String, Vec<(String, usize)>>);

pub enum Found {
    At(usize),
    Missing,
    Ambiguous,
}

impl Names {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut index = Self::default();
        for (position, name) in names.into_iter().enumerate() {
            index.add(name, position);
        }
        index
    }

    pub fn add(&mut self, name: &str, position: usize) {
        self.0.entry(name.to_lowercase()).or_default().push((name.to_owned(), position));
    }

    pub fn find(&self, name: &str) -> Found {
        let Some(spellings) = self.0.get(&name.to_lowercase()) else { return Found::Missing };
        let mut matches = spellings.iter().filter(|(spelling, _)| spellings.len() == 1 || spelling == name);
        match (matches.next(), matches.next()) {
            (Some((_, position)), None) => Found::At(*position),
            _ => Found::Ambiguous,
        }
    }
}

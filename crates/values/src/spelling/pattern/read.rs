//! Reads a time by a pattern. Letter case does not count, but widths do, and a day that does not exist is refused.

use std::ops::RangeInclusive;

use super::cursor::Cursor;
use super::fields::Fields;
use super::item::{Item, OffsetStyle};
use super::zone_names;
use crate::spelling::iso::{Moment, fraction};
use crate::spelling::numbers::count_digits;
use crate::spelling::zone::Zone;

/// The longest name in the zone database has 32 characters.
const MAX_ZONE_ID: usize = 40;

const ID_OFFSET: OffsetStyle = OffsetStyle { has_z: false, separator: ":", least_parts: 2, most_parts: 3 };

pub fn moment(items: &[Item], text: &str) -> Option<Moment> {
    let mut reading =
        Reading { text: Cursor { rest: text }, fields: Fields::default(), micros: None, offset: None, zone: None };
    reading.items(items)?;
    if !reading.text.rest.is_empty() {
        return None;
    }
    Some(Moment { clock: reading.fields.clock(reading.micros.unwrap_or(0))?, zone: reading.zone.or(reading.offset) })
}

#[derive(Clone, Copy)]
struct Reading<'a> {
    text: Cursor<'a>,
    fields: Fields,
    micros: Option<u32>,
    offset: Option<Zone>,
    zone: Option<Zone>,
}

impl Reading<'_> {
    fn items(&mut self, items: &[Item]) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            let following = &items[index + 1..];
            let text = &mut self.text;
            match item {
                Item::Literal(literal) => text.take(literal).then_some(())?,
                Item::Number(field, widths) => self.fields.set(*field, number(text, widths.clone(), following)?)?,
                Item::Year(field, width) => self.fields.set(*field, number(text, *width..=19, following)?)?,
                Item::TwoDigitYear(field) => self.fields.set(*field, 2000 + text.digits(2)?)?,
                Item::Word(field, words) => self.fields.set(*field, text.word(words)?)?,
                Item::Fraction(_) if count_digits(text.rest) == 0 => return None,
                Item::Fraction(most) => {
                    let micros = fraction(&mut text.rest, *most);
                    (*self.micros.get_or_insert(micros) == micros).then_some(())?;
                }
                Item::Offset(style) => self.offset = Some(text.offset(style)?),
                Item::GreenwichOffset { is_full } => self.offset = Some(text.greenwich_offset(*is_full)?),
                Item::ZoneId => self.zone = Some(zone_id(text)?),
                Item::ZoneName { is_full } => self.zone = Some(zone_name(text, *is_full)?),
                Item::Optional(inner) => {
                    let before = *self;
                    if self.items(inner).is_none() {
                        *self = before;
                    }
                }
            }
        }
        Some(())
    }
}

/// A number of open width leaves enough digits for those of fixed width that follow it at once, as in `yyyyMMdd`.
fn number(text: &mut Cursor, widths: RangeInclusive<usize>, following: &[Item]) -> Option<i32> {
    let (least, most) = widths.into_inner();
    if least == most {
        return text.digits(least);
    }
    let is_negative = text.take("-");
    let has_plus = !is_negative && text.take("+");
    let reserved: usize = following.iter().map_while(fixed_width).sum();
    let count = count_digits(text.rest).saturating_sub(reserved).clamp(least, most);
    let needs_plus = !is_negative && least >= 4 && count > least;
    let size = text.digits(count).filter(|_| has_plus == needs_plus)?;
    if is_negative { (size > 0).then_some(-size) } else { Some(size) }
}

fn fixed_width(item: &Item) -> Option<usize> {
    match item {
        Item::Number(_, widths) if widths.start() == widths.end() => Some(*widths.start()),
        Item::TwoDigitYear(_) => Some(2),
        Item::Fraction(1) => Some(1),
        _ => None,
    }
}

/// `Z`, `+02:00`, `UTC+02:00`, or the longest name of a region.
fn zone_id(text: &mut Cursor) -> Option<Zone> {
    let has_prefix = text.word(&["UTC", "GMT", "UT"]).is_some();
    let before = *text;
    if let Some(offset) = text.offset(&ID_OFFSET) {
        return Some(offset);
    }
    *text = before;
    if has_prefix {
        return Some(Zone::UTC);
    }
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let longest = text.rest.bytes().take(MAX_ZONE_ID).take_while(is_in_name).count();
    let (length, zone) = (1..=longest).rev().find_map(|length| Some((length, region(&text.rest[..length])?)))?;
    text.rest = &text.rest[length..];
    Some(zone)
}

/// A session's zone may be an offset in any form or one of the JVM's old names, such as `PST`. A pattern's may not.
fn region(name: &str) -> Option<Zone> {
    let is_old_name = name.len() == 3 && !["CET", "EET", "MET", "WET", "PRC", "ROK", "UCT"].contains(&name);
    if is_old_name || name.starts_with(['+', '-']) { None } else { Zone::named(name) }
}

/// Winter and summer time both stand for the region.
fn zone_name(text: &mut Cursor, is_full: bool) -> Option<Zone> {
    let named = zone_names::at_start_of(text.rest, is_full);
    let after_name = named.as_ref().map(|named| &text.rest[named.length..]);
    let by_id = zone_id(text);
    match after_name {
        Some(rest) if by_id.is_none() || rest.len() < text.rest.len() => {
            text.rest = rest;
            named.map(|named| named.region)
        }
        _ => by_id,
    }
}

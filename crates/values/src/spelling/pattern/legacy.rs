//! The patterns of Spark 2, which `spark.sql.legacy.timeParserPolicy` brings back: those of Java's `SimpleDateFormat`.
//!
//! Widths count only between numbers that touch, and whatever follows the pattern's end is ignored. So `yyyy-MM-dd`
//! reads `2024-1-5 10:30`. That class has a Julian calendar and its own offsets for old years, which are refused here.

use unskew_plan::{Class, Condition, Error, Result, UNSUPPORTED_FEATURE};

use super::cursor::Cursor;
use super::fields::Fields;
use super::item::{DAYS, Field, Item, MONTHS, OffsetStyle, SHORT_DAYS, SHORT_MONTHS, Token, tokens};
use super::zone_names;
use crate::calendar::{Date, MICROS_PER_DAY, MICROS_PER_SECOND, day_of};
use crate::spelling::numbers::count_digits;
use crate::spelling::zone::Zone;

const FIRST_GREGORIAN_YEAR: i32 = 1583;
const FIRST_YEAR_OF_ZONES: i32 = 1901;

const MAIL_OFFSET: OffsetStyle = OffsetStyle { has_z: false, separator: "", least_parts: 2, most_parts: 2 };

/// Spark 2 had two classes for patterns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Legacy {
    OfFunctions,
    /// CSV and JSON used `FastDateFormat`, to which February 30 is a day in March, and `S` a decimal of a second.
    OfFiles,
}

pub fn items(pattern: &str, legacy: Legacy) -> Result<Vec<Item>> {
    let item = |token| match token {
        Token::Text(text) => Some(Item::Literal(text)),
        Token::Mark(mark) => Some(Item::Literal(mark.into())),
        Token::Letters(letter, count) => match (legacy, letter, count) {
            (Legacy::OfFiles, 'S', ..=9) => Some(Item::Fraction(count)),
            (Legacy::OfFiles, 'Z', 2) => lettered('X', 3),
            (Legacy::OfFiles, 'S' | 'Z', 3..) => None,
            _ => lettered(letter, count),
        },
    };
    let items: Option<Vec<_>> = tokens(pattern).and_then(|tokens| tokens.into_iter().map(item).collect());
    // Two fractions would share one unit, which fits neither.
    let fractions = items.iter().flatten().filter(|item| matches!(item, Item::Fraction(_))).count();
    items.filter(|_| fractions <= 1).ok_or_else(|| {
        Condition::unnamed(Class::IllegalArgument).error(format!("`{pattern}` is not a date pattern of Spark 2"))
    })
}

fn lettered(letter: char, count: usize) -> Option<Item> {
    let number = |field| Item::Number(field, count..=count);
    Some(match (letter, count) {
        ('G', _) => Item::Word(Field::Era, &["BC", "AD"]),
        ('y', 2) => Item::TwoDigitYear(Field::YearOfEra),
        ('y', _) => number(Field::YearOfEra),
        ('Y', 2) => Item::TwoDigitYear(Field::WeekYear),
        ('Y', _) => number(Field::WeekYear),
        ('M' | 'L', 1..=2) => number(Field::Month),
        ('M' | 'L', _) => Item::Word(Field::Month, if count == 3 { &SHORT_MONTHS } else { &MONTHS }),
        ('w', _) => number(Field::WeekOfYear),
        ('W', _) => number(Field::WeekOfMonth),
        ('D', _) => number(Field::DayOfYear),
        ('d', _) => number(Field::Day),
        ('F', _) => number(Field::WeekdayInMonth),
        ('E', _) => Item::Word(Field::Weekday, if count <= 3 { &SHORT_DAYS } else { &DAYS }),
        ('u', _) => number(Field::Weekday),
        ('a', _) => Item::Word(Field::HalfOfDay, &["AM", "PM"]),
        ('H', _) => number(Field::Hour0To23),
        ('k', _) => number(Field::Hour1To24),
        ('K', _) => number(Field::Hour0To11),
        ('h', _) => number(Field::Hour1To12),
        ('m', _) => number(Field::Minute),
        ('s', _) => number(Field::Second),
        ('S', _) => number(Field::Millisecond),
        ('z', _) => Item::ZoneName { is_full: count >= 4 },
        ('Z', _) => Item::Offset(MAIL_OFFSET),
        ('X', 1) => Item::offset(true, "", 1..=1),
        ('X', 2) => Item::offset(true, "", 2..=2),
        ('X', 3) => Item::offset(true, ":", 2..=2),
        _ => return None,
    })
}

/// The first year for which Spark 2's calendar and offsets give these items the values that ours do.
pub fn first_sure_year(items: &[Item]) -> i32 {
    use Field::{DayOfYear, WeekOfMonth, WeekOfYear, WeekYear, Weekday};
    let first_year = |item: &Item| match item {
        Item::Offset(_) | Item::ZoneName { .. } => FIRST_YEAR_OF_ZONES,
        _ => match field_of(item) {
            Some(DayOfYear | Weekday | WeekOfMonth | WeekOfYear | WeekYear) => FIRST_GREGORIAN_YEAR,
            _ => 1,
        },
    };
    items.iter().map(first_year).max().unwrap_or(1)
}

fn field_of(item: &Item) -> Option<Field> {
    match item {
        Item::Number(field, _) | Item::TwoDigitYear(field) | Item::Word(field, _) => Some(*field),
        _ => None,
    }
}

/// Reads times as Spark 2 did.
#[derive(Clone, Debug)]
pub struct LegacyReader {
    items: Vec<Item>,
    first_sure_year: i32,
    legacy: Legacy,
}

impl LegacyReader {
    pub fn new(pattern: &str, legacy: Legacy) -> Result<Self> {
        let items = items(pattern, legacy)?;
        Ok(Self { first_sure_year: first_sure_year(&items), items, legacy })
    }

    /// The instant that a text stands for, if it matches. `now` decides the century of a year with two digits.
    pub fn read(&self, text: &str, zone: Zone, now: i64) -> Result<Option<i64>> {
        let mut reading = Reading::of(text);
        if reading.items(&self.items)?.is_none() {
            return Ok(None);
        }
        let Some(fields) = reading.with_century(now) else { return Ok(None) };
        self.check_is_sure(&fields, text)?;
        let zone = reading.zone.unwrap_or(zone);
        if self.legacy == Legacy::OfFunctions {
            return Ok(clock_of(&fields).and_then(|clock| standard_instant(clock, zone)));
        }
        let Some(clock) = fields.clock_carried_over(reading.micros) else { return Ok(None) };
        let is_early = Date::from_days(day_of(clock)).year < FIRST_GREGORIAN_YEAR;
        if is_early && fields.clock(0).is_none() {
            return Err(refusal(text, "in so early a year"));
        }
        Ok(standard_instant(clock, zone).or_else(|| zone.instant(clock)))
    }

    fn check_is_sure(&self, fields: &Fields, text: &str) -> Result<()> {
        let has = |field| fields.get(field).is_some();
        let weeks = [Field::WeekYear, Field::WeekOfYear, Field::WeekOfMonth, Field::WeekdayInMonth];
        if weeks.into_iter().any(has) || (has(Field::Weekday) && !has(Field::Day) && !has(Field::DayOfYear)) {
            return Err(refusal(text, "by its week"));
        }
        let Some(year) = fields.year() else { return Ok(()) };
        let is_julian_only = match (fields.get(Field::Month), fields.get(Field::Day)) {
            (Some(2), Some(29)) => year < FIRST_GREGORIAN_YEAR && year % 100 == 0,
            (Some(10), Some(5..=14)) => year == 1582,
            _ => false,
        };
        if is_julian_only || year < self.first_sure_year {
            return Err(refusal(text, "in so early a year"));
        }
        Ok(())
    }
}

fn refusal(text: &str, how: &str) -> Error {
    UNSUPPORTED_FEATURE
        .error(format!("`{text}` cannot be read {how} unless spark.sql.legacy.timeParserPolicy is CORRECTED"))
}

fn clock_of(fields: &Fields) -> Option<i64> {
    let millis = u32::try_from(fields.get(Field::Millisecond).unwrap_or(0)).ok().filter(|millis| *millis < 1000)?;
    let weekday = fields.date()?.weekday() as i32 + 1;
    fields.clock(millis * 1000).filter(|_| fields.get(Field::Weekday).is_none_or(|read| read == weekday))
}

/// A time that occurs twice is the later one, and a time that is skipped is none.
fn standard_instant(clock: i64, zone: Zone) -> Option<i64> {
    let mut zone = zone.converter();
    let next_offset = zone.offset_at(clock.saturating_add(MICROS_PER_DAY));
    let instant = zone.instant_keeping(clock, next_offset)?;
    (clock.checked_sub(i64::from(zone.offset_at(instant)) * MICROS_PER_SECOND)? == instant).then_some(instant)
}

struct Reading<'a> {
    text: Cursor<'a>,
    fields: Fields,
    zone: Option<Zone>,
    /// Whether the year has two digits, which `Field::Year` holds until its century is known.
    has_short_year: bool,
    /// What an [`Item::Fraction`] read.
    micros: i64,
}

impl<'a> Reading<'a> {
    fn of(text: &'a str) -> Self {
        Self { text: Cursor { rest: text }, fields: Fields::default(), zone: None, has_short_year: false, micros: 0 }
    }

    fn items(&mut self, items: &[Item]) -> Result<Option<()>> {
        for (index, item) in items.iter().enumerate() {
            if !matches!(item, Item::Literal(_)) {
                self.text.rest = self.text.rest.trim_start_matches([' ', '\t']);
            }
            let touches_number =
                matches!(items.get(index + 1), Some(Item::Number(..) | Item::TwoDigitYear(_) | Item::Fraction(_)));
            let read = match item {
                Item::Literal(literal) => self.text.rest.strip_prefix(literal).map(|rest| self.text.rest = rest),
                Item::Number(field, widths) => self.number(*field, *widths.start(), touches_number),
                Item::TwoDigitYear(field) => self.number(*field, 2, touches_number),
                Item::Fraction(width) => self.fraction(*width, touches_number),
                Item::Word(field, words) => self.word(*field, words),
                Item::Offset(style) if style.has_z => self.text.offset(style).map(|zone| self.zone = Some(zone)),
                _ => self.any_zone()?.map(|zone| self.zone = Some(zone)),
            };
            if read.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(()))
    }

    fn number(&mut self, field: Field, width: usize, keeps_width: bool) -> Option<()> {
        let digits = count_digits(self.text.rest).min(if keeps_width { width } else { usize::MAX });
        let value = self.text.digits(digits)?;
        if field == Field::YearOfEra && width <= 2 && digits == 2 {
            self.has_short_year = true;
            return self.fields.set(Field::Year, value);
        }
        self.fields.set(field, value)
    }

    /// The pattern's width gives the unit, so `SSS` reads `.5` as 5 milliseconds.
    fn fraction(&mut self, width: usize, keeps_width: bool) -> Option<()> {
        self.number(Field::Millisecond, width, keeps_width)?;
        self.micros = i64::from(self.fields.get(Field::Millisecond)?) * MICROS_PER_SECOND / 10i64.pow(width as u32);
        Some(())
    }

    /// A month or a weekday may be short or in full, whichever the pattern says.
    fn word(&mut self, field: Field, words: &[&str]) -> Option<()> {
        let value = match field {
            Field::Month => self.text.word(&MONTHS).or_else(|| self.text.word(&SHORT_MONTHS)),
            Field::Weekday => self.text.word(&DAYS).or_else(|| self.text.word(&SHORT_DAYS)),
            _ => self.text.word(words),
        };
        self.fields.set(field, value?)
    }

    /// `z` and `Z` both read `+0800`, `GMT+8:00` and a name, which stands for the offset of its season.
    fn any_zone(&mut self) -> Result<Option<Zone>> {
        let rest = self.text.rest;
        if !rest.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Ok(self.text.offset(&MAIL_OFFSET));
        }
        if rest.starts_with("GMT") {
            let zone = self.text.greenwich_offset(false);
            let read = &rest[..rest.len() - self.text.rest.len()];
            return Ok(zone.filter(|_| read == "GMT" || read.contains(':')));
        }
        match zone_names::at_start_of(rest, true).or_else(|| zone_names::at_start_of(rest, false)) {
            Some(named) => {
                self.text.rest = &rest[named.length..];
                Ok(Zone::east(named.offset))
            }
            // No zone has a name of one letter, not even `Z`.
            None if rest.len() == 1 => Ok(None),
            None => Err(refusal(rest, "as a zone")),
        }
    }

    /// A year of two digits falls within the 80 years before now and the 20 after.
    fn with_century(&self, now: i64) -> Option<Fields> {
        if !self.has_short_year {
            return Some(self.fields);
        }
        let today = Date::from_days(day_of(now));
        let first_year = today.year - 80;
        let year = first_year + (self.fields.get(Field::Year)? - first_year).rem_euclid(100);
        let part = |field| self.fields.get(field).unwrap_or(1) as u32;
        let is_too_early = year == first_year && (part(Field::Month), part(Field::Day)) <= (today.month, today.day);
        let mut fields = self.fields;
        fields.set(Field::YearOfEra, if is_too_early { year + 100 } else { year })?;
        Some(fields)
    }
}

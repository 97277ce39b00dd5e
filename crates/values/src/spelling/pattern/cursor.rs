//! The part of a text that is still to be read.

use super::item::OffsetStyle;
use crate::spelling::numbers::count_digits;
use crate::spelling::zone::Zone;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a str,
}

impl Cursor<'_> {
    /// Passes over a word in any letter case, if it comes next.
    pub fn take(&mut self, word: &str) -> bool {
        let found = self.rest.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.map(|(_, after)| self.rest = after).is_some()
    }

    /// Which of some words comes next, counted from 1.
    pub fn word(&mut self, words: &[&str]) -> Option<i32> {
        Some(words.iter().position(|word| self.take(word))? as i32 + 1)
    }

    pub fn digits(&mut self, count: usize) -> Option<i32> {
        let (digits, after) = self.rest.split_at_checked(count).filter(|(digits, _)| count_digits(digits) == count)?;
        self.rest = after;
        digits.parse().ok()
    }

    pub fn offset(&mut self, style: &OffsetStyle) -> Option<Zone> {
        if style.has_z && self.take("Z") {
            return Some(Zone::UTC);
        }
        let sign = self.sign()?;
        let hours = self.digits(2)?;
        Zone::east(sign * (hours * 3600 + self.past_the_hour(style)?))
    }

    /// `GMT`, `GMT+8` or `GMT-07:52:58`. In full, the hours have two digits and the minutes are there.
    pub fn greenwich_offset(&mut self, is_full: bool) -> Option<Zone> {
        self.take("GMT").then_some(())?;
        let Some(sign) = self.sign() else { return Some(Zone::UTC) };
        let hours = self.digits(if is_full { 2 } else { count_digits(self.rest).min(2) })?;
        let style = OffsetStyle { has_z: false, separator: ":", least_parts: 1 + usize::from(is_full), most_parts: 3 };
        Zone::east(sign * (hours * 3600 + self.past_the_hour(&style)?))
    }

    fn sign(&mut self) -> Option<i32> {
        if self.take("-") { Some(-1) } else { self.take("+").then_some(1) }
    }

    /// An offset's minutes and seconds, as seconds.
    fn past_the_hour(&mut self, style: &OffsetStyle) -> Option<i32> {
        let mut seconds = 0;
        for (index, unit) in [(1, 60), (2, 1)].into_iter().take(style.most_parts - 1) {
            let before = self.rest;
            match self.take(style.separator).then(|| self.digits(2)).flatten() {
                Some(part @ 0..60) => seconds += part * unit,
                _ if index < style.least_parts => return None,
                _ => self.rest = before,
            }
        }
        Some(seconds)
    }
}

//! The options `pretty` and `sortKeys`, which lay a text that has been written out anew.

use itertools::Itertools;
use unskew_records::json::tape::{Id, Kind, Tape};

#[derive(Clone, Copy)]
pub struct Layout {
    pub is_pretty: bool,
    pub sorts_keys: bool,
}

impl Layout {
    /// `depth` counts the objects round the value. Arrays do not indent.
    pub fn write(self, tape: &Tape, value: Id, depth: usize, out: &mut String) {
        match tape.kind(value) {
            Kind::Object => self.object(tape, value, depth, out),
            Kind::Array => {
                let space = if self.is_pretty { " " } else { "" };
                out.push('[');
                for (index, element) in tape.elements(value).enumerate() {
                    out.extend([if index > 0 { "," } else { "" }, space]);
                    self.write(tape, element, depth, out);
                }
                out.extend([space, "]"]);
            }
            Kind::Text | Kind::EscapedText => out.extend(["\"", tape.written(value), "\""]),
            _ => out.push_str(tape.written(value)),
        }
    }

    fn object(self, tape: &Tape, object: Id, depth: usize, out: &mut String) {
        let mut members = tape.members(object).collect_vec();
        if members.is_empty() {
            return out.push_str(if self.is_pretty { "{ }" } else { "{}" });
        }
        if self.sorts_keys {
            let units = |key| tape.string(key, &mut String::new()).unwrap_or_default().encode_utf16().collect_vec();
            members.sort_by_cached_key(|(key, _)| units(*key));
        }
        for (index, (key, value)) in members.into_iter().enumerate() {
            out.push(if index > 0 { ',' } else { '{' });
            self.new_line(depth + 1, out);
            self.write(tape, key, depth, out);
            out.push_str(if self.is_pretty { " : " } else { ":" });
            self.write(tape, value, depth + 1, out);
        }
        self.new_line(depth, out);
        out.push('}');
    }

    fn new_line(self, depth: usize, out: &mut String) {
        if self.is_pretty {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        }
    }
}

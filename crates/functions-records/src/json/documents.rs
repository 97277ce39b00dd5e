//! Reads JSON texts one at a time, for the functions that look into them without a schema.

use unskew_records::json::scanner::{Allowances, Scanned, Scanner};
use unskew_records::json::tape::{Id, Kind, Tape};

/// The token of a text's first value. Whatever follows that value is passed over.
pub const ROOT: Id = 0;

pub struct Documents<'a>(Scanner<'a>);

impl<'a> Documents<'a> {
    pub fn new(allowed: Allowances) -> Self {
        Self(Scanner::new("", allowed))
    }

    /// The syntax of the functions that take no options, which is Hive's.
    pub fn lenient() -> Self {
        let standard = Allowances::default();
        Self::new(Allowances { single_quotes: true, control_characters: true, lone_surrogates: true, ..standard })
    }

    /// `None` if the text is empty or broken.
    pub fn read(&mut self, text: &'a str) -> Option<&Tape<'a>> {
        self.0.restart(text);
        let Scanned::Value(root) = self.0.next_value() else { return None };
        let rest = &text[self.0.position()..];
        let runs_on = match self.0.tape.kind(root) {
            Kind::Whole | Kind::Fraction => rest.starts_with(|next| !matches!(next, ' ' | '\t' | '\n' | '\r')),
            Kind::Null | Kind::True | Kind::False => {
                rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
            }
            _ => false,
        };
        (!runs_on).then_some(&self.0.tape)
    }

    pub fn read_only(&mut self, kind: Kind, text: &'a str) -> Option<&Tape<'a>> {
        self.read(text).filter(|tape| tape.kind(ROOT) == kind)
    }
}

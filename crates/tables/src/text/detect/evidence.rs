//! Chooses the type of a column from its cells.

use arrow::datatypes::{DataType, TimeUnit};
use unskew_records::csv::records::Cell;
use unskew_records::numbers::{MAX_PRECISION, Numbers};
use unskew_records::times::instant_type;

use super::cells::{DateOrder, DecimalMark, Kind, Sign, is_dotted_date, is_missing, plain_number};
use super::column::Column;
use super::layout::Quoting;
use super::options::{Choices, Forced};

const POINT: Kind = Kind::Number(DecimalMark::Point);
const COMMA: Kind = Kind::Number(DecimalMark::Comma);

/// What a whole table says of its decimal mark. Unless commas are unlikely, `1.250` is ambiguous.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecimalCommas {
    Seen,
    /// No number shows the mark, and the separator is `;`, which spreadsheets use where the comma is taken.
    Likely,
    Unlikely,
}

/// What the cells of a column have shown so far.
pub struct Evidence {
    pub name: String,
    forced: Option<Forced>,
    /// The kinds that all cells fit.
    candidates: Vec<Kind>,
    /// The numbers, read with each decimal mark.
    numbers: [Numbers; 2],
    example: Option<String>,
    /// A cell with a comma, which in `1,250` may mark decimals or thousands.
    with_comma: Option<String>,
    with_point: Option<String>,
    has_quantities: bool,
    has_doubtful_numbers: bool,
    has_bare_value: bool,
    /// Whether quotes say that the column is text. A value without quotes overrules them.
    is_marked: bool,
    /// Whether a date was seen that is not written with dots, which only those who put the day first do.
    order_matters: bool,
    scratch: String,
}

impl Evidence {
    pub fn new(name: &str, choices: &Choices) -> Self {
        let forced = choices.types.iter().find(|(column, _)| *column == name.to_lowercase()).map(|(_, to)| *to);
        Self {
            name: name.to_owned(),
            forced,
            candidates: allowed_kinds(choices, forced).collect(),
            numbers: Default::default(),
            example: None,
            with_comma: None,
            with_point: None,
            has_quantities: false,
            has_doubtful_numbers: false,
            has_bare_value: false,
            is_marked: false,
            order_matters: false,
            scratch: String::new(),
        }
    }

    pub fn observe(&mut self, cell: Cell, quoting: Quoting, choices: &Choices) {
        let text = cell.text.trim_ascii();
        if self.candidates.is_empty() || is_missing(text) || Some(text) == choices.null.as_deref() {
            return;
        }
        let sign = Sign::of(text);
        let is_code = sign == Sign::Code && self.forced.is_none();
        self.candidates.retain(|kind| match kind {
            Kind::Number(mark) => {
                let number = plain_number(text, *mark, &mut self.scratch).filter(|_| !is_code);
                number.map(|number| self.numbers[*mark as usize].merge(Numbers::of(number))).is_some()
            }
            _ => kind.accepts(text, &mut self.scratch),
        });
        self.has_quantities |= sign == Sign::Quantity;
        self.has_doubtful_numbers |= sign == Sign::Doubtful;
        self.has_bare_value |= !cell.is_quoted;
        self.is_marked |= quoting.marks_as_text(cell);
        self.example.get_or_insert_with(|| text.to_owned());
        if sign == Sign::Neutral {
            return;
        }
        self.order_matters |= !is_dotted_date(text);
        for (mark, example) in [(',', &mut self.with_comma), ('.', &mut self.with_point)] {
            if example.is_none() && text.contains(mark) {
                *example = Some(text.to_owned());
            }
        }
    }

    pub fn mark_as_text(&mut self) {
        self.is_marked = true;
    }

    fn has_values(&self) -> bool {
        self.has_bare_value || (self.example.is_some() && !self.is_marked)
    }

    /// Whether its numbers can only be read with a decimal comma.
    pub fn has_decimal_commas(&self) -> bool {
        self.has_values() && self.with_comma.is_some() && self.candidates.first() == Some(&COMMA)
    }

    /// Whether its numbers can only be read with a decimal point.
    pub fn has_decimal_points(&self) -> bool {
        self.with_point.is_some() && self.candidates.first() == Some(&POINT) && !self.candidates.contains(&COMMA)
    }

    pub fn conclude(&self, choices: &Choices, commas: DecimalCommas) -> (Column, DataType) {
        let found = match self.forced {
            Some(forced) => self.as_forced(forced, choices),
            None => self.as_found(commas == DecimalCommas::Seen || choices.decimal_mark.is_some()),
        };
        let (kind, data_type) = found.unwrap_or((Kind::Text, DataType::Utf8View));
        let column = Column {
            name: self.name.clone(),
            kind,
            is_forced: self.forced.is_some(),
            has_quantities: self.has_quantities,
            ambiguity: self.ambiguity(kind, commas),
            files_may_differ: false,
        };
        (column, data_type)
    }

    fn as_found(&self, points_may_group: bool) -> Option<(Kind, DataType)> {
        let kind = *self.candidates.first().filter(|_| self.has_values())?;
        let data_type = match kind {
            // `192.168.100.200` alone does not show that points group thousands.
            COMMA if !points_may_group => return None,
            Kind::Number(_) if self.has_doubtful_numbers && !self.has_quantities => return None,
            // Numbers with their thousands grouped are measures, and a later one may well have decimals.
            Kind::Number(mark) => match self.numbers[mark as usize].data_type()? {
                DataType::Int64 if self.with_comma.is_some() || self.with_point.is_some() => DataType::Float64,
                other => other,
            },
            _ => data_type(kind),
        };
        Some((kind, data_type))
    }

    fn as_forced(&self, forced: Forced, choices: &Choices) -> Option<(Kind, DataType)> {
        let kind = self.candidates.first().copied().or_else(|| allowed_kinds(choices, self.forced).next())?;
        let data_type = match (kind, forced) {
            (_, Forced::Bigint) => DataType::Int64,
            (Kind::Number(mark), Forced::Decimal) => {
                self.numbers[mark as usize].decimal().unwrap_or(DataType::Decimal128(MAX_PRECISION, 0))
            }
            _ => data_type(kind),
        };
        Some((kind, data_type))
    }

    fn ambiguity(&self, kind: Kind, commas: DecimalCommas) -> Option<String> {
        match kind {
            POINT if self.candidates.contains(&COMMA) => {
                let example = self
                    .with_comma
                    .as_ref()
                    .or(self.with_point.as_ref().filter(|_| commas != DecimalCommas::Unlikely))?;
                let settle = "add ?decimal=, or ?decimal=. to the table's path";
                Some(format!("the mark in `{example}` may stand before decimals or thousands; {settle}"))
            }
            Kind::Date(DateOrder::Dmy) | Kind::Timestamp(DateOrder::Dmy) if self.order_matters => {
                let month_first = [Kind::Date(DateOrder::Mdy), Kind::Timestamp(DateOrder::Mdy)];
                let example =
                    self.example.as_ref().filter(|_| month_first.iter().any(|kind| self.candidates.contains(kind)))?;
                Some(format!("`{example}` may be day or month first; add ?dates=dmy or ?dates=mdy to the table's path"))
            }
            _ => None,
        }
    }
}

fn allowed_kinds(choices: &Choices, forced: Option<Forced>) -> impl Iterator<Item = Kind> {
    let fits_options = |kind: &Kind| match kind {
        Kind::Number(mark) => choices.decimal_mark.is_none_or(|chosen| chosen == *mark),
        Kind::Date(order) | Kind::Timestamp(order) => {
            *order == DateOrder::Ymd || choices.dates.is_none_or(|chosen| chosen == *order)
        }
        _ => true,
    };
    let fits_type = move |kind: &Kind| match forced {
        None => true,
        Some(Forced::String) => false,
        Some(Forced::Bigint | Forced::Double | Forced::Decimal) => matches!(kind, Kind::Number(_)),
        Some(Forced::Boolean) => *kind == Kind::Boolean,
        Some(Forced::Date) => matches!(kind, Kind::Date(_)),
        Some(Forced::Timestamp) => matches!(kind, Kind::Timestamp(_) | Kind::Instant),
    };
    Kind::INFERRED.into_iter().filter(fits_options).filter(fits_type)
}

fn data_type(kind: Kind) -> DataType {
    match kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Number(_) => DataType::Float64,
        Kind::Date(_) => DataType::Date32,
        Kind::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::Instant => instant_type(),
        Kind::Text => DataType::Utf8View,
    }
}

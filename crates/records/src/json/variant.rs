//! A JSON value as a variant.

use std::borrow::Cow;

use itertools::Itertools;
use unskew_values::variant::Tree;

use super::tape::{Id, Kind, Tape, non_finite};

/// `None` if an object has a key twice.
#[recursive::recursive]
pub fn tree<'a>(tape: &Tape<'a>, id: Id) -> Option<Tree<'a>> {
    let written = tape.written(id);
    Some(match tape.kind(id) {
        Kind::Null => Tree::NULL,
        Kind::True => Tree::Whole(true.into()),
        Kind::False => Tree::Whole(false.into()),
        Kind::Whole if let Ok(number) = written.parse() => Tree::whole_number(number),
        Kind::Whole | Kind::Fraction => {
            decimal(written).or_else(|| Some(Tree::Whole(written.parse::<f64>().ok()?.into())))?
        }
        Kind::NonFinite => Tree::Whole(f64::from(non_finite(written)?).into()),
        Kind::Text => Tree::Whole(written.into()),
        Kind::EscapedText => Tree::Text(text(tape, id)?.into_owned()),
        Kind::Array => Tree::Array(tape.elements(id).map(|element| tree(tape, element)).collect::<Option<_>>()?),
        Kind::Object => {
            let members = tape.members(id).map(|(key, value)| Some((text(tape, key)?, tree(tape, value)?)));
            let members: Vec<_> = members.collect::<Option<_>>()?;
            members.iter().map(|(key, _)| key).all_unique().then_some(())?;
            Tree::Object(members)
        }
    })
}

fn text<'a>(tape: &Tape<'a>, id: Id) -> Option<Cow<'a, str>> {
    match tape.kind(id) {
        Kind::Text => Some(tape.written(id).into()),
        _ => Some(tape.string(id, &mut String::new())?.to_owned().into()),
    }
}

/// A number with an exponent is a double.
fn decimal(written: &str) -> Option<Tree<'static>> {
    let (whole, fraction) = written.split_once('.').unwrap_or((written, ""));
    Tree::decimal([whole, fraction].concat().parse().ok()?, fraction.len().try_into().ok()?)
}

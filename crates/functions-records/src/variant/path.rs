//! A place within a variant: `$.items[0]['unit price']`.

use unskew_values::variant::Variant;

#[derive(Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

pub const SYNTAX: &str = "a path is `$`, followed by steps such as `.name`, `['name']` and `[0]`";

pub fn parse(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = first_step(rest)?;
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn first_step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest));
    }
    let text = text.strip_prefix('[')?;
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let (key, rest) = text[1..].split_once(quote)?;
        return Some((Step::Key(key.to_owned()), rest.strip_prefix(']')?));
    }
    let (digits, rest) = text.split_once(']')?;
    let index: i32 = digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())??;
    Some((Step::Index(index as usize), rest))
}

pub fn follow<'a>(root: Variant<'a, 'a>, steps: &[Step]) -> Option<Variant<'a, 'a>> {
    steps.iter().try_fold(root, |value, step| match (value, step) {
        (Variant::Object(object), Step::Key(key)) => object.get(key),
        (Variant::List(list), Step::Index(index)) => list.get(*index),
        _ => None,
    })
}

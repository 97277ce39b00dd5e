//! The name that `col` takes, which is not SQL: only a dot and a backtick mean anything in it.

use unskew_plan::{Result, fail};

use crate::conditions::INVALID_ATTRIBUTE_NAME_SYNTAX;

/// ``first name.`a.b` `` has the parts `first name` and `a.b`.
pub fn name_parts(name: &str) -> Result<Vec<String>> {
    let mut parts = Vec::new();
    let mut rest = name;
    while let Some((part, after)) = first_part(rest).filter(|_| !rest.is_empty() || name.is_empty()) {
        parts.push(part);
        match after.strip_prefix('.') {
            Some(after) => rest = after,
            None if after.is_empty() => return Ok(parts),
            None => break,
        }
    }
    fail!(INVALID_ATTRIBUTE_NAME_SYNTAX, "the name {name} has an empty part, or backticks round less than a whole part")
}

pub fn column(name: &str) -> Result<unskew_plan::Expr> {
    Ok(unskew_plan::ExprKind::Name { parts: name_parts(name)?, origin: None }.into())
}

fn first_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('`') else {
        let (part, after) = text.split_at(text.find(['.', '`']).unwrap_or(text.len()));
        return (!text.starts_with('.')).then(|| (part.to_owned(), after));
    };
    let mut part = String::new();
    loop {
        let (piece, after) = rest.split_once('`')?;
        part += piece;
        let Some(after) = after.strip_prefix('`') else { return Some((part, after)) };
        part.push('`');
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_divide_and_backticks_protect() {
        assert_eq!(name_parts("first name.`a.b`.`c``d`").unwrap(), ["first name", "a.b", "c`d"]);
        assert_eq!(name_parts("").unwrap(), [""]);
    }

    #[test]
    fn a_malformed_name_is_refused() {
        for name in [".a", "a.", "a..b", "`a", "a`b`", "`a`b"] {
            assert!(name_parts(name).unwrap_err().is(&INVALID_ATTRIBUTE_NAME_SYNTAX), "{name}");
        }
    }
}

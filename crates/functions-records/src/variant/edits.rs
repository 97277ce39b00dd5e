//! Functions that give a changed copy of a variant.

use std::sync::Arc;

use arrow::array::ArrayRef;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, param};
use unskew_plan::{CastMode, Result, Type, fail};
use unskew_values::variant::{self, Tree};

use super::path::{self, Step};
use super::variant;
use crate::conditions::{INVALID_VARIANT_PATH, VARIANT_DUPLICATE_KEY, VARIANT_PATH_TYPE_MISMATCH, VARIANT_SIZE_LIMIT};

/// The most NULLs with which an array is filled up to an index.
const MAX_PADDING: usize = 1 << 20;
/// As deep as JSON may nest.
const MAX_STEPS: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    Insert,
    Set,
    /// Sets only what exists.
    Replace,
    Append,
}

pub fn functions() -> Vec<Function> {
    let setter = |function: Function| {
        let creates = param("create_if_missing", Type::Boolean).constant().or(true);
        let parameters = [&function.parameters[..], &[creates]].concat();
        function.takes(parameters)
    };
    vec![
        editor("variant_insert", "A variant with a new member or element at a path.")
            .kernel(|inputs| edit(inputs, Edit::Insert, true)),
        editor("try_variant_insert", "As `variant_insert`, and NULL where the path does not fit.")
            .nulls(Nulls::Always)
            .kernel(|inputs| edit(inputs, Edit::Insert, false)),
        setter(editor("variant_set", "A variant with another value at a path."))
            .kernel(|inputs| edit(inputs, setting(inputs)?, true)),
        setter(editor("try_variant_set", "As `variant_set`, and NULL where the path does not fit."))
            .nulls(Nulls::Always)
            .kernel(|inputs| edit(inputs, setting(inputs)?, false)),
        editor("variant_array_append", "A variant with one more element in the array at a path.")
            .kernel(|inputs| edit(inputs, Edit::Append, true)),
        editor("try_variant_array_append", "As `variant_array_append`, and NULL where the path does not fit.")
            .nulls(Nulls::Always)
            .kernel(|inputs| edit(inputs, Edit::Append, false)),
        Function::scalar("variant_delete", "A variant without the values at some paths.")
            .takes([variant(), param("path", Type::String), param("paths", Type::String).repeated()])
            .kernel(delete),
        Function::scalar("variant_strip_nulls", "A variant without the members and elements that are `null`.")
            .takes([variant(), param("include_arrays", Type::Boolean).or(true)])
            .kernel(|inputs| {
                let includes_arrays = inputs.values::<bool>(1)?;
                each_tree(
                    inputs,
                    |row, tree| Ok(includes_arrays.get(row).map(|all| strip_nulls(tree, all)).is_some()),
                    &inputs.array(0)?,
                )
            }),
    ]
}

fn editor(name: &'static str, summary: &'static str) -> Function {
    let build = |call: &mut Call| -> Result<Expr> {
        call.arguments[2] = call.cast_in(CastMode::Ansi, call.argument(2), &Type::Variant)?;
        call.run(Type::Variant)
    };
    Function::scalar(name, summary)
        .takes([variant(), param("path", Type::String), param("value", Accepts::Any)])
        .build(build)
}

fn setting(inputs: &Inputs) -> Result<Edit> {
    Ok(if inputs.values::<bool>(3)?.get(0) == Some(false) { Edit::Replace } else { Edit::Set })
}

/// `change` says whether the row has a result.
fn each_tree<'a>(
    inputs: &Inputs,
    mut change: impl FnMut(usize, &mut Tree<'a>) -> Result<bool>,
    variants: &'a ArrayRef,
) -> Result<ArrayRef> {
    variant::column((0..inputs.rows()).map(|row| {
        let Some(mut tree) = variant::at(variants, row)?.map(Tree::Whole) else { return Ok(None) };
        Ok(change(row, &mut tree)?.then_some(tree))
    }))
}

fn steps_of(inputs: &Inputs, text: &str, may_be_root: bool) -> Result<Arc<Vec<Step>>> {
    inputs.prepared(text, || match path::parse(text) {
        Some(steps) if (may_be_root || !steps.is_empty()) && steps.len() <= MAX_STEPS => Ok(steps),
        _ => fail!(INVALID_VARIANT_PATH, "`{text}` is no place to change; {}", path::SYNTAX),
    })
}

fn edit(inputs: &Inputs, edit: Edit, must_fit: bool) -> Result<ArrayRef> {
    let variants = inputs.array(0)?;
    let paths = inputs.values::<&str>(1)?;
    let values = inputs.array(2)?;
    let change = |row, tree: &mut _| {
        let (Some(text), Some(value)) = (paths.get(row), variant::at(&values, row)?) else { return Ok(false) };
        match edit.apply(tree, &steps_of(inputs, text, edit == Edit::Append)?, Tree::Whole(value)) {
            Err(error) if must_fit || error.is(&VARIANT_SIZE_LIMIT) => {
                Err(error.reworded(|cause| format!("`{text}` {cause}")))
            }
            outcome => Ok(outcome.is_ok()),
        }
    };
    each_tree(inputs, change, &variants)
}

impl Edit {
    #[recursive::recursive]
    fn apply<'a>(self, tree: &mut Tree<'a>, steps: &[Step], value: Tree<'a>) -> Result<()> {
        let creates = matches!(self, Edit::Insert | Edit::Set);
        match (tree.open(), steps) {
            (Tree::Array(elements), []) if self == Edit::Append => elements.push(value),
            (tree, []) if self != Edit::Append => *tree = value,
            (Tree::Object(members), [Step::Key(key), rest @ ..]) => {
                match members.iter_mut().find(|(own, _)| own == key) {
                    Some(_) if self == Edit::Insert && rest.is_empty() => {
                        return fail!(VARIANT_DUPLICATE_KEY, "is a key that the variant has already");
                    }
                    Some((_, member)) => self.apply(member, rest, value)?,
                    None if creates => members.push((key.clone().into(), enclosed(value, rest)?)),
                    None => {}
                }
            }
            (Tree::Array(elements), [Step::Index(index), rest @ ..]) => match elements.get_mut(*index) {
                Some(_) if self == Edit::Insert && rest.is_empty() => elements.insert(*index, value),
                Some(element) => self.apply(element, rest, value)?,
                None if creates => put_beyond(elements, *index, enclosed(value, rest)?)?,
                None => {}
            },
            _ => return fail!(VARIANT_PATH_TYPE_MISMATCH, "leads through a value of another kind"),
        }
        Ok(())
    }
}

/// The objects and arrays that lead to a value.
fn enclosed<'a>(value: Tree<'a>, steps: &[Step]) -> Result<Tree<'a>> {
    steps.iter().rev().try_fold(value, |inner, step| match step {
        Step::Key(key) => Ok(Tree::Object(vec![(key.clone().into(), inner)])),
        Step::Index(index) => {
            let mut elements = Vec::new();
            put_beyond(&mut elements, *index, inner)?;
            Ok(Tree::Array(elements))
        }
    })
}

fn put_beyond<'a>(elements: &mut Vec<Tree<'a>>, index: usize, value: Tree<'a>) -> Result<()> {
    if index - elements.len() > MAX_PADDING {
        return fail!(VARIANT_SIZE_LIMIT, "lies more than {MAX_PADDING} elements beyond the end of its array");
    }
    elements.resize(index, Tree::NULL);
    elements.push(value);
    Ok(())
}

fn delete(inputs: &Inputs) -> Result<ArrayRef> {
    let paths = (1..inputs.arity()).map(|index| inputs.values::<&str>(index)).collect::<Result<Vec<_>>>()?;
    let change = |row, tree: &mut Tree| {
        for text in paths.iter().filter_map(|paths| paths.get(row)) {
            remove(tree, &steps_of(inputs, text, false)?);
        }
        Ok(true)
    };
    each_tree(inputs, change, &inputs.array(0)?)
}

#[recursive::recursive]
fn remove(tree: &mut Tree, steps: &[Step]) {
    match (tree.open(), steps) {
        (Tree::Object(members), [Step::Key(key)]) => members.retain(|(own, _)| own != key),
        (Tree::Array(elements), [Step::Index(index)]) if *index < elements.len() => drop(elements.remove(*index)),
        (Tree::Object(members), [Step::Key(key), rest @ ..]) => {
            if let Some((_, member)) = members.iter_mut().find(|(own, _)| own == key) {
                remove(member, rest);
            }
        }
        (Tree::Array(elements), [Step::Index(index), rest @ ..]) if *index < elements.len() => {
            remove(&mut elements[*index], rest);
        }
        _ => {}
    }
}

#[recursive::recursive]
fn strip_nulls(tree: &mut Tree, includes_arrays: bool) {
    match tree.open() {
        Tree::Object(members) => {
            members.retain(|(_, member)| !member.is_null());
            members.iter_mut().for_each(|(_, member)| strip_nulls(member, includes_arrays));
        }
        Tree::Array(elements) => {
            elements.retain(|element| !includes_arrays || !element.is_null());
            elements.iter_mut().for_each(|element| strip_nulls(element, includes_arrays));
        }
        _ => {}
    }
}

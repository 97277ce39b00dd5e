//! XPath 1.0 on XML text.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringViewBuilder};
use sxd_xpath::nodeset::Node;
use sxd_xpath::{Context, Factory, Value};
use unskew_functions::{Function, Inputs, Nulls, Outcome, param};
use unskew_plan::{Class, Condition, Result, Type, fail};
use unskew_records::malformed::excerpt;

const INVALID: Condition = Condition::unnamed(Class::Runtime);

/// The library walks a document by recursion, and its time grows with the square of the depth.
const MAX_DEPTH: usize = 500;

pub fn functions() -> Vec<Function> {
    vec![
        function("xpath", Type::array(Type::String, true), "The texts of the nodes at a path in XML.").kernel(texts),
        function("xpath_string", Type::String, "The text of the first node at a path in XML.")
            .kernel(|inputs| converted(inputs, |found| found.string())),
        function("xpath_boolean", Type::Boolean, "Whether a path in XML leads to a node, or is true.")
            .kernel(|inputs| converted(inputs, |found| found.boolean())),
        function("xpath_short", Type::SmallInt, "The number at a path in XML, or 0.")
            .kernel(|inputs| converted(inputs, |found| found.number() as i32 as i16)),
        function("xpath_int", Type::Int, "The number at a path in XML, or 0.")
            .kernel(|inputs| converted(inputs, |found| found.number() as i32)),
        function("xpath_long", Type::BigInt, "The number at a path in XML, or 0.")
            .kernel(|inputs| converted(inputs, |found| found.number() as i64)),
        function("xpath_float", Type::Float, "The number at a path in XML, or NaN.")
            .kernel(|inputs| converted(inputs, |found| found.number() as f32)),
        function("xpath_double", Type::Double, "The number at a path in XML, or NaN.")
            .aliases(["xpath_number"])
            .kernel(|inputs| converted(inputs, |found| found.number())),
    ]
}

fn function(name: &'static str, result: Type, summary: &'static str) -> Function {
    let parameters = [param("xml", Type::String), param("xpath", Type::String).constant()];
    Function::scalar(name, summary).takes(parameters).returns(result).nulls(Nulls::Always)
}

fn converted<O: Outcome>(inputs: &Inputs, convert: fn(Value) -> O) -> Result<ArrayRef> {
    let mut results = evaluate(inputs, |found| Ok(convert(found)))?.into_iter();
    inputs.each_row(|_| results.next().flatten())
}

fn texts(inputs: &Inputs) -> Result<ArrayRef> {
    // As in the DOM, an element has no text of its own.
    let text = |node: Node| (!matches!(node, Node::Element(_) | Node::Root(_))).then(|| node.string_value());
    let results = evaluate(inputs, |found| match found {
        Value::Nodeset(nodes) => Ok(nodes.document_order().into_iter().map(text).collect::<Vec<_>>()),
        _ => fail!(INVALID, "the path of `xpath` must give nodes"),
    })?;
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    lists.extend(results);
    Ok(Arc::new(lists.finish()))
}

/// An empty text or path gives NULL.
fn evaluate<T>(inputs: &Inputs, take: impl Fn(Value) -> Result<T>) -> Result<Vec<Option<T>>> {
    let documents = inputs.values::<&str>(0)?;
    let written = inputs.values::<&str>(1)?.get(0).unwrap_or_default();
    let path =
        Factory::new().build(written).map_err(|error| INVALID.error(format!("`{written}` is no XPath: {error}")))?;
    let context = Context::new();
    let of_row = |row| {
        let (Some(path), Some(text)) = (&path, documents.get(row).filter(|text| !text.is_empty())) else {
            return Ok(None);
        };
        let broken = |error| INVALID.error(format!("`{}` is no XML: {error}", excerpt(text)));
        let package = sxd_document::parser::parse(text).map_err(broken)?;
        let root = package.as_document().root();
        normalize(root.into())?;
        take(path.evaluate(&context, root)?).map(Some)
    };
    (0..inputs.rows()).map(of_row).collect()
}

/// Spark matches an element by its name alone, and an entity does not part a text in two.
fn normalize(root: Node) -> Result<()> {
    let mut level = vec![root];
    for _ in 0..MAX_DEPTH {
        for element in level.iter().filter_map(|node| node.element()) {
            element.set_name(element.name().local_part());
            for run in element.children().chunk_by(|a, b| a.text().is_some() && b.text().is_some()) {
                let texts: Vec<_> = run.iter().filter_map(|child| child.text()).collect();
                if let [first, rest @ ..] = &texts[..] {
                    first.set_text(&texts.iter().map(|text| text.text()).collect::<String>());
                    rest.iter().for_each(|text| text.remove_from_parent());
                }
            }
        }
        level = level.iter().flat_map(Node::children).collect();
        if level.is_empty() {
            return Ok(());
        }
    }
    fail!(INVALID, "an XML text is nested deeper than the limit of {MAX_DEPTH}")
}

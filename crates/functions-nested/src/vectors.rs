//! Arrays of floats as vectors. They are computed in doubles, and a NULL element gives NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Builder, ListBuilder};
use arrow::datatypes::Float32Type;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, param};
use unskew_plan::{Literal, Result, Type, fail};

use crate::conditions::{INVALID_VECTOR_NORM_DEGREE, VECTOR_DIMENSION_MISMATCH};
use crate::lists::Lists;

pub fn functions() -> Vec<Function> {
    let of_two = |name, summary| {
        Function::scalar(name, summary)
            .takes([param("array1", Accepts::Any), param("array2", Accepts::Any)])
            .nulls(Nulls::Always)
            .build(|call| build(call, 2, Type::Float))
    };
    let of_one = |name, summary| {
        Function::scalar(name, summary)
            .takes([param("vector", Accepts::Any), param("degree", Type::Float).exactly().or(Literal::Float(2.0))])
            .nulls(Nulls::Always)
    };
    vec![
        of_two("vector_inner_product", "The dot product of two arrays of floats.")
            .kernel(|inputs| each_pair(inputs, |a, b| Some(dot(a, b)))),
        of_two("vector_l2_distance", "The Euclidean distance between two arrays of floats.")
            .kernel(|inputs| each_pair(inputs, |a, b| Some(sum(a, b, |a, b| (a - b) * (a - b)).sqrt()))),
        of_two("vector_cosine_similarity", "The cosine of the angle between two arrays of floats.")
            .kernel(|inputs| each_pair(inputs, cosine)),
        of_one("vector_norm", "The norm of degree 1, 2 or infinity of an array of floats.")
            .build(|call| build(call, 1, Type::Float))
            .kernel(norms),
        of_one("vector_normalize", "An array of floats divided by its norm.")
            .build(|call| build(call, 1, Type::array(Type::Float, true)))
            .kernel(normalize),
    ]
}

fn build(call: &Call, vectors: usize, result: Type) -> Result<Expr> {
    match (0..vectors).find(|index| !call.type_of(*index).is_same(&Type::array(Type::Float, true))) {
        Some(index) => Err(call.wrong_type(index, &"ARRAY<FLOAT>")),
        None => call.run(result),
    }
}

struct Vectors(Lists);

impl Vectors {
    /// A row's length, and its elements unless one of them is NULL.
    fn get(&self, row: usize) -> Option<(usize, Option<&[f32]>)> {
        let range = self.0.get(row)?;
        let items = self.0.items.as_primitive::<Float32Type>();
        let is_whole = items.null_count() == 0 || range.clone().all(|item| items.is_valid(item));
        Some((range.len(), is_whole.then(|| &items.values()[range])))
    }
}

fn each_pair(inputs: &Inputs, measure: impl Fn(&[f32], &[f32]) -> Option<f64>) -> Result<ArrayRef> {
    let firsts = Vectors(Lists::of(inputs, 0)?);
    let seconds = Vectors(Lists::of(inputs, 1)?);
    inputs.each_row(|row| {
        let (length, first) = firsts.get(row)?;
        let (other_length, second) = seconds.get(row)?;
        if length != other_length {
            return Some(fail!(
                VECTOR_DIMENSION_MISMATCH,
                "one vector has {length} elements, and the other {other_length}"
            ));
        }
        Some(Ok(measure(first?, second?)? as f32))
    })
}

/// Spark adds eight terms together before it adds them to the total, which shows in the last digits.
fn sum(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let onto = |start: f64, a: &[f32], b: &[f32]| {
        a.iter().zip(b).fold(start, |total, (a, b)| total + term((*a).into(), (*b).into()))
    };
    let (a_blocks, a_rest) = a.as_chunks::<8>();
    let (b_blocks, b_rest) = b.as_chunks::<8>();
    let of_blocks = a_blocks.iter().zip(b_blocks).fold(0.0, |total, (a, b)| total + onto(0.0, a, b));
    onto(of_blocks, a_rest, b_rest)
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    sum(a, b, |a, b| a * b)
}

fn cosine(a: &[f32], b: &[f32]) -> Option<f64> {
    let scale = (dot(a, a) * dot(b, b)).sqrt();
    (scale != 0.0).then(|| dot(a, b) / scale)
}

fn norm(vector: &[f32], degree: f32) -> Result<f64> {
    match degree {
        1.0 => Ok(sum(vector, vector, |element, _| element.abs())),
        2.0 => Ok(dot(vector, vector).sqrt()),
        f32::INFINITY => Ok(vector.iter().map(|element| element.abs()).max_by(f32::total_cmp).unwrap_or(0.0).into()),
        _ => fail!(INVALID_VECTOR_NORM_DEGREE, "the degree of a norm is 1, 2 or infinity, not {degree}"),
    }
}

fn norms(inputs: &Inputs) -> Result<ArrayRef> {
    let vectors = Vectors(Lists::of(inputs, 0)?);
    let degrees = inputs.values::<f32>(1)?;
    inputs.each_row(|row| Some(norm(vectors.get(row)?.1?, degrees.get(row)?).map(|norm| norm as f32)))
}

fn normalize(inputs: &Inputs) -> Result<ArrayRef> {
    let vectors = Vectors(Lists::of(inputs, 0)?);
    let degrees = inputs.values::<f32>(1)?;
    let mut results = ListBuilder::new(Float32Builder::new());
    for row in 0..inputs.rows() {
        let Some(((_, Some(vector)), degree)) = vectors.get(row).zip(degrees.get(row)) else {
            results.append_null();
            continue;
        };
        let norm = norm(vector, degree)?;
        let scaled = vector.iter().map(|element| Some((f64::from(*element) / norm) as f32));
        results.append_option((norm != 0.0 || vector.is_empty()).then_some(scaled));
    }
    Ok(Arc::new(results.finish()))
}

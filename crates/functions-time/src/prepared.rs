//! An argument that is costly to interpret, such as a pattern or a zone's name. It is seldom anything but a constant.

use std::sync::Arc;

use unskew_functions::{Inputs, Values};
use unskew_plan::Result;

pub struct Prepared<'a, T, F> {
    inputs: &'a Inputs<'a>,
    texts: Values<'a, &'a str>,
    prepare: F,
    last: Option<(&'a str, Arc<T>)>,
}

impl<'a, T: Send + Sync + 'static, F: Fn(&str) -> Result<T>> Prepared<'a, T, F> {
    pub fn new(inputs: &'a Inputs<'a>, index: usize, prepare: F) -> Result<Self> {
        Ok(Self { inputs, texts: inputs.values(index)?, prepare, last: None })
    }

    /// `None` where the argument is NULL.
    #[inline]
    pub fn get(&mut self, row: usize) -> Result<Option<&T>> {
        let Some(text) = self.texts.get(row) else { return Ok(None) };
        if self.last.as_ref().is_none_or(|(last, _)| !std::ptr::eq(*last, text) && *last != text) {
            self.last = Some((text, self.inputs.prepared(text, || (self.prepare)(text))?));
        }
        Ok(self.last.as_ref().map(|(_, prepared)| prepared.as_ref()))
    }
}

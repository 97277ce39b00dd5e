//! The options of a read or a write. Each part takes those that it obeys, and what is left at the end is refused.

use std::collections::BTreeMap;

use datafusion_common::{Result, not_impl_err, plan_err};

/// Names match in any letter case, as in Spark.
#[derive(Clone, Debug, Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_lowercase(), value.into());
    }

    /// For an option that several parts obey, and the last of them takes.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(&name.to_lowercase())
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        let Some(value) = self.take(name) else { return Ok(None) };
        match value.trim().to_lowercase().parse() {
            Ok(flag) => Ok(Some(flag)),
            Err(_) => plan_err!("the option {name} is true or false, not `{value}`"),
        }
    }

    /// Takes the options whose names begin with `prefix`, and gives the rest of each name in lower case.
    pub fn take_prefixed(&mut self, prefix: &str) -> Vec<(String, String)> {
        let taken = self.0.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }

    /// Takes options that cannot change a result.
    pub fn pass_over(&mut self, names: &[&str]) {
        for name in names {
            self.take(name);
        }
    }

    pub fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => not_impl_err!("the option {name}"),
            None => Ok(()),
        }
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.as_ref().to_lowercase(), value.into())).collect())
    }
}

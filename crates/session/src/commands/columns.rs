//! A column's comment and default, which its metadata holds under Spark's keys, and the checks on a list of columns.

use itertools::Itertools;
use serde_json::{Map, Value};
use unskew_functions::{Builder, Expr, nearest};
use unskew_plan::command::ColumnDefinition;
use unskew_plan::{CastMode, Error, Field, Result, Semantics, StoreAssignment, fail};

use crate::catalog::conditions::{
    COLUMN_ALREADY_EXISTS, DATA_TYPE, NOT_CONSTANT, UNRESOLVED_EXPRESSION, WITH_SUGGESTION,
};
use crate::session::Session;

pub const COMMENT: &str = "comment";
pub const DEFAULT: &str = "CURRENT_DEFAULT";

pub fn note(column: &Field, key: &str) -> Option<String> {
    notes(column).get(key)?.as_str().map(str::to_owned)
}

pub fn set_note(column: &mut Field, key: &str, value: Option<String>) {
    let mut notes = notes(column);
    match value {
        Some(value) => notes.insert(key.to_owned(), value.into()),
        None => notes.remove(key),
    };
    column.metadata = (!notes.is_empty()).then(|| Value::Object(notes).to_string().into());
}

fn notes(column: &Field) -> Map<String, Value> {
    column.metadata.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Files do not tell names apart by their letter case, whatever the session does.
pub fn check_distinct<'n>(names: impl IntoIterator<Item = &'n String>) -> Result<()> {
    match names.into_iter().duplicates_by(|name| name.to_lowercase()).next() {
        Some(name) => fail!(COLUMN_ALREADY_EXISTS, "there are two columns named `{name}`"),
        None => Ok(()),
    }
}

pub fn position_of(columns: &[Field], name: &str, semantics: &Semantics) -> Option<usize> {
    columns.iter().position(|column| semantics.same_name(&column.name, name))
}

pub fn unresolved(columns: &[Field], name: &str) -> Error {
    let likely = nearest(name, columns.iter().map(|column| &column.name));
    WITH_SUGGESTION.error(format!("there is no column `{name}`; did you mean `{}`?", likely.iter().format("`, `")))
}

impl Session {
    pub(crate) fn builder(&self) -> Result<Builder<'_>> {
        Ok(Builder { registry: &self.registry, semantics: self.semantics()?.into(), position: None })
    }

    /// As in Spark, a column of files may hold NULL whatever it is declared as.
    pub(crate) async fn declared_column(&self, definition: ColumnDefinition) -> Result<Field> {
        let mut column = definition.field.as_nullable();
        set_note(&mut column, COMMENT, definition.comment);
        set_note(&mut column, DEFAULT, definition.default);
        self.default_of(&column).await?;
        Ok(column)
    }

    /// What a column is given where an `INSERT` has nothing for it.
    pub(crate) async fn default_of(&self, column: &Field) -> Result<Expr> {
        let Some(text) = note(column, DEFAULT) else { return Expr::null(&column.data_type.without_lengths()) };
        let about = |cause: &str| format!("the default {text} of `{}` {cause}", column.name);
        let written = unskew_sql::parse_expression(&text, &self.semantics()?)?;
        let value = self
            .bind_value(&written)
            .await
            .map_err(|error| UNRESOLVED_EXPRESSION.error(about(&format!("is wrong: {}", error.message()))))?;
        if !value.is_constant() {
            return Err(NOT_CONSTANT.error(about("is not a constant")));
        }
        let semantics = Semantics { store_assignment: StoreAssignment::Ansi, ..self.semantics()? };
        let builder = Builder { semantics: semantics.into(), ..self.builder()? };
        let to = column.data_type.without_lengths();
        // A literal is converted if it can be, as '1' can to an integer.
        let value = if value.as_literal().is_some() { builder.cast_in(CastMode::Ansi, value, &to) } else { Ok(value) };
        let stored = value.and_then(|value| builder.assign(value, column, false)?.evaluate());
        let stored =
            stored.map_err(|error| DATA_TYPE.error(about(&format!("does not suit it: {}", error.message()))))?;
        Ok(Expr::scalar(stored, to))
    }
}

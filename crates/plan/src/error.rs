//! An error as a value, with what Spark's clients look at: the condition, the SQL state and the position.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::position::Position;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exception that Spark throws, which decides the one that PySpark raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Parse,
    Analysis,
    Arithmetic,
    NumberFormat,
    DateTime,
    ArrayIndexOutOfBounds,
    IllegalArgument,
    NoSuchElement,
    UnsupportedOperation,
    Runtime,
    Upgrade,
    /// Its message is a traceback.
    Python,
    /// A plain `SparkException`.
    Spark,
}

/// A kind of error, under Spark's name for it. Each crate declares those that it raises with [`conditions!`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// Such as `DATATYPE_MISMATCH.DATA_DIFF_TYPES`. It is empty where Spark has no name for the error.
    pub name: Cow<'static, str>,
    pub sql_state: Cow<'static, str>,
    pub class: Class,
}

impl Condition {
    pub const fn new(name: &'static str, sql_state: &'static str, class: Class) -> Self {
        Self { name: Cow::Borrowed(name), sql_state: Cow::Borrowed(sql_state), class }
    }

    /// For an error that Spark raises without a name.
    pub const fn unnamed(class: Class) -> Self {
        Self::new("", "", class)
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error(Box::new(Details { condition: self, message: message.into(), position: None }))
    }
}

/// Declares a constant for each condition. One with a sub-class is named after that.
///
/// ```
/// unskew_plan::conditions! {
///     DIVIDE_BY_ZERO "22012" Arithmetic;
///     DATATYPE_MISMATCH.DATA_DIFF_TYPES "42K09" Analysis;
/// }
/// assert_eq!(DATA_DIFF_TYPES.name, "DATATYPE_MISMATCH.DATA_DIFF_TYPES");
/// ```
#[macro_export]
macro_rules! conditions {
    ($($name:ident $(. $part:ident)? $state:literal $class:ident;)*) => {
        $($crate::conditions!(@one $name $(. $part)? $state $class);)*
    };
    (@one $name:ident $state:literal $class:ident) => {
        pub const $name: $crate::Condition = $crate::Condition::new(stringify!($name), $state, $crate::Class::$class);
    };
    (@one $name:ident . $part:ident $state:literal $class:ident) => {
        pub const $part: $crate::Condition =
            $crate::Condition::new(concat!(stringify!($name), ".", stringify!($part)), $state, $crate::Class::$class);
    };
}

/// An `Err` of a condition, with a formatted message.
#[macro_export]
macro_rules! fail {
    ($condition:expr, $($message:tt)+) => { Err($condition.error(format!($($message)+))) };
}

conditions! {
    // Spark can do this, and we cannot.
    UNSUPPORTED_FEATURE "0A000" Analysis;
    UNSUPPORTED_FEATURE.TIME_TRAVEL "0A000" Analysis;
    INTERNAL_ERROR "XX000" Spark;
}

/// Any library's error converts to this one with `?`. To pass through a library, it travels as a [`Raised`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    condition: Condition,
    message: String,
    position: Option<Position>,
}

impl Error {
    /// A broken invariant of ours, which no input should cause.
    pub fn internal(message: impl Into<String>) -> Self {
        INTERNAL_ERROR.error(message)
    }

    pub fn condition(&self) -> &Condition {
        &self.0.condition
    }

    pub fn is(&self, condition: &Condition) -> bool {
        self.0.condition == *condition
    }

    /// The cause alone, without the condition and the position.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn position(&self) -> Option<&Position> {
        self.0.position.as_ref()
    }

    /// Gives the error a position, unless it has a more exact one already.
    pub fn at(mut self, position: &Option<Position>) -> Self {
        if self.0.position.is_none() {
            self.0.position.clone_from(position);
        }
        self
    }

    /// Replaces a position in a text that the user is not looking at, such as a view's.
    pub fn moved_to(mut self, position: &Option<Position>) -> Self {
        self.0.position.clone_from(position);
        self
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self
    }

    pub fn raised(self) -> Box<dyn std::error::Error + Send + Sync> {
        Box::new(Raised(self))
    }

    /// The error of ours that a library's error was caused by.
    pub fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        causes.find_map(|cause| cause.downcast_ref::<Raised>()).map(|raised| raised.0.clone())
    }
}

/// As in Spark: `[DIVIDE_BY_ZERO] division by zero. SQLSTATE: 22012; line 1 pos 7`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Details { condition, message, position } = &*self.0;
        if condition.name.is_empty() {
            f.write_str(message)?;
        } else {
            let stop = if message.ends_with(['.', '?']) { "" } else { "." };
            write!(f, "[{}] {message}{stop} SQLSTATE: {}", condition.name, condition.sql_state)?;
        }
        match position {
            Some(position) => write!(f, "; {position}"),
            None => Ok(()),
        }
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self::within(&error).unwrap_or_else(|| Condition::unnamed(Class::Spark).error(error.to_string()))
    }
}

/// An [`Error`] as the cause of a library's error.
#[derive(Debug)]
pub struct Raised(pub Error);

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Raised {}

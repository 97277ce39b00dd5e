//! The state of salting one script. The other files each add the steps for one kind of operator.

use std::collections::HashMap;

use unskew_plan::Type;
use unskew_session::Session;

use super::notes::Note;
use super::stand_ins::StandIns;

pub struct Salter<'a> {
    pub(super) session: &'a mut Session,
    /// The common table expressions in scope, masked but not salted.
    pub(super) ctes: Vec<String>,
    /// Whether some of them may read themselves.
    pub(super) is_recursive: bool,
    pub(super) stand_ins: StandIns,
    /// The words of the statement. A salt prefers the columns among them, which Spark reads anyway.
    pub(super) words: Vec<String>,
    pub(super) notes: Vec<Note>,
    pub(super) names_made: usize,
    /// Whether the script has had something that our engine cannot run.
    pub(super) needs_masks: bool,
    /// The type that each probe of the statement gave, by its SQL.
    pub(super) trials: HashMap<String, Option<Type>>,
    /// What makes a measurement less than sure. These become notes once there has been one.
    pub(super) doubts: Vec<Note>,
    pub(super) has_measured: bool,
}

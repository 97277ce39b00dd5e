//! A query's run while it is under way.

use crate::profile::Profile;

/// Unlike a profile alone, it has the finished tasks of stages that have not ended, and the plan so far.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub profile: Profile,
    pub running: Vec<StageProgress>,
}

/// A task that a time slice has cut counts once, when all its parts have finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StageProgress {
    pub stage: u32,
    pub finished_tasks: usize,
    pub planned_tasks: usize,
}

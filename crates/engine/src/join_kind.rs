//! What a join type emits, in terms that treat both sides alike.

use datafusion::common::JoinType::{self, *};

/// Which rows of a side are emitted on their own, once it is known whether each has a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Matched,
    Unmatched,
    Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinKind {
    pub has_pairs: bool,
    pub status: [Option<Status>; 2],
}

impl JoinKind {
    pub fn of(join_type: JoinType) -> Self {
        let left = |join_type| match join_type {
            Left | Full | LeftAnti => Some(Status::Unmatched),
            LeftSemi => Some(Status::Matched),
            LeftMark => Some(Status::Mark),
            _ => None,
        };
        Self {
            has_pairs: matches!(join_type, Inner | Left | Right | Full),
            status: [join_type, join_type.swap()].map(left),
        }
    }

    /// The join that emits just this, if it is anything.
    pub fn join_type(self) -> Option<JoinType> {
        let all = [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark];
        all.into_iter().find(|join_type| Self::of(*join_type) == self)
    }

    /// Whether a row of this side is emitted even though nothing matches it.
    pub fn keeps_unmatched(self, side: usize) -> bool {
        matches!(self.status[side], Some(Status::Unmatched | Status::Mark))
    }
}

//! What became of an attempt to commit.

pub enum Outcome {
    Committed,
    /// Another writer was quicker.
    Overtaken,
    /// The commit may or may not count.
    Unknown(String),
}

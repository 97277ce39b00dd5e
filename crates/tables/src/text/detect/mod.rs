//! CSV on the command line, where the files show their own layout and types.
//!
//! Nothing here may change a value in silence. What a file leaves ambiguous is refused, with the option that settles it.

mod cells;
mod column;
mod evidence;
pub mod layout;
pub mod marks;
mod options;
pub mod reader;

//! A folder's journal, which makes a commit one step for our readers although its files come and go one by one.
//!
//! The name of every file that we write holds the id of its write. The journal lists the latest writes, and says of each
//! whether its files count. An overwrite `b` of the files of `a` goes like this:
//!
//! | Journal               | Files in the folder    | Our readers see |
//! |-----------------------|------------------------|-----------------|
//! | `b` is adding         | `a1`, `a2`, `b1`       | `a1`, `a2`      |
//! | `b` is removing these | `a2`, `b1`, `b2`       | `b1`, `b2`      |
//! | `b` is done           | `b1`, `b2`, `_SUCCESS` | `b1`, `b2`      |
//!
//! A writer that is killed leaves the journal as it stands, so readers go on seeing one side. The next writer declares an
//! adding commit void, and deletes whatever files do not count.

mod disk;
mod owner;
mod record;
mod snapshot;

pub use self::disk::{make_folder, replace_file, try_lock};
pub use self::owner::Owner;
pub use self::record::{FOLDER, Replaced, SUCCESS, State, WriteId};
pub use self::snapshot::{Snapshot, list_all};

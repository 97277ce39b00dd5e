//! What a client sends apart from its plans: the rows of a large `createDataFrame`, under their hash, and the files
//! of `addArtifacts`.

use std::collections::HashMap;

use bytes::Bytes;
use parking_lot::Mutex;
use unskew_plan::Result;

use crate::conditions::INVALID;

/// Uploads stay in memory for as long as their session.
pub const MAX_BYTES: usize = 3 << 30;
pub const ROWS: &str = "cache/";

#[derive(Default)]
pub struct Uploads(Mutex<HashMap<String, Bytes>>);

impl Uploads {
    pub fn has(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }

    pub fn keep(&self, name: String, bytes: Bytes) {
        self.0.lock().insert(name, bytes);
    }

    pub fn rows(&self, hash: &str) -> Result<Bytes> {
        let found = self.0.lock().get(&format!("{ROWS}{hash}")).cloned();
        found.ok_or_else(|| INVALID.error("the rows of createDataFrame were not uploaded to this session"))
    }

    pub(crate) fn room(&self) -> usize {
        MAX_BYTES.saturating_sub(self.0.lock().values().map(Bytes::len).sum())
    }
}

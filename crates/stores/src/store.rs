//! A connection to one bucket, or to the local disk.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::multipart::MultipartStore;

use super::patience::Patience;
use super::steady::Steady;

/// How many requests to have in flight when there is one for each file.
pub const REQUESTS_AT_ONCE: usize = 32;

/// One bucket, or the local disk.
#[derive(Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    /// `None` for the local disk.
    pub uploads: Option<Arc<dyn MultipartStore>>,
}

impl Store {
    pub(crate) fn remote(client: impl ObjectStore + MultipartStore, patience: Patience) -> Self {
        let client = Arc::new(client);
        let objects = Steady::new(Arc::clone(&client) as _, patience);
        Self { objects: Arc::new(objects), uploads: Some(client) }
    }
}

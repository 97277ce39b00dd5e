//! The connections of a session, one for each bucket.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;

use crate::location::Location;
use crate::settings::StoreSettings;
use crate::store::Store;
use crate::{azure, gcs, s3};

/// Connects to a bucket when it is first named. Other settings need other `Stores`.
#[derive(Default)]
pub struct Stores {
    settings: StoreSettings,
    connected: Mutex<HashMap<String, Store>>,
}

impl Stores {
    pub fn new(settings: StoreSettings) -> Self {
        Self { settings, connected: Mutex::default() }
    }

    /// Those that the session put among its configuration's extensions.
    pub fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }

    pub fn settings(&self) -> &StoreSettings {
        &self.settings
    }

    pub fn get(&self, location: &Location) -> Result<Store> {
        let Some((scheme, bucket)) = location.bucket() else {
            return Ok(Store { objects: Arc::new(LocalFileSystem::new()), uploads: None });
        };
        let origin = format!("{scheme}://{bucket}");
        let mut connected = self.connected.lock();
        if let Some(store) = connected.get(&origin) {
            return Ok(store.clone());
        }
        let store = match scheme {
            "s3" | "s3a" | "s3n" => s3::connect(bucket, &self.settings)?,
            "gs" => gcs::connect(bucket, &self.settings)?,
            "abfs" | "abfss" => azure::connect(bucket, &self.settings)?,
            _ => return internal_err!("{location} has an unknown scheme"),
        };
        connected.insert(origin, store.clone());
        Ok(store)
    }
}

impl Location {
    pub fn store(&self, stores: &Stores) -> Result<Arc<dyn ObjectStore>> {
        Ok(stores.get(self)?.objects)
    }
}

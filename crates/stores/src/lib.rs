//! The local disk, S3, Google Cloud Storage and Azure, each as a session's settings describe it.
//!
//! `object_store` speaks the protocols. `http` sends each of its requests until it is answered, and `steady` mends what
//! spans requests, so that no caller needs to retry.

mod azure;
mod gcs;
mod http;
mod location;
mod patience;
mod s3;
mod settings;
mod small_files;
mod steady;
mod store;
mod stores;

pub use self::http::{escaped_name, is_empty_name, unescaped};
pub use self::location::{LOCAL, Location, about};
pub use self::settings::StoreSettings;
pub use self::small_files::{read_file, write_file};
pub use self::store::{REQUESTS_AT_ONCE, Store};
pub use self::stores::Stores;

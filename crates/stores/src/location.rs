//! A path or URL as the user typed it, resolved to a store and a place in it.

use std::path::PathBuf;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::http::{escaped_name, unescaped};

pub const LOCAL: &str = "file://";
const SCHEMES: [&str; 6] = ["s3", "s3a", "s3n", "gs", "abfs", "abfss"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// `file://`, or a scheme and bucket.
    origin: String,
    path: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.strip_prefix(LOCAL).or(text.strip_prefix("file:")).unwrap_or(text);
        if let Some((scheme, rest)) = text.split_once("://") {
            return Self::in_bucket(&scheme.to_lowercase(), rest);
        }
        if let Some(scheme) = scheme_of(text) {
            check_scheme(text, &scheme)?;
            return plan_err!("{text} names no bucket; write {scheme}://BUCKET/PATH");
        }
        // Stores refuse `..`, so the part of the path that exists is resolved by the file system.
        let absolute = std::path::absolute(text).map_err(|error| about(text, error))?;
        let resolved = absolute.ancestors().find_map(|ancestor| {
            let is_named_file = ancestor == absolute && !ancestor.is_dir();
            Some(ancestor.canonicalize().ok().filter(|_| !is_named_file)?.join(absolute.strip_prefix(ancestor).ok()?))
        });
        let path = Path::parse(resolved.unwrap_or(absolute).to_string_lossy()).map_err(|error| about(text, error))?;
        Ok(Self { origin: LOCAL.to_owned(), path: path.into() })
    }

    /// As in Hadoop, `//`, `.` and `..` are resolved, and all else is literal: `%20` is three characters.
    fn in_bucket(scheme: &str, rest: &str) -> Result<Self> {
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains(':') && rest.contains('@') {
            return plan_err!("a URL of {scheme}:// cannot hold credentials; give them as settings or variables");
        }
        check_scheme(&format!("{scheme}://{rest}"), scheme)?;
        let mut names = Vec::new();
        for name in key.split('/') {
            match name {
                "" | "." => {}
                ".." if names.pop().is_some() => {}
                ".." => return plan_err!("{scheme}://{rest} leads out of the bucket"),
                name => names.push(escaped_name(name)),
            }
        }
        Ok(Self { origin: format!("{scheme}://{bucket}"), path: names.join("/") })
    }

    /// The scheme and what follows it, unless the place is local.
    pub fn bucket(&self) -> Option<(&str, &str)> {
        self.origin.split_once("://").filter(|_| self.origin != LOCAL)
    }

    pub fn at(&self, path: impl Into<String>) -> Self {
        Self { origin: self.origin.clone(), path: path.into() }
    }

    pub fn join(&self, relative: &str) -> Self {
        self.at(format!("{}/{relative}", self.path).trim_matches('/'))
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// `None` for a bucket or the root.
    pub fn parent(&self) -> Option<Self> {
        (!self.path.is_empty()).then(|| self.at(self.path.rsplit_once('/').map_or("", |(parent, _)| parent)))
    }

    /// The rest of the path, if this lies within `folder`.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        let rest = self.path.strip_prefix(&folder.path).filter(|_| self.origin == folder.origin)?;
        if folder.path.is_empty() { Some(rest).filter(|rest| !rest.is_empty()) } else { rest.strip_prefix('/') }
    }

    /// This folder, and each folder above that it may be a partition of.
    pub fn enclosing_tables(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |folder| folder.parent().filter(|_| folder.name().contains('=')))
    }

    pub fn as_str(&self) -> &str {
        &self.path
    }

    pub fn path(&self) -> Result<Path> {
        Ok(Path::parse(&self.path)?)
    }

    pub fn local(&self) -> Option<PathBuf> {
        (self.origin == LOCAL).then(|| PathBuf::from(format!("/{}", self.path)))
    }

    /// With its names percent-encoded.
    pub fn url(&self) -> Result<Url> {
        if let Some(Ok(url)) = self.local().map(Url::from_file_path) {
            return Ok(url);
        }
        let mut url = Url::parse(&self.origin).map_err(|error| about(self, error))?;
        url.set_path(&self.path.replace('%', "%25"));
        Ok(url)
    }

    /// Whether a path says where it starts.
    pub fn is_absolute(path: &str) -> bool {
        path.starts_with('/') || path.starts_with("file:") || path.contains("://") || scheme_of(path).is_some()
    }

    /// A path that counts from this folder, unless it is absolute or a URL.
    pub fn resolve(&self, path: &str) -> Result<Self> {
        match Self::is_absolute(path) {
            true => Self::parse(path),
            false if self.origin == LOCAL && !path.contains("..") && !path.contains("//") => {
                Ok(self.join(path.trim_start_matches("./")))
            }
            false => Self::parse(&format!("{self}/{path}")),
        }
    }
}

/// To Hadoop, `dbfs:/mnt/out` is a URL. It must not become a local folder named `dbfs:`.
fn scheme_of(text: &str) -> Option<String> {
    let (scheme, _) = text.split_once(":/")?;
    let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter));
    is_scheme.then(|| scheme.to_lowercase())
}

fn check_scheme(url: &str, scheme: &str) -> Result<()> {
    match SCHEMES.contains(&scheme) {
        true => Ok(()),
        false => plan_err!("{url} cannot be opened: only local paths, s3://, gs:// and abfss:// can"),
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.origin.trim_start_matches(LOCAL), unescaped(&self.path))
    }
}

/// An error that names the file which it concerns.
pub fn about(file: impl std::fmt::Display, cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{file}: {}", cause.to_string().trim_start_matches("Execution error: "))
}

//! Puts together the artifacts that a client sends in chunks.

use bytes::Bytes;
use unskew_plan::python::Blob;
use unskew_plan::{Result, fail};

use crate::conditions::{INVALID, given};
use crate::proto::AddArtifactsRequest;
use crate::proto::add_artifacts_request::{ArtifactChunk, Payload};
use crate::session::Session;
use crate::uploads::{ROWS, Uploads};

/// One call's artifacts. A large one comes in several messages.
#[derive(Default)]
pub struct Delivery(Vec<(String, Vec<u8>)>);

impl Delivery {
    pub fn receive(&mut self, message: &AddArtifactsRequest, uploads: &Uploads) -> Result<()> {
        match given(&message.payload)? {
            Payload::Batch(batch) => {
                for artifact in &batch.artifacts {
                    self.begin(&artifact.name, &artifact.data)?;
                }
            }
            Payload::BeginChunk(first) => self.begin(&first.name, &first.initial_chunk)?,
            Payload::Chunk(chunk) => self.append(chunk)?,
        }
        if self.0.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > uploads.room() {
            return fail!(
                INVALID,
                "a session's uploads take more than the limit of 3 GiB; save the rows as files, and read those"
            );
        }
        Ok(())
    }

    fn begin(&mut self, name: &str, first: &Option<ArtifactChunk>) -> Result<()> {
        self.0.push((name.to_owned(), Vec::new()));
        self.append(given(first)?)
    }

    fn append(&mut self, chunk: &ArtifactChunk) -> Result<()> {
        match self.0.last_mut() {
            Some((_, bytes)) if i64::from(crc32fast::hash(&chunk.data)) == chunk.crc => {
                bytes.extend_from_slice(&chunk.data)
            }
            _ => return fail!(INVALID, "an upload was damaged on its way"),
        }
        Ok(())
    }

    /// Gives their names.
    pub async fn keep(self, session: &Session) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, bytes) in self.0 {
            let bytes = Bytes::from(bytes);
            if !name.starts_with(ROWS) {
                session.change(async |engine| engine.add_artifact(&name, Blob(bytes.clone()))).await?;
            }
            session.uploads.keep(name.clone(), bytes);
            names.push(name);
        }
        Ok(names)
    }
}

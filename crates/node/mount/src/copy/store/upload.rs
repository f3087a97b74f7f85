//! One object's upload. The store checks each request's MD5, and shows the object only when it is whole.

use std::sync::Arc;

use bytes::Bytes;
use forebay_fs_api::store::{Body, Target};
use futures::stream::{self, StreamExt};
use tokio::task::JoinSet;

use super::{Prefix, to_object, with_retries};
use crate::copy::chunk::{Chunk, is_one_chunk};
use crate::copy::error::{Error, Result};
use crate::copy::file::File;
use crate::logs;

pub struct Upload {
    prefix: Arc<Prefix>,
    target: Target,
    size: u64,
    /// `None` for an object that takes one request.
    id: Option<String>,
    /// Of such an object.
    content: Option<Chunk>,
    /// Each gives its number and its tag.
    parts: JoinSet<Result<(usize, String)>>,
    tags: Vec<String>,
}

impl Upload {
    pub async fn start(prefix: Arc<Prefix>, file: &File, fingerprint: u128, replaced: Option<&File>) -> Result<Self> {
        let mut token = Prefix::stamp(fingerprint);
        // With the token that the object has, the write would count as done already.
        if replaced.is_some_and(|replaced| replaced.stamp.as_ref() == Some(&token)) {
            token = Prefix::stamp(!fingerprint);
        }
        let target = Target { path: file.path.clone(), replaces: replaced.map(to_object), token };
        let mut id = None;
        if !is_one_chunk(file.size) {
            let writer = prefix.writer()?;
            id = Some(with_retries(0, || writer.start_upload(&target)).await?);
        }
        Ok(Self { prefix, target, size: file.size, id, content: None, parts: JoinSet::new(), tags: Vec::new() })
    }

    /// It does not wait: the chunks' memory bounds the parts in flight.
    pub fn write(&mut self, chunk: Chunk) -> Result<()> {
        let Some(id) = self.id.clone() else {
            self.content = Some(chunk);
            return Ok(());
        };
        while let Some(outcome) = self.parts.try_join_next() {
            self.record(outcome.map_err(Error::transient)??);
        }
        let number = self.tags.len();
        self.tags.push(String::new());
        let prefix = self.prefix.clone();
        let target = self.target.clone();
        self.parts.spawn(async move {
            // Binds all of it, so that its memory stays reserved.
            let chunk = chunk;
            let writer = prefix.writer()?;
            let send = || writer.put_part(&target, &id, number as u32, body(&chunk.pieces));
            Ok((number, with_retries(chunk.length(), send).await?))
        });
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<()> {
        while let Some(outcome) = self.parts.join_next().await {
            self.record(outcome.map_err(Error::transient)??);
        }
        let writer = self.prefix.writer()?;
        let Self { target, size, tags, .. } = &*self;
        let pieces = self.content.as_ref().map_or(&[][..], |chunk| &chunk.pieces);
        match &self.id {
            Some(id) => with_retries(*size, || writer.finish_upload(target, id, tags, *size)).await.map(drop),
            None => with_retries(*size, || writer.put(target, body(pieces))).await.map(drop),
        }
    }

    pub async fn abort(mut self) {
        self.parts.shutdown().await;
        let (Some(id), Ok(writer)) = (&self.id, self.prefix.writer()) else { return };
        let path = &self.target.path;
        if let Err(error) = with_retries(0, || writer.abort_upload(path, id)).await {
            logs::warning(format!("cannot abort the upload of {path:?}: {}", error.message));
        }
    }

    fn record(&mut self, (number, tag): (usize, String)) {
        self.tags[number] = tag;
    }
}

fn body(pieces: &[Bytes]) -> Body {
    let pieces = pieces.to_vec();
    let length = pieces.iter().map(|piece| piece.len() as u64).sum();
    Body { length, open: Arc::new(move || stream::iter(pieces.clone()).map(Ok).boxed()) }
}

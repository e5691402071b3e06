//! Files that the host shares, such as a map or a mod.
//!
//! The lobby lists them by their hashes. Whoever has one serves it, so a download goes on where it
//! was when the host changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use super::transfer::{self, Chunk, Download, Upload};
use crate::codec;
use crate::codec::wire::Malformed;
use crate::ids::{PeerId, PeerSet};
use crate::lobby::SharedFile;
use crate::net::{Links, Topic};
use crate::time::Moment;

/// A source that sends nothing for this long is given up for the next.
const PATIENCE: Duration = Duration::from_secs(60);

type Hash = [u8; 32];

/// What has become of a [fetch](crate::Session::fetch).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FileEvent {
    /// So many bytes have arrived.
    Progress(u64),
    /// All of it has arrived, and has the listed hash.
    Received(Arc<Vec<u8>>),
    /// It will not arrive.
    Failed(FetchError),
}

/// Why a file did not arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    /// The lobby does not list it.
    #[error("the host no longer shares that file")]
    Withdrawn,
    /// The host that had it has gone.
    #[error("nobody in the lobby has that file")]
    Unavailable,
    /// What was sent has another hash.
    #[error("the file that arrived is not the one that was listed")]
    Corrupt,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// Send this file from this offset on.
    Want(Hash, u64),
    Stop(Hash),
    Lack(Hash),
    Chunk(Hash, Chunk),
}

/// Who wants a file, and so is told what becomes of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fetcher {
    Game,
    Engine,
}

struct Fetch {
    file: SharedFile,
    fetcher: Fetcher,
    download: Download,
    hasher: Blake2s256,
    source: Option<PeerId>,
    tried: PeerSet,
    heard_at: Moment,
}

#[derive(Default)]
pub(crate) struct Files {
    held: Vec<(Hash, Arc<Vec<u8>>)>,
    fetches: Vec<Fetch>,
    uploads: Vec<(PeerId, Hash, Upload)>,
    events: VecDeque<(SharedFile, Fetcher, FileEvent)>,
}

impl Files {
    pub fn find(&self, hash: Hash) -> Option<Arc<Vec<u8>>> {
        self.held.iter().find(|(held, _)| *held == hash).map(|(_, bytes)| Arc::clone(bytes))
    }

    pub fn hold(&mut self, file: &SharedFile, bytes: Arc<Vec<u8>>) {
        self.held.retain(|(hash, _)| *hash != file.hash());
        self.held.push((file.hash(), bytes));
    }

    pub fn fetch(&mut self, file: SharedFile, fetcher: Fetcher) {
        if let Some(bytes) = self.find(file.hash()) {
            self.events.push_back((file, fetcher, FileEvent::Received(bytes)));
        } else if let Some(fetch) = self.fetches.iter_mut().find(|fetch| fetch.file == file) {
            if fetcher == Fetcher::Game {
                fetch.fetcher = fetcher;
            }
        } else {
            self.fetches.push(Fetch {
                file,
                fetcher,
                download: Download::default(),
                hasher: Blake2s256::new(),
                source: None,
                tried: PeerSet::EMPTY,
                heard_at: Moment::LONG_AGO,
            });
        }
    }

    pub fn cancel(&mut self, file: &SharedFile, net: &mut impl Links) {
        let is_cancelled =
            |fetch: &mut Fetch| fetch.file == *file && fetch.fetcher == Fetcher::Game;
        for source in self.fetches.extract_if(.., is_cancelled).filter_map(|fetch| fetch.source) {
            net.send(source, Topic::Files, &Message::Stop(file.hash()));
        }
    }

    pub fn poll_event(&mut self) -> Option<(SharedFile, Fetcher, FileEvent)> {
        self.events.pop_front()
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        body: &[u8],
        net: &mut impl Links,
    ) -> Result<(), Malformed> {
        let message = codec::decode_message(body)?;
        if let Message::Want(hash, _) | Message::Stop(hash) = message {
            self.uploads.retain(|&(to, sent, _)| (to, sent) != (from, hash));
        }
        let is_from = |fetch: &Fetch, hash| fetch.file.hash() == hash && fetch.source == Some(from);
        match message {
            Message::Want(hash, offset) => match self.find(hash) {
                Some(bytes) => self.uploads.push((from, hash, Upload::new(bytes, offset))),
                None => net.send(from, Topic::Files, &Message::Lack(hash)),
            },
            Message::Stop(_) => {}
            Message::Lack(hash) => {
                for fetch in self.fetches.iter_mut().filter(|fetch| is_from(fetch, hash)) {
                    fetch.source = None;
                }
            }
            Message::Chunk(hash, chunk) => {
                // After a cancel, chunks are still on their way.
                let awaits = |fetch: &Fetch| is_from(fetch, hash) && fetch.download.is_next(&chunk);
                while let Some(index) = self.fetches.iter().position(awaits) {
                    self.fetches[index].heard_at = net.now();
                    self.on_chunk(index, &chunk)?;
                }
            }
        }
        Ok(())
    }

    fn on_chunk(&mut self, index: usize, chunk: &Chunk) -> Result<(), Malformed> {
        let fetch = &mut self.fetches[index];
        let added = fetch.download.add(chunk, fetch.file.size() as usize)?;
        let is_empty = added.is_empty();
        fetch.hasher.update(added);
        let Some(bytes) = fetch.download.take() else {
            let progress = FileEvent::Progress(fetch.download.received());
            self.events.push_back((fetch.file.clone(), fetch.fetcher, progress));
            return if is_empty { Err(Malformed) } else { Ok(()) };
        };
        let Fetch { file, fetcher, hasher, .. } = self.fetches.remove(index);
        if hasher.finalize()[..] != file.hash() {
            self.events.push_back((file, fetcher, FileEvent::Failed(FetchError::Corrupt)));
            return Ok(());
        }
        let bytes = Arc::new(bytes);
        self.hold(&file, Arc::clone(&bytes));
        self.events.push_back((file, fetcher, FileEvent::Received(bytes)));
        Ok(())
    }

    /// `listed` are the files of the lobby.
    pub fn poll<'a>(
        &mut self,
        listed: impl Iterator<Item = &'a SharedFile> + Clone,
        host: PeerId,
        net: &mut impl Links,
    ) {
        self.held.retain(|(hash, _)| listed.clone().any(|file| file.hash() == *hash));
        self.fetches.retain_mut(|fetch| {
            let found = if listed.clone().any(|file| *file == fetch.file) {
                fetch.find_source(host, net)
            } else {
                Err(FetchError::Withdrawn)
            };
            if let Err(error) = found {
                self.events.push_back((
                    fetch.file.clone(),
                    fetch.fetcher,
                    FileEvent::Failed(error),
                ));
            }
            found.is_ok()
        });
        self.uploads.retain_mut(|(to, hash, upload)| {
            let next = || Some(Message::Chunk(*hash, upload.next()?));
            transfer::fill_lane(*to, Topic::Files, transfer::Pacing::Normal, net, next);
            !upload.is_done()
                && net.linked().contains(*to)
                && listed.clone().any(|file| file.hash() == *hash)
        });
    }
}

impl Fetch {
    /// Asks the host first, and then each of the others.
    fn find_source(&mut self, host: PeerId, net: &mut impl Links) -> Result<(), FetchError> {
        let linked = net.linked();
        let is_linked = self.source.is_some_and(|source| linked.contains(source));
        if is_linked && net.now() - self.heard_at < PATIENCE {
            return Ok(());
        }
        let untried = linked - self.tried;
        let source = if untried.contains(host) { Some(host) } else { untried.iter().next() };
        let source = source.ok_or(FetchError::Unavailable)?;
        self.tried.insert(source);
        (self.source, self.heard_at) = (Some(source), net.now());
        net.send(source, Topic::Files, &Message::Want(self.file.hash(), self.download.received()));
        Ok(())
    }
}

//! Files that the host shares, such as a map or a mod.
//!
//! The lobby lists them by their hashes. Whoever has one serves it, so a download goes on where it
//! was when the host changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use super::pieces::{self, Download, Piece, Upload};
use crate::codec::{self, wire::Malformed};
use crate::ids::{PeerId, PeerSet};
use crate::limits::MAX_FILE_BYTES;
use crate::link::Lane;
use crate::mesh::Remote;
use crate::post::{Post, Topic};
use crate::text::Text;
use crate::time::Moment;

/// A source that sends nothing for this long is given up for the next.
const PATIENCE: Duration = Duration::from_secs(60);

type Hash = [u8; 32];

/// A file that the host shares, as the [lobby](crate::Lobby::files) lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedFile {
    name: Text,
    size: u64,
    hash: Hash,
}

impl SharedFile {
    pub(crate) fn new(name: &str, bytes: &[u8]) -> Option<Self> {
        let file = Self {
            name: name.into(),
            size: bytes.len() as u64,
            hash: Blake2s256::digest(bytes).into(),
        };
        (Text::fits(name) && file.is_sound()).then_some(file)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let name = self.name();
        self.size <= MAX_FILE_BYTES as u64
            && !name.is_empty()
            && !name.starts_with('.')
            && !name.contains(['/', '\\', ':'])
    }

    /// Its name. That has no slash or colon and starts with no dot, so it stays inside a folder.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Its BLAKE2s hash, under which a game can cache it.
    pub fn hash(&self) -> [u8; 32] {
        self.hash
    }

    /// Whether a copy that the game has already is the same file.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        Blake2s256::digest(bytes)[..] == self.hash
    }
}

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
    Piece(Hash, Piece),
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
        self.held.retain(|(hash, _)| *hash != file.hash);
        self.held.push((file.hash, bytes));
    }

    pub fn fetch(&mut self, file: SharedFile, fetcher: Fetcher) {
        if let Some(bytes) = self.find(file.hash) {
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

    pub fn cancel(&mut self, file: &SharedFile, post: &mut Post) {
        for source in self
            .fetches
            .extract_if(.., |fetch| fetch.file == *file && fetch.fetcher == Fetcher::Game)
            .filter_map(|fetch| fetch.source)
        {
            post.send(Remote::Member(source), Topic::Files, &Message::Stop(file.hash));
        }
    }

    pub fn poll_event(&mut self) -> Option<(SharedFile, Fetcher, FileEvent)> {
        self.events.pop_front()
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        let message = codec::decode_message(body)?;
        if let Message::Want(hash, _) | Message::Stop(hash) = message {
            self.uploads.retain(|&(to, sent, _)| (to, sent) != (from, hash));
        }
        let is_from = |fetch: &Fetch, hash| fetch.file.hash == hash && fetch.source == Some(from);
        match message {
            Message::Want(hash, offset) => match self.find(hash) {
                Some(bytes) => self.uploads.push((from, hash, Upload::new(bytes, offset))),
                None => post.send(Remote::Member(from), Topic::Files, &Message::Lack(hash)),
            },
            Message::Stop(_) => {}
            Message::Lack(hash) => self
                .fetches
                .iter_mut()
                .filter(|fetch| is_from(fetch, hash))
                .for_each(|fetch| fetch.source = None),
            Message::Piece(hash, piece) => {
                // After a cancel, pieces are still on their way.
                while let Some(index) = self
                    .fetches
                    .iter()
                    .position(|fetch| is_from(fetch, hash) && fetch.download.is_next(&piece))
                {
                    self.fetches[index].heard_at = post.now;
                    self.on_piece(index, &piece)?;
                }
            }
        }
        Ok(())
    }

    fn on_piece(&mut self, index: usize, piece: &Piece) -> Result<(), Malformed> {
        let fetch = &mut self.fetches[index];
        let added = fetch.download.add(piece, fetch.file.size as usize)?;
        let is_empty = added.is_empty();
        fetch.hasher.update(added);
        let Some(bytes) = fetch.download.take() else {
            self.events.push_back((
                fetch.file.clone(),
                fetch.fetcher,
                FileEvent::Progress(fetch.download.received()),
            ));
            return if is_empty { Err(Malformed) } else { Ok(()) };
        };
        let Fetch { file, fetcher, hasher, .. } = self.fetches.remove(index);
        if hasher.finalize()[..] != file.hash {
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
        post: &mut Post,
    ) {
        self.held.retain(|(hash, _)| listed.clone().any(|file| file.hash == *hash));
        self.fetches.retain_mut(|fetch| {
            let found = if listed.clone().any(|file| *file == fetch.file) {
                fetch.find_source(host, post)
            } else {
                Err(FetchError::Withdrawn)
            };
            self.events.extend(
                found
                    .err()
                    .map(|error| (fetch.file.clone(), fetch.fetcher, FileEvent::Failed(error))),
            );
            found.is_ok()
        });
        self.uploads.retain_mut(|(to, hash, upload)| {
            while pieces::has_room(*to, post)
                && let Some(piece) = upload.next()
            {
                post.send_all(
                    PeerSet::only(*to),
                    Lane::Bulk,
                    Topic::Files,
                    &Message::Piece(*hash, piece),
                );
            }
            !upload.is_done()
                && post.mesh.linked().contains(*to)
                && listed.clone().any(|file| file.hash == *hash)
        });
    }
}

impl Fetch {
    /// Asks the host first, and then each of the others.
    fn find_source(&mut self, host: PeerId, post: &mut Post) -> Result<(), FetchError> {
        let linked = post.mesh.linked();
        if self
            .source
            .is_some_and(|source| linked.contains(source) && post.now - self.heard_at < PATIENCE)
        {
            return Ok(());
        }
        let untried = linked - self.tried;
        let source = untried
            .contains(host)
            .then_some(host)
            .or(untried.iter().next())
            .ok_or(FetchError::Unavailable)?;
        self.tried.insert(source);
        (self.source, self.heard_at) = (Some(source), post.now);
        post.send(
            Remote::Member(source),
            Topic::Files,
            &Message::Want(self.file.hash, self.download.received()),
        );
        Ok(())
    }
}

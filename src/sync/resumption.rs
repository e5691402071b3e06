//! Gets this player the save that its lobby is going to resume.

use std::sync::Arc;

use super::{Fetcher, Files};
use crate::lobby::SharedFile;

pub struct Resumption {
    /// The save that the game gave in its config.
    own: Option<(SharedFile, Arc<Vec<u8>>)>,
    /// What was last asked for, and whether its match was loading then.
    asked: Option<(SharedFile, bool)>,
}

impl Resumption {
    pub fn new(own: Option<(SharedFile, Arc<Vec<u8>>)>) -> Self {
        Self { own, asked: None }
    }

    /// Returns the file once it is here. A download that failed in the lobby is tried once more.
    pub fn poll(
        &mut self,
        wanted: &SharedFile,
        is_loading: bool,
        files: &mut Files,
    ) -> Option<Arc<Vec<u8>>> {
        if let Some((file, bytes)) = self.own.take_if(|(file, _)| file == wanted) {
            files.hold(&file, bytes);
        }
        let bytes = files.find(wanted.hash());
        if bytes.is_none()
            && self
                .asked
                .as_ref()
                .is_none_or(|(file, was_loading)| (file, *was_loading) != (wanted, is_loading))
        {
            self.asked = Some((wanted.clone(), is_loading));
            files.fetch(wanted.clone(), Fetcher::Engine);
        }
        bytes
    }
}

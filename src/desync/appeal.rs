//! The minority's part in a desync: gets a state from the other side.

use std::sync::Arc;

use super::archive::Archive;
use super::{Evidence, Message, Request};
use crate::codec::wire::Malformed;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::limits::MAX_SNAPSHOT_BYTES;
use crate::mesh::Remote;
use crate::post::{Post, Topic};
use crate::transfer::pieces::{Download, Piece};
use crate::verify::Split;

enum Stage {
    /// `was_halted` says that we asked when no more ticks were coming.
    Asked {
        was_halted: bool,
    },
    Receiving(Evidence, Download),
    Received(Evidence, Arc<Vec<u8>>),
}

/// How far this peer's game is.
#[derive(Clone, Copy)]
pub struct Outlook {
    pub ran: TickNumber,
    /// The first tick that the others cannot have run by the time that they hear from us. There is
    /// none in a pause, or after the end.
    pub horizon: Option<TickNumber>,
}

pub struct Appeal {
    pub split: Split,
    pub wants_repair: bool,
    pub is_examined: bool,
    witness: Option<PeerId>,
    /// The tick whose state we must have, if we have none in common with the witness.
    pub fallback: TickNumber,
    stage: Stage,
}

impl Appeal {
    pub fn new(split: Split, wants_repair: bool) -> Self {
        Self {
            split,
            wants_repair,
            is_examined: false,
            witness: None,
            fallback: split.tick,
            stage: Stage::Asked { was_halted: false },
        }
    }

    /// Asks, or asks again, if there is need. `Err` means that nobody is left to ask.
    pub fn poll(
        &mut self,
        witnesses: PeerSet,
        archive: &Archive,
        outlook: Outlook,
        topic: Topic,
        post: &mut Post,
    ) -> Result<(), ()> {
        let is_halted = outlook.horizon.is_none();
        let present = self.witness.filter(|&witness| witnesses.contains(witness));
        match self.stage {
            Stage::Received(..) => return Ok(()),
            Stage::Asked { was_halted: false } if is_halted => {}
            _ if present.is_some() => return Ok(()),
            _ => {}
        }
        // The nearest, as a large state takes many round trips.
        let round_trip = |&peer: &PeerId| {
            post.mesh.link(Remote::Member(peer)).map(|link| link.timing().round_trip())
        };
        let nearest = witnesses
            .iter()
            .min_by_key(|peer| round_trip(peer).unwrap_or(std::time::Duration::MAX));
        let witness = present.or(nearest).ok_or(())?;
        (self.witness, self.stage) = (Some(witness), Stage::Asked { was_halted: is_halted });
        self.fallback = outlook.horizon.unwrap_or(outlook.ran);
        let held = archive
            .since(self.split.tick.max(archive.rerunnable_from()))
            .map(|exhibit| exhibit.tick());
        post.send(
            Remote::Member(witness),
            topic,
            &Message::Request(Request { held: held.collect(), fallback: self.fallback }),
        );
        Ok(())
    }

    pub fn on_evidence(&mut self, from: PeerId, evidence: Evidence) {
        // A later answer takes the place of one that is still arriving.
        if self.witness == Some(from) && self.received().is_none() {
            self.fallback = evidence.footing.check.tick;
            self.stage = Stage::Receiving(evidence, Download::default());
        }
    }

    pub fn on_piece(&mut self, from: PeerId, piece: &Piece) -> Result<(), Malformed> {
        if let Stage::Receiving(evidence, download) = &mut self.stage
            && self.witness == Some(from)
        {
            download.add(piece, MAX_SNAPSHOT_BYTES)?;
            if let Some(state) = download.take() {
                self.stage = Stage::Received(evidence.clone(), Arc::new(state));
            }
        }
        Ok(())
    }

    pub fn received(&self) -> Option<(&Evidence, &Arc<Vec<u8>>)> {
        if let Stage::Received(evidence, state) = &self.stage {
            Some((evidence, state))
        } else {
            None
        }
    }
}

//! Submitting commands, from any thread.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::current_match::Match;
use super::endpoint::Endpoint;
use crate::codec;
use crate::ids::SeatId;
use crate::lockstep::{Scheduler, SubmitError, Submitted};
use crate::net::Net;

/// Submits commands to a [`Session`](crate::Session) from another thread, such as an AI's.
pub struct Submitter<C> {
    pub(super) endpoint: Arc<Endpoint>,
    command: PhantomData<fn(C)>,
}

impl<C> Submitter<C> {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, command: PhantomData }
    }

    /// Lends the scheduler and our player's seat, if we are playing. What it takes goes out with
    /// the next tick.
    pub(super) fn with_scheduler<T>(
        &self,
        act: impl FnOnce(&mut Scheduler, Option<SeatId>, &Net) -> Result<T, SubmitError>,
    ) -> Result<T, SubmitError> {
        let act = |current: &mut Match, net: &mut Net| {
            let own_seat = current.setup.own_seat();
            current.playing_mut().map(|player| act(&mut player.scheduler, own_seat, net))
        };
        let done = self.endpoint.with(|engine, now| engine.in_match(now, act));
        done.flatten().ok_or(SubmitError::NotPlaying)?
    }
}

impl<C: Serialize + DeserializeOwned> Submitter<C> {
    /// See [`Session::submit`](crate::Session::submit).
    pub fn submit(&self, command: C) -> Result<Submitted, SubmitError> {
        self.send(None, &command)
    }

    /// See [`Session::submit_for`](crate::Session::submit_for).
    pub fn submit_for(&self, seat: SeatId, command: C) -> Result<Submitted, SubmitError> {
        self.send(Some(seat), &command)
    }

    fn send(&self, seat: Option<SeatId>, command: &C) -> Result<Submitted, SubmitError> {
        let bytes = codec::encode(command)?;
        // Some serde attributes write what they cannot read. Better an error now than a command
        // that every peer skips.
        codec::decode::<C>(&bytes)?;
        self.with_scheduler(|scheduler, own_seat, net| {
            scheduler.submit(seat.or(own_seat).ok_or(SubmitError::NoSeat)?, bytes, net)
        })
    }
}

impl<C> Clone for Submitter<C> {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.endpoint))
    }
}

impl<C> std::fmt::Debug for Submitter<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Submitter").finish_non_exhaustive()
    }
}

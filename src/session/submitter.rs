//! Submitting commands, from any thread.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::endpoint::Endpoint;
use crate::codec;
use crate::ids::SeatId;
use crate::lockstep::{SubmitError, Submitted};

/// Submits commands to a [`Session`](crate::Session) from another thread, such as an AI's.
pub struct Submitter<C> {
    pub(super) endpoint: Arc<Endpoint>,
    command: PhantomData<fn(C)>,
}

impl<C> Submitter<C> {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, command: PhantomData }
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
        self.endpoint.with(|engine, now| {
            let (attendance, mut post) = engine.attendance(now).ok_or(SubmitError::NotPlaying)?;
            let seat = seat.or(attendance.setup().own_seat());
            let contest = attendance.played().ok_or(SubmitError::NotPlaying)?;
            let seat = seat.ok_or(SubmitError::NoSeat)?;
            contest
                .with_scheduler(&mut post, |scheduler, lines| scheduler.submit(seat, bytes, lines))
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

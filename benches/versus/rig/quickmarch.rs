//! A quickmarch session on a mailbox, with no thread, so that all its work is in its wakes.

use std::time::Duration;

use quickmarch::limits::MAX_DATAGRAM_BYTES;
use quickmarch::transport::{self, Transport};
use quickmarch::{Event, Session, SubmitError};

use super::game::{Digest, Order};
use super::{Engine, Mailbox};
use crate::figures::Case;

struct Line {
    mailbox: Mailbox,
    buffer: [u8; MAX_DATAGRAM_BYTES],
}

impl Transport for Line {
    type Address = u8;

    fn send(&mut self, to: u8, datagram: &[u8]) {
        self.mailbox.open().outgoing.put(to.into(), datagram);
    }

    fn receive(&mut self) -> Option<(u8, impl AsRef<[u8]>)> {
        let mut trays = self.mailbox.open();
        let (from, datagram) = trays.incoming.take()?;
        let copy = &mut self.buffer[..datagram.len()];
        copy.copy_from_slice(datagram);
        Some((from as u8, &*copy))
    }

    fn set_timer(&mut self, after: Option<Duration>) {
        self.mailbox.open().timer = after;
    }
}

pub struct Quickmarch(Session<Order>);

impl Quickmarch {
    pub fn new(case: &Case, mailbox: Mailbox) -> Self {
        let (hosts, config) = (mailbox.slot == 0, case.config().background_thread(false));
        let line = Line { mailbox, buffer: [0; _] };
        let session =
            if hosts { transport::host(line, config) } else { transport::join(line, 0, config) };
        let session = session.expect("the config is valid");
        session.set_ready(true).expect("the match has not begun");
        Self(session)
    }
}

impl Engine for Quickmarch {
    fn submit(&mut self, order: Order) {
        // A referee has no seat.
        let submitted = self.0.submit(order);
        assert!(matches!(submitted, Ok(_) | Err(SubmitError::NoSeat)), "{submitted:?}");
    }

    fn wake(&mut self, game: &mut Digest) {
        let progress = self.0.advance(game).expect("the session lasts");
        if progress.ticks > 0 || game.tick == 0 {
            for event in self.0.events() {
                match event {
                    Event::Loading(_) => self.0.loaded(game).expect("it is loading"),
                    Event::Desync(desync) => panic!("{desync:?}"),
                    Event::Ended(why) => panic!("{why}"),
                    _ => {}
                }
            }
        }
    }
}

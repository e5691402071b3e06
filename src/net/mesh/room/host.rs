//! The host's side of a room.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Output, PeerInfo, Request, RoomInput, RoomPeer, Signal, reconnect};
use crate::limits::MAX_PEERS;
use crate::net::link::PublicKey;
use crate::net::mesh::connection::Shared;
use crate::net::mesh::diagnosis::NetworkEvent;
use crate::net::mesh::handshake::Retry;
use crate::net::mesh::packet::{Nonce, Packet};
use crate::net::mesh::slots::Slots;
use crate::text::Text;
use crate::time::{Moment, RateLimit, earliest, millis};

/// Anybody with the code can name addresses for us to punch, so there are few punches, of nine
/// bytes each, for few joiners a second.
const PUNCHES: u32 = 7;
const JOINERS_PER_SECOND: u64 = 2;
const JOINER_BURST: Duration = millis(20_000);
/// A host that holds the code already greets us within this time of our entering. Any later offer
/// is a prank.
const CLAIM_WINDOW: Duration = millis(4000);

/// A joiner gives up at about this age.
const CALLER_LIFETIME: Duration = millis(15_000);

/// A host's right to its room code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoomClaim {
    /// It gives way to a host that is there already.
    New,
    /// The code is this session's. Another host in the room is one that has been deposed.
    Established,
}

struct Caller {
    since: Moment,
    id: RoomPeer,
    info: PeerInfo,
    nonce: Nonce,
    punches: Retry,
    wants_relay: bool,
}

pub struct RoomHost {
    name: Text,
    key: PublicKey,
    claim: RoomClaim,
    /// Until then, another host's offer means that the code is taken.
    contested_until: Moment,
    /// Those who have entered after us in that time, as from a list of rooms. None of them had the code first.
    later_arrivals: Vec<RoomPeer>,
    is_lost: bool,
    /// Owed an offer, once our candidates are gathered.
    waiting: Vec<RoomPeer>,
    /// The latest that have replied.
    callers: VecDeque<Caller>,
    admissions: RateLimit,
}

impl RoomHost {
    pub fn new(name: Text, key: PublicKey, claim: RoomClaim) -> Self {
        Self {
            name,
            key,
            claim,
            contested_until: Moment::LONG_AGO,
            later_arrivals: Vec::new(),
            is_lost: false,
            waiting: Vec::new(),
            callers: VecDeque::new(),
            admissions: RateLimit::new(JOINERS_PER_SECOND, JOINER_BURST),
        }
    }

    pub fn on_input(
        &mut self,
        now: Moment,
        input: RoomInput,
        slots: &mut Slots,
        shared: &mut Shared,
        output: &mut Output,
    ) {
        let mut report = |event| output.requests.push_back(Request::Report(event));
        match input {
            RoomInput::Opened => {
                if std::mem::replace(&mut self.claim, RoomClaim::Established) == RoomClaim::New {
                    self.contested_until = now + CLAIM_WINDOW;
                }
                self.is_lost = false;
                report(NetworkEvent::RoomOpened);
            }
            RoomInput::Closed(_) if self.is_lost => {}
            RoomInput::Closed(reason) => {
                self.is_lost = true;
                self.waiting.clear();
                report(NetworkEvent::RoomLost { reason });
            }
            RoomInput::Arrived(id) => {
                if self.later_arrivals.len() == MAX_PEERS {
                    self.contested_until = Moment::LONG_AGO;
                } else if now < self.contested_until {
                    self.later_arrivals.push(id);
                }
                self.greet(id);
            }
            RoomInput::ForeignSignal(_) => {}
            RoomInput::Signal(id, text) => match Signal::parse(&text) {
                Ok(Signal::Knock) => self.greet(id),
                Ok(Signal::Sealed(packet)) => reconnect::open(now, &packet, true, slots, shared)
                    .iter()
                    .for_each(|answer| output.signal(id, answer)),
                Ok(Signal::Offer(..))
                    if now < self.contested_until && !self.later_arrivals.contains(&id) =>
                {
                    report(NetworkEvent::RoomTaken)
                }
                Ok(Signal::Reply(info, nonce)) if self.admissions.try_spend(now, 1) => {
                    let wants_relay = self.callers.iter().any(|it| it.id == id && it.wants_relay);
                    self.callers.retain(|known| known.id != id);
                    if self.callers.len() == MAX_PEERS {
                        self.callers.pop_front();
                    }
                    let (info, punches) = (info.sanitized(shared), Retry::starting(now));
                    self.callers.push_back(Caller {
                        since: now,
                        id,
                        info,
                        nonce,
                        punches,
                        wants_relay,
                    });
                }
                Ok(Signal::WantsRelay) => {
                    if let Some(caller) =
                        self.callers.iter_mut().find(|it| it.id == id && !it.wants_relay)
                    {
                        (caller.wants_relay, caller.punches) = (true, Retry::starting(now));
                    }
                }
                Ok(Signal::GaveUp(situation)) => {
                    let index = self.callers.iter().position(|caller| caller.id == id);
                    if let Some(caller) = index.and_then(|index| self.callers.remove(index)) {
                        let joiner = PeerInfo { situation, ..caller.info };
                        let no_route = joiner.no_route_to(&PeerInfo::own(&self.name, shared));
                        report(NetworkEvent::JoinerUnreachable(no_route));
                    }
                }
                _ => {}
            },
        }
    }

    fn greet(&mut self, id: RoomPeer) {
        if self.waiting.len() < MAX_PEERS && !self.waiting.contains(&id) {
            self.waiting.push(id);
        }
    }

    pub fn on_new_candidates(&mut self, now: Moment) {
        for caller in self.callers.iter_mut().filter(|caller| now - caller.since < CALLER_LIFETIME)
        {
            caller.punches = Retry::starting(now);
        }
    }

    pub fn deadline(&self, shared: &Shared) -> Option<Moment> {
        let punching = self.callers.iter().filter(|caller| caller.punches.attempts < PUNCHES);
        let offer_at = (!self.waiting.is_empty()).then(|| shared.servers.gathered_at());
        earliest(punching.map(|caller| Some(caller.punches.at)).chain([offer_at]))
    }

    pub fn on_timeout(&mut self, now: Moment, shared: &mut Shared, output: &mut Output) {
        if now >= shared.servers.gathered_at() {
            for id in self.waiting.drain(..) {
                output.signal(id, &Signal::Offer(PeerInfo::own(&self.name, shared), self.key));
            }
        }
        for caller in self.callers.iter_mut().filter(|caller| caller.punches.attempts < PUNCHES) {
            if !caller.punches.fire(now) {
                continue;
            }
            // A punch through our TURN server is what permits the joiner there.
            for path in caller.info.direct_paths().chain(caller.info.turn_paths(caller.wants_relay))
            {
                let punch = Packet::Punch { nonce: caller.nonce };
                shared.send_queue.send(now, path, None, |out| punch.write(out));
            }
            if caller.punches.attempts == 1 {
                output.signal(caller.id, &Signal::Go(PeerInfo::own(&self.name, shared)));
            }
        }
    }
}

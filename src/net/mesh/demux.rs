//! The way in for one datagram: out of its wrappers, and on to the part that it is for.
//!
//! From the outside in, there may be the TURN server's framing, a relaying peer's header, and the
//! link of a peer that carries the packet. Each comes off at most once, so nothing can go round in
//! a loop.

use super::Mesh;
use super::address::{Address, Arrival, Path};
use super::connection::Remote;
use super::event::{Loss, MeshEvent};
use super::handshake::Greeting;
use super::handshaker::Origin;
use super::packet::{LinkId, PROTOCOL_VERSION, Packet};
use super::relay::{self, Relays};
use super::router::Control;
use crate::codec;
use crate::ids::PeerId;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::link::{Body, Rejected};
use crate::time::Moment;

/// An unreliable payload from a member.
pub(crate) struct InputPacket<'a> {
    pub from: PeerId,
    pub bytes: &'a [u8],
    /// By our own clock, once that can be told.
    pub sent_at: Option<Moment>,
    /// The mesh has nothing to do about its packet.
    pub is_plain: bool,
}

/// Room for what is inside each wrapper.
#[derive(Default)]
pub(crate) struct Buffers {
    from_turn: Vec<u8>,
    plain: Vec<u8>,
    carried_plain: Vec<u8>,
}

enum Content<'a> {
    InputPacket(InputPacket<'a>),
    /// A packet that a member has carried for us.
    Carried(Origin, Vec<u8>),
}

impl Mesh {
    /// Takes one datagram. The buffers are scratch space, from which the result borrows.
    pub fn receive<'a>(
        &mut self,
        now: Moment,
        from: Address,
        datagram: &[u8],
        Buffers { from_turn, plain, carried_plain }: &'a mut Buffers,
    ) -> Option<InputPacket<'a>> {
        if datagram.len() > MAX_DATAGRAM_BYTES {
            return None;
        }
        let (path, bytes) = if self.shared.servers.claims(from, datagram) {
            from_turn.clear();
            let Some(peer) = self.shared.servers.on_datagram(now, from, datagram, from_turn) else {
                self.update_candidates(now);
                return None;
            };
            (Path::turn(peer), &from_turn[..])
        } else {
            (Path::direct(from), datagram)
        };
        let (packet, origin) = self.unwrap_relayed(now, path, bytes)?;
        let content = match self.dispatch(now, packet, origin, plain)? {
            Content::Carried(origin, packet) => {
                self.dispatch(now, Packet::parse(&packet).ok()?, origin, carried_plain)?
            }
            input => input,
        };
        if let Content::InputPacket(input) = content { Some(input) } else { None }
    }

    pub(super) fn update_candidates(&mut self, now: Moment) {
        let candidates = self.shared.servers.candidates();
        if self.shared.servers.take_moved() {
            self.room.reconnect();
        }
        if candidates != self.shared.own_candidates {
            self.shared.own_candidates = candidates;
            self.room.on_new_candidates(now, &mut self.shared);
            self.slots.connections_mut().for_each(|connection| connection.router.invite(now));
        }
    }

    /// Returns the packet if it is for us, and otherwise passes it on.
    fn unwrap_relayed<'b>(
        &mut self,
        now: Moment,
        path: Path,
        bytes: &'b [u8],
    ) -> Option<(Packet<'b>, Origin)> {
        match Packet::parse(bytes).ok()? {
            Packet::Relay { from, to, inner } => {
                let inbound = relay::member_on(&self.slots, from, path)?.as_neighbour()?;
                let queue = &mut self.shared.send_queue;
                let (via, outbound) = (queue.own_id?, queue.neighbour(to)?);
                let over_turn = inbound.over_turn || outbound.over_turn;
                let packet = Packet::Relayed { from, via, over_turn, inner };
                queue.send(now, Path::Hop(outbound.hop), None, |out| packet.write(out));
                None
            }
            Packet::Relayed { from, via, over_turn, inner } => {
                relay::member_on(&self.slots, via, path)?;
                let arrival = Arrival { path: Path::Via(via), relay_uses_turn: over_turn };
                Some((Packet::parse(inner).ok()?, Origin { arrival, sender: Some(from) }))
            }
            packet => {
                let arrival = Arrival { path, relay_uses_turn: false };
                Some((packet, Origin { arrival, sender: None }))
            }
        }
    }

    fn dispatch<'a>(
        &mut self,
        now: Moment,
        packet: Packet,
        origin: Origin,
        plain: &'a mut Vec<u8>,
    ) -> Option<Content<'a>> {
        let path = origin.arrival.path;
        let Self { handshaker, slots, shared, .. } = self;
        match packet {
            Packet::Data { link, sealed } => {
                return self.on_data(now, link, sealed, origin.arrival, plain);
            }
            // Whoever got an answer would wait for us, when another member could let it in.
            Packet::Hello { .. } if self.closing => {}
            Packet::Hello { nonce, caller, noise } => {
                let greeting = Greeting { path, nonce, caller, noise };
                handshaker.on_hello(now, greeting, origin, slots, shared);
            }
            Packet::Answer { caller, noise } => {
                let answerer = handshaker.on_answer(now, caller, noise, origin, slots, shared);
                if let Some(Remote::Stranger(host)) = answerer {
                    self.room.end_visit();
                    self.events.push_back(MeshEvent::HostAnswered(host));
                }
            }
            Packet::Confirm { answerer, noise } => {
                handshaker.on_confirm(now, answerer, noise, origin, slots, shared);
            }
            Packet::ForeignHello { nonce, .. } => {
                if handshaker.has_time_for(now, origin) {
                    let refusal = Packet::OtherVersion { nonce, version: PROTOCOL_VERSION };
                    shared.send_queue.send(now, path, origin.sender, |out| refusal.write(out));
                }
            }
            Packet::OtherVersion { nonce, version } => {
                if slots.has_call(nonce) {
                    self.events.push_back(MeshEvent::OtherVersion(version));
                }
            }
            Packet::Punch { nonce } => self.room.on_punch(nonce, path),
            Packet::Relay { .. } | Packet::Relayed { .. } => {}
        }
        None
    }

    fn on_data<'a>(
        &mut self,
        now: Moment,
        id: LinkId,
        sealed: &[u8],
        arrival: Arrival,
        plain: &'a mut Vec<u8>,
    ) -> Option<Content<'a>> {
        let connection = self.slots.at(id)?;
        let body = match connection.link.receive(now, sealed, plain) {
            Ok(body) => body,
            Err(Rejected::Unauthentic) => return None,
            Err(Rejected::Nonsense) => {
                self.lose(id, Loss::Nonsense);
                return None;
            }
        };
        let is_usual_path = connection.is_confirmed() && connection.router.recognises(arrival.path);
        connection.on_packet(now, arrival, &mut self.shared);
        self.readable = Some(id);
        match (body, connection.remote) {
            (Body::InputPacket { bytes, sent_at, is_plain }, Remote::Member(from))
                if !connection.is_closing() =>
            {
                let is_plain = is_plain && is_usual_path;
                Some(Content::InputPacket(InputPacket { from, bytes, sent_at, is_plain }))
            }
            (Body::Control(control), _) => self.on_control(now, id, control, arrival),
            _ => None,
        }
    }

    fn on_control(
        &mut self,
        now: Moment,
        id: LinkId,
        control: &[u8],
        arrival: Arrival,
    ) -> Option<Content<'static>> {
        let connection = self.slots.at(id)?;
        let was_carried = matches!(arrival.path, Path::Carried(_));
        match (codec::decode(control), connection.remote) {
            (Err(_), _) => self.lose(id, Loss::Nonsense),
            (Ok(Control::Goodbye), _) => self.lose(id, Loss::Goodbye),
            _ if connection.is_closing() => {}
            (Ok(Control::CarryTo(to, packet)), Remote::Member(from)) if !was_carried => {
                let control = Control::CarriedFrom(from, packet);
                relay::carry(now, to, &control, &mut self.slots, &mut self.shared);
            }
            (Ok(Control::CarriedFrom(sender, packet)), Remote::Member(carrier)) if !was_carried => {
                let arrival = Arrival { path: Path::Carried(carrier), relay_uses_turn: false };
                return Some(Content::Carried(Origin { arrival, sender: Some(sender) }, packet));
            }
            (Ok(Control::CarryTo(..) | Control::CarriedFrom(..)), _) => {}
            (Ok(Control::Unreliable(message)), remote) => {
                self.events.push_back(MeshEvent::Message(remote, message.into()))
            }
            (Ok(control), remote) => {
                let relays = Relays::towards(remote, &self.slots, self.spectators);
                self.slots.at(id)?.route(now, &relays, &mut self.shared, |router, around| {
                    router.on_control(control, arrival, around)
                });
            }
        }
        None
    }
}

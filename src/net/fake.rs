//! A stand-in for the mesh, which only notes what it is asked to do. A test carries the messages.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{
    Bytes, Candidate, Contact, Dial, Dialer, InputLinks, KeyPair, Lane, LinkStatus, Links,
    PublicKey, Remote, StrangerId, Transcript, Uplink,
};
use crate::ids::PeerId;
use crate::time::Moment;

pub struct FakeNet {
    pub now: Moment,
    key_pair: KeyPair,
    pub links: BTreeMap<PeerId, LinkStatus>,
    pub sent: VecDeque<(Remote, Bytes)>,
    pub inputs: Vec<Vec<u8>>,
    pub dialled: Vec<Dial>,
}

/// The key of the peer with this number. As a stranger, it has the same number.
pub fn key(peer: u8) -> PublicKey {
    KeyPair::from_secret([peer; 32]).public()
}

impl FakeNet {
    pub fn new(own: u8, linked: &[u8]) -> Self {
        let links = linked.iter().map(|&peer| {
            (
                PeerId(peer),
                LinkStatus { is_confirmed: true, is_settled: true, ..LinkStatus::default() },
            )
        });
        let (now, sent, inputs, dialled) = Default::default();
        Self {
            now,
            key_pair: KeyPair::from_secret([own; 32]),
            links: links.collect(),
            sent,
            inputs,
            dialled,
        }
    }
}

impl Links for FakeNet {
    fn now(&self) -> Moment {
        self.now
    }

    fn members(&self) -> impl Iterator<Item = (PeerId, LinkStatus)> {
        self.links.clone().into_iter()
    }

    fn send_bytes(&mut self, to: Remote, _: Lane, message: Bytes, _: bool) {
        self.sent.push_back((to, message));
    }

    fn close(&mut self, remote: Remote) {
        self.links.retain(|&peer, _| remote != peer.into());
    }
}

impl InputLinks for FakeNet {
    fn send_input(&mut self, _: PeerId, packet: &[u8], _: Duration) {
        self.inputs.push(packet.to_vec());
    }

    fn uplink(&self) -> Option<Uplink> {
        None
    }
}

impl Dialer for FakeNet {
    fn dial(&mut self, command: Dial) {
        if let Dial::Adopt(_, peer, _) = command {
            self.links.append(&mut Self::new(0, &[peer.0]).links);
        }
        self.dialled.push(command);
    }

    fn key_pair(&self) -> &KeyPair {
        &self.key_pair
    }

    fn own_candidates(&self) -> &[Candidate] {
        &[]
    }

    fn stranger(&self, id: StrangerId) -> Option<(PublicKey, Transcript)> {
        Some((key(id.0 as u8), Transcript([0; 32])))
    }

    fn contact(&self, remote: impl Into<Remote>) -> Option<Contact> {
        let Remote::Member(peer) = remote.into() else { return None };
        self.status(peer).map(|_| Contact { key: key(peer.0), candidates: Vec::new() })
    }
}

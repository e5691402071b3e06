//! Signs for one player, and gathers the others' signatures.
//!
//! A player signs once the view has decided on the end, or as it leaves, and so never two ends. It takes the
//! statement from what it has seen itself, and keeps only the signatures of that very statement.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::statement::{self, Concession, End, MatchHash, Start, Voter};
use super::{Content, SignedResult};
use crate::codec::wire::Malformed;
use crate::codec::{self, Payload};
use crate::identity::{self, Signature};
use crate::ids::{MatchNumber, PeerId, PeerSet, TickNumber};
use crate::limits::MAX_PEERS;
use crate::lobby::MatchSetup;
use crate::lockstep::View;
use crate::net::{Dialer, Topic};
use crate::time::{Moment, millis};
use crate::verify::{MatchEnd, MatchResult};

/// The others have the decision by now, or get it just ahead of our signature.
const PATIENCE: Duration = millis(3000);

#[derive(Serialize, Deserialize)]
enum Message {
    Concedes(Concession),
    /// With the concessions that the sender holds, since the receiver may have been away for some.
    Confirms(Signature, Vec<Concession>),
}

/// What a player's own game has come to on the last tick.
#[derive(Default)]
pub(crate) struct OwnEnd {
    pub input_hash: [u8; 32],
    pub outcome: Payload,
}

struct Signed {
    end: End,
    awaited: PeerSet,
    until: Moment,
}

pub(crate) struct SignatureCollector {
    pub match_number: MatchNumber,
    own_id: PeerId,
    start: Start,
    hash: MatchHash,
    /// They cannot be checked before we know the end ourselves.
    confirmations: BTreeMap<PeerId, Signature>,
    concessions: BTreeMap<PeerId, Concession>,
    signed: Option<Signed>,
}

impl SignatureCollector {
    pub fn new(setup: &MatchSetup) -> Self {
        let start = Start::of(setup);
        Self {
            match_number: setup.start.match_number,
            own_id: setup.own_id(),
            hash: start.hash(),
            start,
            confirmations: BTreeMap::new(),
            concessions: BTreeMap::new(),
            signed: None,
        }
    }

    pub fn on_message(&mut self, from: PeerId, body: &[u8]) -> Result<(), Malformed> {
        let concessions = match codec::decode_message(body)? {
            Message::Concedes(concession) => vec![concession],
            Message::Confirms(_, concessions) if concessions.len() > MAX_PEERS => {
                return Err(Malformed);
            }
            // Checking signatures is slow, so each peer is listened to once.
            Message::Confirms(..) if self.confirmations.contains_key(&from) => return Ok(()),
            Message::Confirms(signature, concessions) => {
                self.confirmations.insert(from, signature);
                concessions
            }
        };
        for concession in concessions {
            // Only the players of the start have a vote to give up.
            let Some(voter) = self.start.voters.iter().find(|voter| voter.peer == concession.peer)
            else {
                continue;
            };
            if !self.concessions.contains_key(&voter.peer) {
                if !concession.is_signed_by(voter, self.hash) {
                    return Err(Malformed);
                }
                self.concessions.insert(voter.peer, concession);
            }
        }
        Ok(())
    }

    /// Those with an identity who have conceded. A ladder may count that, so they must not play on.
    pub fn forfeited(&self) -> PeerSet {
        let known = self.start.voters.iter().filter(|voter| voter.signer.identity().is_some());
        known.map(|voter| voter.peer).filter(|peer| self.concessions.contains_key(peer)).collect()
    }

    /// This player is leaving on purpose, after `tick`.
    pub fn concede(&self, tick: TickNumber, net: &mut impl Dialer) {
        if self.start.referee != Some(self.own_id) {
            let (peer, message) =
                (self.own_id, statement::concession(self.hash, self.own_id, tick));
            let concession =
                Concession { peer, tick, signature: identity::sign(net.key_pair(), &message) };
            let voters: PeerSet = self.start.voters.iter().map(|voter| voter.peer).collect();
            net.send_all(
                voters & net.linked(),
                Topic::Signatures(self.match_number),
                &Message::Concedes(concession),
            );
        }
    }

    /// `view` has decided on this end.
    pub fn sign(&mut self, decided: &MatchEnd, own: OwnEnd, view: &View, net: &mut impl Dialer) {
        let latecomers = view.latecomers().iter().map(|it| {
            (
                it.seat,
                Voter { peer: it.peer, name: it.name.clone(), link_key: it.key, signer: it.signer },
            )
        });
        let end = End {
            result: decided.result,
            tick: decided.tick,
            checksum: decided.checksum,
            input_hash: own.input_hash,
            outcome: own.outcome,
            latecomers: latecomers.collect(),
        };
        let signature = identity::sign(
            net.key_pair(),
            &statement::confirmation(self.hash, end.hash(), self.own_id),
        );
        self.confirmations.insert(self.own_id, signature);
        let others = view.neighbours_of(self.own_id);
        let message = Message::Confirms(signature, self.concessions.values().copied().collect());
        net.send_all(others, Topic::Signatures(self.match_number), &message);
        let confirmers = decided.confirmed_by.iter().copied().collect();
        let awaited =
            if decided.result == MatchResult::Void { others } else { others & confirmers };
        self.signed = Some(Signed { end, awaited, until: net.now() + PATIENCE });
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.signed.as_ref().map(|signed| signed.until)
    }

    /// Whether we have signed, and no more signatures are worth waiting for.
    pub fn is_done(&self, net: &impl Dialer) -> bool {
        self.signed.as_ref().is_some_and(|Signed { awaited, until, .. }| {
            let mut awaited = (*awaited & net.linked()).iter();
            net.now() >= *until || awaited.all(|peer| self.confirmations.contains_key(&peer))
        })
    }

    /// All that has come so far, if we have signed.
    pub fn finish(self) -> Option<SignedResult> {
        let Self { start, hash, confirmations, concessions, .. } = self;
        let end = self.signed?.end;
        let end_hash = end.hash();
        let is_valid = |&(peer, signature): &(PeerId, Signature)| {
            let message = statement::confirmation(hash, end_hash, peer);
            start
                .all_voters(&end)
                .any(|voter| voter.peer == peer && voter.signer.has_signed(&message, signature))
        };
        let confirmations = confirmations.into_iter().filter(is_valid).collect();
        let concessions = concessions.into_values().collect();
        Some(SignedResult(Arc::new(Content { start, end, confirmations, concessions })))
    }
}

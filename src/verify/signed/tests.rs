//! Files that a cheater has put together from real signatures.

use super::*;
use crate::codec::{self, Payload};
use crate::game::Checksum;
use crate::identity::{self, Identity, Signer};
use crate::ids::{SeatId, TickNumber};
use crate::lobby::Occupant;
use crate::net::KeyPair;
use crate::verify::MatchResult::{self, Agreed, Unconfirmed};
use crate::{Config, lobby};

fn link(peer: u8) -> KeyPair {
    KeyPair::from_secret([peer; 32])
}

fn voter(peer: u8) -> statement::Voter {
    let signer = Signer::new(&link(peer), Some(&Identity::from_secret([peer + 100; 32])));
    statement::Voter { peer: PeerId(peer), name: "A".into(), link_key: link(peer).public(), signer }
}

/// A match of so many peers, which nobody has signed yet.
fn content(peers: u8) -> Content {
    let [mut host, _] = lobby::tests::join(Config::new("game", "1")).unwrap();
    while host.role.poll_output().is_some() {}
    let setup = lobby::tests::setup_of(&host);
    let start = Start::of(&setup).with_voters((0..peers).map(voter).collect());
    let end = End {
        result: Agreed,
        tick: TickNumber(600),
        checksum: Checksum(7),
        input_hash: [1; 32],
        outcome: Payload::new(&0u8).unwrap(),
        latecomers: Vec::new(),
    };
    Content { start, end, confirmations: Vec::new(), concessions: Vec::new() }
}

impl Start {
    fn with_voters(mut self, voters: Vec<statement::Voter>) -> Self {
        self.seats =
            voters.iter().map(|it| (Occupant::Player(it.peer), Payload::default())).collect();
        self.voters = voters;
        self
    }
}

impl Content {
    fn signed_by(mut self, peers: &[u8]) -> Self {
        let (start, end) = (self.start.hash(), self.end.hash());
        let sign = |&peer: &u8| {
            (
                PeerId(peer),
                identity::sign(&link(peer), &statement::confirmation(start, end, PeerId(peer))),
            )
        };
        self.confirmations = peers.iter().map(sign).collect();
        self
    }

    fn conceded_by(mut self, number: u8) -> Self {
        let (peer, tick) = (PeerId(number), TickNumber(300));
        let signature =
            identity::sign(&link(number), &statement::concession(self.start.hash(), peer, tick));
        self.concessions.push(Concession { peer, tick, signature });
        self
    }

    fn result(&self, referees: &[IdentityKey]) -> Result<MatchResult, String> {
        let bytes = SignedResult(Arc::new(self.clone())).to_bytes();
        SignedResult::verify(&bytes, referees).map(|it| it.result).map_err(|it| it.to_string())
    }
}

#[test]
fn it_takes_more_than_half_of_those_who_have_not_conceded() {
    assert_eq!(content(2).signed_by(&[0, 1]).result(&[]), Ok(Agreed));
    assert_eq!(content(2).signed_by(&[0]).result(&[]), Ok(Unconfirmed));
    assert_eq!(content(2).signed_by(&[0]).conceded_by(1).result(&[]), Ok(Agreed));
    assert_eq!(content(4).signed_by(&[0, 1]).result(&[]), Ok(Unconfirmed));
    assert_eq!(content(4).signed_by(&[0, 1]).conceded_by(3).result(&[]), Ok(Agreed));
    assert_eq!(content(3).signed_by(&[0, 1]).conceded_by(1).result(&[]), Ok(Unconfirmed));
}

#[test]
fn a_referee_decides_alone_and_only_if_it_is_trusted() {
    let (mut refereed, trusted) = (content(3), [voter(2).signer.key()]);
    refereed.start.referee = Some(PeerId(2));
    refereed.start.seats.pop();
    let result = |signers: &[u8], referees: &[IdentityKey]| {
        refereed.clone().signed_by(signers).result(referees).unwrap()
    };
    assert_eq!([result(&[2], &trusted), result(&[0, 1], &trusted)], [Agreed, Unconfirmed]);
    assert_eq!([result(&[0, 2], &[]), result(&[0, 1], &[])], [Unconfirmed, Agreed]);
}

#[test]
fn made_up_latecomers_and_a_signature_given_twice_make_no_majority() {
    let mut stuffed = content(2);
    stuffed.end.latecomers = vec![(SeatId(2), voter(2)), (SeatId(3), voter(3))];
    assert_eq!(stuffed.signed_by(&[0, 2, 3]).result(&[]), Ok(Unconfirmed));
    assert!(content(2).signed_by(&[0, 0]).result(&[]).is_err());
    assert!(content(2).signed_by(&[0, 5]).result(&[]).is_err());
    assert!(content(2).signed_by(&[]).conceded_by(0).result(&[]).is_err());
}

#[test]
fn no_opponent_loses_its_vote_by_the_part_that_a_forger_gives_it() {
    let (mut as_referee, mut as_latecomer, mut outnumbered) = (content(2), content(1), content(4));
    as_referee.start.referee = Some(PeerId(1));
    assert!(as_referee.signed_by(&[0]).result(&[]).is_err());
    as_latecomer.end.latecomers = vec![(SeatId(1), voter(1))];
    assert_eq!(as_latecomer.signed_by(&[0]).result(&[]), Ok(Unconfirmed));
    outnumbered.start.seats.truncate(2);
    assert_eq!(outnumbered.signed_by(&[0, 2, 3]).result(&[]), Ok(Unconfirmed));
}

#[test]
fn a_signature_or_a_concession_from_another_match_or_another_outcome_is_forged() {
    let forged = Err("the result was altered: peer 1 has not signed what it says".into());
    let honest = content(2).signed_by(&[0, 1]).conceded_by(1);
    let (mut other_outcome, mut other_match) = (content(2), content(2));
    other_outcome.end.outcome = Payload::new(&1u8).unwrap();
    other_match.start.seed += 1;
    for altered in [other_outcome, other_match.clone()] {
        let mut altered = altered.signed_by(&[0]);
        altered.confirmations.push(honest.confirmations[1]);
        assert_eq!(altered.result(&[]), forged);
    }
    other_match.concessions = honest.concessions;
    assert_eq!(other_match.signed_by(&[0]).result(&[]), forged);
}

/// The frame's own hash is no obstacle to somebody who means it.
#[test]
fn no_altered_byte_verifies_even_with_the_frames_hash_made_anew() {
    let honest = content(2).signed_by(&[0]).conceded_by(1);
    let body = codec::encode_message(&honest);
    for index in 0..body.len() {
        let (mut altered, mut file) = (body.clone(), FORMAT.preamble());
        altered[index] ^= 1 << (index % 8);
        frames::put(CONTENT, &altered, &mut file);
        assert!(SignedResult::verify(&file, &[]).is_err(), "byte {index}");
    }
}

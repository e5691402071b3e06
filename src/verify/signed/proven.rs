//! What the signatures in a result prove, to somebody who was not there.

use std::io::{Read, Seek};

use super::Content;
use super::statement::{self, MatchHash, Voter};
use crate::codec::{FileError, Payload};
use crate::game::Checksum;
use crate::identity::IdentityKey;
use crate::ids::{PeerId, PeerSet, SeatId, TickNumber};
use crate::limits::{MAX_PEERS, MAX_STAR_SEATS};
use crate::lobby::{ContentHash, Occupant, SharedFile};
use crate::log::Replay;
use crate::verify::MatchResult;

/// Why a file proves nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ResultError {
    /// It cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// A signature or a certificate in it is false, so somebody has altered it.
    #[error("the result was altered: peer {peer} has not signed what it says")]
    #[non_exhaustive]
    Forged {
        /// Whose signature fails.
        peer: PeerId,
    },
    /// No match ends so: nobody has signed it, or a player or a seat is there twice.
    #[error("the result was not written by a match")]
    Malformed,
}

/// Why a replay is not that of a result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayMismatch {
    /// The replay cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// Its game, seed, seats or settings differ.
    #[error("the replay is of another match")]
    OtherMatch,
    /// It lacks some of the match's ticks: it began late, was cut short, or its player was away.
    #[error("the replay does not have exactly the ticks of the match")]
    Ticks,
    /// Its commands are not those that were signed.
    #[error("the replay has other commands than the players signed")]
    Input,
    /// Its last checksum is not the one that was signed.
    #[error("the replay ends on another state than the players signed")]
    Checksum,
    /// A void match has no one history.
    #[error("the match is void, so no replay can match it")]
    Void,
}

/// A player or the referee, in a [`ProvenResult`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Participant {
    /// Its id in the match.
    pub peer: PeerId,
    /// Its name, which proves nothing.
    pub name: String,
    /// Its lasting identity, if it has one. Only a signature or a concession proves that it took
    /// part in this very match.
    pub identity: Option<IdentityKey>,
    /// Its identity, or else the key that it had for this session.
    pub key: IdentityKey,
    /// The seat that it began in. The referee has none.
    pub seat: Option<SeatId>,
    /// Whether it dropped in after the start.
    pub is_latecomer: bool,
    /// Whether it has signed this end.
    pub has_signed: bool,
    /// The tick after which it left on purpose, if it has signed that.
    pub conceded_on: Option<TickNumber>,
}

/// What [`SignedResult::verify`](crate::SignedResult::verify) has found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProvenResult {
    /// It is the same in every player's file. Count each match once.
    pub match_hash: MatchHash,
    /// It is agreed or void only if a trusted referee has signed that. With none, it takes more than
    /// half of the players who have not conceded, both with the latecomers and without. All else is
    /// unconfirmed, and then the rest is only the word of those who have signed.
    pub result: MatchResult,
    /// The name of the game.
    pub game: String,
    /// Its version.
    pub game_version: String,
    /// The seed of the game's random numbers.
    pub seed: u64,
    /// Ticks in a second.
    pub tick_rate: u32,
    /// The settings of the match.
    pub settings: Payload,
    /// Who sat in each seat at the start, and that seat's settings.
    pub seats: Vec<(Occupant, Payload)>,
    /// The files that the host shared.
    pub files: Vec<SharedFile>,
    /// The save from which the match went on, if it did. The host chose that state.
    pub resumed: Option<SharedFile>,
    /// The tick of the first state.
    pub first_tick: TickNumber,
    /// The last tick.
    pub tick: TickNumber,
    /// The checksum of the last state.
    pub checksum: Checksum,
    /// What `step` gave to [`Tick::finish_with`](crate::Tick::finish_with). It may be empty.
    pub outcome: Payload,
    /// The players, and the referee if there was one.
    pub participants: Vec<Participant>,
    /// The referee's id, whether or not it is trusted.
    pub referee: Option<PeerId>,
    /// Whether that referee is trusted, so that its word alone has decided.
    pub is_refereed: bool,
    /// Whether the players were [linked to the referee alone](crate::Config::star).
    pub is_star: bool,
    content: ContentHash,
    input_hash: [u8; 32],
}

pub(super) fn prove(
    content: Content,
    referees: &[IdentityKey],
) -> Result<ProvenResult, ResultError> {
    if !is_well_formed(&content) {
        return Err(ResultError::Malformed);
    }
    let participants = participants(&content)?;
    let Content { start, end, .. } = content;
    let referee = participants.iter().find(|it| Some(it.peer) == start.referee);
    let referee = referee.filter(|referee| referees.contains(&referee.key));
    let has_majority = |with_latecomers: bool| {
        let has_vote = |it: &&Participant| {
            it.seat.is_some() && it.conceded_on.is_none() && (with_latecomers || !it.is_latecomer)
        };
        let voters = participants.iter().filter(has_vote);
        2 * voters.clone().filter(|voter| voter.has_signed).count() > voters.count()
    };
    // Whoever signs could have made latecomers up, or have put an opponent among them.
    let is_proven = referee.map_or(has_majority(false) && has_majority(true), |it| it.has_signed);
    let is_refereed = referee.is_some();
    Ok(ProvenResult {
        match_hash: start.hash(),
        result: if is_proven { end.result } else { MatchResult::Unconfirmed },
        game: start.build.game.into(),
        game_version: start.build.version.into(),
        seed: start.seed,
        tick_rate: start.tick_rate,
        settings: start.settings,
        seats: start.seats,
        files: start.files,
        resumed: start.save,
        first_tick: start.first_tick,
        tick: end.tick,
        checksum: end.checksum,
        outcome: end.outcome,
        participants,
        referee: start.referee,
        is_refereed,
        is_star: start.is_star,
        content: start.build.content,
        input_hash: end.input_hash,
    })
}

fn is_well_formed(Content { start, end, confirmations, concessions }: &Content) -> bool {
    let count = start.all_voters(end).count();
    if count > MAX_PEERS || start.seats.len() > MAX_STAR_SEATS {
        return false;
    }
    let peers: PeerSet = start.all_voters(end).map(|voter| voter.peer).collect();
    let starters: PeerSet = start.voters.iter().map(|voter| voter.peer).collect();
    let mut identities: Vec<_> =
        start.all_voters(end).filter_map(|it| it.signer.identity()).collect();
    identities.sort_unstable();
    let are_ascending_voters = |ids: Vec<PeerId>| {
        ids.is_sorted_by(|a, b| a < b) && ids.iter().all(|&peer| peers.contains(peer))
    };
    let seats_of =
        |peer| start.seats.iter().filter(|(it, _)| *it == Occupant::Player(peer)).count();
    peers.iter().count() == count
        && identities.is_sorted_by(|a, b| a < b)
        && start.voters.iter().all(|voter| seats_of(voter.peer) <= 1)
        && start.referee.is_none_or(|referee| seats_of(referee) == 0 && starters.contains(referee))
        && start
            .seats
            .iter()
            .all(|&(it, _)| !matches!(it, Occupant::Player(peer) if !starters.contains(peer)))
        && !confirmations.is_empty()
        && are_ascending_voters(confirmations.iter().map(|&(peer, _)| peer).collect())
        && are_ascending_voters(concessions.iter().map(|it| it.peer).collect())
}

fn participants(
    Content { start, end, confirmations, concessions }: &Content,
) -> Result<Vec<Participant>, ResultError> {
    let (start_hash, end_hash) = (start.hash(), end.hash());
    let check = |voter: &Voter, late_seat: Option<SeatId>| {
        let Voter { peer, signer, .. } = *voter;
        let confirmation = confirmations.iter().find(|&&(by, _)| by == peer);
        let concession = concessions.iter().find(|concession| concession.peer == peer);
        let message = statement::confirmation(start_hash, end_hash, peer);
        let is_true = signer.is_proven_for(voter.link_key)
            && confirmation.is_none_or(|&(_, signature)| signer.has_signed(&message, signature))
            && concession.is_none_or(|concession| concession.is_signed_by(voter, start_hash));
        let seat =
            (0..=u8::MAX).zip(&start.seats).find(|(_, (it, _))| *it == Occupant::Player(peer));
        let participant = Participant {
            peer,
            name: voter.name.clone().into(),
            identity: signer.identity(),
            key: signer.key(),
            seat: late_seat.or(seat.map(|(id, _)| SeatId(id))),
            is_latecomer: late_seat.is_some(),
            has_signed: confirmation.is_some(),
            conceded_on: concession.map(|concession| concession.tick),
        };
        if is_true { Ok(participant) } else { Err(ResultError::Forged { peer }) }
    };
    let latecomers = end.latecomers.iter().map(|(seat, voter)| check(voter, Some(*seat)));
    start.voters.iter().map(|voter| check(voter, None)).chain(latecomers).collect()
}

impl ProvenResult {
    /// Whether the players had the content for which the game gives these bytes to
    /// [`Config::content_hash`](crate::Config::content_hash).
    pub fn had_content(&self, content: &[u8]) -> bool {
        self.content == ContentHash::of(content)
    }

    /// Checks that a replay has this match's setup, every one of its commands and no other, and its
    /// last checksum. That takes no game. [`Replay::verify`] then shows that they lead there.
    pub fn check_replay<R: Read + Seek>(
        &self,
        replay: &mut Replay<R>,
    ) -> Result<(), ReplayMismatch> {
        let (header, lobby) = (replay.header(), replay.header().setup().lobby());
        let seats = lobby.seats().iter().map(|seat| (seat.occupant(), seat.settings().clone()));
        let is_same_match = (header.game(), header.game_version())
            == (&self.game, &self.game_version)
            && (header.setup().seed(), header.setup().tick_rate()) == (self.seed, self.tick_rate)
            && (lobby.settings(), lobby.files()) == (&self.settings, &self.files)
            && seats.eq(self.seats.iter().cloned());
        if !is_same_match {
            return Err(ReplayMismatch::OtherMatch);
        } else if self.input_hash == [0; 32] {
            return Err(ReplayMismatch::Void);
        } else if replay.ticks() != Some(self.first_tick..=self.tick) {
            return Err(ReplayMismatch::Ticks);
        }
        match replay.input_hash()? {
            None => Err(ReplayMismatch::Ticks),
            Some(hash) if hash != self.input_hash => Err(ReplayMismatch::Input),
            Some(_) if replay.last_checksum() != Some(self.checksum) => {
                Err(ReplayMismatch::Checksum)
            }
            Some(_) => Ok(()),
        }
    }
}

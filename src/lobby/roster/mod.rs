//! What the lobby holds: members, seats and settings. The host edits it, and all see copies.

mod seating;

use serde::{Deserialize, Serialize};

use super::{SavedMatch, SharedFile, StoredSetup};
use crate::codec::Payload;
use crate::game::DropReason;
use crate::identity::{IdentityKey, Signer};
use crate::ids::{Incarnation, PeerId, PeerSet, SeatId};
use crate::limits::{MAX_FILES, MAX_PEERS, MAX_STAR_SEATS};
use crate::lockstep::{self, Latecomer, View};
use crate::net::PublicKey;
use crate::text::Text;

const REMEMBERED_DEPARTURES: usize = 2 * MAX_PEERS;
const REMEMBERED_BANS: usize = 256;

/// Who is in the session, who sits where, and what will be played.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lobby {
    host: PeerId,
    members: Vec<Member>,
    seats: Vec<Seat>,
    settings: Payload,
    files: Vec<SharedFile>,
    saved: Option<SavedMatch>,
    revision: Revision,
    last_incarnation: Incarnation,
    /// Those who have gone since the last match began, oldest first.
    departed: Vec<(PublicKey, DropReason)>,
    /// Oldest first. A next host has to know them too.
    banned: Vec<IdentityKey>,
    pub(crate) is_star: bool,
}

/// Counts changes of what a player agrees to by being ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Revision(u32);

/// One machine in the lobby.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    id: PeerId,
    incarnation: Incarnation,
    pub(crate) key: PublicKey,
    pub(crate) signer: Signer,
    kind: MemberKind,
    name: Text,
    ready: bool,
}

/// What a member does in a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MemberKind {
    /// It has a seat.
    Player,
    /// It watches, and nobody ever waits for it.
    Spectator,
    /// It runs the match and has a vote like a player, and has no seat of its own.
    Referee,
}

/// What the host knows of a newcomer.
pub(super) struct Newcomer {
    pub name: Text,
    pub key: PublicKey,
    pub signer: Signer,
    pub kind: MemberKind,
}

/// One side of the coming match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    id: SeatId,
    occupant: Occupant,
    settings: Payload,
}

/// Who sits in a seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Occupant {
    /// The next joiner gets it.
    Open,
    /// Nobody will play it.
    Closed,
    /// This peer's player.
    Player(PeerId),
    /// An AI. This peer runs it, and submits its commands.
    Ai(PeerId),
}

/// A change to the lobby, which the host makes and a guest asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LobbyChange {
    /// Replaces the settings of the match.
    MatchSettings(Payload),
    /// Replaces the settings of a seat.
    SeatSettings(SeatId, Payload),
    /// Opens or closes a seat that has no player, puts an AI in it, or moves a player into it.
    /// A player's settings move along.
    Seat(SeatId, Occupant),
    /// Renames the player who asks. The name is made [printable](crate::printable), and cut to 128
    /// bytes. It gets a number if another member has it.
    Name(String),
    /// Exchanges whoever sits in two seats, as only the host may. Their settings move along, except
    /// in a lobby that resumes a save.
    Swap(SeatId, SeatId),
}

/// Why the lobby cannot do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum LobbyError {
    /// The session is still joining, is in a match, or has ended.
    #[error("the session is not in its lobby")]
    NotInLobby,
    /// No match is loading, or it was reported as loaded before.
    #[error("no match is waiting to be loaded")]
    NotLoading,
    /// A guest asked for something that only the host may do.
    #[error("only the host may do that")]
    NotHost,
    /// The lobby has fewer seats.
    #[error("there is no seat {0}")]
    NoSuchSeat(SeatId),
    /// No such peer is in the lobby, or it is the host where a guest is needed.
    #[error("peer {0} is not a guest in this lobby")]
    NoSuchPeer(PeerId),
    /// A player has to move or be kicked first.
    #[error("a player sits in seat {0}")]
    SeatTaken(SeatId),
    /// It was answered before, or whoever asked has gone.
    #[error("that request is no longer open")]
    NoSuchRequest,
    /// A shared file has a limit on its size, and its name is no path.
    #[error("a shared file has at most 512 MiB, and a name with no slash, colon or leading dot")]
    BadFile,
    /// [`MAX_FILES`] are shared already.
    #[error("no more than {MAX_FILES} files can be shared")]
    TooManyFiles,
    /// The match cannot start before this player is ready.
    #[error("peer {0} is not ready")]
    NotReady(PeerId),
}

impl Member {
    /// The peer's id, which stays the same for as long as it is in the session.
    pub fn id(&self) -> PeerId {
        self.id
    }

    /// The player's name. It has no control characters, and no other member has it.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The player's lasting [identity](crate::Config::identity), if it has shown one. This peer has
    /// checked its proof, unless the lobby is that of a replay or a save.
    pub fn identity(&self) -> Option<IdentityKey> {
        self.signer.identity()
    }

    /// Whether it plays, watches or referees.
    pub fn kind(&self) -> MemberKind {
        self.kind
    }

    pub(super) fn holds_up_start(&self) -> bool {
        !self.ready && self.kind != MemberKind::Spectator
    }

    /// Whether the player has agreed to the present settings.
    pub fn is_ready(&self) -> bool {
        self.ready
    }
}

impl Seat {
    /// The seat's id, which is its place in [`Lobby::seats`].
    pub fn id(&self) -> SeatId {
        self.id
    }

    /// Who sits here.
    pub fn occupant(&self) -> Occupant {
        self.occupant
    }

    /// The peer that submits this seat's commands, if it is played.
    pub fn holder(&self) -> Option<PeerId> {
        match self.occupant {
            Occupant::Player(peer) | Occupant::Ai(peer) => Some(peer),
            Occupant::Open | Occupant::Closed => None,
        }
    }

    /// The game's settings for this seat, such as a faction and a team.
    pub fn settings(&self) -> &Payload {
        &self.settings
    }
}

impl Lobby {
    /// The peer that admits players and decides the settings.
    pub fn host(&self) -> PeerId {
        self.host
    }

    /// Everybody here, in the order in which they came.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The member with this id.
    pub fn member(&self, peer: PeerId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == peer)
    }

    /// The member with this identity.
    pub fn member_with(&self, identity: IdentityKey) -> Option<&Member> {
        self.members.iter().find(|member| member.identity() == Some(identity))
    }

    /// Whether this player sits in a seat of the [save](Self::saved_match) that is not known to have
    /// been its own. The host can [swap](LobbyChange::Swap) seats.
    pub fn is_substitute(&self, peer: PeerId) -> bool {
        self.saved.is_some()
            && self.seat_of(peer).is_some_and(|seat| self.claim_of_occupant(seat).is_none())
    }

    /// All seats, played or not.
    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    /// The seat of this peer's player.
    pub fn seat_of(&self, peer: PeerId) -> Option<SeatId> {
        self.seat_with(Occupant::Player(peer))
    }

    /// The game's settings for the match, such as the map.
    pub fn settings(&self) -> &Payload {
        &self.settings
    }

    /// The save from which the next match goes on, if the host [resumes](crate::Config::resume)
    /// one.
    pub fn saved_match(&self) -> Option<&SavedMatch> {
        self.saved.as_ref()
    }

    /// The files that the host shares.
    pub fn files(&self) -> &[SharedFile] {
        &self.files
    }

    fn empty(seats: impl Iterator<Item = (Occupant, Payload)>, settings: Payload) -> Self {
        let seat = |(id, (occupant, settings))| Seat { id: SeatId(id), occupant, settings };
        let seats = (0..=u8::MAX).zip(seats).map(seat).collect();
        let (members, files, revision, last_incarnation, departed) = Default::default();
        Self {
            host: PeerId(0),
            members,
            seats,
            settings,
            files,
            saved: None,
            revision,
            last_incarnation,
            departed,
            banned: Vec::new(),
            is_star: false,
        }
    }

    pub(super) fn new(host: Newcomer, seats: usize, settings: Payload) -> Self {
        let mut lobby =
            Self::empty(std::iter::repeat_n((Occupant::Open, Payload::default()), seats), settings);
        lobby.add(host, None, PeerSet::EMPTY);
        lobby
    }

    /// The players' seats are open, the AIs are the host's, and the seats that nobody played are
    /// closed.
    pub(super) fn resuming(host: Newcomer, saved: SavedMatch, old: &Self) -> Self {
        let seats = old.seats.iter().map(|seat| {
            let occupant = match seat.occupant {
                _ if !saved.played.contains(seat.id) => Occupant::Closed,
                Occupant::Ai(_) => Occupant::Ai(PeerId(0)),
                _ => Occupant::Open,
            };
            (occupant, seat.settings.clone())
        });
        let mut lobby = Self::empty(seats, old.settings.clone());
        if host.kind == MemberKind::Player && lobby.seat_with(Occupant::Open).is_none() {
            lobby.seats[0].occupant = Occupant::Open;
        }
        lobby.saved = Some(saved);
        lobby.add(host, None, PeerSet::EMPTY);
        lobby
    }

    pub(super) fn as_stored(stored: &StoredSetup) -> Self {
        let mut lobby = Self::empty(stored.seats.iter().cloned(), stored.settings.clone());
        for (id, kind, name) in stored.members.iter().cloned() {
            let identity = stored.identities.iter().find(|&&(peer, _)| peer == id);
            let signer = Signer::as_stored(identity.map(|&(_, identity)| identity));
            lobby.enter(id, Newcomer { name, key: PublicKey::NONE, signer, kind }, None);
        }
        Self { host: stored.host, files: stored.files.clone(), ..lobby }
    }

    /// It has been played, and a rematch starts afresh.
    pub(super) fn forget_save(&mut self) {
        self.saved = None;
    }

    /// Whether a copy from the network keeps all that the rest of the engine relies on.
    pub(crate) fn is_sound(&self) -> bool {
        let peers = self.peers();
        let seat_is_sound = |(seat, id): (&Seat, u8)| {
            seat.id == SeatId(id)
                && seat.holder().is_none_or(|holder| self.players().contains(holder))
        };
        peers.iter().count() == self.members.len()
            && self.players().contains(self.host)
            && (!self.is_star || self.referee() == Some(self.host))
            && self.banned.len() <= REMEMBERED_BANS
            && self.files.len() <= MAX_FILES
            && self.files.iter().all(SharedFile::is_sound)
            && self.saved.as_ref().is_none_or(SavedMatch::is_sound)
            && self.seats.len() <= MAX_STAR_SEATS
            && self.seats.iter().zip(0..).all(seat_is_sound)
    }

    /// Whether no identity is here twice, and each has vouched for its member's key. That is slow, so
    /// those that are in the lobby `checked` pass.
    pub(super) fn are_identities_proven(&self, checked: Option<&Self>) -> bool {
        self.members.iter().all(|member| {
            let Some(identity) = member.identity() else { return true };
            let is_same = |known: &Member| (known.key, known.signer) == (member.key, member.signer);
            self.member_with(identity).is_some_and(|first| first.id == member.id)
                && (checked.and_then(|lobby| lobby.member_with(identity)).is_some_and(is_same)
                    || member.signer.is_proven_for(member.key))
        })
    }

    pub(super) fn ban(&mut self, identity: IdentityKey) {
        self.banned.retain(|&known| known != identity);
        self.banned.push(identity);
        self.banned.drain(..self.banned.len().saturating_sub(REMEMBERED_BANS));
    }

    pub(super) fn is_banned(&self, identity: IdentityKey) -> bool {
        self.banned.contains(&identity)
    }

    pub(crate) fn peers(&self) -> PeerSet {
        self.members.iter().map(Member::id).collect()
    }

    /// The members that run a match in lockstep: all but the spectators.
    pub(crate) fn players(&self) -> PeerSet {
        self.voters().map(|member| member.peer).collect()
    }

    fn playing(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.kind != MemberKind::Spectator)
    }

    pub(crate) fn voters(&self) -> impl Iterator<Item = lockstep::Member> {
        self.playing()
            .map(|member| lockstep::Member { peer: member.id, incarnation: member.incarnation })
    }

    pub(crate) fn player_with(&self, key: PublicKey) -> Option<&Member> {
        self.playing().find(|member| member.key == key)
    }

    pub(crate) fn referee(&self) -> Option<PeerId> {
        self.members.iter().find(|member| member.kind == MemberKind::Referee).map(Member::id)
    }

    pub(super) fn holder_of(&self, key: PublicKey) -> Option<PeerId> {
        self.members.iter().find(|member| member.key == key).map(Member::id)
    }

    pub(crate) fn player_keys(&self) -> impl Iterator<Item = (PeerId, PublicKey)> {
        self.playing().map(|member| (member.id, member.key))
    }

    pub(crate) fn view(&self) -> View {
        let view = View::first(self.host, self.referee(), self.voters());
        if self.is_star { view.into_star() } else { view }
    }

    /// The referee, if the others are linked to it alone.
    pub(crate) fn hub(&self) -> Option<PeerId> {
        self.is_star.then_some(self.host)
    }

    /// The members to which this one is to have a link.
    pub(crate) fn neighbours_of(&self, peer: PeerId) -> PeerSet {
        self.hub()
            .filter(|&hub| hub != peer)
            .map_or_else(|| self.peers().without(peer), PeerSet::only)
    }

    /// This lobby of a match's start, with those in it who have dropped in since. One of them may have the id of a
    /// spectator who has gone.
    pub(crate) fn with_latecomers(&self, latecomers: &[Latecomer]) -> Self {
        let mut lobby = self.clone();
        for Latecomer { peer, seat, key, name, signer } in latecomers.iter().cloned() {
            let is_replaced = |it: &Member| {
                it.kind == MemberKind::Spectator
                    && signer.identity().is_some()
                    && it.identity() == signer.identity()
            };
            lobby.members.retain(|member| member.id != peer && !is_replaced(member));
            let seat = Some(seat).filter(|seat| seat.index() < self.seats.len());
            lobby.enter(peer, Newcomer { name, key, signer, kind: MemberKind::Player }, seat);
        }
        lobby
    }

    pub(super) fn note_departure(&mut self, key: PublicKey, reason: DropReason) {
        let reason = self.departure_of(key).filter(|earlier| earlier.is_final()).unwrap_or(reason);
        self.departed.retain(|&(known, _)| known != key);
        if self.departed.len() >= REMEMBERED_DEPARTURES {
            let forgivable = self.departed.iter().position(|(_, reason)| !reason.is_final());
            self.departed.remove(forgivable.unwrap_or(0));
        }
        self.departed.push((key, reason));
    }

    pub(crate) fn departure_of(&self, key: PublicKey) -> Option<DropReason> {
        self.departed.iter().find(|&&(known, _)| known == key).map(|&(_, reason)| reason)
    }

    pub(super) fn forget_departures(&mut self) {
        self.departed.clear();
    }

    /// Lists a file in place of any of the same name, or with `None` only takes that off the list.
    pub(super) fn list_file(
        &mut self,
        name: &str,
        file: Option<SharedFile>,
    ) -> Result<(), LobbyError> {
        let mut files: Vec<_> =
            self.files.iter().filter(|old| old.name() != name).cloned().chain(file).collect();
        files.sort_by(|a, b| a.name().cmp(b.name()));
        if files.len() > MAX_FILES {
            return Err(LobbyError::TooManyFiles);
        }
        if std::mem::replace(&mut self.files, files) != self.files {
            self.withdraw_ready();
        }
        Ok(())
    }

    pub(super) fn revision(&self) -> Revision {
        self.revision
    }

    pub(super) fn seat_with(&self, occupant: Occupant) -> Option<SeatId> {
        self.seats.iter().find(|seat| seat.occupant == occupant).map(Seat::id)
    }

    pub(super) fn set_host(&mut self, host: PeerId) {
        self.host = host;
    }

    /// The old host may have admitted somebody of whom our copy knows nothing.
    pub(super) fn note_incarnations(&mut self, view: &View) {
        self.last_incarnation =
            view.members().map(|member| member.incarnation).fold(self.last_incarnation, Ord::max);
    }

    /// Has no effect if the settings have changed since the player saw them. Returns whether it had
    /// any.
    pub(super) fn set_ready(&mut self, peer: PeerId, revision: Revision, ready: bool) -> bool {
        let current = revision == self.revision;
        self.members.iter_mut().find(|member| member.id == peer).is_some_and(|member| {
            let ready = ready && (current || member.ready);
            std::mem::replace(&mut member.ready, ready) != ready
        })
    }

    pub(super) fn withdraw_ready(&mut self) {
        self.revision.0 = self.revision.0.wrapping_add(1);
        self.members.iter_mut().for_each(|member| member.ready = false);
    }
}

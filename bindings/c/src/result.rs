//! The end of a match, and checking a signed one.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use quickmarch::{Checksum, MatchResult, PeerId, ProvenResult, SignedResult, TickNumber};

use crate::arena::{Arena, QmIds, seat_or_none};
use crate::arguments::{QmBytes, Text, output};
use crate::handle;
use crate::status::{OrStatus, QmStatus, guard};

/// How a match has ended.
#[repr(C)]
pub struct QmEnd {
    pub result: QmMatchResult,
    /// The last tick.
    pub tick: u32,
    pub checksum: u64,
    /// The peers that ended on this tick and checksum.
    pub confirmed_by: QmIds,
}

#[repr(C)]
pub enum QmMatchResult {
    /// A quorum has confirmed it, and nobody can have been told of another agreed end.
    Agreed,
    /// Too few have confirmed it. Another side may have played on too.
    Unconfirmed,
    /// The states parted, and nothing could say which was right.
    Void,
}

/// Owns a `QmProvenResult`.
pub struct QmResult(Mutex<Arena>);

/// What the signatures of a result prove.
#[repr(C)]
pub struct QmProvenResult {
    /// Its `confirmed_by` are those who have signed.
    pub end: *const QmEnd,
    pub game: Text,
    pub game_version: Text,
    /// It names the match, so that a ladder can count each once.
    pub match_hash: QmBytes,
    pub settings: QmBytes,
    /// What `qm_tick_finish` was given.
    pub outcome: QmBytes,
    pub participants: *const *const QmParticipant,
    pub participant_count: usize,
    /// Whether the referee that you trust has signed it.
    pub is_refereed: bool,
}

#[repr(C)]
pub struct QmParticipant {
    pub peer: i32,
    pub seat: i32,
    pub name: Text,
    /// Or null, if it played with none.
    pub identity: Text,
    pub has_signed: bool,
    pub has_conceded: bool,
}

impl QmEnd {
    pub(crate) fn new(
        result: MatchResult,
        tick: TickNumber,
        checksum: Checksum,
        confirmed_by: &[PeerId],
        arena: &mut Arena,
    ) -> *const Self {
        let result = match result {
            MatchResult::Agreed => QmMatchResult::Agreed,
            MatchResult::Void => QmMatchResult::Void,
            _ => QmMatchResult::Unconfirmed,
        };
        let confirmed_by = arena.peers(confirmed_by);
        arena.one(Self { result, tick: tick.0, checksum: checksum.0, confirmed_by })
    }
}

impl QmProvenResult {
    fn of(proven: &ProvenResult, arena: &mut Arena) -> *const Self {
        let signers: Vec<_> =
            proven.participants.iter().filter(|it| it.has_signed).map(|it| it.peer).collect();
        let view = Self {
            end: QmEnd::new(proven.result, proven.tick, proven.checksum, &signers, arena),
            game: arena.text(&proven.game),
            game_version: arena.text(&proven.game_version),
            match_hash: arena.bytes(proven.match_hash.to_bytes().into()),
            settings: arena.payload(&proven.settings),
            outcome: arena.payload(&proven.outcome),
            participants: arena.list(&proven.participants, |arena, it| QmParticipant {
                peer: it.peer.0.into(),
                seat: seat_or_none(it.seat),
                name: arena.text(&it.name),
                identity: arena.optional_text(it.identity),
                has_signed: it.has_signed,
                has_conceded: it.conceded_on.is_some(),
            }),
            participant_count: proven.participants.len(),
            is_refereed: proven.is_refereed,
        };
        arena.one(view)
    }
}

/// Checks the bytes of `QM_EVENT_KIND_SIGNED`, with no network and no game. `referee` is the identity of a referee
/// that you trust, or null. `proven` is valid until `result` is freed; count it only if its end is agreed.
#[unsafe(no_mangle)]
pub extern "C" fn qm_result_verify(
    bytes: QmBytes,
    referee: Text,
    result: Option<&mut MaybeUninit<*mut QmResult>>,
    proven: Option<&mut MaybeUninit<*const QmProvenResult>>,
) -> QmStatus {
    guard(|| {
        let (result, proven) =
            (output(result, "result", null_mut())?, output(proven, "proven", null())?);
        let referee = referee.optional("referee")?.map(str::parse).transpose();
        let referee = referee.or_status(QmStatus::BadArgument)?;
        let found = SignedResult::verify(bytes.read("bytes")?, referee.as_slice());
        let mut arena = Arena::default();
        *proven = QmProvenResult::of(&found.or_status(QmStatus::BadFile)?, &mut arena);
        *result = handle::new(QmResult(Mutex::new(arena)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_result_free(result: *mut QmResult) -> QmStatus {
    guard(|| handle::free(result, "result", |result| &result.0))
}

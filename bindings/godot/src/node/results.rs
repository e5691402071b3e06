//! The end of a match, and checking a signed one.

use godot::prelude::*;
use quickmarch::{Checksum, GameError, MatchResult, PeerId, SignedResult, TickNumber};

use super::Quickmarch;
use crate::values::{self, name_of, seat_or_none, text};

pub(super) fn describe_end(
    result: MatchResult,
    tick: TickNumber,
    checksum: Checksum,
    confirmed_by: &[PeerId],
) -> VarDictionary {
    vdict! {
        "result" => &name_of(result),
        "tick" => tick.0,
        "checksum" => &text(checksum),
        "confirmed_by" => &values::peers(confirmed_by),
    }
}

#[godot_api(secondary)]
impl Quickmarch {
    /// Checks what `signed` has given, with no session. `referee` is the identity of a referee that you trust, or empty.
    ///
    /// It returns an end as `finished` has it, with the `game`, `game_version`, `match_hash`, `settings`, `outcome`,
    /// `is_refereed` and `participants`. Each of those has a `seat`, `name`, `identity` and `has_conceded`. Count it only
    /// if its `result` is `"agreed"`. It is empty if the bytes are damaged or forged.
    #[func]
    fn verify_result(&mut self, result: PackedByteArray, referee: GString) -> VarDictionary {
        let verify = || -> Result<_, GameError> {
            let referee = (!referee.is_empty()).then(|| referee.to_string().parse()).transpose()?;
            Ok(SignedResult::verify(result.as_slice(), referee.as_slice())?)
        };
        let Ok(proven) = verify().map_err(|error| self.report(Err(error))) else {
            return VarDictionary::new();
        };
        let signers: Vec<_> =
            proven.participants.iter().filter(|it| it.has_signed).map(|it| it.peer).collect();
        let participants = proven.participants.iter().map(|it| {
            vdict! {
                "peer" => it.peer.0,
                "seat" => seat_or_none(it.seat),
                "name" => &text(&it.name),
                "identity" => &it.identity.map(text).unwrap_or_default(),
                "has_conceded" => it.conceded_on.is_some(),
            }
        });
        let mut described = describe_end(proven.result, proven.tick, proven.checksum, &signers);
        let rest = vdict! {
            "game" => &text(&proven.game),
            "game_version" => &text(&proven.game_version),
            "match_hash" => &PackedByteArray::from(proven.match_hash.to_bytes()),
            "settings" => &self.codec().read_payload(&proven.settings),
            "outcome" => &self.codec().read_payload(&proven.outcome),
            "is_refereed" => proven.is_refereed,
            "participants" => &participants.collect::<Array<VarDictionary>>(),
        };
        described.extend_dictionary(&rest, true);
        described
    }
}

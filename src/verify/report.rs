//! The file that a desync leaves behind. It can be read with none of the game's code.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::diagnosis::{Diagnosis, DiffSummary};
use crate::codec::frames::{self, Format};
use crate::codec::inspect::{CommandReader, Dump, Outline};
use crate::codec::{self, FileError};
use crate::game::RawTick;
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::limits::MAX_SNAPSHOT_BYTES;
use crate::lobby::{GameBuild, MatchSetup};
use crate::text::{Text, printable_within};
use crate::verify::{Authority, DesyncCause, Split};

const FORMAT: Format = Format { magic: *b"QMDR", version: 2, name: "desync report" };
const HEADING: u8 = 1;
const STATE: u8 = 2;
const INPUTS: u8 = 3;
const MAX_INPUT_TEXT_BYTES: usize = 400;

/// Both states of a desync, and the commands that led up to them. `quickmarch desync FILE` shows
/// one.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.desync");
/// let report = quickmarch::DesyncReport::read(std::fs::File::open(path)?)?;
/// let diagnosis = report.diagnose(10);
/// assert_eq!(diagnosis.differences[0].path, "players[0].resource");
/// # Ok::<(), quickmarch::GameError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct DesyncReport(Arc<Contents>);

#[derive(PartialEq, Eq)]
struct Contents {
    heading: Heading,
    /// The minority's first.
    dumps: [Dump; 2],
    inputs: Vec<ReportedInput>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Heading<S = Split> {
    game: Text,
    version: Text,
    split: S,
    compared: TickNumber,
    names: Vec<(PeerId, Text)>,
}

/// In version 1, the minority and the majority are each a mask of 64 bits.
type SplitV1 = (TickNumber, DesyncCause, u64, u64, Authority);

impl From<Heading<SplitV1>> for Heading {
    fn from(Heading { game, version, split, compared, names }: Heading<SplitV1>) -> Self {
        let (tick, cause, minority, majority, authority) = split;
        let [minority, majority] = [minority, majority]
            .map(|mask| (0..64).filter(|id| mask >> id & 1 == 1).map(PeerId).collect());
        Self {
            game,
            version,
            split: Split { tick, cause, minority, majority, authority },
            compared,
            names,
        }
    }
}

/// A command or a [`Change`](crate::Change) that ran shortly before a desync.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReportedInput {
    /// When it ran.
    pub tick: TickNumber,
    /// The seat that gave a command.
    pub seat: Option<SeatId>,
    /// Its value, for people. It is cut short, and holds no control character.
    pub text: String,
    /// The encoded command.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Whether the minority ran it.
    pub in_minority: bool,
    /// Whether the majority ran it.
    pub in_majority: bool,
}

impl Heading {
    pub fn new(setup: &MatchSetup, split: Split, compared: TickNumber) -> Self {
        let members = setup.lobby().members().iter();
        let names = members.map(|member| (member.id(), member.name().into())).collect();
        let GameBuild { game, version, .. } = setup.start.build.clone();
        Self { game, version, split, compared, names }
    }
}

/// One list of what both sides ran. A tick on which they ran different things is in it twice.
pub(super) fn merge(sides: &[Vec<RawTick>; 2], read_command: CommandReader) -> Vec<ReportedInput> {
    let brief = |dump: Result<Dump, _>| {
        dump.and_then(|dump| dump.brief(MAX_INPUT_TEXT_BYTES))
            .unwrap_or_else(|error| format!("({error})"))
    };
    let mut merged = Vec::new();
    for tick in sides.iter().flatten().map(|input| input.number).collect::<BTreeSet<_>>() {
        let [ours, theirs] =
            sides.each_ref().map(|side| side.iter().find(|input| input.number == tick));
        let is_shared =
            ours.map(|input| input.hash_onto(0)) == theirs.map(|input| input.hash_onto(0));
        for (input, in_minority, in_majority) in
            [(ours, true, is_shared), (theirs.filter(|_| !is_shared), false, true)]
        {
            let Some(input) = input else { continue };
            let changes =
                input.changes.iter().map(|change| (None, brief(Dump::of(change)), Vec::new()));
            let given = input.commands.iter().map(|command| {
                (Some(command.seat), brief(read_command(&command.bytes)), command.bytes.clone())
            });
            for (seat, text, bytes) in changes.chain(given) {
                merged.push(ReportedInput { tick, seat, text, bytes, in_minority, in_majority });
            }
        }
    }
    merged
}

impl DesyncReport {
    /// There is none of states that no reader would take.
    pub(super) fn new(
        heading: Heading,
        dumps: [Dump; 2],
        inputs: Vec<ReportedInput>,
    ) -> Option<Self> {
        let fits = dumps.iter().all(|dump| dump.size() + 32 <= MAX_SNAPSHOT_BYTES);
        fits.then(|| Self::of(heading, dumps, inputs))
    }

    fn of(heading: Heading, dumps: [Dump; 2], mut inputs: Vec<ReportedInput>) -> Self {
        for input in &mut inputs {
            input.text = printable_within(&input.text, 2 * MAX_INPUT_TEXT_BYTES);
        }
        Self(Arc::new(Contents { heading, dumps, inputs }))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, in this release or an earlier one.
    pub fn read(source: impl Read) -> Result<Self, FileError> {
        let mut frames = FORMAT.open(source)?;
        let heading = match frames.version() {
            1 => frames.expect(HEADING)?.value::<Heading<SplitV1>>()?.into(),
            _ => frames.expect(HEADING)?.value()?,
        };
        let mut dump = || {
            let frame = frames.expect(STATE)?;
            let dump = codec::decode::<Dump>(&frame.unpacked()?)
                .and_then(|dump| dump.check().map(|()| dump));
            dump.map_err(|_| frame.head.damaged())
        };
        let (dumps, inputs) = ([dump()?, dump()?], frames.expect(INPUTS)?.value()?);
        frames.expect_end().map(|()| Self::of(heading, dumps, inputs))
    }

    /// The file. This compresses both states, so for large ones call it on another thread.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = FORMAT.preamble();
        frames::put_value(HEADING, &self.0.heading, &mut bytes);
        for dump in &self.0.dumps {
            frames::put_packed(STATE, &codec::encode_message(dump), &mut bytes);
        }
        frames::put_value(INPUTS, &self.0.inputs, &mut bytes);
        bytes
    }

    /// Writes the file, so that a crash leaves all of it or none.
    #[cfg(not(target_family = "wasm"))]
    pub fn write(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        codec::atomic::write_file(path.as_ref(), &self.to_bytes(), codec::atomic::Readers::AsUsual)
    }

    /// The name of the game.
    pub fn game(&self) -> &str {
        self.0.heading.game.as_str()
    }

    /// The version of the game.
    pub fn game_version(&self) -> &str {
        self.0.heading.version.as_str()
    }

    /// The name that a peer had in the lobby.
    pub fn name_of(&self, peer: PeerId) -> Option<&str> {
        self.0.heading.names.iter().find(|(id, _)| *id == peer).map(|(_, name)| name.as_str())
    }

    /// Compares the two states, and lists up to `limit` differences.
    pub fn diagnose(&self, limit: usize) -> Diagnosis {
        let Heading { split, compared, .. } = self.0.heading;
        let summary = DiffSummary::between(split, compared, &self.0.dumps, limit);
        Diagnosis::new(split, Some(summary), None)
    }

    /// What ran from a second before the desync through the tick that was compared.
    pub fn inputs(&self) -> &[ReportedInput] {
        &self.0.inputs
    }

    /// The whole of the minority's state, as lines of text.
    pub fn minority_state(&self) -> impl fmt::Display {
        Outline(&self.0.dumps[0])
    }

    /// The whole of the majority's state, as lines of text.
    pub fn majority_state(&self) -> impl fmt::Display {
        Outline(&self.0.dumps[1])
    }
}

impl fmt::Debug for DesyncReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DesyncReport")
            .field("tick", &self.0.heading.split.tick)
            .finish_non_exhaustive()
    }
}

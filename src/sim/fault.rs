//! Things that go wrong on purpose.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::InputError;
use crate::game::Speed;
use crate::ids::{PeerId, PeerSet};
use crate::limits::{MAX_COMMAND_BYTES, MAX_PEERS, MAX_PENDING_COMMANDS};

const LONGEST_SECONDS: f64 = 1e7;
const LARGEST_DRIFT_PPM: i32 = 100_000;
pub(super) const LAST_GASP: Duration = Duration::from_millis(100);
const FORMS: &str = "expected kill, join, leave, kick, eject, rebind, save, playon, desync or diverge:SLOT@T; \
                     handover:A-B@T; restart, outage, pause or hitch:SLOT@T+D; \
                     cut or oneway:A-B@T[+D]; split:A,B,..@T[+D]; slow, speed or drift:SLOT@T=N; \
                     loss, duplicate, reorder or corrupt:SLOT@T+D=PERCENT; or burst:SLOT@T=COUNTxBYTES";

/// One fault at one time. It parses from, and shows as, these forms. `T` and `D` are seconds of
/// wall time, and `T` counts from the match's first tick.
///
/// | form | meaning |
/// |---|---|
/// | `kill:SLOT@T` | the peer dies; its last 100 ms of datagrams reach only some peers |
/// | `restart:SLOT@T+D` | it dies, and starts afresh `D` later with only its ticket |
/// | `pause:SLOT@T+D`, `speed:SLOT@T=PERCENT` | it pauses the match for `D`; it asks for that speed |
/// | `leave:SLOT@T`, `kick:SLOT@T` | it leaves; the host kicks it |
/// | `join:SLOT@T` | the match starts with this seat open, and a new player drops in |
/// | `outage:SLOT@T+D` | nothing reaches or leaves it for `D` |
/// | `cut:A-B@T[+D]`, `oneway:A-B@T[+D]` | the path between two fails, both ways or from A to B |
/// | `split:A,B,..@T[+D]` | every path between these and the rest fails |
/// | `rebind:SLOT@T` | its NAT forgets all flows, and gives it new ports |
/// | `loss`, `duplicate`, `reorder`, `corrupt:SLOT@T+D=PERCENT` | that befalls what it sends |
/// | `hitch:SLOT@T+D` | its game freezes for `D` |
/// | `slow:SLOT@T=MS` | from then on each of its ticks takes `MS` milliseconds |
/// | `drift:SLOT@T=PPM` | from then on its clock gains so many parts in a million |
/// | `burst:SLOT@T=COUNTxBYTES` | it submits that many commands at once |
/// | `desync:SLOT@T` | its state is altered |
/// | `diverge:SLOT@T` | from then on its rules differ, also when a tick is run again |
/// | `eject:SLOT@T` | the rules eject its seat, after `T` of game time |
/// | `handover:A-B@T` | A hands its seat to B |
/// | `save:SLOT@T`, `playon:SLOT@T` | it asks for a save; it stops waiting for a quorum |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(super) at: Duration,
    pub(super) slot: usize,
    pub(super) kind: FaultKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultKind {
    Kill,
    /// Just before a kill, its datagrams stop reaching some of the others.
    Fade,
    Restart(Duration),
    /// The second half of a restart.
    Revive,
    Pause(Duration),
    Speed(Speed),
    Join,
    Leave,
    Kick,
    Outage(Duration),
    Cut {
        other: usize,
        lasts: Duration,
        both_ways: bool,
    },
    /// The slots on one side, of which the fault's own is the first.
    Split {
        side: PeerSet,
        lasts: Duration,
    },
    Rebind,
    Weather {
        kind: Weather,
        percent: u8,
        lasts: Duration,
    },
    Hitch(Duration),
    Slow(Duration),
    Drift(i32),
    Burst {
        count: usize,
        bytes: usize,
    },
    Desync,
    Diverge,
    Eject,
    HandOver(usize),
    Save,
    PlayOn,
}

/// What can befall single datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Weather {
    Loss,
    Duplicate,
    Reorder,
    Corrupt,
}

impl Weather {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Loss, "loss"),
        (Self::Duplicate, "duplicate"),
        (Self::Reorder, "reorder"),
        (Self::Corrupt, "corrupt"),
    ];
}

impl Fault {
    pub(super) fn name(&self) -> &'static str {
        match self.kind {
            FaultKind::Kill | FaultKind::Fade => "kill",
            FaultKind::Join => "join",
            FaultKind::Leave => "leave",
            FaultKind::Restart(_) | FaultKind::Revive => "restart",
            FaultKind::Pause(_) => "pause",
            FaultKind::Speed(_) => "speed",
            FaultKind::Kick => "kick",
            FaultKind::Outage(_) => "outage",
            FaultKind::Cut { both_ways: true, .. } => "cut",
            FaultKind::Cut { .. } => "oneway",
            FaultKind::Split { .. } => "split",
            FaultKind::Rebind => "rebind",
            FaultKind::Weather { kind, .. } => Weather::ALL[kind as usize].1,
            FaultKind::Hitch(_) => "hitch",
            FaultKind::Slow(_) => "slow",
            FaultKind::Drift(_) => "drift",
            FaultKind::Burst { .. } => "burst",
            FaultKind::Desync => "desync",
            FaultKind::Diverge => "diverge",
            FaultKind::Eject => "eject",
            FaultKind::HandOver(_) => "handover",
            FaultKind::Save => "save",
            FaultKind::PlayOn => "playon",
        }
    }

    /// Whether it can take a peer out of the match, or keep datagrams from it.
    pub(super) fn can_part_peers(&self) -> bool {
        use FaultKind::*;
        !matches!(
            self.kind,
            Join | Pause(_)
                | Speed(_)
                | Drift(_)
                | Burst { .. }
                | Desync
                | HandOver(_)
                | Save
                | PlayOn
        )
    }

    /// The steps in which it happens.
    pub(super) fn steps(self) -> Vec<Self> {
        let fade = Self { at: self.at.saturating_sub(LAST_GASP), kind: FaultKind::Fade, ..self };
        match self.kind {
            FaultKind::Kill => vec![fade, self],
            FaultKind::Restart(lasts) => {
                vec![fade, self, Self { at: self.at + lasts, kind: FaultKind::Revive, ..self }]
            }
            _ => vec![self],
        }
    }

    /// The slots that it names.
    pub(super) fn slots(&self) -> Vec<usize> {
        match self.kind {
            FaultKind::Cut { other, .. } | FaultKind::HandOver(other) => vec![self.slot, other],
            FaultKind::Split { side, .. } => side.iter().map(|slot| slot.0.into()).collect(),
            _ => vec![self.slot],
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lasts, value) = match self.kind {
            FaultKind::Outage(lasts)
            | FaultKind::Hitch(lasts)
            | FaultKind::Restart(lasts)
            | FaultKind::Pause(lasts)
            | FaultKind::Cut { lasts, .. }
            | FaultKind::Split { lasts, .. } => (lasts, None),
            FaultKind::Weather { percent, lasts, .. } => (lasts, Some(percent.to_string())),
            FaultKind::Slow(cost) => {
                (Duration::MAX, Some((cost.as_micros() as f64 / 1e3).to_string()))
            }
            FaultKind::Speed(speed) => (Duration::MAX, Some(speed.as_percent().to_string())),
            FaultKind::Drift(ppm) => (Duration::MAX, Some(ppm.to_string())),
            FaultKind::Burst { count, bytes } => (Duration::MAX, Some(format!("{count}x{bytes}"))),
            _ => (Duration::MAX, None),
        };
        let seconds = |time: Duration| time.as_micros() as f64 / 1e6;
        let slots: Vec<_> = self.slots().iter().map(ToString::to_string).collect();
        let between = if matches!(self.kind, FaultKind::Split { .. }) { "," } else { "-" };
        write!(f, "{}:{}@{}", self.name(), slots.join(between), seconds(self.at))?;
        if lasts != Duration::MAX {
            write!(f, "+{}", seconds(lasts))?;
        }
        value.map_or(Ok(()), |value| write!(f, "={value}"))
    }
}

impl FromStr for Fault {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let fault =
            parse(&text.to_ascii_lowercase().replace(' ', "")).ok_or(InputError::new(FORMS))?;
        // Room to pass the engine's limits, and none to run out of memory or time.
        let is_absurd = |count: usize, bytes: usize| {
            count > 16 * MAX_PENDING_COMMANDS
                || bytes > 64 * MAX_COMMAND_BYTES
                || count * (bytes / 1024) > 1 << 20
        };
        match fault.kind {
            FaultKind::Cut { other, .. } | FaultKind::HandOver(other) if other == fault.slot => {
                Err(InputError::new("a cut or a hand-over is between two different slots"))
            }
            FaultKind::Burst { count, bytes } if is_absurd(count, bytes) => Err(InputError::new(
                "a burst has at most 131072 commands of 16 MiB each, and 1 GiB in all",
            )),
            _ => Ok(fault),
        }
    }
}

fn parse(text: &str) -> Option<Fault> {
    let (name, rest) = text.split_once(':')?;
    let (slots, rest) = rest.split_once('@')?;
    let slot = |text: &str| text.parse().ok().filter(|&slot| slot < MAX_PEERS);
    let slots: Vec<usize> = slots.split(['-', ',']).map(slot).collect::<Option<_>>()?;
    let (rest, value) = split(rest, '=');
    let (at, lasts) = split(rest, '+');
    let (has_end, lasts) = (lasts.is_some(), lasts.map_or(Some(Duration::MAX), seconds)?);
    let kind = match (name, &slots[1..], has_end, value) {
        ("kill", [], false, None) => FaultKind::Kill,
        ("join", [], false, None) => FaultKind::Join,
        ("leave", [], false, None) => FaultKind::Leave,
        ("kick", [], false, None) => FaultKind::Kick,
        ("rebind", [], false, None) => FaultKind::Rebind,
        ("desync", [], false, None) => FaultKind::Desync,
        ("diverge", [], false, None) => FaultKind::Diverge,
        ("eject", [], false, None) => FaultKind::Eject,
        ("handover", &[to], false, None) => FaultKind::HandOver(to),
        ("save", [], false, None) => FaultKind::Save,
        ("playon", [], false, None) => FaultKind::PlayOn,
        ("outage", [], true, None) => FaultKind::Outage(lasts),
        ("hitch", [], true, None) => FaultKind::Hitch(lasts),
        ("restart", [], true, None) => FaultKind::Restart(lasts),
        ("pause", [], true, None) => FaultKind::Pause(lasts),
        ("speed", [], false, Some(percent)) => FaultKind::Speed(
            percent
                .parse()
                .ok()
                .map(Speed::percent)
                .filter(|speed| speed.as_percent().to_string() == percent)?,
        ),
        ("cut" | "oneway", &[other], _, None) => {
            FaultKind::Cut { other, lasts, both_ways: name == "cut" }
        }
        ("split", _, _, None) => {
            FaultKind::Split { side: slots.iter().map(|&slot| PeerId(slot as u8)).collect(), lasts }
        }
        ("slow", [], false, Some(ms)) => FaultKind::Slow(seconds(ms)? / 1000),
        ("drift", [], false, Some(ppm)) => FaultKind::Drift(
            ppm.parse()
                .ok()
                .filter(|ppm| (-LARGEST_DRIFT_PPM..=LARGEST_DRIFT_PPM).contains(ppm))?,
        ),
        ("burst", [], false, Some(size)) => {
            let (count, bytes) = size.split_once('x')?;
            FaultKind::Burst { count: count.parse().ok()?, bytes: bytes.parse().ok()? }
        }
        (_, [], true, Some(percent)) => {
            let &(kind, _) = Weather::ALL.iter().find(|&&(_, known)| known == name)?;
            FaultKind::Weather {
                kind,
                percent: percent.parse().ok().filter(|&percent| percent <= 100)?,
                lasts,
            }
        }
        _ => return None,
    };
    Some(Fault { at: seconds(at)?, slot: slots[0], kind })
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(first, second)| (first, Some(second)))
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds: f64 =
        text.parse().ok().filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds))?;
    Some(Duration::from_micros((seconds * 1e6).round() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::millis;

    #[test]
    fn each_form_parses_and_shows_as_it_was_written() {
        let forms = "kill:2@1.5 restart:1@2+3 pause:0@1+2 speed:1@2=150 join:1@2 leave:0@0 kick:1@2 rebind:1@2 desync:1@2 outage:2@1.001+3 hitch:1@2+0.25 \
                     cut:2-0@1 oneway:0-2@1+3 split:1,3@2+30 slow:2@1=2.5 drift:1@0=-500 burst:2@1=400x16 \
                     loss:1@2+3=50 duplicate:1@2+3=5 reorder:1@2+3=5 corrupt:1@2+3=100 \
                     diverge:1@2 eject:1@2 handover:1-0@2 save:0@1 playon:2@30";
        for text in forms.split_whitespace() {
            assert_eq!(text.parse::<Fault>().unwrap().to_string(), text);
        }
        let kind = FaultKind::Cut { other: 0, lasts: millis(3000), both_ways: true };
        assert_eq!("Cut: 2-0 @ 1.5 + 3".parse(), Ok(Fault { at: millis(1500), slot: 2, kind }));
    }

    #[test]
    fn a_missing_extra_or_absurd_part_is_refused() {
        let wrong = "kill:1 kill:1@2+3 outage:1@2 cut:1@2 cut:1-1@2 kill:1@-2 kill:1@nan speed:1@2=5 loss:1@2+3=101 burst:1@2=9999999999x9";
        for text in wrong.split(' ') {
            assert!(text.parse::<Fault>().is_err(), "{text}");
        }
    }
}

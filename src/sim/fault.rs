//! Things that go wrong on purpose.

use std::str::FromStr;
use std::time::Duration;

use super::InputError;
use crate::limits::{MAX_COMMAND_BYTES, MAX_PENDING_COMMANDS};

const LONGEST_SECONDS: f64 = 1e7;
const LAST_GASP: Duration = Duration::from_millis(100);
const FORMS: &str = "expected kill:SLOT@T, outage:SLOT@T+D, cut:A-B@T[+D], slow:SLOT@T=MS, \
                     burst:SLOT@T=COUNTxBYTES, desync:SLOT@T or rebind:SLOT@T";

/// One fault at one time. It parses from these forms, where `T` and `D` are seconds of wall time,
/// and `T` counts from the match's first tick:
///
/// | form | meaning |
/// |---|---|
/// | `kill:SLOT@T` | the peer dies; its last 100 ms of datagrams reach only some peers |
/// | `outage:SLOT@T+D` | nothing reaches or leaves it for `D` |
/// | `cut:A-B@T`, `cut:A-B@T+D` | the path between two peers fails |
/// | `slow:SLOT@T=MS` | from then on each of its ticks takes `MS` milliseconds |
/// | `burst:SLOT@T=COUNTxBYTES` | it submits that many commands at once |
/// | `desync:SLOT@T` | its state is altered |
/// | `rebind:SLOT@T` | its NAT forgets all flows, and gives it new ports |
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
    Outage(Duration),
    Cut {
        other: usize,
        lasts: Duration,
    },
    Slow(Duration),
    Burst {
        count: usize,
        bytes: usize,
    },
    Desync,
    Rebind,
}

impl Fault {
    /// What happens before this fault, if anything does.
    pub(super) fn prelude(self) -> Option<Self> {
        let at = self.at.saturating_sub(LAST_GASP);
        (self.kind == FaultKind::Kill).then_some(Self { at, kind: FaultKind::Fade, ..self })
    }

    pub(super) fn highest_slot(&self) -> usize {
        if let FaultKind::Cut { other, .. } = self.kind { other.max(self.slot) } else { self.slot }
    }
}

impl FromStr for Fault {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let fault =
            parse(&text.to_ascii_lowercase().replace(' ', "")).ok_or(InputError::new(FORMS))?;
        match fault.kind {
            FaultKind::Cut { other, .. } if other == fault.slot => {
                Err(InputError::new("a cut is between two different slots"))
            }
            // Room to pass the engine's limits, and none to run out of memory or time.
            FaultKind::Burst { count, bytes }
                if count > 16 * MAX_PENDING_COMMANDS
                    || bytes > 64 * MAX_COMMAND_BYTES
                    || count * (bytes / 1024) > 1 << 20 =>
            {
                Err(InputError::new(
                    "a burst has at most 131072 commands of 16 MiB each, and 1 GiB in all",
                ))
            }
            _ => Ok(fault),
        }
    }
}

fn parse(text: &str) -> Option<Fault> {
    let (name, rest) = text.split_once(':')?;
    let (slots, rest) = rest.split_once('@')?;
    let ((slot, other), (rest, value)) = (split(slots, '-'), split(rest, '='));
    let (at, lasts) = split(rest, '+');
    let kind = match (name, other, lasts, value) {
        ("kill", None, None, None) => FaultKind::Kill,
        ("outage", None, Some(lasts), None) => FaultKind::Outage(seconds(lasts)?),
        ("cut", Some(other), lasts, None) => FaultKind::Cut {
            other: other.parse().ok()?,
            lasts: lasts.map_or(Some(Duration::MAX), seconds)?,
        },
        ("slow", None, None, Some(ms)) => FaultKind::Slow(seconds(ms)? / 1000),
        ("burst", None, None, Some(size)) => {
            let (count, bytes) = size.split_once('x')?;
            FaultKind::Burst { count: count.parse().ok()?, bytes: bytes.parse().ok()? }
        }
        ("rebind", None, None, None) => FaultKind::Rebind,
        ("desync", None, None, None) => FaultKind::Desync,
        _ => return None,
    };
    Some(Fault { at: seconds(at)?, slot: slot.parse().ok()?, kind })
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(first, second)| (first, Some(second)))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok().filter(|&seconds| seconds <= LONGEST_SECONDS)?)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::millis;

    #[test]
    fn each_form_parses() {
        for (text, kind) in [
            ("kill:2@1.5", FaultKind::Kill),
            ("outage:2@1.5+3", FaultKind::Outage(millis(3000))),
            ("cut:2-0@1.5", FaultKind::Cut { other: 0, lasts: Duration::MAX }),
            ("Cut: 2-0 @ 1.5 + 3", FaultKind::Cut { other: 0, lasts: millis(3000) }),
            ("slow:2@1.5=40", FaultKind::Slow(millis(40))),
            ("burst:2@1.5=400x16", FaultKind::Burst { count: 400, bytes: 16 }),
            ("desync:2@1.5", FaultKind::Desync),
        ] {
            assert_eq!(text.parse(), Ok(Fault { at: millis(1500), slot: 2, kind }));
        }
    }

    #[test]
    fn a_missing_extra_or_absurd_part_is_refused() {
        for text in [
            "",
            "kill:1",
            "kill:1@2+3",
            "outage:1@2",
            "cut:1@2",
            "cut:1-1@2",
            "kill:1@-2",
            "kill:1@nan",
            "burst:1@2=9999999999x9",
        ] {
            assert!(text.parse::<Fault>().is_err(), "{text}");
        }
    }
}

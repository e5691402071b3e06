//! Where this peer's ticks come from.

use super::contest::Contest;
use super::event::Stats;
use super::watch::Watch;
use crate::game::Checksum;
use crate::ids::TickNumber;
use crate::lockstep::Awaited;
use crate::mesh::Mesh;
use crate::time::{Moment, earliest};

/// A player who is on its way back goes through all of these in turn.
#[derive(Default)]
pub enum Part {
    #[default]
    Absent,
    /// It is fed: as a spectator, or to catch up.
    Watching(Box<Watch>),
    /// It is still fed, and votes already.
    Arriving(Box<Watch>, Box<Contest>),
    Playing(Box<Contest>),
}

impl Part {
    pub fn watch(&self) -> Option<&Watch> {
        match self {
            Self::Watching(watch) | Self::Arriving(watch, _) => Some(watch),
            Self::Absent | Self::Playing(_) => None,
        }
    }

    pub fn watch_mut(&mut self) -> Option<&mut Watch> {
        match self {
            Self::Watching(watch) | Self::Arriving(watch, _) => Some(watch),
            Self::Absent | Self::Playing(_) => None,
        }
    }

    /// The contest, if we are in the view.
    pub fn contest(&self) -> Option<&Contest> {
        match self {
            Self::Arriving(_, contest) | Self::Playing(contest) => Some(contest),
            Self::Absent | Self::Watching(_) => None,
        }
    }

    pub fn contest_mut(&mut self) -> Option<&mut Contest> {
        match self {
            Self::Arriving(_, contest) | Self::Playing(contest) => Some(contest),
            Self::Absent | Self::Watching(_) => None,
        }
    }

    /// The contest, if our ticks come from it.
    pub fn played(&self) -> Option<&Contest> {
        if let Self::Playing(contest) = self { Some(contest) } else { None }
    }

    pub fn played_mut(&mut self) -> Option<&mut Contest> {
        if let Self::Playing(contest) = self { Some(contest) } else { None }
    }

    pub fn take(&mut self) -> (Option<Box<Watch>>, Option<Box<Contest>>) {
        match std::mem::take(self) {
            Self::Absent => (None, None),
            Self::Watching(watch) => (Some(watch), None),
            Self::Arriving(watch, contest) => (Some(watch), Some(contest)),
            Self::Playing(contest) => (None, Some(contest)),
        }
    }

    pub fn of(watch: Option<Box<Watch>>, contest: Option<Box<Contest>>) -> Self {
        match (watch, contest) {
            (None, None) => Self::Absent,
            (Some(watch), None) => Self::Watching(watch),
            (Some(watch), Some(contest)) => Self::Arriving(watch, contest),
            (None, Some(contest)) => Self::Playing(contest),
        }
    }
}

/// What the source of the ticks has to say, whichever it is.
impl Part {
    /// The tick whose state the game holds, if that is a state of the match.
    pub fn game_tick(&self) -> Option<TickNumber> {
        match self {
            Self::Absent => None,
            Self::Watching(watch) | Self::Arriving(watch, _) => {
                watch.follower.has_state().then(|| watch.follower.last_run())
            }
            Self::Playing(contest) => Some(contest.audit().verifier().ran()),
        }
    }

    /// The last tick and checksum, if the game is in a state that could be the match's last.
    pub fn position(&self) -> Option<(TickNumber, Checksum)> {
        self.watch()
            .map_or_else(|| self.played()?.last_position(), |watch| watch.follower.position())
    }

    /// Whether the side that our ticks come from has a quorum, if they come from any.
    pub fn has_quorum(&self) -> Option<bool> {
        match self {
            Self::Absent => None,
            Self::Watching(watch) if watch.is_spectating() => Some(watch.follower.has_quorum()),
            // Its own return may be what gives that side its quorum back.
            Self::Watching(_) | Self::Arriving(..) => None,
            Self::Playing(contest) => Some(contest.view().has_quorum()),
        }
    }

    pub fn has_chore(&self) -> bool {
        match self {
            Self::Absent => false,
            Self::Watching(watch) | Self::Arriving(watch, _) => watch.follower.has_chore(),
            Self::Playing(contest) => contest.has_chore(),
        }
    }

    pub fn halted_since(&self) -> Option<Moment> {
        self.watch().map_or_else(|| self.played()?.halted_since(), Watch::halted_since)
    }

    pub fn awaited(&self, now: Moment, mesh: &Mesh) -> Vec<Awaited> {
        match self {
            Self::Absent => Vec::new(),
            Self::Watching(watch) | Self::Arriving(watch, _) => watch.awaited(mesh, now),
            Self::Playing(contest) => contest.awaited(now, mesh),
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([
            self.contest().and_then(Contest::deadline),
            self.watch().and_then(Watch::deadline),
        ])
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        match self {
            Self::Absent => 1.0,
            Self::Watching(watch) | Self::Arriving(watch, _) => watch.follower.interpolation(now),
            Self::Playing(contest) => contest.scheduler().interpolation(now),
        }
    }

    pub fn stats(&self, now: Moment, mesh: &Mesh) -> Stats {
        let stats = Stats { awaited: self.awaited(now, mesh), ..Stats::default() };
        match self {
            Self::Absent => stats,
            Self::Watching(watch) | Self::Arriving(watch, _) => Stats {
                tick: watch.follower.last_run(),
                checksum: watch.follower.checksum(),
                pace: watch.follower.pace(),
                ..stats
            },
            Self::Playing(contest) => {
                let scheduler = contest.scheduler();
                Stats {
                    tick: scheduler.last_game_tick(),
                    turn: scheduler.turn(),
                    turn_length: scheduler.delay() / 2,
                    checksum: contest.checksum(),
                    pace: scheduler.pace(),
                    furthest: scheduler.furthest(),
                    ..stats
                }
            }
        }
    }
}

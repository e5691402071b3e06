//! What a game implements, and what it is handed on each tick.

mod input;
mod pace;
mod recovery;
mod state;
mod tick;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use input::{InputHash, RawCommand, RawTick};
pub use pace::{Pace, PaceRequest, Petition, Speed};

pub use recovery::Recovery;
pub use state::{Checksum, Snapshot};
pub use tick::{Change, DropReason, Issued, Tick, TickMode};

use crate::codec;
use crate::codec::inspect::Inspector;

/// Any failure of the game's own.
pub type GameError = Box<dyn std::error::Error + Send + Sync>;

/// A game whose whole state is one serde value.
///
/// A game that borrows context, can fail, or keeps its state elsewhere, as an ECS does,
/// implements [`Simulation`] instead.
///
/// ```
/// use quickmarch::{Game, SeatId, Tick, TickNumber};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Scores([u32; 2]);
///
/// impl Game for Scores {
///     type Command = u32;
///
///     fn step(&mut self, tick: &Tick<u32>) {
///         for (seat, points) in tick.commands() {
///             self.0[seat.index()] += points;
///         }
///     }
/// }
///
/// let mut scores = Scores([0, 0]);
/// scores.step(&Tick::new(TickNumber(1), [(SeatId(1), 5)]));
/// assert_eq!(scores.0, [0, 5]);
/// ```
pub trait Game: Serialize + DeserializeOwned {
    /// What a player can order.
    type Command: Serialize + DeserializeOwned;

    /// Runs one tick. The result must depend on nothing but `self` and `tick`.
    fn step(&mut self, tick: &Tick<Self::Command>);

    /// Whether a peer may pause, resume or change the speed. By default anybody may. Every player
    /// asks this after the same tick, so the answer must depend on nothing but `self` and the
    /// petition. A pause ends by itself when the player who made it is dropped.
    fn permits(&self, _petition: &Petition) -> bool {
        true
    }
}

/// The general form of [`Game`], which every `Game` has already.
///
/// A session borrows the simulation only for the length of a call, so this can be implemented on
/// a short-lived struct of references to the state and to whatever else the rules need.
///
/// ```
/// use quickmarch::{GameError, Simulation, Snapshot, Tick};
///
/// struct Frame<'a> {
///     gold: &'a mut u32,
///     prices: &'a [u32], // context: not hashed, not saved
/// }
///
/// impl Simulation for Frame<'_> {
///     type Command = usize;
///
///     fn try_step(&mut self, tick: &Tick<usize>) -> Result<(), GameError> {
///         for (_, &item) in tick.commands() {
///             *self.gold += self.prices.get(item).unwrap_or(&0);
///         }
///         Ok(())
///     }
///
///     fn state(&self) -> impl serde::Serialize {
///         &self.gold
///     }
///
///     fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
///         *self.gold = snapshot.decode()?;
///         Ok(())
///     }
/// }
/// ```
pub trait Simulation {
    /// What a player can order.
    type Command: Serialize + DeserializeOwned;

    /// Runs one tick. An error takes this peer out of the session, as its state is then unknown.
    fn try_step(&mut self, tick: &Tick<Self::Command>) -> Result<(), GameError>;

    /// All that the rules read and change. Checksums and snapshots are made from this view.
    fn state(&self) -> impl Serialize;

    /// Replaces the state with one that [`snapshot`](Self::snapshot) wrote.
    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError>;

    /// Appends the state to `out`. By default this encodes [`state`](Self::state).
    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        Ok(codec::state::encode(&self.state(), out)?)
    }

    /// The game's own checksum, if it has a quicker one than a hash of the snapshot.
    fn checksum(&self) -> Option<Checksum> {
        None
    }

    /// When a match loads, the session refuses a `HashMap` or `HashSet` that would give each peer another checksum.
    /// It cannot see one behind a trait object, so a state that has such parts calls
    /// [`Checksum::check_order`] on each of them here.
    fn check_order(&self) -> Result<(), GameError> {
        Ok(())
    }

    /// How to read a snapshot with no game at hand. With it, another thread diagnoses a desync, and checks
    /// that each save and keyframe loads. Without it, the peer that has desynced
    /// [restores](Self::restore) the two states in turn.
    fn inspector(&self) -> Option<Inspector> {
        None
    }

    /// See [`Game::permits`].
    fn permits(&self, _petition: &Petition) -> bool {
        true
    }
}

impl<G: Game> Simulation for G {
    type Command = G::Command;

    fn try_step(&mut self, tick: &Tick<G::Command>) -> Result<(), GameError> {
        self.step(tick);
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        self
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        *self = snapshot.decode_seed(std::marker::PhantomData)?;
        Ok(())
    }

    fn inspector(&self) -> Option<Inspector> {
        Some(Inspector::of::<G>())
    }

    fn permits(&self, petition: &Petition) -> bool {
        Game::permits(self, petition)
    }
}

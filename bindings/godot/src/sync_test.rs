//! The sync test, over copies of a script's game.

use godot::prelude::*;
use quickmarch::{GameError, Simulation, Snapshot, SyncCause, SyncError, SyncTest, Tick};
use serde_bytes::ByteBuf;

use crate::game::{QuickmarchGame, Rules};
use crate::lobby::QuickmarchSetup;
use crate::values::{self, text};

/// A test that a game is deterministic, with no network.
///
/// Four copies get the same commands: one of them is restored from its snapshot as it goes, and one runs a
/// second later. They must stay the same.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchSyncTest {
    /// How many ticks to run, unless the game finishes.
    #[var]
    #[init(val = 600)]
    ticks: u32,
    /// How many ticks pass between restores.
    #[var]
    #[init(val = 1)]
    restore_every: u32,
    /// What `_load` is given. By default it has two players and no settings; set those in `setup.lobby`.
    #[var]
    #[init(val = Some(QuickmarchSetup::new_gd()))]
    setup: Option<Gd<QuickmarchSetup>>,
}

#[godot_api]
impl QuickmarchSyncTest {
    /// Returns an empty string if the game passes, and else the tick, the fields and the likely cause.
    ///
    /// `build` returns a new game, as `MyGame.new` does. `commands` is called with a game and the number of
    /// the next tick, and returns a Dictionary from seat to command. It may use any randomness.
    #[func]
    fn run(&self, build: Callable, commands: Callable) -> GString {
        let setup = self.setup.clone().unwrap_or_else(QuickmarchSetup::new_gd);
        let instance = || -> Result<_, GameError> {
            let game: Gd<QuickmarchGame> =
                build.call(&[]).try_to().map_err(|_| "`build` must return a QuickmarchGame")?;
            let mut rules = Rules::new(game, "");
            rules.load(setup.clone()).map(|()| rules)
        };
        let mut failure = None;
        let test = SyncTest::new(|| Instance(instance().map_err(|error| error.to_string())));
        let verdict =
            test.ticks(self.ticks).restore_every(self.restore_every).run(|instance, tick| {
                let orders = instance.rules().and_then(|rules| ask(&commands, rules, tick.0));
                orders.map_err(|error| _ = failure.get_or_insert(error)).unwrap_or_default()
            });
        failure.map(text).or(verdict.err().map(explain)).unwrap_or_default()
    }
}

fn ask(
    commands: &Callable,
    rules: &Rules,
    tick: u32,
) -> Result<Vec<(quickmarch::SeatId, ByteBuf)>, GameError> {
    const WRONG: &str = "`commands` must return a Dictionary from seat to command";
    let orders: AnyDictionary =
        commands.call(&[rules.game.to_variant(), tick.to_variant()]).try_to().map_err(|_| WRONG)?;
    let codec = rules.game.bind().codec();
    let encode = |(seat, command): (Variant, Variant)| {
        Ok((values::seat(seat.try_to().map_err(|_| WRONG)?)?, codec.encode(&command)?))
    };
    orders.iter_shared().map(encode).collect()
}

/// The library's own advice speaks of Rust.
fn explain(error: SyncError) -> GString {
    let SyncError::Diverged { tick, cause, differences, .. } = &error else { return text(error) };
    let advice = match cause {
        SyncCause::Timing => {
            "Only a copy that ran later differs: the game reads Time, a global or `is_catching_up`."
        }
        SyncCause::HiddenState => {
            "Only a restored copy differs: `_step` changes a variable that begins with an underscore, or two \
             variables share one Array or Dictionary."
        }
        SyncCause::LossyRestore => {
            "The state differs right after a restore: look at the variables' setters."
        }
        _ => {
            "Two untouched copies differ: the game uses `randi`, Time, an instance id, a static variable or a node."
        }
    };
    let fields: String = differences.iter().map(|difference| format!("{difference}. ")).collect();
    text(format_args!("The copies differ after tick {tick}. {fields}{advice}"))
}

/// A copy, or why it could not be built.
struct Instance(Result<Rules, String>);

impl Instance {
    fn rules(&self) -> Result<&Rules, GameError> {
        Ok(self.0.as_ref().map_err(String::clone)?)
    }

    fn rules_mut(&mut self) -> Result<&mut Rules, GameError> {
        Ok(self.0.as_mut().map_err(|why| why.clone())?)
    }
}

impl Simulation for Instance {
    type Command = ByteBuf;

    fn try_step(&mut self, tick: &Tick<ByteBuf>) -> Result<(), GameError> {
        self.rules_mut()?.try_step(tick)
    }

    fn state(&self) -> impl serde::Serialize {
        self.0.as_ref().ok().map(Simulation::state)
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        self.rules()?.snapshot(out)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        self.rules_mut()?.restore(snapshot)
    }
}

//! The sync test, over copies of a game that the caller makes.

use std::cell::RefCell;
use std::ffi::c_void;

use quickmarch::{GameError, Simulation, Snapshot, SyncCause, SyncError, SyncTest, Tick};
use serde_bytes::ByteBuf;

use crate::arguments::{Text, bad, read_sized};
use crate::callback::{self, Lent, QmCommands};
use crate::game::QmGame;
use crate::handle;
use crate::status::{Failure, QmStatus, guard};

/// A test that a game is deterministic, with no network. Four copies get the same commands: one of them is
/// restored from its snapshot as it goes, and one runs a second later. They must stay the same.
#[repr(C)]
pub struct QmSyncTest {
    /// `sizeof(QmSyncTest)`.
    pub size: usize,
    /// Its callbacks are given a copy in place of its `user`, which goes to those below.
    pub game: *const QmGame,
    /// Builds a copy as it is before the first tick, or returns null if that fails.
    pub create: Option<extern "C" fn(user: *mut c_void) -> *mut c_void>,
    pub destroy: Option<extern "C" fn(user: *mut c_void, copy: *mut c_void)>,
    /// Gives the commands of `tick` with `qm_commands_add`. They need not be deterministic. It must not change `copy`.
    pub commands: Option<
        extern "C" fn(
            user: *mut c_void,
            copy: *mut c_void,
            tick: u32,
            commands: *mut QmCommands,
        ) -> bool,
    >,
    /// What `restore` is told. The default is empty.
    pub game_version: Text,
    /// How many ticks to run, unless the game finishes. The default is 600.
    pub ticks: u32,
    /// How many ticks pass between restores. The default is 1.
    pub restore_every: u32,
}

struct Instance {
    game: Result<QmGame, String>,
    user: *mut c_void,
    destroy: extern "C" fn(*mut c_void, *mut c_void),
}

impl Instance {
    fn game(&self) -> Result<QmGame, GameError> {
        Ok(self.game.clone()?)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.game.iter().for_each(|game| (self.destroy)(self.user, game.user));
    }
}

impl Simulation for Instance {
    type Command = ByteBuf;

    fn try_step(&mut self, tick: &Tick<ByteBuf>) -> Result<(), GameError> {
        self.game()?.try_step(tick)
    }

    fn state(&self) -> impl serde::Serialize {
        self.game.as_ref().ok().map(Simulation::state)
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        self.game()?.snapshot(out)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        self.game()?.restore(snapshot)
    }
}

/// Runs the test, which takes a little over a second more than its ticks do. It returns `QM_STATUS_MISMATCH` at
/// the first difference, and `qm_error` then names the tick, the fields and the likely cause.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_sync_test(test: *const QmSyncTest) -> QmStatus {
    guard(|| {
        // SAFETY: it begins with its size.
        let test = unsafe { read_sized(test, "test") }?;
        // SAFETY: the header's rules for structs.
        let game = unsafe { QmGame::read(test.game) }?;
        let (Some(create), Some(destroy), Some(commands)) =
            (test.create, test.destroy, test.commands)
        else {
            return Err(bad("test", "needs `create`, `destroy` and `commands`"));
        };
        let build = || {
            let mut copy = game;
            let made = callback::call("create", 0, Lent::Nothing, || {
                copy.user = create(game.user);
                !copy.user.is_null()
            });
            Instance {
                game: made.map(|_| copy).map_err(|why| why.to_string()),
                user: game.user,
                destroy,
            }
        };
        let mut run = SyncTest::new(build)
            .restore_every(test.restore_every.max(1))
            .game_version(test.game_version.optional("game_version")?.unwrap_or_default());
        if test.ticks != 0 {
            run = run.ticks(test.ticks);
        }
        let failure = RefCell::new(None);
        let verdict = run.run(|instance, tick| {
            let token = handle::unused();
            let ask =
                || instance.game().is_ok_and(|copy| commands(game.user, copy.user, tick.0, token));
            match callback::call("commands", token.addr(), Lent::Commands(Vec::new()), ask) {
                Ok(Lent::Commands(commands)) => return commands,
                Ok(_) => {}
                Err(why) => {
                    _ = failure.borrow_mut().get_or_insert(QmStatus::GameFailed.because(why))
                }
            }
            Vec::new()
        });
        failure.into_inner().map_or(verdict.map_err(explain), Err)
    })
}

/// The library's own advice speaks of Rust.
fn explain(error: SyncError) -> Failure {
    let SyncError::Diverged { tick, cause, differences, .. } = &error else {
        return QmStatus::GameFailed.because(error);
    };
    let advice = match cause {
        SyncCause::Timing => {
            "Only a copy that ran later differs: the game reads a clock, a global or the tick's mode."
        }
        SyncCause::HiddenState => {
            "Only a restored copy differs: `step` reads something that the snapshot leaves out."
        }
        SyncCause::LossyRestore => {
            "The state differs right after a restore: `restore` does not undo `snapshot`."
        }
        _ => {
            "Two untouched copies differ: look for uninitialised memory, padding, addresses, hash order or unseeded randomness."
        }
    };
    let mut fields: String =
        differences.iter().map(|difference| format!("{difference}. ")).collect();
    if fields.is_empty() {
        fields =
            "`describe` leaves out what differs; without it, the offset in the snapshot is named. "
                .into();
    }
    QmStatus::Mismatch
        .because(format_args!("The copies differ after tick {tick}. {fields}{advice}"))
}

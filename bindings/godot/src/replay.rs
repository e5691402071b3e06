//! Playing a replay.

use std::io::Cursor;

use godot::classes::FileAccess;
use godot::global::Error;
use godot::prelude::*;
use quickmarch::{GameError, Replay, TickNumber};

use crate::game::{QuickmarchGame, Rules};
use crate::lobby::QuickmarchSetup;
use crate::values::{in_file, text};

type Opened = Replay<Cursor<Vec<u8>>>;

/// Plays a match that `Quickmarch.record` has written into a game.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchReplay {
    /// Why the last call that failed has failed.
    #[var(no_set)]
    last_error: GString,
    /// The tick that the game is on.
    #[var(no_set)]
    tick: i64,
    /// The last tick that the replay has.
    #[var(no_set)]
    last_tick: i64,
    /// The seed, the players and the settings of the match.
    #[var(no_set)]
    setup: Option<Gd<QuickmarchSetup>>,
    playing: Option<(Opened, Rules)>,
    base: Base<RefCounted>,
}

#[godot_api]
impl QuickmarchReplay {
    /// Checks the file, and loads its match into `game`. If the replay is of another version of the game than
    /// `game_version`, its states go through `_migrate`, and no checksums are compared.
    #[func]
    fn open(&mut self, path: GString, game: Gd<QuickmarchGame>, game_version: GString) -> Error {
        let (name, version) = (path.to_string(), game_version.to_string());
        (self.playing, self.setup, self.last_tick) = Default::default();
        let open = || {
            if !FileAccess::file_exists(&path) {
                return in_file(&name, Err("there is no such file"));
            }
            let mut replay = in_file(
                &name,
                Replay::open(Cursor::new(FileAccess::get_file_as_bytes(&path).to_vec())),
            )?;
            replay.compare_checksums(replay.header().game_version() == version);
            let setup = QuickmarchSetup::of(replay.header().setup(), game.bind().codec());
            let mut rules = Rules::new(game, &version);
            rules.load(setup.clone())?;
            replay.step(&mut rules)?;
            Ok((setup, (replay, rules)))
        };
        let opened = open().map(|(setup, playing)| {
            self.last_tick = playing.0.ticks().map_or(0, |ticks| ticks.end().0.into());
            (self.setup, self.playing) = (Some(setup), Some(playing));
        });
        self.report(opened)
    }

    /// Runs the next tick. It returns `ERR_FILE_EOF` at the end, and `FAILED` if the checksum is not the recorded one.
    #[func]
    fn step(&mut self) -> Error {
        if self.playing.is_some() && self.tick == self.last_tick {
            return Error::ERR_FILE_EOF;
        }
        self.play(|replay, rules| Ok(replay.step(rules).map(drop)?))
    }

    /// Brings the game to the state after this tick, or to the nearest that the replay has.
    #[func]
    fn seek(&mut self, tick: i64) -> Error {
        let tick = TickNumber(tick.clamp(0, u32::MAX.into()) as u32);
        self.play(|replay, rules| Ok(replay.seek(rules, tick).map(drop)?))
    }

    /// Plays all of the replay, and fails on the first checksum that is not the recorded one.
    #[func]
    fn verify(&mut self) -> Error {
        self.play(|replay, rules| Ok(replay.verify(rules, drop)?))
    }
}

impl QuickmarchReplay {
    fn play(
        &mut self,
        play: impl FnOnce(&mut Opened, &mut Rules) -> Result<(), GameError>,
    ) -> Error {
        let Some((mut replay, mut rules)) = self.playing.take() else {
            return self.report(Err("no replay is open, or it is in the middle of a tick".into()));
        };
        // The game's signals may lead to scripts that read this object.
        let unbound = self.base_mut();
        let outcome = play(&mut replay, &mut rules);
        drop(unbound);
        self.playing = Some((replay, rules));
        self.report(outcome)
    }

    fn report(&mut self, outcome: Result<(), GameError>) -> Error {
        self.tick = self
            .playing
            .as_ref()
            .and_then(|(replay, _)| replay.tick())
            .map_or(0, |tick| tick.0.into());
        let Err(error) = outcome else { return Error::OK };
        self.last_error = text(error);
        Error::FAILED
    }
}

//! A game whose state is the variables of a script.

use godot::global::var_to_bytes;
use godot::prelude::*;
use godot::register::info::PropertyUsageFlags;
use quickmarch::math::Rng;
use quickmarch::{Checksum, GameError, Petition, Simulation, Snapshot, Tick};
use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::encoding::Encoded;
use crate::lobby::QuickmarchSetup;
use crate::math::narrow;
use crate::tick::{QuickmarchTick, describe_request};
use crate::values::{self, Codec, peer_or_none, text};

/// The rules and the state of a game. Extend it, and give an instance to `Quickmarch.game`.
///
/// Every variable of the script is part of the state, unless its name begins with an underscore. The state is
/// checksummed, saved and restored with no code of yours, so it has to be plain data: no Objects, NodePaths or
/// Callables. Change it only in `_load` and `_step`.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchGame {
    /// The state of the random generator. It is part of the game's state, and each match seeds it.
    #[var]
    random_state: i64,
    /// Set this in `_init` to play with peers in other engines. The state then travels as `_snapshot` writes it,
    /// and commands, settings, messages and the outcome are PackedByteArrays.
    #[var]
    raw_bytes: bool,
    variables: Vec<(StringName, GString)>,
    /// The state before the first match, from which every later one starts too.
    initial: Option<PackedByteArray>,
    base: Base<RefCounted>,
}

#[godot_api]
impl QuickmarchGame {
    /// Builds the first state of a match. By now the variables have again the values that they had before the first match.
    #[func(virtual, gd_self)]
    fn load(_this: Gd<Self>, setup: Gd<QuickmarchSetup>) {
        drop(setup);
    }

    /// Runs one tick. The result must depend on nothing but the state and the tick.
    #[func(virtual, gd_self)]
    fn step(_this: Gd<Self>, tick: Gd<QuickmarchTick>) {
        drop(tick);
    }

    /// Whether a peer may pause, resume or change the speed. By default anybody may. The request has `kind`
    /// (`"pause"`, `"resume"` or `"speed"`), `peer`, `speed`, `paused_by` and `paused_for` in seconds.
    #[func(virtual, gd_self)]
    fn permits(_this: Gd<Self>, request: VarDictionary) -> bool {
        drop(request);
        true
    }

    /// Converts the variables that another version of the game has saved. One that is left out keeps the value
    /// that `_load` gave it, and one that the script no longer has is an error.
    #[func(virtual, gd_self)]
    fn migrate(_this: Gd<Self>, saved: VarDictionary, version: GString) -> VarDictionary {
        drop(version);
        saved
    }

    /// Only with `raw_bytes`: all of the state.
    #[func(virtual, gd_self)]
    fn snapshot(_this: Gd<Self>) -> PackedByteArray {
        PackedByteArray::new()
    }

    /// Only with `raw_bytes`: replaces the state with what `_snapshot` wrote, and returns whether it could.
    #[func(virtual, gd_self)]
    fn restore(_this: Gd<Self>, bytes: PackedByteArray) -> bool {
        drop(bytes);
        false
    }

    /// A random number from 0 up to, but not including, `bound`. Every peer draws the same.
    #[func]
    fn random_below(&mut self, bound: i64) -> i64 {
        self.draw(|rng| rng.below(bound.clamp(0, u32::MAX.into()) as u32).into())
    }

    /// A random number from `from` up to, but not including, `to`.
    #[func]
    fn random_range(&mut self, from: i32, to: i32) -> i64 {
        self.draw(|rng| rng.range(from..to).into())
    }

    /// A random fixed-point number that is at least 0 and less than `Fixed.ONE`.
    #[func]
    fn random_fixed(&mut self) -> i64 {
        self.draw(|rng| narrow(rng.fraction()))
    }

    /// The checksum that peers would compare for the present state, as 16 hex digits. It is empty if the state
    /// is not plain data.
    #[func(gd_self)]
    fn checksum(this: Gd<Self>) -> GString {
        let checksum = Checksum::of(&Rules::new(this, ""));
        checksum.inspect_err(|error| godot_error!("{error}")).map(text).unwrap_or_default()
    }
}

impl QuickmarchGame {
    fn draw(&mut self, draw: impl FnOnce(&mut Rng) -> i64) -> i64 {
        let mut rng = Rng::new(self.random_state.cast_unsigned());
        let drawn = draw(&mut rng);
        self.random_state = rng.to_seed().cast_signed();
        drawn
    }

    pub fn codec(&self) -> Codec {
        if self.raw_bytes { Codec::Raw } else { Codec::Variants }
    }
}

/// The game as the library sees it. The object is never bound while its script runs.
pub struct Rules {
    pub game: Gd<QuickmarchGame>,
    /// Why there is no state to take a snapshot of.
    pub fault: Option<String>,
    version: String,
}

impl Rules {
    pub fn new(mut game: Gd<QuickmarchGame>, version: &str) -> Self {
        if game.bind().variables.is_empty() {
            let is_declared = |property: &VarDictionary| {
                property.at("usage").to::<i64>().cast_unsigned()
                    & PropertyUsageFlags::SCRIPT_VARIABLE.ord()
                    != 0
            };
            let properties = game.get_property_list();
            let declared =
                properties.iter_shared().filter(is_declared).map(|it| it.at("name").to_string());
            let shared =
                declared.filter(|name| !name.starts_with('_')).chain(["random_state".into()]);
            game.bind_mut().variables =
                shared.map(|name| ((&name).into(), (&name).into())).collect();
        }
        Self { game, fault: None, version: version.into() }
    }

    pub fn load(&mut self, setup: Gd<QuickmarchSetup>) -> Result<(), GameError> {
        if !self.game.has_method("_step") {
            return Err("the rules have no `_step`".into());
        }
        let initial = self.game.bind().initial.clone();
        match initial {
            Some(initial) => self.set_variables(
                &Codec::Variants.decode(initial.as_slice())?.try_to().map_err(|_| "no state")?,
            )?,
            None => self.game.bind_mut().initial = Some(self.variables()?),
        }
        self.game.bind_mut().random_state = setup.bind().seed;
        if self.game.has_method("_load") {
            self.run("_load", setup.to_variant())?;
        }
        self.variables().map(drop)
    }

    /// A function that awaits returns an Object, and would change the state later.
    fn run(&mut self, function: &str, argument: Variant) -> Result<(), GameError> {
        let returned =
            self.game.try_call(function, &[argument]).map_err(|error| error.to_string())?;
        match returned.get_type() {
            VariantType::OBJECT => {
                Err(format!("`{function}` must not `await`; count ticks instead").into())
            }
            _ => Ok(()),
        }
    }

    fn variables(&self) -> Result<PackedByteArray, GameError> {
        let (mut state, variables) = (VarDictionary::new(), self.game.bind().variables.clone());
        for (name, key) in &variables {
            state.set(key, &self.game.get(name));
        }
        // An Object would pass as its id, which is another on every machine and lost in a save.
        Ok(values::plain(var_to_bytes(&state.to_variant()))
            .map_err(|error| format!("in the game's state, {error}"))?)
    }

    fn set_variables(&mut self, state: &VarDictionary) -> Result<(), GameError> {
        let variables = self.game.bind().variables.clone();
        let mut unset = Vec::new();
        for (key, value) in state.iter_shared() {
            let key = key.stringify();
            // Any other property, such as `script`, is out of a snapshot's reach.
            let Some((name, _)) = variables.iter().find(|(_, known)| *known == key) else {
                let shown = quickmarch::printable(&key.to_string());
                return Err(format!(
                    "the rules have no variable `{shown}`; if an older version had it, rename or erase it in `_migrate`"
                )
                .into());
            };
            unset.push((name, value));
        }
        // A getter or a setter may depend on a variable that comes later.
        for _ in 0..2 {
            unset.iter().for_each(|(name, value)| self.game.set(*name, value));
            unset.retain(|(name, value)| {
                let taken = self.game.get(*name);
                taken != *value && var_to_bytes(&taken) != var_to_bytes(value)
            });
        }
        unset.first().map_or(Ok(()), |(name, _)| {
            Err(format!("the variable `{name}` does not take its value; if its type has changed, convert it in `_migrate`").into())
        })
    }
}

impl Simulation for Rules {
    type Command = ByteBuf;

    fn try_step(&mut self, tick: &Tick<ByteBuf>) -> Result<(), GameError> {
        let codec = self.game.bind().codec();
        let shown = QuickmarchTick::of(tick, codec);
        self.run("_step", shown.to_variant())?;
        shown.bind().report_to(tick, codec)
    }

    fn state(&self) -> impl Serialize {
        self.variables().ok().map(|bytes| Encoded(bytes.to_vec()))
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        if let Some(fault) = &self.fault {
            return Err(fault.as_str().into());
        }
        let codec = self.game.bind().codec();
        let bytes = match codec {
            Codec::Variants => self.variables()?,
            Codec::Raw => Some(QuickmarchGame::snapshot(self.game.clone()))
                .filter(|bytes| !bytes.is_empty())
                .ok_or("with `raw_bytes`, the game needs `_snapshot` and `_restore`")?,
        };
        out.extend_from_slice(bytes.as_slice());
        Ok(())
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        let (game, codec) = (self.game.clone(), self.game.bind().codec());
        if let Codec::Raw = codec {
            let has_restored = QuickmarchGame::restore(game, snapshot.bytes().into());
            return Ok(has_restored.then_some(()).ok_or("`_restore` returned false")?);
        }
        let mut state =
            codec.decode(snapshot.bytes())?.try_to().map_err(|_| "this is no game's state")?;
        if snapshot.game_version() != self.version {
            state = QuickmarchGame::migrate(game, state, snapshot.game_version().into());
        }
        self.set_variables(&state)
    }

    fn permits(&self, petition: &Petition) -> bool {
        let mut request = describe_request(petition.by, petition.request);
        request.set("paused_by", peer_or_none(petition.pace.paused_by));
        request.set("paused_for", petition.paused_for.as_secs() as i64);
        QuickmarchGame::permits(self.game.clone(), request)
    }
}

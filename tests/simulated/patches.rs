//! What is handed out as a save or a keyframe loads, also into a later version of the game.

use std::collections::HashMap;

use quickmarch::{Checksum, Config, Event, Game, ReplayError, Save, SaveError, Tick, TickNumber};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::replays::Disk;
use crate::table::{Order, TableOf, config};

/// A game whose list starts empty, and gets an item with each command.
#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Serialize + DeserializeOwned")]
struct Listing<T> {
    items: Vec<T>,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

impl<T: Default + Serialize + DeserializeOwned> Game for Listing<T> {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        for (_, order) in tick.commands() {
            if *order == Order::Finish { tick.finish() } else { self.items.push(T::default()) }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    #[default]
    Worker,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(u32),
}

impl Default for Untagged {
    fn default() -> Self {
        Self::Number(1)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Sparse {
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<u32>,
    health: u32,
}

fn assert_hands_out_nothing_that_does_not_load<T: Default + Serialize + DeserializeOwned>() {
    let mut table = TableOf::<Listing<T>>::playing("lan", 1, 2, config());
    let disk = table.record(0);
    table.chatter(2, 3);
    table[0].save().unwrap();
    table.run(1.0);
    table.finish();
    let player = &table.players[0];
    let errors = player.find(|event| match event {
        Event::SaveFailed(SaveError::Unreadable(error)) => Some(error.to_string()),
        Event::RecordingFailed(error) => Some(error.to_string()),
        _ => None,
    });
    assert!(player.saves().is_empty());
    assert!(errors.len() == 2 && errors.iter().all(|it| it.contains("items[0]")), "{errors:?}");

    let (mut replay, mut game) = (disk.replay(), Listing::<T>::default());
    replay.verify(&mut game, drop).unwrap();
    replay.seek(&mut game, TickNumber(150)).unwrap();
    assert!((9..=10).contains(&game.items.len()));
}

#[test]
fn a_state_that_would_not_load_gives_an_error_that_names_the_field_and_no_bad_file() {
    assert_hands_out_nothing_that_does_not_load::<Tagged>();
    assert_hands_out_nothing_that_does_not_load::<Untagged>();
    assert_hands_out_nothing_that_does_not_load::<Sparse>();
}

macro_rules! economy {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
        struct $name { $($fields)* }

        impl Game for $name {
            type Command = Order;

            fn step(&mut self, tick: &Tick<Order>) {
                for (_, order) in tick.commands() {
                    match order {
                        Order::Number(number) => (self.gold, self.wood) = (*number, self.wood + 1),
                        _ => tick.finish(),
                    }
                }
            }
        }
    };
}

economy!(First { gold: u32, wood: u32 });
economy!(Swapped { wood: u32, gold: u32 });
economy!(Extended {
    gold: u32,
    #[serde(default)]
    stone: u32,
    wood: u32
});
economy!(Demanding { gold: u32, wood: u32, stone: u32 });

/// A save and a replay that end with 500 gold and 2 wood.
fn stored_by_the_first_version() -> (Save, Disk) {
    let mut table = TableOf::<First>::playing("lan", 1, 2, config());
    let disk = table.record(0);
    for gold in [100, 500] {
        table[0].submit(Order::Number(gold)).unwrap();
        table.run(2.0);
    }
    let save = table.save(0);
    table.finish();
    (save, disk)
}

fn resumed<G: Game<Command = Order> + Default>(save: Save) -> G {
    let config = Config::new("test", "2.0");
    let mut table = TableOf::<G>::hosted("lan", 1, config.clone().resume(save));
    table.join(config);
    table.start();
    table.finish();
    assert!(table.players.iter().all(|player| player.finishes()[0].agreed));
    table.players.remove(1).game
}

#[test]
fn fields_that_have_changed_places_keep_their_values() {
    assert_eq!(resumed::<Swapped>(stored_by_the_first_version().0), Swapped { wood: 2, gold: 500 });
}

#[test]
fn a_patch_that_leaves_the_layout_alone_keeps_what_names_cannot_express() {
    #[derive(Default, Serialize, Deserialize)]
    struct Nested(Option<Option<u32>>);

    impl Game for Nested {
        type Command = Order;

        fn step(&mut self, tick: &Tick<Order>) {
            for (_, order) in tick.commands() {
                if *order == Order::Finish { tick.finish() } else { self.0 = Some(None) }
            }
        }
    }

    let mut table = TableOf::<Nested>::playing("lan", 1, 2, config());
    table.chatter(1, 1);
    assert_eq!(resumed::<Nested>(table.save(0)).0, Some(None));
}

#[test]
fn a_new_field_with_a_default_loads() {
    let game = resumed::<Extended>(stored_by_the_first_version().0);
    assert_eq!(game, Extended { gold: 500, stone: 0, wood: 2 });
}

#[test]
fn a_renamed_field_loads_by_its_alias_and_what_cannot_be_read_is_named() {
    #[derive(Deserialize)]
    struct Renamed {
        #[serde(alias = "gold")]
        coins: u64,
    }
    let save = stored_by_the_first_version().0;
    assert_eq!(save.snapshot().decode::<Renamed>().unwrap().coins, 500);
    let missing = save.snapshot().decode::<Demanding>().unwrap_err().to_string();
    let too_large = save.snapshot().decode::<HashMap<String, u8>>().unwrap_err().to_string();
    assert!(missing.contains("missing field `stone`"), "{missing}");
    assert!(too_large.contains("at `gold`"), "{too_large}");
}

#[test]
fn a_newer_game_watches_an_older_replay_once_checksums_are_not_compared() {
    let (mut replay, mut game) = (stored_by_the_first_version().1.replay(), Extended::default());
    let strict = replay.verify(&mut game, drop);
    assert!(matches!(strict, Err(ReplayError::Mismatch { .. })), "{strict:?}");
    replay.compare_checksums(false);
    replay.seek(&mut game, TickNumber(100)).unwrap();
    assert_eq!(game, Extended { gold: 100, stone: 0, wood: 1 });
    while replay.step(&mut game).unwrap().is_some() {}
    assert_eq!(game, Extended { gold: 500, stone: 0, wood: 2 });
    assert_ne!(Checksum::of(&game).ok(), replay.last_checksum());
}

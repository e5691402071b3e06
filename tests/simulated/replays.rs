//! Recording a match, and playing it back.

use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};

use quickmarch::{
    Checksum, Config, Event, FileError, Game, Payload, PeerId, Phase, RecordError, Recording,
    Replay, ReplayError, ReplayHeader, Tick, TickMode, TickNumber,
};
use serde::{Deserialize, Serialize};

use crate::table::{Order, Recorder, Table, TableOf, config, secs};

/// A file in memory, which takes so many bytes and no more.
#[derive(Clone)]
pub struct Disk(Arc<Mutex<Vec<u8>>>, usize);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.0.lock().unwrap();
        let fits = bytes.len().min(self.1 - file.len());
        file.extend(&bytes[..fits]);
        (fits > 0).then_some(fits).ok_or(io::ErrorKind::StorageFull.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Disk {
    pub fn new() -> Self {
        Self(Arc::default(), usize::MAX)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.lock().unwrap().clone()
    }

    pub fn replay(&self) -> Replay<Cursor<Vec<u8>>> {
        Replay::open(Cursor::new(self.bytes())).unwrap()
    }

    /// The last tick and its state, once all of it has been verified.
    #[track_caller]
    pub fn verified(&self) -> (TickNumber, Recorder) {
        let (mut replay, mut game) = (self.replay(), Recorder::default());
        replay.verify(&mut game, drop).unwrap();
        assert_eq!(Checksum::of(&game).ok(), replay.last_checksum());
        // Once more with no keyframes restored, so that the game remembers its commands.
        let (mut replay, mut game) = (self.replay(), Recorder::default());
        while replay.step(&mut game).unwrap().is_some() {}
        (replay.tick().unwrap(), game)
    }
}

impl<G: Game<Command = Order> + Default> TableOf<G> {
    pub fn record(&self, player: usize) -> Disk {
        let disk = Disk::new();
        self[player].record(Recording::new(disk.clone()).keyframe_every(secs(1.0))).unwrap();
        disk
    }

    /// Has the first `players` give commands all the while.
    pub fn chatter(&mut self, players: usize, seconds: u32) {
        for number in 0..seconds * 4 {
            _ = self[number as usize % players].submit(Order::Number(number));
            self.run(0.25);
        }
    }
}

impl Table {
    fn end(&self, player: usize) -> (TickNumber, u64) {
        (self.players[player].finishes()[0].tick, self.players[player].game.sum)
    }
}

fn end_of(disk: &Disk) -> (TickNumber, u64) {
    let (tick, game) = disk.verified();
    (tick, game.sum)
}

fn short_replay(config: Config) -> Disk {
    let mut table = Table::playing("wifi", 1, 2, config.tick_rate(10));
    let disk = table.record(0);
    table.chatter(2, 3);
    table[0].annotate(&"gg").unwrap();
    table.finish();
    disk
}

#[test]
fn a_player_and_a_spectator_record_from_the_loading_screen_with_metadata_and_notes() {
    let mut table = Table::gathered("wifi", 1, 2, config().spectators(1).player_name("Joan"));
    table.join(config().spectate(true));
    assert_eq!(table[0].record(Recording::new(Disk::new())), Err(RecordError::NoMatch));
    table.ready_all();
    let disks = [0, 2].map(|player| {
        table.run_until(|table| table[player].phase() != Phase::Lobby);
        let disk = Disk::new();
        table[player]
            .record(Recording::new(disk.clone()).metadata(Payload::new(&"final").unwrap()))
            .unwrap();
        disk
    });
    assert_eq!(table[0].record(Recording::new(Disk::new())), Err(RecordError::AlreadyRecording));
    assert_eq!(table[1].annotate(&"hi"), Err(RecordError::NotRecording));
    table.chatter(2, 3);
    let noted_on = table[0].stats().tick;
    table[0].annotate(&"hi").unwrap();
    table.finish();

    for disk in &disks {
        let (replay, header) = (disk.replay(), ReplayHeader::read(&disk.bytes()[..200]).unwrap());
        assert_eq!(
            (header.game(), header.game_version(), header.metadata().decode()),
            ("test", "1.0", Ok("final".to_owned()))
        );
        assert_eq!(
            (header.setup().seed(), header.setup().lobby().members()[1].name()),
            (table.players[0].setup.as_ref().unwrap().seed(), "Joan (2)")
        );
        assert!(replay.is_complete() && replay.ticks().unwrap().start().0 == 0);
        assert_eq!(
            (end_of(disk), &disk.verified().1.commands),
            (table.end(0), &table.players[0].game.commands)
        );
    }
    let notes: Vec<_> = disks[0].replay().notes().map(Result::unwrap).collect();
    assert_eq!(notes, [(noted_on, Payload::new(&"hi").unwrap())]);
    assert!(table.players[0].has(|event| matches!(event, Event::Recorded)));
}

#[test]
fn a_part_of_a_match_can_be_recorded_and_a_first_note_gets_its_tick() {
    let mut table = Table::playing("wifi", 1, 2, config());
    table.chatter(2, 1);
    let (disk, first) = (table.record(0), table[0].stats().tick);
    table[0].annotate(&"from here").unwrap();
    table.chatter(2, 1);
    table[0].stop_recording().unwrap();
    table.chatter(2, 1);
    let mut replay = disk.replay();
    assert!(replay.is_complete() && (50..=60).contains(&(disk.verified().0.0 - first.0)));
    assert_eq!(
        (replay.notes().next().unwrap().unwrap().0, table[0].stop_recording()),
        (first, Err(RecordError::NotRecording))
    );
}

#[test]
fn a_crash_loses_less_than_a_second() {
    for (net, seed) in [("lan", 1), ("wifi", 2), ("awful", 3)] {
        let mut table = Table::playing(net, seed, 3, config());
        let disk = table.record(1);
        table.chatter(3, 2);
        for _ in 0..40 {
            table.run(0.07);
            let replay = disk.replay();
            assert!(
                !replay.is_complete()
                    && table[1].stats().tick.0 - replay.ticks().unwrap().end().0 < 60,
                "{net}"
            );
        }
    }
}

#[test]
fn a_replay_cut_at_any_byte_plays_up_to_its_last_whole_record_and_says_so() {
    let whole = short_replay(config()).bytes();
    let mut last_ticks = Vec::new();
    for end in 0..whole.len() {
        let mut replay = match Replay::open(Cursor::new(&whole[..end])) {
            Err(FileError::Incomplete) if ReplayHeader::read(&whole[..end]).is_err() => continue,
            opened => opened.unwrap(),
        };
        replay.verify(&mut Recorder::default(), drop).unwrap();
        assert!(!replay.is_complete() && replay.tick() == replay.ticks().map(|ticks| *ticks.end()));
        last_ticks.push(replay.tick());
    }
    assert!(
        last_ticks.is_sorted()
            && last_ticks.last()
                == Some(&Some(*Replay::open(Cursor::new(&whole)).unwrap().ticks().unwrap().end()))
    );
    last_ticks.dedup();
    assert!(last_ticks.len() > 10);
}

#[test]
fn any_altered_byte_is_found_and_what_lies_before_it_can_be_kept() {
    let whole = short_replay(config()).bytes();
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        match (at, Replay::open(Cursor::new(&bytes)).unwrap_err()) {
            (..4, FileError::Foreign { .. }) | (4..6, FileError::Newer { .. }) => {}
            (6.., FileError::Damaged { offset, .. }) => {
                assert!(
                    offset <= at as u64
                        && (offset == 6
                            || Replay::open(Cursor::new(&bytes[..offset as usize])).is_ok())
                );
            }
            (_, error) => panic!("byte {at}: {error}"),
        }
    }
    assert!(matches!(
        Replay::open(Cursor::new([&whole[..], &[0]].concat())),
        Err(FileError::Damaged { .. })
    ));
}

#[test]
fn a_full_disk_stops_the_recording_with_one_event_and_the_match_goes_on() {
    let mut table = Table::playing("wifi", 1, 2, config());
    let disk = Disk(Arc::default(), 1500);
    table[1].record(Recording::new(disk.clone())).unwrap();
    table.chatter(2, 5);
    let second = table.record(1);
    table.chatter(2, 1);
    table.finish();
    table.assert_agreed();
    let failures = table.players[1].find(|event| {
        if let Event::RecordingFailed(error) = event { Some(error.kind()) } else { None }
    });
    assert_eq!(failures, [io::ErrorKind::StorageFull]);
    assert!(!disk.replay().is_complete() && disk.verified().0.0 > 60);
    assert_eq!(end_of(&second), table.end(1));
}

#[test]
fn a_replay_plays_through_a_repair_and_says_that_there_was_one() {
    for config in [config(), config().desync_memory(0)] {
        let mut table = Table::gathered("wifi", 1, 3, config.clone().spectators(1));
        table.join(config.spectate(true));
        table.start();
        let disks = [0, 2, 3].map(|player| table.record(player));
        table.chatter(3, 2);
        [2, 3].iter().for_each(|&player| table.players[player].game.sum += 1);
        table.chatter(3, 5);
        table.finish();
        for disk in &disks {
            assert_eq!(end_of(disk), table.end(0));
        }
        let (mut right, mut repaired) = (disks[0].replay(), disks[1].replay());
        assert!(
            matches!(right.repairs(), [repair] if repair.peer == PeerId(2))
                && right.repairs() == repaired.repairs()
        );
        let last = right.ticks().unwrap().end().0;
        for tick in (30..=last).rev().map(TickNumber) {
            let [a, b] = &mut <[Recorder; 2]>::default();
            assert_eq!(
                (right.seek(a, tick).unwrap(), repaired.seek(b, tick).unwrap(), a.sum),
                (tick, tick, b.sum)
            );
        }
    }
}

#[test]
fn what_a_dropped_player_ran_past_its_cut_is_not_in_its_replay() {
    let mut table = Table::playing("intercontinental", 1, 3, config());
    let disks = [0, 2].map(|player| table.record(player));
    table.chatter(3, 2);
    // It still hears the others, and so runs a command of its own that nobody else gets.
    (0..2).for_each(|other| {
        table.network.cut(table.players[2].machine, table.players[other].machine, secs(15.0))
    });
    table[2].submit(Order::Number(777)).unwrap();
    table.run(1.0);
    assert!(table.players[2].game.orders_of(2).contains(&Order::Number(777)));
    table.chatter(2, 25);
    table.finish();
    assert!(table.players[2].has(|event| matches!(event, Event::Rejoined { .. })));

    let (mut witness, mut replay, mut game) =
        (disks[0].replay(), disks[1].replay(), Recorder::default());
    let mut ticks = 0;
    while let Some(tick) = replay.step(&mut game).unwrap() {
        let mut right = Recorder::default();
        assert!(
            tick.0 < 30 || (witness.seek(&mut right, tick).unwrap(), right.sum) == (tick, game.sum)
        );
        ticks += 1;
    }
    assert!(replay.tick() == Some(table.end(0).0) && ticks + 100 < table.end(0).0.0);
}

/// The table's game with another rule for numbers.
#[derive(Default, Serialize, Deserialize)]
struct Patched {
    sum: u64,
    is_strict: bool,
}

impl Game for Patched {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        assert_ne!(tick.mode(), TickMode::Live);
        self.sum += tick.commands().len() as u64;
    }
}

#[test]
fn a_game_with_other_rules_fails_on_the_first_tick_that_shows_them_and_is_told_the_field() {
    let disk = short_replay(config());
    let first_command = disk.verified().1.commands[0].0;
    let error = disk.replay().verify(&mut Patched::default(), drop).unwrap_err();
    assert!(
        matches!(&error, ReplayError::Mismatch { tick, .. } if *tick == first_command),
        "{error}"
    );
    assert!(error.to_string().contains("at the next keyframe, sum is "), "{error}");
}

#[test]
fn with_sparse_checksums_a_replay_still_verifies_to_its_last_tick() {
    let disk = short_replay(config().checksum_every(7));
    assert_eq!(disk.verified().1.commands.len(), 13);
}

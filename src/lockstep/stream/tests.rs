use super::*;
use crate::ids::{PeerId, SeatId, TurnNumber};
use crate::lockstep::TrailReason;
use crate::lockstep::entry::{Action, IssueTurn, Order};

const ALL: RangeInclusive<ClockTick> = ClockTick(0)..=ClockTick(u32::MAX);
const TRAILS: Ending = Ending::Trails(TrailReason::Stalls);

fn entry(tick: u32, item: Item) -> Entry {
    Entry { tick: ClockTick(tick), issued: IssueTurn::new(TurnNumber(0)), item }
}

fn command(tick: u32, size: usize) -> Entry {
    entry(tick, Item::Own(Action::Order(Order::Command { seat: SeatId(0), bytes: vec![7; size] })))
}

fn hand_over(to: u8) -> Item {
    Item::Own(Action::Order(Order::HandOver { seat: SeatId(0), to: PeerId(to) }))
}

fn read(
    stream: &mut Stream,
    first: u64,
    entries: &[Entry],
    frontier: u32,
) -> Result<(), Malformed> {
    let mut bytes = Vec::new();
    entries.iter().for_each(|entry| entry.write(ClockTick(frontier + 1), &mut bytes));
    stream.read(Some(first), ClockTick(frontier), Reader::new(&bytes))
}

fn entries(stream: &Stream) -> Vec<Entry> {
    stream.on(ALL).map(|held| held.entry.clone()).collect()
}

#[test]
fn repeated_entries_are_taken_once() {
    let (mut stream, sent) = (Stream::default(), [command(3, 1), command(3, 2), command(10, 3)]);
    read(&mut stream, 0, &sent[..2], 9).unwrap();
    read(&mut stream, 1, &sent[1..], 9).unwrap();
    read(&mut stream, 0, &sent[..1], 9).unwrap();
    assert_eq!(entries(&stream), sent);
}

#[test]
fn a_sealed_tick_and_a_step_back_are_refused() {
    let mut stream = Stream::default();
    stream.seal_through(ClockTick(4));
    assert_eq!(read(&mut stream, 0, &[command(4, 1)], 9), Err(Malformed));
    assert_eq!(read(&mut stream, 0, &[command(6, 1), command(5, 1)], 9), Err(Malformed));
}

#[test]
fn a_gap_or_an_unknown_bulk_command_seals_nothing_and_is_fetched() {
    for (first, unknown) in [(1, command(5, 1)), (0, entry(5, Item::Bulk(BulkId(0))))] {
        let mut stream = Stream::default();
        read(&mut stream, first, &[unknown], 9).unwrap();
        assert!(stream.is_empty() && !stream.covers(ClockTick(1)) && stream.wants_excerpt());
    }
}

#[test]
fn a_sender_cannot_fill_memory_with_entries_for_a_far_tick() {
    let mut stream = Stream::default();
    let accepted = (0..1_000_000).take_while(|_| stream.append(command(u32::MAX, 0)).is_ok());
    assert_eq!(accepted.count(), MAX_HELD_BYTES / ENTRY_OVERHEAD);
}

#[test]
fn a_late_stream_skips_what_ran_from_a_feed_and_still_finds_the_next_bulk_command() {
    let mut stream = Stream::late();
    read(&mut stream, 4, &[command(10, 1)], 10).unwrap();
    (0..2).for_each(|id| {
        assert_eq!(stream.store_bulk(BulkId(id), vec![hand_over(id as u8)]), Ok(true))
    });
    // The entry with index 5, which named the first of those, never arrived.
    read(&mut stream, 6, &[entry(20, Item::Bulk(BulkId(1)))], 20).unwrap();
    assert_eq!(stream.on(ALL).flat_map(Held::items).collect::<Vec<_>>(), [&hand_over(1)]);
}

#[test]
fn a_cut_ends_a_longer_copy_and_a_much_shorter_one_on_the_same_entry() {
    let sent = [command(2, 1), command(4, 2), command(6, 3), command(8, 4)];
    let [mut short, mut survivor, mut long] = [(1, 2), (3, 7), (4, 9)].map(|(count, frontier)| {
        let mut stream = Stream::default();
        read(&mut stream, 0, &sent[..count], frontier).unwrap();
        stream
    });
    survivor.release(ClockTick(5), ClockTick(5), ClockTick(2));
    [&mut short, &mut long].into_iter().for_each(|stream| stream.cut(survivor.tail(), TRAILS));
    assert!(!short.covers(ClockTick(3)) && survivor.excerpt(0).is_none());
    short.on_excerpt(survivor.excerpt(short.length()).unwrap()).unwrap();
    for stream in [short, long] {
        assert_eq!(
            (entries(&stream), stream.ended_before(ClockTick(8))),
            (sent[..3].to_vec(), Some(TRAILS))
        );
    }
}

use std::sync::Arc;

use super::*;
use crate::game::{Checksum, RawTick};
use crate::ids::{ClockTick, MatchNumber, PeerId, SeatSet, TickNumber};
use crate::log::{LogItem, TickLog, TickPosition};
use crate::net::Topic;
use crate::net::fake::FakeNet;

fn at(tick: u32) -> TickPosition {
    TickPosition { clock: ClockTick(tick), tick: TickNumber(tick), ..TickPosition::default() }
}

#[test]
fn a_snapshot_counts_once_it_is_agreed_and_only_settled_ticks_follow_it() {
    let (mut net, mut log) = (FakeNet::new(0, &[1]), TickLog::starting_after(TickNumber(5)));
    let (mut server, mut client) =
        (SyncServer::new(MatchNumber(1), Default::default()), SyncClient::new(MatchNumber(1)));
    let read = |net: &mut FakeNet| {
        Some(crate::codec::decode(Topic::read(&net.sent.pop_front()?.1).unwrap().1).unwrap())
    };
    // The log no longer reaches back that far.
    client.request(PeerId(0), Wanted::TicksAfter(TickNumber(2)), &mut net);
    let (serial, after) =
        read(&mut net).and_then(|request: Message| request.as_feed_request()).unwrap();
    server.feed(PeerId(1), false, serial, after, &log);
    assert!(server.wants_snapshot());
    server.on_snapshot(
        at(5),
        SeatSet::default(),
        Some((&Arc::new(vec![7; 100_000]), Checksum(1))),
        &log,
        &mut net,
    );
    (6..=8).for_each(|tick| log.append_at(net.now, at(tick), LogItem::Input(RawTick::default())));
    let mut poll = |settled, is_agreed| {
        server.poll(&log, || ClockTick(settled), &|_| is_agreed, &mut net);
        let received = std::iter::from_fn(|| read(&mut net))
            .filter_map(|it| client.on_message(PeerId(0), it).unwrap());
        let summary = received.filter_map(|received| match received {
            Received::Snapshot(header, state) => {
                Some((header.checkpoint.check.tick.0, state.len()))
            }
            Received::Entries(entries) => Some((entries[0].tick.0, entries.len())),
            _ => None,
        });
        summary.collect::<Vec<_>>()
    };
    assert_eq!(poll(7, false), []);
    assert_eq!(poll(7, true), [(5, 100_000), (6, 2)]);
    assert_eq!(poll(8, true), [(8, 1)]);
}

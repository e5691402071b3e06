//! Messages and files, which travel outside the simulation.

use quickmarch::{Delivery, Event, FetchError, FileEvent, LobbyError, PeerId, SendError};
use rand::{Rng, SeedableRng};

use crate::table::{Player, Table, config, secs};

impl Player {
    fn messages(&self) -> Vec<(u8, u32)> {
        self.find(|event| {
            if let Event::Message { from, message, .. } = event {
                Some((from.0, message.decode().unwrap()))
            } else {
                None
            }
        })
    }

    fn file_news(&self) -> Vec<FileEvent> {
        self.find(
            |event| if let Event::File { event, .. } = event { Some(event.clone()) } else { None },
        )
    }

    fn has_file(&self, bytes: &[u8]) -> bool {
        matches!(self.file_news().last(), Some(FileEvent::Received(received)) if **received == bytes)
    }
}

fn map() -> Vec<u8> {
    let mut bytes = vec![0; 1_000_000];
    rand_chacha::ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut bytes);
    bytes
}

#[test]
fn reliable_messages_all_arrive_in_order_and_unreliable_ones_at_most_once() {
    let mut table = Table::gathered("awful", 1, 3, config());
    table.run(8.0);
    (0..50u32).for_each(|n| table[1].send(&n, Delivery::Reliable).unwrap());
    table.start();
    (0..200u32).for_each(|n| table[0].send_to(&[PeerId(1)], &n, Delivery::Unreliable).unwrap());
    table.run(5.0);
    let (all, mut some) =
        ((0..50).map(|n| (1, n)).collect::<Vec<_>>(), table.players[1].messages());
    assert_eq!([0, 2].map(|player| table.players[player].messages()), [all.clone(), all]);
    some.sort_unstable();
    assert!(
        (150..200).contains(&some.len()) && some.windows(2).all(|pair| pair[0] < pair[1]),
        "{}",
        some.len()
    );
}

#[test]
fn a_message_that_cannot_go_is_refused_with_the_reason() {
    let mut table = Table::gathered("broadband", 1, 2, config());
    assert_eq!(
        table[0].send_to(&[PeerId(5)], &1, Delivery::Reliable),
        Err(SendError::NoSuchPeer(PeerId(5)))
    );
    assert!(matches!(
        table[0].send(&vec![0u8; 2000], Delivery::Unreliable),
        Err(SendError::Codec(_))
    ));
    table.network.disconnect(table.players[1].machine, secs(5.0));
    let refusal = (0..100).find_map(|_| table[0].send(&vec![0u8; 2000], Delivery::Reliable).err());
    assert_eq!(refusal, Some(SendError::Backlog(PeerId(1))));
}

#[test]
fn a_joiner_fetches_a_listed_file_with_progress_and_can_cancel() {
    let (mut table, bytes) = (Table::hosted("wifi", 1, config()), map());
    assert_eq!(table[0].share("../map", vec![1]), Err(LobbyError::BadFile));
    table[0].share("arena.map", bytes.clone()).unwrap();
    table.join(config());
    let file = table[1].lobby().unwrap().files()[0].clone();
    assert!(file.name() == "arena.map" && file.matches(&bytes) && !file.matches(&bytes[1..]));
    table[1].fetch(&file);
    table.run_until(|table| !table.players[1].file_news().is_empty());
    table[1].cancel_fetch(&file);
    table.run(30.0);
    assert!(
        table.players[1].file_news().len() == 1
            && table.network.meter(table.players[0].machine).bytes() < 400_000
    );
    table[1].fetch(&file);
    table.run_until(|table| table.players[1].has_file(&bytes));
    assert!(table.players[1].file_news().len() > 10);
}

#[test]
fn a_download_outlives_the_host_if_another_has_the_file_and_fails_clearly_if_not() {
    for another_has_it in [true, false] {
        let (mut table, bytes) = (Table::gathered("broadband", 1, 4, config()), map());
        let file = table[0].share("arena.map", bytes.clone()).unwrap();
        table.run(1.0);
        if another_has_it {
            table[2].fetch(&file);
            table.run_until(|table| table.players[2].has_file(&bytes));
        }
        table[3].fetch(&file);
        table.run_until(|table| table.players[3].file_news().len() > 3);
        table.crash(0);
        table.run(30.0);
        let has_failed = matches!(
            table.players[3].file_news().last(),
            Some(FileEvent::Failed(FetchError::Unavailable))
        );
        assert_eq!(
            (table.players[3].has_file(&bytes), has_failed),
            (another_has_it, !another_has_it)
        );
    }
}

#[test]
fn a_file_that_is_taken_off_the_list_ends_its_download_and_everybodys_ready() {
    let mut table = Table::gathered("broadband", 1, 2, config());
    let file = table[0].share("arena.map", map()).unwrap();
    table.run(0.5);
    table[1].set_ready(true).unwrap();
    table[1].fetch(&file);
    table.run(0.3);
    table[0].unshare("arena.map").unwrap();
    table.run(2.0);
    assert!(matches!(
        table.players[1].file_news().last(),
        Some(FileEvent::Failed(FetchError::Withdrawn))
    ));
    assert!(!table[0].lobby().unwrap().members()[1].is_ready());
}

//! A match over a transport with its own kind of address, as a game on Steam's sockets would play.
//!
//! The "platform" here is a table of channels in this process, which delivers by account number.

use std::collections::HashMap;
use std::num::TryFromIntError;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quickmarch::transport::{self, Transport};
use quickmarch::{Config, Event, Finished, Game, GameError, Session, Tick};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Account(u64);

impl From<Account> for u128 {
    fn from(account: Account) -> Self {
        account.0.into()
    }
}

impl TryFrom<u128> for Account {
    type Error = TryFromIntError;

    fn try_from(number: u128) -> Result<Self, Self::Error> {
        number.try_into().map(Self)
    }
}

type Letter = (Account, Vec<u8>);

#[derive(Clone, Default)]
struct Platform(Arc<Mutex<HashMap<Account, SyncSender<Letter>>>>);

impl Platform {
    fn log_in(&self, account: Account) -> Client {
        let (slot, inbox) = mpsc::sync_channel(256);
        self.0.lock().unwrap().insert(account, slot);
        Client { platform: self.clone(), account, inbox }
    }
}

struct Client {
    platform: Platform,
    account: Account,
    inbox: Receiver<Letter>,
}

impl Transport for Client {
    type Address = Account;

    fn send(&mut self, to: Account, datagram: &[u8]) {
        if let Some(slot) = self.platform.0.lock().unwrap().get(&to) {
            _ = slot.try_send((self.account, datagram.to_vec())); // a full inbox is a loss
        }
    }

    fn receive(&mut self) -> Option<(Account, impl AsRef<[u8]>)> {
        self.inbox.try_recv().ok()
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct TugOfWar {
    rope: i64,
}

impl Game for TugOfWar {
    type Command = u8;

    fn step(&mut self, tick: &Tick<u8>) {
        for (seat, &pull) in tick.commands() {
            self.rope += i64::from(pull) * if seat.0 == 0 { 1 } else { -1 };
        }
        if self.rope.abs() >= 200 {
            tick.finish();
        }
    }
}

fn play(mut session: Session<u8>, pull: u8) -> Result<Finished, GameError> {
    session.wait_for_match()?;
    let mut world = TugOfWar { rope: 0 };
    session.loaded(&world)?;
    loop {
        session.wait(Duration::from_secs(1));
        for event in session.events() {
            if let Event::Finished(end) = event {
                session.close();
                return Ok(end);
            }
        }
        if session.advance(&mut world)?.ticks > 0 && world.rope.abs() < 200 {
            session.submit(pull)?;
        }
    }
}

fn main() -> Result<(), GameError> {
    let (platform, config) = (Platform::default(), Config::new("tug of war", "1.0"));
    let (alice, bob) = (Account(1001), Account(1002));
    let host = transport::host(platform.log_in(alice), config.clone())?;
    let guest = transport::join(platform.log_in(bob), alice, config)?;

    let guest = std::thread::spawn(move || play(guest, 1));
    let (ours, theirs) = (play(host, 5)?, guest.join().expect("the guest panicked")?);
    assert!(ours.agreed && theirs.agreed);
    assert_eq!((ours.tick, ours.checksum), (theirs.tick, theirs.checksum));
    println!("both peers ended on tick {} with checksum {}", ours.tick, ours.checksum);
    Ok(())
}

#[test]
fn both_peers_agree() -> Result<(), GameError> {
    main()
}

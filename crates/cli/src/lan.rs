//! `lan` and `host --lan`: matches on the local network.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use quickmarch::lan::{Announcement, Browser, LanError, Listing, Match};
use quickmarch::{Phase, Session};
use serde_json::{Value, json};
use skirmish::Order;

use crate::args::seconds;
use crate::output::Output;

const POLL_PERIOD: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Lan {
    /// How long to search
    #[arg(long, value_name = "S", default_value = "2", value_parser = seconds)]
    seconds: Duration,
}

pub fn run(args: &Lan, output: Output) -> ExitCode {
    let matches = match search(args.seconds) {
        Ok(matches) => matches,
        Err(error) => return output.refuse(&error.to_string()),
    };
    output.print_json(&json!({ "matches": matches.iter().map(to_json).collect::<Vec<_>>() }));
    matches.iter().for_each(|found| output.say(&describe(found)));
    if matches.is_empty() {
        output.say("No matches on the local network. A host is listed only with --lan.");
    }
    ExitCode::SUCCESS
}

fn search(time: Duration) -> Result<Vec<Match>, LanError> {
    let (mut browser, began) = (Browser::new()?, Instant::now());
    loop {
        let matches = browser.matches();
        match time.checked_sub(began.elapsed()) {
            Some(left) => std::thread::sleep(left.min(POLL_PERIOD)),
            None => return Ok(matches.cloned().collect()),
        }
    }
}

fn to_json(Match { listing, addresses, .. }: &Match) -> Value {
    json!({
        "game": listing.game,
        "version": listing.version,
        "host": listing.host_name,
        "players": listing.players,
        "seats": listing.seats,
        "password": listing.has_password,
        "addresses": addresses,
    })
}

fn describe(found: &Match) -> String {
    let Listing { game, version, host_name, players, seats, has_password, .. } = &found.listing;
    let (address, lock) = (found.addresses[0], if *has_password { ", password" } else { "" });
    format!(
        "{address}  {game} {version}, hosted by {host_name}, {players} of {seats} players{lock}"
    )
}

/// Keeps a host's listing true, until its match begins.
pub struct Herald {
    announcement: Option<Announcement>,
    has_password: bool,
}

impl Herald {
    pub fn new(session: &Session<Order>, has_password: bool) -> Result<Self, LanError> {
        let announcement =
            listing(session, has_password).map(|listing| Announcement::new(session, listing));
        Ok(Self { announcement: announcement.transpose()?, has_password })
    }

    pub fn refresh(&mut self, session: &Session<Order>) {
        let Some(announcement) = &mut self.announcement else { return };
        match listing(session, self.has_password) {
            // If it fails, the next frame tries again.
            Some(listing) => _ = announcement.update(listing),
            None => self.announcement = None,
        }
    }
}

fn listing(session: &Session<Order>, has_password: bool) -> Option<Listing> {
    let lobby = session.lobby().filter(|_| session.phase() == Phase::Lobby)?;
    let mut listing = Listing::new("skirmish", env!("CARGO_PKG_VERSION"), &lobby);
    listing.has_password = has_password;
    Some(listing)
}

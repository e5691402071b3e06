//! The WebSocket of one client that reads the list, or searches for a quick match.

use std::time::{Duration, Instant};

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use tokio::time::{sleep, timeout};

use super::matchmaker::{Matchmaker, Searcher};
use super::rooms::Rooms;
use super::settings::{Settings, rate_limit};
use crate::io::clock::Clock;
use crate::io::listing_wire::{ListedRoom, MAX_ROOMS, MAX_SKIPPED, Reply, Request};
use crate::limits::MAX_STAR_SEATS;

/// A request looks at every room, so it counts as this many messages against the rate.
const REQUEST_COST: usize = 5;
/// A searcher hangs up once it is in a lobby, which the host's listing shows a moment later.
const LISTING_DELAY: Duration = Duration::from_millis(250);

pub async fn serve_client(
    mut socket: WebSocket,
    rooms: &Rooms,
    matchmaker: &Matchmaker,
    settings: &Settings,
) {
    let searcher = matchmaker.searcher();
    let (clock, mut rate) = (Clock::start(), rate_limit(settings.messages_per_second));
    let mut has_searched = false;
    while let Ok(Some(Ok(message))) = timeout(settings.idle_timeout, socket.recv()).await {
        if let Message::Text(text) = message {
            let request = serde_json::from_str(&text).ok().filter(is_within_limits);
            has_searched |= matches!(request, Some(Request::Match(_)));
            let reply = request.map(|request| answer(request, rooms, &searcher));
            let reply = reply.and_then(|reply| serde_json::to_string(&reply).ok());
            let is_refused = reply.is_none();
            let sending = socket.send(reply.map_or_else(refusal, Message::text));
            if !matches!(timeout(settings.idle_timeout, sending).await, Ok(Ok(()))) || is_refused {
                break;
            }
        }
        rate.spend(clock.now(), REQUEST_COST);
        sleep(rate.allowed_at() - clock.now()).await;
    }
    drop(socket);
    if has_searched {
        sleep(LISTING_DELAY).await;
    }
}

fn is_within_limits(request: &Request) -> bool {
    match request {
        Request::List(_) => true,
        Request::Match(search) => {
            search.skip.len() <= MAX_SKIPPED && search.seats <= MAX_STAR_SEATS
        }
    }
}

fn answer(request: Request, rooms: &Rooms, searcher: &Searcher) -> Reply {
    match request {
        Request::List(game) => {
            let listed = rooms.listed(&game);
            let open = listed.iter().filter(|room| room.listing.players < room.listing.seats);
            Reply::Rooms(open.take(MAX_ROOMS).map(|room| ListedRoom::clone(room)).collect())
        }
        Request::Match(search) => {
            let listed = rooms.listed(&search.game);
            searcher.search(Instant::now(), search, &listed)
        }
    }
}

fn refusal() -> Message {
    let reason = "the request was malformed or past a limit".into();
    Message::Close(Some(CloseFrame { code: close_code::POLICY, reason }))
}

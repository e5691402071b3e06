//! A match as it goes: redrawn in place on a terminal, and a line a second anywhere else.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use quickmarch::sim::Pilot;
use quickmarch::{
    Event, Lobby, LobbyEvent, NetworkEvent, PeerId, Phase, RoomCode, Route, Stats, WaitReason,
};
use skirmish::BotMatch;

/// Shows one status row for each peer of this process.
pub struct Screen {
    term: Term,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    texts: Vec<String>,
    drawn: usize,
}

impl Screen {
    pub fn new(term: Term, peers: usize) -> Self {
        Self { term, rows: Mutex::new(Rows { texts: vec![String::new(); peers], drawn: 0 }) }
    }

    /// Writes `line` for good, above the status rows, and `status` into one of those.
    fn draw(&self, line: Option<&str>, status: Option<(usize, String)>) {
        if !self.term.is_term() {
            for text in line.into_iter().chain(status.as_ref().map(|(_, text)| text.as_str())) {
                _ = self.term.write_line(text);
            }
            return;
        }
        let mut rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((row, text)) = status {
            rows.texts[row] = text;
        }
        // A row that wrapped could not be taken back.
        let width = usize::from(self.term.size().1).saturating_sub(1);
        let shown = rows
            .texts
            .iter()
            .filter(|text| !text.is_empty())
            .map(|text| truncate_str(text, width, "…"));
        let lines: Vec<_> = line.map(Into::into).into_iter().chain(shown).collect();
        _ = self.term.clear_last_lines(rows.drawn);
        lines.iter().for_each(|line| _ = self.term.write_line(line));
        rows.drawn = lines.len() - usize::from(line.is_some());
    }
}

/// One peer's share of the screen.
pub struct View<'a> {
    screen: &'a Screen,
    row: usize,
    /// The lobby as it was last shown, which still names those who have just left.
    lobby: Option<Lobby>,
    next_status: Instant,
    room_code: Option<RoomCode>,
    room_was_open: bool,
    routes: Vec<(PeerId, Route)>,
    /// A reason not to wait in the lobby any longer.
    pub fatal: Option<String>,
}

impl<'a> View<'a> {
    pub fn new(screen: &'a Screen, row: usize) -> Self {
        Self {
            screen,
            row,
            lobby: None,
            next_status: Instant::now(),
            room_code: None,
            room_was_open: false,
            routes: Vec::new(),
            fatal: None,
        }
    }

    fn name(&self, peer: PeerId) -> String {
        let member = self.lobby.as_ref().and_then(|lobby| lobby.member(peer));
        member.map_or(format!("peer {peer}"), |member| format!("{} ({peer})", member.name()))
    }

    pub fn say(&self, line: &str) {
        self.screen.draw(Some(line), None);
    }

    pub fn on_event(&mut self, event: &Event) {
        let line = match event {
            Event::Lobby(LobbyEvent::Departed { peer, reason, .. }) => {
                format!("{} {reason}", self.name(*peer))
            }
            Event::Network(NetworkEvent::RoomOpened) => {
                self.room_was_open = true;
                format!(
                    "room code {}",
                    self.room_code.as_ref().map(ToString::to_string).unwrap_or_default()
                )
            }
            // What cannot be mended by waiting is a mistake in the flags, unless all went well before.
            Event::Network(
                news @ (NetworkEvent::RoomTaken | NetworkEvent::TurnCredentials { .. }),
            ) => return self.fatal = Some(news.to_string()),
            Event::Network(news @ NetworkEvent::RoomLost { .. }) if !self.room_was_open => {
                return self.fatal = Some(news.to_string());
            }
            Event::Network(news) => news.to_string(),
            Event::Lobby(LobbyEvent::HostChanged { host, .. }) => {
                format!("{} is the host now", self.name(*host))
            }
            Event::Isolated => "cut off from most of the other players".into(),
            Event::PlayingOn => {
                "playing on without a quorum: the result will be unconfirmed".into()
            }
            Event::QuorumRestored => "the match has a quorum again".into(),
            Event::Desync(desync) => {
                format!("desync with {} since tick {}", self.name(desync.peer), desync.tick)
            }
            Event::Diagnosed(diagnosis) => format!("desync on {diagnosis}"),
            Event::Repaired(repair) => format!("{} is repaired", self.name(repair.peer)),
            Event::RecordingFailed(error) => format!("the recording has stopped: {error}"),
            Event::Waiting(awaited) => {
                let whom = awaited
                    .iter()
                    .map(|one| format!("{}, {}", self.name(one.peer), explain(one.reason)));
                format!("waiting for {}", whom.collect::<Vec<_>>().join("; "))
            }
            Event::Trailing { peer, reason, .. } => {
                format!("{} {reason}, and trails", self.name(*peer))
            }
            Event::InStep { peer, .. } => format!("{} is in step again", self.name(*peer)),
            Event::Rejoining => "out of the match, and on the way back".into(),
            Event::Restored { tick, .. } => format!("took up the match at tick {tick}"),
            Event::Rejoined { tick, .. } => format!("back in the match after tick {tick}"),
            Event::Pace(pace) => match (pace.paused_by, pace.slowed_by) {
                (Some(peer), _) => format!("paused by {}", self.name(peer)),
                (_, Some(peer)) => {
                    format!("speed {}, as the machine of {} is slow", pace.speed, self.name(peer))
                }
                _ => format!("speed {}", pace.speed),
            },
            _ => return,
        };
        self.say(&line);
    }

    pub fn refresh(&mut self, pilot: &Pilot<BotMatch>) {
        let session = pilot.session();
        self.room_code = session.room_code();
        match session.phase() {
            Phase::Lobby | Phase::Loading if !pilot.is_done() => {
                self.show_arrivals(session.lobby())
            }
            Phase::Playing | Phase::Spectating if Instant::now() >= self.next_status => {
                let Some(status) = status(pilot) else { return };
                let period = if self.screen.term.is_term() { 100 } else { 1000 };
                self.next_status = Instant::now() + Duration::from_millis(period);
                self.screen.draw(None, Some((self.row, status)));
            }
            _ => {}
        }
        self.show_routes(&session.stats());
    }

    /// A line for each link that is new or has moved. One that has gone is told of elsewhere.
    fn show_routes(&mut self, stats: &Stats) {
        let routes: Vec<_> = stats.links.iter().map(|link| (link.peer, link.route)).collect();
        for &(peer, route) in
            routes.iter().filter(|now| self.row == 0 && !self.routes.contains(now))
        {
            let line = format!("route to {}: {}", self.name(peer), route.name());
            self.screen.draw(Some(&line), None);
        }
        self.routes = routes;
    }

    fn show_arrivals(&mut self, lobby: Option<Lobby>) {
        let count = |lobby: &Option<Lobby>| {
            lobby.as_ref().map(|lobby| {
                (
                    lobby.seats().iter().filter(|seat| seat.holder().is_some()).count(),
                    lobby.seats().len(),
                )
            })
        };
        if let Some((here, seats)) =
            count(&lobby).filter(|&now| Some(now) != count(&self.lobby) && self.row == 0)
        {
            self.screen.draw(Some(&format!("{here} of {seats} players in the lobby")), None);
        }
        self.lobby = lobby.or(self.lobby.take());
    }
}

fn status(pilot: &Pilot<BotMatch>) -> Option<String> {
    let ((world, setup), stats) = (pilot.game()?, pilot.session().stats());
    let who = setup.own_seat().map_or("watching".into(), |seat| format!("slot {seat}"));
    let ping = stats.links.iter().map(|link| link.round_trip).max().unwrap_or_default();
    let shown = setup.played_seats().filter(|&seat| setup.own_seat().is_none_or(|own| own == seat));
    let standing = match world.winner() {
        Some(winner) => format!("slot {winner} won"),
        None => {
            format!("{} units", shown.map(|seat| u64::from(world.summary(seat).units)).sum::<u64>())
        }
    };
    let furthest = stats.trailing.iter().map(|one| one.behind).max();
    let trailing = furthest.map_or(String::new(), |behind| {
        format!("  {} trailing, {} ms behind", stats.trailing.len(), behind.as_millis())
    });
    (stats.tick.0 > 0).then(|| {
        format!(
            "{who}  turn {:>4} ({:>3} ms)  ping {:>3} ms  tick {:>4}  {}  {standing}{trailing}",
            stats.turn,
            stats.turn_length.as_millis(),
            ping.as_millis(),
            stats.tick,
            stats.checksum,
        )
    })
}

fn explain(reason: WaitReason) -> &'static str {
    match reason {
        WaitReason::Silent => "from whom nothing arrives",
        WaitReason::Busy => "whose machine is busy",
        WaitReason::Slow => "whose machine is slow",
        WaitReason::Waiting => "who is waiting too",
        WaitReason::LagPastCeiling => "whose lag is more than the turns can cover",
        _ => "who is lagging",
    }
}

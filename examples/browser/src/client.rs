//! One player's session and world, from the lobby to the end of one match. Nothing here blocks.

use std::collections::BTreeMap;

use quickmarch::{
    Awaited, Delivery, Event, Finished, LobbyEvent, NetworkEvent, OpenError, PeerId, Phase, Route,
    SeatId, Session,
};
use skirmish::Bot;

use crate::Options;
use crate::battle::{Battle, Command};

pub struct Client {
    pub session: Session<Command>,
    /// Whether a bot gives this player's orders.
    pub bot_plays: bool,
    /// Once it is over: whether the match was played to an end on which all agreed.
    pub success: Option<bool>,
    /// The match is known to be over.
    pub has_seen_the_end: bool,
    pub(crate) battle: Option<Battle>,
    pub(crate) seat: Option<SeatId>,
    bot: Option<Bot>,
    /// Also of those who have gone.
    names: BTreeMap<PeerId, String>,
    is_waiting: bool,
}

impl Client {
    pub fn open(options: Options) -> Result<Self, OpenError> {
        let session = options.open()?;
        _ = session.set_ready(true);
        Ok(Self {
            session,
            bot_plays: false,
            success: None,
            has_seen_the_end: false,
            battle: None,
            seat: None,
            bot: None,
            names: BTreeMap::new(),
            is_waiting: false,
        })
    }

    /// Runs what is due, and returns the news for the player.
    pub fn frame(&mut self) -> Vec<String> {
        let news = self.session.events().filter_map(|event| self.on_event(event)).collect();
        // If these fail, an event says why.
        if let Some(battle) = &mut self.battle
            && self.session.advance(battle).is_ok()
            && let Some(bot) = self.bot.as_mut().filter(|_| self.bot_plays)
        {
            let mut orders = Vec::new();
            bot.think(&battle.world, &mut orders);
            orders.into_iter().for_each(|order| _ = self.session.submit(Command::Order(order)));
        }
        news
    }

    /// Sends a line of chat, and returns it as the others will see it.
    pub fn say(&self, text: &str) -> String {
        match self.session.send(&text, Delivery::Reliable) {
            Ok(()) => format!("{}: {text}", self.session.own_id().map_or("", |id| self.name(id))),
            Err(error) => format!("Not sent: {error}"),
        }
    }

    pub fn status(&self) -> String {
        let stats = self.session.stats();
        let links = stats.links.iter().map(|link| {
            let relayed = if link.route == Route::Direct { "" } else { " (relayed)" };
            format!(" · {} {} ms{relayed}", self.name(link.peer), link.round_trip.as_millis())
        });
        let phase = match self.session.phase() {
            Phase::Playing => format!("Playing, tick {}", stats.tick.0),
            Phase::Lobby if self.success.is_none() => "Waiting for players to join".into(),
            Phase::Lobby | Phase::Ended => "Over".into(),
            other => format!("{other:?}"),
        };
        phase + &links.collect::<String>()
    }

    /// Whom the match is waiting for, if anybody.
    pub fn waiting(&self) -> Option<String> {
        let describe = |awaited: &Awaited| match awaited.dropped_in {
            Some(left) => format!("{} ({} s)", self.name(awaited.peer), left.as_secs()),
            None => self.name(awaited.peer).into(),
        };
        let awaited: Vec<_> = self.session.stats().awaited.iter().map(describe).collect();
        (self.is_waiting && !awaited.is_empty())
            .then(|| format!("Waiting for {}", awaited.join(", ")))
    }

    fn name(&self, peer: PeerId) -> &str {
        self.names.get(&peer).map_or("somebody", String::as_str)
    }

    fn note_names(&mut self) {
        if let Some(lobby) = self.session.lobby() {
            self.names.extend(lobby.members().iter().map(|it| (it.id(), it.name().into())));
        }
    }

    fn on_event(&mut self, event: Event) -> Option<String> {
        self.note_names();
        self.has_seen_the_end |= matches!(
            event,
            Event::Finished(_)
                | Event::Missed
                | Event::Ended(quickmarch::SessionError::Join(quickmarch::JoinError::MatchOver))
        );
        Some(match event {
            Event::Network(NetworkEvent::RoomOpened) => {
                format!("Room {} is open", self.session.room_code()?)
            }
            Event::Network(trouble) => format!("Trouble: {trouble}"),
            Event::Lobby(LobbyEvent::Departed { peer, reason, .. }) => {
                format!("{} is out: it {reason}", self.name(peer))
            }
            Event::Lobby(LobbyEvent::HostChanged { host, .. }) => {
                format!("{} is the host now", self.name(host))
            }
            Event::Loading(setup) => {
                self.seat = setup.own_seat();
                self.bot = self.seat.map(|seat| Bot::new(seat, setup.seed()));
                let battle = self.battle.insert(Battle::new(&setup));
                format!("Cannot load: {}", self.session.loaded(battle).err()?)
            }
            Event::Started => "The match has begun".into(),
            Event::Message { from, message, .. } => {
                format!("{}: {}", self.name(from), message.decode::<String>().ok()?)
            }
            Event::Waiting(_) | Event::WaitOver => {
                self.is_waiting = matches!(event, Event::Waiting(_));
                return None;
            }
            Event::Isolated => "Cut off from most of the players".into(),
            Event::PlayingOn => "Too few players are left to confirm the result".into(),
            Event::Rejoining => "Looking for the match".into(),
            Event::Rejoined { tick, .. } => format!("Back in the match on tick {}", tick.0),
            Event::Desync(desync) => format!("Desync: {desync:?}"),
            Event::Finished(end) => self.on_finished(&end)?,
            Event::Missed => self.on_failure("the match has ended without this player")?,
            Event::Aborted { reason, .. } => self.on_failure(&format!("the host {reason}"))?,
            Event::Ended(why) => self.on_failure(&why.to_string())?,
            _ => return None,
        })
    }

    fn on_finished(&mut self, end: &Finished) -> Option<String> {
        self.success = Some(end.agreed);
        let battle = self.battle.as_ref()?;
        let verdict = end.result;
        let winner = battle.world.winner().map(|seat| format!(", and seat {} has won", seat.0));
        Some(format!(
            "Finished on tick {} with checksum {}, {verdict}, after {:?} orders{}",
            end.tick.0,
            end.checksum,
            battle.orders,
            winner.unwrap_or_default()
        ))
    }

    fn on_failure(&mut self, why: &str) -> Option<String> {
        let is_news = self.success.is_none();
        self.success.get_or_insert(false);
        is_news.then(|| format!("Ended: {why}"))
    }
}

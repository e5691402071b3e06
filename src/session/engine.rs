//! One peer's whole protocol, with no I/O and no game: routes each input to the part that
//! decides on it, and carries the results between the parts.
//!
//! Hand it datagrams with [`Engine::receive`]. Then, after any other call, and at
//! either of its deadlines, call [`Engine::poll`] and [`Engine::flush`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::attendance::Attendance;
use super::chore::Docket;
use super::config::{Limits, Settings};
use super::contest::Contest;
use super::errand::Errand;
use super::event::{Event, Events, LinkStats, Phase, SessionError, Stats};
use super::news::News;
use super::resumption::Resumption;
use super::tape::RecordError;
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet};
use crate::inspect::Inspector;
use crate::link::{Identity, Lane, PublicKey};
use crate::lobby::{
    Destination, JoinError, Lobby, LobbyError, LobbyEvent, MatchSetup, Outcome, Role, SavedMatch,
    Ticket,
};
use crate::membership::Ending;
use crate::mesh::{Address, Buffers, Datagram, Loss, Mesh, MeshEvent, Place, Remote, RoomCode};
use crate::post::{Post, Topic};
use crate::replay::Recording;
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Feeder, Fetcher, FileEvent, Files};
use crate::verify::MatchResult;

/// Whatever a plain beat may lead to can wait this long.
const MOMENT: Duration = Duration::from_millis(50);

/// How a session begins. Entering a room is the driver's part.
pub(crate) enum Opening {
    Host(Option<RoomCode>),
    /// The addresses are all the same host's, and at least one.
    Join(Vec<Address>),
    JoinRoom(RoomCode),
    Rejoin(Ticket),
}

impl Opening {
    pub fn code(&self) -> Option<RoomCode> {
        match self {
            Self::Host(code) => code.clone(),
            Self::JoinRoom(code) => Some(code.clone()),
            Self::Join(_) => None,
            Self::Rejoin(ticket) => ticket.room_code(),
        }
    }
}

pub(crate) struct Engine {
    mesh: Mesh,
    /// Or why the session has ended. A spectator may watch a match to its end after that.
    role: Result<Role, SessionError>,
    attendance: Option<Attendance>,
    /// That of the last match, until the next begins.
    last_feed: Option<Feeder>,
    files: Files,
    resumption: Resumption,
    errands: VecDeque<Errand>,
    /// How many replays have been begun and not written to their end.
    recordings: usize,
    events: Events,
    limits: Limits,
    game_version: String,
    room_code: Option<RoomCode>,
    buffers: Buffers,
}

impl Engine {
    /// `seed` is the source of all keys, so on a real network it must be secret.
    pub fn new(
        now: Moment,
        seed: [u8; 32],
        settings: Settings,
        place: Place,
        opening: Opening,
    ) -> Self {
        let Settings { lobby: terms, limits, save } = settings;
        let mut rng = ChaCha20Rng::from_seed(seed);
        let identity = match &opening {
            Opening::Rejoin(ticket) => ticket.identity(),
            _ => Identity::generate(&mut rng),
        };
        let mut mesh =
            Mesh::new(now, ChaCha20Rng::from_rng(&mut rng), identity, place, limits.upload_limit);
        let (room_code, game_version) =
            (opening.code(), terms.profile.edition.version.clone().into());
        let post = &mut Post { now, mesh: &mut mesh };
        let role = match opening {
            Opening::Host(_) => Role::host(terms, rng, post),
            Opening::Join(addresses) => {
                Role::join(terms, rng, Destination::Addresses(addresses), post)
            }
            Opening::JoinRoom(code) => Role::join(terms, rng, Destination::Room(code), post),
            Opening::Rejoin(ticket) => Role::rejoin(terms, rng, &ticket, now),
        };
        let (files, events) = Default::default();
        Self {
            mesh,
            role: Ok(role),
            attendance: None,
            last_feed: None,
            files,
            resumption: Resumption::new(save),
            errands: VecDeque::new(),
            recordings: 0,
            events,
            limits,
            game_version,
            room_code,
            buffers: Buffers::default(),
        }
    }

    /// Returns whether the datagram may have brought something that cannot wait for the next tick.
    pub fn receive(&mut self, now: Moment, from: Address, datagram: &[u8]) -> bool {
        if let Some(beat) = self.mesh.receive(now, from, datagram, &mut self.buffers)
            && let Some(contest) = self.attendance.as_mut().and_then(Attendance::contest)
        {
            match (contest.on_beat(now, &beat), beat.from) {
                (Ok(()), _) if beat.is_plain => return false,
                (Ok(()), _) => {}
                (Err(Malformed), sender) => self.on_nonsense(now, Remote::Member(sender)),
            }
        }
        self.read_mesh(now);
        true
    }

    /// Whether a tick will fall due in a moment, and with it a poll, and nothing is left to report.
    pub fn is_between_ticks(&mut self, now: Moment) -> bool {
        self.attendance.as_mut().and_then(Attendance::played).is_some_and(|contest| {
            contest.scheduler().is_due_by(now + MOMENT) && !contest.has_news()
        })
    }

    /// The engine was looked at, and had nothing to do. How often that happens shows the game's frames.
    pub fn skip_poll(&mut self, now: Moment) {
        if let Some(contest) = self.attendance.as_mut().and_then(Attendance::played) {
            contest.skip_poll(now);
        }
    }

    fn read_mesh(&mut self, now: Moment) {
        while let Some(event) = self.mesh.poll_event() {
            let event = match (event, self.role(now)) {
                (_, None) => continue,
                (event @ MeshEvent::Network(_), _) => Ok(Some(event)),
                (event, Some((role, mut post))) => role.intercept(event, &mut post),
            };
            match event {
                Ok(Some(event)) => self.on_mesh_event(now, event),
                Ok(None) => {}
                Err(refusal) => self.end(now, refusal.into()),
            }
            self.read_parts(now);
        }
    }

    fn on_mesh_event(&mut self, now: Moment, event: MeshEvent) {
        match event {
            MeshEvent::Network(event) => self.events.push(Event::Network(event)),
            MeshEvent::Message(from, message) => self
                .on_message(now, from, &message)
                .unwrap_or_else(|Malformed| self.on_nonsense(now, from)),
            MeshEvent::Lost(from, Loss::Nonsense) => self.on_nonsense(now, from),
            MeshEvent::Lost(Remote::Member(peer), _) => match self.contest_over(peer) {
                Some(contest) => contest.on_goodbye(now, peer),
                None => self.put_out(now, peer, DropReason::Left),
            },
            _ => {}
        }
    }

    fn on_message(&mut self, now: Moment, from: Remote, message: &[u8]) -> Result<(), Malformed> {
        let (Ok(role), post) = (&mut self.role, &mut Post { now, mesh: &mut self.mesh }) else {
            return Ok(());
        };
        let (topic, body) = Topic::read(message)?;
        let peer = match (topic, from) {
            (Topic::Lobby, _) => return role.on_message(from, body, post),
            (_, Remote::Member(peer)) => peer,
            (_, Remote::Stranger(_)) => return Err(Malformed),
        };
        let attendance = self
            .attendance
            .as_mut()
            .filter(|attendance| topic.round() == Some(attendance.setup().kickoff.round));
        match (topic, attendance.zip(role.lobby())) {
            (_, Some((attendance, lobby))) => {
                attendance.on_message(peer, topic, body, lobby, post)?
            }
            (Topic::Files, _) => self.files.on_message(peer, body, post)?,
            (Topic::Message, _) => self
                .events
                .push(Event::Message { from: peer, message: codec::decode_message(body)? }),
            (Topic::Feed(round), _) => {
                let FeedMessage::Follow(serial, after) = codec::decode_message(body)? else {
                    return Ok(());
                };
                match self.last_feed.as_mut().filter(|feed| feed.round() == round) {
                    Some(feed) => {
                        feed.on_follow(peer, false, serial, after);
                        feed.flush(post);
                    }
                    None => post.send_all(
                        PeerSet::only(peer),
                        Lane::Bulk,
                        topic,
                        &FeedMessage::End(None),
                    ),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn on_nonsense(&mut self, now: Moment, from: Remote) {
        match from {
            Remote::Member(peer) => {
                tracing::warn!(%peer, "a member has broken the protocol");
                self.put_out(now, peer, DropReason::ProtocolViolation)
            }
            stranger => self.mesh.close(now, stranger),
        }
    }

    /// The contest, if it takes a view of that to put `peer` out.
    fn contest_over(&mut self, peer: PeerId) -> Option<&mut Contest> {
        self.attendance.as_mut()?.contest().filter(|contest| contest.governs(peer))
    }

    /// Has `peer` put out of the session: by a view in a match, and by the lobby otherwise.
    pub fn put_out(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if let Some(contest) = self.contest_over(peer) {
            contest.on_departure(now, peer, reason);
        } else if let Some((role, mut post)) = self.role(now) {
            role.on_lost(peer, reason, &mut post);
        }
    }

    /// Carries out what the lobby and the match have come to, and what follows from that.
    fn read_parts(&mut self, now: Moment) {
        loop {
            if let Some(outcome) = self.role.as_mut().ok().and_then(Role::poll_outcome) {
                self.on_outcome(now, outcome);
            } else if let Some(news) = self.attendance.as_mut().and_then(Attendance::poll_news) {
                self.on_news(now, news);
            } else if let Some((file, fetcher, event)) = self.files.poll_event() {
                let total = file.size();
                self.events.push(match (fetcher, event) {
                    (Fetcher::Game, event) => Event::File { file, event },
                    (_, FileEvent::Progress(received)) => Event::SaveDownload { received, total },
                    (_, FileEvent::Received(_)) => Event::SaveDownload { received: total, total },
                    // It is tried again when the match loads, which has a deadline.
                    (_, FileEvent::Failed(_)) => continue,
                });
            } else {
                return;
            }
        }
    }

    fn on_outcome(&mut self, now: Moment, outcome: Outcome) {
        let host = self.lobby().map(Lobby::host).unwrap_or_default();
        match outcome {
            Outcome::Event(event) => {
                if let (&LobbyEvent::Departed { peer, reason }, Some(attendance)) =
                    (&event, &mut self.attendance)
                {
                    attendance.on_departure(now, peer, reason);
                }
                self.events.push(Event::Lobby(event));
            }
            Outcome::Load(setup) => {
                self.attend(now, Attendance::from_start(now, setup, self.limits))
            }
            Outcome::Underway(setup) => self.follow(now, setup, host),
            Outcome::Go { countdown, need } => {
                if self.attendance(now).is_some_and(|(attendance, mut post)| {
                    attendance.go(countdown, need, host, &mut post).is_err()
                }) {
                    self.end(now, SessionError::HostLost(DropReason::ProtocolViolation));
                }
            }
            Outcome::Away => {
                self.attendance.iter_mut().for_each(Attendance::on_away);
                self.events.push(Event::Rejoining);
            }
            Outcome::GaveWay => self.attendance.iter_mut().for_each(Attendance::give_way),
            Outcome::Charge(peer, reason) => self
                .contest_over(peer)
                .into_iter()
                .for_each(|contest| contest.on_departure(now, peer, reason)),
            Outcome::Cancel(peer, reason) if self.phase() == Phase::Loading => {
                self.close_match(now, None, false, [Event::Aborted { peer, reason }])
            }
            Outcome::Cancel(..) => {}
            Outcome::Over(ending) => self.on_over_elsewhere(now, ending),
            Outcome::Stranded(JoinError::Deserted)
                if self.contest(now).is_some_and(|(contest, _)| contest.will_play_on()) =>
            {
                self.contest(now).into_iter().for_each(|(contest, _)| contest.play_on())
            }
            Outcome::Stranded(refusal) if self.attendance.is_none() => {
                self.end(now, refusal.into())
            }
            Outcome::Stranded(JoinError::Barred { reason }) => {
                self.end(now, SessionError::Removed(reason))
            }
            Outcome::Stranded(JoinError::Deserted) => {
                self.attendance.iter_mut().for_each(Attendance::save_what_is_left);
                self.end(now, SessionError::Isolated)
            }
            Outcome::Stranded(refusal) => self.end(now, refusal.into()),
            Outcome::Removed(reason) => self.on_removed(now, reason),
            Outcome::HostLost(reason) => self.end(now, SessionError::HostLost(reason)),
        }
    }

    /// The host may be in a new match while we are still finishing, or watching, the last.
    fn attend(&mut self, now: Moment, attendance: Attendance) {
        let setup = attendance.setup().clone();
        if self.take_attendance(now, false).is_some() {
            self.events.push(Event::Missed);
        }
        (self.attendance, self.last_feed) = (Some(attendance), None);
        self.events.push(Event::Loading(setup));
    }

    fn take_attendance(&mut self, now: Moment, is_finished: bool) -> Option<Attendance> {
        let mut attendance = self.attendance.take()?;
        attendance.wind_up(is_finished).into_iter().for_each(|news| self.on_news(now, news));
        Some(attendance)
    }

    fn follow(&mut self, now: Moment, setup: MatchSetup, host: PeerId) {
        if self.attendance.as_ref().is_none_or(|known| known.setup().kickoff.id != setup.kickoff.id)
        {
            self.attend(now, Attendance::absent(setup.clone(), self.limits));
        }
        if let Some((attendance, mut post)) = self.attendance(now) {
            attendance.follow(setup, host, &mut post);
        }
    }

    fn on_removed(&mut self, now: Moment, reason: DropReason) {
        match self.role(now) {
            Some((role, mut post)) if reason.is_mishap() && role.is_in_match() => {
                role.go_away(&mut post)
            }
            _ => self.end(now, SessionError::Removed(reason)),
        }
    }

    pub(super) fn on_news(&mut self, now: Moment, news: News) {
        let post = &mut Post { now, mesh: &mut self.mesh };
        match (news, &mut self.role, &mut self.attendance) {
            (News::Event(event), ..) => self.events.push(event),
            (News::Removed(reason), ..) => self.on_removed(now, reason),
            (News::Ejected(peer), ..) => self.put_out(now, peer, DropReason::Ejected),
            (News::Over(ending), ..) => self.on_over(now, ending),
            (News::ChangedSides, _, Some(attendance)) => attendance.give_way(),
            (News::Saved(save), ..) => {
                self.events.on_save_done(save.map_or_else(Event::SaveFailed, Event::Saved))
            }
            (News::Errand(errand @ Errand::Save(..)), ..) => {
                self.events.on_save_begun();
                self.errands.push_back(errand);
            }
            (News::Failed(why), ..) => self.abandon(now, why),
            (News::Errand(errand), ..) => self.errands.push_back(errand),
            (News::Examined(examined), _, Some(attendance)) => {
                if let Some(contest) = attendance.played() {
                    contest.audit_mut().on_examined(examined)
                }
            }
            (News::Recorded(result), ..) => {
                self.recordings -= 1;
                self.events.push(result.map_or_else(
                    |error| Event::RecordingFailed(Arc::new(error)),
                    |()| Event::Recorded,
                ));
            }
            (News::Started(view), Ok(role), _) => {
                role.on_match_started(view.as_ref(), post.mesh);
                self.renew_ticket();
            }
            (News::Installed(succession), Ok(role), Some(attendance)) => {
                match attendance.on_host(succession.view.host(), post) {
                    Ok(()) => role.on_view(&succession, post),
                    Err(()) => role.go_away(post),
                }
                self.renew_ticket();
            }
            (News::Isolated(is_isolated), Ok(role), _) => {
                role.set_isolated(is_isolated, post);
                is_isolated.then(|| self.events.push(Event::Isolated));
            }
            (News::FeedEnded(ending), Ok(role), _) => role.on_match_over(ending, post),
            _ => {}
        }
    }

    fn renew_ticket(&mut self) {
        self.ticket().into_iter().for_each(|ticket| self.events.push(Event::Ticket(ticket)));
    }

    pub fn ticket(&mut self) -> Option<Ticket> {
        self.role.as_mut().ok()?.ticket(self.room_code.as_ref(), &self.mesh)
    }

    /// The match is over, and we are in its lobby.
    fn on_over(&mut self, now: Moment, ending: Option<Ending>) {
        let end = ending.as_ref().map(|ending| ending.end.clone());
        match self.attendance.as_ref().zip(end.as_ref()).and_then(|(own, end)| own.finished(end)) {
            Some(finished) => self.close_match(now, ending, true, [Event::Finished(finished)]),
            None => {
                let events = end.map(Event::FinishedElsewhere).into_iter().chain([Event::Missed]);
                self.close_match(now, ending, false, events)
            }
        }
    }

    /// We were looking for the others, and have been told that they have ended the match without us.
    fn on_over_elsewhere(&mut self, now: Moment, ending: Ending) {
        let own = self.attendance.as_ref().filter(|_| ending.end.result == MatchResult::Agreed);
        let finished = own.and_then(|own| own.finished(&ending.end));
        if finished.is_none() {
            self.attendance.iter_mut().for_each(Attendance::give_way);
        }
        // Those who are still on our side learn of the end as we have, and need not wait for us.
        if let Some(attendance) = self.take_attendance(now, finished.is_some()) {
            attendance.close(Some(ending.clone()), &mut Post { now, mesh: &mut self.mesh });
        }
        self.events.push(finished.map_or(Event::FinishedElsewhere(ending.end), Event::Finished));
        self.abandon(now, JoinError::MatchOver.into());
    }

    fn close_match(
        &mut self,
        now: Moment,
        ending: Option<Ending>,
        is_finished: bool,
        events: impl IntoIterator<Item = Event>,
    ) {
        let attendance = self.take_attendance(now, is_finished);
        let post = &mut Post { now, mesh: &mut self.mesh };
        self.last_feed = attendance.map(|attendance| attendance.close(ending.clone(), post));
        events.into_iter().for_each(|event| self.events.push(event));
        match &mut self.role {
            Ok(role) => role.on_match_over(ending, post),
            Err(why) => self.events.push(Event::Ended(why.clone())),
        }
    }

    /// Ends the session, but lets a spectator watch what it has.
    fn end(&mut self, now: Moment, why: SessionError) {
        let watching = self.attendance.take_if(|attendance| attendance.is_self_sufficient());
        match watching {
            Some(_) => {
                (self.role, self.attendance) = (Err(why), watching);
                self.mesh.close_all(now);
            }
            None => self.abandon(now, why),
        }
    }

    /// Ends the session at once.
    pub fn abandon(&mut self, now: Moment, why: SessionError) {
        if self.check_alive().is_err() {
            return;
        }
        if let Some(attendance) = self.take_attendance(now, false) {
            let reason =
                if let SessionError::Removed(reason) = why { reason } else { DropReason::Left };
            attendance.leave(reason, &mut Post { now, mesh: &mut self.mesh });
        }
        self.role = Err(why.clone());
        self.mesh.close_all(now);
        self.events.push(Event::Ended(why));
    }

    /// Does whatever is due.
    pub fn poll(&mut self, now: Moment) {
        self.read_parts(now);
        if let Some(Err(refusal)) = self.role(now).map(|(role, mut post)| role.poll(&mut post)) {
            self.end(now, refusal.into());
        }
        self.read_parts(now);
        self.get_save();
        let (lobby, post) = (
            self.role.as_ref().ok().and_then(Role::lobby),
            &mut Post { now, mesh: &mut self.mesh },
        );
        if let Some(attendance) = &mut self.attendance {
            let last_quorum = self.role.as_ref().map_or(0, Role::last_quorum);
            attendance.poll(lobby.map_or(PeerSet::EMPTY, Lobby::players), last_quorum, post);
        }
        if let Some(lobby) = lobby {
            let saved = lobby.saved_match().map(SavedMatch::file);
            self.files.poll(lobby.files().iter().chain(saved), lobby.host(), post);
        }
        self.read_parts(now);
        self.mesh.on_timeout(now);
        self.read_mesh(now);
    }

    /// Only a player of a match that has yet to start needs the save. Anybody else gets a snapshot.
    fn get_save(&mut self) {
        let Some((lobby, own_id)) =
            self.role.as_ref().ok().and_then(|role| role.lobby().zip(role.own_id()))
        else {
            return;
        };
        if let Some(saved) = lobby.saved_match()
            && lobby.players().contains(own_id)
            && self.attendance.as_ref().is_none_or(Attendance::awaits_save)
            && let Some(file) =
                self.resumption.poll(saved.file(), self.attendance.is_some(), &mut self.files)
            && let Some(attendance) = &mut self.attendance
        {
            attendance.on_save_file(file);
        }
    }

    pub(super) fn poll_errand(&mut self) -> Option<Errand> {
        self.errands.pop_front()
    }

    pub fn record(&mut self, recording: Recording) -> Result<(), RecordError> {
        self.attendance.as_mut().ok_or(RecordError::NoMatch)?.record(recording)?;
        self.recordings += 1;
        Ok(())
    }

    pub fn has_written_all(&self) -> bool {
        self.recordings == 0
    }

    /// That of the lobby and the mesh. A tick of the game does not move it.
    pub fn background_deadline(&self) -> Option<Moment> {
        let lobby = self.role.as_ref().ok().and_then(|role| role.deadline(&self.mesh));
        earliest([lobby, self.mesh.deadline()])
    }

    pub fn match_deadline(&self) -> Option<Moment> {
        self.attendance.as_ref()?.deadline()
    }

    pub fn flush(&mut self, now: Moment, send: impl FnMut(Datagram<'_>)) {
        self.mesh.flush(now, send);
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn room(&mut self) -> &mut crate::mesh::Room {
        self.mesh.room()
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn on_room(&mut self, now: Moment, input: crate::mesh::RoomInput) {
        self.mesh.on_room(now, input);
    }

    #[cfg(feature = "sim")]
    pub fn mesh(&mut self) -> &mut Mesh {
        &mut self.mesh
    }

    pub fn room_code(&self) -> Option<RoomCode> {
        self.room_code.clone()
    }

    pub fn game_version(&self) -> &str {
        &self.game_version
    }

    pub(super) fn role(&mut self, now: Moment) -> Option<(&mut Role, Post<'_>)> {
        Some((self.role.as_mut().ok()?, Post { now, mesh: &mut self.mesh }))
    }

    pub(super) fn attendance(&mut self, now: Moment) -> Option<(&mut Attendance, Post<'_>)> {
        Some((self.attendance.as_mut()?, Post { now, mesh: &mut self.mesh }))
    }

    /// The contest, if we are playing in it.
    pub(super) fn contest(&mut self, now: Moment) -> Option<(&mut Contest, Post<'_>)> {
        self.attendance(now).and_then(|(attendance, post)| Some((attendance.played()?, post)))
    }

    pub(super) fn files(&mut self, now: Moment) -> (&mut Files, Post<'_>) {
        (&mut self.files, Post { now, mesh: &mut self.mesh })
    }

    /// The game has built a state with this checksum.
    pub(super) fn on_built(
        &mut self,
        now: Moment,
        checksum: Checksum,
        inspector: Option<Inspector>,
        docket: &mut Docket,
    ) -> Result<(), SessionError> {
        self.check_alive()?;
        let is_first =
            self.attendance.as_mut().and_then(|attendance| attendance.on_built(inspector));
        if is_first.ok_or(LobbyError::NotLoading)? {
            self.on_loaded(now, checksum, docket);
        }
        Ok(())
    }

    /// The game holds the match's first state.
    pub(super) fn on_loaded(&mut self, now: Moment, checksum: Checksum, docket: &mut Docket) {
        if let Some(attendance) = &mut self.attendance
            && let Some(need) = attendance.on_loaded(now, checksum, docket, &self.mesh)
            && let Ok(role) = &mut self.role
        {
            role.on_loaded(
                attendance.setup().kickoff.round,
                need,
                &mut Post { now, mesh: &mut self.mesh },
            );
        }
    }

    pub(super) fn events(&mut self) -> &mut Events {
        &mut self.events
    }

    /// Whether the game has a chore to do or an event to read, or nothing more to wait for.
    pub fn needs_the_game(&self) -> bool {
        self.attendance.as_ref().is_some_and(Attendance::has_chore)
            || self.events.is_news()
            || self.is_drained()
    }

    /// Whether the session has ended and its goodbyes are said.
    pub fn is_drained(&self) -> bool {
        self.check_alive().is_err() && !self.mesh.has_links()
    }

    pub fn check_alive(&self) -> Result<(), SessionError> {
        match (&self.role, &self.attendance) {
            (Err(why), None) => Err(why.clone()),
            _ => Ok(()),
        }
    }

    pub fn phase(&self) -> Phase {
        match (&self.role, &self.attendance) {
            (_, Some(attendance)) => attendance.phase(),
            (Err(_), None) => Phase::Ended,
            (Ok(role), None) => role.lobby().map_or(Phase::Joining, |_| Phase::Lobby),
        }
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        self.role.as_ref().ok()?.lobby()
    }

    pub fn own_id(&self) -> Option<PeerId> {
        self.role.as_ref().ok()?.own_id()
    }

    pub fn public_key(&self) -> PublicKey {
        self.mesh.key()
    }

    pub fn stats(&self, now: Moment) -> Stats {
        let links =
            self.mesh.linked().iter().filter_map(|peer| LinkStats::of(peer, &self.mesh)).collect();
        let stats =
            self.attendance.as_ref().map(|attendance| attendance.part().stats(now, &self.mesh));
        Stats { links, ..stats.unwrap_or_default() }
    }
}

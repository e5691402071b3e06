//! This peer in one match: where its ticks come from, and all that hangs on their log.
//!
//! A player has a [`PlayerMatch`], and a spectator a [`Follower`]. A returning player has first a follower,
//! then both, and in the end only the player.

mod files;
mod requests;
mod signing;
mod status;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::config::Limits;
use super::event::{Event, SessionError};
use super::output::Output;
use super::player::PlayerMatch;
use crate::codec::inspect::Inspector;
use crate::codec::wire::Malformed;
use crate::codec::{self, Payload};
use crate::game::{Checksum, DropReason, Speed};
use crate::ids::{CommandId, PeerId, PeerSet, SeatSet, TickNumber};
use crate::lobby::{Lobby, MatchSetup};
use crate::lockstep::{Delay, View, ViewChange, WaitReporter};
use crate::log::{ActiveRecording, SaveQueue, TickLog};
use crate::net::{Net, Topic};
use crate::planted::{self, Bug};
use crate::sync::rejoin::Handover;
use crate::sync::{self, FinishedMatch, Follower, FollowerOutput, SyncServer};
use crate::time::{Moment, earliest};
use crate::verify::FinalResult;

/// How far the game is with its first state.
enum Loading {
    Building,
    /// It is built, and a save's state is to replace it.
    AwaitingSave,
    Resumable(Arc<Vec<u8>>),
    Done,
}

pub struct Match {
    pub setup: MatchSetup,
    limits: Limits,
    loading: Loading,
    has_started: bool,
    inspector: Option<Inspector>,
    log: TickLog,
    follower: Option<Box<Follower>>,
    /// There is one while we are in the view.
    pub player: Option<Box<PlayerMatch>>,
    /// Since when a rejoin has been waiting for links to these players.
    pub unlinked: Option<(Moment, PeerSet)>,
    /// How fast we could catch up on an earlier attempt. The match would run away while the next one measured that.
    last_capacity: Option<Speed>,
    /// Whether our side has a quorum, as far as the game has been told.
    has_quorum: bool,
    /// No other side of the match can have run other ticks than ours through this one.
    confirmed_through: TickNumber,
    /// Our commands that never ran, if the match is over and we have only to fetch its last state.
    unrun_at_the_end: Range<CommandId>,
    /// The seats that are played in the game's state, while that follows another peer's.
    played: SeatSet,
    /// What the game stated on the last tick that it finished on, and the checksum there.
    outcome: Option<(TickNumber, Checksum, Payload)>,
    server: SyncServer,
    pub recording: Option<ActiveRecording>,
    saves: SaveQueue,
    waits: WaitReporter,
    output: VecDeque<Output>,
}

impl Match {
    /// For a match that we neither play nor follow yet.
    pub fn new(setup: MatchSetup, limits: Limits) -> Self {
        Self {
            limits,
            loading: Loading::Building,
            has_started: false,
            inspector: None,
            log: TickLog::starting_after(setup.first_tick()),
            follower: None,
            player: None,
            unlinked: None,
            last_capacity: None,
            has_quorum: true,
            confirmed_through: setup.first_tick(),
            unrun_at_the_end: Range::default(),
            played: setup.played(),
            outcome: None,
            server: SyncServer::new(setup.start.match_number, setup.rules.spectator_delay),
            recording: None,
            saves: SaveQueue::default(),
            waits: WaitReporter::default(),
            output: VecDeque::new(),
            setup,
        }
    }

    /// For a match that is loading.
    pub fn from_start(now: Moment, setup: MatchSetup, limits: Limits) -> Self {
        let mut new = Self::new(setup, limits);
        if new.is_player() {
            new.player = Some(PlayerMatch::new(now, &new.setup, None, limits).into());
        } else {
            new.follower = Some(new.new_follower(now, new.setup.lobby().saved_match().is_none()));
        }
        new
    }

    fn new_follower(&self, now: Moment, has_first_state: bool) -> Box<Follower> {
        let (number, rate) = (self.setup.start.match_number, self.setup.rules.rate);
        Follower::new(now, number, rate, !self.is_player(), has_first_state).into()
    }

    fn is_player(&self) -> bool {
        self.setup.is_player()
    }

    /// The player, if our ticks come from its scheduler.
    pub fn playing(&self) -> Option<&PlayerMatch> {
        self.player.as_deref().filter(|_| self.follower.is_none())
    }

    pub fn playing_mut(&mut self) -> Option<&mut PlayerMatch> {
        self.player.as_deref_mut().filter(|_| self.follower.is_none())
    }

    pub fn go(
        &mut self,
        countdown: Duration,
        need: Delay,
        host: PeerId,
        net: &mut Net,
    ) -> Result<(), Malformed> {
        match &mut self.player {
            Some(player) => return player.go(countdown, need, net),
            None if self.has_started => {}
            None => self.follow(host, net),
        }
        Ok(())
    }

    /// Takes up a match that has started, from the ticks of `host`.
    pub fn follow(&mut self, host: PeerId, net: &mut Net) {
        let follower = self.follower.take().unwrap_or_else(|| self.new_follower(net.now, false));
        self.follower.insert(follower).follow(host, &self.log, net);
        if !std::mem::replace(&mut self.has_started, true) && self.is_loaded() {
            self.output.push_back(Event::Started.into());
        }
        self.output.push_back(Output::Started(None));
    }

    /// Takes the last state from the host, as a spectator would.
    pub fn fetch_last_state(&mut self, net: &mut Net) {
        if let Some(player) = self.player.take() {
            self.unrun_at_the_end = player.scheduler.unrun();
            self.on_left();
            self.follow(player.view().host(), net);
        }
    }

    /// The view that a returning player is in has this host.
    pub fn on_host(&mut self, host: PeerId, net: &mut Net) {
        let is_new = |follower: &&mut Box<Follower>| {
            host != self.setup.own_id() && follower.client.source != Some(host)
        };
        if let Some(follower) = self.follower.as_mut().filter(is_new) {
            follower.follow(host, &self.log, net);
        }
    }

    /// This view has admitted us.
    pub fn start_voting(&mut self, now: Moment, view: View) {
        self.follower.iter_mut().for_each(|follower| follower.is_voter = true);
        self.player =
            Some(PlayerMatch::new(now, &self.setup, Some(view.clone()), self.limits).into());
        for (peer, reason) in view.stragglers() {
            self.output
                .push_back(Event::Trailing { peer, reason, tick: self.log.last_tick() }.into());
        }
        self.output.push_back(Output::ViewChanged(ViewChange::to(view)));
    }

    pub fn start_playing(&mut self, handover: Handover, net: &mut Net) -> Result<(), Malformed> {
        let (Some(follower), Some(player)) = (&mut self.follower, &mut self.player) else {
            return Ok(());
        };
        player.resume(net.now, handover)?;
        follower.client.stop(net);
        let (tick, first_unrun) = (player.position().tick, player.scheduler.unrun().start);
        (self.follower, self.last_capacity, self.log) = (None, None, TickLog::starting_after(tick));
        let first_unrun =
            CommandId(first_unrun.0.saturating_sub(planted::is(Bug::WrongFirstUnrun).into()));
        self.output.push_back(Event::Rejoined { tick, first_unrun }.into());
        Ok(())
    }

    /// We are out of the lobby. What a player has run may be void, and what a spectator has is not.
    pub fn on_left(&mut self) {
        self.recording.iter_mut().for_each(ActiveRecording::void_unsettled);
        self.saves.close();
        self.server =
            SyncServer::new(self.setup.start.match_number, self.setup.rules.spectator_delay);
        self.player = None;
        let attempt = self.follower.take_if(|follower| !follower.is_spectator);
        self.last_capacity = attempt.and_then(|it| it.capacity(&self.log)).or(self.last_capacity);
        self.follower.iter_mut().for_each(|follower| follower.client.source = None);
    }

    /// Our side gives way to another. All that it has run without a quorum is void.
    pub fn give_way(&mut self) {
        if let Some(recording) = self.recording.as_mut().filter(|_| !self.has_quorum) {
            recording.void_after(self.confirmed_through);
        }
    }

    pub fn on_departure(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        self.server.forget(peer);
        self.player.iter_mut().for_each(|player| player.on_departure(now, peer, reason));
    }

    /// The match is over here.
    pub fn close(self, result: Option<FinalResult>, net: &mut Net) -> FinishedMatch {
        let last_state = self
            .playing()
            .and_then(|player| Some((player.position(), player.monitor.last_state()?.clone())));
        let mut finished = FinishedMatch { server: self.server, log: self.log, result, last_state };
        finished.flush(net);
        finished
    }

    pub fn leave(mut self, reason: DropReason, net: &mut Net) {
        if self.player.as_ref().is_some_and(|player| player.view().peers().len() == 1) {
            // Nobody is left to go on with the spectators.
            self.close(None, net);
        } else if let Some(player) = self.player {
            player.leave(reason, &mut self.server, net);
        }
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        topic: Topic,
        body: &[u8],
        lobby: &Lobby,
        net: &mut Net,
    ) -> Result<(), Malformed> {
        let is_from_player = lobby.players().contains(from);
        if matches!(topic, Topic::Start(_))
            && !self.is_player()
            && !self.has_started
            && is_from_player
        {
            self.follow(lobby.host(), net);
        }
        if !matches!(topic, Topic::Sync(_)) {
            return self
                .player
                .as_mut()
                .map_or(Ok(()), |player| player.on_message(from, topic, body, net));
        }
        let message: sync::Message = codec::decode_message(body)?;
        match (message.as_feed_request(), &mut self.follower, &mut self.player) {
            (Some((serial, after)), None, Some(player))
                if player.view().host() == self.setup.own_id() =>
            {
                self.server.feed(from, !is_from_player, serial, after, &self.log)
            }
            _ if matches!(message, sync::Message::Stop) => self.server.forget(from),
            (_, Some(follower), _) => follower.on_message(from, message, &mut self.log, net)?,
            (_, None, Some(player)) => player.on_sync_message(from, message)?,
            (_, None, None) => {}
        }
        Ok(())
    }

    pub fn poll(&mut self, net: &mut Net) {
        if let Some(follower) = &mut self.follower {
            follower.poll(&self.log, net);
        }
        self.read_follower();
        if let Some(player) = &mut self.player {
            player.poll(&self.log, &mut self.server, net);
        }
        self.report_quorum();
        self.settle();
        self.recording.take_if(|recording| recording.is_closed());
        self.output
            .extend(self.recording.as_mut().and_then(|it| it.poll(net.now)).map(Output::from));
        self.report_waits(net);
    }

    fn read_follower(&mut self) {
        while let Some(output) = self.follower.as_mut().and_then(|follower| follower.poll_output())
        {
            let output = match output {
                FollowerOutput::Progress { received, total } => {
                    Event::Snapshot { received, total }.into()
                }
                FollowerOutput::Restored(tick) => Event::Restored { tick }.into(),
                FollowerOutput::Desync(desync) => Event::Desync(desync).into(),
                FollowerOutput::Pace(pace) => Event::Pace(pace).into(),
                FollowerOutput::BadSnapshot => Output::Failed(SessionError::BadSnapshot),
                FollowerOutput::Handover(bytes) => Output::Handover(bytes),
                FollowerOutput::FeedEnded(result) => Output::FeedEnded(result),
                FollowerOutput::Over(result) => Output::Over(result),
                FollowerOutput::ChangedSides => {
                    self.give_way();
                    continue;
                }
            };
            self.output.push_back(output);
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([
            self.player.as_ref().and_then(|player| player.deadline()),
            self.follower.as_ref().and_then(|follower| follower.deadline(&self.log)),
            self.server.deadline(&self.log),
            self.recording.as_ref().and_then(ActiveRecording::deadline),
            self.waits.deadline(self.halted_since()),
        ])
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        let output = self.output.pop_front().or_else(|| self.poll_save());
        let output = match output.or_else(|| self.player.as_mut()?.output.pop_front())? {
            // A returning player that has not begun to play learns of the end from its feed.
            Output::Over(_)
                if self.player.is_some()
                    && self.follower.as_ref().is_some_and(|it| !it.has_ended) =>
            {
                self.player = None;
                return self.poll_output();
            }
            Output::LastAgreed(last) => self.save_of(&last),
            output => output,
        };
        if let (Output::Event(Event::Repaired(repair)), Some(recording)) =
            (&output, &mut self.recording)
        {
            recording.on_repair(*repair);
        }
        self.has_started |= matches!(output, Output::Started(_));
        Some(output)
    }
}

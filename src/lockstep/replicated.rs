//! What the streams have added up to so far. It is the same on every peer after the same tick.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{ActionCount, Order};
use super::seating::Seating;
use crate::game::{Change, DropReason, InputHash, Pace, PaceRequest, RawCommand, RawTick, Speed};
use crate::ids::{ClockTick, CommandId, PeerId, PeerSet, SeatId, SeatSet, TickNumber, TurnNumber};
use crate::limits::{MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};

/// Of requests and changes of seat, how many may wait for a pause to end.
const MAX_HELD_CHANGES: usize = 4096;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct CommandCount {
    /// Through all of the peer's stays in the match.
    run: CommandId,
    merged: ActionCount,
    held: usize,
    held_bytes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicatedState {
    pub seating: Seating,
    pace: Pace,
    paused_for: Duration,
    last_tick: TickNumber,
    /// For the game's next tick, which a pause puts off. A command for a seat that was not its
    /// sender's only counts.
    commands: Vec<(PeerId, Option<RawCommand>)>,
    changes: Vec<Change>,
    counts: BTreeMap<PeerId, CommandCount>,
    /// The seats that have a holder, as far as the game has been told.
    played: SeatSet,
    wants_save: bool,
    may_save_on: ClockTick,
    /// The latest view that any stream has acknowledged.
    pub view: u32,
    pub input_hash: InputHash,
}

impl ReplicatedState {
    pub fn new(holders: Vec<Option<PeerId>>) -> Self {
        let seating = Seating::new(holders);
        Self {
            played: seating.played(),
            wants_save: false,
            may_save_on: ClockTick(0),
            view: 0,
            input_hash: InputHash::default(),
            seating,
            pace: Pace::default(),
            paused_for: Duration::ZERO,
            last_tick: TickNumber(0),
            commands: Vec::new(),
            changes: Vec::new(),
            counts: BTreeMap::new(),
        }
    }

    /// Goes on after a save's tick. The game is told of each seat that is played now and was not then, or the other way round.
    pub fn resume(&mut self, tick: TickNumber, played: SeatSet) {
        (self.last_tick, self.played) = (tick, played);
        self.seating.resume(played, &mut self.changes);
    }

    pub fn request_save(&mut self) {
        self.wants_save = true;
    }

    /// The played seats, if the match is to be saved after `tick`. Each save costs every player a
    /// snapshot, so requests that come within `interval` ticks of one share the next.
    pub fn take_save(&mut self, tick: ClockTick, interval: u32) -> Option<SeatSet> {
        (self.wants_save && tick >= self.may_save_on).then_some(())?;
        (self.wants_save, self.may_save_on) = (false, tick + interval);
        Some(self.played)
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    pub fn played(&self) -> SeatSet {
        self.played
    }

    pub fn paused_for(&self) -> Duration {
        self.paused_for
    }

    /// A pause is measured in the scheduler's ticks, and so is equally long on every peer.
    pub fn on_clock_tick(&mut self, length: Duration) {
        if self.pace.paused_by.is_some() {
            self.paused_for = self.paused_for.saturating_add(length);
        }
    }

    pub fn last_tick(&self) -> TickNumber {
        self.last_tick
    }

    /// The first of this peer's commands that has not run.
    pub fn first_unrun(&self, peer: PeerId) -> CommandId {
        self.counts.get(&peer).map_or(CommandId(0), |count| count.run)
    }

    /// The numbers of this peer's next order and next request.
    pub fn merged(&self, peer: PeerId) -> ActionCount {
        self.counts.get(&peer).map(|count| count.merged).unwrap_or_default()
    }

    pub fn merged_mut(&mut self, peer: PeerId) -> &mut ActionCount {
        &mut self.counts.entry(peer).or_default().merged
    }

    /// This peer's commands that a pause is holding. `None` stands for one that will be skipped.
    pub fn held_for(&self, peer: PeerId) -> impl Iterator<Item = Option<(SeatId, &[u8])>> {
        let own = self.commands.iter().filter(move |(sender, _)| *sender == peer);
        own.map(|(_, command)| command.as_ref().map(|command| (command.seat, &command.bytes[..])))
    }

    pub fn on_drop(&mut self, peer: PeerId, reason: DropReason) {
        self.commands.retain(|&(sender, _)| sender != peer);
        let count = self.counts.entry(peer).or_default();
        (count.held, count.held_bytes) = (0, 0);
        // A proxy may still hold some of its actions, and their numbers must not fit after its return.
        for number in [&mut count.merged.orders, &mut count.merged.requests] {
            *number = number.wrapping_add(MAX_PENDING_COMMANDS as u64);
        }
        self.seating.drop_peer(peer, reason, &mut self.changes);
        if self.pace.paused_by == Some(peer) {
            self.grant(peer, PaceRequest::Resume);
        }
    }

    /// A player who had no part in the match, for now or so far, plays from the next tick on.
    pub fn on_arrival(&mut self, peer: PeerId, late_seat: Option<SeatId>) {
        late_seat.inspect(|&seat| self.seating.join(seat, peer, &mut self.changes));
        self.seating.restore_peer(peer, &mut self.changes);
    }

    pub fn eject(&mut self, seat: SeatId) -> Option<PeerId> {
        self.seating.eject(seat, &mut self.changes)
    }

    pub fn on_order(
        &mut self,
        sender: PeerId,
        order: Order,
        issue_turn: TurnNumber,
        players: PeerSet,
    ) {
        let count = self.counts.entry(sender).or_default();
        match order {
            // A sender that keeps to the limits issues nothing once it knows of a pause.
            Order::Command { .. }
                if count.held >= 2 * MAX_PENDING_COMMANDS
                    || count.held_bytes > 2 * MAX_PENDING_BYTES => {}
            Order::Command { seat, bytes } => {
                (count.held, count.held_bytes) = (count.held + 1, count.held_bytes + bytes.len());
                let holds = self.seating.holder(seat) == Some(sender);
                self.commands
                    .push((sender, holds.then_some(RawCommand { seat, issue_turn, bytes })));
            }
            Order::HandOver { seat, to }
                if players.contains(to) && self.changes.len() < MAX_HELD_CHANGES =>
            {
                self.seating.hand_over(seat, sender, to, &mut self.changes)
            }
            Order::HandOver { .. } => {}
        }
    }

    /// Makes a change of pace that the game has permitted, unless it would change nothing.
    pub fn grant(&mut self, by: PeerId, request: PaceRequest) {
        let before = self.pace;
        match request {
            PaceRequest::Pause => self.pace.paused_by = before.paused_by.or(Some(by)),
            PaceRequest::Resume => (self.pace.paused_by, self.paused_for) = (None, Duration::ZERO),
            PaceRequest::Speed(speed) => self.pace.chosen = speed,
        }
        if self.pace != before && self.changes.len() < MAX_HELD_CHANGES {
            self.changes.push(Change::Pace { by, request });
        }
    }

    /// Sets the speed to what the `slowest` machine manages, but not below `floor` for its sake.
    pub fn limit_speed(&mut self, slowest: Option<(Speed, PeerId)>, floor: Speed) {
        let chosen = self.pace.chosen;
        let slowest = slowest.filter(|&(capacity, _)| capacity < chosen);
        self.pace.speed = slowest.map_or(chosen, |(capacity, _)| capacity.max(floor).min(chosen));
        self.pace.slowed_by = slowest.map(|(_, peer)| peer);
    }

    /// Fills in the game's next tick, and returns whether there is one: there is none in a pause.
    pub fn next_tick(&mut self, turn: TurnNumber, tick: &mut RawTick) -> bool {
        if self.pace.paused_by.is_some() {
            return false;
        }
        self.last_tick = self.last_tick + 1;
        (tick.number, tick.turn) = (self.last_tick, turn);
        if !self.changes.is_empty() {
            self.played = self.seating.played();
        }
        tick.changes.clear();
        tick.changes.append(&mut self.changes);
        tick.commands.clear();
        for (sender, command) in self.commands.drain(..) {
            let count = self.counts.entry(sender).or_default();
            count.run.0 = count.run.0.wrapping_add(1);
            (count.held, count.held_bytes) = (0, 0);
            tick.commands.extend(command);
        }
        if tick.commands.len() > 1 {
            let first = self.seating.first_on(tick.number);
            tick.commands.sort_by_key(|command| command.seat.0.wrapping_sub(first.0));
        }
        self.input_hash.add(tick);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replicated() -> ReplicatedState {
        ReplicatedState::new(vec![Some(PeerId(0)), None, Some(PeerId(1)), Some(PeerId(2))])
    }

    fn seats_run(replicated: &mut ReplicatedState, orders: &[(u8, u8)]) -> Option<Vec<u8>> {
        for &(peer, seat) in orders {
            let order = Order::Command { seat: SeatId(seat), bytes: Vec::new() };
            replicated.on_order(PeerId(peer), order, TurnNumber(0), PeerSet::EMPTY);
        }
        let mut tick = RawTick::default();
        replicated
            .next_tick(TurnNumber(0), &mut tick)
            .then(|| tick.commands.iter().map(|command| command.seat.0).collect())
    }

    #[test]
    fn each_held_seat_goes_first_equally_often() {
        let mut replicated = replicated();
        let orders =
            [(); 3].map(|()| seats_run(&mut replicated, &[(0, 0), (1, 2), (2, 3)]).unwrap());
        assert_eq!(orders, [[2, 3, 0], [3, 0, 2], [0, 2, 3]]);
    }

    #[test]
    fn nobody_speaks_for_a_seat_that_is_not_theirs() {
        assert_eq!(
            seats_run(&mut replicated(), &[(0, 2), (0, 1), (0, 200), (1, 2)]),
            Some(vec![2])
        );
    }

    #[test]
    fn a_pause_holds_commands_and_a_drop_takes_its_senders_back() {
        let mut replicated = replicated();
        replicated.grant(PeerId(0), PaceRequest::Pause);
        assert_eq!(seats_run(&mut replicated, &[(0, 0), (1, 2)]), None);
        replicated.on_drop(PeerId(1), DropReason::Silent);
        replicated.grant(PeerId(0), PaceRequest::Resume);
        assert_eq!(seats_run(&mut replicated, &[]), Some(vec![0]));
        assert_eq!([0, 1].map(|peer| replicated.first_unrun(PeerId(peer)).0), [1, 0]);
    }
}

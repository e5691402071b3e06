//! What the local game puts into its stream, and what has become of that.

use super::{Route, Scheduler, Stage};
use crate::codec::CodecError;
use crate::codec::wire::Malformed;
use crate::game::PaceRequest;
use crate::ids::{ClockTick, CommandId, PeerId, SeatId, SeatSet};
use crate::limits::MAX_COMMAND_BYTES;
use crate::lockstep::entry::{Action, Forwarded, Item, Order, Request};
use crate::lockstep::{Pending, SubmitError, Submitted};
use crate::net::InputLinks;
use crate::planted::{self, Bug};

impl Scheduler {
    pub fn submit(
        &mut self,
        seat: SeatId,
        bytes: Vec<u8>,
        net: &impl InputLinks,
    ) -> Result<Submitted, SubmitError> {
        if bytes.len() > MAX_COMMAND_BYTES {
            return Err(CodecError::TooLarge { size: bytes.len(), limit: MAX_COMMAND_BYTES }.into());
        }
        self.check_holds(seat)?;
        if !(planted::is(Bug::CommandLostInAStall) && self.stage == Stage::Stalled) {
            self.act(Action::Order(Order::Command { seat, bytes }), net)?;
        }
        let id = self.next_command;
        self.next_command.0 = id.0.wrapping_add(1);
        let is_issued = self.trail.route == Route::Stream && self.local.outbox.is_empty();
        Ok(Submitted { id, issue_turn: is_issued.then(|| self.schedule.turn()) })
    }

    pub fn hand_over(
        &mut self,
        seat: SeatId,
        to: PeerId,
        net: &impl InputLinks,
    ) -> Result<(), SubmitError> {
        let is_here = self.merger.stream(to).is_some_and(|stream| !stream.has_lost_its_owner());
        if !is_here || !self.view.peers().without(self.config.own_id).contains(to) {
            return Err(SubmitError::NoSuchPlayer(to));
        }
        self.check_holds(seat)?;
        self.act(Action::Order(Order::HandOver { seat, to }), net)?;
        self.leaving.push(seat);
        Ok(())
    }

    pub fn take_over(&mut self, seat: SeatId, net: &impl InputLinks) -> Result<(), SubmitError> {
        if !self.merger.replicated.seating.is_vacant(seat) {
            return Err(SubmitError::NotVacant(seat));
        }
        self.act(Action::Order(Order::HandOver { seat, to: self.config.own_id }), net)
    }

    pub fn request(
        &mut self,
        request: PaceRequest,
        net: &impl InputLinks,
    ) -> Result<(), SubmitError> {
        self.act(Action::Request(Request::Pace(request)), net)
    }

    pub fn request_save(&mut self, net: &impl InputLinks) -> Result<(), SubmitError> {
        self.act(Action::Request(Request::Save), net)
    }

    /// The played seats, if the match is to be saved after the tick that has just ended.
    pub fn take_save(&mut self) -> Option<SeatSet> {
        self.merger.replicated.take_save(self.last_run, self.config.rate.get())
    }

    fn act(&mut self, action: Action, net: &impl InputLinks) -> Result<(), SubmitError> {
        if self.stage == Stage::Finished {
            return Err(SubmitError::NotPlaying);
        }
        let item = (self.trail.route == Route::Stream).then(|| Item::Own(action.clone()));
        self.journal.push(action)?;
        item.into_iter().for_each(|item| self.local.push(item));
        self.issue_waiting(net);
        Ok(())
    }

    /// Takes the actions of a player whose proxy we are.
    pub(super) fn on_forward(
        &mut self,
        owner: PeerId,
        actions: Vec<(u64, Action)>,
        net: &impl InputLinks,
    ) -> Result<(), Malformed> {
        let mut merged = self.merger.replicated.merged(owner);
        for (number, action) in actions {
            if matches!(&action, Action::Order(order) if order.size() > MAX_COMMAND_BYTES) {
                return Err(Malformed);
            } else if !self.local.broadcast.is_stopped() && number >= *merged.of(&action) {
                self.local.forward(Forwarded { owner, number, action });
            }
        }
        self.issue_waiting(net);
        Ok(())
    }

    /// Brings the journal in line with the merger, and with `hand_overs` also the seats that are leaving us.
    pub(super) fn note_merged(&mut self, hand_overs: bool) {
        let own_id = self.config.own_id;
        self.journal.set_merged(self.merger.replicated.merged(own_id));
        if hand_overs {
            let leaving = self.journal.unmerged_orders().filter_map(|order| match *order {
                Order::HandOver { seat, to } if to != own_id => Some(seat),
                _ => None,
            });
            self.leaving = leaving.collect();
        }
    }

    fn check_holds(&self, seat: SeatId) -> Result<(), SubmitError> {
        let holds = self.merger.replicated.seating.holder(seat) == Some(self.config.own_id)
            && !self.leaving.contains(&seat);
        holds.then_some(()).ok_or(SubmitError::NotOurSeat(seat))
    }

    pub(super) fn issue_waiting(&mut self, net: &impl InputLinks) {
        let run_tick = self.schedule.run_tick();
        if self.is_playing()
            && run_tick > self.promised
            && self.merger.counts_entries_of(self.config.own_id, run_tick)
        {
            // However full the line, some get through in each round trip.
            let (broadcast, uplink) = (&self.local.broadcast, net.uplink());
            let has_room =
                !broadcast.send_rate().is_congested(net.now(), uplink) || broadcast.is_idle();
            let with_orders = has_room && self.pace().paused_by.is_none();
            let (local, schedule, stream) = self.own_stream();
            local.issue_waiting(with_orders, uplink, schedule, stream);
        }
    }

    /// The commands that were accepted and have not run.
    pub fn unrun(&self) -> std::ops::Range<CommandId> {
        self.merger.replicated.first_unrun(self.config.own_id)..self.next_command
    }

    /// The same commands, wherever they have got to, but for those that are known to be skipped.
    pub fn pending(&self) -> impl Iterator<Item = Pending<&[u8]>> {
        let (own_id, last) = (self.config.own_id, self.last_game_tick());
        let held = self.merger.replicated.held_for(own_id).map(move |held| (held, Some(last + 1)));
        let unrun = self.merged_through() + 1..=ClockTick(u32::MAX);
        let issued = self.merger.stream(own_id).filter(|_| self.trail.route == Route::Stream);
        let ticks = issued.into_iter().flat_map(move |stream| stream.on(unrun.clone())).flat_map(
            move |held| {
                let own =
                    held.items().iter().filter(|item| matches!(item, Item::Own(Action::Order(_))));
                own.map(move |_| Some(last + (held.entry.tick.0 - self.merged_through().0)))
            },
        );
        let orders = self.journal.unmerged_orders().zip(ticks.chain(std::iter::repeat(None)));
        let all =
            held.chain(orders.filter_map(|(order, tick)| Some((Some(order.as_command()?), tick))));
        all.zip(0..).filter_map(|((command, tick), place)| {
            let id = CommandId(self.unrun().start.0.wrapping_add(place));
            command.map(|(seat, command)| Pending { id, seat, command, tick })
        })
    }
}

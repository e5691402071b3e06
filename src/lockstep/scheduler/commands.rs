//! What the local game puts into its stream, and what has become of that.

use super::{Scheduler, Stage};
use crate::codec::CodecError;
use crate::game::PaceRequest;
use crate::ids::{CommandId, PeerId, SeatId, SeatSet};
use crate::limits::MAX_COMMAND_BYTES;
use crate::lockstep::entry::{Item, Order};
use crate::lockstep::stream::Stream;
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
            self.order(Order::Command { seat, bytes }, net)?;
        }
        let id = self.next_command;
        self.next_command.0 = id.0.wrapping_add(1);
        Ok(Submitted { id, issue_turn: self.local.outbox.is_empty().then(|| self.schedule.turn()) })
    }

    pub fn hand_over(
        &mut self,
        seat: SeatId,
        to: PeerId,
        net: &impl InputLinks,
    ) -> Result<(), SubmitError> {
        if self.timings.get(to).is_none() {
            return Err(SubmitError::NoSuchPlayer(to));
        }
        self.check_holds(seat)?;
        self.order(Order::HandOver { seat, to }, net)?;
        self.leaving.push(seat);
        Ok(())
    }

    pub fn take_over(&mut self, seat: SeatId, net: &impl InputLinks) -> Result<(), SubmitError> {
        if !self.merger.replicated.seating.is_vacant(seat) {
            return Err(SubmitError::NotVacant(seat));
        }
        self.order(Order::HandOver { seat, to: self.config.own_id }, net)
    }

    pub fn request(
        &mut self,
        request: PaceRequest,
        net: &impl InputLinks,
    ) -> Result<(), SubmitError> {
        self.ask(Item::Request(request), net)
    }

    pub fn request_save(&mut self, net: &impl InputLinks) -> Result<(), SubmitError> {
        self.ask(Item::Save, net)
    }

    /// The played seats, if the match is to be saved after the tick that has just ended.
    pub fn take_save(&mut self) -> Option<SeatSet> {
        self.merger.replicated.take_save(self.last_run, self.config.rate.get())
    }

    fn ask(&mut self, item: Item, net: &impl InputLinks) -> Result<(), SubmitError> {
        if self.stage == Stage::Finished {
            return Err(SubmitError::NotPlaying);
        }
        self.local.request(item)?;
        self.issue_waiting(net);
        Ok(())
    }

    fn order(&mut self, order: Order, net: &impl InputLinks) -> Result<(), SubmitError> {
        if self.stage == Stage::Finished {
            return Err(SubmitError::NotPlaying);
        }
        self.local.outbox.push(order)?;
        self.issue_waiting(net);
        Ok(())
    }

    fn check_holds(&self, seat: SeatId) -> Result<(), SubmitError> {
        let holds = self.merger.replicated.seating.holder(seat) == Some(self.config.own_id)
            && !self.leaving.contains(&seat);
        holds.then_some(()).ok_or(SubmitError::NotOurSeat(seat))
    }

    pub(super) fn issue_waiting(&mut self, net: &impl InputLinks) {
        if self.is_playing()
            && self.merger.counts_entries_of(self.config.own_id, self.schedule.run_tick())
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
        let stream = self.merger.stream(own_id);
        let held = self.merger.replicated.held_for(own_id).map(move |held| (held, Some(last + 1)));
        let issued = stream.into_iter().flat_map(Stream::unrun).filter_map(move |(tick, order)| {
            Some((Some(order.as_command()?), Some(last + tick.0.saturating_sub(self.last_run.0))))
        });
        let in_bulk = stream.into_iter().flat_map(Stream::bulk).flat_map(|(_, orders)| orders);
        let waiting = in_bulk.chain(self.local.outbox.loose()).filter_map(Order::as_command);
        let all = held.chain(issued).chain(waiting.map(|command| (Some(command), None)));
        all.zip(0..).filter_map(|((command, tick), place)| {
            let id = CommandId(self.unrun().start.0.wrapping_add(place));
            command.map(|(seat, command)| Pending { id, seat, command, tick })
        })
    }
}

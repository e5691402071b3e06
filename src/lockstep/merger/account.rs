//! One stay of one player in the merger: its stream, what it has said of itself, and how the stay ends.

use serde::{Deserialize, Serialize};

use crate::game::{DropReason, Speed};
use crate::ids::{ClockTick, PeerId};
use crate::lockstep::entry::Item;
use crate::lockstep::schedule::Delay;
use crate::lockstep::stream::{Stream, Tail};
use crate::lockstep::{Ending, Member, TrailReason};

/// The index of the first entry of a player who is back in step by this view. It is far past those of its last
/// stream, so that a packet from that one is taken for a repeat.
pub fn first_index(view: u32) -> u64 {
    u64::from(view) << 24
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemberStatus {
    pub owner: Member,
    /// The view in which this stay began.
    pub stay: u32,
    pub need: Delay,
    pub capacity: (Speed, PeerId),
    /// The last view that it has acknowledged, or `stay`.
    pub view: u32,
    /// It is in step from the tick after this one...
    pub opened_on: ClockTick,
    /// ...but nobody waits for it, and its stream does not count, until it has had time to catch up.
    pub exempt_through: ClockTick,
    /// The stay began with a snapshot.
    pub is_newcomer: bool,
    pub trails: bool,
}

impl MemberStatus {
    pub fn new(owner: Member, stay: u32) -> Self {
        let (opened_on, exempt_through, is_newcomer, trails) = Default::default();
        let (need, capacity) = (Delay::MIN, (Speed::MAX, owner.peer));
        Self {
            owner,
            stay,
            need,
            capacity,
            view: stay,
            opened_on,
            exempt_through,
            is_newcomer,
            trails,
        }
    }

    /// A stream that was cut may have acknowledged later views of another side of the match.
    pub(super) fn on_notice(&mut self, item: &Item, cut_in: Option<u32>) {
        match *item {
            Item::Need(need) => self.need = need,
            Item::Capacity(speed, peer) => self.capacity = (speed, peer),
            Item::View(number) => self.view = self.view.max(number.min(cut_in.unwrap_or(number))),
            Item::Own(_) | Item::Forwarded(_) | Item::Bulk(_) | Item::Leave => {}
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Admitted,
    Open,
    /// Out as of this tick. Others may need its stream to get that far.
    Closed(ClockTick),
}

pub struct Account {
    pub status: MemberStatus,
    pub stage: Stage,
    pub stream: Stream,
    /// The view that has cut its stream.
    pub cut_in: Option<u32>,
    /// If that view has it trail, the tick of the stream's last entry.
    pub trails_after: Option<ClockTick>,
    /// The view that has dropped it while it trailed.
    pub dropped: Option<(u32, DropReason)>,
    first_index: u64,
}

impl Account {
    pub fn new(owner: Member, stay: u32, stage: Stage, stream: Stream) -> Self {
        let (status, first_index) = (MemberStatus::new(owner, stay), stream.length());
        Self { status, stage, stream, cut_in: None, trails_after: None, dropped: None, first_index }
    }

    /// The account of a player in a star, who never has a stream.
    pub fn streamless(owner: Member, stay: u32, stage: Stage) -> Self {
        let mut account = Self::new(owner, stay, stage, Stream::default());
        account.cut(Tail::default(), Ending::Trails(TrailReason::Distance), stay);
        account.status.trails = true;
        account
    }

    pub fn peer(&self) -> PeerId {
        self.status.owner.peer
    }

    pub fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub fn stream_is_of_a_return(&self) -> bool {
        self.first_index > 0
    }

    pub fn is_needed_for(&self, tick: ClockTick) -> bool {
        self.is_open() && !self.status.trails && tick > self.status.exempt_through
    }

    pub fn is_proxied_on(&self, tick: ClockTick) -> bool {
        self.status.trails || !self.status.is_newcomer && tick <= self.status.exempt_through
    }

    /// A tick that acknowledges a view cannot run until we have that view, as it may take effect there.
    pub fn is_ready_for(&self, tick: ClockTick, installed: u32) -> bool {
        let is_ahead = |item: &Item| matches!(*item, Item::View(number) if number > installed);
        self.stream.covers(tick)
            && (self.cut_in.is_some()
                || !self.stream.on(tick..=tick).any(|held| is_ahead(&held.entry.item)))
    }

    pub fn cut(&mut self, tail: Tail, ending: Ending, view: u32) {
        match (self.cut_in, ending) {
            (Some(_), Ending::Dropped(reason)) => _ = self.dropped.get_or_insert((view, reason)),
            (Some(_), Ending::Trails(_)) => {}
            (None, _) => {
                self.cut_in = Some(view);
                self.trails_after =
                    matches!(ending, Ending::Trails(_)).then(|| tail.last_entry_tick());
                self.stream.cut(tail, ending);
            }
        }
    }

    /// If we have merged through `merged` otherwise than this cut has it, the last tick that stands.
    pub fn last_valid_tick(
        &self,
        tail: &Tail,
        ending: Ending,
        merged: ClockTick,
    ) -> Option<ClockTick> {
        let counted_through = match self.stage {
            Stage::Admitted => return None,
            Stage::Open => merged,
            Stage::Closed(tick) => tick,
        };
        let is_as_we_had_it = self.stream.has_ended() && self.stream.frontier() <= tail.frontier();
        let end = tail.frontier().max(self.status.exempt_through);
        if self.cut_in.is_some() || is_as_we_had_it || counted_through <= end {
            return None;
        }
        match ending {
            Ending::Dropped(_) => Some(end),
            Ending::Trails(_) => {
                self.stream.on(end + 1..=counted_through).next().map(|held| held.entry.tick - 1)
            }
        }
    }

    /// Has it trail if its time has come, and returns whether it has. With no live stream, nothing would
    /// ever acknowledge the view.
    pub fn follow_view(
        &mut self,
        tick: ClockTick,
        acknowledged: u32,
        has_live_stream: bool,
    ) -> bool {
        let is_due = |last_entry| {
            !has_live_stream || Some(acknowledged) >= self.cut_in && tick >= last_entry
        };
        let begins = !self.status.trails && self.trails_after.is_some_and(is_due);
        self.status.trails |= begins;
        begins
    }

    pub fn is_dropped_by(&self, acknowledged: u32) -> Option<DropReason> {
        let (view, reason) = self.dropped?;
        (self.status.trails && acknowledged >= view).then_some(reason)
    }
}

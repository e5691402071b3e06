//! The agreed history: every player's stream, merged tick by tick into the [`ReplicatedState`].
//!
//! All that is here follows from the streams alone and never from a clock, so it is the same on
//! every peer. That includes the tick on which a newcomer starts to play: the first by which every
//! player has said in its stream that it has the newcomer's view, and so sends it all that follows.

use serde::{Deserialize, Serialize};

use super::entry::{Item, Order};
use super::replicated::ReplicatedState;
use super::schedule::{Delay, Schedule};
use super::stream::{Stream, Tail};
use crate::game::{Petition, Speed};
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::lockstep::{Member, View};

/// What a member has said of itself in its stream.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemberStatus {
    owner: Member,
    need: Delay,
    capacity: (Speed, PeerId),
    /// The last view that it has acknowledged, or the one that admitted it.
    view: u32,
    /// A newcomer plays from the tick after this one...
    opened_on: ClockTick,
    /// ...but nobody waits for it, and it gives no orders, until it has had time to catch up.
    exempt_through: ClockTick,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Admitted,
    Open,
    /// Out as of a tick that we have run. Others may need our tail of its stream to get that far.
    Closed,
}

struct MemberStream {
    status: MemberStatus,
    stage: Stage,
    stream: Stream,
}

impl MemberStream {
    fn new(owner: Member, view: u32, stage: Stage, stream: Stream) -> Self {
        let (opened_on, exempt_through) = Default::default();
        Self {
            status: MemberStatus {
                owner,
                need: Delay::MIN,
                capacity: (Speed::MAX, owner.peer),
                view,
                opened_on,
                exempt_through,
            },
            stage,
            stream,
        }
    }

    fn peer(&self) -> PeerId {
        self.status.owner.peer
    }

    fn is_needed_for(&self, tick: ClockTick) -> bool {
        self.stage == Stage::Open && tick > self.status.exempt_through
    }
}

pub struct StreamMerger {
    /// In the order of the peers' ids, and then of their incarnations.
    members: Vec<MemberStream>,
    pub replicated: ReplicatedState,
}

impl StreamMerger {
    pub fn new(view: &View, replicated: ReplicatedState) -> Self {
        let member =
            |owner| MemberStream::new(owner, view.number(), Stage::Open, Stream::default());
        Self::of(view.members().map(member).collect(), replicated)
    }

    /// The merger of the newcomer of `view`. It only collects streams until [`resume`](Self::resume).
    pub fn late(view: &View, own_id: PeerId) -> Self {
        let stream =
            |owner: Member| if owner.peer == own_id { Stream::default() } else { Stream::late() };
        let member =
            |owner| MemberStream::new(owner, view.number(), Stage::Admitted, stream(owner));
        Self::of(view.members().map(member).collect(), ReplicatedState::new(Vec::new()))
    }

    fn of(mut members: Vec<MemberStream>, replicated: ReplicatedState) -> Self {
        members.sort_by_key(|member| member.status.owner);
        Self { members, replicated }
    }

    pub fn statuses(&self) -> Vec<MemberStatus> {
        self.open().map(|member| member.status).collect()
    }

    /// Takes up another's merger as it stood after `tick`, when it opened our account.
    pub fn resume(
        &mut self,
        own_id: PeerId,
        tick: ClockTick,
        statuses: &[MemberStatus],
        replicated: ReplicatedState,
    ) -> Option<()> {
        let own = statuses.iter().find(|status| status.owner.peer == own_id)?;
        let is_known = |status: &MemberStatus| {
            self.members.iter().any(|member| member.status.owner == status.owner)
        };
        statuses.iter().all(is_known).then_some(())?;
        for member in &mut self.members {
            match statuses.iter().find(|status| status.owner == member.status.owner) {
                Some(&status) => (member.status, member.stage) = (status, Stage::Open),
                None if member.status.view <= own.view => member.stage = Stage::Closed,
                None => continue,
            }
            while member.stream.pop(tick).is_some() {}
        }
        self.replicated = replicated;
        Some(())
    }

    pub fn admit(&mut self, member: Member, view: u32) {
        self.members.retain(|known| known.stage != Stage::Closed || known.peer() != member.peer);
        let place = self.members.partition_point(|known| known.peer() <= member.peer);
        self.members
            .insert(place, MemberStream::new(member, view, Stage::Admitted, Stream::default()));
    }

    fn open(&self) -> impl Iterator<Item = &MemberStream> {
        self.members.iter().filter(|member| member.stage == Stage::Open)
    }

    /// The account of the peer's latest incarnation.
    fn member(&self, peer: PeerId) -> Option<&MemberStream> {
        self.members.iter().rfind(|member| member.peer() == peer)
    }

    pub fn stream(&self, peer: PeerId) -> Option<&Stream> {
        self.member(peer).map(|member| &member.stream)
    }

    pub fn stream_mut(&mut self, peer: PeerId) -> Option<&mut Stream> {
        self.members
            .iter_mut()
            .rfind(|member| member.peer() == peer)
            .map(|member| &mut member.stream)
    }

    pub fn streams_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.members.iter_mut().map(|member| &mut member.stream)
    }

    pub fn freeze(&mut self, peer: PeerId) -> Tail {
        self.stream_mut(peer).map_or_else(Tail::default, |stream| {
            stream.frozen = true;
            stream.tail().clone()
        })
    }

    pub fn players(&self) -> PeerSet {
        self.open().map(MemberStream::peer).collect()
    }

    /// The last tick before the peer began to play, if it has.
    pub fn opened_on(&self, peer: PeerId) -> Option<ClockTick> {
        self.member(peer)
            .filter(|member| member.stage == Stage::Open)
            .map(|member| member.status.opened_on)
    }

    /// Whether an entry of this peer's for `tick` would count.
    pub fn counts_entries_of(&self, peer: PeerId, tick: ClockTick) -> bool {
        self.member(peer).is_some_and(|member| member.is_needed_for(tick))
    }

    /// Until a player says what it needs, it is taken to need this.
    pub fn assume_need(&mut self, need: Delay) {
        self.members.iter_mut().for_each(|member| member.status.need = need);
    }

    pub fn greatest_need(&self) -> Delay {
        self.open().map(|member| member.status.need).max().unwrap_or(Delay::MIN)
    }

    pub fn slowest(&self) -> Option<(Speed, PeerId)> {
        self.open().map(|member| member.status.capacity).min()
    }

    /// Takes a player who holds no seat out as of the next tick.
    pub fn close(&mut self, peer: PeerId) {
        for member in self
            .members
            .iter_mut()
            .filter(|member| member.stage == Stage::Open && member.peer() == peer)
        {
            member.stage = Stage::Closed;
        }
    }

    /// The players whose streams do not reach `tick` yet.
    pub fn lacking(&self, tick: ClockTick) -> PeerSet {
        let short = self
            .members
            .iter()
            .filter(|member| member.is_needed_for(tick) && !member.stream.covers(tick));
        short.map(MemberStream::peer).collect()
    }

    /// Enters the due tick, which nobody is lacking, in the replicated state. `on_order` sees each order
    /// taken, and `requests` gets those that the game has to judge.
    pub fn merge(
        &mut self,
        schedule: &Schedule,
        requests: &mut Vec<Petition>,
        mut on_order: impl FnMut(PeerId, &Order),
    ) {
        let tick = schedule.tick();
        for member in self.members.iter_mut().filter(|member| member.is_needed_for(tick)) {
            if let Some(reason) = member.stream.ended_before(tick) {
                member.stage = Stage::Closed;
                self.replicated.on_drop(member.peer(), reason);
            }
        }
        let players = self.players();
        for member in self.members.iter_mut().filter(|member| member.is_needed_for(tick)) {
            let (sender, status) = (member.peer(), &mut member.status);
            while let Some(entry) = member.stream.pop(tick) {
                match entry.item {
                    // A newcomer has had it from the feed, and the input packet with it came only afterwards.
                    _ if entry.tick < tick => {}
                    Item::Order(order) => {
                        on_order(sender, &order);
                        self.replicated.on_order(
                            sender,
                            order,
                            entry.issued.expand(schedule.turn()),
                            players,
                        );
                    }
                    Item::Need(need) => status.need = need,
                    Item::Capacity(speed, peer) => status.capacity = (speed, peer),
                    Item::Request(request) => requests.push(Petition {
                        by: sender,
                        request,
                        pace: self.replicated.pace(),
                        paused_for: self.replicated.paused_for(),
                        players,
                    }),
                    Item::View(number) => status.view = status.view.max(number),
                    Item::Save => self.replicated.request_save(),
                    Item::Bulk(_) | Item::Leave => {}
                }
            }
        }
    }

    /// After `tick`, lets the next newcomer play if it may, and returns it. They come in one at a
    /// time, so that each has to acknowledge those who follow it.
    pub fn open_next(&mut self, tick: ClockTick, grace: u32) -> Option<Member> {
        let admitted =
            self.members.iter().enumerate().filter(|(_, member)| member.stage == Stage::Admitted);
        let (index, newcomer) = admitted.min_by_key(|(_, member)| member.status.view)?;
        let is_in_the_way = |other: &MemberStream| {
            other.status.view < newcomer.status.view || other.peer() == newcomer.peer()
        };
        if self.open().any(is_in_the_way) {
            return None;
        }
        let need = self.greatest_need();
        let member = &mut self.members[index];
        member.stage = Stage::Open;
        member.status =
            MemberStatus { need, opened_on: tick, exempt_through: tick + grace, ..member.status };
        self.replicated.on_return(member.peer());
        Some(member.status.owner)
    }
}

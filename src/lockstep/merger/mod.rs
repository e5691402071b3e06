//! The agreed history: every player's stream, merged tick by tick into the [`ReplicatedState`].
//!
//! All that is here follows from the streams and the views alone and never from a clock, so it is the same on
//! every peer. Peers install a view at different times, so what it changes takes effect on a tick that the
//! streams name. Each player in step acknowledges each view in its stream, and:
//!
//! - a player trails from the first acknowledgement of that view;
//! - a trailing player is dropped once all have acknowledged, and so after what its proxy had issued for it;
//! - a newcomer plays, and a trailing player is back in step, once all have acknowledged, and so send it all
//!   that follows.

mod account;

use std::collections::BTreeMap;

use account::{Account, Stage};
pub use account::{MemberStatus, first_index};

use super::entry::{Action, Forwarded, Item, Request};
use super::replicated::ReplicatedState;
use super::schedule::{Cadence, Delay, Schedule};
use super::stream::{Stream, Tail};
use super::{Cut, Ending, Member, Tolerance, View};
use crate::game::{DropReason, Petition, Speed};
use crate::ids::{ClockTick, PeerId, PeerSet, SeatId};
use crate::planted::{self, Bug};

/// All that merging changes, as it stood after one tick.
#[derive(Clone)]
pub struct MergerState {
    accounts: Vec<(MemberStatus, Stage)>,
    pub replicated: ReplicatedState,
}

pub struct StreamMerger {
    /// In the order of the peers' ids, and then of their stays.
    accounts: Vec<Account>,
    pub replicated: ReplicatedState,
    /// The number of the last view that we have installed.
    installed: u32,
    tolerance: Tolerance,
    referee: Option<PeerId>,
    late_seats: BTreeMap<PeerId, SeatId>,
}

fn new_account(owner: Member, stage: Stage, view: &View) -> Account {
    match view.hub() {
        Some(hub) if hub != owner.peer => Account::streamless(owner, view.number(), stage),
        _ => Account::new(owner, view.number(), stage, Stream::default()),
    }
}

fn late_seats(view: &View) -> BTreeMap<PeerId, SeatId> {
    view.latecomers().iter().map(|latecomer| (latecomer.peer, latecomer.seat)).collect()
}

/// Who is in the match.
impl StreamMerger {
    pub fn new(view: &View, replicated: ReplicatedState, tolerance: Tolerance) -> Self {
        let mut accounts: Vec<_> =
            view.members().map(|owner| new_account(owner, Stage::Open, view)).collect();
        accounts.sort_by_key(|account| account.status.owner);
        Self {
            accounts,
            replicated,
            installed: view.number(),
            tolerance,
            referee: view.referee(),
            late_seats: late_seats(view),
        }
    }

    /// The merger of the newcomer of `view`. It only collects streams until [`resume`](Self::resume).
    pub fn late(view: &View, own_id: PeerId, tolerance: Tolerance) -> Self {
        let mut merger = Self::new(view, ReplicatedState::new(Vec::new()), tolerance);
        for account in &mut merger.accounts {
            account.stage = Stage::Admitted;
            if account.peer() != own_id && account.cut_in.is_none() {
                // The referee of a star waits for no newcomer, so a gap in its stream may be one that matters.
                account.stream =
                    if view.hub().is_some() { Stream::unplaced() } else { Stream::late() };
            }
            if let Some(&reason) = view.trailing().get(&account.peer()) {
                account.cut(Tail::default(), Ending::Trails(reason), view.number());
            }
        }
        merger
    }

    pub fn statuses(&self) -> Vec<MemberStatus> {
        self.open().map(|account| account.status).collect()
    }

    /// Takes up another's merger as it stood when it opened our account.
    pub fn resume(
        &mut self,
        own_id: PeerId,
        statuses: &[MemberStatus],
        replicated: ReplicatedState,
    ) -> Option<()> {
        let own = statuses.iter().find(|status| status.owner.peer == own_id)?;
        let is_known = |status: &MemberStatus| {
            self.accounts.iter().any(|account| account.status.owner == status.owner)
        };
        statuses.iter().all(is_known).then_some(())?;
        for account in self.accounts.iter_mut().filter(|account| account.status.stay <= own.stay) {
            match statuses.iter().find(|status| status.owner == account.status.owner) {
                Some(&status) => (account.status, account.stage) = (status, Stage::Open),
                None => account.stage = Stage::Closed(ClockTick(0)),
            }
        }
        self.replicated = replicated;
        Some(())
    }

    /// Gives a newcomer an account, which opens when all have acknowledged this view.
    pub fn admit(&mut self, member: Member, view: &View) {
        self.late_seats = late_seats(view);
        self.insert(new_account(member, Stage::Admitted, view));
    }

    /// The same for a player who is to be back in step, with a new stream.
    pub fn recall(&mut self, member: Member, view: u32) {
        self.insert(Account::new(
            member,
            view,
            Stage::Admitted,
            Stream::starting_at(first_index(view)),
        ));
    }

    fn insert(&mut self, account: Account) {
        let place = self.accounts.partition_point(|known| known.peer() <= account.peer());
        self.accounts.insert(place, account);
    }

    pub fn freeze(&mut self, peer: PeerId) -> Tail {
        self.stream_mut(peer).map_or_else(Tail::default, |stream| {
            stream.frozen = true;
            stream.tail()
        })
    }

    /// Installs the cuts of a view. If we have merged through `merged` what they take back, returns the last tick
    /// that stands.
    pub fn install<'a>(
        &mut self,
        cuts: impl Iterator<Item = &'a Cut<Tail>>,
        view: u32,
        merged: ClockTick,
    ) -> Option<ClockTick> {
        self.installed = view;
        self.accounts.iter_mut().for_each(|account| account.stream.frozen = false);
        let install = |cut: &Cut<Tail>| {
            let account = self.accounts.iter_mut().rfind(|account| account.peer() == cut.peer)?;
            let tail = match planted::is(Bug::CutAtOwnFrontier) {
                true => account.stream.tail(),
                false => cut.tail.clone(),
            };
            let stands = account.last_valid_tick(&tail, cut.ending, merged);
            account.cut(tail, cut.ending, view);
            stands
        };
        cuts.filter_map(install).min()
    }

    /// Takes a player who holds no seat out after this tick.
    pub fn close(&mut self, peer: PeerId, tick: ClockTick) {
        for account in self.accounts.iter_mut().filter(|it| it.is_open() && it.peer() == peer) {
            account.stage = Stage::Closed(tick);
        }
    }

    /// After `tick`, opens the next account if it may, and returns its owner if that is a newcomer. They come in
    /// one at a time, so that each has to acknowledge those who follow it. Of one view's, the newcomer
    /// is last, as it knows nothing of accounts that are still to open.
    pub fn open_next(&mut self, tick: ClockTick, grace: u32, rate: Cadence) -> Option<Member> {
        let admitted =
            self.accounts.iter().enumerate().filter(|(_, it)| it.stage == Stage::Admitted);
        let (index, next) =
            admitted.min_by_key(|(_, it)| (it.status.stay, !it.stream_is_of_a_return()))?;
        let MemberStatus { owner, stay, .. } = next.status;
        if self.in_step().any(|other| other.status.view < stay || other.peer() == owner.peer) {
            return None;
        }
        let need = self.greatest_need(rate);
        let is_return = next.stream_is_of_a_return();
        if let Some(old) =
            self.accounts.iter_mut().find(|it| it.is_open() && it.peer() == owner.peer)
        {
            old.stage = Stage::Closed(tick);
            if let Some((_, reason)) = old.dropped.filter(|_| !is_return) {
                self.replicated.on_drop(owner.peer, reason);
            }
        }
        let account = &mut self.accounts[index];
        account.stage = Stage::Open;
        account.status = MemberStatus {
            need,
            opened_on: tick,
            exempt_through: tick + grace,
            is_newcomer: !is_return,
            ..account.status
        };
        if is_return {
            return None;
        }
        self.replicated.on_arrival(owner.peer, self.late_seats.get(&owner.peer).copied());
        Some(owner)
    }
}

/// What the accounts say.
impl StreamMerger {
    fn open(&self) -> impl Iterator<Item = &Account> + Clone {
        self.accounts.iter().filter(|account| account.is_open())
    }

    fn in_step(&self) -> impl Iterator<Item = &Account> + Clone {
        self.open().filter(|account| !account.status.trails)
    }

    /// The account of the peer's latest stay.
    fn account(&self, peer: PeerId) -> Option<&Account> {
        self.accounts.iter().rfind(|account| account.peer() == peer)
    }

    pub fn stream(&self, peer: PeerId) -> Option<&Stream> {
        self.account(peer).map(|account| &account.stream)
    }

    pub fn stream_mut(&mut self, peer: PeerId) -> Option<&mut Stream> {
        self.accounts.iter_mut().rfind(|account| account.peer() == peer).map(|it| &mut it.stream)
    }

    /// Those of all stays that are still kept.
    pub fn streams(&self) -> impl Iterator<Item = (Member, &Stream)> + Clone {
        self.accounts.iter().map(|account| (account.status.owner, &account.stream))
    }

    pub fn streams_mut(&mut self) -> impl Iterator<Item = (Member, &mut Stream)> {
        self.accounts.iter_mut().map(|account| (account.status.owner, &mut account.stream))
    }

    /// The streams that we will need and that lack entries, each with the first index that it lacks.
    pub fn gaps(&self) -> impl Iterator<Item = (Member, u64)> + Clone {
        let needed = self
            .accounts
            .iter()
            .filter(|it| !matches!(it.stage, Stage::Closed(_)) && !it.status.trails);
        needed
            .filter(|it| it.stream.wants_excerpt())
            .map(|it| (it.status.owner, it.stream.length()))
    }

    pub fn players(&self) -> PeerSet {
        self.open().map(Account::peer).collect()
    }

    /// That of the peer's latest stay, if that has begun.
    pub fn status(&self, peer: PeerId) -> Option<&MemberStatus> {
        self.account(peer).filter(|account| account.is_open()).map(|account| &account.status)
    }

    /// Whether an entry of this peer's for `tick` would count.
    pub fn counts_entries_of(&self, peer: PeerId, tick: ClockTick) -> bool {
        self.account(peer).is_some_and(|it| it.is_needed_for(tick) && it.cut_in.is_none())
    }

    /// Whether a proxy's entry for this peer would count on `tick`.
    pub fn is_proxied(&self, peer: PeerId, tick: ClockTick) -> bool {
        self.open().any(|account| account.peer() == peer && account.is_proxied_on(tick))
    }

    /// Until a player says what it needs, it is taken to need this.
    pub fn assume_need(&mut self, need: Delay) {
        self.accounts.iter_mut().for_each(|account| account.status.need = need);
    }

    fn spare(&self) -> usize {
        self.tolerance.spare(self.open().count() as u32, self.in_step().count() as u32)
    }

    /// The greatest need that all share.
    pub fn greatest_need(&self, rate: Cadence) -> Delay {
        let needs = self.in_step().map(|account| account.status.need);
        let referee = self.referee.and_then(|peer| self.status(peer)).map(|status| status.need);
        self.tolerance.shared_need(needs, self.spare(), rate).max(referee.unwrap_or(Delay::MIN))
    }

    /// The least capacity that the match slows down for. It does not for a minority that is below the `floor`.
    pub fn slowest(&self, floor: Speed) -> Option<(Speed, PeerId)> {
        let is_hopeless = |account: &&Account| {
            let (speed, peer) = account.status.capacity;
            speed < floor && peer == account.peer() && Some(peer) != self.referee
        };
        let hopeless = self.in_step().filter(is_hopeless).count();
        let are_left_out = hopeless > 0 && hopeless <= self.spare();
        let counted = self.in_step().filter(|account| !(are_left_out && is_hopeless(account)));
        counted.map(|account| account.status.capacity).min()
    }

    /// The players for whose streams `tick` has to wait.
    pub fn lacking(&self, tick: ClockTick) -> PeerSet {
        let short = self
            .accounts
            .iter()
            .filter(|it| it.is_needed_for(tick) && !it.is_ready_for(tick, self.installed));
        let mut lacking: PeerSet = short.map(Account::peer).collect();
        // With no stream left, only a view that recalls a trailing player can say how the match goes on.
        if !self.has_live_stream(tick) && self.accounts.iter().all(|it| it.stage != Stage::Admitted)
        {
            let trailing = self.open().filter(|it| it.trails_after.is_some());
            lacking = lacking | trailing.map(Account::peer).collect();
        }
        lacking
    }

    fn has_live_stream(&self, tick: ClockTick) -> bool {
        self.in_step().any(|it| !it.is_needed_for(tick) || it.stream.ended_before(tick).is_none())
    }

    /// The last tick that all the others' streams reach, unless they have all ended.
    pub fn horizon(&self, own_id: PeerId) -> Option<ClockTick> {
        let live = self.in_step().filter(|it| it.peer() != own_id && !it.stream.has_ended());
        live.map(|it| it.stream.frontier().max(it.status.exempt_through)).min()
    }
}

/// The ticks.
impl StreamMerger {
    /// Enters the due tick, which nobody is lacking, in the replicated state. `requests` gets those that the
    /// game has to judge, and `on_proxied` sees each action that counts for a trailing player, with its proxy.
    /// Returns whether anything happened on the tick.
    pub fn merge(
        &mut self,
        schedule: &Schedule,
        requests: &mut Vec<Petition>,
        mut on_proxied: impl FnMut(PeerId, &Forwarded),
    ) -> bool {
        let tick = schedule.tick();
        let (has_live_stream, mut is_eventful) = (self.has_live_stream(tick), false);
        for account in self.accounts.iter_mut().filter(|account| account.is_needed_for(tick)) {
            if let Some(Ending::Dropped(reason)) = account.stream.ended_before(tick) {
                (account.stage, is_eventful) = (Stage::Closed(tick), true);
                self.replicated.on_drop(account.peer(), reason);
            }
        }
        let players = self.players();
        let proxied: PeerSet =
            self.open().filter(|it| it.is_proxied_on(tick)).map(Account::peer).collect();
        let replicated = &mut self.replicated;
        for account in self.accounts.iter_mut().filter(|account| account.is_needed_for(tick)) {
            let (sender, status) = (account.peer(), &mut account.status);
            for held in account.stream.on(tick..=tick) {
                is_eventful = true;
                let issue_turn = held.entry.issued.expand(schedule.turn());
                for item in held.items() {
                    let (owner, action) = match item {
                        Item::Own(action) => (sender, action),
                        Item::Forwarded(forwarded @ Forwarded { owner, number, action }) => {
                            let is_next = *replicated.merged(*owner).of(action) == *number
                                || planted::is(Bug::ProxiedNumbersAreIgnored);
                            if !is_next || !proxied.contains(*owner) {
                                continue;
                            }
                            on_proxied(sender, forwarded);
                            (*owner, action)
                        }
                        notice => {
                            status.on_notice(notice, account.cut_in);
                            replicated.view = replicated.view.max(status.view);
                            continue;
                        }
                    };
                    let number = replicated.merged_mut(owner).of(action);
                    *number = number.wrapping_add(1);
                    match *action {
                        Action::Order(ref order) => {
                            replicated.on_order(owner, order.clone(), issue_turn, players)
                        }
                        Action::Request(Request::Save) => replicated.request_save(),
                        Action::Request(Request::Pace(request)) => requests.push(Petition {
                            by: owner,
                            request,
                            pace: replicated.pace(),
                            paused_for: replicated.paused_for(),
                            players,
                        }),
                    }
                }
            }
        }
        for account in self.accounts.iter_mut().filter(|account| account.is_open()) {
            is_eventful |= account.follow_view(tick, replicated.view, has_live_stream);
        }
        let acknowledged =
            self.in_step().map(|it| it.status.view).fold(self.replicated.view, u32::min);
        for account in self.accounts.iter_mut().filter(|account| account.is_open()) {
            if let Some(reason) = account.is_dropped_by(acknowledged) {
                (account.stage, is_eventful) = (Stage::Closed(tick), true);
                self.replicated.on_drop(account.peer(), reason);
            }
        }
        is_eventful
    }

    /// See [`Stream::release`].
    pub fn release(&mut self, in_step: ClockTick, settled: ClockTick, by_all: ClockTick) {
        self.accounts
            .iter_mut()
            .for_each(|account| account.stream.release(in_step, settled, by_all));
        let is_spent =
            |account: &Account| matches!(account.stage, Stage::Closed(on) if on < by_all);
        let is_outdated = |pair: &[Account]| {
            is_spent(&pair[0]) && pair[0].stream.is_empty() && pair[0].peer() == pair[1].peer()
        };
        if let Some(index) = self.accounts.windows(2).position(is_outdated) {
            self.accounts.remove(index);
        }
    }

    pub fn state(&self) -> MergerState {
        let accounts =
            self.accounts.iter().map(|account| (account.status, account.stage)).collect();
        MergerState { accounts, replicated: self.replicated.clone() }
    }

    /// Goes back to an earlier state. The streams and their cuts stay as they are now.
    pub fn restore(&mut self, state: &MergerState) {
        for account in &mut self.accounts {
            let MemberStatus { owner, stay, .. } = account.status;
            let then = state.accounts.iter().find(|(it, _)| (it.owner, it.stay) == (owner, stay));
            (account.status, account.stage) =
                then.copied().unwrap_or((MemberStatus::new(owner, stay), Stage::Admitted));
        }
        self.replicated = state.replicated.clone();
    }

    /// Ends the stream of a player who has gone before the start.
    pub fn exclude(&mut self, peer: PeerId, reason: DropReason) {
        self.stream_mut(peer).into_iter().for_each(|stream| stream.end(Ending::Dropped(reason)));
    }
}

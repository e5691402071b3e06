//! The agreed history: every player's stream, merged tick by tick into the [`Books`].
//!
//! All that is here follows from the streams alone and never from a clock, so it is the same on
//! every peer. That includes the tick on which a newcomer starts to play: the first by which every
//! player has said in its stream that it has the newcomer's view, and so sends it all that follows.

use serde::{Deserialize, Serialize};

use super::books::Books;
use super::entry::{Item, Order};
use super::schedule::{Delay, Schedule};
use super::stream::{Stream, Tail};
use crate::game::{Petition, Speed};
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::membership::{Member, View};

/// What a member has said of itself in its stream.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Standing {
    owner: Member,
    need: Delay,
    capacity: Speed,
    /// The last view that it has acknowledged, or the one that admitted it.
    view: u32,
    /// A newcomer plays from the tick after this one...
    opened_on: ClockTick,
    /// ...but nobody waits for it, and it gives no orders, until it has had time to catch up.
    excused_through: ClockTick,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Admitted,
    Open,
    /// Out as of a tick that we have run. Others may need our tail of its stream to get that far.
    Closed,
}

struct Account {
    standing: Standing,
    stage: Stage,
    stream: Stream,
}

impl Account {
    fn new(owner: Member, view: u32, stage: Stage, stream: Stream) -> Self {
        let (opened_on, excused_through) = Default::default();
        Self {
            standing: Standing {
                owner,
                need: Delay::MIN,
                capacity: Speed::MAX,
                view,
                opened_on,
                excused_through,
            },
            stage,
            stream,
        }
    }

    fn peer(&self) -> PeerId {
        self.standing.owner.peer
    }

    fn owes(&self, tick: ClockTick) -> bool {
        self.stage == Stage::Open && tick > self.standing.excused_through
    }
}

pub struct Ledger {
    /// In the order of the peers' ids, and then of their incarnations.
    accounts: Vec<Account>,
    pub books: Books,
}

impl Ledger {
    pub fn new(view: &View, books: Books) -> Self {
        let account = |owner| Account::new(owner, view.number(), Stage::Open, Stream::default());
        Self::of(view.members().map(account).collect(), books)
    }

    /// The ledger of the newcomer of `view`. It only collects streams until [`resume`](Self::resume).
    pub fn late(view: &View, own_id: PeerId) -> Self {
        let stream =
            |owner: Member| if owner.peer == own_id { Stream::default() } else { Stream::late() };
        let account = |owner| Account::new(owner, view.number(), Stage::Admitted, stream(owner));
        Self::of(view.members().map(account).collect(), Books::new(Vec::new()))
    }

    fn of(mut accounts: Vec<Account>, books: Books) -> Self {
        accounts.sort_by_key(|account| account.standing.owner);
        Self { accounts, books }
    }

    pub fn standings(&self) -> Vec<Standing> {
        self.open().map(|account| account.standing).collect()
    }

    /// Takes up another's ledger as it stood after `tick`, when it opened our account.
    pub fn resume(
        &mut self,
        own_id: PeerId,
        tick: ClockTick,
        standings: &[Standing],
        books: Books,
    ) -> Option<()> {
        let own = standings.iter().find(|standing| standing.owner.peer == own_id)?;
        let is_known = |standing: &Standing| {
            self.accounts.iter().any(|account| account.standing.owner == standing.owner)
        };
        standings.iter().all(is_known).then_some(())?;
        for account in &mut self.accounts {
            match standings.iter().find(|standing| standing.owner == account.standing.owner) {
                Some(&standing) => (account.standing, account.stage) = (standing, Stage::Open),
                None if account.standing.view <= own.view => account.stage = Stage::Closed,
                None => continue,
            }
            while account.stream.pop(tick).is_some() {}
        }
        self.books = books;
        Some(())
    }

    pub fn admit(&mut self, member: Member, view: u32) {
        self.accounts
            .retain(|account| account.stage != Stage::Closed || account.peer() != member.peer);
        let place = self.accounts.partition_point(|account| account.peer() <= member.peer);
        self.accounts.insert(place, Account::new(member, view, Stage::Admitted, Stream::default()));
    }

    fn open(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().filter(|account| account.stage == Stage::Open)
    }

    /// The account of the peer's latest incarnation.
    fn account(&self, peer: PeerId) -> Option<&Account> {
        self.accounts.iter().rfind(|account| account.peer() == peer)
    }

    pub fn stream(&self, peer: PeerId) -> Option<&Stream> {
        self.account(peer).map(|account| &account.stream)
    }

    pub fn stream_mut(&mut self, peer: PeerId) -> Option<&mut Stream> {
        self.accounts
            .iter_mut()
            .rfind(|account| account.peer() == peer)
            .map(|account| &mut account.stream)
    }

    pub fn streams_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.accounts.iter_mut().map(|account| &mut account.stream)
    }

    pub fn freeze(&mut self, peer: PeerId) -> Tail {
        self.stream_mut(peer).map_or_else(Tail::default, |stream| {
            stream.frozen = true;
            stream.tail().clone()
        })
    }

    pub fn players(&self) -> PeerSet {
        self.open().map(Account::peer).collect()
    }

    /// The last tick before the peer began to play, if it has.
    pub fn opened_on(&self, peer: PeerId) -> Option<ClockTick> {
        self.account(peer)
            .filter(|account| account.stage == Stage::Open)
            .map(|account| account.standing.opened_on)
    }

    /// Whether an entry of this peer's for `tick` would count.
    pub fn heeds(&self, peer: PeerId, tick: ClockTick) -> bool {
        self.account(peer).is_some_and(|account| account.owes(tick))
    }

    /// Until a player says what it needs, it is taken to need this.
    pub fn assume_need(&mut self, need: Delay) {
        self.accounts.iter_mut().for_each(|account| account.standing.need = need);
    }

    pub fn greatest_need(&self) -> Delay {
        self.open().map(|account| account.standing.need).max().unwrap_or(Delay::MIN)
    }

    pub fn slowest(&self) -> Option<(Speed, PeerId)> {
        self.open().map(|account| (account.standing.capacity, account.peer())).min()
    }

    /// Takes a player who holds no seat out as of the next tick.
    pub fn close(&mut self, peer: PeerId) {
        for account in self
            .accounts
            .iter_mut()
            .filter(|account| account.stage == Stage::Open && account.peer() == peer)
        {
            account.stage = Stage::Closed;
        }
    }

    /// The players whose streams do not reach `tick` yet.
    pub fn lacking(&self, tick: ClockTick) -> PeerSet {
        let short = self
            .accounts
            .iter()
            .filter(|account| account.owes(tick) && !account.stream.covers(tick));
        short.map(Account::peer).collect()
    }

    /// Enters the due tick, which nobody is lacking, in the books. `on_order` sees each order
    /// taken, and `requests` gets those that the game has to judge.
    pub fn merge(
        &mut self,
        schedule: &Schedule,
        requests: &mut Vec<Petition>,
        mut on_order: impl FnMut(PeerId, &Order),
    ) {
        let tick = schedule.tick();
        for account in self.accounts.iter_mut().filter(|account| account.owes(tick)) {
            if let Some(reason) = account.stream.ended_before(tick) {
                account.stage = Stage::Closed;
                self.books.on_drop(account.peer(), reason);
            }
        }
        let players = self.players();
        for account in self.accounts.iter_mut().filter(|account| account.owes(tick)) {
            let (sender, standing) = (account.peer(), &mut account.standing);
            while let Some(entry) = account.stream.pop(tick) {
                match entry.item {
                    // A newcomer has had it from the feed, and the beat with it came only afterwards.
                    _ if entry.tick < tick => {}
                    Item::Order(order) => {
                        on_order(sender, &order);
                        self.books.on_order(
                            sender,
                            order,
                            entry.issued.expand(schedule.turn()),
                            players,
                        );
                    }
                    Item::Need(need) => standing.need = need,
                    Item::Capacity(speed) => standing.capacity = speed,
                    Item::Request(request) => requests.push(Petition {
                        by: sender,
                        request,
                        pace: self.books.pace(),
                        paused_for: self.books.paused_for(),
                        players,
                    }),
                    Item::View(number) => standing.view = standing.view.max(number),
                    Item::Save => self.books.request_save(),
                    Item::Parcel(_) | Item::Leave => {}
                }
            }
        }
    }

    /// After `tick`, lets the next newcomer play if it may, and returns it. They come in one at a
    /// time, so that each has to acknowledge those who follow it.
    pub fn open_next(&mut self, tick: ClockTick, grace: u32) -> Option<Member> {
        let admitted = self
            .accounts
            .iter()
            .enumerate()
            .filter(|(_, account)| account.stage == Stage::Admitted);
        let (index, newcomer) = admitted.min_by_key(|(_, account)| account.standing.view)?;
        let is_in_the_way = |other: &Account| {
            other.standing.view < newcomer.standing.view || other.peer() == newcomer.peer()
        };
        if self.open().any(is_in_the_way) {
            return None;
        }
        let need = self.greatest_need();
        let account = &mut self.accounts[index];
        account.stage = Stage::Open;
        account.standing =
            Standing { need, opened_on: tick, excused_through: tick + grace, ..account.standing };
        self.books.on_return(account.peer());
        Some(account.standing.owner)
    }
}

//! The agreed history: every player's stream, merged into ticks.
//!
//! All that is here follows from the streams alone and never from a clock, so it is the same on
//! every peer.

use super::entry::{Item, Order};
use super::schedule::Delay;
use super::stream::{Stream, Tail};
use crate::codec;
use crate::game::{Change, DropReason, TickMode};
use crate::ids::{PeerId, PeerSet, SeatId, TickNumber, TurnNumber};
use crate::membership::{Member, View};

/// A command that has not been decoded yet.
pub struct RawCommand {
    pub seat: SeatId,
    pub issue_turn: TurnNumber,
    pub bytes: Vec<u8>,
}

/// A tick's input, for a layer that does not know the game's types.
pub struct RawTick {
    pub number: TickNumber,
    pub turn: TurnNumber,
    pub mode: TickMode,
    pub commands: Vec<RawCommand>,
    pub changes: Vec<Change>,
}

impl Default for RawTick {
    fn default() -> Self {
        let (number, turn) = Default::default();
        Self { number, turn, mode: TickMode::Live, commands: Vec::new(), changes: Vec::new() }
    }
}

impl RawTick {
    /// Adds this tick's input to a running hash. An empty tick leaves it as it is.
    pub fn hash_onto(&self, mut hash: u64) -> u64 {
        let tick = u64::from(self.number.0) << 8;
        for change in &self.changes {
            hash = codec::hash(hash ^ tick, &codec::encode_message(change));
        }
        for command in &self.commands {
            hash = codec::hash(hash ^ tick ^ u64::from(command.seat.0), &command.bytes);
        }
        hash
    }
}

struct Account {
    owner: Member,
    stream: Stream,
    need: Delay,
    /// Its player is out as of a tick that we have run. Others may not be that far yet, and may
    /// need our tail of its stream to get there.
    closed: bool,
}

pub struct Ledger {
    /// In the order of the peers' ids.
    accounts: Vec<Account>,
    holders: Vec<Option<PeerId>>,
    /// Seats that were played, and have lost their holders.
    vacant: Vec<SeatId>,
    /// For the next tick.
    changes: Vec<Change>,
}

impl Ledger {
    pub fn new(view: &View, holders: Vec<Option<PeerId>>) -> Self {
        let account =
            |owner| Account { owner, stream: Stream::default(), need: Delay::MIN, closed: false };
        let mut accounts: Vec<_> = view.members().map(account).collect();
        accounts.sort_by_key(|account| account.owner.peer);
        Self { accounts, holders, vacant: Vec::new(), changes: Vec::new() }
    }

    fn open(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().filter(|account| !account.closed)
    }

    pub fn freeze(&mut self, peer: PeerId) -> Tail {
        self.stream_mut(peer).map_or_else(Tail::default, |stream| {
            stream.frozen = true;
            stream.tail().clone()
        })
    }

    pub fn players(&self) -> PeerSet {
        self.open().map(|account| account.owner.peer).collect()
    }

    pub fn holder(&self, seat: SeatId) -> Option<PeerId> {
        *self.holders.get(seat.index())?
    }

    pub fn is_vacant(&self, seat: SeatId) -> bool {
        self.vacant.contains(&seat)
    }

    pub fn streams_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.accounts.iter_mut().map(|account| &mut account.stream)
    }

    fn position(&self, peer: PeerId) -> Option<usize> {
        self.accounts.binary_search_by_key(&peer, |account| account.owner.peer).ok()
    }

    pub fn stream(&self, peer: PeerId) -> Option<&Stream> {
        self.position(peer).map(|index| &self.accounts[index].stream)
    }

    pub fn stream_mut(&mut self, peer: PeerId) -> Option<&mut Stream> {
        self.position(peer).map(|index| &mut self.accounts[index].stream)
    }

    /// Until a player says what it needs, it is taken to need this.
    pub fn assume_need(&mut self, need: Delay) {
        self.accounts.iter_mut().for_each(|account| account.need = need);
    }

    pub fn greatest_need(&self) -> Delay {
        self.open().map(|account| account.need).max().unwrap_or(Delay::MIN)
    }

    /// Takes a player out as of the next tick.
    fn close(&mut self, peer: PeerId, reason: DropReason) {
        self.accounts
            .iter_mut()
            .filter(|account| account.owner.peer == peer)
            .for_each(|account| account.closed = true);
        while let Some(seat) = self.holders.iter().position(|&holder| holder == Some(peer)) {
            self.vacate(SeatId(seat as u8), reason);
        }
    }

    fn vacate(&mut self, seat: SeatId, reason: DropReason) -> Option<PeerId> {
        let holder = self.holders.get_mut(seat.index())?.take()?;
        self.vacant.push(seat);
        self.changes.push(Change::Dropped { seat, reason });
        Some(holder)
    }

    /// Empties a seat as of the next tick. Returns its holder if that has no other, and is out.
    pub fn eject(&mut self, seat: SeatId) -> Option<PeerId> {
        let peer = self
            .vacate(seat, DropReason::Ejected)
            .filter(|&peer| !self.holders.contains(&Some(peer)))?;
        self.close(peer, DropReason::Ejected);
        Some(peer)
    }

    /// The players whose streams do not reach `tick` yet.
    pub fn lacking(&self, tick: TickNumber) -> PeerSet {
        let short = self.open().filter(|account| !account.stream.covers(tick));
        short.map(|account| account.owner.peer).collect()
    }

    /// Fills in the input of `tick`, which nobody is lacking. `on_order` sees each order taken.
    pub fn merge(&mut self, tick: &mut RawTick, mut on_order: impl FnMut(PeerId, &Order)) {
        tick.commands.clear();
        tick.changes.clear();
        let ended = self.open().filter_map(|account| {
            Some((account.owner.peer, account.stream.ended_before(tick.number)?))
        });
        for (peer, reason) in ended.collect::<Vec<_>>() {
            self.close(peer, reason);
        }
        tick.changes.append(&mut self.changes);
        let players = self.players();
        for account in self.accounts.iter_mut().filter(|account| !account.closed) {
            let sender = account.owner.peer;
            while let Some(entry) = account.stream.pop(tick.number) {
                let order = match entry.item {
                    Item::Order(order) => order,
                    Item::Need(need) => {
                        account.need = need;
                        continue;
                    }
                    Item::Parcel | Item::Leave => continue,
                };
                on_order(sender, &order);
                let (Order::Command { seat, .. } | Order::HandOver { seat, .. }) = order;
                let holds = self.holders.get(seat.index()) == Some(&Some(sender));
                match order {
                    Order::Command { bytes, .. } if holds => {
                        let issue_turn = entry.issued.expand(tick.turn);
                        tick.commands.push(RawCommand { seat, issue_turn, bytes });
                    }
                    Order::HandOver { to, .. }
                        if (holds || self.vacant.contains(&seat)) && players.contains(to) =>
                    {
                        self.vacant.retain(|&vacant| vacant != seat);
                        self.holders[seat.index()] = Some(to);
                        tick.changes.push(Change::HandedOver { seat, to });
                    }
                    _ => {
                        tracing::debug!(%sender, %seat, "ignoring an order for a seat that is not the sender's")
                    }
                }
            }
        }
        if tick.commands.len() > 1 {
            let first = self.first_seat(tick.number);
            tick.commands.sort_by_key(|command| command.seat.0.wrapping_sub(first.0));
        }
    }

    /// The held seats take turns at going first, so that none wins every tie.
    fn first_seat(&self, tick: TickNumber) -> SeatId {
        let held = (0..).map(SeatId).zip(&self.holders).filter(|(_, holder)| holder.is_some());
        let place = tick.0 as usize % held.clone().count().max(1);
        held.map(|(seat, _)| seat).nth(place).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::super::entry::{Entry, IssueTurn};
    use super::*;

    fn ledger() -> Ledger {
        let holders = vec![Some(PeerId(0)), None, Some(PeerId(1)), Some(PeerId(2))];
        Ledger::new(&View::of_first_incarnations(&[0, 1, 2]), holders)
    }

    fn seats_run(ledger: &mut Ledger, tick: u32, orders: &[(u8, u8)]) -> Vec<u8> {
        let mut tick = RawTick { number: TickNumber(tick), ..RawTick::default() };
        for &(peer, seat) in orders {
            let item = Item::Order(Order::Command { seat: SeatId(seat), bytes: Vec::new() });
            let entry = Entry { tick: tick.number, issued: IssueTurn::new(tick.turn), item };
            ledger.stream_mut(PeerId(peer)).unwrap().append(entry).unwrap();
        }
        ledger.merge(&mut tick, |_, _| {});
        tick.commands.iter().map(|command| command.seat.0).collect()
    }

    #[test]
    fn each_held_seat_goes_first_equally_often() {
        let mut ledger = ledger();
        let orders = [3, 4, 5].map(|tick| seats_run(&mut ledger, tick, &[(0, 0), (1, 2), (2, 3)]));
        assert_eq!(orders, [[0, 2, 3], [2, 3, 0], [3, 0, 2]]);
    }

    #[test]
    fn nobody_speaks_for_a_seat_that_is_not_theirs() {
        assert_eq!(seats_run(&mut ledger(), 1, &[(0, 2), (0, 1), (0, 200), (1, 2)]), [2]);
    }
}

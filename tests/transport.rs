//! Sessions over a custom transport, in real time. Nothing leaves the process.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::{Duration, Instant};

use quickmarch::transport::{self, Transport};
use quickmarch::{
    Config, Event, Finished, Game, OpenError, PeerId, Phase, Route, Session, Tick, Ticket,
};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Wires {
    inboxes: HashMap<u16, VecDeque<(u16, Vec<u8>)>>,
    wakers: HashMap<u16, Waker>,
    timers: HashMap<u16, Option<Instant>>,
    cuts: HashSet<(u16, u16)>,
    open_lines: usize,
}

#[derive(Clone, Default)]
struct Exchange(Arc<Mutex<Wires>>);

impl Exchange {
    fn wires(&self) -> MutexGuard<'_, Wires> {
        self.0.lock().unwrap()
    }

    fn line(&self, number: u16) -> Line {
        self.wires().inboxes.insert(number, VecDeque::new());
        self.wires().open_lines += 1;
        Line { exchange: self.clone(), number, wakes: false }
    }
}

struct Line {
    exchange: Exchange,
    number: u16,
    wakes: bool,
}

impl Transport for Line {
    type Address = u16;

    fn send(&mut self, to: u16, datagram: &[u8]) {
        let wires = &mut *self.exchange.wires();
        if let Some(inbox) = wires.inboxes.get_mut(&to)
            && !wires.cuts.contains(&(self.number.min(to), self.number.max(to)))
        {
            inbox.push_back((self.number, datagram.to_vec()));
            wires.wakers.get(&to).into_iter().for_each(Waker::wake_by_ref);
        }
    }

    fn receive(&mut self) -> Option<(u16, impl AsRef<[u8]>)> {
        self.exchange.wires().inboxes.get_mut(&self.number)?.pop_front()
    }

    fn wake_on_arrival(&mut self, waker: Waker) -> bool {
        self.exchange.wires().wakers.extend(self.wakes.then_some((self.number, waker)));
        self.wakes
    }

    fn set_timer(&mut self, after: Option<Duration>) {
        self.exchange.wires().timers.insert(self.number, after.map(|after| Instant::now() + after));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.exchange.wires().open_lines -= 1;
    }
}

/// A history of numbers, which a zero ends.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Tally(Vec<u8>);

impl Game for Tally {
    type Command = u8;

    fn step(&mut self, tick: &Tick<u8>) {
        self.0.extend(tick.commands().map(|(_, number)| number));
        if self.0.contains(&0) {
            tick.finish();
        }
    }
}

struct Player {
    session: Session<u8>,
    tally: Tally,
    end: Option<Finished>,
}

impl Player {
    fn new(session: Result<Session<u8>, OpenError>) -> Self {
        let session = session.unwrap();
        _ = session.set_ready(true); // one that rejoins has no need
        Self { session, tally: Tally::default(), end: None }
    }

    fn frame(&mut self) {
        for event in self.session.events() {
            match event {
                Event::Loading(_) => self.session.loaded(&self.tally).unwrap(),
                Event::Finished(end) => self.end = Some(end),
                _ => {}
            }
        }
        self.session.advance(&mut self.tally).unwrap();
    }

    fn is_playing(&self) -> bool {
        self.session.phase() == Phase::Playing
    }

    fn id(&self) -> PeerId {
        self.session.own_id().unwrap()
    }

    fn route_to(&self, other: &Self) -> Option<Route> {
        let links = self.session.stats().links;
        links.iter().find(|link| link.peer == other.id()).map(|link| link.route)
    }
}

/// With no thread, a session that is not called is as silent as one that has crashed.
fn polled(seats: usize) -> Config {
    Config::new("tally", "1")
        .seats(seats)
        .background_thread(false)
        .silence_timeout(Duration::from_secs(2))
}

#[track_caller]
fn until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
fn play_until(players: &mut [Player], is_done: impl Fn(&[Player]) -> bool) {
    until(|| {
        players.iter_mut().for_each(Player::frame);
        is_done(players)
    });
}

/// On the lines 1, 2 and 3. The first hosts.
fn three_playing(exchange: &Exchange) -> [Player; 3] {
    let mut players = [
        transport::host(exchange.line(1), polled(3)),
        transport::join(exchange.line(2), 1, polled(3)),
        transport::join(exchange.line(3), 1, polled(3)),
    ]
    .map(Player::new);
    play_until(&mut players, |all| all.iter().all(|one| one.session.ticket().is_some()));
    players
}

/// Everybody gives a command, and then the match ends.
fn finish_in_agreement(players: &mut [Player]) {
    play_until(players, |all| all.iter().all(Player::is_playing));
    players.iter().for_each(|player| _ = player.session.submit(7).unwrap());
    let has_all = |one: &Player, count| one.tally.0.iter().filter(|&&n| n == 7).count() == count;
    play_until(players, |all| all.iter().all(|one| has_all(one, all.len())));
    players[0].session.submit(0).unwrap();
    play_until(players, |all| all.iter().all(|one| one.end.is_some()));
    for player in players.iter() {
        assert!(player.end.as_ref().unwrap().agreed);
        assert_eq!(player.tally.0, players[0].tally.0);
    }
}

#[test]
fn guests_link_directly_where_the_transport_can() {
    let mut players = three_playing(&Exchange::default());
    play_until(&mut players, |all| {
        [all[1].route_to(&all[2]), all[2].route_to(&all[1])] == [Some(Route::Direct); 2]
    });
    finish_in_agreement(&mut players);
}

#[test]
fn guests_that_cannot_reach_each_other_are_relayed_by_the_host() {
    let exchange = Exchange::default();
    exchange.wires().cuts.insert((2, 3));
    let mut players = three_playing(&exchange);
    finish_in_agreement(&mut players);
    assert_eq!(players[1].route_to(&players[2]), Some(Route::Peer(players[0].id())));
}

#[test]
fn the_match_outlives_its_host_who_then_rejoins_from_a_new_address() {
    let exchange = Exchange::default();
    let [crashed, second, third] = three_playing(&exchange);
    let (stored, old_host) = (crashed.session.ticket().unwrap().to_bytes(), crashed.id());
    let mut players = vec![second, third];
    players[0].session.submit(5).unwrap();
    play_until(&mut players, |all| {
        all.iter().all(|one| one.session.lobby().unwrap().host() != old_host && one.tally.0 == [5])
    });

    let ticket = Ticket::from_bytes(&stored).unwrap();
    players.push(Player::new(transport::rejoin(exchange.line(4), &ticket, polled(3))));
    finish_in_agreement(&mut players);
    assert_eq!(players[2].tally.0[0], 5);
}

#[test]
fn a_guest_rejoins_at_its_old_address_before_it_is_missed() {
    let exchange = Exchange::default();
    let [host, second, crashed] = three_playing(&exchange);
    let ticket = crashed.session.ticket().unwrap();
    let back = Player::new(transport::rejoin(exchange.line(3), &ticket, polled(3)));
    finish_in_agreement(&mut [host, second, back]);
}

#[test]
fn a_thread_tends_a_session_that_is_never_called_and_lets_the_transport_go_at_the_end() {
    for wakes in [true, false] {
        let (exchange, config) = (Exchange::default(), Config::new("tally", "1"));
        let [mut first, mut second] = [1, 2].map(|number| exchange.line(number));
        (first.wakes, second.wakes) = (wakes, wakes);
        let host = transport::host::<u8>(first, config.clone()).unwrap();
        let guest = transport::join::<u8, _>(second, 1, config).unwrap();
        // Asking for the phase neither sends nor receives.
        until(|| guest.phase() == Phase::Lobby);
        drop((host, guest));
        until(|| exchange.wires().open_lines == 0);
    }
}

#[test]
fn calls_on_arrivals_and_timers_alone_are_enough_to_play() {
    let exchange = Exchange::default();
    let mut players = [
        transport::host(exchange.line(1), polled(2)),
        transport::join(exchange.line(2), 1, polled(2)),
    ]
    .map(Player::new);
    until(|| {
        for (number, player) in (1..).zip(&mut players) {
            let wires = exchange.wires();
            let is_due = wires.timers[&number].is_some_and(|at| at <= Instant::now());
            let has_mail = !wires.inboxes[&number].is_empty();
            drop(wires);
            (is_due || has_mail).then(|| player.frame());
        }
        players.iter().all(|player| player.session.stats().tick.0 > 30)
    });
    finish_in_agreement(&mut players);
}

#[test]
fn empty_and_oversized_datagrams_are_ignored() {
    let exchange = Exchange::default();
    let mut players = three_playing(&exchange);
    for (from, length) in [2, 9].into_iter().flat_map(|from| [0, 1201, 70_000].map(|n| (from, n))) {
        exchange.wires().inboxes.get_mut(&1).unwrap().push_back((from, vec![1; length]));
    }
    finish_in_agreement(&mut players);
}

#[test]
fn a_ticket_for_udp_is_refused_at_once() {
    let ticket = Ticket::from_bytes(include_bytes!("fixtures/v1.ticket")).unwrap();
    let refusal = transport::rejoin::<u8>(Exchange::default().line(1), &ticket, polled(2));
    assert!(matches!(refusal, Err(OpenError::Address { .. })));
}

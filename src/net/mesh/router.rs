//! Chooses the path of one link, and looks for a better one.
//!
//! A path is used only after a probe sent along it has been answered. Probes are link packets,
//! and carry a token that only their receiver can learn, so nobody can steer a link's traffic at
//! an address where they do not listen.
//!
//! A **search** probes all known paths for a few seconds. One runs when the path in use goes
//! quiet, and from time to time while it is not direct. Punching needs both ends at once, so a
//! search on a working link begins with an invitation:
//!
//! 1. The inviter opens its own NAT with datagrams that die on the way, and sends `Invite`.
//! 2. The other end starts to probe, and sends `Accept`.
//! 3. The inviter starts to probe.
//!
//! So no probe reaches a NAT before that NAT has let a datagram out towards its sender. Many home
//! routers would keep state for such a stray, and then map the real flow to another port.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha20Rng;
use serde::{Deserialize, Serialize};

use super::address::{Address, Arrival, Candidate, Hop, MAX_CANDIDATES, Path, Route, turn_paths};
use super::allowance::{Allowance, Allowances};
use super::handshake::Retry;
use super::relay::Relays;
use crate::ids::PeerId;
use crate::time::{Moment, earliest, from_micros, millis};

/// The pauses between the probes of one path in a search.
const PROBE_GAPS: [Duration; 5] = [millis(50), millis(100), millis(200), millis(350), millis(600)];
/// After so many searches in vain, a search sends each path only two probes.
const THOROUGH_SEARCHES: u32 = 3;
const SEARCH_PAUSE: std::ops::RangeInclusive<Duration> = millis(2000)..=millis(60_000);
/// While no path works at all, the pause between searches.
const DESPERATE_PAUSE: Duration = millis(1400);
const RELAYS_PER_SEARCH: usize = 6;
const MAX_TRIALS: usize = 3 * MAX_CANDIDATES + RELAYS_PER_SEARCH;
/// Two passes a home router and dies at the provider's first. Later searches go a little
/// further, in case there is a second NAT.
pub const OPENER_HOP_LIMITS: [u8; 4] = [2, 2, 3, 4];

/// What the two routers of a link tell each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    Probe {
        token: u64,
        sent_at: i64,
    },
    Reply {
        token: u64,
        sent_at: i64,
    },
    Invite(Vec<Candidate>),
    Accept(Vec<Candidate>),
    Goodbye,
    /// A message for the layers above. The router ignores this and what follows.
    Unreliable(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A packet to pass on to this member.
    CarryTo(PeerId, #[serde(with = "serde_bytes")] Vec<u8>),
    CarriedFrom(PeerId, #[serde(with = "serde_bytes")] Vec<u8>),
}

pub enum Action {
    Send(Path, Control),
    Open {
        address: Address,
        hop_limit: u8,
    },
    /// The link has a new path with this round trip.
    Moved(Duration),
}

/// Better first. A peer's line is free, and a TURN server costs its owner money.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Direct,
    Peer,
    Turn,
    PeerOverTurn,
    Carried,
}

/// What a router needs to know of its link and its mesh.
pub struct LinkContext<'a> {
    pub now: Moment,
    pub rng: &'a mut ChaCha20Rng,
    pub allowances: &'a mut Allowances,
    pub own_candidates: &'a [Candidate],
    pub relays: &'a Relays,
    pub round_trip: Duration,
    /// The path in use seems dead.
    pub in_doubt: bool,
    /// What the router asks of the link, in order.
    pub actions: Vec<Action>,
}

struct PathProbe {
    path: Path,
    token: u64,
    next_probe: Option<Moment>,
    probes_in_search: usize,
    has_answered: bool,
}

pub struct Router {
    current: Arrival,
    /// That of `current`, which every poll asks for.
    current_rank: Rank,
    last_arrival: Path,
    candidates: Vec<Candidate>,
    trials: Vec<PathProbe>,
    /// For addresses that the other end has named, and for those from which its packets came. They
    /// are apart so that a long search in vain cannot keep us from following it when it moves.
    named_allowance: Allowance,
    seen_allowance: Allowance,
    invitation: Option<Retry>,
    /// No search starts before this.
    search_at: Moment,
    searches: u32,
    searched_in_doubt: Option<Moment>,
}

impl Router {
    /// `first` is the way by which the handshake came.
    pub fn new(now: Moment, first: Arrival) -> Self {
        let mut router = Self {
            current: first,
            current_rank: Rank::Direct,
            last_arrival: first.path,
            candidates: Vec::new(),
            trials: Vec::new(),
            named_allowance: Allowance::of_link(),
            seen_allowance: Allowance::of_link(),
            invitation: None,
            search_at: now,
            searches: 0,
            searched_in_doubt: None,
        };
        router.set_current(first);
        router
    }

    fn set_current(&mut self, arrival: Arrival) {
        (self.current, self.current_rank) = (arrival, self.rank(arrival));
    }

    pub fn path(&self) -> Path {
        self.current.path
    }

    pub fn route(&self) -> Route {
        match (self.current.path, self.current_rank) {
            (Path::Via(relay) | Path::Carried(relay), _) => Route::Peer(relay),
            (_, Rank::Direct) => Route::Direct,
            _ => Route::Turn,
        }
    }

    /// Whether the path is direct, or a first search for a better one has run its course.
    pub fn is_settled(&self) -> bool {
        self.is_direct()
            || self.searches > 0 && self.trials.iter().all(|trial| trial.next_probe.is_none())
    }

    /// Whether the other end is known to send by this path.
    pub fn recognises(&self, path: Path) -> bool {
        path == self.current.path || path == self.last_arrival
    }

    /// Whether a control message follows up on a packet that has come from another address than the
    /// one in use.
    pub fn is_promising(&self, path: Path, control: &Control) -> bool {
        let is_new_address = matches!(path, Path::Hop(_)) && path != self.current.path;
        is_new_address && (path == self.last_arrival || matches!(control, Control::Reply { .. }))
    }

    /// The other end's candidates, led by its address as we see it.
    pub fn candidates(&self) -> Vec<Candidate> {
        let seen = match self.current.path {
            Path::Hop(Hop::Direct(address)) => Some(address),
            Path::Hop(Hop::Turn(address)) => Some(address.into()),
            Path::Via(_) | Path::Carried(_) => None,
        };
        let seen =
            seen.filter(|&address| self.candidates.iter().all(|known| known.address != address));
        let known = self.candidates.iter().rev().copied();
        seen.map(Candidate::direct).into_iter().chain(known).take(MAX_CANDIDATES).collect()
    }

    /// Old candidates stay, as the host may have seen an address that the peer itself cannot.
    pub fn learn(&mut self, candidates: &[Candidate], own: &[Candidate]) {
        for candidate in candidates.iter().take(MAX_CANDIDATES).filter(|c| c.is_plausible(own)) {
            self.candidates.retain(|known| known.address != candidate.address);
            self.candidates.push(*candidate);
        }
        self.candidates.drain(..self.candidates.len().saturating_sub(MAX_CANDIDATES + 2));
        self.set_current(self.current);
    }

    /// Tells the other end our candidates, and searches with it if the path could be better.
    pub fn invite(&mut self, now: Moment) {
        self.invitation = Some(Retry::starting(now));
    }

    fn rank(&self, arrival: Arrival) -> Rank {
        let is_relayed =
            |address| self.candidates.iter().any(|known| known.relayed && known.address == address);
        match arrival.path {
            Path::Hop(Hop::Direct(address)) if !is_relayed(address) => Rank::Direct,
            Path::Hop(_) => Rank::Turn,
            Path::Via(_) if arrival.relay_uses_turn => Rank::PeerOverTurn,
            Path::Via(_) => Rank::Peer,
            Path::Carried(_) => Rank::Carried,
        }
    }

    fn is_direct(&self) -> bool {
        self.current_rank == Rank::Direct
    }

    /// Notes how an authentic packet came. A new path is tried: the other end may have moved,
    /// or a symmetric NAT may have given it a port that nobody could have told us.
    pub fn on_packet(&mut self, arrival: Arrival, now: Moment, rng: &mut ChaCha20Rng) {
        if arrival.path != self.current.path {
            if arrival.path != self.last_arrival {
                self.probe(arrival.path, now, rng);
            }
        } else if arrival.relay_uses_turn != self.current.relay_uses_turn {
            self.set_current(arrival);
        }
        self.last_arrival = arrival.path;
    }

    pub fn on_control(&mut self, control: Control, arrival: Arrival, around: &mut LinkContext) {
        match control {
            Control::Probe { token, sent_at } => {
                around.actions.push(Action::Send(arrival.path, Control::Reply { token, sent_at }));
                if self.rank(arrival) < self.current_rank {
                    self.probe(arrival.path, around.now, around.rng);
                }
            }
            Control::Reply { token, sent_at } => {
                let round_trip = from_micros(around.now.micros().saturating_sub(sent_at));
                self.on_reply(token, arrival, round_trip.min(*SEARCH_PAUSE.start()), around);
            }
            Control::Invite(candidates) => {
                self.learn(&candidates, around.own_candidates);
                self.search_if_indirect(around);
                // These open our NAT, so they must be out before the inviter is told to probe.
                self.send_probes(around);
                let accept = Control::Accept(around.own_candidates.to_vec());
                around.actions.push(Action::Send(arrival.path, accept));
            }
            Control::Accept(candidates) if self.invitation.take().is_some() => {
                self.learn(&candidates, around.own_candidates);
                self.search_if_indirect(around);
            }
            _ => {}
        }
    }

    fn on_reply(
        &mut self,
        token: u64,
        arrival: Arrival,
        round_trip: Duration,
        around: &mut LinkContext,
    ) {
        let Some(trial) = self.trials.iter_mut().find(|trial| trial.token == token) else { return };
        (trial.next_probe, trial.has_answered) = (None, true);
        let proven = Arrival { path: trial.path, ..arrival };
        let (rank, current_rank) = (self.rank(proven), self.current_rank);
        let much_quicker = round_trip + round_trip / 4 + millis(5) < around.round_trip;
        let better = rank < current_rank || (rank == current_rank && much_quicker);
        if proven.path != self.current.path && (better || around.in_doubt) {
            self.set_current(proven);
            around.actions.push(Action::Moved(round_trip));
            if rank > current_rank || rank == Rank::Direct {
                (self.searches, self.search_at) = (0, around.now + *SEARCH_PAUSE.start());
            }
        }
    }

    /// `doubtful_at` is when the path in use will count as dead, unless an echo comes first.
    pub fn deadline(&self, doubtful_at: Option<Moment>) -> Option<Moment> {
        let rescue_at = doubtful_at.map(|at| self.next_rescue().map_or(at, |next| next.max(at)));
        let invite_at = match &self.invitation {
            Some(retry) => Some(retry.at),
            None => (!self.is_direct()).then_some(self.search_at),
        };
        earliest(self.trials.iter().map(|trial| trial.next_probe).chain([rescue_at, invite_at]))
    }

    /// If the path is in doubt, searches without the usual pause.
    pub fn rescue_now(&mut self) {
        self.searched_in_doubt = None;
    }

    fn next_rescue(&self) -> Option<Moment> {
        self.searched_in_doubt.map(|at| at + DESPERATE_PAUSE)
    }

    pub fn on_timeout(&mut self, around: &mut LinkContext) {
        let now = around.now;
        if around.in_doubt && self.next_rescue().is_none_or(|at| now >= at) {
            self.searched_in_doubt = Some(now);
            self.search(around);
        }
        if self.invitation.is_none() && !self.is_direct() && now >= self.search_at {
            self.invite(now);
        }
        if let Some(retry) = &mut self.invitation
            && retry.fire_at_most_every(now, around.relays.pause)
        {
            self.open_own_nat(around);
            let invite = Control::Invite(around.own_candidates.to_vec());
            around.actions.push(Action::Send(self.path(), invite));
        }
        self.send_probes(around);
    }

    fn open_own_nat(&mut self, around: &mut LinkContext) {
        let first_tries = self.invitation.as_ref().is_some_and(|retry| retry.attempts <= 2);
        if !first_tries || self.is_direct() {
            return;
        }
        let hop_limit = OPENER_HOP_LIMITS[self.searches as usize % OPENER_HOP_LIMITS.len()];
        for &Candidate { address, .. } in self.candidates.iter().filter(|known| !known.relayed) {
            let to = Hop::Direct(address);
            if around.allowances.try_spend(around.now, to, &mut self.named_allowance) {
                around.actions.push(Action::Open { address, hop_limit });
            }
        }
    }

    fn search_if_indirect(&mut self, around: &mut LinkContext) {
        if self.is_direct() {
            return;
        }
        self.search(around);
        // The two ends' invitations cross, and count as one search.
        if around.now + *SEARCH_PAUSE.start() / 2 >= self.search_at || self.searches == 0 {
            let pause = *SEARCH_PAUSE.start() * (1 << self.searches.min(5));
            self.search_at = around.now + pause.min(*SEARCH_PAUSE.end());
            self.searches = self.searches.saturating_add(1);
        }
    }

    fn search(&mut self, around: &mut LinkContext) {
        let LinkContext { now, relays, in_doubt, .. } = *around;
        let turn_could_help = in_doubt || self.current_rank > Rank::Turn;
        let named =
            self.candidates.iter().filter(|candidate| turn_could_help || !candidate.relayed);
        let mut paths: Vec<Path> = named.map(|candidate| Path::direct(candidate.address)).collect();
        if turn_could_help && around.own_candidates.iter().any(|own| own.relayed) {
            paths.extend(turn_paths(&self.candidates));
        }
        let once_worked = self.trials.iter().filter(|trial| trial.has_answered);
        let could_help = |path: &Path| match path {
            Path::Hop(Hop::Direct(_)) => true,
            Path::Hop(Hop::Turn(_)) => turn_could_help,
            Path::Via(_) | Path::Carried(_) => false,
        };
        paths.extend(once_worked.map(|trial| trial.path).filter(could_help));
        // The nearest few, and a random few of the rest, so that every relay gets its turn.
        let (near, far) =
            relays.neighbours.split_at(relays.neighbours.len().min(RELAYS_PER_SEARCH / 2));
        let skipped = around.rng.random_range(0..=far.len());
        let others = far.iter().cycle().skip(skipped).take(far.len().min(RELAYS_PER_SEARCH / 2));
        paths.extend(near.iter().chain(others).copied().map(Path::Via));
        let carrier = relays.carriers.choose(around.rng).filter(|_| in_doubt);
        paths.extend(carrier.copied().map(Path::Carried));
        paths.push(self.last_arrival);
        paths.retain(|&path| path != self.current.path);
        for path in paths {
            self.probe(path, now, around.rng);
        }
    }

    /// Starts to probe a path, unless that is under way.
    fn probe(&mut self, path: Path, now: Moment, rng: &mut ChaCha20Rng) {
        if let Some(trial) = self.trials.iter_mut().find(|trial| trial.path == path) {
            if trial.next_probe.is_none() {
                (trial.next_probe, trial.probes_in_search) = (Some(now), 0);
            }
            return;
        }
        if self.trials.len() == MAX_TRIALS {
            let idle = |trial: &PathProbe| trial.next_probe.is_none();
            let idle_relay = |trial: &PathProbe| idle(trial) && !matches!(trial.path, Path::Hop(_));
            let spare =
                self.trials.iter().position(idle_relay).or(self.trials.iter().position(idle));
            let Some(spare) = spare else { return };
            self.trials.remove(spare);
        }
        self.trials.push(PathProbe {
            path,
            token: rng.random(),
            next_probe: Some(now),
            probes_in_search: 0,
            has_answered: false,
        });
    }

    fn send_probes(&mut self, around: &mut LinkContext) {
        let LinkContext { now, in_doubt, .. } = *around;
        let thorough = in_doubt || self.searches <= THOROUGH_SEARCHES;
        let settled = self.is_direct() && !in_doubt;
        let is_due = |trial: &&mut PathProbe| trial.next_probe.is_some_and(|at| at <= now);
        for trial in self.trials.iter_mut().filter(is_due) {
            let gaps = match trial.path {
                Path::Hop(_) if thorough => &PROBE_GAPS[..],
                _ => &PROBE_GAPS[3..4],
            };
            trial.next_probe = gaps.get(trial.probes_in_search).map(|&gap| now + gap);
            trial.probes_in_search += 1;
            if settled && trial.path != self.last_arrival {
                trial.next_probe = None;
                continue;
            }
            let allowance = if trial.path == self.last_arrival {
                &mut self.seen_allowance
            } else {
                &mut self.named_allowance
            };
            if let Path::Hop(hop) = trial.path
                && !trial.has_answered
                && !around.allowances.try_spend(now, hop, allowance)
            {
                continue;
            }
            let probe = Control::Probe { token: trial.token, sent_at: now.micros() };
            around.actions.push(Action::Send(trial.path, probe));
        }
    }
}

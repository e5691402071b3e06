//! ggrs as a lockstep engine: the game runs a tick only once every input for it has come.
//!
//! Its desync detection stays off, as by default, which spares it work and bytes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ggrs::{
    GgrsEvent, GgrsRequest, Message, NonBlockingSocket, P2PSession, PlayerType, PredictDefault,
    SessionBuilder, SessionState,
};

use super::game::{Digest, Order};
use super::{Engine, Mailbox};
use crate::figures::Case;

/// A timer may ring this late without the tick counting as late.
const TIMER_SLACK: Duration = Duration::from_micros(10);

#[derive(Clone, Copy)]
pub enum Mode {
    /// A prediction window that is never used. This needs only the one-way lag as its delay.
    Confirmed,
    /// ggrs's own lockstep mode, with no window. It needs a delay of a whole round trip.
    Lockstep,
}

/// An input must be `Copy`. Orders beyond these wait for the next tick.
type Orders = [Option<Order>; 4];

struct Types;

impl ggrs::Config for Types {
    type Input = Orders;
    type InputPredictor = PredictDefault;
    type State = ();
    type Address = usize;
}

/// Encodes as ggrs's own UDP socket does.
impl NonBlockingSocket<usize> for Mailbox {
    fn send_to(&mut self, message: &Message, to: &usize) {
        self.open().outgoing.put(*to, &bincode1::serialize(message).expect("a message encodes"));
    }

    fn receive_all_messages(&mut self) -> Vec<(usize, Message)> {
        let (mut trays, mut messages) = (self.open(), Vec::new());
        while let Some((from, bytes)) = trays.incoming.take() {
            messages.push((from, bincode1::deserialize(bytes).expect("nothing is corrupted here")));
        }
        messages
    }
}

pub struct Ggrs {
    session: P2PSession<Types>,
    mailbox: Mailbox,
    orders: VecDeque<Order>,
    tick: Duration,
    /// Time lost beyond this is not made up, which is also what brings the peers' clocks into step.
    slack: Duration,
    due: Instant,
    has_dropped_somebody: bool,
}

impl Ggrs {
    pub fn new(case: &Case, mode: Mode, delay: usize, mailbox: Mailbox) -> Self {
        let window = match mode {
            // It keeps two windows of old inputs to decode against, which must cover two delays.
            // A wider window plays the same match, and spends its time searching them.
            Mode::Confirmed => delay + 2,
            Mode::Lockstep => 0,
        };
        let build = || {
            let mut builder = SessionBuilder::new()
                .with_num_players(case.players)?
                .with_fps(case.tick_rate as usize)?
                .with_max_prediction_window(window)
                .with_input_delay(delay)
                .with_disconnect_timeout(Duration::from_secs(60));
            for slot in 0..case.players {
                let is_own = slot == mailbox.slot;
                let kind = if is_own { PlayerType::Local } else { PlayerType::Remote(slot) };
                builder = builder.add_player(kind, slot)?;
            }
            builder.start_p2p_session(mailbox.clone())
        };
        Self {
            session: build().expect("the set-up is valid"),
            mailbox,
            orders: VecDeque::new(),
            tick: case.tick(),
            slack: case.frame().unwrap_or(TIMER_SLACK),
            due: Instant::now(),
            has_dropped_somebody: false,
        }
    }

    pub fn has_dropped_somebody(&self) -> bool {
        self.has_dropped_somebody
    }

    /// The first frame is what sends the first input. With any delay, its own inputs are blank.
    fn can_run(&self, now: Instant) -> bool {
        let frame = self.session.current_frame();
        now >= self.due
            && self.session.current_state() == SessionState::Running
            && (frame == 0 || self.session.confirmed_frame() >= frame)
    }

    fn try_tick(&mut self, now: Instant, game: &mut Digest) -> bool {
        let input: Orders = std::array::from_fn(|_| self.orders.pop_front());
        self.session.add_local_input(self.mailbox.slot, input).expect("the slot is our own");
        let before = game.tick;
        for request in self.session.advance_frame().expect("the session is running") {
            match request {
                GgrsRequest::SaveGameState { cell, frame } => cell.save(frame, None, None),
                GgrsRequest::LoadGameState { .. } => unreachable!("nothing was mispredicted"),
                GgrsRequest::AdvanceFrame { inputs } => {
                    game.run(inputs.iter().enumerate().flat_map(|(seat, (orders, _))| {
                        orders.iter().flatten().map(move |order| (seat, order))
                    }))
                }
            }
        }
        self.has_dropped_somebody |=
            self.session.events().any(|event| matches!(event, GgrsEvent::Disconnected { .. }));
        if game.tick > before {
            self.due = self.due.max(now - self.slack) + self.tick;
        }
        game.tick > before
    }
}

impl Engine for Ggrs {
    fn submit(&mut self, order: Order) {
        self.orders.push_back(order);
    }

    fn wake(&mut self, game: &mut Digest) {
        let now = Instant::now();
        // Running a tick polls as well, and it is not to pay for that twice.
        if !self.can_run(now) {
            self.session.poll_remote_clients();
        }
        while self.can_run(now) && self.try_tick(now, game) {}
        self.mailbox.open().timer = Some(if self.due > now { self.due - now } else { self.tick });
    }
}

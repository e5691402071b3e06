//! A duel with rollback: ggrs runs the game, over quickmarch's lobby, punching and encryption.
//!
//! With no arguments, two bots play each other on loopback. To meet through servers, run
//! `rollback host|join CODE ROOM_SERVER STUN_SERVER [TURN_SERVER USER PASSWORD]`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use ggrs::{
    DesyncDetection, GgrsEvent, GgrsRequest, P2PSession, PredictRepeatLast, SessionBuilder,
    SessionState,
};
use quickmarch::ggrs::Socket;
use quickmarch::{Config, Event, GameError, PeerId, Session};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const LAST_FRAME: i32 = 180;

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Buttons {
    walk: i8,
    punch: bool,
}

#[derive(Clone, Hash)]
struct Fighter {
    place: i32,
    hits: u32,
    recovers_at: i32,
}

#[derive(Clone, Hash)]
struct Duel {
    frame: i32,
    fighters: [Fighter; 2],
}

impl Duel {
    const REACH: i32 = 30;

    fn new(seed: u64) -> Self {
        let gap = 40 + (seed % 40) as i32;
        Self {
            frame: 0,
            fighters: [-gap, gap].map(|place| Fighter { place, hits: 0, recovers_at: 0 }),
        }
    }

    /// Once the duel is over its state stands still, so it does not matter where each peer stops.
    fn step(&mut self, buttons: impl Iterator<Item = Buttons>) {
        if self.frame == LAST_FRAME {
            return;
        }
        self.frame += 1;
        let in_reach = (self.fighters[0].place - self.fighters[1].place).abs() <= Self::REACH;
        for (fighter, Buttons { walk, punch }) in self.fighters.iter_mut().zip(buttons) {
            fighter.place += 3 * i32::from(walk.signum());
            if punch && self.frame >= fighter.recovers_at {
                fighter.hits += u32::from(in_reach);
                fighter.recovers_at = self.frame + 12;
            }
        }
    }

    /// A bot that darts in and out.
    fn buttons_of(&self, player: usize) -> Buttons {
        let gap = self.fighters[1 - player].place - self.fighters[player].place;
        let retreats = self.frame / (7 + 4 * player as i32) % 3 == 2;
        let walk = gap.signum() as i8 * if retreats { -1 } else { 1 };
        Buttons { walk, punch: gap.abs() <= Self::REACH }
    }

    /// Good between copies of one build, which is all that this example needs.
    fn checksum(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

impl ggrs::Config for Duel {
    type Input = Buttons;
    type InputPredictor = PredictRepeatLast;
    type State = Duel;
    type Address = PeerId;
}

/// Runs a frame, and returns whether it began with a rollback.
fn run_frame(rollback: &mut P2PSession<Duel>, duel: &mut Duel) -> Result<bool, GameError> {
    for player in rollback.local_player_handles() {
        rollback.add_local_input(player, duel.buttons_of(player))?;
    }
    let mut has_rolled_back = false;
    for request in rollback.advance_frame()? {
        match request {
            GgrsRequest::SaveGameState { cell, frame } => {
                cell.save(frame, Some(duel.clone()), Some(duel.checksum().into()))
            }
            GgrsRequest::LoadGameState { cell, .. } => {
                (*duel, has_rolled_back) = (cell.load().ok_or("no state was saved")?, true)
            }
            GgrsRequest::AdvanceFrame { inputs } => duel.step(inputs.iter().map(|input| input.0)),
        }
    }
    Ok(has_rolled_back)
}

/// Plays one duel, and returns the checksum of its end.
fn play(mut session: Session<()>) -> Result<u64, GameError> {
    let setup = session.wait_for_match()?;
    let socket = Socket::new(session, &setup)?;
    let mut builder = SessionBuilder::<Duel>::new()
        .with_desync_detection_mode(DesyncDetection::On { interval: 10 });
    for (handle, player) in socket.players().into_iter().enumerate() {
        builder = builder.add_player(player, handle)?;
    }
    let mut rollback = builder.start_p2p_session(socket.clone())?;

    let (mut duel, mut rollbacks, mut is_settled) = (Duel::new(setup.seed()), 0, false);
    let (mut next_frame, mut route) = (Instant::now(), "none");
    while !socket.events().any(|event| matches!(event, Event::Finished(_) | Event::Ended(_))) {
        next_frame += FRAME;
        std::thread::sleep(next_frame.saturating_duration_since(Instant::now())); // draw here
        rollback.poll_remote_clients();
        for event in rollback.events() {
            match event {
                GgrsEvent::WaitRecommendation { skip_frames } => next_frame += FRAME * skip_frames,
                GgrsEvent::DesyncDetected { frame, .. } => Err(format!("desync at {frame}"))?,
                GgrsEvent::Disconnected { .. } if !is_settled => Err("the other player is gone")?,
                _ => {}
            }
        }
        if !is_settled && rollback.current_state() == SessionState::Running {
            // The frame that follows the last input's arrival mends the last wrong guess.
            is_settled = rollback.confirmed_frame() >= LAST_FRAME && duel.frame == LAST_FRAME;
            rollbacks += u32::from(run_frame(&mut rollback, &mut duel)?);
            if is_settled {
                let links = socket.with_session(|session| session.stats().links);
                route = links.first().map_or(route, |link| link.route.name());
                socket.finish()?;
            }
        }
    }
    drop(rollback);
    socket.into_session().ok_or("the socket is still in use")?.close();
    is_settled.then_some(()).ok_or("the session ended before the duel")?;

    let (checksum, hits) = (duel.checksum(), duel.fighters.map(|fighter| fighter.hits));
    println!(
        r#"{{"checksum": "{checksum:016x}", "hits": {hits:?}, "rollbacks": {rollbacks}, "route": "{route}"}}"#
    );
    Ok(checksum)
}

fn config() -> Config {
    Config::new("duel", "1.0").tick_rate(10)
}

fn play_both_on_loopback() -> Result<(), GameError> {
    let host = quickmarch::host("127.0.0.1:0", config())?;
    let address = host.local_address().ok_or("the host has no address")?;
    let guest = quickmarch::join(&address.to_string(), config())?;
    let guest = std::thread::spawn(|| play(guest));
    assert_eq!(play(host)?, guest.join().expect("the guest panicked")?);
    Ok(())
}

fn main() -> Result<(), GameError> {
    const USAGE: &str =
        "rollback [host|join CODE ROOM_SERVER STUN_SERVER [TURN_SERVER USER PASSWORD]]";
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [role, code, rooms, stun, turn @ ..] = &args[..] else {
        return if args.is_empty() { play_both_on_loopback() } else { Err(USAGE.into()) };
    };
    let config = config().room_server(rooms).stun_server(stun);
    let config = match turn {
        [] => config,
        [server, user, password] => config.turn_server(server, user, password),
        _ => return Err(USAGE.into()),
    };
    let session = match role.as_str() {
        "host" => {
            let session = quickmarch::host(":0", config.room_code(code.parse()?))?;
            eprintln!("room code {code}");
            session
        }
        "join" => quickmarch::join(code, config)?,
        _ => return Err(USAGE.into()),
    };
    play(session).map(drop)
}

#[test]
fn both_peers_agree() -> Result<(), GameError> {
    play_both_on_loopback()
}

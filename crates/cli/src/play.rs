//! `demo`, `host`, `join` and `quick-match`: bots play skirmish on real sockets.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use quickmarch::listing::{self, ListError, QuickMatch};
use quickmarch::sim::{Log, Pilot, Report, Tap};
use quickmarch::{
    Config, Diagnosis, Event, JoinError, LobbyChange, Payload, Recording, Session, SessionError,
};
use skirmish::{BotMatch, Order};

use crate::files::Files;
use crate::lan::Herald;
use crate::live::{Screen, View};
use crate::output::Output;
use crate::{Refusal, args, result, resume, ticket};

/// How often the screen is refreshed when nothing else happens.
const IDLE_FRAME: Duration = Duration::from_millis(100);
const SEARCH_FRAME: Duration = Duration::from_millis(10);

/// Set by Ctrl-C, or by a request to terminate.
static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub const GAME: &str = "skirmish";

pub fn skirmish() -> Config {
    Config::new(GAME, env!("CARGO_PKG_VERSION"))
}

/// The match's length travels as its settings, so that every peer stops on the same tick.
fn hosting(length: Duration, rules: &args::Rules) -> Result<Config, Refusal> {
    Ok(rules.apply(skirmish()).match_settings(Payload::new(&length)?))
}

/// Makes an interrupt a leave, which stalls nobody and completes the replay. A second one exits at once.
fn leave_on_interrupt() -> Result<(), Refusal> {
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, Arc::clone(&IS_INTERRUPTED))?;
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED))?;
    }
    Ok(())
}

pub fn demo(args: &args::Demo, output: Output) -> Result<Report, Refusal> {
    leave_on_interrupt()?;
    let [host_tap, guest_tap] = [1, 2].map(|seed| Tap::new(args.lag.net, seed));
    let host =
        host_tap.host("127.0.0.1:0", hosting(args.seconds, &args.rules)?.player_name("Host"))?;
    let address = address_of(&host);
    let guest = guest_tap.join(&address, None, skirmish().player_name("Guest"))?;
    output.say(&format!(
        "Two bots play skirmish for {:?}, at {address} and {} over UDP.",
        args.seconds,
        address_of(&guest)
    ));

    let screen = Screen::new(output.term(), 2);
    let guest_is_done = AtomicBool::new(false);
    let [host_log, guest_log] = std::thread::scope(|scope| {
        let host = scope.spawn(|| {
            fly(host, &host_tap, View::new(&screen, 0), Extras::default(), || {
                guest_is_done.load(Ordering::Relaxed)
            })
        });
        let guest_log = fly(guest, &guest_tap, View::new(&screen, 1), Extras::default(), || false);
        guest_is_done.store(true, Ordering::Relaxed);
        [host.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), guest_log]
    });
    Ok(Report::new(&[host_log?, guest_log?]))
}

pub fn host(args: &args::Host, output: Output) -> Result<Report, Refusal> {
    args.player.files.check_names(&[("--resume", args.resume.as_deref())])?;
    let save =
        args.resume.as_deref().map(|path| resume::read(path, args.resume_tick)).transpose()?;
    args.ticket.as_deref().map(ticket::check).transpose()?;
    let extras = Extras::open(&args.player, &args.player.files, args.ticket.as_deref())?;
    let tap = Tap::new(args.player.lag.net, std::process::id().into());
    let config = args
        .player
        .apply(hosting(args.seconds, &args.rules)?)?
        .seats(args.players)
        .referee(args.dedicated)
        .star(args.star)
        .spectators(args.spectators)
        .spectator_delay(args.spectator_delay.unwrap_or_default());
    let config = args.room.clone().into_iter().fold(config, Config::room_code);
    let config = if args.public { config.public(Payload::default()) } else { config };
    let session =
        tap.host(&args.listen, save.clone().into_iter().fold(config.clone(), Config::resume))?;
    if let Some(save) = save {
        session.change_lobby(LobbyChange::MatchSettings(Payload::new(&args.seconds)?))?;
        output.say(&format!("going on from tick {}", save.tick()));
    }
    let herald =
        args.lan.then(|| Herald::new(&session, args.player.password.is_some())).transpose()?;
    output.say(&format!("listening on {}", address_of(&session)));
    if args.public && matches!(listing::rooms(&config), Err(ListError::NotOffered)) {
        output.say("a list of matches is not offered by this room server, so the room is private");
    }
    fly_alone(session, &tap, output, Extras { herald, ..extras })
}

pub fn join(args: &args::Join, output: Output) -> Result<Report, Refusal> {
    args.ticket.as_deref().map(ticket::check).transpose()?;
    let extras = Extras::open(&args.player, &args.player.files, args.ticket.as_deref())?;
    let tap = Tap::new(args.player.lag.net, std::process::id().into());
    let config = args.player.apply(skirmish())?.spectate(args.spectate);
    let config = args.host_key.into_iter().fold(config, Config::host_key);
    fly_alone(tap.join(&args.host, args.listen.as_deref(), config)?, &tap, output, extras)
}

pub fn quick_match(args: &args::QuickMatch, output: Output) -> Result<Report, Refusal> {
    args.ticket.as_deref().map(ticket::check).transpose()?;
    let extras = Extras::open(&args.player, &args.player.files, args.ticket.as_deref())?;
    let tap = Tap::new(args.player.lag.net, std::process::id().into());
    let config = args.player.apply(hosting(args.seconds, &args.rules)?)?.seats(args.players);
    let mut search = QuickMatch::new(&args.listen, config)?.with_tap(tap.clone());
    let mut was_hosting = false;
    while !IS_INTERRUPTED.load(Ordering::Relaxed) {
        if let Some(session) = search.poll() {
            return fly_alone(session?, &tap, output, extras);
        }
        if search.is_hosting() && !std::mem::replace(&mut was_hosting, true) {
            output.say("no open match was found; hosting one");
        }
        std::thread::sleep(SEARCH_FRAME);
    }
    Err("the search was interrupted".into())
}

pub fn rejoin(args: &args::Rejoin, output: Output) -> Result<Report, Refusal> {
    let (ticket, files) = (ticket::read(&args.ticket)?, args.player.files.beside_the_old());
    // Under their given names, so that a clash is refused and not renamed.
    args.player.files.check_names(&[("the ticket", Some(&args.ticket))])?;
    let extras = Extras::open(&args.player, &files, Some(&args.ticket))?;
    if let Some(path) = files.record.as_ref().filter(|_| files.record != args.player.files.record) {
        output
            .say(&format!("The earlier replay is kept, and the rest goes into {}", path.display()));
    }
    let tap = Tap::new(args.player.lag.net, std::process::id().into());
    let session = tap.rejoin(&ticket, args.listen.as_deref(), args.player.apply(skirmish())?)?;
    fly_alone(session, &tap, output, extras)
}

/// What a peer keeps up to date as it plays.
#[derive(Default)]
struct Extras<'a> {
    herald: Option<Herald>,
    ticket: Option<&'a Path>,
    result: Option<&'a Path>,
    files: Option<&'a Files>,
    recording: Option<Recording>,
}

impl<'a> Extras<'a> {
    fn open(
        player: &'a args::Player,
        files: &'a Files,
        ticket: Option<&'a Path>,
    ) -> Result<Self, Refusal> {
        leave_on_interrupt()?;
        let (identity, result) = (player.identity.as_deref(), player.result.as_deref());
        result.map(result::check).transpose()?;
        let recording =
            files.open(&[("--ticket", ticket), ("--identity", identity), ("--result", result)])?;
        Ok(Self { herald: None, ticket, result, files: Some(files), recording })
    }
}

fn address_of(session: &Session<Order>) -> String {
    session.local_address().map(|address| address.to_string()).unwrap_or_default()
}

fn fly_alone(
    session: Session<Order>,
    tap: &Tap,
    output: Output,
    extras: Extras,
) -> Result<Report, Refusal> {
    let screen = Screen::new(output.term(), 1);
    Ok(Report::new(&[fly(session, tap, View::new(&screen, 0), extras, || false)?]))
}

/// Plays one match to its end. The lobby is given up once it is `hopeless`. An error is a host's
/// name that is unknown, which counts as bad input.
fn fly(
    session: Session<Order>,
    tap: &Tap,
    mut view: View,
    Extras { mut herald, ticket, result, mut files, recording }: Extras,
    hopeless: impl Fn() -> bool,
) -> Result<Log, JoinError> {
    let (mut pilot, opened) =
        (Pilot::new(session, BotMatch::default(), None, tap.meter()), Instant::now());
    let (mut bad_address, mut signed) = (None, None);
    recording.into_iter().for_each(|recording| pilot.record(recording));
    while !pilot.is_done() {
        if IS_INTERRUPTED.load(Ordering::Relaxed) {
            pilot.session().leave();
        }
        view.refresh(&pilot);
        herald.iter_mut().for_each(|herald| herald.refresh(pilot.session()));
        pilot.session().wait(IDLE_FRAME);
        pilot.poll(opened.elapsed(), |event| match (event, ticket) {
            (Event::Ticket(new), Some(path)) => {
                if let Err(error) = new.write(path) {
                    view.say(&format!("cannot store the ticket in {}: {error}", path.display()));
                }
            }
            (Event::Diagnosed(Diagnosis { report: Some(report), .. }), _) => {
                view.on_event(event);
                files
                    .take()
                    .and_then(|files| files.store(Some(report)))
                    .inspect(|line| view.say(line));
            }
            (Event::Ended(SessionError::Join(error @ JoinError::Lookup { .. })), _) => {
                bad_address = Some(error.clone());
            }
            (Event::Signed(new), _) => signed = Some(new.clone()),
            _ => view.on_event(event),
        });
        let reason = view
            .fatal
            .take()
            .or_else(|| hopeless().then(|| "the other peer could not join".into()));
        if let Some(reason) = reason.filter(|_| pilot.game().is_none()) {
            pilot.give_up(reason);
        }
    }
    files.and_then(|files| files.store(None)).inspect(|line| view.say(line));
    let (session, log) = pilot.into_parts();
    result.inspect(|path| view.say(&result::store(signed, &session, path)));
    session.close();
    bad_address.map_or(Ok(log), Err)
}

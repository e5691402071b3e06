//! `sim`: a whole match in virtual time.

use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use quickmarch::Config;
use quickmarch::sim::{CommandTrace, InputError, Noise, Plot, Profile, Report, Scenario};
use skirmish::BotMatch;

use crate::Refusal;
use crate::args::{GameChoice, Sim};
use crate::files::{about, check_target};
use crate::output::Output;

/// Hours of any recording fit. It keeps a wrong path, such as a device, from filling memory.
const LARGEST_TRACE_BYTES: u64 = 64 * 1024 * 1024;

pub const GAME: &str = "simulation";

pub fn run(args: Sim, output: Output) -> Result<Report, Refusal> {
    let recording = args.files.open(&[("--plot", args.plot.as_deref())])?;
    args.plot.iter().try_for_each(|path| check_target(path, is_a_plot))?;
    let trace: Option<CommandTrace> = args.commands.as_deref().map(read).transpose()?;
    let recorded = trace.as_ref().map(CommandTrace::players);
    let players = args.players.or(recorded).unwrap_or(
        args.nat.len().saturating_sub(args.spectators.saturating_add(args.dedicated.into())).max(2),
    );
    if let Some(recorded) = recorded.filter(|&recorded| recorded > players) {
        output.say(&format!(
            "The trace has {recorded} players; only the first {players} are played."
        ));
    }

    let config = if args.game == GameChoice::Skirmish {
        crate::play::skirmish()
    } else {
        Config::new(GAME, "1")
    };
    let config = args.upload_limit.into_iter().fold(config, Config::upload_limit);
    let uplinks_of_all =
        args.uplink_kbit.iter().filter(|(slot, _)| slot.is_none()).map(|&(_, speed)| speed);
    let mut scenario = Scenario::new()
        .players(players)
        .spectators(args.spectators)
        .referee(args.dedicated)
        .net(uplinks_of_all.fold(args.net, Profile::with_uplink))
        .seed(args.seed)
        .length(args.seconds)
        .config(args.rules.apply(config).star(args.star).silence_timeout(args.silence_timeout));
    scenario = args.resumed_after.into_iter().fold(scenario, Scenario::resumed_after);
    scenario = args.fps.into_iter().fold(scenario, Scenario::fps);
    scenario = args.fault.into_iter().fold(scenario, Scenario::fault);
    for (slot, routers) in args.nat.iter().enumerate() {
        scenario = routers.0.iter().fold(scenario, |scenario, &nat| scenario.nat(slot, nat));
    }
    for &(slot, speed) in &args.uplink_kbit {
        scenario = slot.into_iter().fold(scenario, |scenario, slot| scenario.uplink(slot, speed));
    }
    for (slot, path) in &args.link {
        scenario = scenario.link(*slot, read(path)?);
    }

    scenario = recording.into_iter().fold(scenario, |scenario, it| scenario.record_with(0, it));
    let report = match args.game {
        GameChoice::Skirmish if trace.is_some() || args.state_bytes > 0 => {
            return Err("--commands and --state-bytes do not go with --game skirmish".into());
        }
        GameChoice::Skirmish => {
            scenario.run(args.army.into_iter().fold(BotMatch::default(), BotMatch::with_army))?
        }
        GameChoice::Noise if args.army.is_some() => {
            return Err("--army goes only with --game skirmish".into());
        }
        GameChoice::Noise => {
            let noise = Noise::default().with_state_bytes(args.state_bytes as usize);
            scenario.run(trace.into_iter().fold(noise, Noise::with_trace))?
        }
    };
    let examined = report
        .peers
        .iter()
        .flat_map(|peer| &peer.diagnoses)
        .filter(|diagnosis| diagnosis.report.is_some());
    let first = examined
        .min_by_key(|diagnosis| diagnosis.tick)
        .and_then(|diagnosis| diagnosis.report.as_ref());
    args.files.store(first).inspect(|line| output.say(line));
    if let Some(path) = &args.plot {
        let plot = Plot::new("Command delay")
            .dots("each command", &report.latencies_ms)
            .steps("two turns", &report.delay_ms);
        // Another process may have taken the name meanwhile.
        check_target(path, is_a_plot)?;
        std::fs::write(path, plot.to_string()).map_err(|error| about(path, error))?;
    }
    Ok(report)
}

const PLOT_START: &[u8] = br#"<svg class="quickmarch-plot""#;

fn is_a_plot(file: std::fs::File) -> Result<(), Refusal> {
    let mut start = Vec::new();
    file.take(PLOT_START.len() as u64).read_to_end(&mut start)?;
    if start == PLOT_START {
        Ok(())
    } else {
        Err("this is not a plot, and will not be overwritten".into())
    }
}

fn read<T: FromStr<Err = InputError>>(path: &Path) -> Result<T, Refusal> {
    let parse = || -> Result<T, Refusal> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(LARGEST_TRACE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > LARGEST_TRACE_BYTES {
            return Err(format!("it is larger than {} MiB", LARGEST_TRACE_BYTES >> 20).into());
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.parse()?)
    };
    parse().map_err(|problem| about(path, problem))
}

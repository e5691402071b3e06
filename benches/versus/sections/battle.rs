//! Eight bots of skirmish, with small armies and with large ones.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use quickmarch::MatchSetup;
use quickmarch::sim::Workload;
use quickmarch::skirmish::{BotMatch, Order, World};

use crate::figures::{Case, mean};
use crate::options::Options;
use crate::rig::clock::cpu_of;
use crate::{Outcome, table};

const PLAYERS: usize = 8;
const LENGTH: Duration = Duration::from_secs(40);

/// The bots, and a count of the units that they leave standing.
#[derive(Clone)]
struct Census {
    bots: BotMatch,
    at_first: Rc<Cell<usize>>,
    fewest: Rc<Cell<usize>>,
}

impl Workload for Census {
    type Game = World;

    fn build(&mut self, setup: &MatchSetup) -> World {
        let world = self.bots.build(setup);
        self.at_first.set(world.units().len());
        world
    }

    fn play(&mut self, world: &World, at: Duration, orders: &mut Vec<Order>) -> Option<Duration> {
        self.fewest.update(|fewest| fewest.min(world.units().len()));
        self.bots.play(world, at, orders)
    }
}

pub fn section(options: &Options) -> Outcome {
    println!(
        "{PLAYERS} bots on broadband for {LENGTH:?}, at 60 ticks a second. The share of a core"
    );
    println!(
        "is one peer's, and has its rules, its bot, the engine and the network model in it.\n"
    );
    let case = Case { length: LENGTH, ..Case::new("broadband", PLAYERS) };
    let mut rows = Vec::new();
    for army in [10, 400] {
        let (at_first, fewest) = (Rc::default(), Rc::new(Cell::new(usize::MAX)));
        let census = Census { bots: BotMatch::default().with_army(army), at_first, fewest };
        let mut reports = Vec::new();
        let cpu = cpu_of(|| {
            reports
                .extend(options.seeds.clone().map(|seed| case.scenario(seed).run(census.clone())))
        });
        let reports = reports.into_iter().collect::<Result<Vec<_>, _>>()?;
        if !reports.iter().all(|report| report.is_success()) {
            return Err(format!("a match with armies of {army} failed").into());
        }
        let played = (LENGTH * (PLAYERS * reports.len()) as u32).as_secs_f64();
        let orders: u64 = reports.iter().map(|report| report.commands.issued).sum();
        rows.push(vec![
            census.at_first.get().to_string(),
            census.fewest.get().to_string(),
            format!("{:.2}", orders as f64 / played),
            format!("{:.1}", mean(reports.iter().map(|it| it.upload_bytes_per_s as f64)) / 1000.0),
            format!("{:.0}", mean(reports.iter().map(|it| it.latency_ms.mean))),
            format!("{:.1}", 100.0 * cpu.as_secs_f64() / played),
        ]);
    }
    let header =
        ["units at first", "fewest", "orders/s a bot", "upload kB/s", "latency ms", "of a core, %"];
    table::print(&header, &rows);
    Ok(())
}

//! Eight bots of skirmish, with small armies and with large ones.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use quickmarch::MatchSetup;
use quickmarch::sim::Workload;
use skirmish::{BotMatch, Order, World};

use crate::figures::Case;
use crate::options::Options;
use crate::rig::clock::thread_cpu;
use crate::{Outcome, table};

const PLAYERS: usize = 8;
const LENGTH: Duration = Duration::from_secs(40);
const LARGE: usize = 1500;

/// The units that stand as a second of the match begins, and the processor time used by then.
struct Count {
    units: usize,
    cpu: Duration,
}

/// The bots, and a count for each second.
#[derive(Clone)]
struct Census {
    bots: BotMatch,
    counts: Rc<RefCell<Vec<Count>>>,
}

impl Workload for Census {
    type Game = World;

    fn build(&mut self, setup: &MatchSetup) -> World {
        self.bots.build(setup)
    }

    fn play(&mut self, world: &World, at: Duration, orders: &mut Vec<Order>) -> Option<Duration> {
        let mut counts = self.counts.borrow_mut();
        if at.as_secs() >= counts.len() as u64 {
            counts.push(Count { units: world.units().len(), cpu: thread_cpu() });
        }
        self.bots.play(world, at, orders)
    }
}

pub fn section(options: &Options) -> Outcome {
    println!("{PLAYERS} bots on broadband for {LENGTH:?} at 60 ticks a second; the first seed.");
    println!("The share of a core is one peer's in the dearest second of the match.");
    println!("It has the rules, the bot, the engine and the network model in it.\n");
    let case = Case { length: LENGTH, ..Case::new("broadband", PLAYERS) };
    let mut rows = Vec::new();
    for army in [10, 400] {
        let census = Census { bots: BotMatch::default().with_army(army), counts: Rc::default() };
        let report = case.scenario(*options.seeds.start()).run(census.clone())?;
        if !report.is_success() {
            return Err(format!("the match with armies of {army} failed").into());
        }
        let counts = census.counts.borrow();
        let dearest = counts.windows(2).map(|pair| pair[1].cpu - pair[0].cpu).max();
        let played = LENGTH.as_secs_f64() * PLAYERS as f64;
        rows.push(vec![
            counts[0].units.to_string(),
            counts[counts.len() - 1].units.to_string(),
            counts.iter().filter(|count| count.units >= LARGE).count().to_string(),
            format!("{:.2}", report.commands.issued as f64 / played),
            format!("{:.1}", report.upload_bytes_per_s as f64 / 1000.0),
            format!("{:.1}", 100.0 * dearest.unwrap_or_default().as_secs_f64() / PLAYERS as f64),
        ]);
    }
    let large = format!("seconds with {LARGE} or more");
    let header =
        ["units at first", "at last", &large, "orders/s a bot", "upload kB/s", "of a core, %"];
    table::print(&header, &rows);
    Ok(())
}

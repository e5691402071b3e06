use super::*;
use crate::lockstep::View;
use crate::net::fake::FakeNet;
use crate::time::millis;
use crate::verify::{MatchResult, ResultTracker};

/// Three players run 60 ticks of a game whose state is one byte. The last has `error` added from tick 20 on,
/// until it restores a state. Returns the monitors and the repairs that each was told of.
fn play(mut error: u8) -> ([DesyncMonitor; 3], Vec<Repair>) {
    let (log, mut net, mut repairs) = (TickLog::default(), FakeNet::new(0, &[0, 1, 2]), Vec::new());
    let mut monitors = [0, 1, 2].map(PeerId).map(|own_id| {
        let (first, recovery, timeout) = (TickNumber(0), Recovery::Repair, millis(10_000));
        let config = MonitorConfig {
            own_id,
            first,
            tick_rate: 10,
            check_every: 1,
            recovery,
            referee: None,
            trusts_host: false,
            memory: 0,
            silence_timeout: timeout,
            repair_timeout: timeout,
        };
        DesyncMonitor::new(config, net.linked().without(own_id), SeatSet::default())
    });
    for (step, own) in (0..70).flat_map(|step| (0..3).map(move |own| (step, own))) {
        net.now = Moment::default() + millis(100) * step;
        let (monitor, mut live) = (&mut monitors[own], (step <= 60).then_some(TickNumber(step)));
        while let Some(task) = monitor.begin_task(&log).or_else(|| live.take().map(Task::Rerun)) {
            let state_of =
                |tick: TickNumber| tick.0 as u8 + if own == 2 && tick.0 >= 20 { error } else { 0 };
            match task {
                Task::Rerun(number) => {
                    let (input, checksum) = (
                        RawTick { number, ..RawTick::default() },
                        Checksum(state_of(number).into()),
                    );
                    monitor.on_tick(
                        net.now,
                        &input,
                        Some(checksum),
                        number.0 == 60,
                        &mut Arc::default(),
                    );
                }
                Task::Snapshot => monitor.on_snapshot(Some((
                    &Arc::new(vec![state_of(monitor.verifier.ran())]),
                    monitor.checksum(),
                ))),
                Task::Diff(job) => monitor.publish(DiffSummary::none(job.split), None),
                Task::Restore(state) => {
                    monitor.on_restored(net.now, &state, Checksum(state[0].into())).unwrap();
                    error = 0;
                }
            }
        }
        monitor.poll(PeerId(0), Some(2), &log, &net);
        let from = PeerId(own as u8);
        while let Some(output) = monitors[own].poll_output() {
            match output {
                Output::Send(to, message) => to
                    .iter()
                    .for_each(|to| monitors[usize::from(to.0)].on_message(from, message.clone())),
                Output::AskForState(to, request) => {
                    monitors[usize::from(to.0)].on_state_request(from, request)
                }
                Output::SendState(to, state, lead_up) => {
                    let repair = monitors[usize::from(to.0)].repair().unwrap();
                    repair.on_state_begun(from, state.tick());
                    repair.on_state(from, state, lead_up);
                }
                Output::Repaired(repair) => repairs.push(repair),
                _ => {}
            }
        }
    }
    (monitors, repairs)
}

#[test]
fn the_minority_is_repaired_with_a_later_state_if_no_earlier_one_is_held_and_all_end_agreed() {
    for (error, repaired) in [(0, vec![]), (100, vec![(PeerId(2), TickNumber(20)); 3])] {
        let (monitors, repairs) = play(error);
        assert_eq!(
            repairs.iter().map(|repair| (repair.peer, repair.since)).collect::<Vec<_>>(),
            repaired
        );
        for monitor in &monitors {
            let mut tracker = ResultTracker::default();
            assert_eq!(tracker.proposal(monitor), None);
            assert!(tracker.follow(Moment::default(), monitor));
            let (end, view) =
                (tracker.proposal(monitor).unwrap(), View::of_first_incarnations(&[0, 1, 2]));
            assert_eq!((end.tick, end.checksum), (TickNumber(60), Checksum(60)));
            assert_eq!(tracker.on_decided(end, &view).end.result, MatchResult::Agreed);
            let fork = view.fork(PeerSet::only(PeerId(1)), PeerSet::EMPTY);
            assert_eq!(tracker.on_decided(end, &fork).end.result, MatchResult::Unconfirmed);
        }
    }
}

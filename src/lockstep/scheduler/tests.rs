use super::*;
use crate::ids::SeatId;
use crate::lockstep::WaitReason;
use crate::net::fake::FakeNet;

/// Two players at 10 ticks a second, of whom the second hears nothing during the `cut` steps. Returns the
/// first, and the step and the tick on which the second ran the first's one command.
fn play(cut: std::ops::Range<u32>) -> (Scheduler, Vec<(u32, TickNumber)>) {
    let mut peers = [0, 1].map(|own| {
        let (rate, turns) = (10.try_into().unwrap(), TurnPolicy::Fixed(Delay::MIN));
        let config = SchedulerConfig {
            own_id: PeerId(own),
            match_number: MatchNumber(1),
            rate,
            turns,
            slowest: Speed::MIN,
            tolerance: Tolerance::ENDLESS,
            hang_timeout: Duration::MAX,
        };
        let (view, seats) =
            (View::of_first_incarnations(&[0, 1]), vec![Some(PeerId(0)), Some(PeerId(1))]);
        let mut scheduler =
            Scheduler::new(Moment::default(), config, &view, ReplicatedState::new(seats));
        let mut net = FakeNet::new(own, &[1 - own]);
        scheduler.start(Moment::default(), Delay::MIN, &mut net);
        (scheduler, net)
    });
    let (mut ran, mut tick) = (Vec::new(), RawTick::default());
    for (step, own) in (0..20).flat_map(|step| [(step, 0), (step, 1)]) {
        let [(scheduler, net), (_, other)] = peers.get_disjoint_mut([own, 1 - own]).unwrap();
        net.now = Moment::default() + millis(100) * step;
        for packet in other.inputs.drain(..).filter(|_| own == 0 || !cut.contains(&step)) {
            scheduler.on_packet(net.now, PeerId(1 - own as u8), &packet, Some(net.now)).unwrap();
        }
        scheduler.poll(net);
        if scheduler.begin_tick(net.now, &mut tick, &mut Vec::new()).is_some() {
            ran.extend(tick.commands.iter().filter(|_| own == 1).map(|_| (step, tick.number)));
            scheduler.end_tick(net.now, &[]);
        }
        if (step, own) == (4, 0) {
            scheduler.submit(SeatId(0), vec![1], net).unwrap();
        }
    }
    let [(first, _), _] = peers;
    (first, ran)
}

#[test]
fn a_command_runs_once_two_turns_on_and_lost_packets_only_make_that_later() {
    assert_eq!(play(0..0).1, [(6, TickNumber(6))]);
    assert_eq!(play(5..9).1, [(9, TickNumber(6))]);
}

#[test]
fn a_stall_names_the_player_whose_stream_falls_short() {
    let (first, ran) = play(3..20);
    let awaited = first.awaited(Moment::default() + millis(1900));
    assert_eq!((ran, awaited[0].peer, awaited[0].reason), (vec![], PeerId(1), WaitReason::Waiting));
}

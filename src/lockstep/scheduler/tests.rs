use super::*;
use crate::ids::SeatId;
use crate::lockstep::WaitReason;
use crate::lockstep::entry::{Action, Order, Request};
use crate::net::fake::FakeNet;

/// Two peers at 10 ticks a second, of whom the second hears nothing during the `cut` steps. The first does `act` on
/// the fifth step. Returns both, and the step and the tick on which the second ran each command.
fn play_in(
    view: View,
    cut: std::ops::Range<u32>,
    act: impl Fn(&mut Scheduler, &mut FakeNet),
) -> ([Scheduler; 2], Vec<(u32, TickNumber)>) {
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
        let seats = vec![Some(PeerId(0)), Some(PeerId(1))];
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
            act(scheduler, net);
        }
    }
    (peers.map(|(scheduler, _)| scheduler), ran)
}

fn submit(scheduler: &mut Scheduler, net: &mut FakeNet) {
    scheduler.submit(SeatId(0), vec![1], net).unwrap();
}

fn play(cut: std::ops::Range<u32>) -> (Scheduler, Vec<(u32, TickNumber)>) {
    let ([first, _], ran) = play_in(View::of_first_incarnations(&[0, 1]), cut, submit);
    (first, ran)
}

/// The first is the proxy of the second.
fn star() -> View {
    View::first(PeerId(0), Some(PeerId(0)), View::of_first_incarnations(&[0, 1]).members())
        .into_star()
}

#[test]
fn a_proxy_that_invents_a_command_is_found_out_by_its_owner() {
    let invented = Action::Order(Order::Command { seat: SeatId(1), bytes: vec![9] });
    let ([_, mut owner], _) = play_in(star(), 0..0, |proxy, net| {
        proxy.on_forward(PeerId(1), vec![(0, invented.clone())], net).unwrap()
    });
    assert!(matches!(owner.poll_trouble(), Some(Trouble::FalseProxy(PeerId(0)))));
}

#[test]
fn a_flood_of_forwarded_requests_holds_up_no_command_of_the_proxy() {
    let (_, ran) = play_in(star(), 0..0, |proxy, net| {
        let flood = vec![(1, Action::Request(Request::Save)); 100_000];
        proxy.on_forward(PeerId(1), flood, net).unwrap();
        submit(proxy, net);
    });
    assert!(matches!(ran[..], [(_, TickNumber(..=8))]), "{ran:?}");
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

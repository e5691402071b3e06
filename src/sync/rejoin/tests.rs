use super::*;
use crate::lobby::tests::{Peer, join};
use crate::net::StrangerId;
use crate::session::Config;

/// The host of a running match of two, and a new process with the other player's ticket.
fn restarted() -> [(Peer, Rejoin); 2] {
    let [host, mut old] = join(Config::new("game", "1")).unwrap().map(|mut peer| {
        let mut rejoin = Rejoin::new(millis(60_000));
        rejoin.on_started(Some(&peer.role.lobby().unwrap().view()), &mut peer.role, &peer.net);
        peer.net.sent.clear();
        (peer, rejoin)
    });
    let ticket = old.1.ticket(None, &old.0.role, &old.0.net).unwrap();
    let mut new = (Peer::new(1, Config::new("game", "1")), Rejoin::new(millis(60_000)));
    new.1.start_with(&ticket, &new.0.role, new.0.net.now);
    [host, new]
}

/// The new process calls, the host picks up, and its answer arrives.
fn ask([(host, hosts), (new, news)]: &mut [(Peer, Rejoin); 2]) {
    new.net.now += millis(200);
    news.poll(None, &new.role, &mut new.net);
    news.on_event(MeshEvent::HostAnswered(StrangerId(0)), &mut new.role, &mut new.net);
    let (_, request) = new.net.sent.pop_back().unwrap();
    hosts
        .on_message(
            StrangerId(1).into(),
            Topic::read(&request).unwrap().1,
            &mut host.role,
            &mut host.net,
        )
        .unwrap();
    let (_, answer) = host.net.sent.pop_back().unwrap();
    news.on_event(MeshEvent::Message(StrangerId(0).into(), answer), &mut new.role, &mut new.net);
}

fn drop_the_old_process((host, rejoin): &mut (Peer, Rejoin), reason: DropReason) {
    let view = host.role.lobby().unwrap().view().next(PeerSet::only(PeerId(1)), None);
    let change = ViewChange { dropped: vec![(PeerId(1), reason)], ..ViewChange::to(view) };
    rejoin.on_view(&change, &mut host.role, &mut host.net);
}

#[test]
fn a_ticket_has_the_old_process_dropped_and_leads_to_a_view_once_the_player_has_caught_up() {
    let mut peers = restarted();
    ask(&mut peers);
    assert!(matches!(peers[0].1.poll_output(), Some(Output::Restarted(PeerId(1)))));
    assert!(peers[1].0.role.lobby().is_none());
    drop_the_old_process(&mut peers[0], DropReason::Restarted);
    ask(&mut peers);
    let [(host, hosts), (new, news)] = &mut peers;
    news.begin_catch_up(&new.role, new.net.now);
    for (caught_up_to, messages) in [(None, 0), (Some(TickNumber(70)), 1)] {
        news.poll(
            Some(FeedProgress { snapshot_bytes: 0, capacity: None, caught_up_to }),
            &new.role,
            &mut new.net,
        );
        assert_eq!(new.net.sent.len(), messages);
    }
    hosts
        .on_message(
            PeerId(1).into(),
            Topic::read(&new.net.sent[0].1).unwrap().1,
            &mut host.role,
            &mut host.net,
        )
        .unwrap();
    let Some(Output::Admit(applicant, TickNumber(70))) = hosts.poll_output() else {
        panic!("no applicant")
    };
    assert_eq!(Some(applicant.member), new.role.lobby().unwrap().voters().last());
    announce_admission(PeerId(1), &host.role.lobby().unwrap().view(), &mut host.net);
    let (_, admitted) = host.net.sent.pop_back().unwrap();
    news.on_message(
        PeerId(0).into(),
        Topic::read(&admitted).unwrap().1,
        &mut new.role,
        &mut new.net,
    )
    .unwrap();
    assert!(
        matches!(news.poll_output(), Some(Output::Vote(view)) if view.contains(applicant.member))
    );
}

#[test]
fn a_player_who_was_kicked_is_told_so() {
    let mut peers = restarted();
    drop_the_old_process(&mut peers[0], DropReason::Kicked);
    ask(&mut peers);
    let barred = JoinError::Barred { reason: DropReason::Kicked };
    assert!(matches!(peers[1].1.poll_output(), Some(Output::NotFound(error)) if error == barred));
}

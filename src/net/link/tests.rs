//! Two ends of a link on a lossy wire, in virtual time.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::*;

const START: Moment = Moment::from_micros(0);

fn pair() -> [Link; 2] {
    let rng = &mut ChaCha20Rng::seed_from_u64(0);
    let mut ends = [Role::Caller, Role::Answerer]
        .map(|role| Handshake::new(role, &KeyPair::generate(rng), b"test", rng));
    for turn in 0..3 {
        let mut message = Vec::new();
        ends[turn % 2].write(&[], &mut message);
        ends[1 - turn % 2].read(&message).unwrap();
    }
    ends.map(|end| Link::new(START, end.finish(), millis(100)))
}

fn input(link: &mut Link, bytes: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    link.transmit_input(START, bytes, millis(16), &mut packet);
    packet
}

/// Runs both ends with 20 to 60 ms each way, and returns what the second received.
fn run(links: &mut [Link; 2], seconds: u64, loss_percent: u32, seed: u64) -> (Vec<Vec<u8>>, usize) {
    let mut rng = ChaCha20Rng::seed_from_u64(seed);
    let (mut wire, mut received, mut packets) = (BTreeMap::new(), Vec::new(), 0);
    for now in (0..seconds * 1000).map(|ms| START + millis(ms)) {
        for (from, link) in links.iter_mut().enumerate() {
            while link.transmit_at(START) <= now {
                let mut packet = Vec::new();
                link.transmit(now, START, &mut packet);
                assert!(packet.len() <= MAX_PACKET_BYTES);
                packets += 1;
                if !rng.random_ratio(loss_percent, 100) {
                    wire.insert(
                        (now + millis(rng.random_range(20..=60)), packets),
                        (1 - from, packet),
                    );
                }
            }
        }
        while let Some(arrival) = wire.first_entry().filter(|arrival| arrival.key().0 <= now) {
            let (to, packet) = arrival.remove();
            assert_eq!(links[to].receive(now, &packet, &mut Vec::new()), Ok(Body::None));
        }
        received.extend(std::iter::from_fn(|| links[1].next_message()).map(Bytes::into_vec));
    }
    (received, packets)
}

#[test]
fn messages_of_any_size_arrive_once_and_in_order_through_loss_and_reordering() {
    for (seed, lane) in [Lane::Prompt, Lane::Bulk].into_iter().cycle().take(8).enumerate() {
        let mut links = pair();
        links[1].allow_large_messages();
        let sizes = [0, 1, MAX_FRAGMENT_BYTES, MAX_FRAGMENT_BYTES + 1, 100_000, 3, 0, 5000];
        let messages = sizes.map(|size| (0..size).map(|i| (i % 251) as u8).collect::<Vec<_>>());
        messages.iter().for_each(|message| links[0].send(START, lane, message.clone()));
        assert_eq!(run(&mut links, 20, 20, seed as u64).0, messages);
        assert_eq!(links[0].backlog(lane), 0);
    }
}

#[test]
fn an_idle_link_measures_its_round_trip_with_a_few_packets_a_second() {
    let mut links = pair();
    let (_, packets) = run(&mut links, 30, 0, 1);
    assert!(packets <= 4 * 31, "{packets} packets");
    assert!(links[0].timing().round_trip().abs_diff(millis(80)) < millis(15));
}

#[test]
fn a_replayed_packet_is_rejected_and_a_late_one_is_not() {
    let [mut a, mut b] = pair();
    let (first, second, plain) = (input(&mut a, b"1"), input(&mut a, b"2"), &mut Vec::new());
    assert!(b.receive(START, &second, plain).is_ok());
    assert_eq!(
        b.receive(START, &first, plain),
        Ok(Body::InputPacket { bytes: b"1", sent_at: None, is_plain: true })
    );
    assert_eq!(b.receive(START, &first, plain), Err(Rejected::Unauthentic));
}

#[test]
fn no_altered_shortened_or_reflected_packet_is_accepted() {
    let [mut a, mut b] = pair();
    let (packet, plain) = (input(&mut a, b"attack at dawn"), &mut Vec::new());
    assert!(!packet.windows(4).any(|bytes| bytes == b"dawn"));
    for at in 0..packet.len() {
        let mut altered = packet.clone();
        altered[at] ^= 1;
        assert_eq!(b.receive(START, &altered, plain), Err(Rejected::Unauthentic));
        assert_eq!(b.receive(START, &packet[..at], plain), Err(Rejected::Unauthentic));
    }
    assert_eq!(a.receive(START, &packet, plain), Err(Rejected::Unauthentic));
    assert!(b.receive(START, &packet, plain).is_ok());
}

#[test]
fn a_stranger_cannot_send_a_large_message() {
    let [mut a, mut b] = pair();
    a.send(START, Lane::Prompt, vec![0; MAX_STRANGER_MESSAGE_BYTES + 1]);
    let rejected = (0..10).find_map(|_| {
        let mut packet = Vec::new();
        a.transmit(START, START, &mut packet);
        b.receive(START, &packet, &mut Vec::new()).err()
    });
    assert_eq!(rejected, Some(Rejected::Nonsense));
}

#[test]
fn a_prompt_message_waits_for_the_next_input_but_not_for_ever() {
    let [mut a, mut b] = pair();
    input(&mut a, b"");
    a.send(START, Lane::Prompt, b"hello".to_vec());
    assert_eq!(a.transmit_at(START), START + millis(24));
    b.receive(START, &input(&mut a, b""), &mut Vec::new()).unwrap();
    assert_eq!(b.next_message().unwrap(), Bytes::from_slice(b"hello"));
}

#[test]
fn authentic_nonsense_is_told_apart_and_never_panics() {
    let mut rng = ChaCha20Rng::seed_from_u64(2);
    let [mut a, mut b] = pair();
    b.send(START, Lane::Prompt, vec![0; 3000]);
    let mut nonsense = 0;
    for step in 0..20_000 {
        let now = START + millis(step);
        let plain =
            (0..rng.random_range(0..24)).map(|_| rng.random::<u8>() >> rng.random_range(0..8));
        let mut packet = Vec::new();
        a.seal(plain.collect(), &mut packet);
        let rejected = b.receive(now, &packet, &mut Vec::new()).err();
        assert_ne!(rejected, Some(Rejected::Unauthentic));
        nonsense += u32::from(rejected.is_some());
        b.transmit(now, START, &mut Vec::new());
    }
    assert!(nonsense > 1000);
}

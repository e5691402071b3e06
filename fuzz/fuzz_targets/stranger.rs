//! Datagrams from a stranger, from a member's address and from the STUN and TURN server, and signals
//! in the room. With no keys, none of it may disturb the match.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quickmarch::Phase;
use quickmarch::sim::Servers;
use quickmarch_fuzz::Table;

// Each input is a length, a byte for its source and its victim, and its content.
fuzz_target!(|bytes: &[u8]| {
    let (mut table, mut rest) = (Table::gather(2, 2, Servers::Turn), bytes);
    let stranger = table.network.add_machine();
    table.start();
    while let [length, how, tail @ ..] = rest {
        let content;
        (content, rest) = tail.split_at(usize::from(*length).min(tail.len()));
        let [victim, other] =
            [how & 1, !how & 1].map(|index| table.peers[usize::from(index)].machine);
        let hex = || content.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        match (how >> 1) % 5 {
            0 => table.network.forge_datagram(victim, Some(stranger), content),
            1 => table.network.forge_datagram(victim, Some(other), content),
            2 => table.network.forge_datagram(victim, None, content),
            3 => table.network.forge_signal(victim, format!("quickmarch/1:{}", hex())),
            _ => table.network.forge_signal(victim, String::from_utf8_lossy(content).into()),
        }
    }
    table.run(700);
    for peer in &table.peers {
        let stats = peer.session.stats();
        assert!(
            peer.session.phase() == Phase::Playing && stats.tick.0 >= 7 && stats.links.len() == 1,
            "{stats:?}"
        );
    }
});

//! A member, who has the keys, sends whatever the fuzzer likes at each layer: as the host, a player
//! or a spectator, in the lobby and in play. Nobody may panic, spin or use much memory.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quickmarch::PeerId;
use quickmarch::sim::{Forgery, Servers};
use quickmarch_fuzz::Table;

const LAYERS: [Forgery; 4] =
    [Forgery::Packet, Forgery::InputPacket, Forgery::Message, Forgery::BulkMessage];

// The first byte sets the scene. Each forgery is a length, a byte for its layer, its victim and the
// pause after it, and its content.
fuzz_target!(|bytes: &[u8]| {
    let Some((&scene, mut rest)) = bytes.split_first() else { return };
    let mut table = Table::gather(2, 3, Servers::None);
    let rogue = table.peers[usize::from(scene % 3)].machine;
    if scene & 0x80 == 0 {
        table.start();
    } else if let Ok(file) = table.peers[0].session.share("map", vec![7; 40_000]) {
        table.run(5);
        table.peers[1].session.fetch(&file);
    }
    while let [length, how, tail @ ..] = rest {
        let content;
        (content, rest) = tail.split_at(usize::from(*length).min(tail.len()));
        table.network.forge(
            rogue,
            PeerId((how >> 2 & 3) % 3),
            LAYERS[usize::from(how & 3)],
            content,
        );
        table.run(u64::from(how >> 6) * 50);
    }
    table.peers.iter().for_each(|peer| _ = peer.session.submit(vec![None]));
    table.run(800);
});

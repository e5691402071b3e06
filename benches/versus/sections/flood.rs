//! A match on real sockets and the real clock, while the host's port is flooded.

#[path = "../../../tests/support/junk.rs"]
mod junk;

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use quickmarch::math::Rng;
use quickmarch::sim::{Log, Noise, Pilot, Report, Tap};
use quickmarch::{Config, Session};

use crate::figures::WARM_UP;
use crate::options::Options;
use crate::{Outcome, table};

const FLOOD: Duration = Duration::from_secs(10);

pub fn section(_: &Options) -> Outcome {
    println!("2 players on loopback, while the host is sent junk and handshakes for {FLOOD:?}.\n");
    let rows = [0, 20_000].into_iter().map(play).collect::<Outcome<Vec<_>>>()?;
    table::print(&["datagrams/s", "answers/s", "latency ms", "stall %", "speed", "agreed"], &rows);
    Ok(())
}

fn play(per_second: u32) -> Outcome<Vec<String>> {
    let (config, taps) = (Config::new("flood", "1"), [1, 2].map(|seed| Tap::new(None, seed)));
    let host = taps[0].host("127.0.0.1:0", config.clone())?;
    let port = host.local_address().and_then(|address| address.as_udp()).ok_or("no address")?;
    let guest = taps[1].join(&port.to_string(), None, config)?;
    let (logs, flooded) = std::thread::scope(|scope| {
        let peers = [(host, &taps[0]), (guest, &taps[1])];
        let peers = peers.map(|(session, tap)| scope.spawn(|| fly(session, tap)));
        std::thread::sleep(WARM_UP);
        let flooded = flood(port, per_second);
        (peers.map(|peer| peer.join().expect("a peer does not panic")), flooded)
    });
    let (report, (sent, answers)) = (Report::new(&logs), flooded?);
    Ok(vec![
        (sent / FLOOD.as_secs()).to_string(),
        (answers / FLOOD.as_secs()).to_string(),
        format!("{:.0}", report.latency_ms.mean),
        format!("{:.2}", report.stall * 100.0),
        format!("{:.3}", report.speed),
        report.agreed.to_string(),
    ])
}

fn fly(session: Session<Vec<u8>>, tap: &Tap) -> Log {
    let mut pilot = Pilot::new(session, Noise::default(), Some(WARM_UP + FLOOD), tap.meter());
    let began = Instant::now();
    while !pilot.is_done() {
        pilot.session().wait(Duration::from_millis(100));
        pilot.poll(began.elapsed(), |_| {});
    }
    pilot.into_parts().1
}

/// Returns how many datagrams were sent, and how many came back.
fn flood(port: SocketAddr, per_second: u32) -> std::io::Result<(u64, u64)> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_nonblocking(true)?;
    let (began, mut rng, mut sent, mut answers) = (Instant::now(), Rng::new(1), 0, 0);
    while began.elapsed() < FLOOD {
        std::thread::sleep(Duration::from_millis(1));
        let due = (began.elapsed().min(FLOOD) * per_second).as_secs();
        for _ in sent..due {
            socket.send_to(&junk::junk(&mut rng), port)?;
        }
        sent = due;
        answers += std::iter::from_fn(|| socket.recv(&mut [0; 128]).ok()).count() as u64;
    }
    Ok((sent, answers))
}

//! The command line.

use std::net::UdpSocket;
use std::path::Path;

use serde_json::Value;

use crate::process::{Process, run};

fn host(arguments: &str) -> (Process, String) {
    let mut host = Process::start(&format!("host --json --listen 127.0.0.1:0 {arguments}"));
    let address = host.read_after("listening on ");
    (host, address)
}

#[test]
#[cfg(unix)]
#[ignore = "it runs in real time"]
fn a_process_that_is_stopped_for_eight_seconds_trails_and_loses_no_command() {
    let (host, address) = host("--players 4 --seconds 14");
    let mut guests = [(); 3].map(|()| Process::start(&format!("join {address} --json")));
    guests[0].read_after(" tick ");
    std::thread::sleep(std::time::Duration::from_secs(2));
    guests[0].signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(8));
    guests[0].signal("CONT");
    let reports: Vec<_> =
        guests.into_iter().chain([host]).map(|peer| peer.finish().json()).collect();
    for report in &reports {
        let (peer, commands) = (&report["peers"][0], &report["commands"]);
        assert_eq!(
            (&peer["result"], &peer["checksum"]),
            (&"agreed".into(), &reports[3]["peers"][0]["checksum"])
        );
        assert!(
            commands["issued"] != 0 && commands["lost"] == 0 && commands["duplicated"] == 0,
            "{report}"
        );
        assert!(
            peer["events"].as_array().unwrap().iter().any(|event| event["kind"] == "trailing"),
            "{report}"
        );
        assert!(
            peer["events"].as_array().unwrap().iter().all(|event| event["kind"] != "dropped"),
            "{report}"
        );
    }
}

#[test]
fn two_processes_and_eight_finish_with_equal_checksums() {
    for players in [2, 8] {
        let (host, address) = host(&format!("--players {players} --seconds 2"));
        let guests: Vec<_> =
            (1..players).map(|_| Process::start(&format!("join {address} --json"))).collect();
        let outcomes: Vec<_> = [host].into_iter().chain(guests).map(Process::finish).collect();
        for outcome in &outcomes {
            let (report, first) = (outcome.json(), outcomes[0].json());
            assert_eq!(
                (outcome.status, &report["agreed"]),
                (0, &true.into()),
                "{}",
                outcome.stderr
            );
            assert_eq!(report["peers"][0]["tick"], 120);
            assert_eq!(
                report["peers"][0]["checksum"].as_str().unwrap(),
                first["peers"][0]["checksum"]
            );
            assert_eq!(report["peers"][0]["routes"].as_object().unwrap().len(), players - 1);
        }
    }
}

#[test]
fn the_demo_shows_both_peers_on_one_checksum_in_plain_lines() {
    let outcome = run("demo --seconds 2 --net wifi");
    let ends: Vec<_> =
        outcome.stdout.lines().filter_map(|line| line.split_once("tick 120  checksum ")).collect();
    assert!(outcome.status == 0 && ends.len() == 2 && ends[0].1 == ends[1].1, "{}", outcome.stdout);
    assert!(outcome.stdout.contains("ping") && !outcome.stdout.contains('\x1b'));
}

#[test]
fn sim_prints_the_same_bytes_in_every_process_and_fails_on_a_desync_that_stays() {
    let flags = "sim --json --players 3 --net awful --seconds 10 --game skirmish";
    let (first, second) = (run(flags), run(flags));
    assert_eq!((first.status, &first.stdout), (0, &second.stdout));
    for key in [
        "/commands/lost",
        "/latency_ms/p99",
        "/stall",
        "/speed",
        "/upload_bytes_per_s",
        "/largest_datagram",
        "/turn_ms/changes",
    ] {
        assert!(first.json().pointer(key).unwrap().is_number(), "{key}");
    }
    let desynced = run("sim --json --seconds 10 --fault desync:1@3 --on-desync stop");
    assert_eq!(desynced.json()["peers"][0]["events"][0]["kind"], "desync");
    assert_eq!(desynced.status, 1);
}

#[test]
fn each_mistake_gets_one_clear_line_and_its_exit_status() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let silent = taken.local_addr().unwrap();
    let (_host, guarded) = host("--password sesame");
    for (arguments, status, hint) in [
        ("sim --plyers 3".into(), 2, "--players"),
        ("sim --players 33".into(), 2, "from 1 to 32"),
        ("sim --net dsl".into(), 2, "broadband"),
        ("sim --seconds 0".into(), 2, "--seconds"),
        ("sim --tick-rate 0".into(), 2, "tick rate"),
        ("sim --fault kill:5@1".into(), 2, "no slot 5"),
        ("sim --commands no-such.csv".into(), 2, "no-such.csv"),
        ("join".into(), 2, "<ADDR"),
        ("rejoin Cargo.toml".into(), 2, "not a rejoin ticket"),
        (format!("join {silent} --ticket Cargo.toml"), 2, "will not be overwritten"),
        ("fuzz --seeds 5..1".into(), 2, "A..B"),
        ("join 127.0.0.1:99999".into(), 2, "port"),
        (format!("host --listen {silent}"), 2, "cannot listen"),
        (format!("join {guarded} --password open"), 1, "password"),
        (format!("join {silent}"), 1, "no host answered"),
    ] {
        let outcome = run(&arguments);
        assert_eq!(
            (outcome.status, outcome.stderr.lines().count()),
            (status, 1),
            "{arguments}: {}",
            outcome.stderr
        );
        assert!(outcome.stderr.contains(hint), "{arguments}: {}", outcome.stderr);
    }
    assert!(run("sim --json --net dsl").json()["error"].is_string());
}

/// A host and three guests, who are all playing.
fn four_in_play(folder: &Path, seconds: u32) -> (Vec<Process>, String) {
    let ticket = |slot: usize| format!("--ticket {}", folder.join(slot.to_string()).display());
    let (host, address) = host(&format!("--players 4 --seconds {seconds} {}", ticket(0)));
    let guests =
        (1..4).map(|slot| Process::start(&format!("join {address} --json {}", ticket(slot))));
    let mut all: Vec<_> = [host].into_iter().chain(guests).collect();
    all.iter_mut().for_each(|process| _ = process.read_after("  tick "));
    (all, address)
}

#[track_caller]
fn finish_alike(processes: Vec<Process>, tick: u32) -> Vec<Value> {
    let outcomes: Vec<_> = processes.into_iter().map(Process::finish).collect();
    let peers: Vec<_> = outcomes.iter().map(|outcome| outcome.json()["peers"][0].clone()).collect();
    for (outcome, peer) in outcomes.iter().zip(&peers) {
        assert_eq!(
            (outcome.status, &peer["tick"], &peer["checksum"]),
            (0, &tick.into(), &peers[0]["checksum"]),
            "{}",
            outcome.stderr
        );
    }
    peers
}

fn kinds(peer: &Value) -> Vec<&str> {
    peer["events"].as_array().unwrap().iter().map(|event| event["kind"].as_str().unwrap()).collect()
}

#[test]
fn three_players_finish_alike_when_the_host_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let (mut processes, _) = four_in_play(folder.path(), 4);
    drop(processes.remove(0));
    for peer in finish_alike(processes, 240) {
        assert!(
            ["trailing", "host_changed"].iter().all(|kind| kinds(&peer).contains(kind)),
            "{peer}"
        );
    }
}

#[test]
fn a_killed_player_restarts_from_its_ticket_and_a_late_spectator_finishes_with_them() {
    let folder = tempfile::tempdir().unwrap();
    let (mut processes, address) = four_in_play(folder.path(), 8);
    drop(processes.pop());
    processes.push(Process::start(&format!("rejoin --json {}", folder.path().join("3").display())));
    processes.push(Process::start(&format!("join {address} --json --spectate")));
    let peers = finish_alike(processes, 480);
    assert!(
        peers[..4].iter().all(|peer| kinds(peer).contains(&"rejoined"))
            && peers[4]["status"] == "spectating",
        "{peers:?}"
    );
}

#[test]
fn four_who_are_killed_at_once_go_on_from_one_replay_in_their_seats_and_all_sign_the_end() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    let gather = |flags: &str, order: [u8; 4], round: u8| {
        let own = |player| {
            let [key, replay, result] = [".key", &format!(".replay{round}"), ".result"]
                .map(|kind| file(&format!("{player}{kind}")));
            format!("--identity {key} --record {replay} --result {result}")
        };
        let (host, address) = host(&format!("{flags} {}", own(order[0])));
        let guests = order[1..]
            .iter()
            .map(|&player| Process::start(&format!("join {address} --json {}", own(player))));
        [host].into_iter().chain(guests).collect::<Vec<_>>()
    };
    let first = gather("--players 4", [0, 1, 2, 3], 1);
    let recorded = || run(&format!("replay info --json {}", file("2.replay1"))).json();
    while recorded()["tick"].as_u64() < Some(60) {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    drop(first);
    let cut = recorded();
    assert_eq!(cut["complete"], false);

    let second = gather(&format!("--seconds 2 --resume {}", file("2.replay1")), [2, 3, 1, 0], 2);
    let peers = finish_alike(second, cut["tick"].as_u64().unwrap() as u32 + 120);
    assert!(
        peers.iter().all(|peer| peer["result"] == "agreed") && peers[3]["slot"] == 0,
        "{peers:?}"
    );
    let verify = |replay| {
        run(&format!("result verify --json {} --replay {}", file("1.result"), file(replay)))
    };
    let (outcome, proven) = (verify("3.replay2"), verify("3.replay2").json());
    assert_eq!(
        (
            outcome.status,
            &proven["result"],
            &proven["checksum"],
            proven["signers"].as_array().unwrap().len()
        ),
        (0, &"agreed".into(), &peers[0]["checksum"], 4)
    );
    assert_eq!(
        (verify("2.replay1").status, run(&format!("result verify {}", file("1.key"))).status),
        (1, 2)
    );
}

#[test]
fn a_dedicated_host_plays_no_slot() {
    let (host, address) = host("--dedicated --players 2 --seconds 1");
    let guests = [(); 2].map(|()| Process::start(&format!("join {address} --json")));
    assert!(finish_alike([host].into_iter().chain(guests).collect(), 60)[0]["slot"].is_null());
}

#[test]
fn fuzz_reports_its_runs_and_faults() {
    let outcome = run("fuzz --seeds 0..20 --json");
    let report = outcome.json();
    assert_eq!(
        (outcome.status, &report["runs"], report["failures"].as_array().unwrap().len()),
        (0, &20.into(), 0)
    );
    assert!(report["faults"]["kill"].as_u64().unwrap() > 0);
}

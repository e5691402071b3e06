//! Replays and desync reports on the command line.

use std::fs;
use std::time::Duration;

use crate::process::{Process, run};

#[test]
fn real_peers_record_replays_that_verify_and_a_full_disk_ends_only_the_recording() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("match").display().to_string();
    let mut host =
        Process::start(&format!("host --json --listen 127.0.0.1:0 --seconds 2 --record {path}"));
    let full = if cfg!(target_os = "linux") { "--record /dev/full" } else { "" };
    let guest = run(&format!("join {} --json {full}", host.read_after("listening on ")));
    let host = host.finish();
    assert_eq!((host.status, guest.status), (0, 0));
    assert!(full.is_empty() || guest.json()["peers"][0]["events"][0]["kind"] == "recording_failed");

    for action in ["info", "verify"] {
        let outcome = run(&format!("replay {action} {path} --json"));
        assert_eq!(
            (outcome.status, &outcome.json()["tick"], &outcome.json()["complete"]),
            (0, &120.into(), &true.into())
        );
        assert_eq!(outcome.json()["checksum"], host.json()["peers"][0]["checksum"]);
    }
    let mut bytes = fs::read(&path).unwrap();
    bytes.truncate(bytes.len() - 30);
    fs::write(&path, &bytes).unwrap();
    let cut = run(&format!("replay verify {path}"));
    assert!(cut.status == 0 && cut.stdout.contains("incomplete") && cut.stderr.is_empty());
    bytes[200] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let damaged = run(&format!("replay verify {path}"));
    assert!(damaged.status == 2 && damaged.stderr.contains("damaged"));
}

#[test]
fn a_simulated_desync_is_repaired_and_leaves_a_report_that_reads_without_the_game() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report").display().to_string();
    let sim = run(&format!(
        "sim --json --players 3 --seconds 6 --game skirmish --fault desync:2@3 --desync-report {path}"
    ));
    let events = &sim.json()["peers"][1]["events"];
    assert_eq!(
        (sim.status, &events[0]["slots"], &events[1]["kind"]),
        (0, &serde_json::json!([2]), &"resynced".into())
    );
    let report = run(&format!("desync {path} --json")).json();
    assert_eq!((&report["tick"], &report["paths"]), (&events[0]["tick"], &events[0]["paths"]));
    assert!(run(&format!("desync {path}")).stdout.contains("players[0].resource"));
    assert!(run(&format!("desync {path} --state majority")).stdout.contains("units:"));
}

#[test]
fn a_file_of_another_kind_is_neither_read_nor_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("thesis").display().to_string();
    fs::write(&path, "Chapter one").unwrap();
    for command in [
        "replay info",
        "replay verify",
        "desync",
        "sim --record",
        "sim --desync-report",
        "host --listen 127.0.0.1:0 --record",
    ] {
        let outcome = run(&format!("{command} {path}"));
        assert!(
            outcome.status == 2 && outcome.stderr.contains("thesis: this is not a "),
            "{}",
            outcome.stderr
        );
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), "Chapter one");
}

#[test]
fn no_command_replaces_a_replay_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] =
        ["match", "other"].map(|name| folder.path().join(name).display().to_string());
    assert_eq!(run(&format!("sim --seconds 1 --record {path}")).status, 0);
    let replay = fs::read(&path).unwrap();
    for command in [
        format!("sim --seconds 2 --record {path}"),
        format!("sim --seconds 2 --plot {path}"),
        format!("sim --seconds 2 --desync-report {path} --overwrite"),
        format!("demo --seconds 2 --record {path}"),
        format!("host --listen 127.0.0.1:0 --record {path}"),
        format!("host --listen 127.0.0.1:0 --ticket {path}"),
        format!("sim --seconds 2 --record {other} --plot {other}"),
    ] {
        let outcome = run(&command);
        assert_eq!(outcome.status, 2, "{command}: {}", outcome.stderr);
        assert!(fs::read(&path).unwrap() == replay && !fs::exists(&other).unwrap(), "{command}");
    }
    assert_eq!(run(&format!("sim --seconds 2 --record {path} --overwrite")).status, 0);
    assert_eq!(run(&format!("replay verify {path} --json")).json()["tick"], 120);
}

#[test]
fn a_second_process_cannot_record_into_the_same_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("match").display().to_string();
    let mut host = Process::start(&format!("host --json --listen 127.0.0.1:0 --record {path}"));
    let guest =
        run(&format!("join {} --record {path} --overwrite", host.read_after("listening on ")));
    assert!(guest.status == 2 && guest.stderr.contains("another process"), "{}", guest.stderr);
}

fn wait_until_recorded(path: &str) {
    while run(&format!("replay info {path} --json")).json()["tick"].as_u64() < Some(30) {
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn a_rejoin_with_the_same_flags_keeps_the_first_part_of_the_replay() {
    let folder = tempfile::tempdir().unwrap();
    let [ticket, first, second] = ["ticket", "match.replay", "match.2.replay"]
        .map(|name| folder.path().join(name).display().to_string());
    let mut host = Process::start("host --json --listen 127.0.0.1:0 --seconds 6");
    let address = host.read_after("listening on ");
    let guest = Process::start(&format!("join {address} --ticket {ticket} --record {first}"));
    wait_until_recorded(&first);
    drop(guest);
    let before = fs::read(&first).unwrap();
    let back = run(&format!("rejoin {ticket} --record {first} --overwrite"));
    assert_eq!((back.status, host.finish().status), (0, 0), "{}", back.stderr);
    assert!(fs::read(&first).unwrap() == before);
    assert_eq!(run(&format!("replay verify {second} --json")).json()["tick"], 360);
}

#[test]
#[cfg(unix)]
fn an_interrupt_is_a_leave_that_completes_the_replay_and_can_be_taken_back() {
    let folder = tempfile::tempdir().unwrap();
    let [path, ticket] =
        ["match", "ticket"].map(|name| folder.path().join(name).display().to_string());
    let mut host = Process::start("host --json --listen 127.0.0.1:0 --seconds 6");
    let address = host.read_after("listening on ");
    let guest = Process::start(&format!("join {address} --record {path} --ticket {ticket}"));
    wait_until_recorded(&path);
    guest.signal("INT");
    guest.finish();
    let back = run(&format!("rejoin {ticket}"));
    let report = host.finish().json();
    assert_eq!(
        (back.status, &report["agreed"], &report["peers"][0]["events"][0]["reason"]),
        (0, &true.into(), &"left".into())
    );
    assert_eq!(run(&format!("replay verify {path} --json")).json()["complete"], true);
}

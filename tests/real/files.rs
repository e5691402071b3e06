//! Replays and desync reports on the command line.

use std::fs;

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

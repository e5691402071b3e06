//! The `battle` binary.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

fn battle(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_battle"));
    command.args(arguments);
    command
}

#[test]
fn with_no_arguments_two_peers_agree() {
    let output = battle(&[]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let [_, ours, theirs, verdict] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
    assert_eq!((ours, verdict), (theirs, "both peers agree"));
}

#[test]
fn two_processes_print_the_same_result() {
    let mut host = battle(&["host", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut from_host = BufReader::new(host.stdout.take().unwrap());
    let (mut greeting, mut result) = (String::new(), String::new());
    from_host.read_line(&mut greeting).unwrap();
    let address = greeting.trim().strip_prefix("hosting at ").unwrap();

    let guest = battle(&["join", address]).output().unwrap();
    if !guest.status.success() {
        // It would wait for another guest for ever.
        host.kill().unwrap();
    }
    from_host.read_to_string(&mut result).unwrap();
    assert!(host.wait().unwrap().success() && guest.status.success(), "{guest:?}");
    assert!(result.contains("checksum"), "{result}");
    assert_eq!(result, String::from_utf8(guest.stdout).unwrap());
}

#[test]
fn a_missing_address_prints_the_usage() {
    let output = battle(&["join"]).output().unwrap();
    assert!(!output.status.success() && output.stderr.starts_with(b"usage: "), "{output:?}");
}

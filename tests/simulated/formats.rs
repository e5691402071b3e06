//! The stored files of each format version, which every release must open, and files that are bad.

use std::io::Cursor;

use quickmarch::sim::Workload;
use quickmarch::{
    Authority, Checksum, DesyncReport, FileError, MatchResult, PeerId, Replay, Save, SeatId,
    SignedResult, TickNumber,
};
use skirmish::BotMatch;

use crate::table::Recorder;

const REPLAY_2: &[u8] = include_bytes!("../fixtures/v2.replay");
const SAVE_2: &[u8] = include_bytes!("../fixtures/v2.save");
const REPLAY: &[u8] = include_bytes!("../fixtures/v1.replay");
const SAVE: &[u8] = include_bytes!("../fixtures/v1.save");
const REPORT: &[u8] = include_bytes!("../fixtures/v1.desync");

#[test]
fn the_skirmish_replay_of_version_1_verifies() {
    let mut replay = Replay::open(Cursor::new(REPLAY)).unwrap();
    let mut world = BotMatch::default().build(replay.header().setup());
    replay.verify(&mut world, drop).unwrap();
    assert_eq!(
        (replay.tick(), Checksum::of(&world).unwrap()),
        (Some(TickNumber(4000)), Checksum(0x3ab3_4ff8_6ddf_2545))
    );
    assert!(replay.is_complete() && replay.repairs()[0].since == TickNumber(202));
}

#[test]
fn the_skirmish_replay_of_version_2_verifies() {
    let mut replay = Replay::open(Cursor::new(REPLAY_2)).unwrap();
    let mut world = BotMatch::default().build(replay.header().setup());
    replay.verify(&mut world, drop).unwrap();
    assert_eq!(
        (replay.tick(), Checksum::of(&world).unwrap()),
        (Some(TickNumber(400)), Checksum(0x8459_9ae7_16c2_fad9))
    );
    assert!(replay.is_complete() && replay.repairs().len() == 1);
}

#[test]
fn the_save_of_each_version_opens() {
    for file in [SAVE, SAVE_2] {
        let save = Save::read(file).unwrap();
        let lobby = save.setup().lobby();
        assert_eq!(
            (save.game(), save.snapshot().game_version(), save.setup().tick_rate()),
            ("test", "1.0", 20)
        );
        assert_eq!(
            (lobby.members()[2].name(), lobby.settings().decode()),
            ("Cat", Ok("Arabia".to_owned()))
        );
        assert_eq!(save.snapshot().decode::<Recorder>().unwrap().sum, 947_656_708);
    }
}

#[test]
fn the_result_of_version_1_verifies_and_does_not_with_any_byte_altered_or_cut_off() {
    let file = include_bytes!("../fixtures/v1.result");
    let proven = SignedResult::verify(file, &[]).unwrap();
    assert_eq!(
        (proven.result, &proven.game[..], proven.tick),
        (MatchResult::Agreed, "skirmish", TickNumber(120))
    );
    assert!(proven.participants.iter().all(|it| it.has_signed && it.identity.is_some()));
    for index in 0..file.len() {
        assert!(SignedResult::verify(&file[..index], &[]).is_err(), "cut at {index}");
        for flip in 1..=u8::MAX {
            let mut altered = *file;
            altered[index] ^= flip;
            assert!(SignedResult::verify(&altered, &[]).is_err(), "byte {index}");
        }
    }
}

#[test]
fn the_desync_report_of_version_2_opens() {
    let report = DesyncReport::read(&include_bytes!("../fixtures/v2.desync")[..]).unwrap();
    assert_eq!(
        (report.diagnose(10).minority, report.name_of(PeerId(70))),
        (vec![PeerId(70)], Some("Slot 69"))
    );
}

#[test]
fn the_desync_report_of_version_1_opens() {
    let report = DesyncReport::read(REPORT).unwrap();
    let found = report.diagnose(10);
    assert_eq!(
        found.to_string(),
        "tick 202: peer 0 differs from the other 3: players[0].resource is 41 there, 40 on the others"
    );
    assert_eq!(
        (found.authority, report.game(), report.name_of(PeerId(3))),
        (Authority::Majority, "skirmish", Some("Slot 3"))
    );
    assert!(report.inputs().iter().any(
        |input| input.seat == Some(SeatId(1)) && input.text.starts_with("AttackMove {units: [")
    ));
    let [ours, theirs] = [report.minority_state().to_string(), report.majority_state().to_string()];
    assert!(
        ours.lines().count() > 100
            && ours.lines().zip(theirs.lines()).filter(|(a, b)| a != b).count() == 1
    );
}

type Reader = fn(&[u8]) -> Result<(), FileError>;

const FORMATS: [(&[u8], Reader); 3] = [
    (REPLAY, |bytes| Replay::open(Cursor::new(bytes)).map(drop)),
    (SAVE, |bytes| Save::read(bytes).map(drop)),
    (REPORT, |bytes| DesyncReport::read(bytes).map(drop)),
];

#[test]
fn a_foreign_or_newer_file_is_named_as_such() {
    for (number, (file, read)) in FORMATS.into_iter().enumerate() {
        for foreign in [FORMATS[(number + 1) % 3].0, b"\x89PNG\r\n", b"x"] {
            assert!(read(foreign).unwrap_err().to_string().starts_with("this is not a "));
        }
        let newer = [&file[..4], &[3, 0], &file[6..]].concat();
        assert!(matches!(read(&newer), Err(FileError::Newer { version: 3, .. })));
    }
}

#[test]
#[ignore = "a long match"]
fn a_save_or_a_report_that_is_cut_or_altered_is_refused() {
    for (file, read) in [FORMATS[1], (SAVE_2, FORMATS[1].1), FORMATS[2]] {
        for at in 6..file.len() {
            let mut altered = file.to_vec();
            altered[at] ^= 1;
            assert!(matches!(
                (read(&file[..at]), read(&altered)),
                (Err(FileError::Incomplete), Err(FileError::Damaged { .. }))
            ));
        }
    }
}

/// A frame as the manual describes it.
fn frame(kind: u8, length: u32, body: &[u8]) -> Vec<u8> {
    let hash = twox_hash::XxHash3_64::oneshot;
    let fields = [&[kind][..], &length.to_le_bytes(), &hash(body).to_le_bytes()].concat();
    [&fields, &hash(&fields).to_le_bytes()[..4], body].concat()
}

/// All of a file before its first frame of this kind.
fn before(kind: u8, file: &[u8]) -> &[u8] {
    let mut at = 6;
    while file[at] != kind {
        at += 17 + u32::from_le_bytes(file[at + 1..at + 5].try_into().unwrap()) as usize;
    }
    &file[..at]
}

#[test]
fn a_state_that_would_inflate_past_the_limit_or_past_belief_is_refused_unread() {
    for ((file, read), state) in FORMATS.into_iter().zip([3, 2, 2]) {
        let claiming = |size: u32| {
            read(
                &[before(state, file), &frame(state, 8, &[size.to_le_bytes(), [0; 4]].concat())]
                    .concat(),
            )
        };
        assert!(matches!(claiming(u32::MAX), Err(FileError::TooLarge { .. })));
        assert!(matches!(claiming(500_000_000), Err(FileError::Damaged { .. })));
        assert!(matches!(
            read(&[before(state, file), &frame(state, u32::MAX, &[])].concat()),
            Err(FileError::TooLarge { .. })
        ));
    }
}

#[test]
fn a_save_replaces_the_old_file_whole_or_not_at_all() {
    let (folder, save) = (tempfile::tempdir().unwrap(), Save::read(SAVE).unwrap());
    let (path, taken) = (folder.path().join("slot 1"), folder.path().join("a folder"));
    std::fs::write(&path, "old").unwrap();
    std::fs::hard_link(&path, folder.path().join("old")).unwrap();
    std::fs::create_dir(&taken).unwrap();
    assert!(save.write(&path).is_ok() && save.write(&taken).is_err());
    // The old file's bytes were never touched, and no draft is left.
    assert_eq!(
        (std::fs::read(&path).unwrap(), std::fs::read(folder.path().join("old")).unwrap()),
        (save.to_bytes(), b"old".to_vec())
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[test]
#[cfg(unix)]
fn a_save_goes_through_a_link_and_replaces_nothing_but_a_plain_file() {
    let (folder, save) = (tempfile::tempdir().unwrap(), Save::read(SAVE).unwrap());
    let [target, link, socket] = ["target", "link", "socket"].map(|name| folder.path().join(name));
    std::fs::write(&target, "old").unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    assert!(
        save.write(&link).is_ok()
            && link.is_symlink()
            && std::fs::read(&target).unwrap() == save.to_bytes()
    );
    assert!(save.write(&socket).is_err() && !socket.is_file());
}

#[test]
#[cfg(unix)]
fn a_ticket_is_written_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, bytes) = (tempfile::tempdir().unwrap(), include_bytes!("../fixtures/v1.ticket"));
    let path = folder.path().join("ticket");
    quickmarch::Ticket::from_bytes(bytes).unwrap().write(&path).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
}

//! Holds the source to the order of layers in the manual.

use std::path::Path;

/// The names in the first column of the manual's table, from the top row down.
fn layers() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let cells = rows.map_while(|row| row.split('|').nth(1));
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(|name| name.split(['/', '.']).next().unwrap()).collect()
}

/// All code at or under `path`, without its comments, strings and unit tests.
fn code(path: &Path) -> String {
    if ["model", "tests.rs", "fake.rs"].iter().any(|only_for_tests| path.ends_with(only_for_tests))
    {
        return String::new();
    }
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text
        .lines()
        .take_while(|&line| line != "mod tests {")
        .map(|line| line.split("//").next().unwrap());
    lines.flat_map(|line| line.split('"').step_by(2).chain(["\n"])).collect()
}

#[test]
fn imports_point_down_and_the_protocol_touches_no_clock_socket_or_hash_map() {
    let layers = layers();
    let rank = |name: &str| layers.iter().position(|&layer| layer == name);
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name == "lib" {
            continue;
        }
        let (own, code) = (rank(name).unwrap_or_else(|| panic!("{name} has no row")), code(&path));
        for after in code.split("crate::").skip(1) {
            let used = after.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(rank(used).is_none_or(|rank| rank >= own), "{name} imports {used}");
        }
        if (rank("session")..rank("codec")).contains(&Some(own)) {
            for banned in
                ["Instant", "SystemTime", "UdpSocket", "thread::sleep", "HashMap", "HashSet"]
            {
                assert!(!code.contains(banned), "{name} uses {banned}");
            }
        }
    }
}

//! The header in the repository is the one that the source gives.

use std::path::Path;

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut bytes = Vec::new();
    builder
        .with_header(include_str!("../preamble.h").trim_end())
        .generate()
        .unwrap()
        .write(&mut bytes);
    let generated = String::from_utf8(bytes)
        .unwrap()
        .replace("const char* ", "const char *")
        .replace("QM_NONE -1", "QM_NONE (-1)");

    let path = root.join("include/quickmarch.h");
    if std::env::var_os("WRITE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    let is_same = std::fs::read_to_string(path).unwrap().lines().eq(generated.lines());
    assert!(is_same, "run `WRITE_HEADER=1 cargo test --package quickmarch-c`");
}

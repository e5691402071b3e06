//! `bindgen WASM FOLDER` does what `wasm-bindgen --target web` does, with a far shorter build.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [wasm, folder] = &arguments[..] else { return Err("usage: bindgen WASM FOLDER".into()) };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(wasm).web(true)?.out_name("skirmish").omit_default_module_path(false);
    Ok(bindgen.generate(folder)?)
}

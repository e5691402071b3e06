//! Names the shared library, so that a program looks it up and does not keep the path that it was linked by.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libquickmarch_c.so"),
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libquickmarch_c.dylib")
        }
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}

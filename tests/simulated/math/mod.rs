//! Fixed-point maths, whose exact results are part of the stable API.

mod angle;
mod rng;
mod vec2;

/// One number that pins many results.
fn digest(results: &impl serde::Serialize) -> u64 {
    let bytes = bincode::serde::encode_to_vec(results, bincode::config::standard()).unwrap();
    twox_hash::XxHash3_64::oneshot(&bytes)
}

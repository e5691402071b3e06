//! The module's side of `play.mjs`.

#[link(wasm_import_module = "runner")]
unsafe extern "C" {
    /// Copies the replay to `to`, which must have room for the length that `run` was given.
    fn read(to: *mut u8);
    /// These two only read the module's memory, and check the bounds.
    safe fn print(text: *const u8, length: usize);
    safe fn complain(text: *const u8, length: usize);
}

/// Plays the runner's replay of `length` bytes, and returns the exit code.
#[unsafe(no_mangle)]
extern "C" fn run(length: usize) -> u32 {
    let fail = |text: String| complain(text.as_ptr(), text.len());
    // Otherwise a panic is a trap with no message.
    std::panic::set_hook(Box::new(move |panic| fail(panic.to_string())));

    let mut file = vec![0; length];
    // SAFETY: `file` has room for `length` bytes.
    unsafe { read(file.as_mut_ptr()) };
    let played = crate::play(&file).map(|line| print(line.as_ptr(), line.len()));
    played.map_err(|error| fail(error.to_string())).is_err().into()
}

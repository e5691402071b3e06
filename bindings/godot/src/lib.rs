//! The Godot add-on. It only carries calls and values between scripts and the library.
//!
//! The documentation of every class becomes the editor's help, so it speaks GDScript.

mod encoding;
mod game;
mod lobby;
mod math;
mod node;
mod replay;
mod sync_test;
mod tick;
mod values;

use godot::prelude::*;

struct Extension;

// SAFETY: the library's threads never call Godot, and every call of Godot is through its safe interface.
#[gdextension]
unsafe impl ExtensionLibrary for Extension {}

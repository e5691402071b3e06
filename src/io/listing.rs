//! Public rooms.

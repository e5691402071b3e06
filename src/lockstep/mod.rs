//! The scheduler: which commands run on which tick, and when that tick runs.
//!
//! Each player owns an append-only **stream** of entries and a **frontier**, its promise that
//! nothing more will come through some tick. A tick runs when it has fallen due and every
//! frontier has reached it. Our own frontier moves when a tick falls due, whether or not the tick
//! can run, so players cannot deadlock on each other. Timing decides only how smooth the game is:
//! agreement rests on the streams alone.
//!
//! Call [`Scheduler::poll`] after any input and at [`Scheduler::deadline`]. Run a tick between
//! [`Scheduler::begin_tick`] and [`Scheduler::end_tick`].

mod beat;
mod books;
mod broadcast;
mod entry;
mod ledger;
mod metronome;
mod need;
mod outbox;
mod partner;
mod partners;
mod pending;
mod rhythm;
mod schedule;
mod scheduler;
mod seating;
mod stamina;
mod stream;
mod voice;
mod wire;

pub(crate) use books::Books;
pub(crate) use metronome::Metronome;
pub use outbox::SubmitError;
pub use partner::{Awaited, WaitReason};
pub use pending::{Pending, Submitted};
pub(crate) use schedule::{Cadence, Delay, TickRate, TurnPolicy};
pub(crate) use scheduler::{Duty, Footing, Scheduler, Terms};
pub(crate) use stream::Tail;
pub(crate) use wire::{Message, Wire};

//! How the players agree on each tick's input, and on when that tick runs.
//!
//! Each player owns an append-only **stream** of entries and a **frontier**, its promise that
//! nothing more will come through some tick. A tick runs when it has fallen due and every
//! frontier has reached it. Our own frontier moves when a tick falls due, whether or not the tick
//! can run, so players cannot deadlock on each other. Timing decides only how smooth the game is:
//! agreement rests on the streams alone.
//!
//! [`Membership`] decides who is in the match, and where the stream of a lost player ends. The
//! [`FailureDetector`] tells it whom to suspect. A player who holds the others up loses only its stream, and
//! [trails](trailing).
//!
//! Call [`Scheduler::poll`] after any input and at [`Scheduler::deadline`]. Run a tick between
//! [`Scheduler::begin_tick`] and [`Scheduler::end_tick`].

mod broadcast;
mod clock;
mod copies;
mod delay;
mod detector;
mod entry;
mod journal;
mod local;
pub(crate) mod membership;
mod merger;
mod message;
mod outbox;
mod packet;
mod pending;
mod replicated;
mod schedule;
mod scheduler;
mod seating;
mod send_rate;
mod speed;
mod staleness;
mod stream;
mod timing;
mod timings;
mod trailing;
mod waiting;

pub(crate) use clock::TickClock;
pub(crate) use detector::FailureDetector;
pub(crate) use membership::{
    Applicant, Cut, End, Ending, LastQuorum, Latecomer, Member, Membership, Rank, StepRequest,
    Streams, View, ViewChange,
};
pub use outbox::SubmitError;
pub use pending::{Pending, Submitted};
pub(crate) use replicated::ReplicatedState;
pub(crate) use schedule::{Cadence, Delay, TickRate, TurnPolicy};
pub(crate) use scheduler::{Scheduler, SchedulerConfig, SchedulerState, TickAction, Trouble};
pub(crate) use speed::CatchUpSpeed;
pub(crate) use stream::Tail;
pub use timing::{Awaited, WaitReason};
pub(crate) use trailing::Tolerance;
pub use trailing::{TrailReason, Trailing};
pub(crate) use waiting::WaitReporter;

//! The driver for a tokio runtime.
//!
//! A task on the runtime tends the socket, in place of the background thread. The session is the
//! same as any other: sleep in [`Session::attention`], and end with [`Session::closed`]. To keep
//! the links alive while the game computes, let it do so off the runtime's last free thread.
//!
//! ```
//! use quickmarch::{Config, Event};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let session = quickmarch::tokio::host::<u32>("127.0.0.1:0", Config::new("game", "1")).await?;
//! session.attention().await;
//! assert!(matches!(session.events().next(), Some(Event::Lobby(_))));
//! session.closed().await;
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::Notify;

use super::OpenError;
use super::alarm::Alarm;
use super::plan::Plan;
use super::udp_driver::UdpDriver;
use crate::session::{Config, Endpoint, Next, Session};
use crate::sync::Ticket;

/// See [`crate::host`].
pub async fn host<C>(listen: &str, config: Config) -> Result<Session<C>, OpenError> {
    let listen = listen.to_owned();
    open(move || Plan::host(&listen, config)).await
}

/// See [`crate::join`].
pub async fn join<C>(host: &str, config: Config) -> Result<Session<C>, OpenError> {
    let host = host.to_owned();
    open(move || Plan::join(&host, None, config)).await
}

/// See [`crate::join_from`].
pub async fn join_from<C>(
    host: &str,
    listen: &str,
    config: Config,
) -> Result<Session<C>, OpenError> {
    let (host, listen) = (host.to_owned(), listen.to_owned());
    open(move || Plan::join(&host, Some(&listen), config)).await
}

/// See [`crate::rejoin`].
pub async fn rejoin<C>(ticket: &Ticket, config: Config) -> Result<Session<C>, OpenError> {
    let ticket = ticket.clone();
    open(move || Plan::rejoin(&ticket, None, config)).await
}

async fn open<C>(
    plan: impl FnOnce() -> Result<Plan, OpenError> + Send + 'static,
) -> Result<Session<C>, OpenError> {
    // Looking up the name of the address to listen on blocks.
    let planned = tokio::task::spawn_blocking(plan).await;
    let plan = planned.map_err(|error| OpenError::System(error.into()))??;
    let socket = Arc::new(UdpSocket::from_std(plan.socket).map_err(OpenError::System)?);
    let alarm = Arc::new(Notify::new());
    let ring = Arc::clone(&alarm);
    let ring = Alarm::new(move || ring.notify_one());
    let driver = UdpDriver::new(Arc::clone(&socket), Some(ring)).map_err(OpenError::System)?;
    let endpoint = plan.parts.build(Box::new(driver))?;
    tokio::spawn(poll_in_background(Arc::clone(&endpoint), socket, alarm));
    Ok(Session::new(endpoint, Some(plan.bound.into())))
}

async fn poll_in_background(endpoint: Arc<Endpoint>, socket: Arc<UdpSocket>, alarm: Arc<Notify>) {
    while let Next::Sleep(timeout) = endpoint.pump() {
        tokio::select! {
            _ = socket.ready(Interest::READABLE) => {}
            () = alarm.notified() => {}
            () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => {}
        }
        // A flood must not keep the runtime's other tasks from running.
        tokio::task::coop::consume_budget().await;
    }
}

//! From a TCP connection to a place in a room, or to the list.
//!
//! `matchbox_signaling` has a listener and a handler of its own, but they accept without limit,
//! buffer messages of up to 64 MiB, and queue without bound. These take their place.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::limiter::{Limiter, Permit};
use super::matchmaker::Matchmaker;
use super::rooms::Rooms;
use super::{Settings, list, peer};
use crate::io::listing_wire::{HEADER, LARGEST_REPLY, LIST_PATH};

/// Matchbox's name for the room at `/`.
const ROOT_ROOM: &str = "world";
/// For the request's line and headers, which bounds a room's name too.
const REQUEST_BYTES: usize = 16 * 1024;
const READ_BUFFER_BYTES: usize = 4 * 1024;
/// What ends a shortage of files or memory is time.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

struct Shared {
    settings: Settings,
    rooms: Arc<Rooms>,
    matchmaker: Matchmaker,
    /// Nothing is sent on it. It closes when the server is dropped.
    running: watch::Receiver<()>,
}

impl Shared {
    async fn while_running(&self, work: impl Future) {
        let mut running = self.running.clone();
        tokio::select! {
            _ = work => {}
            _ = running.changed() => {}
        }
    }
}

pub async fn serve(listener: TcpListener, settings: Settings) -> Infallible {
    let (_alive, running) = watch::channel(());
    let limiter = Limiter::new(&settings);
    let shared = Arc::new(Shared {
        rooms: Rooms::new(&settings),
        matchmaker: Matchmaker::default(),
        settings,
        running,
    });
    let routes = Router::new()
        .route("/", get(enter))
        .route("/{room}", get(enter))
        .route(&format!("/{LIST_PATH}"), get(open_list))
        .with_state(Arc::clone(&shared));
    loop {
        match listener.accept().await {
            Ok((stream, from)) => match limiter.admit(from.into()) {
                Some(permit) => {
                    tokio::spawn(shake_hands(stream, permit, routes.clone(), Arc::clone(&shared)));
                }
                None => tracing::debug!(%from, "too many connections"),
            },
            Err(error) => {
                tracing::warn!(%error, "accepting failed");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Speaks HTTP until the connection has become a WebSocket.
async fn shake_hands(stream: TcpStream, permit: Permit, routes: Router, shared: Arc<Shared>) {
    _ = stream.set_nodelay(true);
    let (permit, routes) = (Arc::new(permit), TowerToHyperService::new(routes));
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(Arc::clone(&permit));
        routes.call(request)
    });
    let http = http1::Builder::new()
        .max_buf_size(REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    shared.while_running(tokio::time::timeout(shared.settings.handshake_timeout, http)).await;
}

async fn enter(
    State(shared): State<Arc<Shared>>,
    Extension(permit): Extension<Arc<Permit>>,
    room: Option<Path<String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let (place, inbox) = match shared.rooms.enter(room.map_or(ROOT_ROOM.into(), |room| room.0)) {
        Ok(entered) => entered,
        Err(full) => return (StatusCode::SERVICE_UNAVAILABLE, full.to_string()).into_response(),
    };
    let longest = shared.settings.message_bytes;
    // A signal is encoded anew, in which a number such as 1e15 grows fourfold.
    let upgrade = with_limits(upgrade, longest, longest.saturating_mul(5));
    with_list_header(upgrade.on_upgrade(async move |socket| {
        shared.while_running(peer::serve_peer(socket, place, inbox, &shared.settings)).await;
        drop(permit);
    }))
}

async fn open_list(
    State(shared): State<Arc<Shared>>,
    Extension(permit): Extension<Arc<Permit>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let upgrade = with_limits(upgrade, shared.settings.message_bytes, LARGEST_REPLY);
    with_list_header(upgrade.on_upgrade(async move |socket| {
        let Shared { rooms, matchmaker, settings, .. } = &*shared;
        shared.while_running(list::serve_client(socket, rooms, matchmaker, settings)).await;
        drop(permit);
    }))
}

fn with_limits(
    upgrade: WebSocketUpgrade,
    longest_read: usize,
    longest_write: usize,
) -> WebSocketUpgrade {
    upgrade
        .max_frame_size(longest_read)
        .max_message_size(longest_read)
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(0)
        // Pongs bypass the peer's queue, and would pile up here.
        .max_write_buffer_size(longest_write.saturating_add(1024))
}

fn with_list_header(response: Response) -> Response {
    ([(HEADER, "1")], response).into_response()
}

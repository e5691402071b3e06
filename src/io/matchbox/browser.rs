//! What the exchange needs of a browser.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};

use futures_channel::mpsc;
use futures_util::StreamExt;
use wasm_bindgen::prelude::{Closure, JsCast};
use web_sys::js_sys::{self, JsString, Reflect};
use web_sys::{MessageEvent, WebSocket};

use crate::io::OpenError;
use crate::io::room_address::room_address;
use crate::net::RoomCode;

/// matchbox never lets go of a connection, and panics when Chromium refuses a page its 501st.
const CONNECTIONS_PER_PAGE: u32 = 400;
const INCOMING_MESSAGES: usize = 256;
const LONGEST_MESSAGE: u32 = 64 * 1024;
const MOST_UNSENT_BYTES: u32 = 1024 * 1024;

static CONNECTIONS: AtomicU32 = AtomicU32::new(0);

pub fn check_support() -> io::Result<()> {
    if !Reflect::has(&js_sys::global(), &"RTCPeerConnection".into()).unwrap_or(false) {
        Err(io::Error::other("it is turned off in this browser, or this is a worker"))
    } else if CONNECTIONS.load(Ordering::Relaxed) >= CONNECTIONS_PER_PAGE {
        Err(io::Error::other("this page has used up its connections, and must be reloaded"))
    } else {
        Ok(())
    }
}

pub fn claim_connection() -> io::Result<()> {
    check_support().inspect(|()| _ = CONNECTIONS.fetch_add(1, Ordering::Relaxed))
}

pub fn spawn(task: impl Future<Output = ()> + 'static) -> io::Result<()> {
    wasm_bindgen_futures::spawn_local(task);
    Ok(())
}

pub struct RoomUrl(String);

impl RoomUrl {
    pub fn new(server: &str, code: &RoomCode) -> Result<Self, OpenError> {
        room_address(server, code).map(Self)
    }
}

/// A WebSocket to the room server.
pub struct RoomSocket {
    socket: WebSocket,
    incoming: mpsc::Receiver<String>,
    _on_message: Closure<dyn FnMut(MessageEvent)>,
    _on_close: Closure<dyn FnMut()>,
}

impl RoomSocket {
    pub fn open(url: &RoomUrl) -> Result<Self, String> {
        let socket = WebSocket::new(&url.0)
            .map_err(|_| "the browser refuses its URL; a page on https needs wss://")?;
        let (mut arrivals, incoming) = mpsc::channel(INCOMING_MESSAGES);
        let mut closer = arrivals.clone();
        let on_message = Closure::<dyn FnMut(_)>::new(move |event: MessageEvent| {
            let text = event.data().dyn_into::<JsString>().ok();
            if let Some(text) = text.filter(|text| text.length() <= LONGEST_MESSAGE) {
                _ = arrivals.try_send(text.into());
            }
        });
        let on_close = Closure::<dyn FnMut()>::new(move || closer.close_channel());
        socket.set_onmessage(Some(on_message.as_ref().unchecked_ref()));
        socket.set_onclose(Some(on_close.as_ref().unchecked_ref()));
        Ok(Self { socket, incoming, _on_message: on_message, _on_close: on_close })
    }

    pub fn send(&self, text: String) {
        if self.socket.ready_state() == WebSocket::OPEN
            && self.socket.buffered_amount() < MOST_UNSENT_BYTES
        {
            _ = self.socket.send_with_str(&text);
        }
    }

    /// The next message, or why there will be no more, as far as a browser says.
    pub fn poll(&mut self, context: &mut Context) -> Poll<Result<String, String>> {
        let next = self.incoming.poll_next_unpin(context);
        next.map(|next| next.ok_or_else(|| "the connection was refused or closed".into()))
    }
}

impl Drop for RoomSocket {
    fn drop(&mut self) {
        self.socket.set_onmessage(None);
        self.socket.set_onclose(None);
        _ = self.socket.close();
    }
}

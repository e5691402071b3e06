//! One peer's WebSocket, from its arrival in a room until it leaves or is put out.

use std::collections::VecDeque;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, close_code};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use matchbox_signaling::common_logic::parse_request;
use tokio::time::{sleep, timeout};

use super::rooms::{Inbox, Place};
use super::settings::{Settings, rate_limit};
use crate::io::clock::Clock;
use crate::io::listing_wire::RoomRequest;

/// A peer that does not read will not take our last words either.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

type Sink = SplitSink<WebSocket, Message>;

#[derive(Clone, Copy, Debug)]
enum End {
    Left,
    Unreadable,
    Idle,
    NotReading,
}

impl End {
    fn close_frame(self) -> Option<CloseFrame> {
        let reason = match self {
            Self::Left => return None,
            Self::Unreadable => "a message was too long or malformed",
            Self::Idle => "silent for too long",
            Self::NotReading => "too much was left unread",
        };
        Some(CloseFrame { code: close_code::POLICY, reason: reason.into() })
    }
}

pub async fn serve_peer(socket: WebSocket, place: Place, inbox: Inbox, settings: &Settings) {
    let (mut sink, stream) = socket.split();
    let end = tokio::select! {
        end = listen(stream, &place, settings) => end,
        end = deliver(inbox, &mut sink, settings.queue_bytes) => end,
    };
    drop(place);
    tracing::debug!(?end, "a peer is out of its room");
    let farewell = async {
        _ = sink.send(Message::Close(end.close_frame())).await;
        sink.close().await
    };
    _ = timeout(FAREWELL_TIME, farewell).await;
}

/// A peer that talks too fast is slowed down, and not put out: a host answers whatever others in
/// its room ask, so they could have it put out.
async fn listen(mut stream: SplitStream<WebSocket>, place: &Place, settings: &Settings) -> End {
    let (clock, mut rate) = (Clock::start(), rate_limit(settings.messages_per_second));
    loop {
        let message = match timeout(settings.idle_timeout, stream.next()).await {
            Err(_) => return End::Idle,
            Ok(None | Some(Ok(Message::Close(_)))) => return End::Left,
            Ok(Some(Err(_))) => return End::Unreadable,
            Ok(Some(Ok(message))) => message,
        };
        let update = message.to_text().ok().and_then(|text| serde_json::from_str(text).ok());
        // As on a stock server, whatever is not a request is ignored.
        if let Some(RoomRequest::Host(claim)) = update {
            place.on_claim(claim);
        } else if let Ok(request) = parse_request(Ok(message)) {
            place.on_request(request);
        }
        rate.spend(clock.now(), 1);
        match rate.allowed_at() - clock.now() {
            // The receiver gets its turn before the next message of a burst.
            Duration::ZERO => tokio::task::yield_now().await,
            pause => sleep(pause).await,
        }
    }
}

async fn deliver(inbox: Inbox, sink: &mut Sink, most_bytes: usize) -> End {
    let mut backlog = Backlog { inbox, texts: VecDeque::new(), bytes: 0 };
    while let Some(text) = backlog.next().await {
        tokio::select! {
            // Only what piles up while the socket takes nothing counts against the peer.
            biased;
            sent = sink.send(Message::Text(text)) => if sent.is_err() { break },
            () = backlog.grow_past(most_bytes) => return End::NotReading,
        }
    }
    End::Left
}

/// Puts a measure on the inbox, which has none.
struct Backlog {
    inbox: Inbox,
    texts: VecDeque<Utf8Bytes>,
    bytes: usize,
}

impl Backlog {
    async fn next(&mut self) -> Option<Utf8Bytes> {
        let Some(text) = self.texts.pop_front() else { return self.receive().await };
        self.bytes -= text.len();
        Some(text)
    }

    async fn grow_past(&mut self, most_bytes: usize) {
        while self.bytes <= most_bytes
            && let Some(text) = self.receive().await
        {
            self.bytes += text.len();
            self.texts.push_back(text);
        }
    }

    async fn receive(&mut self) -> Option<Utf8Bytes> {
        self.inbox.recv().await?.and_then(Message::into_text).ok()
    }
}

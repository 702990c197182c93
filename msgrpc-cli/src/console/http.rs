//! The web server: the page's three files, and the way into its socket.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State, WebSocketUpgrade};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::guard::Guard;
use super::{Console, socket};

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../console/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../console/console.min.js")),
];

/// The page loads nothing from elsewhere, cannot be framed, and cannot turn text into markup.
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

const SUBPROTOCOL: &str = "msgrpc-console";
const MOST_CONNECTIONS: usize = 256;
const MOST_PAGES: usize = 32;
/// A connection that has not become a socket by then is closed.
const CONNECTION_TIME: Duration = Duration::from_secs(20);
/// Room for a file of 8 MiB in base64.
const MOST_MESSAGE_BYTES: usize = 12 << 20;

#[derive(Clone)]
struct Site {
    guard: Arc<Guard>,
    console: Arc<Console>,
    pages: Arc<Semaphore>,
    /// Closed when the server stops.
    is_serving: watch::Receiver<()>,
}

/// Dropping it closes every connection.
pub async fn serve(listener: TcpListener, guard: Guard, console: &Arc<Console>) {
    let (_serving, is_serving) = watch::channel(());
    let site = Site {
        guard: Arc::new(guard),
        console: Arc::clone(console),
        pages: Arc::new(Semaphore::new(MOST_PAGES)),
        is_serving,
    };
    let mut router = Router::new().route("/socket", get(open_socket)).route("/token", get(check_token));
    for (path, content_type, text) in FILES {
        router = router.route(path, get(([(header::CONTENT_TYPE, content_type)], text)));
    }
    let router = router.layer(middleware::from_fn_with_state(site.clone(), check_host)).with_state(site);

    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely no file is free just now.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        let connection =
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        connections.spawn(tokio::time::timeout(CONNECTION_TIME, connection.with_upgrades()));
    }
}

async fn check_host(State(site): State<Site>, request: Request, next: Next) -> Response {
    let mut response = match site.guard.allows_host(request.headers()) {
        true => next.run(request).await,
        false => (
            StatusCode::FORBIDDEN,
            "The console does not have this address. To allow it, start it with --origin.\n",
        )
            .into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A browser does not tell a page why its WebSocket failed, so the page asks here.
async fn check_token(State(site): State<Site>, headers: HeaderMap) -> StatusCode {
    if site.guard.has_token(&headers) { StatusCode::NO_CONTENT } else { StatusCode::UNAUTHORIZED }
}

async fn open_socket(State(site): State<Site>, headers: HeaderMap, upgrade: WebSocketUpgrade) -> Response {
    if !site.guard.allows_origin(&headers) {
        return (StatusCode::FORBIDDEN, "The page is from another origin.\n").into_response();
    }
    if !site.guard.has_token(&headers) {
        return (
            StatusCode::UNAUTHORIZED,
            "Open the address that the console has printed, with its token.\n",
        )
            .into_response();
    }
    let Ok(permit) = site.pages.try_acquire_owned() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "Too many pages are open.\n").into_response();
    };
    let Site { console, mut is_serving, .. } = site;
    upgrade.protocols([SUBPROTOCOL]).max_message_size(MOST_MESSAGE_BYTES).on_upgrade(async move |socket| {
        tokio::select! {
            () = socket::serve(socket, console) => {}
            _ = is_serving.changed() => {}
        }
        drop(permit);
    })
}

//! One HTTP request, bounded in time and size.

use std::env;
use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::http::Uri;
use ureq::tls::TlsConfig;
use ureq::{Agent, Proxy, Timeout};

use crate::memory::make_room;

/// Slower than a dial-up modem.
const MIN_BYTES_PER_SECOND: u64 = 4096;
/// Keeps deadlines from overflowing.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
/// In the order in which ureq reads them.
pub(super) const PROXY_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
];

/// The body at `url`, or the reason why not. `progress` gets the bytes so far and the length.
///
/// The body is held in memory, so that a killed download leaves nothing on disk.
pub(super) fn get(
    url: &str,
    timeout: Duration,
    max_bytes: u64,
    mut progress: impl FnMut(u64, Option<u64>),
) -> Result<Vec<u8>, String> {
    let timeout = timeout.min(MAX_TIMEOUT);
    let uri = url
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let uri = uri.ok_or("not a valid http:// or https:// address")?;
    let proxy = proxy_for(&uri)?;
    let route = (proxy.as_ref().filter(|proxy| !proxy.is_no_proxy(&uri)))
        .map(|proxy| format!(" (through the proxy {}:{})", proxy.host(), proxy.port()));
    let failed = |error| describe(error, timeout) + route.as_deref().unwrap_or_default();
    let response = agent(proxy, timeout, max_bytes)
        .get(uri)
        .call()
        .map_err(failed)?;
    let total = response.body().content_length();
    let mut body = response.into_body().into_reader();

    let mut buffer = vec![0; 1 << 16];
    let mut content = Vec::new();
    let mut window = (Instant::now(), 0);
    loop {
        let count = match body.read(&mut buffer) {
            Ok(0) => return Ok(content),
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(failed(error.into())),
        };
        make_room(&mut content, count).map_err(|error| error.to_string())?;
        content.extend_from_slice(&buffer[..count]);
        let received = content.len() as u64;
        if received > max_bytes {
            return Err(format!(
                "it sent more than {max_bytes} bytes, too many for this file"
            ));
        }
        progress(received, total);

        let (since, received_before) = window;
        if since.elapsed() >= timeout {
            let rate = (received - received_before) as f64 / since.elapsed().as_secs_f64();
            if rate < MIN_BYTES_PER_SECOND as f64 && Some(received) != total {
                return Err(failed(ureq::Error::Timeout(Timeout::RecvBody)));
            }
            window = (Instant::now(), received);
        }
    }
}

/// The proxy that the environment names. ureq would pass over one that it can't parse.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, String> {
    let set = |name| Some((name, env::var_os(name).filter(|value| !value.is_empty())?));
    let Some((name, value)) = PROXY_VARIABLES.into_iter().find_map(set) else {
        return Ok(None);
    };
    // The value may hold a password, so it isn't shown.
    let unusable = || format!("{name} is not the address of an HTTP or SOCKS proxy");
    let proxy = value.to_str().and_then(|value| Proxy::new(value).ok());
    let proxy = proxy.and_then(|_| Proxy::try_from_env());
    let Some(host) = uri.host().filter(|host| is_loopback(host)) else {
        return proxy.map(Some).ok_or_else(unusable);
    };
    // A proxy can't reach this machine's loopback, but a redirect from there must still use it.
    let Some(proxy) = proxy else { return Ok(None) };
    let builder = Proxy::builder(proxy.protocol())
        .host(proxy.host())
        .port(proxy.port());
    let builder = (proxy.username().into_iter()).fold(builder, |own, name| own.username(name));
    let builder = (proxy.password().into_iter()).fold(builder, |own, word| own.password(word));
    builder
        .no_proxy(host)
        .build()
        .map(Some)
        .map_err(|_| unusable())
}

fn agent(proxy: Option<Proxy>, timeout: Duration, max_bytes: u64) -> Agent {
    // Deprecated for lacking post-quantum key exchange, which public files with known checksums don't
    // need. The alternative, aws-lc, takes minutes to build.
    #[allow(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let config = Agent::config_builder()
        .proxy(proxy)
        .tls_config(
            TlsConfig::builder()
                .unversioned_rustls_crypto_provider(crypto)
                .build(),
        )
        .user_agent(concat!("torch-lite/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(timeout))
        .timeout_connect(Some(timeout))
        .timeout_send_request(Some(timeout))
        .timeout_recv_response(Some(timeout))
        .timeout_per_read(Some(timeout))
        // Catches a trickle inside a TLS record or a chunk's header, which `get` never sees.
        .timeout_recv_body(Some(
            2 * timeout + Duration::from_secs(max_bytes / MIN_BYTES_PER_SECOND),
        ));
    config.build().into()
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn describe(error: ureq::Error, timeout: Duration) -> String {
    use ureq::Error::{Io, StatusCode, Timeout as TimedOut};
    match error {
        StatusCode(code) => format!("HTTP status {code}"),
        TimedOut(Timeout::Resolve | Timeout::Connect) => {
            format!("timed out: no connection after {timeout:?}")
        }
        TimedOut(Timeout::RecvBody) => {
            format!("timed out: slower than {MIN_BYTES_PER_SECOND} bytes a second")
        }
        TimedOut(_) => format!("timed out: stalled for {timeout:?}"),
        Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            "the connection closed before the end of the file".into()
        }
        Io(error) => error.to_string(),
        error => error.to_string(),
    }
}

//! One HTTP request, bounded in time and size.

use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::http::Uri;
use ureq::tls::TlsConfig;
use ureq::{Agent, Timeout};

/// Slower than a dial-up modem.
const MIN_BYTES_PER_SECOND: u64 = 4096;
/// Keeps deadlines from overflowing.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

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
    let failed = |error| describe(error, timeout);
    let uri = url
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let uri = uri.ok_or("not a valid http:// or https:// address")?;
    let response = agent(&uri, timeout, max_bytes)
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

fn agent(uri: &Uri, timeout: Duration, max_bytes: u64) -> Agent {
    // Deprecated for lacking post-quantum key exchange, which public files with known checksums don't
    // need. The alternative, aws-lc, takes minutes to build.
    #[allow(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = Agent::config_builder()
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
    if uri.host().is_some_and(is_loopback) {
        // A proxy named in the environment can't reach this machine's loopback.
        config = config.proxy(None);
    }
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

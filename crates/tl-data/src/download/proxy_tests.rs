//! Proxies, which are mocks on the loopback interface. Each request is made by a child process, so
//! that it has an environment of its own.

#![cfg(unix)]

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{env, thread};

use super::transfer::{self, PROXY_VARIABLES};

/// A spelling of 127.0.0.1 that isn't exempt from the proxy, and so stands for a distant mirror.
const DISTANT: &str = "127.1";

/// The port of a server that gives `reply` to everything, and the first byte of each request.
fn server(reply: String) -> (u16, Receiver<u8>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (sender, receiver)) = (listener.local_addr().unwrap().port(), channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let _ = stream.read(&mut request);
            let _ = sender.send(request[0]);
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    (port, receiver)
}

fn answering(status: &str) -> (u16, Receiver<u8>) {
    server(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n"))
}

/// What a request for `url` gives when only these `variables` are set.
fn request(url: &str, variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["proxy_tests::child", "--ignored", "--nocapture"]);
    for name in PROXY_VARIABLES.into_iter().chain(["NO_PROXY", "no_proxy"]) {
        child.env_remove(name);
    }
    let output = child
        .envs(variables.iter().copied())
        .env("TEST_URL", url)
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
#[ignore = "the other tests run it as a child process"]
fn child() {
    if let Ok(url) = env::var("TEST_URL") {
        println!(
            "{:?}",
            transfer::get(&url, Duration::from_secs(15), 99, |_, _| ())
        );
    }
}

#[test]
fn a_proxy_is_used_or_refused_under_every_name() {
    let ((mirror, asked), (proxy, relayed)) = (answering("200 OK"), answering("403 Forbidden"));
    let url = format!("http://{DISTANT}:{mirror}/file");
    for name in PROXY_VARIABLES {
        for (scheme, first_byte) in [
            ("", b'C'),
            ("http://", b'C'),
            ("socks5://", 5),
            ("socks5h://", 5),
            ("socks4://", 4),
        ] {
            let result = request(&url, &[(name, &format!("{scheme}127.0.0.1:{proxy}"))]);
            assert!(result.contains("through the proxy 127.0.0.1"), "{result}");
            assert_eq!(relayed.try_recv(), Ok(first_byte), "{name}={scheme}");
        }
        for unusable in ["ftp://me:secret@127.0.0.1:1", "http://127.0.0.1 :1"] {
            let result = request(&url, &[(name, unusable)]);
            assert!(
                result.contains(name) && !result.contains("secret"),
                "{result}"
            );
        }
    }
    assert!(asked.try_recv().is_err());
}

#[test]
fn only_the_loopback_and_no_proxy_are_exempt() {
    let ((mirror, _), (proxy, relayed)) = (answering("200 OK"), answering("403 Forbidden"));
    let (distant, proxy) = (
        format!("http://{DISTANT}:{mirror}/"),
        format!("127.0.0.1:{proxy}"),
    );
    let set = [
        ("ALL_PROXY", ""),
        ("http_proxy", &*proxy),
        ("no_proxy", DISTANT),
    ];
    assert!(request(&distant, &set).contains("Ok("));
    assert!(request(&format!("http://127.0.0.1:{mirror}/"), &set[..2]).contains("Ok("));
    assert!(relayed.try_recv().is_err());

    let (redirect, _) = answering(&format!("302 Found\r\nLocation: {distant}"));
    assert!(request(&format!("http://127.0.0.1:{redirect}/"), &set[..2]).contains("Err("));
    assert_eq!(relayed.try_recv(), Ok(b'C'));
}

//! `fetch`, always against a server on the loopback interface. tl-data tests the transfer itself.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::Sandbox;

/// The address of a server that answers every request with an HTML page.
fn portal() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>")
                .unwrap();
        }
    });
    format!("http://{address}")
}

#[test]
fn each_mirror_is_named_and_nothing_is_kept() {
    let (sandbox, url) = (Sandbox::new(), portal());
    let line = format!("fetch --dataset fashion --mirror {url}/a --mirror {url}/b/");
    let (stdout, stderr) = sandbox.run(&line, 1);
    assert_eq!(stdout, "");
    insta::assert_snapshot!(stderr.replace(&url, "http://mirror"));
    assert_eq!(
        fs::read_dir(sandbox.path("cache/fashion")).unwrap().count(),
        0
    );
}

#[test]
fn a_folder_with_other_data_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_set("mine", 28, &[1]);
    let (_, stderr) = sandbox.run(&format!("fetch --dir mine --mirror {}", portal()), 1);
    assert!(
        stderr.contains("exists and is not MNIST's file"),
        "{stderr}"
    );
}

//! Downloads of the bundled sample from servers on the loopback interface.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use tempfile::tempdir;

use super::*;
use crate::{ImageDataset, Split};

static SAMPLE: Catalog = Catalog {
    title: "the sample",
    mirrors: &[],
    contents: [
        (
            3_136_016,
            "bf845d271624296efcb14de891268a31319b35803abbc91b4b46017b704cb083",
        ),
        (
            4_008,
            "a360470b1e6e896effbf9721dea774b446e0cd0bdf8973466bfe1d154337b696",
        ),
        (
            784_016,
            "d353016623d61d7d75190455437c57a367f81866a607a1d686b6a0afd725d50d",
        ),
        (
            1_008,
            "36a2921a2f1378c9f834c85856c7f19fc85e97636abd8dd0ae14fe1c056e3ed1",
        ),
    ],
};
const FIRST: &str = "train-images-idx3-ubyte.gz";
const LAST: &str = "t10k-labels-idx1-ubyte.gz";

/// Answers a request for the given file.
type Reply = fn(&mut TcpStream, Vec<u8>) -> io::Result<()>;

struct Mirror {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Mirror {
    fn new(reply: Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counter.fetch_add(1, Ordering::SeqCst);
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let name = &head[0].split(' ').nth(1).unwrap()[1..];
                // The client hangs up on a bad mirror.
                let _ = reply(&mut stream, sample_file(name));
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn sample_file(name: &str) -> Vec<u8> {
    fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("sample")
            .join(name),
    )
    .unwrap()
}

fn drain(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn pack(bytes: &[u8]) -> Vec<u8> {
    drain(GzEncoder::new(bytes, Compression::fast()))
}

fn unpack(bytes: &[u8]) -> Vec<u8> {
    drain(GzDecoder::new(bytes))
}

/// A well-formed file of the same size with other content.
fn other_set(file: &[u8]) -> Vec<u8> {
    let mut content = unpack(file);
    *content.last_mut().unwrap() ^= 1;
    pack(&content)
}

fn announce(stream: &mut TcpStream, len: usize) -> io::Result<()> {
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {len}\r\n\r\n")
}

fn serve(stream: &mut TcpStream, body: Vec<u8>) -> io::Result<()> {
    announce(stream, body.len())?;
    stream.write_all(&body)
}

fn forbid(stream: &mut TcpStream, _: Vec<u8>) -> io::Result<()> {
    write!(
        stream,
        "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"
    )
}

fn wait_for_hang_up(stream: &mut TcpStream) -> io::Result<()> {
    stream.read(&mut [0]).map(drop)
}

fn trickle(stream: &mut TcpStream) -> io::Result<()> {
    loop {
        stream.write_all(b"x")?;
        thread::sleep(Duration::from_millis(10));
    }
}

fn from(mirrors: &[&Mirror]) -> Download {
    Download::of(&SAMPLE).mirrors(mirrors.iter().map(|mirror| &mirror.url))
}

fn file_count(dir: &Path) -> usize {
    fs::read_dir(dir).unwrap().count()
}

fn assert_complete(dir: &Path) {
    for split in [Split::Train, Split::Test] {
        assert_eq!(
            ImageDataset::load(dir, split).unwrap(),
            ImageDataset::mnist_sample(split)
        );
    }
    assert_eq!(file_count(dir), 4);
}

fn assert_refused(reply: Reply, timeout: Duration, reason: &str) {
    let (dir, mirror) = (tempdir().unwrap(), Mirror::new(reply));
    let error = from(&[&mirror])
        .timeout(timeout)
        .run(&dir)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains(&mirror.url) && error.contains(reason),
        "{reason}: {error}"
    );
    assert_eq!(file_count(dir.path()), 0, "{reason}");
}

#[test]
fn fetches_only_what_is_missing_or_damaged() {
    let (root, mirror) = (tempdir().unwrap(), Mirror::new(serve));
    let dir = root.path().join("new/folder");
    from(&[&mirror]).run(&dir).unwrap();
    from(&[&mirror]).run(&dir).unwrap();
    assert_eq!(mirror.requests(), 4);

    fs::write(dir.join(FIRST), &sample_file(FIRST)[..1000]).unwrap();
    fs::remove_file(dir.join(LAST)).unwrap();
    fs::write(
        dir.join("t10k-labels.idx1-ubyte"),
        unpack(&sample_file(LAST)),
    )
    .unwrap();
    from(&[&mirror]).run(&dir).unwrap();
    assert_eq!(mirror.requests(), 5);
    assert_complete(&dir);
}

#[test]
fn accepts_any_compression() {
    let replies: [Reply; 2] = [
        |s, file| serve(s, unpack(&file)),
        |s, file| serve(s, pack(&file)),
    ];
    for reply in replies {
        let dir = tempdir().unwrap();
        from(&[&Mirror::new(reply)]).run(&dir).unwrap();
        assert_complete(dir.path());
    }
}

#[test]
fn a_failed_mirror_is_reported_and_not_asked_again() {
    let (dir, bad, good) = (tempdir().unwrap(), Mirror::new(forbid), Mirror::new(serve));
    let (mut failures, mut completed) = (Vec::new(), 0);
    let record = |event: DownloadEvent| match event {
        DownloadEvent::Failed { url, reason } => failures.push(format!("{url}: {reason}")),
        DownloadEvent::Received { bytes, total } if Some(bytes) == total => completed += 1,
        _ => {}
    };
    from(&[&bad, &good])
        .run_with_progress(&dir, record)
        .unwrap();
    assert_eq!(failures, [format!("{}{FIRST}: HTTP status 403", bad.url)]);
    assert_eq!((completed, bad.requests()), (4, 1));
    assert_complete(dir.path());
}

#[test]
fn wrong_content_is_named_and_leaves_nothing() {
    let cases: [(Reply, &str); 8] = [
        (forbid, "HTTP status 403"),
        (|s, _| serve(s, b"\n<!DOCTYPE html>".into()), "web page"),
        (|s, _| serve(s, Vec::new()), "unpacks to 0 bytes"),
        (|s, file| serve(s, file[..9000].into()), "cut short"),
        (
            |s, file| announce(s, file.len()).and(s.write_all(&file[..9000])),
            "connection closed",
        ),
        (|s, file| serve(s, other_set(&file)), "wrong SHA-256"),
        (|s, _| serve(s, vec![0; 4 << 20]), "sent more than"),
        (|s, _| serve(s, pack(&vec![0; 4 << 20])), "longer than"),
    ];
    for (reply, reason) in cases {
        assert_refused(reply, Duration::MAX, reason);
    }
}

#[test]
fn stalls_and_trickles_time_out() {
    let replies: [Reply; 4] = [
        |s, _| wait_for_hang_up(s),
        |s, file| announce(s, file.len()).and(wait_for_hang_up(s)),
        |s, _| write!(s, "HTTP/1.1 200 OK\r\nServer: ").and(trickle(s)),
        |s, file| announce(s, file.len()).and(trickle(s)),
    ];
    for reply in replies {
        assert_refused(reply, Duration::from_millis(200), "timed out");
    }
}

#[test]
fn every_failure_is_listed() {
    let (dir, mirror) = (tempdir().unwrap(), Mirror::new(forbid));
    let download = Download::of(&SAMPLE).mirrors(["some/folder", &mirror.url]);
    let error = download.run(&dir).unwrap_err().to_string();
    assert!(
        error.contains("not a valid http://") && error.contains("403"),
        "{error}"
    );
    let error = from(&[]).run(&dir).unwrap_err().to_string();
    assert!(error.contains("list of mirrors is empty"), "{error}");
}

#[test]
fn another_data_set_is_not_overwritten() {
    let (dir, mirror) = (tempdir().unwrap(), Mirror::new(serve));
    let theirs = other_set(&sample_file(LAST));
    fs::write(dir.path().join(LAST), &theirs).unwrap();
    let error = from(&[&mirror]).run(&dir).unwrap_err().to_string();
    assert!(
        error.contains(LAST) && error.contains("another folder"),
        "{error}"
    );
    assert_eq!(fs::read(dir.path().join(LAST)).unwrap(), theirs);
    assert_eq!((mirror.requests(), file_count(dir.path())), (0, 1));
}

#[test]
fn only_a_sync_that_is_unsupported_is_forgiven() {
    use io::ErrorKind::{InvalidInput, StorageFull, Unsupported};
    let results = [Unsupported, InvalidInput, StorageFull].map(|kind| synced(Err(kind.into())));
    assert_eq!(results.map(|result| result.is_ok()), [true, true, false]);
}

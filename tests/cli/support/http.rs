//! A file server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use camino::Utf8PathBuf;

/// Serves `root`, and returns its URL. The first `failures` answers break off halfway.
pub fn serve(root: Utf8PathBuf, failures: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (count, mut stream) in listener.incoming().flatten().enumerate() {
            let request: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = root.join(request[0].split([' ', '?']).nth(1).unwrap()[1..].replace("%2B", "+"));
            let file = std::fs::read(if path.is_dir() { path.join("index.html") } else { path });
            let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let headers = "Content-Type: text/html\r\nConnection: close";
            let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n{headers}\r\n\r\n", body.len());
            let _ = stream.write_all(&body[..if count < failures { body.len() / 2 } else { body.len() }]);
        }
    });
    url
}

//! The driver's threads that answer launchers from one scanner. A connection carries one question and its answer, as JSON.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use nix::sys::socket;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::query::{Includes, Query};
use super::scanner::Scanner;
use crate::compile::outside::Recorder;
use crate::error::Result;
use crate::sys::files;

/// Login nodes limit a user's threads, and this many answer several hundred launchers a second.
const MOST_THREADS: usize = 8;
/// A launcher that is paused halfway through its question must not hold a thread.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Server {
    pub socket: Utf8PathBuf,
    listener: Arc<UnixListener>,
    threads: Vec<JoinHandle<()>>,
}

impl Server {
    pub fn start(socket: Utf8PathBuf, cores: usize, outside: Option<Recorder>) -> Result<Self> {
        let (listener, scanner) = (Arc::new(UnixListener::bind(&socket)?), Arc::new(Scanner::new(outside)));
        let mut server = Self { socket, listener, threads: Vec::new() };
        for _ in 0..cores.clamp(1, MOST_THREADS) {
            let (listener, scanner) = (Arc::clone(&server.listener), Arc::clone(&scanner));
            server.threads.push(std::thread::Builder::new().spawn(move || serve(&listener, &scanner))?);
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        stop_listening(&self.listener);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        let _ = files::remove(&self.socket);
    }
}

fn serve(listener: &UnixListener, scanner: &Scanner) {
    while let Ok((stream, _)) = listener.accept() {
        // A launcher that gets no answer scans by itself, and then reports the error.
        let _ = answer(&stream, scanner);
    }
    stop_listening(listener);
}

/// Ends every wait in `accept`, and makes later launchers fail to connect.
fn stop_listening(listener: &UnixListener) {
    let _ = socket::shutdown(listener.as_raw_fd(), socket::Shutdown::Both);
}

fn answer(stream: &UnixStream, scanner: &Scanner) -> Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(send(stream, &scanner.scan(&receive(stream)?)?)?)
}

pub(super) fn ask(socket: &Utf8Path, query: &Query) -> io::Result<Includes> {
    let stream = UnixStream::connect(socket)?;
    send(&stream, query)?;
    receive(&stream)
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&serde_json::to_vec(message)?)?;
    stream.shutdown(Shutdown::Write)
}

fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    Ok(serde_json::from_str(&text)?)
}

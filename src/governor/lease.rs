//! The launcher's end of the socket.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use crate::error::{Error, Result};
use crate::model::compile::{Job, Usage};

pub struct Lease(UnixStream);

impl Lease {
    /// Waits until the driver has room for `job`.
    pub fn acquire(socket: &str, job: &Job) -> Result<Self> {
        let ask = || -> io::Result<Self> {
            let mut stream = UnixStream::connect(socket)?;
            super::send(&stream, job)?;
            stream.read_exact(&mut [0])?;
            Ok(Self(stream))
        };
        ask().map_err(|error| Error::failed("the wheelkiln that started this build is gone").note(error))
    }

    /// Calls `on_loss` from another thread if the driver goes away.
    pub fn watch(&self, on_loss: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut stream = self.0.try_clone()?;
        std::thread::spawn(move || {
            // The driver says nothing more, and keeps its end open until this process has ended.
            let _ = io::copy(&mut stream, &mut io::sink());
            on_loss();
        });
        Ok(())
    }

    pub fn report(self, usage: &Usage) {
        // The compile is done whether or not anybody hears of it.
        let _ = super::send(&self.0, usage);
    }
}

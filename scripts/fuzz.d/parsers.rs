//! Feeds each input to the parsers that wheelkiln has of its own. Its first byte chooses one.
//!
//! Their files are compiled in here, so that the library need not make them public.
#![no_main]
#![allow(dead_code, unused_imports)]

use std::io::Cursor;

#[path = "../../src/diagnose/mod.rs"]
mod diagnose;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/model"]
mod model {
    pub mod env;
    pub mod make;
}
#[path = "../../src/wheel"]
mod wheel {
    pub mod bundle;
    pub mod fatbin;
    pub mod library;
    pub mod section;
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choice, data)) = data.split_first() else { return };
    let section = wheel::section::Section { file: &mut Cursor::new(data), start: 0, length: data.len() as u64 };
    match choice % 4 {
        0 => drop(wheel::bundle::read(section, drop)),
        1 => drop(wheel::fatbin::read(section, drop)),
        2 => drop(wheel::library::Library::default().read(Cursor::new(data))),
        _ => {
            diagnose::read(data).expect("memory can be read").causes.iter().for_each(|cause| drop(cause.excerpt()));
            model::make::Rule::parse(&String::from_utf8_lossy(data));
        }
    }
});
